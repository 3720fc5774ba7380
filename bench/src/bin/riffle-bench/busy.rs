//! Checkpoints, stops, cancels, moves and memory of a job with a backlog and a slow operator.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::Options;
use crate::cluster::{Cluster, Setup, System, arguments};
use crate::figures::{Runs, columns, cost_row, heading};
use crate::recovery::{COLUMNS, milliseconds};

const JOB_ID: &str = "0123456789abcdef0123456789abcdef";
const KEYS: [(&str, &str); 3] =
    [("parallelism.default", "4"), ("execution.checkpointing.interval", "1s"), ("riffle.job-id", JOB_ID)];
/// Enough for batches and credit to reach their largest.
const FAST_RECORDS: u64 = 2_000_000;

pub fn measure(options: &Options) -> Result<()> {
    heading(
        "A backlog, `key_by` and a slow operator, in seconds",
        &["A record takes", "Longest checkpoint", "Move", "Stop", "Cancel"],
    );
    for millis in [1, 10, 50] {
        let [checkpoint, moved, stop, cancel] = columns(|| {
            let mut cluster = start(options, millis, 0, 0)?;
            let (checkpoint, moved) = (longest_checkpoint(&mut cluster)?, drain(&mut cluster)?);
            let body = r#"{"id": "stop", "stop": true}"#;
            let stop = until_end(cluster, "POST /riffle/v1/snapshots", body, "to SUSPENDED")?;
            let cancel = until_end(
                start(options, millis, 0, 0)?,
                &format!("PATCH /jobs/{JOB_ID}"),
                "",
                "to CANCELED",
            )?;
            Ok([checkpoint, moved, stop, cancel])
        })?;
        println!("| {millis} ms | {checkpoint} | {moved} | {stop} | {cancel} |");
    }
    let [checkpoint, moved, cancel] = columns(|| {
        let mut cluster = start(options, 10, 0, FAST_RECORDS)?;
        let (checkpoint, moved) = (longest_checkpoint(&mut cluster)?, drain(&mut cluster)?);
        Ok([checkpoint, moved, until_end(cluster, &format!("PATCH /jobs/{JOB_ID}"), "", "to CANCELED")?])
    })?;
    println!("| No time, and then 10 ms | {checkpoint} | {moved} | | {cancel} |");

    let memory = Runs::of(|| {
        let mut cluster = start(options, 10, 1_000_000, 0)?;
        cluster.pass(Duration::from_secs(6));
        cluster.task_managers[0].peak_mib()
    })?;
    println!("\nWith records of 1 MB at 10 ms, the TaskManager's peak memory in 6 s is {memory} MiB.");
    Ok(())
}

/// Checkpoints behind 10 ms a record. Flink's are unaligned, and Riffle's both as by default and with Flink's keys.
pub fn compare_checkpoints(options: &Options) -> Result<()> {
    const UNALIGNED: [(&str, &str); 2] = [
        ("execution.checkpointing.unaligned.enabled", "true"),
        ("execution.checkpointing.aligned-checkpoint-timeout", "0 ms"),
    ];
    const DEBLOATED: [(&str, &str); 2] = [
        ("taskmanager.network.memory.buffer-debloat.enabled", "true"),
        ("taskmanager.network.memory.buffer-debloat.target", "250 ms"),
    ];
    let mean_time = |system, own: &[(&str, &str)], warm_up| {
        let keys = [&KEYS, own].concat();
        let mut cluster = launch(options, system, "10 0 0", &keys)?;
        cluster.pass(warm_up);
        Runs::of(|| Ok(checkpoint_times(&mut cluster, 10)?.into_iter().map(milliseconds).sum::<f64>() / 10.0))
    };
    heading("A checkpoint with a backlog behind 10 ms a record, in ms", &COLUMNS);
    let flink =
        options.on_flink(|| mean_time(System::Flink, &[UNALIGNED, DEBLOATED].concat(), options.warm_up()))?;
    for (name, keys) in [("Both unaligned", &UNALIGNED[..]), ("Riffle with its defaults", &[])] {
        cost_row(name, flink.as_ref(), &mean_time(System::Riffle, keys, Duration::from_secs(3))?);
    }
    Ok(())
}

fn start(options: &Options, millis: u64, bytes: usize, fast_records: u64) -> Result<Cluster<'_>> {
    launch(options, System::Riffle, &format!("{millis} {bytes} {fast_records}"), &KEYS)
}

fn launch<'a>(
    options: &'a Options,
    system: System,
    numbers: &str,
    keys: &'a [(&str, &str)],
) -> Result<Cluster<'a>> {
    let args = arguments(&format!("busy {numbers} {{folder}}/output"));
    let mut cluster = Cluster::start(options, Setup { system, args, task_managers: 1, slots: 4, keys })?;
    cluster.wait_running(8)?;
    Ok(cluster)
}

/// Of the first three, in seconds.
fn longest_checkpoint(cluster: &mut Cluster) -> Result<f64> {
    Ok(checkpoint_times(cluster, 3)?.into_iter().max().unwrap_or_default().as_secs_f64())
}

fn checkpoint_times(cluster: &mut Cluster, count: usize) -> Result<Vec<Duration>> {
    let time = |_| {
        let triggered = cluster.wait_for("Triggering checkpoint")?.time;
        Ok(cluster.wait_for("Completed checkpoint")?.time - triggered)
    };
    (0..count).map(time).collect()
}

/// From SIGTERM until all tasks run on a spare.
fn drain(cluster: &mut Cluster) -> Result<f64> {
    cluster.add_task_manager()?;
    cluster.pass(Duration::from_millis(300));
    let told = Instant::now();
    cluster.task_managers[0].signal(Signal::TERM)?;
    cluster.wait_for("checkpointed and moved")?;
    Ok((cluster.wait_running(8)? - told).as_secs_f64())
}

fn until_end(mut cluster: Cluster, request: &str, body: &str, end: &str) -> Result<f64> {
    cluster.pass(Duration::from_millis(1_500));
    let (mut stream, mut reply) =
        (TcpStream::connect("localhost:8081").context("no REST port")?, String::new());
    let asked = Instant::now();
    write!(
        stream,
        "{request} HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )?;
    stream.read_to_string(&mut reply)?;
    ensure!(reply.contains(" 202 "), "{request} was answered with {reply}");
    Ok((cluster.read(end, |_, line| line.text.contains("from state ") && line.text.contains(end))?.time
        - asked)
        .as_secs_f64())
}
