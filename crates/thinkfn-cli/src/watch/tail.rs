//! Following a file that grows.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

/// A longer line comes in pieces, none of which is an event.
const MAX_LINE_BYTES: usize = 16 << 20;

/// The file is open only while there is something to read, so that many can be followed.
pub(crate) struct Tail {
    pub(crate) path: PathBuf,
    offset: u64,
    reader: Option<BufReader<File>>,
    unfinished: Vec<u8>,
}

impl Tail {
    pub(crate) fn new(path: PathBuf, offset: u64) -> Self {
        Self { path, offset, reader: None, unfinished: Vec::new() }
    }

    /// The next whole line; none if there isn't one yet.
    pub(crate) fn line(&mut self) -> Option<String> {
        if self.reader.is_none() {
            self.reader = Some(self.open()?);
        }
        let room = MAX_LINE_BYTES - self.unfinished.len();
        let read = self.reader.as_mut()?.take(room as u64).read_until(b'\n', &mut self.unfinished);
        self.offset += read.unwrap_or(0) as u64;
        if self.unfinished.ends_with(b"\n") || self.unfinished.len() == MAX_LINE_BYTES {
            return self.rest();
        }
        self.reader = None;
        None
    }

    /// What has come since the last whole line.
    pub(crate) fn rest(&mut self) -> Option<String> {
        let line = Some(std::mem::take(&mut self.unfinished)).filter(|line| !line.is_empty())?;
        Some(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').trim_end_matches(['\n', '\r']).to_owned())
    }

    fn open(&mut self) -> Option<BufReader<File>> {
        let length = self.path.metadata().ok()?.len();
        if length < self.offset {
            // It has been started afresh.
            (self.offset, self.unfinished) = (0, Vec::new());
        }
        let mut file = (length > self.offset).then(|| File::open(&self.path).ok())??;
        file.seek(SeekFrom::Start(self.offset)).ok()?;
        Some(BufReader::with_capacity(64 << 10, file))
    }
}
