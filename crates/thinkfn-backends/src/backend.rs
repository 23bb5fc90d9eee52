use std::any::Any;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

pub use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use thinkfn_core::agent::{Message, Tool, ToolCall};
use thinkfn_core::json::Value;
use thinkfn_core::{Dialect, Error, ErrorKind, Result, Shape, Tokens};
use tokio::sync::watch;

use crate::{Attachment, Batches};

/// Hosted models take at least 200,000, which must hold the reply too.
pub(crate) const CONTEXT_TOKENS: usize = 150_000;

/// A way to get a reply from a model.
///
/// An error of the kind [`ErrorKind::Transient`] is retried; any other ends the call.
pub trait Backend: Send + Sync {
    /// Makes one try. Dropping the future must abandon the request.
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>>;

    /// The model to use when none is chosen.
    fn default_model(&self) -> Option<&str> {
        None
    }

    /// The subset of JSON Schema that it can enforce, if any.
    fn dialect(&self) -> Option<Dialect> {
        None
    }

    /// Where its requests go, without credentials.
    fn address(&self) -> &str {
        ""
    }

    /// Whether it reads the prompt, and so can be told what was wrong with its last reply.
    fn reads_prompt(&self) -> bool {
        true
    }

    /// Whether it passes a question's [`attachments`](Question::attachments) on to the model.
    fn takes_attachments(&self) -> bool {
        false
    }

    /// Its batch API, if it has one.
    #[doc(hidden)]
    fn batches(&self) -> Option<Batches> {
        None
    }

    /// A back end for the requests of one agent's [`Chat`], if this one can call tools natively.
    #[doc(hidden)]
    fn for_chat(self: Arc<Self>) -> Option<Arc<dyn Backend>> {
        None
    }

    /// How many tokens of prompt its models can be relied on to take. An agent's conversation is shortened past this.
    fn context_tokens(&self) -> usize {
        CONTEXT_TOKENS
    }

    /// Checks that it would answer, without spending anything, and says what was found.
    fn probe<'a>(&'a self, _model: Option<&'a str>) -> BoxFuture<'a, Result<String>> {
        Box::pin(async { Ok("ready".to_owned()) })
    }
}

/// What the program asked, before it became a prompt.
#[derive(Clone)]
pub struct Question {
    /// The function's name.
    pub name: Option<Arc<str>>,
    /// The module that the function is in.
    pub module: Option<Arc<str>>,
    /// What to do.
    pub instructions: Arc<str>,
    /// What to do it to.
    pub inputs: Vec<(String, Value)>,
    /// The images and PDFs among the inputs, in each of whose places stands its label.
    pub attachments: Vec<Attachment>,
    /// The type of the answer.
    pub shape: Arc<Shape>,
    /// The call as the front end has it, such as with its inputs as Python objects.
    #[doc(hidden)]
    pub context: Option<Arc<dyn FrontEnd>>,
    /// Where to show replies as they arrive, when the caller is streaming.
    pub transcript: Option<Transcript>,
}

/// A call as a front end has it.
pub trait FrontEnd: Any + Send + Sync {
    /// The inputs in the form that names a recording.
    fn inputs_as_recorded(&self) -> Result<Value>;
}

/// The text of the reply that is arriving.
#[derive(Clone, Default)]
pub struct Transcript(watch::Sender<String>);

impl Transcript {
    /// Shows the reply so far. Text that is shorter than the last starts a new reply.
    pub fn show(&self, so_far: &str) {
        self.0.send_if_modified(|shown| {
            let is_changed = shown.len() != so_far.len();
            match so_far.get(shown.len()..) {
                Some(more) => shown.push_str(more),
                None => so_far.clone_into(shown),
            }
            is_changed
        });
    }

    /// Follows the text.
    pub fn watch(&self) -> watch::Receiver<String> {
        self.0.subscribe()
    }
}

impl Question {
    /// A question with no name and no inputs yet.
    pub fn new(instructions: Arc<str>, shape: Arc<Shape>) -> Self {
        Self {
            name: None,
            module: None,
            instructions,
            inputs: Vec::new(),
            attachments: Vec::new(),
            shape,
            context: None,
            transcript: None,
        }
    }
}

/// One request for one reply.
#[derive(Clone)]
pub struct Request {
    /// What the prompt was made from.
    pub question: Arc<Question>,
    /// The program's own part of the system prompt.
    pub opening: Option<String>,
    /// The whole system prompt.
    pub system: String,
    /// The user's message.
    pub prompt: String,
    /// The schema to enforce, in the back end's [`dialect`](Backend::dialect).
    pub schema: Option<Arc<RawValue>>,
    /// Which answer of the call this asks for, counting from 1.
    pub attempt: u32,
    /// The model.
    pub model: Option<String>,
    /// The key that the program gave for this back end.
    pub api_key: Option<Secret>,
    /// How hard the model should think.
    pub effort: Option<Effort>,
    /// How freely the model picks its words.
    pub temperature: Option<f64>,
    /// The most tokens that the reply may take.
    pub max_tokens: Option<u32>,
    /// The longest that the model may go without making progress.
    pub timeout: Duration,
    /// How long to keep a process that has nothing to do.
    pub keep_warm: Duration,
    /// An agent's conversation, which is sent in place of the prompt.
    #[doc(hidden)]
    pub chat: Option<Chat>,
}

/// A conversation in which the model calls tools natively.
#[derive(Clone)]
pub struct Chat {
    /// The tools, which stay the same throughout.
    pub tools: Arc<[Tool]>,
    /// All that has been said. The last message is ours.
    pub messages: Vec<Arc<Message>>,
}

/// What a model said.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// The answer, without any reasoning that came apart from it.
    pub text: String,
    /// Why the model stopped.
    pub stop: Stop,
    /// The tokens used, where they are reported.
    pub tokens: Option<Tokens>,
    /// The cost in US dollars, where the back end knows it better than a price table does.
    pub usd: Option<f64>,
    /// The model that answered, where the request didn't name it exactly.
    pub model: Option<String>,
    /// How likely each possible answer was, where the model says.
    pub probabilities: Vec<Probabilities>,
    /// In a chat, the tools that it called.
    #[doc(hidden)]
    pub calls: Vec<ToolCall>,
    /// In a chat, the reply in the provider's own form.
    #[doc(hidden)]
    pub raw: Vec<Box<RawValue>>,
}

/// How likely the model found each of the values that an answer, or one of its fields, could have.
#[derive(Clone, Debug, PartialEq)]
pub struct Probabilities {
    /// The field; none for an answer that isn't a record.
    pub field: Option<String>,
    /// Each value, with its probability. They add up to about 1.
    pub options: Vec<(Value, f64)>,
}

impl Probabilities {
    /// The probability of a label, a level or a bool, given as text.
    pub fn of(&self, option: &str) -> Option<f64> {
        self.options.iter().find(|(value, _)| value.to_text() == option).map(|(_, probability)| *probability)
    }
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub enum Stop {
    /// It had finished.
    #[default]
    Finished,
    /// It ran out of tokens.
    CutOff,
    /// It, or a filter, declined; with any reason given.
    Refused(String),
    /// It stopped for another reason, given here. The text is not an answer, but asking again may bring one.
    Unfinished(String),
}

/// How hard a model should think. Not every model takes every level.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the providers' own, and say it all")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl FromStr for Effort {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name))
            .map_err(|error| Error::new(ErrorKind::Config, format!("effort: {error}")))
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

/// A key, which `Debug` doesn't show.
#[derive(Clone, Deserialize, Eq, PartialEq)]
#[serde(from = "String")]
pub struct Secret(Arc<str>);

impl Secret {
    /// The key itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// The error without the key, which servers and users' own back ends sometimes quote.
    pub fn scrub(&self, error: Error) -> Error {
        // A stand-in for a key, such as `x`, would match all over the message.
        if self.0.len() < 8 { error } else { error.map_message(|message| message.replace(&*self.0, "[key]")) }
    }
}

impl<T: AsRef<str>> From<T> for Secret {
    fn from(key: T) -> Self {
        // A key read from a file often ends in a newline.
        Self(key.as_ref().trim().into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("[key]")
    }
}
