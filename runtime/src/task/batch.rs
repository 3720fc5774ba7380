//! A batch of records, and its bytes between processes.

use std::any::type_name;
use std::vec::Drain;

use bytes::Bytes;

use super::time::Mark;
use super::{Attention, NO_TIMESTAMP, Timestamp};
use crate::encoding::{Run, WireEncoder, misread};
use crate::network::MAX_PAYLOAD_BYTES;
use crate::state::ShortHash;
use crate::{Record, Result};

/// A batch is full at this many records, or this many marks.
pub(crate) const BATCH_RECORDS: usize = 1024;
/// Or at about this many bytes, if it is read from a stored edge. A chain's batches are smaller.
pub(super) const BATCH_BYTES: usize = 1 << 20;
/// An encoded batch is cut after the record that takes it past this size.
const PAYLOAD_BYTES: usize = 128 << 10;
/// The numbers of records and of marks, whether there are hashes and timestamps, which follow the records, and whether
/// the records are a mixed [`Run`].
const HEADER_BYTES: usize = 11;
/// The position, the kind and the value. Marks come last.
const MARK_BYTES: usize = 13;

/// Records, with what the engine knows about each in a column of its own.
pub(crate) struct Batch<T> {
    pub records: Vec<T>,
    /// The hashes of the records' keys if they came over a keyed edge, and otherwise empty.
    pub hashes: Vec<ShortHash>,
    /// The records' timestamps, or empty if none has one.
    pub timestamps: Vec<Timestamp>,
    /// Only in a channel: each mark with the number of records before it. So watermarks do not shorten batches.
    pub(super) marks: Vec<(usize, Mark)>,
    /// About the size of a record in memory. Only a [`Collector`](super::Collector) sets it.
    pub(super) record_bytes: usize,
    /// The last records, if the operator was interrupted before it got to them. Their hashes and timestamps are the
    /// last of those columns.
    pub(super) rest: Vec<T>,
    /// Where a loop over it was when that failed.
    pub(super) progress: Progress,
}

/// It is written before a loop or when that is left, so it costs the loop nothing.
#[derive(Clone, Copy, Default)]
pub(super) enum Progress {
    #[default]
    OutsideLoop,
    /// This many records were taken, the last of which is to blame.
    Took(usize),
    /// Each record before the culprit has added one to the operator's output, which had this many.
    OutputFrom(usize),
}

impl Progress {
    /// The index of the record at which it failed. `output` is the length of the operator's output.
    pub fn culprit(self, output: usize) -> Option<usize> {
        match self {
            Self::OutsideLoop => None,
            Self::Took(count) => count.checked_sub(1),
            Self::OutputFrom(start) => output.checked_sub(start),
        }
    }

    /// For a loop that counts its records. The count is kept if the loop is left by an error or a panic.
    #[inline]
    pub fn counter(&mut self) -> Counted<'_> {
        Counted { taken: 0, progress: self }
    }
}

pub(super) struct Counted<'a> {
    pub taken: usize,
    progress: &'a mut Progress,
}

impl Counted<'_> {
    #[inline]
    pub fn finish(mut self) {
        self.taken = 0;
    }
}

impl Drop for Counted<'_> {
    #[inline]
    fn drop(&mut self) {
        *self.progress = Progress::Took(self.taken);
    }
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        let (records, hashes, timestamps, marks, rest) = Default::default();
        Self { records, hashes, timestamps, marks, record_bytes: 0, rest, progress: Progress::OutsideLoop }
    }
}

impl<T> Batch<T> {
    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.records.clear();
        self.hashes.clear();
        self.timestamps.clear();
        self.marks.clear();
        self.rest.clear();
        self.progress = Progress::OutsideLoop;
    }

    /// Moves all of `other` into this batch, which is empty. Both keep their memory.
    pub(super) fn take_from(&mut self, other: &mut Self) {
        self.records.append(&mut other.records);
        self.hashes.append(&mut other.hashes);
        self.timestamps.append(&mut other.timestamps);
        self.marks.append(&mut other.marks);
    }

    /// Takes the records one by one until `attention` is raised, and leaves the others as the rest. It also gives
    /// the timestamps.
    #[inline]
    pub(super) fn take_until(&mut self, attention: Attention) -> (impl Iterator<Item = T>, &[Timestamp]) {
        let Self { records, rest, progress, timestamps, .. } = self;
        (Taken { count: records.len(), records: records.drain(..), rest, progress, attention }, timestamps)
    }

    /// What an interrupted operator has left, as a batch of its own.
    pub(super) fn take_rest(&mut self) -> Option<Self> {
        fn last<V>(column: &mut Vec<V>, count: usize) -> Vec<V> {
            column.split_off(column.len().saturating_sub(count))
        }
        let count = Some(self.rest.len()).filter(|&count| count > 0)?;
        Some(Self {
            records: std::mem::take(&mut self.rest),
            hashes: last(&mut self.hashes, count),
            timestamps: last(&mut self.timestamps, count),
            record_bytes: self.record_bytes,
            ..Self::default()
        })
    }

    /// Takes off the first `count` records.
    pub(super) fn take_first(&mut self, count: usize) -> Self {
        fn first<V>(column: &mut Vec<V>, count: usize) -> Vec<V> {
            column.drain(..count.min(column.len())).collect()
        }
        Self {
            records: first(&mut self.records, count),
            hashes: first(&mut self.hashes, count),
            timestamps: first(&mut self.timestamps, count),
            record_bytes: self.record_bytes,
            ..Self::default()
        }
    }

    /// Takes every record with its timestamp, or with [`NO_TIMESTAMP`]. A loop that may be slow takes
    /// [`Collector::records_of`](super::Collector::records_of) instead.
    #[inline]
    pub fn drain_timed(&mut self) -> impl Iterator<Item = (T, Timestamp)> {
        self.pad_timestamps();
        self.records.drain(..).zip(self.timestamps.drain(..))
    }

    #[inline]
    pub(super) fn pad_timestamps(&mut self) {
        if self.timestamps.len() < self.records.len() {
            self.timestamps.resize(self.records.len(), NO_TIMESTAMP);
        }
    }
}

struct Taken<'a, T> {
    /// How many there were, or 0 once the loop has come to its end.
    count: usize,
    records: Drain<'a, T>,
    rest: &'a mut Vec<T>,
    progress: &'a mut Progress,
    attention: Attention,
}

impl<T> Iterator for Taken<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let next = if self.attention.is_raised() { None } else { self.records.next() };
        if next.is_none() {
            self.count = 0;
        }
        next
    }
}

impl<T> Drop for Taken<'_, T> {
    #[inline]
    fn drop(&mut self) {
        *self.progress = Progress::Took(self.count.saturating_sub(self.records.len()));
        self.rest.extend(&mut self.records);
    }
}

impl<T: Record> Batch<T> {
    /// Encodes the batch as one payload or, if its records are large, as several. Each goes to `send`, with the
    /// number of its records.
    pub(super) fn encode(
        &self,
        encoder: &mut WireEncoder<T>,
        scratch: &mut Vec<u8>,
        mut send: impl FnMut(Bytes, usize),
    ) -> Result<()> {
        let (mut next, mut marks) = (0, &self.marks[..]);
        while next < self.records.len() || !marks.is_empty() {
            let first = next;
            scratch.clear();
            scratch.extend([0; HEADER_BYTES]);
            let run = encoder.write_run(&self.records[first..], PAYLOAD_BYTES, scratch)?;
            next += run.count;
            let flags = [!self.hashes.is_empty(), !self.timestamps.is_empty(), run.is_mixed];
            scratch[8..HEADER_BYTES].copy_from_slice(&flags.map(u8::from));
            let hashes = self.hashes.get(first..next).unwrap_or_default();
            scratch.extend(hashes.iter().flat_map(|hash| hash.0.to_le_bytes()));
            let timestamps = self.timestamps.get(first..next).unwrap_or_default();
            scratch.extend(timestamps.iter().flat_map(|timestamp| timestamp.to_le_bytes()));
            let included;
            (included, marks) = marks.split_at(marks.partition_point(|&(position, _)| position <= next));
            included.iter().for_each(|&(position, mark)| write_mark(position - first, mark, scratch));
            if scratch.len() > MAX_PAYLOAD_BYTES {
                let (name, limit) = (type_name::<T>(), MAX_PAYLOAD_BYTES >> 20);
                return Err(
                    format!("a record of type `{name}` is too large: the limit is {limit} MiB").into()
                );
            }
            scratch[..4].copy_from_slice(&((next - first) as u32).to_le_bytes());
            scratch[4..8].copy_from_slice(&(included.len() as u32).to_le_bytes());
            send(Bytes::copy_from_slice(scratch), next - first);
        }
        Ok(())
    }

    /// Fills an empty batch from one payload.
    pub(super) fn decode(&mut self, payload: &[u8]) -> Result<()> {
        let too_short = || misread::<T>("the batch ends too soon");
        let (&[a, b, c, d, marks @ .., keyed, timed, mixed], mut rest) =
            payload.split_first_chunk::<HEADER_BYTES>().ok_or_else(too_short)?;
        let count = u32::from_le_bytes([a, b, c, d]) as usize;
        let marks = take_last(&mut rest, u32::from_le_bytes(marks) as usize).ok_or_else(too_short)?;
        self.marks.extend(marks.iter().map(read_mark));
        let timestamps = take_last(&mut rest, count * usize::from(timed)).ok_or_else(too_short)?;
        self.timestamps.extend(timestamps.iter().copied().map(i64::from_le_bytes));
        let hashes = take_last(&mut rest, count * usize::from(keyed)).ok_or_else(too_short)?;
        self.hashes.extend(hashes.iter().map(|&bytes| ShortHash(u32::from_le_bytes(bytes))));
        Run { count, is_mixed: mixed != 0 }.read(rest, &mut self.records)
    }
}

/// Takes `count` items of `N` bytes off the end.
fn take_last<'a, const N: usize>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [[u8; N]]> {
    let start = bytes.len().checked_sub(count.checked_mul(N)?)?;
    Some(bytes.split_off(start..)?.as_chunks().0)
}

fn write_mark(position: usize, mark: Mark, out: &mut Vec<u8>) {
    let (kind, value) = match mark {
        Mark::Watermark(watermark) => (0, watermark),
        Mark::Idle(idle) => (1, i64::from(idle)),
    };
    out.extend((position as u32).to_le_bytes());
    out.push(kind);
    out.extend(value.to_le_bytes());
}

fn read_mark(&[a, b, c, d, kind, value @ ..]: &[u8; MARK_BYTES]) -> (usize, Mark) {
    let value = i64::from_le_bytes(value);
    let mark = if kind == 0 { Mark::Watermark(value) } else { Mark::Idle(value != 0) };
    (u32::from_le_bytes([a, b, c, d]) as usize, mark)
}

#[cfg(test)]
mod tests {
    use riffle_protocol::config::Severity;

    use super::*;

    #[test]
    fn marks_and_timestamps_keep_their_places_when_a_batch_is_cut() {
        let batch = Batch {
            records: vec!["x".repeat(PAYLOAD_BYTES / 2); 5],
            hashes: [1, 2, 3, 4, 5].map(ShortHash).into(),
            timestamps: vec![-1, NO_TIMESTAMP, 3, 4, 5],
            marks: vec![
                (0, Mark::Idle(false)),
                (2, Mark::Watermark(-7)),
                (3, Mark::Watermark(2)),
                (5, Mark::Idle(true)),
            ],
            ..Batch::default()
        };
        let (mut joined, mut payloads) = (Batch::<String>::default(), 0);
        let receive = |payload: Bytes, count| {
            let mut part = Batch::default();
            part.decode(&payload).unwrap();
            assert_eq!(part.records.len(), count);
            joined.marks.extend(part.marks.iter().map(|&(at, mark)| (at + joined.records.len(), mark)));
            joined.records.extend(part.records);
            joined.hashes.extend(part.hashes);
            joined.timestamps.extend(part.timestamps);
            payloads += 1;
        };
        batch.encode(&mut WireEncoder::new(Severity::Fail), &mut Vec::new(), receive).unwrap();
        assert_eq!(payloads, 3);
        assert!(joined.records == batch.records);
        assert_eq!(
            (joined.hashes, joined.timestamps, joined.marks),
            (batch.hashes, batch.timestamps, batch.marks)
        );
    }
}
