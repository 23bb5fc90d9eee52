//! Anthropic's Messages API.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use thinkfn_core::Tokens;
use thinkfn_core::json::Value;

use super::{Content, Draft, Message, Outgoing, Progress};
use crate::{Attachment, Effort, Request, Stop};

/// `thinking` is left out: each model has its own rules for it, and all of them take `effort`.
#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    max_tokens: Option<u32>,
    system: &'a str,
    messages: [Message<'a>; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "super::is_false")]
    stream: bool,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Format<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format<'a> {
    schema: &'a RawValue,
}

pub(super) fn body<'a>(outgoing: &Outgoing<'a>) -> Body<'a> {
    let request = outgoing.request;
    let (effort, format) = (request.effort, request.schema.as_deref().map(|schema| Format { schema }));
    Body {
        model: outgoing.model,
        max_tokens: outgoing.max_tokens,
        system: &request.system,
        messages: [Message::user(content(request, (&request.prompt).into()))],
        output_config: (effort.is_some() || format.is_some()).then_some(OutputConfig { effort, format }),
        stream: outgoing.stream,
    }
}

pub(crate) fn content<'a>(request: &Request, prompt: Cow<'a, str>) -> Content<'a> {
    Content::of(request, prompt, "text", attach)
}

fn attach(attachment: &Attachment) -> serde_json::Value {
    let source = json!({"type": "base64", "media_type": attachment.media_type(), "data": attachment.base64()});
    json!({"type": if attachment.is_pdf() { "document" } else { "image" }, "source": source})
}

pub(super) fn event(event: &Value, draft: &mut Draft) -> Progress {
    match event["type"].as_str().unwrap_or_default() {
        "ping" => return Progress::Idle,
        "message_start" => draft.tokens = tokens(&event["message"]["usage"], draft.tokens),
        "content_block_start" => text(&event["content_block"], "text", draft),
        "content_block_delta" => text(&event["delta"], "text_delta", draft),
        "message_delta" => {
            draft.stop = stop(&event["delta"]).or(draft.stop.take());
            draft.tokens = tokens(&event["usage"], draft.tokens);
        }
        "message_stop" => return Progress::Done,
        _ => {}
    }
    Progress::Working
}

pub(super) fn whole(message: &Value, draft: &mut Draft) {
    message["content"].items().iter().for_each(|block| text(block, "text", draft));
    draft.stop = stop(message);
    draft.tokens = tokens(&message["usage"], None);
}

fn text(block: &Value, kind: &str, draft: &mut Draft) {
    if block["type"].as_str() == Some(kind) {
        draft.append(&block["text"]);
    }
}

fn stop(message: &Value) -> Option<Stop> {
    Some(match message["stop_reason"].as_str()? {
        "end_turn" | "stop_sequence" => Stop::Finished,
        "max_tokens" | "model_context_window_exceeded" => Stop::CutOff,
        "refusal" => {
            let details = &message["stop_details"];
            Stop::Refused(
                details["explanation"].as_str().or(details["category"].as_str()).unwrap_or_default().to_owned(),
            )
        }
        other => Stop::Unfinished(other.to_owned()),
    })
}

/// Counts are running totals, in which `input_tokens` is only the part that wasn't cached.
pub(crate) fn tokens(usage: &Value, so_far: Option<Tokens>) -> Option<Tokens> {
    if usage.members().is_empty() {
        return so_far;
    }
    let before = so_far.unwrap_or_default();
    let uncached = before.input.saturating_sub(before.cache_read.saturating_add(before.cache_write));
    let latest = |name: &str, before| usage[name].as_u64().unwrap_or(before);
    let cache_read = latest("cache_read_input_tokens", before.cache_read);
    let cache_write = latest("cache_creation_input_tokens", before.cache_write);
    let input = latest("input_tokens", uncached).saturating_add(cache_read).saturating_add(cache_write);
    Some(Tokens { input, cache_read, cache_write, output: latest("output_tokens", before.output) })
}
