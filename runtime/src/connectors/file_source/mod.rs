//! The source of files: text, JSON Lines, CSV or Parquet.

mod backlog;
mod bad_records;
mod columns;
mod convert;
mod csv;
mod decoder;
mod file_types;
mod glob;
mod input;
mod json_lines;
mod lines;
mod listing;
mod numbers;
#[cfg(feature = "parquet")]
mod parquet;
mod parsed;
mod partitions;
mod place;
mod reader;
mod selection;
#[cfg(test)]
mod tests;
mod watcher;

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use riffle_protocol::config::Settings;
use tokio::runtime::Handle;

use super::{Csv, JsonLines, Location, Text};
use crate::api::Declaration;
use crate::graph::Code;
use crate::task::{EngineSource, OperatorContext};
use crate::{Record, Result, Source, WatermarkStrategy};
pub use bad_records::{BadRecord, OnBadRecord};
use decoder::InputFormat;
use listing::Listing;
pub use parsed::{FileFacts, Trouble};
use reader::FileReader;

/// Emits the records of a file, of all files below a folder, or of those that a glob matches, exactly once.
///
/// A folder such as `date=2026-03-01` fills the field of its name, unless the file has it. Text is UTF-8, and a name
/// that ends in `.gz` or `.zst` is decompressed. In a folder, names that start with `.` or `_` are
/// skipped. Unless the source [watches](Self::watch), it lists the files when the job starts, and ends when it has
/// read them. Files must not change afterwards.
///
/// ```
/// use riffle::connectors::{BadRecord, Csv, FileSink, FileSource, OnBadRecord};
/// use riffle::{OutputTag, StreamEnv};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Sale {
///     shop: String,
///     cents: u64,
/// }
///
/// const REJECTED: OutputTag<BadRecord> = OutputTag::new("rejected");
///
/// fn job(env: &StreamEnv) {
///     let files = FileSource::<Sale>::csv_with("s3://shop/sales", Csv::new().delimiter(b';'))
///         .watch(std::time::Duration::from_secs(30))
///         .on_bad_record(OnBadRecord::DeadLetter(REJECTED));
///     let sales = env.add_source(files).uid("sales");
///     sales.side_output(&REJECTED).sink_to(FileSink::json_lines("s3://shop/rejected"));
///     sales.map(|sale| sale.cents).print();
/// }
/// ```
#[derive(Clone)]
pub struct FileSource<T> {
    location: Location,
    format: Arc<dyn InputFormat<T>>,
    rate: Option<NonZeroU64>,
    watch_interval: Option<Duration>,
    is_ordered: bool,
    on_bad_record: OnBadRecord,
}

/// The source of lines of text.
///
/// ```
/// # use riffle::connectors::TextSource;
/// # fn job(env: &riffle::StreamEnv) {
/// env.add_source(TextSource::new("s3://logs/2026")).filter(|line| line.contains("ERROR")).print();
/// # }
/// ```
pub type TextSource = FileSource<String>;

impl FileSource<String> {
    /// Emits each line, without its LF or CRLF.
    pub fn new(location: impl AsRef<Path>) -> Self {
        Self::of(location, Text)
    }
}

impl<T: Record> FileSource<T> {
    /// Emits a `T` for each line of JSON. Blank lines are skipped.
    pub fn json_lines(location: impl AsRef<Path>) -> Self {
        Self::of(location, JsonLines)
    }

    /// Emits a `T` for each row of CSV. A struct's fields take the columns that the header names like them.
    pub fn csv(location: impl AsRef<Path>) -> Self {
        Self::of(location, Csv::new())
    }

    /// As [`FileSource::csv`], with options.
    pub fn csv_with(location: impl AsRef<Path>, options: Csv) -> Self {
        Self::of(location, options)
    }

    /// Emits a `T` for each row of Parquet. Only the columns that a struct names are read, and a column of
    /// timestamps gives milliseconds.
    #[cfg(feature = "parquet")]
    pub fn parquet(location: impl AsRef<Path>) -> Self {
        Self::of(location, super::Parquet::new())
    }

    fn of(location: impl AsRef<Path>, format: impl InputFormat<T> + 'static) -> Self {
        Self {
            location: Location(location.as_ref().into()),
            format: Arc::new(format),
            rate: None,
            watch_interval: None,
            is_ordered: false,
            on_bad_record: OnBadRecord::Fail,
        }
    }

    /// Looks for new files at this interval, and never ends. Write a file under a name that starts with `.` or `_`,
    /// and rename it when it is complete.
    #[must_use]
    pub fn watch(self, interval: Duration) -> Self {
        Self { watch_interval: Some(interval), ..self }
    }

    /// Sets what becomes of a record that cannot be read. By default it fails the job.
    #[must_use]
    pub fn on_bad_record(self, on_bad_record: OnBadRecord) -> Self {
        Self { on_bad_record, ..self }
    }

    /// Says that the files, in the order of their names, are one stream in time. Without this, a file that waits
    /// for its turn holds the watermark back.
    #[must_use]
    pub fn ordered_by_name(self) -> Self {
        Self { is_ordered: true, ..self }
    }

    /// Limits the records each second, over all subtasks. `None` is no limit.
    #[must_use]
    pub fn rate(self, per_second: impl Into<Option<NonZeroU64>>) -> Self {
        Self { rate: per_second.into(), ..self }
    }
}

impl<T> std::fmt::Debug for FileSource<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("FileSource");
        fields.field("location", &self.location).field("format", &self.format.name()).finish_non_exhaustive()
    }
}

impl<T: Record> Source for FileSource<T> {
    type Record = T;

    fn declare(self, watermarks: WatermarkStrategy<T>) -> Declaration {
        Declaration::new(self.format.name(), true, Code::source(self, watermarks))
    }
}

impl<T: Record> EngineSource for FileSource<T> {
    type Record = T;
    type Reader = FileReader<T>;

    fn resolve(&self, known: Option<&Bytes>, settings: &Settings, runtime: &Handle) -> Result<Option<Bytes>> {
        self.format.check()?;
        if self.watch_interval.is_some_and(|interval| interval < Duration::from_millis(1)) {
            return Err("a folder cannot be watched at an interval of less than 1 ms".into());
        }
        let (layout, storage) = (self.format.layout(), self.location.open(settings)?);
        let mut listing = known.map_or_else(|| Ok(Listing::new(layout)), |known| Listing::decode(known))?;
        runtime.block_on(listing.revise(&storage, layout, self.watch_interval.is_some()))?;
        listing.encode().map(Some)
    }

    fn open(&self, setup: Option<&Bytes>, context: &mut OperatorContext) -> Result<FileReader<T>> {
        FileReader::open(self, &Listing::decode(setup.ok_or("the source's files were not listed")?)?, context)
    }

    fn rate(&self) -> Option<NonZeroU64> {
        self.rate
    }

    fn is_bounded(&self) -> Option<bool> {
        Some(self.watch_interval.is_none())
    }
}
