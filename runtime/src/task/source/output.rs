//! What one read of a source yields: records, and news of the splits that they come from.

use std::time::Duration;

use crate::task::record_size::RecordSize;
use crate::task::{Batch, Collector, NO_TIMESTAMP, Timestamp, Watermarker};
use crate::{Record, Result};

/// What follows a [`read`](crate::connectors::custom::SourceReader::read).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ReadStatus {
    /// Read again at once.
    More,
    /// Read again after this time, or when the [waker](crate::connectors::custom::ConnectorIo::waker) is used.
    Wait(Duration),
    /// The subtask has read all that it ever will.
    End,
}

/// Takes a source's records, and learns which splits hold its watermark back.
///
/// The watermark is the lowest of the splits that are neither idle nor finished. A subtask without such a split is
/// idle.
pub struct SourceOutput<T> {
    /// Its timestamps end with the last record that has one.
    batch: Batch<T>,
    /// The records between two events.
    piece: Batch<T>,
    events: Vec<SplitEvent>,
    sides: Vec<SideRecord<T>>,
    /// Sorted.
    pub(super) paused: Vec<u64>,
    /// The splits of the last read that had records, with their numbers of records.
    pub(super) last_splits: Vec<(u64, usize)>,
    limit: usize,
    size: RecordSize,
    /// The split of the last event, if that is [`News::Records`].
    current: Option<u64>,
}

type SideRecord<T> = Box<dyn FnOnce(&mut Collector<T>) -> Result<()>>;

/// Something that happened to a split just before the record at `index`.
struct SplitEvent {
    index: usize,
    split: u64,
    news: News,
}

#[derive(Clone, Copy, PartialEq)]
enum News {
    Added,
    /// The records up to the next event are the split's.
    Records,
    Idle,
    Queued,
    Finished,
}

impl<T: Record> SourceOutput<T> {
    pub(super) fn new() -> Self {
        let (batch, piece, events, sides, paused, last_splits) = Default::default();
        Self {
            batch,
            piece,
            events,
            sides,
            paused,
            last_splits,
            limit: 0,
            size: RecordSize::of::<T>(),
            current: None,
        }
    }

    /// Begins a read of up to `limit` records, or fewer if they are large.
    pub(super) fn begin(&mut self, limit: usize) {
        self.limit = limit.min(self.size.batch_records());
    }

    /// How many more records this read should emit. Any beyond that are passed on too.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.len())
    }

    /// Whether a split is too far ahead of its [alignment group](crate::WatermarkStrategy::with_watermark_alignment),
    /// and should be left out of this read. A reader that does not ask is paused only when all its splits are.
    pub fn is_paused(&self, split: u64) -> bool {
        self.paused.binary_search(&split).is_ok()
    }

    /// Emits a record of `split`.
    #[inline]
    pub fn collect(&mut self, split: u64, record: T) {
        self.turn_to(split);
        self.batch.records.push(record);
        if self.size.observe(&self.batch.records) {
            self.begin(self.limit);
        }
    }

    #[inline]
    pub(crate) fn collect_all(&mut self, split: u64, records: impl Iterator<Item = T>) {
        self.turn_to(split);
        self.batch.records.extend(records);
    }

    /// Leaves `records` empty.
    pub(crate) fn append(&mut self, split: u64, records: &mut Vec<T>) {
        self.turn_to(split);
        if self.batch.records.is_empty() {
            std::mem::swap(&mut self.batch.records, records);
        } else {
            self.batch.records.append(records);
        }
    }

    /// Emits a record with a timestamp, in milliseconds since 1970.
    #[inline]
    pub fn collect_at(&mut self, split: u64, record: T, timestamp: Timestamp) {
        self.batch.pad_timestamps();
        self.batch.timestamps.push(timestamp);
        self.collect(split, record);
    }

    /// Makes a split hold the watermark back before its first record. Any other call that names it adds it too.
    pub fn add_split(&mut self, split: u64) {
        self.note(split, News::Added);
    }

    /// Says that a split, such as an empty one, holds nothing back until its next record.
    pub fn mark_idle(&mut self, split: u64) {
        self.note(split, News::Idle);
    }

    /// Says that a split has records which wait for their turn. It does not time out as idle until the next, or
    /// until it is [added](Self::add_split) again.
    pub fn mark_queued(&mut self, split: u64) {
        self.note(split, News::Queued);
    }

    /// Says that a split has no more records.
    pub fn finish_split(&mut self, split: u64) {
        self.note(split, News::Finished);
    }

    pub(crate) fn side_output<S: Record>(&mut self, tag: &'static str, record: S) {
        self.sides.push(Box::new(move |out| out.side_output(tag, record)));
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.batch.records.len()
    }

    #[inline]
    fn turn_to(&mut self, split: u64) {
        if self.current != Some(split) {
            self.note(split, News::Records);
        }
    }

    fn note(&mut self, split: u64, news: News) {
        self.current = (news == News::Records).then_some(split);
        self.events.push(SplitEvent { index: self.len(), split, news });
    }

    /// Passes on all that a read yielded.
    pub(super) fn emit(&mut self, watermarker: &mut Watermarker<T>, out: &mut Collector<T>) -> Result<()> {
        self.current = None;
        self.note_splits();
        self.size.end_batch(&self.batch.records);
        if !self.batch.timestamps.is_empty() {
            self.batch.pad_timestamps();
        }
        out.set_timestamp(NO_TIMESTAMP);
        self.sides.drain(..).try_for_each(|emit| emit(out))?;
        match self.events[..] {
            [SplitEvent { split, news: News::Records, .. }] => {
                watermarker.accept(split, &mut self.batch, out)?
            }
            [] => {}
            _ => self.emit_pieces(watermarker, out)?,
        }
        self.events.clear();
        out.pass_on()
    }

    fn note_splits(&mut self) {
        if !self.batch.records.is_empty() {
            let ends = self.events.iter().skip(1).map(|event| event.index).chain([self.len()]);
            let counts = self.events.iter().zip(ends).map(|(event, end)| (event.split, end - event.index));
            self.last_splits.clear();
            self.last_splits.extend(counts.filter(|(_, count)| *count > 0));
        }
    }

    fn emit_pieces(&mut self, watermarker: &mut Watermarker<T>, out: &mut Collector<T>) -> Result<()> {
        // First, so that no watermark passes a split that the same read brings.
        let brings = |event: &&SplitEvent| !matches!(event.news, News::Idle | News::Finished);
        self.events.iter().filter(brings).for_each(|event| watermarker.add_split(event.split));
        let ends = self.events.iter().skip(1).map(|event| event.index).chain([self.batch.records.len()]);
        let (mut records, mut timestamps) = (self.batch.records.drain(..), self.batch.timestamps.drain(..));
        for (&SplitEvent { index, split, news }, end) in self.events.iter().zip(ends) {
            match news {
                News::Added => watermarker.unqueue(split),
                News::Records => {
                    self.piece.records.extend(records.by_ref().take(end - index));
                    self.piece.timestamps.extend(timestamps.by_ref().take(end - index));
                    watermarker.accept(split, &mut self.piece, out)?;
                }
                News::Idle => watermarker.mark_idle(split),
                News::Queued => watermarker.mark_queued(split),
                News::Finished => watermarker.remove_split(split),
            }
        }
        watermarker.splits_changed(out)
    }
}
