//! Tool calls from a model that can only write text: `{"tool": NAME, "args": {...}}`, or a list of them.
//!
//! Prose around the calls is kept as what the model said. Calls that follow more prose are dropped, since a model that
//! goes on after a call has imagined its result.

use super::{ToolCall, Turn};
use crate::json::{self, Syntax, Value};
use crate::reader::after_reasoning;

/// The most calls that one reply may hold.
pub const MAX_CALLS: usize = 16;
/// Each failure to parse costs a pass over the reply.
const MAX_FALSE_STARTS: usize = 200;

const ARGUMENT_KEYS: [&str; 4] = ["args", "arguments", "parameters", "input"];
const SEPARATORS: [&str; 5] = [",", "```json", "```", "<tool_call>", "</tool_call>"];
const INVOKE: &str = "<invoke name=\"";

pub(super) const FORMAT: &str = r#"{"tool": "NAME", "args": {...}}"#;

/// Reads a reply. One with no call that can be read has no calls at all.
pub fn read(reply: &str) -> Turn {
    let found = after_reasoning(reply.trim()).map_err(|problems| problems.to_string()).and_then(calls_in);
    let unusable = |problem| Turn { text: reply.to_owned(), problem: Some(problem), ..Turn::default() };
    match found {
        Ok((_, calls)) if calls.is_empty() => unusable(format!("it holds no call; write one as {FORMAT}")),
        Ok((_, calls)) if calls.len() > MAX_CALLS => unusable(format!("it holds more than {MAX_CALLS} calls")),
        Ok((said, calls)) => Turn { text: without_separators(said).to_owned(), calls, ..Turn::default() },
        Err(problem) => unusable(problem),
    }
}

/// A call as this protocol writes it.
pub fn write(call: &ToolCall) -> String {
    super::transcript::as_json(call)
}

/// The prose before the calls, and the calls.
fn calls_in(reply: &str) -> Result<(&str, Vec<ToolCall>), String> {
    let (mut rest, markup) = (reply, reply.find(INVOKE));
    for _ in 0..MAX_FALSE_STARTS {
        let start = rest.find(['{', '[']).map(|at| reply.len() - rest.len() + at);
        let Some(start) = start.filter(|start| markup.is_none_or(|markup| *start < markup)) else { break };
        match next_calls(&reply[start..])? {
            (calls, after) if calls.is_empty() => rest = after,
            (mut calls, mut after) => loop {
                let next = without_separators(after);
                let more = if next.starts_with(['{', '[']) { next_calls(next)? } else { (Vec::new(), next) };
                if more.0.is_empty() || calls.len() > MAX_CALLS {
                    return Ok((&reply[..start], calls));
                }
                calls.extend(more.0);
                after = more.1;
            },
        }
    }
    markup.map_or(Ok((reply, Vec::new())), |start| Ok((&reply[..start], invocations(&reply[start..])?)))
}

/// The calls that `text`, which starts with a bracket, starts with; and where to look next.
fn next_calls(text: &str) -> Result<(Vec<ToolCall>, &str), String> {
    match json::parse_start(text) {
        Ok((value, after)) => {
            let listed = if let Value::Array(items) = &value { items } else { std::slice::from_ref(&value) };
            let calls: Vec<_> = listed.iter().filter_map(call).collect();
            let is_mixed = !calls.is_empty() && calls.len() < listed.len();
            if is_mixed { Err(format!("each item of the list must be {FORMAT}")) } else { Ok((calls, after)) }
        }
        // Looking further would find the calls that a broken one quotes, or only the rest of a broken list.
        Err(error) if text.trim_start_matches(['[', '{', '"', '\'', ' ', '\n', '\r']).starts_with("tool") => {
            Err(format!("its JSON is not valid: {error}"))
        }
        Err(_) => Ok((Vec::new(), &text[1..])),
    }
}

fn call(value: &Value) -> Option<ToolCall> {
    let beside = |key: &str| Value::Object(value.members().iter().filter(|(own, _)| own != key).cloned().collect());
    let nested = ARGUMENT_KEYS.iter().find_map(|key| match value.get(key)? {
        Value::String(text) => {
            json::parse(text, Syntax::Lenient).ok().filter(|inner| matches!(inner, Value::Object(_)))
        }
        Value::Null => Some(Value::Object(Vec::new())),
        object @ Value::Object(_) => Some(object.clone()),
        _ => None,
    });
    let (name, arguments) = match value["tool"].as_str() {
        Some(name) => (name, nested.unwrap_or_else(|| beside("tool"))),
        None => (value["name"].as_str()?, nested?),
    };
    Some(ToolCall { id: String::new(), name: name.to_owned(), arguments: arguments.to_json() })
}

/// Reads `<invoke name="read"><parameter name="path">a.txt</parameter></invoke>`, which Claude falls back on.
fn invocations(mut text: &str) -> Result<Vec<ToolCall>, String> {
    let broken = || format!("its <invoke> markup is not closed; write a call as {FORMAT}");
    let mut calls = Vec::new();
    while let Some(opened) = text.trim_start().strip_prefix(INVOKE) {
        let (name, mut inside) = opened.split_once("\">").ok_or_else(broken)?;
        let mut arguments = Vec::new();
        while let Some(opened) = inside.trim_start().strip_prefix("<parameter name=\"") {
            let (key, rest) = opened.split_once("\">").ok_or_else(broken)?;
            let (value, rest) = rest.split_once("</parameter>").ok_or_else(broken)?;
            arguments.push((key, value.into()));
            inside = rest;
        }
        text = inside.trim_start().strip_prefix("</invoke>").ok_or_else(broken)?;
        calls.push(ToolCall {
            id: String::new(),
            name: name.to_owned(),
            arguments: Value::object(arguments).to_json(),
        });
    }
    Ok(calls)
}

fn without_separators(text: &str) -> &str {
    let mut text = text.trim();
    while let Some(rest) = SEPARATORS.iter().find_map(|mark| text.strip_prefix(mark).or(text.strip_suffix(mark))) {
        text = rest.trim();
    }
    text
}
