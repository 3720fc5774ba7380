//! From Kafka to Parquet on S3. Both systems run the same SQL, and Riffle reads back what each has written.

use anyhow::{Result, ensure};
use riffle_bench::Tally;
use riffle_bench::orders::SERVERS;

use super::BACKLOG;
use crate::Options;
use crate::cluster::{Cluster, Setup, System};
use crate::figures::{Speedup, speed_row};
use crate::s3::{self, S3Server};
use crate::throughput::{next_run, on_warm_flink, per_cpu_second};

const NESTED: &str = "address ROW<street STRING, city STRING, postcode INT, country STRING>,
    items ARRAY<ROW<product BIGINT, title STRING, quantity INT, cents BIGINT>>";
const ROWS: &str = "SELECT id, customer, CAST(TO_TIMESTAMP_LTZ(placed, 3) AS TIMESTAMP(3)), email, is_gift, address, items, note FROM orders";
const CHECKPOINTS: (&str, &str) = ("execution.checkpointing.interval", "10s");

/// `${OUTPUT}` ends in the number of the run.
fn script(statement: &str) -> String {
    format!(
        "CREATE TABLE orders (id BIGINT, customer BIGINT, placed BIGINT, email STRING, is_gift BOOLEAN, {NESTED}, note STRING)
        WITH ('connector' = 'kafka', 'topic' = '{BACKLOG}', 'properties.bootstrap.servers' = '{SERVERS}', 'format' = 'json',
            'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset');
        CREATE TABLE lake (id BIGINT, customer BIGINT, placed TIMESTAMP(3), email STRING, is_gift BOOLEAN, {NESTED}, note STRING)
        WITH ('connector' = 'filesystem', 'path' = '${{OUTPUT}}', 'format' = 'parquet', 'parquet.compression' = 'SNAPPY',
            'parquet.utc-timezone' = 'true', 'parquet.write.int64.timestamp' = 'true', 'parquet.timestamp.time.unit' = 'millis');
        {statement}"
    )
}

pub fn measure(options: &Options) -> Result<Option<Speedup>> {
    let (_server, folder) = (S3Server::start()?, tempfile::tempdir()?);
    let (path, keys) = (folder.path().join("script.sql"), [&s3::KEYS[1..], &[CHECKPOINTS]].concat());
    let setup = |system, statement: &str, output: &str| {
        std::fs::write(&path, script(statement))?;
        let args =
            vec!["sql".to_owned(), path.to_string_lossy().into_owned(), format!("s3://bench/{output}")];
        anyhow::Ok(Setup { system, args, task_managers: 1, slots: 2, keys: &keys })
    };
    let on_riffle = |statement: &str, output: &str| -> Result<(f64, Tally)> {
        next_run(&mut Cluster::start(options, setup(System::Riffle, statement, output)?)?, 0.0)
    };
    let (insert, (_, expected)) = (format!("INSERT INTO lake {ROWS}"), on_riffle(ROWS, "unused")?);
    ensure!(expected.count == options.orders, "the topic has {expected}");
    let check = |output: &str| {
        let (_, tally) = on_riffle("SELECT * FROM lake", output)?;
        ensure!(tally == expected, "the files of {output} have {tally}, and the topic {expected}");
        Ok(())
    };

    let mut runs = 0;
    let riffle = per_cpu_second(options.orders, || {
        runs += 1;
        let output = format!("riffle-{runs}");
        on_riffle(&insert, &output).and_then(|(cpu_seconds, _)| check(&output).map(|()| cpu_seconds))
    })?;
    let flink = options.on_flink(|| {
        let runs = on_warm_flink(options, setup(System::Flink, &insert, "flink")?, options.orders, None)?;
        check("flink").map(|()| runs)
    })?;
    Ok(speed_row("Kafka to Parquet on S3, in SQL", flink.as_ref(), &riffle, None))
}
