//! What the loss of one TaskManager of eight costs a keyed job: tasks that restart, and records that are processed again.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use riffle_bench::{REPLAY_REPORT_EVERY, Tally, WINDOW_KEYS, scramble};

use crate::cluster::{Cluster, Setup, System, arguments, transition};
use crate::figures::{columns, cost_row, heading};
use crate::throughput::Results;
use crate::{Options, recovery};

const PARALLELISM: usize = 8;
const RATE: u64 = 8000;
const RECORDS: u64 = 20 * RATE;
const INTERVAL: Duration = Duration::from_secs(4);
/// Each record passes two operators.
const OPERATORS: u64 = 2;
const KEYS: [(&str, &str); 5] = [
    ("parallelism.default", "8"),
    ("execution.checkpointing.interval", "4s"),
    ("restart-strategy.type", "fixed-delay"),
    ("restart-strategy.fixed-delay.attempts", "100"),
    ("restart-strategy.fixed-delay.delay", "50 ms"),
];
const DURABLE: [(&str, &str); 1] = [("riffle.exchange.durable", "true")];
/// Nine JVMs must fit, and Flink finds a killed one by two heartbeats that cannot be sent.
const FLINK: [(&str, &str); 2] = [("taskmanager.memory.process.size", "1g"), ("heartbeat.interval", "1 s")];

pub fn measure(options: &Options) -> Result<()> {
    heading("One TaskManager of eight is lost, half an interval after a checkpoint", &recovery::COLUMNS);
    let start = |system, keys| {
        let args = arguments(&format!("replay {RECORDS} {RATE}"));
        Cluster::start(options, Setup { system, args, task_managers: PARALLELISM + 1, slots: 1, keys })
    };
    let [durable, on_flink] = [&DURABLE[..], &FLINK].map(|own| [&KEYS, own].concat());
    let riffle = columns(|| run_with_loss(&mut start(System::Riffle, &durable)?))?;
    let flink = options.on_flink(|| {
        let mut cluster = start(System::Flink, &on_flink)?;
        columns(|| {
            run_with_loss(&mut cluster).and_then(|figures| cluster.add_task_manager().map(|()| figures))
        })
    })?;
    for (index, name) in ["Tasks restarted", "Records processed again"].into_iter().enumerate() {
        cost_row(name, flink.as_ref().map(|it| &it[index]), &riffle[index]);
    }
    Ok(())
}

fn run_with_loss(cluster: &mut Cluster) -> Result<[f64; 2]> {
    let (mut processed, mut due) = (0, None);
    // A third of the job's records has it well under way.
    let working = cluster.read("the time for the loss", |_, line| {
        processed += REPLAY_REPORT_EVERY * u64::from(line.text == "PROGRESS");
        if processed > OPERATORS * RECORDS / 3 && line.text.contains("Completed checkpoint") {
            due.get_or_insert(Instant::now() + INTERVAL / 2);
        }
        line.text == "PROGRESS" && due.is_some_and(|due| line.time >= due)
    })?;
    let lost = cluster.task_managers.iter().position(|it| it.pid() == working.pid);
    drop(cluster.task_managers.remove(lost.context("no TaskManager works")?));

    let (mut restarted, mut results) = (HashSet::new(), Results::default());
    cluster.read("the job's end", |cluster, line| {
        processed += REPLAY_REPORT_EVERY * u64::from(line.text == "PROGRESS");
        let deployed = transition(&line.text).filter(|(_, state)| *state == "DEPLOYING");
        restarted.extend(deployed.filter(|_| cluster.is_job_managers(line)).map(|(task, _)| task));
        results.ends_with(line)
    })?;
    let (tally, expected) = (results.tally()?, plain_loop());
    ensure!(tally == expected, "the job computed {tally}, and the plain loop {expected}");
    Ok([restarted.len() as f64, processed.saturating_sub(OPERATORS * RECORDS) as f64])
}

fn plain_loop() -> Tally {
    let (mut sums, mut tally) = (HashMap::<u64, u64>::new(), Tally::default());
    (0..RECORDS).for_each(|number| *sums.entry(scramble(number) % WINDOW_KEYS).or_default() += number);
    sums.into_iter().for_each(|(key, sum)| tally.add(key, sum));
    tally
}
