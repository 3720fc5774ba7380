//! What a job implements and chooses for async I/O.

use std::time::Duration;

use crate::{Error, Record, Result};

/// Flink's default.
const DEFAULT_CAPACITY: usize = 100;

/// How an asynchronous operator makes its requests: in which order results leave, how long one may take, and how
/// many there are at a time.
#[derive(Clone, Copy, Debug)]
pub struct AsyncIo {
    pub(crate) is_ordered: bool,
    pub(crate) timeout: Duration,
    pub(crate) capacity: usize,
    pub(crate) delays_stop: bool,
}

impl AsyncIo {
    /// Results leave in the order of their records: Flink's `orderedWait`.
    pub fn ordered(timeout: Duration) -> Self {
        Self { is_ordered: true, timeout, capacity: DEFAULT_CAPACITY, delays_stop: false }
    }

    /// Results leave as they come, but never across a watermark: Flink's `unorderedWait`.
    pub fn unordered(timeout: Duration) -> Self {
        Self { is_ordered: false, ..Self::ordered(timeout) }
    }

    /// Sets how many requests of each subtask may be running, or done and waiting for their turn. The default is 100.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Makes a stop wait for all requests, so that the next revision need not understand their records.
    #[doc(hidden)]
    #[must_use]
    pub fn delaying_stop(self) -> Self {
        Self { delays_stop: true, ..self }
    }
}

/// Makes a request for each record. Requests run at the same time, on a tokio runtime.
///
/// A checkpoint holds the records whose results have not left yet, and a restore makes their requests again. So each
/// result counts once, but the other system may see a request twice.
///
/// ```
/// use std::time::Duration;
///
/// use riffle::{AsyncFunction, AsyncIo, Counter, DataStream, Result};
///
/// struct Resolve {
///     timeouts: Counter,
/// }
///
/// impl AsyncFunction for Resolve {
///     type In = String;
///     type Out = String;
///
///     async fn invoke(&self, host: String) -> Result<Vec<String>> {
///         Ok(tokio::net::lookup_host((host, 443)).await?.map(|address| address.ip().to_string()).collect())
///     }
///
///     fn timeout(&self, _host: String) -> Result<Vec<String>> {
///         self.timeouts.inc();
///         Ok(Vec::new())
///     }
/// }
///
/// fn addresses(hosts: &DataStream<String>) -> DataStream<String> {
///     let io = AsyncIo::unordered(Duration::from_secs(5));
///     hosts.process_async(io, |runtime| Ok(Resolve { timeouts: runtime.counter("timeouts")? })).uid("resolve")
/// }
/// ```
pub trait AsyncFunction: Send + Sync + 'static {
    /// What it takes.
    type In: Record;
    /// What it emits.
    type Out: Record;

    /// Gives any number of results, which get the record's timestamp. An error fails the task, and its region
    /// restarts. The future is dropped at its timeout, and when the task ends.
    fn invoke(&self, record: Self::In) -> impl Future<Output = Result<Vec<Self::Out>>> + Send;

    /// Gives the results of a request that took too long. By default it fails the task.
    fn timeout(&self, _record: Self::In) -> Result<Vec<Self::Out>> {
        Err(Error::msg("raise the timeout, or give a fallback in `AsyncFunction::timeout`"))
    }
}
