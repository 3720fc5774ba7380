//! The tables of lookup joins.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use riffle::{DataStream, Result, RuntimeContext};

use super::{Options, Target};
use crate::catalog::Table;
use crate::error::{Checked, Place};
use crate::formats::csv::Csv;
use crate::row::{Row, Shape};
use crate::syntax::ast::Pair;
use crate::value::{Packed, Value};

const MAX_BYTES: u64 = 64 << 20;

/// A table in another system, which is asked for the rows of each key.
pub(crate) trait TableLookup {
    /// Appends an array of the rows that it finds to each row. `keys` has columns of the table, each with a position in the rows.
    fn build(&self, rows: &DataStream<Row>, keys: &[(usize, usize)], shapes: [Shape; 2]) -> DataStream<Row>;
}

pub(crate) enum LookupTable {
    File(Arc<LookupFile>),
    Remote(Rc<dyn TableLookup>),
}

/// A file of CSV, as Flink has it under its old options. Each subtask reads all of it when it starts.
pub(crate) struct LookupFile {
    path: String,
    csv: Csv,
    columns: Vec<Target>,
}

impl LookupTable {
    pub const UNSUPPORTED: &str = "in processing time, only a `jdbc` table or a file of CSV with `'connector.type' = 'filesystem'` can \
                                   be looked up; use a regular join, or a temporal join in event time";

    pub fn new(table: &Table, hints: &[Pair], place: Place) -> Checked<Self> {
        let options = Options::of(table, hints)?;
        if options.has("connector.type") {
            return LookupFile::new(table, options).map(|it| Self::File(it.into()));
        }
        super::source(table, hints)?
            .lookup()
            .map(Self::Remote)
            .ok_or_else(|| place.refusal(Self::UNSUPPORTED))
    }
}

impl LookupFile {
    fn new(table: &Table, mut options: Options) -> Checked<Self> {
        options.choice("connector.type", &["filesystem"])?;
        options.choice("format.type", &["csv"])?.ok_or_else(|| options.missing("format.type"))?;
        let (path, csv) = (options.required("connector.path")?.value, Csv::of_old_options(&mut options)?);
        options.finish().map(|()| Self { path, csv, columns: Target::all(table.physical()) })
    }

    /// Its rows, by the packed values of these columns.
    pub fn load(
        &self,
        runtime: &RuntimeContext<'_>,
        key: &[usize],
    ) -> Result<HashMap<Vec<u8>, Vec<Vec<Value>>>> {
        let (bytes, mut all) = (runtime.read_file(&self.path, MAX_BYTES)?, HashMap::<_, Vec<_>>::new());
        for record in csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.csv.delimiter)
            .from_reader(&bytes[..])
            .records()
        {
            let (record, mut row) = (
                record.map_err(|cause| format!("cannot read the table that is looked up: {cause}"))?,
                vec![Value::Null; self.columns.len()],
            );
            if record.iter().all(|field| field.trim().is_empty()) {
                continue;
            }
            let line = record.position().map_or(0, csv::Position::line);
            self.csv
                .fill_loosely(&record, &self.columns, &mut row)
                .map_err(|why| format!("line {line} of the table that is looked up: {why}"))?;
            all.entry(Packed::of(key.iter().map(|it| &row[*it])).to_vec()).or_default().push(row);
        }
        Ok(all)
    }
}
