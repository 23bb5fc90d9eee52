//! Waiting, in Rust, for work that Python does on a thread or an event loop.

use std::sync::Mutex;

use pyo3::prelude::*;
use thinkfn::dynamic::locked;
use thinkfn::{Error, ErrorKind};
use tokio::sync::oneshot;

use crate::errors;
use crate::job::Outcome;
use crate::scope::Scope;

/// Where Python puts the outcome of some work.
#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Promise {
    /// The scope to do the work in. Its calls are cancelled when nobody waits for the outcome any more.
    #[pyo3(get)]
    scope: Py<Scope>,
    sender: Mutex<Option<oneshot::Sender<Outcome>>>,
    on_abandon: Mutex<Option<Py<PyAny>>>,
}

#[pymethods]
impl Promise {
    fn resolve(&self, value: Py<PyAny>) {
        self.settle(Ok(value));
    }

    fn fail(&self, exception: Bound<'_, PyAny>) {
        self.settle(Err(PyErr::from_value(exception)));
    }

    /// Has `cancel` called if nobody waits for the outcome any more.
    fn on_abandon(&self, py: Python<'_>, cancel: Py<PyAny>) -> PyResult<()> {
        let is_abandoned = locked(&self.sender).as_ref().is_some_and(oneshot::Sender::is_closed);
        if is_abandoned {
            return cancel.call0(py).map(drop);
        }
        *locked(&self.on_abandon) = Some(cancel);
        Ok(())
    }
}

impl Promise {
    fn settle(&self, outcome: Outcome) {
        let sender = locked(&self.sender).take();
        if let Some(sender) = sender {
            let _ = sender.send(outcome);
        }
    }
}

struct Waiting(Py<Promise>);

impl Drop for Waiting {
    fn drop(&mut self) {
        let cancel = locked(&self.0.get().on_abandon).take();
        if let Some(cancel) = cancel {
            // It fails only when its event loop has closed, and then there is nothing left to cancel.
            Python::attach(|py| drop(cancel.call0(py)));
        }
    }
}

/// Has `runner` (a `thinkfn._runner.Runner`) call `work` with the arguments, and waits for the outcome.
pub(crate) fn run<'py>(
    runner: &Bound<'py, PyAny>,
    work: &Bound<'py, PyAny>,
    arguments: impl IntoPyObject<'py>,
) -> Started {
    let py = runner.py();
    let (scope, cancel_calls) = thinkfn::Scope::current().cancellable();
    let (sender, receiver) = oneshot::channel();
    let start = || {
        let promise = Promise {
            scope: Py::new(py, Scope(scope))?,
            sender: Mutex::new(Some(sender)),
            on_abandon: Mutex::default(),
        };
        let waiting = Waiting(Py::new(py, promise)?);
        runner.call_method1(pyo3::intern!(py, "start"), (work, arguments, &waiting.0)).map(|_| waiting)
    };
    let waiting = start();
    Box::pin(async move {
        let outcome = match waiting {
            Ok(_waiting) => receiver.await.map_err(|_| Error::new(ErrorKind::Cancelled, "the work was dropped"))?,
            Err(exception) => Err(exception),
        };
        // Work that the function left running, such as a task that it created, goes on.
        cancel_calls.disarm();
        outcome.map_err(|exception| Python::attach(|py| errors::raised(py, exception)))
    })
}

pub(crate) type Started = thinkfn::backend::BoxFuture<'static, thinkfn::Result<Py<PyAny>>>;
