//! `codex app-server`, which serves many calls at once, each in a thread that is never stored.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use thinkfn_core::json::Value;
use thinkfn_core::text::printable;
use thinkfn_core::{Error, ErrorKind, Result};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};

use super::{Locked, SETTINGS, failed, not_signed_in, tokens};
use crate::http::silence;
use crate::program::Identity;
use crate::program::process::{Input, Process};
use crate::wire::Draft;
use crate::{PerProcess, Reply, Request, runtime};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

static SERVERS: PerProcess<tokio::sync::Mutex<HashMap<Identity, Arc<Server>>>> = PerProcess::new(Default::default);

pub(super) struct Server {
    input: Input,
    folder: PathBuf,
    listeners: Arc<Mutex<Listeners>>,
    next_id: AtomicU64,
    /// What each thread needs to turn off, of the user's own configuration.
    overrides: serde_json::Value,
    expires: Mutex<Instant>,
    reader: AbortHandle,
}

/// Who waits for the messages about each request or thread, by its id; or why the server ended.
type Listeners = Result<HashMap<String, UnboundedSender<Value>>>;

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Listener<'a> {
    server: &'a Server,
    id: String,
    messages: UnboundedReceiver<Value>,
}

impl Listener<'_> {
    async fn next(&mut self, patience: Duration) -> Result<Value> {
        let ended = || locked(&self.server.listeners).as_ref().err().cloned().unwrap_or_else(|| silence(patience));
        timeout(patience, self.messages.recv()).await.map_err(|_| silence(patience))?.ok_or_else(ended)
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        locked(&self.server.listeners).iter_mut().for_each(|listeners| drop(listeners.remove(&self.id)));
    }
}

/// Dropping it stops whatever the thread is doing, and frees it.
struct Thread<'a> {
    events: Listener<'a>,
    is_running: bool,
    turn: String,
}

impl Drop for Thread<'_> {
    fn drop(&mut self) {
        let (server, thread) = (self.events.server, &self.events.id);
        if self.is_running {
            server.send("turn/interrupt", json!({"threadId": thread, "turnId": self.turn}));
        }
        server.send("thread/unsubscribe", json!({"threadId": thread}));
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
        let servers =
            configuration["mcp_servers"].members().iter().map(|(name, _)| (name.clone(), json!({"enabled": false})));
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

    pub(super) async fn answer(self: Arc<Self>, request: &Request) -> Result<Reply> {
        let _in_use = InUse(self.clone(), request.keep_warm);
        let mut overrides = self.overrides.clone();
        // `$name` in a prompt would bring in that skill's text.
        if request.prompt.contains('$') {
            let found = self.request("skills/list", json!({"cwds": [self.folder], "forceReload": true})).await?;
            let skills = found["data"].items().iter().flat_map(|place| place["skills"].items());
            overrides["skills.config"] =
                skills.map(|skill| json!({"name": skill["name"].as_str(), "enabled": false})).collect();
        }
        let thread = json!({
            "ephemeral": true, "baseInstructions": request.system, "developerInstructions": "", "personality": "none",
            "model": request.model, "cwd": self.folder, "approvalPolicy": "never", "sandbox": "read-only",
            "environments": [], "config": overrides,
        });
        let started = self.request("thread/start", thread).await?;
        let id = started["thread"]["id"].to_text();
        let mut thread = Thread { events: self.listen(&id)?, is_running: true, turn: String::new() };
        let input = [json!({"type": "text", "text": request.prompt})];
        let turn = json!({"threadId": id, "input": input, "outputSchema": request.schema.as_deref(), "effort": request.effort});
        thread.turn = self.request("turn/start", turn).await?["turn"]["id"].to_text().into_owned();

        let (mut reply, mut draft) =
            (Reply { model: started["model"].as_str().map(str::to_owned), ..Reply::default() }, Draft::default());
        loop {
            let event = thread.events.next(request.timeout).await?;
            let (details, item) = (&event["params"], &event["params"]["item"]);
            match event["method"].as_str().unwrap_or_default() {
                "item/started" => draft.text.clear(),
                "item/agentMessage/delta" => draft.text.push_str(details["delta"].as_str().unwrap_or_default()),
                "item/completed"
                    if item["type"].as_str() == Some("agentMessage")
                        && item["phase"].as_str() != Some("commentary") =>
                {
                    reply.text = item["text"].to_text().into_owned();
                }
                "thread/tokenUsage/updated" => {
                    let names = ["inputTokens", "cachedInputTokens", "cacheWriteInputTokens", "outputTokens"];
                    reply.tokens = tokens(&details["tokenUsage"]["total"], names);
                }
                // It is about to retry by its own rules. What may be a proxy's refusal of its WebSocket is let run, since it
                // ends by falling back to HTTP.
                "error" if details["willRetry"] == Value::Bool(true) => {
                    match failed(&details["error"], reply.clone()) {
                        Err(error)
                            if error.kind() != ErrorKind::Billing
                                && !matches!(error.status(), Some(401 | 429 | 529)) => {}
                        outcome => return outcome,
                    }
                }
                "turn/completed" => {
                    thread.is_running = false;
                    let turn = &details["turn"];
                    return if turn["status"].as_str() == Some("completed") {
                        Ok(reply)
                    } else {
                        failed(&turn["error"], reply)
                    };
                }
                _ => {}
            }
            draft.show(request)?;
        }
    }

    fn send(&self, method: &str, parameters: serde_json::Value) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.input.send(&json!({"id": id, "method": method, "params": parameters}));
        id
    }

    /// Nothing else runs between sending and listening, since all of this is on one runtime thread at a time.
    async fn request(&self, method: &str, parameters: serde_json::Value) -> Result<Value> {
        let response = self.listen(&self.send(method, parameters).to_string())?.next(REQUEST_TIMEOUT).await?;
        match response.get("error") {
            Some(error) => {
                Err(Error::new(ErrorKind::Request, format!("{method}: {}", printable(&error["message"].to_text()))))
            }
            None => Ok(response["result"].clone()),
        }
    }

    fn listen(&self, id: &str) -> Result<Listener<'_>> {
        let (sender, messages) = unbounded_channel();
        locked(&self.listeners).as_mut().map_err(|ended| ended.clone())?.insert(id.to_owned(), sender);
        Ok(Listener { server: self, id: id.to_owned(), messages })
    }
}

/// When a call ends, in whatever way, the server is kept for this long and then stopped, unless it is used again.
struct InUse(Arc<Server>, Duration);

impl Drop for InUse {
    fn drop(&mut self) {
        let expires = Instant::now() + self.1;
        *locked(&self.0.expires) = expires;
        tokio::spawn(async move {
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
            // It asks for something, such as an approval, which a typed call never gives.
            (Some(id), Some(_)) => {
                input.send(&format!(r#"{{"id":{id},"error":{{"code":-32601,"message":"not supported"}}}}"#));
                continue;
            }
            (Some(id), None) => id.to_text(),
            (None, _) => message["params"]["threadId"].to_text(),
        };
        let listener = locked(&listeners).as_ref().ok().and_then(|listeners| listeners.get(&*about).cloned());
        if let Some(listener) = listener {
            let _ = listener.send(message);
        }
    }
}
