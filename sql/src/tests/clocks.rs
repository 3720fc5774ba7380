//! Processing time and times to live, of which no recording can be made. The test sets the clock.

use super::harness::{Query, Recording, SPILLING, Stepped, with_tables};

const SECOND: i64 = 1000;

struct Clocked {
    query: Query,
    job: Stepped,
    recordings: Vec<Recording>,
}

impl Clocked {
    fn new(script: &str) -> Self {
        let query = Query::new(with_tables(script)).set(SPILLING.0, SPILLING.1);
        Self { job: query.start(None).unwrap(), recordings: query.record().unwrap().1, query }
    }

    /// Restores at another parallelism, sets the clock, sends these rows of each table, and gives the changes.
    fn at(&mut self, time: i64, rows: std::ops::Range<usize>) -> Vec<String> {
        let (snapshot, parallelism) = (self.job.job.snapshot().unwrap(), 2 + rows.start as u32 % 2);
        self.job = self.query.clone().at(parallelism).start(Some(&snapshot)).unwrap();
        self.job.job.set_processing_time(time).unwrap();
        self.job.send(&self.recordings, |_| rows.clone()).unwrap();
        self.job.take().unwrap().rows()
    }
}

#[test]
fn windows_close_by_the_clock() {
    let seconds = "EXTRACT(SECOND FROM window_start), EXTRACT(SECOND FROM window_end), SUM(id)";
    for (windows, at_12, at_50) in [
        (
            "TUMBLE(TABLE orders, DESCRIPTOR(pt), INTERVAL '10' SECOND)",
            &["[0, 10, 6]"][..],
            &["[10, 20, 4]"][..],
        ),
        (
            "HOP(TABLE orders, DESCRIPTOR(pt), INTERVAL '10' SECOND, INTERVAL '20' SECOND)",
            &["[50, 10, 6]"],
            &["[0, 20, 10]", "[10, 30, 4]"],
        ),
        (
            "CUMULATE(TABLE orders, DESCRIPTOR(pt), INTERVAL '10' SECOND, INTERVAL '20' SECOND)",
            &["[0, 10, 6]"],
            &["[0, 20, 10]"],
        ),
        ("SESSION(TABLE orders, DESCRIPTOR(pt), INTERVAL '5' SECOND)", &[], &["[1, 6, 3]", "[9, 17, 7]"]),
    ] {
        let mut job =
            Clocked::new(&format!("SELECT {seconds} FROM {windows} GROUP BY window_start, window_end"));
        let early = [job.at(61 * SECOND, 0..2), job.at(69 * SECOND, 2..3)].concat();
        assert_eq!(job.at(72 * SECOND, 3..4), at_12, "{windows}");
        assert_eq!(early.is_empty(), !windows.starts_with("SESSION"), "{windows}");
        assert_eq!([early, job.at(110 * SECOND, 0..0)].concat(), at_50, "{windows}");
    }
}

#[test]
fn the_old_form_of_a_window_closes_by_the_clock() {
    let mut job = Clocked::new("SELECT COUNT(*) FROM orders GROUP BY TUMBLE(pt, INTERVAL '10' SECOND)");
    assert!([job.at(SECOND, 0..2), job.at(10 * SECOND - 1, 2..3)].concat().is_empty());
    assert_eq!(job.at(10 * SECOND, 3..4), ["[3]"]);
}

#[test]
fn a_range_holds_the_rows_of_its_time() {
    let mut job =
        Clocked::new("SELECT SUM(id) OVER (ORDER BY pt RANGE INTERVAL '5' SECOND PRECEDING) FROM orders");
    let sums =
        [(1, 0), (4, 1), (7, 2), (60, 3)].map(|(time, row)| job.at(time * SECOND, row..row + 1).concat());
    assert_eq!(sums, ["[1]", "[3]", "[5]", "[4]"]);
}

#[test]
fn an_interval_join_matches_rows_that_come_close_together() {
    let mut job = Clocked::new(
        "SELECT a.id, b.id FROM orders a LEFT JOIN orders b ON a.id = b.id - 1 AND b.pt BETWEEN a.pt AND a.pt + INTERVAL '5' SECOND",
    );
    assert!(job.at(SECOND, 0..1).is_empty());
    assert_eq!(job.at(4 * SECOND, 1..2), ["[1, 2]"]);
    assert_eq!(job.at(20 * SECOND, 2..3), ["[2, null]"]);
}

#[test]
fn state_that_has_outlived_its_time_is_forgotten() {
    const TTL: &str = "SET 'table.exec.state.ttl' = '10 s';";
    let mut counts = Clocked::new(&format!("{TTL} SELECT COUNT(*), COUNT(DISTINCT id > 0) FROM orders"));
    assert_eq!(counts.at(SECOND, 0..2), ["[2, 1]"]);
    assert_eq!(counts.at(9 * SECOND, 2..3), ["-[2, 1]", "[3, 1]"]);
    assert_eq!(counts.at(30 * SECOND, 3..4), ["[1, 1]"]);

    let mut pairs =
        Clocked::new(&format!("{TTL} SELECT a.id, b.id FROM orders a JOIN orders b ON a.id = b.id - 1"));
    assert!(pairs.at(SECOND, 0..1).is_empty());
    assert_eq!(pairs.at(9 * SECOND, 1..2), ["[1, 2]"]);
    assert!(pairs.at(30 * SECOND, 2..3).is_empty());

    let first = "SELECT id FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY pt) AS n FROM orders) WHERE n = 1";
    let mut firsts = Clocked::new(&format!("{TTL} {first}"));
    assert_eq!(
        [firsts.at(SECOND, 0..2), firsts.at(9 * SECOND, 2..3), firsts.at(30 * SECOND, 3..5)].concat(),
        ["[1]", "[4]"]
    );
}

#[test]
fn a_mini_batch_holds_changes_back_for_its_latency() {
    let mut job = Clocked::new(
        "SET 'table.exec.mini-batch.enabled' = 'true'; SET 'table.exec.mini-batch.allow-latency' = '5 s'; SELECT COUNT(*) FROM orders",
    );
    assert!(job.at(SECOND, 0..3).is_empty());
    assert_eq!(job.at(6 * SECOND, 3..5), ["[3]"]);
    assert_eq!(job.at(11 * SECOND, 0..0), ["-[3]", "[5]"]);
}

#[test]
fn a_window_fires_early_by_the_clock() {
    let mut job = Clocked::new(
        "SET 'table.exec.emit.early-fire.enabled' = 'true'; SET 'table.exec.emit.early-fire.delay' = '5 s';
        SELECT COUNT(*) FROM orders GROUP BY TUMBLE(ts, INTERVAL '1' DAY)",
    );
    assert!(job.at(SECOND, 0..3).is_empty());
    assert_eq!(job.at(6 * SECOND, 3..5), ["[3]"]);
    assert_eq!(job.at(11 * SECOND, 0..0), ["-[3]", "[5]"]);
    assert!(job.at(60 * SECOND, 0..0).is_empty());
}
