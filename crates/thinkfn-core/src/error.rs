use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::Usage;

/// The result of anything in thinkfn that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong, for callers that handle some failures and not others.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is missing or wrong.
    Config,
    /// The return type can't be asked for or checked.
    UnsupportedType,
    /// An input can't be sent.
    Input,
    /// The provider doesn't accept the key or login.
    Auth,
    /// The account has no credit left, or has reached a limit that waiting briefly won't lift.
    Billing,
    /// The provider refused this request, and would refuse it again.
    Request,
    /// The provider was overloaded, unreachable or silent, and retrying didn't help.
    Transient,
    /// The model declined to answer.
    Refused,
    /// The reply stopped at the token limit.
    CutOff,
    /// No reply fitted the type and its checks.
    InvalidReply,
    /// A budget has been spent, or can't be kept.
    Budget,
    /// The store can't be used, so answers would be lost.
    Store,
    /// A recording is being replayed, and has no valid answer for this call.
    NotRecorded,
    /// The request waits for a batch.
    #[doc(hidden)]
    Deferred,
    /// Something may or may not have happened, and a person must say which.
    Undecided,
    /// The program's own code failed: a back end that it supplied, or the function given to a map.
    Program,
    /// An agent used up its steps or its time.
    Limit,
    /// A file isn't as a run left it, so changing it would lose someone's work.
    Conflict,
    /// The call was stopped before it finished.
    Cancelled,
}

/// A reply that didn't become a value.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct Rejected {
    /// The model's text.
    pub reply: String,
    /// Why it wasn't used.
    pub reason: String,
}

/// A failure: what happened, what to do next, and what it cost.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    status: Option<u16>,
    retry_after: Option<Duration>,
    rejected: Vec<Rejected>,
    usage: Usage,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    detail: Option<Arc<dyn Any + Send + Sync>>,
}

impl Error {
    /// An error whose message says what happened.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            hint: None,
            status: None,
            retry_after: None,
            rejected: Vec::new(),
            usage: Usage::default(),
            source: None,
            detail: None,
        }))
    }

    /// Adds what to do next.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds the HTTP status that the provider sent.
    pub fn with_status(mut self, status: u16) -> Self {
        self.0.status = Some(status);
        self
    }

    /// Adds how long the provider asked us to wait.
    pub fn with_retry_after(mut self, wait: Option<Duration>) -> Self {
        self.0.retry_after = wait;
        self
    }

    /// Adds the error that led to this one.
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Adds what the call had received and spent when it failed.
    pub fn with_history(mut self, rejected: Vec<Rejected>, usage: Usage) -> Self {
        self.0.rejected = rejected;
        self.0.usage = usage;
        self
    }

    /// Adds something that a layer above knows of the failure, such as the record of an agent's run.
    #[doc(hidden)]
    pub fn with_detail(mut self, detail: impl Any + Send + Sync) -> Self {
        self.0.detail = Some(Arc::new(detail));
        self
    }

    #[doc(hidden)]
    pub fn detail<T: Any>(&self) -> Option<&T> {
        self.0.detail.as_deref()?.downcast_ref()
    }

    /// Rewrites the message, keeping everything else.
    pub fn map_message(mut self, rewrite: impl FnOnce(&str) -> String) -> Self {
        self.0.message = rewrite(&self.0.message);
        self
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether any other call made in the same way would fail too, as with a bad key.
    pub fn dooms_every_call(&self) -> bool {
        use ErrorKind::{Auth, Billing, Budget, Cancelled, Config, Store, Undecided, UnsupportedType};
        // A 403 may be a gateway's filter objecting to this one input.
        self.status() != Some(403)
            && matches!(self.kind(), Auth | Billing | Budget | Cancelled | Config | Store | Undecided | UnsupportedType)
    }

    /// What happened.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do next.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// The HTTP status, when a provider sent one.
    pub fn status(&self) -> Option<u16> {
        self.0.status
    }

    /// How long the provider asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Each reply that didn't become a value, oldest first.
    pub fn rejected(&self) -> &[Rejected] {
        &self.0.rejected
    }

    /// What the failed call spent.
    pub fn usage(&self) -> Usage {
        self.0.usage
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.message())?;
        self.hint().map_or(Ok(()), |hint| write!(out, "\nhint: {hint}"))
    }
}

/// `main` and `unwrap` print this form, so it reads as a message too.
impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
