//! Windows: how records are grouped, how a group is folded, and when it is emitted.

mod assigner;
mod calendar;
mod count;
mod early;
mod fold;
mod function;
mod panes;
mod sides;
mod slices;
mod timed;

pub use assigner::{TimeWindow, Windows};
pub use calendar::Calendar;
pub(crate) use count::CountWindows;
pub use fold::AggregateFunction;
pub(crate) use fold::{Aggregate, Fold, KeepAll, Reduce};
pub use function::WindowContext;
pub(crate) use function::WindowFunction;
pub(crate) use sides::{Either, KeepSides, Sides};
pub(crate) use timed::{Lateness, TimeWindows};
