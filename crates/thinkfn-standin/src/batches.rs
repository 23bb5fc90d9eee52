//! Anthropic's and OpenAI's batch APIs. A scripted 504 stands for an entry that expired.

use serde_json::{Value, json};

use crate::Reply;
use crate::render::{Format, Turn};

const TIME: &str = "2027-01-01T00:00:00Z";
const EXPIRED: Option<u16> = Some(504);

#[derive(Default)]
pub(crate) struct Batches {
    files: Vec<String>,
    /// For each batch, its endpoint, and the files of its successes and of its failures.
    batches: Vec<(String, usize, usize)>,
}

impl Batches {
    /// The response, if the request is for one of these APIs.
    pub(crate) fn respond(
        &mut self,
        is_post: bool,
        path: &str,
        body: &str,
        is_held: bool,
        choose: &mut dyn FnMut(&str) -> Reply,
    ) -> Option<String> {
        let number = |id: &str| id.rsplit('_').next()?.parse::<usize>().ok();
        let response = match (is_post, &path.split('/').skip(2).collect::<Vec<_>>()[..]) {
            (false, ["messages", "batches"]) => {
                json!({"data": [], "has_more": false, "first_id": null, "last_id": null})
            }
            (true, ["messages", "batches"]) => {
                let entries = serde_json::from_str::<Value>(body).ok()?["requests"].take();
                let batch = self.run("/v1/messages", entries.as_array()?, choose)?;
                self.message_batch(batch, true)
            }
            (false, ["messages", "batches", id]) => {
                self.message_batch(number(id).filter(|batch| *batch < self.batches.len())?, is_held)
            }
            (false, ["messages", "batches", id, "results"]) => {
                let (_, successes, failures) = self.batches.get(number(id)?)?;
                return Some([&*self.files[*failures], &self.files[*successes]].concat());
            }
            (true, ["files"]) => {
                let (_, content) = body.split_once("filename=")?.1.split_once("\r\n\r\n")?;
                let id = self.add_file(content.split("\r\n--").next()?.to_owned());
                json!({"id": format!("file_{id}"), "object": "file", "bytes": 0, "created_at": 0, "filename": "f", "purpose": "batch", "status": "processed"})
            }
            (false, ["files", id, "content"]) => return self.files.get(number(id)?).cloned(),
            (true, ["batches"]) => {
                let request: Value = serde_json::from_str(body).ok()?;
                let lines = self.files.get(number(request["input_file_id"].as_str()?)?)?.lines();
                let entries: Vec<_> = lines.map(serde_json::from_str).collect::<Result<_, _>>().ok()?;
                let batch = self.run(request["endpoint"].as_str()?, &entries, choose)?;
                self.openai_batch(batch, true)?
            }
            (false, ["batches", id]) => self.openai_batch(number(id)?, is_held)?,
            _ => return None,
        };
        Some(response.to_string())
    }

    fn add_file(&mut self, content: String) -> usize {
        self.files.push(content);
        self.files.len() - 1
    }

    /// Answers the entries last to first, since a client must not count on their order.
    fn run(&mut self, endpoint: &str, entries: &[Value], choose: &mut dyn FnMut(&str) -> Reply) -> Option<usize> {
        let (format, mut successes, mut failures) = (Format::at(endpoint)?, String::new(), String::new());
        for entry in entries.iter().rev() {
            let (id, request) = (&entry["custom_id"], entry.get("params").unwrap_or(&entry["body"]));
            let text = request.to_string();
            let reply = if request.get("stream").is_some() { Reply::status(400) } else { choose(&text) };
            let body = if reply.status.is_some() {
                format.error(&reply)
            } else {
                Turn::new(format, &reply, request, &text).whole()
            };
            let result = match (format, reply.status) {
                (Format::Messages, None) => json!({"custom_id": id, "result": {"type": "succeeded", "message": body}}),
                (Format::Messages, EXPIRED) => json!({"custom_id": id, "result": {"type": "expired"}}),
                (Format::Messages, _) => json!({"custom_id": id, "result": {"type": "errored", "error": body}}),
                (_, EXPIRED) => {
                    json!({"id": "r", "custom_id": id, "response": null, "error": {"code": "batch_expired", "message": ""}})
                }
                (_, status) => {
                    let response = json!({"status_code": status.unwrap_or(200), "request_id": "req_1", "body": body});
                    json!({"id": "r", "custom_id": id, "response": response, "error": null})
                }
            };
            *if reply.status.is_some() { &mut failures } else { &mut successes } += &format!("{result}\n");
        }
        let batch = (endpoint.to_owned(), self.add_file(successes), self.add_file(failures));
        self.batches.push(batch);
        Some(self.batches.len() - 1)
    }

    fn message_batch(&self, batch: usize, is_running: bool) -> Value {
        let (_, successes, failures) = &self.batches[batch];
        let count = |file: &usize| if is_running { 0 } else { self.files[*file].lines().count() };
        json!({
            "id": format!("msgbatch_{batch}"), "type": "message_batch", "created_at": TIME, "expires_at": TIME,
            "processing_status": if is_running { "in_progress" } else { "ended" },
            "request_counts": {"processing": 0, "succeeded": count(successes), "errored": count(failures), "canceled": 0, "expired": 0},
            "results_url": (!is_running).then(|| format!("/v1/messages/batches/msgbatch_{batch}/results")),
        })
    }

    fn openai_batch(&self, batch: usize, is_running: bool) -> Option<Value> {
        let (endpoint, successes, failures) = self.batches.get(batch)?;
        let file = |file: &usize| (!is_running && !self.files[*file].is_empty()).then(|| format!("file_{file}"));
        Some(json!({
            "id": format!("batch_{batch}"), "object": "batch", "endpoint": endpoint, "input_file_id": "file_0", "created_at": 0,
            "completion_window": "24h", "status": if is_running { "in_progress" } else { "completed" },
            "output_file_id": file(successes), "error_file_id": file(failures),
        }))
    }
}
