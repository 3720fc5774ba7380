//! The job's status. Counts and results come from the durable record, so none is ever taken back.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use riffle_protocol::api::{
    CheckpointSummary, JobStatus, Loss, MAX_LISTED_REGIONS, MAX_LISTED_TASKS, Problem, ProblemKind,
    RegionStatus, Rescale, Scaling, TaskManagerStatus, TaskStatus,
};
use riffle_protocol::state::ExecutionState;

use super::Reporter;
use crate::control::{TRACE_MARK, Time, timestamp};
use crate::jobmanager::master::commits::overdue_output;
use crate::jobmanager::master::context::shortened;
use crate::jobmanager::master::scheduler::{Phase, Region, extended};

/// A checkpoint that has taken this long is said to wait.
const SLOW_CHECKPOINT: Duration = Duration::from_secs(2);

impl Reporter<'_> {
    /// The status, with version 0.
    pub fn status(&self, job_id: &str) -> JobStatus {
        let job = self.cx.journal.durable();
        let count = |state| self.scheduler.regions().iter().map(|region| region.count(state) as u32).sum();
        let mut executions: BTreeMap<_, u32> = ExecutionState::ALL.map(|state| (state, count(state))).into();
        executions.retain(|_, count| *count > 0);
        let is_waiting =
            |it: &&Region| it.awaits_its_turn(self.cx) && job.region(it.id).checkpoints.is_empty();
        JobStatus {
            version: 0,
            job_id: job_id.to_owned(),
            job_name: self.cx.plan.name.clone(),
            run_id: job.run.to_string(),
            revision: job.revision,
            epoch: self.cx.epoch,
            state: self.scheduler.job_state(self.cx),
            start_time: timestamp(job.started),
            error: self.error(),
            slots_needed: self.rescaler.slots_needed(self.cx),
            slots_available: self.cx.resources.slots_available(),
            restarts: job.restarts(),
            completed_checkpoints: job.completed_checkpoints,
            records: self.scheduler.records(),
            executions,
            region_count: self.scheduler.regions().len() as u32,
            checkpointed_regions: job.checkpointed_regions as u32,
            waiting_regions: self.scheduler.regions().iter().filter(is_waiting).count() as u32,
            scaling: Some(self.scaling()),
            regions: self.listed_regions(),
            task_managers: self.listed_task_managers(),
            failovers: self.statistics.failovers.iter().cloned().collect(),
            reconciliation: self.scheduler.reconciliation(),
            snapshots: job.requests.iter().map(Into::into).collect(),
            problems: self.problems(),
            task_warning: self.scheduler.regions().iter().find_map(task_warning),
        }
    }

    /// The sources have said where they stood only after the job's end was journalled.
    fn error(&self) -> Option<String> {
        let error = self.cx.journal.durable().ending.as_ref()?.error.as_ref()?;
        let places = self.scheduler.regions().iter().find_map(Region::upstream_places);
        let places = places.filter(|_| error.contains(TRACE_MARK));
        Some(places.map_or_else(|| error.clone(), |places| extended(error, &places)))
    }

    /// When the job's end was decided, if it has been.
    pub fn end_time(&self) -> Option<Time> {
        self.cx.journal.durable().ending.as_ref()?.time
    }

    fn scaling(&self) -> Scaling {
        let stored = &self.cx.journal.durable().scaling;
        Scaling {
            requested: stored.demand.parallelism,
            parallelism: self.cx.plan.layout.parallelism,
            slots_used: self.cx.plan.slots_needed(),
            rescales: stored.rescales,
            last_rescale: stored
                .last_rescale
                .map(|(time, from_slots)| Rescale { time: timestamp(time), from_slots }),
            waits_for: self.rescaler.obstacle(self.cx, self.scheduler, self.coordinator).map(shortened),
            refusal: self.rescaler.refusal().cloned().map(shortened),
        }
    }

    fn listed_regions(&self) -> Vec<RegionStatus> {
        let mut regions: Vec<&Region> = self.scheduler.regions().iter().collect();
        regions.sort_by_cached_key(|region| {
            let healthy = region.all_are(ExecutionState::Running) || region.all_are(ExecutionState::Finished);
            let failure = self.cx.journal.durable().region(region.id).last_failure.as_ref();
            (healthy, Reverse(failure.map(|failure| failure.time)))
        });
        let mut room = MAX_LISTED_TASKS;
        let mut listed: Vec<_> =
            regions.iter().take(MAX_LISTED_REGIONS).map(|it| self.describe(it, &mut room)).collect();
        listed.sort_by_key(|region| region.id);
        listed
    }

    fn describe(&self, region: &Region, room: &mut usize) -> RegionStatus {
        let mut indexes: Vec<usize> = (0..region.executions.len()).collect();
        indexes.sort_by_key(|index| matches!(region.executions[*index].state, ExecutionState::Running));
        indexes.truncate(*room);
        indexes.sort_unstable();
        *room -= indexes.len();
        let task = |index: usize| TaskStatus {
            vertex: self.cx.plan.vertex(region.executions[index].task.vertex).name.clone(),
            subtask: region.executions[index].task.subtask,
            attempt: region.attempt,
            state: region.executions[index].state,
            task_manager: region.task_manager_of(index).map(|id| id.name.clone()),
        };
        let record = self.cx.journal.durable().region(region.id);
        RegionStatus {
            id: region.id,
            restart_count: record.restart_count,
            last_failure: record.last_failure.as_ref().map(Into::into),
            last_checkpoint: record
                .checkpoints
                .back()
                .map(|it| CheckpointSummary { id: it.id, time: timestamp(it.time) }),
            checkpoint_waits_for: self.checkpoint_waits_for(region),
            task_count: region.executions.len() as u32,
            tasks: indexes.into_iter().map(task).collect(),
        }
    }

    pub(super) fn checkpoint_waits_for(&self, region: &Region) -> Option<String> {
        let awaited = self.coordinator.awaited_execution(region.id, self.cx.now());
        let (index, _) = awaited.filter(|(_, taken)| *taken >= SLOW_CHECKPOINT)?;
        Some(shortened(region.describe_execution(index)))
    }

    fn listed_task_managers(&self) -> Vec<TaskManagerStatus> {
        let known = self.cx.resources.workers().map(|worker| TaskManagerStatus {
            id: worker.host.id.clone(),
            registered: worker.slot_count > 0,
            used_slots: worker.used_slots() as u32,
            lost: None,
        });
        let lost = self.scheduler.losses().map(|lost| TaskManagerStatus {
            id: lost.id.clone(),
            registered: false,
            used_slots: 0,
            lost: Some(Loss {
                cause: lost.cause,
                time: timestamp(lost.time),
                is_shut_down: lost.is_shut_down,
            }),
        });
        known.chain(lost).collect()
    }

    fn problems(&self) -> Vec<Problem> {
        let shortage = self.scheduler.slot_shortage(self.cx).or_else(|| self.rescaler.shortage(self.cx));
        let found = [
            (
                ProblemKind::RegistrationRefused,
                shortage.as_ref().and(self.membership.last_refusal().cloned()),
            ),
            (ProblemKind::InsufficientSlots, shortage),
            (
                ProblemKind::TaskStuck,
                self.scheduler.regions().iter().find_map(|region| self.stuck_task(region)),
            ),
            (
                ProblemKind::CheckpointsStalled,
                self.scheduler.regions().iter().find_map(|region| self.stalled_checkpoints(region)),
            ),
            (ProblemKind::OutputUncommitted, overdue_output(self.cx, self.scheduler, self.coordinator)),
        ];
        found
            .into_iter()
            .filter_map(|(kind, message)| Some(Problem { kind, message: shortened(message?) }))
            .collect()
    }

    fn stuck_task(&self, region: &Region) -> Option<String> {
        let timeout = self.cx.settings.task_stuck_timeout;
        let index = region.executions.iter().position(|execution| {
            matches!(execution.state, ExecutionState::Deploying | ExecutionState::Initializing)
                && self.cx.now() >= execution.since + timeout
        })?;
        Some(format!(
            "{} has been {} for over {timeout:?}",
            region.describe_execution(index),
            region.executions[index].state
        ))
    }

    fn stalled_checkpoints(&self, region: &Region) -> Option<String> {
        let settings = &self.cx.settings;
        let limit = settings.checkpoint_interval.max(settings.checkpoint_min_pause)
            + settings.checkpoint_stall_timeout;
        if region.phase == Phase::Done
            || region.awaits_its_turn(self.cx)
            || self.cx.now() < self.coordinator.checkpointed_at(region.id)? + limit
        {
            return None;
        }
        // A region that keeps restarting completes none either, and its failure says more than its newest attempt.
        let record = self.cx.journal.durable().region(region.id);
        let checkpointed = record.checkpoints.back().map(|checkpoint| checkpoint.time);
        let failure = record.last_failure.as_ref().filter(|failure| Some(failure.time) > checkpointed);
        let young = region.executions.iter().any(|execution| self.cx.now() < execution.since + limit);
        let cause = failure
            .filter(|_| young || !region.all_are(ExecutionState::Running))
            .map_or_else(|| self.coordinator.obstacle(self.cx, region), |it| it.message.clone());
        Some(format!("region {} has completed no checkpoint for over {limit:?}: {cause}", region.id))
    }
}

fn task_warning(region: &Region) -> Option<String> {
    let index = region.executions.iter().position(|execution| !execution.warnings.is_empty())?;
    Some(shortened(format!(
        "{}: {}",
        region.execution_name(index),
        region.executions[index].warnings.join("; ")
    )))
}
