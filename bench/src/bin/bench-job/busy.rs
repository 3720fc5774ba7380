//! An endless backlog before a slow operator.

use std::time::Duration;

use riffle::StreamEnv;
use riffle::connectors::{FileSink, SequenceSource};

#[derive(Clone, clap::Args)]
pub struct Args {
    /// What a record takes
    millis: u64,
    /// The size of a record
    bytes: usize,
    /// How many records come before the first that takes time
    fast_records: u64,
    output: String,
}

pub fn build(env: &StreamEnv, Args { millis, bytes, fast_records, output }: Args) {
    env.add_source(SequenceSource::new(0..u64::MAX))
        .map(move |number| (number, vec![1_u8; bytes]))
        .key_by(|(number, _)| number % 1_000)
        .flat_map(move |(number, _)| {
            let is_slow = number >= fast_records;
            if is_slow {
                std::thread::sleep(Duration::from_millis(millis));
            }
            is_slow.then_some(number)
        })
        .sink_to(FileSink::new(output));
}
