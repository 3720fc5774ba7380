//! The time from source to sink in a keyed job, at a steady rate and with checkpoints.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, Setup, System};
use crate::figures::{Runs, cost_row, heading};
use crate::{Options, recovery};

const RATE: u64 = 100_000;
const KEYS: u64 = 1_000_000;
/// Each sink then reports its latency every 10 s.
const REPORT_EVERY: u64 = 1000;
/// The time in which every key is seen, after which the state has its full size.
const FILL: Duration = Duration::from_secs(KEYS / RATE);

pub fn measure(options: &Options) -> Result<()> {
    heading("99th percentile of latency at 100k records/s over 1M keys, in ms", &recovery::COLUMNS);
    for timeout in ["100 ms", "1 ms"] {
        let flink = options.on_flink(|| p99(options, System::Flink, timeout, options.warm_up()))?;
        cost_row(
            &format!("Buffer timeout {timeout}"),
            flink.as_ref(),
            &p99(options, System::Riffle, timeout, FILL)?,
        );
    }
    Ok(())
}

/// Each run is a period of five checkpoints, and has the figure of the slower sink.
fn p99(options: &Options, system: System, buffer_timeout: &str, warm_up: Duration) -> Result<Runs> {
    let mut keys = vec![("execution.buffer-timeout.interval", buffer_timeout)];
    // Its collector with short pauses.
    keys.extend((system == System::Flink).then_some(("env.java.opts.taskmanager", "-XX:+UseZGC")));
    keys.extend((system == System::Flink).then_some(("taskmanager.memory.process.size", "6g")));
    let args = recovery::steady(RATE, KEYS, REPORT_EVERY);
    let mut cluster =
        Cluster::start(options, Setup { system, args, task_managers: 1, slots: 2, keys: &keys })?;
    let start = cluster.wait_running(recovery::TASKS)?;
    let mut end_of_period = start;
    let mut period = || {
        let reports = [cluster.wait_for("LATENCY ")?, cluster.wait_for("LATENCY ")?];
        let length = reports[1].time - std::mem::replace(&mut end_of_period, reports[1].time);
        let [first, second] = reports.map(|line| line.text.trim_start_matches("LATENCY ").parse::<f64>());
        anyhow::Ok((first?.max(second?) / 1000.0, length))
    };
    while start.elapsed() < warm_up {
        period()?;
    }
    Runs::of(|| {
        let (p99, length) = period()?;
        ensure!(
            length < Duration::from_secs(11),
            "the job did not keep up: a million records took {length:?}"
        );
        Ok(p99)
    })
}
