//! End-to-end tests on a real Kubernetes.
//!
//! A plain `cargo test` lists them as ignored. `make test` and CI run them, and fail without a cluster. They are
//! one program because they take turns at the cluster through a lock in memory.

// Helpers of tests fail by panicking too.
#![allow(clippy::unwrap_used)]

mod api_use;
mod cannot_start;
mod converted;
mod elastic;
mod examples;
mod flink_api;
mod from_release;
mod job_manager_loss;
#[cfg(feature = "connectors")]
mod kafka;
mod large_state;
mod lifecycle;
mod monitoring;
mod network_policy;
mod recovery;
mod snapshots;
mod sql;
mod suspension;
mod task_manager_loss;
mod tls;
mod trouble;
mod upgrades;
mod whole_cluster;
