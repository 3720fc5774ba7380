//! Runs Riffle and Apache Flink on the same work, and prints tables of the figures. `make bench` sets it up.

mod busy;
mod cgroup;
mod cluster;
mod durable;
mod figures;
mod growth;
mod http;
mod kafka;
mod latency;
mod nexmark;
mod postgres;
mod process;
mod recovery;
mod replay;
mod s3;
mod state;
mod throughput;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};

/// How often each figure is measured.
const RUNS: usize = 3;

#[derive(Clone, Parser)]
struct Options {
    /// What to measure; without any, all
    parts: Vec<Part>,
    /// Flink's home
    #[arg(long)]
    flink: PathBuf,
    /// Has Flink's `lib`, with the jar of `bench/flink`, and its `plugins`. Those for Kafka and Parquet are in `connectors`
    #[arg(long)]
    flink_jars: PathBuf,
    /// The folder of the Nexmark queries in SQL
    #[arg(long)]
    sql: PathBuf,
    /// The script that runs PostgreSQL
    #[arg(long)]
    postgres: PathBuf,
    /// The script that runs Kafka
    #[arg(long)]
    kafka: PathBuf,
    /// The script that makes certificates
    #[arg(long)]
    certificates: PathBuf,
    /// Of throughput and recovery, measure only the rows with this in their name. Of Nexmark, these: q1,q5
    #[arg(long, default_value = "")]
    only: String,
    /// The events that each Nexmark query reads
    #[arg(long, default_value_t = 2_000_000)]
    events: u64,
    /// The messages that wait in Kafka
    #[arg(long, default_value_t = 1_000_000)]
    orders: u64,
    /// Leave Flink out, as when tuning
    #[arg(long)]
    without_flink: bool,
    /// Another build of `bench-job`, whose throughput this one's is compared with
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// The seconds for which Flink runs before it is measured
    #[arg(long, default_value_t = 60)]
    warm_up: u64,
    /// Show what the processes print
    #[arg(long)]
    verbose: bool,
    /// Where to draw the chart of throughput
    #[arg(long)]
    chart: Option<PathBuf>,
    #[command(flatten, next_help_heading = "The parts from large-state on")]
    state: state::Options,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// From Kafka to Kafka, through a keyed window
    Kafka,
    /// From Kafka to Parquet on S3, in SQL
    KafkaParquet,
    /// From Kafka to Kafka, at a steady rate
    KafkaLatency,
    Throughput,
    /// The Nexmark queries that keep no state
    NexmarkRows,
    /// Those that aggregate
    NexmarkGroups,
    /// Those that join
    NexmarkJoins,
    /// Those that rank
    NexmarkRanks,
    /// The sink into PostgreSQL
    Postgres,
    /// What encryption costs
    Tls,
    Latency,
    Recovery,
    Growth,
    Busy,
    /// Checkpoints behind a slow operator
    Backlog,
    /// What one lost TaskManager of eight repeats
    Replay,
    /// What a durable edge costs
    Durable,
    /// Throughput with more state than memory, and uniform keys
    LargeState,
    /// The same with Zipf keys
    LargeStateZipf,
    /// What a checkpoint uploads after 1% of the keys changed
    Incremental,
    /// A lost TaskManager to the first output, on S3
    Restore,
    /// The same with a tenth of the state
    RestoreSmall,
    /// The pause of a rescale in place, on S3
    Rescale,
    /// The same behind a backlog
    RescaleBacklog,
    /// The longest pause at a checkpoint
    Pause,
    /// The storage used while keys come and go
    Churn,
    /// The CPU time of ten times the input on one key
    OneKey,
}

impl Options {
    fn warm_up(&self) -> Duration {
        Duration::from_secs(self.warm_up)
    }

    /// With these, Flink has Hadoop, which would cost it time and memory in the other parts.
    fn with_connectors(&self) -> Self {
        Self { flink_jars: self.flink_jars.join("connectors"), ..self.clone() }
    }

    /// Flink's side of a comparison, unless it is left out.
    fn on_flink<T>(&self, measure: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
        (!self.without_flink).then(measure).transpose()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let wants =
        |part| (options.parts.is_empty() && options.baseline.is_none()) || options.parts.contains(&part);
    let mut speedups = kafka::measure(&options, wants)?;
    if wants(Part::Throughput) {
        speedups.extend(throughput::measure(&options)?);
    }
    speedups.extend(nexmark::measure(&options, wants)?);
    if let Some(path) = &options.chart {
        std::fs::write(path, figures::chart(&speedups))?;
    }
    if wants(Part::Postgres) {
        postgres::measure(&options)?;
    }
    if wants(Part::Tls) {
        throughput::compare_with_tls(&options)?;
    }
    if wants(Part::Latency) {
        latency::measure(&options)?;
    }
    if wants(Part::Recovery) {
        recovery::measure(&options)?;
    }
    if wants(Part::Growth) {
        growth::measure(&options)?;
    }
    if wants(Part::Busy) {
        busy::measure(&options)?;
    }
    if wants(Part::Backlog) {
        busy::compare_checkpoints(&options)?;
    }
    if wants(Part::Replay) {
        replay::measure(&options)?;
    }
    if wants(Part::Durable) {
        durable::measure(&options)?;
    }
    state::measure(&options, wants)?;
    if options.baseline.is_some() {
        throughput::compare_with_baseline(&options)?;
    }
    Ok(())
}
