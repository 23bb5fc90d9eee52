//! The one place where git commands are built.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use thinkfn::dynamic::text::abridge;
use thinkfn::{Error, ErrorKind, Result};

use crate::unix;

/// Set when we are run from a hook, and would send git to another repository.
pub(crate) const LOCATING_VARIABLES: [&str; 6] =
    ["GIT_COMMON_DIR", "GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX", "GIT_WORK_TREE"];

/// A hook or a monitor would run a worker's code, and upkeep would outlive the command.
const UNATTENDED: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "maintenance.auto=false", "gc.auto=0"];

/// Git, in one folder.
#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    options: Vec<String>,
    lock: Option<Arc<File>>,
}

/// What `git status` says of a worktree.
#[derive(Default)]
pub(crate) struct Status {
    pub(crate) head: String,
    pub(crate) branch: Option<String>,
    /// Tracked files that differ, the unmerged among them.
    pub(crate) changed: Vec<String>,
    pub(crate) unmerged: Vec<String>,
    pub(crate) untracked: Vec<String>,
    /// Whether some of that is in a repository within, where a commit here wouldn't keep it.
    pub(crate) has_inner_work: bool,
}

impl Status {
    pub(crate) fn is_clean(&self) -> bool {
        self.changed.is_empty() && self.untracked.is_empty()
    }
}

impl Git {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), options: Vec::new(), lock: None }
    }

    pub(crate) fn with_setting(mut self, setting: &str) -> Self {
        self.options.extend(["-c".into(), setting.into()]);
        self
    }

    /// Has each command hold `lock` too. If we are killed, nobody then takes over until it has finished.
    pub(crate) fn holding(&self, lock: File) -> Self {
        Self { lock: Some(Arc::new(lock)), ..self.clone() }
    }

    /// Git in a linked worktree. If that is broken, git fails rather than finding a repository further up.
    pub(crate) fn in_worktree(&self, folder: &Path) -> Self {
        let options = self.options.iter().cloned().chain(["--git-dir=.git".into(), "--work-tree=.".into()]).collect();
        Self { folder: folder.to_owned(), options, lock: self.lock.clone() }
    }

    /// A command as the person would run it: with their hooks, and their terminal to ask for a password on.
    fn attended(&self) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.folder).args(&self.options);
        LOCATING_VARIABLES.iter().fold(&mut command, |command, name| command.env_remove(name));
        command
    }

    fn unattended(&self, arguments: &[&str]) -> Result<Output> {
        let mut command = self.attended();
        command.args(UNATTENDED.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        let input = self.lock.as_ref().and_then(|lock| lock.try_clone().ok()).map_or_else(Stdio::null, Stdio::from);
        // Asking for a key's passphrase from the background would stop git for good. With no terminal, it fails.
        let may_sign = arguments.contains(&"commit") || arguments.contains(&"--gpg-sign");
        if may_sign { unix::in_own_session(&mut command) } else { unix::in_own_group(&mut command) }
            .stdin(input)
            .output()
            .map_err(not_started)
    }

    /// What the command prints.
    pub(crate) fn run(&self, arguments: &[&str]) -> Result<String> {
        printed(arguments, self.unattended(arguments)?)
    }

    pub(crate) fn run_attended(&self, arguments: &[&str]) -> Result<String> {
        printed(arguments, self.attended().args(arguments).output().map_err(not_started)?)
    }

    /// For commands whose exit code 1 is an answer: whether it was 0, and what was printed.
    pub(crate) fn ask(&self, arguments: &[&str]) -> Result<(bool, String)> {
        match self.unattended(arguments)? {
            output if output.status.code() == Some(1) => Ok((false, text_of(&output.stdout))),
            output => printed(arguments, output).map(|text| (true, text)),
        }
    }

    /// The records that a command with `-z` prints.
    pub(crate) fn list(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.run(arguments)?.split_terminator('\0').map(str::to_owned).collect())
    }

    pub(crate) fn file_at(&self, commit: &str, name: &str) -> Result<Vec<u8>> {
        let arguments = ["cat-file", "blob", &format!("{commit}:{name}")];
        let output = self.unattended(&arguments)?;
        if output.status.success() { Ok(output.stdout) } else { printed(&arguments, output).map(Vec::from) }
    }

    /// The commit that a name stands for, if it stands for one.
    pub(crate) fn commit(&self, name: &str) -> Result<Option<String>> {
        let (exists, commit) = self.ask(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")])?;
        Ok(exists.then_some(commit))
    }

    pub(crate) fn is_ancestor(&self, earlier: &str, later: &str) -> Result<bool> {
        Ok(self.ask(&["merge-base", "--is-ancestor", earlier, later])?.0)
    }

    pub(crate) fn status(&self) -> Result<Status> {
        // Without an optional lock, looking can't get in the way of whoever is working there.
        let options = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-z"];
        let mut status = Status::default();
        for record in self.list(&[&options[..], &["--untracked-files=all", "--no-renames"]].concat())? {
            let field = |position: usize| record.splitn(position + 1, ' ').last().unwrap_or_default().to_owned();
            status.has_inner_work |= record.get(4..6) == Some(" S") && record.starts_with(['1', 'u']);
            match record.split(' ').take(2).collect::<Vec<_>>()[..] {
                ["#", "branch.oid"] => status.head = field(2),
                ["#", "branch.head"] => status.branch = Some(field(2)).filter(|name| name != "(detached)"),
                ["1", _] => status.changed.push(field(8)),
                ["u", _] => status.unmerged.push(status.changed.push_mut(field(10)).clone()),
                ["?", _] => status.has_inner_work |= status.untracked.push_mut(field(1)).ends_with('/'),
                _ => {}
            }
        }
        Ok(status)
    }
}

/// Starting git takes longer than most of what we ask of it, so questions that don't depend on each other overlap.
pub(crate) fn at_once<A, B: Send>(
    one: impl FnOnce() -> Result<A>,
    other: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    std::thread::scope(|threads| {
        let other = threads.spawn(other);
        Ok((one()?, other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?))
    })
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\n').to_owned()
}

fn printed(arguments: &[&str], output: Output) -> Result<String> {
    if output.status.success() {
        return Ok(text_of(&output.stdout));
    }
    let name = arguments.iter().find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(&"");
    let said = text_of(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
    Err(Error::new(ErrorKind::Store, format!("`git {name}` failed: {}", abridge(&said, 2000))))
}

fn not_started(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Config, format!("couldn't start git: {error}")).with_hint("the crew needs git 2.38 or later")
}
