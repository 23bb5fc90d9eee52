//! A run's replies, as a recording holds them. This is thunc's format.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thinkfn_core::agent::{ToolCall, Turn, text_protocol};
use thinkfn_core::json::{self, Syntax, Value};

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Recorded {
    calls: Vec<RecordedCall>,
    /// The reply as text, for people.
    pub(super) raw: String,
    problem: Option<String>,
    /// Whether these are more calls of the reply before.
    same_turn: bool,
}

#[derive(Deserialize, Serialize)]
struct RecordedCall {
    id: Option<String>,
    tool: String,
    args: Box<RawValue>,
    problem: Option<String>,
}

impl From<&Turn> for Recorded {
    fn from(turn: &Turn) -> Self {
        let call = |call: &ToolCall| {
            let arguments =
                json::parse(if call.arguments.is_empty() { "{}" } else { &call.arguments }, Syntax::Lenient);
            let arguments = arguments.ok().filter(|arguments| matches!(arguments, Value::Object(_)));
            RecordedCall {
                id: None,
                tool: call.name.clone(),
                problem: arguments.is_none().then(|| "the arguments are not a JSON object".to_owned()),
                args: serde_json::value::to_raw_value(&arguments.unwrap_or(Value::Object(Vec::new())))
                    .unwrap_or_default(),
            }
        };
        let said = Some(turn.text.clone()).filter(|text| !text.is_empty());
        Self {
            calls: turn.calls.iter().map(call).collect(),
            raw: said.into_iter().chain(turn.calls.iter().map(text_protocol::write)).collect::<Vec<_>>().join("\n"),
            problem: turn.problem.clone().or(turn.is_cut_off.then(|| "it was cut off".to_owned())),
            same_turn: false,
        }
    }
}

/// None if the recording is damaged.
pub(super) fn turns(replies: &RawValue) -> Option<VecDeque<Turn>> {
    let mut turns = VecDeque::<Turn>::new();
    for Recorded { calls, raw, problem, same_turn } in serde_json::from_str::<Vec<_>>(replies.get()).ok()? {
        let call = |RecordedCall { tool, args, problem, .. }| ToolCall {
            id: String::new(),
            name: tool,
            arguments: if problem.is_some() { "null" } else { args.get() }.to_owned(),
        };
        let calls: Vec<_> = calls.into_iter().map(call).collect();
        match turns.back_mut().filter(|_| same_turn) {
            Some(last) => last.calls.extend(calls),
            None => turns.push_back(Turn {
                text: if calls.is_empty() { raw } else { String::new() },
                calls,
                problem,
                ..Turn::default()
            }),
        }
    }
    Some(turns)
}
