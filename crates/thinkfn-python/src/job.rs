//! Work in progress, which a Python thread drives by blocking on it or from its event loop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, TryLockError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use thinkfn::Scope;

use crate::mailbox::Mailbox;
use crate::{errors, from_python};

/// How soon a blocked call notices Ctrl-C.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) type Outcome = PyResult<Py<PyAny>>;

/// A stream of values; a single call is a stream of one. Closing or dropping it stops its requests.
#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Job {
    scope: Scope,
    work: Mutex<Option<BoxStream<'static, Outcome>>>,
}

impl Job {
    pub(crate) fn of_many(scope: Scope, work: impl Stream<Item = Outcome> + Send + 'static) -> Self {
        Self { scope, work: Mutex::new(Some(work.boxed())) }
    }

    pub(crate) fn of_one(scope: Scope, work: impl Future<Output = Outcome> + Send + 'static) -> Self {
        Self::of_many(scope, stream::once(work))
    }

    fn advance(&self, py: Python<'_>, waker: &Waker) -> PyResult<Poll<Py<PyAny>>> {
        let mut work = match self.work.try_lock() {
            Ok(work) => work,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => {
                return Err(PyRuntimeError::new_err("this job is already being waited for"));
            }
        };
        let next =
            |work: &mut BoxStream<'_, _>| self.scope.enter(|| work.poll_next_unpin(&mut Context::from_waker(waker)));
        let polled = work.as_mut().map_or(Poll::Ready(None), next);
        if let Some(interrupt) = errors::take_interrupt() {
            *work = None;
            return Err(interrupt);
        }
        match polled {
            Poll::Pending => Ok(Poll::Pending),
            Poll::Ready(Some(outcome)) => outcome.map(Poll::Ready),
            Poll::Ready(None) => Ok(Poll::Ready(from_python!(py, "thinkfn._jobs", "ENDED")?.clone().unbind())),
        }
    }
}

#[pymethods]
impl Job {
    /// Blocks until the next value, or `ENDED`.
    fn wait(&self, py: Python<'_>) -> Outcome {
        let sleeper = Arc::new(Sleeper { thread: std::thread::current(), is_woken: AtomicBool::new(false) });
        let waker = Waker::from(sleeper.clone());
        loop {
            if let Poll::Ready(value) = self.advance(py, &waker)? {
                return Ok(value);
            }
            loop {
                py.check_signals().inspect_err(|_| self.close())?;
                if sleeper.is_woken.swap(false, Ordering::Acquire) {
                    break;
                }
                py.detach(|| std::thread::park_timeout(SIGNAL_INTERVAL));
            }
        }
    }

    /// The next value, or `ENDED`; or else `PENDING`, and `ticket` will be posted to the mailbox when there is more to do.
    fn poll(&self, py: Python<'_>, mailbox: &Mailbox, ticket: usize) -> Outcome {
        match self.advance(py, &mailbox.waker(ticket))? {
            Poll::Ready(value) => Ok(value),
            Poll::Pending => Ok(from_python!(py, "thinkfn._jobs", "PENDING")?.clone().unbind()),
        }
    }

    fn close(&self) {
        if let Ok(mut work) = self.work.try_lock() {
            *work = None;
        }
    }
}

struct Sleeper {
    thread: Thread,
    /// The thread's own token won't do: a check that makes a call of its own would use it up.
    is_woken: AtomicBool,
}

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}
