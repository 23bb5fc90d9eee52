//! The records of a text file, each with the line on which it starts.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use thinkfn::Result;
use thinkfn::dynamic::MAX_INPUT_BYTES;
use thinkfn::dynamic::json::{self, Syntax, Value};

use super::{Content, MAX_COLUMNS, ONLY_COLUMN, is_blank, problem, unreadable};

#[derive(Clone, Copy, Eq, PartialEq)]
enum Quoting {
    CellStart,
    Unquoted,
    Open,
    Closed,
    SpacesAfter,
}

pub(super) enum Record {
    Cells(Vec<String>),
    Members(Vec<(json::Key, Value)>),
}

pub(super) type Records = Box<dyn Iterator<Item = Result<(u64, Record)>>>;

pub(super) struct TextFile {
    content: Content,
    encoding: &'static Encoding,
    has_quoting: bool,
    /// Whether its first line only says what the separator is.
    pub(super) declares_delimiter: bool,
}

impl TextFile {
    pub(super) fn open(content: Content, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        Ok(Self {
            encoding: encoding.map_or_else(|| thinkfn::dynamic::encoding_of(content.clone()), Ok)?,
            content,
            has_quoting: true,
            declares_delimiter: false,
        })
    }

    pub(super) fn delimited(&self, delimiter: u8) -> Result<Records> {
        let mut builder = csv::ReaderBuilder::new();
        let builder = builder.delimiter(delimiter).quoting(self.has_quoting).has_headers(false).flexible(true);
        let (mut reader, mut record) = (builder.from_reader(self.text()?.chain(&b"\n"[..])), csv::ByteRecord::new());
        let mut next = move || {
            while reader.read_byte_record(&mut record).map_err(unreadable)? {
                reader.get_mut().get_mut().0.record_bytes = 0;
                // A record's own position lies before any blank lines that precede it, so count back from its end.
                let line = reader.position().line()
                    - record.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64
                    - 1;
                // One more, for a separator at the end of the line.
                if record.len() > MAX_COLUMNS + 1 {
                    return Err(problem(format!("line {line} has more than {MAX_COLUMNS} cells"), "set --delimiter"));
                }
                let cells = record.iter().map(|cell| as_text(line, cell)).collect::<Result<Vec<_>>>()?;
                if !cells.iter().all(|cell| is_blank(cell)) {
                    return Ok(Some((line, Record::Cells(cells))));
                }
            }
            Ok(None)
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose()).skip(self.declares_delimiter.into())))
    }

    /// Makes sure that each quoted cell ends in a quote. The parser would let one run on, and swallow the rows after it.
    /// Many programs write TSV with no quoting at all, so there such quotes are just text.
    pub(super) fn check_quotes(&mut self, delimiter: u8) -> Result<()> {
        let (mut text, mut line, mut opened_on) = (BufReader::new(self.text()?), 1, 0);
        let (mut state, mut is_sound) = (Quoting::CellStart, true);
        while is_sound && !text.fill_buf().map_err(unreadable)?.is_empty() {
            for &byte in text.buffer() {
                state = match (state, byte) {
                    (Quoting::CellStart, b'"') => {
                        opened_on = line;
                        Quoting::Open
                    }
                    (Quoting::Open, b'"') => Quoting::Closed,
                    (Quoting::Open, _) | (Quoting::Closed, b'"') => Quoting::Open,
                    _ if byte == delimiter || byte == b'\n' => Quoting::CellStart,
                    (Quoting::Closed | Quoting::SpacesAfter, b' ') => Quoting::SpacesAfter,
                    (Quoting::Closed | Quoting::SpacesAfter, _) => {
                        is_sound = false;
                        break;
                    }
                    _ => Quoting::Unquoted,
                };
                line += u64::from(byte == b'\n');
            }
            text.get_mut().record_bytes = 0;
            text.consume(text.buffer().len());
        }
        self.has_quoting = is_sound && state != Quoting::Open;
        if self.has_quoting || delimiter == b'\t' {
            return Ok(());
        }
        Err(problem(
            format!("a quote on line {opened_on} is never closed at the end of a cell"),
            "close it, or quote the cell and double it",
        ))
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
            Ok(value) => Ok(Record::Members(vec![(ONLY_COLUMN.into(), value)])),
            Err(error) => Err(problem(
                format!("line {line} is not JSON: {}", error.problem()),
                "put one whole value on each line",
            )),
        })
    }

    fn each_line(&self, record: fn(u64, String) -> Result<Record>) -> Result<Records> {
        let (mut reader, mut line) = (BufReader::new(self.text()?), 0);
        let mut next = move || {
            let mut bytes = Vec::new();
            loop {
                bytes.clear();
                (line, reader.get_mut().record_bytes) = (line + 1, 0);
                if reader.read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
                    return Ok(None);
                }
                let text = as_text(line, bytes.strip_suffix(b"\n").unwrap_or(&bytes))?;
                if !is_blank(&text) {
                    return Ok(Some((line, record(line, text)?)));
                }
            }
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn text(&self) -> Result<Text> {
        // UTF-8 goes through as it is, so that a bad byte is reported and not replaced.
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding).filter(|encoding| *encoding != encoding_rs::UTF_8))
            .utf8_passthru(true)
            .bom_override(true)
            .strip_bom(true)
            .build(self.content.clone());
        Ok(Text { decoded, follows_return: false, record_bytes: 0 })
    }
}

/// A file as UTF-8 with `\n` for every kind of line end, which refuses a record too long to send before holding it.
struct Text {
    decoded: DecodeReaderBytes<Content, Vec<u8>>,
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
            _ if self.record_bytes > MAX_INPUT_BYTES => {
                Err(io::Error::other(format!("a row is larger than the limit of {} MiB", MAX_INPUT_BYTES >> 20)))
            }
            (0, 1..) => self.read(buffer),
            _ => Ok(kept),
        }
    }
}

fn as_text(line: u64, bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).map(str::to_owned).ok_or_else(|| {
        problem(
            format!("line {line} holds bytes that aren't text in the file's encoding"),
            "mend them, or name it with --encoding",
        )
    })
}
