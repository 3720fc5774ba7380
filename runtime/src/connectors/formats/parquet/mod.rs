//! Parquet's options, and its output.

mod cells;
mod columns;
mod conversions;
mod encoder;

use riffle_protocol::config::Severity;
use serde::Serialize;

use self::conversions::Target;
use self::encoder::ParquetEncoder;
use super::OutputFormat;
use super::faults::Reporter;
use super::shape::Shape;
use crate::{Record, Result};

/// Parquet, compressed with Snappy, with a column for each field of a struct.
///
/// A column has the type that its field is serialised as. So times, dates, decimals and UUIDs are text, unless a
/// column of their own type is asked for. A `serde_json::Value` and an enum with data are JSON text.
///
/// ```
/// # use riffle::connectors::{FileSink, Parquet};
/// let columns = Parquet::new().timestamp_column("start").date_column("day").decimal_column("price", 12, 2);
/// FileSink::parquet_with("out", columns);
/// ```
#[derive(Clone, Debug, Default)]
pub struct Parquet {
    targets: Vec<(String, Target)>,
    examples: Shape,
}

impl Parquet {
    /// Each column has its field's type.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stores a field as a timestamp in UTC: an `i64` of milliseconds since 1970, or a time that is serialised in
    /// ISO 8601, which is stored in microseconds. A civil or naive time of `jiff` or `chrono` gets no zone.
    #[must_use]
    pub fn timestamp_column(self, field: impl Into<String>) -> Self {
        self.with(field, Target::Timestamp)
    }

    /// As [`Parquet::timestamp_column`], but a time in ISO 8601 is stored in nanoseconds. Those reach from 1677 to
    /// 2262.
    #[must_use]
    pub fn timestamp_nanos_column(self, field: impl Into<String>) -> Self {
        self.with(field, Target::Nanoseconds)
    }

    /// Stores a field as a date: one that is serialised as `2026-03-01`, or an `i64` of milliseconds since 1970 at
    /// midnight in UTC.
    #[must_use]
    pub fn date_column(self, field: impl Into<String>) -> Self {
        self.with(field, Target::Date)
    }

    /// Stores a number, or a field that is serialised as a number's text, as a decimal. It has `precision` digits,
    /// at most 38, of which `scale` follow the point.
    #[must_use]
    pub fn decimal_column(self, field: impl Into<String>, precision: u8, scale: u8) -> Self {
        self.with(field, Target::Decimal { precision, scale })
    }

    /// Gives every file the columns of `record`, which is not written. That is needed only where the type does not
    /// show them all, as with the keys of a flattened map. Each further call adds columns.
    ///
    /// ```
    /// # use std::collections::BTreeMap;
    /// # use riffle::connectors::Parquet;
    /// Parquet::new().example(&BTreeMap::from([("clicks", 0_u64), ("views", 0)]));
    /// ```
    #[must_use]
    pub fn example(mut self, record: &impl Serialize) -> Self {
        // What cannot be serialised fails the job when a record has it.
        let mut grown = self.examples.clone();
        if grown.learn(record).is_ok() {
            self.examples = grown;
        }
        self
    }

    fn with(mut self, field: impl Into<String>, target: Target) -> Self {
        self.targets.push((field.into(), target));
        self
    }
}

#[doc(hidden)]
impl<T: Record> OutputFormat<T> for Parquet {
    const EXTENSION: &'static str = ".parquet";
    type Encoder = ParquetEncoder;

    fn encoder(&self, on_changed_value: Severity) -> Result<ParquetEncoder> {
        ParquetEncoder::new::<T>(self.clone(), Reporter::new::<T>("Parquet", on_changed_value))
    }
}
