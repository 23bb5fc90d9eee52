//! A call whose type is a Rust type.

use std::any::{TypeId, type_name};
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thinkfn_backends::{BoxFuture, PerProcess, Question, runtime};
use thinkfn_core::Shape;
use thinkfn_core::json::Value;

use crate::ask::ask;
use crate::{Answer, Client, Effort, Error, ErrorKind, Result, Settings, Streamed, input, streaming};

static SHAPES: PerProcess<RwLock<HashMap<TypeId, Arc<Shape>>>> = PerProcess::new(RwLock::default);

/// A type that a model can be asked for: any that serde can read and schemars can describe.
#[diagnostic::on_unimplemented(
    message = "a model can't be asked for a `{Self}`",
    note = "give it #[derive(serde::Deserialize, schemars::JsonSchema)], and have it own its data"
)]
pub trait Returnable: DeserializeOwned + JsonSchema + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + Send + 'static> Returnable for T {}

/// What a check returns: a `bool`, or a `Result` whose error tells the model what to correct.
pub trait Verdict {
    /// The reason, if the value is rejected.
    fn objection(self) -> Option<String>;
}

impl Verdict for bool {
    fn objection(self) -> Option<String> {
        (!self).then(|| "the value has the right type, but fails the program's check on it".to_owned())
    }
}

impl<E: Display> Verdict for Result<(), E> {
    fn objection(self) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}

/// Starts a call. Await it, or finish it with [`blocking`](Call::blocking).
///
/// ```no_run
/// # async fn example(text: &str) -> thinkfn::Result<()> {
/// let tags: Vec<String> = thinkfn::call("List the topics.").input("text", text).await?;
/// # Ok(()) }
/// ```
pub fn call<T: Returnable>(instructions: impl AsRef<str>) -> Call<T> {
    let instructions = instructions.as_ref().trim().into();
    let question = shape_of::<T>().map(|shape| Question::new(instructions, shape));
    Call { question, settings: Settings::new(), client: None, deserialize, checks: Vec::new() }
}

type Check<T> = Box<dyn Fn(&T) -> Option<String> + Send + Sync>;

/// A call that hasn't been made yet.
#[must_use = "a call is made only when it is awaited, or finished with `blocking`"]
pub struct Call<T> {
    question: Result<Question>,
    settings: Settings,
    client: Option<Client>,
    /// Kept here, so that a type that can't be asked for is one compile error rather than one for each method.
    deserialize: fn(&Value) -> Result<T, String>,
    checks: Vec<Check<T>>,
}

/// Gives [`Call`] the builders of [`Settings`].
macro_rules! forward {
    ($($name:ident: $argument:ty),* $(,)?) => {$(
        #[doc = concat!("See [`Settings::", stringify!($name), "`].")]
        pub fn $name(mut self, $name: $argument) -> Self {
            self.settings = self.settings.$name($name);
            self
        }
    )*};
}

impl<T: Send + 'static> Call<T> {
    /// Adds an input. A string goes to the model as it is, and anything else as JSON.
    pub fn input(mut self, name: impl Into<String>, value: &(impl Serialize + ?Sized)) -> Self {
        self.question = self.question.and_then(|question| input::add(question, name.into(), value));
        self
    }

    /// Adds a check. A value that fails it goes back to the model, as one of the wrong type does.
    pub fn ensure<V: Verdict>(mut self, check: impl Fn(&T) -> V + Send + Sync + 'static) -> Self {
        self.checks.push(Box::new(move |value| check(value).objection()));
        self
    }

    /// Names the call, for errors and the trace.
    pub fn name(mut self, name: &str) -> Self {
        self.question.iter_mut().for_each(|question| question.name = Some(name.into()));
        self
    }

    #[doc(hidden)]
    pub fn module(mut self, module: &str) -> Self {
        self.question.iter_mut().for_each(|question| question.module = Some(module.into()));
        self
    }

    /// Uses this client.
    pub fn client(mut self, client: &Client) -> Self {
        self.client = Some(client.clone());
        self
    }

    forward! {
        system: impl Into<String>,
        retries: u32,
        backend: impl Into<String>,
        model: impl Into<String>,
        models: impl IntoIterator<Item = impl Into<String>>,
        effort: Effort,
        temperature: f64,
        max_tokens: u32,
        timeout: Duration,
        native_schema: bool,
        transport_retries: u32,
        cache: bool,
        cache_ttl: Duration,
    }

    /// Makes the call, and returns the value with what it cost.
    pub async fn answer(mut self) -> Result<Answer<T>> {
        let (client, settings) = self.take_choices();
        let (question, accept) = self.into_question()?;
        ask(&client, question, &settings, accept).await
    }

    #[cfg(feature = "agents")]
    #[doc(hidden)]
    pub fn prepare(mut self) -> Result<crate::prepared::Prepared> {
        let (client, settings) = self.take_choices();
        let (question, accept) = self.into_question()?;
        Ok(crate::prepared::Prepared {
            question,
            settings,
            client,
            check: Box::new(move |value| accept(value).map(drop)),
        })
    }

    fn take_choices(&mut self) -> (Client, Settings) {
        (self.client.take().unwrap_or_else(Client::current), std::mem::take(&mut self.settings))
    }

    /// The question, and what makes a checked value of an answer that fits its shape.
    pub(crate) fn into_question(self) -> Result<(Question, impl Fn(&Value) -> Result<T> + Send + Sync)> {
        let (deserialize, checks) = (self.deserialize, self.checks);
        let accept = move |value: &Value| {
            let rejected = |reason| Error::new(ErrorKind::InvalidReply, reason);
            let value = deserialize(value).map_err(rejected)?;
            checks.iter().find_map(|check| check(&value)).map_or(Ok(value), |reason| Err(rejected(reason)))
        };
        Ok((self.question?, accept))
    }

    /// Makes the call, giving what has arrived of the reply as it grows, and last the checked answer.
    pub fn stream(self) -> impl Stream<Item = Result<Streamed<T>>> + Send + Unpin {
        let Self { question, settings, client, deserialize, checks } = self;
        let streamed = streaming::stream(question, move |question| {
            Self { question: Ok(question), settings, client, deserialize, checks }.answer()
        });
        streamed.map(|streamed| {
            Ok(match streamed? {
                Streamed::Partial(value) => Streamed::Partial(serde_json::to_value(value).unwrap_or_default()),
                Streamed::Checked(answer) => Streamed::Checked(answer),
            })
        })
    }

    /// Makes the call, and blocks this thread until it ends.
    pub fn blocking(self) -> Result<T> {
        runtime::block_on(self.answer()).map(|answer| answer.value)
    }
}

impl<T: Send + 'static> IntoFuture for Call<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.answer().await.map(|answer| answer.value) })
    }
}

/// The shape of a type, compiled once.
#[cfg_attr(not(feature = "agents"), expect(unreachable_pub, reason = "it is exported only with agents"))]
pub fn shape_of<T: Returnable>() -> Result<Arc<Shape>> {
    if let Some(shape) = SHAPES.get().read().unwrap_or_else(PoisonError::into_inner).get(&TypeId::of::<T>()) {
        return Ok(shape.clone());
    }
    let shape = Shape::from_json(&schemars::schema_for!(T).as_value().to_string())
        .and_then(|shape| shape.refuse_shadowed_arms().map(|()| Arc::new(shape)))
        .map_err(|error| error.map_message(|message| format!("can't ask for a `{}`: {message}", type_name::<T>())))?;
    SHAPES.get().write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<T>(), shape.clone());
    Ok(shape)
}

/// Goes through text, which is how serde_json reads 128-bit integers exactly.
pub(crate) fn deserialize<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    let text = value.to_json();
    // Keeping track of the path slows reading, so it is only done to explain a failure.
    serde_json::from_str(&text).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text)).map_err(|error| {
            let (path, problem) = (error.path().to_string(), error.inner().to_string());
            let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
            match path.as_str() {
                "." => problem.to_owned(),
                _ => format!("${}{path}: {problem}", if path.starts_with('[') { "" } else { "." }),
            }
        })
    })
}
