//! The names and labels of a job's children.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use riffle_crds::{FlinkJob, FlinkJobSpec};
use riffle_protocol::env;

/// The field manager, the source of Events, and the value of [`MANAGED_BY_LABEL`].
pub const OPERATOR: &str = "riffle-operator";
/// The container that runs the job's binary.
pub const MAIN_CONTAINER: &str = "flink-main-container";

/// The operator caches only objects with this label.
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// A pod's role.
pub const COMPONENT_LABEL: &str = "app.kubernetes.io/component";
/// The job's name, shortened if a label cannot hold it. For people.
pub const JOB_LABEL: &str = "riffle.dev/job";
/// The job's uid, which tells it from an earlier job of the same name. For selectors.
pub const JOB_UID_LABEL: &str = "riffle.dev/job-uid";
/// The revision of a pod, Deployment or ConfigMap.
pub const REVISION_LABEL: &str = "riffle.dev/revision";
/// The job's full name.
pub const JOB_ANNOTATION: &str = "riffle.dev/job-name";
/// On a ConfigMap: its revision as status records it, in JSON.
pub const RECORD_ANNOTATION: &str = "riffle.dev/revision-record";
/// On a pod: a hash of the token, so that a new token replaces all pods together.
pub const TOKEN_HASH_ANNOTATION: &str = "riffle.dev/token-hash";
/// On a pod that the operator deletes because the JobManager has given up on it.
pub const REPLACED_ANNOTATION: &str = "riffle.dev/replaced";
/// On a FlinkJob: whose state a copy that is restored from a backup goes on from, in JSON.
pub const RESTORE_ANNOTATION: &str = "riffle.dev/restore-point";
/// Kubernetes' own. A ReplicaSet that shrinks deletes the pods with the lowest first.
pub const DELETION_COST_ANNOTATION: &str = "controller.kubernetes.io/pod-deletion-cost";

const MAX_LABEL_BYTES: usize = 63;
/// Leaves room for `-taskmanager` in a Service's name, and for most of a pod's suffix.
const MAX_PREFIX_BYTES: usize = 40;

/// The kinds of pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    JobManager,
    TaskManager,
    Preflight,
    /// Makes a savepoint of a job that has no JobManager.
    Savepoint,
}

impl Role {
    /// The role in names, labels and the environment.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::JobManager => env::ROLE_JOB_MANAGER,
            Self::TaskManager => env::ROLE_TASK_MANAGER,
            Self::Preflight => env::ROLE_PREFLIGHT,
            Self::Savepoint => env::ROLE_SAVEPOINT,
        }
    }

    /// Whether the object is labelled with this role.
    pub fn is_role_of(self, object: &ObjectMeta) -> bool {
        label(object, COMPONENT_LABEL) == Some(self.as_str())
    }
}

/// Names the children of one job.
#[derive(Clone, Debug)]
pub struct Names {
    pub job: String,
    pub namespace: String,
    pub uid: String,
    prefix: String,
}

impl Names {
    pub fn of(job: &FlinkJob) -> Self {
        let name = job.name_any();
        Self {
            prefix: prefix(&name),
            job: name,
            namespace: job.namespace().unwrap_or_default(),
            uid: job.uid().unwrap_or_default(),
        }
    }

    /// A Deployment's name. The JobManager's Service has the same.
    pub fn deployment(&self, role: Role) -> String {
        self.child(role.as_str())
    }

    pub fn config_map(&self, revision: i64) -> String {
        self.child(&format!("config-{revision}"))
    }

    /// The pod that verifies one edit, and its ConfigMap.
    pub fn preflight(&self, generation: i64) -> String {
        self.child(&format!("preflight-{generation}"))
    }

    pub fn secret(&self) -> String {
        self.child("token")
    }

    /// The copy of the token that pods read. A kubelet may serve a cached Secret, so no name gets two tokens.
    pub fn pod_secret(&self, token: &str) -> String {
        self.child(&format!("token-{}", &hash(token)[..8]))
    }

    /// The Secret with the certificate that the operator makes.
    pub fn certificate(&self) -> String {
        self.child("pod-certificate")
    }

    /// The Secret that `spec.tls` asks for.
    pub fn tls_secret(&self, spec: &FlinkJobSpec) -> Option<String> {
        Some(spec.tls.as_ref()?.secret_name.clone().unwrap_or_else(|| self.certificate()))
    }

    /// What the job's certificate is valid for.
    pub fn tls_name(&self) -> String {
        format!("{}.{}.svc", self.deployment(Role::JobManager), self.namespace)
    }

    pub fn claim(&self) -> String {
        self.child("journal")
    }

    pub fn child(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.prefix)
    }

    /// Selects the pods of one role, of any revision.
    pub fn selector(&self, role: Role) -> BTreeMap<String, String> {
        string_map([(JOB_UID_LABEL, &self.uid), (COMPONENT_LABEL, role.as_str())])
    }

    /// The value of [`JOB_LABEL`].
    pub fn short_name(&self) -> &str {
        if self.job.len() <= MAX_LABEL_BYTES { &self.job } else { &self.prefix }
    }

    /// The labels and annotations of every child and pod.
    pub fn metadata(&self) -> ObjectMeta {
        let labels =
            [(MANAGED_BY_LABEL, OPERATOR), (JOB_LABEL, self.short_name()), (JOB_UID_LABEL, &self.uid)];
        ObjectMeta {
            labels: Some(string_map(labels)),
            annotations: Some(string_map([(JOB_ANNOTATION, &self.job)])),
            ..Default::default()
        }
    }

    /// Makes the job the controller of a child.
    pub fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: FlinkJob::api_version(&()).into_owned(),
            kind: FlinkJob::kind(&()).into_owned(),
            name: self.job.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// Refers to the job in an Event.
    pub fn object_reference(&self) -> ObjectReference {
        let OwnerReference { api_version, kind, name, uid, .. } = self.owner_reference();
        ObjectReference {
            api_version: Some(api_version),
            kind: Some(kind),
            name: Some(name),
            namespace: Some(self.namespace.clone()),
            uid: Some(uid),
            ..Default::default()
        }
    }

    /// Whether the object is one of this job's children.
    pub fn owns(&self, object: &ObjectMeta) -> bool {
        object.owner_references.iter().flatten().any(|owner| owner.uid == self.uid)
    }

    /// Whether the object was made for an earlier FlinkJob of this name.
    pub fn is_of_earlier_job(&self, object: &ObjectMeta) -> bool {
        object.namespace.as_ref() == Some(&self.namespace)
            && annotation(object, JOB_ANNOTATION) == Some(&self.job)
            && label(object, JOB_UID_LABEL).is_some_and(|uid| uid != self.uid)
    }

    /// Whether it is an earlier job's object that Kubernetes will not delete, because it was restored or orphaned.
    pub fn is_leftover(&self, object: &ObjectMeta) -> bool {
        self.is_of_earlier_job(object)
            && object.deletion_timestamp.is_none()
            && object.owner_references.as_ref().is_none_or(Vec::is_empty)
    }
}

/// A FlinkJob's name may be long, hold dots or start with a digit. A Service's may not.
fn prefix(name: &str) -> String {
    let starts_with_letter = name.starts_with(|c: char| c.is_ascii_lowercase());
    if starts_with_letter && name.len() <= MAX_PREFIX_BYTES && !name.contains('.') {
        return name.to_owned();
    }
    let readable = format!("{}{}", if starts_with_letter { "" } else { "job-" }, name.replace('.', "-"));
    let readable: String = readable.chars().take(MAX_PREFIX_BYTES - 9).collect();
    format!("{readable}-{}", &hash(name)[..8])
}

/// Sixteen hex digits that stay the same across builds.
pub fn hash(text: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}

/// Labels, annotations or data, in the form that Kubernetes' types hold them.
pub fn string_map<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn label<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(object: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    object.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn revision_of(object: &ObjectMeta) -> Option<i64> {
    label(object, REVISION_LABEL)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_name_is_kept() {
        assert_eq!(prefix("clicks"), "clicks");
    }

    #[test]
    fn awkward_names_give_distinct_service_names() {
        let names = ["a.b".to_owned(), "a-b".into(), "1st".into(), "x".repeat(253), "x".repeat(252)];
        let services: std::collections::BTreeSet<_> =
            names.iter().map(|name| format!("{}-jobmanager", prefix(name))).collect();
        assert_eq!(services.len(), names.len());
        for service in services {
            assert!(service.len() <= 63 && !service.contains('.'), "{service}");
            assert!(service.starts_with(|c: char| c.is_ascii_lowercase()), "{service}");
        }
    }
}
