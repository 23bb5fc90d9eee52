//! Work in progress, which a Python thread drives by blocking on it or from its event loop.

use std::sync::{Mutex, TryLockError};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use thinkfn::Scope;
use thinkfn::dynamic::runtime::Blocker;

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

    fn advance(&self, py: Python<'_>, context: &mut Context<'_>) -> PyResult<Poll<Py<PyAny>>> {
        let mut work = match self.work.try_lock() {
            Ok(work) => work,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => {
                return Err(PyRuntimeError::new_err("this job is already being waited for"));
            }
        };
        let next = |work: &mut BoxStream<'_, _>| self.scope.enter(|| work.poll_next_unpin(context));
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
        let blocker = Blocker::default();
        loop {
            if let Poll::Ready(value) = blocker.poll(|context| self.advance(py, context))? {
                return Ok(value);
            }
            let mut is_woken = false;
            while !is_woken {
                py.check_signals().inspect_err(|_| self.close())?;
                is_woken = py.detach(|| blocker.wait(Some(SIGNAL_INTERVAL)));
            }
        }
    }

    /// The next value, or `ENDED`; or else `PENDING`, and `ticket` will be posted to the mailbox when there is more to do.
    fn poll(&self, py: Python<'_>, mailbox: &Mailbox, ticket: usize) -> Outcome {
        match self.advance(py, &mut Context::from_waker(&mailbox.waker(ticket)))? {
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
