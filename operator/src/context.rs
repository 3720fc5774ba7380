//! What the steps of a reconcile work with: clients, caches and the job's memory.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::future::BoxFuture;
use futures::{FutureExt, SinkExt};
use kube::Client;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::ObjectRef;
use riffle_crds::FlinkJob;

use crate::caches::{Caches, Scope};
use crate::children::PodOptions;
use crate::error::Error;
use crate::memory::{Memories, Memory, Notes};
use crate::metrics;
use crate::names::Names;

/// The client has no timeout of its own.
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(30);

/// A FlinkJob that may not parse, which must not break the watch of the others.
pub type GuardedJob = DeserializeGuard<FlinkJob>;

/// What all reconciles share.
pub struct Context {
    pub client: Client,
    pub caches: Caches,
    pub scope: Scope,
    pub pod_options: PodOptions,
    pub memories: Arc<Memories>,
    pub wake_ups: mpsc::Sender<ObjectRef<GuardedJob>>,
}

impl Context {
    /// A function that has the job reconciled.
    pub fn waker(&self, job: &Names) -> impl Fn() -> BoxFuture<'static, ()> + Send + Sync + use<> {
        let (wake_ups, job) = (self.wake_ups.clone(), ObjectRef::new(&job.job).within(&job.namespace));
        move || {
            let (mut wake_ups, job) = (wake_ups.clone(), job.clone());
            // The queue closes only when the operator stops.
            async move { wake_ups.send(job).await.unwrap_or_default() }.boxed()
        }
    }
}

/// One reconcile of one job.
pub struct Reconcile<'a> {
    pub context: &'a Context,
    pub job: Arc<FlinkJob>,
    pub names: Names,
    pub memory: &'a Memory,
    pub notes: &'a mut Notes,
}

/// Runs the steps of one reconcile, for a limited time, and measures them.
pub async fn in_time<T>(controller: &str, steps: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let limited =
        async { tokio::time::timeout(RECONCILE_TIMEOUT, steps).await.unwrap_or(Err(Error::Timeout)) };
    metrics::measure(controller, limited).await
}
