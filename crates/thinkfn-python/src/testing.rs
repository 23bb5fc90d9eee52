//! The engine's side of `thinkfn.testing`.

use std::sync::Arc;

use pyo3::prelude::*;
use thinkfn::Client;
use thinkfn::dynamic::{Replies, Scripted};

use crate::backends::PythonBackend;
use crate::inputs;

/// A fake model's replies.
#[pyclass(module = "thinkfn._native")]
pub(crate) struct Script(Replies<Arc<Py<PyAny>>>);

#[pymethods]
impl Script {
    #[new]
    fn new() -> Self {
        Self(Replies::default())
    }

    fn add(&mut self, function: Option<&str>, reply: Bound<'_, PyAny>) {
        let kind = if reply.is_callable() { Scripted::Always } else { Scripted::Once };
        self.0.add(function, kind(Arc::new(reply.unbind())));
    }

    fn next(&mut self, py: Python<'_>, module: Option<&str>, function: Option<&str>) -> Option<Py<PyAny>> {
        self.0.next(module, function).map(|reply| reply.clone_ref(py))
    }
}

#[pyfunction]
pub(crate) fn set_fake(prepare: Option<Py<PyAny>>) {
    let fake = prepare
        .map(|prepare| Arc::new(PythonBackend { prepare, typed: false, default_model: None, is_fake: true }) as _);
    Client::current().with_fake(fake).make_default();
}

#[pyfunction]
pub(crate) fn is_called(name: &str, module: Option<&str>, function: &str) -> bool {
    thinkfn::dynamic::is_called(name, module, function)
}

#[pyfunction]
pub(crate) fn to_json(value: &Bound<'_, PyAny>) -> PyResult<String> {
    inputs::json(value).map(|value| value.to_json())
}
