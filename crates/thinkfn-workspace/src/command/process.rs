//! Waiting for a command, in bounded time and memory, and ending all that it started.

use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const HEAD_BYTES: usize = 5000;
const TAIL_BYTES: usize = 13_000;
/// How soon a stop or a time limit is noticed.
const PATIENCE: Duration = Duration::from_millis(5);
/// More than a pipe holds. A child that got away could go on writing for ever.
const MAX_READS_AFTER_EXIT: usize = 32;

/// How the processes that a command starts are found and ended.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Custody {
    /// They are in its process group.
    Group,
    /// It ends them all itself before it exits, and does so at once on SIGTERM or our death.
    #[cfg(target_os = "linux")]
    Own,
}

pub(crate) struct Ended {
    /// None if it was stopped.
    pub(crate) exit_code: Option<i32>,
    pub(crate) output: String,
    pub(crate) took: Duration,
}

pub(crate) fn run(
    mut command: Command,
    custody: Custody,
    limit: Duration,
    is_stopped: impl Fn() -> bool,
) -> io::Result<Ended> {
    let (mut pipe, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let began = Instant::now();
    let mut running = Running::start(command, custody)?;
    let (mut output, mut is_open, mut pause) = (Output::default(), true, Duration::from_micros(50));
    let status = loop {
        if is_open {
            is_open = output.take_from(&mut pipe, PATIENCE) != Some(0);
        } else {
            std::thread::sleep(pause);
            pause = PATIENCE.min(pause * 2);
        }
        match running.child.try_wait()? {
            None if began.elapsed() < limit && !is_stopped() => {}
            status => break status,
        }
    };
    drop(running);
    let _ = (0..MAX_READS_AFTER_EXIT).find(|_| matches!(output.take_from(&mut pipe, Duration::ZERO), None | Some(0)));
    let exit_code = status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)));
    Ok(Ended { exit_code, output: output.into_text(), took: began.elapsed() })
}

/// Dropping it ends the command and all that it started.
struct Running {
    child: Child,
    /// A small shell that kills the group when our end of its input closes, as it does however we die.
    guard: Option<Child>,
}

impl Running {
    fn start(mut command: Command, custody: Custody) -> io::Result<Self> {
        if custody != Custody::Group {
            return Ok(Self { child: command.spawn()?, guard: None });
        }
        let mut guard = Command::new("/bin/sh")
            .args(["-c", r#"read group && { read _; kill -s KILL -- "-$group"; }"#, "thinkfn-guard"])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let child = command.process_group(0).spawn().inspect_err(|_| drop(guard.wait()))?;
        guard.stdin.iter().for_each(|mut input| drop(input.write_all(format!("{}\n", child.id()).as_bytes())));
        Ok(Self { child, guard: Some(guard) })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let id = Pid::from_child(&self.child);
        if let Some(guard) = &mut self.guard {
            let _ = (kill_process_group(id, Signal::KILL), guard.kill(), guard.wait());
        } else if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(id, Signal::TERM);
        }
        let _ = self.child.wait();
    }
}

/// The start and the end of what a command printed.
#[derive(Default)]
struct Output {
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
    buffer: Vec<u8>,
}

impl Output {
    /// How many bytes there were, which is 0 at the end; none if nothing came in time.
    fn take_from(&mut self, pipe: &mut PipeReader, patience: Duration) -> Option<usize> {
        let patience = Timespec::try_from(patience).ok();
        poll(&mut [PollFd::new(pipe, PollFlags::IN)], patience.as_ref()).ok().filter(|ready| *ready > 0)?;
        self.buffer.resize(64 << 10, 0);
        let length = pipe.read(&mut self.buffer).ok()?;
        let (for_head, rest) = self.buffer[..length].split_at(length.min(HEAD_BYTES - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(&rest[rest.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.total += length as u64;
        Some(length)
    }

    fn into_text(self) -> String {
        let left_out = self.total - (self.head.len() + self.tail.len()) as u64;
        let gap = if left_out > 0 { format!("\n[… {left_out} bytes left out …]\n") } else { String::new() };
        String::from_utf8_lossy(&[self.head, gap.into(), self.tail].concat()).trim_end().to_owned()
    }
}
