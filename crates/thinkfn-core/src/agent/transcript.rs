//! A conversation as one text: for a model that takes only text, for one that takes over, and for a shorter prompt.

use std::fmt::Write;
use std::sync::Arc;

use super::{Message, ToolCall};
use crate::json::Value;
use crate::prompt::tag_suffix;
use crate::text::abridge;

/// How much is kept of each part of an old step.
const DIGEST_BYTES: usize = 160;

/// Every message, in full.
pub fn transcript(messages: &[Arc<Message>]) -> String {
    let mut text = String::with_capacity(messages.iter().map(|message| message.bytes() + 40).sum());
    messages.iter().for_each(|message| write(message, usize::MAX, &mut text));
    text.truncate(text.trim_end().len());
    text
}

/// The conversation in about `budget` bytes: the first task and the one at `task` whole, the newest steps whole, older
/// ones in brief, and the oldest only counted.
pub(super) fn condensed(log: &[Arc<Message>], task: usize, budget: usize) -> String {
    let mut room = budget.saturating_sub(log[task].bytes());
    let (mut parts, mut is_recent, mut left_out) = (Vec::new(), true, 0);
    for (position, message) in log.iter().enumerate().rev() {
        let is_newest = position + 1 == log.len();
        is_recent &= message.bytes() + budget / 4 < room;
        let limit = match &**message {
            _ if position == task || is_recent => usize::MAX,
            Message::Ours { results, .. } if is_newest => (room * 3 / 4 / results.len().max(1)).max(DIGEST_BYTES),
            Message::Ours { .. } if position == 0 => (budget / 8).max(DIGEST_BYTES),
            Message::Ours { .. } | Message::Model(_) => DIGEST_BYTES,
        };
        let mut part = String::new();
        write(message, limit, &mut part);
        if position == task || position == 0 || is_newest || (left_out == 0 && part.len() <= room) {
            if left_out > 0 {
                let _ = write!(part, "({} earlier messages are left out here.)\n\n", std::mem::take(&mut left_out));
            }
            room = room.saturating_sub(if position == task { 0 } else { part.len() });
            parts.push(part);
        } else {
            left_out += 1;
        }
    }
    parts.reverse();
    parts.concat() + "That is the work so far, shortened at each […]. Read again whatever you need, and go on."
}

fn write(message: &Message, limit: usize, out: &mut String) {
    match message {
        Message::Model(turn) => {
            let calls = turn.calls.iter().map(|call| abridge(&as_json(call), limit).into_owned());
            let said = (!turn.text.is_empty()).then(|| abridge(&turn.text, limit).into_owned());
            section("you", "", &said.into_iter().chain(calls).collect::<Vec<_>>().join("\n"), out);
        }
        Message::Ours { results, text } => {
            for result in results {
                let tool = format!(" tool={}", Value::from(&*result.name));
                section("result", &tool, &abridge(&result.outcome.text, limit), out);
            }
            if !text.is_empty() {
                out.extend([&abridge(text, limit), "\n\n"]);
            }
        }
    }
}

/// Each has a suffix of its own, so that a new section leaves the earlier ones, and the provider's cache, as they were.
pub(super) fn section(tag: &str, attributes: &str, text: &str, out: &mut String) {
    let suffix = tag_suffix(&[text]);
    let _ = write!(out, "<{tag}{suffix}{attributes}>\n{text}\n</{tag}{suffix}>\n\n");
}

pub(super) fn as_json(call: &ToolCall) -> String {
    let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    format!(r#"{{"tool": {}, "args": {arguments}}}"#, Value::from(&*call.name))
}
