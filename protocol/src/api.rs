//! The JobManager's HTTP API on `rest.port`, as JSON.
//!
//! Requests that change something carry the job's token as `Authorization: Bearer TOKEN`.
//! An operator may be older or newer than a job, so a field added here needs `#[serde(default)]`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ids::{Attempt, CheckpointId, Epoch, RegionId, Revision, TaskManagerId};
pub use crate::scaling::{Load, ParallelismRequest, Rescale, Scaling, SubtaskLoad, VertexLoad};
use crate::state::{ExecutionState, FailureReason, JobState, LossCause};

/// `GET`: 200 once the JobManager has claimed its journal. It does not listen before that.
pub const READY_PATH: &str = "/riffle/v1/ready";
/// `GET` with a [`StatusQuery`]: a [`JobStatus`].
pub const STATUS_PATH: &str = "/riffle/v1/status";
/// `POST` a [`LossReport`]: 204. Repeating a report, or naming an unknown TaskManager, does nothing.
pub const LOST_PATH: &str = "/riffle/v1/lost-taskmanagers";
/// `POST` a [`SnapshotRequest`]: 202. Its progress shows in [`JobStatus::snapshots`].
pub const SNAPSHOTS_PATH: &str = "/riffle/v1/snapshots";
/// `POST` a [`ParallelismRequest`]: 202. Its progress shows in [`JobStatus::scaling`].
pub const PARALLELISM_PATH: &str = "/riffle/v1/parallelism";
/// `GET`: a [`Load`].
pub const LOAD_PATH: &str = "/riffle/v1/load";
/// `GET`, with the token: each keyed task's hottest keys and their shares.
pub const HOT_KEYS_PATH: &str = "/riffle/v1/hot-keys";
/// `POST` a [`Disposal`]: 204 once the savepoint is gone, also if it was already. Otherwise 500, with `errors`.
pub const DISPOSALS_PATH: &str = "/riffle/v1/savepoint-disposals";

/// How long a status request waits for a change before it answers anyway.
pub const LONG_POLL_SECONDS: u64 = 10;
/// The most regions that a status lists.
pub const MAX_LISTED_REGIONS: usize = 64;
/// The most tasks that a status lists, over all its regions.
pub const MAX_LISTED_TASKS: usize = 256;
/// The most failovers that a status lists.
pub const MAX_LISTED_FAILOVERS: usize = 32;
/// The most snapshot requests that a job remembers, and the most that may be in progress.
pub const MAX_LISTED_SNAPSHOTS: usize = 32;
/// Messages in a status are cut to this many bytes.
pub const MAX_MESSAGE_BYTES: usize = 900;

/// Makes a status request a long poll: it waits while the status has this epoch and version.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StatusQuery {
    /// [`JobStatus::epoch`] of the status that the caller has.
    pub epoch: Option<Epoch>,
    /// [`JobStatus::version`] of the status that the caller has.
    pub version: Option<u64>,
}

/// What a JobManager knows of its job. Totals are complete; lists are capped, troubled entries first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    /// Rises within an epoch whenever anything but [`records`](Self::records) changes.
    pub version: u64,
    /// The value of `riffle.job-id`, or the id derived from the job's arguments.
    pub job_id: String,
    /// The job's name.
    pub job_name: String,
    /// The journal's run id, as `riffle.expected-run-id` takes it.
    pub run_id: String,
    /// The revision that this JobManager runs.
    pub revision: Revision,
    /// This JobManager's epoch.
    pub epoch: Epoch,
    /// The job's state. A terminal state shows only once it is journalled.
    pub state: JobState,
    /// When this revision first started.
    pub start_time: Timestamp,
    /// Why the job failed.
    pub error: Option<String>,
    /// The slots that the plan needs or, if they are more, those of the parallelism that is asked for.
    pub slots_needed: u32,
    /// The slots of registered TaskManagers.
    pub slots_available: u32,
    /// The sum of all regions' restart counts, those from before a rescale included.
    pub restarts: u64,
    /// Checkpoints completed in this revision, over all regions.
    pub completed_checkpoints: u64,
    /// Record counts of the current attempts.
    pub records: Records,
    /// A count for each state in use. The counts add up to the number of tasks.
    pub executions: BTreeMap<ExecutionState, u32>,
    /// The number of regions.
    pub region_count: u32,
    /// How many regions have completed a checkpoint in this revision, and since its last rescale.
    pub checkpointed_regions: u32,
    /// How many of the others wait for their turn in a batch job. Each has one task.
    #[serde(default)]
    pub waiting_regions: u32,
    /// Unset in a runtime that cannot rescale in place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    /// Up to [`MAX_LISTED_REGIONS`] regions, ordered by id.
    pub regions: Vec<RegionStatus>,
    /// Registered TaskManagers, those that the journal expects, and those lost lately.
    pub task_managers: Vec<TaskManagerStatus>,
    /// This epoch's latest failovers, oldest first.
    pub failovers: Vec<Failover>,
    /// This epoch's pass through RECONCILING, if it found regions that had been deployed.
    pub reconciliation: Option<Reconciliation>,
    /// The latest snapshot requests, oldest first, those of earlier epochs and revisions included.
    pub snapshots: Vec<SnapshotStatus>,
    /// What is wrong now, at most one of each kind.
    pub problems: Vec<Problem>,
    /// What the first task that has anything to say has gone on in spite of, in its current attempt. Unlike a
    /// problem, it holds nothing up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_warning: Option<String>,
}

/// Records that entered and left a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Records {
    /// Records that sources emitted.
    pub read: u64,
    /// Records that sinks took.
    pub written: u64,
}

/// One pipelined region.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RegionStatus {
    /// The region's id, as `--plan` shows it.
    pub id: RegionId,
    /// How often it has restarted in this revision, and since its last rescale.
    pub restart_count: u32,
    /// Why it last restarted.
    pub last_failure: Option<Failure>,
    /// Its latest completed checkpoint.
    pub last_checkpoint: Option<CheckpointSummary>,
    /// The task that a slow checkpoint waits for, and what that task is doing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint_waits_for: Option<String>,
    /// How many tasks it has.
    pub task_count: u32,
    /// Its tasks, as far as [`MAX_LISTED_TASKS`] allows.
    pub tasks: Vec<TaskStatus>,
}

/// Why a region restarted. A later, better report may amend it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The kind of failure.
    pub reason: FailureReason,
    /// How the TaskManager was lost, if one was.
    pub cause: Option<LossCause>,
    /// The TaskManager that was lost, or that ran the failed task.
    pub task_manager: Option<TaskManagerId>,
    /// When the JobManager learnt of it.
    pub time: Timestamp,
    /// What happened, in words.
    pub message: String,
}

/// A completed checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckpointSummary {
    /// Its id.
    pub id: CheckpointId,
    /// When it completed.
    pub time: Timestamp,
}

/// The current attempt of one subtask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatus {
    /// The vertex's name.
    pub vertex: String,
    /// The subtask, from 0.
    pub subtask: u32,
    /// The attempt, from 0.
    pub attempt: Attempt,
    /// Its state.
    pub state: ExecutionState,
    /// The name of the TaskManager that it was given to.
    pub task_manager: Option<String>,
}

/// A TaskManager, as the JobManager sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskManagerStatus {
    /// Its name and incarnation.
    pub id: TaskManagerId,
    /// False for one that is lost, or that the journal expects and that has yet to register.
    pub registered: bool,
    /// How many of its slots the job holds.
    #[serde(default)]
    pub used_slots: u32,
    /// Set once its heartbeat has expired.
    pub lost: Option<Loss>,
}

/// The expiry of a TaskManager's heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    /// The best cause known.
    pub cause: LossCause,
    /// When it expired.
    pub time: Timestamp,
    /// Whether it left in order: after its regions had moved, or at the job's end.
    #[serde(default, rename = "shutDown", skip_serializing_if = "std::ops::Not::not")]
    pub is_shut_down: bool,
}

/// One restart of one region. The rescales, the region and its restart count name it within a revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failover {
    /// [`Scaling::rescales`] at the time.
    #[serde(default)]
    pub rescales: u32,
    /// The region.
    pub region: RegionId,
    /// The region's restart count, this restart included.
    pub restart_count: u32,
    /// How many tasks restart.
    pub task_count: u32,
    /// Why.
    pub failure: Failure,
}

/// A JobManager's pass through RECONCILING.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reconciliation {
    /// When it began.
    pub start_time: Timestamp,
    /// When the last region was decided.
    pub end_time: Option<Timestamp>,
    /// Regions taken over as they were.
    pub adopted_regions: u32,
    /// Regions that failed over.
    pub restarted_regions: u32,
}

/// Something that keeps the job from doing its work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// Its kind.
    pub kind: ProblemKind,
    /// The task and the cause, in words that stay the same while the problem does.
    pub message: String,
}

/// The kinds of [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ProblemKind {
    /// Regions wait for slots, or the job runs on fewer than it is asked to use.
    InsufficientSlots,
    /// A task has been DEPLOYING or INITIALIZING for longer than `riffle.task.stuck-timeout`.
    TaskStuck,
    /// A running region has completed no checkpoint for `riffle.checkpoint.stall-timeout` beyond its interval.
    CheckpointsStalled,
    /// The journal cannot be written, so nothing is deployed or committed.
    StorageUnavailable,
    /// A TaskManager built another graph, or speaks another protocol.
    RegistrationRefused,
    /// A stop has failed, or the job has, and a completed checkpoint's output may still be uncommitted.
    OutputUncommitted,
    /// A kind that a newer runtime knows.
    #[serde(other)]
    Other,
}

/// Says that a TaskManager's process is gone, or that Kubernetes has disowned it.
///
/// Its heartbeat expires at once, and that incarnation may not register again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LossReport {
    /// An id from [`JobStatus::task_managers`].
    pub task_manager: TaskManagerId,
    /// How it was lost.
    pub cause: LossCause,
    /// Details, such as an exit code.
    pub message: String,
}

/// Asks for a fresh checkpoint of every region, and perhaps for a savepoint of it and for the job to stop there.
///
/// Requests are journalled and served in order. One that the job cannot serve in time, or before it ends or is
/// replaced by a new revision, fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SnapshotRequest {
    /// Chosen by the caller. A request with an id that is listed already does nothing.
    pub id: String,
    /// Whether to copy the checkpoints to a savepoint.
    #[serde(default)]
    pub savepoint: bool,
    /// Where the savepoint's folder is made. Unset, it is `execution.checkpointing.savepoint-dir`.
    #[serde(default)]
    pub directory: Option<String>,
    /// Whether the job ends there, as SUSPENDED. A region that is not running stays at its latest checkpoint,
    /// once that is committed. If the request fails, the job runs on.
    #[serde(default)]
    pub stop: bool,
    /// Whether a savepoint takes the latest checkpoint of a region that is not running, instead of waiting for it.
    #[serde(default)]
    pub latest: bool,
    /// How many seconds the regions have. Unset, it is `execution.checkpointing.timeout`.
    #[serde(default)]
    pub timeout: Option<u64>,
}

/// What has become of a [`SnapshotRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotStatus {
    /// The request's id.
    pub id: String,
    /// When it arrived.
    pub trigger_time: Timestamp,
    /// When it completed or failed. Unset, it is in progress.
    pub result_time: Option<Timestamp>,
    /// The folder of a completed savepoint.
    pub path: Option<String>,
    /// Why it failed.
    pub error: Option<String>,
    /// Whether it is a stop that failed with output uncommitted. The error names that output.
    #[serde(default)]
    pub uncommitted: bool,
}

/// Asks for a savepoint to be deleted. Only the files that its metadata lists are touched.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disposal {
    /// The savepoint's folder.
    pub path: String,
}
