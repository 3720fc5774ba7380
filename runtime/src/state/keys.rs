//! The keys of a subtask, each with the slot at which its values are.

use std::borrow::{Borrow, Cow};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// Where a key's values are.
pub(crate) type Slot = usize;

/// The keys that have state or are in the current batch.
pub(crate) struct KeyTable<K> {
    /// Narrow, so that more of it stays in the CPU's caches.
    index: HashTable<u32>,
    keys: Vec<Option<K>>,
    /// Only to grow the index and to remove from it.
    hashes: Vec<ShortHash>,
    free: Vec<Slot>,
    /// Slots that may hold no value when the batch ends.
    pub(super) maybe_unused: Vec<Slot>,
}

/// The part of a key's hash that finds it within a subtask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ShortHash(pub u32);

impl ShortHash {
    #[inline]
    pub fn of(hash: u64) -> Self {
        Self(hash as u32)
    }

    /// The index takes its position from the lowest bits, and its tag from the highest.
    #[inline]
    fn spread(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }
}

impl<K> KeyTable<K> {
    pub(super) fn new() -> Self {
        let (index, keys, hashes, free, maybe_unused) = Default::default();
        Self { index, keys, hashes, free, maybe_unused }
    }

    /// A table in which each key's slot is its position, unless two keys are equal.
    ///
    /// It fills the index a section at a time, so that the writes stay in the CPU's caches however large it is.
    pub(super) fn of_distinct(keys: Vec<Option<K>>, hashes: Vec<ShortHash>) -> Option<Self>
    where
        K: Eq,
    {
        const SECTION_BUCKETS: usize = 1 << 16;
        let mut index = HashTable::with_capacity(keys.len());
        let count = index.num_buckets().div_ceil(SECTION_BUCKETS);
        let room = hashes.len() / count * 9 / 8;
        let mut sections: Vec<_> = (0..count).map(|_| Vec::with_capacity(room)).collect();
        for (slot, &hash) in hashes.iter().enumerate() {
            // `count` is a power of two.
            sections[(hash.spread() as usize / SECTION_BUCKETS) & (count - 1)].push((narrow(slot), hash));
        }
        for (slot, hash) in sections.into_iter().flatten() {
            let is_equal =
                |&other: &u32| hashes[other as Slot] == hash && keys[other as Slot] == keys[slot as Slot];
            match index.entry(hash.spread(), is_equal, |&other| hashes[other as Slot].spread()) {
                Entry::Vacant(bucket) => bucket.insert(slot),
                Entry::Occupied(_) => return None,
            };
        }
        Some(Self { index, keys, hashes, ..Self::new() })
    }

    /// Sets `slots` to those of `keys`. A borrowed key is copied only if it is new.
    ///
    /// It guesses all slots from the hashes, and then checks them. The CPU overlaps the cache misses of such short
    /// loops, as it does not those of whole look-ups.
    #[inline]
    pub fn find_all<'a, Q>(
        &mut self,
        hashes: &[ShortHash],
        keys: impl Iterator<Item = Cow<'a, Q>>,
        slots: &mut Vec<Slot>,
    ) where
        Q: ToOwned<Owned = K> + Eq + ?Sized + 'a,
        K: Borrow<Q>,
    {
        slots.clear();
        slots.extend(
            hashes.iter().map(|hash| self.index.find_bucket_index(hash.spread(), |_| true).unwrap_or(0)),
        );
        slots.iter_mut().for_each(|it| *it = self.index.get_bucket(*it).map_or(0, |&slot| slot as Slot));
        warm(&self.keys, slots);
        for ((slot, &hash), key) in slots.iter_mut().zip(hashes).zip(keys) {
            if !self.holds(*slot, &*key) {
                *slot = self.slot(hash, key);
            }
        }
    }

    fn slot<Q>(&mut self, hash: ShortHash, key: Cow<'_, Q>) -> Slot
    where
        Q: ToOwned<Owned = K> + Eq + ?Sized,
        K: Borrow<Q>,
    {
        match self.index.find(hash.spread(), |&slot| self.holds(slot as Slot, &*key)) {
            Some(&slot) => slot as Slot,
            None => self.insert(hash, key.into_owned()),
        }
    }

    #[inline]
    pub fn key(&self, slot: Slot) -> Option<&K> {
        self.keys.get(slot)?.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &K)> {
        self.keys.iter().enumerate().filter_map(|(slot, key)| Some((slot, key.as_ref()?)))
    }

    pub fn slot_count(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    fn holds<Q: Eq + ?Sized>(&self, slot: Slot, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.key(slot).is_some_and(|known| known.borrow() == key)
    }

    fn insert(&mut self, hash: ShortHash, key: K) -> Slot {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.keys.push(None);
            self.hashes.push(hash);
            self.keys.len() - 1
        });
        (self.keys[slot], self.hashes[slot]) = (Some(key), hash);
        self.index.insert_unique(hash.spread(), narrow(slot), |&slot| self.hashes[slot as Slot].spread());
        self.maybe_unused.push(slot);
        slot
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        if self.keys[slot].take().is_none() {
            return;
        }
        if let Ok(entry) = self.index.find_entry(self.hashes[slot].spread(), |&other| other as Slot == slot) {
            entry.remove();
        }
        self.free.push(slot);
    }
}

#[inline]
fn narrow(slot: Slot) -> u32 {
    u32::try_from(slot).expect("a subtask has over 4 billion keys; raise the parallelism")
}

/// Brings these slots of a large column into the CPU's caches, many at a time.
#[inline]
pub(super) fn warm<T>(column: &[Option<T>], slots: &[Slot]) {
    /// A smaller column is likely to be there.
    const CACHE_BYTES: usize = 256 << 10;
    if size_of_val(column) > CACHE_BYTES {
        let present = slots.iter().filter(|&&slot| column.get(slot).is_some_and(Option::is_some));
        std::hint::black_box(present.count());
    }
}
