//! The job that snapshots are taken of, as the caches show it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use riffle_crds::{FlinkJob, FlinkJobStatus, LifecycleState};
use riffle_protocol::state::JobState;

use crate::job_manager::Target;
use crate::names::Names;
use crate::spec::ValidSpec;
use crate::spec::savepoints::has_only_its_own_volume;
use crate::status::{has_ended, has_run};

/// A job that has not been Ready for this long is not waited for: its savepoint is of its latest checkpoints.
const DOWN_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// A FlinkJob and its JobManager.
#[derive(Clone)]
pub struct ReferencedJob {
    pub job: Arc<FlinkJob>,
    pub names: Names,
    /// The newest pod of the JobManager that has an address.
    pub job_manager: Option<Target>,
    /// Whether a Deployment will replace that pod.
    pub is_deployed: bool,
    /// A pod of the JobManager that cannot start, or keeps crashing.
    pub broken_job_manager: Option<Arc<Pod>>,
    /// The pod of the JobManager that a FAILED job keeps.
    pub kept_job_manager: Option<Arc<Pod>>,
}

impl ReferencedJob {
    pub fn is_being_deleted(&self) -> bool {
        self.job.metadata.deletion_timestamp.is_some()
    }

    /// Whether all its tasks run. A JobManager serves requests in order, so one that a broken job cannot serve
    /// would hold up the stop of the upgrade that repairs it.
    pub fn is_ready(&self) -> bool {
        let mut conditions = self.job.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    /// Whether a region has restarted in this revision. The JobManager then knows whether to wait for it.
    pub fn has_restarted(&self) -> bool {
        self.job.status.iter().flat_map(|status| &status.job_status).any(|job| job.restarts > 0)
    }

    /// Whether it has state, and has not been Ready for a while.
    pub fn is_down(&self, now: Timestamp) -> bool {
        let Some(status) = &self.job.status else { return false };
        let has_state =
            status.stable_revision.is_some() || status.regions.iter().any(|it| it.last_checkpoint.is_some());
        let not_ready = status.conditions.iter().find(|it| it.type_ == "Ready" && it.status != "True");
        has_state && not_ready.is_some_and(|it| now.duration_since(it.last_transition_time.0) >= DOWN_AFTER)
    }

    /// Whether it has no JobManager to ask, but checkpoints that a pod can make a savepoint of.
    pub fn needs_savepoint_pod(&self) -> bool {
        let Some(status) = self.job.status.as_ref().filter(|status| has_run(status)) else { return false };
        let has_finished = status.job_status.iter().any(|job| job.state == JobState::Finished.to_string());
        let loses_its_volume = status.revision.iter().any(|revision| revision.checkpoint_dir.is_none())
            && self.job.finalizers().iter().any(|finalizer| finalizer == "foregroundDeletion");
        // The savepoint on deletion is for a job that would go on.
        let is_wanted = !has_finished || !self.is_being_deleted();
        (self.ending().is_some() || self.broken_job_manager.is_some()) && is_wanted && !loses_its_volume
    }

    /// The status of a job that has ended, and that no edit is about to start again.
    fn ending(&self) -> Option<&FlinkJobStatus> {
        self.job.status.as_ref().filter(|status| {
            // The operator acts on no edit of a job that is being deleted.
            let may_resume = status.observed_generation != self.job.metadata.generation
                || matches!(
                    status.lifecycle_state,
                    Some(LifecycleState::Upgrading | LifecycleState::RollingBack)
                );
            has_ended(status) && (self.is_being_deleted() || !may_resume)
        })
    }

    /// Why no JobManager will answer until somebody changes the job, if that is so.
    pub fn why_unreachable(&self) -> Option<String> {
        let name = &self.names.job;
        if let Some(job) = self.ending().and_then(|status| status.job_status.as_ref()) {
            return Some(format!("FlinkJob {name} is {}", job.state));
        }
        let is_dismantled = self.is_being_deleted() && !self.is_deployed && self.job_manager.is_none();
        is_dismantled.then(|| format!("FlinkJob {name} is being deleted, and its JobManager is gone"))
    }

    /// Whether a savepoint that is asked for in `folder` lands on the volume that is deleted with the job.
    pub fn would_delete_savepoint(&self, folder: Option<&str>) -> bool {
        folder.is_none() && ValidSpec::new(&self.job.spec).is_ok_and(|spec| has_only_its_own_volume(&spec))
    }

    /// The name of the FlinkStateSnapshot that stops the job when it is deleted.
    pub fn deletion_snapshot(&self) -> String {
        self.snapshot_name("deletion")
    }

    /// Snapshots outlive their job, so their names must differ from those of a later job of the same name.
    pub fn snapshot_name(&self, purpose: &str) -> String {
        self.names.child(&format!("{:.6}-{purpose}", self.names.uid))
    }
}
