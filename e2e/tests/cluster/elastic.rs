//! Rescaling in place, the adaptive scheduler, durable edges, batch mode and watermark alignment.

use riffle_e2e::large_state::open_gate;
use riffle_e2e::output::{assert_same_lines, committed_lines};
use riffle_e2e::{Container, Namespace, Sequence, Status, TestJob, eventually};
use serde_json::{Value, json};

use crate::upgrades::start;

fn kill_job_manager(namespace: &Namespace, job: &riffle_e2e::Job) {
    Container::of(namespace, &job.pods("jobmanager")[0]).signal("SIGKILL");
}

fn waits_for(status: &Status, words: &str) -> bool {
    status.0["scaling"]["waitsFor"].as_str().is_some_and(|what| what.contains(words))
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_rescale_keeps_the_pods_and_waits_for_those_that_cannot_start() {
    let namespace = Namespace::shared("rescale");
    let (mut sequence, witness) = start(&namespace, 2, json!({}));
    let (job_manager, first_pods) = (sequence.job.pods("jobmanager"), sequence.job.pods("taskmanager"));
    namespace.kubectl(&["create", "quota", "full", "--hard=pods=3"]);
    eventually("the quota holds", || namespace.get(&["quota/full"])["status"]["used"]["pods"] == "3");
    let seen = sequence.job.history.len();
    namespace.kubectl(&["scale", "flinkjob/sequence", "--replicas=3"]);
    sequence.job.wait("says why it is not rescaled", |status| {
        waits_for(status, "offer 2") && status.error().contains("exceeded quota")
    });
    sequence.expect_undisturbed();
    assert!(sequence.job.history[seen..].iter().all(Status::is_ready), "the job was down");

    namespace.kubectl(&["delete", "quota", "full"]);
    let grown = sequence.job.wait_slots_used(3);
    assert_eq!([&grown.0["revision"]["parallelism"], &grown.0["taskManager"]["replicas"]], [3, 3]);
    assert_eq!(namespace.get(&["flinkjob/sequence", "--subresource=scale"])["status"]["replicas"], 3);
    let pods = sequence.job.pods("taskmanager");
    assert!(first_pods.iter().all(|pod| pods.contains(pod)), "{first_pods:?} are not in {pods:?}");
    sequence.job.wait_event("Rescaled", "from 2 to 3 slots");
    sequence.wait_for_commits();

    sequence.job.edit(json!({"job": {"parallelism": 1}}));
    let shrunk = sequence.job.wait_slots_used(1);
    eventually("the emptied pods go", || sequence.job.pods("taskmanager") == [shrunk.pod_of(0)]);
    sequence.wait_for_commits();
    let status = sequence.job.wait_stable();
    assert_eq!((status.revision(), status.epoch(), status.restarts()), (1, 1, 0));
    assert_eq!(sequence.job.pods("jobmanager"), job_manager);
    sequence.finish_and_audit();
    witness.assert_nothing_replayed();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn the_adaptive_scheduler_goes_on_when_a_lost_pod_cannot_be_replaced() {
    let namespace = Namespace::shared("adaptive");
    let mut configuration = json!({"jobmanager.scheduler": "adaptive"});
    configuration["jobmanager.adaptive-scheduler.submission.resource-stabilization-timeout"] = "1s".into();
    let mut sequence = Sequence::start_keyed(&namespace, 2, json!({"flinkConfiguration": configuration}));
    let whole = sequence.job.wait_slots_used(2);
    namespace.kubectl(&["create", "quota", "full", "--hard=pods=2"]);
    eventually("the quota holds", || namespace.get(&["quota/full"])["status"]["used"]["pods"] == "3");
    namespace.force_delete(&whole.pod_of(0));
    assert!(waits_for(&sequence.job.wait_slots_used(1), "offer 1"));
    sequence.wait_for_commits();

    namespace.kubectl(&["delete", "quota", "full"]);
    assert_eq!(sequence.job.wait_slots_used(2).revision(), 1);
    sequence.wait_for_commits();
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn behind_a_durable_edge_a_lost_pod_restarts_only_its_subtasks() {
    let namespace = Namespace::shared("durable");
    let durable = |is_on: bool| json!({"flinkConfiguration": {"riffle.exchange.durable": is_on}});
    let mut sequence = Sequence::start_keyed(&namespace, 2, durable(true));
    let pod = sequence.at_start.pod_of(0);
    Container::of(&namespace, &pod).signal("SIGSTOP");
    namespace.force_delete(&pod);
    sequence.expect_recovery(&pod, "PodDeleted");

    kill_job_manager(&namespace, &sequence.job);
    assert_eq!(sequence.job.wait("is adopted", |it| it.epoch() == 2 && it.is_ready()).restarts(), 2);
    sequence.wait_for_commits();
    sequence.job.edit(durable(false));
    sequence.job.wait("is one region", |status| status.revision() == 2 && status.regions().len() == 1);
    sequence.job.wait_stable();
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_batch_job_runs_in_one_pod_and_repeats_nothing_upstream() {
    let namespace = Namespace::shared("batch");
    let witness = TestJob::prepare(&namespace);
    witness.switch("hang", 2, true);
    let args = ["sequence", "--count=3000", "--rate=100000", "--output=/data/output", "--keyed"];
    let spec = json!({
        "job": {"args": args, "parallelism": 3},
        "taskManager": {"replicas": 1},
        "flinkConfiguration": {"execution.runtime-mode": "BATCH"},
    });
    let mut job = namespace.start("batch", TestJob::spec(spec));
    job.wait("runs its third task", |status| status.is_ready() && status.0["executions"]["FINISHED"] == 2);
    kill_job_manager(&namespace, &job);
    let adopted = job.wait("is adopted", |status| status.epoch() == 2 && status.is_ready());
    namespace.force_delete(&adopted.pod_of(2));
    job.wait("restarts a task", |status| status.restarts() == 1);
    witness.switch("hang", 2, false);

    assert_eq!(job.wait_finished().restart_counts(), [0, 0, 1, 0, 0, 0]);
    let lines = committed_lines(&namespace.data.join("output"));
    let by_key = |line: &String| {
        let (number, count) = line.split_once(',').unwrap();
        format!("{},{count}", number.parse::<u64>().unwrap() % 100)
    };
    assert_same_lines(lines.iter().map(by_key), (0..3000).map(|it| format!("{},{}", it % 100, it / 100 + 1)));
    let numbers = lines.iter().map(|line| line.split(',').next().unwrap().to_owned());
    assert_same_lines(numbers, (0..3000).map(|number| number.to_string()));
}

/// Without alignment the join would hold all of the fast source, which is more than the journal takes.
#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn an_aligned_backfill_stays_small_and_outlives_its_job_manager() {
    const COUNT: u64 = 100_000;
    // It ends right behind the second part. A long rest would queue before the join, where alignment does not reach.
    const SLOW_COUNT: u64 = 10_001;
    let namespace = Namespace::shared("aligned");
    let (gate, output) = (namespace.data.join("gate"), namespace.data.join("output"));
    open_gate(&gate, 5_000);
    let args = format!(
        "backfill --count={COUNT} --slow-count={SLOW_COUNT} --drift-ms=1000 --gate=/data/gate --output=/data/output"
    );
    let container = json!({"name": "flink-main-container", "command": ["/bin/large-state"]});
    let role: Value = json!({"podTemplate": {"spec": {"containers": [container]}}});
    let spec = json!({
        "job": {"args": Vec::from_iter(args.split(' ')), "parallelism": 2},
        "flinkConfiguration": {"execution.checkpointing.interval": "1s", "riffle.checkpoint.inline-limit": "256kb"},
        "jobManager": role,
        "taskManager": role,
    });
    let mut job = namespace.start("backfill", spec);
    job.wait_stable();
    eventually("the first part is committed", || committed_lines(&output).len() == 5_000);
    kill_job_manager(&namespace, &job);
    open_gate(&gate, 10_000);
    eventually("the second part is committed", || committed_lines(&output).len() == 10_000);
    open_gate(&gate, COUNT);
    assert_eq!(job.wait_finished().restarts(), 0);
    assert_same_lines(committed_lines(&output), (0..SLOW_COUNT).map(|number| number.to_string()));
}

/// Its name makes it run with the others that need the cluster to themselves.
mod whole_cluster {
    use super::*;

    #[test]
    #[ignore = "needs a cluster: make test-cluster"]
    fn a_rescale_outlives_the_operator_and_the_job_manager_at_each_step() {
        let namespace = Namespace::alone("rescale-steps");
        let cluster = namespace.cluster;
        let (mut sequence, switches) = start(&namespace, 1, json!({}));
        switches.switch("hang-at-build", 0, true);
        switches.switch("hang-at-open", 1, true);
        sequence.job.edit(json!({"job": {"parallelism": 2}}));
        sequence.job.wait("waits for a pod", |status| waits_for(status, "offer 1"));
        cluster.kill_leader(&namespace);

        switches.switch("hang", 0, true);
        sequence.job.wait("hangs", |status| status.regions()[0]["checkpointWaitsFor"].is_string());
        switches.switch("hang-at-build", 0, false);
        sequence.job.wait("waits for a checkpoint", |status| waits_for(status, "must checkpoint"));
        let operator_is_down = cluster.stop_operator();
        kill_job_manager(&namespace, &sequence.job);
        switches.switch("hang", 0, false);
        eventually("the new layout restores", || switches.restored_bytes(0).len() == 1);
        drop(operator_is_down);

        sequence.job.wait("is seen to restore", |status| status.0["scaling"]["slotsUsed"] == 2);
        switches.switch("hang-at-open", 1, false);
        let status = sequence.job.wait_slots_used(2);
        assert_eq!((status.revision(), status.restarts()), (1, 0));
        sequence.wait_for_commits();
        sequence.finish_and_audit();
        switches.assert_nothing_replayed();
    }
}
