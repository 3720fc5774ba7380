//! Reads Parquet. A row group belongs to the split that has its first byte, and a position is a row's number.

mod batches;
mod footer;
mod parsed;
mod thrift;
mod values;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, TimeUnit};
use serde::Deserialize;

use super::bad_records::shorten;
use super::columns::{Shape, column_trouble, none_matches};
use super::convert::Converting;
use super::decoder::{Decoded, Decoder, Flaw, InputFormat};
use super::input::File;
use super::listing::Layout;
use super::partitions::{Partitions, WithPartitions};
use crate::connectors::Parquet;
use crate::task::catch_panic;
use crate::{Record, Result};
use batches::Batches;
use values::Kind;

/// What `serde_arrow` puts before a message of serde's.
const SERDE_PREFIX: &str = "deserialization failed: ";
impl<T: Record> InputFormat<T> for Parquet {
    fn name(&self) -> &'static str {
        "Parquet"
    }

    fn layout(&self) -> Layout {
        Layout::Parquet
    }

    fn open(&self, file: File, range: Range<u64>, position: Option<u64>) -> Result<Box<dyn Decoder<T>>> {
        Ok(Box::new(naming(&file, || ParquetDecoder::open::<T>(file.clone(), range, position))?))
    }
}

/// The library panics at some kinds of damage.
fn naming<T>(file: &File, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work)
        .map_err(|cause| cause.context(format_args!("cannot read {} as Parquet", file.location())))
}

struct ParquetDecoder {
    batches: Batches,
    /// For each column that is read, the field that it fills.
    fields: Vec<String>,
    /// What those columns hold.
    row: Kind,
    partitions: Partitions,
    /// Follows a complaint about the columns.
    advice: String,
}

impl ParquetDecoder {
    fn open<T: Record>(file: File, range: Range<u64>, position: Option<u64>) -> Result<Self> {
        let (batches, (fields, row, advice)) = Batches::open(file, range, position, |schema, stored| {
            let names: Vec<_> = schema.fields().iter().map(|column| column.name().as_str()).collect();
            let advice = format!("the columns are `{}`", shorten(&names.join("`, `"), 200));
            let wanted = Shape::of::<T>().fields_for(&names).into_iter().enumerate();
            let (roots, fields): (Vec<_>, Vec<_>) =
                wanted.filter_map(|(at, it)| Some((at, it?.to_owned()))).unzip();
            if roots.is_empty() {
                return Err(format!("{}: {advice}", none_matches::<T>()).into());
            }
            let mut leaves = stored.file_metadata().schema_descr().columns().iter();
            let kinds: Vec<_> =
                schema.fields().iter().map(|it| Kind::of(it.data_type(), &mut leaves, false)).collect();
            let row = Kind::Struct(roots.iter().map(|&root| kinds[root].clone()).collect());
            Ok((roots, (fields, row, advice)))
        })?;
        let taken: Vec<_> = fields.iter().map(String::as_str).collect();
        let partitions = Partitions::of(&batches.file, Shape::of::<T>(), &taken);
        Ok(Self { batches, fields, row, partitions, advice })
    }

    fn decode<T: Record>(&mut self, limit: usize, out: &mut Decoded<T>) -> Result<bool> {
        let Some((batch, before)) = self.batches.next(limit)? else { return Ok(false) };
        let columns = self.fields.iter().zip(batch.columns().iter().map(in_milliseconds));
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true)))?;
        let rows = serde_arrow::Deserializer::from_record_batch(&batch)?;
        for index in 0..rows.len() {
            let row = || match rows.get(index) {
                Some(row) => Ok(Converting(row, &self.row)),
                None => Err(serde::de::Error::custom("the row is missing")),
            };
            let record: Result<T, serde_arrow::Error> = self.partitions.fill(|offer| match offer.chosen {
                0 => T::deserialize(row()?),
                _ => T::deserialize(WithPartitions(row()?, offer)),
            });
            match record {
                Ok(record) => out.records.push(record),
                Err(error) => {
                    let cause = error.to_string();
                    let cause = cause.trim_start_matches("Error: ");
                    if let Some(trouble) = column_trouble(error.message().trim_start_matches(SERDE_PREFIX)) {
                        return Err(format!("{trouble}: {}", self.advice).into());
                    }
                    let values = row().and_then(serde_json::Value::deserialize);
                    let text = values.map(|values| values.to_string()).unwrap_or_default();
                    out.flaws.push(Flaw::new(before + index as u64 + 1, text.as_bytes(), cause));
                }
            }
        }
        Ok(true)
    }
}

/// Writers differ in their unit, and an `i64` would not show which it was.
fn in_milliseconds(column: &ArrayRef) -> ArrayRef {
    let (milliseconds, zone) = match column.data_type() {
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            let times = column.as_primitive::<TimestampMicrosecondType>();
            (times.unary::<_, TimestampMillisecondType>(|time| time.div_euclid(1_000)), zone)
        }
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            (column.as_primitive::<TimestampNanosecondType>().unary(|time| time.div_euclid(1_000_000)), zone)
        }
        _ => return column.clone(),
    };
    Arc::new(milliseconds.with_timezone_opt(zone.clone()))
}

impl<T: Record> Decoder<T> for ParquetDecoder {
    fn read(&mut self, limit: usize, out: &mut Decoded<T>) -> Result<bool> {
        naming(&self.batches.file.clone(), || self.decode(limit, out))
    }

    fn position(&self) -> u64 {
        self.batches.position
    }

    fn origin(&self) -> u64 {
        0
    }

    fn last_line(&self) -> u64 {
        self.batches.position
    }
}
