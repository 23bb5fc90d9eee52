//! What a worker can run, and the running of one step.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use thinkfn::agent::{Report, Resolution, Task};
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::text::abridge;
use thinkfn::dynamic::{Assignment, Identity, Prepared, Watch};
use thinkfn::{Agent, Call, Error, ErrorKind, Result, Settings};
use tokio::sync::Mutex;

use crate::messages::{Decision, MAX_VALUE_BYTES, Outcome, Page, Progress, Step, decode, encode};
use crate::{DurableRun, TaskId};

/// A page's result has room for any one value.
const MAX_PAGE_BYTES: usize = MAX_VALUE_BYTES + (32 << 10);
const MAX_REASON_BYTES: usize = 800;

/// Makes a call or a task from the JSON of its inputs.
pub type Prepare = Arc<dyn Fn(&str) -> Result<Prepared> + Send + Sync>;

/// The functions and agents' tasks that a worker serves.
#[derive(Clone, Default)]
pub struct Registry {
    tasks: BTreeMap<TaskId, (Option<Agent>, Prepare)>,
    /// Each is held by the run that is using that workspace.
    workspaces: BTreeMap<String, Arc<Mutex<()>>>,
    settings: Settings,
}

/// One attempt at a step.
#[derive(Clone)]
pub struct Attempt {
    /// What the run is called in this host's journal.
    name: String,
    earlier: Progress,
    watch: Watch,
}

impl Attempt {
    /// `heartbeat` is the last of an earlier attempt.
    pub fn new(workflow_id: &str, run_id: &str, heartbeat: Option<&str>) -> Self {
        let earlier = heartbeat.and_then(|heartbeat| decode(heartbeat).ok()).unwrap_or_default();
        Self { name: format!("{workflow_id}/{run_id}"), earlier, watch: Watch::default() }
    }

    /// What to say in a heartbeat.
    pub fn heartbeat(&self) -> String {
        encode(&self.progress())
    }

    fn progress(&self) -> Progress {
        let of_report = |report: Report| Progress { run: Some(report.id), steps: report.steps, ..Progress::default() };
        self.watch.report().map_or_else(|| self.earlier.clone(), of_report)
    }
}

impl Registry {
    /// One with nothing in it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the agents' journals and folders here, in place of `.thinkfn` in the project. It must outlive the worker.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { settings: self.settings.cache_dir(folder), ..self }
    }

    /// Adds a function. `call` makes the call for one set of inputs, as a function declared to return a [`Call`] does.
    pub fn function<I: DeserializeOwned, T: Send + 'static>(
        self,
        id: TaskId,
        call: impl Fn(I) -> Call<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.add(id, None, Arc::new(move |inputs| call(read_inputs(inputs)?).prepare()))
    }

    /// Adds a task of this agent. Only the workers of one host may have its workspace.
    pub fn agent_task<I: DeserializeOwned, T: Send + 'static>(
        self,
        id: TaskId,
        agent: &Agent,
        task: impl Fn(&Agent, I) -> Task<T> + Send + Sync + 'static,
    ) -> Result<Self> {
        let own = agent.clone();
        self.add(id, Some(agent.clone()), Arc::new(move |inputs| task(&own, read_inputs(inputs)?).prepare()))
    }

    #[doc(hidden)]
    pub fn add(mut self, id: TaskId, agent: Option<Agent>, prepare: Prepare) -> Result<Self> {
        id.check()?;
        let clashes = |(other, (its_agent, _)): &(&TaskId, &(Option<Agent>, Prepare))| {
            its_agent.as_ref().zip(agent.as_ref()).map(|(one, two)| (one.workdir(), two.workdir())).is_some_and(
                |(one, two)| {
                    if other.workspace == id.workspace {
                        one != two
                    } else {
                        one.starts_with(two) || two.starts_with(one)
                    }
                },
            )
        };
        let problem = match self.tasks.iter().find(clashes) {
            _ if self.tasks.contains_key(&id) => format!("version {} of {} is registered already", id.version, id.name),
            Some((other, _)) => {
                format!("{} and {} must have the same workspace and folder, or share neither", other.name, id.name)
            }
            None => {
                self.workspaces.entry(id.workspace.clone()).or_default();
                self.tasks.insert(id, (agent, prepare));
                return Ok(self);
            }
        };
        Err(Error::new(ErrorKind::Config, problem))
    }

    /// The workspaces whose queues its worker serves.
    #[doc(hidden)]
    pub fn workspaces(&self) -> impl Iterator<Item = &str> {
        self.workspaces.keys().map(String::as_str)
    }

    /// Carries out an activity. An error is one that another attempt might not have. Dropping the future stops the work.
    #[doc(hidden)]
    pub async fn perform(&self, step: &str, attempt: &Attempt) -> Result<String, String> {
        match self.outcome(step, attempt).await {
            Ok(outcome) => Ok(encode(&outcome)),
            // The last attempt may not have let go of the run yet.
            Err(error) if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Conflict | ErrorKind::Store) => {
                Err(reason(&error))
            }
            Err(error) => {
                Ok(encode(&Outcome::Stopped(Progress { reason: Some(reason(&error)), ..attempt.progress() })))
            }
        }
    }

    async fn outcome(&self, step: &str, attempt: &Attempt) -> Result<Outcome> {
        let Step { task, is_map, page, decided } = decode(step)?;
        let (agent, prepare) = self.tasks.get(&task).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("the worker has no version {} of {}", task.version, task.name))
        })?;
        let inputs = page.first().map_or("null", |(_, inputs)| inputs.get());
        match (agent, is_map) {
            (None, true) => Ok(map(prepare, page).await),
            (None, false) => {
                let answer = prepare(inputs)?.ask().await?;
                Ok(Outcome::Ran(DurableRun::of_answer(bounded(&answer.value)?, &answer)))
            }
            (Some(_), true) => {
                Err(Error::new(ErrorKind::Config, "a map takes a function; start an agent's runs one by one"))
            }
            (Some(agent), false) => {
                let _in_use = self.workspaces[&task.workspace].lock().await;
                self.run(agent, prepare(inputs)?, decided, attempt).await
            }
        }
    }

    async fn run(
        &self,
        agent: &Agent,
        task: Prepared,
        decided: Option<(String, Decision)>,
        attempt: &Attempt,
    ) -> Result<Outcome> {
        let history = agent.history(&self.settings)?;
        // An earlier attempt may have applied the decision, and gone on.
        if let Some((run, Decision { operation_id, resolution, .. })) = &decided
            && history
                .open_action(run)?
                .is_some_and(|open| open.to_string() == *operation_id || *resolution == Resolution::Abort)
        {
            history.resolve(run, resolution.clone())?;
        }
        // Once the run is known to exist, a host that lacks its journal must refuse it rather than begin again.
        let known = decided.map(|(run, _)| run).or(attempt.earlier.run.clone());
        let assignment = Assignment {
            identity: known.map_or_else(|| Identity::Named(attempt.name.clone()), Identity::Run),
            watch: attempt.watch.clone(),
            settings: self.settings.clone(),
            ..Assignment::default()
        };
        match task.run(agent, assignment).await {
            Ok(run) => Ok(Outcome::Ran(DurableRun::of_report(bounded(&run.value)?, run.report))),
            Err(error) => {
                let Some(report) = Report::of(&error).filter(|_| error.kind() == ErrorKind::Undecided) else {
                    return Err(error);
                };
                let operation_id = history.open_action(&report.id)?.map(|open| open.to_string());
                Ok(Outcome::Stopped(Progress { operation_id, reason: Some(reason(&error)), ..attempt.progress() }))
            }
        }
    }
}

async fn map(prepare: &Prepare, page: Page) -> Outcome {
    let item = |inputs: &RawValue| {
        let call = prepare(inputs.get());
        async { bounded(&call?.ask().await?.value) }
    };
    let answers = join_all(page.iter().map(|(_, inputs)| item(inputs)).collect::<Vec<_>>()).await;
    let doom =
        answers.iter().filter_map(|answer| answer.as_ref().err()).find(|error| error.dooms_every_call()).map(reason);
    let mut room = MAX_PAGE_BYTES;
    let fits = |(_, item): &(usize, Result<Box<RawValue>, String>)| {
        room.checked_sub(item.as_ref().map_or_else(String::len, |value| value.get().len()))
            .map(|left| room = left)
            .is_some()
    };
    let items =
        page.iter().zip(answers).map(|((position, _), answer)| (*position, answer.map_err(|error| reason(&error))));
    Outcome::Page { items: items.filter(fits).collect(), doom }
}

fn read_inputs<I: DeserializeOwned>(inputs: &str) -> Result<I> {
    serde_json::from_str(inputs).map_err(|error| Error::new(ErrorKind::Input, format!("the inputs don't fit: {error}")))
}

/// Temporal refuses a larger result, and would then have the work done again.
fn bounded(value: &Value) -> Result<Box<RawValue>> {
    RawValue::from_string(value.to_json()).ok().filter(|value| value.get().len() <= MAX_VALUE_BYTES).ok_or_else(|| {
        Error::new(ErrorKind::Input, format!("the value is over the limit of {} KiB", MAX_VALUE_BYTES >> 10))
    })
}

/// An error's message, unless that would quote the model.
fn reason(error: &Error) -> String {
    match error.kind() {
        ErrorKind::InvalidReply => "no answer fitted the type and its checks".to_owned(),
        ErrorKind::Refused => "the model declined".to_owned(),
        _ => abridge(error.message(), MAX_REASON_BYTES).into_owned(),
    }
}
