//! Environment variables that the operator sets and a job's binary reads.

/// `jobmanager` or `taskmanager`. Unset, the job runs in one process.
pub const ROLE: &str = "RIFFLE_ROLE";
/// The value of [`ROLE`] for a JobManager.
pub const ROLE_JOB_MANAGER: &str = "jobmanager";
/// The value of [`ROLE`] for a TaskManager.
pub const ROLE_TASK_MANAGER: &str = "taskmanager";
/// The value of [`ROLE`] for a process that only checks that its job could take over from the running one.
pub const ROLE_PREFLIGHT: &str = "preflight";
/// The value of [`ROLE`] for a process that only makes a savepoint of the latest checkpoints in its job's folder.
pub const ROLE_SAVEPOINT: &str = "savepoint";
/// For [`ROLE_SAVEPOINT`]: a [`SnapshotRequest`](crate::api::SnapshotRequest) as JSON. Its `id` and `directory` count.
pub const SAVEPOINT_REQUEST: &str = "RIFFLE_SAVEPOINT_REQUEST";
/// A configuration file. `--config` and `-D` override what it says.
pub const CONFIG_FILE: &str = "RIFFLE_CONFIG";
/// The job's token. Without one, every port listens on loopback only.
pub const TOKEN: &str = "RIFFLE_TOKEN";
/// The name of this process in logs and status: on Kubernetes, its pod's name.
pub const POD_NAME: &str = "RIFFLE_POD_NAME";
/// The address at which other TaskManagers reach this one, unless `taskmanager.host` is set.
pub const POD_IP: &str = "RIFFLE_POD_IP";
/// A file that gets the cause when the process exits with an error: the container's termination message.
pub const TERMINATION_LOG: &str = "RIFFLE_TERMINATION_LOG";
/// What a preflight that passes writes to [`TERMINATION_LOG`].
pub const PREFLIGHT_PASSED: &str = "preflight passed";
/// If it is set, [`PREFLIGHT_PASSED`] is followed by a line for each change of the state that is allowed or unchecked.
pub const PREFLIGHT_REMARKS: &str = "RIFFLE_PREFLIGHT_REMARKS";
/// For [`ROLE_PREFLIGHT`]: the `riffle.tls.dir` with which the running JobManager is reached, or [`NO_TLS`]. Unset,
/// it is the new revision's.
pub const RUNNING_TLS_DIR: &str = "RIFFLE_RUNNING_TLS_DIR";
/// The `riffle.tls.name` that goes with it.
pub const RUNNING_TLS_NAME: &str = "RIFFLE_RUNNING_TLS_NAME";
/// The value of [`RUNNING_TLS_DIR`] for a JobManager without TLS.
pub const NO_TLS: &str = "none";
/// How a JobManager's [`TERMINATION_LOG`] begins if its job can never go on from the stored state.
pub const STATE_UNFIT: &str = "the job cannot go on from its state: ";
/// What [`ROLE_SAVEPOINT`] writes to [`TERMINATION_LOG`], followed by the savepoint's path.
pub const SAVEPOINT_WRITTEN: &str = "savepoint written: ";
