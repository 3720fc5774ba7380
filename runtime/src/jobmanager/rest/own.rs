//! Riffle's own routes, which the operator uses.

use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use riffle_protocol::api::{
    self, Disposal, Load, LossReport, ParallelismRequest, SnapshotRequest, StatusQuery, SubtaskLoad,
    VertexLoad,
};
use riffle_protocol::state::ExecutionState;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Api, Refusal};
use crate::graph::{ShipStrategy, Vertex};
use crate::jobmanager::machine::Event;
use crate::jobmanager::master::TaskView;
use crate::jobmanager::savepoint;

/// Longer than Flink's command line waits between polls, and shorter than the operator allows beyond a long poll.
const HEAD_START: Duration = Duration::from_secs(3);

pub(super) fn routes() -> Router<Api> {
    Router::new()
        .route(api::READY_PATH, get(StatusCode::OK))
        .route(api::STATUS_PATH, get(status))
        .route(api::LOST_PATH, post(report_loss))
        .route(api::SNAPSHOTS_PATH, post(request_snapshot))
        .route(api::PARALLELISM_PATH, post(request_parallelism))
        .route(api::LOAD_PATH, get(load))
        .route(api::HOT_KEYS_PATH, get(hot_keys))
        .route(api::DISPOSALS_PATH, post(dispose))
}

async fn status(State(api): State<Api>, Query(known): Query<StatusQuery>) -> Response {
    let mut status = api.job_manager.status;
    let changed = status.wait_for(|it| (Some(it.epoch), Some(it.version)) != (known.epoch, known.version));
    _ = timeout(Duration::from_secs(api::LONG_POLL_SECONDS), changed).await;
    let latest = status.borrow().clone();
    if latest.state.is_terminal() && known.version.is_some() {
        // The operator deletes this pod and its Service once it has heard of the end, so it hears last.
        _ = timeout(HEAD_START, api.pollers.all_served()).await;
    }
    Json(latest).into_response()
}

async fn report_loss(State(api): State<Api>, Json(report): Json<LossReport>) -> StatusCode {
    api.job_manager.send(Event::Lost(report)).await;
    StatusCode::NO_CONTENT
}

async fn request_snapshot(State(api): State<Api>, Json(request): Json<SnapshotRequest>) -> StatusCode {
    api.job_manager.send(Event::Request(request)).await;
    StatusCode::ACCEPTED
}

async fn request_parallelism(State(api): State<Api>, Json(request): Json<ParallelismRequest>) -> StatusCode {
    api.job_manager.send(Event::Parallelism(request.parallelism)).await;
    StatusCode::ACCEPTED
}

async fn load(State(api): State<Api>) -> Result<Json<Load>, Refusal> {
    let view = api.view().await?;
    let vertex = |(id, vertex): (_, &Vertex)| VertexLoad {
        name: vertex.name.clone(),
        is_scalable: vertex.is_scalable,
        is_keyed: view.plan.inputs(id).any(|(_, edge)| edge.strategy == ShipStrategy::Hash),
        has_sink: vertex.operators.iter().any(|operator| operator.is_sink),
        inputs: view.plan.inputs(id).map(|(_, edge)| edge.from as usize).collect(),
        subtasks: view.tasks[id as usize].iter().map(subtask_load).collect(),
    };
    Ok(Json(Load {
        rescales: view.status.scaling.as_ref().map_or(0, |scaling| scaling.rescales),
        max_parallelism: view.max_parallelism,
        is_batch: view.plan.layout.is_batch,
        vertices: (0..).zip(&view.plan.vertices).map(vertex).collect(),
    }))
}

async fn hot_keys(State(api): State<Api>) -> Result<Json<Value>, Refusal> {
    let view = api.view().await?;
    let tasks = view.plan.vertices.iter().zip(&view.tasks).flat_map(|(vertex, tasks)| {
        tasks.iter().enumerate().filter(|(_, task)| !task.hot_keys.is_empty()).map(|(subtask, task)| {
            let (name, rate) = (&vertex.operators[0].name, task.sample.records_in.per_second);
            json!({
                "operator": name, "uid": vertex.uid(), "subtask": subtask, "recordsPerSecond": rate,
                "keys": task.hot_keys,
            })
        })
    });
    Ok(Json(json!({ "tasks": Value::from_iter(tasks) })))
}

fn subtask_load(TaskView { attempt, state, sample, .. }: &TaskView) -> SubtaskLoad {
    SubtaskLoad {
        attempt: *attempt,
        is_running: matches!(state, ExecutionState::Running | ExecutionState::Finished),
        running_ms: sample.busy_ms.total + sample.idle_ms.total + sample.backpressured_ms.total,
        busy_ms: sample.busy_ms.total,
        records_in: sample.records_in.total + sample.read.total,
        records_out: sample.records_out.total,
        backlog: sample.backlog,
        splits: sample.splits,
    }
}

pub(super) async fn dispose(
    State(api): State<Api>,
    Json(disposal): Json<Disposal>,
) -> Result<StatusCode, Refusal> {
    match savepoint::dispose(&disposal.path, &api.job_manager.settings).await {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(error) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))),
    }
}
