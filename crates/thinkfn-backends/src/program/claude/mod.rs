//! Claude Code: a pool of `claude` processes, each cleared between calls.
//!
//! The type is only described in the prompt. `--json-schema` would tie a process to one type, and make Claude Code do
//! its own re-asking.

mod chat;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::json;
use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_core::text::printable;
use thinkfn_core::{Error, ErrorKind, Result};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::hosted::Hosted;
use super::process::{Input, Process, SYSTEM_PROMPT_FILE};
use super::{Findings, Identity, Program, defuse};
use crate::http::{fault_with_status, silence};
use crate::wire::{Draft, Progress, Wire, anthropic_content, anthropic_tokens};
use crate::{Backend, BoxFuture, Environment, PerProcess, Reply, Request, Stop, locked, runtime};

/// Each takes about 140 MB, most of it shared.
const MAX_PROCESSES: usize = 16;
const RESET_TIMEOUT: Duration = Duration::from_secs(10);
const KEY_VARIABLES: [&str; 2] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
const SIGN_IN: &str = "run `claude auth login`";

#[rustfmt::skip]
const ARGUMENTS: &[&str] = &[
    "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
    // No tools, and none of the user's settings, memory files, hooks, skills or MCP servers.
    "--tools", "", "--setting-sources", "", "--strict-mcp-config",
    "--no-session-persistence", "--system-prompt-file", SYSTEM_PROMPT_FILE,
];

const VARIABLES: [(&str, &str); 4] = [
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // Left to itself, it retries even a bad key for three minutes.
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
];

/// Of Claude Code's own variables, only those that say how to reach and sign in to a provider are passed on.
const SIGN_IN_PREFIXES: [&str; 5] = ["OAUTH_", "USE_", "SKIP_", "CLIENT_", "CERT_"];

static SLOTS: PerProcess<Semaphore> = PerProcess::new(|| Semaphore::new(MAX_PROCESSES));
static IDLE: PerProcess<Mutex<Vec<(Instant, Session)>>> = PerProcess::new(Mutex::default);
static HAS_LOGIN: Findings<bool> = Findings::new();
static CANNOT_RESET: Findings<()> = Findings::new();

pub(crate) struct ClaudeCode(Program);

struct Session {
    identity: Identity,
    process: Process,
    input: Input,
    can_reset: bool,
}

fn idle() -> MutexGuard<'static, Vec<(Instant, Session)>> {
    locked(IDLE.get())
}

impl ClaudeCode {
    pub(crate) const NAME: &str = "claude-code";
    pub(crate) const PROGRAM: &str = "claude";

    pub(crate) fn new(environment: &dyn Environment) -> Result<Self> {
        let is_setting = |name: &str| match name.strip_prefix("CLAUDE_CODE_") {
            Some(rest) => !SIGN_IN_PREFIXES.iter().any(|prefix| rest.starts_with(prefix)),
            None => name == "CLAUDECODE",
        };
        let mut program = Program::find(Self::PROGRAM, "@anthropic-ai/claude-code", environment)?.without(is_setting);
        program.variables.extend(VARIABLES.map(|(name, value)| (name.into(), value.into())));
        Ok(Self(program))
    }

    /// The program, without any API key unless it says that it has no login: given both, it would bill the key.
    async fn signed_in(&self) -> Result<Program> {
        let keyless = self.0.clone().without(|name| KEY_VARIABLES.contains(&name));
        if KEY_VARIABLES.iter().all(|name| self.0.variable(name).is_none()) {
            return Ok(keyless);
        }
        let has_login = || async { Ok::<_, Error>(login(&keyless).await?["loggedIn"] != Value::Bool(false)) };
        Ok(if *HAS_LOGIN.of(&self.0).get_or_try_init(has_login).await? { keyless } else { self.0.clone() })
    }

    /// The program, and the arguments that carry the request's choices.
    async fn set_up_for(&self, request: &Request) -> Result<(Program, Vec<String>)> {
        let mut program = self.signed_in().await?;
        program
            .variables
            .extend(request.max_tokens.map(|limit| ("CLAUDE_CODE_MAX_OUTPUT_TOKENS".into(), limit.to_string().into())));
        let model = request.model.iter().map(|model| format!("--model={model}"));
        Ok((program, model.chain(request.effort.map(|effort| format!("--effort={effort}"))).collect()))
    }

    /// A process that has confirmed that it has forgotten its last call, or else a new one.
    async fn session(&self, request: &Request) -> Result<Session> {
        let (program, choices) = self.set_up_for(request).await?;
        let identity = program.identity(choices.iter().chain([&request.system]).map(String::as_str));
        let take_idle = || {
            let mut idle = idle();
            idle.iter().rposition(|(_, session)| session.identity == identity).map(|at| idle.remove(at).1)
        };
        while let Some(mut session) = take_idle() {
            match timeout(RESET_TIMEOUT, session.confirm_reset()).await {
                Ok(Ok(true)) => return Ok(session),
                Ok(Err(_)) => {}
                Ok(Ok(false)) | Err(_) => drop(CANNOT_RESET.of(&self.0).set(())),
            }
        }
        // Idle processes for other models make way, oldest first.
        let (mut idle, room) = (idle(), SLOTS.get().available_permits());
        let excess = idle.len().saturating_sub(room);
        idle.drain(..excess);
        let (process, input) = Process::start(&program, &request.system, |command, _| {
            command.args(ARGUMENTS).args(&choices);
            Ok(())
        })?;
        Ok(Session { identity, process, input, can_reset: false })
    }

    /// The reset runs while the caller gets on with its answer, and is confirmed by whoever takes the process next.
    fn keep(&self, session: Session, warm_for: Duration) {
        if !session.can_reset || CANNOT_RESET.of(&self.0).initialized() || runtime::keep_running().is_err() {
            return;
        }
        session.input.send(&json!({"type": "user", "message": {"role": "user", "content": "/clear"}}));
        let expires = Instant::now() + warm_for;
        idle().push((expires, session));
        tokio::spawn(async move {
            tokio::time::sleep_until(expires).await;
            idle().retain(|(expires, _)| *expires > Instant::now());
        });
    }
}

impl Backend for ClaudeCode {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let _slot = SLOTS.get().acquire().await;
            let mut session = self.session(request).await?;
            let outcome = session
                .answer(request)
                .await
                .map_err(|error| error.map_message(|message| format!("{}: {message}", Self::NAME)));
            if outcome.as_ref().map_or_else(|error| error.status().is_some(), |reply| reply.stop == Stop::Finished) {
                self.keep(session, request.keep_warm);
            }
            outcome
        })
    }

    /// Given no model, or an alias, Claude Code answers a 404 by silently trying older ones.
    fn default_model(&self) -> Option<&str> {
        Some("claude-sonnet-5-6")
    }

    fn takes_attachments(&self) -> bool {
        true
    }

    fn for_chat(self: Arc<Self>) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(Hosted::<chat::Conversation>::new(self)))
    }

    fn probe<'a>(&'a self, _model: Option<&'a str>) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move {
            let login = login(&self.signed_in().await?).await?;
            match (&login["loggedIn"], login["authMethod"].as_str()) {
                (Value::Bool(true), Some("api_key")) => Ok("has no login, so it would bill the API key".to_owned()),
                (Value::Bool(true), method) => Ok(format!("signed in ({})", method.unwrap_or("unknown method"))),
                _ => Err(Error::new(ErrorKind::Auth, "`claude` is not signed in").with_hint(SIGN_IN)),
            }
        })
    }
}

async fn login(program: &Program) -> Result<Value> {
    let output = program.ask(&["auth", "status"]).await?;
    Ok(json::parse(&String::from_utf8_lossy(&output.stdout), Syntax::Strict).unwrap_or(Value::Null))
}

impl Session {
    /// Some versions report success for `/clear` and clear nothing, so only this event counts.
    async fn confirm_reset(&mut self) -> Result<bool> {
        let mut was_reset = false;
        loop {
            match self.process.next().await?["type"].as_str() {
                Some("conversation_reset") => was_reset = true,
                Some("result") => return Ok(was_reset),
                _ => {}
            }
        }
    }

    async fn answer(&mut self, request: &Request) -> Result<Reply> {
        say(&self.input, request, &request.prompt);
        let (mut draft, mut model, mut deadline) = (Draft::default(), None, Instant::now() + request.timeout);
        loop {
            let line = timeout_at(deadline, self.process.next()).await.map_err(|_| silence(request.timeout))??;
            match (line["type"].as_str(), line["subtype"].as_str()) {
                (Some("system"), Some("init")) => {
                    self.can_reset = line["slash_commands"].items().contains(&"clear".into());
                    if let Some(loaded) = line["tools"].items().iter().chain(line["mcp_servers"].items()).next() {
                        return Err(Error::new(
                            ErrorKind::Config,
                            format!("it loaded {loaded}, although it was told to load no tools"),
                        )
                        .with_hint("update Claude Code and thinkfn, or use another back end"));
                    }
                }
                (kind, _) if let Some(error) = failure_in(&line) => {
                    self.can_reset &= kind == Some("result");
                    return Err(error);
                }
                (Some("stream_event"), _) => {
                    if line["event"]["type"].as_str() == Some("message_start") {
                        (draft, model) =
                            (Draft::default(), line["event"]["message"]["model"].as_str().map(str::to_owned));
                    }
                    if !matches!(Wire::Messages.event(&line["event"], &mut draft), Ok(Progress::Idle)) {
                        deadline = Instant::now() + request.timeout;
                    }
                    draft.show(request)?;
                    // It would ask the model to go on, and then give only the last piece as its result.
                    if draft.has_stopped_short() {
                        return Ok(Reply { model, ..draft.finish()? });
                    }
                }
                (Some("result"), _) => {
                    let is_whole = line["num_turns"].as_u64() == Some(1);
                    return Ok(Reply {
                        text: line["result"].as_str().unwrap_or_default().to_owned(),
                        stop: if is_whole {
                            Stop::Finished
                        } else {
                            Stop::Unfinished("it took other than one turn".to_owned())
                        },
                        tokens: anthropic_tokens(&line["usage"], None),
                        usd: line["total_cost_usd"].as_number().map(|usd| usd.to_float()),
                        model,
                        ..Reply::default()
                    });
                }
                _ => {}
            }
        }
    }
}

fn say(input: &Input, request: &Request, text: &str) {
    let content = anthropic_content(request, without_mentions(text).into());
    input.send(&json!({"type": "user", "message": {"role": "user", "content": content}, "client_composed": true}));
}

fn failure_in(line: &Value) -> Option<Error> {
    match (line["type"].as_str(), line["subtype"].as_str()) {
        // It would go on retrying a rate limit or an outage by its own rules.
        (Some("system"), Some("api_retry")) if line["max_retries"].as_u64() > Some(0) => {
            Some(failure(&line["error_status"], &line["error"], &line["error"]))
        }
        (Some("result"), _) if line["is_error"] == Value::Bool(true) => {
            Some(failure(&line["api_error_status"], &line["api_error"], line.get("result").unwrap_or(&line["subtype"])))
        }
        _ => None,
    }
}

fn failure(status: &Value, code: &Value, said: &Value) -> Error {
    let error = |kind| Error::new(kind, printable(&said.to_text()));
    match (code.as_str(), status.as_u64().and_then(|status| u16::try_from(status).ok())) {
        (Some("usage_limit_reached"), _) => {
            error(ErrorKind::Billing).with_hint("wait for the reset, or use another back end")
        }
        (Some("no_credential"), _) | (_, Some(401)) => {
            error(ErrorKind::Auth).with_hint(format!("{SIGN_IN}, or correct the key in ANTHROPIC_API_KEY"))
        }
        (Some("max_output_tokens"), _) => error(ErrorKind::CutOff).with_hint("raise `max_tokens`"),
        (_, Some(status)) => fault_with_status(status, said),
        (_, None) => error(ErrorKind::Transient).with_hint("check the network, and try again"),
    }
}

/// `@path` would send a local file to the model. Two undocumented controls turn that off, but nothing confirms that they
/// did, so a mention that could reach outside the process's empty folder is also made to look like none.
fn without_mentions(prompt: &str) -> String {
    let words =
        prompt.split_inclusive(|character: char| character.is_whitespace() || "\u{feff}。、？！".contains(character));
    let starts = words.scan(0, |next, word| Some((std::mem::replace(next, *next + word.len()), word)));
    let reaches_out = |path: &str| path.starts_with(['/', '~', '"', '\\']) || path.contains("..");
    defuse(prompt, starts.filter(|(_, word)| word.strip_prefix('@').is_some_and(reaches_out)).map(|(start, _)| start))
}
