//! The ConfigMap with one revision's configuration file, and with its spec.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::{
    CONFIG_FILE, Child, ChildBuilder, JOURNAL_DIR, Kind, SCRIPT_FILE, TLS_DIR, job_folder, labelled, pod,
};
use crate::names::{RECORD_ANNOTATION, REVISION_LABEL, Role, string_map};
use crate::ports::{DATA_PORT, REST_PORT, RPC_PORT};

/// Holds the spec, for repairs and rollbacks once the FlinkJob has another. Status must not: a spec may have secrets.
pub const SPEC_FILE: &str = "spec.json";

/// TaskManagers reach a new JobManager only after the kubelet and kube-proxy have caught up. Waiting for that
/// costs little, because the operator reports those that are gone.
const MIN_RECONCILE_TIMEOUT: Duration = Duration::from_secs(30);

/// Kubernetes' default `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_SECONDS: u64 = 30;
/// How long before it would be killed a TaskManager exits: this, or half the grace period if that is less.
const EXIT_MARGIN: Duration = Duration::from_secs(5);

pub fn build(builder: &ChildBuilder) -> Child {
    let ChildBuilder { names, spec, revision, .. } = builder;
    let mut data = files(builder);
    data.insert(SPEC_FILE.to_owned(), json!(spec.fields).to_string());
    let config_map = ConfigMap {
        metadata: ObjectMeta {
            annotations: Some(string_map([(RECORD_ANNOTATION, &json!(revision).to_string())])),
            ..labelled([(REVISION_LABEL, &revision.number.to_string())])
        },
        data: Some(data),
        ..Default::default()
    };
    Child::new(names, Kind::ConfigMap, names.config_map(revision.number), config_map)
}

/// What the job's binary reads.
pub fn files(builder: &ChildBuilder) -> BTreeMap<String, String> {
    let mut files = string_map([(CONFIG_FILE, &configuration(builder))]);
    files.extend(builder.spec.fields.job.sql.clone().map(|script| (SCRIPT_FILE.to_owned(), script)));
    files
}

fn configuration(builder: &ChildBuilder) -> String {
    let ChildBuilder { names, spec, revision, run_id, .. } = builder;
    let mut keys = spec.configuration.clone();
    keys.entry("pipeline.name".to_owned()).or_insert_with(|| names.job.clone());
    let patience = spec.settings.heartbeat_timeout.max(MIN_RECONCILE_TIMEOUT).as_millis();
    keys.entry("riffle.jobmanager.reconcile-timeout".to_owned()).or_insert_with(|| format!("{patience} ms"));
    let drain = drain_timeout(builder).as_millis();
    keys.entry("riffle.taskmanager.drain-timeout".to_owned()).or_insert_with(|| format!("{drain} ms"));
    let job = &spec.fields.job;
    // The revision that is rolled back may have added state of its own.
    let may_drop_state = job.allow_non_restored_state || revision.is_rollback;
    let restored = revision.restored_from.as_ref().map(|id| job_folder(spec.checkpoint_dir().as_deref(), id));
    let managed = [
        // The job that was backed up may still run, here or in another cluster, and must end first.
        ("execution.state-recovery.claim-mode", restored.as_ref().map(|_| "CLAIM".to_owned())),
        ("execution.state-recovery.ignore-unclaimed-state", may_drop_state.then(|| true.to_string())),
        (
            "execution.state-recovery.path",
            restored.or_else(|| job.initial_savepoint_path.clone().filter(|_| revision.from_savepoint)),
        ),
        ("jobmanager.rpc.address", Some(names.deployment(Role::JobManager))),
        ("jobmanager.rpc.port", Some(RPC_PORT.to_string())),
        ("metrics.reporter.prom.port", Some(spec.metrics_port().to_string())),
        // A rescale is in the journal. A JobManager that found another number here would take it for a request.
        ("parallelism.default", Some(revision.first_parallelism.unwrap_or(revision.parallelism).to_string())),
        ("rest.port", Some(REST_PORT.to_string())),
        ("riffle.expected-run-id", run_id.map(str::to_owned)),
        ("riffle.job-id", Some(names.uid.clone())),
        ("riffle.journal.dir", builder.has_journal_volume().then(|| JOURNAL_DIR.to_owned())),
        ("riffle.revision", Some(revision.number.to_string())),
        ("riffle.state-origin", Some(revision.state_origin.to_string())),
        ("riffle.tls.dir", revision.tls_secret.as_ref().map(|_| TLS_DIR.to_owned())),
        ("riffle.tls.name", (revision.tls_secret.as_ref()).map(|_| names.tls_name())),
        ("taskmanager.data.port", Some(DATA_PORT.to_string())),
    ];
    keys.extend(managed.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    // Keys are known ones, which need no quotes, and a JSON string is a YAML string.
    keys.into_iter().map(|(key, value)| format!("{key}: {}\n", Value::String(value))).collect()
}

fn drain_timeout(builder: &ChildBuilder) -> Duration {
    let pod = pod::template(builder, Role::TaskManager, "");
    let seconds = pod["spec"]["terminationGracePeriodSeconds"].as_u64();
    let grace = Duration::from_secs(seconds.unwrap_or(DEFAULT_GRACE_SECONDS));
    grace - EXIT_MARGIN.min(grace / 2)
}
