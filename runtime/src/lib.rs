//! Riffle runs stream jobs written in Rust, with Apache Flink's execution model and names.
//!
//! A job is a program whose `main` hands [`run`] a function that builds the job's graph. The same binary runs the
//! job in one process, or as the JobManager and TaskManagers of a cluster.
//!
//! ```no_run
//! use riffle::connectors::{FileSink, TextSource};
//! use riffle::{NoArgs, StreamEnv};
//!
//! fn main() -> std::process::ExitCode {
//!     riffle::run(|env: &StreamEnv, _: NoArgs| {
//!         env.add_source(TextSource::new("books"))
//!             .flat_map(|line| line.split_whitespace().map(|word| (word.to_owned(), 1)).collect::<Vec<_>>())
//!             .key_by_ref(|(word, _)| word)
//!             .reduce(|total, (_, count)| total.1 += count)
//!             .map(|(word, count)| format!("{word},{count}"))
//!             .sink_to(FileSink::new("counts"));
//!         Ok(())
//!     })
//! }
//! ```
//!
//! Start at [`StreamEnv`], [`DataStream`] and [`connectors`].

mod api;
pub mod connectors;
mod control;
mod encoding;
#[doc(hidden)]
pub mod engine;
mod error;
mod formats;
mod graph;
mod jobmanager;
mod launch;
mod metrics;
mod network;
mod operators;
mod panic;
#[cfg(test)]
mod simulator;
mod state;
mod storage;
mod task;
mod taskmanager;
mod terminal;
pub mod testing;
#[cfg(test)]
mod tests;

/// Records are often allocated by one task and freed by another, which the system's allocator does slowly.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub use api::{
    BroadcastContext, BroadcastProcessFunction, CoProcessFunction, ConnectedStreams, DataStream,
    DataStreamSink, FailedRecord, FallibleStream, IntervalJoin, KeyedBroadcastContext,
    KeyedBroadcastProcessFunction, KeyedCoProcessFunction, KeyedConnectedStreams, KeyedStream, Sink, Source,
    StreamEnv, TemporalJoin, WindowJoin, WindowedStream,
};
pub use api::{BroadcastState, ListState, MapState, Ttl, ValueState};
pub use encoding::Record;
pub use error::{Error, ErrorKind, Result};
pub use launch::{NoArgs, run};
pub use metrics::{Counter, Gauge, Histogram};
pub use operators::{
    AggregateFunction, AsyncFunction, AsyncIo, Calendar, Context, JoinContext, KeyedContext,
    KeyedProcessFunction, KeyedRuntimeContext, OperatorState, OutputTag, ProcessFunction, RuntimeContext,
    TimeDomain, TimeWindow, Timer, WindowContext, Windows,
};
pub use task::{Timestamp, WatermarkStrategy};
