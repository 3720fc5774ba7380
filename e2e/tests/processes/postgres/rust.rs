//! The source, the sink and lookups in Rust.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use riffle::connectors::postgres::{Postgres, PostgresLookup, PostgresSink, PostgresSource};
use riffle::testing::{Input, TestEnv, TestJob};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::harness::{PostgresServer, eventually};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Order {
    order_id: uuid::Uuid,
    price: Decimal,
    weight: f32,
    placed: chrono::DateTime<chrono::Utc>,
    due: jiff::civil::Date,
    millis: i64,
    state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    photo: Vec<u8>,
    days: Vec<chrono::NaiveDate>,
    extras: BTreeMap<String, Extra>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    New,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Extra {
    Wrap { colour: String },
    Card,
}

#[test]
fn records_as_people_declare_them_are_upserted_deleted_and_looked_up() {
    const ORDERS: Input<Order> = Input::new("orders");
    let mut server = PostgresServer::start(
        "CREATE TYPE state AS ENUM ('New', 'Cancelled');
        CREATE TABLE orders (orderId uuid PRIMARY KEY, price numeric, weight numeric, placed timestamptz, due date, millis timestamp,
            state state, note text DEFAULT 'unsaid', photo bytea, days date[], extras jsonb, serial serial)",
    );
    let database = Postgres::new(&server.url()).unwrap();
    let order = |id, note: Option<&str>, state| Order {
        order_id: uuid::Uuid::from_u128(id),
        price: "12345678901234567890.12345".parse().unwrap(),
        weight: 0.1,
        placed: "2026-03-29T00:59:59.999999Z".parse().unwrap(),
        due: jiff::civil::Date::MAX,
        millis: -1,
        state,
        note: note.map(str::to_owned),
        photo: vec![0xab; 1 << 20],
        days: vec!["2026-02-28".parse().unwrap()],
        extras: [("a".into(), Extra::Wrap { colour: "red".into() }), ("b".into(), Extra::Card)].into(),
    };
    let start = || {
        let sink = PostgresSink::new(&database, "orders")
            .key(["orderId"])
            .deleting_if(|it: &Order| it.state == State::Cancelled);
        TestJob::start(|env| {
            env.input(ORDERS).sink_to(sink);
            Ok(())
        })
        .unwrap()
    };
    for orders in [
        [order(1, Some("first"), State::New), order(2, None, State::New), order(3, None, State::Cancelled)],
        [order(1, None, State::New), order(2, None, State::Cancelled), order(1, None, State::New)],
    ] {
        let mut job = start();
        job.send(ORDERS, orders).unwrap();
        job.finish().unwrap();
    }
    assert_eq!(
        server.sql("SELECT right(orderid::text, 1), weight, millis, note IS NULL, extras FROM orders"),
        [r#"1,0.1,1969-12-31 23:59:59.999,t,{"a": {"Wrap": {"colour": "red"}}, "b": "Card"}"#]
    );

    let columns =
        ["orderId", "price", "weight", "placed", "due", "millis", "state", "note", "photo", "days", "extras"];
    let plain =
        PostgresLookup::<Order>::new(&database.max_retries(60), "orders", ["orderid"]).columns(columns);
    let (cached, runtime) =
        (plain.clone().cache(1000, Duration::MAX), tokio::runtime::Runtime::new().unwrap());
    let get = |lookup: &PostgresLookup<Order>, id| {
        runtime.block_on(lookup.get(&uuid::Uuid::from_u128(id))).unwrap()
    };
    assert!((get(&cached, 1), get(&cached, 2)) == (vec![order(1, None, State::New)], vec![]));
    server.crash();
    assert_eq!((get(&cached, 1).len(), get(&cached, 2).len()), (1, 0));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| get(&plain, 1));
        server.revive();
        assert_eq!(waiting.join().unwrap().len(), 1);
    });
}

#[test]
fn a_scan_goes_on_after_its_last_row_with_or_without_a_key() {
    const ROWS: usize = 6000;
    let server = PostgresServer::start(&format!(
        "CREATE TABLE keyed AS SELECT n % 7 AS n, timestamptz '2026-01-01' + n * interval '1 hour' AS at FROM generate_series(1, {ROWS}) AS n;
        ALTER TABLE keyed ADD PRIMARY KEY (n, at);
        CREATE VIEW repeating AS SELECT n, NULLIF(date_trunc('year', at, 'UTC'), at) AS at FROM keyed;
        CREATE TABLE copy (LIKE repeating)"
    ));
    let database = Postgres::new(&server.url()).unwrap();
    for table in ["keyed", "repeating"] {
        let (read, free) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(1000)));
        let copy = |parallelism| {
            let (database, read, free) = (&database, read.clone(), free.clone());
            move |env: &TestEnv| {
                let source = PostgresSource::<(i32, Option<String>)>::new(database, table).split_by("at", 3);
                let rows = env.set_parallelism(parallelism).add_source(source).uid("scan").map(move |row| {
                    // So that the scan cannot end under the test.
                    let is_free = read.fetch_add(1, Ordering::Relaxed) < free.load(Ordering::Relaxed);
                    std::thread::sleep(Duration::from_millis(if is_free { 0 } else { 5 }));
                    row
                });
                rows.sink_to(PostgresSink::new(database, "copy").columns(["n", "at"])).uid("copy");
                Ok(())
            }
        };
        let mut job = TestJob::start(copy(1)).unwrap();
        eventually("rows are read", || (read.load(Ordering::Relaxed) > 700).then_some(()));
        let snapshot = job.snapshot().unwrap();
        drop(job);
        let before = read.swap(0, Ordering::Relaxed);
        free.store(usize::MAX, Ordering::Relaxed);
        TestJob::restore(&snapshot, copy(2)).unwrap().finish().unwrap();
        assert!(read.load(Ordering::Relaxed) < ROWS - 700 && read.load(Ordering::Relaxed) > 0, "{before}");
        assert_eq!(
            server.sql("SELECT * FROM copy ORDER BY 1, 2; TRUNCATE copy"),
            server.sql(&format!("SELECT * FROM {table} ORDER BY 1, 2"))
        );
    }
}
