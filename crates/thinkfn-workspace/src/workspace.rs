//! One run's use of a folder.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};
use thinkfn_core::agent::{BuiltIn, Outcome};
use thinkfn_core::json::Value;
use thinkfn_core::rules::{Kind, Rules};

use crate::changes::{Changes, Ledger};
use crate::command::Shell;
use crate::sandbox::{Enforcer, Sandbox, credential_stores};
use crate::tools::{self, Refusal};
use crate::tree::{Ignores, Repository};
use crate::{Announce, Seen, Sight, locked, place};

/// How a workspace is set up.
pub struct Options {
    /// The working folder, with no links in its path.
    pub root: PathBuf,
    /// The permissions.
    pub rules: Arc<Rules>,
    /// What confines commands.
    pub sandbox: Sandbox,
    /// The whole environment of commands.
    pub environment: Vec<(OsString, OsString)>,
    /// The user's home, which has their credentials and their toolchains' caches.
    pub home: Option<PathBuf>,
    /// How long a command may take.
    pub command_timeout: Duration,
    /// Our own state, which no tool or command may open.
    pub private: Vec<PathBuf>,
    /// A folder for the copies from which commands' changes can be undone. Only one workspace may use it at a time.
    pub baseline: PathBuf,
    /// A folder for this run's changes, which has those so far if it is being resumed.
    pub changes: PathBuf,
    /// What the model has read already.
    pub seen: Seen,
}

/// A folder, as one run of an agent acts on it.
pub struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) rules: Arc<Rules>,
    pub(crate) enforcer: Option<Enforcer>,
    pub(crate) options: Options,
    /// Our state and the user's credential stores.
    pub(crate) private: Vec<PathBuf>,
    /// Those of them that a tool could reach.
    pub(crate) private_inside: Vec<PathBuf>,
    pub(crate) repository: Option<Arc<Repository>>,
    pub(crate) project: OnceLock<(PathBuf, Ignores)>,
    /// Held by whichever tool is changing something.
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) shell: Mutex<Option<Shell>>,
    is_stopped: AtomicBool,
}

/// What came of using a tool.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Acted {
    /// What the model is told.
    pub outcome: Outcome,
    /// The command that ran.
    pub command: Option<Command>,
    /// What the rules or the sandbox refused.
    pub denial: Option<Denial>,
    /// The note that was added to the memory.
    pub note: Option<String>,
    /// What the model has learnt of a file.
    pub sight: Option<Sight>,
    /// Set when nothing was done because a person must be asked first. Its reason is the rule that says so.
    #[serde(skip)]
    pub question: Option<Denial>,
}

/// A command that an agent ran.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Command {
    /// As the model wrote it, with ` (in FOLDER)` if it ran elsewhere than in the working folder.
    pub command: String,
    /// None if it was stopped.
    pub exit_code: Option<i32>,
    /// How long it took.
    pub seconds: f64,
}

/// An action that wasn't allowed.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct Denial {
    /// The tool.
    pub tool: String,
    /// The path or the command.
    pub target: String,
    /// Why, and which rule would allow it.
    pub reason: String,
}

impl From<Outcome> for Acted {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }
}

impl From<Denial> for Acted {
    fn from(denial: Denial) -> Self {
        let outcome = Outcome::denied(format_args!("{}: {}", denial.target, denial.reason));
        Self { denial: Some(denial), ..outcome.into() }
    }
}

impl Workspace {
    /// Fails if commands are allowed, and nothing on this machine can confine them.
    pub fn open(options: Options) -> thinkfn_core::Result<Self> {
        let enforcer = if options.rules.could(Kind::Run) { options.sandbox.enforcer()? } else { None };
        let root = options.root.clone();
        let stores = options.home.iter().flat_map(|home| credential_stores(home));
        let private = options.private.iter().filter_map(|path| place::resolve(path).ok()).chain(stores);
        let private: Vec<_> = private.flat_map(|path| crate::sandbox::around(path, &root)).collect();
        let earlier = Changes::in_folder(&options.changes).ledger()?;
        Ok(Self {
            rules: options.rules.clone(),
            enforcer,
            private_inside: private.iter().filter(|path| path.starts_with(&root)).cloned().collect(),
            private,
            repository: Repository::around(&root).map(Arc::new),
            project: OnceLock::new(),
            ledger: Mutex::new(earlier.unwrap_or_else(|| Ledger::new(&root, &options.changes))),
            shell: Mutex::default(),
            is_stopped: AtomicBool::new(false),
            root,
            options,
        })
    }

    /// Uses a tool, given its checked arguments. `is_approved` answers the [question](Acted::question) that it raised.
    pub fn act(&self, tool: BuiltIn, arguments: &Value, is_approved: bool, announce: Announce<'_>) -> Acted {
        let call = tools::Call { workspace: self, arguments, is_approved, announce };
        let said = |said: Result<String, Refusal>| said.map(|text| Outcome::done(text).into());
        let acted = match tool {
            BuiltIn::List => said(call.list()),
            BuiltIn::Read => call.read(),
            BuiltIn::Search => said(call.search()),
            BuiltIn::Write => call.write(),
            BuiltIn::Edit => call.edit(),
            BuiltIn::Run => call.run(),
            BuiltIn::Remember => Err(Refusal::Failed("a folder keeps no notes".to_owned())),
        };
        let denial = |target, reason| Denial { tool: tool.name().to_owned(), target, reason };
        acted.unwrap_or_else(|refusal| match refusal {
            Refusal::Failed(problem) => Outcome::failed(problem).into(),
            Refusal::Denied { target, reason } => denial(target, reason).into(),
            Refusal::Unapproved { target, rule } => Acted { question: Some(denial(target, rule)), ..Acted::default() },
        })
    }

    /// What confines its commands, if it has any and they are confined.
    pub fn enforcer(&self) -> Option<Enforcer> {
        self.enforcer
    }

    /// The rules that name a file or a folder to hide, when there is none of that name. This may walk the whole folder.
    pub fn rules_that_hide_nothing(&self) -> Vec<String> {
        let mut walk = WalkBuilder::new(&self.root);
        walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
        let paths = walk.build().flatten().take_while(|_| !self.is_stopped());
        let idle = self.rules.hiding_nothing_among(paths.map(|entry| self.inside(entry.path()).to_owned()));
        idle.into_iter().map(str::to_owned).collect()
    }

    /// Has the tools that are at work end within a few milliseconds, and no more start.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Stops the tools, waits for any that is changing something, and gives the files that the run has changed.
    pub fn close(&self) -> Vec<String> {
        self.stop();
        drop(locked(&self.shell).take());
        locked(&self.ledger).files_changed()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    pub(crate) fn unless_stopped(&self) -> io::Result<()> {
        if self.is_stopped() { Err(io::Error::other("the run was stopped")) } else { Ok(()) }
    }
}
