//! The back ends that are an HTTP API.

mod endpoint;
mod faults;
mod providers;
mod stream;

use std::sync::Arc;

use thinkfn_core::{Dialect, Error, ErrorKind, Result};

pub(crate) use self::endpoint::{Endpoint, Payload};
pub(crate) use self::faults::{from_body as fault_in, silence, too_long, with_status as fault_with_status};
pub(crate) use self::providers::{LLAMA_CPP, PROVIDERS, Provider};
pub(crate) use self::stream::{read_json, read_lines};
use crate::wire::Wire;
use crate::{Access, Backend, Batches, BoxFuture, Reply, Request, Secret};

const ANTHROPIC_VERSION: &str = "2026-10-21";

pub(crate) struct Http {
    provider: &'static Provider,
    endpoint: Arc<Endpoint>,
}

impl Http {
    pub(crate) fn new(provider: &'static Provider, access: Access<'_>) -> Result<Self> {
        let Provider { name, key_variable, url_variable, .. } = provider;
        let variable = |name: &Option<&str>| name.and_then(|name| access.environment.get(name));
        let given_url = access.base_url.map(str::to_owned).or_else(|| variable(url_variable));
        let key = access
            .api_key
            .cloned()
            .or_else(|| variable(key_variable).map(Secret::from))
            .or_else(|| access.spare_key.cloned());
        let mut headers = Vec::new();
        let (key, key_header) = match (provider.wire, key) {
            (Wire::Messages, None) => (variable(&Some("ANTHROPIC_AUTH_TOKEN")).map(Secret::from), "authorization"),
            // Gateways know this header, and sending both is a 401.
            (Wire::Messages, key) => (key, "x-api-key"),
            (Wire::Responses | Wire::Chat, key) => (key, "authorization"),
        };
        if let (None, None, Some(key_variable)) = (&key, &given_url, key_variable.filter(|_| provider.needs_key)) {
            return Err(Error::new(ErrorKind::Config, format!("the {name} back end has no key"))
                .with_hint(format!("set {key_variable}")));
        }
        if let Some(key) = key.as_ref().filter(|_| given_url.is_none() && provider.needs_key) {
            refuse_anothers_key(key, provider)?;
        }
        if provider.wire == Wire::Messages {
            headers
                .push(("anthropic-version", variable(&Some("ANTHROPIC_VERSION")).unwrap_or(ANTHROPIC_VERSION.into())));
        }
        if provider.dialect == Dialect::OpenAi {
            let account = [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")];
            let account = account.into_iter().filter(|_| *key_variable == Some("OPENAI_API_KEY"));
            headers.extend(account.filter_map(|(header, name)| Some((header, variable(&Some(name))?))));
        }
        let url = given_url.as_deref().unwrap_or(provider.default_url);
        let endpoint = Endpoint::new(name, url, key.map(|key| (key_header, key)), &headers)?;
        Ok(Self { provider, endpoint: Arc::new(endpoint) })
    }

    pub(crate) fn at(provider: &'static Provider, endpoint: Arc<Endpoint>) -> Self {
        Self { provider, endpoint }
    }
}

fn refuse_anothers_key(key: &Secret, provider: &Provider) -> Result<()> {
    let issuer =
        PROVIDERS.iter().find(|issuer| issuer.key_prefixes.iter().any(|start| key.reveal().starts_with(start)));
    let Some(issuer) = issuer.filter(|issuer| issuer.key_variable != provider.key_variable) else { return Ok(()) };
    Err(Error::new(
        ErrorKind::Config,
        format!("the key looks like {}'s, so it wasn't sent to {}", issuer.name, provider.name),
    )
    .with_hint(format!("set `backend` to {}, or give a key for {}", issuer.name, provider.name)))
}

impl Backend for Http {
    fn complete<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            let (wire, timeout) = (self.provider.wire, request.timeout);
            let body = wire.body(self.provider, request, true)?;
            let exchange = async {
                let response = self.endpoint.send(wire.path(), Payload::Json(body), timeout).await?;
                stream::read(wire, response, request).await
            };
            exchange.await.map_err(|error| self.endpoint.explain(error))
        })
    }

    fn default_model(&self) -> Option<&str> {
        self.provider.default_model
    }

    fn dialect(&self) -> Option<Dialect> {
        Some(self.provider.dialect)
    }

    fn address(&self) -> &str {
        self.endpoint.address()
    }

    fn takes_attachments(&self) -> bool {
        true
    }

    fn for_chat(self: Arc<Self>) -> Option<Arc<dyn Backend>> {
        Some(self)
    }

    fn context_tokens(&self) -> usize {
        self.provider.context_tokens
    }

    fn batches(&self) -> Option<Batches> {
        self.provider.has_batches.then(|| Batches { provider: self.provider, endpoint: self.endpoint.clone() })
    }

    fn probe<'a>(&'a self, _model: Option<&'a str>) -> BoxFuture<'a, Result<String>> {
        Box::pin(self.endpoint.probe(if self.provider.wire == Wire::Messages { "/v1/models" } else { "/models" }))
    }
}
