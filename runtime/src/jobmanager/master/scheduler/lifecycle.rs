//! A region's way from waiting to deployed to done, and the job's way to its end.

use std::collections::BTreeMap;

use riffle_protocol::config::Retention;
use riffle_protocol::ids::RegionId;
use riffle_protocol::state::{ExecutionState, FailureReason, JobState};

use super::failover::COMMIT_RETRY_DELAY;
use super::peers::Directory;
use super::{Phase, Scheduler};
use crate::control::{Deployment, Order, SlottedTask, Time};
use crate::formats::StateHandle;
use crate::jobmanager::journal::{CheckpointKind, Ending, Entry, Placement};
use crate::jobmanager::master::context::{Context, Effect, Statistic};

impl Scheduler {
    /// Returns whether any region has come to another phase.
    pub fn advance(&mut self, cx: &mut Context) -> bool {
        let mut has_stepped = false;
        while let Some(id) = self.agenda.next(cx.now()).or_else(|| cx.resources.next_to_retry()) {
            let before = self.region(id).phase;
            let alarm = self.advance_region(cx, id);
            if self.region(id).phase != before {
                self.agenda.wake(id);
                has_stepped = true;
            }
            self.agenda.set_alarm(id, alarm);
        }
        has_stepped
    }

    /// Takes a region's next step, if it can take one, and returns when time alone would give it another.
    fn advance_region(&mut self, cx: &mut Context, id: RegionId) -> Option<Time> {
        let (region, now) = (&mut self.regions[id as usize], cx.now());
        match region.phase {
            Phase::Cancelling { restart_at } if region.all_ended() => self.end_attempt(cx, id, restart_at),
            _ if cx.is_ending() => {}
            Phase::Delayed { .. } | Phase::Scheduling { .. } if cx.is_pausing() => {}
            Phase::Delayed { .. } | Phase::Scheduling { .. } if region.may_stop(cx) => {
                self.cancel_region(cx, id, now);
            }
            Phase::Delayed { until } if cx.is_stopping() && until > now + COMMIT_RETRY_DELAY => {
                region.phase = Phase::Delayed { until: now };
            }
            Phase::Delayed { until } if until > now => return Some(until),
            // A stop's attempt only commits.
            Phase::Delayed { .. } if region.lacks_input(cx) && !cx.is_stopping() => {}
            Phase::Delayed { .. } => {
                region.switch_all(ExecutionState::Scheduled, now);
                region.phase = Phase::Scheduling { since: now };
            }
            Phase::Scheduling { .. } if self.is_terminating => {}
            Phase::Scheduling { since } => return self.request_slots(cx, id, since),
            Phase::Reconciling if region.count(ExecutionState::Reconciling) == 0 => {
                region.phase = Phase::Deployed;
                self.reconciling.decide(cx, true);
                cx.emit(Effect::RegionAdopted(id));
            }
            Phase::Deployed if region.all_are(ExecutionState::Finished) => {
                region.phase = Phase::Retiring { restart_at: now };
                let finished = region.last_checkpoint_kind(cx) == Some(CheckpointKind::Final);
                let moved = if finished || cx.is_stopping() { None } else { self.describe_move(cx, id) };
                cx.journal.append(Entry::Retired { region: id, finished, moved });
            }
            Phase::Deployed => {
                if region.count(ExecutionState::Deploying) + region.count(ExecutionState::Initializing) == 0 {
                    cx.count(Statistic::Running(id));
                }
                cx.emit(Effect::RegionChanged(id));
                return self.consider_move(cx, id);
            }
            _ => {}
        }
        None
    }

    fn request_slots(&mut self, cx: &mut Context, id: RegionId, since: Time) -> Option<Time> {
        let region = &self.regions[id as usize];
        if !cx.resources.allocate(id, &region.shared_slots, region.round) {
            let timeout = cx.settings.slot_request_timeout;
            if cx.now() < since + timeout {
                return Some(since + timeout);
            }
            if region.awaits_its_turn(cx) {
                self.regions[id as usize].phase = Phase::Scheduling { since: cx.now() };
                return None;
            }
            let message =
                format!("no slots within `slot.request.timeout` ({timeout:?}): {}", cx.describe_slots());
            let failure = cx.failure(FailureReason::NoResourceAvailable, None, message);
            self.fail_region(cx, id, 0, failure);
            return None;
        }

        let mut placement = Placement { hosts: Vec::new(), slots: Vec::new() };
        let mut host_indexes = BTreeMap::new();
        for (worker, slot) in region.executions.iter().filter_map(|it| cx.resources.binding(it.shared_slot)) {
            let next = host_indexes.len() as u32;
            let host = *host_indexes.entry(&worker.host.id).or_insert(next);
            if host == next {
                placement.hosts.push(worker.host.clone());
            }
            placement.slots.push((host, slot));
        }
        let attempt = region.attempt;
        self.place(id, &placement, u64::MAX);
        self.regions[id as usize].phase = Phase::Placed;
        cx.journal.append(Entry::Deployed { region: id, attempt, placement });
        cx.emit(Effect::RegionPlaced);
        None
    }

    pub(super) fn place(&mut self, id: RegionId, placement: &Placement, deploy_command: u64) {
        self.regions[id as usize].place(placement, deploy_command);
        for host in &placement.hosts {
            self.hosted.entry(host.id.clone()).or_default().insert(id);
        }
    }

    /// Deploys a journalled attempt, unless it has failed meanwhile.
    pub fn deploy(&mut self, cx: &mut Context, id: RegionId, placement: &Placement) {
        let (job, region) = (cx.journal.durable(), &mut self.regions[id as usize]);
        if region.phase != Phase::Placed || cx.is_ending() {
            return;
        }
        let (record, attempt, commit_only) = (job.region(id), region.attempt_id(cx), cx.is_stopping());
        if let Some(checkpoint) = record.checkpoints.back() {
            let (name, bytes) = (&cx.plan.name, checkpoint.states.iter().map(StateHandle::size).sum::<u64>());
            tracing::info!(
                "Restoring region {id} of job {name} from checkpoint {} ({bytes} bytes).",
                checkpoint.id
            );
        }
        let mut directory = Directory::new(&cx.plan, &record.tasks, placement);
        for site in &mut region.sites {
            let task = |index: &usize| SlottedTask {
                task: record.tasks[*index],
                slot: placement.slots[*index].1,
                restore: job.restore(record, *index),
            };
            let deployment = Deployment {
                attempt,
                layout: cx.plan.layout.clone(),
                max_parallelism: job.max_parallelism,
                source_setups: job.source_setups.clone(),
                peers: directory.peers_of(&site.executions),
                tasks: site.executions.iter().map(task).collect(),
                commit_only,
            };
            site.deploy_command = cx.resources.send(&site.task_manager, Order::Deploy(Box::new(deployment)));
        }
        region.switch_all(ExecutionState::Deploying, cx.now());
        region.phase = Phase::Deployed;
        cx.count(Statistic::Deployed(id));
        cx.emit(Effect::RegionDeployed(id));
    }

    pub fn on_retirement_durable(&mut self, cx: &mut Context, id: RegionId, finished: bool) {
        self.finished_regions += usize::from(finished);
        if let Phase::Retiring { restart_at } = self.region(id).phase {
            self.close_attempt(cx, id, restart_at);
        }
    }

    /// Journals that a failed or cancelled attempt had committed everything, if it had, and closes it.
    fn end_attempt(&mut self, cx: &mut Context, id: RegionId, restart_at: Time) {
        self.add_upstream_places(cx, id);
        let region = &mut self.regions[id as usize];
        if region.owes_commit(cx) && region.has_reported_commit(cx) {
            cx.journal.append(Entry::Retired { region: id, finished: false, moved: None });
            // A restart need not wait for the write, but a savepoint and the job's result must.
            if cx.is_ending() || cx.journal.intended().current_request().is_some() {
                region.phase = Phase::Retiring { restart_at };
                return;
            }
        }
        self.close_attempt(cx, id, restart_at);
    }

    /// Lets go of an attempt whose tasks have all ended, and prepares the next if there is to be one.
    fn close_attempt(&mut self, cx: &mut Context, id: RegionId, restart_at: Time) {
        self.region(id).tell(cx, Order::Forget);
        cx.resources.stop_waiting(id);
        cx.emit(Effect::AttemptClosed(id));
        for host in self.region(id).sites.iter().map(|site| site.task_manager.clone()).collect::<Vec<_>>() {
            self.hosted.get_mut(&host).map(|regions| regions.remove(&id));
            self.release_if_empty(cx, &host);
        }
        if cx.plan.layout.is_batch {
            let is_using = |other| {
                other != id && self.region(other).phase != Phase::Done && !self.region(other).sites.is_empty()
            };
            self.region(id).shared_slots.iter().for_each(|shared| cx.resources.release(*shared, is_using));
        }
        if cx.journal.intended().region(id).finished || cx.is_ending() || self.region(id).may_stop(cx) {
            self.regions[id as usize].phase = Phase::Done;
            self.done_regions += 1;
        } else {
            self.prepare_attempt(cx, id, restart_at);
        }
    }

    fn prepare_attempt(&mut self, cx: &Context, id: RegionId, until: Time) {
        let attempt = cx.journal.intended().region(id).attempts;
        self.regions[id as usize].begin_attempt(
            attempt,
            Phase::Delayed { until },
            ExecutionState::Created,
            cx.now(),
        );
        self.agenda.wake(id);
    }

    /// After a stop that has failed, the regions that had stopped for it run again.
    pub fn resume_stopped_regions(&mut self, cx: &Context) {
        for (id, record) in (0..).zip(&cx.journal.intended().regions).filter(|_| !cx.is_ending()) {
            if self.region(id).phase == Phase::Done && !record.finished {
                self.done_regions -= 1;
                self.prepare_attempt(cx, id, cx.now());
            }
        }
    }

    pub fn end_stopped_job(&self, cx: &mut Context) {
        end_job(cx, if self.all_finished() { JobState::Finished } else { JobState::Suspended }, None);
    }

    pub fn on_ending_durable(&mut self, cx: &mut Context, ending: &Ending) {
        if let Some(error) = &ending.error {
            tracing::error!("Job {} has failed: {error}", cx.plan.name);
        }
        for id in (0..).take(self.regions.len()) {
            if !matches!(
                self.region(id).phase,
                Phase::Done | Phase::Cancelling { .. } | Phase::Retiring { .. }
            ) {
                self.cancel_region(cx, id, cx.now());
            }
        }
    }
}

/// Journals the job's result, unless it has one. Its tasks are cancelled once that is durable.
pub(in crate::jobmanager::master) fn end_job(cx: &mut Context, state: JobState, error: Option<String>) {
    if cx.is_ending() {
        return;
    }
    let discarded = match cx.settings.checkpoint_retention {
        Retention::RetainOnCancellation => false,
        Retention::DeleteOnCancellation => state == JobState::Canceled,
        Retention::NoExternalizedCheckpoints => matches!(state, JobState::Canceled | JobState::Finished),
    };
    cx.journal.append(Entry::Ended(Ending { state, error, discarded, time: Some(cx.wall_time()) }));
}
