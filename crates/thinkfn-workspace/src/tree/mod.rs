//! Looking through folders, with their ignore files read in this process: asking git would run the repository's programs.

mod ignores;
mod index;
mod parallel;

use std::fs::{DirEntry, FileType};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::ignores::{Ignores, is_generated};
pub(crate) use self::index::Repository;
pub(crate) use self::parallel::in_parallel;

/// What is in one folder, in order of name.
pub(crate) struct Listing {
    /// The rules that apply in it, and that its subfolders start from.
    pub(crate) ignores: Ignores,
    pub(crate) entries: Vec<Entry>,
}

pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pub(crate) kind: FileType,
    pub(crate) is_ignored: bool,
    pub(crate) found: DirEntry,
}

impl Listing {
    /// `outer` is the rules of the folder above.
    pub(crate) fn read(folder: &Path, outer: &Ignores) -> io::Result<Self> {
        let entry = |found: DirEntry| {
            Some(Entry { path: found.path(), kind: found.file_type().ok()?, is_ignored: false, found })
        };
        let mut entries: Vec<_> = std::fs::read_dir(folder)?.flatten().filter_map(entry).collect();
        entries.sort_unstable_by(|one, other| one.path.as_os_str().cmp(other.path.as_os_str()));
        let has_rules = entries.iter().any(|entry| entry.name() == ignores::FILE_NAME.as_bytes());
        let ignores = outer.entering(folder, has_rules);
        entries.iter_mut().for_each(|entry| entry.is_ignored = ignores.covers(&entry.path, entry.kind.is_dir()));
        Ok(Self { ignores, entries })
    }
}

impl Entry {
    pub(crate) fn name(&self) -> &[u8] {
        let path = self.path.as_os_str().as_encoded_bytes();
        &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..]
    }
}
