//! Copies of the files that a command may change, since its writes are live and nothing can be saved afterwards.
//!
//! They are appended to one file, and kept from run to run, so that only files that have changed are copied again. It
//! is a cache: if it is missing, damaged or of another version, it is made afresh.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::content::{Content, bytes_of};
use crate::files::{self, Stamp};

const FORMAT_VERSION: u32 = 1;
/// Files beyond this much in all aren't saved.
const MAX_BYTES: u64 = 2 << 30;
/// The copies start afresh when they have outgrown twice the live ones by this much.
const SLACK_BYTES: u64 = 64 << 20;
/// A file changed this recently may change again within the same tick of its file system's clock.
const SETTLING_SECONDS: i64 = 2;

pub(super) struct Baseline {
    index: PathBuf,
    copies: File,
    end: AtomicU64,
}

/// A file as it was last seen.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub(super) struct Known {
    pub(super) stamp: Stamp,
    /// Whether an equal stamp proves that it hasn't changed.
    is_settled: bool,
    copy: Option<Copy>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
struct Copy {
    start: u64,
    length: u32,
    checksum: u32,
}

impl Known {
    pub(super) fn is_saved(&self) -> bool {
        self.copy.is_some()
    }

    pub(super) fn saved_bytes(&self) -> u64 {
        self.copy.map_or(0, |copy| copy.length.into())
    }

    pub(super) fn differs_from(&self, other: &Self) -> bool {
        match (self.copy, other.copy) {
            (Some(own), Some(others)) => own != others || self.stamp.mode != other.stamp.mode,
            _ => self.stamp != other.stamp,
        }
    }
}

impl Baseline {
    /// With the index that the last run left, if its copies are worth keeping.
    pub(super) fn open<Index: DeserializeOwned + Default>(folder: &Path) -> io::Result<(Self, Index)> {
        files::private_folder(folder)?;
        let index = folder.join("index");
        let mut options = File::options();
        let copies =
            options.read(true).write(true).create(true).truncate(false).mode(0o600).open(folder.join("copies"))?;
        let (length, saved) = (copies.metadata()?.len(), std::fs::read(&index).unwrap_or_default());
        let (end, kept) = match postcard::from_bytes::<(u32, u64, u64, Index)>(&saved) {
            Ok((FORMAT_VERSION, end, live, kept)) if end <= length && length <= live * 2 + SLACK_BYTES => {
                (length, kept)
            }
            _ => {
                let _ = std::fs::remove_file(&index);
                copies.set_len(0)?;
                (0, Index::default())
            }
        };
        Ok((Self { index, copies, end: end.into() }, kept))
    }

    /// `live` is how many bytes of the copies the index refers to.
    pub(super) fn save_index(&self, index: &impl Serialize, live: u64) -> io::Result<()> {
        let header = (FORMAT_VERSION, self.copies.metadata()?.len(), live, index);
        files::replace_private(&self.index, &postcard::to_stdvec(&header).map_err(io::Error::other)?)
    }

    /// Brings what is known of a file up to date, with a copy if one `is_wanted` and the file can be saved.
    pub(super) fn look(&self, path: &Path, stamp: Stamp, old: Option<&Known>, is_wanted: bool) -> io::Result<Known> {
        if let Some(old) = old.filter(|old| old.stamp == stamp && old.is_settled && old.copy.is_some() == is_wanted) {
            return Ok(*old);
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let known = Known { stamp, is_settled: stamp.changed.0 + SETTLING_SECONDS < now, copy: None };
        let has_room = self.end.load(Ordering::Relaxed) < MAX_BYTES;
        let Some(bytes) = (is_wanted && has_room).then(|| bytes_of(path, stamp).ok()).flatten() else {
            return Ok(known);
        };
        let (length, checksum) = (bytes.len() as u32, crc32fast::hash(&bytes));
        let same = old
            .and_then(|old| old.copy)
            .filter(|copy| copy.checksum == checksum && self.read(*copy).as_ref() == Some(&bytes));
        if same.is_some() {
            return Ok(Known { copy: same, ..known });
        }
        let start = self.end.fetch_add(length.into(), Ordering::Relaxed);
        self.copies.write_all_at(&bytes, start).map_err(|error| {
            io::Error::new(error.kind(), format!("{} couldn't be saved for undo: {error}", path.display()))
        })?;
        Ok(Known { copy: Some(Copy { start, length, checksum }), ..known })
    }

    pub(super) fn content(&self, known: Option<Known>) -> Content {
        let Some(Known { stamp, copy, .. }) = known else { return Content::Absent };
        copy.and_then(|copy| self.read(copy)).map_or(Content::Unsaved(stamp), |bytes| Content::of(stamp, bytes))
    }

    /// None if it was damaged, as by a power cut.
    fn read(&self, copy: Copy) -> Option<Vec<u8>> {
        let mut bytes = vec![0; copy.length as usize];
        self.copies.read_exact_at(&mut bytes, copy.start).ok()?;
        (crc32fast::hash(&bytes) == copy.checksum).then_some(bytes)
    }
}
