//! The events and the spans of one run of an agent.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use thinkfn_backends::{Question, locked};
use thinkfn_core::agent::{Action, Step};
use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_workspace::Acted;
use tracing::{Instrument, Span};

use super::{Thread, spans};
use crate::agent::{Report, target_of};
use crate::settings::Route;
use crate::{Error, Result, Usage};

pub(crate) struct RunWatch {
    thread: Option<Thread>,
    span: Span,
    /// The tools that have finished and whose steps are yet to be told of, with their times.
    timings: Mutex<Vec<(String, Duration)>>,
}

impl RunWatch {
    pub(crate) fn new(agent: &str, question: &Question) -> Self {
        let span = spans::run(agent, question);
        spans::content(&span, || spans::question(&span, question));
        Self { thread: Thread::new(), span, timings: Mutex::default() }
    }

    pub(crate) fn start(&self, agent: &str, question: &Question, report: &Report, is_replayed: bool) {
        self.span.record("gen_ai.conversation.id", &report.id);
        if let Some(thread) = &self.thread {
            let line = thread.line("agent.start").with("agent", agent).with("task", &report.task);
            let line = line
                .preview("returns", Some(question.shape.description()))
                .with("session", report.session.to_string_lossy());
            line.with("replayed", is_replayed).inputs(&question.inputs).send();
        }
    }

    /// Returns what is to be told how the model's turn went.
    pub(crate) fn asks<'a>(
        &'a self,
        question: &Question,
        step: u32,
        route: &Route,
    ) -> impl FnOnce(Option<&Error>, Usage) + use<'a> {
        let (span, began, route) = (spans::chat(question, Some(&self.span)), Instant::now(), route.clone());
        spans::route(&span, &route);
        self.span.record("gen_ai.provider.name", spans::provider(&route));
        move |error, usage| {
            spans::used(&span, error, usage);
            if let Some(thread) = &self.thread {
                let line = thread.line("agent.reply").with("n", step).seconds("seconds", began.elapsed());
                line.with("backend", &*route.name).with("model", &route.model).usage(usage).send_soon();
            }
        }
    }

    pub(crate) async fn tool(
        &self,
        step: u32,
        action: &Action,
        work: impl Future<Output = Result<Acted>>,
    ) -> Result<Acted> {
        let (span, began) = (spans::tool(&self.span, action), Instant::now());
        if let Some(thread) = &self.thread {
            thread
                .line("agent.tool")
                .with("n", step)
                .with("tool", &action.tool)
                .preview("target", target_of(&action.arguments))
                .send_soon();
        }
        let acted = work.instrument(span.clone()).await;
        spans::tool_ended(&span, acted.as_ref().map(|acted| &acted.outcome));
        locked(&self.timings).extend(self.thread.as_ref().map(|_| (action.tool.clone(), began.elapsed())));
        acted
    }

    pub(crate) fn step(&self, Step { reply, call, outcome }: &Step) {
        let Some(thread) = &self.thread else { return };
        let (tool, mut timings) = (call.as_ref().ok().map(|call| &call.name), locked(&self.timings));
        let took = timings.iter().position(|(own, _)| Some(own) == tool).map(|position| timings.remove(position).1);
        let arguments = call.as_ref().ok().and_then(|call| json::parse(&call.arguments, Syntax::Lenient).ok());
        let line = thread
            .line("agent.step")
            .with("n", reply)
            .with("tool", tool)
            .preview("target", arguments.as_ref().and_then(target_of));
        line.preview("result", Some(&outcome.text))
            .seconds("seconds", took.unwrap_or_default())
            .with("denied", outcome.is_denied)
            .send();
    }

    /// `spent` leaves out what an earlier process paid for.
    pub(crate) fn end(&self, outcome: Result<&Value, &Error>, report: &Report, spent: Usage) {
        spans::end(&self.span, outcome, spent);
        if let Some(thread) = &self.thread {
            let line = thread
                .line("agent.end")
                .with("ok", outcome.is_ok())
                .with("steps", report.steps)
                .with("seconds", report.seconds);
            let line = line.with("files_changed", &report.files_changed).usage(spent);
            line.value("value", outcome.ok()).reason("error", outcome.err().map(Error::message)).send();
        }
    }
}
