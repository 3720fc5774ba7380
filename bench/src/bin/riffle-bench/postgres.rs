//! The `jdbc` sink: the same SQL writes the same rows to the same server, with TLS.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::Options;
use crate::cluster::{Cluster, Setup, System};
use crate::figures::{columns, cost_row, heading, speed_row};
use crate::process::Process;
use crate::throughput::{FLINK_AT_ITS_BEST, next_run};

const ADDRESS: &str = "127.0.0.1";
const ROWS: u64 = 500_000;
/// Flink begins its next run at once, so each has a table of its own.
const TABLES: usize = 100;

/// `${OUTPUT}` ends in the number of the run. Flink's defaults, without rewritten inserts and in batches of 100, are far slower.
fn script(input: &str, key: &str) -> String {
    let on_conflict = if key.is_empty() { "" } else { "ON CONFLICT DO DEDUPLICATE" };
    format!(
        "CREATE TABLE input (id BIGINT, customer INT, product STRING, price DECIMAL(10, 2), placed TIMESTAMP(3))
        WITH ('connector' = 'filesystem', 'path' = '{input}', 'format' = 'csv');
        CREATE TABLE output (id BIGINT {key}, customer INT, product STRING, price DECIMAL(10, 2), placed TIMESTAMP(3))
        WITH ('connector' = 'jdbc', 'url' = 'jdbc:postgresql://{ADDRESS}/postgres?sslmode=require&reWriteBatchedInserts=true',
            'username' = 'riffle', 'password' = 'secret', 'table-name' = '\"${{OUTPUT}}\"', 'sink.buffer-flush.max-rows' = '5000');
        INSERT INTO output SELECT * FROM input {on_conflict}"
    )
}

pub fn measure(options: &Options) -> Result<()> {
    // Flink skips a folder with the usual name, which starts with a dot.
    let (folder, (sender, log)) = (tempfile::TempDir::with_prefix("postgres")?, channel());
    let mut serve = Command::new(&options.postgres);
    serve.arg("serve").arg(folder.path()).args([
        ADDRESS,
        "-cshared_buffers=1GB",
        "-cmax_wal_size=8GB",
        "-cautovacuum=off",
    ]);
    let server = Process::start(serve, sender)?;
    log.iter()
        .find(|line| line.text.contains("ready to accept connections"))
        .context("PostgreSQL did not start")?;
    let [input, path] = ["input", "script.sql"].map(|name| format!("{}/{name}", folder.path().display()));
    write_rows(&input)?;

    heading("Into PostgreSQL", &["", "Flink", "Riffle", "Riffle / Flink"]);
    for (name, key) in [("Appends", ""), ("Upserts", "PRIMARY KEY NOT ENFORCED")] {
        std::fs::write(&path, script(&input, key))?;
        let mut runs =
            Runs { options, script: &path, has_key: !key.is_empty(), unchecked: Vec::new(), checksum: None };
        let [riffle_rate, riffle_cpu] = columns(|| {
            let figures = runs.next(&mut runs.start(System::Riffle)?, 0, None)?;
            runs.check().map(|()| figures)
        })?;
        let flink = options.on_flink(|| {
            let (mut cluster, mut number, mut warm) = (runs.start(System::Flink)?, 0.., Duration::ZERO);
            let mut run = || {
                let start = cluster.wait_for("from INITIALIZING to RUNNING")?.time;
                let before = cluster.cpu_seconds()?;
                runs.next(&mut cluster, number.next().unwrap_or(0), Some((start, before)))
            };
            while warm < options.warm_up() {
                warm += Duration::from_secs_f64(ROWS as f64 / 1e3 / run()?[0]);
            }
            let figures = columns(run)?;
            drop(cluster);
            runs.check().map(|()| figures)
        })?;
        speed_row(
            &format!("{name}, thousand rows a second"),
            flink.as_ref().map(|it| &it[0]),
            &riffle_rate,
            None,
        );
        cost_row(
            &format!("{name}, CPU-seconds for a million rows"),
            flink.as_ref().map(|it| &it[1]),
            &riffle_cpu,
        );
    }
    server.signal(Signal::QUIT)?;
    log.iter().for_each(drop);
    Ok(())
}

struct Runs<'a> {
    options: &'a Options,
    script: &'a str,
    has_key: bool,
    /// The numbers of the runs whose tables are yet to be compared.
    unchecked: Vec<usize>,
    /// That of the first run's table.
    checksum: Option<String>,
}

impl<'a> Runs<'a> {
    fn start(&self, system: System) -> Result<Cluster<'a>> {
        let key = if self.has_key { "PRIMARY KEY" } else { "" };
        let columns =
            format!("id bigint {key}, customer int, product text, price numeric(10, 2), placed timestamp");
        let tables = (0..TABLES).map(|it| format!("CREATE TABLE \"run/{it}\" ({columns});"));
        let fresh = "SET client_min_messages = error; DROP SCHEMA public CASCADE; CREATE SCHEMA public;";
        self.sql(&format!("{fresh} {} CHECKPOINT;", String::from_iter(tables)))?;
        let args = ["sql", self.script, "run"].map(str::to_owned).into();
        let keys = if system == System::Flink { &FLINK_AT_ITS_BEST[..] } else { &[] };
        Cluster::start(self.options, Setup { system, args, task_managers: 1, slots: 2, keys })
    }

    /// Thousand rows a second, and CPU-seconds for a million. Without a `start`, all of the processes' lives counts.
    fn next(
        &mut self,
        cluster: &mut Cluster,
        number: usize,
        start: Option<(Instant, f64)>,
    ) -> Result<[f64; 2]> {
        let (start, cpu_before) = start.unwrap_or((Instant::now(), 0.0));
        let ((cpu_seconds, _), seconds) = (next_run(cluster, cpu_before)?, start.elapsed().as_secs_f64());
        self.unchecked.push(number);
        Ok([ROWS as f64 / 1e3 / seconds, cpu_seconds * 1e6 / ROWS as f64])
    }

    /// It takes the server a while, so it comes after the runs.
    fn check(&mut self) -> Result<()> {
        for number in std::mem::take(&mut self.unchecked) {
            let found =
                self.sql(&format!("SELECT count(*), sum(hashtext(it::text)) FROM \"run/{number}\" AS it"))?;
            ensure!(found.starts_with(&format!("{ROWS},")), "a run wrote {found}");
            ensure!(*self.checksum.get_or_insert(found.clone()) == found, "the runs wrote different rows");
        }
        Ok(())
    }

    fn sql(&self, statements: &str) -> Result<String> {
        let mut command = Command::new(&self.options.postgres);
        let mut session =
            command.args(["sql", ADDRESS]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        session.stdin.take().context("psql has no input")?.write_all(statements.as_bytes())?;
        let output = session.wait_with_output()?;
        ensure!(output.status.success(), "PostgreSQL refused a statement");
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// A file for each subtask.
fn write_rows(folder: &str) -> Result<()> {
    std::fs::create_dir(folder)?;
    let mut random = fastrand::Rng::with_seed(1);
    for half in 0..2 {
        let rows = (half * ROWS / 2..(half + 1) * ROWS / 2).map(|id| {
            let (customer, product, cents) =
                (random.u32(..100_000), random.u32(..5000), random.u32(..1_000_000));
            let time = format!(
                "2026-03-01 {:02}:{:02}:{:02}.{:03}",
                id / 3600 % 24,
                id / 60 % 60,
                id % 60,
                cents % 1000
            );
            format!("{id},{customer},product number {product},{}.{:02},{time}\n", cents / 100, cents % 100)
        });
        std::fs::write(format!("{folder}/{half}.csv"), String::from_iter(rows))?;
    }
    Ok(())
}
