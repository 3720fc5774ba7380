//! Top-N, and `ORDER BY … LIMIT`. It emits each row, and then its number if that is wanted.

use riffle::engine::TimeRules;
use riffle::{Counter, KeyedProcessFunction, MapState, Result, Timer, ValueState};

use super::release::{Release, open_timers};
use super::slots::{self, Slots, Wanted};
use super::state::{self, Cursor};
use super::{Ctx, Runtime, Setup, SortOrder, without_arrival};
use crate::row::{Row, RowKind};
use crate::value::{Packed, Value};

#[derive(Clone)]
pub(crate) struct Ranking {
    pub order: SortOrder,
    pub offset: usize,
    pub limit: usize,
    pub has_number: bool,
    pub prefers_latest: bool,
    pub release: Release,
}

pub(crate) struct Rank {
    setup: Setup,
    ranking: Ranking,
    slots: Slots,
    /// In order. Beyond the limit they are kept only if rows can be retracted.
    rows: MapState<Packed, Packed>,
    /// How many rows have come, and the key of the one at the limit.
    head: ValueState<(i64, Option<Packed>)>,
    late: Counter,
    /// The rows that a change moves, each with its index.
    moved: Vec<(usize, Packed)>,
}

impl Rank {
    pub fn open(runtime: &mut Runtime<'_>, setup: &Setup, ranking: &Ranking) -> Result<Self> {
        let [slots] = slots::open(runtime, &setup.name, [Wanted::columns(&setup.inputs[0].columns)])?;
        let ttl = setup.ttl.filter(|_| !ranking.release.is_final());
        Ok(Self {
            setup: setup.clone(),
            ranking: ranking.clone(),
            slots,
            rows: state::map(runtime, "rows", ttl)?,
            head: state::value(runtime, "head", ttl)?,
            late: open_timers(runtime, TimeRules::default())?,
            moved: Vec::new(),
        })
    }

    fn unpack(&self, stored: &Packed) -> Result<Vec<Value>> {
        self.slots.row(stored, 1)
    }

    fn emit(&self, kind: RowKind, mut values: Vec<Value>, index: usize, ctx: &mut Ctx<'_>) -> Result<()> {
        values.extend(self.ranking.has_number.then(|| (index + 1).into()));
        ctx.collect(self.setup.output.row(kind, values))
    }

    /// The key of the first stored row that equals a retracted one.
    fn find(&self, row: &[Value], ctx: &Ctx<'_>) -> Option<Packed> {
        let (prefix, packed, mut found) =
            (Packed::build(|out| self.ranking.order.write(row, out)), self.slots.pack(row), None);
        self.rows.scan(ctx, &prefix, |key, stored| {
            let is_peer = *without_arrival(key) == *prefix;
            let is_it = is_peer
                && (*stored == packed || (self.slots.has_changed && self.slots.is_stored_form(stored, row)));
            found = is_it.then(|| key.clone());
            is_peer && !is_it
        });
        found
    }

    /// With the row at `key` in the map: notes the rows from it on that matter, and returns the keys of the last two up to
    /// one beyond the limit.
    fn look(&mut self, key: &Packed, ctx: &Ctx<'_>) -> [Option<Packed>; 2] {
        let Ranking { offset, limit, has_number, .. } = self.ranking;
        let (mut index, mut last_keys) = (0, [None, None]);
        self.moved.clear();
        self.rows.scan(ctx, &Packed::EMPTY, |its_key, row| {
            if index >= offset
                && (!self.moved.is_empty() || its_key >= key)
                && (has_number || self.moved.is_empty() || index == limit)
            {
                self.moved.push((index, row.clone()));
            }
            if index + 1 >= limit {
                last_keys[index + 1 - limit] = Some(its_key.clone());
            }
            index += 1;
            index <= limit
        });
        last_keys
    }

    /// Each place from the changed row on goes from one of the moved rows to its neighbour.
    fn emit_moves(&self, adds: bool, ctx: &mut Ctx<'_>) -> Result<()> {
        let Ranking { offset, limit, has_number, .. } = self.ranking;
        let (keeps_places, mut carried) = (has_number || limit - offset == 1, None);
        for (at, (index, row)) in self.moved.iter().enumerate().take_while(|(_, (index, _))| *index < limit) {
            let with = carried.take().map_or_else(|| self.unpack(row), Ok)?;
            let without = self.moved.get(at + 1).map(|(_, next)| self.unpack(next)).transpose()?;
            let goes_on = at + 2 < self.moved.len() || self.moved.last().is_some_and(|it| it.0 < limit);
            carried = without.as_ref().filter(|_| goes_on).map(|row| {
                let mut copy = Vec::with_capacity(row.capacity());
                copy.extend_from_slice(row);
                copy
            });
            let (old, new) = if adds { (without, Some(with)) } else { (Some(with), without) };
            let kinds = match keeps_places && old.is_some() && new.is_some() {
                true => [RowKind::UpdateBefore, RowKind::UpdateAfter],
                false => [RowKind::Delete, RowKind::Insert],
            };
            kinds
                .into_iter()
                .zip([old, new])
                .try_for_each(|(kind, row)| row.map_or(Ok(()), |row| self.emit(kind, row, *index, ctx)))?;
        }
        Ok(())
    }
}

impl KeyedProcessFunction for Rank {
    type Key = Packed;
    type In = Row;
    type Out = Row;

    fn process(&mut self, row: Row, ctx: &mut Ctx<'_>) -> Result<()> {
        self.setup.inputs[0].shape.check(&row)?;
        if self.ranking.limit <= self.ranking.offset
            || self.ranking.release.is_late(&row.values, ctx, &self.late)
        {
            return Ok(());
        }
        let ((arrivals, mut last), adds, keeps_all) =
            (self.head.value(ctx).unwrap_or_default(), row.kind.adds(), self.setup.inputs[0].updates);
        let arrival = if self.ranking.prefers_latest { -arrivals } else { arrivals };
        let Some(key) = (if adds {
            Some(self.ranking.order.key(&row.values, arrival))
        } else {
            self.find(&row.values, ctx)
        }) else {
            return Ok(());
        };
        let is_beyond = last.as_ref().is_some_and(|last| key > *last);
        if is_beyond && !keeps_all {
            return Ok(());
        }
        if arrivals == 0 {
            self.ranking.release.schedule(&row.values, ctx);
        }
        if adds {
            self.rows.put(ctx, key.clone(), self.slots.pack(&row.values));
        }
        if !is_beyond {
            let [at_limit, beyond] = self.look(&key, ctx);
            if !self.ranking.release.is_final() {
                self.emit_moves(adds, ctx)?;
            }
            beyond.iter().filter(|_| !keeps_all).for_each(|it| _ = self.rows.remove(ctx, it));
            last = if adds { at_limit } else { beyond };
        }
        if !adds {
            self.rows.remove(ctx, &key);
        }
        let is_gone = !adds && last.is_none() && self.rows.is_empty(ctx);
        self.head.modify(ctx, |head| *head = (!is_gone).then_some((arrivals + i64::from(adds), last)));
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Ctx<'_>) -> Result<()> {
        let mut rows = Cursor::from(Packed::EMPTY);
        for index in 0..self.ranking.limit {
            let Some((_, row)) = rows.next(&self.rows, ctx, |_| true) else { break };
            if index >= self.ranking.offset {
                self.emit(RowKind::Insert, self.unpack(&row)?, index, ctx)?;
            }
        }
        self.rows.clear(ctx);
        self.head.clear(ctx);
        Ok(())
    }
}
