//! A Python function that writes itself. What is particular to Python is in `thinkfn._write`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use thinkfn::backend::Question;
use thinkfn::dynamic::json::Value;
use thinkfn::dynamic::text::printable;
use thinkfn::dynamic::{self, Case, Draft, Language, Trial, Writing, ask, locked};
use thinkfn::{Client, Error, ErrorKind, Result};

use crate::errors::{self, raise};
use crate::function::{Function, ReturnType};
use crate::job::Job;
use crate::scope::Scope;
use crate::values;

/// A file whose function is to be written, which nobody else writes until this is closed.
#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct SourceFile(Mutex<Option<Arc<dynamic::SourceFile>>>);

#[pymethods]
impl SourceFile {
    #[new]
    fn new(path: PathBuf) -> PyResult<Self> {
        Ok(Self(Mutex::new(Some(Arc::new(dynamic::SourceFile::open(&path).map_err(raise)?)))))
    }

    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, self.open()?.bytes()))
    }

    fn replace(&self, bytes: &[u8]) -> PyResult<()> {
        self.open()?.replace(bytes).map_err(raise)
    }

    fn diff(&self, name: &str, bytes: &[u8]) -> PyResult<String> {
        Ok(printable(&self.open()?.diff(name, bytes)).into_owned())
    }

    fn close(&self) {
        locked(&self.0).take();
    }
}

impl SourceFile {
    fn open(&self) -> PyResult<Arc<dynamic::SourceFile>> {
        locked(&self.0).clone().ok_or_else(|| pyo3::exceptions::PyValueError::new_err("the file is closed"))
    }
}

/// The attributes of a `thinkfn._write.author.Author`.
#[derive(FromPyObject)]
struct Described {
    calls: Py<ReturnType>,
    declaration: String,
    rules: String,
    examples: usize,
}

struct PythonLanguage {
    function: Py<Function>,
    author: Py<PyAny>,
    calls: Py<ReturnType>,
    runner: Py<PyAny>,
}

/// A job that gives the answer to the `first` call, and the file's new bytes or else the error that says why there are
/// none. With a first call, a function that can't be written is remembered, and isn't tried again.
#[pyfunction]
pub(crate) fn start_write(
    function: &Bound<'_, Function>,
    file: &SourceFile,
    author: &Bound<'_, PyAny>,
    first: Option<Bound<'_, PyDict>>,
    scope: &Scope,
    runner: &Bound<'_, PyAny>,
) -> PyResult<Job> {
    let (py, file, Described { calls, declaration, rules, examples }) =
        (function.py(), file.open()?, author.extract()?);
    let question = Function::question(function, &PyDict::new(py), runner, false).map_err(raise)?;
    let first = first.map(|inputs| Function::question(function, &inputs, runner, false)).transpose().map_err(raise)?;
    let language = PythonLanguage {
        function: function.clone().unbind(),
        author: author.clone().unbind(),
        calls,
        runner: runner.clone().unbind(),
    };
    Ok(Job::of_one(scope.0.clone(), async move {
        let (settings, calls) = (&language.function.get().settings, language.calls.get().shape.clone());
        let note = |text: &str| Python::attach(|py| drop(language.author.call_method1(py, "note", (printable(text),))));
        let writing = Writing {
            question: &question,
            settings,
            calls: calls.clone(),
            declaration,
            rules: &rules,
            examples,
            file: &file,
            note: &note,
        };
        let (is_a_call, mut value) = (first.is_some(), None);
        let first = async {
            let Some(first) = first else { return Ok(None) };
            let call = Value::Array(vec![Value::object(first.inputs.clone())]);
            let (object, answer) = language.ask(first).await?;
            value = Some(object);
            // A call whose arguments don't fit their hints can't be made again in the sandbox.
            Ok(calls
                .fit(&call)
                .ok()
                .and_then(|fitted| Some(Case { arguments: fitted.items().first()?.clone(), answer })))
        };
        let written = if is_a_call {
            writing.run_unless_tried(&language, first).await
        } else {
            writing.run(&language, first).await
        };
        let written = written.map_err(raise)?;
        Python::attach(|py| match written {
            Ok(bytes) => (value, PyBytes::new(py, &bytes)).into_py_any(py),
            Err(error) => (value, errors::to_python(py, &error).into_value(py)).into_py_any(py),
        })
    }))
}

impl PythonLanguage {
    async fn ask(&self, question: Question) -> Result<(Py<PyAny>, Value)> {
        let function = self.function.get();
        let accept = |value: &Value| Python::attach(|py| Ok((function.accept(py, value)?, value.clone())));
        Ok(ask(&Client::current(), question, &function.settings, accept).await?.value)
    }

    /// Calls a method of the author that returns either what was wanted, or a string that says what is wrong with the draft.
    fn consult<T: for<'a, 'py> FromPyObject<'a, 'py>>(
        &self,
        call: impl for<'py> FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
    ) -> Result<T> {
        Python::attach(|py| {
            let answer = call(self.author.bind(py)).map_err(|exception| errors::raised(py, exception))?;
            match answer.extract::<String>() {
                Ok(flaw) => Err(Error::new(ErrorKind::InvalidReply, flaw)),
                Err(_) => answer.extract().map_err(|exception: T::Error| errors::raised(py, exception.into())),
            }
        })
    }
}

impl Language for PythonLanguage {
    async fn rehearse(&self, trial: &Trial) -> Result<()> {
        trial.test(self.consult(|author| author.call_method1("rehearse", (trial.folder(),)))?).await.map(drop)
    }

    async fn answer(&self, arguments: &Value) -> Result<Value> {
        let question = Python::attach(|py| {
            let inputs = values::build(py, arguments, &self.calls.get().builders)?;
            let inputs = self
                .author
                .call_method1(py, "bind", (inputs,))
                .and_then(|bound| Ok(bound.into_bound(py).cast_into()?));
            Function::question(
                self.function.bind(py),
                &inputs.map_err(|exception| errors::raised(py, exception))?,
                self.runner.bind(py),
                false,
            )
        });
        Ok(self.ask(question?).await?.1)
    }

    async fn try_draft(&self, draft: &Draft, cases: &[Case], trial: &Trial) -> Result<Vec<u8>> {
        let cases = Vec::from_iter(cases.iter().map(|case| (case.arguments.to_json(), case.answer.to_json())));
        let command: Vec<OsString> =
            self.consult(|author| author.call_method1("stage", (&draft.imports, &draft.body, cases, trial.folder())))?;
        trial.test(command).await?;
        self.consult(|author| author.call_method1("finish", (trial.folder(),)))
    }
}
