//! What a failure says of its record, and what else helps to find a fault.

use std::time::Duration;

use super::harness::{Cluster, Transport, assert_mentions, sorted, try_build, wait_for};
use crate::connectors::{FileSource, SequenceSource};
use crate::{DataStream, Error, FailedRecord, OutputTag, Result, StreamEnv, WatermarkStrategy, Windows};

fn numbers(env: &StreamEnv, count: u64) -> DataStream<u64> {
    env.add_source(SequenceSource::new(0..count))
}

fn unless_unlucky(number: u64) -> Result<u64> {
    if number == 4321 { Err("unlucky".into()) } else { Ok(number) }
}

fn trace_of(shows_record: bool, job: impl FnOnce(&StreamEnv)) -> Vec<String> {
    let mut cluster = Cluster::new(Transport::Moved);
    cluster.settings.shows_failed_record = shows_record;
    cluster.start(|env, _| job(env)).await_failure().trace
}

#[test]
fn an_error_and_a_panic_name_the_uid_and_the_key_and_only_on_request_the_record() {
    let failing = |env: &StreamEnv| {
        let keyed = numbers(env, 9000).key_by(|it| (format!("user-{}", it % 100), it % 2));
        keyed.map_with_state(|_: &mut Option<u8>, it| unless_unlucky(it).unwrap()).uid("rate");
    };
    assert_eq!(trace_of(false, failing), ["uid `rate`", r#"key ["user-21",1]"#]);
    assert_eq!(trace_of(true, failing), ["uid `rate`", r#"key ["user-21",1]"#, "record 4321"]);
}

#[test]
fn the_operator_that_fails_is_blamed_and_not_those_before_it_in_its_chain() {
    let trace = trace_of(true, |env| {
        let keyed = numbers(env, 9000).key_by(|it| it % 100);
        let passed = keyed.map_with_state(|_: &mut Option<u8>, it| it + 1).uid("next");
        passed.flat_map(|it| [0, it]).filter(|it| *it > 0).try_map(unless_unlucky).uid("check");
    });
    assert_eq!(trace, ["uid `check`", "record 4321"]);
}

#[test]
fn a_window_that_fails_as_it_fires_names_its_key() {
    let trace = trace_of(true, |env| {
        let times =
            WatermarkStrategy::for_monotonous_timestamps().with_timestamp_assigner(|it: &u64| *it as i64);
        let keyed = numbers(env, 9000).assign_timestamps_and_watermarks(times).key_by(|it| it % 100);
        let windows = keyed.window(Windows::tumbling(Duration::from_secs(1)));
        windows.process(|_, ctx| ctx.collect(unless_unlucky(ctx.key() + 4300)?)).uid("window");
    });
    assert_eq!(trace, ["uid `window`", "key 21"]);
}

#[test]
fn a_file_source_names_the_lines_that_hold_the_record() {
    let mut cluster = Cluster::new(Transport::Moved);
    let file = cluster.path("numbers.jsonl");
    std::fs::write(&file, String::from_iter((1..9000).map(|line| format!("{line}\r\n")))).unwrap();
    let source = FileSource::<u64>::json_lines(&file);
    let trace =
        cluster.start(|env, _| drop(env.add_source(source).try_map(unless_unlucky))).await_failure().trace;
    let (place, lines) = trace[1].split_once(", lines ").unwrap();
    assert_mentions(place, &["source at ", "numbers.jsonl"]);
    let (first, last) = lines.split_once(" to ").unwrap();
    let lines = first.parse().unwrap()..=last.parse::<usize>().unwrap();
    assert!(lines.contains(&4321) && lines.count() <= 1024, "{trace:?}");
}

#[test]
fn failures_go_to_a_side_output_unless_they_are_fatal() {
    const FAILED: OutputTag<FailedRecord<u64>> = OutputTag::new("failed");
    let even =
        |it: u64| if it.is_multiple_of(2) { Ok(it) } else { Err(Error::msg("odd").context("no half")) };
    let mut cluster = Cluster::new(Transport::Moved);
    let output = cluster.run(|env, cluster| {
        let fallible = || numbers(env, 3).side_output_failures(&FAILED);
        let streams = [
            fallible().try_map(even),
            fallible().try_filter(move |it| Ok(even(*it)? > 0)),
            fallible().try_flat_map(move |it| Ok([even(it)? + 10; 2])),
        ];
        for stream in streams {
            let failures = stream.side_output(&FAILED).map(|it| format!("{}: {}", it.record, it.error));
            stream.map(|it| it.to_string()).union(&failures).sink_to(cluster.sink());
        }
    });
    let failure = "1: no half: odd";
    assert_eq!(sorted(output), sorted(["0", "2", "2", "10", "10", "12", "12", failure, failure, failure]));

    let fatal = |_| -> Result<u64> { Err(Error::msg("no licence").fatal()) };
    let trace = trace_of(true, |env| drop(numbers(env, 3).side_output_failures(&FAILED).try_map(fatal)));
    assert_eq!(trace[1], "record 0");
}

#[test]
fn an_event_far_ahead_of_the_clock_or_of_later_ones_is_a_warning_and_a_gap_is_none() {
    const DAY: i64 = 86_400_000;
    let warnings_of = |time: fn(&u64) -> i64| {
        let mut cluster = Cluster::new(Transport::Moved);
        let tasks = cluster.start(|env, _| {
            let times = WatermarkStrategy::for_monotonous_timestamps().with_timestamp_assigner(time);
            env.from_source(SequenceSource::new(0..20_000), times).uid("clicks");
        });
        cluster.finish(&tasks);
        format!("{:?}", tasks.get(0, 0).handle.warnings())
    };
    let in_2299 = warnings_of(|it| if *it == 5000 { 120_500 * DAY } else { *it as i64 });
    assert_mentions(&in_2299, &["clicks", "an event of 2299-", "numbers up to", "far ahead of the clock"]);
    let in_1971 = warnings_of(|it| if *it == 5000 { 400 * DAY } else { *it as i64 });
    assert_mentions(&in_1971, &["an event of 1971-", "far ahead of those after it"]);
    assert!(!warnings_of(|it| *it as i64 + if *it >= 5000 { 400 * DAY } else { 0 }).contains("event"));
}

#[test]
fn a_task_reports_its_largest_state_first() {
    let mut cluster = Cluster::new(Transport::Moved);
    let tasks = cluster.start(|env, _| {
        let keyed = numbers(env, u64::MAX).key_by(|it| it % 100);
        keyed
            .map_with_state(|page: &mut Option<String>, _| page.insert("x".repeat(10_000)).len())
            .uid("pages");
    });
    let largest = wait_for("a megabyte of state", || {
        tasks.get(1, 0).handle.diagnosis().states.into_iter().next().filter(|it| it.bytes > 500_000)
    });
    assert_eq!((largest.uid.as_str(), largest.state.as_deref()), ("pages", Some("value")));
    tasks.cancel();
}

#[test]
fn a_uid_is_the_default_name_but_no_label() {
    let cluster = Cluster::new(Transport::Moved);
    let job = |env: &StreamEnv| {
        let named = numbers(env, 1).uid("clicks").map(|it| it).uid("parse").name("Parse clicks");
        named.sink_to(cluster.sink()).uid("archive");
    };
    let graph = try_build(&cluster.settings, job).unwrap();
    let vertex = &graph.plan().vertices[0];
    assert_eq!(vertex.name, "Source: clicks -> Parse clicks -> archive: Writer");
    assert_eq!(vertex.label, "Source: Sequence -> Parse clicks -> File Sink: Writer");
}
