//! A run's events. Each goes to its session file, as a line of JSON, and to whoever is watching.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;
use thinkfn_backends::locked;
use thinkfn_core::agent::Step;
use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_core::text::abridge;

use super::Report;
use crate::trace::as_line;

/// Fields and events are only ever added.
pub(super) const FORMAT_VERSION: usize = 1;
const MAX_RESULT_BYTES: usize = 4000;

type Listener = Box<dyn Fn(&Value) + Send + Sync>;

/// A view of a run, which outlasts it: a front end that drops the run's future still has its report.
#[derive(Clone, Default)]
pub struct Watch(Arc<Shared>);

#[derive(Default)]
struct Shared {
    report: Mutex<Report>,
    session: Mutex<Option<File>>,
    listener: Option<Listener>,
}

impl Watch {
    /// One that tells `listener` of each event, on whichever thread it happens.
    pub fn telling(listener: impl Fn(&Value) + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { listener: Some(Box::new(listener)), ..Shared::default() }))
    }

    /// What the run has done; none until it has started.
    pub fn report(&self) -> Option<Report> {
        Some(self.edit().clone()).filter(|report| !report.id.is_empty())
    }

    pub(super) fn edit(&self) -> MutexGuard<'_, Report> {
        locked(&self.0.report)
    }

    pub(super) fn write_to(&self, session: Option<File>) {
        *locked(&self.0.session) = session;
    }

    pub(super) fn emit<'a>(&self, event: &str, fields: impl IntoIterator<Item = (&'a str, Value)>) {
        let time = Value::String(format!("{:.3}", jiff::Timestamp::now()));
        let line = Value::object([("time", time), ("event", event.into())].into_iter().chain(fields));
        if let Some(session) = &mut *locked(&self.0.session) {
            // The record is for people. A full disk fails the run where something would be lost.
            let _ = session.write_all(as_line(line.to_json()).as_bytes());
        }
        self.0.listener.iter().for_each(|listener| listener(&line));
    }

    pub(super) fn emit_step(&self, Step { reply, call, outcome }: Step) {
        let did = match call {
            Ok(call) => {
                let arguments = json::parse(&call.arguments, Syntax::Lenient).unwrap_or(Value::String(call.arguments));
                vec![("tool", Value::String(call.name)), ("args", arguments)]
            }
            Err(text) => vec![("reply", Value::String(text))],
        };
        let result = ("result", Value::from(&*abridge(&outcome.text, MAX_RESULT_BYTES)));
        let denied = outcome.is_denied.then_some(("denied", Value::Bool(true)));
        self.emit("step", [("n", (reply as usize).into())].into_iter().chain(did).chain([result]).chain(denied));
    }
}

/// What a tool was used on, given its arguments.
pub fn target_of(arguments: &Value) -> Option<&str> {
    ["command", "pattern", "path", "note"].iter().find_map(|name| arguments[name].as_str())
}

pub(super) fn as_value(value: &impl Serialize) -> Value {
    json::parse(&serde_json::to_string(value).unwrap_or_default(), Syntax::Strict).unwrap_or(Value::Null)
}
