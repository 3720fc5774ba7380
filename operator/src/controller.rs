//! Wires watches and followers to reconciles. Jobs are reconciled side by side, so none holds up another.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::WatchStreamExt;
use kube::runtime::controller::{Action, Controller};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::caches::{self, Caches, Scope};
use crate::children::PodOptions;
use crate::context::{Context, GuardedJob, Reconcile, in_time};
use crate::decide::decide;
use crate::memory::Memories;
use crate::names::{self, JOB_ANNOTATION, MANAGED_BY_LABEL, Names, OPERATOR};
use crate::{metrics, snapshots};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const WAKE_UP_QUEUE: usize = 256;

/// Reconciles the FlinkJobs and snapshots of one scope for as long as it is polled.
pub async fn run(client: Client, scope: Scope, pod_options: PodOptions) -> anyhow::Result<()> {
    let memories = Arc::new(Memories::default());
    let (jobs, job_events) = caches::watch::<GuardedJob>(&client, watcher::Config::default(), &scope);
    let _listed = metrics::work_on(jobs.clone());
    let job_events = job_events.inspect({
        let (jobs, memories) = (jobs.clone(), memories.clone());
        move |event| {
            if matches!(event, Event::Delete(_) | Event::InitDone) {
                memories.keep_only(&jobs.state().iter().filter_map(|job| job.uid()).collect());
            }
        }
    });

    let (wake_ups, woken) = mpsc::channel(WAKE_UP_QUEUE);
    let mut watches = ChildWatches { client: &client, scope: &scope, jobs: &jobs, triggers: Vec::new() };
    let deletions = memories.clone();
    let caches = Caches {
        pods: watches.add(move |pod: &Pod| deletions.record_deletion(pod)),
        deployments: watches.add(|_| ()),
        claims: watches.add(|_| ()),
        config_maps: watches.add(|_| ()),
        services: watches.add(|_| ()),
        budgets: watches.add(|_| ()),
        network_policies: watches.add(|_| ()),
    };
    let triggers = stream::select(stream::select_all(watches.triggers), woken);
    let context = Arc::new(Context { client, caches, scope, pod_options, memories, wake_ups });
    let reconciles = Controller::for_stream(job_events.map(Ok).applied_objects(), jobs)
        .reconcile_on(triggers)
        .run(reconcile, |_, never, _| match *never {}, context.clone());
    tokio::select! {
        _ = reconciles.count() => {}
        () = snapshots::run(context) => {}
    }
    anyhow::bail!("the controller stopped")
}

/// Collects the watches of children, as streams of the jobs to reconcile.
struct ChildWatches<'a> {
    client: &'a Client,
    scope: &'a Scope,
    jobs: &'a Store<GuardedJob>,
    triggers: Vec<BoxStream<'static, ObjectRef<GuardedJob>>>,
}

impl ChildWatches<'_> {
    fn add<K>(&mut self, deleted: impl Fn(&K) + Send + 'static) -> Store<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let ours = watcher::Config::default().labels(&format!("{MANAGED_BY_LABEL}={OPERATOR}"));
        let (store, events) = caches::watch::<K>(self.client, ours, self.scope);
        let events = events.inspect(move |event| {
            if let Event::Delete(object) = event {
                deleted(object);
            }
        });
        self.triggers.push(affected_jobs(events, self.jobs.clone()).boxed());
        store
    }
}

fn affected_jobs<K: Resource>(
    events: impl Stream<Item = Event<K>>,
    jobs: Store<GuardedJob>,
) -> impl Stream<Item = ObjectRef<GuardedJob>> {
    events.flat_map(move |event| {
        stream::iter(match event {
            Event::Apply(child) | Event::Delete(child) => {
                let job =
                    names::annotation(child.meta(), JOB_ANNOTATION).zip(child.meta().namespace.as_deref());
                job.map(|(name, namespace)| ObjectRef::new(name).within(namespace)).into_iter().collect()
            }
            // What vanished while the watch was broken is not announced.
            Event::InitDone => jobs.state().iter().map(|job| ObjectRef::from_obj(job.as_ref())).collect(),
            Event::Init | Event::InitApply(_) => Vec::new(),
        })
    })
}

async fn reconcile(job: Arc<GuardedJob>, context: Arc<Context>) -> Result<Action, std::convert::Infallible> {
    let job = match &job.0 {
        // Kubernetes deletes the children. The controllers in `snapshots` take the savepoint on deletion.
        Ok(job) if job.metadata.deletion_timestamp.is_some() => return Ok(Action::await_change()),
        Ok(job) => Arc::new(job.clone()),
        Err(error) => {
            tracing::error!("cannot read the FlinkJob; is the operator older than its definition? {error}");
            return Ok(Action::await_change());
        }
    };
    let names = Names::of(&job);
    let memory = context.memories.of(&names.uid);
    context.scope.wait().await;
    let mut notes = memory.notes.lock().await;
    if notes.superseded_version.is_some() && notes.superseded_version == job.metadata.resource_version {
        return Ok(Action::await_change());
    }

    let mut reconcile = Reconcile { context: &context, job, names, memory: &memory, notes: &mut notes };
    let steps = async {
        let seen = reconcile.observe().await?;
        reconcile.apply(&seen, decide(&seen)).await
    };
    let delay = match in_time("job", steps).await {
        Ok(recheck) => {
            notes.failures = 0;
            recheck
        }
        Err(error) => {
            if error.is_stale() {
                tracing::debug!("{error}");
            } else {
                tracing::warn!("{error}");
            }
            notes.failures = notes.failures.saturating_add(1);
            let backoff = FIRST_RETRY.saturating_mul(2u32.saturating_pow(notes.failures - 1));
            backoff.min(LONGEST_RETRY).mul_f64(0.75 + fastrand::f64() / 4.0)
        }
    };
    Ok(Action::requeue(delay))
}
