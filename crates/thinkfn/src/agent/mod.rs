//! Agents: typed functions that can look around, edit and run commands before they answer.
//!
//! ```no_run
//! use thinkfn::{Agent, Run};
//!
//! # fn main() -> thinkfn::Result<()> {
//! let fixer = Agent::builder("fixer", ".").permissions(["write:src/**", "run:cargo test"]).build()?;
//! let run: Run<bool> = fixer.task("Make the failing tests pass. Say whether they all do.").blocking()?;
//! println!("{}", run.diff()?);
//! # Ok(()) }
//! ```

mod approval;
mod builder;
mod dialogue;
mod driver;
mod folder;
mod history;
mod identity;
mod journal;
#[cfg(feature = "mcp")]
mod mcp;
mod opening;
mod record;
mod replay;
mod report;
mod speaker;
mod surroundings;
mod task;
mod tool;
mod toolbox;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use thinkfn_core::Shape;
use thinkfn_core::agent::briefing::Briefing;
pub use thinkfn_core::agent::presets;
use thinkfn_core::agent::{self as engine, BuiltIn, FINISH};
use thinkfn_core::rules::{Kind, Rules, Ruling};
pub use thinkfn_workspace::{Command, Denial, Enforcer, Sandbox, Undone};

pub use self::approval::Approval;
pub use self::builder::{AgentBuilder, Protocol};
#[doc(hidden)]
pub use self::dialogue::Dialogue;
#[doc(hidden)]
pub use self::driver::Assignment;
use self::folder::Folder;
#[doc(hidden)]
pub use self::folder::agents_folder;
#[doc(hidden)]
pub use self::history::Launch;
pub use self::history::{History, PastRun, Resolution, State};
#[doc(hidden)]
pub use self::identity::{Identity, is_being_recorded};
#[cfg(feature = "mcp")]
pub use self::mcp::McpServer;
#[doc(hidden)]
pub use self::record::{Watch, target_of};
pub use self::report::{Report, Run};
pub(crate) use self::surroundings::{hidden_from_commands, usual_variables};
pub use self::task::{Conversation, Task};
pub use self::tool::Tool;
use crate::settings::Resolved;
use crate::{Client, Error, ErrorKind, Result, Returnable, Settings};

/// A model with tools, a working folder and permissions. It is cheap to clone.
///
/// Runs that can change something take turns, across threads and processes. Others run at once.
#[derive(Clone)]
pub struct Agent(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    options: AgentBuilder,
    slug: String,
    rules: Arc<Rules>,
    /// Those of the program's own that the rules don't forbid.
    tools: Vec<Tool>,
    /// Whether a run has held the rules against the folder, which is too slow for each to do.
    has_checked_rules: Arc<AtomicBool>,
}

impl Agent {
    /// Starts to describe an agent. Its name identifies its memory and its records.
    pub fn builder(name: impl Into<String>, workdir: impl Into<PathBuf>) -> AgentBuilder {
        AgentBuilder::new(name.into(), workdir.into())
    }

    /// Starts a task. Await it, or finish it with [`blocking`](Task::blocking).
    pub fn task<T: Returnable>(&self, instructions: impl AsRef<str>) -> Task<T> {
        Task::new(self.clone(), None, instructions.as_ref())
    }

    /// Starts a series of tasks, each of which the model does knowing all that came before.
    pub fn conversation<T: Returnable>(&self) -> Conversation<T> {
        Conversation::new(self.clone())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.options.name
    }

    /// Its working folder.
    pub fn workdir(&self) -> &Path {
        &self.0.options.workdir
    }

    /// The names of the tools that its model is offered, in order. Those of MCP servers are known only during a run.
    pub fn tools(&self) -> Vec<&str> {
        let (before, after) = self.built_in_tools();
        let mut names: Vec<&str> = before.into_iter().map(BuiltIn::name).collect();
        names.extend(self.0.tools.iter().map(Tool::name));
        names.extend(after.map(BuiltIn::name).into_iter().chain([FINISH]).map(|name| -> &str { name }));
        names
    }

    /// Where its memory and its records are kept. The first run makes it.
    pub fn folder(&self) -> Result<PathBuf> {
        self.with_settings(|settings| Ok(Folder::of(self, settings)?.path))
    }

    /// Its notes, as the next run will see them. They are in `memory.md` in its folder, which may be edited.
    pub fn memory(&self) -> Result<String> {
        self.with_settings(|settings| Folder::of(self, settings)?.memory())
    }

    /// The system prompt that a run would have now, with these notes or else its own.
    pub fn system_prompt(&self, memory: Option<&str>) -> Result<String> {
        let memory = memory.map_or_else(|| self.memory(), |memory| Ok(memory.to_owned()))?;
        self.with_settings(|settings| {
            let is_text = self.0.options.protocol == Protocol::Text || settings.client.fake().is_some();
            let tools = self.offer(&self.0.tools, &Shape::from_json("{}")?)?;
            Ok(self.briefing(&surroundings::followed(self, settings.client), &memory).write(is_text.then_some(&tools)))
        })
    }

    /// The same agent, with these of its own tools [retry-safe](Tool::retry_safe).
    #[doc(hidden)]
    pub fn with_retry_safe(&self, names: &[String]) -> Result<Self> {
        let mut parts = Parts::clone(&self.0);
        for name in names {
            let lacking =
                || Error::new(ErrorKind::Config, format!("{} has no tool of its own called {name:?}", self.name()));
            parts.tools.iter_mut().find(|tool| tool.name() == name).ok_or_else(lacking)?.is_retry_safe = true;
        }
        Ok(Self(Arc::new(parts)))
    }

    /// The runs in its store, given these settings over its own.
    #[doc(hidden)]
    pub fn history(&self, settings: &Settings) -> Result<History> {
        History::of(&self.client().with_settings(settings.clone().or(&self.0.options.settings)))
    }

    fn client(&self) -> Client {
        self.0.options.client.clone().unwrap_or_else(Client::current)
    }

    fn with_settings<T>(&self, work: impl FnOnce(&Resolved<'_>) -> Result<T>) -> Result<T> {
        work(&Resolved::new(&self.client(), &self.0.options.settings)?)
    }

    /// The built-in tools that come before the program's own, and the one that comes after.
    fn built_in_tools(&self) -> (Vec<BuiltIn>, Option<BuiltIn>) {
        let mut offered: Vec<_> = BuiltIn::ALL.into_iter().filter(|tool| tool.is_offered(&self.0.rules)).collect();
        let last = offered.pop_if(|tool| *tool == BuiltIn::Remember);
        (offered, last)
    }

    /// Every tool, as the model is told of them.
    fn offer(&self, own: &[Tool], answer: &Shape) -> Result<Vec<engine::Tool>> {
        let (before, after) = self.built_in_tools();
        let own = own.iter().map(Tool::description);
        let finish = [Ok(engine::Tool::finish(answer))];
        before.into_iter().map(BuiltIn::tool).chain(own).chain(after.map(BuiltIn::tool)).chain(finish).collect()
    }

    fn briefing<'a>(&'a self, followed: &'a [(String, String)], memory: &'a str) -> Briefing<'a> {
        let options = &self.0.options;
        let is_sandboxed = options.sandbox != Sandbox::Off;
        Briefing { opening: options.settings.system.as_deref(), rules: &self.0.rules, is_sandboxed, followed, memory }
    }

    fn forbids(rules: &Rules, tool: &Tool) -> bool {
        matches!(rules.tool(tool.name()), Ruling::Denied(_))
    }

    fn is_read_only(&self, tools: &[Tool]) -> bool {
        !self.0.rules.could(Kind::Write) && !self.0.rules.could(Kind::Run) && tools.iter().all(|tool| tool.is_read_only)
    }
}

impl std::fmt::Debug for Agent {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Agent").field("name", &self.name()).field("workdir", &self.workdir()).finish_non_exhaustive()
    }
}
