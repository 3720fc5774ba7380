//! From Kafka to Kafka, through a keyed window and exactly once, at full speed.

use anyhow::{Result, ensure};
use riffle_bench::Tally;

use super::BACKLOG;
use super::broker::{Broker, Read, TotalReader};
use crate::cluster::{Cluster, Setup, System, arguments};
use crate::figures::{Speedup, speed_row};
use crate::throughput::{next_run, on_warm_flink, per_cpu_second};
use crate::{Options, RUNS};

pub const WINDOW_MS: i64 = 1000;
/// Flink begins its next run at once, so each has a topic of its own.
const FLINK_TOPICS: usize = 100;

pub fn measure(options: &Options, broker: &Broker, expected: Tally) -> Result<Option<Speedup>> {
    let setup = |system, output: &str| Setup {
        system,
        args: arguments(&format!("orders {BACKLOG} {output} {WINDOW_MS} true")),
        task_managers: 1,
        slots: 2,
        keys: &[],
    };
    let mut runs = 0;
    let riffle = per_cpu_second(options.orders, || {
        runs += 1;
        let (output, topic) = (format!("riffle-{runs}"), format!("riffle-{runs}-0"));
        broker.create_topics([topic.clone()], 1)?;
        let (cpu_seconds, _) = next_run(&mut Cluster::start(options, setup(System::Riffle, &output))?, 0.0)?;
        check(&topic, expected).map(|()| cpu_seconds)
    })?;
    let flink = options.on_flink(|| {
        let topics = || (0..FLINK_TOPICS).map(|run| format!("flink-{run}"));
        broker.create_topics(topics(), 1)?;
        let runs = on_warm_flink(options, setup(System::Flink, "flink"), options.orders, None)?;
        topics().take(RUNS).try_for_each(|topic| check(&topic, expected)).map(|()| runs)
    })?;
    Ok(speed_row("Kafka to Kafka, a keyed window", flink.as_ref(), &riffle, None))
}

fn check(topic: &str, expected: Tally) -> Result<()> {
    let (reader, mut tally) = (TotalReader::new(topic)?, Tally::default());
    // The end of a transaction shows a moment after its commit.
    loop {
        match reader.read()? {
            Read::Total(total) => total.count_in(&mut tally),
            Read::End if tally.count >= expected.count => break,
            Read::End => {}
        }
    }
    ensure!(tally == expected, "`{topic}` has {tally}, and the plain loop {expected}");
    Ok(())
}
