//! What a run did.

use std::path::PathBuf;

use pyo3::prelude::*;
use serde_json::json;
use thinkfn::agent::Report;
use thinkfn::dynamic::Changes;

use crate::errors::raise;

#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Watch(pub(crate) thinkfn::dynamic::Watch);

#[pymethods]
impl Watch {
    /// As JSON; None until the run has started.
    fn report(&self) -> Option<String> {
        self.0.report().as_ref().map(as_json)
    }
}

fn as_json(run: &Report) -> String {
    let report = json!({
        "id": run.id, "task": run.task, "steps": run.steps, "seconds": run.seconds, "error": run.error,
        "session": run.session.to_string_lossy(), "_changes": run.changes.folder().to_string_lossy(),
        "files_changed": run.files_changed, "commands": run.commands, "denied": run.denied, "notes": run.notes,
        "followed": run.followed, "usage": run.usage,
    });
    report.to_string()
}

#[pyfunction]
pub(crate) fn diff(py: Python<'_>, changes: PathBuf) -> PyResult<String> {
    py.detach(|| Changes::in_folder(&changes).diff()).map_err(raise)
}

/// The files that were restored, and those that had not been saved.
#[pyfunction]
pub(crate) fn undo(py: Python<'_>, changes: PathBuf) -> PyResult<(Vec<String>, Vec<String>)> {
    py.detach(|| Changes::in_folder(&changes).undo()).map(|undone| (undone.restored, undone.unsaved)).map_err(raise)
}
