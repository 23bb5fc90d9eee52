//! A runner's process. It outlives whoever started it, and any later process can wait for it.
//!
//! A small shell holds the lock on the job's `status` file, and writes there its own id and then the exit code. So the
//! job is alive exactly while the file is locked, and waiting for the lock is waiting for its end.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use thinkfn::Result;

use crate::files::{self, at};
use crate::unix::{self, Signal};

/// How soon a limit, or a wish to stop, is noticed. An ending is noticed at once.
pub(crate) const TICK: Duration = Duration::from_millis(100);
const TIME_TO_TIDY_UP: Duration = Duration::from_secs(3);
const KILLED: i32 = 137;

/// The trap keeps it, and so the lock, until the runner has gone. At the end it kills whatever the runner left behind.
const KEEPER: &str = r#"echo $$ >&0; trap : TERM; input=$1; shift; "$@" <"$input"; echo $? >&0; kill -s KILL 0"#;

/// One attempt's folder.
#[derive(Clone)]
pub(crate) struct Job {
    pub(crate) folder: PathBuf,
}

pub(crate) enum Life {
    Unstarted,
    Alive,
    Ended(Ending),
}

#[derive(PartialEq)]
pub(crate) enum Ending {
    Exited(i32),
    Killed,
    /// We stopped it, for this reason.
    Stopped(String),
}

impl Job {
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.file("log")
    }

    pub(crate) fn life(&self) -> Life {
        if files::is_locked(&self.file("status")) {
            return Life::Alive;
        }
        match self.status()[..] {
            [] => Life::Unstarted,
            [_] | [_, KILLED] => Life::Ended(Ending::Killed),
            [.., code] => Life::Ended(Ending::Exited(code)),
        }
    }

    /// The command for [`start`](Self::start), which has only its folder and variables still to be given.
    pub(crate) fn command(argv: Vec<OsString>, input: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        unix::in_own_session(command.args(["-c", KEEPER, "thinkfn"]).arg(input).args(argv));
        command
    }

    /// What it prints goes to `output`, and its errors to the log.
    pub(crate) fn start(&self, mut command: Command, output: &Path) -> Result<()> {
        let status = files::lock(&self.file("status"))?;
        status.set_len(0).map_err(at(&self.folder))?;
        command.stdin(status).stdout(files::append_to(output)?).stderr(files::append_to(&self.log())?);
        let mut child = command.spawn().map_err(at(&self.folder))?;
        std::thread::spawn(move || child.wait());
        Ok(())
    }

    /// Waits for its end. `overdue` says why it should be stopped, or fails to leave it running.
    pub(crate) fn wait(&self, overdue: impl Fn() -> Result<Option<String>>) -> Result<Ending> {
        let (ended, was_alive) = (self.ended(), files::is_locked(&self.file("status")));
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            if let Some(reason) = overdue()? {
                self.stop();
                return Ok(Ending::Stopped(reason));
            }
        }
        // If only the keeper was killed, the runner goes on. Of an older job, the id may be another process's by now.
        if was_alive && self.status().len() == 1 {
            self.signal(Signal::KILL);
        }
        Ok(if let Life::Ended(ending) = self.life() { ending } else { Ending::Killed })
    }

    /// Makes a job that has ended read as one that was killed, which is started again.
    pub(crate) fn mark_as_killed(&self) -> Result<()> {
        files::replace(&self.file("status"), &format!("{}\n{KILLED}\n", self.status().first().unwrap_or(&0)))
    }

    /// Asks it to end, and then makes it.
    pub(crate) fn stop(&self) {
        let (ended, asked) = (self.ended(), Instant::now());
        let mut is_asked = false;
        while files::is_locked(&self.file("status")) {
            if asked.elapsed() > TIME_TO_TIDY_UP {
                self.signal(Signal::KILL);
            } else if !is_asked {
                is_asked = self.signal(Signal::TERM);
            }
            let _ = ended.recv_timeout(TICK);
        }
    }

    /// How long ago it started, and how long ago it last printed anything.
    pub(crate) fn age_and_silence(&self) -> (Duration, Duration) {
        let since = |name| self.file(name).metadata().and_then(|about| about.modified()).ok()?.elapsed().ok();
        let silence = ["status", "log", "answer"].into_iter().filter_map(since).min();
        (since("status").unwrap_or_default(), silence.unwrap_or_default())
    }

    /// The dollars that it is known to have spent.
    pub(crate) fn usd(&self) -> Option<f64> {
        std::fs::read_to_string(self.file("usd")).ok()?.parse().ok()
    }

    pub(crate) fn set_usd(&self, usd: f64) -> Result<()> {
        files::replace(&self.file("usd"), &usd.to_string())
    }

    /// The jobs in a folder, oldest first.
    pub(crate) fn all_in(folder: &Path) -> impl Iterator<Item = Self> + use<> {
        files::inside(folder).into_iter().map(|folder| Self { folder })
    }

    /// The jobs of all tasks and roles, given a run's folder of them.
    pub(crate) fn all_of_run(jobs: &Path) -> impl Iterator<Item = Self> {
        files::inside(jobs).into_iter().flat_map(|owner| Self::all_in(&owner))
    }

    /// Whether its process was known, and so was signalled.
    fn signal(&self, signal: Signal) -> bool {
        self.status().first().map(|leader| unix::signal_group(leader.unsigned_abs(), signal)).is_some()
    }

    fn status(&self) -> Vec<i32> {
        let text = std::fs::read_to_string(self.file("status")).unwrap_or_default();
        text.lines().filter_map(|line| line.parse().ok()).collect()
    }

    fn ended(&self) -> Receiver<()> {
        let ((tell, ended), status) = (channel(), self.file("status"));
        std::thread::spawn(move || {
            let _ = File::open(status).and_then(|status| status.lock_shared());
            tell.send(())
        });
        ended
    }
}

/// What these jobs have spent, if any has said.
pub(crate) fn spent(jobs: impl Iterator<Item = Job>) -> Option<f64> {
    jobs.filter_map(|job| job.usd()).reduce(|sum, usd| sum + usd)
}
