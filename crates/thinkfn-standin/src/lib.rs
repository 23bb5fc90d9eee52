//! A scripted model server on loopback, speaking Anthropic's Messages and OpenAI's Responses and Chat Completions.
//!
//! It shares no code with the client that it tests, and the providers' own SDKs are run against it.

mod batches;
mod calls;
mod render;
mod script;
mod server;

pub use script::{Call, Fault, Reply, Script};
pub use server::{Received, Seen, StandIn};
