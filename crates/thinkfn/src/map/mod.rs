//! Many calls at once, with their results in order.

mod error;
#[cfg(feature = "progress")]
mod progress;
mod stream;
mod window;

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;

pub use self::error::MapError;
pub use self::stream::MapStream;
use crate::{Error, ErrorKind, Result, Scope};

/// How far a lazy map works ahead of an item that is slow, which bounds the results that it holds.
const LAZY_LOOKAHEAD: usize = 8192;

/// Applies `function` to every item, many at once. Await it for all the results, or [stream](Map::stream) them.
///
/// A failed item doesn't stop the others, unless its error dooms them all, as a bad key does.
///
/// ```no_run
/// /// Score how soon this ticket needs an answer: 1 is next week, 5 is now.
/// #[thinkfn::function]
/// async fn urgency(ticket: &str) -> thinkfn::Result<u8>;
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let ratings: Vec<u8> = thinkfn::map(urgency, ["I was charged twice.", "Nice logo!"]).await?;
/// # Ok(()) }
/// ```
pub fn map<I, F, C, T>(function: F, items: I) -> Map<I::IntoIter, F>
where
    I: IntoIterator,
    F: FnMut(I::Item) -> C,
    C: IntoFuture<Output = Result<T>>,
{
    let items = items.into_iter();
    let (at_least, at_most) = items.size_hint();
    Map { items, function, workers: None, progress: None, length: at_most.filter(|all| *all == at_least) }
}

/// [`map`] for a function that blocks, which gets a thread for each item in progress.
pub fn map_blocking<I: Send, T: Send>(
    function: impl Fn(I) -> Result<T> + Sync,
    items: impl IntoIterator<Item = I>,
    workers: Option<usize>,
) -> Result<Vec<T>, MapError<T>> {
    let function = &function;
    std::thread::scope(|threads| {
        let on_a_thread = |item| {
            let (scope, (sender, receiver)) = (Scope::current(), tokio::sync::oneshot::channel());
            threads.spawn(move || drop(sender.send(scope.enter(|| function(item)))));
            async { receiver.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Program, "the function panicked"))) }
        };
        Map { workers, ..map(on_a_thread, items) }.blocking()
    })
}

/// A map that hasn't started.
#[must_use = "a map runs only when it is awaited, streamed, or finished with `blocking`"]
pub struct Map<I, F> {
    items: I,
    function: F,
    workers: Option<usize>,
    progress: Option<bool>,
    length: Option<usize>,
}

impl<I, F, C, T> Map<I, F>
where
    I: Iterator,
    F: FnMut(I::Item) -> C,
    C: IntoFuture<Output = Result<T>>,
{
    /// Works on this many items at once, and never more. Without it, the map speeds up to what the provider allows.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = Some(workers);
        self
    }

    /// Whether to show a progress bar when standard error is a terminal. It is shown by default unless the map is
    /// streamed, whose consumer may be printing.
    pub fn progress(mut self, shown: bool) -> Self {
        self.progress = Some(shown);
        self
    }

    /// Tells the progress bar how many items there are, where their iterator can't.
    pub fn expecting(mut self, items: usize) -> Self {
        self.length = Some(items);
        self
    }

    /// Each item's result, in order, taking items only as they are needed. After an error that dooms every item, the
    /// stream gives the results of those already started and ends.
    pub fn stream(self) -> MapStream<I, F, C::IntoFuture> {
        MapStream::new(self, LAZY_LOOKAHEAD)
    }

    /// Blocks this thread until every item has finished.
    pub fn blocking(self) -> Result<Vec<T>, MapError<T>> {
        thinkfn_backends::runtime::block_on(self.into_future())
    }
}

impl<I, F, C, T> IntoFuture for Map<I, F>
where
    I: Iterator,
    F: FnMut(I::Item) -> C,
    C: IntoFuture<Output = Result<T>>,
{
    type Output = Result<Vec<T>, MapError<T>>;
    type IntoFuture = Gathering<I, F, C::IntoFuture>;

    fn into_future(self) -> Self::IntoFuture {
        Gathering {
            stream: MapStream::new(Map { progress: self.progress.or(Some(true)), ..self }, usize::MAX),
            outcomes: Vec::new(),
        }
    }
}

/// A map that is being awaited.
pub struct Gathering<I, F, Work: Future> {
    stream: MapStream<I, F, Work>,
    outcomes: Vec<Work::Output>,
}

impl<I, F, Work: Future> Unpin for Gathering<I, F, Work> {}

impl<I, F, C, T> Future for Gathering<I, F, C::IntoFuture>
where
    I: Iterator,
    F: FnMut(I::Item) -> C,
    C: IntoFuture<Output = Result<T>>,
{
    type Output = Result<Vec<T>, MapError<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        while let Some(outcome) = ready!(self.stream.poll_next_unpin(context)) {
            self.outcomes.push(outcome);
        }
        let outcomes = std::mem::take(&mut self.outcomes);
        let stopped = self.stream.stopped_by().cloned().map(|cause| (cause, self.stream.count_unstarted()));
        Poll::Ready(MapError::gather(outcomes, stopped, self.stream.usage()))
    }
}
