//! Files as text, in whatever encoding they were saved.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use thinkfn::dynamic::{MAX_INPUT_BYTES, text_of_file};

use crate::failure::{Failure, Outcome};

/// Stands for standard input.
pub(crate) const STDIN: &str = "-";

pub(crate) fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == STDIN { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// A whole file, if it is no larger than a call's inputs may be.
pub(crate) fn read(path: &Path) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(path).and_then(|file| file.take(MAX_INPUT_BYTES as u64 + 1).read_to_end(&mut bytes));
    match read.map_err(|error| Failure::file("read", path, &error))? {
        0..=MAX_INPUT_BYTES => Ok(bytes),
        _ => Err(Failure::file("send", path, &format!("it is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20))),
    }
}

pub(crate) fn decode(bytes: &[u8], path: &Path) -> Outcome<String> {
    text_of_file(bytes).map(String::from).map_err(|error| Failure::file("read", path, &error))
}
