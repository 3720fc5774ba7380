//! From Kafka to Kafka, exactly once: each customer's total in each window.

use std::time::Duration;

use riffle::connectors::kafka::{EndOffsets, KafkaRecord, KafkaSink, KafkaSource};
use riffle::{StreamEnv, WatermarkStrategy, Windows};
use riffle_bench::orders::{Order, SERVERS, Total};

#[derive(clap::Args)]
pub struct Args {
    input: String,
    /// The topic that it writes has `-0` after this, as that of Flink's first run has
    output: String,
    window_ms: u64,
    #[arg(action = clap::ArgAction::Set)]
    is_bounded: bool,
}

pub fn build(env: &StreamEnv, Args { input, output, window_ms, is_bounded }: Args) {
    let source = KafkaSource::topics(SERVERS, [input], |message| message.json::<Order>())
        .end(is_bounded.then_some(EndOffsets::Latest));
    let watermarks =
        WatermarkStrategy::for_monotonous_timestamps().with_timestamp_assigner(|order: &Order| order.placed);
    let sink = KafkaSink::new(SERVERS, format!("{output}-0"), |total: Total| {
        Ok(KafkaRecord::json(&total)?.key(total.customer.to_string()))
    });
    env.from_source(source, watermarks)
        .map(|order| order.total())
        .key_by(|total| total.customer)
        .window(Windows::tumbling(Duration::from_millis(window_ms)))
        .reduce(Total::add)
        .sink_to(sink.exactly_once(output));
}
