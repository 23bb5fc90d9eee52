//! Anthropic's and OpenAI's batch APIs, which answer within a day at half the price.

use std::sync::Arc;
use std::time::Duration;

use reqwest::multipart::{Form, Part};
use serde_json::json;
use thinkfn_core::json::Value;
use thinkfn_core::{Error, ErrorKind, Result};

use crate::http::{Endpoint, Payload, Provider, fault_in, read_json, read_lines};
use crate::wire::{Draft, Wire};
use crate::{Reply, Request};

const PATIENCE: Duration = Duration::from_secs(300);
const MESSAGE_BATCHES: &str = "/v1/messages/batches";

/// One provider's batch API. Each method makes one try.
#[derive(Clone)]
pub struct Batches {
    pub(crate) provider: &'static Provider,
    pub(crate) endpoint: Arc<Endpoint>,
}

/// How far a batch has come.
pub enum BatchState {
    /// The provider is working on it.
    Running,
    /// It has ended, and whatever results it has are at these paths.
    Ended(Vec<String>),
    /// The provider wouldn't run it at all.
    Rejected(Error),
}

impl Batches {
    /// A request, as an entry in a batch. `id` is up to 64 letters and digits.
    pub fn entry(&self, id: &str, request: &Request) -> Result<String> {
        let body = self.provider.wire.body(self.provider, request, false)?;
        let body = String::from_utf8_lossy(&body);
        Ok(match self.is_anthropic() {
            true => format!(r#"{{"custom_id":"{id}","params":{body}}}"#),
            false => format!(r#"{{"custom_id":"{id}","method":"POST","url":"{}","body":{body}}}"#, self.openai_path()),
        })
    }

    /// Does what comes before [`submit`](Self::submit) and costs nothing, and returns what to submit.
    pub async fn prepare(&self, entries: &[String]) -> Result<Vec<u8>> {
        if self.is_anthropic() {
            // A submission that gets no response may have been accepted, so an outage is better found out here.
            self.json(MESSAGE_BATCHES, Payload::None).await?;
            return Ok(format!(r#"{{"requests":[{}]}}"#, entries.join(",")).into());
        }
        let file = Part::bytes(entries.join("\n").into_bytes()).file_name("thinkfn.jsonl");
        let file = self.json("/files", Payload::Form(Form::new().text("purpose", "batch").part("file", file))).await?;
        let batch = json!({"input_file_id": identifier(&file["id"])?, "endpoint": self.openai_path(), "completion_window": "24h"});
        Ok(batch.to_string().into())
    }

    /// Starts a batch, and returns its id.
    pub async fn submit(&self, prepared: Vec<u8>) -> Result<String> {
        let batch =
            self.json(if self.is_anthropic() { MESSAGE_BATCHES } else { "/batches" }, Payload::Json(prepared)).await?;
        identifier(&batch["id"]).map(str::to_owned)
    }

    /// Asks how far a batch has come.
    pub async fn state(&self, id: &str) -> Result<BatchState> {
        let id = identifier(&id.into())?.to_owned();
        if self.is_anthropic() {
            // Not the batch's `results_url`: the key goes only to the address that it was given for.
            let batch = self.json(&format!("{MESSAGE_BATCHES}/{id}"), Payload::None).await?;
            let has_ended = batch["processing_status"].as_str() == Some("ended");
            return Ok(if has_ended {
                BatchState::Ended(vec![format!("{MESSAGE_BATCHES}/{id}/results")])
            } else {
                BatchState::Running
            });
        }
        let batch = self.json(&format!("/batches/{id}"), Payload::None).await?;
        Ok(match batch["status"].as_str() {
            Some("failed") => BatchState::Rejected(self.endpoint.explain(fault_in(&batch["errors"]["data"]))),
            Some("completed" | "expired" | "cancelled") => {
                let files = [&batch["output_file_id"], &batch["error_file_id"]]
                    .into_iter()
                    .filter(|file| **file != Value::Null);
                BatchState::Ended(
                    files.map(|file| Ok(format!("/files/{}/content", identifier(file)?))).collect::<Result<_>>()?,
                )
            }
            _ => BatchState::Running,
        })
    }

    /// Calls `each` with the id and the result of every entry at `path`, in no order.
    pub async fn results(&self, path: &str, mut each: impl FnMut(&str, &Value) -> Result<()> + Send) -> Result<()> {
        let response =
            self.endpoint.send(path, Payload::None, PATIENCE).await.map_err(|error| self.endpoint.explain(error))?;
        read_lines(response, PATIENCE, &mut |result| each(identifier(&result["custom_id"])?, &result)).await
    }

    /// The reply in one entry's result. An entry that the provider never got to is a transient failure.
    pub fn reply(&self, result: &Value) -> Result<Reply> {
        let not_run = |why: &Value| {
            Error::new(ErrorKind::Transient, format!("the batch ended without running this request: {}", why.to_text()))
        };
        let (outcome, response) = (&result["result"], &result["response"]);
        let reply = match outcome["type"].as_str() {
            Some("succeeded") => self.provider.wire.whole(&outcome["message"], Draft::default()),
            Some("errored") => Err(fault_in(&outcome["error"])),
            Some(_) => Err(not_run(&outcome["type"])),
            None if *response == Value::Null => Err(not_run(&result["error"]["code"])),
            None => self.provider.wire.whole(&response["body"], Draft::default()),
        };
        reply.map_err(|error| self.endpoint.explain(error))
    }

    fn is_anthropic(&self) -> bool {
        self.provider.wire == Wire::Messages
    }

    fn openai_path(&self) -> String {
        format!("/v1{}", self.provider.wire.path())
    }

    async fn json(&self, path: &str, payload: Payload) -> Result<Value> {
        let exchange = async { read_json(self.endpoint.send(path, payload, PATIENCE).await?, PATIENCE).await };
        exchange.await.map_err(|error| self.endpoint.explain(error))
    }
}

/// An id, which goes into a path and so must be nothing more.
fn identifier(id: &Value) -> Result<&str> {
    let is_plain = |id: &&str| {
        !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'))
    };
    id.as_str()
        .filter(is_plain)
        .ok_or_else(|| Error::new(ErrorKind::Request, format!("{id} is not the id of a batch or a file")))
}
