//! The aggregate calls of an operator, and their state.
//!
//! Each call has a small accumulator. What can grow without bound is in a map beside them, an entry at a time: the values
//! that a distinct call has seen, and those that `MAX` and its kin fall back on when theirs is retracted.

use std::sync::Arc;
use std::time::Duration;

use riffle::engine::serialize_packed;
use riffle::{MapState, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::seen::Seen;
use super::slots::{Slots, Wanted};
use super::state::{self, Cursor, first_from};
use super::{Ctx, Runtime};
use crate::expr::{Expr, Scratch};
use crate::functions::aggregates::{Accumulator, Function};
use crate::value::packed::{self, Reader};
use crate::value::{Packed, Value, sort_key};

/// What a key of the map is for, after its window and its slot.
const DISTINCT: u8 = 0;
const CANDIDATE: u8 = 1;
const ARRIVAL: u8 = 2;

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
        Wanted { meanings: &self.meanings, if_new }
    }

    pub(super) fn open(
        &self,
        runtime: &mut Runtime<'_>,
        slots: &Slots,
        ttl: Option<Duration>,
    ) -> Result<Aggregator> {
        let has_entries = |call: &Call| call.is_distinct || (self.retracts && call.function.keeps_one());
        Ok(Aggregator {
            calls: self
                .all
                .iter()
                .enumerate()
                .map(|(index, call)| (slots.slot_of(index), call.clone()))
                .collect(),
            slots: slots.count(),
            retracts: self.retracts,
            has_entries: slots.has_changed || self.all.iter().any(has_entries),
            entries: state::map(runtime, "entries", ttl)?,
            seen: ttl.is_none().then(Seen::default),
        })
    }
}

#[inline]
fn entry_key(namespace: Namespace, slot: usize, purpose: u8, rest: impl FnOnce(&mut Vec<u8>)) -> Packed {
    Packed::build(|out| {
        packed::write_int(namespace, out);
        packed::write_int(slot as i64, out);
        out.push(purpose);
        rest(out);
    })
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
        for (slot, Call { function, argument, filter, is_distinct }) in self.calls.iter() {
            if *slot >= slots || filter.is_some_and(|it| !row[it].is_true()) {
                continue;
            }
            let mut scratch = Scratch::default();
            let (value, accumulator) = (argument.evaluate(row, &mut scratch)?, &mut state.by_slot[*slot]);
            if (value.is_null() && !function.takes_null())
                || (*is_distinct && !entries.count_distinct(*slot, value, adds, self.retracts))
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
        for (slot, call) in self.calls.iter() {
            let (accumulator, Some(other)) = (&mut state.by_slot[*slot], later.1.by_slot.get(*slot)) else {
                continue;
            };
            if !call.is_distinct {
                call.function.merge(accumulator, other)?;
                continue;
            }
            let prefix = entry_key(later.0, *slot, DISTINCT, |_| {});
            let mut values = Cursor::from(prefix.clone());
            while let Some((key, _)) = values.next(&self.entries, ctx, |key| key.starts_with(&prefix)) {
                let value = Reader(&key[prefix.len()..]).value()?;
                if (Entries { map: &mut self.entries, seen: &mut self.seen, ctx, namespace })
                    .count_distinct(*slot, &value, true, false)
                {
                    call.function.add(accumulator, &value)?;
                }
            }
        }
        Ok(())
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

/// Those of one group in one window.
struct Entries<'a, 'b> {
    map: &'a mut MapState<Packed, (i64, Packed)>,
    seen: &'a mut Option<Seen>,
    ctx: &'a Ctx<'b>,
    namespace: Namespace,
}

impl Entries<'_, '_> {
    /// Says whether the value has come or gone by this.
    fn count(&mut self, key: Packed, adds: bool, value: impl FnOnce() -> Packed) -> bool {
        self.map.modify(self.ctx, key, |entry| match (entry.as_mut(), adds) {
            (None, false) => false,
            (None, true) => entry.insert((1, value())).0 == 1,
            (Some((1, _)), false) => entry.take().is_some(),
            (Some((count, _)), _) => {
                *count += if adds { 1 } else { -1 };
                false
            }
        })
    }

    #[inline]
    fn count_distinct(&mut self, slot: usize, value: &Value, adds: bool, retracts: bool) -> bool {
        let key = entry_key(self.namespace, slot, DISTINCT, |out| packed::write(value, out));
        if retracts {
            return self.count(key, adds, Packed::default);
        }
        !self.seen.as_mut().is_some_and(|seen| seen.note(self.ctx.key(), &key))
            && self.map.put_if_absent(self.ctx, &key, (1, Packed::EMPTY))
    }

    /// The best candidate sorts first.
    fn candidate_key(&self, slot: usize, function: &Function, value: &Value, arrival: i64) -> Packed {
        entry_key(self.namespace, slot, CANDIDATE, |out| match function {
            Function::Extreme(direction) => sort_key::write(value, *direction, out),
            Function::First => out.extend(sort_key::of_int(arrival)),
            _ => out.extend(sort_key::of_int(-arrival)),
        })
    }

    fn add_candidate(&mut self, slot: usize, function: &Function, value: &Value, arrival: i64) {
        self.count(self.candidate_key(slot, function, value, arrival), true, || Packed::of([value]));
        if !matches!(function, Function::Extreme(_)) {
            let write = |out: &mut Vec<u8>| {
                packed::write(value, out);
                out.extend(sort_key::of_int(arrival));
            };
            self.count(entry_key(self.namespace, slot, ARRIVAL, write), true, Packed::default);
        }
    }

    /// Of equal values, the one that came first goes.
    fn retract_candidate(
        &mut self,
        slot: usize,
        function: &Function,
        value: &Value,
        accumulator: &mut Accumulator,
    ) -> Result<()> {
        let mut arrival = 0;
        if !matches!(function, Function::Extreme(_)) {
            let prefix = entry_key(self.namespace, slot, ARRIVAL, |out| packed::write(value, out));
            let Some((key, ())) =
                first_from(self.map, self.ctx, &prefix, |_| ()).filter(|(key, ())| key.starts_with(&prefix))
            else {
                return Ok(());
            };
            arrival = sort_key::leading_int(&key[prefix.len()..]);
            self.map.remove(self.ctx, &key);
        }
        if self.count(self.candidate_key(slot, function, value, arrival), false, Packed::default)
            && *value == accumulator.value
        {
            let prefix = entry_key(self.namespace, slot, CANDIDATE, |_| {});
            let best = first_from(self.map, self.ctx, &prefix, |(_, value)| value.clone())
                .filter(|(key, _)| key.starts_with(&prefix));
            accumulator.value =
                best.map(|(_, value)| Reader(&value).value()).transpose()?.unwrap_or_default();
        }
        accumulator.count = (accumulator.count - 1).max((!accumulator.value.is_null()).into());
        Ok(())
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
