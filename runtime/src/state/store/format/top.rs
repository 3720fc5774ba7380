//! The end of a run: the top index, which lists its partitions, and the footer.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::super::entry::{Key, OwnedKey, Rank, StateId};
use super::fields::{put_number, take_number};
use super::{Damage, Parsed, frame};

const MAGIC: [u8; 4] = *b"RFRN";
pub const VERSION: u32 = 1;
pub const FOOTER_BYTES: usize = 16;

/// Adjacent blocks of one state, then their filter, then their index. The order of the fields is part of the format.
#[derive(Serialize, Deserialize)]
pub struct Partition {
    /// The first key, with only as many of its bytes as set it above the partition before.
    pub first: OwnedKey,
    pub last_time: i64,
    pub last_position: u32,
    pub values: u32,
    pub tombstones: u32,
    /// The sum of the entries' sizes.
    pub entry_bytes: u64,
    pub start: u64,
    pub filter_start: u64,
    pub index_start: u64,
    pub end: u64,
}

impl Partition {
    pub fn filter(&self) -> Range<u64> {
        self.filter_start..self.index_start
    }

    pub fn index(&self) -> Range<u64> {
        self.index_start..self.end
    }

    pub fn size(&self) -> u64 {
        self.end - self.start
    }

    /// Of its first key and its last.
    fn ranks(&self) -> [Rank; 2] {
        let first = self.first.as_key();
        [first, Key { time: self.last_time, position: self.last_position, ..first }].map(Key::rank)
    }

    /// Appends the value that the index has for a block.
    pub fn put_block(&self, out: &mut Vec<u8>, block: Range<u64>) {
        put_number(out, block.start - self.start);
        put_number(out, block.end - block.start);
    }

    /// Where the block is that a value of the index stands for.
    pub fn block(&self, mut value: &[u8]) -> Option<Range<u64>> {
        let start = self.start.checked_add(take_number(&mut value)?)?;
        let end = start.checked_add(take_number(&mut value)?)?;
        (end <= self.filter_start).then_some(start..end)
    }
}

pub struct Top {
    /// Where it starts in the run, and the last partition ends.
    pub offset: u64,
    pub partitions: Vec<Partition>,
    /// Those of each partition, side by side, so that a search has few cache misses.
    ranks: Vec<[Rank; 2]>,
}

impl Top {
    pub fn new(offset: u64, partitions: Vec<Partition>) -> Self {
        Self { offset, ranks: partitions.iter().map(Partition::ranks).collect(), partitions }
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.partitions[..]) + size_of_val(&self.ranks[..])
    }

    /// Appends the rest of the run, from `offset` on.
    pub fn put(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        frame::put_plain(out, self.offset, &postcard::to_stdvec(&self.partitions)?);
        out.extend(self.offset.to_le_bytes().into_iter().chain(MAGIC).chain(VERSION.to_le_bytes()));
        Ok(())
    }

    /// The version of the run that ends in `tail`.
    pub fn version(tail: &[u8]) -> Parsed<u32> {
        let version = tail.split_last_chunk().filter(|(rest, _)| rest.ends_with(&MAGIC));
        version
            .map(|(_, version)| u32::from_le_bytes(*version))
            .ok_or(Damage("it does not end as a run does"))
    }

    /// Reads `tail`, which is all of a run from `offset` on.
    pub fn parse(tail: &[u8], offset: u64) -> Parsed<Self> {
        const MALFORMED: Damage = Damage("its top index is malformed");
        let (top, footer) = tail.split_last_chunk::<FOOTER_BYTES>().ok_or(MALFORMED)?;
        if !footer.starts_with(&offset.to_le_bytes()) {
            return Err(Damage("its top index is not where the snapshot says"));
        }
        let partitions: Vec<Partition> =
            postcard::from_bytes(&frame::open(&top.to_vec().into(), offset)?).or(Err(MALFORMED))?;
        let end = partitions.iter().try_fold(0, |end, it| {
            let is_sound = it.start == end
                && [it.start, it.filter_start, it.index_start, it.end].is_sorted_by(|a, b| a < b)
                && it.ranks().is_sorted();
            is_sound.then_some(it.end)
        });
        if end != Some(offset) || !partitions.is_sorted_by(|a, b| a.first < b.first) {
            return Err(MALFORMED);
        }
        Ok(Self::new(offset, partitions))
    }

    /// The only partition that can hold `key`.
    #[inline]
    pub fn partition_of(&self, key: Key<'_>) -> Option<usize> {
        let rank = key.rank();
        let mut number = self.ranks.partition_point(|[first, _]| *first <= rank).checked_sub(1)?;
        if self.ranks[number][0] == rank {
            number = self.partitions.partition_point(|it| it.first.as_key() <= key).checked_sub(1)?;
        }
        (rank <= self.ranks[number][1]).then_some(number)
    }

    /// The partitions that can hold the keys of `from`'s state that are not below it.
    pub fn partitions_from(&self, from: Key<'_>) -> Range<usize> {
        let next = || self.partitions.partition_point(|it| it.first.as_key() <= from);
        let end = self.partitions.partition_point(|it| it.first.state <= from.state);
        self.partition_of(from).unwrap_or_else(next)..end
    }

    pub fn of_state(&self, state: StateId) -> &[Partition] {
        &self.partitions[self.partitions_from(Key::first(state, i64::MIN))]
    }
}
