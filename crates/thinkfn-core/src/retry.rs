//! When to send a failed request again. This is apart from re-asking, which follows a reply that didn't fit.

use std::time::Duration;

use crate::{Error, ErrorKind};

/// With one request in ten failing, a million calls would all but never see nine failures in a row.
const OUTAGE_RETRIES: u32 = 8;
/// For when another model is waiting to take over, or there was no response: a server that is down seldom recovers in
/// seconds, and each silence has lasted the whole timeout.
const FEW_RETRIES: u32 = 2;
/// The longest that one request waits between its tries, in all.
pub const MAX_TOTAL_WAIT: Duration = Duration::from_secs(300);

const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);

/// The status of a refusal that means "slow down", wherever in the reply it arrived.
pub const RATE_LIMITED: u16 = 429;

/// The retries of one request.
#[derive(Debug)]
pub struct Retries {
    limit: Option<u32>,
    has_fallback: bool,
    failures: u32,
    faults: u32,
    waited: Duration,
}

impl Retries {
    /// `limit` replaces the number of retries that each kind of failure gets.
    pub fn new(limit: Option<u32>, has_fallback: bool) -> Self {
        Self { limit, has_fallback, failures: 0, faults: 0, waited: Duration::ZERO }
    }

    /// How long to wait before trying again, or none to give up. `jitter` is a random number from 0 to 1.
    pub fn after(&mut self, error: &Error, jitter: f64) -> Option<Duration> {
        if error.kind() != ErrorKind::Transient {
            return None;
        }
        let backoff = FIRST_WAIT.saturating_mul(1 << self.failures.min(16)).min(LONGEST_BACKOFF);
        self.failures += 1;
        self.faults += u32::from(error.status() != Some(RATE_LIMITED));
        let allowed = match (self.limit, error.status()) {
            (Some(limit), _) => self.failures <= limit,
            // Being told to wait is not a fault, so only the time is limited.
            (None, Some(RATE_LIMITED)) => true,
            (None, Some(_)) if !self.has_fallback => self.faults <= OUTAGE_RETRIES,
            (None, _) => self.faults <= FEW_RETRIES,
        };
        // Spread out, so that requests that were refused together don't return together.
        let wait = match error.retry_after() {
            Some(asked) => asked.saturating_add(backoff.mul_f64(jitter / 4.0)),
            None => backoff.mul_f64(1.0 - jitter / 2.0),
        };
        self.waited = self.waited.saturating_add(wait);
        (allowed && self.waited <= MAX_TOTAL_WAIT).then_some(wait)
    }

    /// How many tries have failed.
    pub fn failures(&self) -> u32 {
        self.failures
    }
}
