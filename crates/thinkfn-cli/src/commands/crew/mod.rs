//! `thinkfn crew`, and the commands below it.

mod board;
mod person;
mod proposal;

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Subcommand};
use thinkfn_crew::{Crew, Phase, Run};

use self::person::Person;
use crate::failure::{Failure, Outcome};
use crate::options::duration;
use crate::output;

/// Take a ticket to a pull request, with agents that work in parallel and a person at the gate.
#[derive(Args)]
pub(crate) struct Arguments {
    /// An issue's number, a Markdown brief or a JSON plan [default: CREW.md].
    ticket: Option<String>,
    /// Start a new run, even if one is open for this ticket.
    #[arg(long)]
    new: bool,
    /// Approve the plan, and the commands in the repository's settings, in advance.
    #[arg(long, short, global = true)]
    yes: bool,
    /// Print JSON.
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Plan a ticket and stop there, or show a run's plan.
    Plan {
        /// A ticket, or a run.
        target: Option<String>,
        /// Show the whole prompts and the pull request.
        #[arg(long)]
        full: bool,
        /// Fetch the run's ticket again, and make a new plan.
        #[arg(long)]
        again: bool,
    },
    /// Survey the repository afresh, for the planner and the workers.
    Recon,
    /// Start or resume a run's work. This approves its plan.
    Watch(WhichRun),
    /// Show a run's board.
    Status(WhichRun),
    /// List the runs.
    Runs,
    /// Show what a run, or one of its tasks, has changed.
    Diff(WhichTask),
    /// Show what the runners printed: for one task, for `plan` or `checks`, or all.
    Logs {
        #[command(flatten)]
        which: WhichTask,
        /// Go on as they grow.
        #[arg(long, short)]
        follow: bool,
    },
    /// Do failed tasks again, and resume.
    Retry {
        #[command(flatten)]
        which: WhichTasks,
        /// The runner to do them with.
        #[arg(long, value_name = "NAME")]
        runner: Option<String>,
        /// Even if they have uncommitted work, which is saved to a ref.
        #[arg(long)]
        force: bool,
    },
    /// Take failed tasks' work as it is, and resume.
    Adopt(WhichTasks),
    /// Merge what is still unmerged, and run the checks again.
    Integrate(WhichRun),
    /// Push a green run's commit, and open its pull request.
    Ship {
        /// The run.
        run: String,
        /// The code that its board shows.
        #[arg(long, value_name = "NNNNNN")]
        code: String,
    },
    /// Stop a run, and remove its worktrees. Its work is saved to refs.
    Abort(WhichRun),
    /// Show the disk that runs use, and remove the worktrees of those that are green or over.
    Gc {
        /// Also remove the logs and records of those that are over and this old: 12h, 30d.
        #[arg(long, value_name = "AGE", value_parser = duration)]
        older_than: Option<Duration>,
        /// Remove nothing.
        #[arg(long)]
        dry_run: bool,
    },
    /// Be the agent of the job whose folder this is.
    #[command(name = "_agent", hide = true)]
    Agent,
    /// Make a runner's lines of JSON readable.
    #[command(name = "_fmt", hide = true)]
    Format,
}

#[derive(Args)]
struct WhichRun {
    /// The run [default: the newest].
    run: Option<String>,
}

#[derive(Args)]
struct WhichTask {
    /// The run, which is the newest if it is left out, and the task.
    #[arg(value_names = ["RUN", "TASK"], num_args = 0..=2, action = clap::ArgAction::Set)]
    words: Vec<String>,
}

#[derive(Args)]
struct WhichTasks {
    /// The run, which is the newest if it is left out, and then the tasks [default: all that failed].
    #[arg(value_name = "RUN TASK")]
    words: Vec<String>,
}

/// `program` is the command line that starts `thinkfn`.
pub(crate) fn run(arguments: &Arguments, program: Vec<OsString>) -> Outcome {
    let here = std::env::current_dir().map_err(|error| Failure::file("find", "the current folder".as_ref(), &error))?;
    match arguments.command {
        Some(Command::Agent) => return thinkfn_crew::act(&here, super::agent::show).map_err(Failure::Failed),
        Some(Command::Format) => {
            let mut lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
            return lines.try_for_each(|line| {
                thinkfn_crew::readable(&String::from_utf8_lossy(&line)).map_or(Ok(()), |text| output::data(&text))
            });
        }
        Some(Command::Diff(_) | Command::Logs { .. } | Command::Recon) if arguments.json => {
            return Err(Failure::usage("that command prints only text", "leave out --json"));
        }
        Some(_) if arguments.ticket.is_some() => {
            return Err(Failure::usage("a ticket can't come before a command", "see `thinkfn crew --help`"));
        }
        _ => {}
    }
    // Nothing needs tidying: a run can be left at any moment.
    let _ = ctrlc::set_handler(|| {
        output::note("\nhint: any runners go on in the background; see `thinkfn crew status`");
        std::process::exit(Failure::Interrupted.report().into());
    });
    let person = Arc::new(Person::new(arguments.yes));
    let crew = Crew::around(&here, program, person.clone())?;
    let acted = act(arguments, &crew);
    person.clear();
    match acted? {
        Some((run, must_succeed)) => arguments.report(&run, must_succeed),
        None => Ok(()),
    }
}

/// Returns the run whose board is to be printed, if any, and whether it is a failure for that to have failed.
fn act<'a>(arguments: &Arguments, crew: &'a Crew) -> Outcome<Option<(Run<'a>, bool)>> {
    let Some(command) = &arguments.command else {
        let run = crew.dispatch(arguments.ticket.as_deref(), arguments.new)?;
        return Ok((arguments.json || run.phase() != Phase::Planned).then_some((run, true)));
    };
    let (run, rest) = match command {
        Command::Plan { target, full, again } => {
            return arguments.plan(crew, target.as_deref(), *full, *again).map(|()| None);
        }
        Command::Recon => return output::data(&crew.recon()?.to_string_lossy()).map(|()| None),
        Command::Runs => return arguments.list(crew).map(|()| None),
        Command::Gc { older_than, dry_run } => return arguments.gc(crew, *older_than, *dry_run).map(|()| None),
        Command::Agent | Command::Format => return Ok(None),
        Command::Ship { run, .. } => (crew.run(Some(run))?, &[][..]),
        Command::Watch(which) | Command::Status(which) | Command::Integrate(which) | Command::Abort(which) => {
            (crew.run(which.run.as_deref())?, &[][..])
        }
        Command::Diff(WhichTask { words })
        | Command::Logs { which: WhichTask { words }, .. }
        | Command::Retry { which: WhichTasks { words }, .. }
        | Command::Adopt(WhichTasks { words }) => match words.split_first() {
            Some((first, tasks)) if crew.has_run(first) => (crew.run(Some(first))?, tasks),
            _ => (crew.run(None)?, &words[..]),
        },
    };
    let task = rest.first().map(String::as_str);
    match command {
        Command::Diff(_) => return output::data(&run.diff(task)?).map(|()| None),
        Command::Logs { follow, .. } => {
            let mut is_empty = true;
            run.logs(task, *follow, |line| {
                is_empty = false;
                output::data(line).is_ok()
            })?;
            if is_empty {
                output::note("Nothing has been logged yet; `thinkfn crew status` shows what has started.");
            }
            return Ok(None);
        }
        Command::Status(_) => return Ok(run.collect().map(|()| Some((run, false)))?),
        Command::Abort(_) => return Ok(run.abort().map(|()| Some((run, false)))?),
        Command::Ship { code, .. } => run.ship(code)?,
        Command::Retry { runner, force, .. } => run.retry(rest, runner.as_deref(), *force)?,
        Command::Adopt(_) => run.adopt(rest)?,
        Command::Integrate(_) => run.integrate()?,
        _ => run.watch()?,
    }
    Ok(Some((run, true)))
}

impl Arguments {
    fn report(&self, run: &Run<'_>, must_succeed: bool) -> Outcome {
        let board = run.board()?;
        if self.json {
            output::json(&board)?;
        } else {
            let code = if io::stdout().is_terminal() { run.new_code()? } else { None };
            board::print(&board, code.as_deref())?;
        }
        if must_succeed && matches!(board.phase, Phase::Failed | Phase::Aborted) {
            Err(Failure::Reported)
        } else {
            Ok(())
        }
    }

    fn plan(&self, crew: &Crew, target: Option<&str>, is_full: bool, is_again: bool) -> Outcome {
        let run =
            if is_again || target.is_some_and(|id| crew.has_run(id)) { crew.run(target)? } else { crew.plan(target)? };
        if is_again {
            run.plan_again()?;
        }
        let proposal = run.proposal()?;
        if self.json { output::json(&proposal) } else { output::data(&proposal::render(&proposal, is_full)) }?;
        if run.phase() == Phase::Planned {
            output::note(&format!(
                "hint: start it with `thinkfn crew watch {}`; you may edit {} first",
                run.id(),
                proposal.file.display()
            ));
        }
        Ok(())
    }

    fn list(&self, crew: &Crew) -> Outcome {
        let mut boards = Vec::new();
        for (id, run) in crew.runs() {
            boards.extend(
                run.and_then(|run| run.board())
                    .inspect_err(|error| output::note(&format!("warning: the run {id} is unreadable: {error}"))),
            );
        }
        if self.json {
            return output::json(&boards);
        }
        let row = |board: thinkfn_crew::Board| {
            [board.id, board.phase.to_string(), output::local_time(board.created), board::first_line(&board.title)]
        };
        let header = ["RUN", "PHASE", "CREATED", "TITLE"].map(str::to_owned);
        output::data(&output::table(&Vec::from_iter([header].into_iter().chain(boards.into_iter().map(row)))))
    }

    fn gc(&self, crew: &Crew, older_than: Option<Duration>, is_dry_run: bool) -> Outcome {
        let swept = crew.gc(older_than, is_dry_run)?;
        if self.json {
            return output::json(&swept);
        }
        let header = ["RUN", "USED", if is_dry_run { "TO FREE" } else { "FREED" }].map(str::to_owned);
        let rows = swept.into_iter().map(|run| [run.run, output::size(run.bytes), output::size(run.freed)]);
        output::data(&output::table(&Vec::from_iter([header].into_iter().chain(rows))))
    }
}
