//! Applies a [`WatermarkStrategy`] to each split that a subtask reads, and emits the least of their watermarks.

use std::collections::BTreeMap;

use riffle_protocol::config::RuntimeMode;

use super::alignment::Alignment;
use super::leaps::Leaps;
use super::watermark_strategy::Generator;
use super::{
    Batch, Collector, END_OF_TIME, NO_TIMESTAMP, OperatorContext, TaskIo, Timestamp, WatermarkStrategy,
    millis,
};
use crate::{Record, Result};

pub(crate) struct Watermarker<T> {
    strategy: WatermarkStrategy<T>,
    splits: BTreeMap<u64, SplitTime>,
    /// The highest watermark of any split, finished ones included. It counts when none is active.
    highest: Timestamp,
    alignment: Option<Alignment>,
    /// Is there if the watermark follows the timestamps.
    leaps: Option<Leaps>,
    interval_ms: i64,
    next_tick: Timestamp,
    io: TaskIo,
    /// The watermark that each record of the current batch proposes.
    proposals: Vec<Option<Timestamp>>,
}

#[derive(Clone, Copy)]
struct SplitTime {
    watermark: Timestamp,
    /// Counted in the ticks at which the task could take input. So backpressure does not make a split idle.
    quiet_ms: i64,
    /// What its source has said since its last record.
    standing: Standing,
}

#[derive(Clone, Copy)]
enum Standing {
    Unknown,
    Idle,
    Queued,
}

const UNREAD: SplitTime = SplitTime { watermark: NO_TIMESTAMP, quiet_ms: 0, standing: Standing::Unknown };

impl<T: Record> Watermarker<T> {
    pub fn new(mut strategy: WatermarkStrategy<T>, context: &OperatorContext) -> Self {
        if context.settings.runtime_mode == RuntimeMode::Batch {
            // Time advances only at the end of the input, so no record is late.
            (strategy.generator, strategy.alignment, strategy.is_periodic) = (Generator::None, None, true);
        }
        let alignment = strategy.alignment.as_ref().map(|(_, max_drift_ms)| Alignment::new(*max_drift_ms));
        let (io, interval_ms) = (context.io.clone(), millis(context.settings.watermark_interval).max(1));
        let next_tick = io.now().saturating_add(interval_ms);
        io.tick_at(next_tick);
        let (splits, proposals) = (BTreeMap::new(), Vec::new());
        let leaps = match strategy.generator {
            Generator::Trailing { lag_ms } => Some(Leaps::new(lag_ms, context)),
            _ => None,
        };
        Self {
            strategy,
            splits,
            highest: NO_TIMESTAMP,
            alignment,
            leaps,
            interval_ms,
            next_tick,
            io,
            proposals,
        }
    }

    /// From now on the split holds the watermark back.
    pub fn add_split(&mut self, id: u64) {
        self.splits.entry(id).or_insert(UNREAD);
    }

    /// The split has no more records.
    pub fn remove_split(&mut self, id: u64) {
        self.splits.remove(&id);
    }

    /// Until its next record, the split holds nothing back.
    pub fn mark_idle(&mut self, id: u64) {
        self.splits.entry(id).or_insert(UNREAD).standing = Standing::Idle;
    }

    /// Until its next record, the split does not time out.
    pub fn mark_queued(&mut self, id: u64) {
        self.splits.entry(id).or_insert(UNREAD).standing = Standing::Queued;
    }

    /// The split that was queued may time out again.
    pub fn unqueue(&mut self, id: u64) {
        if let Some(split) = self.splits.get_mut(&id).filter(|it| matches!(it.standing, Standing::Queued)) {
            split.standing = Standing::Unknown;
        }
    }

    /// Tells the consumers what cannot wait for the next tick.
    pub fn splits_changed(&mut self, out: &mut Collector<T>) -> Result<()> {
        if !self.strategy.is_periodic {
            return self.announce(out);
        }
        if self.active().next().is_some() { out.set_idle(false) } else { Ok(()) }
    }

    /// Emits records of one split, with their timestamps.
    pub fn process(&mut self, split: u64, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result<()> {
        self.accept(split, batch, out)?;
        out.pass_on()
    }

    /// As [`Watermarker::process`], but records may stay in `out`, so that many splits fill one batch.
    pub fn accept(&mut self, split: u64, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result<()> {
        if batch.records.is_empty() {
            return Ok(());
        }
        self.assign_timestamps(batch)?;
        out.set_idle(false)?;
        self.io.tick_at(self.next_tick);
        let mut watermark = self.splits.get(&split).unwrap_or(&UNREAD).watermark;
        let latest = self.leaps.as_mut().and_then(|leaps| {
            let latest = batch.timestamps.iter().copied().max()?;
            leaps.observe(split, latest, batch.records.len(), watermark);
            Some(latest)
        });
        if self.strategy.is_periodic {
            if let (Generator::Trailing { lag_ms }, Some(latest)) = (&self.strategy.generator, latest) {
                watermark = watermark.max(latest.saturating_sub(*lag_ms));
            }
            out.forward(batch);
        } else {
            watermark = self.emit_one_by_one(split, watermark, batch, out)?;
        }
        self.splits.insert(split, SplitTime { watermark, ..UNREAD });
        self.highest = self.highest.max(watermark);
        batch.clear();
        Ok(())
    }

    /// Emits the watermark, or that the subtask is idle, if the interval has passed.
    pub fn tick(&mut self, now: Timestamp, out: &mut Collector<T>) -> Result<()> {
        // The second case is a clock that was set back.
        if now >= self.next_tick || now < self.next_tick.saturating_sub(self.interval_ms) {
            self.next_tick = now.saturating_add(self.interval_ms);
            self.announce(out)?;
            self.leaps.iter_mut().for_each(Leaps::warn_if_due);
            let interval_ms = if self.io.mailbox.is_stalled() { 0 } else { self.interval_ms };
            // A split that is paused is not quiet of its own accord.
            let is_read =
                |it: &&mut SplitTime| !self.alignment.as_ref().is_some_and(|by| by.is_ahead(it.watermark));
            for split in self.splits.values_mut().filter(is_read) {
                split.quiet_ms = split.quiet_ms.saturating_add(interval_ms);
            }
        }
        self.io.tick_at(self.next_tick);
        Ok(())
    }

    /// Sets `paused` to the splits that are too far ahead to be read, in order, and says whether all are.
    pub fn align(&mut self, paused: &mut Vec<u64>) -> bool {
        let Some(mut alignment) = self.alignment.take() else { return false };
        let are_all_ahead = alignment.update(self.active().map(|(_, watermark)| watermark), &self.io.mailbox);
        paused.clear();
        paused
            .extend(self.active().filter(|(_, watermark)| alignment.is_ahead(*watermark)).map(|(id, _)| id));
        self.alignment = Some(alignment);
        are_all_ahead
    }

    pub fn split_count(&self) -> usize {
        self.splits.len()
    }

    /// The input has ended. Consumers whose other inputs are idle go on from this last watermark.
    pub fn end(&mut self, out: &mut Collector<T>) -> Result<()> {
        if self.alignment.is_some() {
            self.io.mailbox.post_progress(None);
        }
        self.leaps.iter_mut().for_each(Leaps::warn_if_due);
        out.emit_watermark(self.highest)?;
        out.emit_watermark(END_OF_TIME)
    }

    fn announce(&self, out: &mut Collector<T>) -> Result<()> {
        let least = self.active().map(|(_, watermark)| watermark).min();
        if least.is_some() {
            out.set_idle(false)?;
        }
        out.emit_watermark(least.unwrap_or(self.highest))?;
        out.set_idle(least.is_none())
    }

    fn assign_timestamps(&self, batch: &mut Batch<T>) -> Result<()> {
        if let Some(assign) = &self.strategy.assigner {
            batch.timestamps.clear();
            assign(&batch.records, &mut batch.timestamps);
        } else if batch.timestamps.is_empty() && matches!(self.strategy.generator, Generator::Trailing { .. })
        {
            return Err("the records have no timestamps; give the watermark strategy a \
                        `with_timestamp_assigner`"
                .into());
        }
        Ok(())
    }

    /// Returns the split's new watermark.
    fn emit_one_by_one(
        &mut self,
        split: u64,
        mut watermark: Timestamp,
        batch: &mut Batch<T>,
        out: &mut Collector<T>,
    ) -> Result<Timestamp> {
        self.proposals.clear();
        match &self.strategy.generator {
            Generator::None => {}
            Generator::Trailing { lag_ms } => {
                self.proposals.extend(batch.timestamps.iter().map(|it| Some(it.saturating_sub(*lag_ms))));
            }
            Generator::Markers(find) => find(&batch.records, &mut self.proposals),
        }
        let others = self.active().filter(|&(id, _)| id != split).map(|(_, watermark)| watermark).min();
        let mut proposals = self.proposals.iter();
        batch.drain_timed().try_for_each(|(record, timestamp)| {
            out.set_timestamp(timestamp);
            out.collect(record)?;
            if let Some(&Some(proposed)) = proposals.next() {
                watermark = watermark.max(proposed.min(END_OF_TIME - 1));
            }
            let least = watermark.min(others.unwrap_or(END_OF_TIME));
            let is_due = least > out.watermark().saturating_add(self.strategy.least_step_ms);
            if is_due { out.emit_watermark(least) } else { Ok(()) }
        })?;
        Ok(watermark)
    }

    /// The splits that are not idle, with their watermarks.
    fn active(&self) -> impl Iterator<Item = (u64, Timestamp)> {
        let is_active = |split: &SplitTime| match split.standing {
            Standing::Unknown => self.strategy.idle_after_ms.is_none_or(|it| split.quiet_ms <= it),
            Standing::Idle => false,
            Standing::Queued => true,
        };
        self.splits
            .iter()
            .filter(move |(_, split)| is_active(split))
            .map(|(&id, split)| (id, split.watermark))
    }
}
