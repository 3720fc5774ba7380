//! The web page says no more than is true when something is wrong.

use riffle_e2e::Browser;
use riffle_protocol::state::JobState;
use rustix::process::Signal;
use serde_json::json;

use super::{STATE, call, column, get, job_id, page_address};
use crate::harness::{Cluster, Job, Process, Proxy};

const THROUGHPUT: &str = "#summary .tile:nth-child(3) :is(b, p)";
const HOSTS: &str = "#task-managers tbody :is(td:first-child, .badge)";

/// It follows the JobManager, as a Service does.
fn open_through_service(cluster: &Cluster) -> (Browser, Proxy) {
    let service = Proxy::start();
    service.point_at(cluster.rest_address());
    (Browser::open(service.address), service)
}

fn replace_job_manager(cluster: &mut Cluster, service: &Proxy) {
    cluster.job_manager().kill();
    cluster.start_job_manager();
    service.point_at(cluster.rest_address());
}

#[track_caller]
fn expect_no_activity(browser: &Browser) {
    browser.expect(&column(browser, "In/s"), &["–"; 2]);
    browser.expect(THROUGHPUT, &["0/s", "0/s written"]);
    assert_eq!(browser.texts("#tasks .words .muted:not(.task *)"), [""; 0]);
}

#[test]
fn tasks_that_are_silent_or_have_ended_have_no_rates_and_a_clean_exit_is_no_loss() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    cluster.set("restart-strategy.type=none").start(0);
    for name in ["tm-10", "tm-2"] {
        cluster.set(&format!("taskmanager.resource-id={name}")).start_task_manager();
    }
    cluster.until_checkpointing();
    let (browser, service) = open_through_service(&cluster);
    let states = column(&browser, "State");
    browser.expect(HOSTS, &["tm-2", "REGISTERED", "tm-10", "REGISTERED"]);
    browser.click("#tasks th:nth-child(5) button");
    browser.expect(&column(&browser, "TaskManager"), &["tm-2", "tm-10"]);

    cluster.task_managers[0].signal(Signal::STOP);
    browser.expect(&states, &["RUNNING", "SILENT was RUNNING"]);
    browser.expect_words("#problems", &["1 TaskManager is silent.", "tm-10"]);
    cluster.task_managers[1].signal(Signal::STOP);
    browser.expect(".vertex .cell.SILENT", &["0", "1"]);
    browser.expect(THROUGHPUT, &["0/s", "0/s written"]);
    cluster.task_managers.iter_mut().for_each(|it| it.signal(Signal::CONT));
    browser.expect(&states, &["RUNNING"; 2]);

    cluster.set("taskmanager.resource-id=tm-3").start_task_manager();
    browser.expect_words(HOSTS, &["tm-3"]);
    cluster.task_managers[0].signal(Signal::TERM);
    browser.expect(HOSTS, &["tm-2", "REGISTERED", "tm-3", "REGISTERED", "tm-10", "SHUT DOWN"]);

    cluster.until_checkpointing();
    cluster.switch("fail-once-0", true);
    browser.expect(STATE, &["FAILED"]);
    expect_no_activity(&browser);

    let end_time = |cluster: &Cluster| get(cluster, "/web/job.json")["endTime"].as_i64().unwrap();
    let ended = end_time(&cluster);
    replace_job_manager(&mut cluster, &service);
    browser.until(".events strong", |it| {
        it.starts_with(&["A new JobManager took over".into(), "The job failed".into()])
    });
    assert_eq!(end_time(&cluster), ended);

    cluster
        .set("riffle.revision=2")
        .set("taskmanager.resource-id=tm-4")
        .set("taskmanager.numberOfTaskSlots=2");
    cluster.kill_all();
    cluster.start(1).until_checkpointing();
    service.point_at(cluster.rest_address());
    browser.expect(&states, &["RUNNING"; 2]);
    call(&cluster, &format!("PATCH /jobs/{}?mode=cancel", job_id(&cluster)), "");
    browser.expect(STATE, &["CANCELED"]);
    expect_no_activity(&browser);
    browser.assert_clean_console();
    cluster.kill_all();
    cluster.set("riffle.revision=3").start(0).finish();
}

#[test]
fn a_crash_loop_is_one_entry_and_stalls_checkpoints_and_a_job_manager_that_comes_meanwhile_is_listed() {
    let mut cluster = Cluster::new(Job::Faulty, 1);
    cluster.set("restart-strategy.type=fixed-delay").set("restart-strategy.fixed-delay.attempts=1000000");
    cluster.set("restart-strategy.fixed-delay.delay=10ms").set("riffle.checkpoint.stall-timeout=1s");
    cluster.set("riffle.taskmanager.grace-period=3s").start(1).until_checkpointing();
    let (browser, service) = open_through_service(&cluster);
    cluster.switch("fail-at-open-0", true);
    cluster.switch("fail-once-0", true);
    cluster.until("it has failed more often than is listed", |status| status.restarts > 70);
    browser.expect_words("#problems p", &["CheckpointsStalled", "the database is down"]);
    browser.until(".events .badge", |it| {
        it.len() == 1 && it[0].split(' ').next().unwrap().parse::<u32>().unwrap() > 64
    });
    let causes = browser.texts(".events pre:first-of-type");
    assert!(
        causes.len() == 2 && causes[0].contains("database") && causes[1].contains("switch"),
        "{causes:?}"
    );

    cluster.job_manager().kill();
    browser.expect_words("#away", &["It may be down, or only the way to it", "have cancelled their tasks"]);
    browser.expect(&column(&browser, "State"), &["UNKNOWN"]);
    cluster.set("restart-strategy.fixed-delay.delay=1h");
    replace_job_manager(&mut cluster, &service);
    browser.expect_words(&column(&browser, "State"), &["restarts in 59 min"]);
    replace_job_manager(&mut cluster, &service);
    browser.expect_words(".events li", &["A new JobManager took over", "epoch 3"]);
    browser.expect_words(".events li", &["epoch 2"]);
    browser.assert_clean_console();

    cluster.switch("fail-at-open-0", false);
    cluster.kill_all();
    cluster.set("riffle.revision=2").start(0).finish();
}

#[test]
fn a_stop_shows_what_it_waits_for_or_why_it_failed_beside_the_last_savepoint() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    cluster.start(2).until_checkpointing();
    let browser = Browser::open(cluster.rest_address());
    let (job, good) = (format!("POST /jobs/{}", job_id(&cluster)), cluster.location("good"));
    call(&cluster, &format!("{job}/savepoints"), &json!({"target-directory": good}).to_string());
    browser.expect_words(".remark", &["Last savepoint", &good]);

    cluster.switch("a-file", true);
    let stop = |folder: &str| {
        call(&cluster, &format!("{job}/stop"), &json!({"targetDirectory": folder}).to_string())
    };
    stop(&cluster.location("a-file/folder"));
    browser.expect_words(".events li", &["A stop failed", "a-file"]);
    browser.expect_words("#problems p", &["The last stop failed, and the job runs on."]);
    browser.expect_words(".remark", &["Last savepoint", &good]);
    browser.expect(STATE, &["RUNNING"]);

    cluster.until_checkpointing();
    cluster.switch("hang-1", true);
    browser.expect_words(".remark", &["waits for"]);
    stop(&good);
    browser.expect(STATE, &["STOPPING"]);
    browser.expect_words("#problems p", &["The job is stopping. It waits for", "(2/2)"]);
    cluster.switch("hang-1", false);
    browser.expect(STATE, &["SUSPENDED"]);
    cluster.until("it is stopped", |status| status.state == JobState::Suspended);
    browser.assert_clean_console();
    cluster.kill_all();
    cluster.set("riffle.revision=2").start(0).finish();
}

#[test]
fn every_tab_of_a_local_run_hears_of_its_end_and_its_savepoint() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    let folder = cluster.location("savepoints");
    cluster.set(&format!("execution.checkpointing.savepoint-dir={folder}"));
    let mut job = Process::spawn("job", cluster.command().arg("-Drest.port=0"));
    let browser = Browser::open(page_address(&job));
    browser.expect(STATE, &["RUNNING"]);
    let first_tab = browser.duplicate_tab();
    browser.expect(STATE, &["RUNNING"]);
    job.signal(Signal::INT);
    job.assert_exit(0, &["is SUSPENDED"]);
    let savepoint = cluster.path("savepoints").read_dir().unwrap().next().unwrap().unwrap().path();
    for _ in 0..2 {
        browser.expect("#away p", &["The job has ended, and its JobManager no longer answers."]);
        browser.expect(STATE, &["SUSPENDED"]);
        browser.expect_words(".remark", &["Last savepoint", savepoint.to_str().unwrap()]);
        assert_eq!(browser.texts(".badge.LOST"), [""; 0]);
        browser.switch_to(&first_tab);
    }
}
