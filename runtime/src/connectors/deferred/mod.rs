//! For exactly-once sinks that keep their records in the checkpoint, and write them when that is complete.

mod holdings;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::CheckpointId;

use self::holdings::Holdings;
use crate::Result;
use crate::control::Completion;
use crate::task::{Background, TaskIo};

/// How much a subtask gathers by default before it asks for an early checkpoint.
pub(super) const BUFFER_BYTES: usize = 4 << 20;

/// The records that a subtask took between two checkpoints.
pub(super) trait Sealed: Clone {
    fn checkpoint(&self) -> CheckpointId;
    fn size(&self) -> usize;
}

/// One subtask's commits, from their snapshot until they are made. It stops the task's input while they are too many.
pub(super) struct Deferred<S> {
    /// Those that were not committed at the last snapshot, oldest first.
    pending: VecDeque<S>,
    /// The commits up to this checkpoint have been requested.
    completed: CheckpointId,
    /// Those that are not known to have succeeded.
    commits: Vec<Background>,
    holdings: Arc<Mutex<Holdings>>,
    activity: &'static str,
    io: TaskIo,
}

impl<S: Sealed> Deferred<S> {
    /// Status shows `activity` while the task waits for its last commits.
    pub fn new(buffer_bytes: usize, settings: &Settings, activity: &'static str, io: TaskIo) -> Self {
        let holdings = Arc::new(Mutex::new(Holdings::new(buffer_bytes, settings, io.clone())));
        Self { pending: VecDeque::new(), completed: 0, commits: Vec::new(), holdings, activity, io }
    }

    /// The records since the last snapshot now take this much.
    pub fn on_record(&self, bytes: usize) {
        self.holdings.lock().on_record(bytes);
    }

    /// Returns all that the checkpoint must hold.
    pub fn seal(&mut self, sealed: Option<S>) -> Vec<&S> {
        let mut holdings = self.holdings.lock();
        holdings.on_snapshot(sealed.as_ref().map_or(0, S::size));
        self.pending.retain(|pending| pending.checkpoint() > holdings.committed);
        self.pending.extend(sealed);
        self.pending.iter().collect()
    }

    /// Gives `write` what has become due, oldest first. It must not succeed before all that it was given earlier has.
    pub fn complete<F>(&mut self, completion: Completion, write: impl FnOnce(Vec<S>) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let due = self.completed + 1..=completion.checkpoint;
        self.completed = self.completed.max(completion.checkpoint);
        let due = Vec::from_iter(self.pending.iter().filter(|it| due.contains(&it.checkpoint())).cloned());
        if let Some(checkpoint) = due.last().map(S::checkpoint) {
            let (holdings, bytes) = (self.holdings.clone(), due.iter().map(S::size).sum());
            holdings.lock().on_completion(bytes);
            let written = write(due);
            let commit = async move { written.await.map(|()| holdings.lock().on_commit(checkpoint, bytes)) };
            self.commits.push(self.io.spawn_commit(commit));
        }
        self.commits.retain(|commit| !commit.has_succeeded());
        if completion.last {
            self.commits.drain(..).try_for_each(|commit| self.io.wait(self.activity, commit.success()))?;
        }
        Ok(())
    }
}
