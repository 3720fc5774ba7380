//! Keeps the cached keys within their share of the memory.
//!
//! Rust does not say what a value takes, so that is estimated from what its `Serialize` shows. Keys leave by the clock
//! algorithm: a hand goes round, and takes those that have not been used since it last came by.

use super::KeyedBackend;
use super::stored_keys::StoredKeys;
use crate::state::KeyId;
use crate::state::bits::Bits;
use crate::state::budget::Share;
use crate::{Record, Result};

/// What the key table takes for a key besides the key itself.
const TABLE_BYTES: usize = 16;
/// While the budget is ample, only one in this many of a batch's keys is measured.
const ROUGH_STRIDE: usize = 8;
/// And one in this many is measured again. Growing state is then underestimated by far less than the budget has to spare.
const ROUGH_REPEAT: usize = 256;
/// Measuring a value takes as long as it is large. So each use of a key pays for this many bytes, or for one small value.
const MEASURED_BYTES: usize = 512;
/// The most keys that leave in one round, which bounds the usual pause.
const MOST_EVICTED: usize = 4 << 10;

pub(super) struct Residency {
    share: Share,
    /// By id: what the key and its values point to, in units of [`UNIT`] bytes.
    sizes: Vec<u32>,
    total_size: usize,
    /// How many ids have a size.
    sized: usize,
    /// By column: its part in what was measured lately.
    weights: Vec<usize>,
    /// How many bytes may be measured.
    credit: isize,
    used: Bits,
    hand: KeyId,
}

const UNIT: usize = 8;

impl Residency {
    pub fn new(share: Share) -> Self {
        Self {
            share,
            sizes: Vec::new(),
            total_size: 0,
            sized: 0,
            weights: Vec::new(),
            credit: 0,
            used: Bits::default(),
            hand: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.share.bytes()
    }

    fn size(&self, id: KeyId) -> usize {
        self.sizes.get(id).map_or(0, |&size| size as usize * UNIT)
    }

    fn set_size(&mut self, id: KeyId, bytes: usize) {
        let before = self.size(id);
        if id >= self.sizes.len() {
            self.sizes.resize(id + 1, 0);
        }
        self.sizes[id] = bytes.div_ceil(UNIT).try_into().unwrap_or(u32::MAX);
        self.total_size = self.total_size - before + self.size(id);
        self.sized = self.sized + usize::from(bytes > 0) - usize::from(before > 0);
    }

    pub fn forget(&mut self, id: KeyId) {
        self.used.remove(id);
        if self.size(id) > 0 {
            self.set_size(id, 0);
        }
    }
}

impl<K: Record + Eq> KeyedBackend<K> {
    pub(super) fn keep_to_budget(&mut self) -> Result<()> {
        let is_ample = self.shared.budget.is_ample();
        if std::mem::needs_drop::<K>() || self.columns.iter().any(|column| column.borrow().has_heap()) {
            self.measure_batch(is_ample);
        }
        if !is_ample {
            self.batch.iter().for_each(|&id| self.residency.used.add(id));
        }
        let per_key = self.columns.iter().map(|column| column.borrow().bytes_per_key()).sum::<usize>()
            + size_of::<Option<K>>()
            + TABLE_BYTES;
        let bytes = |this: &Self| this.keys.len() * per_key + this.residency.total_size;
        let mut excess = self.residency.share.hold(bytes(self));
        while excess > 0 {
            let victims = self.pick_victims(excess, per_key);
            self.write_out(&victims)?;
            self.forget(&victims);
            excess = self.residency.share.hold(bytes(self));
            // A little can wait for the next batch. More cannot, as when large values push out small ones.
            if victims.len() < MOST_EVICTED || excess < bytes(self) / 8 {
                break;
            }
        }
        Ok(())
    }

    fn measure_batch(&mut self, is_ample: bool) {
        let (stride, repeat) = if is_ample { (ROUGH_STRIDE, ROUGH_REPEAT) } else { (1, 1) };
        let residency = &mut self.residency;
        let earned = (MEASURED_BYTES * self.batch.len().div_ceil(repeat)) as isize;
        residency.credit = residency.credit.min(0) + earned;
        residency.weights.resize(self.columns.len(), 0);
        if residency.weights.iter().sum::<usize>() > 4 * residency.total_size {
            residency.weights.iter_mut().for_each(|weight| *weight /= 2);
        }
        for &id in self.batch.iter().step_by(stride) {
            // A key that has never been measured is new, or was just read, which took as long.
            if let Some(key) = self.keys.key(id).filter(|_| residency.credit > 0 || residency.size(id) == 0) {
                let mut bytes = self.key_codec.heap_bytes(key);
                for (column, weight) in self.columns.iter().zip(&mut residency.weights) {
                    let own = column.borrow().heap_bytes(id);
                    (bytes, *weight) = (bytes + own, *weight + own);
                }
                if residency.size(id) > 0 {
                    residency.credit = residency.credit.saturating_sub_unsigned(bytes.max(MEASURED_BYTES));
                }
                residency.set_size(id, bytes);
            }
        }
    }

    /// About what each state has in memory, by its name. What is known only of all together is shared out.
    pub(super) fn memory_by_state(&self) -> impl Iterator<Item = (&str, u64)> {
        let (Residency { total_size, sized, weights, .. }, keys) = (&self.residency, self.keys.len());
        let unmeasured =
            if self.shared.budget.is_ample() { keys as f64 / (*sized).max(1) as f64 } else { 1.0 };
        let heap = *total_size as f64 * unmeasured.clamp(1.0, ROUGH_STRIDE as f64);
        let table = (keys * (size_of::<Option<K>>() + TABLE_BYTES)) as f64;
        let counts: Vec<_> = self.columns.iter().map(|column| column.borrow().count()).collect();
        let share = |parts: &[usize], index: usize| {
            Some(*parts.get(index)? as f64 / parts.iter().sum::<usize>() as f64).filter(|it| it.is_finite())
        };
        self.states.iter().zip(&self.columns).enumerate().map(move |(index, (state, column))| {
            let by_count = share(&counts, index).unwrap_or(0.0);
            let shared = table * by_count + heap * share(weights, index).unwrap_or(by_count);
            let pages = self.pages.iter().zip(&self.page_owners).filter(|(_, owner)| **owner == state.name);
            let pages: usize = pages.map(|(pages, _)| pages.borrow().bytes()).sum();
            (&*state.name, (counts[index] * column.borrow().bytes_per_key() + pages) as u64 + shared as u64)
        })
    }

    fn pick_victims(&mut self, mut excess: usize, per_key: usize) -> Vec<KeyId> {
        let (residency, ids, mut victims) = (&mut self.residency, self.keys.id_count(), Vec::new());
        // The second round finds none that was used since the first.
        for _ in 0..(2 * ids).min(64 * MOST_EVICTED) {
            residency.hand = (residency.hand + 1) % ids;
            let id = residency.hand;
            let must_stay = || self.columns.iter().any(|column| column.borrow().must_stay_cached(id));
            if residency.used.remove(id) || self.keys.key(id).is_none() || must_stay() {
                continue;
            }
            // So that the second round does not take it again.
            residency.used.add(id);
            victims.push(id);
            excess = excess.saturating_sub(per_key + residency.size(id));
            if excess == 0 || victims.len() == MOST_EVICTED {
                break;
            }
        }
        victims
    }

    /// Gives the store all that these keys have.
    pub(super) fn write_out(&mut self, ids: &[KeyId]) -> Result<()> {
        let keys = &mut StoredKeys { table: &self.keys, codec: &mut self.key_codec };
        self.columns.iter().try_for_each(|column| column.borrow_mut().write_out(ids, keys))?;
        self.shared.store.borrow_mut().seal()
    }
}
