//! How large a stream's records are, from samples, and so how many fill a batch.

use std::mem::needs_drop;

use super::batch::BATCH_RECORDS;
use crate::Record;
use crate::encoding::memory_of;

/// One record in this many is measured. They are primes, so that a pattern in the records does not mislead.
const SMALL_STRIDE: usize = 61;
const LARGE_STRIDE: usize = 7;
const LARGE_BYTES: usize = 4 << 10;
/// A batch of this size stays in the core's cache on its way through a chain.
const CHAINED_BYTES: usize = 192 << 10;

pub(super) struct RecordSize {
    bytes: usize,
    is_measured: bool,
    /// The length of the batch at which its last record is to be measured.
    due: usize,
}

impl RecordSize {
    pub fn of<T>() -> Self {
        // A type that owns no memory tells its whole size.
        let due = if needs_drop::<T>() { 1 } else { usize::MAX };
        Self { bytes: size_of::<T>().max(1), is_measured: false, due }
    }

    /// About the bytes of a record.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The length of a full batch.
    pub fn batch_records(&self) -> usize {
        (CHAINED_BYTES / self.bytes).clamp(1, BATCH_RECORDS)
    }

    /// The length at which a batch is full, or [`Self::observe`] is to be called again.
    pub fn next_look(&self) -> usize {
        self.due.min(self.batch_records())
    }

    /// Takes the batch that is filling, and says whether it measured a record.
    #[inline]
    pub fn observe<T: Record>(&mut self, records: &[T]) -> bool {
        let last = records.last().filter(|_| needs_drop::<T>() && records.len() >= self.due);
        last.inspect(|last| self.add_sample(memory_of(*last), records.len())).is_some()
    }

    /// Takes the batch as it leaves.
    pub fn end_batch<T: Record>(&mut self, records: &[T]) {
        if needs_drop::<T>() {
            self.observe(records);
            self.due -= records.len();
        }
    }

    /// It rises fast and falls slowly, since too low a figure costs memory.
    fn add_sample(&mut self, bytes: usize, length: usize) {
        self.bytes = match std::mem::replace(&mut self.is_measured, true) {
            false => bytes,
            true if bytes > self.bytes => self.bytes.midpoint(bytes),
            true => self.bytes - (self.bytes - bytes).div_ceil(8),
        }
        .max(1);
        self.due = length + if self.bytes < LARGE_BYTES { SMALL_STRIDE } else { LARGE_STRIDE };
    }
}
