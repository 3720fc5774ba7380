//! The source of consecutive numbers.
//!
//! There is a split for each key group, since their number never changes. Split `k` of `n` has the numbers that
//! leave `k` when divided by `n`, so a split means the same whatever the range.

use std::num::NonZeroU64;
use std::ops::Range;

use bytes::Bytes;

use crate::api::Declaration;
use crate::graph::Code;
use crate::task::{
    Checkpoint, EngineReader, EngineSource, LastRead, OperatorContext, ReadStatus, SourceOutput,
};
use crate::{Gauge, Result, Source, WatermarkStrategy};

const STATE: &str = "next-numbers";
/// A subtask emits its numbers in order, so one watermark serves all its splits.
const ALL_SPLITS: u64 = 0;

/// Emits each number of a range once. The subtasks share the numbers, and each emits its own in order.
///
/// ```
/// # use std::num::NonZeroU64;
/// # use riffle::connectors::SequenceSource;
/// # fn job(env: &riffle::StreamEnv) {
/// env.add_source(SequenceSource::new(0..1_000_000));
/// env.add_source(SequenceSource::new(0..u64::MAX).rate(NonZeroU64::new(100)));
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct SequenceSource {
    numbers: Range<u64>,
    rate: Option<NonZeroU64>,
}

impl SequenceSource {
    /// A source of `numbers`, as fast as the job takes them.
    pub fn new(numbers: Range<u64>) -> Self {
        Self { numbers, rate: None }
    }

    /// Limits the numbers each second, over all subtasks. `None` is no limit.
    #[must_use]
    pub fn rate(self, per_second: impl Into<Option<NonZeroU64>>) -> Self {
        Self { rate: per_second.into(), ..self }
    }
}

impl Source for SequenceSource {
    type Record = u64;

    fn declare(self, watermarks: WatermarkStrategy<u64>) -> Declaration {
        Declaration::new("Sequence", true, Code::source(self, watermarks))
    }
}

impl EngineSource for SequenceSource {
    type Record = u64;
    type Reader = SequenceReader;

    fn open(&self, _: Option<&Bytes>, context: &mut OperatorContext) -> Result<SequenceReader> {
        let (subtask, start) = (context.subtask, self.numbers.start);
        let stride = u64::from(subtask.max_parallelism);
        let stored = context.restored.take_splits::<u64>(STATE)?;
        let splits: Vec<_> = (0..stride)
            .filter(|&id| subtask.owns_split(id))
            .map(|id| {
                let first = start.saturating_add((id + stride - start % stride) % stride);
                Split { id, next: stored.get(&id).map_or(first, |&next| next.max(first)) }
            })
            .collect();
        let end = self.numbers.end;
        // A range that stands for an endless one has no lag.
        let pending = (end < u64::MAX).then(|| context.gauge("pendingRecords")).transpose()?;
        let left = splits.iter().map(|split| end.saturating_sub(split.next).div_ceil(stride)).sum();
        Ok(SequenceReader { splits, round: 0..0, first_round: Vec::new(), stride, end, left, pending })
    }

    fn rate(&self) -> Option<NonZeroU64> {
        self.rate
    }

    fn is_bounded(&self) -> Option<bool> {
        Some(self.numbers.end < u64::MAX)
    }
}

struct Split {
    id: u64,
    next: u64,
}

pub(crate) struct SequenceReader {
    splits: Vec<Split>,
    /// The splits that still have to give a number in this round.
    round: Range<usize>,
    /// The splits' next numbers side by side, so that they are added to in vectors.
    first_round: Vec<u64>,
    stride: u64,
    end: u64,
    left: u64,
    pending: Option<Gauge>,
}

impl SequenceReader {
    /// Says whether any number is left. After a rescaling some splits are ahead, and sit out until the rest catch up.
    fn fill_round(&mut self) -> bool {
        if self.round.is_empty() {
            self.splits.sort_by_key(|split| split.next);
            self.begin_round();
        }
        !self.round.is_empty()
    }

    /// The splits must be in order.
    fn begin_round(&mut self) {
        let lowest = self.splits.first().map_or(self.end, |split| split.next);
        let bound = lowest.saturating_add(self.stride).min(self.end);
        self.round = 0..self.splits.partition_point(|split| split.next < bound);
    }

    /// The usual case: all splits are level, so they can give many rounds without being sorted again.
    fn emit_whole_rounds(&mut self, out: &mut SourceOutput<u64>) -> bool {
        let Some(last) = self.splits.last().filter(|_| self.round == (0..self.splits.len())) else {
            return false;
        };
        let rounds = ((self.end - last.next) / self.stride).min((out.room() / self.splits.len()) as u64);
        self.first_round.clear();
        self.first_round.extend(self.splits.iter().map(|split| split.next));
        for offset in (0..rounds).map(|round| round * self.stride) {
            out.collect_all(ALL_SPLITS, self.first_round.iter().map(|first| first + offset));
        }
        self.splits.iter_mut().for_each(|split| split.next += rounds * self.stride);
        self.left -= rounds * self.splits.len() as u64;
        self.begin_round();
        rounds > 0
    }
}

impl EngineReader for SequenceReader {
    type Record = u64;

    fn read(&mut self, out: &mut SourceOutput<u64>) -> Result<ReadStatus> {
        while out.room() > 0 && self.fill_round() {
            // A part of a round more would make the next read sort the splits.
            if self.emit_whole_rounds(out) {
                break;
            }
            let turns = self.round.start..self.round.end.min(self.round.start + out.room());
            self.round.start = turns.end;
            self.left -= turns.len() as u64;
            let stride = self.stride;
            let take = |split: &mut Split| {
                let after = split.next.saturating_add(stride);
                std::mem::replace(&mut split.next, after)
            };
            out.collect_all(ALL_SPLITS, self.splits[turns].iter_mut().map(take));
        }
        self.pending.iter().for_each(|pending| pending.set(self.left as f64));
        Ok(if self.fill_round() { ReadStatus::More } else { ReadStatus::End })
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.state.splits(STATE, self.splits.iter().map(|split| (split.id, split.next)))
    }

    fn place(&mut self, read: LastRead<'_>) -> Option<String> {
        let count: usize = read.splits.iter().map(|(_, count)| count).sum();
        let last = self.splits.iter().filter_map(|split| split.next.checked_sub(self.stride)).max()?;
        Some(if count == 1 {
            format!("its number {last}")
        } else {
            format!("its {count} numbers up to {last}")
        })
    }

    fn share(&self) -> f64 {
        self.splits.len() as f64 / self.stride as f64
    }
}
