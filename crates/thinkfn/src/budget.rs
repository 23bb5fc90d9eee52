//! Counting what calls spend, and stopping them at a limit.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};

use thinkfn_backends::locked;
use tokio::sync::Notify;

use crate::{Error, ErrorKind, Result, Usage};

/// Counts what the calls in a [`Scope`](crate::Scope) use, and stops new requests at its limits.
///
/// A request's cost is known only afterwards. So the first goes alone, and later ones are held back while those in
/// flight would reach a limit if each cost the average so far. The total ends within about one request of the limit.
///
/// ```no_run
/// # use thinkfn::{Budget, Scope};
/// let budget = Budget::usd(5.0);
/// let colour: String = Scope::current().with_budget(&budget).enter(|| thinkfn::call("Name a colour.").blocking())?;
/// println!("{}", budget.spent());
/// # Ok::<(), thinkfn::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Budget(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    usd: Option<f64>,
    tokens: Option<u64>,
    state: Mutex<State>,
    settled: Notify,
}

#[derive(Debug, Default)]
struct State {
    spent: Usage,
    replies: u64,
    in_flight: u64,
    has_uncounted_tokens: bool,
}

impl Budget {
    /// A budget with either limit, both or neither.
    pub fn new(usd: Option<f64>, tokens: Option<u64>) -> Self {
        Self(Arc::new(Shared { usd, tokens, state: Mutex::default(), settled: Notify::new() }))
    }

    /// A limit in US dollars. It needs the model's price.
    pub fn usd(limit: f64) -> Self {
        Self::new(Some(limit), None)
    }

    /// A limit on input and output tokens together.
    pub fn tokens(limit: u64) -> Self {
        Self::new(None, Some(limit))
    }

    /// No limit: it only counts.
    pub fn unlimited() -> Self {
        Self::new(None, None)
    }

    /// What has been used so far.
    pub fn spent(&self) -> Usage {
        self.state().spent
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Leave to send one request. One that `may_wait` does so until it is clear that there is room for it.
    pub(crate) async fn reserve(&self, may_wait: bool) -> Result<Reservation<'_>> {
        loop {
            let mut settled = pin!(self.0.settled.notified());
            settled.as_mut().enable();
            {
                let mut state = self.state();
                if self.has_room(&state)? || !may_wait {
                    state.in_flight += u64::from(may_wait);
                    return Ok(Reservation { budget: self, is_held: may_wait });
                }
            }
            settled.await;
        }
    }

    fn has_room(&self, state: &State) -> Result<bool> {
        let refused = |message: String, hint: &str| Error::new(ErrorKind::Budget, message).with_hint(hint);
        let tokens = (!state.has_uncounted_tokens).then(|| state.spent.tokens.total() as f64);
        let limits =
            [(self.0.usd, state.spent.usd, "dollars"), (self.0.tokens.map(|limit| limit as f64), tokens, "tokens")];
        let mut has_room = true;
        for (limit, spent, unit) in limits.into_iter().filter_map(|(limit, spent, unit)| Some((limit?, spent, unit))) {
            let spent = spent.ok_or_else(|| {
                let message = format!("a budget in {unit} can't be kept, because a reply's cost in {unit} is unknown");
                refused(
                    message,
                    "give the model's price with the `prices` setting, or set the budget in the other unit",
                )
            })?;
            if spent >= limit || limit.is_nan() {
                return Err(refused(
                    format!("the budget of {limit} {unit} is spent ({})", state.spent),
                    "raise it to go on",
                ));
            }
            let expected = if state.replies == 0 { f64::INFINITY } else { spent / state.replies as f64 };
            has_room &= state.in_flight == 0 || spent + state.in_flight as f64 * expected < limit;
        }
        Ok(has_room)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0.state)
    }
}

pub(crate) struct Reservation<'a> {
    budget: &'a Budget,
    is_held: bool,
}

impl Reservation<'_> {
    /// `is_counted` is false for a reply whose tokens weren't reported.
    pub(crate) fn settle(self, used: Usage, is_counted: bool) {
        let mut state = self.budget.state();
        state.spent += used;
        state.replies += u64::from(used.tokens.total() > 0 || used.usd != Some(0.0));
        state.has_uncounted_tokens |= !is_counted;
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.budget.state().in_flight -= u64::from(self.is_held);
        self.budget.0.settled.notify_waiters();
    }
}
