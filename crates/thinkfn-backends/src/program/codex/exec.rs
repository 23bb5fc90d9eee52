//! `codex exec`: a process for each call, which ignores the user's configuration.

use thinkfn_core::{Error, ErrorKind, Result};
use tokio::time::timeout;

use super::{Locked, failed, not_signed_in, tokens};
use crate::http::silence;
use crate::program::defuse;
use crate::program::process::{Process, SYSTEM_PROMPT_FILE};
use crate::{Reply, Request};

const SCHEMA_FILE: &str = "../schema.json";

#[rustfmt::skip]
const ARGUMENTS: &[&str] = &[
    "exec", "--json", "--skip-git-repo-check", "--ephemeral", "--ignore-user-config", "--ignore-rules",
    "-c", "sandbox_mode=\"read-only\"", "-c", "approval_policy=\"never\"",
];

/// What is kept of the user's configuration. Without it, a prompt meant for their own provider would go to OpenAI.
const PROVIDER_SETTINGS: [&str; 7] = [
    "model",
    "model_provider",
    "model_providers",
    "openai_base_url",
    "chatgpt_base_url",
    "cli_auth_credentials_store",
    "forced_login_method",
];

pub(super) async fn answer(locked: &Locked, request: &Request) -> Result<Reply> {
    require_login(locked).await?;
    let mut settings = provider_settings(locked)?;
    settings.extend(request.effort.map(|effort| ("model_reasoning_effort".to_owned(), effort.to_string().into())));
    let (mut process, input) = Process::start(&locked.program, &request.system, |command, folder| {
        settings
            .insert("model_instructions_file".to_owned(), folder.join(SYSTEM_PROMPT_FILE).display().to_string().into());
        command.args(ARGUMENTS).args(&locked.arguments);
        command.args(settings.iter().flat_map(|(name, value)| ["-c".to_owned(), format!("{name}={value}")]));
        command.args(request.model.iter().map(|model| format!("--model={model}")));
        if let Some(schema) = &request.schema {
            std::fs::write(folder.join(SCHEMA_FILE), schema.get())?;
            command.args(["--output-schema", SCHEMA_FILE]);
        }
        command.arg("-");
        Ok(())
    })?;
    // `$name` would bring in that skill's text, and `exec` can't say which skills there are.
    let signs = request.prompt.match_indices('$').map(|(at, _)| at + 1);
    input.send(&defuse(
        &request.prompt,
        signs.filter(|after| request.prompt[*after..].starts_with(char::is_alphabetic)),
    ));
    drop(input);

    let mut reply = Reply {
        model: settings
            .get("model")
            .and_then(toml::Value::as_str)
            .filter(|_| request.model.is_none())
            .map(str::to_owned),
        ..Reply::default()
    };
    loop {
        let event = timeout(request.timeout, process.next()).await.map_err(|_| silence(request.timeout))??;
        match event["type"].as_str().unwrap_or_default() {
            "item.completed" if event["item"]["type"].as_str() == Some("agent_message") => {
                reply.text = event["item"]["text"].to_text().into_owned();
            }
            "turn.completed" => {
                let names = ["input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens"];
                return Ok(Reply { tokens: tokens(&event["usage"], names), ..reply });
            }
            "turn.failed" => return failed(&event["error"], reply),
            _ => {}
        }
    }
}

/// Without a login, Codex would send the prompt anyway, and retry its refusal.
pub(super) async fn require_login(locked: &Locked) -> Result<()> {
    let has_own_provider =
        provider_settings(locked)?.get("model_provider").is_some_and(|name| name.as_str() != Some("openai"));
    let needs_login = !has_own_provider && locked.program.variable("CODEX_API_KEY").is_none();
    if needs_login && !locked.program.ask(&["login", "status"]).await?.status.success() {
        Err(not_signed_in())
    } else {
        Ok(())
    }
}

fn provider_settings(locked: &Locked) -> Result<toml::Table> {
    let path = locked.home().join("config.toml");
    let mut settings: toml::Table =
        std::fs::read_to_string(&path).unwrap_or_default().parse().map_err(|error: toml::de::Error| {
            Error::new(ErrorKind::Config, format!("{}: {}", path.display(), error.message()))
        })?;
    settings.retain(|name, _| PROVIDER_SETTINGS.contains(&name));
    let chosen = settings.get("model_provider").and_then(toml::Value::as_str).map(str::to_owned);
    if let Some(providers) = settings.get_mut("model_providers").and_then(toml::Value::as_table_mut) {
        providers.retain(|name, _| Some(name) == chosen.as_deref());
        for (_, provider) in providers.iter_mut().filter_map(|(name, provider)| Some((name, provider.as_table_mut()?)))
        {
            // A command line can be read by every user of the machine.
            if ["experimental_bearer_token", "http_headers"].iter().any(|secret| provider.contains_key(*secret)) {
                return Err(Error::new(
                    ErrorKind::Config,
                    format!("the provider in {} holds a token or headers", path.display()),
                )
                .with_hint("name them by variable, with `env_key` or `env_http_headers`, or update Codex"));
            }
            provider.extend(["request_max_retries", "stream_max_retries"].map(|name| (name.to_owned(), 0.into())));
        }
    }
    Ok(settings)
}
