//! A model on this machine, behind a `llama-server` that starts with the first call and ends with our process.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use thinkfn_core::json::Value;
use thinkfn_core::text::{hex, printable};
use thinkfn_core::{Dialect, Error, ErrorKind, Result};
use tokio::process::Command;
use tokio::sync::{Mutex, Semaphore};

use crate::http::{Endpoint, Http, LLAMA_CPP, Payload, read_json};
use crate::program::last_lines;
use crate::unix::Tethered;
use crate::{Backend, BoxFuture, Environment, PerProcess, Reply, Request, expand_home};

/// How many requests the server works on at once. More would sit silent in its queue until they timed out.
const SLOTS: usize = 4;
/// Long enough to download a model.
const START_TIMEOUT: Duration = Duration::from_secs(3600);
const HEALTH_INTERVAL: Duration = Duration::from_millis(20);

static SERVERS: PerProcess<Mutex<HashMap<Model, Server>>> = PerProcess::new(Mutex::default);

pub(crate) struct Local {
    program: PathBuf,
}

#[derive(Clone, Eq, Hash, PartialEq)]
enum Model {
    File(PathBuf),
    HuggingFace(String),
}

struct Server {
    process: Tethered,
    endpoint: Arc<Endpoint>,
    slots: Arc<Semaphore>,
    /// Otherwise it would drop them from a request without a word.
    takes_tools: bool,
}

impl Local {
    pub(crate) const NAME: &str = "local";
    pub(crate) const PROGRAM: &str = "llama-server";

    pub(crate) fn new(environment: &dyn Environment) -> Result<Self> {
        environment.find_program(Self::PROGRAM).map(|program| Self { program }).ok_or_else(|| {
            Error::new(ErrorKind::Config, "`llama-server` is not on PATH").with_hint(
                "install llama.cpp, as with `brew install llama.cpp` or `conda install -c conda-forge llama.cpp`",
            )
        })
    }
}

impl Backend for Local {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let model = Model::named(request.model.as_deref())?;
            let (endpoint, slots, takes_tools) = {
                let mut servers = SERVERS.get().lock().await;
                servers.retain(|_, server| matches!(server.process.child.try_wait(), Ok(None)));
                if !servers.contains_key(&model) {
                    servers.insert(model.clone(), Server::start(&self.program, &model).await?);
                }
                let server = &servers[&model];
                (server.endpoint.clone(), server.slots.clone(), server.takes_tools)
            };
            if request.chat.is_some() && !takes_tools {
                return Err(Error::new(ErrorKind::Request, "this model's chat template has no tools").with_hint(
                    "name a template that has them in LLAMA_ARG_CHAT_TEMPLATE_FILE, or use the text protocol",
                ));
            }
            let _slot = slots.acquire().await;
            let reply = Http::at(&LLAMA_CPP, endpoint).complete(request).await?;
            Ok(Reply { usd: Some(0.0), ..reply })
        })
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(LLAMA_CPP.dialect)
    }

    fn takes_attachments(&self) -> bool {
        true
    }

    fn for_chat(self: Arc<Self>) -> Option<Arc<dyn Backend>> {
        Some(self)
    }

    fn context_tokens(&self) -> usize {
        LLAMA_CPP.context_tokens
    }

    fn probe<'a>(&'a self, model: Option<&'a str>) -> BoxFuture<'a, Result<String>> {
        Box::pin(async move { Model::named(model).map(|_| format!("runs {}", self.program.display())) })
    }
}

impl Model {
    fn named(name: Option<&str>) -> Result<Self> {
        let problem = |message: String| {
            Error::new(ErrorKind::Config, message).with_hint(
                "set `model` or THINKFN_MODEL to a .gguf file, or to a Hugging Face repository of GGUF files",
            )
        };
        let name = name.ok_or_else(|| problem("the local back end has no default model".to_owned()))?;

        let is_repository =
            name.split('/').count() == 2 && name.starts_with(char::is_alphanumeric) && !name.ends_with(".gguf");
        match expand_home(name).canonicalize() {
            Ok(file) if file.is_file() => Ok(Self::File(file)),
            _ if is_repository => Ok(Self::HuggingFace(name.to_owned())),
            _ => Err(problem(format!("there is no model file at {name}"))),
        }
    }
}

impl Server {
    async fn start(program: &Path, model: &Model) -> Result<Self> {
        let failed = |error: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Config, format!("couldn't start llama-server: {error}"))
        };
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|free| free.local_addr());
        let address = address.map_err(|error| failed(&error))?;
        // Other users of this machine, and web pages, can reach loopback too.
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(|error| failed(&error))?;
        let key = hex(&key);

        let mut command = Command::new(program);
        match model {
            Model::File(path) => command.arg("--model").arg(path),
            Model::HuggingFace(name) => command.args(["--hf-repo", name]),
        };
        command
            .args(["--host", &address.ip().to_string(), "--port", &address.port().to_string(), "--temp", "0"])
            .env("LLAMA_API_KEY", &key)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut process = Tethered::spawn(&mut command, None).map_err(|error| failed(&error))?;
        let log = tokio::spawn(last_lines(process.child.stderr.take()));
        let endpoint =
            Endpoint::new(Local::NAME, &format!("http://{address}/v1"), Some(("authorization", key.into())), &[])?;

        let deadline = tokio::time::Instant::now() + START_TIMEOUT;
        while endpoint.send("/health", Payload::None, Duration::from_secs(5)).await.is_err() {
            if tokio::time::Instant::now() > deadline || !matches!(process.child.try_wait(), Ok(None)) {
                drop(process);
                let log = log.await.unwrap_or_default();
                return Err(failed(&format!("its last words were:\n{}", printable(&log))).with_hint(match model {
                    Model::File(_) => "check that the file is a whole GGUF model",
                    Model::HuggingFace(_) => "check the name, and that the repository holds GGUF files",
                }));
            }
            tokio::time::sleep(HEALTH_INTERVAL).await;
        }
        let patience = Duration::from_secs(5);
        let about =
            async { read_json(endpoint.send("/../props", Payload::None, patience).await?, patience).await }.await;
        let takes_tools = !about.is_ok_and(|about| about["chat_template_caps"]["supports_tools"] == Value::Bool(false));
        Ok(Self { process, endpoint: Arc::new(endpoint), slots: Arc::new(Semaphore::new(SLOTS)), takes_tools })
    }
}
