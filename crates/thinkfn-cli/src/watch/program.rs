//! The program that is being watched.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use tempfile::TempDir;

use super::event::Text;
use super::feed::Feed;
use super::stats::keep_last;
use super::tail::Tail;
use crate::failure::{Failure, Outcome};

const MAX_OUTPUT_LINES: usize = 5000;
const TIME_TO_TIDY_UP: Duration = Duration::from_secs(3);

/// How to start it.
pub(crate) struct Launch<'a> {
    pub(crate) command: Vec<OsString>,
    /// Where to keep its events, if they are to outlast it.
    pub(crate) events: Option<&'a Path>,
    pub(crate) is_capturing: bool,
    /// Whether the dashboard has the terminal, so that what it prints has to be kept.
    pub(crate) is_behind_dashboard: bool,
}

/// Dropping it stops the program.
pub(crate) struct Program {
    child: Child,
    began: Instant,
    /// Its exit code, and how many seconds it took.
    pub(crate) ended: Option<(u8, f64)>,
    /// Its standard output and error, if those are kept.
    streams: Vec<Tail>,
    pub(crate) output: VecDeque<Text>,
    _folder: TempDir,
}

impl Program {
    pub(crate) fn start(launch: &Launch<'_>) -> Outcome<(Self, Feed)> {
        let folder = tempfile::Builder::new()
            .prefix("thinkfn-")
            .tempdir()
            .map_err(|error| Failure::file("make", "a folder".as_ref(), &error))?;
        let already_wanted = thinkfn::dynamic::own_variable("EVENTS")
            .filter(|path| Path::new(path).metadata().ok().is_none_or(|about| about.is_file()));
        let events = launch
            .events
            .map(Path::to_owned)
            .or(already_wanted.map(PathBuf::from))
            .unwrap_or_else(|| folder.path().join("events"));
        let events = std::path::absolute(&events).map_err(|error| Failure::file("write", &events, &error))?;
        let length = private_file(&events)
            .and_then(|file| file.metadata())
            .map_err(|error| Failure::file("write", &events, &error))?
            .len();

        let (mut command, mut streams) = (Command::new(&launch.command[0]), Vec::new());
        command
            .args(&launch.command[1..])
            .env("THINKFN_EVENTS", &events)
            .envs(launch.is_capturing.then_some(("THINKFN_EVENTS_CAPTURE", "1")));
        if launch.is_behind_dashboard {
            let [output, errors] =
                ["stdout", "stderr"].map(|name| streams.push_mut(Tail::new(folder.path().join(name), 0)).path.clone());
            command
                .stdout(private_file(&output)?)
                .stderr(private_file(&errors)?)
                .env("PYTHONUNBUFFERED", "1")
                .process_group(0);
            // The keys are the dashboard's, but what is piped in is the program's.
            command.stdin(if io::IsTerminal::is_terminal(&io::stdin()) { Stdio::null() } else { Stdio::inherit() });
        }
        let child = command.spawn().map_err(|error| Failure::file("run", launch.command[0].as_ref(), &error))?;
        let program =
            Self { child, began: Instant::now(), ended: None, streams, output: VecDeque::new(), _folder: folder };
        Ok((program, Feed::of_file(events, length)))
    }

    /// Whether it has been suspended, as it is for reading the terminal.
    pub(crate) fn is_suspended(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), options).is_ok_and(|status| status.is_some())
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.ended.map_or_else(|| self.began.elapsed().as_secs_f64(), |(_, seconds)| seconds)
    }

    /// Takes in some of what it has printed, and says whether it has ended.
    pub(crate) fn catch_up(&mut self) -> bool {
        if self.ended.is_none()
            && let Ok(Some(status)) = self.child.try_wait()
        {
            let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
            self.ended = Some((code as u8, self.seconds()));
        }
        for stream in &mut self.streams {
            let lines = std::iter::from_fn(|| stream.line().or_else(|| self.ended.and_then(|_| stream.rest())));
            // A progress bar redraws its line after a carriage return, and colours mean nothing here.
            let shown =
                |line: String| Text::from(&*console::strip_ansi_codes(line.rsplit('\r').next().unwrap_or_default()));
            lines.take(MAX_OUTPUT_LINES).for_each(|line| keep_last(&mut self.output, shown(line), MAX_OUTPUT_LINES));
        }
        self.ended.is_some()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let send = if self.streams.is_empty() { kill_process } else { kill_process_group };
        if self.ended.is_none() {
            let _ = send(Pid::from_child(&self.child), signal);
        }
    }

    /// Interrupts it as Ctrl-C would, and kills it if it doesn't end.
    pub(crate) fn stop(&mut self) {
        let asked = Instant::now();
        self.signal(Signal::INT);
        while !self.catch_up() {
            if asked.elapsed() > TIME_TO_TIDY_UP {
                self.signal(Signal::KILL);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Passes on all that it printed behind the dashboard.
    pub(crate) fn print_output(&self) -> io::Result<()> {
        let ours: [&mut dyn Write; 2] = [&mut io::stdout(), &mut io::stderr()];
        self.streams
            .iter()
            .zip(ours)
            .try_for_each(|(stream, ours)| io::copy(&mut File::open(&stream.path)?, ours).and_then(|_| ours.flush()))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.stop();
    }
}

fn private_file(path: &Path) -> io::Result<File> {
    std::os::unix::fs::OpenOptionsExt::mode(File::options().append(true).create(true), 0o600).open(path)
}
