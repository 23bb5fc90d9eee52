//! Which run a task is: a new one, or one that an earlier process began.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use thinkfn_backends::{Question, locked};
use thinkfn_core::agent as engine;
use thinkfn_core::json::Value;
use thinkfn_core::text::{digest, hex};

use super::{Agent, State};
use crate::store::Store;
use crate::store::runs::{self, Claims, Row};
use crate::{Error, ErrorKind, Result, Scope, unix};

/// The name of a task that wasn't declared, and so is known only by its instructions.
pub(super) const UNDECLARED: &str = "call";
/// Listing the runs takes each one's lock for an instant.
const LOCK_TRIES: u32 = 20;

/// How a run is found again.
#[derive(Clone, Default)]
pub enum Identity {
    /// By its agent, task and inputs, within the durable job that it is in. Outside one, it is always new.
    #[default]
    InScope,
    /// It is the one run that has this name.
    Named(String),
    /// It is the existing run that has this id.
    Run(String),
}

/// What a run was started with. This is stored, as JSON.
#[derive(Deserialize, Serialize)]
pub(super) struct Setup {
    /// A digest of each thing that must not change.
    fixed: BTreeMap<String, String>,
    /// These may change, so the run keeps them as they were.
    pub(super) followed: Vec<(String, String)>,
    pub(super) memory: String,
}

/// A run that this process now owns.
pub(super) struct Claim {
    pub(super) store: Store,
    pub(super) row: Row,
    /// Its record, locked.
    pub(super) session: File,
    /// What it was started with, if that was earlier.
    pub(super) earlier: Option<Setup>,
    pub(super) among: Claims,
}

impl Setup {
    pub(super) fn new(
        agent: &Agent,
        question: &Question,
        tools: &[engine::Tool],
        followed: Vec<(String, String)>,
        memory: String,
    ) -> Self {
        let own_tools = tools.iter().filter(|tool| tool.name != engine::FINISH).flat_map(|tool| {
            // Our own wording may change between releases.
            [&*tool.name, if engine::BuiltIn::named(&tool.name).is_some() { "" } else { tool.schema.get() }]
        });
        let parts = [
            ("instructions", digest([question.instructions.as_bytes()])),
            ("inputs", digest([inputs_of(question).as_bytes()])),
            ("return type", *question.shape.fingerprint()),
            ("system prompt", digest(agent.0.options.settings.system.as_deref().map(str::as_bytes))),
            ("tools", digest(own_tools.map(str::as_bytes))),
            ("working folder", digest([agent.workdir().as_os_str().as_encoded_bytes()])),
            ("agent", digest([agent.name().as_bytes()])),
        ];
        Self {
            fixed: parts.into_iter().map(|(name, digest)| (name.to_owned(), hex(&digest[..16]))).collect(),
            followed,
            memory,
        }
    }

    fn of(store: &Store, row: &Row) -> Result<Self> {
        serde_json::from_str(&row.setup).map_err(|error| store.failed(&error))
    }

    fn differences(&self, other: &Self) -> Vec<&str> {
        let differs =
            |(name, digest): &(&String, &String)| other.fixed.get(*name).is_some_and(|others| others != *digest);
        self.fixed.iter().filter(differs).map(|(name, _)| name.as_str()).collect()
    }
}

impl Identity {
    /// Takes up the earlier run that this is, or else adds `new`, whose job and key are yet to be filled in.
    pub(super) fn claim(
        &self,
        scope: &Scope,
        mut store: Store,
        question: &Question,
        setup: &Setup,
        mut new: Row,
    ) -> Result<Claim> {
        let mut among = Claims::default();
        match (self, scope.journal()) {
            (Self::InScope, Some(job)) => {
                let instructions = if new.task == UNDECLARED { &*question.instructions } else { "" };
                new.key = digest([&new.agent, &new.task, instructions, &inputs_of(question)].map(str::as_bytes)).into();
                (new.job, store, among) = (Some(job.name.clone()), job.store.clone(), job.claimed_runs.clone());
            }
            (Self::Named(name), _) => new.job = Some(name.clone()),
            (Self::InScope | Self::Run(_), _) => {}
        }
        new.setup = serde_json::to_string(setup).map_err(|error| store.failed(&error))?;
        let mut claimed = locked(&among);
        let choose = |mut rows: Vec<Row>| {
            rows.retain(|row| !claimed.contains(&row.id));
            let found = same_among(&store, rows, setup)?;
            let session = own(found.as_ref().map_or(&new, |(row, _)| row))?;
            let (row, earlier) = found.unzip();
            Ok((row, (session, earlier)))
        };
        let (row, (session, earlier)) = match self {
            Self::InScope | Self::Named(_) => runs::find_or_add(&store, &new, choose)?,
            Self::Run(id) => {
                let lacking = || Error::new(ErrorKind::Config, format!("there is no journal of the run {id} here"));
                let row = runs::with_id(&store, id)?.ok_or_else(lacking)?;
                choose(vec![row.clone()]).map(|(_, taken)| (row, taken))?
            }
        };
        claimed.insert(row.id.clone());
        drop(claimed);
        Ok(Claim { store, row, session, earlier, among })
    }
}

/// The first of the rows that was set up in the same way. If there are only others, the task has changed.
fn same_among(store: &Store, rows: Vec<Row>, setup: &Setup) -> Result<Option<(Row, Setup)>> {
    let mut changed = None;
    for row in rows {
        let earlier = Setup::of(store, &row)?;
        match &setup.differences(&earlier)[..] {
            [] if row.state == State::Aborted.name() => {
                return Err(
                    Error::new(ErrorKind::Cancelled, format!("the run {} was aborted", row.id)).with_hint(AFRESH)
                );
            }
            [] => return Ok(Some((row, earlier))),
            parts => {
                changed = changed.or(Some(format!("the run {} was started with other {}", row.id, parts.join(", "))))
            }
        }
    }
    let refusal =
        |problem: String| Error::new(ErrorKind::Config, problem + ", so it can't be resumed").with_hint(AFRESH);
    changed.map(refusal).map_or(Ok(None), Err)
}

const AFRESH: &str = "to start afresh, use another name, or fresh=True";

fn inputs_of(question: &Question) -> String {
    Value::object(question.inputs.clone()).to_json()
}

/// Opens a run's record and locks it, which makes this process its owner until the file is closed.
pub(super) fn own(run: &Row) -> Result<File> {
    let failed = |error| Error::new(ErrorKind::Store, format!("couldn't open {}: {error}", run.session.display()));
    let session = unix::private_file().append(true).create(true).open(&run.session).map_err(failed)?;
    for _ in 0..LOCK_TRIES {
        match session.try_lock() {
            Ok(()) => return Ok(session),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
    Err(Error::new(ErrorKind::Conflict, format!("the run {} is going on elsewhere", run.id))
        .with_hint("wait for it to end, or stop the process that has it"))
}

/// Whether some process has the run whose record this is.
pub fn is_being_recorded(session: &Path) -> bool {
    File::open(session).is_ok_and(|session| matches!(session.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
