//! The one thread on which all network and process I/O runs.
//!
//! Futures that use it can be awaited on any executor, or on none: from Tokio, from a blocking call, or from Python's
//! event loop. Connections outlive whichever runtime the caller has.

use std::time::Duration;

use thinkfn_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Handle};
use tokio_util::task::AbortOnDropHandle;

use crate::PerProcess;

static RUNTIME: PerProcess<std::io::Result<Handle>> = PerProcess::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("thinkfn-io".to_owned())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
});

fn handle() -> Result<&'static Handle> {
    RUNTIME
        .get()
        .as_ref()
        .map_err(|error| Error::new(ErrorKind::Config, format!("couldn't start the I/O thread: {error}")))
}

/// Runs `work` on the I/O thread. Dropping the returned future stops it.
pub async fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    match AbortOnDropHandle::new(handle()?.spawn(work)).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::new(ErrorKind::Cancelled, "the request was cancelled")),
    }
}

/// Waits for `duration`.
pub async fn sleep(duration: Duration) -> Result<()> {
    let timer = {
        let _inside = handle()?.enter();
        tokio::time::sleep(duration)
    };
    timer.await;
    Ok(())
}

/// Blocks this thread on `work`, even from within a Tokio task.
pub fn block_on<F: Future>(work: F) -> F::Output {
    // Otherwise the task's budget of polls would run out, and it would wait for a scheduler that it is blocking.
    pollster::block_on(tokio::task::coop::unconstrained(work))
}
