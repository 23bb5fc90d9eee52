use schemars::JsonSchema;
use serde::Deserialize;
use thinkfn::{Client, Settings};

#[derive(Debug, Deserialize, JsonSchema, PartialEq)]
struct Person {
    name: String,
    age: u8,
}

/// Extract the person's name and age.
#[thinkfn::function(max_tokens = 48, ensure = |person| person.age > 0)]
fn person(client: &Client, text: &str) -> thinkfn::Result<Person>;

/// `scripts/test` fetches the model, or else skips this by name.
#[test]
fn real_llama_cpp_gives_a_checked_value() {
    let model = std::env::var("TEST_GGUF").expect("TEST_GGUF names a model file; scripts/test sets it");
    let client = Client::new(Settings::new().backend("local").model(model))
        .with_environment([("PATH", std::env::var("PATH").unwrap())]);
    assert_eq!(person(&client, "Alice is 30 years old.").unwrap(), Person { name: "Alice".into(), age: 30 });
}
