//! The cache's contents.

use std::time::{Duration, UNIX_EPOCH};

use pyo3::prelude::*;
use thinkfn::Client;
use thinkfn::cache::{self, Group, Selection};

use crate::errors::raise;

/// A function, its module, its number of entries, their size, and the time of the newest.
type Row = (Option<String>, Option<String>, u64, u64, f64);

#[pyfunction]
pub(crate) fn cache_groups(function: Option<String>, older_than: f64, clear: bool) -> PyResult<Vec<Row>> {
    let selection = function.into_iter().fold(cache::of(&Client::current()).map_err(raise)?, Selection::function);
    let selection = selection.older_than(Duration::try_from_secs_f64(older_than).unwrap_or(Duration::MAX));
    let row = |Group { function, module, entries, bytes, newest, .. }| {
        (function, module, entries, bytes, newest.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64())
    };
    Ok(if clear { selection.clear() } else { selection.groups() }.map_err(raise)?.into_iter().map(row).collect())
}

#[pyfunction]
pub(crate) fn hold_stores_closed(is_held: bool) {
    thinkfn::dynamic::hold_stores_closed(is_held);
}
