//! A map's progress bar.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use crate::Usage;

const TICK: Duration = Duration::from_millis(250);

/// Two bars would draw over each other, so only the first map that is running has one.
static IS_SHOWN: AtomicBool = AtomicBool::new(false);

pub(super) struct Bar {
    bar: ProgressBar,
    failures: u64,
    was_replaying: bool,
}

impl Bar {
    pub(super) fn new(length: Option<usize>) -> Option<Self> {
        let (bar, template) = match length {
            _ if !std::io::stderr().is_terminal() => return None,
            Some(all) => {
                (ProgressBar::new(all as u64), "{wide_bar} {human_pos}/{human_len}  {rate}  {eta} left  {msg}")
            }
            None => (ProgressBar::no_length(), "{spinner} {human_pos} done  {rate}  {msg}"),
        };
        let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = write!(out, "{:.1}/s", state.per_sec());
        };
        bar.set_style(ProgressStyle::with_template(template).ok()?.with_key("rate", rate));
        (!IS_SHOWN.swap(true, Ordering::AcqRel)).then(|| {
            bar.enable_steady_tick(TICK);
            Self { bar, failures: 0, was_replaying: false }
        })
    }

    pub(super) fn advance(&mut self, succeeded: bool, had_to_wait: bool, spent: Usage) {
        self.failures += u64::from(!succeeded);
        let cost = spent.usd.map_or("cost unknown".to_owned(), |usd| format!("${usd:.2}"));
        self.bar.set_message(format!("{} failed  {cost}", self.failures));
        self.bar.inc(1);
        // Answers that were at hand say nothing of how long the rest will take.
        if std::mem::replace(&mut self.was_replaying, !had_to_wait) && had_to_wait {
            self.bar.reset_eta();
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        IS_SHOWN.store(false, Ordering::Release);
    }
}
