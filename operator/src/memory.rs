//! What the operator remembers of a job between reconciles. Losing it costs a few requests, never correctness.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use riffle_crds::FlinkJobSpec;
use riffle_protocol::ids::TaskManagerId;
use riffle_protocol::tls::Pem;

use crate::certificate::Certificate;
use crate::children::{Kind, Token};
use crate::follower::Follower;
use crate::names::{self, JOB_UID_LABEL};
use crate::rate_limiter::RateLimiter;

/// The memory of every job, by uid.
#[derive(Default)]
pub struct Memories(Mutex<HashMap<String, Arc<Memory>>>);

impl Memories {
    pub fn of(&self, uid: &str) -> Arc<Memory> {
        lock(&self.0).entry(uid.to_owned()).or_default().clone()
    }

    /// Forgets all other jobs, which stops their followers.
    pub fn keep_only(&self, uids: &HashSet<String>) {
        lock(&self.0).retain(|uid, _| uids.contains(uid));
    }

    /// Keeps the last known state of a deleted pod, which tells why it went.
    pub fn record_deletion(&self, pod: &Pod) {
        let memory =
            names::label(&pod.metadata, JOB_UID_LABEL).and_then(|uid| lock(&self.0).get(uid).cloned());
        if let Some(memory) = memory {
            let tombstone = Tombstone { last_seen: Some(Arc::new(pod.clone())), since: Instant::now() };
            memory.tombstones().insert(pod.name_any(), tombstone);
        }
    }
}

/// The memory of one job.
#[derive(Default)]
pub struct Memory {
    /// Apart from the rest, because the pod watch adds to it while a reconcile runs.
    tombstones: Mutex<HashMap<String, Tombstone>>,
    pub notes: tokio::sync::Mutex<Notes>,
}

impl Memory {
    /// Deleted pods, by name.
    pub fn tombstones(&self) -> MutexGuard<'_, HashMap<String, Tombstone>> {
        lock(&self.tombstones)
    }
}

/// A pod that is known to be gone.
pub struct Tombstone {
    /// `None` if it went unobserved.
    pub last_seen: Option<Arc<Pod>>,
    pub since: Instant,
}

/// A Secret that should hold a certificate for the job, as it was last read or written.
pub struct TlsSecret {
    pub seen: Instant,
    pub stored: Option<Certificate>,
    /// Why that cannot be used.
    pub flaw: Option<String>,
    /// The latest that could.
    pub pem: Option<Pem>,
}

/// What one reconcile leaves for the next.
pub struct Notes {
    pub follower: Option<Follower>,
    /// When this process first observed the job.
    pub watched_since: Option<Timestamp>,
    /// The specs of the deployed and of the stable revision, by hash.
    pub recorded_specs: HashMap<String, Arc<FlinkJobSpec>>,
    pub token: Option<Token>,
    /// When the Secret was last seen to exist.
    pub secret_seen: Option<Instant>,
    /// The copy for pods that has been seen to exist since the Secret was last read.
    pub pod_secret_seen: Option<String>,
    /// Those of the edited spec and of the deployed revision, by name.
    pub tls_secrets: HashMap<String, TlsSecret>,
    /// What the operator's own Secret should hold.
    pub certificate: Option<Certificate>,
    /// When each lost TaskManager was first listed as such, in unbroken contact with the JobManager.
    pub lost_since: HashMap<TaskManagerId, Timestamp>,
    /// A generation whose children the API server rejected in a dry run, and why.
    pub rejected_spec: Option<(Option<i64>, String)>,
    /// Why the API server last refused a child.
    pub refusal: Option<String>,
    /// For each child, hashes of what was last applied and of the version of the object that resulted.
    pub applied: HashMap<(Kind, String), (String, String)>,
    /// The `resourceVersion` that the last status write replaced. A cache that still has it is behind.
    pub superseded_version: Option<String>,
    pub status_written: Option<Instant>,
    pub status_limiter: RateLimiter,
    /// The message of each notice that stands and has been published, by key.
    pub published: HashMap<String, String>,
    pub event_limiter: RateLimiter,
    /// Reconciles that failed in a row.
    pub failures: u32,
}

impl Default for Notes {
    fn default() -> Self {
        Self {
            follower: None,
            watched_since: None,
            recorded_specs: HashMap::new(),
            token: None,
            secret_seen: None,
            pod_secret_seen: None,
            tls_secrets: HashMap::new(),
            certificate: None,
            lost_since: HashMap::new(),
            rejected_spec: None,
            refusal: None,
            applied: HashMap::new(),
            superseded_version: None,
            status_written: None,
            status_limiter: RateLimiter::new(30, Duration::from_secs(2)),
            published: HashMap::new(),
            event_limiter: RateLimiter::new(50, Duration::from_secs(10)),
            failures: 0,
        }
    }
}

/// No critical section here can leave a map half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
