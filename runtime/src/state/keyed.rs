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

use super::keys::warm;
use super::restored::KeyedEntries;
use super::{KeyTable, RestoredState, Slot, SnapshotWriter, StateKind, TimerQueue};
use crate::{Record, Result};

const EQUAL_KEYS: &str = "two stored keys are now equal, so the key's type has changed";

/// One named state: a value or none for each slot.
pub(crate) struct Values<V> {
    values: Vec<Option<V>>,
    cleared: Vec<Slot>,
}

impl<V> Default for Values<V> {
    fn default() -> Self {
        Self { values: Vec::new(), cleared: Vec::new() }
    }
}

impl<V> Values<V> {
    pub fn iter(&self) -> impl Iterator<Item = (Slot, &V)> {
        self.values.iter().enumerate().filter_map(|(slot, value)| Some((slot, value.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.values.iter_mut().flatten()
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Slot, &mut V) -> bool) {
        for (slot, value) in self.values.iter_mut().enumerate() {
            if value.take_if(|value| !keep(slot, value)).is_some() {
                self.cleared.push(slot);
            }
        }
    }

    #[inline]
    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut V> {
        self.values.get_mut(slot)?.as_mut()
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&V> {
        self.values.get(slot)?.as_ref()
    }

    #[inline]
    pub fn modify<R>(&mut self, slot: Slot, change: impl FnOnce(&mut Option<V>) -> R) -> R {
        if slot >= self.values.len() {
            self.values.resize_with(slot + 1, || None);
        }
        let value = &mut self.values[slot];
        let result = change(value);
        if value.is_none() {
            self.cleared.push(slot);
        }
        result
    }
}

/// [`Values`] of any type.
trait Column<K> {
    fn warm(&self, _slots: &[Slot]) {}
    fn take_cleared(&self, into: &mut Vec<Slot>);
    fn retain_empty(&self, slots: &mut Vec<Slot>);
    fn snapshot(
        &self,
        name: &str,
        kind: StateKind,
        keys: &KeyTable<K>,
        out: &mut SnapshotWriter,
    ) -> Result<()>;
}

impl<K: Serialize, V: Serialize> Column<K> for RefCell<Values<V>> {
    fn warm(&self, slots: &[Slot]) {
        warm(&self.borrow().values, slots);
    }

    fn take_cleared(&self, into: &mut Vec<Slot>) {
        into.append(&mut self.borrow_mut().cleared);
    }

    fn retain_empty(&self, slots: &mut Vec<Slot>) {
        let column = self.borrow();
        slots.retain(|&slot| column.get(slot).is_none());
    }

    fn snapshot(
        &self,
        name: &str,
        kind: StateKind,
        keys: &KeyTable<K>,
        out: &mut SnapshotWriter,
    ) -> Result<()> {
        let column = self.borrow();
        out.state(name, kind, column.iter().filter_map(|(slot, value)| Some((keys.key(slot)?, value))))
    }
}

impl<K: Serialize> Column<K> for RefCell<TimerQueue> {
    fn take_cleared(&self, into: &mut Vec<Slot>) {
        into.append(&mut self.borrow_mut().counts.cleared);
    }

    fn retain_empty(&self, slots: &mut Vec<Slot>) {
        let queue = self.borrow();
        slots.retain(|&slot| queue.counts.get(slot).is_none());
    }

    fn snapshot(&self, name: &str, _: StateKind, keys: &KeyTable<K>, out: &mut SnapshotWriter) -> Result<()> {
        out.keyed(name, self.borrow().timers.iter().filter_map(|&(time, slot)| Some((keys.key(slot)?, time))))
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
            column.values = self.restore_first(name, kind, restored)?;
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
        let unused = &mut self.keys.maybe_unused;
        self.columns.iter().for_each(|(.., column)| column.take_cleared(unused));
        self.columns.iter().for_each(|(.., column)| column.retain_empty(unused));
        while let Some(slot) = self.keys.maybe_unused.pop() {
            self.keys.remove(slot);
        }
    }

    pub fn snapshot(&self, out: &mut SnapshotWriter) -> Result<()> {
        self.columns.iter().try_for_each(|(name, kind, column)| column.snapshot(name, *kind, &self.keys, out))
    }

    #[cfg(test)]
    pub fn slot_count(&self) -> usize {
        self.keys.slot_count()
    }
}
