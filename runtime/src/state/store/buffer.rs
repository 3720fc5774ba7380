//! Write buffers: entries in an arena, in the order of their writing, under an index that is sorted once.

use std::cmp::Ordering;

use hashbrown::HashTable;

use super::entry::{Entry, Key, Rank, StateId};
use super::format::fields::{put_number, put_value, take_bytes, take_number, take_value};

/// Sorting this many takes about 2 ms.
const MAX_ENTRIES: usize = 1 << 16;

/// The rank is in halves, since a `u128`'s alignment would make this a third larger.
#[derive(Clone, Copy)]
struct Pointer {
    rank_high: u64,
    rank_low: u64,
    offset: u32,
}

impl Pointer {
    #[inline]
    fn rank(self) -> Rank {
        (Rank::from(self.rank_high) << 64) | Rank::from(self.rank_low)
    }

    /// The key, and the arena from its value on. Only `push` writes an arena, so reading one cannot fail.
    #[inline]
    fn split(self, arena: &[u8]) -> (Key<'_>, &[u8]) {
        let mut rest = &arena[self.offset as usize..];
        let bytes = take_number(&mut rest).and_then(|length| take_bytes(&mut rest, length));
        (Key::from_rank(self.rank(), bytes.unwrap_or_default()), rest)
    }

    #[inline]
    fn key(self, arena: &[u8]) -> Key<'_> {
        self.split(arena).0
    }

    #[inline]
    fn entry(self, arena: &[u8]) -> Entry<'_> {
        let (key, mut rest) = self.split(arena);
        Entry { key, value: take_value(&mut rest).flatten() }
    }
}

/// What was written to a buffer for one state.
pub(super) struct Written {
    pub state: StateId,
    pub values: u64,
    pub tombstones: u64,
    pub first_time: i64,
    pub last_time: i64,
}

/// Once it is sealed, it has one entry for each key, in order.
#[derive(Default)]
pub(super) struct Buffer {
    arena: Vec<u8>,
    pointers: Vec<Pointer>,
    pub states: Vec<Written>,
    /// The sum of the entries' sizes.
    pub entry_bytes: u64,
}

impl Buffer {
    pub fn memory(&self) -> usize {
        self.arena.len() + size_of_val(&self.pointers[..])
    }

    pub fn written(&self, state: StateId) -> Option<&Written> {
        self.states.iter().find(|written| written.state == state)
    }

    /// The number of the first entry that is not below `key`.
    pub fn seek(&self, key: Key<'_>) -> usize {
        let rank = key.rank();
        self.pointers.partition_point(|pointer| match pointer.rank().cmp(&rank) {
            Ordering::Equal => pointer.key(&self.arena).bytes < key.bytes,
            order => order.is_lt(),
        })
    }

    pub fn get(&self, key: Key<'_>) -> Option<Entry<'_>> {
        let pointer = self.pointers.get(self.seek(key)).filter(|pointer| pointer.rank() == key.rank())?;
        Some(pointer.entry(&self.arena)).filter(|entry| entry.key == key)
    }

    #[inline]
    pub fn rank_at(&self, number: usize) -> Option<Rank> {
        self.pointers.get(number).map(|pointer| pointer.rank())
    }

    #[inline(always)]
    pub fn entry_at(&self, number: usize) -> Entry<'_> {
        self.pointers[number].entry(&self.arena)
    }

    /// Entries in order lie all over the arena. Touching some at once lets their cache misses overlap.
    pub fn touch(&self, from: usize, count: usize) {
        let pointers = self.pointers.iter().skip(from).take(count);
        // Even a short entry often ends in the next cache line.
        let byte_at = |offset: usize| self.arena[offset.min(self.arena.len() - 1)];
        let starts = pointers.map(|pointer| pointer.offset as usize);
        std::hint::black_box(starts.fold(0, |all, start| all ^ byte_at(start) ^ byte_at(start + 31)));
    }
}

/// The buffer that takes writes.
#[derive(Default)]
pub(super) struct OpenBuffer {
    buffer: Buffer,
    /// The latest of the first `findable` pointers for each key. Writes that nobody reads never pay for it.
    latest: HashTable<u32>,
    findable: usize,
}

impl OpenBuffer {
    #[inline]
    pub fn push(&mut self, entry @ Entry { key, value }: Entry<'_>) {
        let Buffer { arena, pointers, states, entry_bytes } = &mut self.buffer;
        let rank = key.rank();
        pointers.push(Pointer {
            rank_high: (rank >> 64) as u64,
            rank_low: rank as u64,
            offset: arena.len() as u32,
        });
        put_number(arena, key.bytes.len() as u64);
        arena.extend_from_slice(key.bytes);
        put_value(arena, value);
        *entry_bytes += entry.size() as u64;

        let Key { state, time, .. } = key;
        let known = states.iter().position(|written| written.state == state).unwrap_or_else(|| {
            states.push(Written { state, values: 0, tombstones: 0, first_time: time, last_time: time });
            states.len() - 1
        });
        let written = &mut states[known];
        written.values += u64::from(value.is_some());
        written.tombstones += u64::from(value.is_none());
        written.first_time = written.first_time.min(time);
        written.last_time = written.last_time.max(time);
    }

    #[inline]
    pub fn is_full(&self, bytes: usize) -> bool {
        self.buffer.pointers.len() >= MAX_ENTRIES || self.buffer.memory() >= bytes
    }

    pub fn memory(&self) -> usize {
        self.buffer.memory() + self.latest.allocation_size()
    }

    pub fn written(&self, state: StateId) -> Option<&Written> {
        self.buffer.written(state)
    }

    /// Lets `get` find all that was written so far.
    pub fn make_findable(&mut self) {
        let Buffer { arena, pointers, .. } = &self.buffer;
        let key_of = |number: &u32| pointers[*number as usize].key(arena);
        for number in self.findable as u32..pointers.len() as u32 {
            let key = key_of(&number);
            self.latest.entry(hash(key), |it| key_of(it) == key, |it| hash(key_of(it))).insert(number);
        }
        self.findable = pointers.len();
    }

    pub fn get(&self, key: Key<'_>) -> Option<Entry<'_>> {
        let Buffer { arena, pointers, .. } = &self.buffer;
        let number = self.latest.find(hash(key), |&number| pointers[number as usize].key(arena) == key)?;
        Some(self.buffer.entry_at(*number as usize))
    }

    /// Takes what was written, if anything was.
    pub fn seal(&mut self) -> Option<Buffer> {
        if self.buffer.pointers.is_empty() {
            return None;
        }
        // The next is likely to be as large, and growing would copy it.
        let with_slack = |length: usize| length + length / 16;
        let next = Buffer {
            arena: Vec::with_capacity(with_slack(self.buffer.arena.len())),
            pointers: Vec::with_capacity(with_slack(self.buffer.pointers.len())),
            ..Buffer::default()
        };
        let mut sealed = std::mem::replace(&mut self.buffer, next);
        self.latest.clear();
        self.findable = 0;

        let Buffer { arena, pointers, .. } = &mut sealed;
        pointers.sort_unstable_by_key(|pointer| pointer.rank());
        for tied in pointers.chunk_by_mut(|a, b| a.rank() == b.rank()).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by(|a, b| {
                a.key(arena).bytes.cmp(b.key(arena).bytes).then(b.offset.cmp(&a.offset))
            });
        }
        pointers.dedup_by(|a, b| a.rank() == b.rank() && a.key(arena) == b.key(arena));
        pointers.shrink_to_fit();
        arena.shrink_to_fit();
        Some(sealed)
    }
}

#[inline]
fn hash(key: Key<'_>) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    key.filter_hash() ^ (key.time as u64 ^ (u64::from(key.state) << 48)).wrapping_mul(ODD).rotate_left(32)
}
