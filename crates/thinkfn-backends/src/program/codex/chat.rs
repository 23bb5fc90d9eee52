//! An agent on Codex, whose tools are a thread's dynamic tools. The model's raw items say where each reply ends.

use std::sync::Arc;

use serde_json::json;
use thinkfn_core::agent::{Message, Tool, ToolCall, ToolResult};
use thinkfn_core::json::Value;
use thinkfn_core::{Error, ErrorKind, Result};

use super::thread::{TOKEN_NAMES, Thread};
use super::{Codex, tokens};
use crate::program::hosted::{self, NAMESPACE, as_ours, plain_name};
use crate::{Reply, Request};

pub(super) struct Conversation {
    thread: Thread,
    /// Requests to use a tool that have no result yet.
    unanswered: Vec<Value>,
}

impl hosted::Conversation for Conversation {
    type Program = Codex;
    const NAME: &str = Codex::NAME;

    async fn start(codex: &Codex, request: &Request, tools: &Arc<[Tool]>, history: &[Arc<Message>]) -> Result<Self> {
        let server = codex.server(&*codex.locked().await?).await?.ok_or_else(|| {
            Error::new(ErrorKind::Request, "its app-server can't be used, and only that can call our tools")
                .with_hint("sign in with `codex login` in place of CODEX_API_KEY, or update Codex")
        })?;
        let mut config = server.overrides(true).await?;
        // Otherwise the model could reach them only by writing JavaScript.
        config["features.code_mode.direct_only_tool_namespaces"] = json!([NAMESPACE]);
        let describe = |tool: &Tool| json!({"type": "function", "name": tool.name, "description": tool.description, "inputSchema": tool.schema});
        let tools: Vec<_> = tools.iter().map(describe).collect();
        let tools =
            json!([{"type": "namespace", "name": NAMESPACE, "description": "The only tools to use.", "tools": tools}]);
        let options = json!({"config": config, "dynamicTools": tools, "experimentalRawEvents": true});
        let thread = Thread::start(server, request, options).await?;
        if !history.is_empty() {
            let items: Vec<_> = history.iter().flat_map(|message| items(message)).collect();
            thread.server().request("thread/inject_items", json!({"threadId": thread.id, "items": items})).await?;
        }
        Ok(Self { thread, unanswered: Vec::new() })
    }

    async fn reply(&mut self, request: &Request, results: &[ToolResult], text: &str) -> Result<Reply> {
        if !text.is_empty() {
            self.thread.say(request, text).await?;
        }
        let mut reply = Reply { model: self.thread.model.clone(), ..Reply::default() };
        loop {
            self.hand_over(results);
            let event = self.thread.events.next(request.timeout).await?;
            let (details, item) = (&event["params"], &event["params"]["item"]);
            match event["method"].as_str().unwrap_or_default() {
                "item/tool/call" => self.unanswered.push(event),
                // It echoes the history that it was given, whose calls have been made already.
                "rawResponseItem/completed" if details["turnId"].as_str() != self.thread.turn.as_deref() => {}
                "rawResponseItem/completed"
                    if matches!(item["type"].as_str(), Some("function_call" | "custom_tool_call")) =>
                {
                    let [id, name, arguments] =
                        ["call_id", "name", "arguments"].map(|field| item[field].to_text().into_owned());
                    let our_name = item["name"].as_str().filter(|_| item["namespace"].as_str() == Some(NAMESPACE));
                    reply.calls.push(as_ours(ToolCall { id, name, arguments }, our_name));
                }
                "rawResponse/completed" => {
                    reply.tokens = tokens(&details["usage"], TOKEN_NAMES);
                    if !reply.calls.is_empty() {
                        return Ok(reply);
                    }
                }
                _ if let Some(outcome) = self.thread.follow(&event, &mut reply) => return outcome,
                _ => {}
            }
        }
    }
}

impl Conversation {
    fn hand_over(&mut self, results: &[ToolResult]) {
        self.unanswered.retain(|asked| {
            let result = results.iter().find(|result| asked["params"]["callId"].as_str() == Some(&result.id));
            let Some(ToolResult { outcome, .. }) = result else { return true };
            let result =
                json!({"success": !outcome.is_error, "contentItems": [{"type": "inputText", "text": outcome.text}]});
            self.thread.server().input.send(&json!({"id": asked["id"], "result": result}));
            false
        });
    }
}

/// A message as items of the Responses API.
fn items(message: &Message) -> Vec<serde_json::Value> {
    let said = |role: &str, kind: &str, text: &str| {
        (!text.is_empty()).then(|| json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]}))
    };
    match message {
        Message::Model(turn) => {
            let calls = turn.calls.iter().map(|call| {
                json!({"type": "function_call", "call_id": call.id, "namespace": NAMESPACE, "name": plain_name(call), "arguments": call.arguments})
            });
            said("assistant", "output_text", &turn.text).into_iter().chain(calls).collect()
        }
        Message::Ours { results, text } => {
            let outputs = results.iter().map(
                |result| json!({"type": "function_call_output", "call_id": result.id, "output": result.outcome.text}),
            );
            outputs.chain(said("user", "input_text", text)).collect()
        }
    }
}
