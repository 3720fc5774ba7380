//! The operator of windows in event time and in processing time.
//!
//! In processing time, the millisecond before the current one stands in for the watermark.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::assigner::{Grid, Shape};
use super::early::Early;
use super::panes::{Bounds, Current, Pane, Panes, Rules, bounds_of};
use super::slices::Slicing;
use super::{Calendar, Fold, TimeWindow, WindowFunction, Windows};
use crate::operators::key_selector::NO_KEY;
use crate::operators::{KeySelector, OutputTag, TimeDomain};
use crate::state::{CachedKey, KeyId, KeyedBackend, KeyedState, Layout, Node};
use crate::task::{
    Batch, Checkpoint, Collector, END_OF_TIME, NO_TIMESTAMP, Operator, OperatorContext, TaskIo,
};
use crate::{Counter, Record, Result, Timestamp};

const NO_TIME: &str = "a record without a timestamp reached a window of event time; call \
                       `assign_timestamps_and_watermarks` before it, or use `in_processing_time`";

/// What becomes of records that the watermark has passed.
#[derive(Clone)]
pub(crate) struct Lateness<T> {
    pub allowed_ms: i64,
    pub side_output: Option<OutputTag<T>>,
}

/// A window as snapshots of versions 1 and 2 have it.
#[derive(Serialize, Deserialize)]
struct WholePane<C> {
    start: Timestamp,
    end: Timestamp,
    fired: bool,
    contents: C,
}

enum Assigner {
    Aligned {
        grid: Grid,
        size: i64,
    },
    Sliced(Slicing),
    /// With the window that was found last.
    Calendar(Calendar, TimeWindow),
    Session {
        gap: i64,
    },
}

/// Windows of `T`. That is the type of the input, `In`, unless a join has two.
pub(crate) struct TimeWindows<K, In, T: Record, F: Fold<T>, W, Out> {
    selector: Arc<dyn KeySelector<K, In>>,
    backend: KeyedBackend<K>,
    panes: Panes<F::Contents>,
    /// The ids of the keys of the current batch.
    ids: Vec<KeyId>,
    assigner: Assigner,
    rules: Rules<K, T, F, W, Out>,
    late_output: Option<OutputTag<T>>,
    dropped: Counter,
    io: TaskIo,
}

impl<K: Record + Eq, In, T: Record, F: Fold<T>, W, Out: Record> TimeWindows<K, In, T, F, W, Out>
where
    W: WindowFunction<K, F::Result, Out>,
{
    pub fn open(
        selector: Arc<dyn KeySelector<K, In>>,
        windows: Windows,
        lateness: &Lateness<T>,
        (fold, function): (F, W),
        context: &mut OperatorContext,
    ) -> Result<Self> {
        let (mut backend, restored) = (context.keyed_backend()?, &mut context.restored);
        restored.declare_definition("window", windows.definition())?;
        let name = if windows.slicing().is_some() { "slices" } else { "windows" };
        let state = backend.declare::<F::Own>(name, Layout::Windows, None, restored)?;
        let panes = backend.trees::<Bounds, Pane<F::Contents>, Pane<F::Own>>(&state, None)?;
        let chunks = backend.chunks::<F::Contents, F::Own>(&state)?;
        backend.import::<Vec<WholePane<F::Contents>>, Vec<WholePane<F::Own>>>(
            &state,
            restored,
            |key, all| {
                for WholePane { start, end, fired, contents } in all {
                    panes.push(
                        key,
                        (end, start),
                        Pane { fired, chunks: Box::default(), early: Early::Unset, contents },
                    );
                    panes.roots().set_alarm(key.id, end.saturating_sub(1));
                }
                Ok(())
            },
        )?;
        let (time, allowed_lateness_ms) = match windows.domain {
            TimeDomain::EventTime => (context.restored.watermark(), lateness.allowed_ms),
            TimeDomain::ProcessingTime => (NO_TIMESTAMP, 0),
        };
        let assigner = match (windows.slicing(), windows.shape) {
            (Some(slicing), _) => Assigner::Sliced(slicing),
            (None, Shape::Aligned { size, slide }) => Assigner::Aligned { grid: windows.grid(slide), size },
            (None, Shape::Calendar(calendar)) => {
                Assigner::Calendar(calendar, TimeWindow { start: 0, end: 0 })
            }
            (None, Shape::Session { gap }) => Assigner::Session { gap },
        };
        let (domain, chunk_bytes, types) = (windows.domain, chunks.borrow().page_bytes(), PhantomData);
        let fired_through = NO_TIMESTAMP;
        let operator = Self {
            selector,
            backend,
            panes,
            ids: Vec::new(),
            assigner,
            rules: Rules {
                domain,
                time,
                fired_through,
                allowed_lateness_ms,
                early_interval_ms: windows.early_interval_ms,
                chunks,
                chunk_bytes,
                fold,
                function,
                types,
            },
            late_output: lateness.side_output,
            dropped: context.counter("numLateRecordsDropped")?,
            io: context.io.clone(),
        };
        operator.await_next_alarm();
        Ok(operator)
    }

    /// Fires and discards the windows that are due by `time`, in the order of their ends. It goes on with a firing that
    /// was interrupted if it is given the same time again.
    fn advance(&mut self, time: Timestamp, out: &mut Collector<Out>) -> Result<()> {
        if time < self.rules.time {
            return Ok(());
        }
        self.rules.time = time;
        while let Some((due, id)) = self.backend.next_alarm(&self.panes, time)? {
            let key = CachedKey::new(id, self.backend.keys.key(id).ok_or(NO_KEY)?);
            let mut current = Current { key, out, timestamp: due, alarm: None };
            match self.assigner {
                Assigner::Sliced(slicing) => {
                    self.rules.on_alarm_of_slices(slicing, due, &self.panes, &mut current)?
                }
                _ => self.rules.on_alarm(due, &self.panes, &mut current)?,
            }
            if self.rules.early_interval_ms.is_some() {
                self.rules.fire_early(due, &self.panes, &mut current)?;
            }
            current.alarm.into_iter().for_each(|alarm| self.panes.roots().set_alarm(id, alarm));
            if out.interrupts() {
                return self.backend.end_batch();
            }
        }
        self.rules.fired_through = time;
        self.backend.end_batch()
    }

    /// Adds a batch of any input, whose records `convert` turns into those of the windows.
    pub fn accept<R>(
        &mut self,
        selector: &dyn KeySelector<K, R>,
        batch: &mut Batch<R>,
        convert: impl Fn(R) -> T,
        out: &mut Collector<Out>,
    ) -> Result<()> {
        if self.rules.domain == TimeDomain::ProcessingTime {
            self.advance(self.io.now().saturating_sub(1), out)?;
            batch.timestamps.clear();
            batch.timestamps.resize(batch.records.len(), self.rules.time.saturating_add(1));
        }
        selector.find_ids(batch, &mut self.backend, &mut self.ids)?;
        let dropped =
            self.add_all(out.records_of(batch).map(|(record, time)| (convert(record), time)), out)?;
        self.dropped.add(dropped);
        self.backend.end_batch()?;
        self.await_next_alarm();
        Ok(())
    }

    /// Returns the number of late records that were dropped.
    fn add_all(
        &mut self,
        records: impl Iterator<Item = (T, Timestamp)>,
        out: &mut Collector<Out>,
    ) -> Result<u64> {
        let (mut roots, mut dropped, mut cold_ids) = (self.panes.roots(), 0, &self.ids[..]);
        // The previous record's window if it tumbles and is not yet due, and how far from the end its pane was.
        let (mut recent, mut from_end) = (None::<TimeWindow>, 1);
        for ((record, timestamp), &id) in records.zip(&self.ids) {
            if timestamp == NO_TIMESTAMP {
                return Err(NO_TIME.into());
            }
            let key = || self.backend.keys.key(id).map(|key| CachedKey::new(id, key)).ok_or(NO_KEY);
            // Most records of tumbling windows go into the same window, and a pane that exists.
            if let Some(window) = recent.filter(|it| (it.start..it.end).contains(&timestamp))
                && let Some(Node::Entries(panes)) = roots.get_mut(id)
                && let Some((bounds, pane)) = panes.iter_mut().nth_back(from_end - 1)
                && (*bounds, pane.fired) == (bounds_of(window), false)
            {
                self.rules.fold.add(&mut pane.contents, Cow::Owned(record));
                if F::KEEPS_RECORDS {
                    self.rules.limit_size(pane, &key()?);
                }
                continue;
            }
            drop(roots);
            let mut current = Current { key: key()?, out, timestamp, alarm: None };
            let skipped = match &mut self.assigner {
                Assigner::Aligned { grid, size } => {
                    recent =
                        grid.only_window(timestamp, *size).filter(|it| it.max_timestamp() > self.rules.time);
                    self.rules.add_to_each(
                        grid.windows(timestamp, *size),
                        record,
                        &self.panes,
                        &mut current,
                    )?
                }
                Assigner::Sliced(slicing) => {
                    self.rules.add_to_slice(*slicing, (record, timestamp), &self.panes, &mut current)?
                }
                Assigner::Calendar(calendar, window) => {
                    if !(window.start..window.end).contains(&timestamp) {
                        *window = calendar.window_of(timestamp)?;
                    }
                    recent = Some(*window).filter(|it| it.max_timestamp() > self.rules.time);
                    self.rules.add_to_each([*window].into_iter(), record, &self.panes, &mut current)?
                }
                Assigner::Session { gap } => {
                    let window = TimeWindow { start: timestamp, end: timestamp.saturating_add(*gap) };
                    self.rules.add_to_session(window, record, &self.panes, &mut current)?
                }
            };
            recent = recent.filter(|_| self.rules.early_interval_ms.is_none());
            roots = self.panes.roots();
            current.alarm.into_iter().for_each(|alarm| roots.set_alarm(id, alarm));
            if let Some((window, panes)) = recent.zip(roots.get(id).and_then(Node::entries)) {
                from_end = (panes.len() - panes.partition_point(|((end, _), _)| *end < window.end)).max(1);
            }
            // The first record has shown which panes the others are likely to need. In a short loop the CPU fetches many
            // at a time. The two fields are at the ends of a pane, which is longer than a cache line.
            let ends = |&id: &KeyId| {
                let ((end, _), pane) = roots.get(id)?.entries()?.iter().nth_back(from_end - 1)?;
                Some(end ^ i64::from(pane.fired))
            };
            std::hint::black_box(
                std::mem::take(&mut cold_ids).iter().filter_map(ends).fold(0, |all, it| all ^ it),
            );
            // A record in a gap between sliding windows is skipped without being late.
            match (skipped.filter(|_| self.rules.has_expired(timestamp)), self.late_output) {
                (None, _) => {}
                (Some(_), None) => dropped += 1,
                (Some(record), Some(tag)) => {
                    out.set_timestamp(timestamp);
                    out.side_output(tag.name, record)?;
                }
            }
        }
        Ok(dropped)
    }

    fn await_next_alarm(&self) {
        if let (TimeDomain::ProcessingTime, Some(time)) =
            (self.rules.domain, self.panes.roots().earliest_alarm())
        {
            self.io.tick_at(time.saturating_add(1));
        }
    }
}

impl<K: Record + Eq, In: Record, T: Record + From<In>, F: Fold<T>, W, Out: Record> Operator
    for TimeWindows<K, In, T, F, W, Out>
where
    W: WindowFunction<K, F::Result, Out>,
{
    type In = In;
    type Out = Out;

    fn process(&mut self, batch: &mut Batch<In>, out: &mut Collector<Out>) -> Result<()> {
        self.accept(&*self.selector.clone(), batch, T::from, out)
    }

    fn watermark(&mut self, watermark: Timestamp, out: &mut Collector<Out>) -> Result<()> {
        if self.rules.domain == TimeDomain::EventTime || watermark == END_OF_TIME {
            self.advance(watermark, out)?;
        }
        out.emit_watermark(watermark)
    }

    fn tick(&mut self, now: Timestamp, out: &mut Collector<Out>) -> Result<()> {
        if self.rules.domain == TimeDomain::ProcessingTime {
            self.advance(now.saturating_sub(1), out)?;
            self.await_next_alarm();
        }
        Ok(())
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        if self.rules.domain == TimeDomain::EventTime {
            checkpoint.state.watermark(self.rules.time);
        }
        Ok(())
    }

    fn keyed_state(&mut self) -> Option<&mut dyn KeyedState> {
        Some(&mut self.backend)
    }
}
