//! Handing the engine's spans to Python's OpenTelemetry, so that they go where the program's own do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::PyDict;
use thinkfn::dynamic::locked;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::{Dispatch, Event, Metadata, Subscriber, dispatcher};

thread_local! {
    static ENTERED: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
}

struct Bridge {
    /// Takes a name, the attributes and the parent, and returns an object that has `record` and `end`.
    start: Py<PyAny>,
    last_id: AtomicU64,
    /// It is never held while Python runs.
    open: Mutex<HashMap<Id, Open>>,
}

struct Open {
    span: Arc<Py<PyAny>>,
    metadata: &'static Metadata<'static>,
    handles: usize,
}

/// Has `start` called for each span from now on. Only the first call counts.
#[pyfunction]
pub(crate) fn send_spans_to(start: Py<PyAny>) {
    let _ = dispatcher::set_global_default(Dispatch::new(Bridge {
        start,
        last_id: AtomicU64::new(0),
        open: Mutex::default(),
    }));
}

impl Bridge {
    fn span(&self, id: &Id) -> Option<Arc<Py<PyAny>>> {
        locked(&self.open).get(id).map(|open| open.span.clone())
    }
}

impl Subscriber for Bridge {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_span() && metadata.target() == "thinkfn"
    }

    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        let (id, metadata) = (Id::from_u64(self.last_id.fetch_add(1, Ordering::Relaxed) + 1), attributes.metadata());
        let parent = attributes.parent().and_then(|parent| self.span(parent));
        let span = in_python(|fields| {
            attributes.record(fields);
            self.start.call1(fields.0.py(), (metadata.name(), &fields.0, parent.as_deref()))
        });
        locked(&self.open).extend(span.map(|span| (id.clone(), Open { span: Arc::new(span), metadata, handles: 1 })));
        id
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        let Some(span) = self.span(id) else { return };
        in_python(|fields| {
            values.record(fields);
            span.call_method1(fields.0.py(), "record", (&fields.0,))
        });
    }

    fn clone_span(&self, id: &Id) -> Id {
        locked(&self.open).get_mut(id).into_iter().for_each(|open| open.handles += 1);
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let mut open = locked(&self.open);
        open.get_mut(&id).into_iter().for_each(|open| open.handles -= 1);
        let closed = open.get(&id).is_some_and(|open| open.handles == 0).then(|| open.remove(&id)).flatten();
        drop(open);
        closed.map(|closed| in_python(|fields| closed.span.call_method0(fields.0.py(), "end"))).is_some()
    }

    fn enter(&self, id: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push(id.clone()));
    }

    fn exit(&self, _: &Id) {
        ENTERED.with_borrow_mut(Vec::pop);
    }

    fn current_span(&self) -> Current {
        let id = ENTERED.with_borrow(|entered| entered.last().cloned());
        let current = id.and_then(|id| locked(&self.open).get(&id).map(|open| Current::new(id.clone(), open.metadata)));
        current.unwrap_or_else(Current::none)
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event<'_>) {}
}

/// Telemetry that fails must not fail the call.
fn in_python(work: impl FnOnce(&mut Fields<'_>) -> PyResult<Py<PyAny>>) -> Option<Py<PyAny>> {
    Python::try_attach(|py| {
        work(&mut Fields(PyDict::new(py))).map_err(|exception| exception.write_unraisable(py, None)).ok()
    })?
}

struct Fields<'py>(Bound<'py, PyDict>);

impl Visit for Fields<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        let _ = self.0.set_item(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        let _ = self.0.set_item(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        let _ = self.0.set_item(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
