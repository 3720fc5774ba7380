//! What a TaskManager tells a task, and what the task tells it.

use std::sync::Arc;

use riffle_protocol::ids::{AttemptId, CheckpointId, RegionId, TaskId, TaskManagerId};
use riffle_protocol::state::ExecutionState;
use serde::{Deserialize, Serialize};

use super::{Exchanged, Peers, Restore};
use crate::formats::{JobLayout, SourceSetups, StateHandle};
use crate::{Error, ErrorKind};

/// All that a task needs beside the job's graph.
#[derive(Clone, Debug)]
pub(crate) struct TaskDeployment {
    pub task: TaskId,
    pub region: RegionId,
    pub attempt: AttemptId,
    pub layout: Arc<JobLayout>,
    /// The number of key groups.
    pub max_parallelism: u32,
    pub restore: Restore,
    /// The task only opens its sinks, which commit what they restore, and is then FINISHED.
    pub commit_only: bool,
    pub source_setups: Arc<SourceSetups>,
    pub peers: Arc<Peers>,
}

/// Giving a command never blocks. Any command may come in any state, and more than once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TaskCommand {
    Cancel,
    /// To a source or the consumer of an exchange: take a snapshot and send a barrier. With `pause` it then reads nothing more until a trigger
    /// without `pause` comes. To any other task: that barrier is on its way.
    Trigger {
        checkpoint: CheckpointId,
        pause: bool,
    },
    /// The checkpoint has waited long enough. Its barrier overtakes the records before it, and the snapshot holds them.
    Overtake(CheckpointId),
    /// Checkpoints up to this one will not complete: end their alignment and drop their barriers. The floor is
    /// `CheckpointId::MAX` while there is no JobManager, and comes down again when one is back. It takes
    /// effect at once, without waiting in the mailbox.
    SetFloor(CheckpointId),
    Complete(Completion),
}

/// Says that a checkpoint is journalled: sinks commit everything up to it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Completion {
    pub checkpoint: CheckpointId,
    /// No other follows in this attempt: once it is committed, the task is FINISHED.
    pub last: bool,
    /// Every region has a checkpoint of this layout, so what older layouts left staged is needed no more.
    pub sweep_older_layouts: bool,
}

/// Events of one task arrive in the order in which they happened.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TaskEvent {
    /// INITIALIZING, RUNNING, then exactly one terminal state. A task starts in DEPLOYING. FINISHED and
    /// CANCELED come only once no user code runs any more.
    Switched(ExecutionState, Option<TaskFailure>),
    /// From a source: it has read all its splits and sent the end of data on.
    InputEnded,
    /// From a source whose watermarks are aligned: its watermark, or `None` while it is idle and once it has ended.
    Progressed(Option<i64>),
    /// A sink or an exchange holds much that only a checkpoint releases.
    CheckpointWanted,
    /// The snapshot is durable. `ended` says that it was taken after the task's input ended. `in_flight` has the
    /// uids of the operators for which it holds records that its barrier overtook.
    ///
    /// No later snapshot of this attempt of the task names a shared file of its own with a number below
    /// `shared_floor`, or an inherited one, unless this snapshot names it.
    Acknowledged {
        checkpoint: CheckpointId,
        state: StateHandle,
        ended: bool,
        in_flight: Vec<String>,
        shared_floor: u64,
        exchanged: Exchanged,
    },
    /// The snapshot could not be stored. The task runs on.
    Declined { checkpoint: CheckpointId, message: String },
}

/// Why a task is FAILED.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskFailure {
    /// The error with its causes, or the panic's message and place.
    pub message: String,
    /// Where in the stream it happened: the operator's uid, the key, and so on.
    pub trace: Vec<String>,
    /// Set if the task only failed because its connection to this TaskManager broke.
    pub lost_peer: Option<TaskManagerId>,
    /// See [`ErrorKind::Fatal`].
    pub is_fatal: bool,
}

impl From<&Error> for TaskFailure {
    fn from(error: &Error) -> Self {
        let (message, trace) = (format!("{error:#}"), error.trace().to_vec());
        Self { message, trace, lost_peer: None, is_fatal: error.kind() == ErrorKind::Fatal }
    }
}

/// Stands between a failure's cause and where in the stream it happened.
pub(crate) const TRACE_MARK: &str = " | ";

impl TaskFailure {
    /// What follows the message.
    pub fn trace_text(&self) -> String {
        self.trace.iter().flat_map(|part| [TRACE_MARK, part]).collect()
    }
}
