//! What the operator reports.
//!
//! Names that come from a JobManager are strings, so that a newer runtime needs no newer definition.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::upgrade::Upgrade;

/// What the job is doing. Totals are complete; lists are capped, and keep troubled regions.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FlinkJobStatus {
    /// The `metadata.generation` that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// How far the deployed revision has come: CREATED, UPGRADING, DEPLOYED, STABLE (every region has completed
    /// a checkpoint), SUSPENDED, ROLLING_BACK, ROLLED_BACK or FAILED.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifecycle_state: Option<LifecycleState>,
    /// Why the spec is refused or not deployed, the job cannot start, or it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The deployed spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// The latest revision that was STABLE. A rollback returns to its spec.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_revision: Option<Revision>,
    /// The edit that is on its way, or that was given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<Upgrade>,
    /// The job as a whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_status: Option<JobStatus>,
    /// When the pods of a FAILED job are released, by `job.keepFailedPods`. Unset, there are none to release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods_kept_until: Option<Time>,
    /// The JobManager's pod: READY, DEPLOYED_NOT_READY, DEPLOYING, MISSING or ERROR.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_manager_deployment_status: Option<JobManagerDeploymentStatus>,
    /// The TaskManagers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_manager: Option<TaskManagers>,
    /// The parallelism that runs. It is set only for a job whose Riffle can rescale in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<Scaling>,
    /// What `spec.autoscaler` has decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<Autoscaler>,
    /// The number of tasks in each ExecutionState that is in use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub executions: BTreeMap<String, i64>,
    /// Running tasks and all tasks, as in `3/4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_tasks: Option<String>,
    /// The number of pipelined regions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region_count: Option<i64>,
    /// Up to 64 regions, ordered by id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regions: Vec<Region>,
    /// The latest pass of a new JobManager through RECONCILING.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_reconciliation: Option<Reconciliation>,
    /// Ready, Reconciling, SpecValid and SharedStorage; and, while they last, Stalled, InsufficientSlots, TaskStuck,
    /// CheckpointsStalled, StorageUnavailable, RegistrationRefused, OutputUncommitted, TokenRefused and TaskWarning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    pub conditions: Vec<Condition>,
}

/// How far the deployed revision has come.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum LifecycleState {
    /// The first JobManager has yet to answer.
    Created,
    /// An edit is on its way, or its JobManager has yet to answer.
    Upgrading,
    /// The JobManager has started the job.
    Deployed,
    /// Every region has completed a checkpoint.
    Stable,
    /// The job has stopped, and keeps its state.
    Suspended,
    /// The last stable spec is starting again, in place of the edited one.
    RollingBack,
    /// It has, and is stable.
    RolledBack,
    /// The job failed, or its first spec is refused.
    Failed,
}

/// The state of the JobManager's pod.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum JobManagerDeploymentStatus {
    /// It answers.
    Ready,
    /// Its container runs, but does not answer.
    DeployedNotReady,
    /// Its container has yet to start.
    Deploying,
    /// There is none.
    Missing,
    /// It cannot start.
    Error,
}

/// One deployed spec.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Rises with each change to the pods.
    pub number: i64,
    /// A hash of the fields of the spec that shape the pods.
    pub spec_hash: String,
    /// `execution.checkpointing.dir`, without credentials. Unset, the journal is on the JobManager's volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_dir: Option<String>,
    /// Its `job.parallelism`. A rescale in place changes this and the hash, once it is done.
    pub parallelism: i32,
    /// The parallelism that it began with, if that was another: the autoscaler's choice, or an earlier `job.parallelism`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_parallelism: Option<i32>,
    /// When it was deployed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deploy_time: Option<Time>,
    /// The revision at which its state begins: the first, a stateless upgrade, or a redeployed savepoint.
    pub state_origin: i64,
    /// Whether that revision starts from `job.initialSavepointPath`, if there is one.
    pub from_savepoint: bool,
    /// Its `job.savepointRedeployNonce`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savepoint_redeploy_nonce: Option<i64>,
    /// Whether it runs an earlier spec, because a later one did not become stable.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rollback: bool,
    /// The id of the job whose folder its state begins from, because the FlinkJob was restored from a backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_from: Option<String>,
    /// The version of the defaults in its pods. A revision keeps it, so a newer operator restarts no job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_defaults: Option<i32>,
    /// Whether its pods leave their user and group ids to the platform or the image.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub omits_user_ids: bool,
    /// Its image, if the spec names none. A revision keeps it, so a newer chart restarts no job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_image: Option<String>,
    /// The Secret with its certificate, if it has TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_secret: Option<String>,
}

/// The job as a whole.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    /// CREATED, RUNNING, RESTARTING, RECONCILING, FAILING, FAILED, CANCELED, SUSPENDED or FINISHED. It is RECONCILING while the
    /// JobManager is away, too.
    pub state: String,
    /// The FlinkJob's uid, which names its folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// Where its journal and checkpoints are, as another job's `job.initialSavepointPath` takes it. With the
    /// default storage, it is on the JobManager's volume, and goes with the FlinkJob.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The job's name in logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_name: Option<String>,
    /// Names the job's journal. Once it is set, a JobManager that finds no such journal does not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// When this revision first started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// The sum of all regions' restart counts in this revision, those from before a rescale included.
    #[serde(default)]
    pub restarts: i64,
    /// Counts the job's JobManagers from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_manager_epoch: Option<i64>,
    /// The savepoint that was last taken for `upgradeMode: savepoint`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upgrade_savepoint_path: Option<String>,
}

/// The TaskManagers of the deployed revision.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskManagers {
    /// Selects their pods.
    pub label_selector: String,
    /// How many the operator asks for.
    pub replicas: i32,
    /// The slots that the job's plan needs, or that it will need after a rescale if those are more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots_needed: Option<i64>,
    /// The slots of registered TaskManagers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots_available: Option<i64>,
}

/// The parallelism that runs.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scaling {
    /// The highest parallelism of any operator.
    pub slots_used: i64,
    /// How often this revision has been rescaled in place.
    pub rescales: i64,
    /// When it last was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_rescale_time: Option<Time>,
    /// What a rescale waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

/// What the autoscaler has decided.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaler {
    /// Its choice, which counts in place of `job.parallelism`.
    pub parallelism: i32,
    /// The `job.parallelism` that it started from. After an edit of that, it starts again.
    pub spec_parallelism: i32,
    /// Its latest decisions, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<AutoscalerDecision>,
    /// Set while it waits out `scaleDownDelay`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_scale_down: Option<PendingScaleDown>,
    /// Set after a step that did not help, or that got no pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ceiling: Option<AutoscalerCeiling>,
}

/// One decision of the autoscaler. Each is an Event too.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AutoscalerDecision {
    /// When it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// ScaleUp, ScaleDown, StepBack or ClusterFull; or, where the job stays as it is, ScalingAdvice, HotKey, SlowSink,
    /// SlowOperator, ScalingLimited or CannotScale.
    pub reason: String,
    /// The parallelism that the job had.
    pub from: i32,
    /// The one that it gets, or that is advised.
    pub to: i32,
    /// The figures behind it.
    pub message: String,
    /// The records a second that the job could read before a step up, by which that step is judged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<f64>,
}

/// A lower parallelism that has been enough for a while.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingScaleDown {
    /// Since when.
    pub since: Time,
    /// The highest that was needed meanwhile.
    pub parallelism: i32,
}

/// A parallelism that the autoscaler does not go above for a while.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AutoscalerCeiling {
    /// That parallelism.
    pub parallelism: i32,
    /// When it may try again.
    pub until: Time,
}

/// A pipelined region: tasks that checkpoint and restart together.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Region {
    /// The region's id, as `--plan` shows it.
    pub id: i64,
    /// How often it has restarted in this revision, and since its last rescale.
    pub restart_count: i64,
    /// Why it last restarted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<Failure>,
    /// Its latest completed checkpoint. It may lag by 30 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_checkpoint: Option<Checkpoint>,
    /// While a checkpoint has taken over two seconds: the task that it waits for, and what that task is doing. It
    /// may lag by 30 seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_waits_for: Option<String>,
    /// How many tasks it has.
    pub task_count: i64,
    /// Its tasks. Status lists up to 256 over all regions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Task>,
}

/// Why a region restarted.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// TaskFailure, HeartbeatTimeout (a TaskManager was lost), ConnectionLost, CheckpointFailure,
    /// NoResourceAvailable or ExecutionMissing.
    pub reason: String,
    /// How the TaskManager was lost: PodDeleted, Evicted, OOMKilled, ContainerExited, NodeLost, Unreachable or
    /// Silent. Later, better evidence amends it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The pod that was lost, or that ran the failed task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// When the JobManager learnt of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// What happened, in words.
    pub message: String,
}

/// A completed checkpoint.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Its id.
    pub id: i64,
    /// When it completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
}

/// The current attempt of one subtask.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The chain of operators that it runs.
    pub vertex: String,
    /// The subtask, from 0.
    pub subtask: i64,
    /// The attempt in this revision and since its last rescale, from 0.
    pub attempt: i64,
    /// Its ExecutionState: CREATED, SCHEDULED, DEPLOYING, INITIALIZING, RUNNING, FINISHED, CANCELING, CANCELED,
    /// FAILED or RECONCILING.
    pub state: String,
    /// The pod that it was given to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_manager: Option<String>,
}

/// A JobManager's pass through RECONCILING.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reconciliation {
    /// The JobManager's epoch.
    pub job_manager_epoch: i64,
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the last region was decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_time: Option<Time>,
    /// Regions that were taken over as they ran.
    pub adopted_regions: i64,
    /// Regions that restarted.
    pub restarted_regions: i64,
}
