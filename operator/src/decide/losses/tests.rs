use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use riffle_protocol::state::LossCause::*;
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{POD, at, live, observation, pod, with_conditions};

fn running(since: f64) -> Value {
    json!({"running": {"startedAt": at(since)}})
}

fn exited(reason: &str, finished: f64) -> Value {
    json!({"terminated": {"reason": reason, "exitCode": 137, "finishedAt": at(finished)}})
}

fn healthy() -> Pod {
    pod(json!({"state": running(0.0)}))
}

fn deleted(mut pod: Pod, requested: f64) -> Pod {
    pod.metadata.deletion_timestamp = Some(Time(at(requested + 30.0)));
    pod.metadata.deletion_grace_period_seconds = Some(30);
    pod
}

fn disrupted(pod: Pod, reason: &str, node_is_down: bool) -> Pod {
    let conditions = json!([
        {"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": at(50.0)},
        {"type": "Ready", "status": if node_is_down { "False" } else { "True" }},
        {"type": "ContainersReady", "status": "True"},
    ]);
    with_conditions(deleted(pod, 50.0), conditions)
}

/// The job's status, with its TaskManager lost at 50.5 s if there is a cause.
fn status(lost: Option<LossCause>) -> JobStatus {
    let mut status = live();
    status.task_managers[0].lost = lost.map(|cause| Loss { cause, time: at(50.5), is_shut_down: false });
    status.task_managers[0].registered = lost.is_none();
    status
}

fn seeing(pod: Pod) -> Observation {
    Observation { pods: vec![Arc::new(pod)], ..observation(json!({})) }
}

fn reported(seen: &Observation, lost: Option<LossCause>) -> Option<LossCause> {
    assess(seen, &status(lost)).reports.first().map(|report| report.cause)
}

fn reported_of(pod: Pod, lost: Option<LossCause>) -> Option<LossCause> {
    reported(&seeing(pod), lost)
}

fn reported_when_gone(last_seen: Option<Pod>, lost: Option<LossCause>) -> Option<LossCause> {
    let deleted_pods = [(POD.to_owned(), last_seen.map(Arc::new))].into();
    reported(&Observation { deleted_pods, ..observation(json!({})) }, lost)
}

#[test]
fn a_pod_that_runs_or_that_the_cache_lacks_is_not_reported() {
    assert_eq!(reported_of(healthy(), None), None);
    assert_eq!(reported(&observation(json!({})), None), None);
}

#[test]
fn a_deletion_is_a_notice_until_the_process_is_gone() {
    assert_eq!(reported_of(deleted(healthy(), 50.0), None), None);
    assert_eq!(reported_of(deleted(healthy(), 50.0), Some(Unreachable)), Some(PodDeleted));
    assert_eq!(
        reported_of(deleted(pod(json!({"state": exited("Error", 50.0)})), 50.0), None),
        Some(PodDeleted)
    );
    assert_eq!(reported_when_gone(Some(deleted(healthy(), 50.0)), None), Some(PodDeleted));
}

#[test]
fn a_known_cause_is_not_reported_again() {
    assert_eq!(reported_when_gone(Some(deleted(healthy(), 50.0)), Some(PodDeleted)), None);
}

#[test]
fn a_pod_that_went_unobserved_does_not_explain_silence() {
    assert_eq!(reported_when_gone(None, None), Some(PodDeleted));
    assert_eq!(reported_when_gone(None, Some(Unreachable)), Some(PodDeleted));
    assert_eq!(reported_when_gone(None, Some(Silent)), None);
}

#[test]
fn an_exit_is_reported_with_its_reason_after_the_container_restarted_too() {
    assert_eq!(reported_of(pod(json!({"state": exited("Error", 50.0)})), None), Some(ContainerExited));
    let restarted = pod(json!({"state": running(51.0), "lastState": exited("OOMKilled", 50.0)}));
    assert_eq!(reported_of(restarted, Some(Unreachable)), Some(OomKilled));
}

#[test]
fn the_exit_of_a_predecessor_is_not_held_against_its_successor() {
    let after = |finished| pod(json!({"state": running(0.0), "lastState": exited("OOMKilled", finished)}));
    assert_eq!(reported_of(after(-1.0), Some(Silent)), None);
    // The process started within the second in which a container ended: it may be either.
    assert_eq!(reported_of(after(0.0), None), None);
    assert_eq!(reported_of(after(0.0), Some(Unreachable)), Some(OomKilled));
    let mut long_lived = exited("OOMKilled", 0.0);
    long_lived["terminated"]["startedAt"] = json!(at(-60.0));
    assert_eq!(reported_of(pod(json!({"state": running(0.0), "lastState": long_lived})), Some(Silent)), None);
}

#[test]
fn a_later_deletion_does_not_explain_an_earlier_loss() {
    let crashed = pod(json!({"state": running(51.0), "lastState": exited("Error", 50.0)}));
    assert_eq!(reported_of(deleted(crashed.clone(), 80.0), Some(ContainerExited)), None);
    assert_eq!(reported_of(deleted(crashed, 80.0), None), Some(ContainerExited));
    assert_eq!(reported_of(deleted(healthy(), 80.0), Some(Silent)), None);
}

#[test]
fn the_operators_own_deletion_amends_nothing() {
    let mut replaced = deleted(pod(json!({"state": exited("Error", 52.0)})), 51.0);
    replaced.annotations_mut().insert(REPLACED_ANNOTATION.into(), "Silent".into());
    assert_eq!(reported_when_gone(Some(replaced.clone()), Some(Silent)), None);
    // A new epoch that still waits for it does need to hear.
    assert_eq!(reported_when_gone(Some(replaced), None), Some(PodDeleted));
}

#[test]
fn evictions_and_lost_nodes_are_told_apart() {
    let evicted = |reason| disrupted(healthy(), reason, false);
    assert_eq!(reported_of(evicted("EvictionByEvictionAPI"), None), None);
    assert_eq!(reported_of(evicted("EvictionByEvictionAPI"), Some(Unreachable)), Some(Evicted));
    assert_eq!(reported_of(evicted("DeletionByTaintManager"), Some(Unreachable)), Some(Evicted));
    assert_eq!(reported_of(disrupted(healthy(), "DeletionByTaintManager", true), None), Some(NodeLost));
}

#[test]
fn a_node_that_is_not_ready_explains_a_loss_but_is_none() {
    let conditions =
        json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]);
    let stranded = with_conditions(healthy(), conditions);
    assert_eq!(reported_of(stranded.clone(), None), None);
    assert_eq!(reported_of(stranded, Some(Silent)), Some(NodeLost));
}

#[test]
fn a_silent_pod_is_replaced_after_a_wait_unless_it_returns_or_restarts() {
    let lost = status(Some(Silent));
    let outcome = |pod: Pod, status: &JobStatus, since: f64| {
        let lost_since = [(lost.task_managers[0].id.clone(), at(since))].into();
        let losses = assess(&Observation { lost_since, ..seeing(pod) }, status);
        (losses.replacements.len(), losses.is_waiting)
    };
    assert_eq!(outcome(healthy(), &lost, 99.0), (0, true));
    assert_eq!(outcome(healthy(), &lost, 90.0), (1, false));
    assert_eq!(outcome(pod(json!({"state": running(60.0)})), &lost, 90.0), (0, false));
    let mut back = lost.clone();
    back.task_managers.extend(live().task_managers);
    assert_eq!(outcome(healthy(), &back, 90.0), (0, false));
}
