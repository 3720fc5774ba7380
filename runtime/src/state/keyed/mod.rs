//! The keyed state of one subtask of an operator: a cache of typed values, over a [store](super::store) of bytes.
//!
//! An operator works a batch at a time: it turns every record's key into a [`KeyId`], reads and writes its states by
//! those ids, and ends the batch. One look-up thus serves all its states, the keys that are not cached are read
//! together, and access cannot fail. An id is good until the batch ends, which is when keys leave the cache.

mod declare;
mod eviction;
mod hot_keys;
mod snapshot;
mod stored_keys;

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use super::pages::PageCache;
use super::shared::{Part, Shared};
use super::snapshot::KeyedStateEntry;
use super::store::{Key, OwnedKey};
use super::values::Column;
use super::{CHECKS_EARLY, CheckBudget, KeyId, KeyTable, ShortHash, Trees};
use crate::metrics::StateSample;
use crate::{Record, Result};
pub(crate) use declare::{StateHost, Storable};
use eviction::Residency;
use hot_keys::HotKeys;
pub(crate) use snapshot::KeyedState;
pub(crate) use stored_keys::{CachedKey, position_of};
use stored_keys::{KeyCodec, StoredKeys};

/// The most keys that are read at once, where no batch of records says which.
const CHUNK_KEYS: usize = 1024;
/// About how many keys a batch of records should have to read, since the task does nothing else meanwhile.
const READS_PER_BATCH: usize = 512;

pub(crate) struct KeyedBackend<K> {
    pub keys: KeyTable<K>,
    key_codec: KeyCodec<K>,
    /// What the snapshot's index says of each state.
    states: Vec<KeyedStateEntry>,
    /// One for each state, in the same order.
    columns: Vec<Rc<RefCell<dyn Column>>>,
    pages: Vec<Rc<RefCell<dyn PageCache>>>,
    /// The name of the state that each of those belongs to.
    page_owners: Vec<String>,
    residency: Residency,
    /// The ids that this batch has used.
    batch: Vec<KeyId>,
    /// Where in `batch` the records' ids begin, while there are records.
    records_from: Option<usize>,
    /// The key whose alarm is being handled.
    firing: Option<KeyId>,
    hot_keys: HotKeys<K>,
    checks: CheckBudget,
    /// Since this attempt began: the keys that were looked up, and those of them that were read from the store.
    look_ups: u64,
    misses: u64,
    /// How many records make [`READS_PER_BATCH`], if they miss as often as the last batch did.
    most_records: usize,
    shared: Rc<Shared>,
}

/// The last key in the store that [`KeyedBackend::visit_keys`] has got past.
#[derive(Default)]
pub(crate) struct KeyCursor(Option<OwnedKey>);

impl<K: Record + Eq> KeyedBackend<K> {
    /// As [`Self::begin_batch`], where these are the keys of the job's records.
    #[inline]
    pub fn begin_records(&mut self, hashes: &[ShortHash], ids: &[KeyId]) -> Result<()> {
        self.hot_keys.observe(hashes, |index| self.keys.key(*ids.get(index)?));
        self.records_from = Some(self.batch.len());
        self.begin_batch(ids)
    }

    /// Gets the values ready of the `ids` that [`Self::keys`] has just found.
    pub fn begin_batch(&mut self, ids: &[KeyId]) -> Result<()> {
        self.look_ups += ids.len() as u64;
        self.batch.extend(ids);
        let new = self.keys.take_new();
        self.most_records = usize::MAX;
        if !self.is_complete() && !new.is_empty() {
            self.most_records = READS_PER_BATCH * ids.len().max(new.len()) / new.len();
            self.load(&new)?;
        }
        self.columns.iter().for_each(|column| column.borrow().warm(ids));
        Ok(())
    }

    /// Whether every key that has state is cached, so that the store need not be read.
    fn is_complete(&self) -> bool {
        !self.columns.iter().any(|column| column.borrow().may_have_uncached())
    }

    fn load(&mut self, ids: &[KeyId]) -> Result<()> {
        let encoded = self.key_codec.encode_all(&self.keys, ids)?;
        let mut keys: Vec<_> = encoded.iter().collect();
        let mut found = 0;
        for column in self.columns.iter().filter(|column| column.borrow().may_have_uncached()) {
            found = found.max(column.borrow_mut().load(ids, &mut keys)?);
        }
        self.misses += found as u64;
        Ok(())
    }

    /// Writes what the batch owes a snapshot, and forgets keys: those without state, and those beyond the budget.
    pub fn end_batch(&mut self) -> Result<()> {
        self.end_batch_with_effort(64 + 2 * self.batch.len())
    }

    /// `effort` is about how many keys may be tidied.
    fn end_batch_with_effort(&mut self, effort: usize) -> Result<()> {
        (self.records_from, self.firing) = (None, None);
        let mut unused = std::mem::take(&mut self.keys.maybe_unused);
        let keys = &mut StoredKeys { table: &self.keys, codec: &mut self.key_codec };
        for column in &self.columns {
            let mut column = column.borrow_mut();
            column.end_batch(keys, &mut unused)?;
            column.drop_expired(effort, &mut unused);
        }
        self.columns.iter().for_each(|column| column.borrow().retain_unused(&mut unused));
        self.forget(&unused);
        unused.clear();
        self.keys.maybe_unused = unused;
        if CHECKS_EARLY {
            self.check_batch()?;
        }
        self.keep_to_budget()?;
        self.batch.clear();
        self.pages.iter().try_for_each(|pages| pages.borrow_mut().tidy(effort / 64))?;
        self.shared.store.borrow_mut().maintain()
    }

    fn forget(&mut self, ids: &[KeyId]) {
        if !ids.is_empty() {
            self.columns.iter().for_each(|column| column.borrow_mut().forget(ids));
            for &id in ids {
                self.keys.remove(id);
                self.residency.forget(id);
            }
        }
    }

    fn check_batch(&mut self) -> Result<()> {
        let mut ids = self.batch.clone();
        ids.sort_unstable();
        ids.dedup();
        for (id, key) in ids.into_iter().filter_map(|id| Some((id, self.keys.key(id)?))) {
            self.checks.spend(|| {
                let values = self.columns.iter().map(|column| column.borrow_mut().check(id));
                [self.key_codec.check(key)].into_iter().chain(values).sum()
            })?;
        }
        Ok(())
    }

    /// Takes the earliest alarm of a state, unless it is after `until`. It may end the batch and begin another.
    #[inline]
    pub fn next_alarm<S, V>(&mut self, trees: &Trees<S, V>, until: i64) -> Result<Option<(i64, KeyId)>> {
        if self.batch.len() >= 4 * CHUNK_KEYS {
            self.end_batch()?;
        }
        loop {
            if let Some((time, id)) = trees.roots().pop_alarm(until) {
                self.batch.push(id);
                self.firing = Some(id);
                return Ok(Some((time, id)));
            }
            if trees.roots().earliest_alarm().is_none_or(|time| time > until) {
                return Ok(None);
            }
            self.end_batch()?;
            let (mut roots, mut store) = (trees.roots(), self.shared.store.borrow_mut());
            let due =
                roots.alarms_mut().map_or(Ok(None), |alarms| alarms.read_wake_ups(until, &mut store))?;
            drop((roots, store));
            self.begin_batch_of(&due.unwrap_or_default())?;
        }
    }

    fn begin_batch_of(&mut self, stored: &[OwnedKey]) -> Result<Vec<KeyId>> {
        let (mut keys, mut hashes, mut ids) = (Vec::new(), Vec::new(), Vec::new());
        for stored in stored {
            let (key, hash) = self.key_codec.decode(stored.as_key().bytes)?;
            keys.push(Cow::Owned(key));
            hashes.push(ShortHash::of(hash));
        }
        self.keys.find_all::<K>(&hashes, keys.into_iter(), &mut ids);
        self.begin_batch(&ids).map(|()| ids)
    }

    /// Calls `each` once for every key that has state, and ends the batch.
    pub fn for_each_key(&mut self, mut each: impl FnMut(KeyId, &K) -> Result<()>) -> Result<()> {
        self.visit_keys(&mut KeyCursor::default(), |id, key| each(id, key).map(|()| true))
    }

    /// As [`Self::for_each_key`], until `each` says not to go on. A later call with the same cursor leaves out no key
    /// that is still to come, and may repeat others.
    pub fn visit_keys(
        &mut self,
        cursor: &mut KeyCursor,
        mut each: impl FnMut(KeyId, &K) -> Result<bool>,
    ) -> Result<()> {
        self.end_batch()?;
        let mut visit = |this: &mut Self, ids: &[KeyId]| {
            for &id in ids {
                let has_state = this.columns.iter().any(|column| column.borrow().has_value(id));
                if !this.keys.key(id).filter(|_| has_state).map_or(Ok(true), |key| each(id, key))? {
                    return this.end_batch().map(|()| false);
                }
            }
            this.end_batch().map(|()| true)
        };
        let cached: Vec<_> = self.keys.ids().collect();
        if self.is_complete() {
            // One batch, since the end of a batch may evict keys that are still to come.
            self.batch.extend(&cached);
            return visit(self, &cached).map(drop);
        }
        self.write_out(&cached)?;
        loop {
            let chunk = self.stored_keys_after(cursor.0.as_ref())?;
            let Some(last) = chunk.last() else { break };
            let ids = self.begin_batch_of(&chunk)?;
            if !visit(self, &ids)? {
                return Ok(());
            }
            cursor.0 = Some(last.clone());
        }
        cursor.0 = None;
        Ok(())
    }

    /// The next keys that any state has in the store, each once and with no state's id.
    fn stored_keys_after(&self, after: Option<&OwnedKey>) -> Result<Vec<OwnedKey>> {
        let mut all = Vec::new();
        for state in self.columns.iter().map(|column| column.borrow().state()) {
            let (after, full) = (after.map(|key| Key { state, ..key.as_key() }), all.len() + CHUNK_KEYS);
            self.shared.store.borrow_mut().scan(state, after, |key, _| {
                all.push(Key::to_owned(Key { state: 0, ..key }));
                Ok(all.len() < full)
            })?;
        }
        fn order(key: &OwnedKey) -> (u32, &[u8]) {
            (key.as_key().position, key.as_key().bytes)
        }
        all.sort_by(|a, b| order(a).cmp(&order(b)));
        all.dedup_by(|a, b| order(a) == order(b));
        all.truncate(CHUNK_KEYS);
        Ok(all)
    }

    /// How many keys have a value. It is an estimate unless all are cached, but 0 only if there is none.
    fn entries(&self, column: &dyn Column) -> u64 {
        let (state, cached) = (column.state(), column.count() as u64);
        if column.may_have_uncached() {
            self.shared.store.borrow().entries(state).max(cached).max(1)
        } else {
            cached
        }
    }

    fn sample(&self) -> StateSample {
        let stored = self.shared.store.borrow().usage();
        let pages: usize = self.pages.iter().map(|pages| pages.borrow().bytes()).sum();
        StateSample {
            entries: self.columns.iter().map(|column| self.entries(&*column.borrow())).sum(),
            memory_bytes: (self.residency.bytes() + pages) as u64 + stored.memory_bytes,
            disk_bytes: stored.disk_bytes,
            hits: self.look_ups - self.misses,
            misses: self.misses,
        }
    }

    /// Removes all that the store has of a state.
    fn drop_stored(&self, name: &str) -> Result<()> {
        let mut store = self.shared.store.borrow_mut();
        Part::ALL.into_iter().try_for_each(|part| store.remove_through(part.of(name), i64::MAX))
    }
}
