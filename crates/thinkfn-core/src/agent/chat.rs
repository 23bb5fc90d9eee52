//! A conversation with a model, in no provider's format.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// One message. The two kinds take turns, starting with ours.
#[derive(Clone, Debug)]
pub enum Message {
    /// What we say.
    Ours {
        /// One for each call of the model's last turn.
        results: Vec<ToolResult>,
        /// A task, or what was wrong with the last turn; it may be empty.
        text: String,
    },
    /// What the model said.
    Model(Turn),
}

/// One reply of the model.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Turn {
    /// What it said, besides its calls.
    pub text: String,
    /// The tools that it called.
    pub calls: Vec<ToolCall>,
    /// The reply in the provider's own form, which goes back untouched, reasoning included.
    pub raw: Vec<Box<RawValue>>,
    /// Why none of it can be used.
    pub problem: Option<String>,
    /// Whether it stopped at the token limit.
    pub is_cut_off: bool,
    /// The tokens of the prompt and the reply together, as the provider counted them.
    pub tokens: u64,
}

/// A model's request to use a tool.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct ToolCall {
    /// What its result is sent back under.
    pub id: String,
    /// The tool.
    pub name: String,
    /// JSON, as the model wrote it.
    pub arguments: String,
}

/// What came of using a tool.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Outcome {
    /// What the model is told.
    pub text: String,
    /// Whether it failed.
    pub is_error: bool,
    /// Whether it failed because the rules don't allow it.
    pub is_denied: bool,
}

impl Outcome {
    /// It worked.
    pub fn done(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// It didn't.
    pub fn failed(problem: impl std::fmt::Display) -> Self {
        Self { text: format!("error: {problem}"), is_error: true, is_denied: false }
    }

    /// It wasn't allowed.
    pub fn denied(reason: impl std::fmt::Display) -> Self {
        Self { is_denied: true, ..Self::failed(format_args!("not permitted: {reason}")) }
    }
}

/// The answer to a [`ToolCall`].
#[derive(Clone, Debug)]
pub struct ToolResult {
    /// The call's id.
    pub id: String,
    /// The call's tool.
    pub name: String,
    /// What came of it.
    pub outcome: Outcome,
}

impl Message {
    /// About how much of a prompt it takes.
    pub(super) fn bytes(&self) -> usize {
        const FRAME: usize = 60;
        match self {
            Self::Ours { results, text } => {
                text.len() + results.iter().map(|result| result.outcome.text.len() + FRAME).sum::<usize>()
            }
            Self::Model(turn) => {
                turn.text.len() + turn.calls.iter().map(|call| call.arguments.len() + FRAME).sum::<usize>()
            }
        }
    }
}
