//! The records that agents keep of their runs, read as events.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use thinkfn::dynamic::json::{self, Syntax, Value};
use thinkfn::dynamic::{is_being_recorded, target_of};

use super::event::{Event, Kind, Text};
use super::tail::Tail;
use super::tally::MAX_RUNS;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The runs in a folder of agents, whichever processes have them.
pub(crate) struct Sessions {
    folder: PathBuf,
    followed: Vec<Session>,
    known: HashSet<PathBuf>,
    looked: Option<Instant>,
    /// Those that may have more to read since the last look.
    unread: VecDeque<usize>,
}

struct Session {
    tail: Tail,
    is_going_on: bool,
    latest: f64,
}

impl Sessions {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, followed: Vec::new(), known: HashSet::new(), looked: None, unread: VecDeque::new() }
    }

    pub(crate) fn next(&mut self) -> Option<Event> {
        if self.unread.is_empty() && self.looked.is_none_or(|then| then.elapsed() >= LOOK_EVERY) {
            self.look();
        }
        while let Some(&position) = self.unread.front() {
            match self.followed[position].next(position as u64) {
                None => self.unread.pop_front(),
                event => return event,
            };
        }
        None
    }

    fn look(&mut self) {
        let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let records = inside(self.folder.clone()).flat_map(|agent| inside(agent.join("sessions")));
        let is_new = |path: &PathBuf| {
            path.extension().is_some_and(|ending| ending == "jsonl") && self.known.insert(path.clone())
        };
        let mut new: Vec<_> = records.filter(is_new).collect();
        // Their names start with the time.
        new.sort_by(|one, other| one.file_name().cmp(&other.file_name()));
        let newest = new.drain(new.len().saturating_sub(MAX_RUNS)..);
        self.followed.extend(newest.map(|path| Session { tail: Tail::new(path, 0), is_going_on: false, latest: 0.0 }));
        (self.unread, self.looked) = ((0..self.followed.len()).collect(), Some(Instant::now()));
    }
}

impl Session {
    fn next(&mut self, id: u64) -> Option<Event> {
        // Asked first, since a run that ends in good order writes its last line before it lets go.
        let is_abandoned = self.is_going_on && !is_being_recorded(&self.tail.path);
        while let Some(line) = self.tail.line() {
            if let Some(event) = read(&line, &self.tail.path, id) {
                (self.is_going_on, self.latest) = (event.event != Kind::RunEnd, event.t);
                return Some(event);
            }
        }
        self.is_going_on &= !is_abandoned;
        is_abandoned.then(|| Event {
            event: Kind::RunEnd,
            id,
            t: self.latest,
            error: super::tally::INTERRUPTED.into(),
            ..Event::default()
        })
    }
}

/// A line of a run's record, as the event that tells of the same thing.
pub(crate) fn read(line: &str, session: &Path, id: u64) -> Option<Event> {
    let line = json::parse(line, Syntax::Strict).ok()?;
    let text = |value: &Value| if *value == Value::Null { Text::default() } else { Text::from(&*value.to_text()) };
    let (name, step, usage) = (line["event"].as_str()?, line["n"].as_u64().unwrap_or(0) as u32, &line["usage"]);
    let event = match name {
        "start" | "resume" => Kind::RunStart,
        "intent" => Kind::RunTool,
        "step" => Kind::RunStep,
        "finish" | "error" => Kind::RunEnd,
        _ => return None,
    };
    let folders_name = || session.ancestors().nth(2)?.file_name()?.to_str();
    Some(Event {
        event,
        id,
        t: line["time"].as_str()?.parse::<Timestamp>().ok()?.as_millisecond() as f64 / 1000.0,
        agent: line["agent"].as_str().or_else(folders_name).unwrap_or_default().into(),
        task: text(&line["task"]),
        inputs: line["inputs"].members().iter().map(|(name, value)| (name.as_str().into(), text(value))).collect(),
        session: Some(session.to_owned()),
        n: step,
        steps: step,
        tool: text(&line["tool"]),
        target: target_of(&line["args"]).unwrap_or_default().into(),
        result: text(&line["result"]),
        denied: line["denied"] == Value::Bool(true),
        ok: name == "finish",
        value: text(&line["value"]),
        error: text(&line["error"]),
        input_tokens: usage["input_tokens"].as_u64().unwrap_or(0),
        output_tokens: usage["output_tokens"].as_u64().unwrap_or(0),
        usd: usage["usd"].as_number().map(json::Number::to_float),
        ..Event::default()
    })
}
