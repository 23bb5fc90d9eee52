//! The `thinkfn` command, as a library, so that the Python package can carry it too.

mod commands;
mod failure;
mod options;
mod output;
mod question;
mod rust;
mod table;
mod text;
mod watch;

use std::ffi::OsString;
use std::pin::pin;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use futures_util::future::{Either, select};
use thinkfn::dynamic::runtime;
use tokio::sync::Notify;

use crate::failure::{Failure, Outcome};

const TIME_TO_TIDY_UP: Duration = Duration::from_millis(800);

/// Call a language model like a typed function.
#[derive(Parser)]
#[command(name = "thinkfn", bin_name = "thinkfn", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Call(commands::call::Arguments),
    Map(commands::map::Arguments),
    Agent(commands::agent::Arguments),
    Runs(commands::runs::List),
    /// Show what an agent's run changed.
    Diff(commands::runs::Changed),
    /// Put back the files that an agent's run changed, unless they have been edited since.
    Undo(commands::runs::Changed),
    /// Go on with a run that `thinkfn agent` started.
    Resume {
        /// The run's name, or the start or end of its id.
        run: String,
    },
    Resolve(commands::runs::Resolve),
    Crew(commands::crew::Arguments),
    Watch(commands::watch::Arguments),
    Run(commands::run::Arguments),
    Write(commands::write::Arguments),
    #[command(subcommand)]
    Cache(commands::cache::Command),
    Doctor(commands::doctor::Arguments),
    /// Print a script that completes thinkfn's commands in a shell.
    Completions {
        shell: clap_complete::Shell,
    },
}

/// What carries the command.
pub enum Host {
    /// The stand-alone program.
    Program,
    /// The Python package, in this interpreter.
    Python(OsString),
}

impl Host {
    /// The command line that starts it again.
    fn program(&self) -> Vec<OsString> {
        match self {
            Self::Program => vec![std::env::current_exe().map_or_else(|_| "thinkfn".into(), Into::into)],
            Self::Python(python) => vec![python.clone(), "-m".into(), "thinkfn".into()],
        }
    }

    fn python(&self) -> OsString {
        if let Self::Python(python) = self { python.clone() } else { "python3".into() }
    }
}

/// Runs the command, given its name and arguments, and returns the exit code.
pub fn run(arguments: impl IntoIterator<Item = OsString>, host: &Host) -> u8 {
    let written: Vec<_> = arguments.into_iter().collect();
    let command = match Arguments::try_parse_from(&written) {
        Ok(arguments) => arguments.command,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { failure::BAD_USAGE } else { 0 };
        }
    };
    let outcome = match command {
        Command::Call(arguments) => commands::call::run(arguments),
        Command::Map(arguments) => commands::map::run(&arguments),
        Command::Agent(arguments) => commands::agent::run(&arguments, &written),
        Command::Runs(arguments) => commands::runs::list(&arguments),
        Command::Resume { run } => commands::agent::resume(&run),
        Command::Resolve(arguments) => commands::runs::resolve(arguments),
        Command::Diff(arguments) => commands::runs::diff(&arguments),
        Command::Undo(arguments) => commands::runs::undo(&arguments),
        Command::Crew(arguments) => commands::crew::run(&arguments, host.program()),
        Command::Watch(arguments) => commands::watch::run(&arguments, &written, host),
        Command::Run(arguments) => commands::run::run(&arguments, &written, host),
        Command::Write(arguments) => commands::write::run(&arguments, host),
        Command::Cache(command) => commands::cache::run(command),
        Command::Doctor(arguments) => commands::doctor::run(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "thinkfn", &mut script);
            output::data(String::from_utf8_lossy(&script).trim_end())
        }
    };
    outcome.map_or_else(Failure::report, |()| 0)
}

/// Blocks on `work` until it ends or Ctrl-C drops it, which stops its requests.
fn until_interrupted<T, E: Into<Failure>>(work: impl Future<Output = Result<T, E>>) -> Outcome<T> {
    static INTERRUPT: Notify = Notify::const_new();
    let _ = ctrlc::set_handler(|| {
        INTERRUPT.notify_one();
        // It may be stuck writing to a pipe that nobody reads.
        std::thread::sleep(TIME_TO_TIDY_UP);
        std::process::exit(Failure::Interrupted.report().into());
    });
    match runtime::block_on(select(pin!(INTERRUPT.notified()), pin!(work))) {
        Either::Left(_) => Err(Failure::Interrupted),
        Either::Right((outcome, _)) => outcome.map_err(Into::into),
    }
}
