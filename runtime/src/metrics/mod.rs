//! Metrics: what tasks count, what operators register, and the text that Prometheus gets.

mod diagnosis;
mod exposition;
mod kinds;
mod meters;
mod registry;
mod sample;
mod tasks;
#[cfg(test)]
mod tests;

pub(crate) use diagnosis::{Diagnosis, HotKey, StateSize};
pub(crate) use exposition::{Exposition, Labels};
pub use kinds::{Counter, Gauge, Histogram};
pub(crate) use meters::{OperatorMeters, Role, TaskMeters, Wait};
pub(crate) use registry::{MetricGroup, Owner, counter_totals, expose_tasks};
pub(crate) use sample::{Flow, StateSample, TaskSample};
pub(crate) use tasks::{RunningTask, operator_id};
