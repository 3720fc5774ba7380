//! A cluster that runs the last release is upgraded: first its operator, and then its jobs.

use riffle_e2e::{Container, EXAMPLES_IMAGE, Namespace, Sequence};
use serde_json::json;

use crate::whole_cluster::operator::expect_operator_at_work;

#[test]
#[ignore = "needs a cluster and a build of the release: make test-upgrade"]
fn a_new_operator_restarts_no_released_job_and_moves_each_to_the_new_runtime() {
    let first = Namespace::alone("released");
    let (second, checkout) = (first.sibling("released-keyed"), std::env::var("RIFFLE_E2E_RELEASE").unwrap());
    let released = first.cluster.go_back_to_release(&checkout);
    let spec = json!({
        "image": "localhost/riffle-examples:released",
        "flinkConfiguration": {"execution.checkpointing.savepoint-dir": "/data/savepoints"},
    });
    let mut jobs = [Sequence::start(&first, 2, spec.clone()), Sequence::start_keyed(&second, 2, spec)];
    let pods =
        |sequence: &Sequence| ["jobmanager", "taskmanager"].map(|role| sequence.job.pods(role)).concat();
    let before = jobs.each_ref().map(pods);

    drop(released);
    for ((sequence, before), mode) in jobs.iter_mut().zip(before).zip(["savepoint", "last-state"]) {
        expect_operator_at_work(sequence, 3);
        sequence.expect_undisturbed();
        let now = pods(sequence);
        assert!(before.iter().all(|pod| now.contains(pod)), "{before:?} became {now:?}");

        // Frozen first, or it might hand its region to the spare in the two seconds that it has left.
        Container::of(sequence.job.namespace, &before[1]).signal("SIGSTOP");
        sequence.job.namespace.force_delete(&before[1]);
        sequence.expect_recovery(&before[1], "PodDeleted");

        sequence.job.edit(json!({"image": EXAMPLES_IMAGE, "job": {"upgradeMode": mode, "parallelism": 3}}));
        sequence.job.wait_revision(2);
        sequence.wait_for_commits();
        sequence.finish_and_audit();
    }
}
