//! A child process that speaks JSON, one value on each line.

use std::collections::VecDeque;
use std::path::Path;
use std::process::Stdio;

use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_core::text::{abridge, printable};
use thinkfn_core::{Error, ErrorKind, MAX_REPLY_BYTES, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

use super::Program;
use crate::unix::Tethered;

/// A line may hold a whole prompt or reply, with its escapes.
const MAX_LINE_BYTES: u64 = 8 * MAX_REPLY_BYTES as u64;
const LOG_LINES_KEPT: usize = 8;
/// Where a process finds the system prompt, seen from its own folder.
pub(super) const SYSTEM_PROMPT_FILE: &str = "../system.txt";

/// Writes to a process without waiting, so that a write is never left half done, and can be made in `drop`.
#[derive(Clone)]
pub(super) struct Input(UnboundedSender<String>);

impl Input {
    /// If the process has gone, its reader finds out.
    pub(super) fn send(&self, line: &(impl ToString + ?Sized)) {
        let _ = self.0.send(line.to_string() + "\n");
    }
}

pub(super) struct Process {
    name: &'static str,
    tethered: Tethered,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    log: Option<JoinHandle<String>>,
}

impl Process {
    /// Starts it in an empty folder of its own, so that no project's files apply. Its input closes with the last `Input`.
    pub(super) fn start(
        program: &Program,
        system_prompt: &str,
        prepare: impl FnOnce(&mut Command, &Path) -> std::io::Result<()>,
    ) -> Result<(Self, Input)> {
        let start = || {
            let scratch =
                tempfile::Builder::new().prefix("thinkfn-").permissions(crate::unix::private_folder()).tempdir()?;
            let folder = scratch.path().join("empty");
            std::fs::create_dir(&folder)?;
            std::fs::write(folder.join(SYSTEM_PROMPT_FILE), system_prompt)?;
            let mut command = program.command();
            prepare(
                command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
                &folder,
            )?;
            let mut tethered = Tethered::spawn(&mut command, Some(scratch))?;
            let pipes = tethered.child.stdin.take().zip(tethered.child.stdout.take());
            pipes.map(|pipes| (tethered, pipes)).ok_or(std::io::Error::from(std::io::ErrorKind::BrokenPipe))
        };
        let (mut tethered, (mut input, output)) = start().map_err(|error| program.failed_to_start(&error))?;
        let (sender, mut lines) = unbounded_channel::<String>();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await
                && input.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let log = Some(tokio::spawn(last_lines(tethered.child.stderr.take())));
        Ok((
            Self { name: program.name, tethered, output: BufReader::new(output), line: Vec::new(), log },
            Input(sender),
        ))
    }

    /// The next line that is JSON. When the process has ended, the error has its last words.
    pub(super) async fn next(&mut self) -> Result<Value> {
        loop {
            let room = MAX_LINE_BYTES - self.line.len() as u64;
            if !matches!((&mut self.output).take(room).read_until(b'\n', &mut self.line).await, Ok(1..)) {
                self.tethered.end();
                let log = match self.log.take() {
                    Some(log) => log.await.unwrap_or_default(),
                    None => String::new(),
                };
                let message = format!("{} stopped unexpectedly: {}", self.name, printable(&abridge(log.trim(), 1000)));
                return Err(Error::new(ErrorKind::Transient, message.trim_end_matches(": "))
                    .with_hint(format!("check that `{}` runs, and update it", self.name)));
            }
            if let Ok(value) = json::parse(&String::from_utf8_lossy(&std::mem::take(&mut self.line)), Syntax::Strict) {
                return Ok(value);
            }
        }
    }
}

/// Reads a log to its end, so that its writer never blocks on it.
pub(crate) async fn last_lines(log: Option<ChildStderr>) -> String {
    let Some(log) = log else { return String::new() };
    let (mut lines, mut kept) = (BufReader::new(log).split(b'\n'), VecDeque::new());
    while let Ok(Some(line)) = lines.next_segment().await {
        kept.push_back(String::from_utf8_lossy(&line).into_owned());
        if kept.len() > LOG_LINES_KEPT {
            kept.pop_front();
        }
    }
    Vec::from(kept).join("\n")
}
