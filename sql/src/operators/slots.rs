//! Where each column and each accumulator stands in stored values.
//!
//! A slot is given to a meaning once and for good. A changed query finds its old slots by their meanings, and adds new ones
//! at the end. So nothing is rewritten: a value that was stored before a slot was added is just shorter.

use riffle::Result;
use riffle::engine::Remarks;
use serde::{Deserialize, Serialize};

use super::Runtime;
use crate::value::packed::{self, Reader};
use crate::value::{NULL, Packed, Value};

/// In version 1 no calls share a set.
const VERSION: u32 = 2;

/// As it is stored with the operator's schemas, in JSON.
#[derive(Default, Serialize, Deserialize)]
struct Description {
    version: u32,
    groups: Vec<Group>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Group {
    /// One that has been dropped is null.
    slots: Vec<Option<String>>,
    /// Some values may have been stored with other slots.
    has_changed: bool,
    /// Distinct calls note their values in one set. It is decided when the state begins.
    #[serde(default)]
    shares_sets: bool,
}

/// What is wanted in one kind of stored value.
pub(super) struct Wanted<'a> {
    pub meanings: &'a [String],
    /// What becomes of a new one.
    pub if_new: &'static str,
    pub would_share_sets: bool,
}

impl<'a> Wanted<'a> {
    pub fn columns(meanings: &'a [String]) -> Self {
        Self { meanings, if_new: "is NULL in the rows that it has already", would_share_sets: false }
    }
}

#[derive(Default)]
pub(super) struct Slots {
    /// For each slot, the position of what it holds.
    positions: Vec<Option<usize>>,
    width: usize,
    pub has_changed: bool,
    pub shares_sets: bool,
}

pub(super) fn open<const N: usize>(
    runtime: &mut Runtime<'_>,
    name: &str,
    wanted: [Wanted<'_>; N],
) -> Result<[Slots; N]> {
    let mut all = std::array::from_fn(|_| Slots::default());
    runtime.describe_state(|stored, may_drop, remarks| {
        let known = latest(stored)
            .map_err(|why| remarks.refused.push(format!("the state of `{name}` {why}")))
            .ok()
            .flatten();
        let mut groups = Vec::new();
        for (index, wanted) in wanted.iter().enumerate() {
            let mut group = known.as_ref().and_then(|it| it.groups.get(index).cloned());
            let is_new = group.is_none();
            let group =
                group.get_or_insert(Group { shares_sets: wanted.would_share_sets, ..Group::default() });
            let mut unheard = Remarks::default();
            all[index] = assign(group, wanted, name, may_drop, if is_new { &mut unheard } else { remarks });
            group.has_changed &= !is_new;
            all[index].has_changed = group.has_changed;
            groups.push(group.clone());
        }
        serde_json::to_string(&Description { version: VERSION, groups }).unwrap_or_default()
    })?;
    Ok(all)
}

/// Subtasks that checkpoint apart may have descriptions of different revisions.
fn latest(stored: &[&str]) -> Result<Option<Description>, &'static str> {
    let read = |text: &&str| {
        serde_json::from_str::<Description>(text).ok().filter(|it| (1..=VERSION).contains(&it.version))
    };
    let all = stored.iter().map(read).collect::<Option<Vec<_>>>().ok_or("was stored by a later release")?;
    let merged = all.into_iter().try_fold(None::<Description>, |merged, other| {
        let Some(mut merged) = merged else { return Some(Some(other)) };
        for (ours, theirs) in merged.groups.iter_mut().zip(other.groups) {
            (ours.shares_sets == theirs.shares_sets).then_some(())?;
            ours.has_changed |= theirs.has_changed;
            for (index, slot) in theirs.slots.into_iter().enumerate() {
                match ours.slots.get_mut(index) {
                    None => ours.slots.push(slot),
                    Some(own) if own.is_none() || slot.is_none() => *own = None,
                    Some(own) => (*own == slot).then_some(())?,
                }
            }
        }
        Some(Some(merged))
    });
    merged.ok_or("comes from two queries that differ; go back to the later of them until every region has a checkpoint")
}

fn assign(
    group: &mut Group,
    wanted: &Wanted<'_>,
    name: &str,
    may_drop: bool,
    remarks: &mut Remarks,
) -> Slots {
    let mut positions = vec![None; group.slots.len()];
    for (position, meaning) in wanted.meanings.iter().enumerate() {
        match (0..positions.len())
            .find(|slot| positions[*slot].is_none() && group.slots[*slot].as_ref() == Some(meaning))
        {
            Some(slot) => positions[slot] = Some(position),
            None => {
                remarks.allowed.push(format!("in `{name}`, `{meaning}` {}", wanted.if_new));
                group.slots.push(Some(meaning.clone()));
                group.has_changed = true;
                positions.push(Some(position));
            }
        }
    }
    for meaning in group
        .slots
        .iter_mut()
        .zip(&positions)
        .filter(|(_, it)| it.is_none())
        .filter_map(|(slot, _)| slot.take())
    {
        group.has_changed = true;
        match may_drop {
            true => remarks.allowed.push(format!("in `{name}`, `{meaning}` is dropped, as asked")),
            false => remarks.refused.push(format!(
                "`{name}` would lose what it has of `{meaning}`. To drop it, set `allowNonRestoredState` or \
                 `execution.state-recovery.ignore-unclaimed-state`"
            )),
        }
    }
    Slots { positions, width: wanted.meanings.len(), has_changed: false, shares_sets: group.shares_sets }
}

impl Slots {
    /// With those that have been dropped.
    pub fn count(&self) -> usize {
        self.positions.len()
    }

    pub fn slot_of(&self, position: usize) -> usize {
        self.positions.iter().position(|it| *it == Some(position)).unwrap_or_default()
    }

    #[inline]
    pub fn write(&self, row: &[Value], out: &mut Vec<u8>) {
        self.positions
            .iter()
            .for_each(|position| packed::write(position.and_then(|it| row.get(it)).unwrap_or(&NULL), out));
    }

    #[inline]
    pub fn pack(&self, row: &[Value]) -> Packed {
        Packed::build(|out| self.write(row, out))
    }

    /// Appends the row.
    #[inline]
    pub fn unpack(&self, stored: &[u8], out: &mut Vec<Value>) -> Result<()> {
        let (start, mut reader) = (out.len(), Reader(stored));
        out.resize_with(start + self.width, Value::default);
        for position in &self.positions {
            if reader.0.is_empty() {
                break;
            }
            match position {
                Some(position) => reader.read_to(&mut out[start + position])?,
                None => _ = reader.value()?,
            }
        }
        Ok(())
    }

    pub fn row(&self, stored: &[u8], room: usize) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(self.width + room);
        self.unpack(stored, &mut values).map(|()| values)
    }

    pub fn nulls(&self) -> impl Iterator<Item = Value> {
        std::iter::repeat_n(Value::Null, self.width)
    }

    /// Whether it is `row`, as far as it was stored.
    pub fn is_stored_form(&self, stored: &[u8], row: &[Value]) -> bool {
        let mut reader = Reader(stored);
        self.positions.iter().all(|position| {
            reader.0.is_empty()
                || reader.value().is_ok_and(|value| position.is_none_or(|it| row[it] == value))
        })
    }
}
