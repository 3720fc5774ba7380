//! What the keyed backend does with each of its states, whatever their types: loading, writing and forgetting.

use super::{Encoded, Times, Values};
use crate::Result;
use crate::state::KeyId;
use crate::state::alarms::Alarms;
use crate::state::keys::warm;
use crate::state::shared::{ENTRY_BYTES, PIECE_BYTES};
use crate::state::store::{Key, Side, StateId, Value};

/// Gives the position and the stored bytes of a cached key.
pub(in crate::state) trait KeyBytes {
    fn of(&mut self, id: KeyId) -> Result<(u32, &[u8])>;
}

pub(in crate::state) trait Column {
    fn state(&self) -> StateId;
    /// How many cached keys have a value.
    fn count(&self) -> usize;
    fn may_have_uncached(&self) -> bool;
    fn has_value(&self, id: KeyId) -> bool;
    /// Whether values may point to more memory.
    fn has_heap(&self) -> bool;
    fn warm(&self, ids: &[KeyId]);
    /// What each cached key takes, whether or not it has a value.
    fn bytes_per_key(&self) -> usize;
    fn heap_bytes(&self, id: KeyId) -> usize;
    /// Fails if what a key has here would not be restored as it is. Returns the number of bytes that it encoded.
    fn check(&mut self, id: KeyId) -> Result<usize>;

    /// Reads the values of keys that are new to the cache, and returns how many had one.
    fn load(&mut self, ids: &[KeyId], keys: &mut [Key<'_>]) -> Result<usize>;
    /// Adds the ids that the batch cleared to `unused`.
    fn end_batch(&mut self, keys: &mut dyn KeyBytes, unused: &mut Vec<KeyId>) -> Result<()>;
    /// Drops up to `effort` values that have expired, and adds their ids to `unused`. What the store has of them has
    /// expired too, so they take no tombstones.
    fn drop_expired(&mut self, effort: usize, unused: &mut Vec<KeyId>);
    /// Keeps the ids of which this state needs to know nothing.
    fn retain_unused(&self, ids: &mut Vec<KeyId>);

    fn must_stay_cached(&self, id: KeyId) -> bool;
    /// Writes the values of these ids that the store does not have.
    fn write_out(&mut self, ids: &[KeyId], keys: &mut dyn KeyBytes) -> Result<()>;
    /// The keys leave the cache, and the store has their values.
    fn forget(&mut self, ids: &[KeyId]);

    /// Fixes what the snapshot holds. What an unfinished one was owed stays owed.
    fn begin_snapshot(&mut self) -> Result<()>;
    /// Says whether all that was owed is written.
    fn write_piece(&mut self, keys: &mut dyn KeyBytes) -> Result<bool>;
}

impl<V> Values<V> {
    /// Passes on what was encoded, with its wake-ups.
    fn write(&mut self, side: Side, keys: &mut dyn KeyBytes) -> Result<()> {
        let wake_ups = self.alarms().map(|alarms| alarms.state);
        let (mut store, mut rest) = (self.shared.store.borrow_mut(), &self.bytes[..]);
        for Encoded { id, length, time, needs_wake_up } in self.early.drain(..) {
            let (position, bytes) = keys.of(id)?;
            let key = Key { state: self.state, time: 0, position, bytes };
            let value = length.and_then(|length| rest.split_off(..length));
            store.write(side, key, value.map(|bytes| Value { written: time, bytes }))?;
            if let Some((state, time)) = wake_ups.zip(time).filter(|_| needs_wake_up) {
                store.write(side, Key { state, time, ..key }, Some(Value { written: None, bytes: &[] }))?;
            }
        }
        self.bytes.clear();
        self.bytes.shrink_to(4 * PIECE_BYTES);
        Ok(())
    }

    /// Says whether a piece is full.
    fn add_to_piece(&mut self, id: KeyId) -> Result<bool> {
        let encoded = self.encode(id)?;
        self.early.push(encoded);
        Ok(self.bytes.len() + self.early.len() * ENTRY_BYTES >= PIECE_BYTES)
    }

    /// Whether a snapshot should take all values, in place of what the store has. When nearly all have changed, that spares
    /// a merge with the old ones. They must all be cached, and of one size.
    fn is_worth_writing_anew(&self) -> bool {
        const FEW: usize = 1000;
        let is_plain = !self.may_have_uncached && !std::mem::needs_drop::<V>() && self.alarms().is_none();
        is_plain && self.count > FEW && self.owed.count() >= self.count - self.count / 5
    }

    /// Leaves no trace of the id but its alarm.
    fn reset(&mut self, id: KeyId) {
        self.count -= usize::from(self.values.get_mut(id).and_then(Option::take).is_some());
        for set in [&mut self.changed, &mut self.owed, &mut self.stored] {
            set.remove(id);
        }
        if self.written(id).is_some() {
            self.set_written(id, i64::MAX);
        }
    }
}

impl<V> Column for Values<V> {
    fn state(&self) -> StateId {
        self.state
    }

    fn count(&self) -> usize {
        self.count
    }

    fn may_have_uncached(&self) -> bool {
        self.may_have_uncached
    }

    fn has_heap(&self) -> bool {
        std::mem::needs_drop::<V>() && self.count > 0
    }

    fn has_value(&self, id: KeyId) -> bool {
        self.get(id).is_some()
    }

    fn warm(&self, ids: &[KeyId]) {
        warm(&self.values, ids);
    }

    fn bytes_per_key(&self) -> usize {
        match self.times {
            _ if self.values.is_empty() => 0,
            Times::None => size_of::<Option<V>>(),
            Times::Written { .. } => size_of::<Option<V>>() + size_of::<i64>(),
            Times::Alarms(_) => size_of::<Option<V>>() + Alarms::BYTES_PER_KEY,
        }
    }

    fn heap_bytes(&self, id: KeyId) -> usize {
        self.get(id).map_or(0, |value| self.codec.heap_bytes(value))
    }

    fn check(&mut self, id: KeyId) -> Result<usize> {
        self.values.get(id).and_then(Option::as_ref).map_or(Ok(0), |value| self.codec.check(value))
    }

    fn load(&mut self, ids: &[KeyId], keys: &mut [Key<'_>]) -> Result<usize> {
        keys.iter_mut().for_each(|key| key.state = self.state);
        let (shared, count) = (self.shared.clone(), self.count);
        let last_expired = match self.times {
            Times::Written { ttl_ms, .. } => Some(shared.host.now().saturating_sub(ttl_ms)),
            _ => None,
        };
        shared.store.borrow_mut().get_many(keys, |index, Value { written, bytes }| {
            if written.is_some() && written <= last_expired {
                return Ok(());
            }
            let (id, value) = (ids[index], self.codec.decode(bytes)?);
            self.with(id, |place| *place = Some(value));
            self.stored.add(id);
            if let Some(time) = written {
                self.set_written(id, time);
                self.alarms_mut().into_iter().for_each(|alarms| alarms.set(id, time, true));
            }
            Ok(())
        })?;
        Ok(self.count - count)
    }

    fn end_batch(&mut self, keys: &mut dyn KeyBytes, unused: &mut Vec<KeyId>) -> Result<()> {
        if !self.early.is_empty() {
            self.write(Side::BeforeCut, keys)?;
        }
        unused.append(&mut self.cleared);
        Ok(())
    }

    fn drop_expired(&mut self, effort: usize, unused: &mut Vec<KeyId>) {
        let Times::Written { ttl_ms, at, hand } = &mut self.times else { return };
        let start = if *hand < at.len() { *hand } else { 0 };
        let (last_expired, first_new) = (self.shared.host.now().saturating_sub(*ttl_ms), unused.len());
        let mut expired = (start..at.len().min(start + effort * 16)).inspect(|id| *hand = id + 1);
        unused.extend(expired.by_ref().filter(|&id| at[id] <= last_expired).take(effort));
        unused[first_new..].iter().for_each(|&id| self.reset(id));
    }

    fn retain_unused(&self, ids: &mut Vec<KeyId>) {
        ids.retain(|&id| !self.has_news(id));
    }

    fn must_stay_cached(&self, id: KeyId) -> bool {
        self.has_value(id) && self.alarms().is_some_and(|alarms| alarms.holds_in_cache(id))
    }

    fn write_out(&mut self, ids: &[KeyId], keys: &mut dyn KeyBytes) -> Result<()> {
        for side in [Side::BeforeCut, Side::Latest] {
            for &id in ids {
                let set = if side == Side::BeforeCut { &mut self.owed } else { &mut self.changed };
                if set.remove(id) && self.has_news(id) && self.add_to_piece(id)? {
                    self.write(side, keys)?;
                }
            }
            self.write(side, keys)?;
        }
        Ok(())
    }

    fn forget(&mut self, ids: &[KeyId]) {
        for &id in ids {
            self.may_have_uncached |= self.has_value(id);
            match (self.has_value(id), self.alarms_mut()) {
                (true, Some(alarms)) => alarms.evict(id),
                (false, Some(alarms)) => alarms.cancel(id),
                (_, None) => {}
            }
            self.reset(id);
        }
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        self.codec.begin_snapshot();
        self.owed.absorb(&mut self.changed);
        self.owed_from = Some(0);
        if self.is_worth_writing_anew() {
            self.owed.absorb(&mut self.stored.clone());
            self.shared.store.borrow_mut().remove_through(self.state, i64::MAX)?;
        }
        self.alarms()
            .map_or(Ok(()), |alarms| alarms.remove_past_wake_ups(&mut self.shared.store.borrow_mut()))
    }

    fn write_piece(&mut self, keys: &mut dyn KeyBytes) -> Result<bool> {
        while let Some(from) = self.owed_from {
            self.owed_from = self.owed.first_near(from);
            let Some(id) = self.owed_from else { break };
            self.owed.remove(id);
            if self.has_news(id) && self.add_to_piece(id)? {
                break;
            }
        }
        self.write(Side::BeforeCut, keys).map(|()| self.owed_from.is_none())
    }
}
