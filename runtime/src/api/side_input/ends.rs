//! The end of a side input travels among its records, so it arrives by any kind of edge and is part of checkpoints.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::formats::Subtask;
use crate::task::{Batch, Collector, END_OF_TIME, Operator};
use crate::{BroadcastContext, BroadcastState, Record, Result, RuntimeContext};

/// A parallelism, and one of its subtasks.
type Producer = (u32, u32);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Side<T> {
    Record(T),
    End(Producer),
}

/// It has no state, so each attempt that finds its input ended says so again.
pub(super) struct MarkEnd<T>(Producer, PhantomData<T>);

impl<T> MarkEnd<T> {
    pub fn new(subtask: Subtask) -> Self {
        Self((subtask.parallelism, subtask.index), PhantomData)
    }
}

impl<T: Record> Operator for MarkEnd<T> {
    type In = T;
    type Out = Side<T>;

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<Side<T>>) -> Result<()> {
        out.map(batch, Side::Record)
    }

    fn finish(&mut self, out: &mut Collector<Side<T>>) -> Result<()> {
        // Batch mode sorts records by time.
        out.set_timestamp(END_OF_TIME - 1);
        out.collect(Side::End(self.0))
    }
}

/// The producers that have ended.
pub(super) struct Ends(BroadcastState<Producer, bool>);

impl Ends {
    pub fn open(runtime: &mut RuntimeContext<'_>) -> Result<Self> {
        runtime.broadcast_state("side-input/ends").map(Self)
    }

    pub fn add<Out>(&mut self, producer: Producer, ctx: &BroadcastContext<'_, Out>) {
        self.0.put(ctx, producer, true);
    }

    pub fn are_all_in(&self) -> bool {
        self.0.read(|ended| {
            let has_all =
                |parallelism| (0..parallelism).all(|index| ended.contains_key(&(parallelism, index)));
            ended.keys().any(|&(parallelism, index)| index == 0 && has_all(parallelism))
        })
    }
}
