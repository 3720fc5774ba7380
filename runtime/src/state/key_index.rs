//! Finds a cached key's id from its hash, nearly always by reading one cache line.
//!
//! A general hash table reads a tag and then an entry, and a job with many keys spends most of its time waiting for those
//! two. Here a slot has both: the id in the bits that the hash has used up to find the bucket, and the tag in the others.

use hashbrown::HashTable;

use super::keys::CACHED_BYTES;
use super::{KeyId, ShortHash};

const SLOTS: usize = 8;
/// On average. About one key in twenty then finds its bucket full.
const MOST_PER_BUCKET: usize = 6;
/// More would leave a slot no bit for its tag.
const MOST_BUCKETS: usize = 1 << 28;

/// An empty slot is 0, so the others hold their id plus one.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Bucket([u32; SLOTS]);

pub(super) struct KeyIndex {
    /// Their number is a power of two.
    buckets: Vec<Bucket>,
    /// The ids that found their bucket full.
    overflow: HashTable<u32>,
    /// By id.
    hashes: Vec<ShortHash>,
}

impl KeyIndex {
    pub fn new() -> Self {
        Self { buckets: vec![Bucket::default()], overflow: HashTable::new(), hashes: Vec::new() }
    }

    /// The bits of a slot that hold the id.
    #[inline]
    fn id_bits(&self) -> u32 {
        (self.buckets.len() * SLOTS - 1) as u32
    }

    #[inline]
    fn bucket_of(&self, hash: ShortHash) -> usize {
        hash.0 as usize & (self.buckets.len() - 1)
    }

    /// Brings their buckets into the CPU's caches. The shorter a loop is, the more of its cache misses overlap.
    #[inline]
    pub fn warm(&self, hashes: &[ShortHash]) {
        if size_of_val(&self.buckets[..]) > CACHED_BYTES {
            std::hint::black_box(
                hashes.iter().fold(0, |all, &hash| all ^ self.buckets[self.bucket_of(hash)].0[0]),
            );
        }
    }

    /// The key's id, or now and then any number. It has no branch, which the CPU could not predict.
    #[inline]
    pub fn guess(&self, hash: ShortHash) -> KeyId {
        let (id_bits, Bucket(slots)) = (self.id_bits(), &self.buckets[self.bucket_of(hash)]);
        let matches = slots.map(|slot| if (slot ^ hash.0) & !id_bits == 0 { slot } else { 0 });
        (matches.into_iter().fold(0, |all, slot| all | slot) & id_bits).wrapping_sub(1) as KeyId
    }

    pub fn find(&self, hash: ShortHash, is_it: impl Fn(KeyId) -> bool) -> Option<KeyId> {
        let (id_bits, Bucket(slots)) = (self.id_bits(), &self.buckets[self.bucket_of(hash)]);
        let matches = slots.iter().filter(|&&slot| slot != 0 && (slot ^ hash.0) & !id_bits == 0);
        let in_overflow =
            || self.overflow.find(spread(hash), |&id| is_it(id as KeyId)).map(|&id| id as KeyId);
        matches.map(|slot| (slot & id_bits) as KeyId - 1).find(|&id| is_it(id)).or_else(in_overflow)
    }

    /// `id` is one that was removed, or if there is none, the next that was never used.
    pub fn insert(&mut self, hash: ShortHash, id: KeyId) {
        match self.hashes.get_mut(id) {
            Some(known) => *known = hash,
            None => self.hashes.push(hash),
        }
        if self.hashes.len() <= self.buckets.len() * MOST_PER_BUCKET {
            return self.place(id);
        }
        let count = 2 * self.buckets.len();
        assert!(count <= MOST_BUCKETS, "a subtask caches over 1.6 billion keys; raise the parallelism");
        self.overflow.clear();
        self.buckets.clear();
        self.buckets.resize(count, Bucket::default());
        (0..self.hashes.len()).for_each(|id| self.place(id));
    }

    #[inline]
    fn place(&mut self, id: KeyId) {
        let hash = self.hashes[id];
        let (slot, bucket) = (self.slot(hash, id), self.bucket_of(hash));
        match self.buckets[bucket].0.iter_mut().find(|slot| **slot == 0) {
            Some(free) => *free = slot,
            None => {
                self.overflow.insert_unique(spread(hash), id as u32, |&id| spread(self.hashes[id as KeyId]));
            }
        }
    }

    #[inline]
    fn slot(&self, hash: ShortHash, id: KeyId) -> u32 {
        (hash.0 & !self.id_bits()) | (id as u32 + 1)
    }

    pub fn remove(&mut self, id: KeyId) {
        let hash = self.hashes[id];
        let (slot, bucket) = (self.slot(hash, id), self.bucket_of(hash));
        if let Some(own) = self.buckets[bucket].0.iter_mut().find(|it| **it == slot) {
            *own = 0;
        } else if let Ok(entry) = self.overflow.find_entry(spread(hash), |&other| other as KeyId == id) {
            entry.remove();
        }
    }
}

/// The overflow takes its position from the lowest bits, and its tag from the highest. Its keys share their lowest.
#[inline]
fn spread(hash: ShortHash) -> u64 {
    u64::from(hash.0).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_exactly_the_ids_that_are_in_it_and_guesses_nearly_all_unless_hashes_collide() {
        for (hash_bits, least_guessed) in [(u32::MAX, 0.9), (0xF000_000F, 0.0), (0, 0.0)] {
            let (mut index, mut random) = (KeyIndex::new(), fastrand::Rng::with_seed(1));
            let (mut present, mut removed) = (Vec::new(), Vec::<(KeyId, ShortHash)>::new());
            for round in 0..3000 {
                if round % 300 > 220 {
                    let gone @ (id, _) = present.swap_remove(random.usize(..present.len()));
                    index.remove(id);
                    removed.push(gone);
                } else {
                    let id = removed.pop().map_or(present.len(), |(id, _)| id);
                    present.push((id, ShortHash(random.u32(..) & hash_bits)));
                    index.insert(present[present.len() - 1].1, id);
                }
            }
            assert!(present.iter().all(|&(id, hash)| index.find(hash, |it| it == id) == Some(id)));
            assert!(removed.len() > 50);
            assert!(removed.iter().all(|&(id, hash)| index.find(hash, |it| it == id).is_none()));
            let guessed = present.iter().filter(|&&(id, hash)| index.guess(hash) == id).count();
            assert!(guessed as f64 >= least_guessed * present.len() as f64, "{guessed} of {}", present.len());
        }
    }
}
