//! What a provider's error means: whose fault it is, and whether waiting helps.

use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::HeaderMap;
use thinkfn_core::json::{self, Syntax, Value};
use thinkfn_core::text::printable;
use thinkfn_core::{Error, ErrorKind};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

/// Codes that come with a 429 or a 400, but that no wait will cure.
const OUT_OF_CREDIT: &[&str] = &[
    "api_key_spend_limit_exceeded",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "contract_spend_limit_reached",
    "credit_balance_exhausted",
    "enforced_spend_limit_reached",
    "insufficient_quota",
    "organization_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded",
    "usage_limit_reached",
];

pub(crate) fn silence(timeout: Duration) -> Error {
    Error::new(ErrorKind::Transient, format!("the model made no progress for {timeout:?}"))
        .with_hint("raise `timeout` if it needs longer")
}

pub(super) async fn from_response(mut response: Response) -> Error {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_ERROR_BODY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend_from_slice(&chunk);
    }
    let text = String::from_utf8_lossy(&bytes);
    let body = json::parse(&text, Syntax::Strict).unwrap_or_else(|_| text.trim().into());
    classify(Some(response.status().as_u16()), &body, response.headers())
}

/// The error in a body or an event that arrived under a successful status.
pub(crate) fn from_body(body: &Value) -> Error {
    classify(None, body, &HeaderMap::new())
}

/// An error that another program got, and told us of.
pub(crate) fn with_status(status: u16, said: &Value) -> Error {
    classify(Some(status), said, &HeaderMap::new())
}

pub(crate) fn too_long(what: &str, limit: usize) -> Error {
    Error::new(ErrorKind::InvalidReply, format!("the {what} is longer than the limit of {} MiB", limit >> 20))
        .with_hint("ask for less in each call, or set `max_tokens`")
}

fn classify(status: Option<u16>, body: &Value, headers: &HeaderMap) -> Error {
    // Gemini wraps the body in a list, and LM Studio's `error` is a string.
    let body = body.items().first().unwrap_or(body);
    let error = body.get("error").or(body.get("detail")).unwrap_or(body);
    let said = error.get("message").unwrap_or(error).to_text();
    let codes = [&error["details"]["error_code"], &error["code"], &error["type"]].map(Value::as_str);
    let has_code = |among: &[&str]| codes.iter().flatten().any(|code| among.contains(code));
    let status = status.unwrap_or_else(|| implied_status(error, &has_code));
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
    let retry_after = retry_after(&header);
    // Two failures come as a plain 400: an empty Anthropic account, and a bad Gemini key.
    let mentions =
        |phrases: &[&str]| status == 400 && phrases.iter().any(|phrase| said.to_lowercase().contains(phrase));
    // OpenAI's 429 for one request that is larger than a whole minute's allowance.
    let can_never_fit = status == 429 && said.starts_with("Request too large");

    let (kind, hint) = match (header("x-should-retry"), status) {
        _ if has_code(OUT_OF_CREDIT) || mentions(&["credit balance is too low", "api usage limits"]) => BILLING,
        (Some("true"), _) => TRANSIENT,
        (_, 402) if retry_after.is_none() => BILLING,
        _ if has_code(&["content_filter", "bio_policy"]) => {
            (ErrorKind::Refused, "the provider's filter stopped this input")
        }
        _ if has_code(&["model_not_found"]) => NOT_FOUND,
        _ if can_never_fit => REQUEST,
        _ if matches!(status, 401 | 403) || mentions(&["valid api key", "api key not valid"]) => {
            (ErrorKind::Auth, "check the key; `thinkfn doctor` shows where it comes from")
        }
        (_, 300..=399 | 404 | 405) => NOT_FOUND,
        // llama.cpp blames itself for a schema that it can't compile, and for an image that its model can't see.
        (_, 500) if ["schema", "grammar", "is not supported"].iter().any(|sign| said.contains(sign)) => REQUEST,
        (None, 402 | 408 | 409 | 429 | 500..) => TRANSIENT,
        _ => REQUEST,
    };
    let request = header("request-id").or(header("x-request-id")).map(|id| format!(" (request {id})"));
    let message = format!("HTTP {status}: {said}{}", request.unwrap_or_default());
    Error::new(kind, printable(&message)).with_hint(hint).with_status(status).with_retry_after(retry_after)
}

const BILLING: (ErrorKind, &str) = (ErrorKind::Billing, "add credit, or raise the account's limit");
const NOT_FOUND: (ErrorKind, &str) = (ErrorKind::Config, "check the model's name and the address");
const REQUEST: (ErrorKind, &str) = (ErrorKind::Request, "it would fail again, so change the input or the settings");
const TRANSIENT: (ErrorKind, &str) = (ErrorKind::Transient, "try again later");

/// The status that an error would have had, if the response hadn't already begun.
fn implied_status(error: &Value, has_code: &dyn Fn(&[&str]) -> bool) -> u16 {
    const BY_CODE: [(u16, &[&str]); 7] = [
        (429, &["rate_limit_error", "rate_limit_exceeded"]),
        (529, &["overloaded_error", "server_is_overloaded", "service_unavailable"]),
        (500, &["api_error", "server_error", "timeout_error"]),
        (401, &["authentication_error", "invalid_api_key"]),
        (403, &["permission_error"]),
        (404, &["not_found_error", "model_not_found"]),
        (400, &["invalid_request_error", "request_too_large"]),
    ];
    let numbered =
        error["code"].as_u64().and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
    let named = || BY_CODE.iter().find(|(_, codes)| has_code(codes)).map(|(status, _)| *status);
    // OpenAI's remaining codes all blame the request. With no code at all, the server broke.
    numbered.or_else(named).unwrap_or(if error["code"].as_str().is_some() { 400 } else { 500 })
}

fn retry_after<'a>(header: &dyn Fn(&str) -> Option<&'a str>) -> Option<Duration> {
    let seconds = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    let until =
        |text| Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    let precise = header("retry-after-ms").and_then(|text| seconds(text, 1e-3));
    precise.or_else(|| header("retry-after").and_then(|text| seconds(text, 1.0).or_else(|| until(text))))
}
