//! Failures and losses: what restarts, and what is recorded as the cause.

use std::time::Duration;

use riffle_protocol::api::LossReport;
use riffle_protocol::config::FailoverStrategy;
use riffle_protocol::ids::{RegionId, TaskManagerId};
use riffle_protocol::state::{ExecutionState, FailureReason, JobState, LossCause};

use super::clues::largest_states;
use super::{Phase, Scheduler, end_job, extended};
use crate::control::{Order, Time};
use crate::jobmanager::journal::{Entry, FailureRecord};
use crate::jobmanager::master::context::{Context, Effect, Statistic};
use crate::jobmanager::restart;

/// How many lost TaskManagers are remembered, for status and for later reports of their cause.
const REMEMBERED_LOSSES: usize = 256;
/// The wait before a restart during a stop, where the request's deadline takes the restart strategy's place.
pub(super) const COMMIT_RETRY_DELAY: Duration = Duration::from_millis(500);

pub(in crate::jobmanager::master) struct LostWorker {
    pub id: TaskManagerId,
    pub cause: LossCause,
    pub time: Time,
    /// The operator has said that it is gone, so it may not come back.
    pub disowned: bool,
    /// It left in order, and ran no task.
    pub is_shut_down: bool,
    largest_states: String,
    /// The restarts that it caused: each region with its restart count.
    restarts: Vec<(RegionId, u32)>,
}

impl Scheduler {
    /// Restarts what the failover strategy asks for after the execution at `culprit` failed. Returns those regions.
    ///
    /// A region that is restarting already is left alone: that is why one loss is one restart.
    pub fn fail_region(
        &mut self,
        cx: &mut Context,
        id: RegionId,
        culprit: usize,
        failure: FailureRecord,
    ) -> Vec<RegionId> {
        let region = &self.regions[id as usize];
        let can_fail = region.is_live() || matches!(region.phase, Phase::Scheduling { .. });
        if !can_fail || cx.is_ending() {
            return Vec::new();
        }
        let failure =
            FailureRecord { execution: Some((region.executions[culprit].task, region.attempt)), ..failure };
        let culprit = region.execution_name(culprit);
        let mut affected = vec![id];
        if cx.settings.failover_strategy == FailoverStrategy::Full {
            affected.extend(self.regions.iter().filter(|it| it.id != id && it.is_live()).map(|it| it.id));
        }

        let (now, mut restarts) = (cx.wall_time(), Vec::new());
        for &region in &affected {
            let mut history = cx.journal.intended().region(region).history.clone();
            let delay = match cx.is_stopping() {
                true => Ok(COMMIT_RETRY_DELAY),
                false => restart::next_delay(&cx.settings, &mut history, now, &mut self.random),
            };
            match delay {
                Ok(delay) => restarts.push((region, history, delay)),
                Err(why) => {
                    let error = format!("{} (region {region} is not restarted: {why})", failure.message);
                    end_job(cx, JobState::Failed, Some(error));
                    return Vec::new();
                }
            }
        }

        let tasks: usize = affected.iter().map(|id| self.regions[*id as usize].executions.len()).sum();
        tracing::warn!(
            "{tasks} tasks will be restarted to recover the failed task {culprit}: {}",
            failure.message
        );
        self.round += 1;
        for (id, history, delay) in restarts {
            cx.emit(Effect::AbortCheckpoint { region: id, cause: "its region restarts" });
            self.ask_who_is_there(cx, id);
            let region = &mut self.regions[id as usize];
            let failing = Phase::Failing { restart_at: cx.now() + delay };
            if std::mem::replace(&mut region.phase, failing) == Phase::Reconciling {
                self.reconciling.decide(cx, false);
            }
            cx.journal.append(Entry::Failed { region: id, failure: failure.clone(), history });
        }
        affected
    }

    pub fn on_failure_durable(&mut self, cx: &mut Context, id: RegionId) {
        if let Phase::Failing { restart_at } = self.region(id).phase {
            self.cancel_region(cx, id, restart_at);
        }
    }

    /// Learns at once which of the TaskManagers that matter to a region have outlived its failure.
    pub(super) fn ask_who_is_there(&mut self, cx: &mut Context, id: RegionId) {
        let region = &mut self.regions[id as usize];
        region.round = self.round;
        region.sites.iter().for_each(|site| cx.resources.ask(&site.task_manager, self.round));
        cx.resources.ask_candidates(&region.shared_slots, self.round);
    }

    /// Cancels what still runs of a region's attempt.
    pub(super) fn cancel_region(&mut self, cx: &mut Context, id: RegionId, restart_at: Time) {
        cx.emit(Effect::AbortCheckpoint { region: id, cause: "its tasks are cancelled" });
        let region = &mut self.regions[id as usize];
        for index in 0..region.executions.len() {
            match region.executions[index].state {
                ExecutionState::Created | ExecutionState::Scheduled => {
                    region.switch(index, ExecutionState::Canceled, cx.now());
                }
                state if state.is_terminal() => {}
                _ => region.switch(index, ExecutionState::Canceling, cx.now()),
            }
        }
        if std::mem::replace(&mut region.phase, Phase::Cancelling { restart_at }) == Phase::Reconciling {
            self.reconciling.decide(cx, false);
        }
        region.tell(cx, Order::Cancel);
        self.agenda.wake(id);
    }

    /// Adds to a task's failure where the region's sources stood. That is known once they have been cancelled.
    pub(super) fn add_upstream_places(&self, cx: &mut Context, id: RegionId) {
        let (region, job) = (self.region(id), cx.journal.intended());
        let is_of_this_attempt = |it: &FailureRecord| {
            it.reason == FailureReason::TaskFailure
                && it.execution.is_some_and(|(_, it)| it == region.attempt)
        };
        let failure =
            job.region(id).last_failure.clone().filter(|it| is_of_this_attempt(it) && !cx.is_ending());
        let Some((failure, places)) = failure.and_then(|it| Some((it, region.upstream_places()?))) else {
            return;
        };
        let restarted = match cx.settings.failover_strategy {
            FailoverStrategy::Full => 0..self.regions.len() as RegionId,
            _ => id..id + 1,
        };
        let alike = restarted.filter(|id| job.region(*id).last_failure.as_ref() == Some(&failure));
        let better = FailureRecord { message: extended(&failure.message, &places), ..failure.clone() };
        Vec::from_iter(alike).into_iter().for_each(|id| amend(cx, id, better.clone()));
    }

    /// No later report amends a restart of this layout's regions.
    pub fn forget_restarts(&mut self, cx: &mut Context) {
        self.lost.iter_mut().for_each(|lost| lost.restarts.clear());
        for id in cx.resources.ids() {
            cx.resources.worker_mut(&id).into_iter().for_each(|worker| worker.moved.clear());
        }
    }

    /// A TaskManager that was given up has registered again.
    pub fn forget_loss(&mut self, id: &TaskManagerId) {
        self.lost.retain(|lost| lost.id != *id);
    }

    pub fn on_loss_report(&mut self, cx: &mut Context, report: LossReport) {
        let LossReport { task_manager: id, cause, message } = report;
        self.lose(cx, &id, cause, &message);
        let Some(lost) = self.lost.iter_mut().rfind(|lost| lost.id == id) else { return };
        lost.disowned = true;
        if !cause.is_better_than(lost.cause) {
            return;
        }
        lost.cause = cause;
        tracing::info!("TaskManager {id} was lost as {cause}: {message}");
        for (region, restart_count) in lost.restarts.clone() {
            let record = cx.journal.intended().region(region);
            match record.last_failure.clone().filter(|_| record.restart_count == restart_count) {
                Some(moved) if moved.reason == FailureReason::PlannedMove => {
                    amend(cx, region, FailureRecord { cause: Some(cause), ..moved });
                }
                Some(_) => {
                    let failure = loss(cx, &id, cause, &message, &lost.largest_states);
                    amend(cx, region, failure);
                }
                None => {}
            }
        }
    }

    /// The one path for a lost TaskManager: its heartbeat expires, by the clock or on evidence.
    pub fn lose(&mut self, cx: &mut Context, id: &TaskManagerId, cause: LossCause, detail: &str) {
        let Some(worker) = cx.resources.remove(id) else { return };
        let hosted = self.hosted.remove(id).unwrap_or_default();
        let largest_states = largest_states(hosted.iter().map(|it| self.region(*it)).flat_map(|region| {
            region.site_on(id).into_iter().flat_map(|site| &site.executions).map(|it| &region.executions[*it])
        }));
        let failure = loss(cx, id, cause, detail, &largest_states);
        let has_left = (worker.move_by.is_some() || cx.is_ending()) && hosted.is_empty();
        if !has_left {
            let silence = cx.now().saturating_sub(worker.heard);
            cx.count(Statistic::HeartbeatExpired((!hosted.is_empty()).then_some(silence)));
        }
        if has_left {
            tracing::info!("TaskManager {id} has left.");
        } else if hosted.is_empty() {
            tracing::info!("{}", failure.message);
        } else {
            tracing::warn!("{}", failure.message);
        }

        let mut restarted = Vec::new();
        for region_id in hosted {
            let (record, region) =
                (cx.journal.intended().region(region_id), &mut self.regions[region_id as usize]);
            let executions = region.site_on(id).map(|site| site.executions.clone()).unwrap_or_default();
            executions.iter().for_each(|index| region.end(*index, cx.now()));
            // Its neighbours may have noticed first, and reported only a broken connection.
            let foretold = !region.is_live()
                && !worker.has_answered(region.round)
                && record.last_failure.as_ref().is_some_and(|it| it.reason == FailureReason::ConnectionLost);
            if foretold {
                amend(cx, region_id, failure.clone());
                restarted.push(region_id);
            } else if let Some(culprit) = executions.first() {
                restarted.extend(self.fail_region(cx, region_id, *culprit, failure.clone()));
            }
            self.agenda.wake(region_id);
        }

        let counted = restarted.into_iter().map(|it| (it, cx.journal.intended().region(it).restart_count));
        let restarts = counted.chain(worker.moved).collect();
        if self.lost.len() == REMEMBERED_LOSSES {
            self.lost.pop_front();
        }
        self.lost.push_back(LostWorker {
            id: id.clone(),
            cause,
            time: failure.time,
            disowned: false,
            is_shut_down: has_left,
            largest_states,
            restarts,
        });
    }
}

fn loss(
    cx: &Context,
    id: &TaskManagerId,
    cause: LossCause,
    detail: &str,
    largest_states: &str,
) -> FailureRecord {
    let message = format!("Heartbeat of TaskManager with id {} timed out ({cause}): {detail}", id.name);
    let message = if cause == LossCause::OomKilled { extended(&message, largest_states) } else { message };
    FailureRecord {
        cause: Some(cause),
        ..cx.failure(FailureReason::HeartbeatTimeout, Some(id.clone()), message)
    }
}

/// Replaces the account of a region's last failure, keeping its time.
fn amend(cx: &mut Context, region: RegionId, better: FailureRecord) {
    if let Some(known) = &cx.journal.intended().region(region).last_failure {
        let failure = FailureRecord { time: known.time, execution: known.execution, ..better };
        cx.journal.append(Entry::Amended { region, failure });
    }
}
