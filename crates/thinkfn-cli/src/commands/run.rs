use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use clap::Args;

use crate::failure::{Failure, Outcome};
use crate::watch::program::{Launch, Program};
use crate::watch::target::Target;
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

pub(crate) fn run(arguments: &Arguments, written: &[OsString], host: &Host) -> Outcome {
    let command = arguments.target.command(written, host)?;
    if !arguments.profile {
        return Err(Failure::file("run", command[0].as_ref(), &Command::new(&command[0]).args(&command[1..]).exec()));
    }
    let (program, feed) =
        Program::start(&Launch { command, events: None, is_capturing: false, is_behind_dashboard: false })?;
    let mut watcher = Watcher::new(String::new(), feed, Some(program));
    watcher.follow(None)?;
    output::note(&format!("\n{}", watcher.report()));
    watcher.outcome()
}
