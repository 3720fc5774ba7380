//! The keys of a subtask, each with the id by which its values are found.

use std::borrow::{Borrow, Cow};

use super::key_index::KeyIndex;

/// A column of up to this size is likely to be in the CPU's caches.
pub(super) const CACHED_BYTES: usize = 128 << 10;
/// The CPU remembers where so many pages of memory are, from one loop to the next.
const KEYS_AT_ONCE: usize = 256;

/// A key's number within its subtask, which is its index in each of the subtask's states.
pub(crate) type KeyId = usize;

/// The cached keys: those of the current batch, and as many others with state as there is room for.
pub(crate) struct KeyTable<K> {
    index: KeyIndex,
    keys: Vec<Option<K>>,
    free: Vec<KeyId>,
    /// Ids that may hold no value when the batch ends.
    pub(super) maybe_unused: Vec<KeyId>,
    /// Ids whose values have yet to be read from the store.
    new: Vec<KeyId>,
}

/// The part of a key's hash that finds it within a subtask.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ShortHash(pub u32);

impl ShortHash {
    #[inline]
    pub fn of(hash: u64) -> Self {
        Self(hash as u32)
    }
}

impl<K> KeyTable<K> {
    pub(super) fn new() -> Self {
        let (keys, free, maybe_unused, new) = Default::default();
        Self { index: KeyIndex::new(), keys, free, maybe_unused, new }
    }

    /// Sets `ids` to those of `keys`. A borrowed key is copied only if it is new.
    ///
    /// It guesses all ids from the hashes, and then checks them. The CPU overlaps the cache misses of such short
    /// loops, as it does not those of whole look-ups.
    #[inline]
    pub fn find_all<'a, Q>(
        &mut self,
        hashes: &[ShortHash],
        mut keys: impl Iterator<Item = Cow<'a, Q>>,
        ids: &mut Vec<KeyId>,
    ) where
        Q: ToOwned<Owned = K> + Eq + ?Sized + 'a,
        K: Borrow<Q>,
    {
        ids.clear();
        for hashes in hashes.chunks(KEYS_AT_ONCE) {
            let start = ids.len();
            self.index.warm(hashes);
            ids.extend(hashes.iter().map(|&hash| self.index.guess(hash)));
            warm(&self.keys, &ids[start..]);
            for ((id, &hash), key) in ids[start..].iter_mut().zip(hashes).zip(&mut keys) {
                if !self.holds(*id, &*key) {
                    *id = self.id(hash, key);
                }
            }
        }
    }

    fn id<Q>(&mut self, hash: ShortHash, key: Cow<'_, Q>) -> KeyId
    where
        Q: ToOwned<Owned = K> + Eq + ?Sized,
        K: Borrow<Q>,
    {
        match self.index.find(hash, |id| self.holds(id, &*key)) {
            Some(id) => id,
            None => self.insert(hash, key.into_owned()),
        }
    }

    #[inline]
    pub fn key(&self, id: KeyId) -> Option<&K> {
        self.keys.get(id)?.as_ref()
    }

    /// The ids that were added since the last call.
    pub(super) fn take_new(&mut self) -> Vec<KeyId> {
        self.maybe_unused.extend(&self.new);
        std::mem::take(&mut self.new)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = KeyId> {
        (0..self.keys.len()).filter(|&id| self.keys[id].is_some())
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len() - self.free.len()
    }

    /// All ids are below this.
    pub fn id_count(&self) -> usize {
        self.keys.len()
    }

    #[inline]
    fn holds<Q: Eq + ?Sized>(&self, id: KeyId, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.key(id).is_some_and(|known| known.borrow() == key)
    }

    fn insert(&mut self, hash: ShortHash, key: K) -> KeyId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.keys.push(None);
            self.keys.len() - 1
        });
        self.keys[id] = Some(key);
        self.index.insert(hash, id);
        self.new.push(id);
        id
    }

    pub(super) fn remove(&mut self, id: KeyId) {
        if self.keys[id].take().is_some() {
            self.index.remove(id);
            self.free.push(id);
        }
    }
}

/// Brings these ids of a large column into the CPU's caches, many at a time.
#[inline]
pub(super) fn warm<T>(column: &[Option<T>], ids: &[KeyId]) {
    if size_of_val(column) > CACHED_BYTES {
        let present = ids.iter().filter(|&&id| column.get(id).is_some_and(Option::is_some));
        std::hint::black_box(present.count());
    }
}
