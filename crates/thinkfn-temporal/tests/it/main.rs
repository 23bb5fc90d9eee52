//! A real Temporal server, with workers in processes of their own.

mod cluster;
mod real_temporal;
