//! Files as text, in whatever encoding they were saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use thinkfn::dynamic::MAX_INPUT_BYTES;

use crate::failure::{Failure, Outcome};

/// Stands for standard input.
pub(crate) const STDIN: &str = "-";

/// Detection is slow from the first byte that isn't ASCII, and sure long before this many more.
const ENOUGH_EVIDENCE: usize = 256 << 10;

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

/// The encoding of some text, for where it has no byte-order mark.
pub(crate) fn encoding_of(text: impl Read) -> io::Result<&'static Encoding> {
    let (mut text, mut detector) = (BufReader::new(text), EncodingDetector::new(Iso2022JpDetection::Deny));
    let (mut evidence, mut accents, mut utf8_lead) = (0, 0_u128, 0_isize);
    while evidence < ENOUGH_EVIDENCE && !text.fill_buf()?.is_empty() {
        let length = text.buffer().len();
        evidence += if detector.feed(text.buffer(), false) { length } else { 0 };
        accents =
            text.buffer().iter().filter_map(|byte| byte.checked_sub(128)).fold(accents, |seen, bit| seen | 1 << bit);
        for chunk in text.buffer().utf8_chunks() {
            utf8_lead += chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count() as isize
                - chunk.invalid().len().min(1) as isize;
        }
        text.consume(length);
    }
    detector.feed(&[], evidence < ENOUGH_EVIDENCE);
    // One stray byte rules UTF-8 out for the detector, which would garble the rest rather than have that byte reported.
    if utf8_lead > 0 {
        return Ok(encoding_rs::UTF_8);
    }
    // With few kinds of accent to go on, a Western domain as the hint keeps `£` and `è` from being read as `Ł` and `č`.
    Ok(detector.guess((accents.count_ones() < 5).then_some(b"fr"), Utf8Detection::Allow))
}

pub(crate) fn decode(bytes: &[u8], path: &Path) -> Outcome<String> {
    match encoding_of(bytes).map_err(|error| Failure::file("read", path, &error))?.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(Failure::file("read", path, &"it is not text")),
    }
}
