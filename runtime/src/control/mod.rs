//! What JobManager, TaskManagers and tasks say to each other, and how it travels.

#[cfg(feature = "tls")]
mod certificates;
mod clock;
mod link;
mod messages;
mod notice;
mod peers;
mod restore;
mod tasks;
mod transport;
pub(crate) mod wire;

pub(crate) use clock::{Clock, Time, timestamp};
pub(crate) use link::Link;
pub(crate) use messages::{
    Command, Deployment, ExecutionReport, Order, Pause, RegionAttempt, Registration, Report, ReportBody,
    SlottedTask,
};
pub(crate) use notice::{ALIGNMENT_PATIENCE, Exchanged, Feed, Notice, Positions};
pub(crate) use peers::Peers;
pub(crate) use restore::{Restore, RestorePart, StateFilter};
pub(crate) use tasks::{Completion, TRACE_MARK, TaskCommand, TaskDeployment, TaskEvent, TaskFailure};
pub(crate) use transport::Transport;
pub(crate) use wire::PROTOCOL_VERSION;
