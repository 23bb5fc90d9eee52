//! What is at a path, and a change to it. These are stored, in postcard's encoding.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::files::{self, MAX_FILE_BYTES, Stamp};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) enum Content {
    /// Nothing, or a folder.
    #[default]
    Absent,
    File {
        mode: u32,
        bytes: Vec<u8>,
    },
    Link(Vec<u8>),
    /// A file of which there is no copy.
    Unsaved(Stamp),
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct Change {
    /// Relative to the working folder.
    pub(crate) path: OsString,
    pub(crate) before: Content,
    pub(crate) after: Content,
    /// How many of the folders above it were made along with it.
    pub(crate) new_folders: usize,
    pub(crate) is_ignored: bool,
    /// Whether an unconfined command made it, outside the `write` rules, so that it is listed but not undone.
    pub(crate) is_outside_rules: bool,
    /// Whether someone else changed the file between two of the run's changes to it.
    pub(crate) is_shared: bool,
    /// Whether it may hold what was moved there from an ignored or unsaved file, which undo couldn't put back.
    pub(crate) is_only_copy: bool,
}

impl Change {
    pub(crate) fn reversed(&self) -> Self {
        Self { before: self.after.clone(), after: self.before.clone(), ..self.clone() }
    }
}

/// Of a file's mode, only whether it can be run counts, as in git.
impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Absent, Self::Absent) => true,
            (Self::File { mode, bytes }, Self::File { mode: other_mode, bytes: other_bytes }) => {
                (mode ^ other_mode) & 0o100 == 0 && bytes == other_bytes
            }
            (Self::Link(target), Self::Link(other)) => target == other,
            (Self::Unsaved(stamp), Self::Unsaved(other)) => stamp == other,
            _ => false,
        }
    }
}

impl Content {
    pub(crate) fn file(mode: u32, bytes: Vec<u8>) -> Self {
        Self::File { mode, bytes }
    }

    /// What is at a path now. Something that is only reached through a link isn't there.
    pub(crate) fn at(path: &Path) -> Self {
        let is_direct = path.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real == folder));
        match path.symlink_metadata() {
            Ok(about) if is_direct && !about.is_dir() => {
                let stamp = Stamp::from(&about);
                bytes_of(path, stamp).map_or(Self::Unsaved(stamp), |bytes| Self::of(stamp, bytes))
            }
            _ => Self::Absent,
        }
    }

    /// Whether this is what is at a path now.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        match self {
            Self::Unsaved(stamp) => path.symlink_metadata().is_ok_and(|about| Stamp::from(&about) == *stamp),
            saved => *saved == Self::at(path),
        }
    }

    pub(super) fn of(stamp: Stamp, bytes: Vec<u8>) -> Self {
        if is_link(stamp) { Self::Link(bytes) } else { Self::file(stamp.mode, bytes) }
    }
}

/// A file's bytes, or where a link points.
pub(super) fn bytes_of(path: &Path, stamp: Stamp) -> io::Result<Vec<u8>> {
    match stamp.size {
        _ if is_link(stamp) => Ok(path.read_link()?.into_os_string().into_vec()),
        ..=MAX_FILE_BYTES => files::read_whole(files::open_unchecked(path)?, stamp.size),
        _ => Err(files::too_large()),
    }
}

fn is_link(stamp: Stamp) -> bool {
    rustix::fs::FileType::from_raw_mode(stamp.mode as _).is_symlink()
}
