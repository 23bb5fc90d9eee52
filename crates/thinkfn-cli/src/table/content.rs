//! A table's bytes, which can be read again and again, even if they came from a pipe.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::text;

const MAX_PIPED_BYTES: u64 = 2 << 30;

/// Each clone has its own position.
#[derive(Clone)]
pub(super) struct Content {
    file: Arc<File>,
    position: u64,
}

impl Content {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = if path.is_file() && path != text::STDIN { File::open(path)? } else { copy_of(path)? };
        Ok(Self { file: Arc::new(file), position: 0 })
    }
}

/// The copy has no name, so nothing of it is left however we end.
fn copy_of(pipe: &Path) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    if io::copy(&mut text::open(pipe)?.take(MAX_PIPED_BYTES + 1), &mut copy)? > MAX_PIPED_BYTES {
        let limit = MAX_PIPED_BYTES >> 30;
        return Err(io::Error::other(format!("more than {limit} GiB came through the pipe; save it to a file")));
    }
    Ok(copy)
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|read| self.position += *read as u64)
    }
}

impl Seek for Content {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.file.metadata()?.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
