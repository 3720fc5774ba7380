//! Flink has no windows of a calendar in its DataStream API, and none of months at all. So those are compared with queries
//! that the corpus has from Flink.

use riffle::testing::{Input, Output, TestJob};
use riffle::{Calendar, Windows};

use super::harness::{Query, corpus, with_tables};

const ZONE: &str = "Europe/Berlin";
const BY_MONTH: &str = "SELECT SUM(n) FROM readings GROUP BY DATE_FORMAT(ts, 'yyyy-MM')";

fn rows(query: &str) -> Vec<String> {
    Query::new(with_tables(query)).set("table.local-time-zone", ZONE).run().unwrap().rows()
}

fn tumbling(intervals: &str) -> String {
    format!(
        "SELECT SUM(n) FROM TUMBLE(TABLE readings, DESCRIPTOR(ts), {intervals}) GROUP BY window_start, window_end"
    )
}

#[test]
fn the_windows_of_a_calendar_in_rust_are_those_of_sql() {
    const READINGS: Input<i64> = Input::new("readings");
    const SUMS: Output<String> = Output::new("sums");
    let readings = std::fs::read_to_string(corpus().join("data/readings.csv")).unwrap();
    let readings = readings
        .lines()
        .filter_map(|it| it.split_once(','))
        .map(|(n, time)| (n.parse().unwrap(), time.parse().unwrap()));
    for (calendar, query) in [
        (Calendar::days(ZONE), tumbling("INTERVAL '1' DAY")),
        (Calendar::weeks(ZONE), tumbling("INTERVAL '7' DAY, INTERVAL '4' DAY")),
        (Calendar::months(ZONE), BY_MONTH.into()),
    ] {
        let mut job = TestJob::start(|env| {
            let sums =
                env.input(READINGS).window_all(Windows::calendar(calendar?)).reduce(|sum, n| *sum += n);
            env.output(SUMS, &sums.map(|sum| format!("[{sum}]")));
            Ok(())
        })
        .unwrap();
        job.send_at(READINGS, readings.clone()).unwrap();
        job.finish().unwrap();
        let mut sums = job.take(SUMS).unwrap();
        sums.sort();
        assert_eq!(sums, rows(&query), "{query}");
    }
}

#[test]
fn months_tumble_and_cumulate() {
    assert_eq!(rows(&tumbling("INTERVAL '1' MONTH")), rows(BY_MONTH));
    let bounds = |windows: &str| {
        rows(&format!(
            "SELECT CAST(window_start AS DATE), CAST(window_end AS DATE), SUM(n) FROM {windows} GROUP BY window_start, window_end"
        ))
    };
    assert_eq!(
        bounds("TUMBLE(TABLE readings, DESCRIPTOR(ts), INTERVAL '3' MONTH)"),
        ["[2026-01-01, 2026-04-01, 28]", "[2026-10-01, 2027-01-01, 108]"]
    );
    let so_far = bounds("CUMULATE(TABLE readings, DESCRIPTOR(ts), INTERVAL '1' DAY, INTERVAL '1' MONTH)");
    let march =
        ["03-29, 1", "03-30, 21", "03-31, 28", "04-01, 28"].map(|it| format!("[2026-03-01, 2026-{it}]"));
    assert_eq!((&so_far[..4], so_far.len()), (&march[..], 4 + 7));
}
