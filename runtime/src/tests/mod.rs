//! Tests that drive whole tasks through their commands and events, with no JobManager.

mod async_io;
mod backpressure;
mod changing_state;
mod checkpoints;
mod enrichment;
mod event_time;
mod flink;
pub(crate) mod harness;
mod keyed_state;
mod large_state;
mod layers;
mod lifecycle;
mod operators;
mod overtaking;
mod records;
mod restore;
mod source_watermarks;
mod stored_state;
mod test_kit;
mod traces;
mod two_inputs;
mod windows;
