//! An agent's decisions: the [`Engine`], what it tells the model, and how it reads a reply that is only text.

pub mod briefing;
mod chat;
mod engine;
pub mod presets;
pub mod text_protocol;
mod tools;
mod transcript;

pub use chat::{Message, Outcome, ToolCall, ToolResult, Turn};
pub use engine::{Action, Effect, Engine, Event, Limits, MAX_RESULT_BYTES, Step};
pub use tools::{BuiltIn, FINISH, Tool};
pub use transcript::transcript;
