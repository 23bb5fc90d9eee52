//! What a run did.

use std::ops::Deref;
use std::path::PathBuf;

use thinkfn_workspace::{Acted, Changes};

use super::{Command, Denial, Undone};
use crate::{Error, Result, Usage};

/// A finished run: its value, and through [`Deref`] its [`Report`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run<T> {
    /// The checked answer.
    pub value: T,
    /// What the run did.
    pub report: Report,
}

impl<T> Deref for Run<T> {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

/// What a run did, however it ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// What `thinkfn diff` and `thinkfn undo` know it by.
    pub id: String,
    /// The task's name.
    pub task: String,
    /// How many times the model replied.
    pub steps: u32,
    /// How many of its answers were sent back.
    pub retries: u32,
    /// How long it took.
    pub seconds: f64,
    /// Its record, with a line of JSON for each thing that happened.
    pub session: PathBuf,
    /// The files that its tools and commands changed, relative to the working folder; not ignored files or caches.
    pub files_changed: Vec<String>,
    /// The commands that it ran.
    pub commands: Vec<Command>,
    /// What the rules or the sandbox refused.
    pub denied: Vec<Denial>,
    /// The notes that it added to the agent's memory.
    pub notes: Vec<String>,
    /// The files whose instructions it followed.
    pub followed: Vec<String>,
    /// What its model used.
    pub usage: Usage,
    /// Why it has no value, if it hasn't.
    pub error: Option<String>,
    #[doc(hidden)]
    pub changes: Changes,
}

impl Report {
    /// What a run had done when it failed with this error; none if it never started.
    pub fn of(error: &Error) -> Option<&Self> {
        error.detail()
    }

    /// Its changes, as a unified diff.
    pub fn diff(&self) -> Result<String> {
        self.changes.diff()
    }

    /// Puts its files back as it found them, leaving `.git` alone. If any has been edited since, nothing is changed, and
    /// the error's kind is [`Conflict`](crate::ErrorKind::Conflict).
    pub fn undo(&self) -> Result<Undone> {
        self.changes.undo()
    }

    pub(super) fn add(&mut self, acted: &Acted) {
        self.commands.extend(acted.command.clone());
        self.denied.extend(acted.denial.clone());
        self.notes.extend(acted.note.clone());
    }
}
