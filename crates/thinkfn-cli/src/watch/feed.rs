//! Where events come from, and how fast.

use std::path::PathBuf;
use std::time::Instant;

use super::event::Event;
use super::sessions::{self, Sessions};
use super::tail::Tail;

pub(crate) struct Feed {
    source: Source,
    /// The time of the first event, and when we came to it.
    origin: Option<(f64, Instant)>,
    /// One that has been read, and whose time hasn't come.
    early: Option<Event>,
    /// How many seconds past the first event to stop at.
    pub(crate) until: Option<f64>,
    /// How many times faster than it happened to give it, if not all at once.
    pub(crate) speed: Option<f64>,
    /// Whether nothing more will be written, so that a last line needs no ending.
    pub(crate) is_complete: bool,
    pub(crate) skipped: u64,
}

enum Source {
    File(Tail),
    Agents(Sessions),
}

impl Feed {
    /// A file of events, or a run's record, from this offset on.
    pub(crate) fn of_file(path: PathBuf, offset: u64) -> Self {
        Self::new(Source::File(Tail::new(path, offset)))
    }

    pub(crate) fn of_agents(folder: PathBuf) -> Self {
        Self::new(Source::Agents(Sessions::new(folder)))
    }

    fn new(source: Source) -> Self {
        Self { source, origin: None, early: None, until: None, speed: None, is_complete: false, skipped: 0 }
    }

    /// The time that a replay has reached.
    pub(crate) fn clock(&self) -> Option<f64> {
        let (first, began) = self.origin?;
        let played = self.speed.map(|speed| began.elapsed().as_secs_f64() * speed);
        played.into_iter().chain(self.until).reduce(f64::min).map(|seconds| first + seconds)
    }

    /// Whether an event is being held back until its time.
    pub(crate) fn is_playing(&self) -> bool {
        self.early
            .as_ref()
            .zip(self.origin)
            .is_some_and(|(event, (first, _))| self.until.is_none_or(|until| event.t <= first + until))
    }

    /// The next event; none if there isn't one yet.
    pub(crate) fn next(&mut self) -> Option<Event> {
        let event = self.early.take().or_else(|| self.read())?;
        self.origin.get_or_insert_with(|| (event.t, Instant::now()));
        if self.clock().is_some_and(|now| event.t > now) {
            self.early = Some(event);
            return None;
        }
        Some(event)
    }

    fn read(&mut self) -> Option<Event> {
        let tail = match &mut self.source {
            Source::File(tail) => tail,
            Source::Agents(sessions) => return sessions.next(),
        };
        loop {
            let line = tail.line().or_else(|| self.is_complete.then(|| tail.rest())?)?;
            match Event::read(&line).or_else(|| sessions::read(&line, &tail.path, 0)) {
                None => self.skipped += u64::from(!line.trim().is_empty()),
                event => return event,
            }
        }
    }
}
