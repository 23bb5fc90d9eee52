//! The events and the span of one call.

use std::time::Instant;

use thinkfn_backends::Question;
use thinkfn_core::json::Value;
use tracing::Span;

use super::{Thread, spans};
use crate::settings::Route;
use crate::{Error, ErrorKind, Source, Usage};

/// Dropped unfinished, it reports the call as cancelled.
pub(crate) struct CallWatch<'a> {
    question: &'a Question,
    thread: Option<Thread>,
    span: Span,
    began: Instant,
    is_started: bool,
    attempts: u32,
    /// These two are for a call that is cancelled: the reply that it waits for, and what it has used.
    waiting: Option<(Route, Instant)>,
    usage: Usage,
    is_ended: bool,
}

impl<'a> CallWatch<'a> {
    pub(crate) fn new(question: &'a Question) -> Self {
        let (thread, span) = (Thread::new(), spans::chat(question, None));
        spans::content(&span, || spans::question(&span, question));
        Self {
            question,
            thread,
            span,
            began: Instant::now(),
            is_started: false,
            attempts: 0,
            waiting: None,
            usage: Usage::default(),
            is_ended: false,
        }
    }

    /// The call starts, for those who watch, once it is known whom it asks.
    pub(crate) fn asks(&mut self, route: Option<&Route>) {
        route.iter().for_each(|route| spans::route(&self.span, route));
        if let Some(thread) = self.thread.as_ref().filter(|_| !std::mem::replace(&mut self.is_started, true)) {
            let line = thread.line("call.start").with("function", self.question.name.as_deref());
            let line = line
                .with("backend", route.map(|route| &*route.name))
                .with("model", route.and_then(|route| route.model.as_ref()));
            line.inputs(&self.question.inputs).send_soon();
        }
    }

    /// A model is being asked, after this much has been used.
    pub(crate) fn attempts(&mut self, route: &Route, usage: Usage) {
        (self.attempts, self.usage) = (self.attempts + 1, usage);
        self.waiting = self.thread.as_ref().map(|_| (route.clone(), Instant::now()));
    }

    /// It has replied, or has failed to, at this time.
    pub(crate) fn attempted(&mut self, ended: Instant, reply: Option<&str>, problem: Option<&Error>) {
        if let Some((thread, (route, began))) = self.thread.as_ref().zip(self.waiting.take()) {
            let took = ended.duration_since(began);
            let line = thread
                .line("call.attempt")
                .with("n", self.attempts)
                .seconds("seconds", took)
                .with("ok", problem.is_none());
            let line = line.with("backend", &*route.name).with("model", &route.model);
            line.reason("problem", problem.map(Error::message)).preview("reply", reply).send_soon();
        }
    }

    pub(crate) fn end(&mut self, outcome: Result<&Value, &Error>, source: Source, model: Option<&str>, usage: Usage) {
        self.asks(None);
        self.attempted(Instant::now(), None, outcome.err());
        self.is_ended = true;
        spans::end(&self.span, outcome, usage);
        self.span.record("gen_ai.response.model", model);
        if let Some(thread) = &self.thread {
            let line =
                thread.line("call.end").with("function", self.question.name.as_deref()).with("ok", outcome.is_ok());
            let line = line
                .with("cached", source != Source::Model)
                .with("replayed", matches!(source, Source::Journal | Source::Recording));
            let line = line.with("attempts", self.attempts).seconds("seconds", self.began.elapsed()).usage(usage);
            line.value("value", outcome.ok()).reason("error", outcome.err().map(Error::message)).send();
        }
    }
}

impl Drop for CallWatch<'_> {
    fn drop(&mut self) {
        if !self.is_ended {
            self.end(Err(&Error::new(ErrorKind::Cancelled, "the call was cancelled")), Source::Model, None, self.usage);
        }
    }
}
