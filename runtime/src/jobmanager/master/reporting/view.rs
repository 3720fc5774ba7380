//! The whole job, with every task, for the web page and Flink's API. Unlike the status, it is made only on request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::api::JobStatus;
use riffle_protocol::ids::{Attempt, CheckpointId, RegionId};
use riffle_protocol::state::{ExecutionState, JobState};

use super::Reporter;
use super::checkpoint_log::CheckpointLog;
use crate::control::Time;
use crate::formats::{Host, StateHandle};
use crate::graph::Plan;
use crate::jobmanager::journal::{Demand, RequestRecord, Timeline};
use crate::jobmanager::master::CheckpointAccount;
use crate::jobmanager::master::coordinator::is_awaited;
use crate::jobmanager::master::scheduler::{Phase, Region};
use crate::jobmanager::resources::Worker;
use crate::metrics::{HotKey, TaskSample};

/// A TaskManager that takes longer over a heartbeat is shown as silent. It is given up much later.
const ANSWER_TIME: Duration = Duration::from_secs(1);

/// When the job last came into each state that this JobManager has seen it in, the current one last.
pub(crate) type StateTimes = Vec<(JobState, Time)>;

pub(crate) struct JobView {
    pub now: Time,
    pub status: Arc<JobStatus>,
    pub state_times: StateTimes,
    pub plan: Arc<Plan>,
    /// The demand, and the plan that it gives if slots do not lack.
    pub demand: Demand,
    pub wanted: Arc<Plan>,
    /// The bytes that each exchange holds, by its consumer's uid.
    pub unconsumed: BTreeMap<String, u64>,
    pub max_parallelism: u32,
    /// By vertex, then by subtask.
    pub tasks: Vec<Vec<TaskView>>,
    pub regions: Vec<RegionView>,
    pub task_managers: Vec<TaskManagerView>,
    pub timeline: Timeline,
    pub end_time: Option<Time>,
    /// Its TaskManager is in this process.
    pub is_local: bool,
    /// The latest savepoints and stops, oldest first, and what the one that is being served waits for.
    pub requests: Vec<RequestRecord>,
    pub request_waits_for: Option<String>,
    pub checkpoints: CheckpointLog,
    pub failed_checkpoints: u64,
    pub pending_checkpoints: Vec<CheckpointAccount>,
    pub retained_checkpoints: BTreeSet<CheckpointId>,
}

pub(crate) struct TaskView {
    pub region: RegionId,
    pub attempt: Attempt,
    pub state: ExecutionState,
    entered: [Option<Time>; ExecutionState::ALL.len()],
    /// Its TaskManager's name.
    pub task_manager: Option<String>,
    /// Its TaskManager is, so its state is only the last that was heard.
    pub is_silent: bool,
    /// These and the sample's rates are there only while they are known to hold.
    pub activity: String,
    pub hot_keys: Vec<HotKey>,
    pub sample: TaskSample,
}

pub(crate) struct RegionView {
    pub task_count: usize,
    pub restart_count: u32,
    /// When it restarts, while it waits out its delay.
    pub restart_at: Option<Time>,
    pub is_done: bool,
    /// The time and the size of its latest checkpoint.
    pub last_checkpoint: Option<(Time, u64)>,
    pub checkpoint_waits_for: Option<String>,
}

/// A TaskManager that has registered.
pub(crate) struct TaskManagerView {
    pub host: Host,
    pub last_heartbeat: Time,
    pub is_leaving: bool,
    pub is_silent: bool,
    pub slots: u32,
    /// How many tasks are in each slot that has any.
    pub used_slots: Vec<usize>,
}

impl TaskView {
    /// When this JobManager saw the attempt come into `state`, if it did.
    pub fn entered(&self, state: ExecutionState) -> Option<Time> {
        self.entered[state as usize]
    }
}

impl TaskManagerView {
    pub fn free_slots(&self) -> u32 {
        self.slots.saturating_sub(self.used_slots.len() as u32)
    }

    pub fn task_count(&self) -> usize {
        self.used_slots.iter().sum()
    }
}

impl JobView {
    /// When the job came into its state.
    pub fn state_since(&self) -> Time {
        self.state_times.last().map_or(self.now, |(_, time)| *time)
    }

    pub fn task_manager(&self, name: &str) -> Option<&TaskManagerView> {
        self.task_managers.iter().rfind(|it| it.host.id.name == name)
    }
}

impl Reporter<'_> {
    pub fn view(&self, status: Arc<JobStatus>, state_times: StateTimes, now: Time) -> JobView {
        let job = self.cx.journal.durable();
        let mut found: Vec<_> = (self.scheduler.regions().iter())
            .flat_map(|region| (0..).zip(&region.executions).map(move |(index, it)| (it.task, region, index)))
            .collect();
        found.sort_unstable_by_key(|(task, ..)| *task);
        let tasks = (found.chunk_by(|a, b| a.0.vertex == b.0.vertex))
            .map(|vertex| vertex.iter().map(|(_, region, index)| self.view_task(region, *index)).collect());
        let registered = self.cx.resources.workers().filter(|worker| worker.slot_count > 0);
        JobView {
            now,
            status,
            state_times,
            plan: self.cx.plan.clone(),
            demand: job.scaling.demand.clone(),
            wanted: self.rescaler.wanted().clone(),
            unconsumed: job.exchanges.iter().map(|(uid, exchange)| (uid.clone(), exchange.bytes())).collect(),
            max_parallelism: job.max_parallelism,
            tasks: tasks.collect(),
            regions: self.scheduler.regions().iter().map(|region| self.view_region(region)).collect(),
            task_managers: registered.map(|worker| self.view_task_manager(worker)).collect(),
            timeline: job.timeline.clone(),
            end_time: self.end_time(),
            is_local: self.cx.resources.workers().any(|worker| worker.is_elastic),
            requests: job.requests.iter().cloned().collect(),
            request_waits_for: job.current_request().map(|_| self.request_waits_for()),
            checkpoints: self.statistics.checkpoint_log.clone(),
            failed_checkpoints: self.statistics.failed_checkpoints,
            pending_checkpoints: self.coordinator.in_progress(now).collect(),
            retained_checkpoints: job.retained_checkpoints(),
        }
    }

    fn request_waits_for(&self) -> String {
        match self.scheduler.regions().iter().find(|region| is_awaited(self.cx, region)) {
            _ if self.cx.drain.is_some() => "the durable edges to be emptied".to_owned(),
            Some(region) => format!("region {}: {}", region.id, self.coordinator.obstacle(self.cx, region)),
            None => "the savepoint to be written".to_owned(),
        }
    }

    fn is_silent(&self, worker: &Worker) -> bool {
        let is_overdue = self.cx.now() > worker.heard + self.cx.settings.heartbeat_interval + ANSWER_TIME;
        worker.connection.is_none() || is_overdue
    }

    fn view_task(&self, region: &Region, index: usize) -> TaskView {
        let execution = &region.executions[index];
        let worker = region.task_manager_of(index).and_then(|id| self.cx.resources.worker(id));
        let is_placed = !execution.state.is_terminal() && execution.state != ExecutionState::Reconciling;
        let is_silent = is_placed && worker.is_some_and(|worker| self.is_silent(worker));
        let is_heard = is_placed && !is_silent;
        let runs = is_heard && execution.state == ExecutionState::Running;
        TaskView {
            region: region.id,
            attempt: region.attempt,
            state: execution.state,
            entered: execution.entered.map(|time| Some(self.cx.wall_time_of(time?))),
            task_manager: region.task_manager_of(index).map(|id| id.name.clone()),
            is_silent,
            activity: if is_heard { execution.activity.clone() } else { String::new() },
            hot_keys: if runs { execution.diagnosis.hot_keys.clone() } else { Vec::new() },
            sample: if runs { execution.sample } else { execution.sample.without_rates() },
        }
    }

    fn view_region(&self, region: &Region) -> RegionView {
        let record = self.cx.journal.durable().region(region.id);
        RegionView {
            task_count: region.executions.len(),
            restart_count: record.restart_count,
            restart_at: match region.phase {
                Phase::Delayed { until } if !region.awaits_its_turn(self.cx) && !self.cx.is_pausing() => {
                    Some(self.cx.wall_time_of(until))
                }
                _ => None,
            },
            is_done: region.phase == Phase::Done,
            checkpoint_waits_for: self.checkpoint_waits_for(region),
            last_checkpoint: (record.checkpoints.back())
                .map(|it| (it.time, it.states.iter().map(StateHandle::size).sum())),
        }
    }

    fn view_task_manager(&self, worker: &Worker) -> TaskManagerView {
        let id = &worker.host.id;
        let mut shared_slots = Vec::new();
        for region in self.scheduler.regions_on(id).into_iter().map(|region| self.scheduler.region(region)) {
            let executions = region.site_on(id).into_iter().flat_map(|site| &site.executions);
            shared_slots.extend(executions.map(|index| region.executions[*index].shared_slot));
        }
        shared_slots.sort_unstable();
        TaskManagerView {
            host: worker.host.clone(),
            last_heartbeat: self.cx.wall_time_of(worker.heard),
            is_silent: self.is_silent(worker),
            is_leaving: worker.move_by.is_some(),
            slots: worker.slot_count,
            used_slots: shared_slots.chunk_by(PartialEq::eq).map(<[_]>::len).collect(),
        }
    }
}
