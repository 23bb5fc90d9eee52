//! Anthropic's Messages API.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use thinkfn_core::Tokens;
use thinkfn_core::agent::{self, ToolResult};
use thinkfn_core::json::Value;

use super::{Content, Draft, Message, Outgoing, Progress};
use crate::{Attachment, Effort, Request, Stop};

/// `thinking` is left out: each model has its own rules for it, and all of them take `effort`. `temperature` is refused.
#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    max_tokens: Option<u32>,
    system: Content<'a>,
    messages: Vec<Message<'a, Blocks<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    /// Here it marks the end of the conversation, so that each step reads the one before from the cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    #[serde(skip_serializing_if = "super::is_false")]
    stream: bool,
}

#[derive(Serialize)]
struct Blocks<'a> {
    role: &'a str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    ToolResult {
        tool_use_id: &'a str,
        content: &'a str,
        is_error: bool,
    },
    Text {
        text: Cow<'a, str>,
    },
    #[serde(untagged)]
    Raw(&'a RawValue),
    #[serde(untagged)]
    Part(serde_json::Value),
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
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

pub(super) fn body<'a>(outgoing: &'a Outgoing<'a>) -> Body<'a> {
    let request = outgoing.request;
    // Anthropic's scale starts at `low`.
    let effort = request
        .effort
        .map(|effort| if matches!(effort, Effort::None | Effort::Minimal) { Effort::Low } else { effort });
    let format = request.schema.as_deref().map(|schema| Format { schema });
    let cache_control = request.chat.as_ref().map(|_| json!({"type": "ephemeral"}));
    let tool =
        |tool: &'a agent::Tool| Tool { name: &tool.name, description: &tool.description, input_schema: &tool.schema };
    Body {
        model: outgoing.model,
        max_tokens: outgoing.max_tokens,
        system: match &cache_control {
            Some(mark) => Content::Parts(vec![json!({"type": "text", "text": request.system, "cache_control": mark})]),
            None => Content::Text((&request.system).into()),
        },
        messages: match &request.chat {
            Some(chat) => chat.messages.iter().map(|said| message(request, said)).collect(),
            None => vec![Message::user(content(request, (&request.prompt).into()))],
        },
        tools: outgoing.tools().iter().map(tool).collect(),
        cache_control,
        output_config: (effort.is_some() || format.is_some()).then_some(OutputConfig { effort, format }),
        stream: outgoing.stream,
    }
}

fn message<'a>(request: &Request, message: &'a agent::Message) -> Message<'a, Blocks<'a>> {
    match message {
        agent::Message::Model(turn) if turn.raw.is_empty() => Message::text("assistant", &turn.text),
        agent::Message::Model(turn) => Message::Own(Blocks {
            role: "assistant",
            content: turn.raw.iter().map(|block| Block::Raw(block)).collect(),
        }),
        agent::Message::Ours { results, text } => {
            let results = results.iter().map(|ToolResult { id, outcome, .. }| Block::ToolResult {
                tool_use_id: id,
                content: &outcome.text,
                is_error: outcome.is_error,
            });
            let said = match content(request, text.into()) {
                _ if text.is_empty() => Vec::new(),
                Content::Text(text) => vec![Block::Text { text }],
                Content::Parts(parts) => parts.into_iter().map(Block::Part).collect(),
            };
            Message::Own(Blocks { role: "user", content: results.chain(said).collect() })
        }
    }
}

pub(crate) fn content<'a>(request: &Request, prompt: Cow<'a, str>) -> Content<'a> {
    Content::of(request, prompt, "text", attach)
}

fn attach(attachment: &Attachment) -> serde_json::Value {
    let source = json!({"type": "base64", "media_type": attachment.media_type(), "data": attachment.base64()});
    json!({"type": if attachment.is_pdf() { "document" } else { "image" }, "source": source})
}

pub(super) fn only_text(event: &str) -> Option<Cow<'_, str>> {
    #[derive(serde::Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        delta: Delta<'a>,
    }
    #[derive(serde::Deserialize)]
    struct Delta<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        text: Cow<'a, str>,
    }
    let Event { r#type, delta } = event.contains("text_delta").then(|| serde_json::from_str(event).ok())??;
    ((r#type, delta.r#type) == ("content_block_delta", "text_delta")).then_some(delta.text)
}

pub(super) fn event(event: &Value, draft: &mut Draft) -> Progress {
    match event["type"].as_str().unwrap_or_default() {
        "ping" => return Progress::Idle,
        "message_start" => draft.tokens = tokens(&event["message"]["usage"], draft.tokens),
        "content_block_start" => block(&event["content_block"], draft),
        "content_block_delta" => {
            text(&event["delta"], "text_delta", draft);
            draft.turn.iter_mut().for_each(|turn| turn.extend_block(&event["delta"]));
        }
        "message_delta" => {
            draft.stop = stop(&event["delta"], draft).or(draft.stop.take());
            draft.tokens = tokens(&event["usage"], draft.tokens);
        }
        "message_stop" => return Progress::Done,
        _ => {}
    }
    Progress::Working
}

pub(super) fn whole(message: &Value, draft: &mut Draft) {
    message["content"].items().iter().for_each(|content| block(content, draft));
    draft.stop = stop(message, draft);
    draft.tokens = tokens(&message["usage"], None);
}

fn block(block: &Value, draft: &mut Draft) {
    text(block, "text", draft);
    draft.turn.iter_mut().for_each(|turn| turn.add(block));
}

fn text(block: &Value, kind: &str, draft: &mut Draft) {
    if block["type"].as_str() == Some(kind) {
        draft.append(&block["text"]);
    }
}

fn stop(message: &Value, draft: &Draft) -> Option<Stop> {
    Some(match message["stop_reason"].as_str()? {
        "end_turn" | "stop_sequence" => Stop::Finished,
        "tool_use" if draft.turn.is_some() => Stop::Finished,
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
