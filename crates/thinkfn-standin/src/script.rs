use std::collections::{BTreeMap, VecDeque};

use serde::Deserialize;
use serde_json::Value;

/// What the stand-in does. A request meets these in the order in which they are listed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    /// Requests beyond this many at once get a 429.
    pub at_once: Option<usize>,
    /// Requests beyond this many in any second get a 429.
    pub per_second: Option<usize>,
    /// This share of requests, picked by a seeded generator, gets a 529.
    pub overloaded: f64,
    /// A request of more bytes than this is refused as too long for the model.
    pub context_bytes: Option<usize>,
    /// A request whose body holds the text gets the reply.
    pub when: Vec<(String, Reply)>,
    /// An agent's replies. A request gets the one that comes after all the calls that it has, so that it gets the same
    /// one however often it is sent.
    pub turns: Vec<Reply>,
    /// Each of these is used once.
    pub replies: VecDeque<Reply>,
    /// The reply to everything else.
    pub otherwise: Option<Reply>,
    /// Batches stay in progress until a script without this is set.
    pub hold_batches: bool,
    /// A batch is accepted, but the response to its submission is lost.
    pub lose_submissions: bool,
    /// A batch ends, but its results have been deleted.
    pub lose_results: bool,
    /// Keeps only the counts of requests, for long runs.
    pub forget: bool,
}

impl Script {
    /// These replies, each used once.
    pub fn of(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self { replies: replies.into_iter().collect(), ..Self::default() }
    }

    /// The same reply to every request.
    pub fn always(reply: Reply) -> Self {
        Self { otherwise: Some(reply), ..Self::default() }
    }
}

/// One response.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    /// The model's text, as it is.
    pub text: Option<String>,
    /// A value, sent as a model would that follows the request's schema.
    pub value: Value,
    /// Tools to call: natively if the request offers them, and otherwise as JSON text.
    pub calls: Vec<Call>,
    /// Makes the value the digits that follow this text in the request, so that each request has its own answer.
    pub number_after: Option<String>,
    /// Reasoning to send ahead of the answer.
    pub reasoning: Option<String>,
    /// `length`, `refusal`, or a stop reason in the format's own words.
    pub stop: Option<String>,
    /// An HTTP error.
    pub status: Option<u16>,
    /// The error's code.
    pub code: Option<String>,
    /// The error's message.
    pub message: Option<String>,
    /// A body to send in place of all the above; as events if it starts like them.
    pub raw: Option<String>,
    /// Extra response headers.
    pub headers: BTreeMap<String, String>,
    /// How the stream breaks, just after its first text.
    pub fault: Option<Fault>,
    /// How long to wait before responding.
    pub delay_ms: u64,
    /// Splits the text into events of this many characters.
    pub characters_per_event: Option<usize>,
    /// Sends the body in writes of this many bytes.
    pub bytes_per_write: Option<usize>,
    /// How long to wait between writes.
    pub pause_ms: u64,
}

/// A call to a tool.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// Its name, without any prefix that a program adds.
    pub tool: String,
    /// Its arguments. A string is sent as it is, so that it can be broken JSON.
    pub args: Value,
}

/// A way for a stream to go wrong under HTTP 200.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// It sends an error event.
    Error,
    /// It ends in good order, but early.
    End,
    /// The connection is cut.
    Drop,
    /// It sends only pings from then on.
    Pings,
}

impl Reply {
    /// The model says this.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    /// The model answers with this value.
    pub fn value(value: impl Into<Value>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }

    /// The model calls these tools.
    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self {
            calls: calls.into_iter().map(|(tool, args)| Call { tool: tool.to_owned(), args }).collect(),
            ..Self::default()
        }
    }

    /// The server answers with this HTTP error.
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    /// Adds a response header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.to_owned(), value.to_owned());
        self
    }
}
