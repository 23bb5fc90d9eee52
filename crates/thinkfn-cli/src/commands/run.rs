//! `thinkfn run`, and the way of naming a program that `thinkfn watch` shares with it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use clap::Args;

use super::watch::follow;
use crate::failure::{Failure, Outcome};
use crate::watch::program::{Launch, Program};
use crate::watch::watcher::Watcher;
use crate::{Host, output};

/// Run a program, and with --profile say where its time and money went.
#[derive(Args)]
#[command(override_usage = "thinkfn run [--profile] SCRIPT [ARG]...\n       \
                            thinkfn run [--profile] -m MODULE [ARG]...\n       \
                            thinkfn run [--profile] -- COMMAND [ARG]...")]
pub(crate) struct Arguments {
    /// Print a report to standard error when it ends.
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub(super) struct Target {
    /// Run a Python module rather than a script.
    #[arg(short = 'm')]
    is_module: bool,
    /// The Python to run it with [default: the one that thinkfn is installed in, or python3].
    #[arg(long, value_name = "PROGRAM")]
    python: Option<OsString>,
    /// The script, module or command, and its arguments.
    #[arg(value_name = "TARGET", trailing_var_arg = true)]
    pub(super) words: Vec<OsString>,
}

impl Target {
    /// `written` is the whole command line, since parsing it drops the `--` that marks a command.
    pub(super) fn command(&self, written: &[OsString], host: &Host) -> Outcome<Vec<OsString>> {
        if self.words.is_empty() {
            return Err(Failure::usage("there is nothing to run", "name a Python script, -m MODULE, or -- COMMAND"));
        }
        let is_command = !self.is_module && written.iter().rev().nth(self.words.len()).is_some_and(|word| word == "--");
        let python = [self.python.clone().unwrap_or_else(|| host.python())]
            .into_iter()
            .chain(self.is_module.then(|| "-m".into()));
        Ok(python.filter(|_| !is_command).chain(self.words.clone()).collect())
    }
}

pub(crate) fn run(arguments: &Arguments, written: &[OsString], host: &Host) -> Outcome {
    let command = arguments.target.command(written, host)?;
    if !arguments.profile {
        return Err(Failure::file("run", command[0].as_ref(), &Command::new(&command[0]).args(&command[1..]).exec()));
    }
    let (program, feed) =
        Program::start(&Launch { command, events: None, is_capturing: false, is_behind_dashboard: false })?;
    let mut watcher = Watcher::new(String::new(), feed, Some(program));
    follow(&mut watcher, None)?;
    output::note(&format!("\n{}", watcher.report()));
    Failure::passing_on(watcher.program.as_ref().and_then(|program| program.ended).map_or(0, |(code, _)| code))
}
