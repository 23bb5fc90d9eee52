//! How many of a map's items are in progress at once.

use std::time::Duration;

use crate::unix;

const STARTING_WIDTH: usize = 8;
const MAX_WIDTH: usize = 1024;

/// With no number of workers given, it doubles with each round of items, for as long as items take about as long as the
/// first ones did. Once they take longer, they are queueing: at the limiter, at a local server, or for the processor.
pub(super) struct Window {
    width: usize,
    limit: usize,
    /// The durations of the first items that went to a model.
    sampled: Vec<Duration>,
}

impl Window {
    pub(super) fn new(workers: Option<usize>) -> Self {
        // Each request holds a socket, and the program needs some files of its own.
        let limit = workers.unwrap_or_else(|| MAX_WIDTH.min(unix::open_file_limit() / 2)).max(1);
        Self { width: workers.unwrap_or(STARTING_WIDTH).clamp(1, limit), limit, sampled: Vec::new() }
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    pub(super) fn succeeded(&mut self, took: Duration) {
        if self.sampled.len() < STARTING_WIDTH {
            self.sampled.push(took);
        }
        let usual = self.sampled.iter().sum::<Duration>() / self.sampled.len() as u32;
        if took <= usual * 2 {
            self.width = (self.width + 1).min(self.limit);
        }
    }
}
