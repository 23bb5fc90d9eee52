//! A scripted reply in each wire format.

use serde_json::{Value, json};

use crate::Reply;
use crate::calls::{self, Made, new_id};

const INPUT_TOKENS: u64 = 50;
const OUTPUT_TOKENS: u64 = 5;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Format {
    Messages,
    Responses,
    Chat,
}

/// A reply, made concrete for one request.
pub(crate) struct Turn<'a> {
    format: Format,
    reply: &'a Reply,
    model: &'a Value,
    text: String,
    calls: Vec<Made>,
}

/// A stream in two parts: up to and including the first text, and the rest.
pub(crate) struct Events {
    pub(crate) opening: Vec<String>,
    pub(crate) closing: Vec<String>,
}

impl Format {
    pub(crate) fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/messages" => Some(Self::Messages),
            "/v1/responses" => Some(Self::Responses),
            "/v1/chat/completions" => Some(Self::Chat),
            _ => None,
        }
    }

    pub(crate) fn error(self, reply: &Reply) -> Value {
        let (anthropic, openai, code) = match reply.status.unwrap_or(529) {
            401 => ("authentication_error", "invalid_request_error", Some("invalid_api_key")),
            402 => ("billing_error", "insufficient_quota", Some("insufficient_quota")),
            403 => ("permission_error", "invalid_request_error", None),
            404 => ("not_found_error", "invalid_request_error", Some("model_not_found")),
            429 => ("rate_limit_error", "requests", Some("rate_limit_exceeded")),
            529 => ("overloaded_error", "server_error", Some("server_is_overloaded")),
            500.. => ("api_error", "server_error", None),
            _ => ("invalid_request_error", "invalid_request_error", None),
        };
        let message = reply.message.as_deref().unwrap_or("scripted failure");
        if self != Self::Messages {
            return json!({"error": {"message": message, "type": openai, "param": null, "code": reply.code.as_deref().or(code)}});
        }
        let mut error = json!({"type": anthropic, "message": message});
        if let Some(code) = &reply.code {
            error["details"] = json!({"error_code": code});
        }
        json!({"type": "error", "error": error, "request_id": "req_1"})
    }

    pub(crate) fn error_event(self, reply: &Reply) -> String {
        let body = self.error(reply);
        let Value::Object(error) = &body["error"] else { return String::new() };
        self.event(&match self {
            Self::Messages | Self::Chat => body.clone(),
            Self::Responses => {
                json!({"type": "error", "code": error["code"], "message": error["message"], "param": null, "sequence_number": 99})
            }
        })
    }

    pub(crate) fn ping(self) -> String {
        if self == Self::Messages { self.event(&json!({"type": "ping"})) } else { ": keep-alive\n\n".to_owned() }
    }

    fn event(self, data: &Value) -> String {
        match data["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {data}\n\n"),
            None => format!("data: {data}\n\n"),
        }
    }
}

impl<'a> Turn<'a> {
    pub(crate) fn new(format: Format, reply: &'a Reply, request: &'a Value, body: &str) -> Self {
        let schema = match format {
            Format::Messages => &request["output_config"]["format"]["schema"],
            Format::Responses => &request["text"]["format"]["schema"],
            Format::Chat => &request["response_format"]["json_schema"]["schema"],
        };
        let numbered = reply.number_after.as_ref().and_then(|marker| {
            let digits = body.split_once(marker)?.1.split(|character: char| !character.is_ascii_digit()).next()?;
            digits.parse::<u64>().ok().map(Value::from)
        });
        let value = numbered.as_ref().unwrap_or(&reply.value);
        let is_wrapped = schema["required"] == json!(["value"]) && value.get("value").is_none();
        let native = (!reply.calls.is_empty()).then(|| calls::made(&reply.calls, request));
        let text = reply.text.clone().unwrap_or_else(|| match value {
            _ if let Some(native) = &native => {
                native.as_ref().map_or_else(|| calls::as_text(&reply.calls), |_| String::new())
            }
            _ if is_wrapped => json!({"value": value}).to_string(),
            Value::String(text) if schema.is_null() => text.clone(),
            _ => value.to_string(),
        });
        Self { format, reply, model: &request["model"], text, calls: native.flatten().unwrap_or_default() }
    }

    pub(crate) fn whole(&self) -> Value {
        match self.format {
            Format::Messages => self.message(),
            Format::Responses => self.response(),
            Format::Chat => {
                let (content, refusal) =
                    if self.is_refusal() { (None, Some(&self.text)) } else { (Some(&self.text), None) };
                let mut message = json!({"role": "assistant", "content": content, "refusal": refusal});
                if !self.calls.is_empty() {
                    message["tool_calls"] = self.calls.iter().map(|call| chat_call(call, &call.arguments)).collect();
                }
                let choice =
                    json!({"index": 0, "message": message, "finish_reason": self.finish_reason(), "logprobs": null});
                self.completion("chat.completion", json!([choice]), chat_usage())
            }
        }
    }

    pub(crate) fn events(&self) -> Events {
        let characters: Vec<char> = self.text.chars().collect();
        let pieces = characters.chunks(self.reply.characters_per_event.unwrap_or(usize::MAX)).map(String::from_iter);
        let (mut events, first_text) = match self.format {
            Format::Messages => self.message_events(pieces),
            Format::Responses => self.response_events(pieces),
            Format::Chat => self.chat_events(pieces),
        };
        if self.format == Format::Responses {
            events.iter_mut().enumerate().for_each(|(number, event)| event["sequence_number"] = number.into());
        }
        let mut opening: Vec<_> = events.iter().map(|event| self.format.event(event)).collect();
        let mut closing = opening.split_off(first_text + usize::from(!self.text.is_empty()));
        closing.extend((self.format == Format::Chat).then(|| "data: [DONE]\n\n".to_owned()));
        Events { opening, closing }
    }

    fn is_refusal(&self) -> bool {
        self.reply.stop.as_deref() == Some("refusal")
    }

    fn has_text(&self) -> bool {
        self.calls.is_empty() || !self.text.is_empty()
    }

    fn message(&self) -> Value {
        let thinking =
            self.reply.reasoning.iter().map(|text| json!({"type": "thinking", "thinking": text, "signature": "c2ln"}));
        let text = self.has_text().then(|| json!({"type": "text", "text": self.text}));
        let calls =
            self.calls.iter().map(|call| tool_use(call, serde_json::from_str(&call.arguments).unwrap_or(json!({}))));
        let content: Vec<_> = thinking.chain(text).chain(calls).collect();
        let finished = if self.calls.is_empty() { "end_turn" } else { "tool_use" };
        let stop =
            self.reply.stop.as_deref().map_or(finished, |stop| if stop == "length" { "max_tokens" } else { stop });
        let details = self.is_refusal().then(|| json!({"type": "refusal", "category": null, "explanation": self.text}));
        json!({
            "id": new_id("msg"), "type": "message", "role": "assistant", "model": self.model, "content": content,
            "stop_reason": stop, "stop_sequence": null, "stop_details": details,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        })
    }

    fn message_events(&self, pieces: impl Iterator<Item = String>) -> (Vec<Value>, usize) {
        let mut message = self.message();
        let ending = json!({
            "stop_reason": message["stop_reason"].take(), "stop_sequence": null, "stop_details": message["stop_details"].take(),
        });
        message["content"] = json!([]);
        message["usage"]["output_tokens"] = 1.into();
        let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        let stop = |index| json!({"type": "content_block_stop", "index": index});
        let mut events = vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        if let Some(reasoning) = &self.reply.reasoning {
            events.extend([
                start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
                delta(0, json!({"type": "thinking_delta", "thinking": reasoning})),
                delta(0, json!({"type": "signature_delta", "signature": "c2ln"})),
                stop(0),
            ]);
        }
        let index = usize::from(self.reply.reasoning.is_some());
        events.extend(self.has_text().then(|| start(index, json!({"type": "text", "text": ""}))));
        let first_text = events.len();
        events.extend(pieces.map(|text| delta(index, json!({"type": "text_delta", "text": text}))));
        events.extend(self.has_text().then(|| stop(index)));
        for (call, index) in self.calls.iter().zip(index + usize::from(self.has_text())..) {
            events.push(start(index, tool_use(call, json!({}))));
            events.extend(
                halves(&call.arguments)
                    .map(|half| delta(index, json!({"type": "input_json_delta", "partial_json": half}))),
            );
            events.push(stop(index));
        }
        events.extend([
            json!({"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}),
            json!({"type": "message_stop"}),
        ]);
        (events, first_text)
    }

    fn output_part(&self, text: &str) -> Value {
        match self.is_refusal() {
            true => json!({"type": "refusal", "refusal": text}),
            false => json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []}),
        }
    }

    fn response(&self) -> Value {
        let message = |id: &str, phase: &str, part: Value| json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "phase": phase, "content": [part]});
        let reasoning = self.reply.reasoning.iter().map(|text| match self.calls.is_empty() {
            true => message("msg_0", "commentary", self.output_part(text)),
            false => json!({"type": "reasoning", "id": new_id("rs"), "summary": [], "encrypted_content": text}),
        });
        let answer = self.has_text().then(|| message("msg_1", "final_answer", self.output_part(&self.text)));
        let calls = self.calls.iter().map(|Made { id, name, namespace, arguments }| {
            let mut item = json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": arguments});
            namespace.iter().for_each(|namespace| item["namespace"] = namespace.as_str().into());
            item
        });
        let output: Vec<_> = reasoning.chain(answer).chain(calls).collect();
        let stop = self.reply.stop.as_deref().filter(|_| !self.is_refusal());
        let incomplete = stop.map(|stop| json!({"reason": if stop == "length" { "max_output_tokens" } else { stop }}));
        json!({
            "id": "resp_1", "object": "response", "created_at": 0, "model": self.model, "output": output,
            "status": if incomplete.is_some() { "incomplete" } else { "completed" },
            "error": null, "incomplete_details": incomplete,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            "usage": {
                "input_tokens": INPUT_TOKENS, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": OUTPUT_TOKENS, "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        })
    }

    fn response_events(&self, pieces: impl Iterator<Item = String>) -> (Vec<Value>, usize) {
        let response = self.response();
        let mut begun = response.clone();
        for (field, empty) in [("output", json!([])), ("status", "in_progress".into()), ("usage", Value::Null)] {
            begun[field] = empty;
        }
        let (mut events, mut first_text) = (vec![json!({"type": "response.created", "response": begun})], 0);
        let mut pieces = Some(pieces);
        for (index, item) in response["output"].as_array().into_iter().flatten().enumerate() {
            if item["type"] != "message" {
                first_text = first_text.max(1);
                let stages = ["response.output_item.added", "response.output_item.done"];
                events.extend(stages.map(|kind| json!({"type": kind, "output_index": index, "item": item})));
                continue;
            }
            let in_part = |kind: &str, field: &str, value: Value| json!({"type": kind, "item_id": item["id"], "output_index": index, "content_index": 0, "logprobs": [], field: value});
            let mut empty = item.clone();
            (empty["content"], empty["status"]) = (json!([]), "in_progress".into());
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": empty}));
            events.push(in_part("response.content_part.added", "part", self.output_part("")));
            first_text = events.len();
            let texts: Vec<String> = match item["phase"] == "commentary" {
                true => self.reply.reasoning.iter().cloned().collect(),
                false => pieces.take().into_iter().flatten().collect(),
            };
            let kind = if self.is_refusal() { "response.refusal.delta" } else { "response.output_text.delta" };
            events.extend(texts.into_iter().map(|text| in_part(kind, "delta", text.into())));
            events.push(in_part("response.content_part.done", "part", item["content"][0].clone()));
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        let ending = if response["status"] == "completed" { "response.completed" } else { "response.incomplete" };
        events.push(json!({"type": ending, "response": response}));
        (events, first_text)
    }

    fn finish_reason(&self) -> &str {
        self.reply.stop.as_deref().filter(|_| !self.is_refusal()).unwrap_or(if self.calls.is_empty() {
            "stop"
        } else {
            "tool_calls"
        })
    }

    fn completion(&self, object: &str, choices: Value, usage: Value) -> Value {
        json!({"id": "chatcmpl-1", "object": object, "created": 0, "model": self.model, "choices": choices, "usage": usage})
    }

    fn chat_events(&self, pieces: impl Iterator<Item = String>) -> (Vec<Value>, usize) {
        let chunk = |delta: Value, finish: Option<&str>| {
            self.completion(
                "chat.completion.chunk",
                json!([{"index": 0, "delta": delta, "finish_reason": finish}]),
                Value::Null,
            )
        };
        let mut events = vec![chunk(json!({"role": "assistant", "content": ""}), None)];
        events.extend(self.reply.reasoning.iter().map(|text| chunk(json!({"reasoning_content": text}), None)));
        let first_text = events.len();
        let field = if self.is_refusal() { "refusal" } else { "content" };
        events.extend(pieces.map(|text| chunk(json!({field: text}), None)));
        for (index, call) in self.calls.iter().enumerate() {
            let [first, second] = halves(&call.arguments);
            for mut piece in [chat_call(call, first), json!({"function": {"arguments": second}})] {
                piece["index"] = index.into();
                events.push(chunk(json!({"tool_calls": [piece]}), None));
            }
        }
        events.push(chunk(json!({}), Some(self.finish_reason())));
        events.push(self.completion("chat.completion.chunk", json!([]), chat_usage()));
        (events, first_text)
    }
}

fn tool_use(call: &Made, input: Value) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
}

fn chat_call(call: &Made, arguments: &str) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn chat_usage() -> Value {
    json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS})
}
