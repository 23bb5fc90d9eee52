//! What happened in one call, and its line in the trace.

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use serde::Serialize;
use thinkfn_backends::{Question, Reply};
use thinkfn_core::json::Value;

use crate::settings::{Resolved, Route};
use crate::{Answer, Error, ErrorKind, Rejected, Result, Source, Usage, unix};

const FORMAT_VERSION: u32 = 1;
const REDACTED: &str = "[redacted]";

/// Dropped unfinished, it traces the call as cancelled.
pub(crate) struct Account<'a> {
    settings: &'a Resolved<'a>,
    question: &'a Question,
    began: Instant,
    backend: Option<std::sync::Arc<str>>,
    model: Option<String>,
    pub(crate) rejected: Vec<Rejected>,
    accepted: Option<Reply>,
    pub(crate) source: Source,
    /// An agent's replies.
    pub(crate) turns: Vec<String>,
    pub(crate) usage: Usage,
    is_finished: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    format: u32,
    time: String,
    function: Option<&'a str>,
    backend: Option<&'a str>,
    model: Option<&'a str>,
    system: Option<&'a str>,
    instructions: &'a str,
    #[serde(serialize_with = "as_object")]
    inputs: Vec<(&'a str, &'a Value)>,
    returns: &'a str,
    answers: Vec<&'a str>,
    problems: Vec<&'a str>,
    attempts: usize,
    cached: bool,
    replayed: bool,
    ok: bool,
    value: Option<&'a Value>,
    error: Option<&'a str>,
    seconds: f64,
    #[serde(flatten)]
    usage: Usage,
}

impl<'a> Line<'a> {
    /// Instructions go too, since a program may have built them from its data, and an error may quote a reply.
    fn redact(&mut self, no_value: &'a Value, kind_of_error: Option<&'a str>) {
        let texts = self.answers.iter_mut().chain(&mut self.problems).chain(&mut self.system);
        texts.chain([&mut self.instructions, &mut self.returns]).for_each(|text| *text = REDACTED);
        self.inputs.iter_mut().map(|(_, value)| value).chain(&mut self.value).for_each(|value| *value = no_value);
        self.error = kind_of_error;
    }
}

fn as_object<S: serde::Serializer>(members: &[(&str, &Value)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(members.iter().copied())
}

impl<'a> Account<'a> {
    pub(crate) fn new(settings: &'a Resolved<'a>, question: &'a Question) -> Self {
        Self {
            settings,
            question,
            began: Instant::now(),
            backend: None,
            model: None,
            rejected: Vec::new(),
            accepted: None,
            source: Source::Model,
            turns: Vec::new(),
            usage: Usage::default(),
            is_finished: false,
        }
    }

    pub(crate) fn asks(&mut self, route: &Route) {
        (self.backend, self.model) = (Some(route.name.clone()), route.model.clone());
    }

    pub(crate) fn accepted(&mut self, reply: Reply) {
        self.model = reply.model.clone().or(self.model.take());
        self.accepted = Some(reply);
    }

    pub(crate) fn recalled(&mut self, source: Source, model: Option<String>) {
        (self.source, self.model) = (source, model);
    }

    pub(crate) fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }

    pub(crate) fn finish<T>(&mut self, outcome: Result<(T, Value)>) -> Result<Answer<T>> {
        self.trace(outcome.as_ref().map(|(_, value)| value));
        let rejected = std::mem::take(&mut self.rejected);
        let probabilities = self.accepted.take().map(|reply| reply.probabilities).unwrap_or_default();
        match outcome {
            Ok((value, _)) => Ok(Answer {
                value,
                model: self.model.take(),
                source: self.source,
                probabilities,
                rejected,
                usage: self.usage,
            }),
            Err(error) => Err(error.with_history(rejected, self.usage)),
        }
    }

    fn trace(&mut self, outcome: Result<&Value, &Error>) {
        self.is_finished = true;
        let Some(path) = self.settings.path(|settings| &settings.trace) else { return };
        let replies =
            self.rejected.iter().map(|rejected| &rejected.reply).chain(self.accepted.as_ref().map(|reply| &reply.text));
        let answers: Vec<_> =
            self.turns.iter().chain(replies.filter(|_| self.turns.is_empty())).map(String::as_str).collect();
        let (no_value, kind_of_error) = (REDACTED.into(), outcome.err().map(|error| format!("{:?}", error.kind())));
        let mut line = Line {
            format: FORMAT_VERSION,
            time: format!("{:.3}", jiff::Timestamp::now()),
            function: self.question.name.as_deref(),
            backend: self.backend.as_deref(),
            model: self.model.as_deref(),
            system: self.settings.opening(),
            instructions: &self.question.instructions,
            inputs: self.question.inputs.iter().map(|(name, value)| (&**name, value)).collect(),
            returns: self.question.shape.description(),
            attempts: answers.len(),
            cached: self.source != Source::Model,
            replayed: matches!(self.source, Source::Journal | Source::Recording),
            answers,
            problems: self.rejected.iter().map(|rejected| &*rejected.reason).collect(),
            ok: outcome.is_ok(),
            value: outcome.ok(),
            error: outcome.err().map(Error::message),
            seconds: self.began.elapsed().as_micros() as f64 / 1e6,
            usage: self.usage,
        };
        if self.settings.get(|settings| &settings.redact_trace) == Some(&true) {
            line.redact(&no_value, kind_of_error.as_deref());
        }
        if let Err(error) = append(path, &line) {
            self.settings.client.warn(&format!("couldn't write the trace {}", path.display()), &error);
        }
    }
}

impl Drop for Account<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            self.trace(Err(&Error::new(ErrorKind::Cancelled, "the call was cancelled")));
        }
    }
}

/// One write, so that lines from several processes don't mix.
fn append(path: &Path, line: &Line<'_>) -> io::Result<()> {
    unix::private_file()
        .append(true)
        .create(true)
        .open(path)?
        .write_all(as_line(serde_json::to_string(line)?).as_bytes())
}

pub(crate) fn as_line(mut text: String) -> String {
    if !text.is_ascii() {
        // Python's `splitlines`, among others, ends a line at each of these.
        text = text.replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    }
    text + "\n"
}
