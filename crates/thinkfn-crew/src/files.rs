//! Reading, writing and locking the crew's files.

use std::fmt::Display;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use thinkfn::dynamic::text_of_file;
use thinkfn::{Error, ErrorKind, Result};

/// Of a ticket or a plan. It is about a million tokens.
pub(crate) const MAX_TEXT_BYTES: u64 = 4 << 20;

/// Makes an error that names the file, for `map_err`.
pub(crate) fn at<E: Display>(path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::new(ErrorKind::Store, format!("couldn't use {}: {error}", path.display()))
}

/// A file that a person wrote, in whatever encoding; none if it doesn't exist.
pub(crate) fn read_text(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.and_then(|_| decode(&bytes)).map(Some).map_err(at(path)),
    }
}

pub(crate) fn decode(bytes: &[u8]) -> io::Result<String> {
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    Ok(text_of_file(bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The last `limit` bytes of what a file holds after `offset`.
pub(crate) fn tail(path: &Path, offset: u64, limit: u64) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(path).and_then(|mut file| {
        file.seek(SeekFrom::Start(offset.max(length(path).saturating_sub(limit))))?;
        file.take(limit).read_to_end(&mut bytes)
    });
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn length(path: &Path) -> u64 {
    path.metadata().map_or(0, |about| about.len())
}

/// Replaces a file in one step, so that no reader sees half of it. Only its owner can read it.
pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    let write = || -> io::Result<_> {
        let mut draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        draft.write_all(text.as_bytes())?;
        Ok(draft.persist(path)?)
    };
    write().map(drop).map_err(at(path))
}

/// Opens a file for appending, making it and its folder if need be.
pub(crate) fn append_to(path: &Path) -> Result<File> {
    let open = || File::options().read(true).append(true).create(true).open(path);
    open().or_else(|_| std::fs::create_dir_all(path.with_file_name("")).and_then(|()| open())).map_err(at(path))
}

pub(crate) fn add_line(log: &Path, line: &str) -> Result<()> {
    writeln!(append_to(log)?, "{line}").map_err(at(log))
}

/// Takes the lock, which lasts as long as the file is open in any process.
pub(crate) fn lock(path: &Path) -> Result<File> {
    append_to(path).and_then(|file| file.lock().map(|()| file).map_err(at(path)))
}

/// [`lock`], or none if someone has it.
pub(crate) fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = append_to(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => locked.map(|()| Some(file)).map_err(at(path)),
    }
}

pub(crate) fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// What is in a folder, by name; nothing if there is no such folder.
pub(crate) fn inside(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(crate) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn remove_folder(folder: &Path) -> Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(folder)(error)),
        _ => Ok(()),
    }
}

/// A number that can't be guessed.
pub(crate) fn random() -> Result<u64> {
    getrandom::u64().map_err(|error| Error::new(ErrorKind::Store, format!("there is no source of randomness: {error}")))
}
