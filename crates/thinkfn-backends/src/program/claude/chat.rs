//! An agent on Claude Code, whose tools are an MCP server that is spoken to over the process's own input and output.

use std::sync::Arc;

use serde_json::json;
use thinkfn_core::agent::{Message, Tool, ToolCall, ToolResult};
use thinkfn_core::json::Value;
use thinkfn_core::{Error, ErrorKind, Result};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::{ARGUMENTS, ClaudeCode, failure_in, say};
use crate::http::silence;
use crate::program::hosted::{self, NAMESPACE, as_ours, plain_name};
use crate::program::process::{Input, Process};
use crate::wire::{Draft, Progress, Wire, anthropic_content};
use crate::{PerProcess, Reply, Request};

/// Apart from those of typed calls, which an agent's tools may make.
const MAX_PROCESSES: usize = 32;
const TOOL_PREFIX: &str = "mcp__tf__";
const HISTORY_FILE: &str = "../history.jsonl";

static SLOTS: PerProcess<Semaphore> = PerProcess::new(|| Semaphore::new(MAX_PROCESSES));

pub(super) struct Conversation {
    process: Process,
    input: Input,
    tools: Arc<[Tool]>,
    /// Requests to use a tool that have no result yet.
    unanswered: Vec<Value>,
    _slot: Option<SemaphorePermit<'static>>,
}

impl hosted::Conversation for Conversation {
    type Program = ClaudeCode;
    const NAME: &str = ClaudeCode::NAME;

    async fn start(
        claude: &ClaudeCode,
        request: &Request,
        tools: &Arc<[Tool]>,
        history: &[Arc<Message>],
    ) -> Result<Self> {
        let _slot = SLOTS.get().acquire().await.ok();
        let (program, choices) = claude.set_up_for(request).await?;
        let servers = json!({"mcpServers": {NAMESPACE: {"type": "sdk", "name": NAMESPACE}}}).to_string();
        let (process, input) = Process::start(&program, &request.system, |command, folder| {
            if !history.is_empty() {
                std::fs::write(folder.join(HISTORY_FILE), session_file(request, history))?;
                command.arg("--resume").arg(folder.join(HISTORY_FILE));
            }
            command.args(ARGUMENTS).args(&choices).arg(format!("--mcp-config={servers}"));
            // The engine shortens the conversation, and must know all that the model does.
            command.args(["--allowedTools", TOOL_PREFIX.trim_end_matches('_')]).env("DISABLE_AUTO_COMPACT", "1");
            Ok(())
        })?;
        Ok(Self { process, input, tools: tools.clone(), unanswered: Vec::new(), _slot })
    }

    async fn reply(&mut self, request: &Request, results: &[ToolResult], text: &str) -> Result<Reply> {
        if !text.is_empty() {
            if !results.is_empty() {
                self.listen(request, results, true).await?;
            }
            say(&self.input, request, text);
        }
        self.listen(request, results, false).await
    }
}

impl Conversation {
    /// Hands over results as they are asked for, until the model has replied or, if they `end_turn`, the turn has ended.
    async fn listen(&mut self, request: &Request, results: &[ToolResult], end_turn: bool) -> Result<Reply> {
        let (mut draft, mut deadline) = (Draft::of(request), Instant::now() + request.timeout);
        let (mut streaming, mut said) = (None, Reply::default());
        loop {
            self.hand_over(results, end_turn);
            // After a broken stream it asks again without one, and then a request is the first that we hear of a call.
            if let (None, Some(asked)) = (&streaming, self.unanswered.first()) {
                let asked = &asked["request"]["message"]["params"];
                let (id, name) = (call_id(asked).to_owned(), asked["name"].to_text().into_owned());
                return Ok(Reply {
                    calls: vec![ToolCall { id, name, arguments: asked["arguments"].to_json() }],
                    ..said
                });
            }
            let line = timeout_at(deadline, self.process.next()).await.map_err(|_| silence(request.timeout))??;
            let (event, message) = (&line["event"], &line["message"]);
            match (line["type"].as_str().unwrap_or_default(), event["type"].as_str()) {
                _ if let Some(error) = failure_in(&line) => return Err(error),
                ("control_request", _) => self.serve(line),
                ("system", _) if line["subtype"].as_str() == Some("init") => self.require_only_ours(&line)?,
                ("stream_event", Some("message_stop")) => {
                    said = Reply { model: said.model, ..std::mem::replace(&mut draft, Draft::of(request)).finish()? };
                    let ours = |call: ToolCall| as_ours(call.clone(), call.name.strip_prefix(TOOL_PREFIX));
                    (said.calls, streaming) = (said.calls.into_iter().map(ours).collect(), None);
                    if !said.calls.is_empty() {
                        return Ok(said);
                    }
                }
                ("stream_event", kind) => {
                    if kind == Some("message_start") {
                        said.model = event["message"]["model"].as_str().map(str::to_owned);
                        (draft, streaming) = (Draft::of(request), Some(event["message"]["id"].clone()));
                    }
                    if !matches!(Wire::Messages.event(event, &mut draft), Ok(Progress::Idle)) {
                        deadline = Instant::now() + request.timeout;
                    }
                    if draft.has_stopped_short() {
                        return Ok(Reply { model: said.model, ..draft.finish()? });
                    }
                }
                ("assistant", _) if streaming.as_ref() != Some(&message["id"]) => {
                    streaming = None;
                    said.tokens = said.tokens.or(crate::wire::anthropic_tokens(&message["usage"], None));
                }
                ("result", _) => {
                    return Ok(Reply { text: line["result"].as_str().unwrap_or_default().to_owned(), ..said });
                }
                _ => {}
            }
        }
    }

    fn hand_over(&mut self, results: &[ToolResult], end_turn: bool) {
        for asked in std::mem::take(&mut self.unanswered) {
            let id = call_id(&asked["request"]["message"]["params"]);
            let Some(position) = results.iter().position(|result| result.id == id) else {
                self.unanswered.push(asked);
                continue;
            };
            let outcome = &results[position].outcome;
            let result = json!({
                "content": [{"type": "text", "text": outcome.text}], "isError": outcome.is_error,
                "_meta": {"claude/endTurn": end_turn},
            });
            self.respond(&asked, "result", result);
        }
    }

    fn serve(&mut self, asked: Value) {
        let message = &asked["request"]["message"];
        let result = match message["method"].as_str().unwrap_or_default() {
            "tools/call" => return self.unanswered.push(asked),
            "initialize" => json!({
                "protocolVersion": message["params"]["protocolVersion"], "capabilities": {"tools": {}},
                "serverInfo": {"name": NAMESPACE, "version": env!("CARGO_PKG_VERSION")},
            }),
            "tools/list" => {
                let describe = |tool: &Tool| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.schema});
                json!({"tools": self.tools.iter().map(describe).collect::<Vec<_>>()})
            }
            _ if message.get("id").is_none() => json!({}),
            _ => return self.respond(&asked, "error", json!({"code": -32601, "message": "not supported"})),
        };
        self.respond(&asked, "result", result);
    }

    fn respond(&self, asked: &Value, field: &str, value: serde_json::Value) {
        let id = asked["request"]["message"].get("id").cloned().unwrap_or(0.into());
        let response = json!({"mcp_response": {"jsonrpc": "2.0", "id": id, field: value}});
        let response = json!({"subtype": "success", "request_id": asked["request_id"], "response": response});
        self.input.send(&json!({"type": "control_response", "response": response}));
    }

    fn require_only_ours(&self, started: &Value) -> Result<()> {
        let (ours, others): (Vec<_>, Vec<_>) =
            started["tools"].items().iter().partition(|name| name.to_text().starts_with(TOOL_PREFIX));
        let (kind, problem) = match others.first() {
            Some(other) => {
                (ErrorKind::Config, format!("it loaded {other}, although it was told to load only our tools"))
            }
            None if ours.len() < self.tools.len() => (ErrorKind::Request, "it didn't load our tools".to_owned()),
            None => return Ok(()),
        };
        Err(Error::new(kind, problem).with_hint("update Claude Code and thinkfn, or use another back end"))
    }
}

/// A history as Claude Code stores a session. It has no reasoning, which is tied to a prefix that a new process changes.
fn session_file(request: &Request, history: &[Arc<Message>]) -> String {
    let id = |number: usize| format!("00000000-0000-4000-8000-{number:012}");
    let line = |(position, message): (usize, &Arc<Message>)| {
        let (role, content): (_, Vec<_>) = match &**message {
            Message::Model(turn) => {
                let said = (!turn.text.trim().is_empty()).then(|| json!({"type": "text", "text": turn.text}));
                let calls = turn.calls.iter().map(|call| {
                    let input = serde_json::from_str::<serde_json::Map<_, _>>(&call.arguments).unwrap_or_default();
                    json!({"type": "tool_use", "id": call.id, "name": format!("{TOOL_PREFIX}{}", plain_name(call)), "input": input})
                });
                ("assistant", said.into_iter().chain(calls).collect())
            }
            Message::Ours { results, text } => {
                let results = results.iter().map(|ToolResult { id, outcome, .. }| {
                    json!({"type": "tool_result", "tool_use_id": id, "content": outcome.text, "is_error": outcome.is_error})
                });
                let said = match json!(anthropic_content(request, text.into())) {
                    serde_json::Value::Array(parts) => parts,
                    _ => Vec::from_iter((!text.is_empty()).then(|| json!({"type": "text", "text": text}))),
                };
                ("user", results.chain(said).collect())
            }
        };
        let message =
            json!({"id": format!("msg_{position}"), "role": role, "model": request.model, "content": content});
        let line = json!({
            "type": role, "message": message, "uuid": id(position + 1), "parentUuid": (position > 0).then(|| id(position)),
            "sessionId": id(0), "timestamp": "2000-01-01T00:00:00Z",
        });
        format!("{line}\n")
    };
    history.iter().enumerate().map(line).collect()
}

fn call_id(parameters: &Value) -> &str {
    parameters["_meta"]["claudecode/toolUseId"].as_str().unwrap_or_default()
}
