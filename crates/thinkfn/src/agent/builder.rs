//! An agent's options, and the checks on them.

use std::ffi::OsString;
use std::path::{Component, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use thinkfn_backends::{BoxFuture, Question, expand_home};
use thinkfn_core::rules::Rules;

use super::approval::{self, Approver};
use super::tool::require_distinct;
use super::{Agent, Approval, Parts, Sandbox, Tool};
use crate::{Client, Effort, Error, ErrorKind, Result, Settings};

/// How an agent's model calls its tools.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Protocol {
    /// Natively where the back end can, and otherwise as text.
    #[default]
    Auto,
    /// Natively, or the run fails.
    Native,
    /// As JSON in the text of its replies.
    Text,
}

/// An agent that is being described.
#[derive(Clone)]
#[must_use = "finish it with `build`"]
pub struct AgentBuilder {
    pub(super) name: String,
    pub(super) workdir: PathBuf,
    pub(super) permissions: Vec<String>,
    pub(super) environment: Vec<(OsString, OsString)>,
    pub(super) command_timeout: Duration,
    pub(super) timeout: Option<Duration>,
    pub(super) max_steps: u32,
    pub(super) context_tokens: Option<usize>,
    /// Each file, and whether to warn if it is missing.
    pub(super) follow: Vec<(PathBuf, bool)>,
    pub(super) protocol: Protocol,
    pub(super) sandbox: Sandbox,
    tools: Vec<Tool>,
    #[cfg(feature = "mcp")]
    pub(super) servers: Vec<super::McpServer>,
    pub(super) approver: Approver,
    pub(super) settings: Settings,
    pub(super) client: Option<Client>,
}

impl AgentBuilder {
    pub(super) fn new(name: String, workdir: PathBuf) -> Self {
        Self {
            name,
            workdir,
            permissions: Vec::new(),
            environment: Vec::new(),
            command_timeout: Duration::from_secs(120),
            timeout: None,
            max_steps: 40,
            context_tokens: None,
            follow: Vec::new(),
            protocol: Protocol::default(),
            sandbox: Sandbox::default(),
            tools: Vec::new(),
            #[cfg(feature = "mcp")]
            servers: Vec::new(),
            approver: Arc::new(|approval, _| Box::pin(approval::at_terminal(approval))),
            settings: Settings::new(),
            client: None,
        }
    }

    /// Adds rules such as `write:src/**`, `run:pytest` and `!read:*.csv`. With none, it may only read and remember.
    pub fn permissions(mut self, rules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.permissions.extend(rules.into_iter().map(Into::into));
        self
    }

    /// Adds a variable for its commands, which otherwise get only `PATH`, `HOME` and a few like them.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// How long one command may take; two minutes by default.
    pub fn command_timeout(self, command_timeout: Duration) -> Self {
        Self { command_timeout, ..self }
    }

    /// How long a whole run may take; there is no limit by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// How many times its model may reply in a run; 40 by default.
    pub fn max_steps(self, max_steps: u32) -> Self {
        Self { max_steps, ..self }
    }

    /// The size of prompt past which the conversation is shortened: by default 150,000 tokens for a hosted model, and
    /// 24,000 for one of your own. A prompt that is refused as too long lowers it.
    pub fn context_tokens(self, tokens: usize) -> Self {
        Self { context_tokens: Some(tokens), ..self }
    }

    /// Has it follow the project's `AGENTS.md` and `CLAUDE.md`, where they exist.
    pub fn follow_project(mut self) -> Self {
        self.follow.extend(["AGENTS.md", "CLAUDE.md"].map(|name| (name.into(), false)));
        self
    }

    /// Has it follow the instructions in this file of its working folder.
    pub fn follow(mut self, file: impl Into<PathBuf>) -> Self {
        self.follow.push((file.into(), true));
        self
    }

    /// How its model calls tools.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    /// What confines its commands.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox, ..self }
    }

    /// Adds a tool of your own. It runs in your process, outside the sandbox.
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// Adds the tools of an MCP server. It runs outside the sandbox.
    #[cfg(feature = "mcp")]
    pub fn mcp(mut self, server: super::McpServer) -> Self {
        self.servers.push(server);
        self
    }

    /// Has `decide` answer for the `ask:` rules, in place of the person at the terminal.
    pub fn approve<Decision>(self, decide: impl Fn(Approval) -> Decision + Send + Sync + 'static) -> Self
    where
        Decision: Future<Output = bool> + Send + 'static,
    {
        self.approve_for(move |approval, _| {
            let decision = decide(approval);
            Box::pin(async { Ok(decision.await) })
        })
    }

    #[doc(hidden)]
    pub fn approve_for(
        self,
        decide: impl Fn(Approval, &Question) -> BoxFuture<'static, Result<bool>> + Send + Sync + 'static,
    ) -> Self {
        Self { approver: Arc::new(decide), ..self }
    }

    /// Uses this client.
    pub fn client(self, client: &Client) -> Self {
        Self { client: Some(client.clone()), ..self }
    }

    /// Lays these settings over its own. Their `timeout` is how long the model may go without making progress.
    pub fn settings(self, settings: Settings) -> Self {
        Self { settings: settings.or(&self.settings), ..self }
    }

    /// The opening of its system prompt, such as one of the [`presets`](super::presets).
    pub fn system(self, opening: impl Into<String>) -> Self {
        self.settings(Settings::new().system(opening))
    }

    /// See [`Settings::backend`].
    pub fn backend(self, backend: impl Into<String>) -> Self {
        self.settings(Settings::new().backend(backend))
    }

    /// See [`Settings::model`].
    pub fn model(self, model: impl Into<String>) -> Self {
        self.settings(Settings::new().model(model))
    }

    /// See [`Settings::effort`].
    pub fn effort(self, effort: Effort) -> Self {
        self.settings(Settings::new().effort(effort))
    }

    /// How many times an answer that doesn't fit goes back; 2 by default.
    pub fn retries(self, retries: u32) -> Self {
        self.settings(Settings::new().retries(retries))
    }

    /// Checks the options, and makes the agent.
    pub fn build(mut self) -> Result<Agent> {
        let invalid = |problem: &str| Error::new(ErrorKind::Config, format!("the agent {:?} {problem}", self.name));
        let written =
            self.workdir.to_str().map_or_else(|| self.workdir.clone(), |path| expand_home(&format!("{path}/")));
        let workdir = written.canonicalize().ok().filter(|folder| folder.is_dir() && self.workdir != PathBuf::new());
        let workdir =
            workdir.ok_or_else(|| invalid(&format!("has no working folder at {}", self.workdir.display())))?;
        let leaves_workdir = |(file, _): &&(PathBuf, bool)| {
            file.file_name().is_none()
                || !file.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        let slug = slug(&self.name);
        if slug.is_empty() {
            return Err(invalid("needs an ASCII letter or a digit in its name"));
        } else if self.max_steps == 0
            || self.command_timeout.is_zero()
            || self.timeout.is_some_and(|limit| limit.is_zero())
        {
            return Err(invalid("needs `max_steps`, `timeout` and `command_timeout` to be above 0"));
        } else if let Some((file, _)) = self.follow.iter().find(leaves_workdir) {
            return Err(invalid(&format!("can't follow {}, which isn't a file in its working folder", file.display())));
        }
        let rules = Arc::new(Rules::parse(&self.permissions)?);
        let mut tools = std::mem::take(&mut self.tools);
        tools.iter().try_for_each(|tool| tool.description().map(drop))?;
        require_distinct(&tools)?;
        tools.retain(|tool| !Agent::forbids(&rules, tool));
        Ok(Agent(Arc::new(Parts {
            options: Self { workdir, ..self },
            slug,
            rules,
            tools,
            has_checked_rules: Arc::default(),
        })))
    }
}

/// A name as part of a file's.
pub(super) fn slug(name: &str) -> String {
    const MAX_BYTES: usize = 100;
    let name = name.to_lowercase();
    let words = name.split(|character: char| !character.is_ascii_alphanumeric() && !"._-".contains(character));
    let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    joined[..joined.len().min(MAX_BYTES)].trim_matches(['-', '.']).to_owned()
}
