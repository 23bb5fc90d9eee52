//! Putting an action to a person.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use thinkfn_backends::{BoxFuture, PerProcess, Question, runtime};
use thinkfn_core::text::printable;
use tokio::sync::Mutex;

use crate::Result;

pub(super) type Approver = Arc<dyn Fn(Approval, &Question) -> BoxFuture<'static, Result<bool>> + Send + Sync>;

/// How soon a run that has been stopped lets go of the terminal.
const PATIENCE: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

static TERMINAL: PerProcess<Mutex<()>> = PerProcess::new(Mutex::default);

/// An action that an `ask:` rule holds back until it is approved.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Approval {
    /// The agent's name.
    pub agent: String,
    /// The tool.
    pub tool: String,
    /// The path, the command, or for another tool its name.
    pub target: String,
    /// All the arguments.
    pub arguments: serde_json::Value,
    /// The rule.
    pub rule: String,
}

/// With no terminal, the answer is no.
pub(super) async fn at_terminal(approval: Approval) -> Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(false);
    }
    let _one_at_a_time = TERMINAL.get().lock().await;
    let Approval { agent, tool, arguments, rule, .. } = &approval;
    // Each line of a value is indented, so that none can pass for the question.
    let argument = |(name, value): (&String, &serde_json::Value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        format!("  {name}: {}\n", text.replace('\n', "\n    "))
    };
    let arguments: String = arguments.as_object().into_iter().flatten().map(argument).collect();
    // What was typed before the question is no answer to it.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    let question = format!("{agent} wants to use {tool} ({rule}):\n{arguments}Allow it? [y/N] ");
    let _ = write!(io::stderr(), "{}", printable(&question));
    let has_line =
        || poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&PATIENCE)).is_ok_and(|ready| ready > 0);
    while !runtime::blocking(has_line).await? {}
    let mut line = [0; 256];
    let length = rustix::io::read(io::stdin(), &mut line).unwrap_or_default();
    Ok(matches!(&*line[..length].trim_ascii().to_ascii_lowercase(), b"y" | b"yes"))
}
