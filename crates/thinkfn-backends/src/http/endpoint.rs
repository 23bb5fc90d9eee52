//! An address, its credentials, and the connections to it.

use std::error::Error as _;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Method, Response, Url, redirect};
use thinkfn_core::text::abridge;
use thinkfn_core::{Error, ErrorKind, Result};

use super::faults;
use crate::{BoxFuture, PerProcess, Secret};

const MAX_MESSAGE_BYTES: usize = 1000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Honours the proxy variables and the system's certificates.
static REMOTE: PerProcess<reqwest::Result<Client>> = PerProcess::new(|| {
    // Fails only if the program has chosen a provider already, which then serves us too.
    let _ = cryptography().install_default();
    client().build()
});

/// For plain HTTP to this machine: no proxy sees the prompt, and no certificates have to be loaded.
static LOOPBACK: PerProcess<reqwest::Result<Client>> = PerProcess::new(|| {
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(cryptography()))
        .with_safe_default_protocol_versions()
        .map(|tls| tls.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth());
    tls.into_iter().fold(client().no_proxy(), ClientBuilder::tls_backend_preconfigured).build()
});

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but its rival makes every user install cmake")]
fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn client() -> ClientBuilder {
    // A redirect would carry `x-api-key` to another host.
    Client::builder()
        .http1_only()
        .redirect(redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("thinkfn/", env!("CARGO_PKG_VERSION")))
}

/// What a request carries; with nothing, it is a GET.
pub(crate) enum Payload {
    None,
    Json(Vec<u8>),
    Form(reqwest::multipart::Form),
}

pub(crate) struct Endpoint {
    backend: &'static str,
    base: Url,
    address: String,
    headers: HeaderMap,
    key: Option<Secret>,
}

impl Endpoint {
    /// `key` comes with the header that carries it.
    pub(crate) fn new(
        backend: &'static str,
        url: &str,
        key: Option<(&'static str, Secret)>,
        other_headers: &[(&'static str, String)],
    ) -> Result<Self> {
        // The text isn't quoted, since it may hold a password.
        let base =
            Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                Error::new(ErrorKind::Config, format!("the address of the {backend} back end is not a URL"))
                    .with_hint("start it with https:// or http://")
            })?;
        let credential = key.as_ref().map(|(header, key)| match *header {
            "authorization" => (*header, format!("Bearer {}", key.reveal())),
            _ => (*header, key.reveal().to_owned()),
        });
        let mut headers = HeaderMap::with_capacity(8);
        for (name, text) in other_headers.iter().chain(&credential) {
            let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii()).ok_or_else(|| {
                Error::new(
                    ErrorKind::Config,
                    format!("the {backend} back end's `{name}` holds a character that can't be sent"),
                )
                .with_hint("copy it again, without line breaks or curly quotes")
            })?;
            value.set_sensitive(true);
            headers.insert(HeaderName::from_static(name), value);
        }
        let address = base.origin().ascii_serialization() + base.path().trim_end_matches('/');
        Ok(Self { backend, base, address, headers, key: key.map(|(_, key)| key) })
    }

    /// The URL without any password or query.
    pub(crate) fn address(&self) -> &str {
        &self.address
    }

    /// Sends a request, and waits for a successful status. Boxed, because where another crate turns on HTTP/2, the
    /// future's type is deeper than the compiler will follow.
    pub(crate) fn send<'a>(
        &'a self,
        path: &'a str,
        body: Payload,
        timeout: Duration,
    ) -> BoxFuture<'a, Result<Response>> {
        Box::pin(self.exchange(path, body, timeout))
    }

    async fn exchange(&self, path: &str, body: Payload, timeout: Duration) -> Result<Response> {
        let mut url = self.base.clone();
        url.set_path(&[self.base.path().trim_end_matches('/'), path].concat());
        let client = self.client()?;
        let start = |method| client.request(method, url).headers(self.headers.clone());
        let request = match body {
            Payload::None => start(Method::GET),
            Payload::Json(body) => {
                start(Method::POST).header(CONTENT_TYPE, HeaderValue::from_static("application/json")).body(body)
            }
            Payload::Form(form) => start(Method::POST).multipart(form),
        };
        let exchange = async {
            let response = request.send().await.map_err(lost)?;
            if response.status().is_success() { Ok(response) } else { Err(faults::from_response(response).await) }
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| Err(faults::silence(timeout)))
    }

    /// Lists the models at `path`, which checks the address and the key for nothing.
    pub(crate) async fn probe(&self, path: &str) -> Result<String> {
        match self.send(path, Payload::None, CONNECT_TIMEOUT).await {
            Ok(_) => Ok(format!("{} answers", self.address)),
            // Gateways often serve only the one path that calls need.
            Err(error) if matches!(error.status(), Some(404 | 405)) => {
                Ok(format!("{} answers, but lists no models, so the key wasn't checked", self.address))
            }
            Err(error) => Err(self.explain(error)),
        }
    }

    /// Names the back end in an error, and takes the key out of it.
    pub(crate) fn explain(&self, error: Error) -> Error {
        let error = error.map_message(|message| format!("{} at {}: {message}", self.backend, self.address));
        // Only now, since a cut through the key would hide it from the search.
        self.key
            .iter()
            .fold(error, |error, key| key.scrub(error))
            .map_message(|message| abridge(message, MAX_MESSAGE_BYTES).into())
    }

    pub(crate) fn client(&self) -> Result<&'static Client> {
        let client = if self.is_plain_loopback() { &LOOPBACK } else { &REMOTE }.get().as_ref();
        client.map_err(|error| Error::new(ErrorKind::Config, format!("couldn't set up HTTPS: {}", root_cause(error))))
    }

    fn is_plain_loopback(&self) -> bool {
        let host = self.base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        self.base.scheme() == "http" && (host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }
}

pub(super) fn lost(error: reqwest::Error) -> Error {
    let (what, hint) = match error.is_connect() {
        true => ("couldn't connect", "check the address and the network, and that the server is running"),
        false => ("the connection was lost", "try again"),
    };
    Error::new(ErrorKind::Transient, format!("{what}: {}", root_cause(&error))).with_hint(hint)
}

/// The innermost cause: the outer ones say little, and quote the URL.
fn root_cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |cause| (*cause).source())
        .last()
        .map_or("unknown cause".to_owned(), ToString::to_string)
}
