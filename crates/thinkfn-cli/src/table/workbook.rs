//! The rows of one sheet in an xlsx workbook, as text.

use std::collections::HashMap;
use std::io::{BufReader, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use thinkfn::Result;

use super::records::{Record, Records};
use super::{Content, MAX_COLUMNS, is_blank, is_same_name, problem, unreadable};

/// All of a workbook's text is held in memory, and a small file can unpack to any size.
const MAX_UNPACKED_BYTES: u128 = 2 << 30;
/// Real sheets unpack to about ten times their size. Without this, one vast cell could take gigabytes to refuse.
const MAX_UNPACKING_RATIO: u128 = 200;
const HARMLESS_UNPACKED_BYTES: u128 = 64 << 20;
const ROWS_READ_AHEAD: usize = 256;

pub(super) struct Sheet {
    content: Content,
    name: String,
    /// The last row of each merged cell that spans rows, by the row and column where it starts.
    merged: Arc<HashMap<(u64, usize), u64>>,
}

fn open_workbook(content: &Content) -> Result<Xlsx<BufReader<Content>>> {
    Xlsx::new(BufReader::new(content.clone()))
        .map_err(|error| problem(format!("it is not an xlsx workbook ({error})"), "save it as .xlsx or .csv"))
}

fn require_modest(content: &Content) -> Result<()> {
    let packed = u128::from(content.clone().seek(SeekFrom::End(0)).map_err(unreadable)?);
    let limit = (packed * MAX_UNPACKING_RATIO).clamp(HARMLESS_UNPACKED_BYTES, MAX_UNPACKED_BYTES);
    match zip::ZipArchive::new(content.clone()).ok().and_then(|archive| archive.decompressed_size()) {
        Some(unpacked) if unpacked > limit => {
            Err(problem(format!("it unpacks to more than the limit of {} MiB", limit >> 20), "save the sheet as CSV"))
        }
        _ => Ok(()),
    }
}

impl Sheet {
    pub(super) fn open(content: Content, wanted: Option<&str>) -> Result<Self> {
        require_modest(&content)?;
        let mut workbook = open_workbook(&content)?;
        let sheets: Vec<_> =
            workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect();
        let mut has_data = |name: &str| {
            let Ok(mut cells) = workbook.worksheet_cells_reader(name) else { return true };
            std::iter::from_fn(|| cells.next_cell().ok()?).any(|cell| !is_blank(&text_of(cell.get_value())))
        };
        let is_meant = |sheet: &&calamine::Sheet| match wanted {
            Some(wanted) => is_same_name(&sheet.name, wanted),
            None => sheet.visible == SheetVisible::Visible && has_data(&sheet.name),
        };
        let names = sheets.iter().map(|sheet| sheet.name.as_str()).collect::<Vec<_>>().join(", ");
        let message = match (&sheets.iter().filter(is_meant).collect::<Vec<_>>()[..], wanted) {
            ([only], _) => {
                let merged = workbook.merge_cells_by_sheet_name(&only.name).map_err(unreadable)?;
                let tall = merged.iter().filter(|area| area.end.0 > area.start.0);
                let merged = tall.map(|area| (place_of(area.start), place_of(area.end).0)).collect();
                return Ok(Self { content, name: only.name.clone(), merged: Arc::new(merged) });
            }
            (_, Some(wanted)) => format!("it has no sheet called `{wanted}`"),
            ([], None) => "none of its visible sheets has data".to_owned(),
            (_, None) => "several of its sheets have data".to_owned(),
        };
        Err(problem(message, format!("choose one with --sheet: {names}")))
    }

    /// The reader borrows its workbook, so the two live on a thread of their own.
    pub(super) fn records(&self) -> Result<Records> {
        let (mut workbook, name, merged) = (open_workbook(&self.content)?, self.name.clone(), self.merged.clone());
        let (sender, receiver) = sync_channel(ROWS_READ_AHEAD);
        std::thread::spawn(move || {
            let mut read = || {
                let mut reader = workbook.worksheet_cells_reader(&name).map_err(unreadable)?;
                let (mut line, mut cells) = (0, Vec::new());
                // The last row, the column and the text of each merged cell above, which is in every row that it spans.
                let mut spanning: Vec<(u64, usize, String)> = Vec::new();
                loop {
                    let cell = reader.next_cell_with_formula_metadata().map_err(unreadable)?;
                    let position = cell.as_ref().map(|cell| place_of(cell.pos));
                    let row_has_ended = position.is_none_or(|(row, _)| row != line) && !cells.is_empty();
                    if row_has_ended
                        && sender.send(Ok(Some((line, Record::Cells(std::mem::take(&mut cells)))))).is_err()
                    {
                        return Ok(None);
                    }
                    let Some((cell, (row, column))) = cell.zip(position) else { return Ok(None) };
                    let text = text_of(&cell.value);
                    if cell.formula.is_some() && cell.value == DataRef::Empty {
                        return Err(problem(
                            format!("row {row} has a formula that was never calculated"),
                            "open the file in a spreadsheet program and save it",
                        ));
                    } else if column >= MAX_COLUMNS {
                        return Err(unreadable(format!("row {row} has a cell beyond the last column")));
                    } else if !is_blank(&text) {
                        if cells.is_empty() {
                            spanning.retain(|(last_row, ..)| *last_row >= row);
                            spanning.iter().for_each(|(_, column, text)| put(&mut cells, *column, text.clone()));
                        }
                        spanning.extend(merged.get(&(row, column)).map(|last_row| (*last_row, column, text.clone())));
                        put(&mut cells, column, text);
                        line = row;
                    }
                }
            };
            let _ = sender.send(read());
        });
        // The thread always says how it ended, so that a panic in it can't pass for the end of the sheet.
        let next = move || receiver.recv().unwrap_or_else(|_| Err(unreadable("the sheet is damaged"))).transpose();
        Ok(Box::new(std::iter::from_fn(next).fuse()))
    }
}

/// The row, counted from 1, and the column, from 0.
fn place_of((row, column): (u32, u32)) -> (u64, usize) {
    (u64::from(row) + 1, column as usize)
}

fn put(cells: &mut Vec<String>, column: usize, text: String) {
    cells.resize(cells.len().max(column + 1), String::new());
    cells[column] = text;
}

fn text_of(cell: &DataRef<'_>) -> String {
    match cell {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        // Excel shows fifteen digits, so a sum that is stored as 0.30000000000000004 was seen as 0.3.
        DataRef::Float(number) if number.fract() != 0.0 => {
            format!("{number:.14e}").parse().unwrap_or(*number).to_string()
        }
        DataRef::Float(number) => number.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Bool(flag) => flag.to_string().to_uppercase(),
        DataRef::DateTime(moment) => moment_text(moment),
        DataRef::Error(error) => error.to_string(),
    }
}

fn moment_text(moment: &ExcelDateTime) -> String {
    if moment.is_duration() || moment.as_f64() < 1.0 {
        let (sign, seconds) =
            (if moment.as_f64() < 0.0 { "-" } else { "" }, (moment.as_f64().abs() * 86_400.0).round() as u64);
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match moment.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}
