//! Checked JSON to Python objects.

use std::collections::BTreeMap;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyException, PyIndexError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyList, PyString};
use thinkfn::dynamic::json::{Key, Value};
use thinkfn::dynamic::{Path, Problems};

use crate::errors;

/// What to call for a marked value, and how: with `"value"`, with its `"fields"` as keywords, or with its `"json"`.
#[derive(FromPyObject)]
pub(crate) struct Builder(Py<PyAny>, String);

/// Builds the object. A constructor that raises rejects the reply, as a wrong type does.
pub(crate) fn build(py: Python<'_>, value: &Value, builders: &[Builder]) -> thinkfn::Result<Py<PyAny>> {
    let mut building = Building { py, builders, keys: BTreeMap::new(), problems: Problems::default() };
    let built = building.value(value, &Path::Root);
    built.map(Bound::unbind).map_err(|cause| errors::rejection(py, building.problems.to_string(), cause))
}

struct Building<'a, 'py> {
    py: Python<'py>,
    builders: &'a [Builder],
    /// A list of records repeats its keys, and Python matches an interned keyword by its address.
    keys: BTreeMap<&'a str, Bound<'py, PyString>>,
    problems: Problems,
}

impl<'a, 'py> Building<'a, 'py> {
    fn value(&mut self, value: &'a Value, path: &Path<'_>) -> PyResult<Bound<'py, PyAny>> {
        let py = self.py;
        match value {
            Value::Null => Ok(py.None().into_bound(py)),
            Value::Bool(flag) => flag.into_bound_py_any(py),
            Value::Number(number) if !number.is_plain_integer() => number.to_float().into_bound_py_any(py),
            Value::Number(number) => match number.as_str().parse::<i64>() {
                Ok(small) => small.into_bound_py_any(py),
                Err(_) => py.get_type::<PyInt>().call1((number.as_str(),)),
            },
            Value::String(text) => text.into_bound_py_any(py),
            Value::Array(items) => {
                let list = PyList::empty(py);
                self.each(items.iter().enumerate(), |this, (at, item)| {
                    list.append(this.value(item, &Path::Index(path, at))?)
                })?;
                Ok(list.into_any())
            }
            Value::Object(members) => self.dict(members, path, |_, key| PyString::new(py, key)).map(Bound::into_any),
            Value::Marked(mark, inner) => {
                let Builder(builder, style) =
                    self.builders.get(*mark as usize).ok_or_else(|| PyIndexError::new_err(*mark))?;
                let builder = builder.bind(py);
                let built = match style.as_str() {
                    "json" => builder.call1((inner.to_json(),)),
                    "fields" => {
                        let keyword = |this: &mut Self, key| {
                            this.keys.entry(key).or_insert_with(|| PyString::intern(py, key)).clone()
                        };
                        builder.call((), Some(&self.dict(inner.members(), path, keyword)?))
                    }
                    _ => builder.call1((self.value(inner, path)?,)),
                };
                built.inspect_err(|cause| self.problems.add(path, || errors::reason(py, cause)))
            }
        }
    }

    fn dict(
        &mut self,
        members: &'a [(Key, Value)],
        path: &Path<'_>,
        key_for: impl Fn(&mut Self, &'a str) -> Bound<'py, PyString>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let dict = PyDict::new(self.py);
        self.each(members.iter(), |this, (key, member)| {
            dict.set_item(key_for(this, key), this.value(member, &Path::Key(path, key))?)
        })?;
        Ok(dict)
    }

    /// Goes on past a failure, so that all the problems are reported at once, and returns the first.
    fn each<I>(
        &mut self,
        items: impl Iterator<Item = I>,
        build: impl Fn(&mut Self, I) -> PyResult<()>,
    ) -> PyResult<()> {
        let mut outcome = Ok(());
        for item in items {
            match build(self, item) {
                Err(interrupt) if !interrupt.is_instance_of::<PyException>(self.py) => return Err(interrupt),
                built => outcome = outcome.and(built),
            }
        }
        outcome
    }
}
