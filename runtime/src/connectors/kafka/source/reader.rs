//! One subtask of the source. librdkafka fills a queue for each partition, and the queues take turns.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::housekeeping::{Housekeeping, Watch};
use super::setup::{Position, Setup, Subscription};
use super::{KafkaMessage, Options};
use crate::connectors::custom::{ConnectorIo, ReadStatus, SourceOutput, SourceReader};
use crate::connectors::kafka::KafkaProperties;
use crate::connectors::kafka::client::{Events, close_later, on_thread};
use crate::connectors::kafka::consumer::{Consumer, Offsets, Partition, to_list, with_prefetch_for};
use crate::{Counter, Error, Record, Result, RuntimeContext};

/// The most messages of one partition in a row.
const TURN: usize = 256;
/// Messages and new partitions wake the reader, so this is only how soon it notices a client that has given up.
const REST: Duration = Duration::from_secs(1);
/// Further bad records are only counted.
const LOGGED_BAD_RECORDS: u64 = 10;

pub(super) struct Reader<F> {
    decode: Arc<F>,
    /// Is there if they are skipped.
    bad_records: Option<Counter>,
    /// The next to have its turn is first.
    reading: VecDeque<Split>,
    /// The positions of the other owned partitions: finished, not found yet, or no longer subscribed to.
    resting: BTreeMap<u64, Position>,
    /// Owned partitions that have been found, and may not be read yet.
    found: Vec<Partition>,
    /// Is there if the input ends.
    ends: Option<Offsets>,
    subscription: Subscription,
    io: ConnectorIo,
    consumer: Consumer,
    /// Dropped last, so that its threads close the consumer, which can block.
    housekeeping: Housekeeping,
}

struct Split {
    id: u64,
    position: Position,
    end: i64,
    /// Since when the broker has had no more, though `end` is not reached.
    short_since: Option<Instant>,
    queue: PartitionQueue<Events>,
}

/// How a partition's turn ended.
#[derive(PartialEq)]
enum Turn {
    HasMore,
    /// More may be on its way from the broker.
    Drained,
    /// The broker had no more.
    AtEnd,
    Finished,
}

/// Finds the subtask's partitions, unless all are `listed`, and makes a consumer with queues for that many.
fn connect(
    properties: &KafkaProperties,
    subscription: &Subscription,
    listed: Option<Vec<Partition>>,
    io: &ConnectorIo,
) -> Result<(Consumer, Vec<Partition>)> {
    let mut partitions = match listed {
        Some(partitions) => partitions,
        None => {
            let scout = Consumer::new(properties)?;
            let partitions = subscription.partitions(&scout)?;
            close_later(scout);
            partitions
        }
    };
    partitions.retain(|partition| io.owns_split(partition.split_id()));
    Ok((Consumer::new(&with_prefetch_for(properties, partitions.len()))?, partitions))
}

impl<T: Record, F: Fn(&KafkaMessage<'_>) -> Result<T>> Reader<F> {
    pub fn open(
        options: &Options,
        subscription: Subscription,
        setup: Setup,
        mut resting: BTreeMap<u64, Position>,
        decode: Arc<F>,
        runtime: &mut RuntimeContext<'_>,
    ) -> Result<Self> {
        let io = runtime.io();
        let is_owned = |partition: &Partition| io.owns_split(partition.split_id());
        for (partition, start) in setup.starts.into_iter().filter(|(partition, _)| is_owned(partition)) {
            resting.entry(partition.split_id()).or_insert(Position::unread(partition, Some(start)));
        }
        let ends = setup.end.map(|_| Offsets::from_iter(setup.ends));
        let listed = ends.as_ref().map(|ends| ends.keys().cloned().collect());
        let (properties, wanted, owner) = (options.properties.clone(), subscription.clone(), io.clone());
        let connecting = on_thread(move || connect(&properties, &wanted, listed, &owner));
        let (consumer, found) = io.wait("finding Kafka's partitions", connecting)?;
        let watch = Watch {
            consumer: consumer.clone(),
            discovery: ends.is_none().then(|| (subscription.clone(), options.discovery_interval)),
            known: found.iter().cloned().collect(),
            starts: resting.values().filter_map(|it| Some((it.partition.clone(), it.offset?))).collect(),
            ends: ends.clone(),
            pending_records: runtime.gauge("pendingRecords")?,
            io: io.clone(),
        };
        let bad_records =
            options.skips_bad_records.then(|| runtime.counter("numRecordsInErrors")).transpose()?;
        let housekeeping = Housekeeping::start(watch, options.properties.get("group.id"), runtime)?;
        let reading = VecDeque::new();
        Ok(Self {
            decode,
            bad_records,
            reading,
            resting,
            found,
            ends,
            subscription,
            io,
            consumer,
            housekeeping,
        })
    }

    fn begin_found(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        let first_new = self.reading.len();
        for partition in std::mem::take(&mut self.found) {
            let id = partition.split_id();
            let end = self.ends.as_ref().and_then(|ends| ends.get(&partition)).map_or(i64::MAX, |&end| end);
            let position = self.resting.get(&id).cloned().unwrap_or(Position::unread(partition, None));
            if position.offset.unwrap_or(0) >= end {
                continue;
            }
            // Before the partition is assigned, or its first messages would go to the consumer's own queue.
            let Partition { topic, index } = &position.partition;
            let queue = self.consumer.0.split_partition_queue(topic, *index);
            let mut queue = queue.ok_or_else(|| format!("cannot open {}", position.partition))?;
            let waker = self.io.waker();
            queue.set_nonempty_callback(move || waker.wake_by_ref());
            out.mark_queued(id);
            self.resting.remove(&id);
            self.reading.push_back(Split { id, position, end, short_since: None, queue });
        }
        let starts = self.reading.range(first_new..).map(|Split { position, .. }| {
            (&position.partition, position.offset.map_or(Offset::Beginning, Offset::Offset))
        });
        Ok(self.consumer.0.incremental_assign(&to_list(starts)?)?)
    }

    fn take_turn(&self, split: &mut Split, out: &mut SourceOutput<T>) -> Result<Turn> {
        let Split { id, position, end, short_since, queue } = split;
        for _ in 0..TURN.min(out.room()) {
            let message = match queue.poll(Duration::ZERO) {
                None if short_since.is_some_and(|since| since.elapsed() > self.consumer.timeout()) => {
                    return Err(self.early_end(&position.partition, *end));
                }
                None => return Ok(Turn::Drained),
                Some(Ok(message)) => KafkaMessage::new(message),
                Some(Err(KafkaError::PartitionEOF(_))) if self.ends.is_some() => {
                    // The last offsets may hold no message, after a transaction or compaction.
                    if self.consumer.0.context().partition_end.lock().take() >= Some(*end) {
                        return Ok(Turn::Finished);
                    }
                    // A follower or a new leader may not have them all yet.
                    *short_since = Some(Instant::now());
                    continue;
                }
                Some(Err(KafkaError::PartitionEOF(_))) => return Ok(Turn::AtEnd),
                Some(Err(error)) => return Err(self.read_failure(position, &error)),
            };
            *short_since = None;
            let offset = message.offset();
            if offset >= *end {
                return Ok(Turn::Finished);
            }
            let decoded = (self.decode)(&message);
            let decoded = message.check_headers().and(decoded);
            position.has_delivered |= decoded.is_ok();
            match (decoded, message.timestamp()) {
                (Ok(record), Some(timestamp)) => out.collect_at(*id, record, timestamp),
                (Ok(record), None) => out.collect(*id, record),
                (Err(cause), _) => self.skip(&position.partition, offset, cause)?,
            }
            position.offset = Some(offset + 1);
            if offset + 1 == *end {
                return Ok(Turn::Finished);
            }
        }
        Ok(Turn::HasMore)
    }

    fn skip(&self, partition: &Partition, offset: i64, cause: Error) -> Result<()> {
        // The function may have been waiting for another system, which says nothing of the message.
        self.io.io.check()?;
        let error =
            cause.context(format_args!("cannot decode the message at offset {offset} of {partition}"));
        let Some(count) = &self.bad_records else { return Err(error) };
        count.inc();
        if count.get() <= LOGGED_BAD_RECORDS {
            tracing::warn!("Skipping a bad record: {error:#}");
        }
        Ok(())
    }

    fn read_failure(&self, Position { partition, offset, .. }: &Position, error: &KafkaError) -> Error {
        match (error.rdkafka_error_code(), offset) {
            (Some(RDKafkaErrorCode::AutoOffsetReset), Some(offset)) => self.consumer.failure(
                format_args!("read {partition}"),
                format_args!(
                    "it has no offset {offset}, so messages have been deleted before they were read, or the topic \
                     was made anew; to go on with what is there, set the property `auto.offset.reset` to `earliest`"
                ),
            ),
            _ => self.consumer.failure(format_args!("read {partition}"), error),
        }
    }

    fn early_end(&self, partition: &Partition, end: i64) -> Error {
        self.consumer.failure(
            format_args!("read {partition} up to offset {end}"),
            "it ends before that, so it has lost messages or the topic was made anew; to read up to what is there \
             now, upgrade the job to another `end`",
        )
    }

    fn finish(&mut self, split: Split, out: &mut SourceOutput<T>) -> Result<()> {
        let Split { id, position, end, .. } = split;
        self.consumer.0.incremental_unassign(&to_list([(&position.partition, Offset::Invalid)])?)?;
        self.resting.insert(id, Position { offset: Some(end), ..position });
        out.finish_split(id);
        Ok(())
    }
}

impl<T: Record, F: Fn(&KafkaMessage<'_>) -> Result<T> + 'static> SourceReader for Reader<F> {
    type Record = T;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        self.found.extend(self.housekeeping.discovered.try_iter());
        if !self.found.is_empty() {
            self.begin_found(out)?;
        }
        let mut has_more = false;
        for _ in 0..self.reading.len() {
            if out.room() == 0 {
                return Ok(ReadStatus::More);
            }
            let Some(mut split) = self.reading.pop_front() else { break };
            if out.is_paused(split.id) {
                self.reading.push_back(split);
                continue;
            }
            let room = out.room();
            let turn = self.take_turn(&mut split, out)?;
            match turn {
                Turn::Finished => {
                    self.finish(split, out)?;
                    continue;
                }
                Turn::AtEnd if split.position.has_delivered => out.add_split(split.id),
                Turn::AtEnd => out.mark_idle(split.id),
                // However slow the broker or the job is, a partition is not idle before its end.
                _ if out.room() < room => out.mark_queued(split.id),
                _ => {}
            }
            has_more |= turn != Turn::Drained;
            self.reading.push_back(split);
        }
        if let Some((_, reason)) = self.consumer.0.client().fatal_error() {
            return Err(self.consumer.failure("go on reading", reason));
        }
        Ok(match has_more {
            true => ReadStatus::More,
            false if self.ends.is_some() && self.reading.is_empty() => ReadStatus::End,
            false => ReadStatus::Wait(REST),
        })
    }

    fn positions(&self) -> Vec<(u64, Position)> {
        // Without the client's count a position is as right, but may stand before the end of a transaction, which
        // tools would show as lag.
        let progress = self.consumer.progress().unwrap_or_default();
        let reading = self.reading.iter().map(|Split { id, position, end, .. }| {
            let taken = progress.get(&position.partition).copied().flatten().map(|offset| offset.min(*end));
            (*id, Position { offset: taken.max(position.offset), ..position.clone() })
        });
        reading.chain(self.resting.clone()).collect()
    }

    fn describe_read(_: u64, Position { partition, offset, .. }: &Position, count: usize) -> Option<String> {
        Some(format!("{partition}, the {count} messages before offset {}", (*offset)?))
    }

    fn checkpoint_complete(&mut self, positions: &BTreeMap<u64, Position>) -> Result<()> {
        let subscribed = positions.values().filter(|it| self.subscription.includes(&it.partition.topic));
        self.housekeeping
            .commit(subscribed.filter_map(|it| Some((it.partition.clone(), it.offset?))).collect());
        Ok(())
    }
}
