//! The core, through its public interface.
#![expect(clippy::unwrap_used, reason = "helpers in tests fail by panicking")]

mod agents;
mod corpus;
mod lowering;
mod prompts;
mod properties;
mod reading;
mod retries;
mod rules;
mod schemas;

use thinkfn_core::{Framing, Shape, type_syntax};

/// A shape from the command line's type syntax or, if it starts with `{"`, from a JSON Schema.
fn shape(written: &str) -> Shape {
    if written.starts_with("{\"") {
        Shape::from_json(written)
    } else {
        type_syntax::parse(written).and_then(Shape::compile)
    }
    .unwrap()
}

/// The value read, as JSON, or the problems.
fn read(written: &str, reply: &str) -> Result<String, String> {
    shape(written).read(reply, Framing::default()).map(|value| value.to_json()).map_err(|problems| problems.to_string())
}
