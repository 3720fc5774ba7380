//! A join of a source that has all its records at once with one that has not.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use riffle::connectors::SequenceSource;
use riffle::{DataStream, StreamEnv, WatermarkStrategy};

use crate::gated::Gated;

#[derive(clap::Args)]
pub struct Args {
    /// A file that holds the number before which the slow source waits
    #[arg(long)]
    gate: PathBuf,
    /// The number at which the slow source ends. The default is half of the count
    #[arg(long)]
    slow_count: Option<u64>,
    /// Align the two sources. A number is a millisecond of event time
    #[arg(long)]
    drift_ms: Option<u64>,
    /// Let the slow source go idle
    #[arg(long)]
    idle_ms: Option<u64>,
}

/// Writes the numbers below the one at which the slow source ends.
pub fn lines(env: &StreamEnv, count: u64, rate: Option<NonZeroU64>, args: Args) -> DataStream<String> {
    let mut fast =
        WatermarkStrategy::for_monotonous_timestamps().with_timestamp_assigner(|it: &u64| it.cast_signed());
    if let Some(drift) = args.drift_ms {
        fast = fast.with_watermark_alignment("both", Duration::from_millis(drift));
    }
    let slow =
        args.idle_ms.map_or(fast.clone(), |idle| fast.clone().with_idleness(Duration::from_millis(idle)));
    let fast = env.from_source(SequenceSource::new(0..count), fast).name("fast").uid("fast");
    let gated = Gated::new(args.slow_count.unwrap_or(count / 2), rate, args.gate);
    let slow = env.from_source(gated, slow).name("slow").uid("slow");
    let [fast, slow] = [fast, slow.set_parallelism(1)].map(|numbers| numbers.key_by(|number| number % 100));
    fast.interval_join(&slow, 0..=0).apply(|number, _| number.to_string()).uid("join")
}
