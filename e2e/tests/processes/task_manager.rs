//! A TaskManager is lost, and only its regions restart, once.

use riffle_protocol::api::{self, JobStatus, LossReport, ProblemKind};
use riffle_protocol::state::{FailureReason, LossCause};
use rustix::process::Signal;

use crate::harness::{Cluster, Job, restart_counts};

fn loss(status: &JobStatus, region: usize) -> Option<(FailureReason, Option<LossCause>)> {
    status.regions[region].last_failure.as_ref().map(|failure| (failure.reason, failure.cause))
}

fn report_loss(
    cluster: &Cluster,
    status: &JobStatus,
    region: usize,
    cause: LossCause,
    authorized: bool,
) -> u16 {
    let name = status.regions[region].tasks[0].task_manager.as_ref().unwrap();
    let task_manager = status.task_managers.iter().find(|it| it.id.name == *name).unwrap().id.clone();
    let report =
        serde_json::to_string(&LossReport { task_manager, cause, message: "seen by the test".into() })
            .unwrap();
    cluster.request(&format!("POST {}", api::LOST_PATH), authorized, &report).unwrap().0
}

#[test]
fn a_killed_task_manager_is_found_by_its_closed_port_and_a_later_report_amends_the_cause() {
    for (job, strategy, expected) in [
        (Job::Sequence, "region", vec![1, 0, 0]),
        (Job::Keyed, "region", vec![1]),
        (Job::Sequence, "full", vec![1, 1, 1]),
    ] {
        let mut cluster = Cluster::new(job, 3);
        let before = cluster
            .set(&format!("jobmanager.execution.failover-strategy={strategy}"))
            .start(4)
            .until_checkpointing();
        cluster.host_of(&before, 0).kill();
        let timeout = |cause| Some((FailureReason::HeartbeatTimeout, Some(cause)));
        cluster.until("the loss is found", |status| loss(status, 0) == timeout(LossCause::Unreachable));
        cluster.until_checkpointing();

        assert_eq!(report_loss(&cluster, &before, 0, LossCause::OomKilled, true), 204);
        cluster.until("the cause is amended", |status| loss(status, 0) == timeout(LossCause::OomKilled));
        assert_eq!(restart_counts(&cluster.until_checkpointing()), expected);
        cluster.finish();
    }
}

#[test]
fn many_task_managers_tell_each_other_where_the_tasks_run_also_after_a_loss() {
    let mut cluster = Cluster::new(Job::Keyed, 33);
    let before = cluster.set("execution.checkpointing.interval=1s").start(34).until_checkpointing();
    // The first host is the one that the JobManager tells.
    cluster.host_of(&before, 0).kill();
    cluster.until("the region restarts", |status| status.restarts > 0);
    assert_eq!(restart_counts(&cluster.until_checkpointing()), [1]);
    cluster.finish_in(33);
}

#[test]
fn a_frozen_task_manager_is_found_by_the_clock_and_does_no_harm_when_it_wakes() {
    for (job, expected) in [(Job::Sequence, vec![1, 0]), (Job::Keyed, vec![1])] {
        let mut cluster = Cluster::new(job, 2);
        let before = cluster.set("heartbeat.timeout=4s").start(3).until_checkpointing();
        cluster.host_of(&before, 0).signal(Signal::STOP);
        let lost = cluster.until("the region restarts", |status| status.restarts > 0);
        assert_eq!(loss(&lost, 0), Some((FailureReason::HeartbeatTimeout, Some(LossCause::Silent))));
        cluster.until_checkpointing();

        cluster.host_of(&before, 0).signal(Signal::CONT);
        cluster.until("it registers again", |status| status.slots_available == 3);
        assert_eq!(restart_counts(&cluster.until_checkpointing()), expected);
        cluster.finish();
    }
}

#[test]
fn a_task_manager_reported_as_gone_is_lost_at_once_and_may_not_return() {
    let mut cluster = Cluster::new(Job::Sequence, 2);
    let before = cluster.start(3).until_checkpointing();
    assert_eq!(report_loss(&cluster, &before, 0, LossCause::NodeLost, false), 401);
    assert_eq!(report_loss(&cluster, &before, 1, LossCause::PodDeleted, true), 204);
    cluster.host_of(&before, 1).assert_exit(1, &["has been reported as gone (PodDeleted)"]);
    assert_eq!(restart_counts(&cluster.until_checkpointing()), [0, 1]);
    cluster.finish();
}

#[test]
fn the_refusal_of_a_task_manager_that_is_gone_is_no_problem_of_the_job() {
    let mut cluster = Cluster::new(Job::Sequence, 2);
    let before = cluster.start(2).until_checkpointing();
    assert_eq!(report_loss(&cluster, &before, 1, LossCause::PodDeleted, true), 204);
    cluster.host_of(&before, 1).assert_exit(1, &["has been reported as gone"]);
    let status = cluster.until("a slot is missing", |status| !status.problems.is_empty());
    let kinds: Vec<_> = status.problems.iter().map(|problem| problem.kind).collect();
    assert_eq!(kinds, [ProblemKind::InsufficientSlots]);
    cluster.finish();
}

#[test]
fn too_few_slots_and_another_graph_show_in_the_status() {
    let mut cluster = Cluster::new(Job::Keyed, 3);
    cluster.set("slot.request.timeout=500ms").start(2);
    cluster
        .set("pipeline.operator-chaining.enabled=false")
        .start_task_manager()
        .assert_exit(1, &["built graph", "and the JobManager"]);
    let status = cluster.until("the slot request times out", |status| {
        status.restarts > 0 && status.slots_available == 2 && status.problems.len() == 2
    });
    assert_eq!(loss(&status, 0), Some((FailureReason::NoResourceAvailable, None)));
    assert_eq!(status.problems[0].kind, ProblemKind::RegistrationRefused);
    assert_eq!(status.problems[1].message, "the job needs 3 slots, and its TaskManagers offer 2");
    cluster.set("pipeline.operator-chaining.enabled=true").finish();
}

#[test]
fn a_region_is_kept_on_one_task_manager_where_it_fits() {
    let mut cluster = Cluster::new(Job::Keyed, 3);
    cluster.start(2).until("two slots are there", |status| status.slots_available == 2);
    cluster.set("taskmanager.numberOfTaskSlots=3").start_task_manager();
    let status = cluster.until_checkpointing();
    assert!(status.regions[0].tasks.iter().all(|task| task.task_manager.as_deref() == Some("taskmanager-2")));
    cluster.finish();
}
