//! Opening and replacing files safely.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

/// The largest file that can be edited or replaced, or saved for undo.
pub(crate) const MAX_FILE_BYTES: u64 = 16 << 20;

/// What changes whenever a file does. No program can set the time of the last change back.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Stamp {
    pub(crate) size: u64,
    pub(crate) mode: u32,
    inode: u64,
    pub(crate) changed: (i64, i64),
    /// When its content was written. Moving it keeps this.
    pub(crate) written: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(about: &Metadata) -> Self {
        Self {
            size: about.len(),
            mode: about.mode(),
            inode: about.ino(),
            changed: (about.ctime(), about.ctime_nsec()),
            written: (about.mtime(), about.mtime_nsec()),
        }
    }
}

/// Opens what was found to be a plain file. A link that has taken its place isn't followed, and a pipe doesn't block.
pub(crate) fn open_unchecked(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32).open(path)
}

/// Opens a path that has no links left in it, if it is a plain file.
pub(crate) fn open(path: &Path) -> io::Result<(File, Metadata)> {
    let file = open_unchecked(path)?;
    match file.metadata()? {
        about if about.is_file() => Ok((file, about)),
        about if about.is_dir() => Err(io::Error::new(io::ErrorKind::IsADirectory, "it is a folder")),
        _ => Err(io::Error::other("it isn't a plain file")),
    }
}

pub(crate) fn read_whole(file: File, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(MAX_FILE_BYTES) as usize + 1);
    match file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 {
        ..=MAX_FILE_BYTES => Ok(bytes),
        _ => Err(too_large()),
    }
}

pub(crate) fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20))
}

/// Puts the whole of `bytes` in a file of our own, or else leaves it as it was.
pub(crate) fn replace_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.as_file_mut().write_all(bytes)?;
    Ok(draft.persist(path).map(drop)?)
}

/// A name for the draft of a file's new content.
pub(crate) fn draft_for(path: &Path) -> PathBuf {
    path.with_file_name(format!(".thinkfn-{:016x}", fastrand::u64(..)))
}

/// Puts the whole of `bytes` at `path` and on the disk, or else leaves it as it was. Without a mode, it gets that of any
/// new file.
pub(crate) fn replace(path: &Path, draft: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let file =
        File::options().write(true).create_new(true).mode(if mode.is_some() { 0o600 } else { 0o666 }).open(draft)?;
    let replaced = fill(file, path, bytes, mode).and_then(|()| std::fs::rename(draft, path));
    replaced.inspect_err(|_| drop(std::fs::remove_file(draft)))?;
    // Not every file system can sync a folder, and the file is in place either way.
    let _ = File::open(path.parent().unwrap_or(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Puts the whole of `bytes` in place of a file's content, or else leaves it as it was.
pub fn replace_keeping_mode(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, &draft_for(path), bytes, Some(path.metadata()?.mode() & 0o7777))
}

fn fill(mut draft: File, path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    draft.write_all(bytes)?;
    if let Some(mode) = mode {
        if let Ok(old) = path.symlink_metadata() {
            // Only root may give a file away, and only root could otherwise take one over.
            let _ = std::os::unix::fs::fchown(&draft, Some(old.uid()), Some(old.gid()));
        }
        draft.set_permissions(Permissions::from_mode(mode))?;
    }
    draft.sync_all()
}

/// Makes an empty file, dated so that any use of it shows.
pub(crate) fn make_placeholder(path: &Path) -> io::Result<()> {
    File::create_new(path)?.set_modified(std::time::SystemTime::UNIX_EPOCH)
}

/// Removes such a file if it wasn't used, or else a folder if it is empty.
pub(crate) fn remove_placeholder(path: &Path) {
    let is_unused_file =
        path.symlink_metadata().is_ok_and(|about| about.is_file() && (about.len(), about.mtime()) == (0, 0));
    let _ = if is_unused_file { std::fs::remove_file(path) } else { std::fs::remove_dir(path) };
}

/// Makes a folder, and any above it, that only its owner can enter.
pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
