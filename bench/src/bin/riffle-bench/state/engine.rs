//! What holds large state, and how each is set up.

use anyhow::{Context, Result};

use super::NO_PERIODIC_CHECKPOINTS;
use crate::cluster::{OutOfMemory, System};
use crate::{Options, s3};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[value(rename_all = "lower")]
pub enum Engine {
    Riffle,
    RocksDb,
    ForSt,
    /// ForSt with its files on S3, which is how it recovers fastest.
    #[value(name = "forst-s3")]
    ForStOnS3,
}

/// Both systems wait equally long before each restart.
const RESTARTS: [(&str, &str); 3] = [
    ("restart-strategy.type", "fixed-delay"),
    ("restart-strategy.fixed-delay.attempts", "100"),
    ("restart-strategy.fixed-delay.delay", "50 ms"),
];

const FLINK: [(&str, &str); 12] = [
    ("execution.checkpointing.incremental", "true"),
    // Flink finds a killed TaskManager by two heartbeats that cannot be sent.
    ("heartbeat.interval", "250 ms"),
    ("security.delegation.tokens.enabled", "false"),
    // The JVM gets little, so that the backend and the page cache get much.
    ("env.java.opts.taskmanager", "-XX:+UseParallelGC"),
    ("taskmanager.memory.framework.heap.size", "48m"),
    ("taskmanager.memory.framework.off-heap.size", "16m"),
    ("taskmanager.memory.framework.off-heap.batch-shuffle.size", "4m"),
    ("taskmanager.memory.network.min", "8m"),
    ("taskmanager.memory.network.max", "8m"),
    ("taskmanager.memory.jvm-metaspace.size", "96m"),
    ("taskmanager.memory.jvm-overhead.min", "16m"),
    ("taskmanager.memory.jvm-overhead.max", "1t"),
];

/// After the backend's prefix.
const BACKEND: [(&str, &str); 4] = [
    ("use-bloom-filter", "true"),
    ("memory.partitioned-index-filters", "true"),
    ("compaction.level.use-dynamic-size", "true"),
    // The values are noise.
    ("compression.per.level", "NO_COMPRESSION"),
];

impl Engine {
    pub fn system(self) -> System {
        if self == Self::Riffle { System::Riffle } else { System::Flink }
    }

    /// Calls `run` with a memory limit, unless the engine is left out. Flink gets more until it lives. Riffle must live in
    /// what it has.
    pub fn within_memory<T>(self, options: &Options, run: impl Fn(u64) -> Result<T>) -> Result<Option<T>> {
        const MOST_MIB: u64 = 4096;
        let is_flink = self != Self::Riffle;
        if !options.state.engines.contains(&self) || (is_flink && options.without_flink) {
            return Ok(None);
        }
        let mut memory = options.state.flink_memory.filter(|_| is_flink).unwrap_or(options.state.memory);
        loop {
            match run(memory) {
                Err(error) if is_flink && error.is::<OutOfMemory>() && memory < MOST_MIB => {
                    println!("\nIn {memory} MiB, {self:?} was killed, so it gets twice that.");
                    memory *= 2;
                }
                figures => return figures.map(Some).with_context(|| format!("{self:?} in {memory} MiB")),
            }
        }
    }

    /// For a TaskManager with this many MiB. Riffle finds its limit by itself.
    pub fn keys(self, memory: u64) -> Vec<(String, String)> {
        let mut keys = Vec::new();
        let mut set = |prefix: &str, more: &[(&str, &str)]| {
            keys.extend(more.iter().map(|(key, value)| (format!("{prefix}{key}"), (*value).to_owned())));
        };
        set(
            "",
            &[&s3::KEYS[..], &RESTARTS, &[NO_PERIODIC_CHECKPOINTS, ("io.tmp.dirs", "{folder}")]].concat(),
        );
        let (name, own): (_, &[_]) = match self {
            Self::Riffle => return keys,
            Self::RocksDb => ("rocksdb", &[]),
            // From S3 it would read through a cache in Java, which costs more.
            Self::ForSt => ("forst", &[("primary-dir", "local-dir"), ("sync.enforce-local", "true")]),
            // By default it keeps the files of a job with the synchronous API on the local disk.
            Self::ForStOnS3 => {
                ("forst", &[("sync.enforce-local", "false"), ("cache.size-based-limit", "8gb")])
            }
        };
        set("", &FLINK);
        set("state.backend.", &[("type", name)]);
        set(&format!("state.backend.{name}."), &[&BACKEND, own].concat());
        let [process, heap, managed] = [memory, memory / 8, memory / 4].map(|mib| format!("{mib}m"));
        set(
            "taskmanager.memory.",
            &[("process.size", &process), ("task.heap.size", &heap), ("managed.size", &managed)],
        );
        keys
    }
}
