//! One call, from question to checked value: each model in turn, and each re-ask. Every front end's typed calls come through here.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use thinkfn_backends::{PerProcess, Question, Reply, Request, Stop, locked};
use thinkfn_core::json::Value;
use thinkfn_core::text::{abridge, count, printable};
use thinkfn_core::{Framing, Lowered, Shape, prompt};

use crate::delivery::Delivery;
use crate::events::CallWatch;
use crate::memory::Memory;
use crate::settings::{Resolved, Route};
use crate::shared::Flight;
use crate::trace::Account;
use crate::{Client, Error, ErrorKind, Probabilities, Rejected, Result, Scope, Settings, Usage, input};

/// How much of the last reply and its problems an error's message shows; the error itself has them whole.
const SHOWN_BYTES: usize = 400;

/// The address, model and schema of each request that was refused with its schema and accepted without it.
static REFUSED_SCHEMAS: PerProcess<Mutex<HashSet<String>>> = PerProcess::new(Mutex::default);

/// A checked value, and how it was come by.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The value.
    pub value: T,
    /// The model that gave it.
    pub model: Option<String>,
    /// Whether the model was asked just now, or its answer had been kept.
    pub source: Source,
    /// The replies that were sent back first.
    pub rejected: Vec<Rejected>,
    /// How likely each possible value was. Only Jev says, and only when it has just been asked.
    pub probabilities: Vec<Probabilities>,
    /// What the call used, re-asks and retries included.
    pub usage: Usage,
}

/// Where an answer came from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Source {
    /// A model, just now.
    Model,
    /// The cache.
    Cache,
    /// An earlier run of a durable job.
    Journal,
    /// The recordings.
    Recording,
}

/// Asks until `accept` takes a value that fits the question's shape.
///
/// An error from `accept` of the kind [`ErrorKind::InvalidReply`] goes back to the model; any other ends the call.
pub async fn ask<T>(
    client: &Client,
    question: Question,
    settings: &Settings,
    accept: impl Fn(&Value) -> Result<T>,
) -> Result<Answer<T>> {
    Asker::new(client, settings)?.ask(question, accept).await
}

/// For many calls with the same settings, which it reads only once.
pub struct Asker<'a> {
    pub(crate) settings: Resolved<'a>,
    /// Found when first needed, since replaying a recording needs none.
    routes: OnceLock<Result<Vec<Route>>>,
}

impl<'a> Asker<'a> {
    /// Reads the environment and the settings files.
    pub fn new(client: &'a Client, settings: &'a Settings) -> Result<Self> {
        Ok(Self { settings: Resolved::new(client, settings)?, routes: OnceLock::new() })
    }

    /// As [`ask`].
    pub async fn ask<T>(&self, question: Question, accept: impl Fn(&Value) -> Result<T>) -> Result<Answer<T>> {
        input::check(&question)?;
        let (settings, question, scope) = (&self.settings, Arc::new(question), Scope::current());
        let memory = Memory::new(settings, &question, &scope)?;
        let (account, watch) = (Account::new(settings, &question), CallWatch::new(&question));
        let mut asking = Asking {
            settings,
            routes: &self.routes,
            question: &question,
            scope: &scope,
            memory,
            flights: Vec::new(),
            is_journalled: false,
            account,
            watch,
            accept,
        };
        let outcome = scope.unless_cancelled(asking.recall_or_ask()).await;
        let Asking { mut account, mut watch, .. } = asking;
        watch.end(outcome.as_ref().map(|(_, value)| value), account.source, account.model(), account.usage);
        account.finish(outcome)
    }
}

struct Asking<'a, Accept> {
    settings: &'a Resolved<'a>,
    routes: &'a OnceLock<Result<Vec<Route>>>,
    question: &'a Arc<Question>,
    scope: &'a Scope,
    memory: Memory<'a>,
    /// Held until the answer is in the cache, so that an identical call in between still finds them.
    flights: Vec<Flight>,
    /// Whether the last reply was recorded in the durable job as it arrived.
    is_journalled: bool,
    account: Account<'a>,
    watch: CallWatch<'a>,
    accept: Accept,
}

impl<T, Accept: Fn(&Value) -> Result<T>> Asking<'_, Accept> {
    async fn recall_or_ask(&mut self) -> Result<(T, Value)> {
        let (shape, accept) = (&self.question.shape, &self.accept);
        let check = |text: &str, framing| check(shape, text, framing, accept);
        if let Some(recalled) = self.memory.replay(check)? {
            self.account.recalled(Source::Recording, recalled.model);
            return Ok(recalled.checked);
        }
        let routes = self.routes.get_or_init(|| self.settings.routes()).as_ref().map_err(Error::clone)?;
        routes.iter().take(1).for_each(|route| self.account.asks(route));
        self.watch.asks(routes.first());
        let (checked, route, source) = match self.memory.recall(routes, check)? {
            Some((recalled, source)) => {
                self.account.recalled(source, recalled.model);
                (recalled.checked, None, source)
            }
            // Boxed, so that an answer that was kept doesn't pay for moving a large future about.
            None => {
                Box::pin(self.each_model(routes)).await.map(|(checked, route)| (checked, Some(route), Source::Model))?
            }
        };
        self.memory.keep(
            &checked.1,
            source,
            self.is_journalled,
            route.or(routes.first()).map(|route| &*route.name),
            self.account.model(),
        );
        Ok(checked)
    }

    async fn each_model<'r>(&mut self, routes: &'r [Route]) -> Result<((T, Value), &'r Route)> {
        for (position, route) in routes.iter().enumerate() {
            self.account.asks(route);
            self.watch.asks(Some(route));
            let has_fallback = position + 1 < routes.len();
            if !self.question.attachments.is_empty() && !route.backend.takes_attachments() {
                return Err(Error::new(
                    ErrorKind::Input,
                    format!("the {} back end takes no images or PDFs", route.name),
                ));
            }
            match self.each_attempt(route, has_fallback).await {
                Err(error) if has_fallback && another_model_may_help(&error) => {}
                outcome => return outcome.map(|checked| (checked, route)),
            }
        }
        Err(Error::new(ErrorKind::Config, "the list of models is empty"))
    }

    async fn each_attempt(&mut self, route: &Route, has_fallback: bool) -> Result<(T, Value)> {
        let mut retries_left = if route.backend.reads_prompt() { self.settings.retries() } else { 0 };
        let mut last = None;
        loop {
            self.watch.attempts(route, self.account.usage);
            let (replied, ended) = (self.reply(route, last.as_ref(), has_fallback).await, Instant::now());
            let (reply, framing) = replied.inspect_err(|error| self.watch.attempted(ended, None, Some(error)))?;
            let judged = self.judge(&reply, framing);
            self.watch.attempted(ended, Some(&reply.text), judged.as_ref().err());
            let problem = match judged {
                Ok(accepted) => {
                    self.account.accepted(reply);
                    return Ok(accepted);
                }
                Err(problem) => problem,
            };
            let rejected = Rejected { reply: reply.text, reason: problem.message().to_owned() };
            self.account.rejected.push(rejected.clone());
            if problem.kind() != ErrorKind::InvalidReply {
                return Err(problem);
            }
            if retries_left == 0 {
                return Err(self.exhausted(problem, &rejected.reply));
            }
            retries_left -= 1;
            last = Some(rejected);
        }
    }

    /// Gets a reply, under the provider's own enforcement of the type unless the provider refuses that.
    async fn reply(&mut self, route: &Route, last: Option<&Rejected>, has_fallback: bool) -> Result<(Reply, Framing)> {
        let question = self.question;
        let refused = || locked(REFUSED_SCHEMAS.get());
        let key = |lowered: &Lowered| format!("{} {:?} {}", route.backend.address(), route.model, lowered.schema);
        let wanted = self.settings.get(|settings| &settings.native_schema) != Some(&false);
        let lowered = route.backend.dialect().filter(|_| wanted).and_then(|dialect| question.shape.lower(dialect));
        let lowered = lowered.filter(|lowered| {
            let refused = refused();
            refused.is_empty() || !refused.contains(&key(lowered))
        });
        match (self.send(route, lowered, last, has_fallback).await, lowered) {
            // Servers word this in too many ways to tell it from other refusals, and a refused request is free.
            (Err(error), Some(lowered)) if error.kind() == ErrorKind::Request => {
                let unconstrained = self.send(route, None, last, has_fallback).await?;
                refused().insert(key(lowered));
                Ok(unconstrained)
            }
            (outcome, _) => outcome,
        }
    }

    async fn send(
        &mut self,
        route: &Route,
        lowered: Option<&Lowered>,
        last: Option<&Rejected>,
        has_fallback: bool,
    ) -> Result<(Reply, Framing)> {
        let (settings, question) = (self.settings, self.question);
        let framing = lowered.map(|lowered| lowered.framing).unwrap_or_default();
        let prompt = prompt::request(&question.instructions, &question.inputs, &question.shape, framing, last);
        let request = Request {
            schema: lowered.map(|lowered| lowered.schema.clone()),
            attempt: self.account.rejected.len() as u32 + 1,
            ..settings.request(route, question, prompt::system(settings.opening()), prompt)
        };
        let delivery = Delivery {
            route: route.clone(),
            request,
            retries: settings.transport_retries(has_fallback),
            scope: self.scope.clone(),
            framing,
            receipt: self.memory.receipt(),
            on_retry: None,
        };
        let delivered = match self.memory.is_cached() {
            true => self.flights.push_mut(Flight::join(delivery)).landed().await,
            false => delivery.send().await,
        };
        self.account.usage += delivered.usage;
        self.is_journalled = delivered.is_journalled;
        Ok((delivered.outcome?, framing))
    }

    fn judge(&self, reply: &Reply, framing: Framing) -> Result<(T, Value)> {
        match &reply.stop {
            Stop::Finished => check(&self.question.shape, &reply.text, framing, &self.accept),
            Stop::Unfinished(why) => {
                Err(Error::new(ErrorKind::InvalidReply, format!("the reply stopped unfinished ({why})")))
            }
            // Asking again would pay for the same tokens and stop at the same place.
            Stop::CutOff => Err(Error::new(ErrorKind::CutOff, "the reply was cut off at the token limit")
                .with_hint("raise `max_tokens`, lower `effort`, or ask for less in each call")),
            Stop::Refused(why) => Err(declined(why)),
        }
    }

    fn exhausted(&self, last_problem: Error, last_reply: &str) -> Error {
        let name = self.question.name.as_deref().unwrap_or("the call");
        let replies = count(self.account.rejected.len() as u64, "reply", "replies");
        let last_reply = abridge(last_reply, SHOWN_BYTES);
        last_problem
            .map_message(|reason| {
                let reason = abridge(reason, SHOWN_BYTES * 2);
                format!("{name} got no valid answer in {replies}; the last was {last_reply:?}: {}", printable(&reason))
            })
            .with_hint("make the instructions clearer, allow more `retries`, or use a stronger model")
    }
}

fn check<T>(shape: &Shape, text: &str, framing: Framing, accept: impl Fn(&Value) -> Result<T>) -> Result<(T, Value)> {
    let value =
        shape.read(text, framing).map_err(|problems| Error::new(ErrorKind::InvalidReply, problems.to_string()))?;
    Ok((accept(&value)?, value))
}

pub(crate) fn declined(why: &str) -> Error {
    let why = if why.is_empty() { "no reason was given" } else { why };
    Error::new(ErrorKind::Refused, format!("the model declined: {}", printable(&abridge(why, SHOWN_BYTES))))
}

/// Not a bad key or a wrong name: falling back would hide the mistake, and send every call to the dearer model.
pub(crate) fn another_model_may_help(error: &Error) -> bool {
    use ErrorKind::{CutOff, InvalidReply, Refused, Request, Transient, UnsupportedType};
    matches!(error.kind(), Transient | InvalidReply | Refused | CutOff | Request | UnsupportedType)
}
