//! Counts and times by name, in bounded memory.

use std::collections::{BTreeMap, VecDeque};

/// Past this many, as when names hold data, the rest are counted together.
const MAX_NAMES: usize = 1000;
const MAX_RECENT: usize = 60;
/// Each bucket of times is this much wider than the last, which is how exact a percentile is.
const GROWTH: f64 = 1.01;

#[derive(Default)]
pub(crate) struct Stats {
    pub(crate) count: u64,
    pub(crate) cached: u64,
    pub(crate) retries: u64,
    pub(crate) failed: u64,
    pub(crate) steps: u64,
    /// These are in seconds.
    pub(crate) total: f64,
    pub(crate) longest: f64,
    pub(crate) in_model: f64,
    pub(crate) in_tools: f64,
    pub(crate) recent: VecDeque<f64>,
    pub(crate) spend: Spend,
    buckets: BTreeMap<i32, u64>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Spend {
    pub(crate) tokens: u64,
    pub(crate) usd: f64,
    /// Whether some of it has no known price.
    pub(crate) is_partial: bool,
}

#[derive(Default)]
pub(crate) struct ByName(BTreeMap<String, Stats>);

impl Stats {
    pub(crate) fn add(&mut self, seconds: f64) -> &mut Self {
        let seconds = seconds.clamp(0.0, 1e9);
        (self.count, self.total, self.longest) = (self.count + 1, self.total + seconds, self.longest.max(seconds));
        *self.buckets.entry(seconds.max(1e-6).log(GROWTH).round() as i32).or_default() += 1;
        keep_last(&mut self.recent, seconds, MAX_RECENT);
        self
    }

    /// Forgets a run's ending, because it has been resumed.
    pub(crate) fn take_back(&mut self, seconds: f64, spend: Spend, steps: u32, has_failed: bool) {
        (self.count, self.total) = (self.count.saturating_sub(1), (self.total - seconds).max(0.0));
        (self.steps, self.failed) =
            (self.steps.saturating_sub(steps.into()), self.failed.saturating_sub(has_failed.into()));
        (self.spend.tokens, self.spend.usd) =
            (self.spend.tokens.saturating_sub(spend.tokens), self.spend.usd - spend.usd);
    }

    pub(crate) fn mean(&self) -> f64 {
        self.total / self.count.max(1) as f64
    }

    pub(crate) fn p95(&self) -> f64 {
        let mut slower = self.count / 20;
        let bucket = self
            .buckets
            .iter()
            .rev()
            .find(|(_, count)| slower.checked_sub(**count).map(|left| slower = left).is_none());
        bucket.map_or(0.0, |(bucket, _)| GROWTH.powi(*bucket).min(self.longest))
    }

    /// The time that was neither a model's nor a tool's.
    pub(crate) fn local(&self) -> f64 {
        (self.total - self.in_model - self.in_tools).max(0.0)
    }
}

impl Spend {
    pub(crate) fn add(&mut self, tokens: u64, usd: Option<f64>) {
        (self.tokens, self.usd) = (self.tokens.saturating_add(tokens), self.usd + usd.unwrap_or(0.0));
        self.is_partial |= usd.is_none();
    }
}

impl ByName {
    pub(crate) fn of(&mut self, name: &str) -> &mut Stats {
        let has_room = self.0.len() < MAX_NAMES || self.0.contains_key(name);
        self.0.entry(if has_room { name.replace('\n', " ") } else { "(others)".into() }).or_default()
    }

    pub(crate) fn slowest_first(&self) -> Vec<(&String, &Stats)> {
        let mut all = Vec::from_iter(&self.0);
        all.sort_by(|(_, one), (_, other)| other.total.total_cmp(&one.total));
        all
    }

    pub(crate) fn sum(&self, figure: impl Fn(&Stats) -> u64) -> u64 {
        self.0.values().map(figure).sum()
    }
}

pub(crate) fn keep_last<T>(items: &mut VecDeque<T>, item: T, limit: usize) {
    if items.len() >= limit {
        items.pop_front();
    }
    items.push_back(item);
}
