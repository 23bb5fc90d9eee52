//! A declared function, and its calls.

use std::any::Any;
use std::sync::Arc;

use futures_util::StreamExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use thinkfn::backend::Question;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::{FrontEnd, Shape, ask, checked_again, stream};
use thinkfn::{Answer, Client, Error, ErrorKind, Probabilities, Settings, Streamed, Verdict};

use crate::errors::{self, raise};
use crate::job::{Job, Outcome};
use crate::scope::Scope;
use crate::values::{self, Builder};
use crate::{client, from_python, inputs};

/// A type hint, compiled.
#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct ReturnType {
    pub(crate) hint: Py<PyAny>,
    pub(crate) shape: Arc<Shape>,
    pub(crate) builders: Vec<Builder>,
}

#[pymethods]
impl ReturnType {
    #[new]
    fn new(hint: Py<PyAny>, schema: &Bound<'_, PyAny>, builders: Vec<Builder>) -> PyResult<Self> {
        Ok(Self { hint, shape: Arc::new(Shape::compile(inputs::json(schema)?).map_err(raise)?), builders })
    }

    /// The object for a value that has been checked once already.
    fn load(&self, py: Python<'_>, json: &str) -> Outcome {
        checked_again(&self.shape, json).and_then(|value| values::build(py, &value, &self.builders)).map_err(raise)
    }
}

/// What a back end written in Python needs to know of a call.
pub(crate) struct CallContext {
    pub(crate) inputs: Py<PyDict>,
    pub(crate) returns: Py<ReturnType>,
    pub(crate) runner: Py<PyAny>,
    pub(crate) is_task: bool,
}

impl CallContext {
    pub(crate) fn of(question: &Question) -> thinkfn::Result<&Self> {
        let context = question.context.as_deref().and_then(|context| (context as &dyn Any).downcast_ref());
        context
            .ok_or_else(|| Error::new(ErrorKind::Config, "Python's back ends and tools only serve calls from Python"))
    }
}

impl FrontEnd for CallContext {
    fn inputs_as_recorded(&self) -> thinkfn::Result<Value> {
        Python::attach(|py| {
            let recorded =
                || inputs::json(&from_python!(py, "thinkfn._inputs", "as_recorded")?.call1((&self.inputs,))?);
            recorded().map_err(|exception| errors::raised(py, exception))
        })
    }
}

#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Function {
    question: Question,
    returns: Py<ReturnType>,
    ensure: Option<Py<PyAny>>,
    pub(crate) settings: Settings,
}

#[pymethods]
impl Function {
    #[new]
    fn new(
        name: Option<&str>,
        module: Option<&str>,
        instructions: &str,
        returns: Py<ReturnType>,
        ensure: Option<Py<PyAny>>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        if ensure.as_ref().is_some_and(|ensure| !ensure.bind(options.py()).is_callable()) {
            return Err(PyTypeError::new_err("ensure= must be one function, which takes the value and returns a bool"));
        }
        let question = Question::new(instructions.trim().into(), returns.get().shape.clone());
        let question = Question { name: name.map(Into::into), module: module.map(Into::into), ..question };
        Ok(Self { question, returns, ensure, settings: client::settings(options)? })
    }

    /// A job that gives the value.
    fn value(this: &Bound<'_, Self>, inputs: &Bound<'_, PyDict>, scope: &Scope, runner: &Bound<'_, PyAny>) -> Job {
        let answer = Self::call(this, inputs, runner);
        Job::of_one(scope.0.clone(), async { answer.await.map(|answer| answer.value).map_err(raise) })
    }

    /// A job that gives an `Answer`.
    fn answer(this: &Bound<'_, Self>, inputs: &Bound<'_, PyDict>, scope: &Scope, runner: &Bound<'_, PyAny>) -> Job {
        let answer = Self::call(this, inputs, runner);
        Job::of_one(scope.0.clone(), async { answer.await.map_err(raise).and_then(to_python) })
    }

    /// A job that gives each `Partial`, and then an `Answer`.
    fn stream(this: &Bound<'_, Self>, inputs: &Bound<'_, PyDict>, scope: &Scope, runner: &Bound<'_, PyAny>) -> Job {
        let function = this.clone().unbind();
        let streamed =
            stream(Self::question(this, inputs, runner, false), |question| Self::ask(function, Ok(question)));
        let convert = |streamed: thinkfn::Result<_>| match streamed.map_err(raise)? {
            Streamed::Checked(answer) => to_python(answer),
            Streamed::Partial(value) => Python::attach(|py| {
                let value = values::build(py, &value, &[]).map_err(raise)?;
                from_python!(py, "thinkfn._records", "Partial")?.call1((value,)).map(Bound::unbind)
            }),
        };
        Job::of_many(scope.0.clone(), streamed.map(convert))
    }
}

fn to_python(answer: Answer<Py<PyAny>>) -> Outcome {
    Python::attach(|py| {
        let source = format!("{:?}", answer.source).to_lowercase();
        let by_field = PyDict::new(py);
        let mut probabilities = None;
        for Probabilities { field, options } in &answer.probabilities {
            let by_value = PyDict::new(py);
            options.iter().try_for_each(|(value, chance)| {
                by_value.set_item(values::build(py, value, &[]).map_err(raise)?, chance)
            })?;
            by_field.set_item(field, &by_value)?;
            probabilities = Some(if field.is_some() { by_field.clone() } else { by_value });
        }
        let fields = (
            answer.value,
            answer.model,
            source,
            errors::rejected(py, &answer.rejected)?,
            errors::usage(py, answer.usage)?,
            probabilities,
        );
        from_python!(py, "thinkfn._records", "Answer")?.call1(fields).map(Bound::unbind)
    })
}

impl Function {
    /// The inputs are read at once, so that the caller may change them afterwards.
    pub(crate) fn call(
        this: &Bound<'_, Self>,
        given: &Bound<'_, PyDict>,
        runner: &Bound<'_, PyAny>,
    ) -> impl Future<Output = thinkfn::Result<Answer<Py<PyAny>>>> + Send + use<> {
        Self::ask(this.clone().unbind(), Self::question(this, given, runner, false))
    }

    pub(crate) fn question(
        this: &Bound<'_, Self>,
        given: &Bound<'_, PyDict>,
        runner: &Bound<'_, PyAny>,
        is_task: bool,
    ) -> thinkfn::Result<Question> {
        let returns = this.get().returns.clone_ref(this.py());
        let context = CallContext { inputs: given.clone().unbind(), returns, runner: runner.clone().unbind(), is_task };
        inputs::add_to(Question { context: Some(Arc::new(context)), ..this.get().question.clone() }, given)
    }

    async fn ask(this: Py<Self>, question: thinkfn::Result<Question>) -> thinkfn::Result<Answer<Py<PyAny>>> {
        let function = this.get();
        let accept = |value: &Value| Python::attach(|py| function.accept(py, value));
        ask(&Client::current(), question?, &function.settings, accept).await
    }

    pub(crate) fn accept(&self, py: Python<'_>, value: &Value) -> thinkfn::Result<Py<PyAny>> {
        let object = values::build(py, value, &self.returns.get().builders)?;
        let Some(ensure) = &self.ensure else { return Ok(object) };
        let rejection = |exception: PyErr| errors::rejection(py, errors::reason(py, &exception), exception);
        let verdict = ensure.bind(py).call1((&object,)).map_err(rejection)?;
        if !verdict.is_instance_of::<pyo3::types::PyBool>() {
            // Only text is looked for in it, and a large value is slow to write out.
            let json = if verdict.is_instance_of::<pyo3::types::PyString>() { value.to_json() } else { String::new() };
            from_python!(py, "thinkfn._verdict", "require_meaningful")
                .and_then(|require| require.call1((&verdict, &object, json)))
                .map_err(|exception| errors::raised(py, exception))?;
        }
        match verdict.is_truthy().map_err(rejection)?.objection() {
            Some(reason) if verdict.is_none() => {
                Err(Error::new(ErrorKind::InvalidReply, format!("{reason}, which returned None")))
            }
            Some(reason) => Err(Error::new(ErrorKind::InvalidReply, reason)),
            None => Ok(object),
        }
    }
}
