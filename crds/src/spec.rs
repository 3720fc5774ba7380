//! What a user asks for.

// Clippy takes the print columns' repeated keys for repeated attributes.
#![allow(clippy::duplicated_attributes)]

use std::borrow::Cow;

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::{CustomResource, KubeSchema};
use riffle_protocol::config::MAX_PARALLELISM;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::savepoints::duration_rule;
use crate::status::FlinkJobStatus;
use crate::upgrade::{DesiredState, UpgradeMode, UpgradePolicy};

/// The job to run. An edit that changes its pods starts a new revision, which goes on from the job's state as
/// `job.upgradeMode` says.
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "riffle.dev",
    version = "v1alpha1",
    kind = "FlinkJob",
    namespaced,
    status = "FlinkJobStatus",
    shortname = "fj",
    scale(
        spec_replicas_path = ".spec.job.parallelism",
        status_replicas_path = ".status.revision.parallelism",
        label_selector_path = ".status.taskManager.labelSelector"
    ),
    doc = "A stream job written with Riffle, run by one JobManager and its TaskManagers.",
    attr = "allow(missing_docs)",
    printcolumn(name = "State", type_ = "string", json_path = ".status.jobStatus.state"),
    printcolumn(name = "Tasks", type_ = "string", json_path = ".status.runningTasks"),
    printcolumn(name = "Regions", type_ = "integer", json_path = ".status.regionCount"),
    printcolumn(name = "Restarts", type_ = "integer", json_path = ".status.jobStatus.restarts"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Lifecycle", type_ = "string", json_path = ".status.lifecycleState", priority = "1"),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.revision.number", priority = "1"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason",
        priority = "1"
    )
)]
#[x_kube(validation = Rule::new("has(self.image) || (has(self.job) && has(self.job.sql))").message("set image, or job.sql"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FlinkJobSpec {
    /// The image whose entrypoint is the job's binary. With `job.sql` it may be left out, for the chart's SQL image.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 1024))]
    #[x_kube(validation = Rule::new("self.matches('^[!-~]+$')").message("must be an image reference, with no spaces"))]
    pub image: String,
    /// When to pull the image: Always, IfNotPresent or Never. Unset, Kubernetes' default applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["Always", "IfNotPresent", "Never"]))]
    pub image_pull_policy: Option<String>,
    /// The service account of the job's pods. They need no access to the Kubernetes API, and mount its token
    /// only if a pod template sets `automountServiceAccountToken`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub service_account: Option<String>,
    /// The job's arguments, parallelism and state.
    #[serde(default)]
    #[x_kube(validation = Rule::new("!has(self.savepointRedeployNonce) || has(self.initialSavepointPath)").message("savepointRedeployNonce needs initialSavepointPath"))]
    pub job: JobSpec,
    /// Set it to another number to restart the job with the same spec, as an upgrade would.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_nonce: Option<i64>,
    /// The safeguards of an upgrade. Changing them restarts nothing.
    #[serde(default)]
    pub upgrade: UpgradePolicy,
    /// Configuration under Flink's keys, flat or nested. Values may be strings, numbers or booleans.
    /// `execution.checkpointing.dir` cannot change once the job has run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flink_configuration: Option<FreeForm>,
    /// A pod template for both roles. The job runs in the container `flink-main-container`. Containers, volumes
    /// and env are merged by name. It may be written as a whole Pod, with `apiVersion` and `kind`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<FreeForm>,
    /// The JobManager's pod.
    #[serde(default)]
    pub job_manager: JobManagerSpec,
    /// The TaskManagers' pods.
    #[serde(default)]
    pub task_manager: TaskManagerSpec,
    /// Sizes the job to its load. A change restarts nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<crate::AutoscalerSpec>,
    /// Periodic savepoints, their retention, and a savepoint on deletion. A change restarts nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savepoints: Option<crate::SavepointPolicy>,
    /// If set, even to `{}`, a NetworkPolicy admits to the job's pods only each other, the operator and
    /// `allowFrom`. A change restarts nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_policy: Option<NetworkPolicySpec>,
    /// If set, even to `{}`, every connection between the job's pods, and from the operator, is mutual TLS. The
    /// job's binary needs the cargo feature `tls`. A change is an upgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,
}

/// Where the job's certificate comes from.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TlsSpec {
    /// A Secret with `ca.crt`, `tls.crt` and `tls.key`. The certificate must be valid, as a server and as a client,
    /// for `NAME-jobmanager.NAMESPACE.svc`. Unset, the operator makes one for the job and renews it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), regex(pattern = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"))]
    pub secret_name: Option<String>,
}

/// Who else may reach the job's pods.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NetworkPolicySpec {
    /// Peers, as in a NetworkPolicy, that may reach the REST and metrics ports: Prometheus, say, or an ingress.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_from: Vec<NetworkPolicyPeer>,
}

/// The job's arguments, parallelism and state.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobSpec {
    /// The arguments of the job's binary. They are passed as written: `$(NAME)` is not expanded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// A script of Flink's SQL, which is the job. `${NAME}` in the value of a table's option is that variable of the
    /// pod's environment: use it for passwords.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 262_144))]
    pub sql: Option<String>,
    /// The parallelism of operators that set none. `kubectl scale` sets it. An edit of only this rescales the job in
    /// place: it keeps its pods and its state, whatever the `upgradeMode`.
    #[serde(default = "default_parallelism")]
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    pub parallelism: i32,
    /// running or suspended. A suspended job stops at a last checkpoint and releases its pods; it resumes from
    /// that checkpoint.
    #[serde(default)]
    pub state: DesiredState,
    /// What becomes of the job's state when an edit changes its pods. With last-state, the job stops at a last
    /// checkpoint and goes on from it; savepoint keeps that as a savepoint too; stateless drops the state.
    #[serde(default)]
    pub upgrade_mode: UpgradeMode,
    /// Whether state may be dropped when no operator has its uid any more.
    #[serde(default)]
    pub allow_non_restored_state: bool,
    /// The savepoint that the job first starts from. Later changes take effect only with
    /// `savepointRedeployNonce`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub initial_savepoint_path: Option<String>,
    /// Set it to another number to drop the job's state and start again from `initialSavepointPath`. What was
    /// written since that savepoint is written again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub savepoint_redeploy_nonce: Option<i64>,
    /// How long a FAILED job keeps its pods, and with them its logs and its web page. Unset, it is an hour; `0s`
    /// releases them at once. So does `state: suspended`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [duration_rule()]))]
    pub keep_failed_pods: Option<String>,
}

fn default_parallelism() -> i32 {
    1
}

impl Default for JobSpec {
    fn default() -> Self {
        Self {
            args: Vec::new(),
            sql: None,
            parallelism: default_parallelism(),
            state: DesiredState::default(),
            upgrade_mode: UpgradeMode::default(),
            allow_non_restored_state: false,
            initial_savepoint_path: None,
            savepoint_redeploy_nonce: None,
            keep_failed_pods: None,
        }
    }
}

/// The JobManager's pod.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobManagerSpec {
    /// The resources of the main container.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Resources>")]
    pub resources: Option<ResourceRequirements>,
    /// A pod template that is merged over `spec.podTemplate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<FreeForm>,
    /// The volume that holds the journal and all state when `execution.checkpointing.dir` is not set. It is
    /// deleted with the FlinkJob. These fields cannot change; to grow the volume, edit its claim.
    #[serde(default)]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change; to grow the volume, edit its PersistentVolumeClaim"))]
    pub journal_volume: JournalVolume,
}

/// The claim for the JobManager's volume.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct JournalVolume {
    /// The size to request.
    #[serde(default = "default_journal_size")]
    #[schemars(with = "String", length(max = 32))]
    #[x_kube(validation = Rule::new("isQuantity(self) && quantity(self).isGreaterThan(quantity('0'))").message("must be a size, such as 1Gi"))]
    pub size: Quantity,
    /// The StorageClass. Unset, it is the cluster's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub storage_class_name: Option<String>,
}

fn default_journal_size() -> Quantity {
    Quantity("1Gi".to_owned())
}

impl Default for JournalVolume {
    fn default() -> Self {
        Self { size: default_journal_size(), storage_class_name: None }
    }
}

/// The TaskManagers' pods.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskManagerSpec {
    /// The number of TaskManagers. Unset, it is what the job's plan needs at `taskmanager.numberOfTaskSlots`
    /// each. More are spares, which take over from a lost one at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = MAX_PARALLELISM))]
    pub replicas: Option<i32>,
    /// The resources of the main container.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Resources>")]
    pub resources: Option<ResourceRequirements>,
    /// A pod template that is merged over `spec.podTemplate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<FreeForm>,
    /// Each pod's volume for state that exceeds its managed memory. It goes with the pod, and holds nothing that
    /// recovery needs. Unset, it is an emptyDir without a limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_volume: Option<StateVolume>,
}

/// A TaskManager's volume for `/tmp` and `io.tmp.dirs`.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StateVolume {
    /// The size to request or, for an emptyDir, the limit beyond which the pod is evicted.
    #[schemars(with = "String", length(max = 32))]
    #[x_kube(validation = Rule::new("isQuantity(self) && quantity(self).isGreaterThan(quantity('0'))").message("must be a size, such as 20Gi"))]
    pub size: Quantity,
    /// The StorageClass of a generic ephemeral volume. Unset, the volume is an emptyDir on the node's own disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub storage_class_name: Option<String>,
}

/// An object that the API server stores as written, and that the operator checks.
///
/// Pod templates are free-form so that they may be partial, and may use fields of any Kubernetes version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FreeForm(pub serde_json::Map<String, serde_json::Value>);

impl JsonSchema for FreeForm {
    fn schema_name() -> Cow<'static, str> {
        "FreeForm".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// The schema of a container's resources, whose amounts may be fractions such as `cpu: 0.5`, as in a Pod.
struct Resources;

impl JsonSchema for Resources {
    fn schema_name() -> Cow<'static, str> {
        "Resources".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        // A custom resource has a type for "integer or string", but none for "number or string". So the amount has
        // no type, and other rules keep out booleans, and objects and lists, whose size can meet no such limits.
        let amount = json!({
            "description": "A quantity, such as 0.5, 500m or 2Gi.",
            "x-kubernetes-preserve-unknown-fields": true,
            "not": {"enum": [true, false]},
            "minProperties": 1, "maxProperties": 0,
            "minItems": 1, "maxItems": 0,
        });
        let mut schema = ResourceRequirements::json_schema(generator).to_value();
        for amounts in ["limits", "requests"] {
            schema["properties"][amounts]["additionalProperties"] = amount.clone();
        }
        schema.try_into().unwrap_or_default()
    }
}
