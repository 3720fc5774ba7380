//! Builds the objects that a FlinkJob owns, as manifests for server-side apply. No I/O.
//!
//! They are built from k8s-openapi's types. Only pod templates are JSON, for the reason that [`merge`] gives.

#![deny(clippy::disallowed_methods)]

mod budget;
mod claim;
mod config_map;
mod deployment;
mod merge;
mod network_policy;
mod one_off;
mod pod;
mod savepoint;
mod secret;
mod service;
#[cfg(test)]
mod tests;
pub mod volumes;

use std::collections::BTreeMap;

pub use config_map::SPEC_FILE;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ApiResource, ObjectMeta};
use kube::{Resource, ResourceExt};
pub use network_policy::build as network_policy;
pub use pod::{POD_DEFAULTS, PodOptions};
use riffle_crds::Revision;
pub use savepoint::SavepointPod;
pub use secret::{TOKEN_KEY, Token, certificate};
use serde::Serialize;
use serde_json::{Value, json};

use crate::names::{Names, Role, string_map};
use crate::spec::ValidSpec;

const CONFIG_DIR: &str = "/etc/riffle";
pub const CONFIG_FILE: &str = "config.yaml";
const SCRIPT_FILE: &str = "job.sql";
const TLS_DIR: &str = "/etc/riffle-tls";
const JOURNAL_DIR: &str = "/var/lib/riffle";

/// The folder of a job's journal and checkpoints, given its `execution.checkpointing.dir`.
pub fn job_folder(checkpoint_dir: Option<&str>, job_id: &str) -> String {
    format!("{}/{job_id}", checkpoint_dir.unwrap_or(JOURNAL_DIR))
}

/// The kinds of child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Secret,
    /// The Secret with the certificate that the operator makes.
    Certificate,
    Claim,
    ConfigMap,
    Service,
    Budget,
    NetworkPolicy,
    Deployment,
    /// Only ever deleted, when a restore has left one behind.
    ReplicaSet,
    Pod,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Secret | Self::Certificate => ApiResource::erase::<Secret>(&()),
            Self::Claim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::Budget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::ReplicaSet => ApiResource::erase::<ReplicaSet>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
        }
    }

    /// Whether an object of this kind is left alone once it exists.
    pub fn is_made_once(self) -> bool {
        matches!(self, Self::Secret | Self::Claim | Self::Pod)
    }
}

/// One object that should exist. It has no `Debug`, because it may hold the token.
#[derive(Clone)]
pub struct Child {
    pub kind: Kind,
    pub name: String,
    pub manifest: Value,
}

impl Child {
    /// Adds the name, the owner and the job's labels and annotations to those that `object` has.
    fn new(names: &Names, kind: Kind, name: String, mut object: impl Resource + Serialize) -> Self {
        let ObjectMeta { labels, annotations, .. } = names.metadata();
        object.labels_mut().extend(labels.unwrap_or_default());
        object.annotations_mut().extend(annotations.unwrap_or_default());
        object.owner_references_mut().push(names.owner_reference());
        object.meta_mut().name = Some(name.clone());
        object.meta_mut().namespace = Some(names.namespace.clone());
        Self { kind, name, manifest: json!(object) }
    }
}

fn labelled<const N: usize>(labels: [(&str, &str); N]) -> ObjectMeta {
    ObjectMeta { labels: Some(string_map(labels)), ..Default::default() }
}

fn matching(labels: BTreeMap<String, String>) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}

/// All that the children of one revision are built from.
pub struct ChildBuilder<'a> {
    pub names: &'a Names,
    pub spec: &'a ValidSpec<'a>,
    pub revision: &'a Revision,
    pub token: &'a Token,
    /// The run that the journal must hold, once the job has run.
    pub run_id: Option<&'a str>,
    pub task_managers: i32,
}

impl ChildBuilder<'_> {
    /// The children, each after those that it needs.
    pub fn children(&self) -> Vec<Child> {
        let mut children = vec![secret::build(self)];
        children.extend(secret::build_for_pods(self));
        children.extend(self.has_journal_volume().then(|| claim::build(self)));
        children.extend([
            config_map::build(self),
            service::build(self),
            budget::build(self),
            deployment::build(self, Role::JobManager),
            deployment::build(self, Role::TaskManager),
        ]);
        children
    }

    /// The preflight pod for the edit of this generation, and what it needs. An earlier revision runs meanwhile.
    pub fn preflight(
        &self,
        generation: i64,
        running: Option<&Revision>,
    ) -> impl Iterator<Item = Child> + use<> {
        // With the generation in its name, the outcome of an earlier edit is never taken for this one's.
        let [config_map, mut pod] = one_off::build(self, Role::Preflight, self.names.preflight(generation));
        if let Some(running) = running.filter(|running| running.tls_secret != self.revision.tls_secret) {
            merge::merge(&mut pod.manifest, pod::access_to(running, self.names));
        }
        secret::build_for_pods(self).into_iter().chain([config_map, pod])
    }

    fn has_journal_volume(&self) -> bool {
        self.spec.settings.checkpoint_dir.is_none()
    }
}
