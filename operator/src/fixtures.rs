//! Objects for unit tests: a job `clicks` whose one region runs on the pod `clicks-taskmanager-a`.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use riffle_crds::FlinkJob;
use riffle_protocol::api::JobStatus;
use serde_json::{Value, json};

use crate::children::Token;
use crate::job_manager::Contact;
use crate::names::{COMPONENT_LABEL, MAIN_CONTAINER, REVISION_LABEL};
use crate::observation::{EarlierJobs, Observation};

pub const UID: &str = "0000-1111";
pub const POD: &str = "clicks-taskmanager-a";
pub const TOKEN: &str = "the-secret-token";

/// A time, in seconds from the start of the test.
pub fn at(seconds: f64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + (seconds * 1000.0) as i64).unwrap()
}

pub fn job(mut spec: Value) -> FlinkJob {
    spec["image"] = spec.get("image").cloned().unwrap_or("clicks:1".into());
    let metadata = json!({"name": "clicks", "namespace": "shop", "uid": UID, "generation": 1});
    let job =
        json!({"apiVersion": "riffle.dev/v1alpha1", "kind": "FlinkJob", "metadata": metadata, "spec": spec});
    serde_json::from_value(job).unwrap()
}

/// A TaskManager's pod of revision 1, with these fields in the status of its main container.
pub fn pod(mut container: Value) -> Pod {
    container["name"] = MAIN_CONTAINER.into();
    let labels = json!({COMPONENT_LABEL: "taskmanager", REVISION_LABEL: "1"});
    serde_json::from_value(json!({
        "metadata": {"name": POD, "uid": "pod-uid", "labels": labels},
        "spec": {"nodeName": "node1"},
        "status": {"phase": "Running", "containerStatuses": [container]},
    }))
    .unwrap()
}

pub fn with_conditions(mut pod: Pod, conditions: Value) -> Pod {
    pod.status.as_mut().unwrap().conditions = serde_json::from_value(conditions).unwrap();
    pod
}

/// The status of a healthy job. Its TaskManager started at 0.5 s.
pub fn live() -> JobStatus {
    let task = json!({"vertex": "map", "subtask": 0, "attempt": 0, "state": "RUNNING", "taskManager": POD});
    let checkpoint = json!({"id": 1, "time": at(3.25)});
    serde_json::from_value(json!({
        "version": 1, "jobId": UID, "jobName": "clicks", "runId": "00ab", "revision": 1, "epoch": 1,
        "state": "RUNNING", "startTime": at(0.25), "slotsNeeded": 5, "slotsAvailable": 5, "restarts": 0,
        "completedCheckpoints": 1, "records": {"read": 0, "written": 0}, "executions": {"RUNNING": 1},
        "regionCount": 1,
        "regions": [{"id": 0, "restartCount": 0, "lastCheckpoint": checkpoint, "taskCount": 1, "tasks": [task]}],
        "taskManagers": [{"id": {"name": POD, "incarnation": at(0.5).as_microsecond()}, "registered": true}],
        "checkpointedRegions": 1, "failovers": [], "snapshots": [], "problems": [],
    }))
    .unwrap()
}

/// A job with no children, at 100 s.
pub fn observation(spec: Value) -> Observation {
    Observation {
        now: at(100.0),
        watched_since: at(0.0),
        operator_namespace: "riffle-system".into(),
        recorded_specs: HashMap::new(),
        job: Arc::new(job(spec)),
        token: Token(TOKEN.into()),
        pod_options: crate::children::PodOptions { omit_user_ids: false, sql_image: "sql:1".into() },
        is_token_refused: false,
        certificate: None,
        tls_flaw: None,
        children: Vec::new(),
        earlier_jobs: EarlierJobs::default(),
        deployments: Vec::new(),
        unbound_claim: None,
        pods: Vec::new(),
        deleted_pods: HashMap::new(),
        has_stuck_pod: false,
        warnings: HashMap::new(),
        job_manager: Contact::Away("no pod runs".into()),
        loads: Vec::new(),
        lost_since: HashMap::new(),
        rejected_spec: None,
        refusal: None,
    }
}
