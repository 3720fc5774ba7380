//! What observing a FlinkJob hands to deciding.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod};
use kube::api::ObjectMeta;
use riffle_crds::{FlinkJob, FlinkJobSpec, Revision};
use riffle_protocol::api::{JobStatus, Load};
use riffle_protocol::ids::TaskManagerId;

use crate::certificate::Certificate;
use crate::children::PodOptions;
use crate::children::{Kind, Token};
use crate::job_manager::Contact;

/// How often a job's load is measured in the autoscaler's window.
pub const LOADS_PER_WINDOW: u32 = 8;

/// A job and its surroundings at one time.
pub struct Observation {
    pub now: Timestamp,
    /// When this operator first observed the job.
    pub watched_since: Timestamp,
    pub operator_namespace: String,
    pub pod_options: PodOptions,
    pub job: Arc<FlinkJob>,
    /// The specs of the deployed and of the stable revision, by hash, as far as they can be found.
    pub recorded_specs: HashMap<String, Arc<FlinkJobSpec>>,
    /// The Secret's token, or the one to put there.
    pub token: Token,
    /// Whether the JobManager refuses that token.
    pub is_token_refused: bool,
    /// What the operator's own Secret should hold, if the job uses that.
    pub certificate: Option<Certificate>,
    /// Why the Secret that the edited spec names for TLS cannot be used.
    pub tls_flaw: Option<String>,
    pub children: Vec<(Kind, ObjectMeta)>,
    pub earlier_jobs: EarlierJobs,
    pub deployments: Vec<Arc<Deployment>>,
    pub unbound_claim: Option<Arc<PersistentVolumeClaim>>,
    pub pods: Vec<Arc<Pod>>,
    /// Pods that are known to be gone, by name, each as it was last seen if it was.
    pub deleted_pods: HashMap<String, Option<Arc<Pod>>>,
    /// Whether a pod has been Pending for a while.
    pub has_stuck_pod: bool,
    /// The latest warning about such a pod and about the unbound claim, by uid.
    pub warnings: HashMap<String, String>,
    pub job_manager: Contact,
    /// Its latest measurements, oldest first, if the autoscaler needs them.
    pub loads: Vec<Arc<Load>>,
    /// When the operator first heard that each TaskManager is lost.
    pub lost_since: HashMap<TaskManagerId, Timestamp>,
    /// Why the API server rejected this generation's children in a dry run.
    pub rejected_spec: Option<String>,
    /// Why the API server refuses a child, or why the Secret cannot be used.
    pub refusal: Option<String>,
}

/// What was made for earlier FlinkJobs of the same name: on its way out, orphaned, or restored from a backup.
#[derive(Default)]
pub struct EarlierJobs {
    pub objects: Vec<(Kind, ObjectMeta)>,
    pub pods: Vec<Arc<Pod>>,
    /// Read only for a job that is about to get its first revision.
    pub config_maps: Vec<ConfigMap>,
}

impl Observation {
    /// What the JobManager of this revision says.
    pub fn status_of(&self, revision: &Revision) -> Option<&JobStatus> {
        match &self.job_manager {
            Contact::Answered(live) if live.revision.cast_signed() == revision.number => Some(live),
            _ => None,
        }
    }
}
