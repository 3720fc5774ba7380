//! An operator's output: its records with their timestamps, its watermark, and its side outputs.

use std::any::{Any, type_name};
use std::mem::needs_drop;
use std::sync::Arc;

use super::batch::{Counted, Progress};
use super::chain::{Link, Signal, into_link};
use super::mailbox::Mailbox;
use super::record_size::RecordSize;
use super::vectors::with_widest_vectors;
use super::{Assembly, Attention, Batch, END_OF_TIME, Inlet, NO_TIMESTAMP, Timestamp};
use crate::metrics::{OperatorMeters, Role};
use crate::{Error, Record, Result};

/// A loop over records that own no memory looks at the task's [`Attention`] after this many, so that the compiler
/// can still use vector instructions.
const RUN: usize = 64;

/// What follows an operator.
pub(crate) struct Consumers {
    /// Those of the operator that feeds them.
    meters: Arc<OperatorMeters>,
    main: Vec<Box<dyn Inlet>>,
    sides: Vec<SideOutput>,
}

impl Consumers {
    pub(super) fn new(meters: Arc<OperatorMeters>) -> Self {
        Self { meters, main: Vec::new(), sides: Vec::new() }
    }

    pub fn add(&mut self, inlet: Box<dyn Inlet>) {
        self.main.push(inlet);
    }

    pub fn add_side<T: Record>(
        &mut self,
        tag: &'static str,
        inlet: Box<dyn Inlet>,
        task: &Assembly,
    ) -> Result<()> {
        // A record is counted once, however many read it.
        let is_first = self.sides.iter().all(|side| side.tag != tag);
        let meters = if is_first { self.meters.clone() } else { Arc::default() };
        let only = Self { meters, main: vec![inlet], sides: Vec::new() };
        let out = Box::new(Collector::<T>::new(only, task.io.mailbox.clone())?);
        self.sides.push(SideOutput { tag, record_type: type_name::<T>(), out });
        Ok(())
    }
}

/// One consumer of a side output.
struct SideOutput {
    tag: &'static str,
    record_type: &'static str,
    out: Box<dyn AnyCollector>,
}

trait AnyCollector: Any {
    fn pass_on(&mut self) -> Result<()>;
    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()>;
}

impl<T: Record> AnyCollector for Collector<T> {
    fn pass_on(&mut self) -> Result<()> {
        self.pass_on()
    }

    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.signal(signal)
    }
}

/// Gathers an operator's output, and passes it on to each of its consumers.
pub(crate) struct Collector<T> {
    /// Its timestamps lag: the records beyond them have the current one. So a job without any writes none.
    pub(super) batch: Batch<T>,
    /// The length of the batch at which it may be full.
    next_look: usize,
    size: RecordSize,
    attention: Attention,
    /// The operator has left timers or windows that are due.
    pub(super) was_interrupted: bool,
    timestamp: Timestamp,
    watermark: Timestamp,
    idle: bool,
    copy: Batch<T>,
    consumers: Vec<Box<dyn Link<T>>>,
    sides: Vec<SideOutput>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) meters: Arc<OperatorMeters>,
    /// Records were lost to this error. It stays, so that user code cannot ignore it.
    failure: Option<Error>,
    /// It is handing a batch on, or failed or panicked while it did. No record of the operator's is to blame for that.
    pub(super) is_passing_on: bool,
}

impl<T> Collector<T> {
    /// Fails if the task must stop. It is for long loops that may emit nothing.
    pub fn check(&self) -> Result<()> {
        self.mailbox.check()
    }
}

impl<T: Record> Collector<T> {
    pub(super) fn new(consumers: Consumers, mailbox: Arc<Mailbox>) -> Result<Self> {
        let size = RecordSize::of::<T>();
        Ok(Self {
            batch: Batch::default(),
            next_look: size.next_look(),
            size,
            attention: mailbox.attention.clone(),
            was_interrupted: false,
            timestamp: NO_TIMESTAMP,
            watermark: NO_TIMESTAMP,
            idle: false,
            copy: Batch::default(),
            consumers: consumers.main.into_iter().map(into_link).collect::<Result<_>>()?,
            sides: consumers.sides,
            mailbox,
            meters: consumers.meters,
            failure: None,
            is_passing_on: false,
        })
    }

    /// Emits a record with the current timestamp.
    #[inline]
    pub fn collect(&mut self, record: T) -> Result<()> {
        self.batch.records.push(record);
        if self.batch.records.len() >= self.next_look || self.attention.is_stopping() {
            self.look()
        } else {
            Ok(())
        }
    }

    /// Passes the batch on if it is full.
    #[inline(never)]
    fn look(&mut self) -> Result<()> {
        self.check()?;
        self.size.observe(&self.batch.records);
        self.next_look = self.size.next_look();
        if self.batch.records.len() >= self.size.batch_records() { self.pass_on() } else { Ok(()) }
    }

    /// The input's records with their timestamps. They end early if the task is needed elsewhere, and the operator
    /// is then given the rest again later. That holds for all the loops below too.
    #[inline]
    pub fn records_of<'a, In>(
        &self,
        input: &'a mut Batch<In>,
    ) -> impl Iterator<Item = (In, Timestamp)> + use<'a, In, T> {
        input.pad_timestamps();
        let (records, timestamps) = input.take_until(self.attention.clone());
        records.zip(timestamps.iter().copied())
    }

    /// Emits one record for each of the input's, with its timestamp.
    #[inline]
    pub fn map<In: Clone>(&mut self, input: &mut Batch<In>, mut map: impl FnMut(In) -> T) -> Result<()> {
        if needs_drop::<In>() || needs_drop::<T>() {
            return self.map_one_by_one(input, map);
        }
        input.progress = Progress::OutputFrom(self.batch.records.len());
        let (from, to, attention, mut done) =
            (&input.records[..], &mut self.batch.records, &self.attention, 0);
        // A loop that is not inlined is compiled for the oldest CPU alone.
        with_widest_vectors(
            #[inline(always)]
            || {
                done = in_runs(
                    from,
                    attention,
                    #[inline(always)]
                    |_, run| to.extend(run.iter().cloned().map(&mut map)),
                );
            },
        );
        self.end_runs(input, done);
        Ok(())
    }

    /// As [`map`](Self::map), where `column` has an item for each record.
    #[inline]
    pub fn map_with<In: Clone, C>(
        &mut self,
        input: &mut Batch<In>,
        column: &[C],
        mut map: impl FnMut(In, &C) -> T,
    ) -> Result<()> {
        if needs_drop::<In>() || needs_drop::<T>() {
            let mut next = 0;
            return self.map_one_by_one(input, |record| {
                next += 1;
                map(record, &column[next - 1])
            });
        }
        input.progress = Progress::OutputFrom(self.batch.records.len());
        let to = &mut self.batch.records;
        let done = in_runs(&input.records, &self.attention, |start, run| {
            to.extend(run.iter().zip(&column[start..]).map(|(record, item)| map(record.clone(), item)));
        });
        self.end_runs(input, done);
        Ok(())
    }

    /// Gives the last `done` records of the batch the timestamps of the input's first.
    fn end_runs<In>(&mut self, input: &mut Batch<In>, done: usize) {
        input.progress = Progress::OutsideLoop;
        input.rest.extend(input.records.drain(done..));
        let of_rest = input.timestamps.split_off(done.min(input.timestamps.len()));
        self.take_timestamps(input, self.batch.records.len() - done);
        input.timestamps.extend(of_rest);
    }

    /// For records that may be large. It passes batches on as they fill.
    #[inline]
    fn map_one_by_one<In>(&mut self, input: &mut Batch<In>, mut map: impl FnMut(In) -> T) -> Result<()> {
        let (mut records, mut timestamps) = input.take_until(self.attention.clone());
        loop {
            let before = self.batch.records.len();
            let wanted = self.next_look.saturating_sub(before).max(1);
            self.batch.records.extend(records.by_ref().take(wanted).map(&mut map));
            let count = self.batch.records.len() - before;
            if let Some(own) = timestamps.split_off(..count).filter(|own| !own.is_empty()) {
                self.batch.timestamps.resize(before, self.timestamp);
                self.batch.timestamps.extend_from_slice(own);
            }
            if count < wanted {
                return Ok(());
            }
            self.look()?;
        }
    }

    /// Those of the input are for the batch's records from `start` on.
    fn take_timestamps<In>(&mut self, input: &mut Batch<In>, start: usize) {
        if start == 0 {
            std::mem::swap(&mut self.batch.timestamps, &mut input.timestamps);
        } else if !input.timestamps.is_empty() {
            self.batch.timestamps.resize(start, self.timestamp);
            self.batch.timestamps.append(&mut input.timestamps);
        }
    }

    /// Emits some of the input's records.
    #[inline]
    pub fn filter(&mut self, input: &mut Batch<T>, mut keep: impl FnMut(&T) -> bool) {
        let Batch { records, timestamps, rest, progress, .. } = input;
        if timestamps.is_empty() {
            retain(records, rest, progress, &self.attention, keep);
            return self.forward(input);
        }
        let (mut index, mut kept) = (0, 0);
        retain(records, rest, progress, &self.attention, |record| {
            let is_kept = keep(record);
            timestamps[kept] = timestamps[index];
            (index, kept) = (index + 1, kept + usize::from(is_kept));
            is_kept
        });
        let of_rest = timestamps.split_off(index);
        timestamps.truncate(kept);
        self.forward(input);
        input.timestamps.extend(of_rest);
    }

    /// Emits the input's records as they are.
    pub fn forward(&mut self, input: &mut Batch<T>) {
        self.take_timestamps(input, self.batch.records.len());
        if self.batch.records.is_empty() {
            std::mem::swap(&mut self.batch.records, &mut input.records);
        } else {
            self.batch.records.append(&mut input.records);
        }
    }

    /// Calls `each` with the input's records. What it emits has the timestamp of the record that it was given.
    #[inline]
    pub fn for_each<In: Clone>(
        &mut self,
        input: &mut Batch<In>,
        mut each: impl FnMut(In, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.set_timestamp(NO_TIMESTAMP);
        if input.timestamps.is_empty() && !needs_drop::<In>() {
            let mut counted = input.progress.counter();
            // Batches are short where records are slow.
            for run in input.records.chunks((input.records.len() / 16).clamp(1, RUN)) {
                if self.attention.is_raised() {
                    break;
                }
                for record in run {
                    counted.taken += 1;
                    each(record.clone(), self)?;
                }
            }
            input.rest.extend(input.records.drain(counted.taken..));
            counted.finish();
            return Ok(());
        }
        if input.timestamps.is_empty() {
            return input.take_until(self.attention.clone()).0.try_for_each(|record| each(record, self));
        }
        self.records_of(input).try_for_each(|(record, timestamp)| {
            self.set_timestamp(timestamp);
            each(record, self)
        })
    }

    /// For a loop over timers or windows: whether it must end now. If so, the operator passes no watermark on, and
    /// is given the same one again. For processing time it asks for another tick.
    #[inline]
    pub fn interrupts(&mut self) -> bool {
        self.was_interrupted |= self.attention.is_raised();
        self.was_interrupted
    }

    /// Sets the timestamp of the records that follow, until the operator returns.
    #[inline]
    pub fn set_timestamp(&mut self, timestamp: Timestamp) {
        if timestamp != self.timestamp {
            self.stamp_collected();
            self.timestamp = timestamp;
        }
    }

    #[inline]
    pub fn timestamp(&self) -> Option<Timestamp> {
        (self.timestamp != NO_TIMESTAMP).then_some(self.timestamp)
    }

    /// The highest watermark that was emitted.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Processing time.
    pub fn now(&self) -> Timestamp {
        self.mailbox.now()
    }

    /// Emits a watermark after the records so far, if it is higher than the last and all that it fires has fired.
    pub fn emit_watermark(&mut self, watermark: Timestamp) -> Result<()> {
        if watermark <= self.watermark || self.was_interrupted {
            return Ok(());
        }
        self.watermark = watermark;
        self.pass_on()?;
        if watermark == END_OF_TIME {
            return Ok(());
        }
        self.meters.output_watermark.set(watermark);
        self.signal(&mut Signal::Watermark(watermark))
    }

    /// Tells the consumers whether to stop waiting for this subtask's watermarks.
    pub fn set_idle(&mut self, idle: bool) -> Result<()> {
        if std::mem::replace(&mut self.idle, idle) == idle {
            return Ok(());
        }
        self.pass_on()?;
        self.signal(&mut Signal::Idle(idle))
    }

    /// Emits a record, with the current timestamp, to whatever reads the side output `tag`.
    pub fn side_output<S: Record>(&mut self, tag: &str, record: S) -> Result<()> {
        let timestamp = self.timestamp;
        let emit = |side: &mut SideOutput, record| {
            let Some(out) = (&mut *side.out as &mut dyn Any).downcast_mut::<Collector<S>>() else {
                let (read, given) = (side.record_type, type_name::<S>());
                return Err(
                    format!("the side output `{tag}` is read as `{read}`, but was given `{given}`").into()
                );
            };
            out.set_timestamp(timestamp);
            out.collect(record)
        };
        let mut sides = self.sides.iter_mut().filter(|side| side.tag == tag);
        let Some(first) = sides.next() else { return Ok(()) };
        let result = sides.try_for_each(|side| emit(side, record.clone())).and_then(|()| emit(first, record));
        result.inspect_err(|error| self.failure = Some(error.duplicate()))
    }

    #[inline]
    fn stamp_collected(&mut self) {
        self.batch.timestamps.resize(self.batch.records.len(), self.timestamp);
    }

    pub(super) fn pass_on(&mut self) -> Result<()> {
        self.is_passing_on = true;
        let result = match &self.failure {
            Some(error) => Err(error.duplicate()),
            None => self.push_to_all().inspect_err(|error| self.failure = Some(error.duplicate())),
        };
        self.batch.clear();
        self.is_passing_on = result.is_err();
        result
    }

    fn push_to_all(&mut self) -> Result<()> {
        self.sides.iter_mut().try_for_each(|side| side.out.pass_on())?;
        if self.batch.records.is_empty() {
            return Ok(());
        }
        self.mailbox.check()?;
        if self.timestamp != NO_TIMESTAMP || !self.batch.timestamps.is_empty() {
            self.stamp_collected();
        }
        self.measure_batch();
        self.size.end_batch(&self.batch.records);
        (self.next_look, self.batch.record_bytes) = (self.size.next_look(), self.size.bytes());
        let Some((last, others)) = self.consumers.split_last_mut() else { return Ok(()) };
        for consumer in others {
            self.copy.records.clone_from(&self.batch.records);
            self.copy.timestamps.clone_from(&self.batch.timestamps);
            self.copy.record_bytes = self.batch.record_bytes;
            consumer.push(&mut self.copy)?;
        }
        last.push(&mut self.batch)
    }

    fn measure_batch(&self) {
        self.meters.records_out.add(self.batch.records.len());
        if self.meters.role == Role::Source {
            let now = self.now();
            self.meters.emitted_at.set(now);
            if let Some(&timestamp) = self.batch.timestamps.last().filter(|&&it| it != NO_TIMESTAMP) {
                self.meters.emit_lag_ms.set(now.saturating_sub(timestamp));
            }
        }
    }

    pub(super) fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.consumers.iter_mut().try_for_each(|consumer| consumer.signal(signal))?;
        self.sides.iter_mut().try_for_each(|side| side.out.signal(signal))
    }
}

/// Gives `each` the records a [`RUN`] at a time, with the index of the first, until `attention` is raised. Returns how
/// many that were.
#[inline(always)]
fn in_runs<T>(records: &[T], attention: &Attention, mut each: impl FnMut(usize, &[T])) -> usize {
    let mut done = 0;
    for run in records.chunks(RUN) {
        each(done, run);
        done += run.len();
        if attention.is_raised() {
            break;
        }
    }
    done
}

/// As `Vec::retain`, but once `attention` is raised the other records go to `rest`. For records that own no memory it
/// has no branch on the answer, which the CPU could not predict.
#[inline]
fn retain<T: Clone>(
    records: &mut Vec<T>,
    rest: &mut Vec<T>,
    progress: &mut Progress,
    attention: &Attention,
    mut keep: impl FnMut(&T) -> bool,
) {
    let mut counted = progress.counter();
    if needs_drop::<T>() {
        let mut unseen = 0;
        records.retain(|record| {
            counted.taken += 1;
            unseen += usize::from(unseen > 0 || attention.is_raised());
            unseen > 0 || keep(record)
        });
        counted.finish();
        return rest.extend(records.drain(records.len() - unseen..));
    }
    let (all, mut kept) = (&mut records[..], 0);
    let mut keep = |record: &T, counted: &mut Counted<'_>| {
        counted.taken += 1;
        usize::from(keep(record))
    };
    // Within a group of a fixed size, no index needs a check.
    while !attention.is_raised()
        && let Some(group) = all[counted.taken..].first_chunk::<8>().cloned()
        && let Some(places) = all[kept..].first_chunk_mut::<8>()
    {
        let mut place = 0;
        for record in group {
            let is_kept = keep(&record, &mut counted);
            places[place] = record;
            place += is_kept;
        }
        kept += place;
    }
    while !attention.is_raised()
        && let Some(record) = all.get(counted.taken).cloned()
    {
        let is_kept = keep(&record, &mut counted);
        all[kept] = record;
        kept += is_kept;
    }
    rest.extend_from_slice(&all[counted.taken..]);
    counted.finish();
    records.truncate(kept);
}
