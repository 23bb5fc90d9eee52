//! A task whose type is a Rust type.

use std::marker::PhantomData;

use serde::Serialize;
use thinkfn_backends::{BoxFuture, runtime};

use super::{Agent, Assignment, Dialogue, Run};
use crate::{Call, Result, Returnable, Verdict};

/// A task that hasn't been run yet. Dropping its future stops the run at once.
///
/// When a run that has started fails, [`Report::of`](super::Report::of) the error says what it had done.
#[must_use = "a task is run only when it is awaited, or finished with `blocking`"]
pub struct Task<T> {
    agent: Agent,
    dialogue: Option<Dialogue>,
    call: Call<T>,
}

impl<T: Returnable> Task<T> {
    pub(super) fn new(agent: Agent, dialogue: Option<Dialogue>, instructions: &str) -> Self {
        Self { agent, dialogue, call: crate::call(instructions) }
    }
}

impl<T: Send + 'static> Task<T> {
    /// Adds an input. A string goes to the model as it is, and anything else as JSON.
    pub fn input(self, name: impl Into<String>, value: &(impl Serialize + ?Sized)) -> Self {
        Self { call: self.call.input(name, value), ..self }
    }

    /// Adds a check. An answer that fails it goes back to the model, as one of the wrong type does.
    pub fn ensure<V: Verdict>(self, check: impl Fn(&T) -> V + Send + Sync + 'static) -> Self {
        Self { call: self.call.ensure(check), ..self }
    }

    /// Names the task, for its record, errors and recordings.
    pub fn name(self, name: &str) -> Self {
        Self { call: self.call.name(name), ..self }
    }

    #[doc(hidden)]
    pub fn module(self, module: &str) -> Self {
        Self { call: self.call.module(module), ..self }
    }

    #[doc(hidden)]
    pub fn prepare(self) -> Result<crate::prepared::Prepared> {
        self.call.prepare()
    }

    /// Runs it, and blocks this thread until it ends.
    pub fn blocking(self) -> Result<Run<T>> {
        runtime::block_on(self.into_future())
    }
}

impl<T: Send + 'static> IntoFuture for Task<T> {
    type Output = Result<Run<T>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (question, accept) = self.call.into_question()?;
            self.agent.drive(question, Assignment { dialogue: self.dialogue, ..Assignment::default() }, accept).await
        })
    }
}

/// A series of tasks that share one history. Each is its own run, with its own limits and record.
///
/// The memory and the followed files are those of the first. After one that fails, the next starts afresh.
pub struct Conversation<T> {
    agent: Agent,
    dialogue: Dialogue,
    answer: PhantomData<fn() -> T>,
}

impl<T: Returnable> Conversation<T> {
    pub(super) fn new(agent: Agent) -> Self {
        Self { agent, dialogue: Dialogue::default(), answer: PhantomData }
    }

    /// Starts the next task.
    pub fn send(&self, instructions: impl AsRef<str>) -> Task<T> {
        Task::new(self.agent.clone(), Some(self.dialogue.clone()), instructions.as_ref()).name("conversation")
    }

    /// Whether the next task would go on from the last.
    pub fn is_going_on(&self) -> bool {
        self.dialogue.is_going_on()
    }
}
