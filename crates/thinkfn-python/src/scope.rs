//! Budgets and durable jobs.

use pyo3::prelude::*;

use crate::errors::{self, raise};

/// What applies to the calls made within a `with` block, a map or a task.
#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Scope(pub(crate) thinkfn::Scope);

#[pymethods]
impl Scope {
    #[new]
    fn new() -> Self {
        Self(thinkfn::Scope::default())
    }

    fn with_budget(&self, budget: &Budget) -> Self {
        Self(self.0.clone().with_budget(&budget.0))
    }

    fn durable(&self, name: &str, fresh: bool) -> PyResult<Self> {
        let scope = self.0.clone();
        if fresh { scope.durable_afresh(name) } else { scope.durable(name) }.map(Self).map_err(raise)
    }
}

#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Budget(thinkfn::Budget);

#[pymethods]
impl Budget {
    #[new]
    fn new(usd: Option<f64>, tokens: Option<u64>) -> Self {
        Self(thinkfn::Budget::new(usd, tokens))
    }

    fn spent<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        errors::usage(py, self.0.spent())
    }
}
