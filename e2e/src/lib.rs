//! The harness of Riffle's end-to-end tests, which are in `tests/cluster`. Run them with `make test-cluster`.
//!
//! It drives the real `helm` and `kubectl`, as a user would. A failed check panics, and the test's [`Namespace`]
//! then prints its jobs, Events and logs.

mod backup;
mod browser;
mod cluster;
#[cfg(all(doctest, feature = "connectors"))]
mod docs;
mod faults;
mod job;
#[cfg(feature = "connectors")]
mod kafka;
pub mod large_state;
mod namespace;
mod operator;
pub mod output;
mod prometheus;
mod s3;
mod sequence;
mod shell;
mod test_job;

pub use backup::Backup;
pub use browser::Browser;
pub use cluster::{Cluster, EXAMPLES_IMAGE, Undo};
pub use faults::Container;
pub use job::{Job, Status};
#[cfg(feature = "connectors")]
pub use kafka::Kafka;
pub use namespace::Namespace;
pub use operator::{OPERATOR_NAMESPACE, Request};
pub use prometheus::Prometheus;
pub use s3::S3Server;
pub use sequence::Sequence;
pub use shell::{Listener, eventually, repository, run};
pub use test_job::TestJob;
