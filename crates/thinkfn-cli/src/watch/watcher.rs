//! All that is being watched, and the signals that end the watching.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, test_kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::event::Event;
use super::feed::Feed;
use super::program::Program;
use super::report::report;
use super::tally::Tally;

/// How long to read for before anything else has a turn.
const TURN: Duration = Duration::from_millis(40);

pub(crate) struct Watcher {
    /// What is being watched, in a few words.
    pub(crate) title: String,
    pub(crate) feed: Feed,
    pub(crate) program: Option<Program>,
    pub(crate) tally: Tally,
    /// Whether there was more to read when its last turn ended.
    pub(crate) is_behind: bool,
    signal: Arc<AtomicUsize>,
}

impl Watcher {
    /// From now on, Ctrl-C and its like are only noted.
    pub(crate) fn new(title: String, feed: Feed, program: Option<Program>) -> Self {
        let signal = Arc::default();
        for number in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            let _ = signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize);
        }
        Self { title, feed, program, tally: Tally::default(), is_behind: true, signal }
    }

    /// Reads for a turn, showing `observe` each event before it is counted.
    pub(crate) fn catch_up(&mut self, mut observe: impl FnMut(&Event, &Tally)) {
        self.feed.is_complete |= self.program.as_mut().is_some_and(Program::catch_up);
        let began = Instant::now();
        self.is_behind = loop {
            let Some(event) = self.feed.next() else { break false };
            observe(&event, &self.tally);
            self.tally.add(event);
            if began.elapsed() > TURN {
                break true;
            }
        };
        if self.program.is_some() && self.is_over() {
            let has_gone =
                |id: u32| Pid::from_raw(id.cast_signed()).is_none_or(|process| test_kill_process(process).is_err());
            self.tally.interrupt(has_gone, time_of_day());
        }
    }

    /// Whether every event that there will be has been read.
    pub(crate) fn is_over(&self) -> bool {
        self.feed.is_complete && !self.is_behind && !self.feed.is_playing()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.program.as_ref().is_some_and(|program| program.ended.is_none())
    }

    /// The time that ages are counted to.
    pub(crate) fn now(&self) -> f64 {
        let latest = self.tally.span.map_or(0.0, |(_, latest)| latest);
        match self.feed.clock().filter(|_| self.feed.until.is_some() || self.feed.is_playing()) {
            Some(played) => played,
            None if self.feed.is_complete => latest,
            None => time_of_day(),
        }
    }

    /// The signal that has come since this was last asked.
    pub(crate) fn take_signal(&self) -> Option<i32> {
        Some(self.signal.swap(0, Ordering::Relaxed) as i32).filter(|number| *number != 0)
    }

    pub(crate) fn report(&self) -> String {
        report(&self.tally, self.program.as_ref().map(Program::seconds), self.feed.skipped)
    }
}

fn time_of_day() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
