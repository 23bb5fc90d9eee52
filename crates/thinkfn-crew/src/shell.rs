//! Setup commands and checks. Unlike a runner, one ends with the watcher, and the next watcher runs it again.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Instant;

use thinkfn::Result;

use crate::files::{self, add_line, at};
use crate::job::TICK;
use crate::unix::{self, Signal};
use crate::watch::Watcher;

const MAX_OUTPUT_BYTES: u64 = 4000;

/// The part in the background kills the group when our end of its input closes, as it does however we die.
const TETHER: &str = r#"exec 3<&0; { read _ <&3; kill -s KILL 0; } & exec bash -c "$0" </dev/null 3<&-"#;

pub(crate) struct Ran {
    /// None if it ran out of time.
    pub(crate) code: Option<i32>,
    /// The end of what it printed, and how it failed.
    pub(crate) output: String,
}

impl Ran {
    pub(crate) fn is_success(&self) -> bool {
        self.code == Some(0)
    }
}

impl Watcher<'_> {
    /// Runs a line of shell in a worktree, adding it and what it prints to the log.
    pub(crate) fn shell(&self, line: &str, worktree: usize, log: &Path) -> Result<Ran> {
        add_line(log, &format!("$ {line}"))?;
        let (offset, began, mut command) = (files::length(log), Instant::now(), Command::new("/bin/sh"));
        command.args(["-c", TETHER, line]).current_dir(self.run.worktree_path(worktree)).stdin(Stdio::piped());
        command.stdout(files::append_to(log)?).stderr(files::append_to(log)?);
        self.run.crew.restrain(&mut command)?;
        command.env("THINKFN_CREW_RUN", &self.run.id).env("THINKFN_CREW_WORKTREE", worktree.to_string());
        let mut child = unix::in_own_session(&mut command).spawn().map_err(at(log))?;
        let (leader, _tether, (tell, ended)) = (child.id(), child.stdin.take(), channel());
        std::thread::spawn(move || tell.send(child.wait()));
        let limit = self.config.check_timeout;
        let code = loop {
            match ended.recv_timeout(TICK) {
                Ok(status) => break Some(unix::exit_code(status.map_err(at(log))?)),
                Err(RecvTimeoutError::Timeout) if began.elapsed() < limit => self.unless_leaving()?,
                Err(_) => break None,
            }
        };
        unix::signal_group(leader, Signal::KILL);
        match code {
            Some(0) => {}
            Some(code) => add_line(log, &format!("exit code {code}"))?,
            None => add_line(log, &format!("stopped after {limit:?}, which is `check_timeout`"))?,
        }
        Ok(Ran { code, output: files::tail(log, offset, MAX_OUTPUT_BYTES).trim_end().to_owned() })
    }
}
