//! Errors on their way between Rust and Python.

use std::cell::Cell;
use std::error::Error as _;
use std::fmt;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use thinkfn::{Error, ErrorKind, Rejected, Usage};

use crate::from_python;

const CLASSES: &[(ErrorKind, &str)] = &[
    (ErrorKind::Config, "ConfigError"),
    (ErrorKind::UnsupportedType, "UnsupportedTypeError"),
    (ErrorKind::Input, "InputError"),
    (ErrorKind::Auth, "AuthError"),
    (ErrorKind::Billing, "BillingError"),
    (ErrorKind::Request, "RequestError"),
    (ErrorKind::Transient, "TransientError"),
    (ErrorKind::Refused, "RefusedError"),
    (ErrorKind::CutOff, "CutOffError"),
    (ErrorKind::InvalidReply, "InvalidReplyError"),
    (ErrorKind::Budget, "BudgetError"),
    (ErrorKind::Store, "StoreError"),
    (ErrorKind::NotRecorded, "NotRecordedError"),
    (ErrorKind::Undecided, "UndecidedError"),
    (ErrorKind::Limit, "LimitError"),
    (ErrorKind::Conflict, "ConflictError"),
    (ErrorKind::Cancelled, "CancelledError"),
];

thread_local! {
    /// A `KeyboardInterrupt` or `SystemExit` that was raised inside a job. It ends the whole job, not just one item.
    static INTERRUPT: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// An exception that passes through the engine, and is raised again as it is.
#[derive(Debug)]
struct Raised(PyErr);

impl fmt::Display for Raised {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl std::error::Error for Raised {}

pub(crate) fn take_interrupt() -> Option<PyErr> {
    INTERRUPT.take()
}

/// An exception from the program's own code, with the kind that tells the engine whether to retry or stop.
pub(crate) fn raised(py: Python<'_>, exception: PyErr) -> Error {
    let message = exception.to_string();
    if !exception.is_instance_of::<PyException>(py) {
        INTERRUPT.set(Some(exception));
        return Error::new(ErrorKind::Cancelled, message);
    }
    let is_instance = |name: &str| class(py, name).is_ok_and(|class| exception.is_instance(py, &class));
    let kind = CLASSES.iter().find(|(_, name)| is_instance(name)).map_or(ErrorKind::Program, |(kind, _)| *kind);
    let status = exception.value(py).getattr("status").and_then(|status| status.extract::<u16>()).ok();
    status.into_iter().fold(Error::new(kind, message), Error::with_status).with_source(Raised(exception))
}

/// An exception from a check or a constructor, which rejects the reply, unless it says that the check itself couldn't run.
pub(crate) fn rejection(py: Python<'_>, reason: String, exception: PyErr) -> Error {
    match raised(py, exception.clone_ref(py)) {
        error if error.dooms_every_call() || matches!(error.kind(), ErrorKind::Transient | ErrorKind::NotRecorded) => {
            error
        }
        _ => Error::new(ErrorKind::InvalidReply, reason).with_source(exception),
    }
}

/// What an exception says, or else its name.
pub(crate) fn reason(py: Python<'_>, exception: &PyErr) -> String {
    let said = exception.value(py).to_string();
    if exception.is_instance_of::<PyValueError>(py) && !said.is_empty() { said } else { exception.to_string() }
}

pub(crate) fn to_python(py: Python<'_>, error: &Error) -> PyErr {
    if let Some(Raised(exception)) = error.source().and_then(|source| source.downcast_ref()) {
        return exception.clone_ref(py);
    }
    let build = || {
        let name = CLASSES.iter().find(|(kind, _)| *kind == error.kind()).map_or("Error", |(_, name)| name);
        let exception = class(py, name)?.call1((error.to_string(),))?;
        exception.setattr("hint", error.hint())?;
        exception.setattr("status", error.status())?;
        exception.setattr("rejected", rejected(py, error.rejected())?)?;
        exception.setattr("usage", usage(py, error.usage())?)?;
        Ok(PyErr::from_value(exception))
    };
    let exception = build().unwrap_or_else(|failure| failure);
    let cause = error.source().and_then(|source| source.downcast_ref::<PyErr>()).map(|cause| cause.clone_ref(py));
    let last_problem = error.rejected().last().filter(|_| error.kind() == ErrorKind::InvalidReply);
    exception.set_cause(py, cause.or_else(|| last_problem.map(|last| PyValueError::new_err(last.reason.clone()))));
    exception
}

/// For `map_err`, where Python is already attached.
pub(crate) fn raise(error: Error) -> PyErr {
    Python::attach(|py| to_python(py, &error))
}

pub(crate) fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("thinkfn._errors")?.getattr(name)
}

pub(crate) fn rejected<'py>(py: Python<'py>, replies: &[Rejected]) -> PyResult<Bound<'py, pyo3::types::PyTuple>> {
    let class = from_python!(py, "thinkfn._records", "Rejected")?;
    let replies = replies.iter().map(|rejected| class.call1((&rejected.reply, &rejected.reason)));
    pyo3::types::PyTuple::new(py, replies.collect::<PyResult<Vec<_>>>()?)
}

pub(crate) fn usage(py: Python<'_>, usage: Usage) -> PyResult<Bound<'_, PyAny>> {
    let tokens = usage.tokens;
    let fields = (usage.requests, tokens.input, tokens.output, tokens.cache_read, tokens.cache_write, usage.usd);
    from_python!(py, "thinkfn._records", "Usage")?.call1(fields)
}
