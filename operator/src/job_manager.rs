//! Where a job's JobManager is, and whether it answers.

use std::net::SocketAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use riffle_crds::FlinkJob;
use riffle_protocol::api::JobStatus;

use crate::names::{self, Names, Role};
use crate::pods;
use crate::ports::REST_PORT;

/// What is known of a JobManager.
#[derive(Clone, Debug, PartialEq)]
pub enum Contact {
    /// This operator has just started, and its first request is under way.
    Pending,
    Answered(Arc<JobStatus>),
    /// Why it does not answer, in words that stay the same from one attempt to the next.
    Away(String),
}

/// A JobManager's pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub pod: String,
    pub address: SocketAddr,
    pub job_id: String,
    pub tls: Option<TargetTls>,
}

/// How a JobManager with TLS is reached.
#[derive(Clone, Debug, PartialEq)]
pub struct TargetTls {
    pub secret: String,
    /// What its certificate is valid for.
    pub name: String,
}

impl Target {
    /// The newest pod with an address of the JobManager of the revision that status records.
    pub fn find(job: &FlinkJob, pods: &[Arc<Pod>]) -> Option<Self> {
        let revision = job.status.as_ref()?.revision.as_ref()?;
        let (pod, ip) = pods
            .iter()
            .filter(|pod| Role::JobManager.is_role_of(&pod.metadata))
            .filter(|pod| names::revision_of(&pod.metadata) == Some(revision.number))
            .filter(|pod| !matches!(pods::phase(pod), Some("Failed" | "Succeeded")))
            .filter_map(|pod| Some((pod, pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?)))
            .max_by_key(|(pod, _)| (pod.metadata.deletion_timestamp.is_none(), pod.creation_timestamp()))?;
        let tls =
            revision.tls_secret.clone().map(|secret| TargetTls { secret, name: Names::of(job).tls_name() });
        Some(Self { pod: pod.name_any(), address: SocketAddr::new(ip, REST_PORT), job_id: job.uid()?, tls })
    }

    pub fn url(&self, path: &str) -> String {
        match &self.tls {
            Some(tls) => format!("https://{}:{}{path}", tls.name, self.address.port()),
            None => format!("http://{}{path}", self.address),
        }
    }
}
