//! The three wire formats. Replies are decoded by looking up only what is used, so that new and odd fields do no harm.

mod chat;
mod messages;
mod responses;
mod turn;

use std::borrow::Cow;

use serde::Serialize;
use serde_json::value::RawValue;
use thinkfn_core::agent::Tool;
use thinkfn_core::json::Value;
use thinkfn_core::{Error, ErrorKind, MAX_REPLY_BYTES, Result, Tokens};

pub(crate) use self::messages::{content as anthropic_content, tokens as anthropic_tokens};
use self::turn::Pieces;
use crate::http::{Provider, fault_in, too_long};
use crate::{Attachment, Reply, Request, Stop};

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Wire {
    /// Anthropic's Messages.
    Messages,
    /// OpenAI's Responses.
    Responses,
    /// Chat Completions.
    Chat,
}

/// A reply, as far as it has arrived.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) text: String,
    /// In the Responses format, the text to go back to after a message that turns out to be commentary.
    last_message: String,
    refusal: String,
    stop: Option<Stop>,
    tokens: Option<Tokens>,
    usd: Option<f64>,
    /// Kept only in a chat.
    turn: Option<Pieces>,
}

/// What an event says about the stream.
pub(crate) enum Progress {
    /// Only that the connection is open.
    Idle,
    Working,
    Done,
}

/// What every format's request is made from.
struct Outgoing<'a> {
    provider: &'a Provider,
    request: &'a Request,
    model: &'a str,
    max_tokens: Option<u32>,
    stream: bool,
}

/// An item of a conversation: a plain message, a turn as the provider sent it, or else one of the format's own.
#[derive(Serialize)]
#[serde(untagged)]
enum Message<'a, Own> {
    Plain { role: &'a str, content: Content<'a> },
    Raw(&'a RawValue),
    Own(Own),
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<serde_json::Value>),
}

impl<'a> Content<'a> {
    /// Each attachment after its label, and then the prompt, which is the order that models do best with.
    fn of(
        request: &Request,
        prompt: Cow<'a, str>,
        text_type: &str,
        attach: fn(&Attachment) -> serde_json::Value,
    ) -> Self {
        // In a chat, each belongs to the message that has its label.
        let is_meant = |attachment: &&Attachment| request.chat.is_none() || prompt.contains(attachment.label());
        let attachments: Vec<_> = request.question.attachments.iter().filter(is_meant).collect();
        let text = |text: &str| serde_json::json!({"type": text_type, "text": text});
        let parts = attachments.iter().flat_map(|attachment| [text(attachment.label()), attach(attachment)]);
        if attachments.is_empty() { Self::Text(prompt) } else { Self::Parts(parts.chain([text(&prompt)]).collect()) }
    }
}

impl<'a, Own> Message<'a, Own> {
    fn user(content: Content<'a>) -> Self {
        Self::Plain { role: "user", content }
    }

    fn text(role: &'a str, text: &'a str) -> Self {
        Self::Plain { role, content: Content::Text(text.into()) }
    }
}

/// The schema as both of OpenAI's formats name it.
#[derive(Serialize)]
struct NamedSchema<'a> {
    name: &'a str,
    strict: bool,
    schema: &'a RawValue,
}

/// A tool as both of OpenAI's formats describe it. Strict mode is off, since it has no optional arguments.
#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

impl Outgoing<'_> {
    fn tools(&self) -> &[Tool] {
        self.request.chat.as_ref().map_or(&[], |chat| &chat.tools)
    }

    fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.tools().iter().map(|tool| Function {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.schema,
        })
    }

    fn named_schema(&self) -> Option<NamedSchema<'_>> {
        self.request.schema.as_deref().map(|schema| NamedSchema { name: "answer", strict: true, schema })
    }
}

impl Wire {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Messages => "/v1/messages",
            Self::Responses => "/responses",
            Self::Chat => "/chat/completions",
        }
    }

    pub(crate) fn body(self, provider: &Provider, request: &Request, stream: bool) -> Result<Vec<u8>> {
        let model = request.model.as_deref().ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("the {} back end has no default model", provider.name))
                .with_hint("name one with `model`, or with THINKFN_MODEL")
        })?;
        let for_an_agent = provider.agent_max_tokens.filter(|_| request.chat.is_some());
        let max_tokens = request.max_tokens.or(for_an_agent).or(provider.default_max_tokens);
        let outgoing = Outgoing { provider, request, model, max_tokens, stream };
        let mut body = Vec::with_capacity(request.prompt.len() + request.prompt.len() / 16 + 1024);
        match self {
            Self::Messages => serde_json::to_writer(&mut body, &messages::body(&outgoing)),
            Self::Responses => serde_json::to_writer(&mut body, &responses::body(&outgoing)),
            Self::Chat => serde_json::to_writer(&mut body, &chat::body(&outgoing)),
        }
        .map_err(|error| Error::new(ErrorKind::Input, format!("couldn't write the request: {error}")))?;
        Ok(body)
    }

    /// Whether an event of this name only gives the whole text once more, and so needn't be parsed.
    pub(crate) fn only_repeats(self, name: Option<&str>) -> bool {
        self == Self::Responses && matches!(name, Some("response.output_text.done" | "response.content_part.done"))
    }

    /// Adds an event that is only a piece of a call's text, and says whether it was one. A long reply has thousands, and
    /// this reads them without building a tree for each.
    pub(crate) fn only_text(self, event: &str, draft: &mut Draft) -> bool {
        let text = match self {
            Self::Messages if draft.turn.is_none() => messages::only_text(event),
            Self::Messages | Self::Responses | Self::Chat => None,
        };
        text.map(|text| draft.text.push_str(&text)).is_some()
    }

    /// Adds one event of a stream to the draft.
    pub(crate) fn event(self, event: &Value, draft: &mut Draft) -> Result<Progress> {
        refuse_error(event)?;
        match self {
            Self::Messages => Ok(messages::event(event, draft)),
            Self::Responses => responses::event(event, draft),
            Self::Chat => chat::part(event, "delta", draft),
        }
    }

    /// Reads a reply that wasn't streamed.
    pub(crate) fn whole(self, body: &Value, mut draft: Draft) -> Result<Reply> {
        refuse_error(body)?;
        match self {
            Self::Messages => messages::whole(body, &mut draft),
            Self::Responses => responses::whole(body, &mut draft)?,
            Self::Chat => _ = chat::part(body, "message", &mut draft)?,
        }
        draft.finish()
    }
}

fn refuse_error(body: &Value) -> Result<()> {
    let first = body.items().first().unwrap_or(body);
    if first["error"] != Value::Null || first["type"].as_str() == Some("error") { Err(fault_in(body)) } else { Ok(()) }
}

impl Draft {
    pub(crate) fn of(request: &Request) -> Self {
        Self { turn: request.chat.as_ref().map(|_| Pieces::default()), ..Self::default() }
    }

    fn append(&mut self, text: &Value) {
        self.text.push_str(text.as_str().unwrap_or_default());
    }

    /// Passes the text on to a caller that is streaming, unless it has grown too long.
    pub(crate) fn show(&self, request: &Request) -> Result<()> {
        if self.text.len() > MAX_REPLY_BYTES {
            return Err(too_long("reply", MAX_REPLY_BYTES));
        }
        request.question.transcript.iter().for_each(|transcript| transcript.show(&self.text));
        Ok(())
    }

    pub(crate) fn has_stopped_short(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| *stop != Stop::Finished)
    }

    pub(crate) fn finish(self) -> Result<Reply> {
        let stop = self.stop.ok_or_else(|| {
            Error::new(ErrorKind::Transient, "the response ended before the reply did").with_hint("try again")
        })?;
        let stop = if self.refusal.is_empty() { stop } else { Stop::Refused(self.refusal) };
        let (calls, raw) = self.turn.map(Pieces::finish).unwrap_or_default();
        Ok(Reply { calls, raw, text: self.text, stop, tokens: self.tokens, usd: self.usd, ..Reply::default() })
    }
}

/// A batch's requests must not have the field at all.
fn is_false(flag: &bool) -> bool {
    !flag
}

/// Usage as both of OpenAI's formats give it, under their own names.
fn openai_tokens(usage: &Value, [input, details, output]: [&str; 3]) -> Option<Tokens> {
    let input = usage[input].as_u64()?;
    // Gemini leaves reasoning out of the output, but not out of the total.
    let rest_of_total = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(input);
    Some(Tokens {
        input,
        cache_read: usage[details]["cached_tokens"].as_u64().unwrap_or(0),
        cache_write: usage[details]["cache_write_tokens"].as_u64().unwrap_or(0),
        output: usage[output].as_u64()?.max(rest_of_total),
    })
}
