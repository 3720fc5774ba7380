//! What of an aggregate can grow without bound, in a map beside its accumulators: the values that distinct calls have seen,
//! and those that `MAX` and its kin fall back on when theirs is retracted.

use riffle::{MapState, Result};

use super::Ctx;
use super::accumulators::Namespace;
use super::seen::Seen;
use super::state::{Cursor, first_from};
use crate::functions::aggregates::{Accumulator, Function};
use crate::value::packed::{self, Reader};
use crate::value::{Packed, Value, sort_key};

/// What a key of the map is for, after its window and its slot.
const DISTINCT: u8 = 0;
const CANDIDATE: u8 = 1;
const ARRIVAL: u8 = 2;
const SHARED: u8 = 3;

/// Where distinct calls note their values. A value's entry has a bit for each call that has seen it.
#[derive(Clone, Copy)]
pub(super) enum Set {
    /// That of the call in this slot, which has the lowest bit. If rows can be retracted, the entry is a count instead.
    Own(usize),
    /// A call has the bit of its slot. So one look-up serves all calls that have the same argument.
    Shared,
}

impl Set {
    #[inline]
    fn key(self, namespace: Namespace, rest: impl FnOnce(&mut Vec<u8>)) -> Packed {
        match self {
            Self::Own(slot) => entry_key(namespace, slot, DISTINCT, rest),
            Self::Shared => entry_key(namespace, 0, SHARED, rest),
        }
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

/// Those of one group in one window.
pub(super) struct Entries<'a, 'b> {
    pub map: &'a mut MapState<Packed, (i64, Packed)>,
    pub seen: &'a mut Option<Seen>,
    pub ctx: &'a Ctx<'b>,
    pub namespace: Namespace,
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

    /// Says whether the value has come or gone by this, for the call in `slot`.
    #[inline]
    pub fn count_distinct(&mut self, slot: usize, value: &Value, adds: bool, retracts: bool) -> bool {
        if retracts {
            let key = Set::Own(slot).key(self.namespace, |out| packed::write(value, out));
            return self.count(key, adds, Packed::default);
        }
        self.note(Set::Own(slot), value, 1) != 0
    }

    /// Returns those of the `calls` to which the value is new.
    #[inline]
    pub fn note(&mut self, set: Set, value: &Value, calls: i64) -> i64 {
        let (key, mut new_to) = (set.key(self.namespace, |out| packed::write(value, out)), 0);
        if !self.seen.as_mut().is_some_and(|seen| seen.note(self.ctx.key(), &key, calls)) {
            self.map.put_if(self.ctx, &key, |entry| {
                let known = entry.map_or(0, |(known, _)| *known);
                new_to = calls & !known;
                (new_to != 0).then_some((known | calls, Packed::EMPTY))
            });
        }
        new_to
    }

    /// Notes all that another window has in a set, and gives `each` a value with the calls to which it is new.
    pub fn merge(
        &mut self,
        set: Set,
        other: Namespace,
        mut each: impl FnMut(&Value, i64) -> Result<()>,
    ) -> Result<()> {
        let prefix = set.key(other, |_| {});
        let mut values = Cursor::from(prefix.clone());
        while let Some((key, (calls, _))) = values.next(self.map, self.ctx, |key| key.starts_with(&prefix)) {
            let value = Reader(&key[prefix.len()..]).value()?;
            match self.note(set, &value, if let Set::Shared = set { calls } else { 1 }) {
                0 => {}
                new_to => each(&value, new_to)?,
            }
        }
        Ok(())
    }

    /// The best candidate sorts first.
    fn candidate_key(&self, slot: usize, function: &Function, value: &Value, arrival: i64) -> Packed {
        entry_key(self.namespace, slot, CANDIDATE, |out| match function {
            Function::Extreme(direction) => sort_key::write(value, *direction, out),
            Function::First => out.extend(sort_key::of_int(arrival)),
            _ => out.extend(sort_key::of_int(-arrival)),
        })
    }

    pub fn add_candidate(&mut self, slot: usize, function: &Function, value: &Value, arrival: i64) {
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
    pub fn retract_candidate(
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
