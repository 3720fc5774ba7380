//! The pod that makes a savepoint of a job with no JobManager, and its configuration.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use riffle_crds::Revision;
use riffle_protocol::api::SnapshotRequest;
use riffle_protocol::env;
use serde_json::json;

use super::merge::merge;
use super::{Child, ChildBuilder, Token, one_off, pod};
use crate::names::{Names, Role};
use crate::spec::ValidSpec;

/// All that they are built from.
pub struct SavepointPod<'a> {
    pub name: String,
    /// The FlinkStateSnapshot. The job may be on its way out, and take its own children along.
    pub owner: Option<OwnerReference>,
    pub names: &'a Names,
    pub spec: &'a ValidSpec<'a>,
    pub revision: &'a Revision,
    pub run_id: Option<&'a str>,
    pub request: SnapshotRequest,
    /// The node of a JobManager's pod that keeps crashing, or that a FAILED job keeps.
    pub job_manager_node: Option<&'a str>,
}

impl SavepointPod<'_> {
    pub fn children(self) -> [Child; 2] {
        let Self { name, owner, names, spec, revision, run_id, request, job_manager_node } = self;
        let token = &Token(String::new());
        // It talks only to storage.
        let revision = &Revision { tls_secret: None, ..revision.clone() };
        let builder = ChildBuilder { names, spec, revision, token, run_id, task_managers: 0 };
        let [config_map, mut pod] = one_off::build(&builder, Role::Savepoint, name);
        // Kubernetes expands `$(NAME)` in a value, and turns `$$` into `$`.
        let request = json!(request).to_string().replace('$', "$$");
        let variable = json!({"name": env::SAVEPOINT_REQUEST, "value": request});
        merge(&mut pod.manifest, pod::in_main_container(json!({"env": [variable]})));
        // The journal's volume attaches to one node at a time.
        if let Some(node) = job_manager_node.filter(|_| builder.has_journal_volume()) {
            merge(&mut pod.manifest, json!({"spec": {"nodeName": node}}));
        }
        [config_map, pod].map(|mut child| {
            merge(&mut child.manifest, json!({"metadata": {"ownerReferences": Vec::from_iter(&owner)}}));
            child
        })
    }
}
