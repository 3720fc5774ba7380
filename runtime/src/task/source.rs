//! What a source implements, and the head of a task that reads one.

mod output;
mod pace;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::CheckpointId;
use tokio::runtime::Handle;

use super::chain::Signal;
use super::drain_rate::DrainRate;
use super::event_loop::{Head, PROCESSING, Step};
use super::mailbox::Mailbox;
use super::{
    Checkpoint, Collector, Consumers, OperatorContext, TaskIo, WatermarkStrategy, Watermarker, catch_panic,
};
use crate::{Record, Result};
pub use output::{ReadStatus, SourceOutput};
use pace::Pace;

/// A longer wait is cut to this, so that adding it to the clock cannot overflow.
const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// A source whose input is divided into splits, with its own stored formats. A subtask reads the splits that it owns.
pub(crate) trait EngineSource: Send + Sync + 'static {
    type Record: Record;
    type Reader: EngineReader<Record = Self::Record>;

    /// Decides, on the JobManager, what all subtasks must agree on. `known` is what earlier revisions decided.
    fn resolve(
        &self,
        _known: Option<&Bytes>,
        _settings: &Settings,
        _runtime: &Handle,
    ) -> Result<Option<Bytes>> {
        Ok(None)
    }

    fn open(&self, setup: Option<&Bytes>, context: &mut OperatorContext) -> Result<Self::Reader>;

    /// The most records each second, over all subtasks.
    fn rate(&self) -> Option<NonZeroU64>;

    /// Whether its input ends, if it knows.
    fn is_bounded(&self) -> Option<bool>;
}

pub(crate) trait EngineReader: 'static {
    type Record: Record;

    /// Whether its splits are lasting partitions, so that a subtask beyond their number would have nothing to read.
    const HAS_PARTITIONS: bool = false;

    fn read(&mut self, out: &mut SourceOutput<Self::Record>) -> Result<ReadStatus>;

    /// Writes the position in each split.
    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()>;

    /// Completions may be skipped or repeated.
    fn complete(&mut self, _checkpoint: CheckpointId) -> Result<()> {
        Ok(())
    }

    /// Where the records of the last read that had any came from.
    fn place(&mut self, read: LastRead<'_>) -> Option<String>;

    /// This subtask's part of the input, from 0 to 1, and so its part of the rate.
    fn share(&self) -> f64;
}

/// What a source is told when it is asked for its [place](EngineReader::place).
#[derive(Clone, Copy)]
pub(crate) struct LastRead<'a> {
    /// The splits that gave records, and how many each.
    pub splits: &'a [(u64, usize)],
    /// The task is ending, so an exact answer is worth reading a file for.
    pub may_read: bool,
}

/// An open source with all that follows it.
pub(crate) struct SourceHead(pub(super) Box<dyn Head>);

pub(crate) fn source_head<S: EngineSource>(
    source: &S,
    watermarks: WatermarkStrategy<S::Record>,
    setup: Option<&Bytes>,
    mut context: OperatorContext,
    consumers: Consumers,
) -> Result<SourceHead> {
    let reader = context.open(|context| source.open(setup, context))?;
    let per_second = source.rate().map(|rate| rate.get() as f64 * reader.share()).filter(|&rate| rate > 0.0);
    let watermarker = Watermarker::new(watermarks, &context);
    let mailbox = context.io.mailbox;
    Ok(SourceHead(Box::new(Reading {
        reader,
        read: SourceOutput::new(),
        watermarker,
        is_reading: false,
        is_in_reader: false,
        out: Collector::new(consumers, mailbox.clone())?,
        pace: per_second.map(Pace::new),
        resting_until: None,
        now_paused: Vec::new(),
        is_ahead: false,
        name: context.name,
        uid: context.uid,
        schemas: context.restored.declared_schemas()?,
        mailbox,
    })))
}

struct Reading<R: EngineReader> {
    reader: R,
    read: SourceOutput<R::Record>,
    watermarker: Watermarker<R::Record>,
    /// From the first read to the last. Before, the subtask does not know its splits, and must not be taken for idle.
    is_reading: bool,
    /// If the reader itself fails, its error says where.
    is_in_reader: bool,
    out: Collector<R::Record>,
    pace: Option<Pace>,
    /// The end of a [`ReadStatus::Wait`].
    resting_until: Option<Instant>,
    /// The splits that alignment pauses, and whether those are all.
    now_paused: Vec<u64>,
    is_ahead: bool,
    name: String,
    uid: String,
    schemas: Option<Bytes>,
    mailbox: Arc<Mailbox>,
}

impl<R: EngineReader> Reading<R> {
    /// How many records may be read, or else when to ask again.
    fn allowed(&mut self, now: Instant) -> Result<usize, Instant> {
        let is_woken = self.mailbox.source_woken.swap(false, Ordering::SeqCst);
        self.resting_until.take_if(|until| is_woken || *until <= now);
        match (self.resting_until, &mut self.pace) {
            (Some(until), _) => Err(until),
            (None, Some(pace)) => pace.allowed(now),
            (None, None) => Ok(usize::MAX),
        }
    }

    /// Whether watermark alignment pauses every split.
    fn is_too_far_ahead(&mut self) -> bool {
        let are_all_ahead = self.watermarker.align(&mut self.now_paused);
        if self.now_paused != self.read.paused {
            // The reader may rest only because its splits with records were paused.
            self.resting_until = None;
            self.read.paused.clone_from(&self.now_paused);
        }
        if std::mem::replace(&mut self.is_ahead, are_all_ahead) != are_all_ahead {
            self.mailbox.set_activity(if are_all_ahead {
                "waiting for its alignment group"
            } else {
                PROCESSING
            });
        }
        are_all_ahead
    }

    fn note_place_if_wanted(&mut self) {
        if self.mailbox.wants_place.get() {
            self.mailbox.wants_place.set(false);
            let place = self.reader.place(LastRead { splits: &self.read.last_splits, may_read: false });
            *self.mailbox.noted_place.lock() = place;
        }
    }

    fn read(&mut self) -> Result<Step> {
        self.is_in_reader = true;
        let status = self.reader.read(&mut self.read)?;
        self.is_in_reader = false;
        if let ReadStatus::Wait(time) = status {
            self.resting_until = Some(Instant::now() + time.min(LONGEST_WAIT));
        }
        let count = self.read.len();
        self.pace.iter_mut().for_each(|pace| pace.spend(count));
        self.mailbox.records_read.fetch_add(count as u64, Ordering::Relaxed);
        self.read.emit(&mut self.watermarker, &mut self.out)?;
        self.note_place_if_wanted();
        if R::HAS_PARTITIONS {
            self.mailbox.meters.splits.set(self.watermarker.split_count() as i64);
        }
        if status == ReadStatus::End {
            self.is_reading = false;
            self.watermarker.end(&mut self.out)?;
            return Ok(Step::InputEnded);
        }
        if !std::mem::replace(&mut self.is_reading, true) {
            self.watermarker.tick(self.mailbox.now(), &mut self.out)?;
        }
        Ok(Step::Took(count))
    }
}

impl<R: EngineReader> Head for Reading<R> {
    fn step(&mut self, now: Instant, rate: &DrainRate) -> Result<Step> {
        if self.is_reading && self.is_too_far_ahead() {
            return Ok(Step::Idle(None));
        }
        match self.allowed(now) {
            Ok(limit) => self.read.begin(limit.min(rate.step())),
            Err(due) => return Ok(Step::Idle(Some(due))),
        }
        catch_panic(|| self.read()).map_err(|error| error.in_operator(&self.name, &self.uid))
    }

    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        let handled = match signal {
            Signal::Snapshot(checkpoint) => self.reader.snapshot(checkpoint).map(|()| {
                checkpoint.state.end_operator(&self.uid, false);
                checkpoint.state.add_schemas(self.schemas.as_ref());
            }),
            Signal::Complete(completion) => self.reader.complete(completion.checkpoint),
            Signal::Tick(now) if self.is_reading => self.watermarker.tick(*now, &mut self.out),
            _ => Ok(()),
        };
        handled.map_err(|error| error.in_operator(&self.name, &self.uid))?;
        // Records that had to wait are worked off in a signal.
        self.out.signal(signal).inspect(|()| self.note_place_if_wanted())
    }

    fn place(&mut self) -> Option<String> {
        let splits = &self.read.last_splits;
        if self.is_in_reader || splits.is_empty() {
            return None;
        }
        self.reader.place(LastRead { splits, may_read: true })
    }
}

impl TaskIo {
    /// Ends a [`ReadStatus::Wait`] of the task's source.
    pub fn source_waker(&self) -> Waker {
        Arc::new(SourceWaker(self.mailbox.clone())).into()
    }
}

/// Any wait of the task may swallow a ring of its mailbox, so this leaves a mark as well.
struct SourceWaker(Arc<Mailbox>);

impl Wake for SourceWaker {
    fn wake(self: Arc<Self>) {
        self.0.source_woken.store(true, Ordering::SeqCst);
        self.0.wake_by_ref();
    }
}
