//! The process's settings and back ends.

use std::ffi::CString;

use pyo3::exceptions::{PyRuntimeWarning, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use thinkfn::{Client, Settings};

use crate::backends::PythonBackend;
use crate::errors::raise;
use crate::inputs;

/// The settings and back ends as they were when this was made.
#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct SavedClient(Client);

#[pymethods]
impl SavedClient {
    #[new]
    fn new() -> Self {
        Self(Client::current())
    }

    fn restore(&self) {
        self.0.clone().make_default();
    }
}

pub(crate) fn install() {
    Client::default().on_warning(warn).make_default();
}

fn warn(warning: &str) {
    Python::attach(|py| {
        let text = CString::new(format!("thinkfn {warning}")).unwrap_or_default();
        // Under `-W error` this raises, but the answer has been paid for and must still be returned.
        if let Err(exception) = PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &text, 2) {
            exception.write_unraisable(py, None);
        }
    });
}

/// Settings from keyword arguments, in which `None` means unset and a `timedelta` its seconds.
pub(crate) fn settings(options: &Bound<'_, PyDict>) -> PyResult<Settings> {
    let mut settings = Settings::new();
    for (name, value) in options.iter().filter(|(_, value)| !value.is_none()) {
        let value = value.call_method0("total_seconds").unwrap_or(value);
        settings.set(name.extract()?, &inputs::json(&value)?).map_err(raise)?;
    }
    Ok(settings)
}

/// Fails if the options name a back end that there isn't.
pub(crate) fn require_backend(options: &Bound<'_, PyDict>) -> PyResult<()> {
    let name = options.get_item("backend")?.filter(|name| !name.is_none());
    name.iter().try_for_each(|name| Client::current().require_backend(name.extract()?).map_err(raise))
}

#[pyfunction]
pub(crate) fn configure(options: &Bound<'_, PyDict>) -> PyResult<()> {
    let settings = settings(options)?;
    require_backend(options)?;
    Client::current().with_settings(settings).make_default();
    Ok(())
}

#[pyfunction]
pub(crate) fn has_own_backend(name: &str) -> bool {
    Client::current().has_own_backend(name)
}

#[pyfunction]
pub(crate) fn is_reserved(name: &str) -> bool {
    Client::RESERVED_NAMES.contains(&name)
}

#[pyfunction]
pub(crate) fn register_backend(
    name: &str,
    prepare: Py<PyAny>,
    typed: bool,
    default_model: Option<String>,
) -> PyResult<()> {
    let client = Client::current().with_backend(name, PythonBackend { prepare, typed, default_model, is_fake: false });
    client.map(Client::make_default).map_err(|error| PyValueError::new_err(error.to_string()))
}

#[pyfunction]
pub(crate) fn unregister_backend(name: &str) {
    Client::current().without_backend(name).make_default();
}
