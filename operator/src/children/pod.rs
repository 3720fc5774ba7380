//! The pod template of a role: the operator's defaults, then the user's templates, then what the job needs.

use std::path::Path;

use riffle_crds::{Revision, StateVolume};
use riffle_protocol::{api, env, tls};
use serde_json::{Value, json};

use super::merge::{merge, merge_template};
use super::{CONFIG_DIR, CONFIG_FILE, ChildBuilder, JOURNAL_DIR, SCRIPT_FILE, TLS_DIR, TOKEN_KEY};
use crate::names::{self, MAIN_CONTAINER, Names, REVISION_LABEL, Role, TOKEN_HASH_ANNOTATION};
use crate::ports::{DATA_PORT, REST_PORT, RPC_PORT};
use crate::spec::ValidSpec;

/// The version of the defaults that a new revision gets. Any change to a pod must depend on the revision's version,
/// or installing the operator restarts every job. Version 1 reads the token from a Secret that is named after it,
/// and lets the cluster autoscaler evict the pod.
pub const POD_DEFAULTS: i32 = 1;

const TEMPORARY_VOLUME: &str = "riffle-tmp";
const RUNNING_TLS_DIR: &str = "/etc/riffle-running-tls";
const NON_ROOT_ID: u32 = 65532;
const TERMINATION_LOG: &str = "/dev/termination-log";
/// Kubernetes' own default leaves a pod on a lost node for five minutes.
const LOST_NODE_TOLERATION_SECONDS: u32 = 30;

pub fn template(builder: &ChildBuilder, role: Role, config_map: &str) -> Value {
    let mut pod = customised(builder.names, builder.spec, builder.revision, role, config_map);
    merge(&mut pod, essentials(builder, role));
    tolerate_lost_nodes_briefly(&mut pod);
    pod
}

/// The defaults, with the user's templates over them, and with every volume.
pub(super) fn customised(
    names: &Names,
    spec: &ValidSpec,
    revision: &Revision,
    role: Role,
    config_map: &str,
) -> Value {
    let fields = spec.fields;
    let (role_template, resources) = match role {
        Role::JobManager | Role::Preflight | Role::Savepoint => {
            (&fields.job_manager.pod_template, &fields.job_manager.resources)
        }
        Role::TaskManager => (&fields.task_manager.pod_template, &fields.task_manager.resources),
    };
    let mut pod = defaults(spec, revision, role, config_map);
    if let Some(volume) = fields.task_manager.state_volume.as_ref().filter(|_| role == Role::TaskManager) {
        merge(&mut pod, mount(TEMPORARY_VOLUME, "/tmp", state_volume(volume)));
    }
    for template in [&fields.pod_template, role_template].into_iter().flatten() {
        merge_template(&mut pod, template);
    }
    if role == Role::TaskManager && spec.settings.temporary_dirs.is_some() {
        spec.settings.temporary_folders().iter().for_each(|folder| make_writable(&mut pod, folder));
    }
    if let Some(resources) = resources {
        merge(&mut pod, in_main_container(json!({"resources": resources})));
    }
    if let Some(policy) = &fields.image_pull_policy {
        merge(&mut pod, in_main_container(json!({"imagePullPolicy": policy})));
    }
    if let Some(account) = &fields.service_account {
        merge(&mut pod, json!({"spec": {"serviceAccountName": account}}));
    }
    merge(&mut pod, json!({"metadata": names.metadata()}));
    if matches!(role, Role::JobManager | Role::Savepoint) && spec.settings.checkpoint_dir.is_none() {
        let claim = json!({"claimName": names.claim()});
        merge(&mut pod, mount("riffle-journal", JOURNAL_DIR, json!({"persistentVolumeClaim": claim})));
    }
    pod
}

/// How the operator is to make the pods of new revisions.
#[derive(Clone, Debug, clap::Args)]
pub struct PodOptions {
    /// Set no user or group id in job pods, for a platform that assigns them, as OpenShift does
    #[arg(long)]
    pub omit_user_ids: bool,
    /// The image of a job that has `job.sql` and names none
    #[arg(long, value_name = "IMAGE", default_value = concat!("localhost/riffle-sql:", env!("CARGO_PKG_VERSION")))]
    pub sql_image: String,
}

fn state_volume(volume: &StateVolume) -> Value {
    let Some(class) = &volume.storage_class_name else {
        return json!({"emptyDir": {"sizeLimit": volume.size}});
    };
    let claim = json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class,
        "resources": {"requests": {"storage": volume.size}},
    });
    json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim}}})
}

/// Mounts the temporary volume at a folder of `io.tmp.dirs` too, unless that is on a volume.
fn make_writable(pod: &mut Value, folder: &Path) {
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let mounts =
        containers.filter(|it| it["name"] == MAIN_CONTAINER).filter_map(|it| it["volumeMounts"].as_array());
    let is_mounted =
        mounts.flatten().filter_map(|it| it["mountPath"].as_str()).any(|it| folder.starts_with(it));
    if !is_mounted {
        merge(
            pod,
            in_main_container(json!({"volumeMounts": [{"name": TEMPORARY_VOLUME, "mountPath": folder}]})),
        );
    }
}

/// What a template may override. It meets the `restricted` Pod Security Standard.
fn defaults(spec: &ValidSpec, revision: &Revision, role: Role, config_map: &str) -> Value {
    let mut pod = json!({
        "metadata": {
            "labels": {"app.kubernetes.io/name": "riffle"},
            "annotations": {"kubectl.kubernetes.io/default-container": MAIN_CONTAINER},
        },
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [{
                "name": MAIN_CONTAINER,
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
            }],
        },
    });
    if !revision.omits_user_ids {
        let ids = json!({"runAsUser": NON_ROOT_ID, "runAsGroup": NON_ROOT_ID, "fsGroup": NON_ROOT_ID});
        merge(&mut pod, json!({"spec": {"securityContext": ids}}));
    }
    if revision.pod_defaults.is_some() {
        let evictable =
            json!({"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": TEMPORARY_VOLUME});
        merge(&mut pod, json!({"metadata": {"annotations": evictable}}));
    }
    merge(&mut pod, mount(TEMPORARY_VOLUME, "/tmp", json!({"emptyDir": {}})));
    merge(&mut pod, mount("riffle-config", CONFIG_DIR, json!({"configMap": {"name": config_map}})));
    // TaskManagers have no probes: the JobManager's heartbeats judge them, and the operator acts on that.
    if role == Role::JobManager {
        // The kubelet has no certificate.
        let port = if revision.tls_secret.is_some() { spec.metrics_port() } else { REST_PORT };
        let probe = |period: u32, failures: u32| {
            json!({
                "httpGet": {"path": api::READY_PATH, "port": port},
                "periodSeconds": period,
                "timeoutSeconds": 5,
                "failureThreshold": failures,
            })
        };
        // The JobManager listens only once it has loaded its journal, and TaskManagers reach it only once it is
        // ready: so start-up may take long, and is checked often.
        let probes = json!({"startupProbe": probe(1, 600), "readinessProbe": probe(1, 10), "livenessProbe": probe(10, 3)});
        merge(&mut pod, in_main_container(probes));
    }
    pod
}

/// What no template overrides.
fn essentials(ChildBuilder { names, spec, revision, token, .. }: &ChildBuilder, role: Role) -> Value {
    let mut labels = names.selector(role);
    // A preflight's revision may never be deployed, and its number may go to another spec.
    let is_deployed = matches!(role, Role::JobManager | Role::TaskManager);
    labels.extend(is_deployed.then(|| (REVISION_LABEL.to_owned(), revision.number.to_string())));
    // Kubernetes expands `$(NAME)` in args, and turns `$$` into `$`.
    let mut args: Vec<_> = spec.fields.job.args.iter().map(|arg| arg.replace('$', "$$")).collect();
    args.extend(spec.fields.job.sql.as_ref().map(|_| format!("--file={CONFIG_DIR}/{SCRIPT_FILE}")));
    let metrics = json!({"name": "metrics", "containerPort": spec.metrics_port()});
    let ports = match role {
        Role::JobManager => {
            json!([{"name": "rpc", "containerPort": RPC_PORT}, {"name": "rest", "containerPort": REST_PORT}, metrics])
        }
        Role::TaskManager => json!([{"name": "data", "containerPort": DATA_PORT}, metrics]),
        Role::Preflight | Role::Savepoint => json!([]),
    };
    let mut pod = in_main_container(json!({
        "image": revision.default_image.as_ref().unwrap_or(&spec.fields.image),
        "args": args,
        "ports": ports,
        "terminationMessagePath": TERMINATION_LOG,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "env": [
            {"name": env::ROLE, "value": role.as_str()},
            {"name": env::CONFIG_FILE, "value": format!("{CONFIG_DIR}/{CONFIG_FILE}")},
            {"name": env::TERMINATION_LOG, "value": TERMINATION_LOG},
            {"name": env::POD_NAME, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": env::POD_IP, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        ],
    }));
    merge(&mut pod, json!({"metadata": {"labels": labels}}));
    if role == Role::Preflight {
        merge(
            &mut pod,
            in_main_container(json!({"env": [{"name": env::PREFLIGHT_REMARKS, "value": "true"}]})),
        );
    }
    if let Some(secret) = &revision.tls_secret {
        merge(&mut pod, mount_certificate("riffle-tls", TLS_DIR, secret));
    }
    // A savepoint pod talks only to storage, and needs no token.
    if role != Role::Savepoint {
        let secret = revision.pod_defaults.map_or_else(|| names.secret(), |_| names.pod_secret(&token.0));
        let source = json!({"secretKeyRef": {"name": secret, "key": TOKEN_KEY}});
        merge(&mut pod, in_main_container(json!({"env": [{"name": env::TOKEN, "valueFrom": source}]})));
        merge(
            &mut pod,
            json!({"metadata": {"annotations": {TOKEN_HASH_ANNOTATION: names::hash(&token.0)[..8]}}}),
        );
    }
    pod
}

/// What a preflight needs to ask the JobManager of a revision whose TLS is not its own.
pub(super) fn access_to(running: &Revision, names: &Names) -> Value {
    let folder = running.tls_secret.as_ref().map_or(env::NO_TLS, |_| RUNNING_TLS_DIR);
    let mut pod = in_main_container(json!({"env": [
        {"name": env::RUNNING_TLS_DIR, "value": folder},
        {"name": env::RUNNING_TLS_NAME, "value": names.tls_name()},
    ]}));
    if let Some(secret) = &running.tls_secret {
        merge(&mut pod, mount_certificate("riffle-running-tls", folder, secret));
        // An edit must be able to replace a Secret that is gone.
        pod["spec"]["volumes"][0]["secret"]["optional"] = true.into();
    }
    pod
}

/// Only these files: the Secret may hold its authority's key too.
fn mount_certificate(volume: &str, folder: &str, secret: &str) -> Value {
    let items = tls::FILES.map(|file| json!({"key": file, "path": file}));
    mount(volume, folder, json!({"secret": {"secretName": secret, "items": items}}))
}

fn tolerate_lost_nodes_briefly(pod: &mut Value) {
    let mut tolerations = pod["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
    for key in ["node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"] {
        if !tolerations.iter().any(|toleration| toleration["key"] == key) {
            tolerations.push(json!({
                "key": key,
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": LOST_NODE_TOLERATION_SECONDS,
            }));
        }
    }
    merge(pod, json!({"spec": {"tolerations": tolerations}}));
}

pub(super) fn in_main_container(mut fields: Value) -> Value {
    merge(&mut fields, json!({"name": MAIN_CONTAINER}));
    json!({"spec": {"containers": [fields]}})
}

fn mount(name: &str, path: &str, mut volume: Value) -> Value {
    merge(&mut volume, json!({"name": name}));
    let mut pod = in_main_container(json!({"volumeMounts": [{"name": name, "mountPath": path}]}));
    merge(&mut pod, json!({"spec": {"volumes": [volume]}}));
    pod
}
