//! `map` and its lazy form, over declared functions and any other callable.

use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};

use futures_util::{FutureExt, StreamExt, stream};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};
use thinkfn::MapError;
use thinkfn::dynamic::locked;

use crate::errors::{self, raise};
use crate::function::Function;
use crate::job::Job;
use crate::promise::{self, Started};
use crate::scope::Scope;

/// A job that gives the list of results or, if `lazy`, each in turn, with an exception in place of a failed item's.
///
/// With a `declared` function, `work` turns an item into its inputs, and no thread is needed.
#[pyfunction]
pub(crate) fn start_map(
    declared: Option<Py<Function>>,
    work: Py<PyAny>,
    items: Bound<'_, PyIterator>,
    options: (Option<usize>, bool, bool),
    scope: &Scope,
    runner: Py<PyAny>,
) -> Job {
    let (workers, lazy, progress) = options;
    let start = move |item: Py<PyAny>| {
        Python::attach(|py| -> Started {
            let (work, runner) = (work.bind(py), runner.bind(py));
            let Some(function) = &declared else { return promise::run(runner, work, (item,)) };
            match work.call1((item,)).and_then(|inputs| Ok(inputs.cast_into::<PyDict>()?)) {
                Ok(inputs) => {
                    Function::call(function.bind(py), &inputs, runner).map(|answer| Ok(answer?.value)).boxed()
                }
                Err(exception) => std::future::ready(Err(errors::raised(py, exception))).boxed(),
            }
        })
    };
    // The items already started are still worth their results, so the iterator's own failure comes after them.
    let broken = Arc::new(Mutex::new(None));
    let (noted, known_length, items) = (broken.clone(), items.size_hint().0, items.unbind());
    let items = std::iter::from_fn(move || {
        Python::attach(|py| {
            let note = |exception| *locked(&noted) = Some(errors::raised(py, exception));
            items.bind(py).clone().next()?.map(Bound::unbind).map_err(note).ok()
        })
    });
    let map = workers.into_iter().fold(thinkfn::map(start, items), thinkfn::Map::workers).progress(progress);
    let map = Some(known_length).filter(|length| *length > 0).into_iter().fold(map, thinkfn::Map::expecting);
    if !lazy {
        let gathered = map.into_future().map(|gathered| {
            Python::attach(|py| {
                gathered.map_err(|failed| map_error(py, failed).unwrap_or_else(|error| error))?.into_py_any(py)
            })
        });
        return Job::of_one(scope.0.clone(), gathered);
    }
    let mut results = map.stream();
    let outcomes = stream::poll_fn(move |context| {
        Poll::Ready(match ready!(results.poll_next_unpin(context)) {
            Some(Ok(value)) => Some(Ok(value)),
            Some(Err(error)) => Some(Ok(Python::attach(|py| errors::to_python(py, &error).into_value(py).into_any()))),
            None => {
                let broken = locked(&broken).take();
                broken.or_else(|| results.stopped_by().cloned()).map(|error| Err(raise(error)))
            }
        })
    });
    Job::of_many(scope.0.clone(), outcomes)
}

fn map_error(py: Python<'_>, failed: MapError<Py<PyAny>>) -> PyResult<PyErr> {
    let exception = errors::class(py, "MapError")?.call1((failed.to_string(),))?;
    let by_position = PyDict::new(py);
    for (position, error) in &failed.errors {
        by_position.set_item(position, errors::to_python(py, error).into_value(py))?;
    }
    let cause = failed.cause().map(|cause| errors::to_python(py, cause));
    exception.setattr("usage", errors::usage(py, failed.usage)?)?;
    exception.setattr("errors", by_position)?;
    exception.setattr("results", failed.results)?;
    let exception = PyErr::from_value(exception);
    exception.set_cause(py, cause);
    Ok(exception)
}
