//! Process functions that get all of a bounded second input before any record of the first.

mod ends;
mod operator;

use std::sync::Arc;

use self::ends::{MarkEnd, Side};
use self::operator::SideFirst;
use super::{
    BroadcastProcessFunction, DataStream, KeyedBroadcastContext, KeyedBroadcastProcessFunction, KeyedStream,
};
use crate::operators::{
    Context, KeyedContext, KeyedProcessFunction, KeyedRuntimeContext, OwnKey, RuntimeContext,
};
use crate::{Record, Result};

impl<T: Record> DataStream<T> {
    /// As [`process_with_broadcast`](Self::process_with_broadcast), but the function gets no record of this stream until
    /// `side` has ended.
    ///
    /// Meanwhile they wait in the operator's state, on disk if they are many, and so do their watermarks. Checkpoints and
    /// stops go on. If `side` never ends, nothing comes out.
    ///
    /// ```
    /// use riffle::{BroadcastContext, BroadcastProcessFunction, BroadcastState};
    /// use riffle::{Context, DataStream, ProcessFunction, Result};
    ///
    /// struct AddName(BroadcastState<u64, String>);
    ///
    /// impl ProcessFunction for AddName {
    ///     type In = u64;
    ///     type Out = (u64, Option<String>);
    ///
    ///     fn process(&mut self, id: u64, ctx: &mut Context<Self::Out>) -> Result<()> {
    ///         ctx.collect((id, self.0.get(&id)))
    ///     }
    /// }
    ///
    /// impl BroadcastProcessFunction for AddName {
    ///     type Broadcast = (u64, String);
    ///
    ///     fn process_broadcast(&mut self, (id, name): (u64, String), ctx: &mut BroadcastContext<Self::Out>) -> Result<()> {
    ///         self.0.put(ctx, id, name);
    ///         Ok(())
    ///     }
    /// }
    ///
    /// fn job(ids: DataStream<u64>, names: DataStream<(u64, String)>) {
    ///     ids.process_with_side_input(&names, |runtime| Ok(AddName(runtime.broadcast_state("names")?))).uid("names");
    /// }
    /// ```
    pub fn process_with_side_input<F: BroadcastProcessFunction<In = T>>(
        &self,
        side: &DataStream<F::Broadcast>,
        open: impl Fn(&mut RuntimeContext<'_>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.transform_with(
            &side.with_ends(),
            "Process-Side-Input",
            true,
            move |operator| {
                let key = Arc::new(OwnKey::of(operator.subtask)?);
                SideFirst::open(operator, key, |runtime| open(runtime).map(Unkeyed))
            },
            SideFirst::<Unkeyed<F>>::process_side,
        )
    }

    fn with_ends(&self) -> DataStream<Side<T>> {
        let marked = self.transform("Side Input", false, |operator| Ok(MarkEnd::new(operator.subtask)));
        self.parallelism().into_iter().fold(marked, DataStream::set_parallelism).broadcast()
    }
}

impl<K: Record + Eq, T: Record> KeyedStream<K, T> {
    /// As [`DataStream::process_with_side_input`], with state and timers for each key. Each key's records keep their order.
    pub fn process_with_side_input<F: KeyedBroadcastProcessFunction<Key = K, In = T>>(
        &self,
        side: &DataStream<F::Broadcast>,
        open: impl Fn(&mut KeyedRuntimeContext<'_, K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        let selector = self.selector.clone();
        self.transform_with(
            &side.with_ends(),
            "Process-Side-Input-Keyed",
            true,
            move |operator| SideFirst::open(operator, selector.clone(), &open),
            SideFirst::<F>::process_side,
        )
    }
}

/// Runs a function that knows no keys under its subtask's [`OwnKey`].
struct Unkeyed<F>(F);

impl<F: BroadcastProcessFunction> KeyedProcessFunction for Unkeyed<F> {
    type Key = u32;
    type In = F::In;
    type Out = F::Out;

    #[inline]
    fn process(&mut self, record: F::In, ctx: &mut KeyedContext<'_, u32, F::Out>) -> Result<()> {
        self.0.process(record, &mut Context { out: ctx.out })
    }

    fn finish(&mut self, ctx: &mut Context<'_, F::Out>) -> Result<()> {
        self.0.finish(ctx)
    }

    fn checkpoint_complete(&mut self, checkpoint: u64) -> Result<()> {
        self.0.checkpoint_complete(checkpoint)
    }
}

impl<F: BroadcastProcessFunction> KeyedBroadcastProcessFunction for Unkeyed<F> {
    type Broadcast = F::Broadcast;

    fn process_broadcast(
        &mut self,
        record: F::Broadcast,
        ctx: &mut KeyedBroadcastContext<'_, u32, F::Out>,
    ) -> Result<()> {
        self.0.process_broadcast(record, ctx)
    }
}
