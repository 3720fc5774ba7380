//! Puts each cell under its column. A file gets its header last, since a later row may add a column.

use std::collections::HashMap;

use super::Csv;
use super::row::{Cell, Row};
use crate::connectors::formats::Encoder;
use crate::connectors::formats::faults::{Fault, REPEATED, Reporter, check_nulls};
use crate::connectors::formats::samples::learn_type;
use crate::connectors::formats::shape::{Kind, Shape};
use crate::{Record, Result};

/// As many as the source reads.
const MAX_COLUMNS: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Each field of a struct, or key of a map, has the column of its name.
    ByName,
    /// Values take the columns in order, and those of nested values too. Every row must be like the first.
    InOrder,
}

pub struct CsvEncoder {
    options: Csv,
    quoting: csv_core::Writer,
    reporter: Reporter,
    /// The first record decides it.
    layout: Option<Layout>,
    columns: Vec<Option<String>>,
    positions: HashMap<String, usize>,
    /// Whether a row has been written.
    has_set_columns: bool,
    has_warned: bool,
    header_bytes: usize,
    row: Row,
}

#[derive(Default)]
pub struct CsvFile {
    rows: Vec<u8>,
    /// Where each run of rows with the same number of columns starts, and that number.
    runs: Vec<(usize, usize)>,
}

impl CsvEncoder {
    pub(super) fn new(options: Csv, reporter: Reporter) -> Self {
        Self {
            quoting: csv_core::WriterBuilder::new().delimiter(options.delimiter).build(),
            options,
            reporter,
            layout: None,
            columns: Vec::new(),
            positions: HashMap::new(),
            has_set_columns: false,
            has_warned: false,
            header_bytes: 0,
            row: Row::default(),
        }
    }

    #[cold]
    fn choose_layout<T: Record>(&mut self, first: &T) -> Result<Layout, Fault> {
        let mut shape = Shape::default();
        self.row.fill(first, true)?;
        if self.row.has_fields {
            learn_type(&mut shape, Some(first));
            let declared = shape.fields().len();
            shape.learn(first)?;
            let is_nested = |kind: &Kind| matches!(kind, Kind::Struct(_) | Kind::Tuple(_) | Kind::List(_));
            let spreads = !shape.is_open && shape.fields().iter().any(|field| is_nested(&field.shape.kind));
            if self.options.has_header || !self.options.columns.is_empty() || !spreads {
                let given = self.options.columns.clone();
                for name in given.iter().chain(shape.fields().iter().take(declared).map(|field| &field.name))
                {
                    self.add_column(name)?;
                }
                self.row.change = None;
                return Ok(Layout::ByName);
            }
        }
        self.columns = self.row.cells.iter().map(|cell| cell.name.as_deref().map(str::to_owned)).collect();
        Ok(Layout::InOrder)
    }

    fn add_column(&mut self, name: &str) -> Result<(), Fault> {
        if !self.positions.contains_key(name) {
            if self.columns.len() >= MAX_COLUMNS {
                let remedy = "put the map into a field without `flatten`, which takes one column";
                return Err(Fault::new(format!("has more than {MAX_COLUMNS} columns; {remedy}")));
            }
            self.positions.insert(name.to_owned(), self.columns.len());
            self.columns.push(Some(name.to_owned()));
        }
        Ok(())
    }

    /// Gives the row one cell for each column, in their order.
    fn arrange_by_name(&mut self) -> Result<(), Fault> {
        let cells = std::mem::take(&mut self.row.cells);
        let name_of = |cell: &Cell| cell.name.clone().ok_or_else(|| Fault::new("has a value without a name"));
        let mut new = Vec::new();
        for cell in &cells {
            new.extend(Some(name_of(cell)?).filter(|name| !self.positions.contains_key(&**name)));
        }
        // A hash map's order differs between subtasks.
        new.sort();
        if let Some(name) = new.first().filter(|_| self.has_set_columns) {
            if !self.options.has_header {
                let remedy = "keep the header, or name every column with `Csv::columns`";
                let fault = Fault::new(format!("has no column in the rows before it; {remedy}"));
                self.row.change.get_or_insert(fault.within(name));
            } else if !std::mem::replace(&mut self.has_warned, true) {
                self.reporter.warn_of_new_columns("Csv::columns");
            }
        }
        new.iter().try_for_each(|name| self.add_column(name))?;
        self.row.cells.resize_with(self.columns.len(), || Cell { name: None, text: 0..0, is_some: false });
        for cell in cells {
            let name = name_of(&cell)?;
            if std::mem::replace(&mut self.row.cells[self.positions[&*name]], cell).name.is_some() {
                self.row.change.get_or_insert(Fault::new(REPEATED).within(&name));
            }
        }
        Ok(())
    }

    #[inline]
    fn fill_row<T: Record>(&mut self, record: &T) -> Result<(), Fault> {
        let layout = match self.layout {
            Some(layout) => layout,
            None => self.choose_layout(record)?,
        };
        self.layout = Some(layout);
        self.row.fill(record, layout == Layout::InOrder)?;
        let names = self.row.cells.iter().map(|cell| cell.name.as_deref());
        if !names.eq(self.columns.iter().map(Option::as_deref)) {
            if layout == Layout::InOrder {
                let (found, expected) = (self.row.cells.len(), self.columns.len());
                return Err(Fault::new(format!(
                    "has {found} values that do not match the {expected} columns of the rows before it; \
                     use a struct and a header, so that columns go by name"
                )));
            }
            self.arrange_by_name()?;
        }
        self.has_set_columns = true;
        Ok(())
    }

    /// Each cell comes with whether it needs quotes if it is empty.
    #[inline]
    fn write_line<'a>(&self, cells: impl Iterator<Item = (&'a [u8], bool)>, out: &mut Vec<u8>) {
        let start = out.len();
        for (index, (text, is_some)) in cells.enumerate() {
            if index > 0 {
                out.push(self.options.delimiter);
            }
            if self.quoting.should_quote(text) || (is_some && text.is_empty()) {
                out.push(b'"');
                let at = out.len();
                out.resize(at + 2 * text.len(), 0);
                let (_, _, written) = csv_core::quote(text, &mut out[at..], b'"', b'\\', true);
                out.truncate(at + written);
                out.push(b'"');
            } else {
                out.extend_from_slice(text);
            }
        }
        // Readers skip an empty line.
        if out.len() == start {
            out.extend_from_slice(b"\"\"");
        }
        out.push(b'\n');
    }

    /// Appends rows that lack the last `missing` columns.
    fn write_padded(&self, rows: &[u8], missing: usize, out: &mut Vec<u8>) {
        if missing == 0 {
            return out.extend_from_slice(rows);
        }
        let mut is_quoted = false;
        for &byte in rows {
            is_quoted ^= byte == b'"';
            if byte == b'\n' && !is_quoted {
                out.resize(out.len() + missing, self.options.delimiter);
            }
            out.push(byte);
        }
    }
}

impl<T: Record> Encoder<T> for CsvEncoder {
    type File = CsvFile;

    fn begin_file(&self) -> Result<CsvFile> {
        Ok(CsvFile::default())
    }

    fn write(&mut self, file: &mut CsvFile, record: &T) -> Result<()> {
        self.fill_row(record).map_err(|fault| self.reporter.error(fault))?;
        if let Some(fault) = self.row.change.take().or_else(|| check_nulls(record).err()) {
            self.reporter.changed(fault)?;
        }
        let width = self.columns.len().max(1);
        if file.runs.last().is_none_or(|&(_, last)| last != width) {
            file.runs.push((file.rows.len(), width));
        }
        let cells = self.row.cells.iter().map(|cell| (&self.row.text[cell.text.clone()], cell.is_some));
        self.write_line(cells, &mut file.rows);
        Ok(())
    }

    fn size(file: &CsvFile) -> usize {
        file.rows.len()
    }

    fn finish(&mut self, file: CsvFile) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        let is_named = self.layout == Some(Layout::ByName) || self.columns.iter().any(Option::is_some);
        if self.options.has_header && is_named {
            let name = |(index, name): (usize, &Option<String>)| name.clone().unwrap_or(index.to_string());
            let names: Vec<_> = self.columns.iter().enumerate().map(name).collect();
            self.write_line(names.iter().map(|name| (name.as_bytes(), false)), &mut out);
        }
        self.header_bytes = out.len();
        let ends = file.runs.iter().skip(1).map(|&(start, _)| start).chain([file.rows.len()]);
        for (&(start, width), end) in file.runs.iter().zip(ends) {
            self.write_padded(&file.rows[start..end], self.columns.len().saturating_sub(width), &mut out);
        }
        Ok(out)
    }

    fn header_bytes(&self) -> usize {
        self.header_bytes
    }
}
