//! The commands about earlier runs.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use thinkfn::Client;
use thinkfn::agent::{History, PastRun, Resolution};
use thinkfn::dynamic::text::{abridge, count};

use crate::failure::{Failure, Outcome};
use crate::options::duration;
use crate::output;

/// List the agents' runs and their states.
#[derive(Args)]
pub(crate) struct List {
    /// Print JSON.
    #[arg(long)]
    json: bool,
    /// Remove the runs that are over, with their records and what undo needs.
    #[arg(long, conflicts_with = "json")]
    prune: bool,
    /// Only those that ended this long ago: 90m, 12h, 30d.
    #[arg(long, value_name = "AGE", value_parser = duration, requires = "prune")]
    older_than: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct Changed {
    /// The run's name, or the start or end of its id [default: the last run that changed anything].
    run: Option<String>,
}

/// Say what became of an action that a crash left open.
#[derive(Args)]
pub(crate) struct Resolve {
    /// The run's name, or the start or end of its id.
    run: String,
    /// `complete` if it took effect, `retry` to do it again, or `abort` to end the run.
    #[arg(value_parser = ["complete", "retry", "abort"])]
    decision: String,
    /// With `complete`, what the model is told that it printed or returned.
    #[arg(long, value_name = "TEXT", default_value = "")]
    output: String,
}

fn history() -> Outcome<History> {
    Ok(History::of(&Client::current())?)
}

pub(crate) fn list(arguments: &List) -> Outcome {
    if arguments.prune {
        let removed = history()?.prune(arguments.older_than.unwrap_or_default())?;
        output::note(&format!("removed {}", count(removed as u64, "run", "runs")));
        return Ok(());
    }
    let runs = history()?.runs()?;
    if arguments.json {
        return output::json(&runs);
    }
    let row = |run: PastRun| {
        let updated = output::local_time(Timestamp::try_from(run.updated).unwrap_or_default());
        let reason = abridge(run.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or_default(), 80)
            .into_owned();
        let steps = run.steps.to_string();
        [run.id, run.job.unwrap_or_default(), run.agent, run.state.name().to_owned(), steps, updated, reason]
    };
    let header = ["RUN", "NAME", "AGENT", "STATE", "STEPS", "UPDATED", "REASON"].map(str::to_owned);
    output::data(&output::table(&[header].into_iter().chain(runs.into_iter().map(row)).collect::<Vec<_>>()))
}

pub(crate) fn resolve(Resolve { run, decision, output }: Resolve) -> Outcome {
    let (history, resolution) = (history()?, decision.parse::<Resolution>()?.with_output(output));
    history.resolve(&run, resolution.clone())?;
    if resolution != Resolution::Abort {
        let is_ours = history.launch(&history.find(&run)?.id)?.is_some();
        output::note(&if is_ours {
            format!("go on with `thinkfn resume {run}`")
        } else {
            "run its program again to go on".into()
        });
    }
    Ok(())
}

impl Changed {
    fn run(&self) -> Outcome<PastRun> {
        let Some(run) = &self.run else {
            let none = || thinkfn::Error::new(thinkfn::ErrorKind::Input, "no run here has changed anything");
            // A crew's agents work in worktrees that are used again.
            let is_meant = |run: &PastRun| !run.agent.starts_with("crew-") && run.has_changes();
            return Ok(history()?.runs()?.into_iter().rfind(is_meant).ok_or_else(none)?);
        };
        Ok(history()?.find(run)?)
    }
}

pub(crate) fn diff(arguments: &Changed) -> Outcome {
    output::lines(&arguments.run()?.diff()?)
}

pub(crate) fn undo(arguments: &Changed) -> Outcome {
    let undone = arguments.run()?.undo()?;
    undone.restored.iter().try_for_each(|file| output::data(file))?;
    output::note(&format!("restored {}", count(undone.restored.len() as u64, "file", "files")));
    undone
        .unsaved
        .iter()
        .for_each(|file| output::note(&format!("error: {file} is left as it is, because what it was wasn't saved")));
    if undone.unsaved.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}
