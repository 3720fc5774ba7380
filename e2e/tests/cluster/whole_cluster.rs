//! Faults of the operator, a node and the API server. Each of these tests has the cluster to itself.

mod drains;
pub mod operator;

use std::time::{Duration, Instant};

use riffle_e2e::{Container, Namespace, Sequence, eventually};
use serde_json::json;

/// Starts a job with its JobManager on the safe node and a TaskManager on each. Returns the doomed one's pod.
fn start_on_both_nodes<'a>(namespace: &'a Namespace, heartbeat_timeout: &str) -> (Sequence<'a>, String) {
    let spread = json!({
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app.kubernetes.io/component": "taskmanager"}},
    });
    let spec = json!({
        "flinkConfiguration": {"heartbeat.timeout": heartbeat_timeout},
        "jobManager": {"podTemplate": {"spec": {"nodeSelector": namespace.cluster.on_safe_node()}}},
        "taskManager": {"podTemplate": {"spec": {"topologySpreadConstraints": [spread]}}},
    });
    let sequence = Sequence::start(namespace, 2, spec);
    let is_doomed = |pod: &String| Container::of(namespace, pod).node == namespace.cluster.doomed_node;
    let pod = sequence.job.pods("taskmanager").into_iter().find(is_doomed).unwrap();
    (sequence, pod)
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_job_recovers_from_a_lost_pod_while_the_operator_is_down() {
    let namespace = Namespace::alone("no-operator");
    let mut sequence =
        Sequence::start(&namespace, 2, json!({"flinkConfiguration": {"heartbeat.timeout": "10s"}}));
    let (pod, seen) = (sequence.at_start.pod_of(0), sequence.job.history.len());
    let operator_is_down = namespace.cluster.stop_operator();
    // Frozen first, or with nobody to report it, it might hand its region over in the two seconds that it has left.
    Container::of(&namespace, &pod).signal("SIGSTOP");
    namespace.force_delete(&pod);
    sequence.wait_for_commits();
    drop(operator_is_down);

    // Nobody saw the pod go, so the cause depends on whether the JobManager's probe beat its network away.
    let status = sequence.job.wait("shows the restart", |status| {
        let cause = &status.regions()[0]["lastFailure"]["cause"];
        cause == "PodDeleted" || cause == "Silent"
    });
    sequence.expect_recovery(&pod, status.regions()[0]["lastFailure"]["cause"].as_str().unwrap());
    for status in &sequence.job.history[seen..] {
        assert!(status.is_ready(), "the operator's restart disturbed the status: {}", status.0);
        assert_eq!((status.epoch(), &status.0["revision"]["number"]), (1, &json!(1)));
    }
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_lost_node_restarts_only_the_region_that_ran_there() {
    let namespace = Namespace::alone("node-lost");
    let (mut sequence, pod) = start_on_both_nodes(&namespace, "10s");
    let _node_is_off = namespace.cluster.stop_node();
    sequence.expect_recovery(&pod, "NodeLost");
    assert!(sequence.job.pods("taskmanager").contains(&pod), "the old pod is stuck, and holds nothing up");
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_zombie_behind_a_partition_changes_no_output() {
    let namespace = Namespace::alone("zombie");
    let (mut sequence, pod) = start_on_both_nodes(&namespace, "1h");
    let zombie = Container::of(&namespace, &pod);
    let partition = namespace.cluster.cut_node();
    namespace.force_delete(&pod);
    sequence.expect_recovery(&pod, "PodDeleted");
    assert!(zombie.is_alive(), "the zombie should run beside its successor, on the same volume");

    drop(partition);
    eventually("the zombie is gone", || !zombie.is_alive());
    sequence.expect_recovery(&pod, "PodDeleted");
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn pausing_the_api_server_twice_restarts_no_task() {
    let namespace = Namespace::alone("api-paused");
    let spec = json!({"flinkConfiguration": {"heartbeat.timeout": "10s"}});
    let mut sequence = Sequence::start_keyed(&namespace, 2, spec);
    let steps_down = || namespace.cluster.operator_log().matches("no longer leading").count();
    let before = steps_down();
    // Both outlast the heartbeat timeout, the operator's Lease, and the sealed cluster's node leases.
    for (seconds, replicas) in [(60, 3), (22, 4)] {
        let (pause, start) = (namespace.cluster.pause_api_server(), Instant::now());
        while start.elapsed() < Duration::from_secs(seconds) {
            sequence.wait_for_commits();
        }
        drop(pause);
        operator::expect_operator_at_work(&mut sequence, replicas);
    }
    assert!(steps_down() >= before + 2, "a leader that is cut off must step down");
    sequence.expect_undisturbed();
    sequence.finish_and_audit();
}
