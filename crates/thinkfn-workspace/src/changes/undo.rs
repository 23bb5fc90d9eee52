//! Showing a run's changes, and taking them back.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use similar::TextDiff;
use thinkfn_core::text::printable;
use thinkfn_core::{Error, ErrorKind, Result};

use super::{Change, Content, Ledger};
use crate::text::Text;
use crate::{files, place};

/// After this long on one file, the diff is right but may not be the shortest.
const DIFF_PATIENCE: Duration = Duration::from_secs(1);

/// The changes of one run, as they are kept on disk.
#[derive(Clone, Debug, Default)]
pub struct Changes(PathBuf);

/// What an undo did.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Undone {
    /// The files that are again as the run found them.
    pub restored: Vec<String>,
    /// The files that are still as the run left them, because they were too large to save, or were moved there from
    /// a file that was ignored or too large.
    pub unsaved: Vec<String>,
}

impl Changes {
    /// Those kept in this folder, which a run that changed nothing never made.
    pub fn in_folder(folder: &Path) -> Self {
        Self(folder.to_owned())
    }

    /// Where they are kept.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// A unified diff, from how the run found its files to how it left them.
    pub fn diff(&self) -> Result<String> {
        let Some(ledger) = self.ledger()? else { return Ok(String::new()) };
        ledger.changes().map(|change| change.map(|change| diff(&change)).map_err(|error| self.failed(&error))).collect()
    }

    /// Puts the files back. If any has been edited since, nothing is changed.
    pub fn undo(&self) -> Result<Undone> {
        let Some(ledger) = self.ledger()? else {
            return Ok(Undone::default());
        };
        let (mut undone, mut edited, mut due) = (Undone::default(), Vec::new(), HashSet::new());
        let mut new_folders = BTreeSet::new();
        let changes = || ledger.changes().map(|change| change.map_err(|error| self.failed(&error)));
        for change in changes() {
            let change = change?;
            let (name, path) = (change.path.to_string_lossy().into_owned(), ledger.root.join(&change.path));
            let is_as_left = change.after.is_at(&path);
            match change.before {
                _ if change.is_outside_rules || change.before.is_at(&path) => {}
                Content::Unsaved(_) => undone.unsaved.push(name),
                _ if change.is_only_copy && change.after != Content::Absent => undone.unsaved.push(name),
                // Later commands may rewrite an ignored file unwatched.
                _ if change.is_ignored && !is_as_left => {}
                _ if change.is_shared || !is_as_left => edited.push(name),
                _ => {
                    undone.restored.push(name);
                    new_folders.extend(path.ancestors().skip(1).take(change.new_folders).map(Path::to_owned));
                    due.insert(change.path);
                }
            }
        }
        if !edited.is_empty() {
            let message = format!("nothing was undone, because later edits would be lost in {}", edited.join(", "));
            return Err(Error::new(ErrorKind::Conflict, printable(&message))
                .with_hint("undo any later run first, or take the changes back by hand from the run's diff"));
        }
        let restore_all = |is_removal: bool| {
            changes().try_for_each(|change| match change? {
                Change { path, before, .. } if due.contains(&path) && (before == Content::Absent) == is_removal => {
                    restore(&ledger.root.join(&path), &before).map_err(|error| {
                        Error::new(ErrorKind::Store, format!("couldn't restore {}: {error}", path.display()))
                            .with_hint("put that right, and undo again to restore the rest")
                    })
                }
                _ => Ok(()),
            })
        };
        // What is new goes first, since a file may stand where an old folder did, or a folder where an old file did.
        restore_all(true)?;
        for folder in new_folders.iter().rev().filter(|folder| folder.canonicalize().is_ok_and(|real| real == **folder))
        {
            let _ = std::fs::remove_dir(folder);
        }
        restore_all(false)?;
        Ok(undone)
    }

    pub(crate) fn ledger(&self) -> Result<Option<Ledger>> {
        Ledger::load(&self.0).map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &io::Error) -> Error {
        Error::new(ErrorKind::Store, format!("couldn't read the changes in {}: {error}", self.0.display()))
    }
}

fn restore(path: &Path, content: &Content) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    if place::resolve(folder)? != folder {
        return Err(io::Error::other("a link has taken the place of its folder"));
    }
    // An empty folder may stand where the file was.
    let make_way = || std::fs::create_dir_all(folder).map(|()| drop(std::fs::remove_dir(path)));
    match content {
        Content::Absent => std::fs::remove_file(path),
        Content::File { mode, bytes } => {
            make_way().and_then(|()| files::replace(path, &files::draft_for(path), bytes, Some(*mode)))
        }
        Content::Link(target) => {
            make_way()?;
            let _ = std::fs::remove_file(path);
            std::os::unix::fs::symlink(OsStr::from_bytes(target), path)
        }
        Content::Unsaved(_) => Ok(()),
    }
}

/// What changing a file's content would do.
pub fn unified_diff(name: &str, before: &[u8], after: &[u8]) -> String {
    let [before, after] = [before, after].map(|bytes| Content::File { mode: 0, bytes: bytes.into() });
    diff_of(name, &before, &after)
}

fn diff(change: &Change) -> String {
    if change.is_ignored {
        String::new()
    } else {
        diff_of(&change.path.to_string_lossy(), &change.before, &change.after)
    }
}

fn diff_of(name: &str, before: &Content, after: &Content) -> String {
    let label = |side: &str, content: &Content| match content {
        Content::Absent => "/dev/null".to_owned(),
        // As git does, so that `patch` can tell where the name ends.
        _ => format!("{side}/{name}{}", if name.contains(' ') { "\t" } else { "" }),
    };
    let (from, to) = (label("a", before), label("b", after));
    match (text_of(before), text_of(after)) {
        (Some(before), Some(after)) if before != after => {
            // The library's own splitting would end a line at a lone carriage return, which no patch tool does.
            let [before, after] = [&before, &after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
            let lines =
                TextDiff::configure().timeout(DIFF_PATIENCE).newline_terminated(true).diff_slices(&before, &after);
            lines.unified_diff().header(&from, &to).to_string()
        }
        _ => format!("Files {from} and {to} differ\n"),
    }
}

fn text_of(content: &Content) -> Option<Cow<'_, str>> {
    match content {
        Content::Absent => Some("".into()),
        Content::File { bytes, .. } | Content::Link(bytes) => {
            // UTF-8 keeps its byte-order mark, so that the diff applies.
            Text::decode(bytes).map(|decoded| std::str::from_utf8(bytes).map_or(decoded.text, Cow::from))
        }
        Content::Unsaved(_) => None,
    }
}
