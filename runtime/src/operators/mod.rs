//! The operators that run in a task, each with the trait that a job implements for it and the context that it passes.
//!
//! They know nothing of streams or graphs: `api` puts them into one.

mod async_io;
mod interval_join;
mod key_selector;
mod keyed_process;
mod keyed_scope;
mod map_with_state;
mod output_tag;
mod process;
mod runtime_context;
mod stateless;
mod timers;
mod timestamps;
mod window;

pub(crate) use async_io::AsyncWait;
pub use async_io::{AsyncFunction, AsyncIo};
pub use interval_join::JoinContext;
pub(crate) use interval_join::{Joiner, Side};
pub(crate) use key_selector::{KeySelector, OwnKey, Selector};
pub(crate) use keyed_process::KeyedProcess;
pub use keyed_process::KeyedProcessFunction;
pub(crate) use keyed_scope::{AllKeys, KeyedScope};
pub use keyed_scope::{KeyedContext, KeyedRuntimeContext, TimeDomain, TimeRules, Timer};
pub(crate) use map_with_state::{MapWithState, open_reduce};
pub use output_tag::OutputTag;
pub(crate) use process::Process;
pub use process::{Context, ProcessFunction};
pub(crate) use runtime_context::UnkeyedStates;
pub use runtime_context::{OperatorState, RuntimeContext};
pub(crate) use stateless::Stateless;
pub(crate) use timestamps::AssignTimestamps;
pub(crate) use window::{
    Aggregate, CountWindows, Either, Fold, KeepAll, KeepSides, Lateness, Reduce, Sides, TimeWindows,
    WindowFunction,
};
pub use window::{AggregateFunction, Calendar, TimeWindow, WindowContext, Windows};
