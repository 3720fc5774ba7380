//! An operator in its chain: it is given what comes, unless that must wait in its [`Backlog`].

use std::sync::atomic::Ordering;

use bytes::Bytes;

use super::backlog::{Backlog, Entry};
use super::batch::Progress;
use super::chain::{Link, Signal, inlet};
use super::in_flight::InFlight;
use super::{
    Batch, Checkpoint, Collector, Consumers, END_OF_TIME, Inlet, Mark, NO_TIMESTAMP, Operator,
    OperatorContext, Timestamp, blame, catch_panic,
};
use crate::encoding::describe;
use crate::metrics::StateSize;
use crate::state::SnapshotWriter;
use crate::{Error, Record, Result};

const MAINTENANCE_INTERVAL_MS: Timestamp = 200;
const LOGGED_RECORD_CHARS: usize = 16 << 10;

/// Opens an operator, and puts it before its consumers.
pub(crate) fn link<O: Operator>(
    context: OperatorContext,
    consumers: Consumers,
    is_sink: bool,
    open: impl FnOnce(&mut OperatorContext) -> Result<O>,
) -> Result<Box<dyn Inlet>> {
    OperatorLink::<O, ()>::open(context, consumers, is_sink, open, Box::new(|_, _, _| Ok(()))).map(inlet)
}

type Process<O, T> = dyn FnMut(&mut O, &mut Batch<T>, &mut Collector<<O as Operator>::Out>) -> Result<()>;

/// `B` is the type of its second input, if it has one.
pub(super) struct OperatorLink<O: Operator, B> {
    operator: O,
    process_second: Box<Process<O, B>>,
    out: Collector<O::Out>,
    backlog: Backlog<O::In, B>,
    pub in_flight: InFlight<O::In, B>,
    /// Its records would not come back from a snapshot as they are, so no barrier overtakes them.
    is_unfit_to_store: bool,
    is_chained: bool,
    name: String,
    uid: String,
    schemas: Option<Bytes>,
    is_sink: bool,
    shows_failed_record: bool,
    /// It has seen the end of its input, perhaps in an earlier attempt, and no record since.
    finished: bool,
    /// When its keyed state is next looked after.
    maintain_at: Timestamp,
}

impl<O: Operator, B: Record> OperatorLink<O, B> {
    pub fn open(
        mut context: OperatorContext,
        consumers: Consumers,
        is_sink: bool,
        open: impl FnOnce(&mut OperatorContext) -> Result<O>,
        process_second: Box<Process<O, B>>,
    ) -> Result<Self> {
        let in_flight = InFlight::new(&context);
        let backlog = in_flight
            .restore(&mut context)
            .map_err(|error| error.in_operator(&context.name, &context.uid))?;
        let mut operator = context.open(open)?;
        if let Some(state) = operator.keyed_state() {
            state
                .end_declarations(&context.restored)
                .map_err(|error| error.in_operator(&context.name, &context.uid))?;
        }
        let mut link = Self {
            operator,
            maintain_at: Timestamp::MIN,
            process_second,
            out: Collector::new(consumers, context.io.mailbox)?,
            backlog,
            in_flight,
            is_unfit_to_store: false,
            is_chained: context.inputs.is_chained,
            name: context.name,
            uid: context.uid,
            schemas: context.restored.declared_schemas()?,
            is_sink,
            shows_failed_record: context.settings.shows_failed_record,
            finished: context.restored.was_finished(),
        };
        link.maintain_state(link.out.now()).map(|()| link)
    }

    fn maintain_state(&mut self, now: Timestamp) -> Result<()> {
        let Some(state) = self.operator.keyed_state() else { return Ok(()) };
        // The clock may have been set back.
        if now.abs_diff(self.maintain_at) > MAINTENANCE_INTERVAL_MS.unsigned_abs() || now >= self.maintain_at
        {
            self.out.meters.set_state(state.maintain()?);
            let (hot_keys, sizes) = (state.hot_keys(), state.sizes());
            let mut diagnosis = self.out.mailbox.diagnosis.lock();
            diagnosis.hot_keys = hot_keys;
            diagnosis.note_sizes(sizes);
            self.maintain_at = now.saturating_add(MAINTENANCE_INTERVAL_MS);
        }
        self.out.mailbox.tick_at(self.maintain_at);
        Ok(())
    }

    pub fn push_second(&mut self, batch: &mut Batch<B>) -> Result<()> {
        self.guarded(|this| match this.must_wait() || batch.records.len() > this.most_records() {
            true => this.enqueue(Entry::Second(std::mem::take(batch))),
            false => this.process_second(batch).map(drop),
        })
    }

    /// Names the operator in an error or a panic of `work`, and the key if a timer or a window was firing.
    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let Err(error) = catch_panic(|| work(self)) else { return Ok(()) };
        let state = if self.out.is_passing_on { None } else { self.operator.keyed_state() };
        Err(blame::firing_key(error, state).in_operator(&self.name, &self.uid))
    }

    #[inline]
    fn must_wait(&self) -> bool {
        !self.backlog.is_empty() || self.out.mailbox.attention.is_raised()
    }

    /// A longer batch goes through the backlog, a part at a time.
    #[inline]
    fn most_records(&mut self) -> usize {
        self.operator.keyed_state().map_or(usize::MAX, |state| state.most_records())
    }

    /// Takes what is no batch, and keeps its place among the records.
    fn accept(&mut self, entry: Entry<O::In, B>) -> Result<()> {
        if self.must_wait() { self.enqueue(entry) } else { self.process(entry).map(drop) }
    }

    #[cold]
    fn enqueue(&mut self, entry: Entry<O::In, B>) -> Result<()> {
        self.backlog.push_back(entry);
        // One call of the operator before it cannot be interrupted, and may emit without end.
        while self.is_chained && self.backlog.is_long() {
            self.out.check()?;
            self.out.mailbox.attention.lower();
            self.resume(usize::MAX)?;
            self.out.mailbox.attention.raise();
        }
        Ok(())
    }

    /// Returns the number of records that it processed.
    fn resume(&mut self, limit: usize) -> Result<usize> {
        let limit = limit.min(self.most_records());
        self.backlog.pop(limit).map_or(Ok(0), |entry| self.process(entry))
    }

    /// What it is interrupted in goes to the front of the backlog. Returns the number of records that it processed.
    fn process(&mut self, entry: Entry<O::In, B>) -> Result<usize> {
        let is_done = match entry {
            Entry::First(mut batch) => return self.process_first(&mut batch),
            Entry::Second(mut batch) => return self.process_second(&mut batch),
            Entry::Mark(Mark::Watermark(watermark)) => {
                self.out.meters.input_watermark.set(watermark);
                self.call(|operator, out| operator.watermark(watermark, out))?
            }
            Entry::Mark(Mark::Idle(idle)) => self.call(|operator, out| operator.idle(idle, out))?,
            Entry::EndOfData => self.end_input()?,
        };
        if !is_done {
            self.backlog.push_front(entry);
        }
        Ok(0)
    }

    fn process_first(&mut self, batch: &mut Batch<O::In>) -> Result<usize> {
        self.process_batch(batch, Entry::First, |this, batch| this.operator.process(batch, &mut this.out))
    }

    fn process_second(&mut self, batch: &mut Batch<B>) -> Result<usize> {
        self.process_batch(batch, Entry::Second, |this, batch| {
            (this.process_second)(&mut this.operator, batch, &mut this.out)
        })
    }

    /// Adds the key and, if the job asks for it, the content of the record at which the operator has failed.
    #[cold]
    fn blame(
        &mut self,
        error: Error,
        progress: Progress,
        describe: &dyn Fn(usize) -> Option<String>,
    ) -> Error {
        match progress.culprit(self.out.batch.records.len()) {
            Some(index) if !self.out.is_passing_on && self.out.check().is_ok() => {
                blame::record(error, &self.name, self.operator.keyed_state(), index, describe)
            }
            _ => error,
        }
    }

    fn process_batch<T: Record>(
        &mut self,
        batch: &mut Batch<T>,
        entry: fn(Batch<T>) -> Entry<O::In, B>,
        process: impl FnOnce(&mut Self, &mut Batch<T>) -> Result<()>,
    ) -> Result<usize> {
        let count = batch.records.len();
        let copies = if self.shows_failed_record { batch.records.clone() } else { Vec::new() };
        let mut processed = catch_panic(|| process(self, batch));
        if let Err(error) = processed {
            let copy = |index: usize| describe(copies.get(index)?, LOGGED_RECORD_CHARS);
            processed = Err(self.blame(error, batch.progress, &copy));
        }
        let count = count.saturating_sub(batch.rest.len());
        batch.take_rest().into_iter().for_each(|rest| self.backlog.push_front(entry(rest)));
        batch.clear();
        self.finished = false;
        self.out.meters.records_in.add(count);
        self.call(|_, _| processed)?;
        if self.is_sink {
            self.out.mailbox.records_written.fetch_add(count as u64, Ordering::Relaxed);
        }
        Ok(count)
    }

    /// Says whether it got through.
    fn end_input(&mut self) -> Result<bool> {
        if !self.finished {
            if !self.call(|operator, out| operator.watermark(END_OF_TIME, out))? {
                return Ok(false);
            }
            self.call(O::finish)?;
            self.finished = true;
        }
        self.out.signal(&mut Signal::EndOfData).map(|()| true)
    }

    /// Passes on all that the operator emits in `work`. Says whether `work` got through.
    fn call(&mut self, work: impl FnOnce(&mut O, &mut Collector<O::Out>) -> Result<()>) -> Result<bool> {
        work(&mut self.operator, &mut self.out)?;
        self.out.pass_on()?;
        self.out.set_timestamp(NO_TIMESTAMP);
        Ok(!std::mem::take(&mut self.out.was_interrupted))
    }

    fn can_store_backlog(&mut self) -> bool {
        if !self.is_unfit_to_store
            && let Err(cause) = self.in_flight.store(&self.backlog, &mut SnapshotWriter::new(1))
        {
            tracing::warn!(
                "Checkpoints wait for the records before `{}`, since none can store them: {cause:#}",
                self.name
            );
            self.is_unfit_to_store = true;
        }
        !self.is_unfit_to_store
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        let before = checkpoint.state.size();
        self.in_flight.store(&self.backlog, &mut checkpoint.state)?;
        if checkpoint.state.size() > before {
            checkpoint.in_flight_bytes += (checkpoint.state.size() - before) as u64;
            checkpoint.holds_records_of(&self.uid);
        }
        self.operator.prepare_snapshot(checkpoint, &mut self.out)?;
        let before = checkpoint.state.size();
        self.operator.snapshot(checkpoint)?;
        let bytes = checkpoint.state.size().saturating_sub(before) as u64;
        self.out.mailbox.diagnosis.lock().note_sizes([StateSize {
            uid: self.uid.clone(),
            state: None,
            bytes,
        }]);
        self.operator.keyed_state().map_or(Ok(()), |state| state.begin_snapshot(&mut checkpoint.state))?;
        checkpoint.state.end_operator(&self.uid, self.finished);
        checkpoint.state.add_schemas(self.schemas.as_ref());
        Ok(())
    }

    fn handle(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        match signal {
            Signal::Watermark(watermark) => return self.accept(Entry::Mark(Mark::Watermark(*watermark))),
            Signal::Idle(idle) => return self.accept(Entry::Mark(Mark::Idle(*idle))),
            Signal::EndOfData => return self.accept(Entry::EndOfData),
            Signal::Resume { limit, done } => {
                self.out.signal(&mut Signal::Resume { limit: *limit, done })?;
                if done.is_none() && !self.backlog.is_empty() {
                    let (mailbox, records) = (self.out.mailbox.clone(), self.backlog.records());
                    let activity = format!("processing records, of which {records} wait for `{}`", self.name);
                    **done = Some(mailbox.doing(activity, || self.resume(*limit))?);
                }
                return Ok(());
            }
            Signal::MayOvertake { within_chain, may } => {
                self.out.signal(&mut Signal::MayOvertake { within_chain: *within_chain, may })?;
                if **may && !self.backlog.is_empty() {
                    **may = (*within_chain || !self.is_chained) && self.can_store_backlog();
                }
                return Ok(());
            }
            Signal::Flush(_) | Signal::SendOverdraft(_) | Signal::Barrier(_) => {}
            Signal::Snapshot(checkpoint) => self.snapshot(checkpoint)?,
            Signal::SnapshotPiece(state) if state.next_piece_of() == Some(&self.uid) => {
                self.operator.keyed_state().ok_or("it has no keyed state")?.snapshot_piece(state)?;
            }
            Signal::SnapshotPiece(_) => {}
            Signal::Complete(completion) => self.operator.complete(*completion)?,
            Signal::Tick(_) if self.finished => {}
            Signal::Tick(now) => {
                self.call(|operator, out| operator.tick(*now, out))?;
                self.maintain_state(*now)?;
            }
        }
        self.out.signal(signal)
    }
}

impl<O: Operator, B: Record> Link<O::In> for OperatorLink<O, B> {
    fn push(&mut self, batch: &mut Batch<O::In>) -> Result<()> {
        self.guarded(|this| match this.must_wait() || batch.records.len() > this.most_records() {
            true => this.enqueue(Entry::First(std::mem::take(batch))),
            false => this.process_first(batch).map(drop),
        })
    }

    fn add_hashes(&self, batch: &mut Batch<O::In>) -> Result<()> {
        self.in_flight.first.add_hashes(batch)
    }

    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        self.guarded(|this| this.handle(signal))
    }
}
