//! What a task asks of an operator's keyed state.

use super::KeyedBackend;
use super::stored_keys::StoredKeys;
use crate::encoding::describe;
use crate::metrics::{HotKey, StateSample, StateSize};
use crate::state::snapshot::KeyedEntry;
use crate::state::{RestoredState, SnapshotWriter};
use crate::{Record, Result};
use riffle_protocol::config::Severity;

/// About how many keys a task tidies when it has been called to.
const IDLE_EFFORT: usize = 8 << 10;
/// How much of a key people are shown.
const KEY_CHARS: usize = 100;

pub(crate) trait KeyedState {
    /// The operator has declared all its states. What else the store has is dropped.
    fn end_declarations(&mut self, restored: &RestoredState) -> Result<()>;
    /// How many records the next batch should have at most.
    fn most_records(&self) -> usize;
    /// Fixes what the snapshot holds, and gives up an unfinished one.
    fn begin_snapshot(&mut self, out: &mut SnapshotWriter) -> Result<()>;
    /// Called between batches, until the snapshot has what it is owed.
    fn snapshot_piece(&mut self, out: &mut SnapshotWriter) -> Result<()>;
    /// Called a few times a second, also while no record comes: values expire, and other tasks may need the memory.
    fn maintain(&mut self) -> Result<StateSample>;

    /// The key of the current batch's record at `index`, for people.
    fn describe_key_of(&self, index: usize) -> Option<String>;
    /// The key whose timer or window is firing.
    fn describe_firing_key(&self) -> Option<String>;
    fn hot_keys(&self) -> Vec<HotKey>;
    fn sizes(&self) -> Vec<StateSize>;
}

impl<K: Record + Eq> KeyedState for KeyedBackend<K> {
    fn end_declarations(&mut self, restored: &RestoredState) -> Result<()> {
        let is_declared = |name: &&str| self.states.iter().any(|state| state.name == *name);
        restored.keyed().names().filter(|name| !is_declared(name)).try_for_each(|name| self.drop_stored(name))
    }

    fn most_records(&self) -> usize {
        self.most_records
    }

    fn begin_snapshot(&mut self, out: &mut SnapshotWriter) -> Result<()> {
        self.end_batch()?;
        self.key_codec.begin_snapshot(self.shared.on_changed_value == Severity::Fail);
        self.columns.iter().try_for_each(|column| column.borrow_mut().begin_snapshot())?;
        self.pages.iter().for_each(|pages| pages.borrow_mut().begin_snapshot());
        self.shared.store.borrow_mut().cut()?;

        let mut states = self.states.clone();
        for (state, column) in states.iter_mut().zip(&self.columns) {
            state.count = self.entries(&*column.borrow());
        }
        let (time, next_page) = (self.shared.host.now(), self.shared.next_page.get());
        out.begin_keyed(KeyedEntry { time, next_page, states, runs: Vec::new() });
        Ok(())
    }

    fn snapshot_piece(&mut self, out: &mut SnapshotWriter) -> Result<()> {
        self.shared.store.borrow_mut().maintain()?;
        out.is_stalled = !self.shared.store.borrow().has_room();
        if out.is_stalled {
            return Ok(());
        }
        let keys = &mut StoredKeys { table: &self.keys, codec: &mut self.key_codec };
        for column in &self.columns {
            if !column.borrow_mut().write_piece(keys)? {
                return Ok(());
            }
        }
        for pages in &self.pages {
            if !pages.borrow_mut().write_piece()? {
                return Ok(());
            }
        }
        out.end_keyed(self.shared.store.borrow_mut().checkpoint()?)
    }

    fn maintain(&mut self) -> Result<StateSample> {
        self.hot_keys.adapt();
        self.end_batch_with_effort(IDLE_EFFORT).map(|()| self.sample())
    }

    fn describe_key_of(&self, index: usize) -> Option<String> {
        describe(self.keys.key(*self.batch.get(self.records_from? + index)?)?, KEY_CHARS)
    }

    fn describe_firing_key(&self) -> Option<String> {
        describe(self.keys.key(self.firing?)?, KEY_CHARS)
    }

    fn hot_keys(&self) -> Vec<HotKey> {
        let hottest = self.hot_keys.hottest().into_iter();
        hottest.filter_map(|(key, share)| Some(HotKey { key: describe(key, KEY_CHARS)?, share })).collect()
    }

    fn sizes(&self) -> Vec<StateSize> {
        let size = |(state, bytes): (&str, _)| StateSize {
            uid: self.shared.uid.clone(),
            state: Some(state.into()),
            bytes,
        };
        self.memory_by_state().map(size).collect()
    }
}
