//! Opening and replacing files safely.

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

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
}

impl From<&Metadata> for Stamp {
    fn from(about: &Metadata) -> Self {
        Self { size: about.len(), mode: about.mode(), inode: about.ino(), changed: (about.ctime(), about.ctime_nsec()) }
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

/// Puts the whole of `bytes` at `path`, or else leaves it as it was. Without a mode, it gets that of any new file.
pub(crate) fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let first_mode = Permissions::from_mode(if mode.is_some() { 0o600 } else { 0o666 });
    let mut draft = tempfile::Builder::new().prefix(".thinkfn-").permissions(first_mode).tempfile_in(folder)?;
    draft.as_file_mut().write_all(bytes)?;
    if let Some(mode) = mode {
        if let Ok(old) = path.symlink_metadata() {
            // Only root may give a file away, and only root could otherwise take one over.
            let _ = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        }
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(draft.persist(path).map(drop)?)
}

/// Makes a folder, and any above it, that only its owner can enter.
pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
