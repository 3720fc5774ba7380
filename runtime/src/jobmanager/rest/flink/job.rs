//! The job: its state, details, configuration and plan.

use axum::Json;
use axum::extract::State;
use riffle_protocol::api::JobStatus;
use riffle_protocol::config::RestartStrategy;
use riffle_protocol::ids::VertexId;
use serde_json::{Value, json};

use super::vertex::{self, count_states};
use super::{Parameters, Reply, extended, flink_state, job_id};
use crate::graph::{Edge, Plan};
use crate::jobmanager::master::JobView;
use crate::jobmanager::rest::{Api, millis};

const JOB_STATES: &str = "INITIALIZING CREATED RUNNING FAILING FAILED CANCELLING CANCELED FINISHED RESTARTING SUSPENDED RECONCILING";

pub(super) async fn list(State(api): State<Api>) -> Json<Value> {
    let status = api.job_manager.status.borrow();
    Json(json!({ "jobs": [{ "id": job_id(&status.job_id), "status": flink_state(status.state) }] }))
}

pub(super) async fn status(State(api): State<Api>, _: Parameters) -> Json<Value> {
    Json(json!({ "status": flink_state(api.job_manager.status.borrow().state) }))
}

pub(super) async fn overview(State(api): State<Api>) -> Reply {
    let view = api.view().await?;
    let counts = count_states(view.tasks.iter().flatten().map(|task| task.state));
    let mut tasks: Value =
        counts.iter().map(|(state, count)| (state.to_string().to_lowercase(), *count)).collect();
    tasks["total"] = counts.values().sum::<usize>().into();
    let more =
        json!({ "jobType": "STREAMING", "last-modification": millis(view.state_since()), "tasks": tasks });
    Ok(Json(json!({ "jobs": [extended(summary(&view), more)] })))
}

pub(super) async fn details(State(api): State<Api>, _: Parameters) -> Reply {
    let view = api.view().await?;
    let mut timestamps: Value = JOB_STATES.split(' ').map(|state| (state, 0)).collect();
    timestamps["INITIALIZING"] = view.status.start_time.as_millisecond().into();
    for (state, time) in &view.state_times {
        timestamps[flink_state(*state).to_string()] = millis(*time).into();
    }
    let vertices: Vec<_> = (0..).take(view.tasks.len()).map(|id| vertex::summary(&view, id)).collect();
    let more = json!({
        "application-id": job_id(&view.status.job_id),
        "isStoppable": false,
        "job-type": "STREAMING",
        "maxParallelism": view.max_parallelism,
        "now": millis(view.now),
        "timestamps": timestamps,
        "vertices": vertices,
        "status-counts": count_states(view.tasks.iter().map(|tasks| vertex::state_of(tasks))),
        "plan": describe_plan(&view.status, &view.plan),
    });
    Ok(Json(extended(summary(&view), more)))
}

fn summary(view: &JobView) -> Value {
    let status = &view.status;
    let (start, end) =
        (status.start_time.as_millisecond(), status.state.is_terminal().then(|| view.state_since()));
    json!({
        "jid": job_id(&status.job_id),
        "name": status.job_name,
        "state": flink_state(status.state),
        "schedulerType": "Default",
        "start-time": start,
        "end-time": end.map_or(-1, millis),
        "duration": (millis(end.unwrap_or(view.now)) - start).max(0),
        "pending-operators": 0,
    })
}

pub(super) async fn config(State(api): State<Api>, _: Parameters) -> Json<Value> {
    let (status, settings) = (api.job_manager.status.borrow(), &api.job_manager.settings);
    let restart_strategy = match settings.restart_strategy {
        Some(RestartStrategy::None) => "none",
        Some(RestartStrategy::FixedDelay) => "fixed-delay",
        Some(RestartStrategy::FailureRate) => "failure-rate",
        Some(RestartStrategy::ExponentialDelay) | None => "exponential-delay",
    };
    Json(json!({
        "jid": job_id(&status.job_id),
        "name": status.job_name,
        "execution-config": {
            "restart-strategy": restart_strategy,
            "job-parallelism": settings.parallelism,
            "object-reuse-mode": false,
            // A job's arguments may hold secrets, and this route needs no token.
            "user-config": {},
        },
    }))
}

pub(super) async fn plan(State(api): State<Api>, _: Parameters) -> Reply {
    let view = api.view().await?;
    Ok(Json(json!({ "plan": describe_plan(&view.status, &view.plan) })))
}

fn describe_plan(status: &JobStatus, plan: &Plan) -> Value {
    let nodes: Vec<_> = (0..).take(plan.vertices.len()).map(|id| describe_node(plan, id)).collect();
    let kind = if plan.layout.is_batch { "BATCH" } else { "STREAMING" };
    json!({ "jid": job_id(&status.job_id), "name": status.job_name, "type": kind, "nodes": nodes })
}

fn describe_node(plan: &Plan, id: VertexId) -> Value {
    let vertex = plan.vertex(id);
    // Clients show this as HTML.
    let names: Vec<_> =
        vertex.operators.iter().map(|operator| escape_html(&operator.label) + "<br/>").collect();
    let mut node = json!({
        "id": vertex.id(),
        "parallelism": vertex.parallelism,
        "operator": "",
        "operator_strategy": "",
        "description": names.join("+- "),
        "optimizer_properties": {},
    });
    let input = |(number, edge): (usize, &Edge)| {
        let from = plan.vertex(edge.from).id();
        let exchange = if edge.is_stored { plan.kind_of(edge) } else { "pipelined_bounded" };
        json!({ "num": number, "id": from, "ship_strategy": edge.strategy, "exchange": exchange })
    };
    if !vertex.is_source {
        node["inputs"] = plan.edges.iter().filter(|edge| edge.to == id).enumerate().map(input).collect();
    }
    node
}

fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
