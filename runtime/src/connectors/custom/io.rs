//! What a connector needs to know of its job and its task.

use std::borrow::Cow;
use std::task::Waker;

use crate::formats::Subtask;
use crate::task::TaskIo;
use crate::{Error, Result, RuntimeContext};

impl RuntimeContext<'_> {
    /// Whether this subtask reads the split `id`: it does if `id % parallelism` is its index.
    pub fn owns_split(&self, id: u64) -> bool {
        self.operator.subtask.owns_split(id)
    }

    /// What the operator's state is filed under.
    pub fn uid(&self) -> &str {
        &self.operator.uid
    }

    /// A random number that tells this job from others. Restarts and upgrades keep it.
    pub fn run_id(&self) -> u64 {
        self.operator.attempt.run.0
    }

    /// Rises with each upgrade and each rescale of the job. No two attempts of a subtask share run id, revision and attempt.
    pub fn revision(&self) -> u64 {
        self.operator.attempt.layout
    }

    /// A handle on the task, to keep.
    pub fn io(&self) -> ConnectorIo {
        ConnectorIo { io: self.operator.io.clone(), subtask: self.operator.subtask }
    }
}

/// Lets a source or a sink wait in ways that a cancel can end.
///
/// ```
/// # use riffle::{Result, connectors::custom::ConnectorIo};
/// fn fetch(io: &ConnectorIo, path: &str) -> Result<Vec<u8>> {
///     io.wait(format!("reading {path}"), tokio::fs::read(path))
/// }
/// ```
#[derive(Clone)]
pub struct ConnectorIo {
    pub(in crate::connectors) io: TaskIo,
    subtask: Subtask,
}

impl ConnectorIo {
    /// As [`RuntimeContext::owns_split`], for splits that are found later.
    pub fn owns_split(&self, id: u64) -> bool {
        self.subtask.owns_split(id)
    }

    /// Runs `work` in tokio's context, on the task's thread. If the task must stop first, `work` is dropped and
    /// this fails: pass the error on. The job's status shows `activity` meanwhile.
    pub fn wait<T, E: Into<Error>>(
        &self,
        activity: impl Into<Cow<'static, str>>,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        self.io.wait(activity, work)
    }

    /// Ends a source's [`ReadStatus::Wait`](crate::connectors::custom::ReadStatus::Wait), from any thread.
    pub fn waker(&self) -> Waker {
        self.io.source_waker()
    }
}
