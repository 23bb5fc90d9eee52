//! The tools of an MCP server, through the official client. None of its types leave this module.

use std::ffi::OsString;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use thinkfn_core::agent::Outcome;
use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_core::text::{abridge, printable};
use thinkfn_core::{Error, ErrorKind, Result};
use tokio::process::Command;

use crate::http::Endpoint;
use crate::program::last_lines;
use crate::unix::Tethered;
use crate::{Secret, runtime};

/// Long enough for `npx` or `uvx` to download the server.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// How to reach a server.
#[derive(Clone, Debug)]
pub enum Transport {
    /// Start this program, with these arguments, and speak over its input and output.
    Command(Vec<OsString>),
    /// Streamable HTTP.
    Url(Secret),
}

/// A server that has answered. A program that was started for it ends when the last clone is dropped.
#[derive(Clone)]
pub struct Connection(Arc<(RunningService<RoleClient, ()>, Option<Tethered>)>);

/// A tool as its server describes it.
pub struct Offer {
    /// Its name.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub schema: Value,
    /// Whether the server says that it changes nothing.
    pub is_read_only: bool,
}

impl Connection {
    /// `settings` are a program's whole environment, or else HTTP headers.
    pub async fn open(transport: Transport, settings: Vec<(OsString, OsString)>) -> Result<(Self, Vec<Offer>)> {
        runtime::keep_running()?;
        runtime::run(async move {
            match transport {
                Transport::Command(words) => Self::start(&words, settings).await,
                Transport::Url(url) => Self::reach(url.reveal(), settings).await,
            }
        })
        .await
    }

    async fn start(words: &[OsString], variables: Vec<(OsString, OsString)>) -> Result<(Self, Vec<Offer>)> {
        let name = words.first().cloned().unwrap_or_default();
        let failed = |problem: &dyn std::fmt::Display| unusable(&name.to_string_lossy(), problem);
        let mut command = Command::new(&name);
        command.args(words.iter().skip(1)).env_clear().envs(variables);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Tethered::spawn(&mut command, None).map_err(|error| failed(&error))?;
        let log = tokio::spawn(last_lines(process.child.stderr.take()));
        let pipes =
            process.child.stdout.take().zip(process.child.stdin.take()).ok_or_else(|| failed(&"it has no pipes"))?;
        match Self::greet(pipes, Some(process)).await {
            Ok(greeted) => Ok(greeted),
            Err(problem) => Err(failed(&format!("{problem}\n{}", log.await.unwrap_or_default()).trim_end())),
        }
    }

    async fn reach(url: &str, headers: Vec<(OsString, OsString)>) -> Result<(Self, Vec<Offer>)> {
        let endpoint = Endpoint::new("MCP", url, None, &[])?;
        let failed = |problem: &str| unusable(endpoint.address(), &problem.replace(url, endpoint.address()));
        let header = |(name, value): (OsString, OsString)| {
            HeaderName::from_bytes(name.as_encoded_bytes())
                .ok()
                .zip(HeaderValue::from_bytes(value.as_encoded_bytes()).ok())
        };
        let headers =
            headers.into_iter().map(header).collect::<Option<_>>().ok_or_else(|| failed("a header can't be sent"))?;
        let settings = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        let transport = StreamableHttpClientTransport::with_client(endpoint.client()?.clone(), settings);
        Self::greet(transport, None).await.map_err(|problem| failed(&problem))
    }

    async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        process: Option<Tethered>,
    ) -> Result<(Self, Vec<Offer>), String> {
        let either_age =
            ClientLifecycleMode::Auto { preferred_versions: vec![ProtocolVersion::V_2026_07_28], legacy_version: None };
        let greeting = async {
            let service = ().serve_with_lifecycle(transport, either_age).await.map_err(|error| error.to_string())?;
            service.list_all_tools().await.map(|tools| (service, tools)).map_err(|error| error.to_string())
        };
        let (service, tools) =
            tokio::time::timeout(START_TIMEOUT, greeting).await.map_err(|_| "it didn't answer")??;
        let offer = |tool: rmcp::model::Tool| Offer {
            name: tool.name.into(),
            description: tool.description.unwrap_or_default().into(),
            schema: as_ours(&tool.input_schema),
            is_read_only: tool.annotations.and_then(|hints| hints.read_only_hint) == Some(true),
        };
        Ok((Self(Arc::new((service, process))), tools.into_iter().map(offer).collect()))
    }

    /// Uses a tool. Dropping the future stops waiting for it.
    pub async fn call(&self, tool: &str, arguments: &Value) -> Result<Outcome> {
        let arguments = serde_json::from_str(&arguments.to_json()).unwrap_or_default();
        let (server, call) = (self.clone(), CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments));
        runtime::run(async move {
            Ok(match server.0.0.call_tool(call).await {
                Ok(result) => outcome(&as_ours(&result)),
                Err(error) => Outcome::failed(error),
            })
        })
        .await
    }
}

fn outcome(result: &Value) -> Outcome {
    let part = |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()).or(part["uri"].as_str())
    {
        Some(text) => text.to_owned(),
        None => format!("({} content, which can't be shown)", part["type"].to_text()),
    };
    let text = match (result["content"].items(), result.get("structuredContent")) {
        ([], Some(structured)) => structured.to_json(),
        (parts, _) => parts.iter().map(part).collect::<Vec<_>>().join("\n"),
    };
    if result["isError"] == Value::Bool(true) { Outcome::failed(text) } else { Outcome::done(text) }
}

fn as_ours(value: &impl serde::Serialize) -> Value {
    json::parse(&serde_json::to_string(value).unwrap_or_default(), Syntax::Strict).unwrap_or(Value::Null)
}

fn unusable(server: &str, problem: &dyn std::fmt::Display) -> Error {
    let message = format!("the MCP server {server} can't be used: {}", abridge(&problem.to_string(), 1000));
    Error::new(ErrorKind::Config, printable(&message)).with_hint("check its command or its address, and that it runs")
}
