//! Flink's REST API. `fixtures/flink-rest` has the replies of Flink 2.3.0, with the errors' stack traces cut off.

use std::path::Path;

use riffle_protocol::state::JobState;
use serde_json::{Value, json};

use super::{HOSTILE, call, fail_once, get, job_id, text, two_vertices};
use crate::harness::{Cluster, Job, Process, eventually, files_in, http};

fn fixture(name: &str) -> Value {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/processes/fixtures/flink-rest");
    serde_json::from_slice(&std::fs::read(folder.join(name)).unwrap()).unwrap()
}

/// Where `ours` differs from `flinks` in its fields or their types. A null or an empty object allows any content.
fn difference(ours: &Value, flinks: &Value) -> Option<String> {
    match (ours, flinks) {
        (_, Value::Null) | (Value::String(_), Value::String(_)) | (Value::Bool(_), Value::Bool(_)) => None,
        (Value::Number(ours), Value::Number(flinks)) if ours.is_f64() == flinks.is_f64() => None,
        (Value::Object(_), Value::Object(flinks)) if flinks.is_empty() => None,
        (Value::Object(ours), Value::Object(flinks)) if ours.keys().eq(flinks.keys()) => {
            ours.iter().find_map(|(key, value)| Some(format!(".{key}{}", difference(value, &flinks[key])?)))
        }
        (Value::Array(ours), Value::Array(flinks)) if ours.is_empty() == flinks.is_empty() => {
            let differences = |item| flinks.iter().map(|it| difference(item, it)).collect::<Option<Vec<_>>>();
            ours.iter().find_map(|item| Some(format!("[]{}", differences(item)?[0])))
        }
        _ => Some(format!(" is {ours}, but Flink's is like {flinks}")),
    }
}

fn await_operation(cluster: &Cluster, trigger: &Value) -> Value {
    let path = format!("/jobs/{}/savepoints/{}", job_id(cluster), text(&trigger["request-id"]));
    eventually("the savepoint ends", || {
        Some(get(cluster, &path)).filter(|it| it["status"]["id"] == "COMPLETED")
    })
}

#[test]
fn every_recorded_reply_of_flink_has_its_like_under_both_prefixes() {
    let mut cluster = two_vertices(2);
    // Without storage a savepoint needs a directory, and without an interval no checkpoint is caught halfway.
    cluster.set("execution.checkpointing.dir=").set("execution.checkpointing.interval=1h").start(2);
    let directory = format!("file://{}", cluster.location("savepoints"));
    let (job, body) = (job_id(&cluster), json!({ "target-directory": directory }).to_string());
    await_operation(&cluster, &call(&cluster, &format!("POST /jobs/{job}/savepoints"), &body).1);
    cluster.switch("fail-once-0", true);
    cluster.until("it recovers", |it| it.restarts == 1 && it.state == JobState::Running);
    let vertex = get(&cluster, &format!("/jobs/{job}"))["vertices"][1]["id"].take();

    let mut trigger = Value::Null;
    for recorded in fixture("index.json").as_array().unwrap() {
        let (file, method) = (text(&recorded["file"]), text(&recorded["method"]));
        let mut path = text(&recorded["path"])
            .replace("d19467b990ecc0ca473e94d6e9e42e30", &job)
            .replace("239c254b5ff89532b198266322bc819f", text(&vertex))
            .replace("tm1", "taskmanager-1");
        let mut expected = fixture(file);
        match file {
            "taskmanager.json" => expected["metrics"]["garbageCollectors"] = json!([]),
            // A task that hangs keeps the savepoint in progress.
            "savepoint-trigger.json" | "stop-trigger.json" => {
                let hangs = || {
                    cluster.task_managers.iter().map(|it| it.log().matches("hanging").count()).sum::<usize>()
                };
                let before = hangs();
                cluster.switch("hang-0", true);
                eventually("a task hangs", || (hangs() > before).then_some(()));
            }
            "savepoint-status-completed.json" | "stop-status-completed.json" => {
                cluster.switch("hang-0", false);
                await_operation(&cluster, &trigger);
            }
            "job-status-after-stop.json" => _ = cluster.until("it stops", |it| it.state.is_terminal()),
            _ => {}
        }
        if let Some((before, _)) = path.split_once("/savepoints/") {
            path = format!("{before}/savepoints/{}", text(&trigger["request-id"]));
        }
        let body =
            recorded["request_body"].to_string().replace("file:///data/sp", &directory).replace("null", "");
        for prefix in if method == "GET" { &["", "/v1"][..] } else { &[""] } {
            let (code, reply) = call(&cluster, &format!("{method} {prefix}{path}"), &body);
            assert_eq!(
                (json!(code), difference(&reply, &expected)),
                (recorded["status"].clone(), None),
                "{file}"
            );
            assert_eq!(reply["status"], expected["status"], "{file}");
            if code == 202 {
                trigger = reply;
            }
        }
    }
}

#[test]
fn the_replies_follow_the_job_and_its_exceptions_outlive_the_job_manager() {
    let mut cluster = two_vertices(2);
    cluster.set("pipeline.name=clicks").set("taskmanager.numberOfTaskSlots=3").start(1);
    fail_once(&cluster);
    let job = format!("/jobs/{}", job_id(&cluster));
    let pick = |reply: &Value, pointers: &str| -> Value {
        pointers.split(' ').map(|it| reply.pointer(it).cloned()).collect()
    };

    let overview = get(&cluster, "/overview");
    assert_eq!(
        pick(&overview, "/taskmanagers /slots-total /slots-available /jobs-running"),
        json!([1, 3, 1, 1])
    );
    let task_manager = get(&cluster, "/taskmanagers/taskmanager-0");
    assert_eq!(pick(&task_manager, "/assignedTasks /allocatedSlots/1/assignedTasks"), json!([4, 2]));
    let details = eventually("records are counted", || {
        Some(get(&cluster, &job)).filter(|it| it["vertices"][1]["metrics"]["read-records"].as_u64() > Some(0))
    });
    assert_eq!(
        pick(&details, "/name /state /end-time /status-counts/RUNNING /vertices/1/tasks/RUNNING"),
        json!(["clicks", "RUNNING", -1, 2, 2])
    );
    assert!(details["timestamps"]["RUNNING"].as_i64() >= details["start-time"].as_i64());
    let node = &details["plan"]["nodes"][1];
    assert_eq!(
        pick(node, "/inputs/0/id /inputs/0/ship_strategy"),
        json!([details["vertices"][0]["id"], "REBALANCE"])
    );
    let description = text(&node["description"]);
    assert!(
        description.starts_with("&lt;img") && !description.replace("<br/>", "").contains(['<', '>', '"'])
    );
    let vertex = get(&cluster, &format!("{job}/vertices/{}", text(&node["id"])));
    assert_eq!(
        pick(&vertex, "/name /subtasks/1/attempt /subtasks/1/taskmanager-id /subtasks/1/endpoint"),
        json!([format!("{HOSTILE} -> files: Writer"), 1, "taskmanager-0", task_manager["path"]])
    );
    let checkpoints = get(&cluster, &format!("{job}/checkpoints"));
    assert_eq!(
        pick(&checkpoints, "/counts/restored /latest/completed/num_acknowledged_subtasks"),
        json!([1, 4])
    );
    assert!(checkpoints["latest"]["completed"]["state_size"].as_u64() > Some(0));

    cluster.task_managers[0].kill();
    cluster.start_task_manager();
    cluster.until("the loss is journalled", |status| status.restarts == 2);
    cluster.until_checkpointing();
    cluster.job_manager().kill();
    cluster.start_job_manager();
    let history = get(&cluster, &format!("{job}/exceptions"))["exceptionHistory"].take();
    assert_eq!(
        pick(
            &history,
            "/entries/0/exceptionName /entries/0/failureLabels /entries/1/taskName /entries/2 /truncated"
        ),
        json!([
            "HeartbeatTimeout",
            {"cause": "Unreachable", "regions": "0"},
            format!("{HOSTILE} -> files: Writer (1/2) - execution #0"),
            null,
            false,
        ])
    );
    let (cause, trace) = text(&history["entries"][1]["stacktrace"]).split_once(" | ").unwrap();
    assert!(cause.ends_with(HOSTILE) && trace.starts_with("uid `"), "{cause} | {trace}");
    let newest = get(&cluster, &format!("{job}/exceptions?maxExceptions=1"));
    assert_eq!(newest["exceptionHistory"], json!({"entries": [history["entries"][0]], "truncated": true}));
    cluster.finish();
}

#[test]
fn a_request_without_the_token_or_with_a_mistake_is_refused_and_changes_nothing() {
    let mut cluster = Cluster::new(Job::Sequence, 1);
    cluster.start(1).until_checkpointing();
    for request in [
        "POST /jobs/job/savepoints",
        "POST /v1/jobs/job/stop",
        "PATCH /v1/jobs/job",
        "POST /savepoint-disposal",
    ] {
        assert_eq!(eventually("it answers", || cluster.request(request, false, "{}")).0, 401, "{request}");
    }
    let oversized = json!({"targetDirectory": "d".repeat(20_000)}).to_string();
    for (request, body, code, expected) in [
        ("POST /jobs/job/stop", r#"{"drain": true}"#, 400, "cannot drain"),
        ("POST /jobs/job/stop", r#"{"target-directory": "d"}"#, 400, "`targetDirectory`"),
        ("POST /jobs/job/stop", "{", 400, "cannot be read"),
        ("POST /jobs/job/stop", &oversized, 413, "limit"),
        ("POST /jobs/job/savepoints", r#"{"triggerId": "upgrade-1-2"}"#, 400, "32 hexadecimal"),
        ("POST /jobs/job/savepoints", r#"{"formatType": "ZIP"}"#, 400, "CANONICAL"),
        ("POST /jobs/job/savepoints", r#"{"target-directory": "hdfs://d"}"#, 400, "not a known scheme"),
        (
            "POST /jobs/job/savepoints",
            r#"{"target-directory": "s3://me:hush@d"}"#,
            400,
            "must not hold credentials",
        ),
        ("POST /jobs/00000000000000000000000000000000/stop", "", 404, "not found"),
        ("PATCH /jobs/job?mode=stop", "", 400, "only mode"),
        ("DELETE /jobs/job", "", 405, "DELETE"),
        ("GET /jobs/job/exceptions?maxExceptions=-1", "", 400, "maxExceptions"),
        ("GET /jobs/job/savepoints/0", "", 404, "no operation"),
        ("GET /jobs/job/vertices/0", "", 404, "no vertex"),
        ("GET /taskmanagers/0", "", 404, "TaskManager 0"),
    ] {
        let (actual, reply) = call(&cluster, request, body);
        let error = text(&reply["errors"][0]);
        assert!(
            actual == code && error.contains(expected) && !error.contains("hush"),
            "{request}: {actual} {error}"
        );
    }
    assert_eq!(cluster.until_checkpointing().snapshots, []);
}

#[test]
fn an_accepted_stop_survives_the_job_manager_and_a_repeat_makes_no_second_savepoint() {
    let mut cluster = Cluster::new(Job::Keyed, 1);
    cluster.start(1).until_checkpointing();
    let body = json!({"triggerId": "0123456789abcdef0123456789abcdef"}).to_string();
    let (_, trigger) = call(&cluster, "POST /jobs/job/stop", &body);
    cluster.job_manager().kill();
    cluster.start_job_manager();
    cluster.until("the job stops", |status| status.state == JobState::Suspended);
    assert_eq!(call(&cluster, "POST /jobs/job/stop", &body), (202, trigger.clone()));

    let location = await_operation(&cluster, &trigger)["operation"]["location"].take();
    assert!(files_in(Path::new(text(&location))).contains(&"_metadata".to_owned()));
    assert_eq!(std::fs::read_dir(cluster.path("storage/job/savepoints")).unwrap().count(), 1);
    assert_eq!(call(&cluster, "PATCH /jobs/job", "").0, 409);
    cluster.count = cluster.output().len() as u64;
    cluster.assert_exact_output();
}

#[test]
fn a_job_without_a_token_takes_no_orders_from_web_pages() {
    let cluster = Cluster::new(Job::Sequence, 1);
    let mut job = Process::spawn("job", cluster.command().arg("-Drest.port=0"));
    let address = super::page_address(&job);
    let cancel = |headers| eventually("it answers", || http(address, "PATCH /jobs/job", headers, "")).0;
    assert_eq!(cancel("Origin: http://localhost\r\n"), 403);
    cluster.until_more_is_committed();
    assert_eq!(cancel(""), 202);
    job.assert_exit(0, &["is CANCELED"]);
}

#[test]
fn resource_requirements_rescale_single_vertices_in_place() {
    let mut cluster = two_vertices(2);
    cluster.start(3).until_checkpointing();
    let job = format!("/jobs/{}", job_id(&cluster));
    let path = format!("{job}/resource-requirements");
    let vertices = || get(&cluster, &job)["vertices"].as_array().unwrap().clone();
    let [source, sink] = [0, 1].map(|index| text(&vertices()[index]["id"]).to_owned());
    let bounds = |lower, upper| json!({"parallelism": {"lowerBound": lower, "upperBound": upper}});
    assert_eq!(get(&cluster, &path), json!({&source: bounds(1, 2), &sink: bounds(1, 2)}));

    let put = |body: &Value| call(&cluster, &format!("PUT {path}"), &body.to_string());
    for (wrong, words) in [
        (json!({&source: bounds(1, 1)}), "lacks vertex"),
        (json!({&source: bounds(2, 1), &sink: bounds(1, 1)}), "in order"),
        (json!({&source: bounds(1, 129), &sink: bounds(1, 1)}), "max parallelism of 128"),
        (json!({&source: bounds(1, 1), &sink: bounds(1, 1), "other": bounds(1, 1)}), "no vertex `other`"),
    ] {
        let (code, reply) = put(&wrong);
        assert!(code == 400 && reply.to_string().contains(words), "{code} {reply}");
    }
    let wanted = json!({&source: bounds(1, 1), &sink: bounds(2, 3)});
    assert_eq!(cluster.request(&format!("PUT {path}"), false, &wanted.to_string()).unwrap().0, 401);
    assert_eq!(put(&wanted), (200, json!({})));
    assert_eq!(cluster.until_it_uses(3).restarts, 0);
    assert_eq!(Vec::from_iter(vertices().iter().map(|it| it["parallelism"].clone())), [1, 3]);

    cluster.job_manager().kill();
    cluster.start_job_manager();
    cluster.until_checkpointing();
    assert_eq!(get(&cluster, &path), wanted);
    cluster.finish();
}
