//! Getting the model's next turn: natively or as text, and from the next model when one fails.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use thinkfn_backends::{Backend, Chat, PerProcess, Question, Reply, Request, Stop, locked};
use thinkfn_core::Framing;
use thinkfn_core::agent::briefing::Briefing;
use thinkfn_core::agent::{self as engine, Engine, Event, Turn, text_protocol, transcript};
use thinkfn_core::text::{digest, hex};

use super::{Protocol, Watch};
use crate::ask::{another_model_may_help, declined};
use crate::delivery::Delivery;
use crate::settings::{Resolved, Route};
use crate::{Error, ErrorKind, Result, Scope, Usage};

/// How servers say that a prompt is too long.
#[rustfmt::skip]
const OVERFLOW_SIGNS: &[&str] = &[
    "prompt is too long", "input is too long", "context length", "context size", "context window", "context limit",
    "input token count", "maximum length", "input_too_large", "request_too_large", "request too large",
];

/// The models that refused tools, and then answered in text.
static TEXT_ONLY: PerProcess<Mutex<HashSet<String>>> = PerProcess::new(Mutex::default);

pub(super) struct Speaker {
    /// The model in use, and then those that may take over.
    route: Route,
    fallbacks: VecDeque<Route>,
    protocol: Protocol,
    /// None while it speaks text.
    native: Option<Arc<dyn Backend>>,
    has_replied: bool,
    /// Why it has just fallen back to text. If that fails too, tools weren't the trouble.
    refusal: Option<Error>,
    tools: Arc<[engine::Tool]>,
    native_system: String,
    text_system: String,
}

impl Speaker {
    pub(super) fn new(
        settings: &Resolved<'_>,
        protocol: Protocol,
        briefing: &Briefing<'_>,
        tools: Arc<[engine::Tool]>,
    ) -> Result<Self> {
        let mut fallbacks = VecDeque::from(settings.routes()?);
        let route =
            fallbacks.pop_front().ok_or_else(|| Error::new(ErrorKind::Config, "the list of models is empty"))?;
        let protocol = if settings.client.fake().is_some() { Protocol::Text } else { protocol };
        Ok(Self {
            native: connect(&route, protocol)?,
            route,
            fallbacks,
            protocol,
            has_replied: false,
            refusal: None,
            native_system: briefing.write(None),
            text_system: briefing.write(Some(&tools)),
            tools,
        })
    }

    pub(super) fn route(&self) -> &Route {
        &self.route
    }

    pub(super) fn protocol_name(&self) -> &'static str {
        if self.native.is_some() { "native" } else { "text" }
    }

    /// A digest of what its turns are tied to.
    pub(super) fn signature(&self, max_steps: u32) -> String {
        let model = format!("{} {:?} {} {max_steps}", self.route.name, self.route.model, self.protocol_name());
        hex(&digest([model.as_bytes(), self.text_system.as_bytes()])[..16])
    }

    /// The size of what every request has, besides the conversation.
    pub(super) fn fixed_bytes(&self) -> usize {
        self.text_system.len()
    }

    pub(super) async fn ask(
        &mut self,
        engine: &Engine,
        settings: &Resolved<'_>,
        question: &Arc<Question>,
        watch: &Watch,
        usage: &mut Usage,
    ) -> Result<Event> {
        let delivered = self.delivery(engine, settings, question, watch)?.send().await;
        *usage += delivered.usage;
        let error = match delivered.outcome {
            Ok(Reply { stop: Stop::Refused(why), .. }) => declined(&why),
            Ok(reply) => {
                if let Some(refusal) = self.refusal.take() {
                    text_only().insert(key(&self.route));
                    let subject =
                        format!("the {} back end refused tools, so agents call them as text", self.route.name);
                    settings.client.warn(&subject, &refusal.message());
                }
                self.has_replied = true;
                return Ok(Event::Replied(self.turn(reply)));
            }
            Err(error) => error,
        };
        let said = error.message().to_lowercase();
        let is_refused = error.kind() == ErrorKind::Request;
        if is_refused && (error.status() == Some(413) || OVERFLOW_SIGNS.iter().any(|sign| said.contains(sign))) {
            return Ok(Event::Overflowed);
        } else if is_refused && self.native.is_some() && self.protocol == Protocol::Auto && !self.has_replied {
            (self.native, self.refusal) = (None, Some(error.clone()));
        } else if let Some(next) = self.fallbacks.pop_front().filter(|_| another_model_may_help(&error)) {
            (self.native, self.has_replied, self.refusal) = (connect(&next, self.protocol)?, false, None);
            self.route = next;
        } else {
            return Err(self.refusal.take().filter(|_| is_refused).unwrap_or(error));
        }
        let model = self.route.model.as_deref().unwrap_or_default();
        watch.emit(
            "fallback",
            [("protocol", self.protocol_name().into()), ("model", model.into()), ("reason", error.message().into())],
        );
        Ok(Event::HandedOver)
    }

    fn delivery(
        &self,
        engine: &Engine,
        settings: &Resolved<'_>,
        question: &Arc<Question>,
        watch: &Watch,
    ) -> Result<Delivery> {
        let mut route = self.route.clone();
        if !question.attachments.is_empty() && !route.backend.takes_attachments() {
            return Err(Error::new(ErrorKind::Input, format!("the {} back end takes no images or PDFs", route.name)));
        }
        let request = match &self.native {
            Some(native) => {
                route.backend = native.clone();
                let chat = Some(Chat { tools: self.tools.clone(), messages: engine.messages().to_vec() });
                Request { chat, ..settings.request(&route, question, self.native_system.clone(), String::new()) }
            }
            None => settings.request(&route, question, self.text_system.clone(), transcript(engine.messages())),
        };
        let listener = watch.clone();
        Ok(Delivery {
            route,
            request: Request { attempt: engine.replies() + 1, ..request },
            retries: settings.transport_retries(!self.fallbacks.is_empty()),
            scope: Scope::current(),
            framing: Framing::default(),
            receipt: None,
            on_retry: Some(Box::new(move |tries, error| {
                listener.emit("retry", [("attempt", (tries as usize).into()), ("error", error.message().into())]);
            })),
        })
    }

    fn turn(&self, Reply { text, stop, tokens, calls, raw, .. }: Reply) -> Turn {
        let turn = if self.native.is_some() {
            Turn { text, calls, raw, ..Turn::default() }
        } else {
            text_protocol::read(&text)
        };
        Turn {
            is_cut_off: stop == Stop::CutOff,
            tokens: tokens.unwrap_or_default().total(),
            problem: if let Stop::Unfinished(why) = stop {
                Some(format!("it stopped unfinished ({why})"))
            } else {
                turn.problem
            },
            ..turn
        }
    }
}

/// What calls tools natively on this route, if that is wanted and possible.
fn connect(route: &Route, protocol: Protocol) -> Result<Option<Arc<dyn Backend>>> {
    let unable = |what: &str| Error::new(ErrorKind::Config, format!("the {} back end can't {what}", route.name));
    match (protocol, route.backend.clone().for_chat()) {
        _ if !route.backend.reads_prompt() => Err(unable("run an agent").with_hint("choose one that writes text")),
        (Protocol::Native, None) => Err(unable("call tools natively").with_hint("leave `protocol` unset")),
        (Protocol::Text, _) => Ok(None),
        (Protocol::Auto, _) if text_only().contains(&key(route)) => Ok(None),
        (Protocol::Auto | Protocol::Native, native) => Ok(native),
    }
}

fn text_only() -> MutexGuard<'static, HashSet<String>> {
    locked(TEXT_ONLY.get())
}

fn key(route: &Route) -> String {
    format!("{} {} {:?}", route.name, route.backend.address(), route.model)
}
