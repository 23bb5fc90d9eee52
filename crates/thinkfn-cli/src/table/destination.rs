//! An output file, which appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::failure::{Failure, Outcome};

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Kind {
    Delimited(u8),
    JsonLines,
}

pub(crate) struct Destination {
    pub(super) kind: Kind,
    path: PathBuf,
    /// Always the same name, so that the next run takes over what a killed one left.
    unfinished: Option<PathBuf>,
    file: File,
}

impl Destination {
    /// Makes sure, before anything is paid for, that the output can be written.
    pub(crate) fn claim(given: &Path, input: &Path) -> Outcome<Self> {
        let failed = |error: &dyn std::fmt::Display| Failure::file("write", given, error);
        if same_file::is_same_file(given, input).unwrap_or(false) {
            return Err(Failure::usage("the output would replace the input", "give --output another name"));
        }
        let kind = match given.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "csv" => Kind::Delimited(b','),
            "tsv" => Kind::Delimited(b'\t'),
            "jsonl" | "ndjson" => Kind::JsonLines,
            _ => {
                return Err(Failure::usage(
                    format!("{} is no format that can be written", given.display()),
                    "end it in .csv, .tsv or .jsonl",
                ));
            }
        };
        // A link stays a link, and its target is replaced.
        let path = given.canonicalize().unwrap_or_else(|_| given.to_owned());
        if path.exists() && !path.is_file() {
            return Err(failed(&"it is not a file"));
        }
        if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
            let message = format!("there is no folder for {}", given.display());
            return Err(Failure::usage(message, "make it, or give --output another name"));
        }
        let unfinished =
            path.with_file_name(format!(".{}.unfinished", path.file_name().unwrap_or_default().to_string_lossy()));
        if unfinished.is_symlink() {
            return Err(failed(&format!("{} is in the way", unfinished.display())));
        }
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&unfinished)
            .map_err(|error| failed(&error))?;
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(failed(&"another run is writing it"));
        }
        let as_private = path.metadata().map_or(Ok(()), |earlier| file.set_permissions(earlier.permissions()));
        as_private.and_then(|()| file.set_len(0)).map_err(|error| failed(&error))?;
        Ok(Self { kind, path, unfinished: Some(unfinished), file })
    }

    pub(super) fn writer(&self) -> io::Result<impl Write + use<>> {
        self.file.try_clone()
    }

    pub(super) fn finish(mut self) -> Outcome {
        let rename = || self.unfinished.iter().try_for_each(|unfinished| fs::rename(unfinished, &self.path));
        self.file.sync_all().and_then(|()| rename()).map_err(|error| Failure::file("write", &self.path, &error))?;
        self.unfinished = None;
        Ok(())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        self.unfinished.iter().for_each(|unfinished| drop(fs::remove_file(unfinished)));
    }
}
