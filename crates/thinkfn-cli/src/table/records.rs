//! The records of a text file, each with the line on which it starts.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use thinkfn::Result;
use thinkfn::dynamic::MAX_INPUT_BYTES;
use thinkfn::dynamic::json::{self, Syntax, Value};

use super::{ONLY_COLUMN, is_blank, problem, unreadable};
use crate::text;

/// Follows the file as a last record. The parser takes an unclosed quote to run to the end, and so swallows this too.
const END_MARK: &str = "\u{10ffff}";

pub(super) enum Record {
    Cells(Vec<String>),
    Members(Vec<(String, Value)>),
}

pub(super) type Records = Box<dyn Iterator<Item = Result<(u64, Record)>>>;

pub(super) struct TextFile {
    path: PathBuf,
    encoding: &'static Encoding,
}

impl TextFile {
    pub(super) fn open(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), encoding: encoding.map_or_else(|| text::encoding_of(File::open(path)?), Ok)? })
    }

    pub(super) fn delimited(&self, delimiter: u8) -> Result<Records> {
        let text = self.text()?.chain(&b"\n"[..]).chain(END_MARK.as_bytes());
        let mut reader =
            csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
        let mut record = csv::StringRecord::new();
        let mut next = move || {
            while reader.read_record(&mut record).map_err(unreadable)? && record.as_slice() != END_MARK {
                reader.get_mut().get_mut().0.get_mut().0.record_bytes = 0;
                // A record's own position lies before any blank lines that precede it, so count back from its end.
                let is_unclosed = record.as_slice().ends_with(END_MARK);
                let line =
                    reader.position().line() - record.as_slice().matches('\n').count() as u64 - u64::from(!is_unclosed);
                if is_unclosed {
                    return Err(problem(
                        format!("a quote on line {line} is never closed"),
                        "close it, or double it if it is text",
                    ));
                } else if !record.iter().all(is_blank) {
                    require_text(line, record.as_slice())?;
                    return Ok(Some((line, Record::Cells(record.iter().map(str::to_owned).collect()))));
                }
            }
            Ok(None)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    pub(super) fn lines(&self) -> Result<Records> {
        self.each_line(|_, text| Ok(Record::Cells(vec![text])))
    }

    pub(super) fn json_lines(&self) -> Result<Records> {
        self.each_line(|line, text| match json::parse(&text, Syntax::Strict) {
            Ok(Value::Object(members)) => Ok(Record::Members(members)),
            Ok(Value::Array(items)) if items.iter().any(|item| !item.members().is_empty()) => Err(problem(
                format!("line {line} is a list of rows"),
                "put one row on each line, as `jq -c '.[]'` does",
            )),
            Ok(value) => Ok(Record::Members(vec![(ONLY_COLUMN.to_owned(), value)])),
            Err(error) => Err(problem(
                format!("line {line} is not JSON: {}", error.problem()),
                "put one whole value on each line",
            )),
        })
    }

    fn each_line(&self, record: fn(u64, String) -> Result<Record>) -> Result<Records> {
        let (mut reader, mut line) = (BufReader::new(self.text()?), 0);
        let mut next = move || {
            let mut text = String::new();
            while is_blank(&text) {
                text.clear();
                (line, reader.get_mut().record_bytes) = (line + 1, 0);
                if reader.read_line(&mut text).map_err(unreadable)? == 0 {
                    return Ok(None);
                }
            }
            text.truncate(text.trim_end_matches('\n').len());
            require_text(line, &text)?;
            Ok(Some((line, record(line, text)?)))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn text(&self) -> Result<Text> {
        let file = File::open(&self.path).map_err(unreadable)?;
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding))
            .bom_override(true)
            .strip_bom(true)
            .build(file);
        Ok(Text { decoded, follows_return: false, record_bytes: 0 })
    }
}

/// A file as UTF-8 with `\n` for every kind of line end, which refuses a record too long to send before holding it.
struct Text {
    decoded: DecodeReaderBytes<File, Vec<u8>>,
    follows_return: bool,
    record_bytes: usize,
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (read, mut kept) = (self.decoded.read(buffer)?, 0);
        for at in 0..read {
            let byte = buffer[at];
            if !(std::mem::replace(&mut self.follows_return, byte == b'\r') && byte == b'\n') {
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += 1;
            }
        }
        self.record_bytes += kept;
        match (kept, read) {
            _ if self.record_bytes > MAX_INPUT_BYTES => Err(io::Error::other(format!(
                "a row is larger than the limit of {} MiB; is a quote never closed?",
                MAX_INPUT_BYTES >> 20
            ))),
            (0, 1..) => self.read(buffer),
            _ => Ok(kept),
        }
    }
}

fn require_text(line: u64, text: &str) -> Result<()> {
    match text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        true => Err(problem(
            format!("line {line} holds bytes that aren't text in the file's encoding"),
            "mend them, or name it with --encoding",
        )),
        false => Ok(()),
    }
}
