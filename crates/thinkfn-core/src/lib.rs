//! The decisions behind thinkfn, with no files, clocks, network or environment.
//!
//! Every return type becomes a JSON Schema, compiled once into a [`Shape`]. The shape describes itself for the
//! [`prompt`], lowers itself to each provider's [`Dialect`], and [reads](Shape::read) the model's reply.
//!
//! Programs use the `thinkfn` crate; this one's interface may change in any release.

pub mod agent;
mod error;
pub mod json;
pub mod prompt;
mod reader;
pub mod recording;
pub mod retry;
pub mod rules;
mod shape;
pub mod text;
pub mod type_syntax;
mod usage;

pub use error::{Error, ErrorKind, Rejected, Result};
pub use reader::MAX_REPLY_BYTES;
pub use shape::{Choice, ChoiceKind, Dialect, Framing, Lowered, Path, Problems, Shape};
pub use usage::{Price, Tokens, Usage};
