//! Writing each row again, with its answer.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::{self, BufWriter, IsTerminal, Write};

use thinkfn::dynamic::Shape;
use thinkfn::dynamic::json::{Number, Value};
use thinkfn::dynamic::text::printable;

use super::destination::{Destination, Kind};
use super::{Row, Source, Table};
use crate::failure::Outcome;

pub(crate) struct Writer {
    out: BufWriter<Box<dyn Write>>,
    kind: Kind,
    destination: Option<Destination>,
    is_terminal: bool,
    /// The input's columns, then the answer's, then the error's.
    names: Vec<String>,
    /// Written with the first row, so that a run that fails at once prints nothing.
    header: Option<Vec<String>>,
    fields: Option<Vec<String>>,
    /// A cell that came from a CSV file is no more a formula in ours than it was there, so it stays as it was typed.
    guards_input: bool,
}

impl Writer {
    pub(crate) fn new(destination: Option<Destination>, json: bool, table: &Table, shape: &Shape) -> Outcome<Self> {
        let to_stdout =
            if json || matches!(table.source, Source::Json(_)) { Kind::JsonLines } else { Kind::Delimited(b',') };
        let out: Box<dyn Write> = match &destination {
            Some(destination) => Box::new(destination.writer()?),
            None => Box::new(io::stdout()),
        };
        let fields: Option<Vec<_>> = shape.field_names().map(|names| names.into_iter().map(str::to_owned).collect());
        let mut taken: HashSet<_> = table.columns.iter().map(|column| column.name.to_lowercase()).collect();
        let mut unused = |mut name: String| {
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "result_");
            }
            name
        };
        let error = unused("error".to_owned());
        let added: Vec<_> =
            fields.clone().unwrap_or(vec!["result".to_owned()]).into_iter().map(unused).chain([error]).collect();

        let guards_input = !matches!(table.source, Source::Delimited(..));
        let titles = table.columns.iter().map(|column| match table.header_line {
            0 => guarded(&column.name, true).into_owned(),
            _ => guarded(&column.title, guards_input).into_owned(),
        });
        Ok(Self {
            out: BufWriter::new(out),
            kind: destination.as_ref().map_or(to_stdout, |destination| destination.kind),
            is_terminal: destination.is_none() && io::stdout().is_terminal(),
            destination,
            header: Some(titles.chain(added.iter().map(|name| guarded(name, true).into_owned())).collect()),
            names: table.columns.iter().map(|column| column.name.clone()).chain(added).collect(),
            fields,
            guards_input,
        })
    }

    pub(crate) fn row(&mut self, row: &Row, answer: Result<&Value, &str>) -> Outcome {
        let (value, error) = (answer.unwrap_or(&Value::Null), answer.err().map_or(Value::Null, Value::from));
        let mut added: Vec<&Value> =
            self.fields.as_ref().map_or(vec![value], |fields| fields.iter().map(|name| &value[name]).collect());
        added.push(&error);
        let cells = row.cells.iter().map(Option::as_ref).chain(added.into_iter().map(Some));
        let line = match self.kind {
            Kind::JsonLines => {
                let members =
                    self.names.iter().zip(cells).filter_map(|(name, cell)| Some((name.clone(), cell?.clone())));
                Value::object(members).to_json() + "\n"
            }
            Kind::Delimited(delimiter) => {
                let text = |(at, cell): (usize, Option<&Value>)| match cell.filter(|cell| **cell != Value::Null) {
                    Some(cell) => guarded(&cell.to_text(), self.guards_input || at >= row.cells.len()).into_owned(),
                    None => String::new(),
                };
                delimited(self.header.take().into_iter().chain([cells.enumerate().map(text).collect()]), delimiter)?
            }
        };
        match self.is_terminal {
            true => self.out.write_all(printable(&line).as_bytes()).and_then(|()| self.out.flush())?,
            false => self.out.write_all(line.as_bytes())?,
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Outcome {
        self.out.flush()?;
        self.destination.map_or(Ok(()), Destination::finish)
    }
}

fn delimited(records: impl Iterator<Item = Vec<String>>, delimiter: u8) -> io::Result<String> {
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).buffer_capacity(256).from_writer(Vec::new());
    records.into_iter().try_for_each(|record| writer.write_record(record))?;
    String::from_utf8(writer.into_inner().map_err(csv::IntoInnerError::into_error)?).map_err(io::Error::other)
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula. A negative number is no formula.
fn guarded(text: &str, applies: bool) -> Cow<'_, str> {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && Number::parse(text).is_none();
    if applies && is_formula { Cow::Owned(format!("'{text}")) } else { Cow::Borrowed(text) }
}
