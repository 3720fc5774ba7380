//! Gathers all that a decision needs. At rest, that is caches and memory, and no request.

mod certificates;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, Secret};
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use riffle_crds::{DesiredState, Revision};
use riffle_protocol::api::TaskManagerStatus;

use crate::caches::{of_job, pick};
use crate::children::{Kind, SPEC_FILE, TOKEN_KEY, Token};
use crate::context::Reconcile;
use crate::error::Error;
use crate::follower::Follower;
use crate::job_manager::{Contact, Target};
use crate::memory::Tombstone;
use crate::names::{JOB_LABEL, MANAGED_BY_LABEL, OPERATOR, Role};
use crate::observation::{EarlierJobs, Observation};
use crate::pods;
use crate::spec::ValidSpec;
use crate::status::{has_ended, own_status};

/// A pod that is Pending for longer is worth a look at its Events.
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(5);
/// Secrets are not watched, so a job's is read this often, unless the job is suspended.
const SECRET_RECHECK: Duration = Duration::from_secs(60);
/// How long a deleted pod that no JobManager lists is remembered, in case the next one asks.
const TOMBSTONE_LIFETIME: Duration = Duration::from_mins(10);

impl Reconcile<'_> {
    pub async fn observe(&mut self) -> Result<Observation, Error> {
        let (caches, now) = (&self.context.caches, Timestamp::now());
        let mut pods = of_job(&caches.pods, &self.names);
        let is_dormant = pods.is_empty() && self.job.spec.job.state == DesiredState::Suspended;
        self.read_certificates(is_dormant, now).await?;
        let job_manager = self.follow(&pods);
        let listed = match &job_manager {
            Contact::Answered(live) => live.task_managers.as_slice(),
            Contact::Pending | Contact::Away(_) => &[],
        };
        let lost = listed.iter().filter(|task_manager| task_manager.lost.is_some());
        let since = |id| self.notes.lost_since.get(id).copied().unwrap_or(now);
        self.notes.lost_since = lost.map(|lost| (lost.id.clone(), since(&lost.id))).collect();
        let deleted_pods = self.account_for(listed, &mut pods).await?;

        let is_stuck = |pod: &&Arc<Pod>| {
            pods::phase(pod) == Some("Pending")
                && pod.metadata.deletion_timestamp.is_none()
                && pod.creation_timestamp().is_some_and(|created| now.duration_since(created.0) > STUCK_AFTER)
        };
        let stuck_pod = pods.iter().find(is_stuck);
        let is_unbound = |claim: &Arc<PersistentVolumeClaim>| {
            claim.status.as_ref().and_then(|status| status.phase.as_deref()) != Some("Bound")
        };
        let unbound_claim = of_job(&caches.claims, &self.names).into_iter().find(is_unbound);
        let mut warnings = HashMap::new();
        if let Some(pod) = stuck_pod {
            for uid in pod.uid().into_iter().chain(unbound_claim.as_ref().and_then(|claim| claim.uid())) {
                warnings.extend(self.latest_warning(&uid).await.map(|warning| (uid, warning)));
            }
        }

        let token = self.token(is_dormant, stuck_pod.is_some()).await?;
        let children = caches.children(&self.names);
        self.recall_specs(&children).await?;
        let rejected = self.notes.rejected_spec.clone();
        Ok(Observation {
            now,
            watched_since: *self.notes.watched_since.get_or_insert(now),
            recorded_specs: self.notes.recorded_specs.clone(),
            operator_namespace: self.context.client.default_namespace().to_owned(),
            job: self.job.clone(),
            pod_options: self.context.pod_options.clone(),
            token,
            is_token_refused: self.notes.follower.as_ref().is_some_and(Follower::is_token_refused),
            certificate: self.notes.certificate.clone(),
            tls_flaw: self.tls_flaw(),
            children,
            earlier_jobs: self.find_earlier_jobs().await?,
            deployments: of_job(&caches.deployments, &self.names),
            unbound_claim,
            has_stuck_pod: stuck_pod.is_some(),
            warnings,
            pods,
            deleted_pods,
            job_manager,
            loads: self.notes.follower.as_ref().map(Follower::loads).unwrap_or_default(),
            lost_since: self.notes.lost_since.clone(),
            rejected_spec: rejected.filter(|(of, _)| *of == self.job.metadata.generation).map(|(_, why)| why),
            refusal: self.notes.refusal.clone(),
        })
    }

    /// A cache may be behind a restore, so ConfigMaps are listed afresh before a job is taken for a new one.
    async fn find_earlier_jobs(&self) -> Result<EarlierJobs, Error> {
        let (caches, names) = (&self.context.caches, &self.names);
        let mut config_maps = Vec::new();
        let is_new = own_status(&self.job).is_none_or(|status| status.revision.is_none());
        if is_new && self.job.spec.job.state == DesiredState::Running {
            let api = Api::<ConfigMap>::namespaced(self.context.client.clone(), &names.namespace);
            let labels = format!("{MANAGED_BY_LABEL}={OPERATOR},{JOB_LABEL}={}", names.short_name());
            let listed = api.list(&ListParams::default().labels(&labels)).await;
            config_maps = listed.map_err(Error::during("list ConfigMaps"))?.items;
        }
        let is_of_earlier_job = |object: &ObjectMeta| names.is_of_earlier_job(object);
        Ok(EarlierJobs {
            objects: caches.select(is_of_earlier_job),
            pods: pick(&caches.pods, is_of_earlier_job),
            config_maps,
        })
    }

    /// Points the follower at the newest JobManager of the recorded revision, and returns what it has heard.
    fn follow(&mut self, pods: &[Arc<Pod>]) -> Contact {
        let is_first = self.notes.watched_since.is_none();
        let target =
            Target::find(&self.job, pods).filter(|_| !self.job.status.as_ref().is_some_and(has_ended));
        let earlier = self.notes.follower.take().filter(|follower| Some(&follower.target) == target.as_ref());
        let Some(target) = target else { return Contact::Away("no pod runs".to_owned()) };
        let pem = target.tls.as_ref().and_then(|tls| self.notes.tls_secrets.get(&tls.secret)?.pem.clone());
        let contact = match earlier {
            Some(follower) if follower.pem == pem => return self.notes.follower.insert(follower).contact(),
            Some(follower) => follower.contact(),
            None if is_first => Contact::Pending,
            None => Contact::Away(format!("pod {} is starting", target.pod)),
        };
        match Follower::start(target, pem, contact, self.context.waker(&self.names)) {
            Ok(follower) => self.notes.follower.insert(follower).contact(),
            Err(why) => Contact::Away(why),
        }
    }

    /// Takes each recorded spec from the FlinkJob while it has it, and otherwise from the revision's ConfigMap.
    async fn recall_specs(&mut self, children: &[(Kind, ObjectMeta)]) -> Result<(), Error> {
        let status = self.job.status.iter();
        let recorded: Vec<_> = status.flat_map(|it| it.revision.iter().chain(&it.stable_revision)).collect();
        let specs = &mut self.notes.recorded_specs;
        specs.retain(|hash, _| recorded.iter().any(|revision| revision.spec_hash == *hash));
        for revision @ Revision { number, spec_hash, .. } in recorded {
            let name = self.names.config_map(*number);
            if ValidSpec::of_revision(&self.job.spec, revision).is_some() {
                specs.insert(spec_hash.clone(), Arc::new(self.job.spec.clone()));
            } else if !specs.contains_key(spec_hash)
                && children.iter().any(|(_, it)| it.name.as_ref() == Some(&name))
            {
                let api = Api::<ConfigMap>::namespaced(self.context.client.clone(), &self.names.namespace);
                let found =
                    api.get_opt(&name).await.map_err(Error::during(format!("read ConfigMap {name}")))?;
                let spec = found.and_then(|map| serde_json::from_str(map.data?.get(SPEC_FILE)?).ok());
                let spec = spec.filter(|spec| ValidSpec::of_revision(spec, revision).is_some());
                specs.extend(spec.map(|spec| (spec_hash.clone(), Arc::new(spec))));
            }
        }
        Ok(())
    }

    /// Finds a pod or a tombstone for each listed TaskManager. The cache may be behind the JobManager, so only the
    /// API server can say that a pod does not exist.
    async fn account_for(
        &self,
        listed: &[TaskManagerStatus],
        pods: &mut Vec<Arc<Pod>>,
    ) -> Result<HashMap<String, Option<Arc<Pod>>>, Error> {
        let listed: HashSet<&str> = listed.iter().map(|task_manager| task_manager.id.name.as_str()).collect();
        let cached: HashSet<String> = pods.iter().map(|pod| pod.name_any()).collect();
        let prefix = self.names.deployment(Role::TaskManager);
        let api = Api::<Pod>::namespaced(self.context.client.clone(), &self.names.namespace);
        for &name in &listed {
            let could_be_ours =
                name.starts_with(&prefix) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
            if !could_be_ours || cached.contains(name) || self.memory.tombstones().contains_key(name) {
                continue;
            }
            match api.get_opt(name).await.map_err(Error::during(format!("read pod {name}")))? {
                Some(pod) => pods.push(Arc::new(pod)),
                None => {
                    let unobserved = Tombstone { last_seen: None, since: Instant::now() };
                    self.memory.tombstones().entry(name.to_owned()).or_insert(unobserved);
                }
            }
        }
        let mut tombstones = self.memory.tombstones();
        tombstones.retain(|name, stone| {
            listed.contains(name.as_str()) || stone.since.elapsed() < TOMBSTONE_LIFETIME
        });
        Ok(tombstones.iter().map(|(name, stone)| (name.clone(), stone.last_seen.clone())).collect())
    }

    /// A volume that cannot be mounted or provisioned shows nowhere but in Events.
    async fn latest_warning(&self, uid: &str) -> Option<String> {
        let api = Api::<Event>::namespaced(self.context.client.clone(), &self.names.namespace);
        let about = ListParams::default().fields(&format!("involvedObject.uid={uid},type=Warning"));
        let events =
            api.list(&about).await.inspect_err(|error| tracing::warn!("cannot list Events: {error}")).ok()?;
        let events = events.into_iter().filter(|event| event.reason.as_deref() != Some("FailedScheduling"));
        events.max_by_key(|event| event.last_timestamp.clone())?.message
    }

    /// A deleted Secret comes back with the remembered token, so that new pods can join those that run.
    async fn token(&mut self, is_dormant: bool, pods_may_lack_it: bool) -> Result<Token, Error> {
        let is_fresh = self.notes.secret_seen.is_some_and(|seen| seen.elapsed() < SECRET_RECHECK);
        let can_wait = is_dormant && self.notes.token.is_some();
        if !(is_fresh || can_wait) || pods_may_lack_it {
            let name = self.names.secret();
            let api = Api::<Secret>::namespaced(self.context.client.clone(), &self.names.namespace);
            let secret = api.get_opt(&name).await.map_err(Error::during(format!("read Secret {name}")))?;
            let token = secret
                .filter(|secret| self.names.owns(&secret.metadata))
                .and_then(|secret| String::from_utf8(secret.data?.remove(TOKEN_KEY)?.0).ok().map(Token));
            self.notes.pod_secret_seen = None;
            self.notes.secret_seen = token.is_some().then(Instant::now);
            self.notes.token = token.or(self.notes.token.take());
        }
        let token = self.notes.token.clone().map_or_else(new_token, Ok)?;
        Ok(self.notes.token.insert(token).clone())
    }
}

fn new_token() -> Result<Token, Error> {
    let mut bytes = [0; 32];
    let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
    random.fill(&mut bytes).map_err(|_| Error::NoRandomness)?;
    Ok(Token(bytes.iter().map(|byte| format!("{byte:02x}")).collect()))
}
