//! Reading the event stream: for the profile, the dashboard and plain lines.

pub(crate) mod dashboard;
mod event;
pub(crate) mod feed;
pub(crate) mod plain;
pub(crate) mod program;
mod report;
mod screens;
mod sessions;
mod stats;
mod tail;
mod tally;
pub(crate) mod target;
mod units;
mod view;
pub(crate) mod watcher;
