//! How thinkfn's agents act on a folder: file tools, commands, the sandbox and undo. It knows nothing of models.
//!
//! Everything here blocks. Programs use the `thinkfn` crate; this one's interface may change in any release.

mod changes;
mod command;
mod files;
mod instructions;
mod intent;
mod place;
mod sandbox;
mod seen;
mod text;
mod tools;
mod tree;
mod workspace;

pub use changes::{Changes, Undone, unified_diff};
pub use files::{private_folder, replace_keeping_mode};
pub use instructions::instructions_in;
pub use intent::{Announce, Fate, Intent, Replacement};
pub use sandbox::{Cell, Enforcer, Sandbox};
pub use seen::{Seen, Sight};
pub use text::{encoding_of, text_of_file};
pub use workspace::{Acted, Command, Denial, Options, Workspace};

/// Nothing here leaves a value half changed when it panics, so a poisoned lock is as good as any.
fn locked<T>(shared: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
