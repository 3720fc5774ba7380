//! What the page is told. It changes with the page, so it is no API. Times are milliseconds since 1970.

use riffle_protocol::api::JobStatus;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::{Attempt, Epoch, RegionId};
use riffle_protocol::state::ExecutionState;
use serde::Serialize;
use serde_json::{Value, json};

use crate::control::Time;
use crate::graph::Edge;
use crate::jobmanager::journal::{Incident, ReconciliationRecord, RequestRecord};
use crate::jobmanager::master::{
    CheckpointAccount, CheckpointOutcome, JobView, RegionView, TaskManagerView, TaskView,
};
use crate::jobmanager::rest::{flink, millis};
use crate::metrics::StateSample;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Job<'a> {
    now: i64,
    status: &'a JobStatus,
    end_time: Option<i64>,
    /// Whether the job runs in this process alone, and otherwise how long its tasks go on without a JobManager.
    is_local: bool,
    grace_period: i64,
    has_token: bool,
    restarts_all: bool,
    flink_id: String,
    vertices: Vec<Vertex<'a>>,
    edges: Value,
    regions: Value,
    task_managers: Value,
    incidents: Value,
    incidents_truncated: bool,
    reconciliations: Value,
    takeovers: Value,
    requests: Value,
    request_waits_for: Option<&'a str>,
    checkpoints: Value,
    last_failed_checkpoint: Option<Value>,
    failed_checkpoints: u64,
    checkpoint_interval: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Vertex<'a> {
    name: &'a str,
    is_source: bool,
    tasks: Vec<Task<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Task<'a> {
    region: RegionId,
    attempt: Attempt,
    state: ExecutionState,
    task_manager: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_silent: bool,
    activity: &'a str,
    /// Records a second, with what a source reads and what sinks take.
    input: f32,
    output: f32,
    written: f32,
    /// Shares of the time, from 0 to 1.
    busy: f32,
    backpressure: f32,
    watermark: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keyed_state: Option<Value>,
}

impl<'a> Job<'a> {
    pub fn new(view: &'a JobView, settings: &Settings, has_token: bool) -> Self {
        let vertices = view.plan.vertices.iter().zip(&view.tasks).map(|(vertex, tasks)| Vertex {
            name: &vertex.name,
            is_source: vertex.is_source,
            tasks: tasks.iter().map(task).collect(),
        });
        let edge = |edge: &Edge| {
            let Edge { from, to, strategy, implied, .. } = edge;
            let merges = view.plan.merges_regions(edge);
            let (kind, unconsumed) =
                (view.plan.kind_of(edge), view.unconsumed.get(view.plan.vertex(*to).uid()));
            json!({
                "from": from, "to": to, "strategy": strategy, "implied": implied, "mergesRegions": merges,
                "kind": kind, "unconsumed": unconsumed,
            })
        };
        Self {
            now: millis(view.now),
            status: &view.status,
            end_time: view.end_time.map(millis),
            is_local: view.is_local,
            grace_period: millis(settings.job_manager_grace_period),
            has_token,
            restarts_all: view.plan.shape.restarts_all,
            flink_id: flink::job_id(&view.status.job_id),
            vertices: vertices.collect(),
            edges: view.plan.edges.iter().map(edge).collect(),
            regions: view.regions.iter().map(region).collect(),
            task_managers: view.task_managers.iter().map(task_manager).collect(),
            incidents: view.timeline.by_cause().iter().map(incident).collect(),
            incidents_truncated: view.timeline.truncated,
            reconciliations: view.timeline.reconciliations.iter().map(reconciliation).collect(),
            takeovers: view.timeline.takeovers.iter().map(takeover).collect(),
            requests: view.requests.iter().map(request).collect(),
            request_waits_for: view.request_waits_for.as_deref(),
            checkpoints: view
                .checkpoints
                .recent
                .iter()
                .chain(&view.pending_checkpoints)
                .map(checkpoint)
                .collect(),
            last_failed_checkpoint: view.checkpoints.last_failed.as_ref().map(checkpoint),
            failed_checkpoints: view.failed_checkpoints,
            checkpoint_interval: millis(settings.checkpoint_interval),
        }
    }
}

fn task(task: &TaskView) -> Task<'_> {
    let sample = &task.sample;
    Task {
        region: task.region,
        attempt: task.attempt,
        state: task.state,
        task_manager: task.task_manager.as_deref(),
        is_silent: task.is_silent,
        activity: &task.activity,
        input: (sample.records_in.per_second + sample.read.per_second) as f32,
        output: (sample.records_out.per_second + sample.written.per_second) as f32,
        written: sample.written.per_second as f32,
        busy: sample.busy_ms.per_second as f32 / 1000.0,
        backpressure: sample.backpressured_ms.per_second as f32 / 1000.0,
        watermark: sample.watermark,
        keyed_state: sample.state.map(|StateSample { entries, memory_bytes, disk_bytes, hits, misses }| {
            json!({"entries": entries, "memory": memory_bytes, "disk": disk_bytes, "hits": hits, "misses": misses})
        }),
    }
}

fn region(region: &RegionView) -> Value {
    json!({
        "tasks": region.task_count,
        "restarts": region.restart_count,
        "restartAt": region.restart_at.map(millis),
        "isDone": region.is_done,
        "checkpointTime": region.last_checkpoint.map(|(time, _)| millis(time)),
        "checkpointWaitsFor": region.checkpoint_waits_for,
        "checkpointBytes": region.last_checkpoint.map_or(0, |(_, bytes)| bytes),
    })
}

fn task_manager(task_manager: &TaskManagerView) -> Value {
    json!({
        "name": task_manager.host.id.name,
        "address": task_manager.host.address,
        "lastHeartbeat": millis(task_manager.last_heartbeat),
        "isSilent": task_manager.is_silent,
        "isLeaving": task_manager.is_leaving,
        "slots": task_manager.slots,
        "usedSlots": task_manager.used_slots.len(),
        "tasks": task_manager.task_count(),
    })
}

fn incident(Incident { failure, regions, is_of_earlier_layout, repeats }: &Incident) -> Value {
    json!({
        "time": millis(failure.time),
        "reason": failure.reason,
        "cause": failure.cause,
        "taskManager": failure.task_manager.as_ref().map(|id| &id.name),
        "message": failure.message,
        "regions": regions,
        "isOfEarlierLayout": is_of_earlier_layout,
        "count": 1 + repeats.as_ref().map_or(0, |it| it.count),
        "lastTime": millis(repeats.as_ref().map_or(failure.time, |it| it.last_time)),
        "lastMessage": repeats.as_ref().map(|it| &it.last_message),
    })
}

fn takeover((epoch, time): &(Epoch, Time)) -> Value {
    json!({"epoch": epoch, "time": millis(*time)})
}

fn request(RequestRecord { id, savepoint, stop, time, answer, .. }: &RequestRecord) -> Value {
    let outcome = answer.as_ref().map(|answer| &answer.outcome);
    json!({
        "id": id,
        "isSavepoint": savepoint,
        "isStop": stop,
        "time": millis(*time),
        "endTime": answer.as_ref().map(|answer| millis(answer.time)),
        "path": outcome.and_then(|outcome| outcome.as_ref().ok()),
        "error": outcome.and_then(|outcome| outcome.as_ref().err()),
    })
}

fn reconciliation(pass: &ReconciliationRecord) -> Value {
    json!({
        "epoch": pass.epoch,
        "time": millis(pass.started),
        "endTime": millis(pass.ended),
        "adoptedRegions": pass.adopted_regions,
        "restartedRegions": pass.restarted_regions,
    })
}

fn checkpoint(account: &CheckpointAccount) -> Value {
    let (state, cause) = match &account.outcome {
        CheckpointOutcome::InProgress => ("IN_PROGRESS", None),
        CheckpointOutcome::Completed | CheckpointOutcome::Savepoint { .. } => ("COMPLETED", None),
        CheckpointOutcome::Failed { cause } => ("FAILED", Some(cause)),
    };
    json!({
        "id": account.id,
        "region": account.region,
        "state": state,
        "cause": cause,
        "time": millis(account.triggered),
        "duration": millis(account.until.saturating_sub(account.triggered)),
        "bytes": account.bytes,
        "tasks": account.tasks,
        "acknowledged": account.acknowledged,
    })
}
