//! Process functions on keyed streams.

use std::sync::Arc;

use super::keyed_scope::KeyedScope;
use super::{Context, KeySelector, KeyedContext, KeyedRuntimeContext, Timer};
use crate::control::Completion;
use crate::state::KeyedState;
use crate::task::{Batch, Checkpoint, Collector, Operator, OperatorContext};
use crate::{Record, Result, Timestamp};

/// A [`ProcessFunction`](crate::ProcessFunction) with state and timers for each key.
///
/// ```
/// use riffle::{DataStream, KeyedContext, KeyedProcessFunction, Result, ValueState};
///
/// /// Reports when a sensor's reading changes.
/// struct Changes {
///     last: ValueState<i32>,
/// }
///
/// impl KeyedProcessFunction for Changes {
///     type Key = String;
///     type In = (String, i32);
///     type Out = String;
///
///     fn process(&mut self, (_, now): Self::In, ctx: &mut KeyedContext<String, String>) -> Result<()> {
///         if self.last.value(ctx) == Some(now) {
///             return Ok(());
///         }
///         self.last.update(ctx, now);
///         ctx.collect(format!("{} reads {now}", ctx.key()))
///     }
/// }
///
/// fn changes(readings: &DataStream<(String, i32)>) -> DataStream<String> {
///     readings
///         .key_by_ref(|(sensor, _)| sensor)
///         .process(|runtime| Ok(Changes { last: runtime.value_state("last")? }))
///         .uid("changes")
/// }
/// ```
pub trait KeyedProcessFunction: 'static {
    /// The stream's key.
    type Key: Record + Eq;
    /// What it takes.
    type In: Record;
    /// What it emits.
    type Out: Record;

    /// Handles one record, with the state of its key.
    fn process(&mut self, record: Self::In, ctx: &mut KeyedContext<'_, Self::Key, Self::Out>) -> Result<()>;

    /// Handles a timer that was registered through the context, with the state of its key.
    fn on_timer(&mut self, _timer: Timer, _ctx: &mut KeyedContext<'_, Self::Key, Self::Out>) -> Result<()> {
        Ok(())
    }

    /// As [`ProcessFunction::finish`](crate::ProcessFunction::finish). There is no current key.
    fn finish(&mut self, _ctx: &mut Context<'_, Self::Out>) -> Result<()> {
        Ok(())
    }

    /// As [`ProcessFunction::checkpoint_complete`](crate::ProcessFunction::checkpoint_complete).
    fn checkpoint_complete(&mut self, _checkpoint: u64) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct KeyedProcess<F: KeyedProcessFunction> {
    pub function: F,
    pub selector: Arc<dyn KeySelector<F::Key, F::In>>,
    pub scope: KeyedScope<F::Key>,
}

impl<F: KeyedProcessFunction> KeyedProcess<F> {
    pub fn open(
        operator: &mut OperatorContext,
        selector: Arc<dyn KeySelector<F::Key, F::In>>,
        open: impl FnOnce(&mut KeyedRuntimeContext<'_, F::Key>) -> Result<F>,
    ) -> Result<Self> {
        let mut runtime = KeyedRuntimeContext::new(operator)?;
        let function = open(&mut runtime)?;
        Ok(Self { function, selector, scope: runtime.into_scope() })
    }
}

impl<F: KeyedProcessFunction> Operator for KeyedProcess<F> {
    type In = F::In;
    type Out = F::Out;

    fn process(&mut self, batch: &mut Batch<F::In>, out: &mut Collector<F::Out>) -> Result<()> {
        self.scope.process(&*self.selector, batch, out, |record, ctx| self.function.process(record, ctx))
    }

    fn watermark(&mut self, watermark: Timestamp, out: &mut Collector<F::Out>) -> Result<()> {
        self.scope.watermark(watermark, out, |timer, ctx| self.function.on_timer(timer, ctx))
    }

    fn tick(&mut self, now: Timestamp, out: &mut Collector<F::Out>) -> Result<()> {
        self.scope.tick(now, out, |timer, ctx| self.function.on_timer(timer, ctx))
    }

    fn finish(&mut self, out: &mut Collector<F::Out>) -> Result<()> {
        self.function.finish(&mut Context { out })
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.scope.snapshot(&mut checkpoint.state)
    }

    fn keyed_state(&mut self) -> Option<&mut dyn KeyedState> {
        Some(&mut self.scope.backend)
    }

    fn complete(&mut self, completion: Completion) -> Result<()> {
        self.function.checkpoint_complete(completion.checkpoint)
    }
}
