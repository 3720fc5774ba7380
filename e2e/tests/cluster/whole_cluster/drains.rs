//! Node maintenance is not a failure.

use std::time::Instant;

use riffle_e2e::{Namespace, Sequence, TestJob};
use serde_json::json;

const PARALLELISM: usize = 3;
const STATE_BYTES: usize = 16 << 20;

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn draining_each_node_in_turn_replays_nothing_and_uses_no_restart_budget() {
    let namespace = Namespace::alone("drains");
    let cluster = namespace.cluster;
    let witness = TestJob::prepare(&namespace);
    (0..PARALLELISM).for_each(|subtask| witness.set_state_bytes(subtask, STATE_BYTES));
    let configuration = json!({
        // Any failure would end the job.
        "restart-strategy.type": "none",
        "execution.checkpointing.dir": "/data/checkpoints",
        "execution.checkpointing.interval": "5s",
    });
    let spec = TestJob::spec(json!({"flinkConfiguration": configuration}));
    let mut sequence = Sequence::start(&namespace, PARALLELISM, spec);

    let (mut status, mut moves) = (sequence.at_start.clone(), vec![0; PARALLELISM]);
    for (node, other) in
        [(&cluster.doomed_node, &cluster.safe_node), (&cluster.safe_node, &cluster.doomed_node)]
    {
        // Only the pod says that it was evicted, and it may be gone before an evicted operator has a successor.
        let _operator = cluster.move_operator(other, &namespace);
        let selector = format!("--field-selector=spec.nodeName={node}");
        let there = namespace.kubectl(&["get", "pods", &selector, "-o=name"]);
        let hit: Vec<_> = (0..PARALLELISM).filter(|&region| there.contains(&status.pod_of(region))).collect();
        hit.iter().for_each(|&region| moves[region] += 1);

        let start = Instant::now();
        let _cordon = cluster.drain(node);
        eprintln!("measured: draining {} pods took {:.0?}", there.lines().count(), start.elapsed());
        let before = status;
        status = sequence.job.wait("runs elsewhere, and knows why", |status| {
            assert_ne!(status.state(), "FAILED", "{}", status.0["error"]);
            let is_explained = |&region: &usize| {
                let failure = &status.regions()[region]["lastFailure"];
                failure["pod"] == before.pod_of(region) && failure["cause"] == "Evicted"
            };
            status.is_ready() && hit.iter().all(is_explained)
        });
        assert_eq!(status.restart_counts(), moves);
        assert!(hit.iter().all(|&region| status.regions()[region]["lastFailure"]["reason"] == "PlannedMove"));
    }
    sequence.wait_for_commits();
    for (subtask, moves) in moves.into_iter().enumerate() {
        assert!(moves > 0);
        assert_eq!(witness.restored_bytes(subtask), vec![STATE_BYTES; moves as usize]);
    }
    sequence.finish_and_audit();
    witness.assert_nothing_replayed();
}
