//! Spans with the names that OpenTelemetry gives to what generative models do.

use serde_json::json;
use thinkfn_backends::Question;
#[cfg(feature = "agents")]
use thinkfn_core::agent::{Action, Outcome};
use thinkfn_core::json::Value;
use tracing::field::Empty;
use tracing::{Span, info_span};

use crate::settings::Route;
use crate::{Error, Usage};

/// OpenTelemetry's own switch for prompts and replies, which are left out by default.
const CONTENT_VARIABLE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/// A span that has the fields of a model's work, besides those given.
macro_rules! model_span {
    ($parent:expr, $operation:literal, $question:expr, $($fields:tt)*) => {
        info_span!(
            target: "thinkfn", parent: $parent, $operation, $($fields)*,
            gen_ai.operation.name = $operation, code.function.name = $question.name.as_deref(),
            gen_ai.provider.name = Empty, gen_ai.request.model = Empty, gen_ai.response.model = Empty,
            gen_ai.usage.input_tokens = Empty, gen_ai.usage.output_tokens = Empty, thinkfn.usd = Empty,
            gen_ai.system_instructions = Empty, gen_ai.input.messages = Empty, gen_ai.output.messages = Empty,
            otel.status_code = Empty, "error.type" = Empty,
        )
    };
}

/// A call, or one turn of a run.
pub(super) fn chat(question: &Question, run: Option<&Span>) -> Span {
    let parent = || run.map_or_else(|| Span::current().id(), Span::id);
    model_span!(parent(), "chat", question, otel.kind = "client", otel.name = Empty)
}

#[cfg(feature = "agents")]
pub(super) fn run(agent: &str, question: &Question) -> Span {
    let name = || format!("invoke_agent {agent}");
    model_span!(
        Span::current().id(),
        "invoke_agent",
        question,
        otel.name = name(),
        gen_ai.agent.name = agent,
        gen_ai.conversation.id = Empty
    )
}

#[cfg(feature = "agents")]
pub(super) fn tool(run: &Span, action: &Action) -> Span {
    let span = info_span!(
        target: "thinkfn", parent: run, "execute_tool", otel.name = format!("execute_tool {}", action.tool),
        gen_ai.operation.name = "execute_tool", gen_ai.tool.name = action.tool,
        gen_ai.tool.call.arguments = Empty, gen_ai.tool.call.result = Empty, otel.status_code = Empty, "error.type" = Empty,
    );
    content(&span, || _ = span.record("gen_ai.tool.call.arguments", action.arguments.to_json()));
    span
}

#[cfg(feature = "agents")]
pub(super) fn tool_ended(span: &Span, outcome: Result<&Outcome, &Error>) {
    match outcome {
        Ok(outcome) if outcome.is_denied => failed(span, "Denied"),
        Ok(outcome) if outcome.is_error => failed(span, "Tool"),
        Ok(_) => {}
        Err(error) => failed(span, &format!("{:?}", error.kind())),
    }
    content(span, || _ = span.record("gen_ai.tool.call.result", outcome.ok().map(|outcome| &outcome.text)));
}

pub(super) fn provider(route: &Route) -> &str {
    match &*route.name {
        "openai-chat" => "openai",
        "gemini" => "gcp.gemini",
        name => name,
    }
}

pub(super) fn route(span: &Span, route: &Route) {
    if !span.is_disabled() {
        span.record("gen_ai.provider.name", provider(route)).record("gen_ai.request.model", route.model.as_deref());
        span.record("otel.name", route.model.as_ref().map(|model| format!("chat {model}")));
    }
}

/// Does `record` only if prompts and replies are wanted.
pub(super) fn content(span: &Span, record: impl FnOnce()) {
    if !span.is_disabled()
        && std::env::var(CONTENT_VARIABLE)
            .is_ok_and(|wanted| ["true", "span_only", "span_and_event"].contains(&&*wanted.to_lowercase()))
    {
        record();
    }
}

pub(super) fn question(span: &Span, question: &Question) {
    span.record("gen_ai.system_instructions", json!([{"type": "text", "content": *question.instructions}]).to_string());
    let inputs = Value::object(question.inputs.clone()).to_json();
    span.record(
        "gen_ai.input.messages",
        json!([{"role": "user", "parts": [{"type": "text", "content": inputs}]}]).to_string(),
    );
}

/// An error's message may quote a reply, so only its kind is told.
pub(super) fn used(span: &Span, error: Option<&Error>, usage: Usage) {
    if !span.is_disabled() {
        span.record("gen_ai.usage.input_tokens", usage.tokens.input.cast_signed());
        span.record("gen_ai.usage.output_tokens", usage.tokens.output.cast_signed()).record("thinkfn.usd", usage.usd);
        error.iter().for_each(|error| failed(span, &format!("{:?}", error.kind())));
    }
}

pub(super) fn end(span: &Span, outcome: Result<&Value, &Error>, usage: Usage) {
    used(span, outcome.err(), usage);
    let message = |value: &Value| json!([{"role": "assistant", "parts": [{"type": "text", "content": value.to_text()}], "finish_reason": "stop"}]);
    content(span, || _ = span.record("gen_ai.output.messages", outcome.ok().map(|value| message(value).to_string())));
}

fn failed(span: &Span, kind: &str) {
    span.record("otel.status_code", "error").record("error.type", kind);
}
