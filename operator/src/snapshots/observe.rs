//! Gathers all that the decisions of both controllers need, from caches alone.

use std::sync::Arc;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::core::DeserializeGuard;
use kube::{Resource, ResourceExt};
use riffle_crds::{FlinkJob, FlinkStateSnapshot};

use super::observation::{PolicyObservation, SnapshotObservation};
use super::referenced_job::ReferencedJob;
use super::requester::Requester;
use super::shared::{Shared, job_of};
use crate::caches::{self, Caches, of_job};
use crate::context::GuardedJob;
use crate::job_manager::Target;
use crate::names::{Names, Role};
use crate::pods;

impl Shared {
    pub(super) fn observe_snapshot(&self, snapshot: FlinkStateSnapshot) -> SnapshotObservation {
        let job = self.jobs.get(&job_of(&snapshot));
        let referenced = match job.as_deref() {
            Some(DeserializeGuard(Ok(job))) => Some(observe_job(job, &self.context.caches)),
            Some(DeserializeGuard(Err(_))) | None => None,
        };
        let operation_status =
            self.requesters().get(&snapshot.uid().unwrap_or_default()).and_then(Requester::operation_status);
        let (caches, uid) = (&self.context.caches, snapshot.uid().unwrap_or_default());
        let is_child =
            |object: &ObjectMeta| object.owner_references.iter().flatten().any(|owner| owner.uid == uid);
        let (children, pods) = (caches.select(is_child), caches::pick(&caches.pods, is_child));
        let (now, started) = (Timestamp::now(), self.started);
        SnapshotObservation { now, started, snapshot, referenced, operation_status, children, pods }
    }

    pub(super) fn observe_policy(&self, job: &FlinkJob) -> PolicyObservation {
        let snapshots = self.snapshots.state_filter(|snapshot| {
            snapshot.0.as_ref().is_ok_and(|snapshot| {
                snapshot.metadata.namespace == job.metadata.namespace
                    && job.metadata.name.as_ref() == Some(&snapshot.spec.job_reference.name)
            })
        });
        let neighbours = self.jobs.state_filter(|other| other.meta().namespace == job.metadata.namespace);
        let starting_point = |job: &Arc<GuardedJob>| {
            let path = job.0.as_ref().ok()?.spec.job.initial_savepoint_path.as_deref()?;
            Some(path.trim_end_matches("/_metadata").trim_end_matches('/').to_owned())
        };
        PolicyObservation {
            now: Timestamp::now(),
            started: self.started,
            referenced: observe_job(job, &self.context.caches),
            snapshots: snapshots.iter().filter_map(|snapshot| snapshot.0.as_ref().ok().cloned()).collect(),
            paths_in_use: neighbours.iter().filter_map(starting_point).collect(),
        }
    }
}

fn observe_job(job: &FlinkJob, caches: &Caches) -> ReferencedJob {
    let names = Names::of(job);
    let pods = of_job(&caches.pods, &names);
    let job_manager = Target::find(job, &pods);
    let mut own = pods.into_iter().filter(|pod| {
        Role::JobManager.is_role_of(&pod.metadata) && pod.metadata.deletion_timestamp.is_none()
    });
    let broken_job_manager = own.clone().find(|pod| pods::cannot_start(pod));
    let kept_job_manager = own.next().filter(|_| job.status.iter().any(|it| it.pods_kept_until.is_some()));
    let is_deployed = of_job(&caches.deployments, &names).iter().any(|deployment| {
        Role::JobManager.is_role_of(&deployment.metadata) && deployment.metadata.deletion_timestamp.is_none()
    });
    ReferencedJob {
        job: Arc::new(job.clone()),
        names,
        job_manager,
        is_deployed,
        broken_job_manager,
        kept_job_manager,
    }
}
