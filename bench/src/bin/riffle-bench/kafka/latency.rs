//! The same job at a steady rate: the time from when a total's last order was due to be produced, until a consumer that is
//! `read_committed` has the total.

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};
use riffle_bench::Tally;
use riffle_bench::orders::Order;

use super::PlainWindows;
use super::broker::{Broker, OrderWriter, PARTITIONS, Read, TotalReader};
use crate::cluster::{Cluster, Setup, System, arguments};
use crate::figures::{Runs, cost_row, heading};
use crate::throughput::FLINK_AT_ITS_BEST;
use crate::{Options, RUNS, recovery};

const ORDERS_PER_MS: i64 = 5;
/// Short, so that it does not matter where in a window the checkpoints fall.
const WINDOW_MS: i64 = 50;
/// The length of a run.
const PERIOD_MS: i64 = 15_000;
/// The orders after the last run, which keep the watermark going.
const TAIL_MS: i64 = 1000;
/// Time for the plain loop, before the first order is due.
const LEAD_MS: i64 = 5000;
const PROMPT: [(&str, &str); 2] =
    [("pipeline.auto-watermark-interval", "10 ms"), ("execution.buffer-timeout.interval", "10 ms")];

pub fn measure(options: &Options, broker: &Broker) -> Result<()> {
    heading("From Kafka to Kafka at 5,000 records/s: 99th percentile of latency, in ms", &recovery::COLUMNS);
    for interval in ["1 s", "200 ms"] {
        let riffle = p99(options, broker, System::Riffle, interval, Duration::from_secs(3))?;
        let flink = options.on_flink(|| p99(options, broker, System::Flink, interval, options.warm_up()))?;
        cost_row(&format!("A checkpoint every {interval}"), flink.as_ref(), &riffle);
    }
    Ok(())
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

fn p99(
    options: &Options,
    broker: &Broker,
    system: System,
    interval: &str,
    warm_up: Duration,
) -> Result<Runs> {
    let [input, output] = ["orders", "totals"].map(|name| format!("{name}-{:x}", fastrand::u32(..)));
    broker.create_topics([input.clone()], PARTITIONS)?;
    broker.create_topics([format!("{output}-0")], 1)?;
    let own: &[_] = if system == System::Flink { &FLINK_AT_ITS_BEST } else { &[] };
    let keys = [&PROMPT, own, &[("execution.checkpointing.interval", interval)]].concat();
    let args = arguments(&format!("orders {input} {output} {WINDOW_MS} false"));
    let mut cluster =
        Cluster::start(options, Setup { system, args, task_managers: 1, slots: 2, keys: &keys })?;
    cluster.wait_for("Completed checkpoint")?;

    let start = (now_ms() + LEAD_MS) / WINDOW_MS * WINDOW_MS;
    let measured_from = start + warm_up.as_millis() as i64;
    let end = measured_from + RUNS as i64 * PERIOD_MS;
    let orders = move |until| {
        (0..(until - start) * ORDERS_PER_MS).map(move |it| Order::new(it as u64, start + it / ORDERS_PER_MS))
    };
    let mut plain = PlainWindows::new(WINDOW_MS);
    orders(end).for_each(|order| plain.add(&order));
    let expected = plain.finish();
    let (reader, producer) = (TotalReader::new(&format!("{output}-0"))?, OrderWriter::new(&input)?);
    let producing = std::thread::spawn(move || produce(producer, orders(end + TAIL_MS)));

    let (mut latencies, mut tally) = (vec![Vec::new(); RUNS], Tally::default());
    while tally.count < expected.count {
        let Read::Total(total) = reader.read()? else { continue };
        if total.latest < end {
            total.count_in(&mut tally);
        }
        if (measured_from..end).contains(&total.latest) {
            latencies[((total.latest - measured_from) / PERIOD_MS) as usize].push(now_ms() - total.latest);
        }
    }
    producing.join().map_err(|_| anyhow!("the producer has panicked"))??;
    ensure!(tally == expected, "the job wrote {tally}, and the plain loop {expected}");
    let p99 = |mut all: Vec<i64>| {
        all.sort_unstable();
        all[all.len() * 99 / 100] as f64
    };
    Ok(latencies.into_iter().map(p99).collect())
}

/// Sends each order when its time has come.
fn produce(mut writer: OrderWriter, orders: impl Iterator<Item = Order>) -> Result<()> {
    for order in orders {
        std::thread::sleep(Duration::from_millis((order.placed - now_ms()).try_into().unwrap_or(0)));
        writer.send(&order)?;
    }
    writer.finish()
}
