//! The transformations without state.

use super::DataStream;
use crate::operators::{Context, RuntimeContext, Stateless};
use crate::task::{Batch, Collector};
use crate::{Record, Result};

impl<T: Record> DataStream<T> {
    /// Turns each record into another.
    pub fn map<U: Record>(&self, map: impl FnMut(T) -> U + Clone + Send + Sync + 'static) -> DataStream<U> {
        self.stateless("Map", self::map(map))
    }

    /// Keeps the records for which `keep` is true.
    pub fn filter(&self, mut keep: impl FnMut(&T) -> bool + Clone + Send + Sync + 'static) -> Self {
        self.stateless("Filter", move |records, out| {
            out.filter(records, &mut keep);
            Ok(())
        })
    }

    /// Turns each record into any number of others: a `Vec`, an `Option` or any iterator.
    ///
    /// ```
    /// # fn job(lines: riffle::DataStream<String>) {
    /// let words = lines.flat_map(|line| line.split(' ').map(String::from).collect::<Vec<_>>());
    /// let numbers = words.flat_map(|word| word.parse::<u64>().ok());
    /// # }
    /// ```
    pub fn flat_map<I>(&self, map: impl FnMut(T) -> I + Clone + Send + Sync + 'static) -> DataStream<I::Item>
    where
        I: IntoIterator<Item: Record>,
    {
        self.stateless("Flat Map", flat_map(map))
    }

    /// As [`map`](Self::map), but an error fails the task, and its region restarts. To set the record aside instead,
    /// see [`side_output_failures`](Self::side_output_failures).
    pub fn try_map<U: Record>(
        &self,
        mut map: impl FnMut(T) -> Result<U> + Clone + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.stateless("Map", move |records, out| {
            out.for_each(records, |record, out| out.collect(map(record)?))
        })
    }

    /// As [`filter`](Self::filter), but an error fails the task, and its region restarts.
    pub fn try_filter(
        &self,
        mut keep: impl FnMut(&T) -> Result<bool> + Clone + Send + Sync + 'static,
    ) -> Self {
        self.stateless("Filter", move |records, out| {
            out.for_each(records, |record, out| if keep(&record)? { out.collect(record) } else { Ok(()) })
        })
    }

    /// As [`flat_map`](Self::flat_map), but an error fails the task, and its region restarts.
    pub fn try_flat_map<I>(
        &self,
        mut map: impl FnMut(T) -> Result<I> + Clone + Send + Sync + 'static,
    ) -> DataStream<I::Item>
    where
        I: IntoIterator<Item: Record>,
    {
        self.stateless("Flat Map", move |records, out| {
            out.for_each(records, |record, out| map(record)?.into_iter().try_for_each(|it| out.collect(it)))
        })
    }

    /// As `process`, for a function without state. It takes the records' timestamps off.
    #[doc(hidden)]
    pub fn process_without_state<U: Record, F: FnMut(T, &mut Context<'_, U>) -> Result<()> + 'static>(
        &self,
        open: impl Fn(&mut RuntimeContext<'_>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.transform("Calc", false, move |operator| {
            let mut each = open(&mut RuntimeContext::new(operator))?;
            Ok(Stateless::new(move |batch: &mut Batch<T>, out: &mut Collector<U>| {
                batch.timestamps.clear();
                out.for_each(batch, |record, out| each(record, &mut Context { out }))
            }))
        })
    }

    fn stateless<U: Record>(
        &self,
        kind: &'static str,
        each_batch: impl FnMut(&mut Batch<T>, &mut Collector<U>) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> DataStream<U> {
        self.transform(kind, false, move |_| Ok(Stateless::new(each_batch.clone())))
    }
}

/// Makes a function of records one of batches.
pub(super) fn map<T: Record, U: Record>(
    mut map: impl FnMut(T) -> U + Clone + Send + Sync + 'static,
) -> impl FnMut(&mut Batch<T>, &mut Collector<U>) -> Result<()> + Clone + Send + Sync + 'static {
    move |records, out| out.map(records, &mut map)
}

pub(super) fn flat_map<T: Record, I: IntoIterator<Item: Record>>(
    mut map: impl FnMut(T) -> I + Clone + Send + Sync + 'static,
) -> impl FnMut(&mut Batch<T>, &mut Collector<I::Item>) -> Result<()> + Clone + Send + Sync + 'static {
    move |records, out| {
        out.for_each(records, |record, out| map(record).into_iter().try_for_each(|it| out.collect(it)))
    }
}
