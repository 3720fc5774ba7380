//! What an operator implements, and what it is given when it opens. A sink is an operator that emits nothing.

use std::sync::Arc;

use riffle_protocol::config::Settings;
use riffle_protocol::ids::AttemptId;

use super::{Batch, Checkpoint, Collector, Inputs, TaskIo, Timestamp, catch_panic};
use crate::control::Completion;
use crate::formats::Subtask;
use crate::metrics::{Counter, Gauge, Histogram, Owner};
use crate::state::{KeyedBackend, KeyedState, RestoredState, StateHost};
use crate::{Record, Result};

/// The gauge in which a source gives its backlog.
const PENDING_RECORDS: &str = "pendingRecords";

/// One subtask of an operator. It is made, used and dropped on its task's thread.
pub(crate) trait Operator: 'static {
    type In: Record;
    type Out: Record;

    /// Whatever it leaves in `batch` is dropped, but for what a loop of the [`Collector`] did not get to.
    fn process(&mut self, batch: &mut Batch<Self::In>, out: &mut Collector<Self::Out>) -> Result<()>;

    /// The watermark of the input has risen. At the end of the input it is `END_OF_TIME`. It comes again if
    /// [`Collector::interrupts`] has said so.
    fn watermark(&mut self, watermark: Timestamp, out: &mut Collector<Self::Out>) -> Result<()> {
        out.emit_watermark(watermark)
    }

    /// All inputs have become idle, or one is no longer.
    fn idle(&mut self, idle: bool, out: &mut Collector<Self::Out>) -> Result<()> {
        out.set_idle(idle)
    }

    /// See [`TaskIo::tick_at`].
    fn tick(&mut self, _now: Timestamp, _out: &mut Collector<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// The input has ended, and the last watermark has come. Checkpoints follow.
    fn finish(&mut self, _out: &mut Collector<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// For an operator that changes its keyed state for a snapshot. The barrier has left, so it must emit nothing.
    fn prepare_snapshot(&mut self, _checkpoint: &Checkpoint, _out: &mut Collector<Self::Out>) -> Result<()> {
        Ok(())
    }

    fn snapshot(&mut self, _checkpoint: &mut Checkpoint) -> Result<()> {
        Ok(())
    }

    /// The task takes its snapshots, and keeps it within its memory.
    fn keyed_state(&mut self) -> Option<&mut dyn KeyedState> {
        None
    }

    /// Completions may be skipped or repeated. After the last, nothing may be left to do in the background.
    fn complete(&mut self, _completion: Completion) -> Result<()> {
        Ok(())
    }
}

/// Where an operator runs, and the state that it had.
pub(crate) struct OperatorContext {
    pub name: String,
    /// Its name in metrics.
    pub(super) label: String,
    pub uid: String,
    pub subtask: Subtask,
    pub attempt: AttemptId,
    pub settings: Arc<Settings>,
    pub io: TaskIo,
    pub restored: RestoredState,
    pub(super) inputs: Inputs,
    pub(super) state_host: StateHost,
}

impl OperatorContext {
    pub fn keyed_backend<K: Record + Eq>(&mut self) -> Result<KeyedBackend<K>> {
        KeyedBackend::open(&self.state_host, &self.settings, &mut self.restored)
    }

    pub fn counter(&self, name: &str) -> Result<Counter> {
        self.io.mailbox.metrics.counter(self.metric_owner(), name)
    }

    pub fn gauge(&self, name: &str) -> Result<Gauge> {
        let gauge = self.io.mailbox.metrics.gauge(self.metric_owner(), name)?;
        if name == PENDING_RECORDS && self.inputs.edges.iter().all(Vec::is_empty) {
            *self.io.mailbox.meters.pending_records.lock() = Some(gauge.clone());
        }
        Ok(gauge)
    }

    pub fn histogram(&self, name: &str, buckets: &[f64]) -> Result<Histogram> {
        self.io.mailbox.metrics.histogram(self.metric_owner(), name, buckets)
    }

    fn metric_owner(&self) -> Owner {
        let (operator, uid) = (self.label.clone(), self.uid.clone());
        Owner { operator, uid, attempt: self.attempt }
    }

    /// Runs the code that opens the operator, and checks that it took all its state.
    pub(super) fn open<T>(&mut self, open: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mailbox = self.io.mailbox.clone();
        mailbox.check()?;
        let opened = mailbox.doing(format!("opening `{}`", self.name), || {
            let operator = catch_panic(|| open(self))?;
            self.restored.check_all_claimed(self.settings.allow_non_restored_state)?;
            Result::<T>::Ok(operator)
        });
        opened.map_err(|error| error.in_operator(&self.name, &self.uid))
    }
}
