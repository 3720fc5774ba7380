//! Runs an [`AsyncFunction`]. While it is full it holds the task's input instead of blocking the task, so timers,
//! flushes, commits and a source's checkpoints go on.

use std::future::poll_fn;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Waker};

use riffle_protocol::ids::{Revision, RunId};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tokio::task::{JoinError, JoinSet};

use super::queue::{Next, Number, Queue};
use super::{AsyncFunction, AsyncIo};
use crate::operators::UnkeyedStates;
use crate::state::{CHECKS_EARLY, CheckBudget, ListEncoder, Migratable, StateKind};
use crate::task::{
    BATCH_RECORDS, Batch, Checkpoint, Collector, InputHold, Mark, Operator, OperatorContext, TaskIo,
};
use crate::{Error, Result, RuntimeContext, Timestamp};

const STATE: &str = "requests/in-flight";

/// Apart from the engine's runtime, so that a request which blocks its thread delays no heartbeat. It lasts as long
/// as the process, since subtasks may share a client whose connections live on it.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().thread_name("async-io").enable_all().build()
});

/// One subtask's queue, stored by its field names. It is a single list item, so a rescale keeps its order.
#[derive(Serialize, Deserialize)]
struct InFlight<Entry> {
    run: RunId,
    revision: Revision,
    /// Pairs of record and timestamp.
    records: Vec<Entry>,
    /// Each after that many of the records.
    watermarks: Vec<(usize, Timestamp)>,
}

/// `None` if the request timed out.
type Outcome<Out> = (Number, Option<Result<Vec<Out>>>);

pub(crate) struct AsyncWait<F: AsyncFunction> {
    function: Arc<F>,
    options: AsyncIo,
    queue: Queue<F::In, F::Out>,
    requests: JoinSet<Outcome<F::Out>>,
    runtime: &'static Runtime,
    hold: Option<InputHold>,
    ticker: Waker,
    encoder: ListEncoder<InFlight<(F::In, Timestamp)>>,
    budget: CheckBudget,
    unkeyed: UnkeyedStates,
    io: TaskIo,
    revision: (RunId, Revision),
    uid: String,
}

impl<F: AsyncFunction> AsyncWait<F> {
    pub fn open(
        options: AsyncIo,
        open: &impl Fn(&mut RuntimeContext<'_>) -> Result<F>,
        context: &mut OperatorContext,
    ) -> Result<Self> {
        let runtime =
            RUNTIME.as_ref().map_err(|cause| format!("cannot start the async I/O runtime: {cause}"))?;
        let (io, revision) = (context.io.clone(), (context.attempt.run, context.attempt.layout));
        let (mut queue, uid) = (Queue::new(options.is_ordered), context.uid.clone());
        if options.delays_stop {
            io.learn_of_stops();
        }
        context
            .restored
            .declare::<InFlight<(Migratable<F::In>, Timestamp)>>(STATE, StateKind::OperatorList)?;
        for stored in context.restored.take_list::<InFlight<(F::In, Timestamp)>>(STATE)? {
            // In another revision the subtask may have other inputs, for which these watermarks do not speak.
            let still_hold = (stored.run, stored.revision) == revision;
            let mut watermarks = stored.watermarks.into_iter().filter(|_| still_hold).peekable();
            for (count, (record, timestamp)) in (1..).zip(stored.records) {
                queue.add(record, timestamp);
                while let Some((_, watermark)) = watermarks.next_if(|&(after, _)| after <= count) {
                    queue.mark(Mark::Watermark(watermark));
                }
            }
        }

        let (encoder, budget) = (ListEncoder::new(STATE, &context.settings)?, CheckBudget::default());
        let _in_runtime = runtime.enter();
        let mut opening = RuntimeContext::new(context);
        let function = Arc::new(open(&mut opening)?);
        let (requests, ticker, unkeyed) = (JoinSet::new(), io.ticker(), opening.unkeyed);
        // The first tick makes the restored requests.
        ticker.wake_by_ref();
        Ok(Self {
            function,
            options,
            queue,
            requests,
            runtime,
            hold: None,
            ticker,
            encoder,
            budget,
            unkeyed,
            io,
            revision,
            uid,
        })
    }

    /// Does all that needs no wait. Afterwards the end of any request causes a tick.
    fn advance(&mut self, out: &mut Collector<F::Out>) -> Result<()> {
        loop {
            while let Poll::Ready(Some(outcome)) =
                self.requests.poll_join_next(&mut Context::from_waker(&self.ticker))
            {
                self.accept(outcome)?;
            }
            self.emit(out)?;
            if !self.start_requests() {
                break;
            }
        }
        let hold = self.hold.take();
        self.hold = (self.queue.unstarted() > 0).then(|| hold.unwrap_or_else(|| self.io.hold_input()));
        Ok(())
    }

    /// Blocks the task, for where holding its input is not enough.
    fn advance_until(
        &mut self,
        out: &mut Collector<F::Out>,
        is_done: impl Fn(&Queue<F::In, F::Out>) -> bool,
    ) -> Result<()> {
        self.advance(out)?;
        while !is_done(&self.queue) {
            let next = poll_fn(|context| self.requests.poll_join_next(context).map(Ok::<_, Error>));
            let outcome = self.io.wait("waiting for asynchronous requests", next)?;
            self.accept(outcome.ok_or("a record waits, but no request is running")?)?;
            self.advance(out)?;
        }
        Ok(())
    }

    /// Says whether it started any.
    fn start_requests(&mut self) -> bool {
        let before = self.requests.len();
        while let Some((number, record)) = self.queue.start(self.options.capacity) {
            let (function, timeout) = (self.function.clone(), self.options.timeout);
            let request =
                async move { (number, tokio::time::timeout(timeout, function.invoke(record)).await.ok()) };
            self.requests.spawn_on(request, self.runtime.handle());
        }
        self.requests.len() > before
    }

    fn accept(&mut self, outcome: Result<Outcome<F::Out>, JoinError>) -> Result<()> {
        let failed = |cause: Error| cause.context("a request failed");
        let (number, results) = outcome.map_err(|panic| failed(panic.into()))?;
        let results = match results {
            Some(results) => results.map_err(failed)?,
            None => {
                let (record, timeout) = (self.queue.record(number), self.options.timeout);
                let fallback = self.function.timeout(record.ok_or("a request has no record")?);
                fallback
                    .map_err(|cause| cause.context(format_args!("a request timed out after {timeout:?}")))?
            }
        };
        self.queue.answer(number, results);
        Ok(())
    }

    fn emit(&mut self, out: &mut Collector<F::Out>) -> Result<()> {
        while let Some(next) = self.queue.pop() {
            match next {
                Next::Results(results, timestamp) => {
                    out.set_timestamp(timestamp);
                    results.into_iter().try_for_each(|result| out.collect(result))?;
                }
                Next::Mark(Mark::Watermark(watermark)) => out.emit_watermark(watermark)?,
                Next::Mark(Mark::Idle(idle)) => out.set_idle(idle)?,
            }
        }
        Ok(())
    }
}

impl<F: AsyncFunction> Operator for AsyncWait<F> {
    type In = F::In;
    type Out = F::Out;

    fn process(&mut self, batch: &mut Batch<F::In>, out: &mut Collector<F::Out>) -> Result<()> {
        // One call of a `flat_map` before it may bring any number of batches, whatever the hold.
        self.advance_until(out, |queue| queue.unstarted() < BATCH_RECORDS)?;
        if CHECKS_EARLY {
            let (run, revision) = self.revision;
            let records = batch.records.iter().map(|record| (record, Timestamp::MIN)).collect();
            let in_flight = InFlight { run, revision, records, watermarks: Vec::new() };
            self.budget.try_snapshot(|out| self.encoder.snapshot([in_flight].into_iter(), out))?;
        }
        batch.drain_timed().for_each(|(record, timestamp)| self.queue.add(record, timestamp));
        self.advance(out)
    }

    fn watermark(&mut self, watermark: Timestamp, out: &mut Collector<F::Out>) -> Result<()> {
        self.queue.mark(Mark::Watermark(watermark));
        self.emit(out)
    }

    fn idle(&mut self, idle: bool, out: &mut Collector<F::Out>) -> Result<()> {
        self.queue.mark(Mark::Idle(idle));
        self.emit(out)
    }

    fn tick(&mut self, _: Timestamp, out: &mut Collector<F::Out>) -> Result<()> {
        self.advance(out)
    }

    fn finish(&mut self, out: &mut Collector<F::Out>) -> Result<()> {
        self.advance_until(out, |queue| queue.len() == 0)
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        if self.options.delays_stop && checkpoint.is_stop && self.queue.len() > 0 {
            checkpoint.holds_records_of(&self.uid);
        }
        let (run, revision) = self.revision;
        let in_flight = (self.queue.len() > 0).then(|| InFlight {
            run,
            revision,
            records: self.queue.records().collect(),
            watermarks: self.queue.watermarks().collect(),
        });
        self.encoder.snapshot(in_flight.into_iter(), &mut checkpoint.state)?;
        self.unkeyed.snapshot(&mut checkpoint.state)
    }
}
