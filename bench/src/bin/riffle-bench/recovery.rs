//! Launch, memory and faults, on a keyed job with two TaskManagers at work and a spare.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use crate::Options;
use crate::cluster::{Cluster, Setup, System, transition};
use crate::figures::{Runs, columns, cost_row, heading};
use crate::process::Process;

pub const COLUMNS: [&str; 4] = ["", "Flink", "Riffle", "Riffle / Flink"];
pub const TASKS: usize = 4;
const RATE: u64 = 10_000;
const KEYS: u64 = 10_000;
/// How long a job runs before its memory is read.
const SETTLE: Duration = Duration::from_secs(10);
const RIFFLES_HEARTBEATS: [(&str, &str); 2] =
    [("heartbeat.interval", "2000"), ("heartbeat.timeout", "10000")];
/// Without this, Flink's job is lost with its JobManager.
const ZOOKEEPER: [(&str, &str); 3] = [
    ("high-availability.type", "zookeeper"),
    ("high-availability.zookeeper.quorum", "localhost:2181"),
    ("high-availability.storageDir", "file://{folder}/ha"),
];

pub fn measure(options: &Options) -> Result<()> {
    heading("Launch, memory and recovery", &COLUMNS);
    let names = [
        "Launch to RUNNING, ms",
        "JobManager at 10k records/s, MiB",
        "TaskManager at 10k records/s, MiB",
        "Task failure to RUNNING, ms",
        "`kill -9` of a TaskManager to RUNNING, ms",
    ];
    compare(options, names, |system| {
        let start = Instant::now();
        let mut cluster = launch(options, system, RATE, &[])?;
        let launch = milliseconds(cluster.wait_running(TASKS)? - start);
        cluster.add_task_manager()?;
        let [job_manager, task_manager] = memory(&mut cluster)?;
        std::fs::write(cluster.path("fail"), "")?;
        let fault = cluster.wait_for("FAULT")?.time;
        let task_failure = milliseconds(cluster.wait_running(TASKS)? - fault);
        // A new cluster, since the wait before a restart grows with each.
        drop(cluster);
        Ok([
            launch,
            job_manager,
            task_manager,
            task_failure,
            lose_task_manager(options, system, Signal::KILL, &[])?,
        ])
    })?;
    compare(options, ["Idle JobManager, MiB", "Idle TaskManager, MiB"], |system| {
        let mut cluster = launch(options, system, 1, &[])?;
        cluster.wait_running(TASKS)?;
        memory(&mut cluster)
    })?;
    compare(
        options,
        ["Frozen TaskManager to RUNNING, ms", "The same with Riffle's heartbeat settings, ms"],
        |system| {
            let with = |keys| lose_task_manager(options, system, Signal::STOP, keys);
            Ok([with(&[])?, with(&RIFFLES_HEARTBEATS)?])
        },
    )?;
    let names = ["`kill -9` of the JobManager: tasks restarted", "Longest time without output then, ms"];
    compare(options, names, |system| lose_job_manager(options, system))
}

fn compare<const N: usize>(
    options: &Options,
    names: [&str; N],
    run: impl Fn(System) -> Result<[f64; N]>,
) -> Result<()> {
    if !names.iter().any(|name| name.contains(&options.only)) {
        return Ok(());
    }
    let riffle: [Runs; N] = columns(|| run(System::Riffle))?;
    let flink = options.on_flink(|| columns(|| run(System::Flink)))?;
    for (index, name) in names.into_iter().enumerate() {
        cost_row(name, flink.as_ref().map(|flink| &flink[index]), &riffle[index]);
    }
    Ok(())
}

pub fn steady(rate: u64, keys: u64, report_every: u64) -> Vec<String> {
    format!("steady {rate} {keys} {report_every} {{folder}}").split(' ').map(str::to_owned).collect()
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn launch<'a>(
    options: &'a Options,
    system: System,
    rate: u64,
    keys: &'a [(&str, &str)],
) -> Result<Cluster<'a>> {
    Cluster::start(options, Setup { system, args: steady(rate, KEYS, 100), task_managers: 2, slots: 1, keys })
}

fn memory(cluster: &mut Cluster) -> Result<[f64; 2]> {
    cluster.pass(SETTLE);
    let job_manager = cluster.job_manager.as_ref().context("no JobManager")?;
    Ok([job_manager.resident_mib()?, cluster.task_managers[0].resident_mib()?])
}

fn lose_task_manager(
    options: &Options,
    system: System,
    signal: Signal,
    keys: &[(&str, &str)],
) -> Result<f64> {
    let mut cluster = launch(options, system, RATE, keys)?;
    cluster.wait_running(TASKS)?;
    cluster.add_task_manager()?;
    let spare = cluster.task_managers.last().map(Process::pid);
    cluster.read("the spare", |_, line| {
        Some(line.pid) == spare
            && ["Successful registration", "Registered with"].iter().any(|words| line.text.contains(words))
    })?;
    cluster.wait_for("Completed checkpoint")?;
    let fault = Instant::now();
    cluster.task_managers[0].signal(signal)?;
    Ok(milliseconds(cluster.wait_running(TASKS)? - fault))
}

/// A new JobManager is started at once. It has recovered when it has completed a checkpoint.
fn lose_job_manager(options: &Options, system: System) -> Result<[f64; 2]> {
    let mut cluster = launch(options, system, RATE, if system == System::Flink { &ZOOKEEPER } else { &[] })?;
    cluster.wait_running(TASKS)?;
    cluster.wait_for("Completed checkpoint")?;
    let mut output = cluster.wait_for("PROGRESS")?.time;
    cluster.start_job_manager()?;
    let (mut restarted, mut pause, mut has_recovered) = (HashSet::new(), Duration::ZERO, false);
    cluster.read("the new JobManager", |cluster, line| {
        if cluster.is_job_managers(line) {
            restarted.extend(
                transition(&line.text).filter(|(_, state)| *state == "DEPLOYING").map(|(task, _)| task),
            );
            has_recovered |= line.text.contains("Completed checkpoint");
        }
        let is_output = line.text.starts_with("PROGRESS");
        if is_output {
            pause = pause.max(line.time.saturating_duration_since(std::mem::replace(&mut output, line.time)));
        }
        has_recovered && is_output
    })?;
    Ok([restarted.len() as f64, milliseconds(pause)])
}
