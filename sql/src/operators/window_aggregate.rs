//! An aggregate in windows that tumble, hop or cumulate. It emits the key, the window's three columns, and the results.
//!
//! A row is added to one slice, however many windows hold it. A key has one timer, for its next window.

use riffle::engine::TimeRules;
use riffle::{Counter, KeyedProcessFunction, MapState, Result, Timer, ValueState};

use super::accumulators::{Accumulators, Aggregator, Calls, Namespace};
use super::release::open_timers;
use super::state::first_from;
use super::{Ctx, Runtime, Setup, slots};
use crate::plan::Windowing;
use crate::row::{Row, RowKind};
use crate::value::Packed;
use crate::value::packed::Reader;

/// Where a window's distinct values are gathered from its slices.
const MERGED: Namespace = Namespace::MIN;

pub(crate) struct WindowAggregate {
    setup: Setup,
    windowing: Windowing,
    /// None in processing time.
    time: Option<usize>,
    aggregator: Aggregator,
    /// By their ends.
    slices: MapState<i64, Accumulators>,
    next_end: ValueState<i64>,
    late: Counter,
}

impl WindowAggregate {
    pub fn open(
        runtime: &mut Runtime<'_>,
        setup: &Setup,
        calls: &Calls,
        windowing: &Windowing,
        time: Option<usize>,
    ) -> Result<Self> {
        let [slots] = slots::open(runtime, &setup.name, [calls.wanted(calls.retracts)])?;
        Ok(Self {
            setup: setup.clone(),
            windowing: windowing.clone(),
            time,
            aggregator: calls.open(runtime, &slots, None)?,
            slices: runtime.map_state("slices")?,
            next_end: runtime.value_state("next-end")?,
            late: open_timers(runtime, TimeRules::default())?,
        })
    }

    /// What the window holds. Each of its slices that no later window needs is gone afterwards.
    fn gather(&mut self, end: i64, ctx: &Ctx<'_>) -> Result<Accumulators> {
        let (shape, mut total, mut ends) = (self.windowing.shape, Accumulators::default(), Vec::new());
        if shape.tumbles() {
            self.aggregator.forget(ctx, end);
            return Ok(self.slices.remove(ctx, &end).unwrap_or_default());
        }
        // The slices of a growing window are folded into its first, unless rows may still be retracted from them.
        let first = shape.first_end(shape.start_of(end));
        let folds = shape.cumulates() && !self.aggregator.retracts();
        if folds {
            total = self.slices.remove(ctx, &first).unwrap_or_default();
        }
        let (is_in_memory, mut merged) = (self.aggregator.merges_in_memory(), Ok(()));
        self.slices.scan(ctx, &i64::MIN, |&slice, held| {
            if slice <= end {
                ends.push(slice);
                merged =
                    if is_in_memory { self.aggregator.merge_in_memory(&mut total, held) } else { Ok(()) };
            }
            slice < end && merged.is_ok()
        });
        merged?;
        for &slice in &ends {
            if !is_in_memory && let Some(held) = self.slices.get(ctx, &slice) {
                self.aggregator.merge(
                    ctx,
                    (if folds { first } else { MERGED }, &mut total),
                    (slice, &held),
                )?;
            }
            if folds || shape.last_end(slice - 1) <= end {
                self.slices.remove(ctx, &slice);
                self.aggregator.forget(ctx, slice);
            }
        }
        match folds {
            true if shape.last_end(end - 1) > end => self.slices.put(ctx, first, total.clone()),
            true => self.aggregator.forget(ctx, first),
            false => self.aggregator.forget(ctx, MERGED),
        }
        Ok(total)
    }
}

impl KeyedProcessFunction for WindowAggregate {
    type Key = Packed;
    type In = Row;
    type Out = Row;

    fn process(&mut self, row: Row, ctx: &mut Ctx<'_>) -> Result<()> {
        self.setup.inputs[0].shape.check(&row)?;
        let (shape, clock) = (self.windowing.shape, &self.windowing.clock);
        let time = clock.time_of(&row.values, self.time, ctx)?;
        let Some(end) = shape.ends_of(time).find(|end| !clock.has_passed(*end, ctx)) else {
            self.late.inc();
            return Ok(());
        };
        let (slice, aggregator) = (shape.slice_of(time), &mut self.aggregator);
        let is_new = self.slices.modify(ctx, slice, |held| {
            let is_new = held.is_none();
            aggregator
                .apply(ctx, slice, held.get_or_insert_default(), &row.values, row.kind.adds())
                .map(|()| is_new)
        })?;
        if is_new && self.next_end.value(ctx).is_none_or(|next| end < next) {
            self.next_end.update(ctx, end);
            clock.await_end(end, ctx);
        }
        Ok(())
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut Ctx<'_>) -> Result<()> {
        let (shape, mut next) = (self.windowing.shape, self.next_end.value(ctx));
        while let Some(end) = next.filter(|end| self.windowing.clock.is_due(*end, timer.timestamp)) {
            let total = self.gather(end, ctx)?;
            if total.rows > 0 {
                let mut values = Vec::with_capacity(5 + self.aggregator.calls());
                Reader(ctx.key()).read_all(&mut values)?;
                values.extend(self.windowing.clock.bounds(shape.start_of(end), end));
                self.aggregator.results(&total, &mut values)?;
                ctx.collect(self.setup.output.row(RowKind::Insert, values))?;
            }
            next = first_from(&self.slices, ctx, &i64::MIN, |_| ())
                .map(|(slice, ())| shape.first_end(slice - 1).max(shape.first_end(end)));
        }
        self.next_end.modify(ctx, |stored| *stored = next);
        next.into_iter().for_each(|end| self.windowing.clock.await_end(end, ctx));
        Ok(())
    }
}
