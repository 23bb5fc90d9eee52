//! Testing a program with no model.
//!
//! ```
//! use thinkfn::testing::FakeModel;
//!
//! /// Score how soon this ticket needs an answer: 1 is next week, 5 is now.
//! #[thinkfn::function]
//! fn urgency(ticket: &str) -> thinkfn::Result<u8>;
//!
//! let model = FakeModel::new();
//! model.reply("urgent!").reply(5);
//! assert_eq!(model.scope().enter(|| urgency("The site is down."))?, 5);
//! assert!(model.requests()[1].prompt.contains("urgent!"));
//! # Ok::<(), thinkfn::Error>(())
//! ```
//!
//! To test against what a real model once said, use [`Settings::recordings`](crate::Settings::recordings).

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::Serialize;
use thinkfn_backends::{Backend, BoxFuture, Question, Reply, Request, locked};

use crate::{Client, Error, ErrorKind, Result, Scope, Tokens};

type Answerer = Arc<dyn Fn(&Request) -> String + Send + Sync>;

/// A scripted model. It answers whichever back end is asked for, and bypasses the cache, journals and recordings.
///
/// A reply that is a string is the model's text; any other value is sent as JSON. A request gets the next reply for its
/// function, or else the next of the others, or else what [`reply_with`](Self::reply_with) makes.
#[derive(Clone, Default)]
pub struct FakeModel(Arc<Mutex<(Replies<Answerer>, Vec<Request>)>>);

impl FakeModel {
    /// A model with no replies yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reply, to be used once.
    pub fn reply(&self, reply: impl Serialize) -> &Self {
        self.add(None, Scripted::Once(constant(reply)))
    }

    /// Adds a reply for one function, to be used once.
    pub fn reply_to(&self, function: &str, reply: impl Serialize) -> &Self {
        self.add(Some(function), Scripted::Once(constant(reply)))
    }

    /// Answers every request for which there is no other reply.
    pub fn reply_with<R: Serialize>(&self, answer: impl Fn(&Request) -> R + Send + Sync + 'static) -> &Self {
        self.add(None, Scripted::Always(Arc::new(move |request| as_text(answer(request)))))
    }

    /// Every request so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.state().1.clone()
    }

    /// A client that this model answers, and that knows nothing of the environment.
    pub fn client(&self) -> Client {
        Client::default().with_environment([("", ""); 0]).with_fake(Some(Arc::new(self.clone())))
    }

    /// The current scope, with that client.
    pub fn scope(&self) -> Scope {
        Scope::current().with_client(self.client())
    }

    fn add(&self, function: Option<&str>, reply: Scripted<Answerer>) -> &Self {
        self.state().0.add(function, reply);
        self
    }

    fn state(&self) -> MutexGuard<'_, (Replies<Answerer>, Vec<Request>)> {
        locked(&self.0)
    }
}

impl Backend for FakeModel {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        let Question { name, module, .. } = &*request.question;
        self.state().1.push(request.clone());
        let answerer = self.state().0.next(module.as_deref(), name.as_deref());
        let reply =
            answerer.map(|answer| Reply { tokens: Some(Tokens::default()), usd: Some(0.0), ..answer(request).into() });
        Box::pin(std::future::ready(reply.ok_or_else(|| {
            Error::new(ErrorKind::Program, format!("the fake model has no reply left for:\n{}", request.prompt))
        })))
    }

    fn takes_attachments(&self) -> bool {
        true
    }
}

/// An agent's reply that calls a tool. A list of them is one reply with several calls.
pub fn act(tool: &str, arguments: impl Serialize) -> serde_json::Value {
    serde_json::json!({"tool": tool, "args": serde_json::to_value(arguments).unwrap_or_default()})
}

/// An agent's reply that ends its task with this value.
pub fn finish(value: impl Serialize) -> serde_json::Value {
    act("finish", std::collections::BTreeMap::from([("value", value)]))
}

fn constant(reply: impl Serialize) -> Answerer {
    let text = as_text(reply);
    Arc::new(move |_| text.clone())
}

fn as_text(reply: impl Serialize) -> String {
    let json = serde_json::to_string(&reply).unwrap_or_else(|error| format!("this reply can't be written: {error}"));
    serde_json::from_str(&json).unwrap_or(json)
}

/// A reply in a script.
#[doc(hidden)]
pub enum Scripted<R> {
    Once(R),
    Always(R),
}

/// Which reply a fake model gives next, in any front end.
#[doc(hidden)]
pub struct Replies<R>(Vec<Lane<R>>);

struct Lane<R> {
    function: Option<String>,
    once: VecDeque<R>,
    always: Option<R>,
}

impl<R> Default for Replies<R> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<R: Clone> Replies<R> {
    pub fn add(&mut self, function: Option<&str>, reply: Scripted<R>) {
        let lane = match self.0.iter().position(|lane| lane.function.as_deref() == function) {
            Some(at) => &mut self.0[at],
            None => {
                self.0.push_mut(Lane { function: function.map(str::to_owned), once: VecDeque::new(), always: None })
            }
        };
        match reply {
            Scripted::Once(reply) => lane.once.push_back(reply),
            Scripted::Always(reply) => lane.always = Some(reply),
        }
    }

    pub fn next(&mut self, module: Option<&str>, function: Option<&str>) -> Option<R> {
        let mut take = |is_meant: &dyn Fn(Option<&str>) -> bool| {
            let mut lanes = self.0.iter_mut().filter(|lane| is_meant(lane.function.as_deref()));
            lanes.find_map(|lane| lane.once.pop_front().or_else(|| lane.always.clone()))
        };
        take(&|name| name.zip(function).is_some_and(|(name, function)| is_called(name, module, function)))
            .or_else(|| take(&|name| name.is_none()))
    }
}

/// Whether `name` means this function: its own name, after any of its module, or of the function that it is local to.
#[doc(hidden)]
pub fn is_called(name: &str, module: Option<&str>, function: &str) -> bool {
    let in_module = module.and_then(|module| name.strip_prefix(module));
    let bare = in_module.and_then(|rest| rest.strip_prefix("::").or(rest.strip_prefix('.')));
    let own = function.rsplit(".<locals>.").next().unwrap_or(function);
    // A task that is declared inside a function is still known as `agent.task`.
    let of_agent = function.split_once('.').filter(|_| own != function).map(|(agent, _)| format!("{agent}.{own}"));
    let forms = [function, &function.replace(".<locals>", ""), own, of_agent.as_deref().unwrap_or(own)];
    forms.contains(&name) || bare.is_some_and(|bare| forms.contains(&bare))
}
