//! A back end that is a Python callable.

use std::future::ready;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use thinkfn::backend::{Backend, BoxFuture, Reply, Request};
use thinkfn::{Error, ErrorKind, Secret, Tokens};

use crate::errors;
use crate::function::CallContext;
use crate::promise::{self, Started};

pub(crate) struct PythonBackend {
    /// Takes the request as a dict, and at once returns the reply's text, or else what to call for it.
    pub(crate) prepare: Py<PyAny>,
    pub(crate) is_fake: bool,
    pub(crate) typed: bool,
    pub(crate) default_model: Option<String>,
}

impl Backend for PythonBackend {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, thinkfn::Result<Reply>> {
        Box::pin(async move {
            let context = CallContext::of(&request.question)?;
            let started = Python::attach(|py| -> Started {
                match describe(py, request, context).and_then(|described| self.prepare.bind(py).call1((described,))) {
                    Ok(work) if work.is_callable() => promise::run(context.runner.bind(py), &work, ()),
                    at_hand => {
                        Box::pin(ready(at_hand.map(Bound::unbind).map_err(|exception| errors::raised(py, exception))))
                    }
                }
            });
            let reply = started.await?;
            let text = Python::attach(|py| {
                reply.extract::<String>(py).map_err(|_| {
                    let kind = reply.bind(py).get_type();
                    Error::new(
                        ErrorKind::Program,
                        format!("a back end must return a str, but this one returned a {kind}"),
                    )
                })
            })?;
            Ok(Reply { tokens: self.is_fake.then(Tokens::default), usd: self.is_fake.then_some(0.0), ..text.into() })
        })
    }

    fn takes_attachments(&self) -> bool {
        // A typed back end gets the inputs themselves.
        self.is_fake || self.typed
    }

    fn default_model(&self) -> Option<&str> {
        self.default_model.as_deref()
    }

    fn reads_prompt(&self) -> bool {
        !self.typed
    }
}

fn describe<'py>(py: Python<'py>, request: &Request, context: &CallContext) -> PyResult<Bound<'py, PyDict>> {
    let described = PyDict::new(py);
    described.set_item("function", request.question.name.as_deref())?;
    described.set_item("module", request.question.module.as_deref())?;
    described.set_item("instructions", &*request.question.instructions)?;
    described.set_item("inputs", &context.inputs)?;
    described.set_item("returns", &context.returns.get().hint)?;
    described.set_item("prompt", &request.prompt)?;
    described.set_item("system", &request.system)?;
    described.set_item("opening", &request.opening)?;
    described.set_item("agent", context.is_task)?;
    described.set_item("attempt", request.attempt)?;
    described.set_item("model", &request.model)?;
    described.set_item("api_key", request.api_key.as_ref().map(Secret::reveal))?;
    described.set_item("effort", request.effort.map(|effort| effort.to_string()))?;
    described.set_item("temperature", request.temperature)?;
    described.set_item("max_tokens", request.max_tokens)?;
    described.set_item("timeout", request.timeout.as_secs_f64())?;
    Ok(described)
}
