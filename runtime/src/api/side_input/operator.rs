//! Keeps the first input's records in keyed state until the second has ended.
//!
//! Pushing back instead would hold up barriers and stops, and would never end if both inputs came from one source.

use std::sync::Arc;

use super::ends::{Ends, Side};
use crate::api::BroadcastContext;
use crate::control::Completion;
use crate::operators::{KeySelector, KeyedProcess};
use crate::state::KeyedState;
use crate::task::{
    Batch, Checkpoint, Collector, END_OF_TIME, NO_TIMESTAMP, Operator, OperatorContext, TaskIo,
};
use crate::{
    Context, KeyedBroadcastContext, KeyedBroadcastProcessFunction, KeyedContext, KeyedRuntimeContext,
    MapState, Record, Result, TimeDomain, Timestamp, ValueState,
};

/// Each key that has waiting records has a timer for this time.
const TURN: Timestamp = Timestamp::MIN + 1;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    /// The side input has ended, and records may still wait.
    CatchingUp,
    Passing,
}

pub(super) struct SideFirst<F: KeyedBroadcastProcessFunction> {
    inner: KeyedProcess<F>,
    phase: Phase,
    ends: Ends,
    queue: Queue<F::In>,
    /// That of the input, which must not overtake the records that wait.
    watermark: Timestamp,
    is_idle: bool,
    /// An end that is repeated after a restore must not make the function finish again.
    has_finished: bool,
    io: TaskIo,
}

/// A key's records with their timestamps.
struct Queue<T> {
    records: MapState<u64, (T, Timestamp)>,
    /// The number of the first, and that after the last.
    numbers: ValueState<(u64, u64)>,
}

impl<T: Record> Queue<T> {
    fn push<K, Out: Record>(&mut self, record: T, ctx: &mut KeyedContext<'_, K, Out>) {
        let (first, next) = self.numbers.value(ctx).unwrap_or_default();
        self.records.put(ctx, next, (record, ctx.timestamp().unwrap_or(NO_TIMESTAMP)));
        self.numbers.update(ctx, (first, next + 1));
        ctx.register_event_time_timer(TURN);
    }

    /// Gives the context the record's timestamp.
    fn pop<K, Out: Record>(&mut self, ctx: &mut KeyedContext<'_, K, Out>) -> Result<T> {
        let (first, next) = self.numbers.value(ctx).unwrap_or_default();
        let (record, timestamp) = self.records.remove(ctx, &first).ok_or("a waiting record is missing")?;
        if first + 1 == next {
            self.numbers.clear(ctx);
        } else {
            self.numbers.update(ctx, (first + 1, next));
            ctx.register_event_time_timer(TURN);
        }
        ctx.out.set_timestamp(timestamp);
        Ok(record)
    }
}

impl<F: KeyedBroadcastProcessFunction> SideFirst<F> {
    pub fn open(
        operator: &mut OperatorContext,
        selector: Arc<dyn KeySelector<F::Key, F::In>>,
        open: impl FnOnce(&mut KeyedRuntimeContext<'_, F::Key>) -> Result<F>,
    ) -> Result<Self> {
        let (io, has_finished) = (operator.io.clone(), operator.restored.was_finished());
        let mut runtime = KeyedRuntimeContext::new(operator)?;
        let (ends, function) = (Ends::open(&mut runtime)?, open(&mut runtime)?);
        let queue = Queue {
            records: runtime.map_state("side-input/waiting")?,
            numbers: runtime.value_state("side-input/numbers")?,
        };
        let inner = KeyedProcess { function, selector, scope: runtime.into_scope() };
        let mut this = Self {
            inner,
            phase: Phase::Waiting,
            ends,
            queue,
            watermark: NO_TIMESTAMP,
            is_idle: false,
            has_finished,
            io,
        };
        this.end_waiting_if_due();
        Ok(this)
    }

    pub fn process_side(
        &mut self,
        batch: &mut Batch<Side<F::Broadcast>>,
        out: &mut Collector<F::Out>,
    ) -> Result<()> {
        let KeyedProcess { function, scope, .. } = &mut self.inner;
        out.for_each(batch, |record, out| {
            let context = BroadcastContext(Context { out });
            match record {
                Side::Record(record) => scope.with_all_keys(|keys| {
                    self.has_finished = false;
                    function.process_broadcast(record, &mut KeyedBroadcastContext { context, keys })
                })?,
                Side::End(producer) => self.ends.add(producer, &context),
            }
            Ok(())
        })?;
        self.end_waiting_if_due();
        Ok(())
    }

    fn end_waiting_if_due(&mut self) {
        if self.phase == Phase::Waiting && self.ends.are_all_in() {
            self.phase = Phase::CatchingUp;
            self.io.tick_at(Timestamp::MIN);
        }
    }

    /// Processes waiting records until the task is needed elsewhere. After the last, it passes the watermark on.
    fn catch_up(&mut self, out: &mut Collector<F::Out>) -> Result<()> {
        let (KeyedProcess { function, scope, .. }, queue) = (&mut self.inner, &mut self.queue);
        scope.fire(TimeDomain::EventTime, TURN, out, |_, ctx| function.process(queue.pop(ctx)?, ctx))?;
        if !out.interrupts() && self.watermark > NO_TIMESTAMP {
            self.inner.watermark(self.watermark, out)?;
        }
        if out.interrupts() {
            self.io.tick_at(Timestamp::MIN);
        } else {
            self.phase = Phase::Passing;
        }
        Ok(())
    }
}

impl<F: KeyedBroadcastProcessFunction> Operator for SideFirst<F> {
    type In = F::In;
    type Out = F::Out;

    fn process(&mut self, batch: &mut Batch<F::In>, out: &mut Collector<F::Out>) -> Result<()> {
        self.has_finished = false;
        if self.phase == Phase::Passing {
            return self.inner.process(batch, out);
        }
        let (KeyedProcess { function, selector, scope }, queue) = (&mut self.inner, &mut self.queue);
        scope.process(&**selector, batch, out, |record, ctx| match self.phase {
            Phase::CatchingUp if queue.numbers.value(ctx).is_none() => function.process(record, ctx),
            // One leaves for each that comes, so a slow function pushes back as usual.
            Phase::CatchingUp => {
                queue.push(record, ctx);
                let own = ctx.timestamp().unwrap_or(NO_TIMESTAMP);
                function.process(queue.pop(ctx)?, ctx).map(|()| ctx.out.set_timestamp(own))
            }
            _ => {
                queue.push(record, ctx);
                Ok(())
            }
        })
    }

    fn watermark(&mut self, watermark: Timestamp, out: &mut Collector<F::Out>) -> Result<()> {
        self.watermark = watermark;
        match self.phase {
            Phase::Passing => self.inner.watermark(watermark, out),
            _ if watermark == END_OF_TIME => self.catch_up(out),
            _ => Ok(()),
        }
    }

    /// While records wait, the consumers must wait for its watermark too.
    fn idle(&mut self, idle: bool, out: &mut Collector<F::Out>) -> Result<()> {
        self.is_idle = idle;
        out.set_idle(idle && self.phase == Phase::Passing)
    }

    fn tick(&mut self, now: Timestamp, out: &mut Collector<F::Out>) -> Result<()> {
        if self.phase == Phase::CatchingUp {
            self.catch_up(out)?;
            self.idle(self.is_idle, out)?;
        }
        self.inner.tick(now, out)
    }

    fn finish(&mut self, out: &mut Collector<F::Out>) -> Result<()> {
        if self.has_finished { Ok(()) } else { self.inner.finish(out) }
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.inner.snapshot(checkpoint)
    }

    fn keyed_state(&mut self) -> Option<&mut dyn KeyedState> {
        self.inner.keyed_state()
    }

    fn complete(&mut self, completion: Completion) -> Result<()> {
        self.inner.complete(completion)
    }
}
