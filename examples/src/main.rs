//! Example jobs, as the subcommands of one binary.

mod failover_demo;
mod nexmark;
#[cfg(feature = "orders")]
mod orders;
mod sales;
mod sequence;
#[cfg(feature = "kafka")]
mod sessions;
#[cfg(feature = "kafka")]
mod tally;
mod topology;
mod word_count;

use std::process::ExitCode;

use riffle::StreamEnv;

/// Example Riffle jobs
#[derive(clap::Parser)]
#[command(name = "riffle-examples", version)]
enum Job {
    /// Fails twice on purpose, to show what each kind of edge makes restart
    FailoverDemo(failover_demo::Args),
    /// Writes `word,count so far` for each word of a text
    WordCount(word_count::Args),
    /// Files sales by day, from and to CSV, JSON Lines or Parquet
    Sales(sales::Args),
    /// Writes each number once, so that a lost or repeated record shows
    Sequence(sequence::Args),
    /// Groups the clicks in a Kafka topic into each user's sessions, and writes them as Parquet
    #[cfg(feature = "kafka")]
    Sessions(sessions::Args),
    /// Numbers the messages of each key, from Kafka to Kafka, exactly once
    #[cfg(feature = "kafka")]
    Tally(tally::Args),
    /// Enriches orders in Avro from PostgreSQL, upserts their daily totals there, and keeps them as Parquet
    #[cfg(feature = "orders")]
    Orders(orders::Args),
    /// Runs a query of the Nexmark benchmark
    Nexmark(nexmark::Args),
    /// Builds the graph that a JSON file describes, and fails one of its subtasks once
    Topology(topology::Args),
}

fn main() -> ExitCode {
    riffle::run(|env: &StreamEnv, job: Job| {
        match job {
            Job::FailoverDemo(args) => failover_demo::build(env, &args),
            Job::WordCount(args) => word_count::build(env, &args),
            Job::Sales(args) => sales::build(env, &args),
            Job::Sequence(args) => sequence::build(env, &args),
            #[cfg(feature = "kafka")]
            Job::Sessions(args) => sessions::build(env, &args)?,
            #[cfg(feature = "kafka")]
            Job::Tally(args) => tally::build(env, &args)?,
            #[cfg(feature = "orders")]
            Job::Orders(args) => orders::build(env, &args)?,
            Job::Nexmark(args) => nexmark::build(env, args),
            Job::Topology(args) => topology::build(env, &args)?,
        }
        Ok(())
    })
}
