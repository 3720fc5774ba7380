//! The aggregate calls of an operator, and their state.
//!
//! Each call has a small accumulator. What can grow without bound is among the [entries](super::entries).

use std::sync::Arc;
use std::time::Duration;

use riffle::engine::serialize_packed;
use riffle::{Error, MapState, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::entries::{Entries, Set};
use super::seen::Seen;
use super::slots::{Slots, Wanted};
use super::{Ctx, Runtime, state};
use crate::expr::{Expr, Scratch};
use crate::functions::aggregates::{Accumulator, Function};
use crate::value::packed::{self, Reader};
use crate::value::{Packed, Value};

#[derive(Clone)]
pub(crate) struct Call {
    pub function: Function,
    pub argument: Expr,
    pub filter: Option<usize>,
    pub is_distinct: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Calls {
    pub all: Vec<Call>,
    pub meanings: Vec<String>,
    pub retracts: bool,
}

/// Of one group, in one window.
#[derive(Clone, Default)]
pub(super) struct Accumulators {
    pub rows: i64,
    /// How many rows it has ever been given.
    pub arrivals: i64,
    by_slot: Vec<Accumulator>,
}

/// Tells a key's windows apart in the map.
pub(super) type Namespace = i64;

pub(super) struct Aggregator {
    calls: Arc<[(usize, Call)]>,
    /// The calls that have the [shared set](Set::Shared), in groups with one argument.
    sharing: Vec<Vec<(usize, Call)>>,
    /// A bit for each of their slots.
    sharing_slots: i64,
    slots: usize,
    retracts: bool,
    has_entries: bool,
    /// A count, and for a candidate its value.
    entries: MapState<Packed, (i64, Packed)>,
    /// Unless entries expire.
    seen: Option<Seen>,
}

impl Calls {
    pub(super) fn wanted(&self, input_updates: bool) -> Wanted<'_> {
        let if_new = match input_updates {
            true => "starts empty, and will be off by each row from before that is retracted",
            false => "starts empty",
        };
        let would_share_sets = !self.retracts && self.all.iter().filter(|call| call.is_distinct).count() > 1;
        Wanted { meanings: &self.meanings, if_new, would_share_sets }
    }

    pub(super) fn open(
        &self,
        runtime: &mut Runtime<'_>,
        slots: &Slots,
        ttl: Option<Duration>,
    ) -> Result<Aggregator> {
        let has_entries = |call: &Call| call.is_distinct || (self.retracts && call.function.keeps_one());
        if slots.shares_sets && self.retracts {
            return Err(
                Error::msg("its distinct values have no counts, which an input that updates needs").fatal()
            );
        }
        let calls = Arc::<[_]>::from_iter(
            self.all.iter().enumerate().map(|(index, call)| (slots.slot_of(index), call.clone())),
        );
        let shares =
            |(slot, call): &&(usize, Call)| slots.shares_sets && call.is_distinct && bit_of(*slot) != 0;
        let mut sharing = Vec::from_iter(calls.iter().filter(shares).cloned());
        let column = |(_, call): &(usize, Call)| call.argument.as_column();
        sharing.sort_by_key(column);
        Ok(Aggregator {
            calls,
            sharing: sharing
                .chunk_by(|a, b| column(a).is_some() && column(a) == column(b))
                .map(Vec::from)
                .collect(),
            sharing_slots: sharing.iter().fold(0, |all, (slot, _)| all | bit_of(*slot)),
            slots: slots.count(),
            retracts: self.retracts,
            has_entries: slots.has_changed || self.all.iter().any(has_entries),
            entries: state::map(runtime, "entries", ttl)?,
            seen: ttl.is_none().then(Seen::default),
        })
    }
}

/// A slot beyond the 64th has none, and its call keeps a set of its own.
#[inline]
fn bit_of(slot: usize) -> i64 {
    1_i64.unbounded_shl(slot as u32)
}

impl Aggregator {
    pub fn calls(&self) -> usize {
        self.calls.len()
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn retracts(&self) -> bool {
        self.retracts
    }

    #[inline]
    fn widen(&self, state: &mut Accumulators) {
        if state.by_slot.len() < self.slots {
            state.by_slot.reserve_exact(self.slots - state.by_slot.len());
            state.by_slot.resize_with(self.slots, Accumulator::default);
        }
    }

    /// Adds a row, or retracts it.
    #[inline]
    pub fn apply(
        &mut self,
        ctx: &Ctx<'_>,
        namespace: Namespace,
        state: &mut Accumulators,
        row: &[Value],
        adds: bool,
    ) -> Result<()> {
        self.apply_to_first(self.slots, ctx, namespace, state, row, adds)
    }

    /// As `apply`, for the calls that were there when the operator had so many slots.
    #[inline]
    pub fn apply_to_first(
        &mut self,
        slots: usize,
        ctx: &Ctx<'_>,
        namespace: Namespace,
        state: &mut Accumulators,
        row: &[Value],
        adds: bool,
    ) -> Result<()> {
        self.widen(state);
        (state.rows, state.arrivals) =
            (state.rows + if adds { 1 } else { -1 }, state.arrivals + i64::from(adds));
        let mut entries = Entries { map: &mut self.entries, seen: &mut self.seen, ctx, namespace };
        let is_given =
            |slot: usize, call: &Call| slot < slots && call.filter.is_none_or(|it| row[it].is_true());
        let mut passed_over = self.sharing_slots;
        for group in &self.sharing {
            let given = group.iter().filter(|(slot, call)| is_given(*slot, call));
            let calls = given.fold(0, |all, (slot, _)| all | bit_of(*slot));
            if calls != 0 {
                let mut scratch = Scratch::default();
                passed_over &=
                    !entries.note(Set::Shared, group[0].1.argument.evaluate(row, &mut scratch)?, calls);
            }
        }
        for (slot, call @ Call { function, argument, is_distinct, .. }) in self.calls.iter() {
            if passed_over & bit_of(*slot) != 0 || !is_given(*slot, call) {
                continue;
            }
            let mut scratch = Scratch::default();
            let (value, accumulator) = (argument.evaluate(row, &mut scratch)?, &mut state.by_slot[*slot]);
            let has_own_set = *is_distinct && self.sharing_slots & bit_of(*slot) == 0;
            if (value.is_null() && !function.takes_null())
                || (has_own_set && !entries.count_distinct(*slot, value, adds, self.retracts))
            {
                continue;
            }
            match (adds, self.retracts && function.keeps_one()) {
                (true, false) => function.add(accumulator, value)?,
                (false, false) => function.retract(accumulator, value)?,
                (true, true) => {
                    entries.add_candidate(*slot, function, value, state.arrivals);
                    function.add(accumulator, value)?;
                }
                (false, true) => entries.retract_candidate(*slot, function, value, accumulator)?,
            }
        }
        Ok(())
    }

    /// Adds all that a later window holds, which stays as it is.
    pub fn merge(
        &mut self,
        ctx: &Ctx<'_>,
        (namespace, state): (Namespace, &mut Accumulators),
        later: (Namespace, &Accumulators),
    ) -> Result<()> {
        self.widen(state);
        (state.rows, state.arrivals) = (state.rows + later.1.rows, state.arrivals + later.1.arrivals);
        let mut entries = Entries { map: &mut self.entries, seen: &mut self.seen, ctx, namespace };
        for (slot, call) in self.calls.iter().filter(|(slot, _)| self.sharing_slots & bit_of(*slot) == 0) {
            let (accumulator, Some(other)) = (&mut state.by_slot[*slot], later.1.by_slot.get(*slot)) else {
                continue;
            };
            match call.is_distinct {
                true => entries
                    .merge(Set::Own(*slot), later.0, |value, _| call.function.add(accumulator, value))?,
                false => call.function.merge(accumulator, other)?,
            }
        }
        if self.sharing.is_empty() {
            return Ok(());
        }
        entries.merge(Set::Shared, later.0, |value, new_to| {
            let takes = |call: &Call| !value.is_null() || call.function.takes_null();
            let mut calls = self
                .sharing
                .iter()
                .flatten()
                .filter(|(slot, call)| new_to & bit_of(*slot) != 0 && takes(call));
            calls.try_for_each(|(slot, call)| call.function.add(&mut state.by_slot[*slot], value))
        })
    }

    /// Whether merging reads no state.
    pub fn merges_in_memory(&self) -> bool {
        self.calls.iter().all(|(_, call)| !call.is_distinct)
    }

    /// As `merge`, where that [reads no state](Self::merges_in_memory).
    #[inline]
    pub fn merge_in_memory(&self, state: &mut Accumulators, later: &Accumulators) -> Result<()> {
        self.widen(state);
        state.rows += later.rows;
        self.calls.iter().try_for_each(|(slot, call)| {
            later.by_slot.get(*slot).map_or(Ok(()), |it| call.function.merge(&mut state.by_slot[*slot], it))
        })
    }

    pub fn begin_peers(&self, state: &mut Accumulators) {
        self.widen(state);
        self.calls.iter().for_each(|(slot, call)| call.function.begin_peers(&mut state.by_slot[*slot]));
    }

    /// Appends the result of each call.
    #[inline]
    pub fn results(&self, state: &Accumulators, out: &mut Vec<Value>) -> Result<()> {
        let empty = Accumulator::default();
        for (slot, call) in self.calls.iter() {
            out.push(call.function.result(state.by_slot.get(*slot).unwrap_or(&empty))?);
        }
        Ok(())
    }

    #[inline]
    pub fn forget(&mut self, ctx: &Ctx<'_>, namespace: Namespace) {
        if self.has_entries {
            self.seen.iter_mut().for_each(Seen::forget);
            let prefix = Packed::build(|out| packed::write_int(namespace, out));
            self.entries.remove_run(ctx, &prefix, |key| key.starts_with(&prefix));
        }
    }
}

impl Serialize for Accumulators {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let memory =
            || size_of::<Self>() + 16 + self.by_slot.iter().map(|it| 8 + it.value.memory()).sum::<usize>();
        serialize_packed(serializer, memory, |out| {
            [self.rows, self.arrivals].into_iter().for_each(|number| packed::write_int(number, out));
            for Accumulator { count, value } in &self.by_slot {
                packed::write_int(*count, out);
                match value {
                    Value::Custom(custom) => packed::write(&custom.to_bytes()?.into(), out),
                    other => packed::write(other, out),
                }
            }
            Ok(())
        })
    }
}

impl<'de> Deserialize<'de> for Accumulators {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        packed::deserialize_with(deserializer, |bytes| {
            // The runtime learns a type's schema from a sample that it makes up.
            if bytes.len() < 2 {
                return Ok(Self::default());
            }
            let mut reader = Reader(bytes);
            let mut state = Self { rows: reader.int()?, arrivals: reader.int()?, by_slot: Vec::new() };
            while !reader.0.is_empty() {
                state.by_slot.push(Accumulator { count: reader.int()?, value: reader.value()? });
            }
            state.by_slot.shrink_to_fit();
            Ok(state)
        })
    }
}
