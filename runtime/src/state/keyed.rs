//! The keyed state backend, in memory.
//!
//! An operator works a batch at a time: it turns every record's key into a [`Slot`], reads and writes the slots
//! of its [`Values`], and ends the batch. One look-up thus serves all its states, the look-ups of a batch overlap
//! in the CPU, and access cannot fail. Slots mean nothing beyond their batch, so a backend on disk can load and
//! write back at the same two points.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::restored::KeyedEntries;
use super::snapshot::write_all;
use super::{KeyTable, RestoredState, Slot, SnapshotWriter, StateKind, TimerQueue, Values};
use crate::{Record, Result};

const EQUAL_KEYS: &str = "two stored keys are now equal, so the key's type has changed";

/// [`Values`] of any type, or timers.
trait Column<K> {
    fn warm(&self, _slots: &[Slot]) {}
    /// Adds the slots that the batch cleared to `unused`.
    fn end_batch(&self, keys: &KeyTable<K>, unused: &mut Vec<Slot>);
    fn retain_empty(&self, slots: &mut Vec<Slot>);
    /// This and `write_piece` append pairs of key and value, and return their number.
    fn begin_snapshot(&self, keys: &KeyTable<K>, out: &mut Vec<u8>) -> Result<u64>;

    /// Whether pieces remain.
    fn is_in_snapshot(&self) -> bool {
        false
    }

    fn write_piece(&self, _keys: &KeyTable<K>, _out: &mut Vec<u8>) -> Result<u64> {
        Ok(0)
    }
}

impl<K: Serialize, V: Serialize> Column<K> for RefCell<Values<V>> {
    fn warm(&self, slots: &[Slot]) {
        self.borrow().warm(slots);
    }

    fn end_batch(&self, keys: &KeyTable<K>, unused: &mut Vec<Slot>) {
        let mut column = self.borrow_mut();
        column.pair_early_values(keys);
        unused.append(&mut column.cleared);
    }

    fn retain_empty(&self, slots: &mut Vec<Slot>) {
        let column = self.borrow();
        slots.retain(|&slot| column.is_empty_at(slot));
    }

    fn begin_snapshot(&self, keys: &KeyTable<K>, out: &mut Vec<u8>) -> Result<u64> {
        self.borrow_mut().begin_snapshot(keys, out)
    }

    fn is_in_snapshot(&self) -> bool {
        self.borrow().is_in_snapshot()
    }

    fn write_piece(&self, keys: &KeyTable<K>, out: &mut Vec<u8>) -> Result<u64> {
        self.borrow_mut().write_piece(keys, out)
    }
}

impl<K: Serialize> Column<K> for RefCell<TimerQueue> {
    fn end_batch(&self, _: &KeyTable<K>, unused: &mut Vec<Slot>) {
        unused.append(&mut self.borrow_mut().counts.cleared);
    }

    fn retain_empty(&self, slots: &mut Vec<Slot>) {
        let queue = self.borrow();
        slots.retain(|&slot| queue.counts.is_empty_at(slot));
    }

    fn begin_snapshot(&self, keys: &KeyTable<K>, out: &mut Vec<u8>) -> Result<u64> {
        let queue = self.borrow();
        write_all(queue.timers.iter().filter_map(|&(time, slot)| Some((keys.key(slot)?, time))), out)
    }
}

/// All keyed state of one subtask of an operator.
pub(crate) struct KeyedBackend<K> {
    pub keys: KeyTable<K>,
    columns: Vec<(String, StateKind, Rc<dyn Column<K>>)>,
}

impl<K: Record + Eq> KeyedBackend<K> {
    pub fn new() -> Self {
        Self { keys: KeyTable::new(), columns: Vec::new() }
    }

    /// Declares a state, and fills it with what was stored under its name.
    pub fn values<V: Serialize + DeserializeOwned + 'static>(
        &mut self,
        name: &str,
        restored: &mut RestoredState,
    ) -> Result<Rc<RefCell<Values<V>>>> {
        self.values_as(name, StateKind::KeyedValue, restored)
    }

    pub fn values_as<V: Serialize + DeserializeOwned + 'static>(
        &mut self,
        name: &str,
        kind: StateKind,
        restored: &mut RestoredState,
    ) -> Result<Rc<RefCell<Values<V>>>> {
        let mut column = Values::default();
        if self.keys.slot_count() == 0 {
            column = Values::of(self.restore_first(name, kind, restored)?);
        } else {
            self.restore(name, kind, restored, |slot, value| {
                column.modify(slot, |stored| stored.replace(value)).map_or(Ok(()), |_| Err(EQUAL_KEYS.into()))
            })?;
        }
        Ok(self.add_column(name, kind, column))
    }

    /// All keys of the first state are new, so none is looked up. Returns the values by slot.
    fn restore_first<V: DeserializeOwned>(
        &mut self,
        name: &str,
        kind: StateKind,
        restored: &mut RestoredState,
    ) -> Result<Vec<Option<V>>> {
        let likely = restored.likely_keys(name);
        let (mut keys, mut hashes, mut values) =
            (Vec::with_capacity(likely), Vec::with_capacity(likely), Vec::with_capacity(likely));
        restored.take_keyed(name, kind, |entries| {
            hashes.append(&mut entries.hashes);
            keys.extend(entries.keys.drain(..).map(Some));
            values.extend(entries.values.drain(..).map(Some));
            Ok(())
        })?;
        self.keys = KeyTable::of_distinct(keys, hashes)
            .ok_or_else(|| restored.failure::<(K, V)>(name, EQUAL_KEYS.into()))?;
        Ok(values)
    }

    /// Declares timers, with those that were stored under `name`.
    pub fn timers(&mut self, name: &str, restored: &mut RestoredState) -> Result<Rc<RefCell<TimerQueue>>> {
        let mut queue = TimerQueue::default();
        self.restore(name, StateKind::KeyedValue, restored, |slot, time| {
            queue.register(time, slot);
            Ok(())
        })?;
        Ok(self.add_column(name, StateKind::KeyedValue, queue))
    }

    /// Passes each stored value to `insert`, with the slot of its key.
    fn restore<V: DeserializeOwned>(
        &mut self,
        name: &str,
        kind: StateKind,
        restored: &mut RestoredState,
        mut insert: impl FnMut(Slot, V) -> Result<()>,
    ) -> Result<()> {
        let mut slots = Vec::new();
        restored.take_keyed(name, kind, |KeyedEntries { hashes, keys, values }| {
            self.keys.find_all::<K>(hashes, keys.drain(..).map(Cow::Owned), &mut slots);
            self.keys.maybe_unused.clear();
            slots.iter().zip(values.drain(..)).try_for_each(|(&slot, value)| insert(slot, value))
        })
    }

    fn add_column<C: 'static>(&mut self, name: &str, kind: StateKind, column: C) -> Rc<RefCell<C>>
    where
        RefCell<C>: Column<K>,
    {
        let column = Rc::new(RefCell::new(column));
        self.columns.push((name.to_owned(), kind, column.clone()));
        column
    }

    /// Gets the values of a batch's slots ready.
    pub fn begin_batch(&self, slots: &[Slot]) {
        self.columns.iter().for_each(|(.., column)| column.warm(slots));
    }

    /// Forgets the keys that the batch left without any state.
    pub fn end_batch(&mut self) {
        let mut unused = std::mem::take(&mut self.keys.maybe_unused);
        self.columns.iter().for_each(|(.., column)| column.end_batch(&self.keys, &mut unused));
        self.columns.iter().for_each(|(.., column)| column.retain_empty(&mut unused));
        while let Some(slot) = unused.pop() {
            self.keys.remove(slot);
        }
        self.keys.maybe_unused = unused;
    }

    /// Writes the timers and the small states, and fixes the values that [`Self::snapshot_piece`] will write.
    pub fn snapshot(&self, out: &mut SnapshotWriter) -> Result<()> {
        out.expect_pieces();
        self.columns.iter().try_for_each(|(name, kind, column)| {
            out.whole(name, *kind, |bytes| column.begin_snapshot(&self.keys, bytes))
        })
    }

    pub fn snapshot_piece(&self, out: &mut SnapshotWriter) -> Result<()> {
        for (name, kind, column) in self.columns.iter().filter(|(.., column)| column.is_in_snapshot()) {
            out.piece(name, *kind, |bytes| column.write_piece(&self.keys, bytes))?;
            if column.is_in_snapshot() {
                return Ok(());
            }
        }
        out.end_pieces();
        Ok(())
    }

    #[cfg(test)]
    pub fn slot_count(&self) -> usize {
        self.keys.slot_count()
    }
}
