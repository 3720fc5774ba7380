//! Repair, failure and deletion.

use riffle_e2e::{Namespace, Sequence, Status, TestJob, eventually};
use serde_json::json;

const CHILD_KINDS: &str = "deployments,replicasets,pods,services,endpointslices,configmaps,secrets,pdb,pvc";

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn deleting_a_job_leaves_nothing_behind_and_its_namespace_goes_too() {
    let namespace = Namespace::shared("deletion");
    let objects = || namespace.kubectl(&["get", CHILD_KINDS, "-o=name"]);
    eventually("the namespace is set up", || objects().contains("kube-root-ca.crt"));
    let before = objects();
    Sequence::start(&namespace, 2, json!({}));
    let running = objects();
    for child in ["jobmanager", "taskmanager", "config-1", "token", "pods", "journal"] {
        assert!(running.contains(&format!("/sequence-{child}")), "no {child} in {running}");
    }
    namespace.kubectl(&["delete", "flinkjob", "sequence"]);
    eventually("nothing is left", || objects() == before);

    // A job of the same name starts afresh, and does not keep its namespace from being deleted.
    std::fs::rename(namespace.data.join("sequence"), namespace.data.join("earlier")).unwrap();
    assert_eq!(Sequence::start(&namespace, 1, json!({})).at_start.epoch(), 1);
    namespace.kubectl(&["delete", "namespace", &namespace.name, "--timeout=2m"]);
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn children_are_repaired_and_a_refused_spec_disturbs_nothing() {
    let namespace = Namespace::shared("repair");
    let mut sequence = Sequence::start(&namespace, 2, json!({}));
    let children = ["service/sequence-jobmanager", "configmap/sequence-config-1", "pdb/sequence-pods"];
    namespace.kubectl(&[&["delete"], &children[..]].concat());
    eventually("the children are back", || {
        namespace.try_kubectl(&[&["get"], &children[..]].concat(), "").is_ok()
    });
    namespace.kubectl(&[
        "patch",
        "pdb",
        "sequence-pods",
        "--type=merge",
        r#"-p={"spec":{"maxUnavailable":0}}"#,
    ]);
    eventually("the edit is undone", || {
        namespace.get(&["pdb", "sequence-pods"])["spec"]["maxUnavailable"] == 1
    });

    for (wrong, right, text) in [
        (
            json!({"flinkConfiguration": {"execution.checkpointing.dir": "/data/elsewhere"}}),
            json!({"flinkConfiguration": {"execution.checkpointing.dir": null}}),
            "cannot change once the job has run",
        ),
        (
            json!({"taskManager": {"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}}),
            json!({"taskManager": {"resources": null}}),
            "less than or equal to cpu limit",
        ),
    ] {
        let refused = sequence.job.edit(wrong);
        assert_eq!(refused.condition("SpecValid")["status"], "False");
        sequence.job.wait_event("ValidationError", text);
        assert_eq!(sequence.job.edit(right).condition("SpecValid")["status"], "True");
    }
    sequence.wait_for_commits();
    let status = sequence.job.wait("is ready", Status::is_ready);
    assert_eq!(status.0["revision"]["number"], 1);
    assert!(status.tasks().eq(sequence.at_start.tasks()), "a task restarted or moved");
    // New pods need the Secret, so it must come back too.
    namespace.kubectl(&["delete", "secret", "sequence-token"]);
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_failed_job_keeps_its_pods_for_a_while_and_resumes_when_its_spec_changes() {
    let namespace = Namespace::shared("failed");
    let spec =
        json!({"flinkConfiguration": {"restart-strategy.type": "none"}, "job": {"keepFailedPods": "25s"}});
    let mut sequence = Sequence::start(&namespace, 2, spec);
    let pod = sequence.at_start.pod_of(0);
    namespace.force_delete(&pod);
    let failed = sequence.job.wait("fails", |status| status.state() == "FAILED");
    assert_eq!([&failed.0["lifecycleState"], &failed.condition("Ready")["reason"]], ["FAILED", "Failed"]);
    assert!(failed.0["error"].as_str().is_some_and(|error| error.contains(&pod)));
    let log = namespace.kubectl(&["logs", &sequence.job.pods("jobmanager")[0]]);
    assert!(log.contains("FAILED"), "{log}");
    let kept_until: jiff::Timestamp = failed.0["podsKeptUntil"].as_str().unwrap().parse().unwrap();
    sequence.job.wait_released();
    assert!(jiff::Timestamp::now() >= kept_until);
    let released = sequence.job.wait("has no pods", |status| status.0["podsKeptUntil"].is_null());
    assert_eq!(
        [&released.0["jobStatus"], &released.0["error"]],
        [&failed.0["jobStatus"], &failed.0["error"]]
    );

    namespace.kubectl(&["delete", "configmaps", "-l=riffle.dev/job"]);
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_crash_leaves_its_last_lines_and_the_job_resumes_from_the_pods_that_it_kept() {
    let namespace = Namespace::shared("kept");
    let switches = TestJob::prepare(&namespace);
    let keys = json!({"restart-strategy.type": "none", "task.cancellation.timeout": "1s", "execution.checkpointing.timeout": "10s"});
    let mut sequence = Sequence::start(&namespace, 1, TestJob::spec(json!({"flinkConfiguration": keys})));
    switches.switch("hang", 0, true);
    sequence.job.wait_event("ContainerExited", "did not exit gracefully");
    switches.switch("hang", 0, false);
    sequence.job.wait("fails", |status| status.state() == "FAILED" && status.0["podsKeptUntil"].is_string());
    sequence.finish_and_audit();
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn a_job_that_lost_its_journal_does_not_start_from_nothing() {
    let namespace = Namespace::shared("no-journal");
    let mut sequence = Sequence::start(&namespace, 1, json!({}));
    let job_manager = format!("pod/{}", sequence.job.pods("jobmanager")[0]);
    namespace.kubectl(&["delete", "pvc/sequence-journal", &job_manager]);
    let run_id = sequence.at_start.0["jobStatus"]["runId"].as_str().unwrap().to_owned();
    let status = sequence.job.wait("names the missing run", |status| {
        status.0["error"].as_str().is_some_and(|error| error.contains(&run_id))
    });
    assert_eq!((status.is_ready(), status.epoch()), (false, 1));
}
