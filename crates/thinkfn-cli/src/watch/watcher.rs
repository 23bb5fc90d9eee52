//! All that is being watched, and the signals that end the watching.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Pid, Signal, test_kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::event::Event;
use super::feed::Feed;
use super::plain;
use super::program::Program;
use super::report::report;
use super::tally::Tally;
use crate::failure::{Failure, Outcome};

/// How long to read for before anything else has a turn.
const TURN: Duration = Duration::from_millis(40);
const LOOK_EVERY: Duration = Duration::from_millis(20);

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

    /// Reads until there is no more, with a line for each event if there is somewhere to put it. A signal is a program's to
    /// answer; with no program, it ends the reading, and its number is returned.
    pub(crate) fn follow(&mut self, mut lines: Option<&mut dyn Write>) -> Outcome<Option<i32>> {
        loop {
            self.catch_up(|event, tally| {
                lines.iter_mut().for_each(|lines| {
                    plain::line(event, tally).into_iter().for_each(|line| drop(writeln!(lines, "{line}")))
                });
            });
            let flushed = lines.iter_mut().try_for_each(|lines| lines.flush());
            match (self.take_signal(), &self.program) {
                _ if self.is_over() => return Ok(None),
                // The terminal has sent Ctrl-C to the program too.
                (Some(number), Some(program)) => Signal::from_named_raw(number)
                    .filter(|signal| *signal != Signal::INT)
                    .into_iter()
                    .for_each(|signal| program.signal(signal)),
                (Some(number), None) => return Ok(Some(number)),
                (None, Some(_)) => {}
                (None, None) => flushed?,
            }
            if !self.is_behind {
                std::thread::sleep(LOOK_EVERY);
            }
        }
    }

    /// Reads what there is, and all that a program goes on to tell, unless a signal stops it.
    pub(crate) fn settle(&mut self) {
        while self.is_behind || self.is_running() {
            self.catch_up(|_, _| {});
            match (self.take_signal(), &mut self.program) {
                (Some(_), Some(program)) => program.stop(),
                (Some(_), None) => return,
                (None, _) if self.is_behind => {}
                (None, _) => std::thread::sleep(LOOK_EVERY),
            }
        }
    }

    /// Passes on the program's exit code.
    pub(crate) fn outcome(&self) -> Outcome {
        Failure::passing_on(self.exit_code())
    }

    /// Zero unless there is a program, and it has failed.
    pub(crate) fn exit_code(&self) -> u8 {
        self.program.as_ref().and_then(|program| program.ended).map_or(0, |(code, _)| code)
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
