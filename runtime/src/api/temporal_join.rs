//! Joining each record to the version of a table that was current at its time.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{DataStream, KeyedStream};
use crate::task::NO_TIMESTAMP;
use crate::{
    Counter, KeyedCoProcessFunction, KeyedContext, MapState, OutputTag, Record, Result, Timer, Timestamp,
};

const NO_TIME: &str =
    "a record without a timestamp reached a temporal join; call `assign_timestamps_and_watermarks` before it";

type Test<V> = Arc<dyn Fn(&V) -> bool + Send + Sync>;

/// A stream, and the versions of a table by the same key: Flink's `FOR SYSTEM_TIME AS OF` in event time.
///
/// A version holds from its timestamp until the key's next. One without a timestamp has always held. A record waits until
/// the watermark of both streams has reached it, so the result does not depend on which comes first. A table that seldom
/// changes needs [`with_idleness`](crate::WatermarkStrategy::with_idleness), or an end.
///
/// Of the versions behind the watermark, only each key's latest is kept. A record behind the watermark is joined if that one is
/// not too new for it. Otherwise it is late: it is dropped and counted in `numLateRecordsDropped`, unless it has a side output.
///
/// ```
/// use riffle::DataStream;
///
/// /// Amounts and rates, each with their currency.
/// fn in_euros(amounts: &DataStream<(String, f64)>, rates: &DataStream<(String, f64)>) -> DataStream<Option<f64>> {
///     amounts
///         .key_by_ref(|(currency, _)| currency)
///         .temporal_join(&rates.key_by_ref(|(currency, _)| currency))
///         .apply(|(_, amount), rate| rate.map(|(_, rate)| amount * rate))
///         .uid("euros")
/// }
/// ```
#[must_use]
#[derive(Clone)]
pub struct TemporalJoin<K, T, V> {
    records: KeyedStream<K, T>,
    versions: KeyedStream<K, V>,
    is_deletion: Test<V>,
    late_output: Option<OutputTag<T>>,
}

impl<K: Record + Eq, T: Record> KeyedStream<K, T> {
    /// Pairs each record with the latest of `versions` that has its key and no later timestamp.
    pub fn temporal_join<V: Record>(&self, versions: &KeyedStream<K, V>) -> TemporalJoin<K, T, V> {
        let (records, versions) = (self.clone(), versions.clone());
        TemporalJoin { records, versions, is_deletion: Arc::new(|_| false), late_output: None }
    }
}

impl<K: Record + Eq, T: Record, V: Record> TemporalJoin<K, T, V> {
    /// Takes the versions for which `is_deletion` is true as the end of their key's row.
    pub fn deleting_if(self, is_deletion: impl Fn(&V) -> bool + Send + Sync + 'static) -> Self {
        Self { is_deletion: Arc::new(is_deletion), ..self }
    }

    /// Sends the late records to a side output.
    pub fn side_output_late_data(self, tag: &OutputTag<T>) -> Self {
        Self { late_output: Some(*tag), ..self }
    }

    /// Emits a result for each record, with its timestamp. The version is `None` if the table had no such row then.
    pub fn apply<Out: Record>(
        &self,
        join: impl FnMut(T, Option<&V>) -> Out + Clone + Send + Sync + 'static,
    ) -> DataStream<Out> {
        let (is_deletion, late_output) = (self.is_deletion.clone(), self.late_output);
        self.records.connect(&self.versions).process_as("Temporal Join", move |runtime| {
            Ok(Joiner {
                join: join.clone(),
                is_deletion: is_deletion.clone(),
                late_output,
                waiting: runtime.map_state("waiting")?,
                versions: runtime.map_state("versions")?,
                dropped: runtime.counter("numLateRecordsDropped")?,
                key: std::marker::PhantomData,
            })
        })
    }
}

struct Joiner<K, T, V, F> {
    join: F,
    is_deletion: Test<V>,
    late_output: Option<OutputTag<T>>,
    /// In the order in which they came.
    waiting: MapState<Timestamp, Vec<T>>,
    /// A deletion is none.
    versions: MapState<Reverse<Timestamp>, Option<V>>,
    dropped: Counter,
    key: std::marker::PhantomData<K>,
}

impl<K, T, V: Record, F> Joiner<K, T, V, F> {
    /// With the time since which it has held.
    fn version_at<Out>(
        &self,
        time: Timestamp,
        ctx: &KeyedContext<'_, K, Out>,
    ) -> Option<(Timestamp, Option<V>)> {
        let mut found = None;
        self.versions.scan(ctx, &Reverse(time), |since, version| {
            found = Some((since.0, version.clone()));
            false
        });
        found
    }
}

impl<K: Record + Eq, T: Record, V: Record, Out: Record, F> KeyedCoProcessFunction for Joiner<K, T, V, F>
where
    F: FnMut(T, Option<&V>) -> Out + 'static,
{
    type Key = K;
    type In1 = T;
    type In2 = V;
    type Out = Out;

    fn process1(&mut self, record: T, ctx: &mut KeyedContext<'_, K, Out>) -> Result<()> {
        let time = ctx.timestamp().ok_or(NO_TIME)?;
        if time > ctx.current_watermark() {
            self.waiting.modify(ctx, time, |records| records.get_or_insert_default().push(record));
            ctx.register_event_time_timer(time);
            return Ok(());
        }
        match (self.version_at(time, ctx), &self.late_output) {
            (Some((_, version)), _) => ctx.collect((self.join)(record, version.as_ref()))?,
            (None, Some(tag)) => ctx.output(tag, record)?,
            (None, None) => self.dropped.inc(),
        }
        Ok(())
    }

    fn process2(&mut self, version: V, ctx: &mut KeyedContext<'_, K, Out>) -> Result<()> {
        let time = ctx.timestamp().unwrap_or(NO_TIMESTAMP + 1);
        self.versions.put(ctx, Reverse(time), Some(version).filter(|it| !(self.is_deletion)(it)));
        ctx.register_event_time_timer(time);
        Ok(())
    }

    fn on_timer(&mut self, Timer { timestamp, .. }: Timer, ctx: &mut KeyedContext<'_, K, Out>) -> Result<()> {
        let (since, version) = self.version_at(timestamp, ctx).unwrap_or((timestamp, None));
        for record in self.waiting.remove(ctx, &timestamp).unwrap_or_default() {
            ctx.collect((self.join)(record, version.as_ref()))?;
        }
        self.versions.remove_run(ctx, &Reverse(since.saturating_sub(version.is_some().into())), |_| true);
        Ok(())
    }
}
