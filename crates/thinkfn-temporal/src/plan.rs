//! The workflow's decisions, with no SDK.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use thinkfn::{Error, ErrorKind, Result};

use crate::messages::{Decision, FORMAT_VERSION, Order, Outcome, Page, Progress, Step, activity_queue, decode, encode};

/// So many full results, escaped, still fit in a history that was about to be continued as new.
const MAX_RUNNING: usize = 48;

/// What a workflow has yet to do.
///
/// The workflow starts its [`steps`](Self::steps), and gives each one's result to [`finished`](Self::finished). When none
/// is running it asks for the [`ending`](Self::ending), and while there is none it waits for a signal.
pub struct Plan {
    order: Order,
    waiting: VecDeque<Page>,
    running: BTreeMap<usize, Page>,
    started: usize,
    /// For one call or run: how its last step ended.
    progress: Option<Progress>,
    decided: Option<(String, Decision)>,
    result: Option<Result<String, String>>,
}

/// An activity to start.
pub struct Scheduled {
    /// What its result is given back under.
    pub number: usize,
    /// Its queue.
    pub queue: String,
    /// Its input.
    pub step: String,
    /// The longest that one attempt may take.
    pub timeout: Duration,
    /// The longest that its worker may be silent.
    pub heartbeat: Duration,
}

/// How a workflow ends.
pub enum Ending {
    /// With this result.
    Completed(String),
    /// With an error.
    Failed(String),
    /// By starting again with this input, and an empty history.
    ContinueAsNew(String),
}

impl Plan {
    /// From a workflow's input.
    pub fn new(order: &str) -> Result<Self> {
        let mut order: Order = decode(order)?;
        if order.format > FORMAT_VERSION {
            return Err(Error::new(ErrorKind::Config, "this was started by a newer thinkfn; upgrade the worker"));
        }
        let waiting = std::mem::take(&mut order.pages).into();
        Ok(Self { order, waiting, running: BTreeMap::new(), started: 0, progress: None, decided: None, result: None })
    }

    /// The activities to start now. None are added to a history that `is_long`, once it has had some.
    pub fn steps(&mut self, task_queue: &str, is_long: bool) -> Vec<Scheduled> {
        let is_held = self.result.is_some() || self.is_waiting() || (is_long && self.started > 0 && self.order.is_map);
        let room = if is_held { 0 } else { self.waiting.len().min(MAX_RUNNING - self.running.len()) };
        let Order { task, is_map, deadline_seconds, heartbeat_seconds, .. } = &self.order;
        let seconds = |seconds: &f64| Duration::try_from_secs_f64(*seconds).unwrap_or_default();
        let schedule = |page: Page| {
            self.started += 1;
            self.running.insert(self.started, page.clone());
            Scheduled {
                number: self.started,
                queue: activity_queue(task_queue, &task.workspace),
                step: encode(&Step { task: task.clone(), is_map: *is_map, page, decided: self.decided.clone() }),
                timeout: seconds(deadline_seconds),
                heartbeat: seconds(heartbeat_seconds),
            }
        };
        self.waiting.drain(..room).map(schedule).collect()
    }

    /// Takes an activity's result, or why its last attempt failed. Returns a new memo of progress, if there is one.
    pub fn finished(&mut self, number: usize, result: Result<&str, String>) -> Option<String> {
        let page = self.running.remove(&number)?;
        let outcome = result.and_then(|result| decode(result).map_err(|error| error.message().to_owned()));
        let stopped =
            |reason| Outcome::Stopped(Progress { reason: Some(reason), ..self.progress.clone().unwrap_or_default() });
        let progress = match outcome.unwrap_or_else(stopped) {
            Outcome::Page { items, doom } => {
                let left_out = page.into_iter().filter(|(position, _)| !items.iter().any(|(own, _)| own == position));
                self.waiting.extend(left_out.map(|item| vec![item]));
                self.result = self.result.take().or(doom.map(Err));
                return None;
            }
            Outcome::Ran(run) => {
                self.result = Some(Ok(encode(&run)));
                Progress { steps: run.steps, ..Progress::default() }
            }
            Outcome::Stopped(progress) if progress.operation_id.is_some() => {
                self.waiting.push_back(page);
                progress
            }
            Outcome::Stopped(progress) => {
                self.result = Some(Err(progress.reason.clone().unwrap_or_default()));
                progress
            }
        };
        Some(encode(self.progress.insert(progress)))
    }

    /// Takes a signal, and returns a new memo of progress unless it is about another operation.
    pub fn decide(&mut self, signal: &str) -> Option<String> {
        let decision: Decision = decode(signal).ok()?;
        let progress =
            self.progress.as_mut().filter(|progress| progress.operation_id.as_ref() == Some(&decision.operation_id))?;
        (progress.operation_id, progress.reason) = (None, None);
        self.decided = progress.run.clone().map(|run| (run, decision));
        Some(encode(progress))
    }

    /// How the workflow ends, now that nothing is running; none while it waits for a person.
    pub fn ending(&mut self) -> Option<Ending> {
        Some(match self.result.take() {
            Some(Ok(result)) => Ending::Completed(result),
            Some(Err(reason)) => Ending::Failed(reason),
            None if self.is_waiting() => return None,
            None if self.waiting.is_empty() => Ending::Completed(String::new()),
            None => {
                self.order.pages = std::mem::take(&mut self.waiting).into();
                Ending::ContinueAsNew(encode(&self.order))
            }
        })
    }

    fn is_waiting(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.operation_id.is_some())
    }
}
