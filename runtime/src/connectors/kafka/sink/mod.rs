//! The sink, at least once or exactly once.

mod admission;
mod at_least_once;
mod exactly_once;
mod incidents;
pub(super) mod pending;
mod producer;
pub(super) mod protocol;
mod record;
mod topic_rules;
mod transactions;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use super::KafkaProperties;
use crate::api::Declaration;
use crate::connectors::deferred::BUFFER_BYTES;
use crate::graph::Code;
use crate::{Record, Result, Sink};
pub use record::KafkaRecord;
use writer::Writer;

/// Far below the time for which a broker keeps a group's offsets, which is a week by default.
const MARKER_RENEWAL_INTERVAL: Duration = Duration::from_secs(600);

/// Writes to Kafka. A function makes a [`KafkaRecord`] of each record, which may name its own topic and partition.
///
/// By default, records are sent at once and a checkpoint waits until Kafka has them all. A restart then repeats
/// what followed the checkpoint. Keys go to the same partitions as with Kafka's Java client.
///
/// ```
/// use riffle::connectors::kafka::{KafkaRecord, KafkaSink};
///
/// # fn job(totals: riffle::DataStream<(String, u64)>) {
/// let sink = KafkaSink::new("kafka:9092", "totals", |(shop, total): (String, u64)| {
///     Ok(KafkaRecord::new(total.to_string()).key(shop))
/// });
/// totals.sink_to(sink.exactly_once("totals")).uid("totals");
/// # }
/// ```
#[must_use]
pub struct KafkaSink<F> {
    options: Options,
    encode: Arc<F>,
}

struct Options {
    properties: KafkaProperties,
    topic: String,
    /// Is there if the sink is exactly-once.
    transactional_id_prefix: Option<String>,
    buffer_bytes: usize,
    /// How long an exactly-once subtask may go without a transaction.
    marker_renewal_interval: Duration,
}

impl<F> KafkaSink<F> {
    /// An at-least-once sink. `topic` must exist, and takes the records that name no other.
    pub fn new<T>(properties: impl Into<KafkaProperties>, topic: impl Into<String>, encode: F) -> Self
    where
        F: Fn(T) -> Result<KafkaRecord> + Send + Sync + 'static,
    {
        let (properties, topic) = (properties.into(), topic.into());
        let options = Options {
            properties,
            topic,
            transactional_id_prefix: None,
            buffer_bytes: BUFFER_BYTES,
            marker_renewal_interval: MARKER_RENEWAL_INTERVAL,
        };
        Self { options, encode: Arc::new(encode) }
    }

    /// Keeps records in the checkpoint, and writes them in one transaction when that is complete. Consumers that
    /// are `read_committed` see each record once.
    ///
    /// The sink's transactional ids, and the groups in which it notes what it has written, start with `prefix`.
    /// Jobs may share one.
    pub fn exactly_once(mut self, prefix: impl Into<String>) -> Self {
        self.options.transactional_id_prefix = Some(prefix.into());
        self
    }

    /// Sets how much an exactly-once subtask gathers before it asks for an early checkpoint: 4 MiB by default. It
    /// then reads only what stands before that checkpoint's barrier. Without `execution.checkpointing.dir`, it is at
    /// most a quarter of `riffle.checkpoint.inline-limit`.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.options.buffer_bytes = bytes.max(1);
        self
    }

    #[cfg(test)]
    pub(super) fn marker_renewal_interval(mut self, interval: Duration) -> Self {
        self.options.marker_renewal_interval = interval;
        self
    }
}

impl<T: Record, F: Fn(T) -> Result<KafkaRecord> + Send + Sync + 'static> Sink<T> for KafkaSink<F> {
    fn declare(self) -> Declaration {
        let code =
            Code::sink(move |context| Writer::<T, F>::open(&self.options, self.encode.clone(), context));
        Declaration::new("Kafka Sink", true, code)
    }
}
