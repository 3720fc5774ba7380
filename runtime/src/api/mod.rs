//! The DataStream API: what a job calls to build its graph, and to use its state.

mod async_io;
mod broadcast;
mod connect;
mod connector;
mod env;
mod event_time;
mod failures;
mod interval_join;
mod keyed;
mod keyed_connect;
mod process;
mod side_input;
mod state;
mod stream;
mod temporal_join;
mod transform;
mod window_join;
mod windowed;

pub use broadcast::{
    BroadcastContext, BroadcastProcessFunction, KeyedBroadcastContext, KeyedBroadcastProcessFunction,
};
pub use connect::{CoProcessFunction, ConnectedStreams};
pub(crate) use connector::Declaration;
pub use connector::{DataStreamSink, Sink, Source};
pub use env::StreamEnv;
pub use failures::{FailedRecord, FallibleStream};
pub use interval_join::IntervalJoin;
pub use keyed::KeyedStream;
pub use keyed_connect::{KeyedCoProcessFunction, KeyedConnectedStreams};
pub use state::{BroadcastState, ListState, MapState, Ttl, ValueState};
pub use stream::DataStream;
pub use temporal_join::TemporalJoin;
pub use window_join::WindowJoin;
pub use windowed::WindowedStream;
