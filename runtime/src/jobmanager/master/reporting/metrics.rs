//! The JobManager's metrics: Flink's under `flink_`, and the others under `riffle_`.

use std::collections::BTreeMap;
use std::time::Duration;

use riffle_protocol::api::{Problem, ProblemKind};
use riffle_protocol::state::{ExecutionState, JobState};

use super::Reporter;
use crate::control::Time;
use crate::formats::StateHandle;
use crate::jobmanager::journal::CheckpointRecord;
use crate::jobmanager::master::scheduler::{Phase, Region};
use crate::metrics::{Exposition, Labels};

const JOB: &str = "jobmanager_job";

const JOB_STATES: [JobState; 10] = [
    JobState::Created,
    JobState::Running,
    JobState::Restarting,
    JobState::Reconciling,
    JobState::Failing,
    JobState::Failed,
    JobState::Cancelling,
    JobState::Canceled,
    JobState::Finished,
    JobState::Suspended,
];

const PROBLEM_KINDS: [ProblemKind; 6] = [
    ProblemKind::InsufficientSlots,
    ProblemKind::TaskStuck,
    ProblemKind::CheckpointsStalled,
    ProblemKind::StorageUnavailable,
    ProblemKind::RegistrationRefused,
    ProblemKind::OutputUncommitted,
];

fn millis(duration: Duration) -> f64 {
    duration.as_millis() as f64
}

fn size(checkpoint: &CheckpointRecord) -> f64 {
    checkpoint.states.iter().map(StateHandle::size).sum::<u64>() as f64
}

impl Reporter<'_> {
    pub fn metrics(&self, job_id: &str, problems: &[Problem]) -> Exposition {
        let host = Labels::new(&self.cx.settings).with("host", &self.cx.settings.rpc_address);
        let (mut out, job) = (Exposition::default(), host.with_job(job_id, &self.cx.plan.name));
        self.expose_cluster(&mut out, &host);
        self.expose_times(&mut out, &job);
        self.expose_checkpoints(&mut out, &job);
        self.expose_job(&mut out, &job, problems);
        self.expose_recovery(&mut out, &job);
        for region in self.scheduler.regions() {
            self.expose_region(&mut out, &job.with("region", region.id), region);
        }
        out
    }

    fn expose_cluster(&self, out: &mut Exposition, host: &Labels) {
        let registered = || self.cx.resources.workers().filter(|worker| worker.slot_count > 0);
        for (name, value) in [
            ("numRegisteredTaskManagers", registered().count()),
            ("numRunningJobs", self.scheduler.outcome(self.cx).is_none().into()),
            ("taskSlotsTotal", self.cx.resources.slots_available() as usize),
            ("taskSlotsAvailable", registered().map(|worker| worker.free_slots()).sum()),
        ] {
            out.flink("jobmanager", name, host, value as f64);
        }
    }

    /// As in Flink, each time is that of the present stay in a state, and 0 outside it.
    fn expose_times(&self, out: &mut Exposition, job: &Labels) {
        let (state, now) = (self.scheduler.job_state(self.cx), self.cx.wall_time());
        let since = |region: &Region| self.statistics.regions[region.id as usize].since;
        let up_since = self.scheduler.regions().iter().map(since).max();
        let down_since = self.scheduler.regions().iter().filter(|region| region.is_down()).map(since).min();
        let time_in = |states: &[JobState], since: Option<Time>| {
            since.filter(|_| states.contains(&state)).map_or(0.0, |since| millis(now.saturating_sub(since)))
        };
        let longest_task = |state| {
            let executions = self.scheduler.regions().iter().flat_map(|region| &region.executions);
            let since = executions.filter(|it| it.state == state).map(|it| it.since).min();
            since.map_or(0.0, |since| millis(self.cx.now().saturating_sub(since)))
        };
        let unless_ended = |time| if state.is_terminal() { -1.0 } else { time };
        let ending_since = Some(self.statistics.ending_since);
        for (name, value) in [
            // Tasks run on while a new JobManager reconciles.
            ("uptime", unless_ended(time_in(&[JobState::Running, JobState::Reconciling], up_since))),
            ("downtime", unless_ended(time_in(&[JobState::Restarting], down_since))),
            ("createdTime", time_in(&[JobState::Created], down_since)),
            ("runningTime", time_in(&[JobState::Running], up_since)),
            ("restartingTime", time_in(&[JobState::Restarting], down_since)),
            ("failingTime", time_in(&[JobState::Failing], ending_since)),
            ("cancellingTime", time_in(&[JobState::Cancelling], ending_since)),
            ("deployingTime", longest_task(ExecutionState::Deploying)),
            ("initializingTime", longest_task(ExecutionState::Initializing)),
        ] {
            out.flink(JOB, name, job, value);
        }
    }

    /// Flink's last checkpoint is here the latest of every region, taken together. -1 stands for none.
    fn expose_checkpoints(&self, out: &mut Exposition, job: &Labels) {
        let (record, statistics) = (self.cx.journal.durable(), self.statistics);
        let latest = || record.regions.iter().filter_map(|region| region.checkpoints.back());
        let unfinished = record.regions.iter().filter(|region| !region.finished);
        let oldest = unfinished.map(|region| region.checkpoints.back().map(|it| it.time)).min();
        let completed_at = oldest.unwrap_or_else(|| latest().map(|checkpoint| checkpoint.time).max());
        let in_progress = self.coordinator.in_progress(self.cx.wall_time()).count() as u64;
        for (name, count) in [
            ("numberOfCompletedCheckpoints", record.completed_checkpoints),
            ("numberOfFailedCheckpoints", statistics.failed_checkpoints),
            ("numberOfInProgressCheckpoints", in_progress),
            (
                "totalNumberOfCheckpoints",
                record.completed_checkpoints + statistics.failed_checkpoints + in_progress,
            ),
        ] {
            out.flink(JOB, name, job, count as f64);
        }
        let bytes = latest().map(size).reduce(|sum, more| sum + more);
        // Of an earlier JobManager's checkpoint, only the snapshots themselves are known to have been new.
        let uploaded = record.regions.iter().zip(&statistics.regions).filter_map(|(region, counted)| {
            let snapshots = region.checkpoints.back()?.states.iter().map(|state| state.snapshot().size());
            Some(counted.uploaded_bytes.unwrap_or_else(|| snapshots.sum()) as f64)
        });
        let duration = statistics.regions.iter().filter_map(|region| region.checkpoint_duration).max();
        for (name, value) in [
            ("lastCompletedCheckpointId", latest().map(|it| it.id).max().map(|id| id as f64)),
            ("lastCheckpointCompletedTimestamp", completed_at.map(millis)),
            ("lastCheckpointDuration", duration.map(millis)),
            ("lastCheckpointSize", uploaded.reduce(|sum, more| sum + more)),
            ("lastCheckpointFullSize", bytes),
            ("lastCheckpointRestoreTimestamp", statistics.restored_at.map(millis)),
        ] {
            out.flink(JOB, name, job, value.unwrap_or(-1.0));
        }
    }

    fn expose_job(&self, out: &mut Exposition, job: &Labels, problems: &[Problem]) {
        let (record, current) = (self.cx.journal.durable(), self.scheduler.job_state(self.cx));
        out.flink(JOB, "numRestarts", job, record.restarts() as f64);
        out.flink(JOB, "numRescales", job, record.scaling.rescales.into());
        for (vertex, exchange) in
            self.cx.plan.vertices.iter().filter_map(|it| Some((it, record.exchanges.get(it.uid())?)))
        {
            let labels = job.with("task_id", vertex.id()).with("task_name", &vertex.label);
            let help = "What the edges into a task hold in storage that it has not consumed";
            out.gauge("riffle_jobmanager_unconsumed_bytes", help, &labels, exchange.bytes() as f64);
        }
        let interval = self.cx.settings.checkpoint_interval.max(self.cx.settings.checkpoint_min_pause);
        for (name, help, value) in [
            ("riffle_jobmanager_epoch", "How many JobManagers the job has had", self.cx.epoch as f64),
            ("riffle_jobmanager_revision", "The number of the deployed spec", record.revision as f64),
            (
                "riffle_jobmanager_slots_needed",
                "Slots that the plan needs",
                self.rescaler.slots_needed(self.cx).into(),
            ),
            (
                "riffle_jobmanager_slots_used",
                "The highest parallelism that runs",
                self.cx.plan.slots_needed().into(),
            ),
            (
                "riffle_jobmanager_checkpoint_interval_seconds",
                "Time between checkpoints",
                interval.as_secs_f64(),
            ),
        ] {
            out.gauge(name, help, job, value);
        }
        for state in JOB_STATES {
            let (labels, value) = (job.with("state", state), (state == current).into());
            out.gauge("riffle_jobmanager_job_state", "1 for the job's state", &labels, value);
        }
        for state in ExecutionState::ALL {
            let count =
                self.scheduler.regions().iter().map(|region| region.count(state)).sum::<usize>() as f64;
            out.gauge(
                "riffle_jobmanager_executions",
                "Executions in each state",
                &job.with("state", state),
                count,
            );
        }
        for kind in PROBLEM_KINDS {
            let value = problems.iter().any(|problem| problem.kind == kind).into();
            out.gauge(
                "riffle_jobmanager_problem",
                "1 while status reports it",
                &job.with("kind", kind),
                value,
            );
        }
    }

    fn expose_recovery(&self, out: &mut Exposition, job: &Labels) {
        let statistics = self.statistics;
        for (phase, times) in [
            ("detect", &statistics.detect),
            ("schedule", &statistics.schedule),
            ("restore", &statistics.restore),
        ] {
            out.collect(times, &job.with("phase", phase));
        }
        let channels = [
            ("jobmaster", statistics.job_master_timeouts),
            ("resourcemanager", statistics.resource_manager_timeouts),
        ];
        for (index, (channel, timeouts)) in channels.into_iter().enumerate() {
            let labels = job.with("channel", channel);
            out.counter(
                "riffle_jobmanager_heartbeat_timeouts_total",
                "Heartbeats that expired",
                &labels,
                timeouts,
            );
            // A restarted container has its predecessor's name, and comes after it.
            let ages = self.cx.resources.workers().map(|it| {
                (&it.host.id.name, self.cx.now().saturating_sub([it.heard, it.reported_slots][index]))
            });
            for (name, age) in ages.collect::<BTreeMap<_, _>>() {
                let (labels, help) = (labels.with("tm_id", name), "Time since the TaskManager last answered");
                out.gauge("riffle_jobmanager_heartbeat_age_seconds", help, &labels, age.as_secs_f64());
            }
        }
        let outcomes =
            self.scheduler.reconciliation().map_or([0; 2], |it| [it.adopted_regions, it.restarted_regions]);
        for (outcome, count) in ["adopted", "restarted"].into_iter().zip(outcomes) {
            let (labels, help) =
                (job.with("outcome", outcome), "Regions that this JobManager has reconciled");
            out.counter("riffle_jobmanager_reconciled_regions_total", help, &labels, count.into());
        }
    }

    fn expose_region(&self, out: &mut Exposition, labels: &Labels, region: &Region) {
        let record = self.cx.journal.durable().region(region.id);
        let help = "Restarts of the region in this revision";
        out.counter("riffle_jobmanager_region_restarts_total", help, labels, record.restart_count.into());
        for (reason, cause, count) in &record.restarts_by_cause {
            let cause = cause.map_or_else(|| reason.to_string(), |cause| cause.to_string());
            let labels = labels.with("reason", reason).with("cause", cause);
            let help = "Restarts of the region by cause. A better report moves one to another cause";
            out.gauge("riffle_jobmanager_region_restarts_by_cause", help, &labels, (*count).into());
        }
        let latest = record.checkpoints.back();
        let help = "Size of the region's latest checkpoint";
        out.gauge("riffle_jobmanager_region_state_bytes", help, labels, latest.map_or(0.0, size));
        if region.phase != Phase::Done && !region.awaits_its_turn(self.cx) {
            let job = self.cx.journal.durable();
            let laid_out = match self.cx.plan.layout.is_batch {
                true => self.statistics.regions[region.id as usize].since,
                false => job.scaling.last_rescale.map_or(job.started, |(time, _)| time),
            };
            let age = self.cx.wall_time().saturating_sub(latest.map_or(laid_out, |it| it.time));
            let help = "Time since the region's latest checkpoint, or else since the revision started";
            out.gauge("riffle_jobmanager_region_checkpoint_age_seconds", help, labels, age.as_secs_f64());
        }
        let help = "How many operators' subtasks have records in flight in the region's latest checkpoint";
        let overtaken = latest.map_or(0, |checkpoint| checkpoint.in_flight.len());
        out.gauge("riffle_jobmanager_region_overtaken_subtasks", help, labels, overtaken as f64);
        let awaited = self.coordinator.awaited_execution(region.id, self.cx.now());
        for (index, execution) in region.executions.iter().enumerate() {
            let vertex = self.cx.plan.vertex(execution.task.vertex);
            let task = labels.with("task_id", vertex.id()).with("task_name", &vertex.label);
            let labels = task.with("subtask_index", execution.task.subtask);
            let help = "0 CREATED, 1 SCHEDULED, 2 DEPLOYING, 3 INITIALIZING, 4 RUNNING, 5 FINISHED, 6 CANCELING, \
                        7 CANCELED, 8 FAILED, 9 RECONCILING";
            out.gauge("riffle_jobmanager_task_state", help, &labels, (execution.state as u8).into());
            if let Some((_, taken)) = awaited.filter(|(first, _)| *first == index) {
                let help = "How long the region's pending checkpoint has taken, for the first task that it waits for";
                out.gauge(
                    "riffle_jobmanager_task_checkpoint_wait_seconds",
                    help,
                    &labels,
                    taken.as_secs_f64(),
                );
            }
        }
    }
}
