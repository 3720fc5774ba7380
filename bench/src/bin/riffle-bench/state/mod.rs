//! State that is larger than memory, and work that must not grow with the state.

mod churn;
mod engine;
mod large;
mod loaded;
mod one_key;
mod pause;
mod rescale;

use anyhow::Result;

use self::engine::Engine;
use crate::{Part, RUNS};

/// For jobs that take checkpoints only on request. Flink's first comes at a random time within the interval.
const NO_PERIODIC_CHECKPOINTS: (&str, &str) = ("execution.checkpointing.interval", "10000h");

#[derive(Clone, clap::Args)]
#[group(id = "state")]
pub struct Options {
    /// The size of the state in MB. The other parts' sizes follow from it
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u64).range(10..))]
    state_mb: u64,
    /// The size of a key's value
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(8..=10_000))]
    value_bytes: u64,
    /// A TaskManager's memory limit in MiB
    #[arg(long, default_value_t = 512)]
    memory: u64,
    /// The same for Flink, if it is to differ. It is doubled whenever Flink is killed for its memory
    #[arg(long)]
    flink_memory: Option<u64>,
    /// What runs the parts of large state, restores and rescales
    #[arg(long, value_delimiter = ',', default_value = "riffle,rocksdb,forst,forst-s3")]
    engines: Vec<Engine>,
    /// How often each figure is measured
    #[arg(long, default_value_t = RUNS, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    runs: usize,
    /// About how many seconds the records of a run of large-state take
    #[arg(long, default_value_t = 10)]
    run_seconds: u64,
}

pub fn measure(options: &crate::Options, wants: impl Fn(Part) -> bool) -> Result<()> {
    large::measure(options, &wants)?;
    if wants(Part::Rescale) {
        rescale::measure(options)?;
    }
    if wants(Part::RescaleBacklog) {
        rescale::measure_with_backlog(options)?;
    }
    if wants(Part::Pause) {
        pause::measure(options)?;
    }
    if wants(Part::Churn) {
        churn::measure(options)?;
    }
    if wants(Part::OneKey) {
        one_key::measure(options)?;
    }
    Ok(())
}
