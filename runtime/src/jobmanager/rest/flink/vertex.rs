//! A vertex and its subtasks.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use riffle_protocol::ids::VertexId;
use riffle_protocol::state::ExecutionState::{
    self, Canceled, Canceling, Created, Deploying, Failed, Finished, Initializing, Reconciling, Running,
    Scheduled,
};
use serde_json::{Value, json};

use super::{Parameters, Reply, extended, job_id, not_found, percentile};
use crate::control::Time;
use crate::jobmanager::master::{JobView, TaskView};
use crate::jobmanager::rest::{Api, millis};
use crate::metrics::TaskSample;

const BUSY_TIME: &str = "accumulated-busy-time";
type Total = fn(&TaskSample) -> u64;
const TOTALS: [(&str, Total); 7] = [
    ("read-bytes", |it| it.bytes_in.total),
    ("write-bytes", |it| it.bytes_out.total),
    ("read-records", |it| it.records_in.total),
    ("write-records", |it| it.records_out.total),
    ("accumulated-backpressured-time", |it| it.backpressured_ms.total),
    ("accumulated-idle-time", |it| it.idle_ms.total),
    (BUSY_TIME, |it| it.busy_ms.total),
];
/// The states in the order in which a task can pass through them. Flink times the first five.
const COURSE: [ExecutionState; 9] =
    [Created, Scheduled, Deploying, Initializing, Running, Canceling, Finished, Canceled, Failed];
const TIMED_STATES: usize = 5;

pub(super) fn count_states(states: impl Iterator<Item = ExecutionState>) -> BTreeMap<ExecutionState, usize> {
    let mut counts = BTreeMap::from(ExecutionState::ALL.map(|state| (state, 0)));
    states.for_each(|state| *counts.entry(state).or_default() += 1);
    counts
}

/// The one state that stands for a vertex's subtasks.
pub(super) fn state_of(tasks: &[TaskView]) -> ExecutionState {
    let some_are = |state: &ExecutionState| tasks.iter().any(|task| task.state == *state);
    match [Failed, Canceling, Canceled, Reconciling, Initializing, Running, Finished]
        .into_iter()
        .find(some_are)
    {
        Some(Finished) if tasks.iter().any(|task| task.state != Finished) => Running,
        state => state.unwrap_or(Created),
    }
}

pub(super) fn summary(view: &JobView, id: VertexId) -> Value {
    let tasks = &view.tasks[id as usize];
    let more = json!({
        // All vertices share their slots.
        "slotSharingGroupId": job_id(&view.status.job_id),
        "status": state_of(tasks),
        "tasks": count_states(tasks.iter().map(|task| task.state)),
    });
    extended(extended(identity(view, id), progress(tasks, view.now)), more)
}

pub(super) async fn details(State(api): State<Api>, parameters: Parameters) -> Reply {
    let (view, asked) = (api.view().await?, parameters.path("vertex"));
    let id = (0..).take(view.tasks.len()).find(|id| view.plan.vertex(*id).id().eq_ignore_ascii_case(asked));
    let id = id.ok_or_else(|| not_found(format!("This job has no vertex {asked}.")))?;
    let tasks = &view.tasks[id as usize];
    let totals = TOTALS.map(|(name, total)| (name, spread(tasks, |task| total(&task.sample).cast_signed())));
    let durations = (0..TIMED_STATES)
        .map(|step| (COURSE[step].to_string(), spread(tasks, |task| duration_of(task, step, view.now))));
    let more = json!({
        "now": millis(view.now),
        "subtasks": (0..).zip(tasks).map(|(index, task)| subtask(&view, index, task)).collect::<Value>(),
        "aggregated": { "metrics": Value::from_iter(totals), "status-duration": Value::from_iter(durations) },
    });
    Ok(Json(extended(identity(&view, id), more)))
}

fn identity(view: &JobView, id: VertexId) -> Value {
    let vertex = view.plan.vertex(id);
    json!({
        "id": vertex.id(),
        "name": vertex.label,
        "parallelism": vertex.parallelism,
        "maxParallelism": view.max_parallelism,
    })
}

fn subtask(view: &JobView, index: u32, task: &TaskView) -> Value {
    const UNASSIGNED: &str = "(unassigned)";
    let name = task.task_manager.as_deref();
    let durations =
        (0..TIMED_STATES).map(|step| (COURSE[step].to_string(), duration_of(task, step, view.now)));
    let more = json!({
        "subtask": index,
        "status": task.state,
        "attempt": task.attempt,
        "taskmanager-id": name.unwrap_or(UNASSIGNED),
        "endpoint": name.and_then(|name| view.task_manager(name)).map_or(UNASSIGNED, |it| &it.host.address),
        "start_time": start_of(task).map_or(-1, millis),
        "status-duration": Value::from_iter(durations),
    });
    extended(progress(std::slice::from_ref(task), view.now), more)
}

/// The times and the totals of some tasks together.
fn progress(tasks: &[TaskView], now: Time) -> Value {
    let start = tasks.iter().filter_map(start_of).min();
    let ends: Option<Vec<_>> =
        tasks.iter().map(|it| it.entered(it.state).filter(|_| it.state.is_terminal())).collect();
    let end = ends.and_then(|ends| ends.into_iter().max());
    let mut metrics = json!({});
    for (name, total) in TOTALS {
        let sum: u64 = tasks.iter().map(|task| total(&task.sample)).sum();
        metrics[name] = if name == BUSY_TIME { (sum as f64).into() } else { sum.into() };
        if !name.starts_with("accumulated") {
            metrics[format!("{name}-complete")] = tasks.iter().all(|task| start_of(task).is_some()).into();
        }
    }
    json!({
        "start-time": start.map_or(-1, millis),
        "end-time": end.map_or(-1, millis),
        "duration": start.map_or(-1, |start| millis(end.unwrap_or(now).saturating_sub(start))),
        "metrics": metrics,
    })
}

/// When it was deployed, or adopted.
fn start_of(task: &TaskView) -> Option<Time> {
    [Deploying, Initializing, Running].into_iter().find_map(|state| task.entered(state))
}

/// How long the task was at this step of [`COURSE`], or -1 if it was not seen there.
fn duration_of(task: &TaskView, step: usize, now: Time) -> i64 {
    let left = COURSE[step + 1..].iter().find_map(|state| task.entered(*state)).unwrap_or(now);
    task.entered(COURSE[step]).map_or(-1, |entered| millis(left.saturating_sub(entered)))
}

fn spread(tasks: &[TaskView], figure: impl Fn(&TaskView) -> i64) -> Value {
    let mut values: Vec<_> = tasks.iter().map(figure).filter(|value| *value >= 0).collect();
    values.sort_unstable();
    let (sum, at) = (values.iter().sum::<i64>(), |share| percentile(&values, share));
    json!({
        "min": at(0.0), "p25": at(0.25), "median": at(0.5), "p75": at(0.75), "p95": at(0.95), "max": at(1.0),
        "sum": sum, "avg": sum / values.len().max(1) as i64,
    })
}
