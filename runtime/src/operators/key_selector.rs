//! Finds the keys of a batch, for an edge that hashes them and for an operator that looks them up.

use std::borrow::{Borrow, Cow};
use std::marker::PhantomData;

use serde::Serialize;

use crate::encoding::{KeyHashes, hash_key};
use crate::formats::{Subtask, key_group};
use crate::state::{KeyId, KeyedBackend, ShortHash};
use crate::task::{Batch, KeyHasher};
use crate::{Record, Result};

pub(crate) const NO_KEY: &str = "a record reached a keyed operator without its key";

/// Works on whole batches, so that a keyed stream's type need not name the job's closure.
pub(crate) trait KeySelector<K, T>: Send + Sync {
    /// Begins a batch, and sets `ids` to those of its records' keys.
    fn find_ids(&self, batch: &Batch<T>, backend: &mut KeyedBackend<K>, ids: &mut Vec<KeyId>) -> Result<()>;
}

pub(crate) struct Selector<F, Q: ?Sized> {
    key: F,
    borrowed_as: PhantomData<fn(&Q)>,
}

impl<F, Q: ?Sized> Selector<F, Q> {
    pub fn new(key: F) -> Self {
        Self { key, borrowed_as: PhantomData }
    }
}

impl<T, Q, F> KeyHasher<T> for Selector<F, Q>
where
    Q: ToOwned + Serialize + ?Sized,
    F: Fn(&T) -> Cow<'_, Q> + Send + Sync,
{
    fn hash_keys<'a>(&self, records: &[T], hashes: &'a mut KeyHashes) -> Result<&'a [u64]> {
        hashes.of(records.iter().map(&self.key))
    }
}

impl<T, K: Record + Eq + Borrow<Q>, Q, F> KeySelector<K, T> for Selector<F, Q>
where
    Q: ToOwned<Owned = K> + Eq + ?Sized,
    F: Fn(&T) -> Cow<'_, Q> + Send + Sync,
{
    fn find_ids(&self, batch: &Batch<T>, backend: &mut KeyedBackend<K>, ids: &mut Vec<KeyId>) -> Result<()> {
        backend.keys.find_all(&batch.hashes, batch.records.iter().map(&self.key), ids);
        if ids.len() == batch.records.len() {
            backend.begin_records(&batch.hashes, ids)
        } else {
            Err(NO_KEY.into())
        }
    }
}

/// The one key of a subtask whose input has none. It lets the operator keep more than fits into memory or into each snapshot.
#[derive(Clone, Copy)]
pub(crate) struct OwnKey(pub u32);

impl OwnKey {
    pub fn of(subtask: Subtask) -> Result<Self> {
        let mut scratch = Vec::new();
        for key in 0..=u32::MAX {
            if subtask.owns_key_group(key_group(hash_key(&key, &mut scratch)?, subtask.max_parallelism)) {
                return Ok(Self(key));
            }
        }
        Err("the subtask has no key group".into())
    }

    /// Begins a batch of `count` records.
    pub(super) fn find(
        self,
        count: usize,
        backend: &mut KeyedBackend<u32>,
        ids: &mut Vec<KeyId>,
    ) -> Result<()> {
        let hash = ShortHash::of(hash_key(&self.0, &mut Vec::new())?);
        backend.keys.find_all::<u32>(&[hash], [Cow::Owned(self.0)].into_iter(), ids);
        backend.begin_batch(ids)?;
        ids.resize(count, *ids.first().ok_or(NO_KEY)?);
        Ok(())
    }
}

impl<T> KeySelector<u32, T> for OwnKey {
    fn find_ids(
        &self,
        batch: &Batch<T>,
        backend: &mut KeyedBackend<u32>,
        ids: &mut Vec<KeyId>,
    ) -> Result<()> {
        self.find(batch.records.len(), backend, ids)
    }
}
