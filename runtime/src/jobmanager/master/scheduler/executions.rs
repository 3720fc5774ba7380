//! What TaskManagers say of their tasks, compared with what the JobMaster expects.
//!
//! The same comparison serves a single change, a heartbeat, and a registration with a new JobManager.

use std::collections::BTreeSet;

use riffle_protocol::ids::{RegionId, TaskId, TaskManagerId};
use riffle_protocol::state::ExecutionState::{
    self, Canceled, Canceling, Deploying, Failed, Finished, Initializing, Reconciling, Running,
};
use riffle_protocol::state::{FailureReason, JobState};

use super::{Phase, Region, Scheduler, end_job, extended};
use crate::Error;
use crate::control::{ExecutionReport, Order, RegionAttempt, TaskFailure};
use crate::jobmanager::master::context::Context;

/// The states that a healthy task passes through.
const HEALTHY_STATES: [ExecutionState; 4] = [Deploying, Initializing, Running, Finished];

impl Scheduler {
    /// Repairs every difference between a TaskManager's full list of tasks and what it should be running.
    pub fn compare_executions(
        &mut self,
        cx: &mut Context,
        from: &TaskManagerId,
        applied: u64,
        reported: Vec<ExecutionReport>,
    ) {
        let listed: BTreeSet<_> =
            reported.iter().map(|execution| (execution.attempt, execution.task)).collect();
        // A failure that is a cause goes before those that may only be its effects.
        let (causes, others): (Vec<_>, Vec<_>) = reported
            .into_iter()
            .partition(|it| it.failure.as_ref().is_some_and(|failure| failure.lost_peer.is_none()));
        for execution in causes.into_iter().chain(others) {
            self.on_execution(cx, from, execution);
        }

        for id in self.regions_on(from) {
            let (attempt, region) = (self.region(id).attempt_id(cx), self.region(id));
            let Some(site) = region.site_on(from).filter(|site| site.deploy_command <= applied) else {
                continue;
            };
            let is_missing = |index: &usize| !listed.contains(&(attempt, region.executions[*index].task));
            for index in site.executions.iter().copied().filter(is_missing).collect::<Vec<_>>() {
                self.on_vanished(cx, id, index, from, "is unknown to");
            }
        }
    }

    /// A reported task's region, and its index among that one's executions, unless the task is stale.
    pub fn find_execution(
        &self,
        cx: &Context,
        from: &TaskManagerId,
        attempt: RegionAttempt,
        task: TaskId,
    ) -> Option<(&Region, usize)> {
        let region =
            self.regions.get(attempt.region as usize).filter(|region| region.phase != Phase::Done)?;
        let index = region.index_of(task).filter(|index| region.task_manager_of(*index) == Some(from))?;
        (attempt == region.attempt_id(cx)).then_some((region, index))
    }

    pub fn on_execution(&mut self, cx: &mut Context, from: &TaskManagerId, report: ExecutionReport) {
        let ExecutionReport {
            attempt,
            task,
            state: reported,
            failure,
            input_ended,
            committed,
            fed,
            records,
            sample,
            activity,
            warnings,
            diagnosis,
        } = report;
        let Some((_, index)) = self.find_execution(cx, from, attempt, task) else {
            return dismiss(cx, from, attempt, reported);
        };
        let (id, region) = (attempt.region, &mut self.regions[attempt.region as usize]);
        let execution = &mut region.executions[index];
        (execution.records, execution.sample, execution.activity) = (records, *sample, activity);
        (execution.warnings, execution.fed, execution.diagnosis) = (warnings, fed, diagnosis);
        execution.committed = execution.committed.max(committed);
        if input_ended && !std::mem::replace(&mut execution.input_ended, true) {
            region.sources_reading = region.sources_reading.saturating_sub(1);
        }
        self.agenda.wake(id);

        match (region.executions[index].state, reported) {
            (Canceling, Finished | Canceled | Failed) => region.end(index, cx.now()),
            (Canceling, Canceling) => {}
            (Canceling, _) => _ = cx.resources.send(from, Order::Cancel(attempt)),
            (known, _) if known.is_terminal() => {}
            (_, Failed) => self.on_task_failure(cx, id, index, from, failure),
            (_, Canceling | Canceled) => self.on_vanished(cx, id, index, from, "was cancelled by"),
            (Reconciling, _) if HEALTHY_STATES.contains(&reported) => {
                region.switch(index, reported, cx.now())
            }
            (known, _) => {
                // Reports of the states between may have been lost.
                let position = |state| HEALTHY_STATES.iter().position(|it| *it == state);
                let (Some(known), Some(reported)) = (position(known), position(reported)) else { return };
                for state in HEALTHY_STATES.iter().take(reported + 1).skip(known + 1) {
                    region.switch(index, *state, cx.now());
                }
            }
        }
    }

    pub fn on_progress(
        &mut self,
        cx: &Context,
        from: &TaskManagerId,
        attempt: RegionAttempt,
        task: TaskId,
        watermark: Option<i64>,
    ) {
        if let Some((_, index)) = self.find_execution(cx, from, attempt, task) {
            self.regions[attempt.region as usize].executions[index].progress = watermark;
        }
    }

    fn on_task_failure(
        &mut self,
        cx: &mut Context,
        id: RegionId,
        index: usize,
        from: &TaskManagerId,
        failure: Option<TaskFailure>,
    ) {
        let failure = failure.unwrap_or_else(|| (&Error::msg("no cause was given")).into());
        let (trace, TaskFailure { message, lost_peer, is_fatal, .. }) = (failure.trace_text(), failure);
        let region = &mut self.regions[id as usize];
        region.end(index, cx.now());
        let message = format!("{} failed: {message}", region.execution_name(index));
        if is_fatal && region.is_live() {
            let error = extended(&message, &format!(" (a restart would not help){trace}"));
            return end_job(cx, JobState::Failed, Some(error));
        }
        let message = extended(&message, &trace);
        let failure = match lost_peer {
            Some(peer) => cx.failure(FailureReason::ConnectionLost, Some(peer), message),
            None => cx.failure(FailureReason::TaskFailure, Some(from.clone()), message),
        };
        self.fail_region(cx, id, index, failure);
    }

    /// A TaskManager does not run a task that it was given, and the task did not fail.
    fn on_vanished(&mut self, cx: &mut Context, id: RegionId, index: usize, from: &TaskManagerId, how: &str) {
        let region = &mut self.regions[id as usize];
        if region.executions[index].state.is_terminal() {
            return;
        }
        region.end(index, cx.now());
        let message = format!("{} {how} TaskManager {}", region.execution_name(index), from.name);
        let failure = cx.failure(FailureReason::ExecutionMissing, Some(from.clone()), message);
        self.fail_region(cx, id, index, failure);
        self.agenda.wake(id);
    }
}

/// Gets rid of a task of an attempt that is over.
fn dismiss(cx: &mut Context, from: &TaskManagerId, attempt: RegionAttempt, state: ExecutionState) {
    if state.is_terminal() {
        cx.resources.send(from, Order::Forget(attempt));
        // Its slot may be free now.
        cx.resources.send(from, Order::ResourceManagerBeat);
    } else if state != Canceling {
        cx.resources.send(from, Order::Cancel(attempt));
    }
}
