//! `kafka` and `upsert-kafka`, on a real broker.

use std::path::Path;

use super::{run, select};
use crate::harness::{Process, eventually, own_address, shared_kafka, sql};
use crate::jobs::run::sorted;

/// Makes a topic of this test's own, and gives its name and the options of a table on it.
pub fn topic(partitions: i32) -> (String, String) {
    let (kafka, name) = (shared_kafka(), format!("sql-{}", own_address()));
    let kafka = kafka.read().unwrap();
    kafka.create_topic(&name, partitions).unwrap();
    let options = format!("'topic' = '{name}', 'properties.bootstrap.servers' = '{}'", kafka.servers());
    (name, options)
}

fn produce(topic: &str, messages: &[(i32, &str, &str)]) {
    let messages =
        messages.iter().map(|(partition, key, value)| (*partition, (*key).into(), (*value).into()));
    shared_kafka().read().unwrap().produce(topic, messages).unwrap();
}

fn values(topic: &str) -> Vec<String> {
    shared_kafka().read().unwrap().read_committed(topic).unwrap()
}

pub const BOUNDED: &str = "'scan.bounded.mode' = 'latest-offset'";
pub const FROM_START: &str = "'connector' = 'kafka', 'scan.startup.mode' = 'earliest-offset'";

#[test]
fn keys_headers_and_timestamps_are_written_and_read() {
    let ((name, options), here) = (topic(1), Path::new("."));
    let table = format!(
        "CREATE TABLE t (
            k_id INT, price DECIMAL(5, 2), at_time TIMESTAMP_LTZ(3) METADATA FROM 'timestamp', headers MAP<STRING, BYTES> METADATA,
            `offset` BIGINT METADATA VIRTUAL
        ) WITH ({FROM_START}, {BOUNDED}, {options}, 'key.format' = 'csv', 'key.fields' = 'k_id', 'key.fields-prefix' = 'k_',
            'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY');"
    );
    let insert = "INSERT INTO t SELECT n, n * 1.25, TO_TIMESTAMP_LTZ(n, 0), MAP['from', X'0102'] FROM (VALUES 1, 2) AS v (n)";
    run(here, &format!("{table}{insert}"), &[]).success();
    assert_eq!(values(&name), [r#"{"price":1.25}"#, r#"{"price":2.5}"#]);
    assert_eq!(
        select(here, &table, "SELECT * FROM t"),
        [
            "+I[1, 1.25, 1970-01-01T00:00:01Z, {from=[1, 2]}, 0]",
            "+I[2, 2.50, 1970-01-01T00:00:02Z, {from=[1, 2]}, 1]"
        ]
    );
}

#[test]
fn changes_from_debezium_go_through_an_aggregate_into_upserts() {
    let ((changes, of_changes), (_, of_totals), here) = (topic(2), topic(1), Path::new("."));
    produce(
        &changes,
        &[
            (0, "1", r#"{"op": "c", "before": null, "after": {"id": 1, "city": "Oslo", "credit": 10}}"#),
            (1, "2", r#"{"op": "c", "before": null, "after": {"id": 2, "city": "Rome", "credit": 5}}"#),
            (1, "3", r#"{"op": "r", "before": null, "after": {"id": 3, "city": "Oslo", "credit": 1}}"#),
            (
                0,
                "1",
                r#"{"op": "u", "before": {"id": 1, "city": "Oslo", "credit": 10}, "after": {"id": 1, "city": "Bern", "credit": 7}}"#,
            ),
            (1, "2", r#"{"op": "d", "before": {"id": 2, "city": "Rome", "credit": 5}, "after": null}"#),
        ],
    );
    let totals = format!(
        "CREATE TABLE totals (city STRING PRIMARY KEY NOT ENFORCED, credit INT)
        WITH ('connector' = 'upsert-kafka', {BOUNDED}, {of_totals}, 'key.format' = 'raw', 'value.format' = 'json');"
    );
    let script = format!(
        "{totals} CREATE TABLE customers (id INT, city STRING, credit INT) WITH ({FROM_START}, {BOUNDED}, {of_changes}, 'format' = 'debezium-json');
        INSERT INTO totals SELECT city, SUM(credit) FROM customers GROUP BY city"
    );
    run(here, &script, &["-Dparallelism.default=2"]).success();
    let summary = format!("{totals} SELECT COUNT(*), MIN(city), MAX(city), SUM(credit) FROM totals");
    let shown = run(here, &summary, &[]).success().stdout;
    assert_eq!(shown.lines().last().unwrap().replace(' ', ""), "|+U|2|Bern|Oslo|8|", "{shown}");
}

#[test]
fn a_bad_message_fails_with_its_offset_or_is_counted() {
    let ((name, options), here) = (topic(1), Path::new("."));
    produce(&name, &[(0, "", "1"), (0, "", "one,two"), (0, "", "3")]);
    let script = |ignores| {
        format!(
            "CREATE TABLE t (n INT) WITH ({FROM_START}, {BOUNDED}, {options}, 'format' = 'csv', 'csv.ignore-parse-errors' = '{ignores}');
            CREATE TABLE shown WITH ('connector' = 'print') AS SELECT n FROM t WHERE n IS NOT NULL"
        )
    };
    run(here, &script(false), &["-Drestart-strategy.type=none"]).assert_fails_with(&[
        "offset 1",
        &name,
        "ignore-parse-errors",
    ]);
    let skipped = run(here, &script(true), &[]).success();
    assert_eq!(skipped.stdout, "+I[1]\n+I[3]\n");
    assert!(skipped.log.contains("numRecordsInErrors 1"), "{}", skipped.log);
}

#[test]
fn windows_from_kafka_to_kafka_are_exact_after_a_kill() {
    const SECONDS: u64 = 40;
    let ((clicks, of_clicks), (views, of_views), folder) = (topic(2), topic(1), tempfile::tempdir().unwrap());
    let script = format!(
        "CREATE TABLE clicks (page INT, millis BIGINT, ts AS TO_TIMESTAMP_LTZ(millis, 3), WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
        WITH ({FROM_START}, {of_clicks}, 'format' = 'json');
        CREATE TABLE views WITH ('connector' = 'kafka', {of_views}, 'format' = 'csv', 'sink.delivery-guarantee' = 'exactly-once',
            'sink.transactional-id-prefix' = '{views}') AS
        SELECT EXTRACT(SECOND FROM window_start) AS since, page, COUNT(*) AS views
        FROM TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' SECOND) GROUP BY window_start, window_end, page"
    );
    let start = |parallelism: u32| {
        let settings = [
            "execution.checkpointing.dir=state",
            "execution.checkpointing.interval=200ms",
            "riffle.job-id=views",
        ];
        let mut command = sql();
        command.current_dir(folder.path()).args([
            "-e",
            &script,
            &format!("-Dparallelism.default={parallelism}"),
        ]);
        Process::spawn("views", command.args(settings.map(|it| format!("-D{it}"))))
    };
    let kafka = shared_kafka();
    let feed = |seconds: std::ops::Range<u64>| {
        let click = |it: u64| {
            ((it % 2) as i32, String::new(), format!(r#"{{"page": {}, "millis": {}}}"#, it % 5, it * 10))
        };
        kafka.read().unwrap().produce(&clicks, (seconds.start * 100..seconds.end * 100).map(click)).unwrap();
    };
    let await_offset = |offset| {
        eventually("output is committed", || {
            (kafka.read().unwrap().stable_offset(&views) >= Some(offset)).then_some(())
        })
    };
    let mut job = start(2);
    feed(0..10);
    await_offset(20);
    feed(10..20);
    job.kill();
    let _job = start(3);
    feed(20..SECONDS + 2);
    let expected = sorted((0..SECONDS * 5).map(|it| format!("{},{},20", it / 5, it % 5)));
    await_offset(expected.len() as i64);
    let rows = eventually("all output is committed", || {
        Some(values(&views)).filter(|it| it.len() >= expected.len())
    });
    assert_eq!(sorted(rows), expected);
}
