//! A task: one thread with a mailbox, running a chain of operators.
//!
//! Records move in batches. Whatever is dynamic, atomic or timed happens once for each batch, and the loops over
//! its records are monomorphised.

mod alignment;
mod assembly;
mod attention;
mod backlog;
mod batch;
mod blame;
mod chain;
mod checkpoint;
mod checkpointing;
mod clock;
mod collector;
mod commits;
mod drain_rate;
mod event_loop;
mod exchange;
mod in_flight;
mod input;
mod io;
mod leaps;
mod lifecycle;
mod mailbox;
mod operator;
mod operator_link;
mod output;
mod pressure;
mod record_size;
mod source;
mod thread;
mod time;
mod two_inputs;
mod vectors;
mod watermark_strategy;
mod watermarker;

pub(crate) use crate::panic::catch as catch_panic;
pub(crate) use assembly::{Assembly, Chain};
use attention::Attention;
pub(crate) use batch::{BATCH_RECORDS, Batch};
pub(crate) use chain::Inlet;
pub(crate) use checkpoint::Checkpoint;
pub(crate) use collector::{Collector, Consumers};
#[cfg(test)]
pub(crate) use exchange::Feeds;
pub(crate) use exchange::{StoredEdge, exchange_head};
pub(crate) use in_flight::{AnyRouting, Inputs};
pub(crate) use io::{Background, TaskIo};
pub(crate) use operator::{Operator, OperatorContext};
pub(crate) use operator_link::link;
pub(crate) use output::{KeyHasher, Outlet, Routing, writer};
pub(crate) use pressure::InputHold;
pub(crate) use source::{EngineReader, EngineSource, LastRead, SourceHead, source_head};
pub use source::{ReadStatus, SourceOutput};
pub(crate) use thread::{Events, TaskHandle, TaskServices, start};
pub use time::Timestamp;
pub(crate) use time::{END_OF_TIME, Mark, NO_TIMESTAMP, millis};
pub(crate) use two_inputs::{ProcessSecond, link_two_inputs};
pub use watermark_strategy::WatermarkStrategy;
pub(crate) use watermarker::Watermarker;
