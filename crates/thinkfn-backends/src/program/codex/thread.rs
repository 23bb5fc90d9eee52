//! One conversation on the server, which is never stored.

use std::sync::Arc;

use serde_json::json;
use thinkfn_core::json::Value;
use thinkfn_core::{ErrorKind, Result};
use tokio::runtime::Handle;

use super::server::{InUse, Listener, Server};
use super::{failed, tokens};
use crate::wire::Draft;
use crate::{Reply, Request};

pub(super) const TOKEN_NAMES: [&str; 4] = ["inputTokens", "cachedInputTokens", "cacheWriteInputTokens", "outputTokens"];

/// Dropping it stops whatever it is doing, and frees it.
pub(super) struct Thread {
    in_use: InUse,
    pub(super) id: String,
    pub(super) events: Listener,
    pub(super) model: Option<String>,
    /// The turn that is running.
    pub(super) turn: Option<String>,
}

impl Thread {
    /// `options` are those of `thread/start` that differ between a typed call and an agent.
    pub(super) async fn start(server: Arc<Server>, request: &Request, mut options: serde_json::Value) -> Result<Self> {
        let in_use = InUse(server.clone(), request.keep_warm, Handle::current());
        let common = json!({
            "ephemeral": true, "baseInstructions": request.system, "developerInstructions": "", "personality": "none",
            "model": request.model, "cwd": server.folder, "approvalPolicy": "never", "sandbox": "read-only",
            "environments": [],
        });
        common.as_object().into_iter().flatten().for_each(|(name, value)| options[name] = value.clone());
        let started = server.request("thread/start", options).await?;
        let (id, model) =
            (started["thread"]["id"].to_text().into_owned(), started["model"].as_str().map(str::to_owned));
        Ok(Self { events: server.listen(&id)?, in_use, id, model, turn: None })
    }

    pub(super) fn server(&self) -> &Server {
        &self.in_use.0
    }

    /// Starts a turn with this text, or adds it to the turn that is running.
    pub(super) async fn say(&mut self, request: &Request, text: &str) -> Result<()> {
        let input = [json!({"type": "text", "text": text})];
        if let Some(turn) = &self.turn {
            let more = json!({"threadId": self.id, "input": input, "expectedTurnId": turn});
            return self.server().request("turn/steer", more).await.map(drop);
        }
        let turn = json!({"threadId": self.id, "input": input, "outputSchema": request.schema.as_deref(), "effort": request.effort});
        self.turn = Some(String::new());
        self.turn = Some(self.server().request("turn/start", turn).await?["turn"]["id"].to_text().into_owned());
        Ok(())
    }

    /// Takes note of the model's text, and gives the outcome if this event ends the turn.
    pub(super) fn follow(&mut self, event: &Value, reply: &mut Reply) -> Option<Result<Reply>> {
        let (details, item) = (&event["params"], &event["params"]["item"]);
        match event["method"].as_str()? {
            "item/completed"
                if item["type"].as_str() == Some("agentMessage") && item["phase"].as_str() != Some("commentary") =>
            {
                reply.text = item["text"].to_text().into_owned();
                None
            }
            // It is about to retry by its own rules. What may be a proxy's refusal of its WebSocket is let run, since it
            // ends by falling back to HTTP.
            "error" if details["willRetry"] == Value::Bool(true) => match failed(&details["error"], reply.clone()) {
                Err(error)
                    if error.kind() != ErrorKind::Billing && !matches!(error.status(), Some(401 | 429 | 529)) =>
                {
                    None
                }
                outcome => Some(outcome),
            },
            "turn/completed" => {
                self.turn = None;
                let (turn, reply) = (&details["turn"], std::mem::take(reply));
                Some(if turn["status"].as_str() == Some("completed") {
                    Ok(reply)
                } else {
                    failed(&turn["error"], reply)
                })
            }
            _ => None,
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some(turn) = &self.turn {
            self.server().send("turn/interrupt", json!({"threadId": self.id, "turnId": turn}));
        }
        self.server().send("thread/unsubscribe", json!({"threadId": self.id}));
    }
}

/// A typed call, in a thread of its own.
pub(super) async fn answer(server: Arc<Server>, request: &Request) -> Result<Reply> {
    let options = json!({"config": server.overrides(request.prompt.contains('$')).await?});
    let mut thread = Thread::start(server, request, options).await?;
    thread.say(request, &request.prompt).await?;
    let (mut reply, mut draft) = (Reply { model: thread.model.clone(), ..Reply::default() }, Draft::default());
    loop {
        let event = thread.events.next(request.timeout).await?;
        let details = &event["params"];
        match event["method"].as_str().unwrap_or_default() {
            "item/started" => draft.text.clear(),
            "item/agentMessage/delta" => draft.text.push_str(details["delta"].as_str().unwrap_or_default()),
            "thread/tokenUsage/updated" => reply.tokens = tokens(&details["tokenUsage"]["total"], TOKEN_NAMES),
            _ if let Some(outcome) = thread.follow(&event, &mut reply) => return outcome,
            _ => {}
        }
        draft.show(request)?;
    }
}
