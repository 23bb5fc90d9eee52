//! `codex app-server`, which serves many calls at once, each in a thread that is never stored.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use thinkfn_core::json::Value;
use thinkfn_core::text::printable;
use thinkfn_core::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};

use super::{Locked, SETTINGS, not_signed_in};
use crate::http::silence;
use crate::program::Identity;
use crate::program::process::{Input, Process};
use crate::{PerProcess, locked, runtime};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

static SERVERS: PerProcess<tokio::sync::Mutex<HashMap<Identity, Arc<Server>>>> = PerProcess::new(Default::default);

pub(super) struct Server {
    pub(super) input: Input,
    pub(super) folder: PathBuf,
    listeners: Arc<Mutex<Listeners>>,
    next_id: AtomicU64,
    /// What each thread needs to turn off, of the user's own configuration.
    overrides: serde_json::Value,
    expires: Mutex<Instant>,
    reader: AbortHandle,
}

/// Who waits for the messages about each request or thread, by its id; or why the server ended.
type Listeners = Result<HashMap<String, UnboundedSender<Value>>>;

pub(super) struct Listener {
    listeners: Arc<Mutex<Listeners>>,
    id: String,
    messages: UnboundedReceiver<Value>,
}

impl Listener {
    pub(super) async fn next(&mut self, patience: Duration) -> Result<Value> {
        let ended = || locked(&self.listeners).as_ref().err().cloned().unwrap_or_else(|| silence(patience));
        timeout(patience, self.messages.recv()).await.map_err(|_| silence(patience))?.ok_or_else(ended)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        locked(&self.listeners).iter_mut().for_each(|listeners| drop(listeners.remove(&self.id)));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

impl Server {
    /// The running server, or a new one; none if this version's can't be trusted with a call.
    pub(super) async fn shared(program: &Locked) -> Result<Option<Arc<Self>>> {
        // Each thread reads the configuration afresh, so what we turn off must be worked out again when it changes.
        let configured =
            format!("{:?}", program.home().join("config.toml").metadata().and_then(|file| file.modified()).ok());
        let identity = program.program.identity([configured.as_str()]);
        let mut servers = SERVERS.get().lock().await;
        servers.retain(|_, server| locked(&server.listeners).is_ok());
        Ok(match servers.entry(identity) {
            Entry::Occupied(running) => Some(running.get().clone()),
            Entry::Vacant(place) => Self::start(program).await?.map(|server| place.insert(Arc::new(server)).clone()),
        })
    }

    async fn start(program: &Locked) -> Result<Option<Self>> {
        let mut folder = PathBuf::new();
        let (process, input) = Process::start(&program.program, "", |command, empty| {
            // Without the delay, a finished thread stays in memory.
            command.arg("app-server").args(&program.arguments).args(["-c", "thread_unload_delay_secs=0"]);
            empty.clone_into(&mut folder);
            Ok(())
        })?;
        runtime::keep_running()?;
        let listeners = Arc::new(Mutex::new(Ok(HashMap::new())));
        let reader = tokio::spawn(dispatch(process, input.clone(), listeners.clone())).abort_handle();
        let expires = Mutex::new(Instant::now());
        let mut server =
            Self { input, folder, listeners, next_id: AtomicU64::new(0), overrides: json!({}), expires, reader };

        let client = json!({"name": "thinkfn", "version": env!("CARGO_PKG_VERSION")});
        let greeting = async {
            server
                .request("initialize", json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}))
                .await?;
            server.input.send(&json!({"method": "initialized"}));
            tokio::try_join!(
                server.request("config/read", json!({"cwd": server.folder})),
                server.request("account/read", json!({}))
            )
        };
        let Ok((configuration, account)) = greeting.await else { return Ok(None) };
        let configuration = &configuration["config"];
        // It doesn't report the settings of its tools.
        let took_effect = |(name, value): &(&str, &str)| {
            name.starts_with("tools.")
                || name.split('.').fold(configuration, |table, key| &table[key]).to_json() == *value
        };
        if !SETTINGS.iter().all(took_effect) {
            return Ok(None);
        } else if account["account"] == Value::Null && account["requiresOpenaiAuth"] == Value::Bool(true) {
            return Err(not_signed_in());
        }
        let servers = configuration["mcp_servers"]
            .members()
            .iter()
            .map(|(name, _)| (name.to_string(), json!({"enabled": false})));
        server.overrides = json!({"notify": [], "mcp_servers": serde_json::Map::from_iter(servers)});
        // A built-in provider's retries can't be changed.
        let provider = configuration["model_provider"]
            .as_str()
            .filter(|name| configuration["model_providers"].get(name).is_some());
        for retries in provider
            .iter()
            .flat_map(|name| ["request", "stream"].map(|kind| format!("model_providers.{name}.{kind}_max_retries")))
        {
            server.overrides[retries] = 0.into();
        }
        Ok(Some(server))
    }

    /// The settings for a new thread. `$name` in a prompt would bring in that skill's text, unless `without_skills`.
    pub(super) async fn overrides(&self, without_skills: bool) -> Result<serde_json::Value> {
        let mut overrides = self.overrides.clone();
        if without_skills {
            let found = self.request("skills/list", json!({"cwds": [self.folder], "forceReload": true})).await?;
            let skills = found["data"].items().iter().flat_map(|place| place["skills"].items());
            overrides["skills.config"] =
                skills.map(|skill| json!({"name": skill["name"].as_str(), "enabled": false})).collect();
        }
        Ok(overrides)
    }

    pub(super) fn send(&self, method: &str, parameters: serde_json::Value) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.input.send(&json!({"id": id, "method": method, "params": parameters}));
        id
    }

    /// Nothing else runs between sending and listening, since all of this is on one runtime thread at a time.
    pub(super) async fn request(&self, method: &str, parameters: serde_json::Value) -> Result<Value> {
        let response = self.listen(&self.send(method, parameters).to_string())?.next(REQUEST_TIMEOUT).await?;
        match response.get("error") {
            Some(error) => {
                Err(Error::new(ErrorKind::Request, format!("{method}: {}", printable(&error["message"].to_text()))))
            }
            None => Ok(response["result"].clone()),
        }
    }

    pub(super) fn listen(&self, id: &str) -> Result<Listener> {
        let (sender, messages) = unbounded_channel();
        locked(&self.listeners).as_mut().map_err(|ended| ended.clone())?.insert(id.to_owned(), sender);
        Ok(Listener { listeners: self.listeners.clone(), id: id.to_owned(), messages })
    }
}

/// When a call ends, in whatever way, the server is kept for this long and then stopped, unless it is used again.
pub(super) struct InUse(pub(super) Arc<Server>, pub(super) Duration, pub(super) Handle);

impl Drop for InUse {
    fn drop(&mut self) {
        let expires = Instant::now() + self.1;
        *locked(&self.0.expires) = expires;
        self.2.spawn(async move {
            tokio::time::sleep_until(expires).await;
            let is_wanted =
                |server: &Arc<Server>| Arc::strong_count(server) > 1 || *locked(&server.expires) > Instant::now();
            SERVERS.get().lock().await.retain(|_, server| is_wanted(server));
        });
    }
}

async fn dispatch(mut process: Process, input: Input, listeners: Arc<Mutex<Listeners>>) {
    loop {
        let message = match process.next().await {
            Ok(message) => message,
            Err(ended) => return *locked(&listeners) = Err(ended),
        };
        let about = match (message.get("id"), message.get("method")) {
            // It asks for something other than one of our tools, such as an approval, which we never give.
            (Some(id), Some(method)) if method.as_str() != Some("item/tool/call") => {
                input.send(&format!(r#"{{"id":{id},"error":{{"code":-32601,"message":"not supported"}}}}"#));
                continue;
            }
            (Some(id), None) => id.to_text(),
            (None, _) | (_, Some(_)) => message["params"]["threadId"].to_text(),
        };
        let listener = locked(&listeners).as_ref().ok().and_then(|listeners| listeners.get(&*about).cloned());
        if let Some(listener) = listener {
            let _ = listener.send(message);
        }
    }
}
