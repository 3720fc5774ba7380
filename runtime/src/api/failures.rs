//! `try_map` and its kin, where an error sends the record to a side output.

use serde::{Deserialize, Serialize};

use super::DataStream;
use crate::operators::Stateless;
use crate::task::{Batch, Collector};
use crate::{ErrorKind, OutputTag, Record, Result};

/// Flink's name for it.
const COUNTER: &str = "numRecordsInErrors";

/// A record for which a function returned an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FailedRecord<T> {
    /// As the function was given it.
    pub record: T,
    /// The error, with its causes.
    pub error: String,
}

/// A stream whose next function may fail for a record. See [`DataStream::side_output_failures`].
#[must_use]
pub struct FallibleStream<T> {
    input: DataStream<T>,
    tag: OutputTag<FailedRecord<T>>,
}

impl<T: Record> DataStream<T> {
    /// Makes an error of the `try_map`, `try_filter` or `try_flat_map` that follows send its record to a
    /// [side output](Self::side_output), and count in `numRecordsInErrors`. A panic or a
    /// [fatal](crate::Error::fatal) error still fails the task. Each record is cloned, in case it fails.
    ///
    /// ```
    /// use riffle::{DataStream, FailedRecord, OutputTag};
    ///
    /// const UNPARSED: OutputTag<FailedRecord<String>> = OutputTag::new("unparsed");
    ///
    /// fn job(lines: &DataStream<String>) {
    ///     let numbers = lines.side_output_failures(&UNPARSED).try_map(|line| Ok(line.parse::<u64>()?));
    ///     numbers.side_output(&UNPARSED).map(|failed| format!("{}: {}", failed.record, failed.error)).print();
    /// }
    /// ```
    pub fn side_output_failures(&self, tag: &OutputTag<FailedRecord<T>>) -> FallibleStream<T> {
        FallibleStream { input: self.clone(), tag: *tag }
    }
}

impl<T: Record> FallibleStream<T> {
    /// As [`DataStream::try_map`].
    pub fn try_map<U: Record>(
        self,
        mut map: impl FnMut(T) -> Result<U> + Clone + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.apply("Map", move |record| map(record).map(Some))
    }

    /// As [`DataStream::try_filter`].
    pub fn try_filter(
        self,
        mut keep: impl FnMut(&T) -> Result<bool> + Clone + Send + Sync + 'static,
    ) -> DataStream<T> {
        self.apply("Filter", move |record| Ok(keep(&record)?.then_some(record)))
    }

    /// As [`DataStream::try_flat_map`].
    pub fn try_flat_map<I: IntoIterator<Item: Record>>(
        self,
        map: impl FnMut(T) -> Result<I> + Clone + Send + Sync + 'static,
    ) -> DataStream<I::Item> {
        self.apply("Flat Map", map)
    }

    fn apply<I: IntoIterator<Item: Record>>(
        self,
        kind: &'static str,
        map: impl FnMut(T) -> Result<I> + Clone + Send + Sync + 'static,
    ) -> DataStream<I::Item> {
        let tag = self.tag.name;
        self.input.transform(kind, false, move |context| {
            let (mut map, failures) = (map.clone(), context.counter(COUNTER)?);
            Ok(Stateless::new(move |batch: &mut Batch<T>, out: &mut Collector<I::Item>| {
                out.for_each(batch, |record, out| match map(record.clone()) {
                    Ok(results) => results.into_iter().try_for_each(|result| out.collect(result)),
                    Err(error) if error.kind() == ErrorKind::Fatal => Err(error),
                    Err(error) => {
                        // A wait that a cancel has ended says nothing of the record.
                        out.check()?;
                        failures.inc();
                        out.side_output(tag, FailedRecord { record, error: format!("{error:#}") })
                    }
                })
            }))
        })
    }
}
