//! The `orders` example, through an outage of the registry, a new schema, a kill and a stop.

use std::process::Command;

use riffle::connectors::avro::Avro;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::{PostgresServer, Process, Registry, eventually, examples, files_in, shared_kafka};
use crate::sql::kafka::topic;
use crate::sql::select;

/// Midnight in Berlin, before a day of 23 hours.
const START: i64 = 1_774_738_800_000;
const TOTALS: &str =
    "SELECT day AT TIME ZONE 'Europe/Berlin', country, orders, amount FROM daily_totals ORDER BY 1, 2";

#[test]
fn totals_and_files_are_exact() {
    let database = PostgresServer::start(
        "CREATE TABLE customers AS SELECT n AS id, 'c' || n % 2 AS country FROM generate_series(1, 4) AS n;
        CREATE TABLE daily_totals (day timestamptz, country text, orders bigint, amount numeric(18, 2), PRIMARY KEY (day, country))",
    );
    let (registry, (topic, _), folder) = (Registry::start(false), topic(1), tempfile::tempdir().unwrap());
    // An order every ten minutes. The later schema has a wider amount, and a field more.
    let send = |ids: std::ops::Range<i64>, is_later: bool| {
        let mut fields = vec![
            json!({"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}}),
            json!({"name": "id", "type": "int"}),
            json!({"name": "customer_id", "type": "long"}),
            json!({"name": "amount", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 1 + u8::from(is_later)}}),
        ];
        fields.extend(is_later.then(|| json!({"name": "coupon", "type": "string", "default": "SPRING"})));
        let schema = json!({"type": "record", "name": "Order", "fields": fields}).to_string();
        let (head, avro) = (registry.add("orders-value", &schema, json!([])), Avro::plain(&schema).unwrap());
        let order =
            |id| json!({"id": id, "customer_id": id % 5, "amount": "1.5", "time": START + id * 600_000});
        let messages =
            ids.map(|id| (0, Vec::new(), Some([head.clone(), avro.encode(&order(id)).unwrap()].concat())));
        shared_kafka().read().unwrap().produce_bytes(&topic, messages).unwrap();
    };
    let start = |parallelism: u32| {
        let mut command = Command::new(examples());
        let servers = shared_kafka().read().unwrap().servers();
        command.current_dir(&folder).args([
            "orders",
            "--output=files",
            "--topic",
            &topic,
            "--servers",
            &servers,
        ]);
        command.args([
            "-Dexecution.checkpointing.dir=state",
            "-Dexecution.checkpointing.interval=100ms",
            "-Driffle.job-id=orders",
        ]);
        command.arg(format!("-Dparallelism.default={parallelism}")).env("DATABASE_URL", database.url());
        command.env("REGISTRY_URL", format!("https://riffle:secret@{}", registry.address));
        Process::spawn("orders", command.env("SSL_CERT_FILE", registry.folder.path().join("ca.crt")))
    };
    let mut job = start(1);
    send(0..100, false);
    database.until("sum(orders) >= 99 FROM daily_totals");
    registry.set_down(true);
    send(100..150, true);
    eventually("the job asks again and again", || (registry.turned_away() > 2).then_some(()));
    registry.set_down(false);
    database.until("sum(orders) >= 149 FROM daily_totals");
    assert_eq!(files_in(&folder.path().join("files")), [""; 0]);
    assert!(!job.log().contains("secret"));
    job.kill();

    let mut job = start(2);
    send(150..283, true);
    database.until("sum(orders) >= 282 FROM daily_totals");
    job.signal(Signal::TERM);
    job.assert_exit(0, &[]);
    let expected = "
        SELECT date_trunc('day', (to_timestamp(1774738800 + n * 600)) AT TIME ZONE 'Europe/Berlin'), COALESCE(country, 'unknown'), count(*), sum(1.50)
        FROM generate_series(0, 281) AS n LEFT JOIN customers ON id = n % 5 GROUP BY 1, 2 ORDER BY 1, 2";
    assert_eq!(database.sql(TOTALS)[..6], database.sql(expected));
    let files = files_in(&folder.path().join("files"));
    assert!(files.len() <= 4 && files[0].starts_with("date=2026-03-29/"), "{files:?}");
    let table = "CREATE TABLE kept (id BIGINT, coupon STRING, amount DECIMAL(18, 2), `date` STRING) PARTITIONED BY (`date`)
        WITH ('connector' = 'filesystem', 'path' = 'files', 'format' = 'parquet');";
    let row = |id| {
        format!(
            "+I[{id}, {}, 1.50, 2026-03-{}]",
            if id < 100 { "null" } else { "SPRING" },
            29 + (id + 6) / 144
        )
    };
    assert_eq!(
        select(folder.path(), table, "SELECT * FROM kept"),
        crate::jobs::run::sorted((0..283).map(row))
    );
}
