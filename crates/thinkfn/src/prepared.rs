//! A call or a task whose Rust or Python type has been put out of sight, for whatever only passes its value on.

use serde::Serialize;
use thinkfn_backends::Question;
use thinkfn_core::Shape;
use thinkfn_core::json::{self, Syntax, Value};

use crate::agent::Assignment;
use crate::ask::ask;
use crate::call::{deserialize, shape_of};
use crate::{Agent, Answer, Client, Error, ErrorKind, Result, Returnable, Run, Settings, input};

/// Builds the program's value, only to run its checks.
type Check = Box<dyn Fn(&Value) -> Result<()> + Send + Sync>;

/// A call or a task that is ready to be made.
pub struct Prepared {
    /// What is asked.
    pub question: Question,
    /// Its own settings.
    pub settings: Settings,
    /// What makes the call.
    pub client: Client,
    /// The program's own checks.
    pub check: Check,
}

impl Prepared {
    /// Makes it as a call.
    pub async fn ask(self) -> Result<Answer<Value>> {
        ask(&self.client, self.question, &self.settings, |value| (self.check)(value).map(|()| value.clone())).await
    }

    /// Runs it as a task of this agent.
    pub async fn run(self, agent: &Agent, assignment: Assignment) -> Result<Run<Value>> {
        agent.drive(self.question, assignment, |value| (self.check)(value).map(|()| value.clone())).await
    }
}

/// Inputs in their canonical form, to be sent to another process.
pub fn input_as_json(inputs: &(impl Serialize + ?Sized)) -> Result<String> {
    as_json(input::add(Question::new("".into(), shape_of::<()>()?), "inputs".to_owned(), inputs)?)
}

/// The first input of a question, which must have no attachment.
pub fn as_json(question: Question) -> Result<String> {
    let only = question.inputs.first().filter(|_| question.attachments.is_empty()).map(|(_, inputs)| inputs.to_json());
    only.ok_or_else(|| {
        Error::new(ErrorKind::Input, "an image or a PDF can't be sent to a worker")
            .with_hint("pass its path or its key")
    })
}

/// A value that another process has checked, checked against this shape.
pub fn checked_again(shape: &Shape, json: &str) -> Result<Value> {
    let value = json::parse(json, Syntax::Strict).map_err(|error| misfit(error.to_string()))?;
    shape.fit(&value).map_err(|problems| misfit(problems.to_string()))
}

/// The same, as a `T`.
pub fn read_value<T: Returnable>(json: &str) -> Result<T> {
    deserialize(&checked_again(&*shape_of::<T>()?, json)?).map_err(misfit)
}

fn misfit(problem: String) -> Error {
    Error::new(ErrorKind::InvalidReply, format!("the value doesn't fit the type that was asked for: {problem}"))
}
