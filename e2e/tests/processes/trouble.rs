//! Tasks that fail or hang.

use riffle_protocol::api::{JobStatus, ProblemKind};
use riffle_protocol::state::{FailureReason, JobState};

use crate::harness::{Cluster, Job, eventually, restart_counts};

#[track_caller]
fn until_problem(cluster: &Cluster, kind: ProblemKind, words: &[&str]) {
    let names_it = |message: &str| words.iter().all(|word| message.contains(word));
    let has_it =
        |status: &JobStatus| status.problems.iter().any(|it| it.kind == kind && names_it(&it.message));
    cluster.until(&format!("{kind} says {words:?}"), has_it);
}

#[test]
fn a_region_in_a_crash_loop_does_not_hold_up_the_commits_of_another() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    cluster.switch("fail-0", true);
    cluster.set("restart-strategy.exponential-delay.max-backoff=50ms").start(2);
    cluster.until("region 0 loops", |status| status.restarts >= 5);
    (0..3).for_each(|_| cluster.until_more_is_committed());
    let status = cluster.status().unwrap();
    assert_eq!((status.regions[0].last_checkpoint, status.regions[1].restart_count), (None, 0));
    cluster.switch("fail-0", false);
    cluster.finish();
}

#[test]
fn a_job_fails_when_its_restart_strategy_gives_up_and_a_new_revision_resumes_it() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    cluster.set("restart-strategy.type=fixed-delay").set("restart-strategy.fixed-delay.attempts=2");
    cluster.set("restart-strategy.fixed-delay.delay=10ms").start(2).until_checkpointing();
    cluster.switch("fail-1", true);
    let failed = cluster.until("the job fails", |status| status.state == JobState::Failed);
    assert_eq!(restart_counts(&failed), [0, 2]);
    let error = failed.error.unwrap();
    assert!(error.contains("the switch is on") && error.contains("fixed-delay.attempts"), "{error}");

    cluster.switch("fail-1", false);
    cluster.kill_all();
    assert_eq!(cluster.start(0).until("it answers", |_| true).error, Some(error));
    cluster.kill_all();
    cluster.set("riffle.revision=2").start(0).finish();
}

#[test]
fn a_task_that_is_stuck_initializing_is_named_with_its_cause() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    cluster.switch("hang-at-open-1", true);
    cluster.set("riffle.task.stuck-timeout=300ms").start(2);
    until_problem(&cluster, ProblemKind::TaskStuck, &["(2/2)#0", "INITIALIZING", "opening `faulty`"]);
    cluster.switch("hang-at-open-1", false);
    assert_eq!(cluster.until_checkpointing().problems, []);
    cluster.finish();
}

#[test]
fn checkpoints_that_stop_completing_are_reported_with_the_task() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    cluster.set("riffle.checkpoint.stall-timeout=1s").start(2).until_checkpointing();
    cluster.switch("hang-1", true);
    until_problem(
        &cluster,
        ProblemKind::CheckpointsStalled,
        &["region 1", "no acknowledgement from", "(2/2)#0"],
    );
    cluster.switch("hang-1", false);
    assert_eq!(cluster.until("the problem clears", |status| status.problems.is_empty()).restarts, 0);
    cluster.finish();
}

#[test]
fn a_hung_task_exceeds_the_tolerable_failures_and_the_watchdog_ends_its_task_manager() {
    let mut cluster = Cluster::new(Job::Faulty, 1);
    cluster
        .set("execution.checkpointing.timeout=1s")
        .set("execution.checkpointing.tolerable-failed-checkpoints=1");
    cluster.set("task.cancellation.timeout=300ms").start(1).until_checkpointing();
    cluster.switch("hang-0", true);
    cluster.task_managers[0].assert_exit(1, &["faulty -> files: Writer (1/1)#0 did not exit gracefully"]);
    let status = cluster.until("the region restarts", |status| status.restarts == 1);
    assert_eq!(status.regions[0].last_failure.as_ref().unwrap().reason, FailureReason::CheckpointFailure);
    let log = cluster.job_manager().log();
    let since_the_last_success = log.rsplit("Completed checkpoint").next().unwrap();
    assert_eq!(since_the_last_success.matches("of region 0 failed").count(), 2);
    cluster.switch("hang-0", false);
    cluster.finish();
}

#[test]
fn state_above_the_inline_limit_says_to_use_shared_storage() {
    let mut cluster = Cluster::new(Job::Keyed, 1);
    let journal = format!("riffle.journal.dir={}", cluster.path("volume").display());
    cluster
        .set("execution.checkpointing.dir=")
        .set(&journal)
        .set("riffle.checkpoint.inline-limit=400")
        .start(1);
    let failure =
        eventually("a checkpoint is declined", || cluster.status()?.regions[0].last_failure.clone());
    assert!(failure.message.contains("set `execution.checkpointing.dir`"), "{}", failure.message);
    cluster.set("riffle.checkpoint.inline-limit=1m").finish();
}

#[test]
fn a_failure_behind_a_shuffle_says_how_far_the_sources_had_got() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    cluster.switch("key-by", true);
    cluster.set("riffle.failure.show-record=true").start(2).until_checkpointing();
    cluster.switch("fail-once-1", true);
    cluster.until("the failure has its trace", |status| {
        let words = ["the switch is on | uid `", " | record ", " | sources had got to its "];
        status.regions[0]
            .last_failure
            .as_ref()
            .is_some_and(|it| words.iter().all(|word| it.message.contains(word)))
    });
    cluster.finish();
}
