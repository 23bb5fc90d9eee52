//! Python objects to JSON. Built-in containers are walked here; `thinkfn._inputs` reduces everything else to them.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PySet, PyString, PyTuple};
use thinkfn::backend::Question;
use thinkfn::dynamic::json::{MAX_DEPTH, Number, Value, repeated_key};
use thinkfn::dynamic::{MAX_INPUT_BYTES, canonical_order};
use thinkfn::{Error, ErrorKind};

use crate::{errors, from_python};

/// Each takes a token or more of a model's context, and dozens of bytes of our memory.
const MAX_VALUES: usize = 4_000_000;

/// The base of `Document` and `Image`.
#[pyclass(frozen, subclass, module = "thinkfn._native")]
pub(crate) struct Attachment(thinkfn::Attachment);

#[pymethods]
impl Attachment {
    #[new]
    #[pyo3(signature = (source, name = None))]
    fn new(source: &Bound<'_, PyAny>, name: Option<&str>) -> PyResult<Self> {
        let attachment = match source.cast::<pyo3::types::PyBytes>() {
            Ok(bytes) => thinkfn::Attachment::from_bytes(name.unwrap_or("file"), bytes.as_bytes()),
            Err(_) if source.hasattr("read")? => {
                return Err(PyTypeError::new_err("pass the file's path, or its bytes, and not the open file"));
            }
            Err(_) if name.is_some() => return Err(PyValueError::new_err("name= is for bytes; a file has its own")),
            Err(_) => thinkfn::Attachment::open(source.extract::<std::path::PathBuf>()?),
        };
        attachment.map(Self).map_err(errors::raise)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn media_type(&self) -> &str {
        self.0.media_type()
    }

    fn __repr__(&self) -> &str {
        self.0.label()
    }
}

/// A call's inputs, in the form that is the same for equal values: dicts and sets are sorted.
pub(crate) fn add_to(question: Question, given: &Bound<'_, PyDict>) -> thinkfn::Result<Question> {
    let py = given.py();
    let mut converter = Converter::new(true);
    let input = |(name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let name = name.to_string();
        match converter.value(&value, 0) {
            Ok(value) => Ok((name, value)),
            Err(cause) if !cause.is_instance_of::<pyo3::exceptions::PyException>(py) => Err(errors::raised(py, cause)),
            Err(cause) => {
                let message = format!("the input `{name}` can't be sent: {}", errors::reason(py, &cause));
                Err(Error::new(ErrorKind::Input, message))
            }
        }
    };
    let inputs = given.iter().map(input).collect::<thinkfn::Result<_>>()?;
    Ok(Question { inputs, attachments: converter.attachments, ..question })
}

/// A schema or a setting, whose keys keep their order.
pub(crate) fn json(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    Converter::new(false).value(object, 0)
}

struct Converter {
    sorts_keys: bool,
    /// These are counted as we go, since a small object that is referred to many times can be vast when written out.
    bytes_left: usize,
    values_left: usize,
    attachments: Vec<thinkfn::Attachment>,
}

impl Converter {
    fn new(sorts_keys: bool) -> Self {
        Self { sorts_keys, bytes_left: MAX_INPUT_BYTES, values_left: MAX_VALUES, attachments: Vec::new() }
    }

    fn value(&mut self, object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
        let too_many =
            || PyValueError::new_err(format!("the inputs hold more than {} million values", MAX_VALUES / 1_000_000));
        self.values_left = self.values_left.checked_sub(1).ok_or_else(too_many)?;
        if let Ok(text) = object.cast_exact::<PyString>() {
            let text = text.to_str()?;
            self.spend(text.len())?;
            return Ok(text.into());
        } else if object.is_none() {
            return Ok(Value::Null);
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            return Ok(Value::Bool(flag.is_true()));
        } else if object.is_exact_instance_of::<PyInt>() || object.is_exact_instance_of::<PyFloat>() {
            let number = match object.is_exact_instance_of::<PyInt>().then(|| object.extract::<i64>()) {
                Some(Ok(small)) => Some(Number::from_integer(small)),
                _ => Number::parse(object.repr()?.to_str()?),
            };
            return number
                .map(Value::Number)
                .ok_or_else(|| PyValueError::new_err(format!("JSON has no way to write {object}")));
        } else if depth >= MAX_DEPTH {
            return Err(PyValueError::new_err(format!("it contains itself, or is nested more than {MAX_DEPTH} deep")));
        }
        let is_set = object.is_exact_instance_of::<PySet>() || object.is_exact_instance_of::<PyFrozenSet>();
        if is_set || object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyTuple>() {
            let mut items =
                object.try_iter()?.map(|item| self.value(&item?, depth + 1)).collect::<PyResult<Vec<_>>>()?;
            if is_set {
                canonical_order(&mut items);
            }
            return Ok(Value::Array(items));
        }
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            return self.object(dict, self.sorts_keys, depth);
        }
        if let Ok(attachment) = object.cast::<Attachment>() {
            return Ok(attachment.get().0.attach(&mut self.attachments).into());
        }
        let (reduced, is_record): (Bound<'_, PyAny>, bool) =
            from_python!(object.py(), "thinkfn._inputs", "reduce")?.call1((object,))?.extract()?;
        if is_record { self.object(reduced.cast()?, false, depth) } else { self.value(&reduced, depth + 1) }
    }

    fn object(&mut self, dict: &Bound<'_, PyDict>, sorts_keys: bool, depth: usize) -> PyResult<Value> {
        let mut members = Vec::with_capacity(dict.len());
        // A copy, since reducing a value runs the program's code, which could change the dict.
        for (key, value) in dict.copy()?.iter() {
            let key = match self.value(&key, depth + 1)? {
                Value::String(key) => key,
                other => other.to_json(),
            };
            members.push((key, self.value(&value, depth + 1)?));
        }
        if sorts_keys {
            members.sort_by(|(one, _), (other, _)| one.cmp(other));
        }
        match repeated_key(&members) {
            Some(key) => Err(PyValueError::new_err(format!("two keys are both written {key:?}"))),
            None => Ok(Value::object(members)),
        }
    }

    fn spend(&mut self, bytes: usize) -> PyResult<()> {
        let too_large =
            || PyValueError::new_err(format!("the inputs are larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20));
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }
}
