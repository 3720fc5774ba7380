use std::sync::Arc;

use riffle_crds::LifecycleState;
use riffle_protocol::api::{MAX_MESSAGE_BYTES, Problem, ProblemKind, Reconciliation};
use riffle_protocol::state::JobState;
use serde_json::json;

use super::harness::{edit, hear, running, step};
use super::*;
use crate::fixtures::{TOKEN, at, live, observation, pod, with_conditions};
use crate::job_manager::Contact;

#[test]
fn task_managers_are_sized_by_the_plan_and_stay_while_the_job_manager_is_away() {
    let mut seen = observation(json!({"flinkConfiguration": {"taskmanager.numberOfTaskSlots": 2}}));
    let first = step(&mut seen);
    assert!(first.stores_status_first);
    assert_eq!((first.task_managers(), first.readiness()), (&json!(0), ("False", "JobManagerStarting")));
    let answered = hear(&mut seen, live());
    assert_eq!((answered.task_managers(), answered.readiness()), (&json!(3), ("True", "Running")));
    assert_eq!(answered.status.lifecycle_state, Some(LifecycleState::Stable));
    seen.job_manager = Contact::Away("no pod runs".into());
    assert_eq!(step(&mut seen).task_managers(), 3);
}

#[test]
fn a_quiet_job_keeps_its_status_as_time_passes_and_the_operator_restarts() {
    let mut seen = running(json!({}));
    seen.now = at(500.0);
    assert_eq!(Some(decide(&seen).status), seen.job.status);
    seen.job_manager = Contact::Pending;
    assert_eq!(Some(decide(&seen).status), seen.job.status);
}

#[test]
fn nothing_is_said_to_run_while_the_job_manager_is_away() {
    let mut seen = running(json!({}));
    seen.job_manager = Contact::Away("no pod runs".into());
    let away = step(&mut seen);
    assert_eq!((away.state(), away.readiness()), ("RECONCILING", ("False", "JobManagerUnavailable")));
    assert_eq!(away.status.running_tasks.as_deref(), Some("0/1"));
    assert!(!serde_json::to_string(&away.status).unwrap().contains("RUNNING"));
}

#[test]
fn a_pass_through_reconciling_that_nobody_saw_still_shows() {
    let pass = Reconciliation {
        start_time: at(90.0),
        end_time: Some(at(90.1)),
        adopted_regions: 3,
        restarted_regions: 1,
    };
    let decision =
        hear(&mut running(json!({})), JobStatus { epoch: 2, reconciliation: Some(pass), ..live() });
    assert_eq!(decision.status.last_reconciliation.as_ref().unwrap().adopted_regions, 3);
    assert!(decision.notice("Reconciled").message.ends_with("RECONCILING: 3 regions adopted, 1 restarted"));
}

#[test]
fn a_problem_is_a_condition_while_it_lasts() {
    let mut seen = running(json!({}));
    let problems =
        vec![Problem { kind: ProblemKind::CheckpointsStalled, message: "map (1/1) is slow".into() }];
    let stalled = hear(&mut seen, JobStatus { problems, ..live() });
    assert_eq!(stalled.condition("CheckpointsStalled").unwrap().message, "map (1/1) is slow");
    assert!(stalled.notice("CheckpointsStalled").is_warning);
    assert!(hear(&mut seen, live()).condition("CheckpointsStalled").is_none());
}

#[test]
fn a_warning_of_a_task_is_a_condition_and_an_event_and_leaves_the_job_ready() {
    let mut seen = running(json!({}));
    let warned = hear(&mut seen, JobStatus { task_warning: Some("out (1/1)#0: twice".into()), ..live() });
    assert_eq!(warned.condition("TaskWarning").unwrap().message, "out (1/1)#0: twice");
    assert_eq!(warned.condition("Ready").unwrap().status, "True");
    assert!(warned.notice("TaskWarning").is_warning);
    assert!(hear(&mut seen, live()).condition("TaskWarning").is_none());
}

#[test]
fn a_refused_spec_leaves_the_running_revision_alone() {
    for configuration in [json!({"heartbeat.timeot": 1}), json!({"execution.checkpointing.dir": "s3://b"})] {
        let refused = edit(&mut running(json!({})), json!({"flinkConfiguration": configuration}));
        let manifests =
            |decision: &Decision| decision.children.iter().map(|it| it.manifest.clone()).collect::<Vec<_>>();
        assert_eq!(manifests(&refused), manifests(&decide(&running(json!({})))));
        assert!(refused.obsolete.is_empty());
        assert_eq!(refused.condition("Stalled").unwrap().reason, "InvalidSpec");
        assert_eq!((refused.revision(), refused.readiness().0), (1, "True"));
        assert_eq!(refused.condition("SpecValid").unwrap().status, "False");
        assert_eq!(refused.status.error.as_ref(), Some(&refused.notice("ValidationError").message));
    }
}

#[test]
fn a_job_that_ended_keeps_its_status_and_runs_again_only_when_edited() {
    let mut seen = running(json!({"job": {"keepFailedPods": "0s"}}));
    let failed = hear(&mut seen, JobStatus { state: JobState::Failed, error: Some("boom".into()), ..live() });
    let kinds: Vec<_> = failed.obsolete.iter().map(|(kind, _)| *kind).collect();
    assert_eq!(kinds, [Kind::Service, Kind::Budget, Kind::Deployment, Kind::Deployment]);
    assert!(failed.notice("JobStatusChanged").message.ends_with("FAILED: boom"));

    seen.job_manager = Contact::Away("no pod runs".into());
    let later = step(&mut seen);
    assert!(later.children.is_empty());
    assert_eq!(later.status, failed.status);
    let retried = edit(&mut seen, json!({"taskManager": {"replicas": 9}}));
    assert_eq!((retried.revision(), retried.state(), &retried.status.error), (2, "CREATED", &None));
}

#[test]
fn a_failed_job_keeps_its_pods_for_an_hour_or_until_it_is_suspended() {
    let kinds = |decision: &Decision| decision.obsolete.iter().map(|(kind, _)| *kind).collect::<Vec<_>>();
    for is_suspended in [false, true] {
        let mut seen = running(json!({}));
        let failed = hear(&mut seen, JobStatus { state: JobState::Failed, ..live() });
        assert_eq!(kinds(&failed), [Kind::Budget]);
        assert_eq!(failed.status.pods_kept_until.as_ref().unwrap().0, at(3700.0));

        (seen.now, seen.job_manager) = (at(3690.0), Contact::Away("no pod runs".into()));
        let kept = step(&mut seen);
        assert_eq!((kinds(&kept), kept.recheck.as_secs(), kept.status), (vec![], 10, failed.status));
        let released = match is_suspended {
            true => edit(&mut seen, json!({"job": {"state": "suspended"}})),
            false => {
                seen.now = at(3700.0);
                step(&mut seen)
            }
        };
        assert_eq!(kinds(&released), [Kind::Service, Kind::Deployment, Kind::Deployment]);
        assert_eq!((released.state(), &released.status.pods_kept_until), ("FAILED", &None));
        assert_eq!(released.status.task_manager.unwrap().replicas, 0);
    }
}

#[test]
fn a_crash_is_an_event_with_the_last_whole_lines_of_the_log() {
    let log: String = (0..80).map(|line| format!("line {line} of the log, {TOKEN}\n")).collect();
    let exit = json!({"exitCode": 137, "reason": "OOMKilled", "message": log, "finishedAt": at(90.0)});
    let mut seen = running(json!({}));
    let state = json!({"ready": true, "state": {"running": {}}, "lastState": {"terminated": exit}});
    seen.pods.push(Arc::new(pod(state)));
    let decision = step(&mut seen);
    let message = &decision.notice("ContainerExited").message;
    assert!(message.contains("clicks-taskmanager-a ran out of memory. Its last lines:\nline 5"), "{message}");
    assert!(message.ends_with("\nline 79 of the log, ******") && !message.contains('…'), "{message}");
}

#[test]
fn tls_is_an_upgrade_whose_preflight_reaches_the_revision_that_runs() {
    let with_tls = json!({"tls": {"secretName": "mine"}});
    let preflight =
        |from, to| edit(&mut running(from), to).child(Kind::Pod, "clicks-preflight-2").to_string();
    let (on, off) = (preflight(json!({}), with_tls.clone()), preflight(with_tls.clone(), json!({})));
    assert!(on.contains(r#""value":"none""#) && on.contains(r#""mountPath":"/etc/riffle-tls""#), "{on}");
    assert!(off.contains(r#""secretName":"mine""#) && !off.contains(r#""/etc/riffle-tls""#), "{off}");

    let mut seen = observation(with_tls);
    seen.tls_flaw = Some("Secret mine cannot be used".into());
    let refused = step(&mut seen);
    assert!(refused.children.is_empty() && refused.recheck == RECHECK_SOON);
    assert_eq!(refused.status.error.unwrap(), "Secret mine cannot be used");
    seen.tls_flaw = None;
    assert!(step(&mut seen).configuration().contains("riffle.tls.name: \"clicks-jobmanager.shop.svc\""));
}

#[test]
fn a_pod_that_cannot_start_says_why() {
    let waiting = |reason: &str| json!({"waiting": {"reason": reason, "message": "no such thing"}});
    let crash = json!({"terminated": {"exitCode": 2, "message": "no such thing"}});
    let unschedulable = json!([{"type": "PodScheduled", "status": "False", "message": "no such thing"}]);
    for (pod, reason) in [
        (pod(json!({"state": waiting("ImagePullBackOff")})), "ImagePullFailed"),
        (pod(json!({"state": waiting("CreateContainerConfigError")})), "ContainerCannotStart"),
        (pod(json!({"state": {"running": {}}, "lastState": crash})), "ContainerCrashed"),
        (with_conditions(pod(json!({})), unschedulable), "Unschedulable"),
    ] {
        let decision = decide(&Observation { pods: vec![Arc::new(pod)], ..observation(json!({})) });
        assert_eq!(decision.readiness(), ("False", reason));
        assert!(decision.notice(reason).message.ends_with("no such thing"));
    }
}

#[test]
fn messages_are_short_and_hold_no_secret() {
    let mut seen = observation(json!({"flinkConfiguration": {"s3.secret.key": "hunter2hunter2"}}));
    let message = format!("{TOKEN} and hunter2hunter2 {}", "é".repeat(2000));
    seen.pods.push(Arc::new(pod(json!({"state": {"terminated": {"exitCode": 1, "message": message}}}))));
    let decision = decide(&seen);
    let all = format!("{:?} {:?}", decision.status, decision.notices);
    assert!(all.contains("****** and ******") && !all.contains(TOKEN) && !all.contains("hunter2"), "{all}");
    assert!(decision.status.error.unwrap().len() <= MAX_MESSAGE_BYTES);
}

#[test]
fn status_names_every_wrong_key() {
    let keys: serde_json::Map<_, _> = (0..100).map(|n| (format!("shop.setting-{n}"), json!(n))).collect();
    let conditions = decide(&observation(json!({"flinkConfiguration": keys}))).status.conditions;
    let message = &conditions.iter().find(|condition| condition.type_ == "SpecValid").unwrap().message;
    assert!(keys.keys().all(|key| message.contains(&format!("`{key}`"))), "{message}");
}

#[test]
fn a_checkpoint_dir_is_shared_only_if_it_outlasts_pods_and_both_roles_see_it() {
    let template = |mut volume: serde_json::Value, mut mount: serde_json::Value| {
        (volume["name"], mount["name"], mount["mountPath"]) = ("v".into(), "v".into(), "/data".into());
        let main = json!({"name": names::MAIN_CONTAINER, "volumeMounts": [mount]});
        json!({"podTemplate": {"spec": {"volumes": [volume], "containers": [main]}}})
    };
    let on = |volume| template(volume, json!({}));
    let claim = |name: &str| json!({"persistentVolumeClaim": {"claimName": name}});
    for (dir, mut spec, why) in [
        ("s3://bucket/tmp", json!({}), None),
        ("/data/c", on(claim("a")), None),
        ("file:///data", on(json!({"nfs": {"server": "s", "path": "/"}})), None),
        ("/tmp/c", on(claim("a")), Some("emptyDir volume `riffle-tmp`")),
        ("file:/tmp/c", json!({}), Some("emptyDir")),
        ("/data/../tmp/c", on(claim("a")), Some("emptyDir")),
        ("/database", on(claim("a")), Some("on no volume in the jobmanager")),
        ("checkpoints", on(claim("a")), Some("on no volume")),
        ("/data/c", on(json!({})), Some("emptyDir volume `v`")),
        ("/data/c", on(json!({"ephemeral": {}})), Some("ephemeral")),
        ("/data/c", on(json!({"hostPath": {"path": "/mnt"}})), Some("each node")),
        (
            "/data/c",
            template(claim("a"), json!({"subPathExpr": "$(RIFFLE_POD_NAME)"})),
            Some("another for each"),
        ),
        ("/data/c", json!({"jobManager": on(claim("a"))}), Some("on no volume in the taskmanager")),
        (
            "/data/c",
            json!({"jobManager": on(claim("a")), "taskManager": on(claim("b"))}),
            Some("not the same"),
        ),
    ] {
        spec["flinkConfiguration"] = json!({"execution.checkpointing.dir": dir});
        let first = decide(&observation(spec));
        let shared = first.condition("SharedStorage").unwrap();
        assert_eq!(shared.status == "True", why.is_none(), "{dir}: {}", shared.message);
        if let Some(why) = why {
            assert!(
                first.notice("CheckpointDirNotShared").message.contains(why),
                "{dir}: {}",
                shared.message
            );
        }
    }
}

#[test]
fn only_a_new_revision_gets_new_pod_defaults() {
    let template = |decision: &Decision| {
        decision.child(Kind::Deployment, "clicks-jobmanager")["spec"]["template"].clone()
    };
    let mut seen = observation(json!({}));
    // As the released operator records it.
    let hash = ValidSpec::new(&seen.job.spec).unwrap().hash();
    let revision =
        json!({"number": 1, "specHash": hash, "parallelism": 1, "stateOrigin": 1, "fromSavepoint": true});
    Arc::make_mut(&mut seen.job).status = serde_json::from_value(json!({"revision": revision})).unwrap();
    seen.pod_options.omit_user_ids = true;
    let mut released = template(&step(&mut seen));
    released.sort_all_objects();
    assert_eq!(
        names::hash(&released.to_string()),
        "17622b942d2ad7db",
        "this would restart every job: {released}"
    );

    let next = template(&edit(&mut seen, json!({"restartNonce": 1})));
    let context = next["spec"]["securityContext"].as_object().unwrap();
    assert_eq!(context["runAsNonRoot"], true);
    assert!(["runAsUser", "runAsGroup", "fsGroup"].iter().all(|id| !context.contains_key(*id)));
    let annotations = &next["metadata"]["annotations"];
    assert_eq!(annotations["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"], "riffle-tmp");
}

#[test]
fn pods_never_read_two_tokens_under_one_name() {
    let read_by_pods = |token: &str| {
        let first =
            decide(&Observation { token: crate::children::Token(token.into()), ..observation(json!({})) });
        let promised = first.child(Kind::Secret, "clicks-token");
        assert_eq!((&promised["stringData"]["token"], promised.get("immutable")), (&json!(token), None));
        let pod = &first.child(Kind::Deployment, "clicks-taskmanager")["spec"]["template"]["spec"];
        let variables = pod["containers"][0]["env"].as_array().unwrap();
        let source =
            &variables.iter().find(|variable| variable["name"] == "RIFFLE_TOKEN").unwrap()["valueFrom"];
        let name = source["secretKeyRef"]["name"].as_str().unwrap().to_owned();
        assert_eq!(first.child(Kind::Secret, &name)["stringData"]["token"], token);
        name
    };
    assert_ne!(read_by_pods("one"), read_by_pods("another"));
}

#[test]
fn a_key_that_the_first_release_ignored_restarts_none_of_its_jobs() {
    let keys = json!({
        "execution.checkpointing.aligned-checkpoint-timeout": "30 s",
        "state.backend": "filesystem",
        "state.backend.type": "rocksdb",
        "taskmanager.memory.managed.fraction": 0,
        "taskmanager.memory.size": "1.5g",
    });
    let hash = ValidSpec::new(&observation(json!({})).job.spec).unwrap().hash();
    let mut seen = observation(json!({"flinkConfiguration": keys}));
    let revision =
        json!({"number": 1, "specHash": hash, "parallelism": 1, "stateOrigin": 1, "fromSavepoint": true});
    Arc::make_mut(&mut seen.job).status = serde_json::from_value(json!({"revision": revision})).unwrap();
    let kept = step(&mut seen);
    assert_eq!((kept.status.revision.as_ref().unwrap().number, &kept.status.upgrade), (1, &None));
    assert!(!kept.children.is_empty());
    let next = edit(&mut seen, json!({"restartNonce": 1}));
    assert_eq!(
        next.status.revision.as_ref().unwrap().spec_hash,
        ValidSpec::new(&seen.job.spec).unwrap().hash()
    );
}

#[test]
fn a_script_s_revision_keeps_the_image_that_the_chart_had() {
    let mut seen = observation(json!({"image": "", "job": {"sql": "SELECT '$(A)'"}}));
    step(&mut seen);
    seen.pod_options.sql_image = "sql:2".into();
    let main = |decision: &Decision| {
        decision.child(Kind::Deployment, "clicks-jobmanager")["spec"]["template"]["spec"]["containers"][0]
            .clone()
    };
    let running = step(&mut seen);
    assert_eq!(
        [&main(&running)["image"], &main(&running)["args"]],
        [&json!("sql:1"), &json!(["--file=/etc/riffle/job.sql"])]
    );
    let files = running.children.iter().find(|child| child.kind == Kind::ConfigMap).unwrap();
    assert_eq!(files.manifest["data"]["job.sql"], "SELECT '$(A)'");
    assert_eq!(main(&edit(&mut seen, json!({"image": "", "job": {"sql": "SELECT 2"}})))["image"], "sql:2");
}
