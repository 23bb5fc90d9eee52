//! The one Tokio runtime on which all network and process I/O runs.
//!
//! Futures that use it can be awaited on any executor, or on none, and connections outlive whichever runtime the caller
//! has. A [`Blocker`] runs the I/O itself while it waits, since waking another thread costs as much as the rest of a
//! call. For any other caller, a thread of our own starts and runs it from then on.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use thinkfn_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinHandle};

use crate::PerProcess;

static RUNTIME: PerProcess<std::io::Result<Runtime>> =
    PerProcess::new(|| Builder::new_current_thread().enable_all().build());
static THREAD: PerProcess<OnceLock<std::io::Result<()>>> = PerProcess::new(OnceLock::new);

thread_local! {
    /// The waker of the blocker that is polling on this thread.
    static BLOCKER: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

fn failed_to_start(error: &std::io::Error) -> Error {
    Error::new(ErrorKind::Config, format!("couldn't start thinkfn's I/O: {error}"))
}

fn runtime() -> Result<&'static Runtime> {
    RUNTIME.get().as_ref().map_err(failed_to_start)
}

/// Has I/O go on while nobody is waiting for it.
pub fn keep_running() -> Result<()> {
    let runtime = runtime()?;
    let thread = std::thread::Builder::new;
    let start =
        || thread().name("thinkfn-io".to_owned()).spawn(|| runtime.block_on(std::future::pending::<()>())).map(drop);
    THREAD.get().get_or_init(start).as_ref().copied().map_err(failed_to_start)
}

/// Runs `work` on the runtime. Dropping the returned future stops it.
pub async fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let work = Box::pin(work);
    Task(runtime()?.spawn(async {
        // If nothing has run since the last call, this lets idle connections notice that they were closed.
        tokio::task::yield_now().await;
        work.await
    }))
    .await
}

/// Runs blocking work on a thread. Dropping the returned future doesn't stop work that has begun.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    joined(runtime()?.spawn_blocking(|| Ok(work())).await)
}

/// Waits for `duration`.
pub async fn sleep(duration: Duration) -> Result<()> {
    run(async move {
        tokio::time::sleep(duration).await;
        Ok(())
    })
    .await
}

struct Task<T>(JoinHandle<Result<T>>);

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if context.waker().data() != BLOCKER.get() {
            keep_running()?;
        }
        Pin::new(&mut self.0).poll(context).map(joined)
    }
}

fn joined<T>(outcome: Result<Result<T>, JoinError>) -> Result<T> {
    match outcome {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::new(ErrorKind::Cancelled, "the request was cancelled")),
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if !self.0.is_finished() {
            self.0.abort();
            // Its connection closes only when the runtime next runs.
            let _ = keep_running();
        }
    }
}

/// Polls a future on a thread that has nothing else to do, in turns of [`poll`](Self::poll) and [`wait`](Self::wait).
///
/// The future itself is polled outside the runtime, so it may block, or make blocking calls of its own.
#[derive(Default)]
pub struct Blocker(Arc<Signal>);

#[derive(Default)]
struct Signal(Notify);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Blocker {
    /// Calls `poll` with a context that wakes this blocker.
    pub fn poll<T>(&self, poll: impl FnOnce(&mut Context<'_>) -> T) -> T {
        let waker = Waker::from(self.0.clone());
        let outer = BLOCKER.replace(waker.data());
        let polled = poll(&mut Context::from_waker(&waker));
        BLOCKER.set(outer);
        polled
    }

    /// Waits to be woken, and says whether it was. Inside another Tokio runtime, `limit` isn't kept to.
    pub fn wait(&self, limit: Option<Duration>) -> bool {
        let woken = self.0.0.notified();
        // One runtime can't run inside another.
        match (runtime().ok().filter(|_| Handle::try_current().is_err()), limit) {
            (Some(runtime), Some(limit)) => {
                return runtime.block_on(async { tokio::time::timeout(limit, woken).await.is_ok() });
            }
            (Some(runtime), None) => runtime.block_on(woken),
            (None, _) => {
                let _ = keep_running();
                pollster::block_on(woken);
            }
        }
        true
    }
}

/// Blocks this thread on `work`, even from within a Tokio task.
pub fn block_on<F: Future>(work: F) -> F::Output {
    // Otherwise the task's budget of polls would run out, and it would wait for a scheduler that it is blocking.
    let mut work = pin!(tokio::task::coop::unconstrained(work));
    let blocker = Blocker::default();
    loop {
        if let Poll::Ready(output) = blocker.poll(|context| work.as_mut().poll(context)) {
            return output;
        }
        blocker.wait(None);
    }
}
