//! Putting a model's turn together from a stream, whole enough to be sent back: reasoning and signatures included.

use serde_json::value::{RawValue, to_raw_value};
use thinkfn_core::agent::ToolCall;
use thinkfn_core::json::{self, Syntax, Value};

#[derive(Default)]
pub(super) struct Pieces {
    /// Messages' content blocks, or Responses' output items.
    parts: Vec<Value>,
    /// Chat Completions' one message, without its calls.
    message: Option<Value>,
    calls: Vec<Value>,
}

/// The fields of a Chat message that some server wants back.
const ECHOED: [&str; 5] = ["content", "reasoning", "reasoning_content", "reasoning_details", "extra_content"];

impl Pieces {
    pub(super) fn add(&mut self, part: &Value) {
        self.parts.push(part.clone());
    }

    /// A delta's fields go on the end of those of the same name in the block that is open.
    pub(super) fn extend_block(&mut self, delta: &Value) {
        let fields = delta.members().iter().filter(|(name, more)| name != "type" && more.as_str().is_some());
        for (name, more) in fields {
            self.parts.last_mut().into_iter().for_each(|block| append(block, name, more));
        }
    }

    pub(super) fn extend_message(&mut self, delta: &Value) {
        let message = self.message.get_or_insert_with(|| Value::object([("role", "assistant".into())]));
        ECHOED.iter().for_each(|name| append(message, name, &delta[name]));
        for piece in delta["tool_calls"].items() {
            // Gemini leaves out `index`, and sends each call whole.
            let has_other_id =
                |call: &Value| piece["id"].as_str().is_some_and(|id| !id.is_empty() && call["id"] != piece["id"]);
            let is_same =
                |call: &Value| piece["index"] != Value::Null && call["index"] == piece["index"] && !has_other_id(call);
            match self.calls.iter_mut().rfind(|call| is_same(call)) {
                Some(Value::Object(call)) => {
                    for (_, function) in call.iter_mut().filter(|(name, _)| name == "function") {
                        append(function, "arguments", &piece["function"]["arguments"]);
                    }
                }
                _ => self.calls.push(piece.clone()),
            }
        }
    }

    pub(super) fn finish(mut self) -> (Vec<ToolCall>, Vec<Box<RawValue>>) {
        let mut calls: Vec<_> = self.parts.iter_mut().filter_map(call_in).collect();
        // Anthropic sends empty text blocks, and refuses them.
        self.parts.retain(|part| part["type"].as_str() != Some("text") || !part["text"].to_text().trim().is_empty());
        if let Some(mut message) = self.message {
            for (position, piece) in self.calls.iter().enumerate() {
                let call =
                    calls.push_mut(call(&piece["id"], &piece["function"]["name"], &piece["function"]["arguments"]));
                if call.id.is_empty() {
                    call.id = format!("call_{position}");
                }
                let function =
                    Value::object([("name", (*call.name).into()), ("arguments", (*as_object(call).to_json()).into())]);
                let mut echo =
                    Value::object([("id", (*call.id).into()), ("type", "function".into()), ("function", function)]);
                append(&mut echo, "extra_content", &piece["extra_content"]);
                append(&mut message, "tool_calls", &Value::Array(vec![echo]));
            }
            self.parts.push(message);
        }
        (calls, self.parts.iter().filter_map(|part| to_raw_value(part).ok()).collect())
    }
}

/// The call that a block or an item is, if it is one. A block is left as the API wants it back.
fn call_in(part: &mut Value) -> Option<ToolCall> {
    let call = match part["type"].as_str()? {
        "function_call" => return Some(call(&part["call_id"], &part["name"], &part["arguments"])),
        "tool_use" => {
            let streamed = part.get("partial_json").filter(|streamed| streamed.as_str() != Some(""));
            call(&part["id"], &part["name"], streamed.unwrap_or(&part["input"]))
        }
        _ => return None,
    };
    let Value::Object(fields) = part else { return None };
    fields.retain(|(name, _)| name != "partial_json" && name != "input");
    fields.push(("input".into(), as_object(&call)));
    Some(call)
}

fn call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let text = |value: &Value| if *value == Value::Null { String::new() } else { value.to_text().into_owned() };
    ToolCall { id: text(id), name: text(name), arguments: text(arguments) }
}

/// Servers parse the arguments of earlier turns, and fail on any that are broken.
fn as_object(call: &ToolCall) -> Value {
    let parsed = json::parse(&call.arguments, Syntax::Lenient).ok();
    parsed.filter(|arguments| matches!(arguments, Value::Object(_))).unwrap_or(Value::Object(Vec::new()))
}

/// Adds to the text or the list that an object has under `name`, or else sets it.
fn append(object: &mut Value, name: &str, more: &Value) {
    let Value::Object(fields) = object else { return };
    match (fields.iter_mut().find(|(own, _)| own == name).map(|(_, value)| value), more) {
        (_, Value::Null) => {}
        (Some(Value::String(text)), Value::String(more)) => text.push_str(more),
        (Some(Value::Array(items)), Value::Array(more)) => items.extend_from_slice(more),
        (Some(value), _) => *value = more.clone(),
        (None, _) => fields.push((name.into(), more.clone())),
    }
}
