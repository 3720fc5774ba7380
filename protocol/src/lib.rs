//! What Riffle's operator and runtime share.
//!
//! - [`ids`]: the names of runs, tasks and TaskManagers.
//! - [`state`]: job and execution states, and the legal transitions.
//! - [`config`]: configuration keys, their defaults and spellings.
//! - [`api`]: the JobManager's HTTP API.
//! - [`env`](mod@env): how a process is told its role.
//! - `port` and `tls`, each a cargo feature: how a process listens, and how its connections are encrypted.
//!
//! This crate is internal to Riffle: jobs depend on `riffle-runtime` alone.

pub mod api;
pub mod config;
pub mod env;
pub mod ids;
#[cfg(feature = "port")]
pub mod port;
mod scaling;
pub mod state;
#[cfg(feature = "tls")]
pub mod tls;
