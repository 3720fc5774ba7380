//! The failures that restarted regions, and the one that ended the job.

use axum::Json;
use axum::extract::State;
use riffle_protocol::state::FailureReason;
use serde_json::{Value, json};

use super::{Parameters, Reply};
use crate::graph::Vertex;
use crate::jobmanager::journal::Incident;
use crate::jobmanager::master::JobView;
use crate::jobmanager::rest::{Api, millis};

const DEFAULT_LIMIT: usize = 20;

pub(super) async fn history(State(api): State<Api>, parameters: Parameters) -> Reply {
    let (limit, view) = (parameters.query("maxExceptions")?.unwrap_or(DEFAULT_LIMIT), api.view().await?);
    let fatal = view.status.error.iter().map(|error| entry("JobFailure", error, millis(view.state_since())));
    let restarts =
        view.timeline.incidents.iter().rev().filter(|it| it.failure.reason != FailureReason::PlannedMove);
    let mut all = fatal.chain(restarts.map(|incident| restart(&view, incident)));
    let entries: Vec<_> = all.by_ref().take(limit).collect();
    let truncated = view.timeline.truncated || all.next().is_some();
    Ok(Json(json!({ "exceptionHistory": { "entries": entries, "truncated": truncated } })))
}

fn entry(name: &str, message: &str, time: i64) -> Value {
    json!({
        "exceptionName": name,
        "stacktrace": message,
        "timestamp": time,
        "failureLabels": {},
        "concurrentExceptions": [],
    })
}

fn restart(view: &JobView, Incident { failure, regions, .. }: &Incident) -> Value {
    let mut entry = entry(&failure.reason.to_string(), &failure.message, millis(failure.time));
    entry["failureLabels"]["regions"] =
        regions.iter().map(u32::to_string).collect::<Vec<_>>().join(",").into();
    if let Some(cause) = failure.cause {
        entry["failureLabels"]["cause"] = cause.to_string().into();
    }
    if let Some((task, attempt)) = failure.execution {
        let (Vertex { label, parallelism, .. }, number) = (view.plan.vertex(task.vertex), task.subtask + 1);
        entry["taskName"] = format!("{label} ({number}/{parallelism}) - execution #{attempt}").into();
    }
    if let Some(id) = &failure.task_manager {
        entry["taskManagerId"] = id.name.as_str().into();
        if let Some(known) = view.task_manager(&id.name) {
            entry["endpoint"] = known.host.address.as_str().into();
        }
    }
    entry
}
