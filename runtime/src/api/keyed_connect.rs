//! Two keyed streams that share one operator's state and timers.

use std::ops::Deref;
use std::sync::Arc;

use super::{ConnectedStreams, DataStream, KeyedStream};
use crate::operators::{
    Context, KeySelector, KeyedContext, KeyedProcess, KeyedProcessFunction, KeyedRuntimeContext, Timer,
};
use crate::task::{Batch, Collector};
use crate::{Record, Result};

/// [`ConnectedStreams`] whose records with equal keys meet in one subtask.
#[must_use]
#[derive(Clone)]
pub struct KeyedConnectedStreams<K, A, B> {
    streams: ConnectedStreams<A, B>,
    first_key: Arc<dyn KeySelector<K, A>>,
    second_key: Arc<dyn KeySelector<K, B>>,
}

/// A [`KeyedProcessFunction`] with two inputs, which share each key's state and timers.
///
/// ```
/// use riffle::{DataStream, KeyedCoProcessFunction, KeyedContext, ListState, Result, ValueState};
///
/// /// Adds the customer's name to each order, and holds orders back until it is known.
/// struct AddName {
///     name: ValueState<String>,
///     waiting: ListState<String>,
/// }
///
/// impl KeyedCoProcessFunction for AddName {
///     type Key = u64;
///     type In1 = (u64, String);
///     type In2 = (u64, String);
///     type Out = String;
///
///     fn process1(&mut self, (_, order): Self::In1, ctx: &mut KeyedContext<u64, String>) -> Result<()> {
///         match self.name.value(ctx) {
///             Some(name) => ctx.collect(format!("{name}: {order}"))?,
///             None => self.waiting.add(ctx, order),
///         }
///         Ok(())
///     }
///
///     fn process2(&mut self, (_, name): Self::In2, ctx: &mut KeyedContext<u64, String>) -> Result<()> {
///         for order in self.waiting.take(ctx) {
///             ctx.collect(format!("{name}: {order}"))?;
///         }
///         self.name.update(ctx, name);
///         Ok(())
///     }
/// }
///
/// fn named(orders: &DataStream<(u64, String)>, names: &DataStream<(u64, String)>) -> DataStream<String> {
///     orders
///         .key_by(|(customer, _)| *customer)
///         .connect(&names.key_by(|(customer, _)| *customer))
///         .process(|runtime| {
///             Ok(AddName { name: runtime.value_state("name")?, waiting: runtime.list_state("waiting")? })
///         })
///         .uid("add-name")
/// }
/// ```
pub trait KeyedCoProcessFunction: 'static {
    /// The key of both streams.
    type Key: Record + Eq;
    /// What the first input brings.
    type In1: Record;
    /// What the second input brings.
    type In2: Record;
    /// What it emits.
    type Out: Record;

    /// Handles a record of the first input, with the state of its key.
    fn process1(&mut self, record: Self::In1, ctx: &mut KeyedContext<'_, Self::Key, Self::Out>)
    -> Result<()>;

    /// Handles a record of the second input, with the state of its key.
    fn process2(&mut self, record: Self::In2, ctx: &mut KeyedContext<'_, Self::Key, Self::Out>)
    -> Result<()>;

    /// As [`KeyedProcessFunction::on_timer`].
    fn on_timer(&mut self, _timer: Timer, _ctx: &mut KeyedContext<'_, Self::Key, Self::Out>) -> Result<()> {
        Ok(())
    }

    /// As [`KeyedProcessFunction::finish`], when both inputs have ended.
    fn finish(&mut self, _ctx: &mut Context<'_, Self::Out>) -> Result<()> {
        Ok(())
    }

    /// As [`KeyedProcessFunction::checkpoint_complete`].
    fn checkpoint_complete(&mut self, _checkpoint: u64) -> Result<()> {
        Ok(())
    }
}

impl<K: Record + Eq, A: Record> KeyedStream<K, A> {
    /// Pairs this stream with another that has the same type of key, for an operator that reads both.
    pub fn connect<B: Record>(&self, second: &KeyedStream<K, B>) -> KeyedConnectedStreams<K, A, B> {
        KeyedConnectedStreams {
            streams: DataStream::connect(self, second),
            first_key: self.selector.clone(),
            second_key: second.selector.clone(),
        }
    }
}

impl<K: Record + Eq, A: Record, B: Record> KeyedConnectedStreams<K, A, B> {
    /// Applies a [`KeyedCoProcessFunction`]. `open` makes one for each subtask, at each start and restart.
    pub fn process<F: KeyedCoProcessFunction<Key = K, In1 = A, In2 = B>>(
        &self,
        open: impl Fn(&mut KeyedRuntimeContext<'_, K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.process_as("Keyed Co-Process", open)
    }

    pub(super) fn process_as<F: KeyedCoProcessFunction<Key = K, In1 = A, In2 = B>>(
        &self,
        kind: &'static str,
        open: impl Fn(&mut KeyedRuntimeContext<'_, K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        let (first_key, second_key) = (self.first_key.clone(), self.second_key.clone());
        self.streams.first.transform_with(
            &self.streams.second,
            kind,
            true,
            move |operator| {
                KeyedProcess::open(operator, first_key.clone(), |runtime| open(runtime).map(FirstInput))
            },
            move |process: &mut KeyedProcess<FirstInput<F>>,
                  batch: &mut Batch<B>,
                  out: &mut Collector<F::Out>| {
                let function = &mut process.function.0;
                process.scope.process(&*second_key, batch, out, |record, ctx| function.process2(record, ctx))
            },
        )
    }
}

impl<K, A, B> Deref for KeyedConnectedStreams<K, A, B> {
    type Target = ConnectedStreams<A, B>;

    fn deref(&self) -> &ConnectedStreams<A, B> {
        &self.streams
    }
}

/// All of a function but its second input.
struct FirstInput<F>(F);

impl<F: KeyedCoProcessFunction> KeyedProcessFunction for FirstInput<F> {
    type Key = F::Key;
    type In = F::In1;
    type Out = F::Out;

    #[inline]
    fn process(&mut self, record: F::In1, ctx: &mut KeyedContext<'_, F::Key, F::Out>) -> Result<()> {
        self.0.process1(record, ctx)
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut KeyedContext<'_, F::Key, F::Out>) -> Result<()> {
        self.0.on_timer(timer, ctx)
    }

    fn finish(&mut self, ctx: &mut Context<'_, F::Out>) -> Result<()> {
        self.0.finish(ctx)
    }

    fn checkpoint_complete(&mut self, checkpoint: u64) -> Result<()> {
        self.0.checkpoint_complete(checkpoint)
    }
}
