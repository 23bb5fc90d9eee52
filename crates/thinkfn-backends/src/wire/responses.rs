//! OpenAI's Responses API.

use serde::Serialize;
use serde_json::json;
use thinkfn_core::json::Value;
use thinkfn_core::text::{hex, sha256};
use thinkfn_core::{Result, agent};

use super::{Content, Draft, Function, Message, NamedSchema, Outgoing, Progress, openai_tokens};
use crate::http::fault_in;
use crate::{Attachment, Effort, Stop};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    /// The system prompt is a message: the newest models put `instructions` last, and never cache it.
    input: Vec<Message<'a, Item<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    /// Sends the steps of one agent to the machine that has their prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt_cache_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    /// Unless told not to, OpenAI keeps every request for a month.
    store: bool,
    #[serde(skip_serializing_if = "super::is_false")]
    stream: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    FunctionCallOutput { call_id: &'a str, output: &'a str },
    Message { role: &'a str, content: serde_json::Value },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    function: Function<'a>,
    strict: bool,
}

#[derive(Serialize)]
struct Text<'a> {
    format: Format<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Format<'a> {
    JsonSchema(NamedSchema<'a>),
}

#[derive(Serialize)]
struct Reasoning {
    effort: Effort,
}

pub(super) fn body<'a>(outgoing: &'a Outgoing<'a>) -> Body<'a> {
    let request = outgoing.request;
    let user = |text: &'a str| Message::user(Content::of(request, text.into(), "input_text", attach));
    let mut input = vec![Message::text("developer", &request.system)];
    input.extend(request.chat.is_none().then(|| user(&request.prompt)));
    for message in request.chat.iter().flat_map(|chat| &chat.messages) {
        match &**message {
            agent::Message::Model(turn) if turn.raw.is_empty() => {
                let content = json!([{"type": "output_text", "text": turn.text}]);
                input.push(Message::Own(Item::Message { role: "assistant", content }));
            }
            agent::Message::Model(turn) => input.extend(turn.raw.iter().map(|item| Message::Raw(item))),
            agent::Message::Ours { results, text } => {
                let outputs = results
                    .iter()
                    .map(|result| Item::FunctionCallOutput { call_id: &result.id, output: &result.outcome.text });
                input.extend(outputs.map(Message::Own).chain((!text.is_empty()).then(|| user(text))));
            }
        }
    }
    Body {
        model: outgoing.model,
        input,
        tools: outgoing.functions().map(|function| Tool { function, strict: false }).collect(),
        prompt_cache_key: request.chat.as_ref().map(|_| hex(&sha256(request.system.as_bytes())[..16])),
        text: outgoing.named_schema().map(|schema| Text { format: Format::JsonSchema(schema) }),
        reasoning: request.effort.map(|effort| Reasoning { effort }),
        temperature: request.temperature,
        max_output_tokens: outgoing.max_tokens,
        store: false,
        stream: outgoing.stream,
    }
}

fn attach(attachment: &Attachment) -> serde_json::Value {
    match attachment.is_pdf() {
        true => json!({"type": "input_file", "filename": attachment.name(), "file_data": attachment.data_url()}),
        false => json!({"type": "input_image", "image_url": attachment.data_url(), "detail": "auto"}),
    }
}

pub(super) fn event(event: &Value, draft: &mut Draft) -> Result<Progress> {
    match event["type"].as_str().unwrap_or_default() {
        "keepalive" | "ping" => return Ok(Progress::Idle),
        // The answer is the last message that isn't commentary, and never several joined.
        "response.output_item.added" if event["item"]["type"].as_str() == Some("message") => draft.text.clear(),
        "response.output_text.delta" => draft.append(&event["delta"]),
        "response.output_item.done" => item(&event["item"], draft),
        "response.completed" | "response.incomplete" | "response.failed" => {
            whole(&event["response"], draft)?;
            return Ok(Progress::Done);
        }
        _ => {}
    }
    Ok(Progress::Working)
}

pub(super) fn whole(response: &Value, draft: &mut Draft) -> Result<()> {
    // The list at the end repeats the stream's items, where a server gives it.
    if let (Some(turn), [_, ..]) = (&mut draft.turn, response["output"].items()) {
        *turn = Default::default();
    }
    response["output"].items().iter().for_each(|output| item(output, draft));
    draft.tokens = openai_tokens(&response["usage"], ["input_tokens", "input_tokens_details", "output_tokens"]);
    draft.stop = match (response["status"].as_str(), response["incomplete_details"]["reason"].as_str()) {
        (Some("failed"), _) => return Err(fault_in(response)),
        (Some("completed"), _) => Some(Stop::Finished),
        (_, Some("max_output_tokens")) => Some(Stop::CutOff),
        (_, Some("content_filter")) => Some(Stop::Refused("the provider's content filter stopped it".to_owned())),
        (status, reason) => reason.or(status).map(|reason| Stop::Unfinished(reason.to_owned())),
    };
    Ok(())
}

fn item(item: &Value, draft: &mut Draft) {
    draft.turn.iter_mut().for_each(|turn| turn.add(item));
    if item["type"].as_str() != Some("message") {
        return;
    }
    if item["phase"].as_str() == Some("commentary") {
        return draft.text.clone_from(&draft.last_message);
    }
    draft.text.clear();
    for part in item["content"].items() {
        match part["type"].as_str() {
            Some("refusal") => draft.refusal = part["refusal"].as_str().unwrap_or("no reason was given").to_owned(),
            Some("output_text") => draft.append(&part["text"]),
            _ => {}
        }
    }
    draft.last_message.clone_from(&draft.text);
}
