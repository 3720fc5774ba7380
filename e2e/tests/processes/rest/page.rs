//! The web page, in a real browser.

use riffle_e2e::Browser;
use rustix::process::Signal;

use super::{HOSTILE, STATE, column, fail_once, page_address, two_vertices};
use crate::harness::{Cluster, Job, Process, Proxy};
use crate::metrics::until_positive;

#[test]
fn the_page_follows_a_job_through_its_faults_and_shows_names_and_errors_as_text() {
    let mut cluster = two_vertices(2);
    (cluster.rate, cluster.count) = (Some(1_600), 500_000);
    cluster.set(&format!("pipeline.name={HOSTILE}")).set("taskmanager.numberOfTaskSlots=2");
    cluster.start(0).until("it answers", |_| true);
    let service = Proxy::start();
    service.point_at(cluster.rest_address());
    let browser = Browser::open(service.address);
    let column = |heading| column(&browser, heading);
    browser.expect("#problems strong", &["InsufficientSlots"]);
    browser.expect(&column("State"), &["SCHEDULED"; 4]);

    cluster.set(&format!("taskmanager.resource-id={HOSTILE}")).start_task_manager();
    browser.expect(&column("State"), &["RUNNING"; 4]);
    browser.expect("#problems strong", &[]);
    browser.expect(&column("TaskManager"), &[HOSTILE; 4]);
    browser.expect("h1", &[HOSTILE]);
    browser.until(".vertex .name", |names| names[1] == format!("{HOSTILE} -> files: Writer"));
    browser.expect(".vertex .region", &["R001"; 2]);
    browser.expect(".label.merges", &["REBALANCEmerges regions"]);
    assert_eq!(browser.evaluate("document.querySelector('#edges .merges path').getTotalLength() > 50"), true);
    browser.until(&column("In/s"), |rates| rates.iter().all(|it| it.parse().is_ok_and(|it: f64| it > 10.0)));
    browser.until(&column("Watermark"), |times| times.iter().all(|it| it.starts_with("2020-06-1")));
    browser.until("#checkpoints .badge.COMPLETED", |completed| completed.len() > 1);

    cluster.switch("hang-0", true);
    browser.expect(".vertex .cell.backpressured", &["0", "1"]);
    browser.until(&column("Backpressure"), |shares| shares == ["100%", "100%", "0%", "0%"]);
    browser.expect("#checkpoints .badge.IN_PROGRESS", &["IN PROGRESS"]);
    browser.until("#checkpoints .remark", |remarks| {
        remarks.iter().any(|it| it.contains(&format!("waits for {HOSTILE}")))
    });
    cluster.switch("hang-0", false);

    fail_once(&cluster);
    browser.expect(&column("Attempt"), &["1"; 4]);
    browser.until(".events pre", |messages| {
        messages.len() == 1 && messages[0].contains(&format!("{HOSTILE} | uid"))
    });
    browser.expect(".events p", &["Restarted 4 of 4 tasks, in region 0"]);

    // One JobManager freezes and dies, and the next dies too. The last one still tells of it all.
    cluster.job_manager().signal(Signal::STOP);
    for _ in 0..2 {
        browser.expect("#away strong", &["The JobManager does not answer."]);
        browser.expect(STATE, &["UNKNOWN"]);
        cluster.job_manager().kill();
        cluster.start_job_manager();
        service.point_at(cluster.rest_address());
        cluster.until_checkpointing();
        browser.expect(STATE, &["RUNNING"]);
        browser.expect("#away", &[""]);
        browser.until(".events li:first-child p", |it| {
            it[0].ends_with("1 region adopted as running, 0 restarted")
        });
        browser
            .expect(".events code", &["epoch 3", "epoch 2", "TaskFailure"][3 - cluster.job_managers.len()..]);
        cluster.job_manager().kill();
    }

    assert_eq!(browser.texts("img[onerror], main img, script:not([src]), h1 b, pre b, td b"), [""; 0]);
    assert_eq!(browser.evaluate("document.title.startsWith('<img')"), true);
    let is_own = "performance.getEntriesByType('resource').every(it => it.name.startsWith(location.origin))";
    assert_eq!(browser.evaluate(is_own), true);
    let red_of = |property| {
        browser.evaluate(&format!("parseInt(getComputedStyle(document.body).{property}.slice(4))"))
    };
    for (scheme, ink, paper) in [("light", 0..64, 192..256), ("dark", 192..256, 0..64)] {
        browser.prefer_color_scheme(scheme);
        assert!(ink.contains(&red_of("color").as_u64().unwrap()), "{scheme}");
        assert!(paper.contains(&red_of("backgroundColor").as_u64().unwrap()), "{scheme}");
    }
    browser.assert_clean_console();
    cluster.start(0).finish();
}

#[test]
fn a_local_run_at_parallelism_200_fits_the_page_and_its_one_failure_is_easy_to_find() {
    let mut cluster = Cluster::new(Job::Faulty, 200);
    cluster.count = 10_000_000;
    cluster.set("execution.checkpointing.dir=").set("execution.checkpointing.interval=1h");
    cluster.set("heartbeat.interval=2s");
    cluster.set("restart-strategy.type=fixed-delay").set("restart-strategy.fixed-delay.delay=1h");
    let mut job = Process::spawn("job", cluster.command().arg("-Drest.port=0"));
    let browser = Browser::open(page_address(&job));
    let (regions, states) = (column(&browser, "Region"), column(&browser, "State"));
    browser.until(".vertex .region .cell.RUNNING", |cells| cells.len() == 200);
    browser.expect(".pipeline > p", &["regions 0–199 · a failure restarts one of them: at most 1 task"]);
    assert_eq!(browser.evaluate("document.getElementById('graph').offsetHeight < 400"), true);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);

    browser.click(".pager button:last-child");
    browser.expect(".pager span", &["26–50 of 200"]);
    browser.click("#tasks th:nth-child(2) button");
    browser.click("#tasks th:nth-child(2) button");
    browser.until(&regions, |regions| regions[..2] == ["R199", "R198"]);
    browser.click(".vertex .region:nth-child(78) .cell");
    browser.expect(&regions, &["R77"]);
    browser.expect("#tasks .task .muted", &["subtask 77"]);
    browser.click("#selection button");
    browser.expect("#selection button", &[]);

    cluster.switch("fail-once-137", true);
    browser.expect(".events p", &["Restarted 1 of 200 tasks, in region 137"]);
    browser.expect(STATE, &["RESTARTING"]);
    browser.click(".events .chip");
    browser.expect(&regions, &["R137"]);
    browser.until(&states, |states| states[0].starts_with("CREATED restarts in"));
    browser.click("#selection button");
    browser.type_in("#search", "created");
    browser.expect(&regions, &["R137"]);

    job.signal(Signal::INT);
    job.assert_exit(0, &["is SUSPENDED"]);
    browser.until("#away p", |notices| notices.len() == 1);
    browser.assert_clean_console();
}

#[test]
fn the_page_and_the_metrics_show_state_that_has_gone_to_disk() {
    let mut cluster = Cluster::new(Job::Keyed, 2);
    cluster.set("taskmanager.memory.managed.size=1kb").set("metrics.reporter.prom.port=0");
    cluster.start(2).until_checkpointing();
    let browser = Browser::open(cluster.rest_address());
    browser.until("#keyed-state td", |cells| match cells {
        [name, entries, _, disk, hits] => {
            name.starts_with("count")
                && entries != "0"
                && disk != "0 B"
                && hits.ends_with('%')
                && hits != "100%"
        }
        _ => false,
    });
    for series in ["entries", "bytes place=disk", "lookups_total outcome=miss"] {
        until_positive(
            &cluster.task_managers[0],
            &format!("riffle_taskmanager_state_{series} operator_name=count"),
        );
    }
    cluster.finish();
}

#[test]
fn the_page_shows_a_durable_edge_and_follows_a_rescale() {
    let mut cluster = two_vertices(2);
    cluster.set("riffle.exchange.durable=true").set("taskmanager.numberOfTaskSlots=3").start(1);
    fail_once(&cluster);
    let browser = Browser::open(cluster.rest_address());
    browser.expect(".label.stored", &["REBALANCEdurable"]);
    browser.expect(".events p", &["Restarted 1 of 4 tasks, in region 2"]);
    cluster.ask_for_parallelism(1).unwrap();
    browser.expect(&column(&browser, "State"), &["RUNNING"; 2]);
    browser.until(".events li", |events| events[0].contains("Rescaled from 2 to 1 slot"));
    browser.expect(".events p", &["Restarted 1 region of the job as it was before a rescale"]);
    browser.assert_clean_console();
    cluster.finish();
}
