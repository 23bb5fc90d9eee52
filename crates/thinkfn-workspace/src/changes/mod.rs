//! What a run changed: finding out, keeping the old content, and showing or undoing it.

mod baseline;
mod content;
mod ledger;
mod survey;
mod undo;
mod watcher;

pub(crate) use self::content::{Change, Content};
pub(crate) use self::ledger::Ledger;
pub(crate) use self::survey::Survey;
pub use self::undo::{Changes, Undone, unified_diff};
