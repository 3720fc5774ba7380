//! Has a pod make the savepoint of a job that has no JobManager, from the latest checkpoints in its folder.
//!
//! The pod runs the FlinkJob's present spec, so an edit of a suspended job can mend its image or its credentials.

use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use riffle_crds::SnapshotState::{Failed, InProgress, TriggerPending};
use riffle_protocol::api::{SnapshotRequest, SnapshotStatus};
use riffle_protocol::env::{ROLE, ROLE_SAVEPOINT, SAVEPOINT_WRITTEN};

use super::Draft;
use crate::children::SavepointPod;
use crate::names::{self, Role};
use crate::pods;
use crate::snapshots::referenced_job::ReferencedJob;
use crate::spec::ValidSpec;

impl<'a> Draft<'a> {
    /// A JobManager that crashes runs now and then, so a pod that has started stays until the job is Ready.
    pub(super) fn is_for_a_pod(&self, referenced: &ReferencedJob) -> bool {
        self.seen.snapshot.spec.savepoint.is_some()
            && (referenced.needs_savepoint_pod() || (self.pod().is_some() && !referenced.is_ready()))
    }

    pub(super) fn request_from_pod(&mut self, referenced: &ReferencedJob) {
        let Some((status, revision)) =
            referenced.job.status.as_ref().and_then(|it| Some((it, it.revision.as_ref()?)))
        else {
            return self.enter(TriggerPending, "JobNotReady", "Waiting for the job to have a revision");
        };
        let spec = ValidSpec::new(&referenced.job.spec).and_then(|spec| spec.check_storage(status));
        let spec = match spec {
            Ok(spec) => spec,
            Err(why) => {
                let message =
                    format!("Waiting, because the pod that would take it needs a valid FlinkJob: {why}");
                return self.enter(TriggerPending, "InvalidSpec", &message);
            }
        };
        let name = self.pod_name(referenced, &spec);
        match self.pod().and_then(startup_error) {
            Some((reason, why)) => self.enter(InProgress, reason, &why),
            None => self.enter(
                InProgress,
                "InProgress",
                &format!("Pod {name} takes it from the latest checkpoints"),
            ),
        }
        let pod = SavepointPod {
            name,
            owner: self.seen.snapshot.controller_owner_ref(&()),
            names: &referenced.names,
            spec: &spec,
            revision,
            run_id: status.job_status.as_ref().and_then(|job| job.run_id.as_deref()),
            request: SnapshotRequest {
                id: self.pod_request_id(),
                savepoint: true,
                directory: self.folder().map(str::to_owned),
                ..SnapshotRequest::default()
            },
            job_manager_node: (referenced.broken_job_manager.as_ref())
                .or(referenced.kept_job_manager.as_ref())
                .and_then(|pod| pod.spec.as_ref()?.node_name.as_deref()),
        };
        self.children = pod.children().into();
    }

    /// Records how this attempt's pod has ended, if it has.
    pub(super) fn record_pod_result(&mut self) {
        let Some(pod) = self.pod() else { return };
        let name = pod.name_any();
        let exit = pods::main_container(pod).and_then(|main| pods::terminations(main).next());
        let said = exit.and_then(|exit| exit.message.as_deref()).unwrap_or_default().trim();
        let is_too_old = said.contains(&format!("{ROLE} is `{ROLE_SAVEPOINT}`"));
        let outcome = match (exit, said.strip_prefix(SAVEPOINT_WRITTEN)) {
            (Some(exit), Some(path)) if exit.exit_code == 0 => match self.why_temporary(Role::Savepoint, path) {
                Some(why) => Err(format!("{path} {why}; set `savepoint.path` to storage that lasts")),
                None => Ok(path.to_owned()),
            },
            _ if is_too_old => Err(
                "the job's image has a Riffle that takes savepoints only while the job runs. Build it with a newer \
                 one, set that `image` together with `job.state: suspended`, and create another FlinkStateSnapshot"
                    .to_owned(),
            ),
            (Some(exit), _) if exit.exit_code == 0 => {
                Err(format!("pod {name} exited without a savepoint; check the job's image and args"))
            }
            (Some(exit), _) => Err(format!("pod {name} {}", pods::describe_exit(exit))),
            (None, _) if pods::phase(pod) == Some("Failed") => {
                let evicted = pod.status.as_ref().and_then(|status| status.message.clone());
                let why = evicted.or_else(|| startup_error(pod).map(|(_, why)| why)).unwrap_or_default();
                Err(format!("pod {name} failed: {why}"))
            }
            (None, _) => return,
        };
        self.record(&SnapshotStatus {
            id: self.pod_request_id(),
            trigger_time: pod.creation_timestamp().map_or(self.seen.now, |time| time.0),
            result_time: Some(self.seen.now),
            path: outcome.clone().ok(),
            error: outcome.clone().err(),
            uncommitted: false,
        });
        if let (true, Err(error)) = (is_too_old, outcome) {
            self.enter(Failed, "ImageTooOld", &error);
        }
    }

    /// A JobManager may serve the same attempt later, and must not write to the same folder.
    fn pod_request_id(&self) -> String {
        format!("{}-pod", self.request_id())
    }

    /// A new attempt or a mended spec gets a new pod.
    fn pod_name(&self, referenced: &ReferencedJob, spec: &ValidSpec) -> String {
        let hash = names::hash(&format!("{}/{}", self.request_id(), spec.hash()));
        referenced.names.child(&format!("savepoint-{hash:.10}"))
    }

    fn pod(&self) -> Option<&'a Pod> {
        let referenced = self.seen.referenced.as_ref().filter(|_| !self.seen.pods.is_empty())?;
        let name = self.pod_name(referenced, &ValidSpec::new(&referenced.job.spec).ok()?);
        self.seen.pods.iter().find(|pod| pod.name_any() == name).map(AsRef::as_ref)
    }
}

fn startup_error(pod: &Pod) -> Option<(&'static str, String)> {
    let name = pod.name_any();
    if let Some(condition) = pods::condition(pod, "PodScheduled", "False") {
        let why = condition.message.as_deref().unwrap_or_default();
        return Some(("Unschedulable", format!("Pod {name} cannot be scheduled: {why}")));
    }
    pods::containers(pod).find_map(|container| pods::stuck_container(&name, container))
}
