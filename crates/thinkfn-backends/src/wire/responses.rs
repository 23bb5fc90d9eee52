//! OpenAI's Responses API.

use serde::Serialize;
use serde_json::json;
use thinkfn_core::Result;
use thinkfn_core::json::Value;

use super::{Content, Draft, Message, NamedSchema, Outgoing, Progress, openai_tokens};
use crate::http::fault_in;
use crate::{Attachment, Effort, Stop};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    /// The system prompt is a message: the newest models put `instructions` last, and never cache it.
    input: [Message<'a>; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u32>,
    /// Unless told not to, OpenAI keeps every request for a month.
    store: bool,
    #[serde(skip_serializing_if = "super::is_false")]
    stream: bool,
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
    Body {
        model: outgoing.model,
        input: [
            Message::text("developer", &request.system),
            Message::user(Content::of(request, (&request.prompt).into(), "input_text", attach)),
        ],
        text: outgoing.named_schema().map(|schema| Text { format: Format::JsonSchema(schema) }),
        reasoning: request.effort.map(|effort| Reasoning { effort }),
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
        // Only the last message can be the answer; earlier ones are commentary.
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
    if item["type"].as_str() != Some("message") {
        return;
    }
    draft.text.clear();
    for part in item["content"].items().iter().filter(|_| item["phase"].as_str() != Some("commentary")) {
        match part["type"].as_str() {
            Some("refusal") => draft.refusal = part["refusal"].as_str().unwrap_or("no reason was given").to_owned(),
            Some("output_text") => draft.append(&part["text"]),
            _ => {}
        }
    }
}
