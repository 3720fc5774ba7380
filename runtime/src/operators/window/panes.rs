//! The windows of one key, and what records and time do to them.
//!
//! A window fires when time reaches its last timestamp, and again for each record that comes within the allowed
//! lateness.

use std::borrow::Cow;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::early::Early;
use super::{Fold, TimeWindow, WindowContext, WindowFunction};
use crate::operators::TimeDomain;
use crate::state::{CachedKey, CurrentKey, Leaf, Pages, Trees, from_first};
use crate::task::Collector;
use crate::{Record, Result, Timestamp};

/// A window's end and start. A key's windows are in this order.
pub(super) type Bounds = (Timestamp, Timestamp);

#[inline]
pub(super) fn bounds_of(window: TimeWindow) -> Bounds {
    (window.end, window.start)
}

#[inline]
pub(super) fn window_of((end, start): Bounds) -> TimeWindow {
    TimeWindow { start, end }
}

/// One window of one key. The store has this by its field names.
#[derive(Serialize, Deserialize)]
pub(super) struct Pane<C> {
    /// Its contents have been emitted as they are.
    pub fired: bool,
    /// The pages with its earlier records, if it keeps its records and has many.
    pub chunks: Box<[u64]>,
    #[serde(default, skip_serializing_if = "Early::is_unset")]
    pub early: Early,
    pub contents: C,
}

pub(super) type Panes<C> = Trees<Bounds, Pane<C>>;

/// Applies records and time to the panes of one key.
pub(super) struct Rules<K, T: Clone, F: Fold<T>, W, Out> {
    pub domain: TimeDomain,
    /// Windows up to this time fire.
    pub time: Timestamp,
    /// And those up to this time are known to have fired.
    pub fired_through: Timestamp,
    pub allowed_lateness_ms: i64,
    pub early_interval_ms: Option<i64>,
    pub chunks: Rc<RefCell<Pages<F::Contents>>>,
    pub chunk_bytes: usize,
    pub fold: F,
    pub function: W,
    pub types: PhantomData<fn(K, T) -> Out>,
}

/// The key that is being worked on.
pub(super) struct Current<'a, K, Out> {
    pub key: CachedKey<'a, K>,
    pub out: &'a mut Collector<Out>,
    /// That of the record, or of the alarm.
    pub timestamp: Timestamp,
    /// When it next needs attention, as far as this work has shown.
    pub alarm: Option<Timestamp>,
}

impl<K, Out> Current<'_, K, Out> {
    #[inline]
    pub fn wake_at(&mut self, time: Timestamp) {
        self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
    }
}

impl<K: Record, T: Record, F: Fold<T>, W, Out: Record> Rules<K, T, F, W, Out>
where
    W: WindowFunction<K, F::Result, Out>,
{
    /// Gives the record back if it has no window that is still open.
    pub fn add_to_each(
        &mut self,
        windows: impl Iterator<Item = TimeWindow>,
        record: T,
        panes: &Panes<F::Contents>,
        current: &mut Current<'_, K, Out>,
    ) -> Result<Option<T>> {
        let (time, lateness, key) = (self.time, self.allowed_lateness_ms, current.key);
        let open = windows.take_while(|it| it.max_timestamp().saturating_add(lateness) > time);
        let (mut open, mut record, mut outcome) = (open.map(bounds_of).peekable(), Some(record), Ok(()));
        while outcome.is_ok()
            && let Some(&latest) = open.peek()
        {
            panes.at(
                &key,
                |bound| *bound <= latest,
                |leaf| {
                    let mut next = leaf.len();
                    while outcome.is_ok()
                        && let Some(bounds) = open.next_if(|it| leaf.bound.is_none_or(|bound| bound <= it))
                    {
                        let owned = record.take_if(|_| open.peek().is_none()).map(Cow::Owned);
                        let Some(record) = owned.or(record.as_ref().map(Cow::Borrowed)) else { break };
                        next = self.add_before(next, bounds, record, leaf);
                        outcome = self.on_added(&mut leaf.edit()[next], current);
                    }
                },
            );
        }
        outcome.map(|()| record)
    }

    /// Adds to the window's pane, which is likely to be the one before `next`. Returns its index.
    #[inline]
    pub fn add_before(
        &mut self,
        next: usize,
        bounds: Bounds,
        record: Cow<'_, T>,
        leaf: &mut Leaf<'_, Bounds, Pane<F::Contents>>,
    ) -> usize {
        let guess = next.checked_sub(1).filter(|&index| leaf[index].0 == bounds).ok_or(());
        match guess.or_else(|()| leaf.binary_search_by_key(&bounds, |(it, _)| *it)) {
            Ok(index) => {
                self.fold.add(&mut leaf.edit()[index].1.contents, record);
                index
            }
            Err(index) => {
                leaf.insert(index, bounds, self.new_pane(record));
                index
            }
        }
    }

    fn new_pane(&mut self, record: Cow<'_, T>) -> Pane<F::Contents> {
        Pane { fired: false, chunks: Box::default(), early: Early::Unset, contents: self.fold.begin(record) }
    }

    /// Merges the sessions that `window` touches. Gives the record back if the result is no longer open.
    pub fn add_to_session(
        &mut self,
        mut window: TimeWindow,
        record: T,
        panes: &Panes<F::Contents>,
        current: &mut Current<'_, K, Out>,
    ) -> Result<Option<T>> {
        let (own, key, mut merged) = (window, current.key, None::<Pane<_>>);
        panes.visit(
            &key,
            |(end, _)| *end < own.start,
            |leaf| {
                let first = leaf.partition_point(|((end, _), _)| *end < own.start);
                let end =
                    first + leaf[first..].iter().take_while(|((_, start), _)| *start <= own.end).count();
                let goes_on = end == leaf.len() && !leaf.is_last;
                if first < end {
                    for ((end, start), pane) in leaf.edit().drain(first..end) {
                        window = TimeWindow { start: window.start.min(start), end: window.end.max(end) };
                        match &mut merged {
                            Some(earlier) => self.merge(earlier, pane, &key),
                            None => merged = Some(pane),
                        }
                    }
                }
                goes_on
            },
        );
        let pane = match merged {
            Some(mut pane) => {
                self.fold.add(&mut pane.contents, Cow::Owned(record));
                pane
            }
            None if self.has_expired(window.max_timestamp()) => return Ok(Some(record)),
            None => self.new_pane(Cow::Owned(record)),
        };
        let mut session = (bounds_of(window), pane);
        self.on_added(&mut session, current)?;
        let (bounds, pane) = session;
        panes.at(
            &key,
            |bound| *bound <= bounds,
            |leaf| {
                leaf.insert(leaf.partition_point(|(it, _)| *it < bounds), bounds, pane);
            },
        );
        Ok(None)
    }

    fn merge(&mut self, earlier: &mut Pane<F::Contents>, later: Pane<F::Contents>, key: &impl CurrentKey) {
        earlier.early = earlier.early.merged(later.early);
        if later.chunks.is_empty() {
            return self.fold.merge(&mut earlier.contents, later.contents);
        }
        let between = std::mem::replace(&mut earlier.contents, later.contents);
        self.add_chunk(earlier, between, key);
        earlier.chunks = [&earlier.chunks[..], &later.chunks].concat().into();
    }

    #[cold]
    fn add_chunk(&self, pane: &mut Pane<F::Contents>, chunk: F::Contents, key: &impl CurrentKey) {
        let mut chunks = std::mem::take(&mut pane.chunks).into_vec();
        chunks.reserve_exact(1);
        chunks.push(self.chunks.borrow_mut().create(key.position(), chunk, 0));
        pane.chunks = chunks.into();
    }

    /// Moves a pane's records to a page if they have become many.
    #[inline]
    pub fn limit_size(&self, pane: &mut Pane<F::Contents>, key: &impl CurrentKey) {
        // Chunks grow with their number, so that the list of them stays short.
        if let Some(chunk) = F::take_chunk(&mut pane.contents, self.chunk_bytes + pane.chunks.len() * 16) {
            self.add_chunk(pane, chunk, key);
        }
    }

    #[inline]
    fn on_added(
        &mut self,
        (bounds, pane): &mut (Bounds, Pane<F::Contents>),
        current: &mut Current<'_, K, Out>,
    ) -> Result<()> {
        self.limit_size(pane, &current.key);
        let due = window_of(*bounds).max_timestamp();
        pane.fired = due <= self.time;
        current.wake_at(if pane.fired { self.expiry(due) } else { due });
        if pane.fired {
            return self.fire_and_keep(*bounds, pane, current);
        }
        if let Some(interval) = self.early_interval_ms {
            self.set_early_firing(interval, &mut pane.early, current);
        }
        Ok(())
    }

    pub fn on_alarm(
        &mut self,
        time: Timestamp,
        panes: &Panes<F::Contents>,
        current: &mut Current<'_, K, Out>,
    ) -> Result<()> {
        let (key, due, mut outcome) =
            (current.key, |bounds: Bounds| window_of(bounds).max_timestamp(), Ok(()));
        panes.visit(&key, from_first, |leaf| {
            let expired = leaf.iter().take_while(|(bounds, _)| self.expiry(due(*bounds)) <= time).count();
            if expired > 0 {
                let mut expired = leaf.edit().drain(..expired);
                outcome = expired.try_for_each(|(bounds, pane)| self.fire_and_discard(bounds, pane, current));
            }
            leaf.first().into_iter().for_each(|(first, _)| current.wake_at(self.expiry(due(*first))));
            leaf.is_empty() && outcome.is_ok()
        });
        if self.allowed_lateness_ms == 0 || outcome.is_err() {
            return outcome;
        }
        // An alarm is never later than a window that has yet to fire, so the many that are only kept are passed over.
        let from = time.max(self.fired_through.saturating_add(1));
        panes.visit(
            &key,
            |bound| due(*bound) < from,
            |leaf| {
                for index in leaf.partition_point(|(bounds, _)| due(*bounds) < from)..leaf.len() {
                    match &leaf[index] {
                        (_, Pane { fired: true, .. }) => {}
                        (bounds, _) if due(*bounds) > time => {
                            current.wake_at(due(*bounds));
                            return false;
                        }
                        _ => {
                            let (bounds, pane) = &mut leaf.edit()[index];
                            pane.fired = true;
                            outcome = self.fire_and_keep(*bounds, pane, current);
                            if outcome.is_err() {
                                return false;
                            }
                        }
                    }
                }
                true
            },
        );
        outcome
    }

    pub fn fire_and_keep(
        &mut self,
        bounds: Bounds,
        pane: &Pane<F::Contents>,
        current: &mut Current<'_, K, Out>,
    ) -> Result<()> {
        let contents = self.copy_contents(pane, &current.key);
        self.fire(bounds, contents, current)
    }

    pub fn copy_contents(&mut self, pane: &Pane<F::Contents>, key: &impl CurrentKey) -> F::Contents {
        self.gather(&pane.chunks, pane.contents.clone(), key, |pages, id, chunk| {
            pages.give_back(id, chunk.clone(), None)
        })
    }

    pub fn delete_chunks(&self, chunks: &[u64], key: &impl CurrentKey) {
        for &number in chunks {
            let (mut pages, id) = (self.chunks.borrow_mut(), (key.position(), number));
            pages.take(id);
            pages.delete(id);
        }
    }

    fn fire_and_discard(
        &mut self,
        bounds: Bounds,
        pane: Pane<F::Contents>,
        current: &mut Current<'_, K, Out>,
    ) -> Result<()> {
        if pane.fired {
            self.delete_chunks(&pane.chunks, &current.key);
            return Ok(());
        }
        let contents =
            self.gather(&pane.chunks, pane.contents, &current.key, |pages, id, _| pages.delete(id));
        self.fire(bounds, contents, current)
    }

    /// All of a pane's contents. `settle` gives each chunk's page back, or deletes it.
    #[inline]
    fn gather(
        &mut self,
        chunks: &[u64],
        last: F::Contents,
        key: &impl CurrentKey,
        settle: impl Fn(&mut Pages<F::Contents>, (u32, u64), &F::Contents),
    ) -> F::Contents {
        if chunks.is_empty() {
            return last;
        }
        let (mut pages, position) = (self.chunks.borrow_mut(), key.position());
        let mut earlier = chunks.iter().filter_map(|&number| {
            pages.take((position, number)).inspect(|chunk| settle(&mut pages, (position, number), chunk))
        });
        let Some(mut all) = earlier.next() else { return last };
        earlier.chain([last]).for_each(|later| self.fold.merge(&mut all, later));
        all
    }

    pub fn fire(
        &mut self,
        bounds: Bounds,
        contents: F::Contents,
        Current { key, out, .. }: &mut Current<'_, K, Out>,
    ) -> Result<()> {
        // A chunk that could not be read has failed the task.
        out.check()?;
        let watermark = if self.domain == TimeDomain::EventTime { self.time } else { out.watermark() };
        let (key, window) = (key.key, window_of(bounds));
        let is_early = window.max_timestamp() > self.time;
        out.set_timestamp(window.max_timestamp());
        (self.function)(
            self.fold.result(contents),
            &mut WindowContext { key, window, watermark, is_early, out },
        )
    }

    /// The time at which a window with this last timestamp is discarded.
    pub fn expiry(&self, timestamp: Timestamp) -> Timestamp {
        timestamp.saturating_add(self.allowed_lateness_ms)
    }

    pub fn has_expired(&self, timestamp: Timestamp) -> bool {
        self.expiry(timestamp) <= self.time
    }
}
