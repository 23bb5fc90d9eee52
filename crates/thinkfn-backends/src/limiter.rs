//! How many requests an endpoint gets at once.
//!
//! There is no limit until the endpoint refuses a request. The limit is then what it was still serving, and creeps up
//! while requests succeed, faster the longer they do. When it refuses even a lone request, everything waits as told.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::{PerProcess, locked};

/// Each raise risks a refusal, so at least this many successes pay for it.
const MIN_SUCCESSES_PER_RAISE: usize = 16;
/// Providers count by the minute, so an older refusal says nothing about an idle endpoint.
const MEMORY: Duration = Duration::from_secs(60);

static LIMITERS: PerProcess<Mutex<HashMap<String, Arc<Limiter>>>> = PerProcess::new(Mutex::default);

/// The gate in front of one endpoint, shared by every call in the process.
#[derive(Default)]
pub struct Limiter {
    state: Mutex<State>,
    room: Notify,
}

#[derive(Default)]
struct State {
    in_flight: usize,
    limit: Option<Limit>,
}

struct Limit {
    at_once: usize,
    successes: usize,
    next_raise: usize,
    /// When the last refused request may be sent again. The limit isn't raised before then.
    calm_at: Instant,
    paused_until: Option<Instant>,
}

impl Limiter {
    /// The limiter for this endpoint.
    pub fn of(endpoint: &str) -> Arc<Self> {
        let mut limiters = locked(LIMITERS.get());
        limiters.get(endpoint).cloned().unwrap_or_else(|| limiters.entry(endpoint.to_owned()).or_default().clone())
    }

    /// Waits until a request may be sent.
    pub async fn admit(&self) -> Slot<'_> {
        loop {
            let mut room = pin!(self.room.notified());
            room.as_mut().enable();
            match self.try_admit() {
                Ok(slot) => return slot,
                Err(Some(pause)) => tokio::time::sleep(pause).await,
                Err(None) => room.await,
            }
        }
    }

    /// A slot, or else how long to pause; with no pause, it is for another request to finish.
    fn try_admit(&self) -> Result<Slot<'_>, Option<Duration>> {
        let mut state = self.state();
        let in_flight = state.in_flight;
        if let Some(limit) = &state.limit {
            let now = Instant::now();
            if let Some(until) = limit.paused_until.filter(|until| *until > now) {
                return Err(Some(until - now));
            } else if in_flight >= limit.at_once {
                return Err(None);
            } else if in_flight == 0 && now > limit.calm_at + MEMORY {
                state.limit = None;
                self.room.notify_waiters();
            } else if in_flight + 1 < limit.at_once {
                self.room.notify_one();
            }
        }
        state.in_flight += 1;
        Ok(Slot(self))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }
}

/// Leave to have one request in flight.
pub struct Slot<'a>(&'a Limiter);

impl Slot<'_> {
    /// The request got its reply.
    pub fn served(self) {
        let mut state = self.0.state();
        let Some(limit) = state.limit.as_mut().filter(|limit| Instant::now() >= limit.calm_at) else { return };
        limit.successes += 1;
        if limit.successes >= limit.at_once.max(MIN_SUCCESSES_PER_RAISE) {
            limit.successes = 0;
            limit.at_once = limit.at_once.saturating_add(limit.next_raise);
            limit.next_raise = limit.next_raise.saturating_mul(2).min(limit.at_once);
        }
    }

    /// The request was refused as one too many, and will wait this long.
    pub fn refused(self, wait: Duration) {
        let mut state = self.0.state();
        let others = state.in_flight - 1;
        let calm_at = Instant::now() + wait;
        state.limit = Some(Limit {
            at_once: others.max(1),
            successes: 0,
            next_raise: 1,
            calm_at,
            paused_until: (others == 0).then_some(calm_at),
        });
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.in_flight -= 1;
        if state.limit.is_some() {
            self.0.room.notify_one();
        }
    }
}
