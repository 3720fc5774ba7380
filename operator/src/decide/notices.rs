//! Builds the Events of a FlinkJob.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use riffle_crds::{FlinkJobStatus, Upgrade};
use riffle_protocol::api::Failover;
use riffle_protocol::state::JobState;

use super::autoscaler::is_warning;
use super::conditions::{NOT_SHARED, is_problem};
use super::startup_errors::StartupError;
use super::{DecisionContext, crashes};
use crate::children::job_folder;
use crate::notice::Notice;
use crate::status::{has_ended, state_of};

/// Nothing older is published. Its Event may have expired, and a restarted operator would create it again.
const MAX_EVENT_AGE: SignedDuration = SignedDuration::from_mins(30);

/// The notices, those that matter most first.
pub fn build(
    context: &DecisionContext,
    stored: &FlinkJobStatus,
    status: &FlinkJobStatus,
    startup_error: Option<&StartupError>,
) -> Vec<Notice> {
    let job = &context.seen.job.metadata;
    let (now, generation) = (context.seen.now, job.generation.unwrap_or(0));
    let revision = status.revision.as_ref().map_or(0, |revision| revision.number);
    let mut notices = Vec::new();
    let mut add = |is_warning: bool, reason: &str, key: String, time: Timestamp, message: &str| {
        let (key, message) = (format!("{reason}/{revision}/{key}"), context.publishable(message));
        if now.duration_since(time) < MAX_EVENT_AGE {
            notices.push(Notice { key, reason: reason.to_owned(), message, is_warning, time });
        }
    };

    if stored.revision.is_none() && status.revision.is_some() {
        add(false, "Submit", String::new(), now, &format!("Starting revision {revision}"));
    } else if stored.revision.as_ref().is_some_and(|stored| stored.number != revision) {
        add(
            false,
            "SpecChanged",
            String::new(),
            now,
            &format!("Replacing the pods with revision {revision}"),
        );
    }
    if let Some(first) = status.revision.as_ref().filter(|_| stored.revision.is_none())
        && let Some(id) = &first.restored_from
    {
        let folder = job_folder(first.checkpoint_dir.as_deref(), id);
        let message = format!(
            "This FlinkJob is a restored copy: it ends the job in {folder}, and goes on from its state"
        );
        add(false, "Restored", String::new(), now, &message);
    }
    let origin = |status: &FlinkJobStatus| status.revision.as_ref().map(|revision| revision.state_origin);
    let drops_state = origin(stored) != origin(status);
    if let Some(output) = &context.rollout.left_uncommitted {
        let fate = match (drops_state, has_ended(status)) {
            (true, _) => "The job's state is dropped, and this output is given up",
            (false, true) => "The job is stopped, and commits this output only when it resumes",
            (false, false) => "The new revision has to commit this output",
        };
        add(true, "OutputLeftUncommitted", String::new(), now, &format!("{fate}: {output}"));
    }
    if let Some(remarks) = &context.rollout.state_remarks {
        add(false, "StateChecked", generation.to_string(), now, remarks);
    }
    if let Some(why) = &context.rollout.unclean_stop {
        let doubt =
            if drops_state { ". Its state is dropped, with any commit that was still pending" } else { "" };
        let message = format!("The job stopped at its latest checkpoints, with no last one: {why}{doubt}");
        add(true, "CheckpointError", String::new(), now, &message);
    }
    if let Some(storage) = status.conditions.iter().find(|condition| condition.reason == NOT_SHARED) {
        add(true, NOT_SHARED, String::new(), storage.last_transition_time.0, &storage.message);
    }
    if let Some(path) = &context.rollout.savepoint {
        add(
            false,
            "SavepointCompleted",
            String::new(),
            now,
            &format!("The job stopped at the savepoint {path}"),
        );
    }
    if let Some(Upgrade { reason: Some(reason), message: Some(message), generation, start_time, .. }) =
        &status.upgrade
    {
        add(true, reason, generation.to_string(), start_time.0, message);
    }
    if state_of(status) == Some(JobState::Suspended) && !has_ended(stored) {
        add(false, "Suspended", String::new(), now, "The job is suspended, and has no pods");
    }
    match &context.spec {
        Err(reason) => add(true, "ValidationError", generation.to_string(), now, reason),
        Ok(spec) if spec.warnings.is_empty() || stored.observed_generation == job.generation => {}
        Ok(spec) => add(true, "ConfigurationWarning", generation.to_string(), now, &spec.warnings.join("; ")),
    }
    if let Some(startup_error) = startup_error.filter(|_| !has_ended(status)) {
        add(true, startup_error.reason, String::new(), now, &startup_error.message);
    }
    if let Some(live) = context.live {
        if let Some((pass, end)) = live.reconciliation.and_then(|pass| Some((pass, pass.end_time?))) {
            let message = format!(
                "The JobManager of epoch {} passed through RECONCILING: {} adopted, {} restarted",
                live.epoch,
                counted(pass.adopted_regions, "region"),
                pass.restarted_regions
            );
            add(false, "Reconciled", live.epoch.to_string(), end, &message);
        }
        if let Some((scaling, last)) = live.scaling.as_ref().and_then(|it| Some((it, it.last_rescale?))) {
            let slots = counted(scaling.slots_used, "slot");
            let message = format!("The job was rescaled in place from {} to {slots}", last.from_slots);
            add(false, "Rescaled", scaling.rescales.to_string(), last.time, &message);
        }
        for failover in &live.failovers {
            let layout =
                if failover.rescales > 0 { format!("/{}", failover.rescales) } else { String::new() };
            let key = format!("{}/{}{layout}", failover.region, failover.restart_count);
            add(true, "Failover", key, failover.failure.time, &describe(failover));
        }
    }
    for crash in crashes::find(context) {
        add(true, "ContainerExited", crash.pod_uid, crash.time, &crash.message);
    }
    let deployed = status.revision.as_ref().and_then(|revision| revision.deploy_time.as_ref());
    for decision in status.autoscaler.iter().flat_map(|autoscaler| &autoscaler.decisions) {
        if let Some(Time(time)) = decision.time.as_ref().filter(|time| Some(*time) >= deployed) {
            add(is_warning(decision), &decision.reason, time.to_string(), *time, &decision.message);
        }
    }

    // Every job lacks slots while its TaskManagers start, and a start-up error says why if they do not.
    let too_few_replicas = context.running.as_ref().is_some_and(|spec| {
        let slots = i64::from(spec.settings.task_slots.get());
        let replicas = spec.fields.task_manager.replicas;
        replicas.is_some_and(|replicas| Some(i64::from(replicas) * slots) < context.slots_needed())
    });
    for problem in status.conditions.iter().filter(|condition| is_problem(condition)) {
        if problem.type_ != "InsufficientSlots" || too_few_replicas {
            let since = problem.last_transition_time.0;
            add(true, &problem.reason, since.to_string(), since, &problem.message);
        }
    }
    // Failovers have their own Events, so RESTARTING and the way back from it need none.
    if let (Some(from), Some(to)) = (state_of(stored), state_of(status))
        && from != to
        && !matches!((from, to), (JobState::Restarting, JobState::Running) | (_, JobState::Restarting))
        && to != JobState::Created
    {
        let error = status.error.as_ref().filter(|_| to == JobState::Failed);
        let why = error.map(|error| format!(": {error}")).unwrap_or_default();
        let message = format!("Job status changed from {from} to {to}{why}");
        let key = job.resource_version.clone().unwrap_or_default();
        add(to == JobState::Failed, "JobStatusChanged", key, now, &message);
    }
    notices
}

fn describe(Failover { region, restart_count, task_count, failure, .. }: &Failover) -> String {
    let cause = failure.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
    let tasks = counted(*task_count, "task");
    format!(
        "Region {region} restarts {tasks} (restart {restart_count}): {}{cause}: {}",
        failure.reason, failure.message
    )
}

fn counted(count: u32, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
