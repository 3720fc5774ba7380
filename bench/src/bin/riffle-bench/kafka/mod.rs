//! Jobs that read JSON of 1 kB from a real broker. The CPU time of the servers is not counted.

mod broker;
mod latency;
mod parquet;
mod throughput;

use std::collections::HashMap;

use anyhow::Result;
use riffle_bench::Tally;
use riffle_bench::orders::{Order, Total};

use self::broker::{Broker, OrderWriter, PARTITIONS};
use crate::figures::{Speedup, heading};
use crate::{Options, Part, recovery};

/// The topic that waits for the jobs that end.
const BACKLOG: &str = "orders";
/// In event time, the backlog has so many orders each millisecond.
const ORDERS_PER_MS: u64 = 100;
const FIRST_TIME: i64 = 1_700_000_000_000;

pub fn measure(options: &Options, wants: impl Fn(Part) -> bool) -> Result<Vec<Speedup>> {
    let (reads_backlog, mut speedups) = (wants(Part::Kafka) || wants(Part::KafkaParquet), Vec::new());
    if !reads_backlog && !wants(Part::KafkaLatency) {
        return Ok(speedups);
    }
    let (options, broker) = (&options.with_connectors(), Broker::start(&options.kafka)?);
    if reads_backlog {
        let expected = write_backlog(&broker, options.orders)?;
        heading("From Kafka: million records per CPU-second", &recovery::COLUMNS);
        if wants(Part::Kafka) {
            speedups.extend(throughput::measure(options, &broker, expected)?);
        }
        if wants(Part::KafkaParquet) {
            speedups.extend(parquet::measure(options)?);
        }
    }
    if wants(Part::KafkaLatency) {
        latency::measure(options, &broker)?;
    }
    Ok(speedups)
}

/// Returns the tally of its windows.
fn write_backlog(broker: &Broker, orders: u64) -> Result<Tally> {
    broker.create_topics([BACKLOG.to_owned()], PARTITIONS)?;
    let (mut writer, mut plain) = (OrderWriter::new(BACKLOG)?, PlainWindows::new(throughput::WINDOW_MS));
    for number in 0..orders {
        let order = Order::new(number, FIRST_TIME + (number / ORDERS_PER_MS).cast_signed());
        plain.add(&order);
        writer.send(&order)?;
    }
    writer.finish().map(|()| plain.finish())
}

/// The jobs' work with no engine, on orders that come in the order of their times.
struct PlainWindows {
    length_ms: i64,
    window: i64,
    totals: HashMap<u64, Total>,
    tally: Tally,
}

impl PlainWindows {
    fn new(length_ms: i64) -> Self {
        Self { length_ms, window: 0, totals: HashMap::new(), tally: Tally::default() }
    }

    fn add(&mut self, order: &Order) {
        let (total, window) = (order.total(), order.placed / self.length_ms);
        if std::mem::replace(&mut self.window, window) != window {
            self.fire();
        }
        self.totals.entry(total.customer).and_modify(|it| it.add(total)).or_insert(total);
    }

    fn fire(&mut self) {
        self.totals.drain().for_each(|(_, total)| total.count_in(&mut self.tally));
    }

    fn finish(mut self) -> Tally {
        self.fire();
        self.tally
    }
}
