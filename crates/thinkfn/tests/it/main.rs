//! The crate as a program uses it, against the stand-in and a real local model.
#![expect(clippy::unwrap_used, reason = "helpers in tests fail by panicking")]

mod agents;
mod budgets;
mod faults;
mod functions;
mod local_model;
mod maps;
mod media;
mod memory;
mod settings;
mod types;
mod wire;

use thinkfn::{Call, Client, Returnable, Settings};
use thinkfn_standin::{Reply, Script, StandIn};

const KEY: &str = "sk-dummy-0123456789";
const FORMATS: [&str; 3] = ["anthropic", "openai", "openai-chat"];

/// A stand-in, and a client that knows of nothing else.
struct Model {
    server: StandIn,
    client: Client,
}

impl Model {
    fn on(backend: &str, script: Script) -> Self {
        let server = StandIn::start(script).unwrap();
        let url = format!("{}{}", server.url(), if backend == "anthropic" { "" } else { "/v1" });
        let client = isolated(Settings::new().backend(backend).base_url(url).api_key(KEY));
        Self { server, client }
    }

    fn playing(script: Script) -> Self {
        Self::on("anthropic", script)
    }

    fn saying(replies: &[&str]) -> Self {
        Self::playing(Script::of(replies.iter().copied().map(Reply::text)))
    }

    fn with(self, settings: Settings) -> Self {
        Self { client: self.client.with_settings(settings), ..self }
    }

    fn ask<T: Returnable>(&self) -> Call<T> {
        thinkfn::call("Answer.").client(&self.client)
    }

    fn requests(&self) -> usize {
        self.server.seen().count
    }

    fn body(&self, request: usize) -> serde_json::Value {
        self.server.seen().requests.remove(request).body
    }

    /// The user's message in a request to the default back end.
    fn prompt(&self, request: usize) -> String {
        self.body(request)["messages"][0]["content"].as_str().unwrap().to_owned()
    }
}

fn isolated(settings: Settings) -> Client {
    Client::new(settings).with_environment([("", ""); 0])
}

#[test]
fn misuse_of_the_attribute_is_a_clear_compile_error() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
