//! A real Temporal server, with workers in processes of their own.
#![expect(clippy::unwrap_used, reason = "helpers in tests fail by panicking")]

mod cluster;
mod real_temporal;
