//! What a task's thread counts, once for each batch or wait, and other threads read.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Gauge;
use super::sample::{Flow, History, SHORT_WINDOW, StateSample, TaskSample};

#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    #[inline]
    pub fn add(&self, more: usize) {
        self.0.fetch_add(more as u64, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The latest of some figure, which may not have been set yet.
pub(crate) struct Latest(AtomicI64);

impl Default for Latest {
    fn default() -> Self {
        Self(i64::MIN.into())
    }
}

impl Latest {
    #[inline]
    pub fn set(&self, value: i64) {
        self.0.store(value, Relaxed);
    }

    pub(super) fn get(&self) -> Option<i64> {
        Some(self.0.load(Relaxed)).filter(|&value| value != i64::MIN)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    Source,
    #[default]
    Transform,
    Sink,
}

/// One subtask of one operator.
pub(crate) struct OperatorMeters {
    pub(super) uid: String,
    pub(super) name: String,
    pub role: Role,
    pub records_in: Count,
    pub records_out: Count,
    pub input_watermark: Latest,
    pub output_watermark: Latest,
    /// For a source: when it last emitted records, and how far behind that the last one's timestamp was.
    pub emitted_at: Latest,
    pub emit_lag_ms: Latest,
    pub(super) state: Mutex<Option<StateSample>>,
    pub(super) opened: Instant,
    history: Mutex<History<2>>,
}

impl Default for OperatorMeters {
    fn default() -> Self {
        let opened = Instant::now();
        Self {
            uid: String::new(),
            name: String::new(),
            role: Role::default(),
            records_in: Count::default(),
            records_out: Count::default(),
            input_watermark: Latest::default(),
            output_watermark: Latest::default(),
            emitted_at: Latest::default(),
            emit_lag_ms: Latest::default(),
            state: Mutex::default(),
            opened,
            history: Mutex::new(History::starting(opened)),
        }
    }
}

impl OperatorMeters {
    pub fn set_state(&self, sample: StateSample) {
        *self.state.lock() = Some(sample);
    }

    /// Records in and out. As in Flink, what a source reads comes in.
    pub(super) fn flows(&self, window: Duration) -> [Flow; 2] {
        let (mut history, out) = (self.history.lock(), self.records_out.get());
        let taken = if self.role == Role::Source { out } else { self.records_in.get() };
        history.flows([taken, out], Instant::now(), window)
    }
}

/// What a task's thread may wait for. At all other times it is busy, waits for storage included.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wait {
    Input,
    Room,
}

/// How a task has spent its time.
struct Timeline {
    started: Instant,
    running_since: Option<Instant>,
    ended: Option<Instant>,
    waiting: Option<(Wait, Instant)>,
    /// Indexed by [`Wait`].
    waited: [Duration; 2],
}

impl Default for Timeline {
    fn default() -> Self {
        let (running_since, ended, waiting, waited) = Default::default();
        Self { started: Instant::now(), running_since, ended, waiting, waited }
    }
}

impl Timeline {
    /// Busy, idle and backpressured microseconds. A wait counts while it lasts, since it may never end.
    fn micros(&self, now: Instant) -> [u64; 3] {
        let (until, mut waited) = (self.ended.unwrap_or(now), self.waited);
        if let Some((wait, since)) = self.waiting {
            waited[wait as usize] += until - since;
        }
        let running = self.running_since.map_or(Duration::ZERO, |since| until - since);
        [running.saturating_sub(waited[0] + waited[1]), waited[0], waited[1]].map(|it| it.as_micros() as u64)
    }
}

/// One attempt of one task.
#[derive(Default)]
pub(crate) struct TaskMeters {
    pub records_out: Count,
    pub bytes_in: Count,
    /// The part of `bytes_in` that came from other processes.
    pub remote_bytes_in: Count,
    pub bytes_out: Count,
    pub alignment_ns: Latest,
    /// From the latest checkpoint's trigger until its snapshot began.
    pub start_delay_ns: Latest,
    /// The backlog of a source that knows it, and of the consumer of an exchange.
    pub pending_records: Mutex<Option<Gauge>>,
    pub unconsumed_records: Latest,
    /// How many partitions its source reads, if that has such.
    pub splits: Latest,
    /// The head of the chain is the first.
    operators: Mutex<Vec<Arc<OperatorMeters>>>,
    timeline: Mutex<Timeline>,
    /// It begins when the task is RUNNING.
    history: Mutex<Option<History<10>>>,
}

/// All that is known of a task at one moment.
pub(super) struct Reading {
    pub sample: TaskSample,
    pub remote_bytes_in: Flow,
    pub is_backpressured: bool,
    pub initialization: Duration,
}

impl TaskMeters {
    pub fn add_operator(&self, uid: &str, name: &str, role: Role) -> Arc<OperatorMeters> {
        let meters =
            Arc::new(OperatorMeters { uid: uid.into(), name: name.into(), role, ..Default::default() });
        self.operators.lock().push(meters.clone());
        meters
    }

    pub(super) fn operators(&self) -> Vec<Arc<OperatorMeters>> {
        self.operators.lock().clone()
    }

    pub fn begin_running(&self) {
        let (mut history, now) = (self.history.lock(), Instant::now());
        *history = Some(History::starting(now));
        self.timeline.lock().running_since = Some(now);
    }

    pub fn end(&self) {
        self.timeline.lock().ended = Some(Instant::now());
    }

    /// Books the time that `wait` takes.
    pub fn waiting<T>(&self, cause: Wait, wait: impl FnOnce() -> T) -> T {
        self.timeline.lock().waiting = Some((cause, Instant::now()));
        let result = wait();
        let mut timeline = self.timeline.lock();
        if let Some((_, since)) = timeline.waiting.take() {
            timeline.waited[cause as usize] += since.elapsed();
        }
        result
    }

    pub fn sample(&self) -> TaskSample {
        self.read(SHORT_WINDOW).sample
    }

    pub(super) fn read(&self, window: Duration) -> Reading {
        let operators = self.operators();
        let with_role = |role| operators.iter().filter(move |operator| operator.role == role);
        let fed = operators.first().filter(|head| head.role != Role::Source);
        let (mut history, timeline) = (self.history.lock(), self.timeline.lock());
        let now = Instant::now();
        let [busy, idle, backpressured] = timeline.micros(now);
        let totals = [
            fed.map_or(0, |head| head.records_in.get()),
            self.records_out.get(),
            self.bytes_in.get(),
            self.remote_bytes_in.get(),
            self.bytes_out.get(),
            with_role(Role::Source).map(|source| source.records_out.get()).sum(),
            with_role(Role::Sink).map(|sink| sink.records_in.get()).sum(),
            busy,
            idle,
            backpressured,
        ];
        let flows = match history.as_mut().filter(|_| timeline.ended.is_none()) {
            Some(history) => history.flows(totals, now, window),
            None => totals.map(|total| Flow { total, per_second: 0.0 }),
        };
        let [records_in, records_out, bytes_in, remote_bytes_in, bytes_out, read, written, micros @ ..] =
            flows;
        let whole = micros.iter().map(|it| it.per_second).sum::<f64>().max(f64::MIN_POSITIVE);
        let [busy_ms, idle_ms, backpressured_ms] =
            micros.map(|it| Flow { total: it.total / 1000, per_second: it.per_second / whole * 1000.0 });
        let watermark = match fed {
            Some(head) => head.input_watermark.get(),
            None => operators.iter().filter_map(|operator| operator.output_watermark.get()).max(),
        };
        let pending = self.pending_records.lock().as_ref().map(|gauge| gauge.get() as u64);
        Reading {
            sample: TaskSample {
                records_in,
                records_out,
                bytes_in,
                bytes_out,
                busy_ms,
                idle_ms,
                backpressured_ms,
                read,
                written,
                watermark,
                backlog: pending.or(self.unconsumed_records.get().map(i64::unsigned_abs)),
                splits: self.splits.get().and_then(|count| count.try_into().ok()),
                state: fed.and_then(|head| *head.state.lock()),
            },
            remote_bytes_in,
            is_backpressured: matches!(timeline.waiting, Some((Wait::Room, _))),
            initialization: timeline.running_since.unwrap_or(now) - timeline.started,
        }
    }
}
