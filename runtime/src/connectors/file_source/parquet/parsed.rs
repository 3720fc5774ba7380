//! Parquet whose batches the engine's own caller turns into records.

use std::ops::Range;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::super::decoder::{Decoded, Decoder, InputFormat};
use super::super::input::File;
use super::super::listing::Layout;
use super::super::{FileFacts, FileSource};
use super::{Batches, naming};
use crate::{Record, Result};

impl<T: Record> FileSource<T> {
    /// For each file, `open` gives the indices of the columns to read, in ascending order, and their parser.
    #[doc(hidden)]
    pub fn parsed_parquet<P: FnMut(&RecordBatch, &mut Vec<T>) -> Result<()> + 'static>(
        location: impl AsRef<Path>,
        open: impl Fn(&FileFacts, &Schema) -> Result<(Vec<usize>, P)> + Send + Sync + 'static,
    ) -> Self {
        Self::of(location, Parsed(open))
    }
}

struct Parsed<F>(F);

impl<T, P, F> InputFormat<T> for Parsed<F>
where
    P: FnMut(&RecordBatch, &mut Vec<T>) -> Result<()> + 'static,
    F: Fn(&FileFacts, &Schema) -> Result<(Vec<usize>, P)> + Send + Sync,
{
    fn name(&self) -> &'static str {
        "Parquet"
    }

    fn layout(&self) -> Layout {
        Layout::Parquet
    }

    fn open(&self, file: File, range: Range<u64>, position: Option<u64>) -> Result<Box<dyn Decoder<T>>> {
        let facts = FileFacts::of(&file)?;
        let open = || Batches::open(file.clone(), range, position, |schema, _| self.0(&facts, schema));
        Ok(Box::new(naming(&file, open)?))
    }
}

impl<T, P: FnMut(&RecordBatch, &mut Vec<T>) -> Result<()>> Decoder<T> for (Batches, P) {
    fn read(&mut self, limit: usize, out: &mut Decoded<T>) -> Result<bool> {
        naming(&self.0.file.clone(), || {
            let Some((batch, _)) = self.0.next(limit)? else { return Ok(false) };
            self.1(&batch, &mut out.records).map(|()| true)
        })
    }

    fn position(&self) -> u64 {
        self.0.position
    }

    fn origin(&self) -> u64 {
        0
    }

    fn last_line(&self) -> u64 {
        self.0.position
    }
}
