//! The messages between a JobManager and a TaskManager.
//!
//! Any of them may be lost with its connection. Heartbeats and registrations carry enough to repair that.

use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::api::Records;
use riffle_protocol::ids::{AttemptId, CheckpointId, Epoch, RegionId, Revision, RunId, TaskId};
use riffle_protocol::state::ExecutionState;
use serde::{Deserialize, Serialize};

use super::{Completion, Exchanged, Notice, Peers, Restore, TaskFailure};
use crate::formats::{Host, JobLayout, SourceSetups, StateHandle};
use crate::metrics::{Diagnosis, TaskSample};

/// One deployment of one region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct RegionAttempt {
    pub region: RegionId,
    pub id: AttemptId,
}

/// From the JobManager. Commands to one TaskManager are numbered in the order in which they were sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Command {
    pub number: u64,
    pub order: Order,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Accepts a registration. No checkpoint up to `floor` is pending.
    Welcome {
        run: RunId,
        epoch: Epoch,
        floor: CheckpointId,
    },
    /// Refuses a registration. Without `retry`, the TaskManager exits.
    Refuse {
        reason: String,
        retry: bool,
    },
    Deploy(Box<Deployment>),
    Cancel(RegionAttempt),
    /// Acknowledges the terminal states of an attempt's tasks.
    Forget(RegionAttempt),
    Trigger {
        attempt: RegionAttempt,
        checkpoint: CheckpointId,
        pause: Pause,
    },
    /// See [`TaskCommand::Overtake`](super::TaskCommand::Overtake).
    Overtake {
        attempt: RegionAttempt,
        checkpoint: CheckpointId,
    },
    Abort {
        attempt: RegionAttempt,
        checkpoint: CheckpointId,
    },
    Complete {
        attempt: RegionAttempt,
        completion: Completion,
    },
    Notify {
        attempt: RegionAttempt,
        task: TaskId,
        notice: Notice,
    },
    /// The JobMaster's heartbeat. The reply repeats `round`, which rises with every failure.
    JobMasterBeat {
        round: u64,
        allocated_slots: Vec<u32>,
    },
    /// The ResourceManager's heartbeat.
    ResourceManagerBeat,
    /// The TaskManager is needed no more.
    ShutDown,
}

/// Which tasks read nothing after a checkpoint's barrier, until the next trigger.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Pause {
    Nothing,
    Sources,
    /// Also the consumers of exchanges.
    All,
}

/// The tasks of one region that one TaskManager is to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Deployment {
    pub attempt: RegionAttempt,
    pub layout: Arc<JobLayout>,
    pub max_parallelism: u32,
    pub source_setups: Arc<SourceSetups>,
    pub peers: Arc<Peers>,
    pub tasks: Vec<SlottedTask>,
    /// The attempt only repeats the commits of the state that it restores, and reads nothing.
    pub commit_only: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SlottedTask {
    pub task: TaskId,
    pub slot: u32,
    pub restore: Restore,
}

/// From a TaskManager.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The number of the last command applied, so that the JobManager knows what the report can reflect.
    pub applied: u64,
    pub body: ReportBody,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum ReportBody {
    /// The first message on every connection.
    Register(Registration),
    /// A task changed its state, or its input ended.
    Changed(ExecutionReport),
    Acknowledged {
        attempt: RegionAttempt,
        task: TaskId,
        checkpoint: CheckpointId,
        state: StateHandle,
        ended: bool,
        in_flight: Vec<String>,
        shared_floor: u64,
        exchanged: Exchanged,
    },
    Declined {
        attempt: RegionAttempt,
        task: TaskId,
        checkpoint: CheckpointId,
        message: String,
    },
    /// The reply to the JobMaster's heartbeat: every task, ended ones included until they are forgotten.
    Executions {
        round: u64,
        executions: Vec<ExecutionReport>,
    },
    /// The TaskManager has been told to terminate, and will exit within this time. Repeated with each heartbeat.
    Leaving {
        within: Duration,
    },
    /// The reply to the ResourceManager's heartbeat: the slots in which a task still runs.
    Slots {
        occupied: Vec<u32>,
    },
    /// See [`TaskEvent::Progressed`](super::TaskEvent::Progressed). Repeated with each heartbeat.
    Progressed {
        attempt: RegionAttempt,
        task: TaskId,
        watermark: Option<i64>,
    },
    /// A task asks for its region's next checkpoint to start early. If this is lost, the periodic one serves.
    CheckpointWanted {
        attempt: RegionAttempt,
        task: TaskId,
    },
}

impl ReportBody {
    /// The executions that this report describes.
    pub fn executions_mut(&mut self) -> &mut [ExecutionReport] {
        match self {
            Self::Register(Registration { executions, .. }) | Self::Executions { executions, .. } => {
                executions
            }
            Self::Changed(execution) => std::slice::from_mut(execution),
            Self::Acknowledged { .. }
            | Self::Declined { .. }
            | Self::Leaving { .. }
            | Self::Slots { .. }
            | Self::Progressed { .. }
            | Self::CheckpointWanted { .. } => &mut [],
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Registration {
    pub host: Host,
    /// Counts this process's registrations, so that one from an abandoned connection is recognised.
    pub number: u64,
    pub revision: Revision,
    /// See [`Shape::fingerprint`](crate::graph::Shape::fingerprint).
    pub fingerprint: u64,
    /// The newest JobManager that this TaskManager has obeyed.
    pub leader: Option<(RunId, Epoch)>,
    /// That of a local run has as many as the job needs.
    pub slots: Option<u32>,
    pub occupied: Vec<u32>,
    pub executions: Vec<ExecutionReport>,
}

/// One task, as its TaskManager sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ExecutionReport {
    pub attempt: RegionAttempt,
    pub task: TaskId,
    pub state: ExecutionState,
    pub failure: Option<TaskFailure>,
    pub input_ended: bool,
    /// The latest checkpoint whose output it is known to have committed, or 0 for only the state that it restored.
    pub committed: Option<CheckpointId>,
    /// The number of the first segment that it has not heard of, once it has had a feed.
    pub fed: Option<u64>,
    pub records: Records,
    pub sample: Box<TaskSample>,
    /// What the task is doing or waiting for.
    pub activity: String,
    /// What it has gone on in spite of.
    #[serde(default)]
    pub warnings: Vec<String>,
    pub diagnosis: Box<Diagnosis>,
}
