//! An agent's tools and approvals that are Python callables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::future::ready;

use pyo3::prelude::*;
use thinkfn::agent::{AgentBuilder, McpServer, Tool};
use thinkfn::backend::Question;
use thinkfn::dynamic::Outcome;
use thinkfn::{ErrorKind, Result};

use crate::function::{CallContext, ReturnType};
use crate::promise::{self, Started};
use crate::values;

#[derive(FromPyObject)]
pub(crate) struct PythonTool {
    name: String,
    description: String,
    parameters: Py<ReturnType>,
    /// Takes the arguments as a dict, and returns the result's text and whether it is an error's.
    call: Py<PyAny>,
    read_only: bool,
    retry_safe: bool,
}

impl From<PythonTool> for Tool {
    fn from(PythonTool { name, description, parameters, call, read_only, retry_safe }: PythonTool) -> Self {
        let shape = Ok(parameters.get().shape.clone());
        let tool = Self::of_shape(&name, &description, shape, move |arguments, question| {
            let built = Python::attach(|py| values::build(py, arguments, &parameters.get().builders));
            let started = match built {
                Err(error) if error.kind() == ErrorKind::InvalidReply => {
                    return Box::pin(ready(Ok(Outcome::failed(format_args!(
                        "the arguments are wrong: {}",
                        error.message()
                    )))));
                }
                built => built.and_then(|arguments| start(question, &call, (arguments,))),
            };
            Box::pin(async {
                let result = started?.await?;
                let (text, is_error) = Python::attach(|py| result.extract::<(String, bool)>(py).unwrap_or_default());
                Ok(if is_error { Outcome::failed(text) } else { Outcome::done(text) })
            })
        });
        let tool = if retry_safe { tool.retry_safe() } else { tool };
        if read_only { tool.read_only() } else { tool }
    }
}

/// `decide` takes the fields of an approval, its arguments as JSON.
pub(crate) fn with_approver(agent: AgentBuilder, decide: Py<PyAny>) -> AgentBuilder {
    agent.approve_for(move |asked, question| {
        let started =
            start(question, &decide, (asked.agent, asked.tool, asked.target, asked.arguments.to_string(), asked.rule));
        Box::pin(async { started?.await.map(|decision| Python::attach(|py| decision.extract(py).unwrap_or(false))) })
    })
}

fn start(question: &Question, work: &Py<PyAny>, arguments: impl for<'py> IntoPyObject<'py>) -> Result<Started> {
    let runner = &CallContext::of(question)?.runner;
    Ok(Python::attach(|py| promise::run(runner.bind(py), work.bind(py), arguments)))
}

#[derive(FromPyObject)]
pub(crate) struct Server {
    command: Vec<OsString>,
    url: Option<String>,
    settings: BTreeMap<OsString, OsString>,
    prefix: String,
}

impl From<Server> for McpServer {
    fn from(Server { command, url, settings, prefix }: Server) -> Self {
        let server = url.map_or_else(|| Self::command(command), Self::url).prefix(prefix);
        settings.into_iter().fold(server, |server, (name, value)| server.with(name, value))
    }
}
