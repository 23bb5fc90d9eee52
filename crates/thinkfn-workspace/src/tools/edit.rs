//! `edit`. Text matches whichever line ends the file has, and every byte outside a match stays as it was.

use std::borrow::Cow;
use std::collections::HashSet;

use memchr::memmem;
use thinkfn_core::json::Value;
use thinkfn_core::text::{abridge, count};

use super::{Call, Refusal};
use crate::Acted;
use crate::files::{self, MAX_FILE_BYTES};
use crate::place::Purpose;
use crate::text::{Text, with_line_ends};

/// How much of a line is compared in looking for the nearest match.
const COMPARED_BYTES: usize = 200;
const MAX_COMPARED_LINES: usize = 50_000;
const MAX_SHOWN_LINES: usize = 30;

impl Call<'_> {
    pub(crate) fn edit(&self) -> Result<Acted, Refusal> {
        let place = self.place("path", Purpose::Write)?;
        let has = |name| self.arguments.get(name).is_some();
        let edits = match (has("edits"), has("old"), has("new")) {
            (true, false, false) => self.arguments["edits"].items(),
            (false, true, true) => std::slice::from_ref(self.arguments),
            _ => return Err("give either `old` and `new`, or `edits`".to_owned().into()),
        };
        let (name, original) = (&place.name, self.original(&place)?);
        let file = Text::decode(&original.bytes).ok_or_else(|| format!("{name} is a binary file"))?;
        if file.encode(&file.text).ok().as_ref() != Some(&original.bytes) {
            return Err(format!("{name} mixes encodings, so saving it would damage other lines").into());
        }
        let (mut text, mut replaced) = (Cow::from(&*file.text), 0);
        for (position, edit) in edits.iter().enumerate() {
            let which = if edits.len() > 1 { format!("edit {}: ", position + 1) } else { String::new() };
            let (edited, places) = apply(&text, edit, file.line_end())
                .map_err(|problem| format!("{name} is unchanged: {which}{problem}"))?;
            (text, replaced) = (edited.into(), replaced + places);
        }
        let bytes = file.encode(&text)?;
        let said = format!("edited {name} ({})", count(replaced as u64, "replacement", "replacements"));
        self.save(&place, Some(original), bytes, said)
    }
}

/// The edited text, and in how many places it was.
fn apply(text: &str, edit: &Value, usual_end: &str) -> Result<(String, usize), String> {
    let [old, new] = ["old", "new"].map(|name| with_line_ends(edit[name].as_str().unwrap_or_default(), "\n"));
    if old.is_empty() || old == new {
        return Err("`old` must be some text, and differ from `new`".to_owned());
    }
    // Where each carriage return was, in the text without them.
    let returns: Vec<_> =
        memmem::find_iter(text.as_bytes(), "\r\n").enumerate().map(|(earlier, at)| at - earlier).collect();
    let plain = if returns.is_empty() { Cow::from(text) } else { text.replace("\r\n", "\n").into() };
    let starts: Vec<_> = memmem::find_iter(plain.as_bytes(), &old).collect();
    let line_at = |at: usize| memchr::memchr_iter(b'\n', &plain.as_bytes()[..at]).count() + 1;
    let overlapped = |at: usize| memmem::find(&plain.as_bytes()[at + 1..], old.as_bytes()).is_some();
    match starts[..] {
        [] => return Err(format!("`old` isn't in it.{}", nearest(&plain, &old).unwrap_or_default())),
        [first, ..] if edit["replace_all"] != Value::Bool(true) && overlapped(first) => {
            let lines: Vec<_> = starts.iter().take(10).map(|at| line_at(*at).to_string()).collect();
            return Err(format!(
                "`old` is in it more than once (line {}); add the lines around the one you mean, or set replace_all",
                lines.join(", ")
            ));
        }
        _ if starts.len().saturating_mul(new.len()) as u64 > MAX_FILE_BYTES => {
            return Err(files::too_large().to_string());
        }
        _ => {}
    }
    let in_text = |at: usize| at + returns.partition_point(|removed| *removed < at);
    let (mut edited, mut copied) = (String::with_capacity(text.len() + new.len()), 0);
    for start in &starts {
        let (start, end) = (in_text(*start), in_text(start + old.len()));
        let own_end = new.contains('\n').then(|| text[start..].find('\n')).flatten();
        let line_end = own_end.map_or(usual_end, |at| if text[..start + at].ends_with('\r') { "\r\n" } else { "\n" });
        edited.extend([&text[copied..start], &*with_own_ends(&new, &text[start..end], line_end)]);
        copied = end;
    }
    Ok((edited + &text[copied..], starts.len()))
}

/// In a file that mixes line ends, a line that the edit only quotes keeps its own.
fn with_own_ends(new: &str, old: &str, line_end: &str) -> String {
    let old_lines: HashSet<_> = old.split_inclusive('\n').collect();
    let other_end = if line_end == "\n" { "\r\n" } else { "\n" };
    let line = |line: &str| {
        let [usual, other] = [line_end, other_end].map(|end| with_line_ends(line, end));
        if old_lines.contains(&*other) && !old_lines.contains(&*usual) { other } else { usual }
    };
    new.split_inclusive('\n').map(line).collect()
}

/// The lines that are most like `old`, found by its longest line and confirmed by those around it.
fn nearest(text: &str, old: &str) -> Option<String> {
    let likeness = |one: &str, other: &str| {
        let [one, other] = [one, other].map(str::trim).map(|line| &line[..line.floor_char_boundary(COMPARED_BYTES)]);
        strsim::sorensen_dice(one, other)
    };
    let wanted: Vec<_> = old.lines().take(MAX_SHOWN_LINES).collect();
    let lines: Vec<_> = text.lines().take(MAX_COMPARED_LINES).collect();
    let (lead, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let mut anchors: Vec<_> = lines.iter().enumerate().map(|(at, line)| (likeness(line, longest), at)).collect();
    anchors.sort_by(|one, other| other.0.total_cmp(&one.0));
    let starts = anchors.iter().take(20).filter(|(likeness, _)| *likeness > 0.3).map(|(_, at)| at.saturating_sub(lead));
    let score =
        |start: &usize| lines[*start..].iter().zip(&wanted).map(|(one, other)| likeness(one, other)).sum::<f64>();
    let start = starts.min_by(|one, other| score(other).total_cmp(&score(one)))?;
    let found = &lines[start..lines.len().min(start + wanted.len())];
    let is_spacing = found.iter().flat_map(|line| line.split_whitespace()).eq(old.split_whitespace());
    let numbered = found.iter().zip(start + 1..).map(|(line, number)| format!("\n{number}  {}", abridge(line, 400)));
    let remark = if is_spacing { ", which differs only in spaces and tabs" } else { "" };
    Some(format!(" The nearest text{remark}:{}", numbered.collect::<String>()))
}
