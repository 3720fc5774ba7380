//! Process functions with a second input that every subtask sees whole.

use std::ops::{Deref, DerefMut};

use super::{DataStream, KeyedStream};
use crate::operators::{
    AllKeys, Context, KeyedContext, KeyedProcess, KeyedProcessFunction, KeyedRuntimeContext, Process,
    ProcessFunction, RuntimeContext,
};
use crate::task::{Batch, Collector};
use crate::{Record, Result};

/// A [`ProcessFunction`] that also takes a broadcast stream, from which it keeps a
/// [`BroadcastState`](crate::BroadcastState).
///
/// ```
/// use riffle::{BroadcastContext, BroadcastProcessFunction, BroadcastState};
/// use riffle::{Context, DataStream, ProcessFunction, Result};
///
/// /// Drops the users that have been banned.
/// struct Ban {
///     banned: BroadcastState<String, bool>,
/// }
///
/// impl ProcessFunction for Ban {
///     type In = String;
///     type Out = String;
///
///     fn process(&mut self, user: String, ctx: &mut Context<String>) -> Result<()> {
///         if self.banned.get(&user).is_some() { Ok(()) } else { ctx.collect(user) }
///     }
/// }
///
/// impl BroadcastProcessFunction for Ban {
///     type Broadcast = String;
///
///     fn process_broadcast(&mut self, user: String, ctx: &mut BroadcastContext<String>) -> Result<()> {
///         self.banned.put(ctx, user, true);
///         Ok(())
///     }
/// }
///
/// fn welcome(users: &DataStream<String>, bans: &DataStream<String>) -> DataStream<String> {
///     users
///         .process_with_broadcast(bans, |runtime| Ok(Ban { banned: runtime.broadcast_state("banned")? }))
///         .uid("ban")
/// }
/// ```
pub trait BroadcastProcessFunction: ProcessFunction {
    /// What the broadcast stream brings.
    type Broadcast: Record;

    /// Handles a record of the broadcast stream. Every subtask is given it, and must change its broadcast state
    /// alike.
    fn process_broadcast(
        &mut self,
        record: Self::Broadcast,
        ctx: &mut BroadcastContext<'_, Self::Out>,
    ) -> Result<()>;
}

/// As [`BroadcastProcessFunction`], for a [`KeyedProcessFunction`].
pub trait KeyedBroadcastProcessFunction: KeyedProcessFunction {
    /// What the broadcast stream brings.
    type Broadcast: Record;

    /// As [`BroadcastProcessFunction::process_broadcast`]. There is no current key.
    fn process_broadcast(
        &mut self,
        record: Self::Broadcast,
        ctx: &mut KeyedBroadcastContext<'_, Self::Key, Self::Out>,
    ) -> Result<()>;
}

/// A [`Context`] with which broadcast state can be changed.
pub struct BroadcastContext<'a, Out>(pub(super) Context<'a, Out>);

/// A [`BroadcastContext`] that also reaches the state and timers of the subtask's keys.
pub struct KeyedBroadcastContext<'a, K, Out> {
    pub(super) context: BroadcastContext<'a, Out>,
    pub(super) keys: AllKeys<'a, K>,
}

impl<K, Out> KeyedBroadcastContext<'_, K, Out> {
    /// Calls `each`, in no set order, for every key of this subtask that has state or a timer: Flink's
    /// `applyToKeyedState`.
    pub fn for_each_key(
        &mut self,
        each: impl FnMut(&mut KeyedContext<'_, K, Out>) -> Result<()>,
    ) -> Result<()> {
        self.keys.for_each(self.context.0.out, each)
    }
}

impl<T: Record> DataStream<T> {
    /// As [`process`](Self::process), with a second stream whose records go to every subtask.
    ///
    /// The two streams come in no set order, and the watermark is the lower of theirs. To have all of the second first, use
    /// [`process_with_side_input`](Self::process_with_side_input).
    pub fn process_with_broadcast<F: BroadcastProcessFunction<In = T>>(
        &self,
        broadcast: &DataStream<F::Broadcast>,
        open: impl Fn(&mut RuntimeContext<'_>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        self.transform_with(
            &broadcast.broadcast(),
            "Co-Process-Broadcast",
            true,
            move |operator| Process::open(operator, &open),
            |process: &mut Process<F>, batch: &mut Batch<F::Broadcast>, out: &mut Collector<F::Out>| {
                out.for_each(batch, |record, out| {
                    process.function.process_broadcast(record, &mut BroadcastContext(Context { out }))
                })?;
                process.unkeyed.end_batch()
            },
        )
    }
}

impl<K: Record + Eq, T: Record> KeyedStream<K, T> {
    /// As [`DataStream::process_with_broadcast`], with state and timers for each key.
    pub fn process_with_broadcast<F: KeyedBroadcastProcessFunction<Key = K, In = T>>(
        &self,
        broadcast: &DataStream<F::Broadcast>,
        open: impl Fn(&mut KeyedRuntimeContext<'_, K>) -> Result<F> + Send + Sync + 'static,
    ) -> DataStream<F::Out> {
        let selector = self.selector.clone();
        self.transform_with(
            &broadcast.broadcast(),
            "Co-Process-Broadcast-Keyed",
            true,
            move |operator| KeyedProcess::open(operator, selector.clone(), &open),
            |process: &mut KeyedProcess<F>, batch: &mut Batch<F::Broadcast>, out: &mut Collector<F::Out>| {
                out.for_each(batch, |record, out| {
                    process.scope.with_all_keys(|keys| {
                        let context = BroadcastContext(Context { out });
                        process
                            .function
                            .process_broadcast(record, &mut KeyedBroadcastContext { context, keys })
                    })
                })
            },
        )
    }
}

impl<'a, Out> Deref for BroadcastContext<'a, Out> {
    type Target = Context<'a, Out>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<Out> DerefMut for BroadcastContext<'_, Out> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<'a, K, Out> Deref for KeyedBroadcastContext<'a, K, Out> {
    type Target = BroadcastContext<'a, Out>;

    fn deref(&self) -> &Self::Target {
        &self.context
    }
}

impl<K, Out> DerefMut for KeyedBroadcastContext<'_, K, Out> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.context
    }
}
