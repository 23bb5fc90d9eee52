//! Chat Completions, as OpenAI and the servers that imitate it speak it. Only fields that are set are sent, since some
//! of them refuse any that they don't know.

use std::borrow::Cow;
use std::sync::LazyLock;

use fancy_regex::Regex;
use serde::Serialize;
use serde_json::json;
use thinkfn_core::json::{Key, Value};
use thinkfn_core::{Dialect, Result, agent};

use super::{Content, Draft, Function, Message, NamedSchema, Outgoing, Progress, openai_tokens};
use crate::http::fault_in;
use crate::{Attachment, Effort, Stop};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    messages: Vec<Message<'a, ToolMessage<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<Format<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u32>,
    #[serde(skip_serializing_if = "super::is_false")]
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct Format<'a> {
    json_schema: NamedSchema<'a>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename = "tool")]
struct ToolMessage<'a> {
    tool_call_id: &'a str,
    content: Cow<'a, str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

pub(super) fn body<'a>(outgoing: &'a Outgoing<'a>) -> Body<'a> {
    let request = outgoing.request;
    // OpenAI's own models refuse `max_tokens`, and Ollama ignores its successor.
    let is_openai_model = outgoing.provider.dialect == Dialect::OpenAi && is_hosted_by_openai(outgoing.model);
    let as_text = |text: &'a str| if is_openai_model { Cow::from(text) } else { without_control_tokens(text) };
    let user = |text: &'a str| Message::user(Content::of(request, as_text(text), "text", attach));
    let mut messages = vec![Message::Plain { role: "system", content: Content::Text(as_text(&request.system)) }];
    messages.extend(request.chat.is_none().then(|| user(&request.prompt)));
    for message in request.chat.iter().flat_map(|chat| &chat.messages) {
        match &**message {
            agent::Message::Model(turn) => {
                messages.push(
                    turn.raw.first().map_or_else(|| Message::text("assistant", &turn.text), |raw| Message::Raw(raw)),
                );
            }
            agent::Message::Ours { results, text } => {
                let results = results
                    .iter()
                    .map(|result| ToolMessage { tool_call_id: &result.id, content: as_text(&result.outcome.text) });
                messages.extend(results.map(Message::Own).chain((!text.is_empty()).then(|| user(text))));
            }
        }
    }
    Body {
        model: outgoing.model,
        messages,
        tools: outgoing.functions().map(|function| Tool { function }).collect(),
        response_format: outgoing.named_schema().map(|json_schema| Format { json_schema }),
        reasoning_effort: request.effort,
        temperature: request.temperature,
        max_tokens: outgoing.max_tokens.filter(|_| !is_openai_model),
        max_completion_tokens: outgoing.max_tokens.filter(|_| is_openai_model),
        stream: outgoing.stream,
        stream_options: outgoing.stream.then_some(StreamOptions { include_usage: true }),
    }
}

fn is_hosted_by_openai(model: &str) -> bool {
    let is_o_series = matches!(model.as_bytes(), [b'o', b'1'..=b'9', ..]);
    is_o_series
        || (["gpt-", "chatgpt-", "ft:"].iter().any(|start| model.starts_with(start)) && !model.starts_with("gpt-oss"))
}

fn attach(attachment: &Attachment) -> serde_json::Value {
    match attachment.is_pdf() {
        true => json!({"type": "file", "file": {"filename": attachment.name(), "file_data": attachment.data_url()}}),
        false => json!({"type": "image_url", "image_url": {"url": attachment.data_url()}}),
    }
}

/// Servers for open models look for control tokens such as `<|im_end|>` after filling in the chat template, so an
/// input could end our turn and write the next. A zero-width space after the first character leaves them as text.
fn without_control_tokens(prompt: &str) -> Cow<'_, str> {
    const CONTROL_TOKEN: &str =
        r"([<\[])([|｜][^\s<>]{1,40}>|[a-z_]{1,20}\|>|(?:start|end)_of_turn>|/?(?:INST|SYSTEM_PROMPT)\])";
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(CONTROL_TOKEN).ok());
    // Compiling the pattern costs more than a whole call does, and few prompts need it.
    let may_hold_one = ["|", "｜", "_of_turn>", "INST]", "_PROMPT]"].iter().any(|clue| prompt.contains(clue));
    let pattern = if may_hold_one { PATTERN.as_ref() } else { None };
    pattern.map_or(Cow::Borrowed(prompt), |pattern| pattern.replace_all(prompt, "${1}\u{200b}${2}"))
}

/// Adds a chunk, whose text is under `delta`, or a whole completion, whose text is under `message`.
pub(super) fn part(body: &Value, under: &str, draft: &mut Draft) -> Result<Progress> {
    draft.tokens =
        openai_tokens(&body["usage"], ["prompt_tokens", "prompt_tokens_details", "completion_tokens"]).or(draft.tokens);
    // OpenRouter says what it charged.
    draft.usd = body["usage"]["cost"].as_number().map(|cost| cost.to_float()).or(draft.usd);
    let Some(choice) = body["choices"].items().first() else { return Ok(Progress::Idle) };
    let message = &choice[under];
    draft.append(&message["content"]);
    // Some servers give the content as a list of parts.
    message["content"]
        .items()
        .iter()
        .filter(|part| part["type"].as_str() == Some("text"))
        .for_each(|part| draft.append(&part["text"]));
    draft.turn.iter_mut().for_each(|turn| turn.extend_message(message));
    draft.refusal.push_str(message["refusal"].as_str().unwrap_or_default());
    draft.stop = match choice["finish_reason"].as_str().unwrap_or_default() {
        "" => draft.stop.take(),
        "stop" | "eos" | "end_turn" => Some(Stop::Finished),
        "tool_calls" | "function_call" if draft.turn.is_some() => Some(Stop::Finished),
        "length" => Some(Stop::CutOff),
        "content_filter" => Some(Stop::Refused("the provider's content filter stopped it".to_owned())),
        "error" => return Err(fault_in(choice)),
        other => Some(Stop::Unfinished(other.to_owned())),
    };
    let says_something =
        |(name, value): &(Key, Value)| name != "role" && *value != Value::Null && value.as_str() != Some("");
    Ok(if message.members().iter().any(says_something) { Progress::Working } else { Progress::Idle })
}
