//! `thinkfn._native.temporal`: every decision behind `thinkfn.temporal`, which only speaks to the SDK.

use pyo3::prelude::*;

#[pymodule(submodule)]
pub(crate) mod temporal {
    use std::path::PathBuf;
    use std::sync::Arc;
    use std::time::Duration;

    use pyo3::exceptions::PyRuntimeError;
    use pyo3::prelude::*;
    use pyo3::types::PyDict;
    use thinkfn::agent::Resolution;
    use thinkfn::backend::Question;
    use thinkfn::dynamic::{Prepared, as_json, checked_again};
    use thinkfn::{Client, Error, ErrorKind};
    use thinkfn_temporal::steps::{self, Described, Ending, Limits, Request, Scheduled, Summary};
    use thinkfn_temporal::{DurableRun, TaskId};

    use crate::agent::Agent;
    use crate::errors::{self, raise};
    use crate::function::{Function, ReturnType};
    use crate::job::Job;
    use crate::scope::Scope;
    use crate::{inputs, values};

    #[pymodule_export]
    const NAMES: (&str, &str, &str, &str, &str) =
        (steps::WORKFLOW, steps::ACTIVITY, steps::SIGNAL, steps::ORDER_MEMO, steps::PROGRESS_MEMO);
    #[pymodule_export]
    const MAX_ATTEMPTS: u32 = steps::MAX_ATTEMPTS;

    fn task_id((name, version, workspace): Named) -> TaskId {
        TaskId::new(name, version, workspace)
    }

    type Named = (String, String, String);

    #[pyclass(module = "thinkfn._native.temporal")]
    struct Registry(Arc<thinkfn_temporal::Registry>);

    #[pymethods]
    impl Registry {
        #[new]
        fn new(state_dir: Option<PathBuf>) -> Self {
            Self(Arc::new(state_dir.into_iter().fold(Default::default(), thinkfn_temporal::Registry::state_dir)))
        }

        /// `bind` takes the inputs as JSON, and returns the function, its arguments and a runner.
        fn add(&mut self, task: Named, agent: Option<&Agent>, bind: Py<PyAny>) -> PyResult<()> {
            let is_task = agent.is_some();
            let prepare = move |inputs: &str| Python::attach(|py| prepared(bind.bind(py), inputs, is_task));
            let added = (*self.0).clone().add(task_id(task), agent.map(|agent| agent.0.clone()), Arc::new(prepare));
            self.0 = Arc::new(added.map_err(raise)?);
            Ok(())
        }

        fn queues(&self, task_queue: &str) -> Vec<String> {
            self.0.workspaces().map(|workspace| steps::activity_queue(task_queue, workspace)).collect()
        }

        /// A job that gives the activity's result, or raises RuntimeError to have it tried again.
        fn perform(&self, step: String, attempt: &Attempt, scope: &Scope) -> Job {
            let (registry, attempt) = (self.0.clone(), attempt.0.clone());
            Job::of_one(scope.0.clone(), async move {
                let result = registry.perform(&step, &attempt).await.map_err(PyRuntimeError::new_err)?;
                Python::attach(|py| pyo3::IntoPyObjectExt::into_py_any(result, py))
            })
        }
    }

    fn prepared(bind: &Bound<'_, PyAny>, inputs: &str, is_task: bool) -> thinkfn::Result<Prepared> {
        let bound = bind
            .call1((inputs,))
            .and_then(|bound| bound.extract::<(Bound<'_, Function>, Bound<'_, PyDict>, Bound<'_, PyAny>)>());
        let (function, arguments, runner) =
            bound.map_err(|exception| Error::new(ErrorKind::Input, format!("the inputs don't fit: {exception}")))?;
        let (question, function) = (Function::question(&function, &arguments, &runner, is_task)?, function.unbind());
        let settings = function.get().settings.clone();
        let check = Box::new(move |value: &_| Python::attach(|py| function.get().accept(py, value).map(drop)));
        Ok(Prepared { question, settings, client: Client::current(), check })
    }

    #[pyclass(frozen, module = "thinkfn._native.temporal")]
    struct Attempt(steps::Attempt);

    #[pymethods]
    impl Attempt {
        #[new]
        fn new(workflow_id: &str, run_id: &str, heartbeat: Option<&str>) -> Self {
            Self(steps::Attempt::new(workflow_id, run_id, heartbeat))
        }

        fn heartbeat(&self) -> String {
            self.0.heartbeat()
        }
    }

    #[pyclass(module = "thinkfn._native.temporal")]
    struct Plan(steps::Plan);

    #[pymethods]
    impl Plan {
        #[new]
        fn new(order: &str) -> PyResult<Self> {
            steps::Plan::new(order).map(Self).map_err(raise)
        }

        fn steps(&mut self, task_queue: &str, is_long: bool) -> Vec<(usize, String, String, Duration, Duration)> {
            let fields =
                |Scheduled { number, queue, step, timeout, heartbeat }| (number, queue, step, timeout, heartbeat);
            self.0.steps(task_queue, is_long).into_iter().map(fields).collect()
        }

        fn finished(&mut self, number: usize, result: &str, has_failed: bool) -> Option<String> {
            self.0.finished(number, if has_failed { Err(result.to_owned()) } else { Ok(result) })
        }

        fn decide(&mut self, signal: &str) -> Option<String> {
            self.0.decide(signal)
        }

        fn ending(&mut self) -> Option<(&'static str, String)> {
            self.0.ending().map(|ending| match ending {
                Ending::Completed(result) => ("completed", result),
                Ending::Failed(reason) => ("failed", reason),
                Ending::ContinueAsNew(order) => ("continued", order),
            })
        }
    }

    #[pyclass(frozen, module = "thinkfn._native.temporal")]
    struct Part(steps::Part);

    #[pymethods]
    impl Part {
        fn fields(&self) -> (&str, &str, &str) {
            (&self.0.id, &self.0.order, &self.0.summary)
        }

        fn attach_to(&self, summary: Option<&str>) -> PyResult<()> {
            self.0.attach_to(summary).map_err(raise)
        }
    }

    /// The workflows to start for a request.
    #[pyfunction]
    fn parts(
        task: Named,
        items: Vec<Bound<'_, PyDict>>,
        is_map: bool,
        returns: &ReturnType,
        request_id: &str,
        limits: (Duration, Duration),
    ) -> PyResult<Vec<Part>> {
        let (deadline, heartbeat) = limits;
        let canonical = |item: &Bound<'_, PyDict>| {
            let whole = pyo3::types::IntoPyDict::into_py_dict([("inputs", item)], item.py())?;
            inputs::add_to(Question::new("".into(), returns.shape.clone()), &whole).and_then(as_json).map_err(raise)
        };
        let (task, inputs) = (&task_id(task), items.iter().map(canonical).collect::<PyResult<_>>()?);
        let request = Request {
            task,
            inputs,
            is_map,
            returns: &returns.shape,
            request_id,
            limits: Limits { deadline, heartbeat },
        };
        Ok(request.parts().map_err(raise)?.into_iter().map(Part).collect())
    }

    #[pyclass(frozen, module = "thinkfn._native.temporal")]
    struct Status(thinkfn_temporal::Status);

    #[pymethods]
    impl Status {
        #[new]
        fn new(execution: i32, noted: Option<String>, heartbeat: Option<String>, has_started: bool) -> Self {
            Self(Described { execution, noted, heartbeat, has_started }.into())
        }

        fn as_json(&self) -> String {
            serde_json::to_string(&self.0).unwrap_or_default()
        }

        fn signal(&self, operation_id: &str, decision: &str, evidence: &str, output: String) -> PyResult<String> {
            let resolution = decision.parse::<Resolution>().map_err(raise)?.with_output(output);
            self.0.signal(operation_id, resolution, evidence).map_err(raise)
        }

        fn error(&self, id: &str, failure: Option<&str>) -> String {
            self.0.error(id, failure).message().to_owned()
        }
    }

    fn value(py: Python<'_>, returns: &ReturnType, json: &str) -> thinkfn::Result<Py<PyAny>> {
        values::build(py, &checked_again(&returns.shape, json)?, &returns.builders)
    }

    /// The value in a workflow's result.
    #[pyfunction]
    fn value_of(py: Python<'_>, result: &str, returns: &ReturnType) -> PyResult<Py<PyAny>> {
        DurableRun::read(result).and_then(|run| value(py, returns, run.value.get())).map_err(raise)
    }

    #[pyfunction]
    fn part_ids(first: &str, summary: Option<&str>) -> PyResult<Vec<String>> {
        Summary::read(summary).map(|summary| summary.ids(first)).map_err(raise)
    }

    /// A map's values from its activities' results, with an exception in place of each that has none.
    #[pyfunction]
    fn gather(
        py: Python<'_>,
        summary: Option<&str>,
        results: Vec<String>,
        ending: Option<String>,
        returns: &ReturnType,
    ) -> PyResult<Vec<Py<PyAny>>> {
        let mut gathered = steps::Gathered::new(&Summary::read(summary).map_err(raise)?);
        results.iter().try_for_each(|result| gathered.add(result)).map_err(raise)?;
        let ending = ending.map(|message| Error::new(ErrorKind::Cancelled, message));
        let items = gathered.into_results(ending, |json| value(py, returns, json)).into_iter();
        Ok(items
            .map(|item| item.unwrap_or_else(|error| errors::to_python(py, &error).into_value(py).into_any()))
            .collect())
    }
}
