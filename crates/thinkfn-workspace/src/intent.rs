//! What a tool is about to do, told to a journal first, so that after a crash it can be known whether it was done.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use thinkfn_core::agent::Outcome;
use thinkfn_core::text::{hex, sha256};

use crate::changes::Content;
use crate::seen::Knowledge;
use crate::{Acted, Workspace, files};

/// A change that is about to be made. These are stored, as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// A file is about to be made or replaced.
    Replace(Replacement),
    /// A command is about to run. These paths were made for it, empty.
    Run(Vec<OsString>),
}

/// All that tells whether a file was replaced.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Replacement {
    pub(crate) path: OsString,
    /// Where the new content is written first.
    pub(crate) draft: OsString,
    /// The digests of its content.
    pub(crate) before: Option<String>,
    pub(crate) after: String,
    /// How much of the old file the model knew.
    pub(crate) knowledge: Knowledge,
    /// What the model is to be told.
    pub(crate) said: String,
}

/// Takes an intent. If it fails, the change isn't made.
pub type Announce<'a> = &'a dyn Fn(Intent) -> io::Result<()>;

/// What became of an intent.
pub enum Fate {
    /// It was carried out.
    Done(Box<Acted>),
    /// It wasn't.
    NotDone,
    /// Someone has changed the file since.
    Conflict,
    /// There is no telling.
    Unknown,
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    hex(&sha256(bytes))
}

impl Workspace {
    /// Finds out what became of an intent that has no receipt, and clears up after it.
    pub fn recover(&self, intent: &Intent) -> Fate {
        let replacement = match intent {
            Intent::Replace(replacement) => replacement,
            Intent::Run(made) => {
                made.iter().rev().for_each(|path| files::remove_placeholder(path.as_ref()));
                return Fate::Unknown;
            }
        };
        let _ = std::fs::remove_file(&replacement.draft);
        match Content::at(Path::new(&replacement.path)) {
            Content::File { bytes, .. } if digest(&bytes) == replacement.after => {
                Fate::Done(self.replaced(replacement).into())
            }
            Content::File { bytes, .. } if Some(digest(&bytes)) == replacement.before => Fate::NotDone,
            Content::Absent if replacement.before.is_none() => Fate::NotDone,
            _ => Fate::Conflict,
        }
    }

    /// The receipt for a file that has been replaced.
    pub(crate) fn replaced(&self, Replacement { path, knowledge, said, .. }: &Replacement) -> Acted {
        let sight = self.options.seen.replaced(Path::new(path), *knowledge);
        Acted { sight, ..Outcome::done(said).into() }
    }
}
