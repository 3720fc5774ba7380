//! Objects for the unit tests of both controllers.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use riffle_crds::{FlinkJob, FlinkStateSnapshot};
use serde_json::{Value, json};

use super::referenced_job::ReferencedJob;
use crate::fixtures::{UID, at, job};
use crate::job_manager::Target;
use crate::names::Names;

/// The job `clicks`, created at 0 s and Ready, with shared storage unless `spec` has a configuration.
pub fn running(mut spec: Value) -> ReferencedJob {
    if spec.get("flinkConfiguration").is_none() {
        spec["flinkConfiguration"] = json!({"execution.checkpointing.dir": "s3://bucket"});
    }
    let mut job = job(spec);
    job.metadata.creation_timestamp = Some(Time(at(0.0)));
    let target =
        Target { pod: "jm".into(), address: "127.0.0.1:1".parse().unwrap(), job_id: UID.into(), tls: None };
    let referenced = ReferencedJob {
        names: Names::of(&job),
        job: job.into(),
        job_manager: Some(target),
        is_deployed: true,
        broken_job_manager: None,
        kept_job_manager: None,
    };
    in_state(referenced, "RUNNING")
}

pub fn in_state(referenced: ReferencedJob, state: &str) -> ReferencedJob {
    let dir = crate::spec::ValidSpec::new(&referenced.job.spec).ok().and_then(|spec| spec.checkpoint_dir());
    let ready = if state == "RUNNING" { "True" } else { "False" };
    let ready =
        json!({"type": "Ready", "status": ready, "reason": "", "message": "", "lastTransitionTime": at(0.0)});
    let revision = json!({"number": 1, "specHash": "", "parallelism": 1, "stateOrigin": 1, "fromSavepoint": true, "checkpointDir": dir});
    let status = json!({"observedGeneration": 1, "revision": revision, "jobStatus": {"state": state, "runId": "00ab"}, "conditions": [ready]});
    edited(referenced, |job| job.status = serde_json::from_value(status).unwrap())
}

pub fn edited(mut referenced: ReferencedJob, edit: impl FnOnce(&mut FlinkJob)) -> ReferencedJob {
    edit(Arc::make_mut(&mut referenced.job));
    referenced
}

/// A snapshot of `clicks` with the uid `u`.
pub fn snapshot(name: &str, created: f64, mut spec: Value) -> FlinkStateSnapshot {
    spec["jobReference"] = json!({"name": "clicks"});
    let metadata = json!({"name": name, "namespace": "shop", "uid": "u", "generation": 1, "creationTimestamp": at(created)});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}
