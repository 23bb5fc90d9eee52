//! What a run did, and the runs in the store.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::prelude::*;
use serde_json::json;
use thinkfn::Client;
use thinkfn::agent::{History, Report, Resolution};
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

/// As JSON.
#[pyfunction]
pub(crate) fn past_runs() -> PyResult<String> {
    let runs = History::of(&Client::current()).and_then(|history| history.runs()).map_err(raise)?;
    Ok(serde_json::to_string(&runs).unwrap_or_default())
}

#[pyfunction]
pub(crate) fn resolve(run: &str, decision: &str, output: String) -> PyResult<()> {
    let resolution = decision.parse::<Resolution>().map_err(raise)?.with_output(output);
    History::of(&Client::current()).and_then(|history| history.resolve(run, resolution)).map_err(raise)
}

#[pyfunction]
pub(crate) fn prune(older_than: Duration) -> PyResult<usize> {
    History::of(&Client::current()).and_then(|history| history.prune(older_than)).map_err(raise)
}
