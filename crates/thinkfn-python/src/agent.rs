//! An agent, and the starting of its runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use thinkfn::agent::{AgentBuilder, Enforcer, Protocol, Sandbox};
use thinkfn::dynamic::Assignment;
use thinkfn::dynamic::json::Value;

use crate::client;
use crate::errors::raise;
use crate::function::Function;
use crate::job::Job;
use crate::runs::Watch;
use crate::scope::Scope;
use crate::tools::{self, PythonTool, Server};

#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Agent(pub(crate) thinkfn::Agent);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    permissions: Vec<String>,
    env: BTreeMap<OsString, OsString>,
    command_timeout: f64,
    timeout: Option<f64>,
    max_steps: u32,
    context_tokens: Option<usize>,
    /// None for the project's usual files.
    follow: Option<Vec<PathBuf>>,
    protocol: Option<String>,
    /// `on`, `off`, or an enforcer's name.
    sandbox: String,
    tools: Vec<PythonTool>,
    servers: Vec<Server>,
    approve: Option<Py<PyAny>>,
}

#[pymethods]
impl Agent {
    #[new]
    fn new(name: String, workdir: PathBuf, options: Options, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        client::require_backend(settings)?;
        let agent = thinkfn::Agent::builder(name, workdir).settings(client::settings(settings)?);
        options.apply(agent)?.build().map(Self).map_err(raise)
    }

    fn workdir(&self) -> OsString {
        self.0.workdir().into()
    }

    fn folder(&self) -> PyResult<OsString> {
        self.0.folder().map(Into::into).map_err(raise)
    }

    fn memory(&self) -> PyResult<String> {
        self.0.memory().map_err(raise)
    }

    fn tools(&self) -> Vec<&str> {
        self.0.tools()
    }

    fn system_prompt(&self, memory: Option<&str>) -> PyResult<String> {
        self.0.system_prompt(memory).map_err(raise)
    }

    fn with_retry_safe(&self, tools: Vec<String>) -> PyResult<Self> {
        self.0.with_retry_safe(&tools).map(Self).map_err(raise)
    }

    /// A job that gives the value, and a view of the run for the rest.
    fn start(
        &self,
        task: &Bound<'_, Function>,
        inputs: &Bound<'_, PyDict>,
        scope: &Scope,
        runner: &Bound<'_, PyAny>,
        dialogue: Option<&Dialogue>,
    ) -> (Job, Watch) {
        let (question, task) = (Function::question(task, inputs, runner, true), task.clone().unbind());
        let (agent, dialogue) = (self.0.clone(), dialogue.map(|dialogue| dialogue.0.clone()));
        let watch = thinkfn::dynamic::Watch::default();
        let view = Watch(watch.clone());
        let run = async move {
            let accept = |value: &Value| Python::attach(|py| task.get().accept(py, value));
            agent.drive(question?, Assignment { dialogue, watch, ..Assignment::default() }, accept).await
        };
        (Job::of_one(scope.0.clone(), async { run.await.map(|run| run.value).map_err(raise) }), view)
    }
}

impl Options {
    fn apply(self, agent: AgentBuilder) -> PyResult<AgentBuilder> {
        // Infinity is as good as a century, and what isn't above 0 is refused with the other options.
        let seconds = |seconds: f64| Duration::try_from_secs_f64(seconds.clamp(0.0, 3e9)).unwrap_or_default();
        let protocol = match self.protocol.as_deref() {
            None => Protocol::Auto,
            Some("native") => Protocol::Native,
            Some("text") => Protocol::Text,
            Some(other) => {
                return Err(PyValueError::new_err(format!("protocol= is None, 'native' or 'text', not {other:?}")));
            }
        };
        let sandbox = match (self.sandbox.as_str(), Enforcer::ALL.into_iter().find(|one| one.name() == self.sandbox)) {
            (_, Some(enforcer)) => Sandbox::Only(enforcer),
            ("on", _) => Sandbox::On,
            ("off", _) => Sandbox::Off,
            _ => return Err(PyValueError::new_err("sandbox= is True, False, 'namespaces', 'landlock' or 'seatbelt'")),
        };
        let mut agent = agent.permissions(self.permissions).protocol(protocol).sandbox(sandbox);
        agent = agent.max_steps(self.max_steps).command_timeout(seconds(self.command_timeout));
        agent = self.timeout.map(seconds).into_iter().fold(agent, AgentBuilder::timeout);
        agent = self.context_tokens.into_iter().fold(agent, AgentBuilder::context_tokens);
        agent = self.env.into_iter().fold(agent, |agent, (name, value)| agent.env(name, value));
        agent = self.tools.into_iter().map(Into::into).fold(agent, AgentBuilder::tool);
        agent = self.servers.into_iter().map(Into::into).fold(agent, AgentBuilder::mcp);
        agent = self.approve.into_iter().fold(agent, tools::with_approver);
        Ok(match self.follow {
            Some(files) => files.into_iter().fold(agent, AgentBuilder::follow),
            None => agent.follow_project(),
        })
    }
}

#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Dialogue(thinkfn::dynamic::Dialogue);

#[pymethods]
impl Dialogue {
    #[new]
    fn new() -> Self {
        Self(thinkfn::dynamic::Dialogue::default())
    }

    fn is_going_on(&self) -> bool {
        self.0.is_going_on()
    }
}

#[pyfunction]
pub(crate) fn presets() -> [(&'static str, &'static str); 3] {
    thinkfn::agent::presets::ALL
}
