//! Riffle's Kubernetes custom resources, in the API group `riffle.dev`.
//!
//! The doc comments of the types are what `kubectl explain` shows. Only the operator builds a status, and its
//! types gain fields: read them by name, or match them with `..`.
//!
//! ```
//! let job: riffle_crds::FlinkJob = serde_json::from_value(serde_json::json!({
//!     "apiVersion": "riffle.dev/v1alpha1",
//!     "kind": "FlinkJob",
//!     "metadata": {"name": "clicks"},
//!     "spec": {"image": "example.com/clicks:1.4"},
//! }))?;
//! assert_eq!(job.spec.job.parallelism, 1);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod autoscaler;
mod savepoints;
mod snapshot;
mod spec;
mod status;
mod upgrade;

pub use autoscaler::AutoscalerSpec;
pub use savepoints::SavepointPolicy;
pub use snapshot::{
    CheckpointSpec, FlinkStateSnapshot, FlinkStateSnapshotSpec, FlinkStateSnapshotStatus, JobReference,
    SavepointSpec, SnapshotState,
};
pub use spec::{
    FlinkJob, FlinkJobSpec, FreeForm, JobManagerSpec, JobSpec, JournalVolume, NetworkPolicySpec, StateVolume,
    TaskManagerSpec, TlsSpec,
};
pub use status::{
    Autoscaler, AutoscalerCeiling, AutoscalerDecision, Checkpoint, Failure, FlinkJobStatus,
    JobManagerDeploymentStatus, JobStatus, LifecycleState, PendingScaleDown, Reconciliation, Region,
    Revision, Scaling, Task, TaskManagers,
};
pub use upgrade::{DesiredState, Upgrade, UpgradeMode, UpgradePhase, UpgradePolicy};
