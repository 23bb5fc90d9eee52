use std::collections::VecDeque;
use std::iter::Fuse;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::stream::{FuturesUnordered, Stream, StreamExt};

use super::Map;
#[cfg(feature = "progress")]
use super::progress::Bar;
use super::window::Window;
use crate::events::MapWatch;
use crate::scope::Scoped;
use crate::{Budget, Error, ErrorKind, Result, Scope, Usage};

/// When this many items in a row have outlasted their retries or been forbidden, the rest would too.
const OUTAGES_IN_A_ROW: usize = 64;

/// The results of a map, in order.
pub struct MapStream<I, F, Work: Future> {
    items: Fuse<I>,
    function: F,
    scope: Option<Scope>,
    window: Window,
    lookahead: usize,
    running: FuturesUnordered<Item<Work>>,
    /// A place for each item that has started and not been given out; the first is at `given`.
    outcomes: VecDeque<Option<Work::Output>>,
    given: usize,
    outages: usize,
    stopped_by: Option<Error>,
    meter: Budget,
    watch: Option<MapWatch>,
    #[cfg(feature = "progress")]
    bar: Option<Bar>,
}

/// No field is pinned: each item's future is boxed.
impl<I, F, Work: Future> Unpin for MapStream<I, F, Work> {}

struct Item<Work: Future> {
    position: usize,
    /// When it first had to wait; never, for an answer that was at hand.
    began: Option<Instant>,
    work: Pin<Box<Scoped<Work>>>,
}

impl<Work: Future> Future for Item<Work> {
    type Output = (usize, Option<Instant>, Work::Output);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = self.work.as_mut().poll(context).map(|outcome| (self.position, self.began, outcome));
        if outcome.is_pending() {
            self.began.get_or_insert_with(Instant::now);
        }
        outcome
    }
}

impl<I: Iterator, F, Work: Future> MapStream<I, F, Work> {
    pub(super) fn new(map: Map<I, F>, lookahead: usize) -> Self {
        let window = Window::new(map.workers);
        Self {
            #[cfg(feature = "progress")]
            bar: map.progress.unwrap_or(false).then(|| Bar::new(map.length)).flatten(),
            meter: Budget::unlimited(),
            watch: MapWatch::new(map.length),
            items: map.items.fuse(),
            function: map.function,
            scope: None,
            lookahead: lookahead.max(window.width()),
            window,
            running: FuturesUnordered::new(),
            outcomes: VecDeque::new(),
            given: 0,
            outages: 0,
            stopped_by: None,
        }
    }

    /// The error that doomed every item, after which no more were started.
    pub fn stopped_by(&self) -> Option<&Error> {
        self.stopped_by.as_ref()
    }

    /// What the map's calls have used so far.
    pub fn usage(&self) -> Usage {
        self.meter.spent()
    }

    pub(super) fn count_unstarted(&mut self) -> usize {
        self.items.by_ref().count()
    }

    fn failed(&mut self, error: &Error) {
        self.outages =
            if matches!(error.kind(), ErrorKind::Transient | ErrorKind::Auth) { self.outages + 1 } else { 0 };
        if error.dooms_every_call() || self.outages >= OUTAGES_IN_A_ROW {
            self.stopped_by.get_or_insert_with(|| error.clone());
        }
    }
}

impl<I, F, C, T> Stream for MapStream<I, F, C::IntoFuture>
where
    I: Iterator,
    F: FnMut(I::Item) -> C,
    C: IntoFuture<Output = Result<T>>,
{
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let this = self.get_mut();
        let scope = this.scope.get_or_insert_with(|| Scope::current().with_budget(&this.meter)).clone();
        loop {
            if let Some(outcome) = this.outcomes.pop_front_if(|outcome| outcome.is_some()) {
                this.given += 1;
                return Poll::Ready(outcome);
            }
            // One at a time, so that a slow source doesn't hold up the results that are ready.
            let has_room = this.stopped_by.is_none()
                && this.running.len() < this.window.width()
                && this.outcomes.len() < this.lookahead;
            let item = has_room.then(|| this.items.next()).flatten();
            let may_start_more = item.is_some();
            if let Some(item) = item {
                let work = Box::pin(scope.wrap(scope.enter(|| (this.function)(item).into_future())));
                this.running.push(Item { position: this.given + this.outcomes.len(), began: None, work });
                this.outcomes.push_back(None);
            }
            let (position, began, outcome) = match this.running.poll_next_unpin(context) {
                Poll::Ready(Some(finished)) => finished,
                Poll::Pending if may_start_more => continue,
                Poll::Pending => return Poll::Pending,
                Poll::Ready(None) => {
                    #[cfg(feature = "progress")]
                    drop(this.bar.take());
                    this.watch = None;
                    return Poll::Ready(None);
                }
            };
            #[cfg(feature = "progress")]
            this.bar.iter_mut().for_each(|bar| bar.advance(outcome.is_ok(), began.is_some(), this.meter.spent()));
            this.watch.iter_mut().for_each(|watch| watch.advance(outcome.is_ok()));
            match &outcome {
                Ok(_) => {
                    this.outages = 0;
                    began.into_iter().for_each(|began| this.window.succeeded(began.elapsed()));
                }
                Err(error) => this.failed(error),
            }
            this.outcomes[position - this.given] = Some(outcome);
        }
    }
}
