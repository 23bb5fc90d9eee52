//! Codex: one `codex app-server` with a thread for each call, or else a `codex exec` for each.

mod chat;
mod exec;
mod server;
mod thread;

use std::path::PathBuf;
use std::sync::Arc;

use thinkfn_core::json::Value;
use thinkfn_core::text::printable;
use thinkfn_core::{Dialect, Error, ErrorKind, Result, Tokens};
use tokio::sync::Semaphore;

use self::server::Server;
use super::hosted::Hosted;
use super::{Findings, Program};
use crate::http::fault_with_status;
use crate::{Backend, BoxFuture, Environment, PerProcess, Reply, Request, Stop};

const MAX_CALLS: usize = 32;
const SIGN_IN: &str = "run `codex login`";

/// Settings that keep the user's and the project's text out of the prompt.
const SETTINGS: &[(&str, &str)] = &[
    ("include_permissions_instructions", "false"),
    ("include_environment_context", "false"),
    ("include_apps_instructions", "false"),
    ("include_collaboration_mode_instructions", "false"),
    ("web_search", "\"disabled\""),
    ("project_doc_max_bytes", "0"),
    ("agents.enabled", "false"),
    ("skills.include_instructions", "false"),
    ("skills.bundled.enabled", "false"),
    ("tools.experimental_request_user_input.enabled", "false"),
    ("analytics.enabled", "false"),
    ("check_for_update_on_startup", "false"),
];

#[rustfmt::skip]
const UNWANTED_FEATURES: &[&str] = &[
    "shell_tool", "unified_exec", "view_image", "multi_agent", "apps", "plugins", "skill_search", "hooks", "memories",
    "browser_use", "computer_use", "image_generation", "goals", "sleep_tool", "shell_snapshot", "tool_suggest",
    "model_catalog_in_context", "model_catalog_lookup", "unbounded_connection_retries",
];

static CALLS: PerProcess<Semaphore> = PerProcess::new(|| Semaphore::new(MAX_CALLS));
static LOCKED: Findings<Arc<Locked>> = Findings::new();
static HAS_NO_SERVER: Findings<()> = Findings::new();

pub(crate) struct Codex(Program);

/// The program, with the arguments that turn off all it would add to a call.
struct Locked {
    program: Program,
    arguments: Vec<String>,
}

impl Codex {
    pub(crate) const NAME: &str = "codex";

    pub(crate) fn new(environment: &dyn Environment) -> Result<Self> {
        Program::find(Self::NAME, "@openai/codex", environment).map(Self)
    }

    async fn lock(&self) -> Result<Arc<Locked>> {
        // Naming a feature that this version lacks would stop it from starting.
        let known = self.0.ask(&["features", "list"]).await?;
        if !known.status.success() {
            return Err(self.0.failed_to_start(&printable(String::from_utf8_lossy(&known.stderr).trim())));
        }
        let known = String::from_utf8_lossy(&known.stdout);
        let features = known
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .filter(|name| UNWANTED_FEATURES.contains(name));
        let settings = SETTINGS.iter().flat_map(|(name, value)| ["-c".to_owned(), format!("{name}={value}")]);
        let arguments = settings.chain(features.map(|name| format!("--disable={name}"))).collect();
        // Given both a login and this key, Codex would bill the key.
        let keyless = self.0.clone().without(|name| name == "CODEX_API_KEY");
        let has_login =
            self.0.variable("CODEX_API_KEY").is_none() || keyless.ask(&["login", "status"]).await?.status.success();
        Ok(Arc::new(Locked { program: if has_login { keyless } else { self.0.clone() }, arguments }))
    }

    async fn locked(&self) -> Result<Arc<Locked>> {
        LOCKED.of(&self.0).get_or_try_init(|| self.lock()).await.cloned()
    }

    /// None where this version's server doesn't start, or doesn't confirm our settings.
    async fn server(&self, locked: &Locked) -> Result<Option<Arc<Server>>> {
        // The server signs in only from a stored login.
        let has_no_server = HAS_NO_SERVER.of(&self.0);
        if has_no_server.initialized() || locked.program.variable("CODEX_API_KEY").is_some() {
            return Ok(None);
        }
        Ok(Server::shared(locked).await?.ok_or_else(|| has_no_server.set(())).ok())
    }
}

impl Locked {
    fn home(&self) -> PathBuf {
        let default = || PathBuf::from(self.program.variable("HOME").cloned().unwrap_or_default()).join(".codex");
        self.program.variable("CODEX_HOME").map_or_else(default, PathBuf::from)
    }
}

impl Backend for Codex {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        let answer = async move {
            let (_slot, locked) = (CALLS.get().acquire().await, self.locked().await?);
            match self.server(&locked).await? {
                Some(server) => thread::answer(server, request).await,
                None => exec::answer(&locked, request).await,
            }
        };
        Box::pin(async {
            answer.await.map_err(|error: Error| error.map_message(|message| format!("{}: {message}", Self::NAME)))
        })
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(Dialect::OpenAi)
    }

    fn for_chat(self: Arc<Self>) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(Hosted::<chat::Conversation>::new(self)))
    }

    fn probe<'a>(&'a self, _model: Option<&'a str>) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move {
            let locked = self.locked().await?;
            let state = match self.server(&locked).await? {
                Some(_) => "ready to use its login or its configured provider",
                None => exec::require_login(&locked).await.map(|()| "will run as one process for each call")?,
            };
            let instructions = ["AGENTS.override.md", "AGENTS.md"].map(|name| locked.home().join(name));
            let added = instructions
                .iter()
                .find(|file| file.is_file())
                .map(|file| format!("; it adds {} to every call", file.display()));
            Ok(format!("{state}{}", added.unwrap_or_default()))
        })
    }
}

fn not_signed_in() -> Error {
    Error::new(ErrorKind::Auth, "`codex` is not signed in").with_hint(SIGN_IN)
}

/// Usage, under the names that the server or `exec` gives its parts.
fn tokens(usage: &Value, [input, cache_read, cache_write, output]: [&str; 4]) -> Option<Tokens> {
    let count = |name: &str| usage[name].as_u64();
    let cached = |name| count(name).unwrap_or(0);
    Some(Tokens {
        input: count(input)?,
        cache_read: cached(cache_read),
        cache_write: cached(cache_write),
        output: count(output)?,
    })
}

/// What a failed turn means. The server gives a code with the message; `exec` gives only the message.
fn failed(error: &Value, reply: Reply) -> Result<Reply> {
    let (said, info) = (
        error["additionalDetails"].as_str().or(error["message"].as_str()).unwrap_or("the turn failed"),
        &error["codexErrorInfo"],
    );
    let code = info.as_str().unwrap_or_default();
    let given_status = info.members().first().and_then(|(_, details)| details["httpStatusCode"].as_u64());
    let said_status = || said.split_once("status")?.1.trim_start_matches([':', ' ']).get(..3)?.parse().ok();
    let status = match code {
        "unauthorized" => Some(401),
        "modelNotFound" => Some(404),
        "rateLimitExceeded" => Some(429),
        "serverOverloaded" | "internalServerError" => Some(503),
        "badRequest" | "contextWindowExceeded" => Some(400),
        _ => given_status.and_then(|status| u16::try_from(status).ok()).or_else(said_status),
    };
    let plain = |kind| Error::new(kind, printable(said));
    match status {
        _ if said.contains("reason: max_output_tokens") => Ok(Reply { stop: Stop::CutOff, ..reply }),
        _ if said.contains("reason: content_filter") || code.contains("Policy") => {
            Ok(Reply { stop: Stop::Refused(said.to_owned()), ..reply })
        }
        _ if code.ends_with("SpendLimitExceeded")
            || said.contains("usage limit")
            || said.contains("Quota exceeded") =>
        {
            Err(plain(ErrorKind::Billing).with_hint("wait for the reset, add credit, or use another back end"))
        }
        Some(401) => {
            Err(plain(ErrorKind::Auth).with_status(401).with_hint(format!("{SIGN_IN}, or correct its provider's key")))
        }
        Some(status) => Err(fault_with_status(status, &said.into())),
        None if said.starts_with("Missing environment variable") => Err(plain(ErrorKind::Auth)),
        None if !info.members().is_empty()
            || ["connect", "capacity", "demand"].iter().any(|sign| said.to_lowercase().contains(sign)) =>
        {
            Err(plain(ErrorKind::Transient).with_hint("check the network, and try again"))
        }
        None => Err(plain(ErrorKind::Request).with_hint("check the model's name and the settings")),
    }
}
