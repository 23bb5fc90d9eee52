//! `read`, which holds no more of a large file than it shows.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use encoding_rs_io::DecodeReaderBytesBuilder;
use thinkfn_core::agent::Outcome;

use super::{Call, FULL_RESULT_BYTES, Refusal};
use crate::Acted;
use crate::files::{self, MAX_FILE_BYTES};
use crate::place::Purpose;
use crate::text::{SNIFFED_BYTES, Text, is_binary};

const MAX_LINE_BYTES: u64 = 2000;

impl Call<'_> {
    pub(crate) fn read(&self) -> Result<Acted, Refusal> {
        let place = self.place("path", Purpose::Read)?;
        let (file, about) = files::open(&place.absolute).map_err(|error| place.failed(error))?;
        let binary = || Refusal::Failed(format!("{} is a binary file", place.name));
        let page = if about.len() <= MAX_FILE_BYTES {
            let bytes = files::read_whole(file, about.len()).map_err(|error| place.failed(error))?;
            let Text { text, .. } = Text::decode(&bytes).ok_or_else(binary)?;
            let unended = usize::from(!text.is_empty() && !text.ends_with('\n'));
            let lines = memchr::memchr_iter(b'\n', text.as_bytes()).count() + unended;
            self.page(text.as_bytes(), &format!("of {lines}"))
        } else {
            let mut start = [0; SNIFFED_BYTES];
            if file.read_exact_at(&mut start, 0).is_ok() && is_binary(&start) {
                return Err(binary());
            }
            let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
            self.page(BufReader::with_capacity(256 << 10, text), &format!("of a file of {} MiB", about.len() >> 20))
        };
        let page = page.map_err(|error| place.failed(error))?;
        let sight = self.workspace.options.seen.shown(&place.absolute, (&about).into(), page.seen);
        Ok(Acted { sight: Some(sight), ..Outcome::done(page.text).into() })
    }

    fn page(&self, mut text: impl BufRead, extent: &str) -> io::Result<Page> {
        let (first, limit) = (self.number("offset", 1), self.number("limit", 400));
        self.skip_lines(&mut text, first - 1)?;
        let (mut page, mut number, mut seen_from) = (Page::default(), first, first - 1);
        let mut skipped = self.number("column", 1) - 1;
        while number - first < limit && page.text.len() < FULL_RESULT_BYTES && !text.fill_buf()?.is_empty() {
            let mut line = Vec::new();
            let (mut to_skip, mut is_past_end) = (skipped, false);
            while to_skip > 0 && !is_past_end {
                self.workspace.unless_stopped()?;
                let read = text.by_ref().take(to_skip.min(1 << 20)).read_until(b'\n', &mut line)?;
                (to_skip, is_past_end) = (to_skip - read as u64, read == 0 || line.ends_with(b"\n"));
                line.clear();
            }
            if is_past_end {
                return Err(io::Error::other(format!("line {number} ends before that column")));
            }
            let is_cut = text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 == MAX_LINE_BYTES
                && !line.ends_with(b"\n")
                && !text.fill_buf()?.is_empty();
            let split_character = line.utf8_chunks().last().filter(|_| is_cut).map_or(0, |end| end.invalid().len());
            line.truncate(line.len() - split_character);
            let shown = String::from_utf8_lossy(&line);
            let _ = write!(page.text, "{number}  {}", shown.trim_end_matches(['\n', '\r']));
            if is_cut {
                let column = skipped + line.len() as u64 + 1;
                let _ = write!(page.text, " […] (the line goes on at offset={number}, column={column})");
                self.skip_lines(&mut text, 1)?;
                page.seen.push(seen_from..number - 1);
                seen_from = number;
            }
            page.text.push('\n');
            (number, skipped) = (number + 1, 0);
        }
        let is_at_end = text.fill_buf()?.is_empty();
        page.seen.push(seen_from..if is_at_end { u64::MAX } else { number - 1 });
        let range = format!("lines {first}-{} {extent}", number - 1);
        match (number == first, first == 1, is_at_end) {
            (true, true, _) => page.text += "(the file is empty)",
            (true, false, _) => return Err(io::Error::other(format!("there is no line {first} {extent}"))),
            (false, true, true) => page.text.truncate(page.text.len() - 1),
            (false, false, true) => page.text += &format!("({range})"),
            (false, _, false) => page.text += &format!("({range}; go on with offset={number})"),
        }
        Ok(page)
    }

    fn skip_lines(&self, text: &mut impl BufRead, mut lines: u64) -> io::Result<()> {
        while lines > 0 {
            self.workspace.unless_stopped()?;
            let buffer = text.fill_buf()?;
            let ends = memchr::memchr_iter(b'\n', buffer);
            let (found, length) = (ends.clone().count() as u64, buffer.len());
            let last = if found >= lines { ends.into_iter().nth(lines as usize - 1) } else { None };
            text.consume(last.map_or(length, |end| end + 1));
            lines = if length == 0 { 0 } else { lines.saturating_sub(found) };
        }
        Ok(())
    }
}

#[derive(Default)]
struct Page {
    text: String,
    seen: Vec<std::ops::Range<u64>>,
}
