//! Tool calls: naming them as a request offers its tools, and refusing a conversation as the real APIs would.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::render::Format;
use crate::{Call, Reply};

/// A scripted call, made concrete for one request.
pub(crate) struct Made {
    pub(crate) id: String,
    pub(crate) name: String,
    /// Codex groups tools.
    pub(crate) namespace: Option<String>,
    pub(crate) arguments: String,
}

/// Claude Code merges messages that have the same id.
pub(crate) fn new_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// None if the request offers no tool to finish with, ours or Claude Code's, and so speaks the text protocol.
pub(crate) fn made(calls: &[Call], request: &Value) -> Option<Vec<Made>> {
    let listed = items(&request["input"]).chain([request]).flat_map(|holder| items(&holder["tools"]));
    let offered: Vec<_> = listed
        .flat_map(|tool| items(&tool["tools"]).map(move |inner| (tool["name"].as_str(), inner)).chain([(None, tool)]))
        .filter_map(|(namespace, tool)| Some((namespace, tool["name"].as_str().or(tool["function"]["name"].as_str())?)))
        .collect();
    let find = |wanted: &str| offered.iter().find(|(_, name)| name.strip_prefix("mcp__tf__").unwrap_or(name) == wanted);
    find("finish").or(find("StructuredOutput"))?;
    let make = |call: &Call| Made {
        id: new_id("call"),
        name: find(&call.tool).map_or(&*call.tool, |(_, name)| name).to_owned(),
        namespace: find(&call.tool).and_then(|(namespace, _)| namespace.map(str::to_owned)),
        arguments: call.args.as_str().map_or_else(|| call.args.to_string(), str::to_owned),
    };
    Some(calls.iter().map(make).collect())
}

pub(crate) fn next_turn<'a>(turns: &'a [Reply], body: &str) -> Option<&'a Reply> {
    turns.first()?;
    let results = ["\"tool_use_id\"", "\"function_call_output\"", "\"tool_call_id\"", " tool=\\\""];
    let mut left: usize = results.iter().map(|mark| body.matches(mark).count()).sum();
    turns.iter().find(|turn| left.checked_sub(turn.calls.len()).map(|rest| left = rest).is_none())
}

pub(crate) fn as_text(calls: &[Call]) -> String {
    json!(calls.iter().map(|call| json!({"tool": call.tool, "args": call.args})).collect::<Vec<_>>()).to_string()
}

/// Whether every call has exactly one result, and every result its call.
pub(crate) fn are_answered(format: Format, request: &Value) -> bool {
    let messages = || items(&request["messages"]);
    let blocks = || messages().flat_map(|message| items(&message["content"]));
    let ids = |found: &mut dyn Iterator<Item = &Value>, kind: &str, field: &str| {
        let of_kind = found.filter(|item| item["type"] == kind || item["role"] == kind);
        let mut ids: Vec<_> = of_kind.map(|item| item[field].to_string()).collect();
        ids.sort();
        ids
    };
    match format {
        Format::Messages => ids(&mut blocks(), "tool_use", "id") == ids(&mut blocks(), "tool_result", "tool_use_id"),
        Format::Responses => {
            let [calls, results] = ["function_call", "function_call_output"]
                .map(|kind| ids(&mut items(&request["input"]), kind, "call_id"));
            calls == results
        }
        Format::Chat => {
            let mut calls = messages().flat_map(|message| items(&message["tool_calls"]));
            ids(&mut calls, "function", "id") == ids(&mut messages(), "tool", "tool_call_id")
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
