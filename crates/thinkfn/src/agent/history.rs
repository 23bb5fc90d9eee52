//! Earlier runs: listing them, deciding what a crash left open, and removing them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use thinkfn_core::agent::Outcome;
use thinkfn_workspace::Changes;

use super::journal::{Entry, Journal};
use super::{Undone, folder, identity};
use crate::settings::Resolved;
use crate::store::runs::{self, Row};
use crate::store::{Store, now};
use crate::{Client, Error, ErrorKind, Result, Settings};

/// The runs in a client's store.
pub struct History(Store);

/// A run, as the store knows it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PastRun {
    /// Its id.
    pub id: String,
    /// Its durable job, or the name that it was given.
    pub job: Option<String>,
    /// Its agent's name.
    pub agent: String,
    /// Its task's name.
    pub task: String,
    /// Where it stands.
    pub state: State,
    /// How many times its model has replied.
    pub steps: u32,
    /// Why it stopped, if it hasn't completed.
    pub reason: Option<String>,
    /// When its state last changed.
    #[serde(serialize_with = "as_timestamp")]
    pub updated: SystemTime,
    /// Its record.
    pub session: PathBuf,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// A process has it now.
    Running,
    /// It was stopped by a crash, Ctrl-C, an outage or a limit on time or money, and can be resumed.
    Interrupted,
    /// It can't go on until a person [resolves](History::resolve) what a crash left open.
    NeedsAttention,
    /// It has its value.
    Completed,
    /// Its model used up its steps or its tries.
    Failed,
    /// A person has ended it.
    Aborted,
}

/// What a person says of an action that may or may not have happened.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    /// It happened. The model is told so, and given this as its output.
    Complete(String),
    /// It didn't, or it is safe to do again.
    Retry,
    /// The run is not to go on.
    Abort,
}

/// How the command line started a run. This is stored, as JSON.
#[derive(Clone, Deserialize, Serialize)]
#[doc(hidden)]
pub struct Launch {
    pub folder: OsString,
    pub arguments: Vec<String>,
    /// What was piped in, in base 64.
    pub piped: String,
}

impl State {
    const ALL: [Self; 6] =
        [Self::Running, Self::Interrupted, Self::NeedsAttention, Self::Completed, Self::Failed, Self::Aborted];

    /// Its name, such as `needs_attention`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::NeedsAttention => "needs_attention",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Aborted => "aborted",
        }
    }

    fn of(run: &Row) -> Self {
        match Self::ALL.into_iter().find(|state| state.name() == run.state) {
            Some(Self::Running) if identity::is_being_recorded(&run.session) => Self::Running,
            Some(Self::Running) | None => Self::Interrupted,
            Some(state) => state,
        }
    }
}

impl FromStr for Resolution {
    type Err = Error;

    fn from_str(decision: &str) -> Result<Self> {
        match decision {
            "complete" => Ok(Self::Complete(String::new())),
            "retry" => Ok(Self::Retry),
            "abort" => Ok(Self::Abort),
            _ => {
                Err(Error::new(ErrorKind::Config, format!("a decision is complete, retry or abort, not {decision:?}")))
            }
        }
    }
}

impl Resolution {
    /// With this output, if it is [`Complete`](Self::Complete).
    #[doc(hidden)]
    pub fn with_output(self, output: String) -> Self {
        if matches!(self, Self::Complete(_)) { Self::Complete(output) } else { self }
    }
}

impl PastRun {
    /// Its changes, as a unified diff.
    pub fn diff(&self) -> Result<String> {
        Changes::in_folder(&folder::changes_of(&self.session)).diff()
    }

    /// See [`Report::undo`](super::Report::undo).
    pub fn undo(&self) -> Result<Undone> {
        if self.state == State::Running {
            return Err(Error::new(ErrorKind::Conflict, format!("the run {} is still going on", self.id)));
        }
        Changes::in_folder(&folder::changes_of(&self.session)).undo()
    }

    /// Whether it has changed any file.
    pub fn has_changes(&self) -> bool {
        folder::changes_of(&self.session).exists()
    }
}

impl From<Row> for PastRun {
    fn from(run: Row) -> Self {
        let (state, updated) =
            (State::of(&run), SystemTime::UNIX_EPOCH + Duration::from_secs_f64(run.updated.max(0.0)));
        let Row { id, job, agent, task, session, detail, steps, .. } = run;
        Self { id, job, agent, task, state, steps, reason: detail, updated, session }
    }
}

fn as_timestamp<S: serde::Serializer>(time: &SystemTime, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{:.0}", jiff::Timestamp::try_from(*time).unwrap_or_default()))
}

impl History {
    /// Those that runs made with this client would be among.
    pub fn of(client: &Client) -> Result<Self> {
        Ok(Self(Store::in_folder(Resolved::new(client, &Settings::new())?.state_folder())))
    }

    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<PastRun>> {
        Ok(runs::all(&self.0)?.into_iter().map(Into::into).collect())
    }

    /// The one run that has this name, or whose id starts or ends with it.
    pub fn find(&self, run: &str) -> Result<PastRun> {
        self.row(run).map(Into::into)
    }

    /// Settles the action that a crash left open. The run goes on when it is next started.
    pub fn resolve(&self, run: &str, resolution: Resolution) -> Result<()> {
        let run = self.row(run)?;
        let (_owned, journal) = (identity::own(&run)?, Journal::at_end(&self.0, &run));
        let entry = match resolution {
            _ if matches!(State::of(&run), State::Completed | State::Aborted) => None,
            Resolution::Abort => return journal.set_state(State::Aborted, None),
            Resolution::Retry => Some(Entry::Retry),
            Resolution::Complete(output) => {
                let said = format!("This was interrupted, and a person has confirmed that it was done.\n{output}");
                Some(Entry::Receipt(0, Box::new(Outcome::done(said.trim_end()).into())))
            }
        };
        match entry.zip(self.open_action(&run.id)?) {
            Some((entry, _)) => journal.append(&entry).and_then(|()| journal.set_state(State::Interrupted, None)),
            None => Err(Error::new(ErrorKind::Input, format!("the run {} has nothing to resolve", run.id))),
        }
    }

    /// Removes the journals, records and saved files of the runs that ended at least this long ago, and of interrupted
    /// ones that nothing can resume. A durable job would do such a run again. Returns how many there were.
    pub fn prune(&self, older_than: Duration) -> Result<usize> {
        let mut removed = 0;
        for run in runs::all(&self.0)?.into_iter().filter(|run| run.updated <= now() - older_than.as_secs_f64()) {
            let is_over = match State::of(&run) {
                State::Completed | State::Failed | State::Aborted => true,
                State::Interrupted => run.job.is_none() && self.launch(&run.id)?.is_none(),
                State::Running | State::NeedsAttention => false,
            };
            if is_over && !identity::is_being_recorded(&run.session) {
                runs::remove(&self.0, run.number)?;
                let _ = (std::fs::remove_dir_all(folder::changes_of(&run.session)), std::fs::remove_file(&run.session));
                removed += 1;
            }
        }
        if removed > 0 {
            runs::shrink(&self.0)?;
        }
        Ok(removed)
    }

    /// A number that identifies the run's last intent, if that has no receipt.
    #[doc(hidden)]
    pub fn open_action(&self, id: &str) -> Result<Option<i64>> {
        let Some(run) = runs::with_id(&self.0, id)? else { return Ok(None) };
        let Some((position, entry)) = runs::last_entry(&self.0, run.number)? else { return Ok(None) };
        Ok(matches!(Entry::read(&self.0, &entry)?, Entry::Intent(..)).then_some(position))
    }

    #[doc(hidden)]
    pub fn launch(&self, id: &str) -> Result<Option<Launch>> {
        let launch = runs::with_id(&self.0, id)?.and_then(|run| run.launch);
        launch.map(|launch| serde_json::from_str(&launch).map_err(|error| self.0.failed(&error))).transpose()
    }

    fn row(&self, wanted: &str) -> Result<Row> {
        let (named, others): (Vec<_>, Vec<_>) =
            runs::all(&self.0)?.into_iter().partition(|run| run.job.as_deref() == Some(wanted));
        let is_meant = |run: &Row| !wanted.is_empty() && (run.id.starts_with(wanted) || run.id.ends_with(wanted));
        let found = if named.is_empty() { others.into_iter().filter(is_meant).collect() } else { named };
        let problem = match <[Row; 1]>::try_from(found) {
            Ok([run]) => return Ok(run),
            Err(none) if none.is_empty() => format!("there is no run called {wanted:?}"),
            Err(several) => format!("{wanted:?} could be any of {} runs", several.len()),
        };
        Err(Error::new(ErrorKind::Input, problem)
            .with_hint("`thinkfn runs` lists them, in the folder where they were started"))
    }
}
