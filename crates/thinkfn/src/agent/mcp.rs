//! MCP servers, as a source of tools.

use std::ffi::OsString;
use std::sync::Arc;

use thinkfn_backends::mcp::{Connection, Offer, Transport};
use thinkfn_backends::{BoxFuture, Question};
use thinkfn_core::agent as engine;
use thinkfn_core::json::Value;

use super::Tool;
use crate::{Result, Secret};

/// A server whose tools an agent may call. It is started or reached for each run, or once for a conversation.
#[derive(Clone)]
pub struct McpServer {
    transport: Transport,
    settings: Vec<(OsString, OsString)>,
    prefix: String,
}

impl McpServer {
    /// A program and its arguments. It gets the same few variables that commands do.
    pub fn command(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::over(Transport::Command(words.into_iter().map(Into::into).collect()))
    }

    /// A server that speaks streamable HTTP.
    pub fn url(url: impl Into<Secret>) -> Self {
        Self::over(Transport::Url(url.into()))
    }

    fn over(transport: Transport) -> Self {
        Self { transport, settings: Vec::new(), prefix: String::new() }
    }

    /// Adds an environment variable for a program, or a header for a URL.
    pub fn with(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// Puts this before the name of each of its tools, to tell them from others.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    pub(super) async fn tools(&self, usual_variables: Vec<(OsString, OsString)>) -> Result<Vec<Tool>> {
        let mut settings = if matches!(self.transport, Transport::Command(_)) { usual_variables } else { Vec::new() };
        settings.extend(self.settings.iter().cloned());
        let (server, offers) = Connection::open(self.transport.clone(), settings).await?;
        let tool = |Offer { name, description, schema, is_read_only }| {
            // MCP allows dots and slashes in a name, which providers don't.
            let ours = format!("{}{name}", self.prefix).replace(['.', '/', ' '], "_");
            let server = server.clone();
            let call = move |arguments: &Value, _: &Question| -> BoxFuture<'static, _> {
                let (server, name, arguments) = (server.clone(), name.clone(), arguments.clone());
                Box::pin(async move { server.call(&name, &arguments).await })
            };
            let tool = Tool::described(&ours, engine::Tool::unchecked(&ours, &description, &schema), Arc::new(call));
            if is_read_only { tool.read_only() } else { tool }
        };
        Ok(offers.into_iter().map(tool).collect())
    }
}
