use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use thinkfn::Client;
use thinkfn::dynamic::agents_folder;
use thinkfn::dynamic::text::printable;

use crate::failure::{Failure, Outcome};
use crate::watch::dashboard;
use crate::watch::feed::Feed;
use crate::watch::program::{Launch, Program};
use crate::watch::target::Target;
use crate::watch::watcher::Watcher;
use crate::{Host, output};

/// Show what a program is doing: its calls, maps, agents and crews.
#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true).args(["words", "agents", "events", "replay"]))]
#[command(
    override_usage = "thinkfn watch [OPTIONS] SCRIPT [ARG]... | -m MODULE [ARG]... | -- COMMAND [ARG]...\n       \
                            thinkfn watch [OPTIONS] --agents [DIR] | --events FILE | --replay FILE"
)]
pub(crate) struct Arguments {
    /// Follow the agents' runs of any process, in this folder of agents or the usual one.
    #[arg(long, value_name = "DIR")]
    agents: Option<Option<PathBuf>>,
    /// Follow the file that a program's THINKFN_EVENTS names.
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// Show a file of events, or a run's record.
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
    /// Replay it this many times as fast as it happened, rather than at once.
    #[arg(long, value_name = "TIMES", requires = "replay", value_parser = above_zero)]
    speed: Option<f64>,
    /// Stop the replay this many seconds in.
    #[arg(long, value_name = "SECONDS", requires = "replay", value_parser = above_zero)]
    at: Option<f64>,
    /// Print a line for each event, as happens when there is no terminal.
    #[arg(long)]
    plain: bool,
    /// Have the program send whole inputs and replies, not only their starts.
    #[arg(long, requires = "words")]
    capture: bool,
    /// Add the program's events to this file, for --replay.
    #[arg(long, value_name = "FILE", requires = "words")]
    save_events: Option<PathBuf>,
    /// Leave the mouse to the terminal, so that text can be selected.
    #[arg(long)]
    no_mouse: bool,
    /// Print each screen as text, at this size, and exit.
    #[arg(long, value_name = "WxH", value_parser = size, conflicts_with = "plain")]
    dump_screens: Option<(u16, u16)>,
    #[command(flatten)]
    target: Target,
}

pub(crate) fn run(arguments: &Arguments, written: &[OsString], host: &Host) -> Outcome {
    let is_plain =
        arguments.dump_screens.is_none() && (arguments.plain || !io::stdout().is_terminal() || console::is_dumb());
    let mut watcher = arguments.watcher(written, host, is_plain)?;
    let has_program = watcher.program.is_some();
    if let Some(size) = arguments.dump_screens {
        watcher.settle();
        return output::data(&dashboard::dump(&watcher, size)).and_then(|()| watcher.outcome());
    }
    let signal = if is_plain {
        // A program keeps standard output to itself.
        let mut lines =
            BufWriter::new(if has_program { Box::new(io::stderr()) as Box<dyn Write> } else { Box::new(io::stdout()) });
        watcher.follow(Some(&mut lines))?
    } else {
        let signal = dashboard::show(&mut watcher, arguments.agents.is_some(), !arguments.no_mouse);
        if let Some(program) = &mut watcher.program {
            program.stop();
            program.print_output()?;
            watcher.follow(None)?;
        }
        signal?
    };
    let report = format!("\n{}", watcher.report());
    if has_program {
        output::note(&report)
    } else {
        output::data(&report)?
    }
    signal.map_or_else(|| watcher.outcome(), |number| Failure::passing_on(128 + number as u8))
}

impl Arguments {
    fn watcher(&self, written: &[OsString], host: &Host, is_plain: bool) -> Outcome<Watcher> {
        let watcher =
            |title: &str, feed, program| Watcher::new(printable(title).replace(['\n', '\t'], " "), feed, program);
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if let Some(file) = &self.replay {
            if file.exists() && !file.is_file() {
                return Err(Failure::file("read", file, &"it isn't a plain file"));
            }
            std::fs::File::open(file).map_err(|error| Failure::file("read", file, &error))?;
            let mut feed = Feed::of_file(file.clone(), 0);
            (feed.is_complete, feed.speed, feed.until) = (true, self.speed, self.at);
            Ok(watcher(&name(file), feed, None))
        } else if let Some(file) = &self.events {
            must_be_a_folder(&std::path::absolute(file)?.with_file_name(""))?;
            Ok(watcher(&name(file), Feed::of_file(file.clone(), 0), None))
        } else if let Some(folder) = &self.agents {
            folder.iter().try_for_each(|folder| must_be_a_folder(folder))?;
            Ok(watcher(
                "agents",
                Feed::of_agents(folder.clone().map_or_else(|| agents_folder(&Client::current()), Ok)?),
                None,
            ))
        } else {
            let (command, events) = (self.target.command(written, host)?, self.save_events.as_deref());
            let (program, feed) = Program::start(&Launch {
                command,
                events,
                is_capturing: self.capture,
                is_behind_dashboard: !is_plain,
            })?;
            Ok(watcher(&self.target.words.join(" ".as_ref()).to_string_lossy(), feed, Some(program)))
        }
    }
}

fn must_be_a_folder(path: &Path) -> Outcome {
    path.read_dir().map(drop).map_err(|error| Failure::file("watch", path, &error))
}

fn above_zero(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("write a number above 0")
}

fn size(text: &str) -> Result<(u16, u16), &'static str> {
    let side = |side: &str| side.parse().ok().filter(|cells| (1..=1000).contains(cells));
    text.split_once(['x', 'X'])
        .and_then(|(width, height)| side(width).zip(side(height)))
        .ok_or("write a size such as 80x24")
}
