//! The exactly-once file sink.
//!
//! Records are gathered into files, which are staged beside the folder and listed in the next snapshot. When a
//! checkpoint completes, its files move to their final names. A restore repeats that move.

mod buckets;
mod joining;
mod names;
mod open_files;
mod pieces;
mod rolling;
mod staged;
mod staging;
#[cfg(test)]
mod tests;
mod uploads;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "parquet")]
use super::Parquet;
use super::formats::OutputFormat;
use super::{Csv, JsonLines, Location, Text};
use crate::api::Declaration;
use crate::graph::Code;
use crate::task::millis;
use crate::{Calendar, Record, Sink, Timestamp};
pub use buckets::Buckets;
use buckets::{write_date, write_name};
use open_files::OpenFiles;
use rolling::Times;
use writer::FileWriter;

const DEFAULT_FILE_BYTES: usize = 8 << 20;
/// A file is held in memory, and written and moved in one request.
const MAX_FILE_BYTES: usize = 1 << 30;

/// Writes records into files in a folder, exactly once: as text, JSON Lines, CSV or Parquet.
///
/// Files named `part-…` appear when a checkpoint completes, and never change. Until then they wait beside the
/// folder, in `.NAME.staging`. Each subtask starts a new file when one is full, and at each checkpoint unless it has a
/// [`max_file_age`](Self::max_file_age). The folder is created if need be, and files that are already there are left alone.
///
/// ```
/// # use riffle::{DataStream, connectors::FileSink};
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Sale {
///     day: String,
///     cents: u64,
/// }
///
/// fn store(sales: DataStream<Sale>) {
///     sales.map(|sale| sale.cents).sink_to(FileSink::new("amounts"));
///     let by_day = FileSink::csv("s3://shop/sales").bucket_by(|sale: &Sale| format!("day={}", sale.day));
///     sales.sink_to(by_day).uid("sales");
/// }
/// ```
#[derive(Clone, Debug)]
pub struct FileSink<F = Text, B = ()> {
    folder: Location,
    format: F,
    buckets: B,
    max_file_bytes: usize,
    times: Times,
}

impl FileSink {
    /// Writes each record as a line, as its `Display` does.
    pub fn new(location: impl AsRef<Path>) -> Self {
        Self::of(location, Text)
    }

    /// Writes each record as a line of JSON.
    pub fn json_lines(location: impl AsRef<Path>) -> FileSink<JsonLines> {
        Self::of(location, JsonLines)
    }

    /// Writes each record as a row of CSV. Every file starts with the names of a struct's fields or a map's keys.
    pub fn csv(location: impl AsRef<Path>) -> FileSink<Csv> {
        Self::of(location, Csv::new())
    }

    /// As [`FileSink::csv`], with options.
    pub fn csv_with(location: impl AsRef<Path>, options: Csv) -> FileSink<Csv> {
        Self::of(location, options)
    }

    /// Writes structs as [`Parquet`].
    #[cfg(feature = "parquet")]
    pub fn parquet(location: impl AsRef<Path>) -> FileSink<Parquet> {
        Self::of(location, Parquet::new())
    }

    /// As [`FileSink::parquet`], with options.
    #[cfg(feature = "parquet")]
    pub fn parquet_with(location: impl AsRef<Path>, options: Parquet) -> FileSink<Parquet> {
        Self::of(location, options)
    }

    fn of<F>(location: impl AsRef<Path>, format: F) -> FileSink<F> {
        let folder = Location(location.as_ref().into());
        FileSink { folder, format, buckets: (), max_file_bytes: DEFAULT_FILE_BYTES, times: Times::default() }
    }
}

impl<F> FileSink<F> {
    /// `folder` appends the path of a record's bucket, if it has one, and must escape what it takes from the record.
    #[doc(hidden)]
    pub fn encoded<T>(
        location: impl AsRef<Path>,
        format: F,
        folder: Option<impl Fn(&T, &mut String) + Send + Sync + 'static>,
    ) -> FileSink<F, Buckets<T>> {
        let mut sink = FileSink::of(location, format).without_buckets();
        sink.buckets.0.extend(folder.map(|it| Box::new(it) as _));
        sink
    }
}

impl<F, B> FileSink<F, B> {
    /// Sets about how large a file grows: 8 MiB by default, and at most 1 GiB. A subtask may hold 160 MiB
    /// of files in memory, or four times this if that is more.
    #[must_use]
    pub fn max_file_bytes(self, max_file_bytes: usize) -> Self {
        Self { max_file_bytes, ..self }
    }

    /// Keeps each file open across checkpoints, until it is full or this old: Flink's rollover interval. Its records appear
    /// only then, and still exactly once. A stop, a rescale and the end of the input close all files.
    ///
    /// ```
    /// # use riffle::connectors::FileSink;
    /// FileSink::csv("out").max_file_bytes(64 << 20).max_file_age(std::time::Duration::from_secs(900));
    /// ```
    #[must_use]
    pub fn max_file_age(self, age: Duration) -> Self {
        Self { times: Times { age: Some(millis(age)), ..self.times }, ..self }
    }

    /// As [`max_file_age`](Self::max_file_age), counted from a file's last record: Flink's inactivity interval.
    #[must_use]
    pub fn max_file_inactivity(self, inactivity: Duration) -> Self {
        Self { times: Times { inactivity: Some(millis(inactivity)), ..self.times }, ..self }
    }
}

impl<F> FileSink<F> {
    /// Puts each record into the subfolder that `name` gives it. Each further call adds a level.
    ///
    /// A name may come from the data, since it always stays one visible folder. All but letters, digits, `-`,
    /// `=`, and `.` and `_` after the first place, is percent-encoded: `/` too.
    pub fn bucket_by<T>(
        self,
        name: impl Fn(&T) -> String + Send + Sync + 'static,
    ) -> FileSink<F, Buckets<T>> {
        self.without_buckets().bucket_by(name)
    }

    /// Puts each record into a subfolder such as `date=2026-03-01`, for the day in UTC of the time that `time` gives.
    pub fn bucket_by_date<T>(
        self,
        time: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
    ) -> FileSink<F, Buckets<T>> {
        self.without_buckets().bucket_by_date(time)
    }

    /// As [`bucket_by_date`](Self::bucket_by_date), for the days, weeks or months of a time zone. The subfolders have names such
    /// as `date=2026-03-01`, `week=2026-W09` and `month=2026-03`.
    pub fn bucket_by_calendar<T>(
        self,
        calendar: Calendar,
        time: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
    ) -> FileSink<F, Buckets<T>> {
        self.without_buckets().bucket_by_calendar(calendar, time)
    }

    fn without_buckets<T>(self) -> FileSink<F, Buckets<T>> {
        let Self { folder, format, max_file_bytes, times, .. } = self;
        FileSink { folder, format, buckets: Buckets(Vec::new()), max_file_bytes, times }
    }
}

impl<F, T> FileSink<F, Buckets<T>> {
    /// Adds a level of subfolders.
    #[must_use]
    pub fn bucket_by(mut self, name: impl Fn(&T) -> String + Send + Sync + 'static) -> Self {
        self.buckets.0.push(Box::new(move |record, path| write_name(&name(record), path)));
        self
    }

    /// Adds a level of subfolders, one for each day.
    #[must_use]
    pub fn bucket_by_date(mut self, time: impl Fn(&T) -> Timestamp + Send + Sync + 'static) -> Self {
        self.buckets.0.push(Box::new(move |record, path| write_date(time(record), path)));
        self
    }

    /// Adds a level of subfolders, one for each period of the calendar.
    #[must_use]
    pub fn bucket_by_calendar(
        mut self,
        calendar: Calendar,
        time: impl Fn(&T) -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        self.buckets.0.push(Box::new(move |record, path| calendar.write_name(time(record), path)));
        self
    }
}

impl<T: Record, F: OutputFormat<T>> Sink<T> for FileSink<F> {
    fn declare(self) -> Declaration {
        self.without_buckets::<T>().declare()
    }
}

impl<T: Record, F: OutputFormat<T>> Sink<T> for FileSink<F, Buckets<T>> {
    fn declare(self) -> Declaration {
        let sink = Arc::new(self);
        let code = Code::sink(move |context| {
            if !(1..=MAX_FILE_BYTES).contains(&sink.max_file_bytes) {
                return Err(format!("`max_file_bytes` is {}; give 1 to 1 GiB", sink.max_file_bytes).into());
            }
            let open_files = OpenFiles::new(sink.clone(), context.settings.on_changed_value)?;
            FileWriter::open(sink.folder.open(&context.settings)?, open_files, context)
        });
        Declaration::new("File Sink", true, code)
    }
}
