use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use thinkfn::cache::{self, Group, Selection};
use thinkfn::dynamic::text::count;
use thinkfn::{Client, Settings};

use crate::failure::Outcome;
use crate::options::duration;
use crate::output::{self, size};

/// List or clear the cached answers, or a folder of recordings.
#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what is kept for each function.
    List {
        #[command(flatten)]
        folder: Folder,
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Remove answers; all of them, unless options narrow it.
    Clear {
        #[command(flatten)]
        folder: Folder,
        /// Only this function's.
        #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        function: Vec<String>,
        /// Only those older than this: 45s, 90m, 12h, 30d, or seconds.
        #[arg(long, value_name = "AGE", value_parser = duration)]
        older_than: Option<Duration>,
        /// Only say what would be removed.
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub(crate) struct Folder {
    /// The folder of the store, or of recordings [default: .thinkfn in the project].
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
}

impl Folder {
    fn select(self) -> Outcome<Selection> {
        Ok(cache::of(
            &Client::current().with_settings(self.cache_dir.into_iter().fold(Settings::new(), Settings::cache_dir)),
        )?)
    }
}

pub(crate) fn run(command: Command) -> Outcome {
    match command {
        Command::List { folder, json } => {
            let selection = folder.select()?;
            let groups = selection.groups()?;
            if json {
                return output::json(&groups.iter().map(as_json).collect::<Vec<_>>());
            }
            let header = ["FUNCTION", "ENTRIES", "SIZE", "NEWEST"].map(str::to_owned);
            let rows: Vec<_> = [header].into_iter().chain(groups.iter().map(row)).collect();
            let table = if groups.is_empty() { String::new() } else { output::table(&rows) + "\n\n" };
            output::data(&format!("{table}{} in {}", total(&groups), selection.folder().display()))
        }
        Command::Clear { folder, function, older_than, dry_run } => {
            let selection = function
                .into_iter()
                .fold(folder.select()?, Selection::function)
                .older_than(older_than.unwrap_or_default());
            let (verb, groups) =
                if dry_run { ("Would remove", selection.groups()?) } else { ("Removed", selection.clear()?) };
            output::data(&format!("{verb} {} from {}", total(&groups), selection.folder().display()))
        }
    }
}

fn row(group: &Group) -> [String; 4] {
    let name = match (&group.module, &group.function) {
        (Some(module), Some(function)) => format!("{module}.{function}"),
        (_, function) => function.as_deref().unwrap_or("(calls with no name)").to_owned(),
    };
    let newest = output::local_time(newest(group));
    [name, group.entries.to_string(), size(group.bytes), newest]
}

fn as_json(group: &Group) -> serde_json::Value {
    let Group { function, module, entries, bytes, .. } = group;
    serde_json::json!({"function": function, "module": module, "entries": entries, "size": bytes, "newest": format!("{:.0}", newest(group))})
}

fn newest(group: &Group) -> Timestamp {
    group.newest.try_into().unwrap_or_default()
}

fn total(groups: &[Group]) -> String {
    let entries = count(groups.iter().map(|group| group.entries).sum(), "entry", "entries");
    format!("{entries} ({})", size(groups.iter().map(|group| group.bytes).sum()))
}
