//! The web page can be read and steered, whatever the job and the screen.

use riffle_e2e::Browser;
use riffle_protocol::api::HOT_KEYS_PATH;

use super::{STATE, column, fail_once, page_address};
use crate::harness::{Cluster, Job, Process, TOKEN, eventually};

const PHONE: (u32, u32) = (390, 800);
/// In WebDriver's code.
const ENTER: &str = "\u{e007}";

/// Waits until a condition in JavaScript holds. `all` lists the elements that match, and `box` measures one.
#[track_caller]
fn expect_that(browser: &Browser, condition: &str) {
    let helpers = "(it) => [...document.querySelectorAll(it)], (it) => it.getBoundingClientRect()";
    let script = format!("((all, box) => {condition})({helpers})");
    eventually(condition, || (browser.evaluate(&script) == true).then_some(()));
}

/// The lowest of all badges, as WCAG defines it. A canvas lays their colours over their backgrounds.
const CONTRAST: &str = "Math.min(...all('.badge').map((badge) => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
    const paint = (color) => {
        canvas.fillStyle = color;
        canvas.fillRect(0, 0, 1, 1);
        const linear = (it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((it) => linear(it / 255));
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    paint(getComputedStyle(badge.closest('section, header')).backgroundColor);
    const [paper, ink] = ['backgroundColor', 'color'].map((it) => paint(getComputedStyle(badge)[it]));
    return Math.max(paper / ink, ink / paper);
}))";

#[test]
fn long_names_crossing_edges_and_a_long_error_can_be_read_on_a_laptop_and_a_phone() {
    let mut cluster = Cluster::new(Job::Faulty, 2);
    ["long-chain", "crossing"].iter().for_each(|shape| cluster.switch(shape, true));
    cluster
        .set("jobmanager.execution.failover-strategy=full")
        .set("taskmanager.numberOfTaskSlots=2")
        .start(1);
    fail_once(&cluster);
    std::fs::write(cluster.path("message"), "a long error ".repeat(200)).unwrap();
    cluster.switch("fail-once-1", true);
    let browser = Browser::open(cluster.rest_address());
    browser.expect_words(".events pre", &["a long error"]);
    browser.expect_words(".pipeline > p", &["a failure restarts all regions of the job: 10 tasks"]);
    browser.expect_words("#labels", &["FORWARD", "HASH"]);

    for (width, height) in [(1280, 720), PHONE] {
        browser.resize(width, height);
        for side in ["north", "south"] {
            browser.until(".name span", |names| names.iter().filter(|it| it.contains(side)).count() == 10);
        }
        let is_whole =
            "it.scrollWidth <= it.clientWidth && box(it).bottom <= box(it.closest('.vertex')).bottom";
        expect_that(&browser, &format!("all('.name span').every((it) => box(it).height > 10 && {is_whole})"));
        let is_apart =
            "a === b || a.right <= b.left || b.right <= a.left || a.bottom <= b.top || b.bottom <= a.top";
        expect_that(
            &browser,
            &format!("all('.label, .vertex').map(box).every((a, _, them) => them.every((b) => {is_apart}))"),
        );
        expect_that(&browser, "document.documentElement.scrollWidth <= innerWidth");
    }
    expect_that(
        &browser,
        "box(all('#checkpoints tbody tr')[0]).bottom <= box(all('#checkpoints .scroll')[0]).bottom",
    );
    browser.evaluate("document.querySelector('#tasks .scroll').scrollBy(400, 0)");
    expect_that(
        &browser,
        "all('#tasks .scroll')[0].scrollLeft > 100 && box(all('#tasks .task')[0]).left >= 0",
    );

    let is_in_view = "all('.vertex').every((it) => box(it).right <= innerWidth)";
    expect_that(&browser, &format!("!{is_in_view}"));
    browser.click("#zoom button:last-child");
    expect_that(&browser, is_in_view);

    for scheme in ["light", "dark"] {
        browser.prefer_color_scheme(scheme);
        expect_that(&browser, &format!("all('.badge.RUNNING').length > 0 && {CONTRAST} >= 4.5"));
    }
    browser.click(".axis .mark.bad");
    expect_that(&browser, "document.activeElement.textContent.includes('onerror')");
    browser.assert_clean_console();
    cluster.finish();
}

#[test]
fn the_graph_leads_to_the_busy_task_and_choices_and_focus_stay() {
    let mut cluster = Cluster::new(Job::Faulty, 64);
    (cluster.count, cluster.rate) = (10_000_000, Some(640));
    cluster.set("execution.checkpointing.dir=").set("execution.checkpointing.interval=1h");
    cluster.set("restart-strategy.type=fixed-delay").set("restart-strategy.fixed-delay.delay=1h");
    let job = Process::spawn("job", cluster.command().arg("-Drest.port=0"));
    let browser = Browser::open(page_address(&job));
    let regions = column(&browser, "Region");
    browser.expect(STATE, &["RUNNING"]);
    cluster.switch("hang-41", true);
    browser.expect_words("#bottleneck", &["subtask 41, 100% busy"]);
    expect_that(
        &browser,
        "all('.vertex .cell').map((it) => it.style.getPropertyValue('--busy')).indexOf('100%') === 41",
    );
    browser.click("#bottleneck button");
    browser.expect(&regions, &["R41"]);
    browser.click(".vertex .name");
    browser.expect(".pager span", &["1–25 of 64"]);
    expect_that(&browser, "document.activeElement.id === 'task-list'");

    (0..2).for_each(|_| browser.type_in("#tasks th:nth-child(2) button", ENTER));
    browser.type_in("#search", "subtask 6");
    let chosen = ["R63", "R62", "R61", "R60", "R56", "R46", "R36", "R26", "R16", "R6"];
    browser.expect(&regions, &chosen);
    browser.press("refresh");
    browser.expect(&regions, &chosen);
    assert_eq!(browser.evaluate("document.getElementById('search').value"), "subtask 6");
    browser.press("back");
    browser.until(&regions, |regions| regions.len() == 25 && regions[0] == "R63");
    assert_eq!(browser.evaluate("document.getElementById('search').value"), "");

    // A failure takes its task to the top of the table, with the focus.
    browser.press("back");
    browser.press("back");
    browser.evaluate("document.querySelector('#tasks tr:nth-child(7) .chip').focus()");
    cluster.switch("fail-once-6", true);
    browser.until(&regions, |regions| regions[0] == "R6");
    assert_eq!(browser.evaluate("document.activeElement.textContent"), "R6");
    browser.assert_clean_console();
}

#[test]
fn hot_keys_are_shown_only_for_the_token() {
    let mut cluster = Cluster::new(Job::Faulty, 1);
    cluster.switch("skewed", true);
    cluster.set("metrics.reporter.prom.port=0").start(1).until_checkpointing();
    let ask = |has_token| cluster.request(&format!("GET {HOT_KEYS_PATH}"), has_token, "");
    eventually("the key is hot", || ask(true).filter(|(_, reply)| reply.contains("crawler")));
    assert_eq!(eventually("it answers", || ask(false)).0, 401);
    for open in ["/web/job.json", "/riffle/v1/status"] {
        assert!(
            !eventually("it answers", || cluster.request(&format!("GET {open}"), false, ""))
                .1
                .contains("crawler")
        );
    }

    let browser = Browser::open(cluster.rest_address());
    browser.expect(STATE, &["RUNNING"]);
    browser.click("#ask-keys");
    browser.expect("#keys", &["That is not the job's token."]);
    browser.type_in("#token", &format!("{TOKEN}{ENTER}"));
    browser.expect("#keys td:first-child", &["visits"]);
    let share =
        browser.texts("#keys td div")[0].strip_prefix("\"crawler\" ").unwrap().trim_end_matches('%').parse();
    assert!((35..=65).contains(&share.unwrap()));
    cluster.finish();
}
