//! Builds a FlinkJob's status, but for its conditions.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use riffle_crds::{
    Checkpoint, DesiredState, Failure, FlinkJobStatus, JobManagerDeploymentStatus, JobStatus, LifecycleState,
    Reconciliation, Region, Scaling, Task, TaskManagers, Upgrade, UpgradePhase,
};
use riffle_protocol::api::{self, ProblemKind};
use riffle_protocol::state::{ExecutionState, JobState};

use super::rollout::ROLLBACK;
use super::startup_errors::StartupError;
use super::{DecisionContext, autoscaler};
use crate::children::job_folder;
use crate::job_manager::Contact;
use crate::names::Role;
use crate::pods;
use crate::spec::{DEFAULT_FAILED_PODS_LIFETIME, failed_pods_lifetime};
use crate::status::{OUTPUT_UNCOMMITTED, has_ended, has_started, state_of, whole_seconds};

const MAX_VERTEX_NAME_CHARS: usize = 200;
/// A century, so that the time fits in a status.
const LONGEST_KEEP: Duration = Duration::from_hours(100 * 365 * 24);

/// Describes the output of a completed checkpoint that is not known to be committed.
///
/// An earlier report stands while the JobManager is away, or while a new revision is still restoring.
pub fn uncommitted_output<'a>(
    live: Option<&'a api::JobStatus>,
    stored: &'a FlinkJobStatus,
) -> Option<&'a str> {
    let mut problems = live.iter().flat_map(|live| &live.problems);
    if let Some(problem) = problems.find(|problem| problem.kind == ProblemKind::OutputUncommitted) {
        return Some(&problem.message);
    }
    let is_settled = live.is_some_and(|live| {
        live.state == JobState::Suspended || (is_stable(live) && live.state != JobState::Reconciling)
    });
    let earlier = stored.conditions.iter().find(|condition| condition.type_ == OUTPUT_UNCOMMITTED);
    earlier.filter(|_| !is_settled).map(|condition| condition.message.as_str())
}

/// What a new revision inherits.
pub fn carry_over(stored: &FlinkJobStatus) -> FlinkJobStatus {
    let earlier = stored.job_status.clone().unwrap_or_default();
    let job = JobStatus { state: JobState::Created.to_string(), start_time: None, restarts: 0, ..earlier };
    FlinkJobStatus {
        stable_revision: stored.stable_revision.clone(),
        job_status: Some(job),
        autoscaler: stored.autoscaler.clone(),
        conditions: stored.conditions.clone(),
        ..FlinkJobStatus::default()
    }
}

pub fn build(context: &DecisionContext, startup_error: Option<&StartupError>) -> FlinkJobStatus {
    let DecisionContext { seen, rollout, known, .. } = context;
    let mut status = known.clone();
    status.observed_generation = seen.job.metadata.generation;
    status.revision.clone_from(&rollout.revision);
    // A rescale in place changes the record of a revision that may be the stable one.
    if let Some((stable, revision)) = status.stable_revision.as_mut().zip(rollout.revision.as_ref())
        && stable.number == revision.number
    {
        stable.clone_from(revision);
    }
    status.autoscaler = autoscaler::decide(context);
    status.upgrade = rollout.upgrade.clone().map(|upgrade| Upgrade {
        message: upgrade.message.as_deref().map(|message| context.publishable(message)),
        ..upgrade
    });
    let refusal = context.spec.as_ref().err().map(|reason| context.publishable(reason));
    match context.live {
        _ if rollout.suspends => suspend(&mut status),
        Some(live) => copy_live(context, live, &mut status),
        // An operator that has just started knows no better than the stored status.
        None if has_ended(known) || matches!(seen.job_manager, Contact::Pending) => {}
        None => set_unknown(&mut status),
    }
    if let (Some(job), Some(path)) = (&mut status.job_status, &rollout.savepoint) {
        job.upgrade_savepoint_path = Some(context.publishable(path));
    }
    if let (Some(job), Some(revision)) = (&mut status.job_status, &rollout.revision) {
        job.folder = job.job_id.as_ref().map(|id| job_folder(revision.checkpoint_dir.as_deref(), id));
    }
    status.lifecycle_state = Some(lifecycle(&status, rollout.rescale.is_some()));
    if rollout.revision.is_none() {
        return FlinkJobStatus { error: refusal, ..status };
    }
    status.pods_kept_until = pods_kept_until(context, &status);
    if has_ended(known) {
        if known.pods_kept_until.is_some() && status.pods_kept_until.is_none() {
            status.job_manager_deployment_status = Some(JobManagerDeploymentStatus::Missing);
            status.task_manager.iter_mut().for_each(|task_managers| task_managers.replicas = 0);
        }
        return status;
    }

    let ended = has_ended(&status);
    let is_released = ended && status.pods_kept_until.is_none();
    let total: i64 = status.executions.values().sum();
    status.running_tasks =
        (total > 0).then(|| format!("{}/{total}", count(&status, ExecutionState::Running)));
    status.job_manager_deployment_status = Some(match is_released {
        true => JobManagerDeploymentStatus::Missing,
        false => job_manager_status(context, startup_error),
    });
    let selector = context.names.selector(Role::TaskManager);
    let selector: Vec<_> = selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
    status.task_manager = Some(TaskManagers {
        label_selector: selector.join(","),
        replicas: if is_released { 0 } else { context.task_managers() },
        slots_needed: context.slots_needed(),
        slots_available: match context.seen.job_manager {
            Contact::Pending => status.task_manager.as_ref().and_then(|known| known.slots_available),
            _ => context.live.filter(|_| !ended).map(|live| live.slots_available.into()),
        },
    });
    let failure = context.live.and_then(|live| live.error.as_deref()).map(|error| context.publishable(error));
    status.error = match ended {
        true => failure,
        false => failure
            .or(refusal)
            .or_else(|| status.upgrade.as_ref()?.message.clone())
            .or_else(|| startup_error.map(|startup_error| startup_error.message.clone()))
            .or_else(|| context.token_refusal()),
    };
    status
}

/// It is set when the job fails, and cleared when that time has come or the job is suspended.
fn pods_kept_until(context: &DecisionContext, status: &FlinkJobStatus) -> Option<Time> {
    let DecisionContext { seen, known, .. } = context;
    let until = match has_ended(known) {
        true => known.pods_kept_until.clone()?,
        false => {
            let lifetime = failed_pods_lifetime(&seen.job.spec).unwrap_or(DEFAULT_FAILED_PODS_LIFETIME);
            whole_seconds(seen.now.checked_add(lifetime.min(LONGEST_KEEP)).ok()?)
        }
    };
    let is_wanted =
        state_of(status) == Some(JobState::Failed) && seen.job.spec.job.state == DesiredState::Running;
    (is_wanted && seen.now < until.0).then_some(until)
}

pub fn count(status: &FlinkJobStatus, state: ExecutionState) -> i64 {
    status.executions.get(&state.to_string()).copied().unwrap_or(0)
}

fn copy_live(context: &DecisionContext, live: &api::JobStatus, status: &mut FlinkJobStatus) {
    if is_stable(live) {
        status.stable_revision.clone_from(&status.revision);
    }
    let upgrade_savepoint_path = status.job_status.take().and_then(|job| job.upgrade_savepoint_path);
    status.job_status = Some(JobStatus {
        state: live.state.to_string(),
        job_id: Some(live.job_id.clone()),
        folder: None,
        job_name: Some(context.publishable(&live.job_name)),
        run_id: Some(live.run_id.clone()),
        start_time: Some(whole_seconds(live.start_time)),
        restarts: live.restarts.cast_signed(),
        job_manager_epoch: Some(live.epoch.cast_signed()),
        upgrade_savepoint_path,
    });
    status.executions =
        live.executions.iter().map(|(state, &count)| (state.to_string(), count.into())).collect();
    status.scaling = live.scaling.as_ref().map(|scaling| Scaling {
        slots_used: scaling.slots_used.into(),
        rescales: scaling.rescales.into(),
        last_rescale_time: scaling.last_rescale.map(|rescale| whole_seconds(rescale.time)),
        waits_for: scaling.waits_for.as_deref().map(|what| context.publishable(what)),
    });
    status.region_count = Some(live.region_count.into());
    let mut room = api::MAX_LISTED_TASKS;
    let regions = live.regions.iter().take(api::MAX_LISTED_REGIONS);
    status.regions = regions.map(|region| copy_region(context, region, &mut room)).collect();
    if let Some(pass) = live.reconciliation {
        status.last_reconciliation = Some(Reconciliation {
            job_manager_epoch: live.epoch.cast_signed(),
            start_time: Some(whole_seconds(pass.start_time)),
            end_time: pass.end_time.map(whole_seconds),
            adopted_regions: pass.adopted_regions.into(),
            restarted_regions: pass.restarted_regions.into(),
        });
    }
}

/// Whether every region has completed a checkpoint in this revision, but for those of a batch job whose turn has not come.
pub fn is_stable(live: &api::JobStatus) -> bool {
    let waiting = if live.checkpointed_regions > 0 { live.waiting_regions } else { 0 };
    live.state == JobState::Finished || live.checkpointed_regions.saturating_add(waiting) >= live.region_count
}

fn lifecycle(status: &FlinkJobStatus, is_rescaling: bool) -> LifecycleState {
    let is_stable = status.revision == status.stable_revision;
    match (state_of(status), &status.revision, &status.upgrade) {
        (Some(JobState::Suspended | JobState::Canceled), ..) => LifecycleState::Suspended,
        (Some(JobState::Failed), ..) | (_, None, _) => LifecycleState::Failed,
        _ if is_rescaling => LifecycleState::Upgrading,
        (.., Some(upgrade)) if upgrade.phase != UpgradePhase::Blocked => LifecycleState::Upgrading,
        (.., Some(upgrade)) if upgrade.reason.as_deref() == Some(ROLLBACK) => match is_stable {
            true => LifecycleState::RolledBack,
            false => LifecycleState::RollingBack,
        },
        _ if is_stable => LifecycleState::Stable,
        _ if has_started(status) => LifecycleState::Deployed,
        (_, Some(revision), _) if revision.number == 1 => LifecycleState::Created,
        _ => LifecycleState::Upgrading,
    }
}

/// For a job that has no JobManager to report it.
fn suspend(status: &mut FlinkJobStatus) {
    status.job_status.get_or_insert_default().state = JobState::Suspended.to_string();
    status.executions.clear();
    status.regions.iter_mut().for_each(|region| region.tasks.clear());
}

fn copy_region(context: &DecisionContext, region: &api::RegionStatus, room: &mut usize) -> Region {
    let tasks = region.tasks.iter().take(*room).map(|task| Task {
        vertex: task.vertex.chars().take(MAX_VERTEX_NAME_CHARS).collect(),
        subtask: task.subtask.into(),
        attempt: task.attempt.into(),
        state: task.state.to_string(),
        task_manager: task.task_manager.clone(),
    });
    let tasks: Vec<_> = tasks.collect();
    *room -= tasks.len();
    Region {
        id: region.id.into(),
        restart_count: region.restart_count.into(),
        last_failure: region.last_failure.as_ref().map(|failure| Failure {
            reason: failure.reason.to_string(),
            cause: failure.cause.map(|cause| cause.to_string()),
            pod: failure.task_manager.as_ref().map(|id| id.name.clone()),
            time: Some(whole_seconds(failure.time)),
            message: context.publishable(&failure.message),
        }),
        last_checkpoint: region.last_checkpoint.map(|checkpoint| Checkpoint {
            id: checkpoint.id.cast_signed(),
            time: Some(whole_seconds(checkpoint.time)),
        }),
        checkpoint_waits_for: region.checkpoint_waits_for.as_ref().map(|task| context.publishable(task)),
        task_count: region.task_count.into(),
        tasks,
    }
}

/// With the JobManager away, tasks probably run on, but their state is unknown.
fn set_unknown(status: &mut FlinkJobStatus) {
    let Some(job) = status.job_status.as_mut().filter(|job| job.start_time.is_some()) else { return };
    job.state = JobState::Reconciling.to_string();
    let (finished, unknown) = (ExecutionState::Finished.to_string(), ExecutionState::Reconciling.to_string());
    for (state, count) in std::mem::take(&mut status.executions) {
        *status.executions.entry(if state == finished { state } else { unknown.clone() }).or_default() +=
            count;
    }
    let tasks = status.regions.iter_mut().flat_map(|region| &mut region.tasks);
    tasks.filter(|task| task.state != finished).for_each(|task| task.state.clone_from(&unknown));
}

fn job_manager_status(
    context: &DecisionContext,
    startup_error: Option<&StartupError>,
) -> JobManagerDeploymentStatus {
    let DecisionContext { seen, known, .. } = context;
    let is_current = |object| Role::JobManager.is_role_of(object) && context.is_current(object);
    if context.live.is_some() {
        JobManagerDeploymentStatus::Ready
    } else if let (Contact::Pending, Some(stored)) = (&seen.job_manager, known.job_manager_deployment_status)
    {
        stored
    } else if startup_error.is_some() {
        JobManagerDeploymentStatus::Error
    } else if seen.pods.iter().any(|pod| is_current(&pod.metadata) && pods::running_since(pod).is_some()) {
        JobManagerDeploymentStatus::DeployedNotReady
    } else if context.running.is_some()
        || seen.deployments.iter().any(|deployment| is_current(&deployment.metadata))
    {
        JobManagerDeploymentStatus::Deploying
    } else {
        JobManagerDeploymentStatus::Missing
    }
}
