//! What a caller makes of a workflow: its status, its result, or a map's values.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thinkfn::agent::{Command, Denial, Report, Resolution};
use thinkfn::{Answer, Error, ErrorKind, Result, Usage};

use crate::messages::{Decision, MAX_VALUE_BYTES, Outcome, Progress, decode, encode};
use crate::order::Summary;

/// A call or a run that has completed.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct DurableRun<T> {
    /// The checked value.
    pub value: T,
    /// How many times the model replied.
    pub steps: u32,
    /// How many of its answers were sent back.
    pub retries: u32,
    /// What the model used.
    pub usage: Usage,
    /// An agent's changed files. Each of these lists is cut at 64 KiB; its record has them whole.
    pub files_changed: Vec<String>,
    /// The commands that it ran.
    pub commands: Vec<Command>,
    /// What the rules or the sandbox refused.
    pub denied: Vec<Denial>,
    /// The notes that it added to its memory.
    pub notes: Vec<String>,
    /// Its record, on its host.
    pub session: Option<PathBuf>,
}

impl DurableRun<Box<RawValue>> {
    pub(crate) fn of_answer<T>(value: Box<RawValue>, answer: &Answer<T>) -> Self {
        let retries = answer.rejected.len() as u32;
        Self {
            steps: retries + 1,
            retries,
            usage: answer.usage,
            session: None,
            ..Self::of_report(value, Report::default())
        }
    }

    pub(crate) fn of_report(value: Box<RawValue>, report: Report) -> Self {
        fn bounded<T: Serialize>(items: Vec<T>) -> Vec<T> {
            let mut room = MAX_VALUE_BYTES / 4;
            items
                .into_iter()
                .take_while(|item| room.checked_sub(encode(item).len()).map(|left| room = left).is_some())
                .collect()
        }
        Self {
            value,
            steps: report.steps,
            retries: report.retries,
            usage: report.usage,
            files_changed: bounded(report.files_changed),
            commands: bounded(report.commands),
            denied: bounded(report.denied),
            notes: bounded(report.notes),
            session: Some(report.session.to_string_lossy().into_owned().into()),
        }
    }

    /// From a workflow's result.
    #[doc(hidden)]
    pub fn read(result: &str) -> Result<Self> {
        decode(result)
    }

    /// With its value made from its JSON.
    #[doc(hidden)]
    pub fn with_value<T>(self, read: impl FnOnce(&str) -> Result<T>) -> Result<DurableRun<T>> {
        let Self { value, steps, retries, usage, files_changed, commands, denied, notes, session } = self;
        Ok(DurableRun {
            value: read(value.get())?,
            steps,
            retries,
            usage,
            files_changed,
            commands,
            denied,
            notes,
            session,
        })
    }
}

/// Where a request stands.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// No worker has taken it yet.
    Queued,
    /// A worker has it, or had it when it died.
    Running,
    /// It waits for a person to resolve an operation.
    NeedsAttention,
    /// It has its value.
    Completed,
    /// It never will.
    Failed,
    /// It was cancelled or terminated.
    Cancelled,
    /// It reached its deadline.
    TimedOut,
}

/// How far a request has come. Getting it needs no worker.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Where it stands.
    #[serde(rename = "status")]
    pub state: State,
    /// How many times an agent's model has replied, as of its last heartbeat.
    pub steps: u32,
    /// What a person must resolve.
    pub operation_id: Option<String>,
    /// What that is, or why it failed.
    pub reason: Option<String>,
}

/// What Temporal says of a workflow.
pub struct Described {
    /// Its status, as the number that Temporal's protocol gives it.
    pub execution: i32,
    /// Its memo of progress.
    pub noted: Option<String>,
    /// The last heartbeat of its activity.
    pub heartbeat: Option<String>,
    /// Whether any of its activities has been started.
    pub has_started: bool,
}

/// Temporal's `WorkflowExecutionStatus`, which both SDKs give as its number.
const COMPLETED: i32 = 2;
const FAILED: i32 = 3;
const CANCELED: i32 = 4;
const TERMINATED: i32 = 5;
const TIMED_OUT: i32 = 7;

impl From<Described> for Status {
    fn from(Described { execution, noted, heartbeat, has_started }: Described) -> Self {
        let read = |progress: Option<String>| progress.and_then(|progress| decode::<Progress>(&progress).ok());
        let (noted, beat) = (read(noted), read(heartbeat).unwrap_or_default());
        let state = match (execution, &noted) {
            (COMPLETED, _) => State::Completed,
            (FAILED, _) => State::Failed,
            (CANCELED | TERMINATED, _) => State::Cancelled,
            (TIMED_OUT, _) => State::TimedOut,
            (_, Some(Progress { operation_id: Some(_), .. })) => State::NeedsAttention,
            (_, None) if !has_started => State::Queued,
            _ => State::Running,
        };
        let Progress { steps, operation_id, reason, .. } = noted.unwrap_or_default();
        Self {
            state,
            steps: steps.max(beat.steps),
            operation_id: operation_id.filter(|_| state == State::NeedsAttention),
            reason,
        }
    }
}

impl Status {
    /// The signal that settles this operation, if it is the one that the run waits for.
    #[doc(hidden)]
    pub fn signal(&self, operation_id: &str, resolution: Resolution, evidence: &str) -> Result<String> {
        let signal =
            encode(&Decision { operation_id: operation_id.to_owned(), resolution, evidence: evidence.to_owned() });
        let problem = if self.operation_id.as_deref() != Some(operation_id) {
            format!("the run isn't waiting for the operation {operation_id:?}")
        } else if evidence.trim().is_empty() || signal.len() > MAX_VALUE_BYTES {
            format!("a decision needs some evidence, and may take {} KiB in all", MAX_VALUE_BYTES >> 10)
        } else {
            return Ok(signal);
        };
        Err(Error::new(ErrorKind::Config, problem))
    }

    /// The error of a request that has ended with no value.
    #[doc(hidden)]
    pub fn error(&self, id: &str, failure: Option<&str>) -> Error {
        let (kind, what) = match self.state {
            State::Cancelled => (ErrorKind::Cancelled, "was cancelled".to_owned()),
            State::TimedOut => (ErrorKind::Limit, "reached its deadline".to_owned()),
            _ => (
                ErrorKind::Program,
                format!("failed: {}", failure.or(self.reason.as_deref()).unwrap_or("no reason was given")),
            ),
        };
        Error::new(kind, format!("{id} {what}"))
    }
}

/// A map's values, as they are read from its activities' results. The workflows never hold them.
pub struct Gathered(Vec<Option<Result<Box<RawValue>, String>>>);

impl Gathered {
    /// None yet.
    pub fn new(summary: &Summary) -> Self {
        Self(vec![None; summary.items])
    }

    /// Takes an activity's result.
    pub fn add(&mut self, result: &str) -> Result<()> {
        if let Outcome::Page { items, .. } = decode(result)? {
            for (position, item) in items {
                if let Some(place) = self.0.get_mut(position) {
                    *place = Some(item);
                }
            }
        }
        Ok(())
    }

    /// Each item's value, made from its JSON, or its error. One that was never reached gets `ending`.
    pub fn into_results<T>(self, ending: Option<Error>, read: impl Fn(&str) -> Result<T>) -> Vec<Result<T>> {
        let unreached = ending.unwrap_or_else(|| Error::new(ErrorKind::Cancelled, "the map ended before this item"));
        let result = |item: Option<Result<Box<RawValue>, String>>| {
            read(item.ok_or_else(|| unreached.clone())?.map_err(|reason| Error::new(ErrorKind::Program, reason))?.get())
        };
        self.0.into_iter().map(result).collect()
    }
}
