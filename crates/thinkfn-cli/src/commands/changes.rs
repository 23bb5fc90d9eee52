use clap::Args;
use thinkfn::Client;
use thinkfn::dynamic::history;
use thinkfn::dynamic::text::count;

use crate::failure::{Failure, Outcome};
use crate::output;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The run's id, or its start or end [default: the last run that changed anything].
    run: Option<String>,
}

pub(crate) fn diff(arguments: &Arguments) -> Outcome {
    output::lines(&history::changes(&Client::current(), arguments.run.as_deref())?.diff()?)
}

pub(crate) fn undo(arguments: &Arguments) -> Outcome {
    let undone = history::changes(&Client::current(), arguments.run.as_deref())?.undo()?;
    undone.restored.iter().try_for_each(|file| output::data(file))?;
    output::note(&format!("restored {}", count(undone.restored.len() as u64, "file", "files")));
    undone
        .unsaved
        .iter()
        .for_each(|file| output::note(&format!("error: {file} was too large to save, so it isn't restored")));
    if undone.unsaved.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}
