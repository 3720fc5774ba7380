//! `GROUP BY` without a window of its own. It emits the key and then the result of each call.

use riffle::engine::TimeRules;
use riffle::{Counter, KeyedProcessFunction, Result, TimeDomain, Timer, ValueState};

use super::accumulators::{Accumulators, Aggregator, Calls};
use super::release::{Release, open_timers};
use super::{Ctx, Runtime, Setup, slots, state};
use crate::row::{Row, RowKind};
use crate::value::packed::Reader;
use crate::value::{Packed, Value};

pub(crate) struct GroupAggregate {
    setup: Setup,
    release: Release,
    aggregator: Aggregator,
    current: ValueState<Accumulators>,
    /// What the last result was of, while changes wait for a timer.
    emitted: ValueState<Accumulators>,
    late: Counter,
    /// The results before and after a change.
    results: [Vec<Value>; 2],
}

impl GroupAggregate {
    pub fn open(runtime: &mut Runtime<'_>, setup: &Setup, calls: &Calls, release: &Release) -> Result<Self> {
        let [slots] = slots::open(runtime, &setup.name, [calls.wanted(calls.retracts)])?;
        let ttl = setup.ttl.filter(|_| !release.is_final());
        Ok(Self {
            setup: setup.clone(),
            release: release.clone(),
            aggregator: calls.open(runtime, &slots, ttl)?,
            current: state::value(runtime, "accumulators", ttl)?,
            emitted: state::value(runtime, "emitted", None)?,
            late: open_timers(runtime, TimeRules { fires_all_at_end: true, ..TimeRules::default() })?,
            results: Default::default(),
        })
    }

    /// Emits the change from the first results to the second, of which either may not exist.
    fn emit(&mut self, exist: [bool; 2], ctx: &mut Ctx<'_>) -> Result<()> {
        let kinds = match exist {
            // With a time to live, an equal result keeps it alive in the operators that follow.
            [true, true] if self.results[0] == self.results[1] && self.setup.ttl.is_none() => [None, None],
            [true, true] => [Some(RowKind::UpdateBefore), Some(RowKind::UpdateAfter)],
            [existed, exists] => [existed.then_some(RowKind::Delete), exists.then_some(RowKind::Insert)],
        };
        for (kind, results) in kinds.into_iter().zip(&mut self.results) {
            if let Some(kind) = kind {
                let mut values = Vec::with_capacity(results.len() + 3);
                Reader(ctx.key()).read_all(&mut values)?;
                values.append(results);
                ctx.collect(self.setup.output.row(kind, values))?;
            }
            results.clear();
        }
        Ok(())
    }
}

/// Appends the results of a group, and says whether it has any rows.
#[inline]
fn results_of(aggregator: &Aggregator, group: &Accumulators, out: &mut Vec<Value>) -> Result<bool> {
    if group.rows > 0 { aggregator.results(group, out).map(|()| true) } else { Ok(false) }
}

impl KeyedProcessFunction for GroupAggregate {
    type Key = Packed;
    type In = Row;
    type Out = Row;

    fn process(&mut self, row: Row, ctx: &mut Ctx<'_>) -> Result<()> {
        self.setup.inputs[0].shape.check(&row)?;
        if self.release.is_late(&row.values, ctx, &self.late) {
            return Ok(());
        }
        let mut waits = self.emitted.peek(ctx, |_| ()).is_some();
        if !waits && !matches!(self.release, Release::AtOnce) {
            self.emitted.update(ctx, self.current.value(ctx).unwrap_or_default());
            self.release.schedule(&row.values, ctx);
            waits = true;
        }
        let (aggregator, [before, after]) = (&mut self.aggregator, &mut self.results);
        let exist = self.current.modify(ctx, |state| -> Result<_> {
            let mut group = state.take().unwrap_or_default();
            let existed = !waits && results_of(aggregator, &group, before)?;
            // A retraction can be of a row that has expired, or that came before this operator was added.
            if row.kind.adds() || group.rows > 0 {
                aggregator.apply(ctx, 0, &mut group, &row.values, row.kind.adds())?;
            }
            let exists = !waits && results_of(aggregator, &group, after)?;
            match group.rows {
                0 => aggregator.forget(ctx, 0),
                _ => *state = Some(group),
            }
            Ok([existed, exists])
        })?;
        if waits { Ok(()) } else { self.emit(exist, ctx) }
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Ctx<'_>) -> Result<()> {
        let mut exist = [false; 2];
        if let Some(emitted) = self.emitted.modify(ctx, Option::take) {
            let current =
                self.current.peek(ctx, |group| results_of(&self.aggregator, group, &mut self.results[1]));
            exist = [
                results_of(&self.aggregator, &emitted, &mut self.results[0])?,
                current.transpose()? == Some(true),
            ];
        }
        if self.release.is_final() && timer.domain == TimeDomain::EventTime {
            self.current.clear(ctx);
            self.aggregator.forget(ctx, 0);
        }
        self.emit(exist, ctx)
    }
}
