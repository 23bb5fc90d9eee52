//! Data goes to standard output, and the rest to standard error. No control code reaches a terminal.

use std::io::{self, IsTerminal, Write};

use thinkfn::dynamic::text::printable;

use crate::failure::Outcome;

pub(crate) fn data(text: &str) -> Outcome {
    lines(&[text, "\n"].concat())
}

/// Text that has its own last line end, or is empty.
pub(crate) fn lines(text: &str) -> Outcome {
    let mut out = io::stdout().lock();
    let text = if out.is_terminal() { printable(text) } else { text.into() };
    write!(out, "{text}")?;
    Ok(out.flush()?)
}

pub(crate) fn json(value: &impl serde::Serialize) -> Outcome {
    data(&serde_json::to_string(value).map_err(io::Error::from)?)
}

pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

pub(crate) fn local_time(time: jiff::Timestamp) -> String {
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%F %R").to_string()
}

/// Rows with their columns lined up.
pub(crate) fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> String {
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; COLUMNS]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
