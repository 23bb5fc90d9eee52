//! A file's text, and how to write it back as it was saved.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// Detection is slow from the first byte that isn't ASCII, and sure long before this many more.
const ENOUGH_EVIDENCE: usize = 256 << 10;
/// A NUL within this many bytes of the start marks a file as binary.
pub(crate) const SNIFFED_BYTES: usize = 8 << 10;

pub(crate) struct Text<'a> {
    pub(crate) text: Cow<'a, str>,
    encoding: &'static Encoding,
    has_bom: bool,
}

impl<'a> Text<'a> {
    /// None for a binary file.
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (encoding, bom) = match (Encoding::for_bom(bytes), std::str::from_utf8(bytes)) {
            _ if is_binary(bytes) => return None,
            (Some(marked), _) => marked,
            (None, Ok(text)) => return Some(Self { text: text.into(), encoding: UTF_8, has_bom: false }),
            (None, Err(_)) => (encoding_of(bytes).ok()?, 0),
        };
        Some(Self { text: encoding.decode_without_bom_handling(&bytes[bom..]).0, encoding, has_bom: bom > 0 })
    }

    /// Other text, in this one's encoding.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u8>, String> {
        let marked = [if self.has_bom { "\u{feff}" } else { "" }, text].concat();
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            let in_order = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(marked.encode_utf16().flat_map(in_order).collect());
        }
        match self.encoding.encode(&marked) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => Err(format!("the file is in {}, which lacks some of the new text's characters", self.encoding.name())),
        }
    }

    /// The line end that most of its lines have.
    pub(crate) fn line_end(&self) -> &'static str {
        let [lines, with_return] =
            ["\n", "\r\n"].map(|end| memchr::memmem::find_iter(self.text.as_bytes(), end).count());
        if with_return * 2 > lines { "\r\n" } else { "\n" }
    }
}

pub(crate) fn is_binary(start: &[u8]) -> bool {
    Encoding::for_bom(start).is_none() && start[..start.len().min(SNIFFED_BYTES)].contains(&0)
}

pub(crate) fn with_line_ends(text: &str, end: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', end)
}

/// A file that a person wrote, as text, in whatever encoding it was saved.
pub fn text_of_file(bytes: &[u8]) -> io::Result<Cow<'_, str>> {
    // Guessing is slow, and would only agree.
    let encoding = if str::from_utf8(bytes).is_ok() { UTF_8 } else { encoding_of(bytes)? };
    match encoding.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        _ => Err(io::Error::other("it is not text")),
    }
}

/// The encoding of some text, for where it has no byte-order mark.
pub fn encoding_of(text: impl Read) -> io::Result<&'static Encoding> {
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
        return Ok(UTF_8);
    }
    // With few kinds of accent to go on, a Western domain as the hint keeps `£` and `è` from being read as `Ł` and `č`.
    Ok(detector.guess((accents.count_ones() < 5).then_some(b"fr"), Utf8Detection::Allow))
}
