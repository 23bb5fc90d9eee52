//! Tables as people save them, read a row at a time.
//!
//! A file is read through once before anything is asked, so that whatever is wrong with it costs nothing to find.

mod columns;
mod content;
mod destination;
mod header;
mod records;
mod workbook;
mod writer;

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use encoding_rs::Encoding;
use thinkfn::dynamic::json::Value;
use thinkfn::{Error, ErrorKind};

use self::columns::{Column, is_same_name};
use self::content::Content;
pub(crate) use self::destination::Destination;
use self::header::Layout;
use self::records::{Record, Records, TextFile};
use self::workbook::Sheet;
pub(crate) use self::writer::Writer;
use crate::failure::{Failure, Outcome};
use crate::output;

/// As in a spreadsheet.
const MAX_COLUMNS: usize = 16_384;
/// The name of the one column in a file of plain lines or of bare JSON values.
const ONLY_COLUMN: &str = "text";

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub(crate) struct ReadOptions {
    /// Send only this column, and any others that are named [default: all].
    #[arg(long, short, value_name = "NAME")]
    column: Vec<String>,
    /// The kind of file [default: from its name].
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The character between cells [default: found from the file].
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The line that holds the columns' names; 0 if there is none [default: found from the file].
    #[arg(long, value_name = "LINE")]
    header: Option<u64>,
    /// The text's encoding, such as windows-1250 [default: found from the file].
    #[arg(long, value_name = "NAME", value_parser = |name: &str| Encoding::for_label(name.as_bytes()).ok_or("no such encoding"))]
    encoding: Option<&'static Encoding>,
    /// The sheet of a workbook that has several.
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

#[derive(Clone, Copy, Eq, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Tsv,
    Jsonl,
    Xlsx,
    Lines,
}

pub(crate) struct Row {
    pub(crate) line: u64,
    /// By column; none where a JSON row lacks the key.
    cells: Vec<Option<Value>>,
}

enum Source {
    Delimited(TextFile, u8),
    Lines(TextFile),
    Json(TextFile),
    Sheet(Sheet),
}

pub(crate) struct Table {
    shown_as: PathBuf,
    source: Source,
    header_line: u64,
    columns: Vec<Column>,
    by_name: HashMap<String, usize>,
    sent: Vec<usize>,
    row_count: usize,
}

/// What is wrong with a file, and what to do about it.
fn problem(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::Input, message).with_hint(hint)
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Input, error.to_string())
}

fn in_file(path: &Path, error: Error) -> Failure {
    Failure::Failed(error.map_message(|message| format!("{}: {message}", path.display())))
}

impl Table {
    pub(crate) fn open(path: &Path, options: &ReadOptions) -> Outcome<Self> {
        Self::survey(path, options).map_err(|error| in_file(path, error))
    }

    fn survey(shown_as: &Path, options: &ReadOptions) -> thinkfn::Result<Self> {
        let content = Content::open(shown_as)
            .map_err(|error| problem(error.to_string(), "check the file's name, which comes before the prompt"))?;
        let format = format_of(shown_as, content.clone(), options)?;
        let (source, layout) = Source::open(content, format, options)?;
        if layout.has_title {
            output::note(&format!(
                "{}: the header is on line {}, so all above it is left out as a title",
                shown_as.display(),
                layout.header_line
            ));
        }
        let (mut titles, mut has_data, mut keys, mut row_count) = (layout.titles, Vec::new(), HashSet::new(), 0);
        for record in source.records(layout.header_line)? {
            match record? {
                (line, Record::Cells(cells)) => {
                    let width = cells.iter().rposition(|cell| !is_blank(cell)).map_or(0, |last| last + 1);
                    if width > titles.len() && matches!(source, Source::Delimited(..)) {
                        let message = format!("line {line} has {width} cells, but the header has {}", titles.len());
                        return Err(problem(
                            message,
                            "put quotes around cells that hold the separator, with no space before them, or set --delimiter or --header",
                        ));
                    }
                    titles.resize(width.max(titles.len()), String::new());
                    has_data.resize(titles.len(), false);
                    cells.iter().zip(&mut has_data).for_each(|(cell, has_data)| *has_data |= !is_blank(cell));
                }
                (_, Record::Members(members)) => titles.extend(
                    members
                        .into_iter()
                        .map(|(key, _)| key.into_string())
                        .filter(|key| !keys.contains(key) && keys.insert(key.clone())),
                ),
            }
            if titles.len() > MAX_COLUMNS {
                return Err(problem(format!("it has more than {MAX_COLUMNS} columns"), "give its rows the same keys"));
            }
            row_count += 1;
        }
        let columns = match source {
            Source::Json(_) => titles
                .into_iter()
                .enumerate()
                .map(|(position, title)| Column { name: title.clone(), title, position })
                .collect(),
            _ => columns::named(titles, &has_data),
        };
        if row_count == 0 {
            let hint = match layout.header_line {
                0 => "check that it was saved",
                _ => "if its only line is a row and not a header, pass --header 0",
            };
            return Err(problem("it has no rows", hint));
        }
        Ok(Self {
            shown_as: shown_as.to_owned(),
            source,
            header_line: layout.header_line,
            by_name: columns.iter().enumerate().map(|(at, column)| (column.name.clone(), at)).collect(),
            sent: columns::choose(&columns, &options.column)?,
            columns,
            row_count,
        })
    }

    pub(crate) fn row_count(&self) -> usize {
        self.row_count
    }

    pub(crate) fn rows(&self) -> Outcome<impl Iterator<Item = Outcome<Row>>> {
        let row = |(line, record)| {
            let cells = match record {
                Record::Cells(mut texts) => {
                    let text = |column: &Column| {
                        Some(Value::String(texts.get_mut(column.position).map(std::mem::take).unwrap_or_default()))
                    };
                    self.columns.iter().map(text).collect()
                }
                Record::Members(members) => {
                    let mut cells = vec![None; self.columns.len()];
                    members
                        .into_iter()
                        .filter_map(|(key, value)| Some((*self.by_name.get(key.as_str())?, value)))
                        .for_each(|(at, value)| cells[at] = Some(value));
                    cells
                }
            };
            Row { line, cells }
        };
        let records = self.source.records(self.header_line).map_err(|error| in_file(&self.shown_as, error))?;
        Ok(records.map(move |record| record.map(row).map_err(|error| in_file(&self.shown_as, error))))
    }

    /// What the model gets of a row, without the padding around its cells; none if all of it is empty.
    pub(crate) fn inputs(&self, row: &Row) -> Option<Vec<(String, Value)>> {
        let input = |at: &usize| {
            let cell = row.cells[*at].as_ref()?;
            let tidied = cell.as_str().map_or_else(|| cell.clone(), |text| text.trim().into());
            Some((self.columns[*at].name.clone(), tidied))
        };
        let inputs: Vec<_> = self.sent.iter().filter_map(input).collect();
        inputs.iter().any(|(_, value)| *value != Value::Null && value.as_str() != Some("")).then_some(inputs)
    }
}

impl Source {
    fn open(content: Content, format: Option<Format>, options: &ReadOptions) -> thinkfn::Result<(Self, Layout)> {
        let one_column = |title: &[&str]| Layout {
            header_line: 0,
            has_title: false,
            titles: title.iter().map(|title| (*title).to_owned()).collect(),
        };
        if format == Some(Format::Xlsx) {
            let sheet = Sheet::open(content, options.sheet.as_deref())?;
            let layout = header::find(&header::sample(sheet.records()?)?, options)?;
            return Ok((Self::Sheet(sheet), layout));
        }
        let mut file = TextFile::open(content, options.encoding).map_err(unreadable)?;
        match format {
            Some(Format::Jsonl) => Ok((Self::Json(file), one_column(&[]))),
            None if options.delimiter.is_none()
                && options.header.is_none()
                && options.column.iter().all(|name| name == ONLY_COLUMN) =>
            {
                header::refuse_tabular_lines(&file)?;
                Ok((Self::Lines(file), one_column(&[ONLY_COLUMN])))
            }
            Some(Format::Lines) => Ok((Self::Lines(file), one_column(&[ONLY_COLUMN]))),
            _ => {
                let (delimiter, layout) = header::find_delimited(&mut file, format == Some(Format::Tsv), options)?;
                file.check_quotes(delimiter)?;
                Ok((Self::Delimited(file, delimiter), layout))
            }
        }
    }

    /// The records below the header that aren't empty.
    fn records(&self, header_line: u64) -> thinkfn::Result<Records> {
        let all = match self {
            Self::Delimited(file, delimiter) => file.delimited(*delimiter),
            Self::Lines(file) => file.lines(),
            Self::Json(file) => file.json_lines(),
            Self::Sheet(sheet) => sheet.records(),
        };
        Ok(Box::new(all?.filter(move |record| !matches!(record, Ok((line, _)) if *line <= header_line))))
    }
}

fn is_blank(cell: &str) -> bool {
    cell.trim().is_empty()
}

/// None where the name doesn't say.
fn format_of(name: &Path, content: Content, options: &ReadOptions) -> thinkfn::Result<Option<Format>> {
    let mut start = Vec::new();
    content.take(5).read_to_end(&mut start).map_err(unreadable)?;
    let extension = name.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    Ok(match (&start[..], extension.as_str()) {
        _ if options.format.is_some() => options.format,
        ([b'P', b'K', 3, 4, ..], _) => Some(Format::Xlsx),
        (b"%PDF-", _) => {
            return Err(problem("it is a PDF, not a table", "send it with `thinkfn call --input NAME=@FILE`"));
        }
        ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => {
            return Err(problem("it is an old or encrypted Excel file", "save it as a plain .xlsx or .csv"));
        }
        (_, "csv" | "xls" | "xlsx") => Some(Format::Csv),
        (_, "tsv" | "tab") => Some(Format::Tsv),
        (_, "jsonl" | "ndjson" | "json") => Some(Format::Jsonl),
        _ => None,
    })
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [character] => Ok(*character),
        _ => Err("write one character, or `tab`"),
    }
}
