//! What every keyed process operator has: a current key, its state and its timers.

use std::ops::{Deref, DerefMut};

use riffle_protocol::config::RuntimeMode;

use super::key_selector::NO_KEY;
use super::timers::Timers;
use super::{KeySelector, OutputTag, OwnKey, RuntimeContext, UnkeyedStates};
use crate::state::{CurrentKey, KeyId, KeyedBackend, SnapshotWriter, position_of};
use crate::task::{Batch, Collector, END_OF_TIME, NO_TIMESTAMP, OperatorContext, TaskIo};
use crate::{Record, Result, Timestamp};

/// Which clock a timer follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeDomain {
    /// The watermark.
    EventTime,
    /// The machine's clock.
    ProcessingTime,
}

/// A timer that is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    /// The time that it was registered for.
    pub timestamp: Timestamp,
    /// The clock that it follows.
    pub domain: TimeDomain,
}

/// A [`RuntimeContext`] that also gives keyed state.
pub struct KeyedRuntimeContext<'a, K> {
    pub(crate) runtime: RuntimeContext<'a>,
    pub(crate) backend: KeyedBackend<K>,
    /// Some state has a time to live.
    pub(crate) expires: bool,
    time: Time,
}

struct Time {
    event_timers: Timers,
    processing_timers: Timers,
    watermark: Timestamp,
    /// The processing time when the current batch began, if any state expires.
    batch_began: Timestamp,
    is_batch_mode: bool,
    rules: Option<TimeRules>,
}

/// For an operator of the engine's own. Its timers come to an end, so they may register others to the last.
#[derive(Clone, Copy, Default)]
pub struct TimeRules {
    /// Timers of processing time fire at the end of the input too.
    pub fires_all_at_end: bool,
    /// How far its output's watermark stays behind that of its input.
    pub watermark_delay_ms: i64,
}

impl Time {
    /// In batch mode all timers fire at the end. As in Flink, those that they register are ignored, or it might never come.
    fn takes_timers(&self) -> bool {
        !self.is_batch_mode || self.watermark != END_OF_TIME || self.rules.is_some()
    }

    fn ends_processing_time(&self) -> bool {
        self.watermark == END_OF_TIME
            && (self.is_batch_mode || self.rules.is_some_and(|it| it.fires_all_at_end))
    }
}

impl<'a, K: Record + Eq> KeyedRuntimeContext<'a, K> {
    pub(crate) fn new(operator: &'a mut OperatorContext) -> Result<Self> {
        let (mut backend, restored) = (operator.keyed_backend()?, &mut operator.restored);
        let time = Time {
            event_timers: Timers::open("timers/event-time", &mut backend, restored)?,
            processing_timers: Timers::open("timers/processing-time", &mut backend, restored)?,
            watermark: restored.watermark(),
            batch_began: 0,
            is_batch_mode: operator.settings.runtime_mode == RuntimeMode::Batch,
            rules: None,
        };
        Ok(Self { runtime: RuntimeContext::new(operator), backend, expires: false, time })
    }

    #[doc(hidden)]
    pub fn set_time_rules(&mut self, rules: TimeRules) {
        self.time.rules = Some(rules);
    }

    pub(crate) fn into_scope(self) -> KeyedScope<K> {
        let Self { runtime, backend, expires, time } = self;
        let (io, unkeyed) = (runtime.operator.io.clone(), runtime.unkeyed);
        let scope = KeyedScope { backend, time, expires, unkeyed, io, ids: Vec::new() };
        scope.await_next_timer();
        scope
    }
}

impl<'a, K> Deref for KeyedRuntimeContext<'a, K> {
    type Target = RuntimeContext<'a>;

    fn deref(&self) -> &Self::Target {
        &self.runtime
    }
}

impl<K> DerefMut for KeyedRuntimeContext<'_, K> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.runtime
    }
}

/// Knows the current key and time, and takes a keyed process function's output and timers.
///
/// A key has at most one timer for each time and domain. Timers fire in the order of their times, and are
/// checkpointed. At the end of the input all event-time timers fire, and no processing-time timer does. In batch mode
/// both kinds fire then and only then, and a timer that one of them registers is ignored.
pub struct KeyedContext<'a, K, Out> {
    key: &'a K,
    pub(crate) id: KeyId,
    position_of: fn(&K) -> u32,
    time: &'a Time,
    pub(crate) out: &'a mut Collector<Out>,
}

impl<K, Out> CurrentKey for KeyedContext<'_, K, Out> {
    #[inline]
    fn id(&self) -> KeyId {
        self.id
    }

    fn position(&self) -> u32 {
        (self.position_of)(self.key)
    }

    #[inline]
    fn now(&self) -> Timestamp {
        self.time.batch_began
    }
}

impl<'a, K, Out> KeyedContext<'a, K, Out> {
    /// The key of the current record or timer.
    #[inline]
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// The operator's watermark, or `Timestamp::MIN` before the first.
    pub fn current_watermark(&self) -> Timestamp {
        self.time.watermark
    }

    /// Asks for a call of `on_timer` when the watermark reaches `time`. If it already has, the call comes when it
    /// next advances.
    pub fn register_event_time_timer(&mut self, time: Timestamp) {
        if self.time.takes_timers() {
            self.time.event_timers.register(self, time);
        }
    }

    /// Asks for a call of `on_timer` when the clock reaches `time`.
    pub fn register_processing_time_timer(&mut self, time: Timestamp) {
        if self.time.takes_timers() {
            self.time.processing_timers.register(self, time);
        }
    }

    /// Deletes the key's event-time timer for `time`, if it has one.
    pub fn delete_event_time_timer(&mut self, time: Timestamp) {
        self.time.event_timers.delete(self, time);
    }

    /// Deletes the key's processing-time timer for `time`, if it has one.
    pub fn delete_processing_time_timer(&mut self, time: Timestamp) {
        self.time.processing_timers.delete(self, time);
    }
}

impl<K, Out: Record> KeyedContext<'_, K, Out> {
    /// As [`Context::collect`](crate::Context::collect).
    #[inline]
    pub fn collect(&mut self, record: Out) -> Result<()> {
        self.out.collect(record)
    }

    /// As [`Context::output`](crate::Context::output).
    pub fn output<S: Record>(&mut self, tag: &OutputTag<S>, record: S) -> Result<()> {
        self.out.side_output(tag.name, record)
    }

    /// The timestamp of the current record or event-time timer, which all that is emitted gets too.
    #[inline]
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.out.timestamp()
    }

    /// The time on the machine's clock.
    pub fn current_processing_time(&self) -> Timestamp {
        self.out.now()
    }
}

/// The keys of a subtask that have state or timers.
pub(crate) struct AllKeys<'a, K> {
    backend: &'a mut KeyedBackend<K>,
    /// These two spare the public API a bound on `K`.
    for_each_key: ForEachKey<K>,
    position_of: fn(&K) -> u32,
    time: &'a Time,
}

type ForEachKey<K> = fn(&mut KeyedBackend<K>, &mut dyn FnMut(KeyId, &K) -> Result<()>) -> Result<()>;

impl<K> AllKeys<'_, K> {
    pub fn for_each<Out>(
        &mut self,
        out: &mut Collector<Out>,
        mut each: impl FnMut(&mut KeyedContext<'_, K, Out>) -> Result<()>,
    ) -> Result<()> {
        let (time, position_of) = (self.time, self.position_of);
        (self.for_each_key)(self.backend, &mut |id, key| {
            out.check()?;
            each(&mut KeyedContext { key, id, position_of, time, out })
        })
    }
}

/// All the state and timers of one subtask of a keyed operator.
pub(crate) struct KeyedScope<K> {
    pub backend: KeyedBackend<K>,
    time: Time,
    expires: bool,
    unkeyed: UnkeyedStates,
    io: TaskIo,
    /// The ids of the keys of the current batch.
    ids: Vec<KeyId>,
}

impl<K: Record + Eq> KeyedScope<K> {
    #[inline]
    pub fn process<T: Clone, Out: Record>(
        &mut self,
        selector: &dyn KeySelector<K, T>,
        batch: &mut Batch<T>,
        out: &mut Collector<Out>,
        mut each: impl FnMut(T, &mut KeyedContext<'_, K, Out>) -> Result<()>,
    ) -> Result<()> {
        self.begin_batch();
        selector.find_ids(batch, &mut self.backend, &mut self.ids)?;
        let (keys, time, mut ids) = (&self.backend.keys, &self.time, self.ids.iter());
        out.for_each(batch, |record, out| {
            let id = *ids.next().ok_or(NO_KEY)?;
            each(record, &mut KeyedContext { key: keys.key(id).ok_or(NO_KEY)?, id, position_of, time, out })
        })?;
        self.end_batch()
    }

    /// Does work that has no key of its own.
    pub fn with_all_keys(&mut self, work: impl FnOnce(AllKeys<'_, K>) -> Result<()>) -> Result<()> {
        self.begin_batch();
        let for_each_key: ForEachKey<K> = |backend, each| backend.for_each_key(each);
        work(AllKeys { backend: &mut self.backend, for_each_key, position_of, time: &self.time })?;
        self.end_batch()
    }

    /// Fires the event-time timers that are due, and passes the watermark on.
    pub fn watermark<Out: Record>(
        &mut self,
        watermark: Timestamp,
        out: &mut Collector<Out>,
        mut on_timer: impl FnMut(Timer, &mut KeyedContext<'_, K, Out>) -> Result<()>,
    ) -> Result<()> {
        // After a restore, the watermarks of the input start lower than this operator's. An equal one goes on with
        // a firing that was interrupted.
        if watermark >= self.time.watermark {
            self.time.watermark = watermark;
            self.fire(TimeDomain::EventTime, watermark, out, &mut on_timer)?;
            if self.time.ends_processing_time() && !out.interrupts() {
                self.fire(TimeDomain::ProcessingTime, watermark, out, &mut on_timer)?;
            }
        }
        let delay_ms =
            self.time.rules.filter(|_| watermark != END_OF_TIME).map_or(0, |it| it.watermark_delay_ms);
        out.emit_watermark(watermark.saturating_sub(delay_ms))
    }

    /// Fires the processing-time timers that are due.
    pub fn tick<Out: Record>(
        &mut self,
        now: Timestamp,
        out: &mut Collector<Out>,
        on_timer: impl FnMut(Timer, &mut KeyedContext<'_, K, Out>) -> Result<()>,
    ) -> Result<()> {
        if self.time.is_batch_mode {
            Ok(())
        } else {
            self.fire(TimeDomain::ProcessingTime, now, out, on_timer)
        }
    }

    pub fn snapshot(&mut self, out: &mut SnapshotWriter) -> Result<()> {
        out.watermark(self.time.watermark);
        self.unkeyed.snapshot(out)
    }

    /// Fires the timers up to `until`, or as many as there is time for.
    pub fn fire<Out: Record>(
        &mut self,
        domain: TimeDomain,
        until: Timestamp,
        out: &mut Collector<Out>,
        mut on_timer: impl FnMut(Timer, &mut KeyedContext<'_, K, Out>) -> Result<()>,
    ) -> Result<()> {
        self.begin_batch();
        let time = &self.time;
        let in_event_time = domain == TimeDomain::EventTime;
        let timers = if in_event_time { &time.event_timers } else { &time.processing_timers };
        while let Some((alarm, id)) = self.backend.next_alarm(&timers.0, until)? {
            let key = self.backend.keys.key(id).ok_or(NO_KEY)?;
            let ctx = &mut KeyedContext { key, id, position_of, time, out };
            if let Some(timestamp) = timers.take_due(ctx, alarm) {
                ctx.out.set_timestamp(if in_event_time { timestamp } else { NO_TIMESTAMP });
                on_timer(Timer { timestamp, domain }, ctx)?;
            }
            if out.interrupts() {
                break;
            }
        }
        self.end_batch()
    }

    fn begin_batch(&mut self) {
        if self.expires {
            self.time.batch_began = self.io.now();
        }
    }

    fn end_batch(&mut self) -> Result<()> {
        self.backend.end_batch()?;
        self.await_next_timer();
        self.unkeyed.end_batch()
    }

    fn await_next_timer(&self) {
        if let Some(time) =
            self.time.processing_timers.0.roots().earliest_alarm().filter(|_| !self.time.is_batch_mode)
        {
            self.io.tick_at(time);
        }
    }
}

impl KeyedScope<u32> {
    pub fn with_key<Out, R>(
        &mut self,
        key: OwnKey,
        out: &mut Collector<Out>,
        work: impl FnOnce(&mut KeyedContext<'_, u32, Out>) -> R,
    ) -> Result<R> {
        key.find(1, &mut self.backend, &mut self.ids)?;
        let result =
            work(&mut KeyedContext { key: &key.0, id: self.ids[0], position_of, time: &self.time, out });
        self.end_batch().map(|()| result)
    }
}
