//! Finding a table's separator and header from its first rows, or saying why that can't be done for sure.

use thinkfn::Result;
use thinkfn::dynamic::text::abridge;

use super::records::{Record, Records, TextFile};
use super::{ReadOptions, is_blank, is_same_name, problem};

const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 4 << 20;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const SAY_WHICH: &str = "give the header's line with --header LINE, or pass --header 0 if there is none";

pub(super) struct Layout {
    /// Zero where there is no header.
    pub(super) header_line: u64,
    /// Whether there are lines above the header, which are left out.
    pub(super) has_title: bool,
    pub(super) titles: Vec<String>,
}

pub(super) struct Sampled {
    line: u64,
    cells: Vec<String>,
}

impl Sampled {
    fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(String::as_str).filter(|cell| !is_blank(cell))
    }

    fn last_line(&self) -> u64 {
        self.line + self.cells.iter().map(|cell| cell.matches('\n').count() as u64).sum::<u64>()
    }

    fn has_columns(&self, names: &[String]) -> bool {
        !names.is_empty() && names.iter().all(|name| self.filled().any(|cell| is_same_name(cell, name)))
    }

    fn has_figure(&self) -> bool {
        let is_figure = |cell: &str| {
            cell.contains(|character: char| character.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
        };
        self.filled().any(is_figure)
    }

    /// Like `Hello, world` cut at its comma.
    fn is_cut_sentence(&self) -> bool {
        self.filled().skip(1).any(|cell| cell.starts_with(' '))
    }
}

pub(super) fn sample(records: Records) -> Result<Vec<Sampled>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for record in records.take(SAMPLE_ROWS) {
        let (line, Record::Cells(cells)) = record? else { continue };
        bytes += cells.iter().map(|cell| cell.len() + size_of::<String>()).sum::<usize>();
        rows.push(Sampled { line, cells });
        if bytes > SAMPLE_BYTES {
            break;
        }
    }
    Ok(rows)
}

/// The commonest number of cells, and of two that are as common, the larger.
fn usual_width(rows: &[Sampled]) -> usize {
    let widths = || rows.iter().map(|row| row.cells.len());
    widths().max_by_key(|width| (widths().filter(|other| other == width).count(), *width)).unwrap_or(0)
}

pub(super) fn find(rows: &[Sampled], options: &ReadOptions) -> Result<Layout> {
    let layout = |at: usize| Layout { header_line: rows[at].line, has_title: at > 0, titles: rows[at].cells.clone() };
    match options.header {
        Some(0) => {
            return Ok(Layout { header_line: 0, has_title: false, titles: vec![String::new(); usual_width(rows)] });
        }
        Some(line) => {
            let at = rows.iter().position(|row| row.line == line);
            return at.map(layout).ok_or_else(|| problem(format!("no row starts on line {line}"), SAY_WHICH));
        }
        None if rows.is_empty() => return Err(problem("it is empty", "check that it was saved")),
        None => {}
    }
    let at = count_titles(rows);
    if let Some(named) =
        rows.iter().position(|row| row.has_columns(&options.column)).filter(|named| *named <= at.max(1))
    {
        return Ok(layout(named));
    }
    let (header, is_spaced) =
        (&rows[at], |at: usize| rows.get(at + 1).is_some_and(|next| next.line > rows[at].last_line() + 1));
    let shown = format!("line {} ({})", header.line, abridge(&header.filled().collect::<Vec<_>>().join(", "), 60));
    // pandas leaves its first column unnamed.
    let unnamed_index = usize::from(header.cells.first().is_some_and(|cell| is_blank(cell)));
    let is_comment = header.filled().any(|cell| cell.starts_with("# ") || cell.starts_with("```"));
    // A title as wide as the table leaves the real header as the one full row with no number in it.
    let is_above_a_header = matches!(&rows[at + 1..], [next, rest @ ..] if rest.len() >= 2
        && next.filled().count() >= header.filled().count().max(2)
        && !next.has_figure()
        && rest.iter().all(Sampled::has_figure));
    if header.has_figure() {
        Err(problem(format!("{shown} may be the header, but holds a number, as a row would"), SAY_WHICH))
    } else if at > 0 && header.is_cut_sentence() {
        Err(problem(format!("{shown} may be a header below a title, or a row whose text lacks quotes"), SAY_WHICH))
    } else if at > 0 && may_be_rows(&rows[..at], header, &rows[at + 1..]) {
        Err(problem(
            format!("{shown} may be the header below a title, or a row of a table that starts above it"),
            SAY_WHICH,
        ))
    } else if rows
        .get(at + 1)
        .is_some_and(|next| next.filled().count() > header.filled().count() + unnamed_index && !next.has_figure())
    {
        Err(problem(format!("{shown} may be the header, or headings over the one below it"), SAY_WHICH))
    } else if is_above_a_header
        || header.filled().count() == 1 && (is_comment || (rows.len() > 2 && is_spaced(at) && !is_spaced(at + 1)))
    {
        Err(problem(format!("{shown} may be the header, or a title above it"), SAY_WHICH))
    } else {
        Ok(layout(at))
    }
}

/// Whether what looks like a title may be the start of a list with notes beside it, or of an earlier table.
fn may_be_rows(above: &[Sampled], header: &Sampled, below: &[Sampled]) -> bool {
    let shares_names = |row: &Sampled| {
        row.filled().filter(|cell| header.filled().any(|name| is_same_name(cell, name))).nth(1).is_some()
    };
    let is_most = |is_so: &dyn Fn(&Sampled) -> bool| below.iter().filter(|row| is_so(row)).count() * 2 > below.len();
    let starts_like_a_row = |row: &Sampled| {
        let first = row.filled().next().unwrap_or_default().trim();
        first.contains(|character: char| character.is_ascii_digit()) || first.ends_with(['.', '!'])
    };
    let adjoins = above.last().is_some_and(|last| last.last_line() + 1 == header.line);
    above.iter().any(shares_names)
        || is_most(&|row| row.filled().count() == 1)
        || adjoins && (above.len() > below.len().max(1) || starts_like_a_row(header) && is_most(&starts_like_a_row))
}

/// How many rows at the top are narrower than the table: a title alone on its line, or notes that a blank line sets off.
fn count_titles(rows: &[Sampled]) -> usize {
    let widest = rows.iter().map(|row| row.filled().count()).max().unwrap_or(0);
    let first_column =
        rows.iter().filter_map(|row| row.cells.iter().position(|cell| !is_blank(cell))).min().unwrap_or(0);
    let is_alone =
        |row: &Sampled| row.filled().count() == 1 && row.cells.get(first_column).is_some_and(|cell| !is_blank(cell));
    let is_set_off = |at: usize| {
        let below = rows[at].filled().count();
        rows[at].line > rows[at - 1].last_line() + 1
            && !rows[at].has_figure()
            && rows[..at].iter().all(|row| row.filled().count() < below)
    };
    let notes = (1..rows.len().saturating_sub(1).min(20))
        .rfind(|at| is_set_off(*at) && rows[0].filled().count() * 2 <= widest + 1);
    let start = notes.unwrap_or(0);
    if widest < 2 { 0 } else { start + rows[start..].iter().position(|row| !is_alone(row)).unwrap_or(0) }
}

pub(super) fn find_delimited(file: &mut TextFile, is_tsv: bool, options: &ReadOptions) -> Result<(u8, Layout)> {
    let declared = declared_delimiter(file)?;
    file.declares_delimiter = declared.is_some();
    let rows_with = |delimiter| sample(file.delimited(delimiter)?);
    if let Some(delimiter) = options.delimiter.or(declared) {
        return Ok((delimiter, find(&rows_with(delimiter)?, options)?));
    }
    let usual = if is_tsv { b'\t' } else { b',' };
    let tried = DELIMITERS.into_iter().filter_map(|delimiter| {
        let rows: Vec<_> = rows_with(delimiter).ok()?;
        let layout = find(&rows, options);
        // A header that is in doubt is taken to be on the first line, and counts only if every row agrees with it.
        let (header_line, columns) =
            layout.as_ref().map_or((0, rows.first()?.cells.len()), |layout| (layout.header_line, layout.titles.len()));
        let all_fit = rows.iter().filter(|row| row.line > header_line).all(|row| row.cells.len() == columns);
        let is_table = columns > 1 && (all_fit || (layout.is_ok() && usual_width(&rows) > 1));
        // Rows that all match the header count most; then a header that needs no title above it; then more columns.
        let merit = (all_fit, !layout.as_ref().is_ok_and(|layout| layout.has_title), columns);
        is_table.then_some((merit, delimiter, layout))
    });
    let mut tried: Vec<_> = tried.collect();
    tried.sort_by_key(|(merit, delimiter, _)| (*merit, is_tsv && *delimiter == b'\t'));
    match (tried.pop(), tried.pop()) {
        (Some((best, one, _)), Some((next, other, _))) if best == next && !(is_tsv && one == b'\t') => Err(problem(
            format!("its cells could be separated by {:?} or by {:?}", one as char, other as char),
            "say which with --delimiter",
        )),
        (Some((_, delimiter, layout)), _) => Ok((delimiter, layout?)),
        (None, _) => {
            // No separator gives a table with a sure header. If one gives a table, its doubt is the thing to report.
            let splits_every_row =
                |delimiter: &u8| rows_with(*delimiter).is_ok_and(|rows| rows.iter().all(|row| row.cells.len() > 1));
            let delimiter = [usual].into_iter().chain(DELIMITERS).find(splits_every_row).unwrap_or(usual);
            Ok((delimiter, find(&rows_with(delimiter)?, options)?))
        }
    }
}

/// Excel's `sep=;` on the first line.
fn declared_delimiter(file: &TextFile) -> Result<Option<u8>> {
    let first = sample(Box::new(file.lines()?.take(1)))?;
    let declared = first.first().and_then(|first| first.cells[0].trim_matches('"').strip_prefix("sep="));
    Ok(declared.filter(|declared| declared.len() == 1).map(|declared| declared.as_bytes()[0]))
}

/// Refuses a file that is named like plain lines, but is laid out like a table or like JSON Lines.
pub(super) fn refuse_tabular_lines(file: &TextFile) -> Result<()> {
    let rows = sample(file.lines()?)?;
    let lines = || rows.iter().map(|row| row.cells[0].trim());

    let is_split_by = |delimiter: char| {
        // A comma in a sentence has a space after it.
        let is_split = |line: &&str| line.split(delimiter).skip(1).any(|cell| !cell.starts_with(' '));
        // Not every line, since a quoted cell may run over several.
        lines().take(1).all(|line| is_split(&line)) && lines().filter(is_split).count() * 2 > rows.len()
    };
    let format = match rows.len() {
        1.. if lines().all(|line| line.starts_with('{') && line.ends_with('}')) => "jsonl",
        2.. if is_split_by('\t') => "tsv",
        2.. if is_split_by(',') || is_split_by(';') => "csv",
        _ => return Ok(()),
    };
    Err(problem(
        format!("it could be plain lines or {}", format.to_uppercase()),
        format!("pass --format {format} or --format lines"),
    ))
}
