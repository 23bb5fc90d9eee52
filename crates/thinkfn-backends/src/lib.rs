//! How thinkfn talks to models: the [`Backend`] trait, the built-in back ends and the [`Limiter`] that they share.
//!
//! A back end makes one try. Retrying, re-asking and checking are the caller's. The built-in ones, and the limiter,
//! must be polled on the [`runtime`].
//!
//! Programs use the `thinkfn` crate; this one's interface may change in any release.

mod attachment;
mod backend;
mod batches;
mod catalog;
mod home;
mod http;
mod jev;
mod limiter;
mod local;
#[cfg(feature = "mcp")]
pub mod mcp;
mod per_process;
mod program;
pub mod runtime;
#[cfg(unix)]
mod unix;
mod wire;

pub use attachment::Attachment;
pub use backend::{
    Backend, BoxFuture, Chat, Effort, FrontEnd, Probabilities, Question, Reply, Request, Secret, Stop, Transcript,
};
pub use batches::{BatchState, Batches};
pub use catalog::{Access, Environment, at_hand, automatic, built_in, connect};
pub use home::expand_home;
pub use limiter::{Limiter, Slot};
pub use per_process::PerProcess;

/// Nothing of ours leaves a value half changed when it panics, so a poisoned lock is as good as any.
pub fn locked<T>(shared: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
