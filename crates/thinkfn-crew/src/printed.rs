//! What a runner prints: making it readable, and finding the answer, the cost or a limit in it.

use std::path::PathBuf;

use serde_json::Value;
use thinkfn::Result;
use thinkfn::dynamic::RATE_LIMITED;

use crate::files::{self, MAX_TEXT_BYTES};
use crate::job::Job;
use crate::order::{LIMITED_FILE, Order};

/// A longer line is taken in pieces.
pub(crate) const MAX_LINE_BYTES: u64 = 1 << 20;

/// A line of a runner's output, as a person would want it. The events that Claude Code and Codex print as JSON become
/// their text or their tool's name, or else nothing; any other line stays as it is.
pub fn readable(line: &str) -> Option<String> {
    let event: Value = if line.starts_with('{') { serde_json::from_str(line).unwrap_or_default() } else { Value::Null };
    let shown: Vec<_> = match event["type"].as_str().unwrap_or_default() {
        "assistant" => {
            event["message"]["content"].as_array().into_iter().flatten().filter_map(readable_block).collect()
        }
        "item.completed" => {
            ["text", "command", "message"].iter().filter_map(|name| text_of(&event["item"][name])).collect()
        }
        "result" if event["is_error"] == true => text_of(&event["result"]).into_iter().collect(),
        "system" | "user" | "result" | "stream_event" | "rate_limit_event" | "item.started" | "item.updated"
        | "thread.started" | "turn.started" | "turn.completed" => return None,
        _ => return Some(line.to_owned()),
    };
    Some(shown.join("\n")).filter(|text| !text.is_empty())
}

fn readable_block(block: &Value) -> Option<String> {
    let subject = ["command", "file_path", "pattern", "path"].iter().find_map(|name| block["input"][name].as_str());
    text_of(&block["text"]).or_else(|| Some(format!("{} {}", block["name"].as_str()?, subject.unwrap_or_default())))
}

fn text_of(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// The event with which Claude Code ends, if the file ends with one.
fn result_in(path: PathBuf, limit: u64) -> Option<Value> {
    let event = |line: &str| serde_json::from_str(line).ok().filter(|event: &Value| event["type"] == "result");
    files::tail(&path, 0, limit).lines().rev().take(20).find_map(event)
}

pub(crate) fn answer_of(job: &Job) -> String {
    let said = result_in(job.file("answer"), MAX_TEXT_BYTES).and_then(|event| text_of(&event["result"]));
    said.unwrap_or_else(|| files::tail(&job.file("answer"), 0, MAX_TEXT_BYTES))
}

/// Notes what a program says that it spent. An agent of ours notes that itself.
pub(crate) fn note_cost(job: &Job) -> Result<()> {
    let usd = result_of_program(job).and_then(|event| event["total_cost_usd"].as_f64());
    usd.filter(|usd| *usd >= 0.0).map_or(Ok(()), |usd| job.set_usd(usd))
}

/// Whether a runner says that it gave up on a limit of its provider's, of rate or of use.
pub(crate) fn has_reached_limit(job: &Job) -> bool {
    job.file(LIMITED_FILE).exists()
        || result_of_program(job).is_some_and(|event| event["api_error_status"] == RATE_LIMITED)
}

fn result_of_program(job: &Job) -> Option<Value> {
    let mut files = [job.file("answer"), job.log()].into_iter().filter(|_| !Order::is_in(job));
    files.find_map(|path| result_in(path, MAX_LINE_BYTES))
}
