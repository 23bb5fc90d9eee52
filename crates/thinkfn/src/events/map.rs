//! The events of one map.

use std::time::{Duration, Instant};

use super::Thread;

/// So that a map of answers that are at hand isn't slowed by telling of each.
const INTERVAL: Duration = Duration::from_millis(20);

/// Dropping it ends the map, for those who watch.
pub(crate) struct MapWatch {
    thread: Thread,
    done: u64,
    failed: u64,
    told: Instant,
}

impl MapWatch {
    pub(crate) fn new(total: Option<usize>) -> Option<Self> {
        let thread = Thread::new()?;
        thread.line("map.start").with("total", total).send();
        Some(Self { thread, done: 0, failed: 0, told: Instant::now() })
    }

    pub(crate) fn advance(&mut self, succeeded: bool) {
        (self.done, self.failed) = (self.done + 1, self.failed + u64::from(!succeeded));
        if self.told.elapsed() >= INTERVAL {
            self.told = Instant::now();
            self.tell("map.progress");
        }
    }

    fn tell(&self, event: &str) {
        self.thread.line(event).with("done", self.done).with("failed", self.failed).send();
    }
}

impl Drop for MapWatch {
    fn drop(&mut self) {
        self.tell("map.end");
    }
}
