//! What travels through Temporal. Each payload is one string of JSON, so that every SDK's converter passes it on exactly.
//!
//! A workflow's history outlives a release, so fields are only ever added. No transcript and no key is among them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thinkfn::agent::Resolution;
use thinkfn::{Error, ErrorKind, Result};

use crate::DurableRun;

/// The workflow's name.
pub const WORKFLOW: &str = "thinkfn";
/// The activity's name.
pub const ACTIVITY: &str = "thinkfn_step";
/// The name of the signal that carries a person's decision.
pub const SIGNAL: &str = "resolve";
/// The memo that holds a [`Summary`](crate::order::Summary).
pub const ORDER_MEMO: &str = "thinkfn";
/// The memo that says how far a run has come.
pub const PROGRESS_MEMO: &str = "thinkfn_progress";
/// Temporal's default is no limit, which for a model's calls is a bill with no end.
pub const MAX_ATTEMPTS: u32 = 3;

pub(crate) const FORMAT_VERSION: u32 = 1;
/// The most that one call's inputs, or its value, may take as JSON.
pub(crate) const MAX_VALUE_BYTES: usize = 256 << 10;

/// What a function or an agent's task is registered and started as.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct TaskId {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) workspace: String,
}

impl TaskId {
    /// An agent's `workspace` names its folder on one host. A function's is shared by all the workers that have it.
    pub fn new(name: impl Into<String>, version: impl Into<String>, workspace: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into(), workspace: workspace.into() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        [&self.name, &self.version, &self.workspace].into_iter().try_for_each(|id| check_id(id))
    }
}

pub(crate) fn check_id(id: &str) -> Result<()> {
    match id.chars().count() {
        1..=200 => Ok(()),
        _ => Err(Error::new(ErrorKind::Config, "a name, a version or an id must have from 1 to 200 characters")),
    }
}

/// The queue that the workers of a workspace take its steps from.
pub fn activity_queue(task_queue: &str, workspace: &str) -> String {
    format!("{task_queue}/{workspace}")
}

/// A workflow's input.
#[derive(Deserialize, Serialize)]
pub(crate) struct Order {
    pub(crate) format: u32,
    pub(crate) task: TaskId,
    pub(crate) is_map: bool,
    pub(crate) deadline_seconds: f64,
    pub(crate) heartbeat_seconds: f64,
    pub(crate) pages: Vec<Page>,
}

/// The inputs of some calls, each with its position in the map.
pub(crate) type Page = Vec<(usize, Box<RawValue>)>;

/// An activity's input.
#[derive(Deserialize, Serialize)]
pub(crate) struct Step {
    pub(crate) task: TaskId,
    pub(crate) is_map: bool,
    pub(crate) page: Page,
    /// The run that this goes on with, and what a person said of it.
    pub(crate) decided: Option<(String, Decision)>,
}

/// An activity's result.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// Each item's value or error. An item whose value didn't fit in the payload is left out.
    Page {
        items: Vec<(usize, Result<Box<RawValue>, String>)>,
        /// An error that every other item would have too.
        doom: Option<String>,
    },
    Ran(DurableRun<Box<RawValue>>),
    /// It has failed, or waits for a person if it has an operation.
    Stopped(Progress),
}

/// A heartbeat, or the memo of an activity that has ended.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Progress {
    /// Its id in its host's journal.
    pub(crate) run: Option<String>,
    pub(crate) steps: u32,
    pub(crate) operation_id: Option<String>,
    pub(crate) reason: Option<String>,
}

/// A signal.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Decision {
    pub(crate) operation_id: String,
    pub(crate) resolution: Resolution,
    /// What the person went by, for the history.
    pub(crate) evidence: String,
}

pub(crate) fn encode(message: &impl Serialize) -> String {
    // These are all plain data, with text for keys.
    serde_json::to_string(message).unwrap_or_default()
}

pub(crate) fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Error::new(ErrorKind::Config, format!("a message from Temporal can't be read: {error}"))
            .with_hint("upgrade thinkfn on this machine")
    })
}
