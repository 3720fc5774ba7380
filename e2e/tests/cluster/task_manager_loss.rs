//! Each way to lose a TaskManager restarts its regions once, names the cause, and leaves the output exact.

use std::time::Instant;

use riffle_e2e::{Browser, Container, Namespace, Sequence, TestJob, eventually};
use serde_json::{Value, json};

/// For faults that only the clock can find.
fn short_heartbeat_timeout() -> Value {
    json!({"flinkConfiguration": {"heartbeat.timeout": "10s"}})
}

/// Prints the figures that docs/kubernetes.md quotes. Nothing depends on them.
fn time_recovery(sequence: &mut Sequence, fault: &str, cause_it: impl FnOnce()) {
    let start = Instant::now();
    cause_it();
    sequence.job.wait("notices", |status| status.restarts() > 0);
    let noticed = start.elapsed();
    sequence.job.wait("runs again", |status| status.is_ready());
    eprintln!(
        "measured: {fault} shows after {noticed:.1?}, and the job is Ready after {:.1?}",
        start.elapsed()
    );
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_pod_deleted_with_its_grace_period_hands_its_region_over_and_replays_nothing() {
    let namespace = Namespace::shared("handed-over");
    let witness = TestJob::prepare(&namespace);
    let spec = json!({
        "flinkConfiguration": {"restart-strategy.type": "none"},
        // Longer than the test waits, so it is the replacement that lets the pod go, and not its deadline.
        "podTemplate": {"spec": {"terminationGracePeriodSeconds": 600}},
    });
    let mut sequence = Sequence::start(&namespace, 2, TestJob::spec(spec));
    let pod = sequence.at_start.pod_of(1);
    let configuration = namespace.get(&["configmap", "sequence-config-1"])["data"].to_string();
    assert!(configuration.contains(r#"drain-timeout: \"595000 ms"#), "{configuration}");
    time_recovery(&mut sequence, "a plain delete", || {
        namespace.kubectl(&["delete", "pod", &pod, "--wait=false"]);
    });
    sequence.expect_move(&pod, "PodDeleted");
    witness.assert_nothing_replayed();
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_deleted_pod_restarts_only_its_region() {
    let namespace = Namespace::shared("deleted");
    let mut sequence = Sequence::start(&namespace, 4, json!({}));
    assert_eq!(sequence.job.pods("taskmanager").len(), 4);
    let pod = sequence.at_start.pod_of(2);
    time_recovery(&mut sequence, "a forced delete", || namespace.force_delete(&pod));
    sequence.expect_recovery(&pod, "PodDeleted");

    let table = namespace.kubectl(&["get", "flinkjobs"]);
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["NAME", "STATE", "TASKS", "REGIONS", "RESTARTS", "AGE"]);
    assert_eq!(rows[1][..5], ["sequence", "RUNNING", "4/4", "4", "1"]);
    namespace.kubectl(&["wait", "--for=condition=Ready", "flinkjob/sequence"]);
    for status in sequence.job.history.iter().filter(|status| status.is_ready()) {
        assert_eq!(status.0["executions"], json!({"RUNNING": 4}), "Ready while a task did not run");
    }
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_deleted_pod_restarts_a_keyed_region_once() {
    let namespace = Namespace::shared("deleted-keyed");
    let mut sequence = Sequence::start_keyed(&namespace, 4, json!({}));
    let pod = sequence.at_start.pod_of(0);
    namespace.force_delete(&pod);
    sequence.expect_recovery(&pod, "PodDeleted");
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn an_evicted_pod_is_named_as_such() {
    let namespace = Namespace::shared("evicted");
    let mut sequence = Sequence::start(&namespace, 2, json!({}));
    let pod = sequence.at_start.pod_of(1);
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}).to_string();
    let path = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", namespace.name);
    eventually("the budget allows an eviction", || {
        namespace.try_kubectl(&["create", "--raw", &path, "-f-"], &eviction).is_ok()
    });
    sequence.expect_move(&pod, "Evicted");
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_killed_container_restarts_in_its_pod() {
    let namespace = Namespace::shared("killed");
    let mut sequence = Sequence::start(&namespace, 2, json!({}));
    let (pod, pods) = (sequence.at_start.pod_of(1), sequence.job.pods("taskmanager"));
    let container = Container::of(&namespace, &pod);
    time_recovery(&mut sequence, "SIGKILL", || container.signal("SIGKILL"));
    sequence.expect_recovery(&pod, "ContainerExited");
    assert_eq!(sequence.job.pods("taskmanager"), pods);
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn an_oom_kill_is_named_as_such_with_the_largest_states_in_the_status_and_on_the_page() {
    let namespace = Namespace::shared("oom");
    let spec = json!({"taskManager": {"resources": {"limits": {"memory": "60Mi"}}}});
    let mut sequence = Sequence::start_keyed(&namespace, 2, spec);
    let pod = sequence.at_start.pod_of(0);
    let page = namespace.port_forward("service/sequence-jobmanager", 8081);
    let browser = Browser::open(page.address);
    browser.expect("#heading .badge", &["RUNNING"]);
    Container::of(&namespace, &pod).exhaust_memory();
    sequence.expect_recovery(&pod, "OOMKilled");
    sequence.job.wait_event("ContainerExited", "ran out of memory");

    // The JobManager sees only a closed connection. The cause is the operator's.
    let states = "its largest states in memory, by estimate: `value` of `count`";
    sequence.job.wait("names the states", |it| {
        it.regions()[0]["lastFailure"]["message"].to_string().contains(states)
    });
    browser.expect(".events code", &["OOMKilled"]);
    browser.expect_words(".events pre", &[&pod, states]);
    browser.assert_clean_console();
    drop(browser);
    sequence.finish_and_audit();
}

fn expect_silence_and_replacement(mut sequence: Sequence, pod: &str) {
    sequence.expect_recovery(pod, "Silent");
    sequence.job.wait_event("TaskManagerReplaced", pod);
    eventually("the pod is gone", || sequence.job.pods("taskmanager").iter().all(|other| other != pod));
    // The operator's own deletion must not become the cause.
    sequence.expect_recovery(pod, "Silent");
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_frozen_pod_is_found_by_the_clock_and_replaced() {
    let namespace = Namespace::shared("frozen");
    let mut sequence = Sequence::start(&namespace, 2, short_heartbeat_timeout());
    let pod = sequence.at_start.pod_of(1);
    let container = Container::of(&namespace, &pod);
    time_recovery(&mut sequence, "a freeze", || container.signal("SIGSTOP"));
    expect_silence_and_replacement(sequence, &pod);
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_partitioned_pod_is_found_by_the_clock_and_replaced() {
    let namespace = Namespace::shared("partitioned");
    let sequence = Sequence::start_keyed(&namespace, 2, short_heartbeat_timeout());
    let pod = sequence.at_start.pod_of(0);
    Container::of(&namespace, &pod).partition();
    expect_silence_and_replacement(sequence, &pod);
}
