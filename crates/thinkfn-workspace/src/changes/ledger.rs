//! A run's changes on disk: `run.json`, and a numbered file for each path, with its first and its latest content.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Change;
use crate::files;

const FORMAT_VERSION: u32 = 1;
const HEADER_FILE: &str = "run.json";

#[derive(Deserialize, Serialize)]
struct Header {
    format: u32,
    /// Bytes, since a path needn't be text.
    workdir: Vec<u8>,
}

pub(crate) struct Ledger {
    pub(super) root: PathBuf,
    folder: PathBuf,
    /// Each path's number, and whether it is to be listed as changed.
    paths: BTreeMap<OsString, (usize, bool)>,
}

impl Ledger {
    pub(crate) fn new(root: &Path, folder: &Path) -> Self {
        Self { root: root.to_owned(), folder: folder.to_owned(), paths: BTreeMap::new() }
    }

    /// None for a run that changed nothing.
    pub(super) fn load(folder: &Path) -> io::Result<Option<Self>> {
        let header: Header = match std::fs::read(folder.join(HEADER_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            header => serde_json::from_slice(&header?)?,
        };
        if header.format > FORMAT_VERSION {
            return Err(io::Error::other(format!("they have format {}; upgrade thinkfn", header.format)));
        }
        let mut ledger = Self::new(Path::new(&OsString::from_vec(header.workdir)), folder);
        for number in (0_usize..).take_while(|number| folder.join(number.to_string()).exists()) {
            let change = ledger.read(number)?;
            ledger.index(number, change);
        }
        Ok(Some(ledger))
    }

    pub(crate) fn record(&mut self, mut change: Change) -> io::Result<()> {
        if self.paths.is_empty() {
            files::private_folder(&self.folder)?;
            let header = Header { format: FORMAT_VERSION, workdir: self.root.clone().into_os_string().into_vec() };
            files::replace_private(&self.folder.join(HEADER_FILE), &serde_json::to_vec(&header)?)?;
        }
        let known = self.paths.get(&change.path).map(|(number, _)| *number);
        if let Some(earlier) = known.map(|number| self.read(number)).transpose()? {
            // A change is recorded again when a crash came between its record and its making.
            let follows_on =
                earlier.after == change.before || earlier.before == change.before || earlier.after == change.after;
            let is_shared = earlier.is_shared || !follows_on;
            change = Change {
                after: change.after,
                is_shared,
                is_only_copy: earlier.is_only_copy || change.is_only_copy,
                ..earlier
            };
        }
        let number = known.unwrap_or(self.paths.len());
        let bytes = postcard::to_stdvec(&change).map_err(io::Error::other)?;
        files::replace_private(&self.folder.join(number.to_string()), &bytes)?;
        self.index(number, change);
        Ok(())
    }

    pub(crate) fn files_changed(&self) -> Vec<String> {
        let changed = self.paths.iter().filter(|(_, (_, is_listed))| *is_listed);
        changed.map(|(path, _)| path.to_string_lossy().into_owned()).collect()
    }

    /// Each change, in order of path, read only when its turn comes.
    pub(super) fn changes(&self) -> impl Iterator<Item = io::Result<Change>> {
        let changes = self.paths.values().map(|(number, _)| self.read(*number));
        changes.filter(|change| !change.as_ref().is_ok_and(|change| change.before == change.after))
    }

    fn read(&self, number: usize) -> io::Result<Change> {
        postcard::from_bytes(&std::fs::read(self.folder.join(number.to_string()))?).map_err(io::Error::other)
    }

    fn index(&mut self, number: usize, change: Change) {
        let is_listed = !change.is_ignored && change.before != change.after;
        self.paths.insert(change.path, (number, is_listed));
    }
}
