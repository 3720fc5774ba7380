//! Decides what to do about one FlinkJob. No I/O, and no clock but [`Observation::now`].

#![deny(clippy::disallowed_methods)]

mod autoscaler;
mod conditions;
mod crashes;
#[cfg(test)]
mod harness;
mod losses;
mod notices;
mod preflight;
mod restore;
mod revision;
mod rollout;
mod shrink;
mod startup_errors;
mod status;
#[cfg(test)]
mod tests;

use std::time::Duration;

use kube::api::ObjectMeta;
use riffle_crds::{FlinkJobStatus, Revision, UpgradePhase};
use riffle_protocol::api::JobStatus;
use rollout::Rollout;

use crate::children::{Child, ChildBuilder, Kind, certificate, network_policy};
use crate::decision::Decision;
use crate::names::{self, Names, Role};
use crate::notice::publishable;
use crate::observation::{LOADS_PER_WINDOW, Observation};
use crate::pods;
use crate::spec::autoscaler::Rules;
use crate::spec::{self, ValidSpec};
use crate::status::{has_ended, own_status};

/// How soon to look again at a job that waits for something that sends no signal, such as time passing.
const RECHECK_SOON: Duration = Duration::from_secs(3);
const RECHECK_AT_REST: Duration = Duration::from_secs(60);

/// What the steps of a decision share.
struct DecisionContext<'a> {
    seen: &'a Observation,
    names: Names,
    /// The edited spec, or why it is refused. A refused spec leaves the deployed revision as it is.
    spec: Result<ValidSpec<'a>, String>,
    rollout: Rollout,
    /// The spec of the rollout's revision. Without it, the children stay as they are.
    running: Option<ValidSpec<'a>>,
    /// The stored status, without the parts that describe an earlier revision.
    known: FlinkJobStatus,
    /// What this revision's JobManager says now.
    live: Option<&'a JobStatus>,
    /// What a restored job is waiting for. While it waits, no child is created or deleted.
    awaited: Option<String>,
    secrets: Vec<String>,
}

pub fn decide(seen: &Observation) -> Decision {
    let stored = own_status(&seen.job).cloned().unwrap_or_default();
    let context = DecisionContext::new(seen, &stored);
    let startup_error = startup_errors::find(&context);
    let mut status = status::build(&context, startup_error.as_ref());
    status.conditions = conditions::build(&context, &status, startup_error.as_ref());

    let ended = has_ended(&status);
    let mut children = match (&context.running, &status.revision) {
        (Some(spec), Some(revision)) if !ended && context.awaited.is_none() => {
            context.builder(&status, spec, revision).children()
        }
        _ => Vec::new(),
    };
    let phase = |status: &FlinkJobStatus| status.upgrade.as_ref().map(|it| (it.generation, it.phase));
    let (starts_revision, starts_phase) =
        (number(&status.revision) != number(&stored.revision), phase(&status) != phase(&stored));
    let mut dry_run = Vec::new();
    match (&context.spec, &status.upgrade, &status.revision) {
        (Ok(spec), None, Some(revision)) if starts_revision && revision.spec_hash == spec.hash() => {
            dry_run.clone_from(&children);
        }
        (Ok(spec), Some(upgrade), deployed) if upgrade.phase != UpgradePhase::Blocked => {
            let candidate = revision::next(seen, &status, deployed.as_ref(), spec);
            let builder = context.builder(&status, spec, &candidate);
            if starts_phase && upgrade.spec_hash.is_some() {
                dry_run = builder.children();
            }
            if upgrade.phase == UpgradePhase::Verifying {
                let mut preflight: Vec<_> =
                    builder.preflight(upgrade.generation, deployed.as_ref()).collect();
                preflight
                    .retain(|new| children.iter().all(|it| (it.kind, &it.name) != (new.kind, &new.name)));
                children.extend(preflight);
            }
        }
        _ => {}
    }
    if let Some(own) = seen.certificate.as_ref().filter(|_| !children.is_empty()) {
        children.insert(0, certificate(&context.names, own));
    }
    // The NetworkPolicy follows the edited spec, so that a rollback does not loosen it. It is applied last, so that
    // an invalid one blocks no other child.
    let may_have_pods = !ended && status.revision.is_some() && context.awaited.is_none();
    let policy = seen.job.spec.network_policy.as_ref().filter(|_| may_have_pods);
    children.extend(policy.map(|policy| network_policy(&context.names, policy, &seen.operator_namespace)));
    let live = context.live.filter(|_| !ended);
    let losses = live.map(|live| losses::assess(seen, live)).unwrap_or_default();
    let has_pending_pod = seen.pods.iter().any(|pod| pods::phase(pod) == Some("Pending"));
    let waiting = losses.is_waiting || has_pending_pod || context.rollout.is_timed || seen.tls_flaw.is_some();
    let kept_for =
        status.pods_kept_until.as_ref().map(|until| until.0.duration_since(seen.now).unsigned_abs());
    // While the spec is refused there is no new job, so the restored pods may keep running.
    let takes_over = (status.revision.is_some() || ended) && context.awaited.is_none();
    let choice =
        |status: &FlinkJobStatus| status.autoscaler.as_ref().map(|autoscaler| autoscaler.parallelism);
    let requested = live.and_then(|live| Some(live.scaling.as_ref()?.requested));
    // A choice is stored before the JobManager hears of it.
    let parallelism = context.parallelism(&status).filter(|_| choice(&status) == choice(&stored));
    let rules = Rules::of(&seen.job.spec).ok().flatten().filter(|_| requested.is_some());
    Decision {
        parallelism: parallelism
            .map(i32::unsigned_abs)
            .filter(|wanted| requested.is_some_and(|it| it != *wanted)),
        load_interval: rules.map(|rules| rules.metrics_window.unsigned_abs() / LOADS_PER_WINDOW),
        deletion_costs: shrink::deletion_costs(&context),
        stores_status_first: status.revision != stored.revision
            || choice(&status) != choice(&stored)
            || starts_phase
            || ended
            || status.stable_revision != stored.stable_revision,
        dry_run,
        obsolete: context.obsolete(&status, &children),
        leftovers: if takes_over { restore::leftovers(seen, &status) } else { Vec::new() },
        restore_point: restore::restore_point(seen, &status),
        children,
        loss_reports: losses.reports,
        stop: context.rollout.stop.clone(),
        replacements: losses.replacements,
        notices: notices::build(&context, &stored, &status, startup_error.as_ref()),
        recheck: if waiting && !ended { RECHECK_SOON } else { RECHECK_AT_REST }
            .min(kept_for.unwrap_or(Duration::MAX)),
        status,
    }
}

fn number(revision: &Option<Revision>) -> Option<i64> {
    revision.as_ref().map(|revision| revision.number)
}

impl<'a> DecisionContext<'a> {
    fn new(seen: &'a Observation, stored: &FlinkJobStatus) -> Self {
        let spec = match seen.rejected_spec.as_ref().or(seen.tls_flaw.as_ref()) {
            Some(reason) => Err(reason.clone()),
            None => (stored.revision.as_ref())
                .filter(|_| !has_ended(stored))
                .and_then(|revision| ValidSpec::of_revision(&seen.job.spec, revision))
                .map_or_else(|| ValidSpec::new(&seen.job.spec), Ok)
                .and_then(|spec| spec.check_storage(stored)),
        };
        let rollout = rollout::plan(seen, stored, spec.as_ref().ok());
        let revision = rollout.revision.as_ref();
        let specs = || std::iter::once(&seen.job.spec).chain(seen.recorded_specs.values().map(AsRef::as_ref));
        let running =
            revision.and_then(|revision| specs().find_map(|spec| ValidSpec::of_revision(spec, revision)));
        let known = if number(&rollout.revision) == number(&stored.revision) {
            stored.clone()
        } else {
            status::carry_over(stored)
        };
        let live = revision.and_then(|revision| seen.status_of(revision)).filter(|_| !has_ended(&known));
        let secrets = specs().flat_map(spec::secrets).chain([seen.token.0.clone()]).collect();
        let awaited = revision.and_then(|revision| restore::awaited(seen, revision, &known));
        Self { seen, names: Names::of(&seen.job), spec, rollout, running, known, live, awaited, secrets }
    }

    /// What to say of a JobManager that refuses the token.
    fn token_refusal(&self) -> Option<String> {
        (self.live.is_some() && self.seen.is_token_refused).then(|| {
            format!(
                "The JobManager refuses the token in Secret {}, so it takes no savepoint and does not stop. Set a \
                 new `restartNonce`: new pods go on from the latest checkpoints",
                self.names.secret()
            )
        })
    }

    fn builder<'b>(
        &'b self,
        status: &'b FlinkJobStatus,
        spec: &'b ValidSpec,
        revision: &'b Revision,
    ) -> ChildBuilder<'b> {
        ChildBuilder {
            names: &self.names,
            spec,
            revision,
            token: &self.seen.token,
            run_id: status.job_status.as_ref().and_then(|job| job.run_id.as_deref()),
            task_managers: self.task_managers(),
        }
    }

    /// Whether a pod or child is of the revision that should run.
    fn is_current(&self, object: &ObjectMeta) -> bool {
        self.rollout
            .revision
            .as_ref()
            .is_some_and(|revision| names::revision_of(object) == Some(revision.number))
    }

    fn slots_needed(&self) -> Option<i64> {
        let known = || self.known.task_manager.as_ref()?.slots_needed;
        self.live.map(|live| live.slots_needed.into()).or_else(known)
    }

    /// The `job.parallelism` that the revision has, or is being rescaled to.
    fn spec_parallelism(&self) -> Option<i32> {
        self.rollout.rescale.or(self.rollout.revision.as_ref().map(|revision| revision.parallelism))
    }

    /// The parallelism that the job should have.
    fn parallelism(&self, status: &FlinkJobStatus) -> Option<i32> {
        self.spec_parallelism().map(|own| autoscaler::choice(&self.seen.job.spec, status, own).unwrap_or(own))
    }

    /// How many TaskManagers to run. It is 0 until the slots needed are known, because scaling down later could
    /// remove one that has tasks.
    fn task_managers(&self) -> i32 {
        let planned = self.planned_task_managers().filter(|_| !shrink::must_wait(self));
        planned.or_else(|| self.deployed_task_managers()).unwrap_or(0)
    }

    fn planned_task_managers(&self) -> Option<i32> {
        let spec = self.running.as_ref()?;
        let slots = spec.settings.task_slots.get();
        let needed = || i32::try_from(u32::try_from(self.slots_needed()?).ok()?.div_ceil(slots)).ok();
        spec.fields.task_manager.replicas.or_else(needed)
    }

    fn deployed_task_managers(&self) -> Option<i32> {
        let deployed = self.seen.deployments.iter().find(|deployment| {
            Role::TaskManager.is_role_of(&deployment.metadata) && self.is_current(&deployment.metadata)
        });
        deployed?.spec.as_ref()?.replicas
    }

    /// A job that has ended keeps what a later revision needs: its journal, its token and its specs.
    fn obsolete(&self, status: &FlinkJobStatus, wanted: &[Child]) -> Vec<(Kind, ObjectMeta)> {
        let in_use = |config_map: &ObjectMeta| {
            let pods = self.seen.pods.iter().map(|pod| &pod.metadata);
            let mut users = pods.chain(self.seen.deployments.iter().map(|deployment| &deployment.metadata));
            users.any(|user| names::revision_of(user) == names::revision_of(config_map))
        };
        let [number, stable] = [&status.revision, &status.stable_revision].map(number);
        let was_evicted = |child: &ObjectMeta| {
            self.seen.pods.iter().any(|pod| pod.metadata.uid == child.uid && pods::was_evicted(pod))
        };
        let is_obsolete = |(kind, child): &&(Kind, ObjectMeta)| match kind {
            _ if child.deletion_timestamp.is_some() => false,
            _ if Role::Preflight.is_role_of(child) => {
                was_evicted(child) || wanted.iter().all(|wanted| child.name.as_ref() != Some(&wanted.name))
            }
            Kind::Deployment | Kind::Service => has_ended(status) && status.pods_kept_until.is_none(),
            Kind::Budget => has_ended(status),
            Kind::NetworkPolicy => self.seen.job.spec.network_policy.is_none(),
            Kind::ConfigMap => {
                let revision = names::revision_of(child);
                revision < number && revision != stable && !in_use(child)
            }
            Kind::Secret | Kind::Certificate | Kind::Claim | Kind::ReplicaSet | Kind::Pod => false,
        };
        self.seen.children.iter().filter(is_obsolete).cloned().collect()
    }

    fn publishable(&self, text: &str) -> String {
        publishable(text, &self.secrets)
    }
}
