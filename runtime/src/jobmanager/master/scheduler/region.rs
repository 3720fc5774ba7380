//! A region as the JobMaster tracks it: its phase, and one `Execution` for each of its tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use riffle_protocol::api::Records;
use riffle_protocol::ids::{Attempt, AttemptId, CheckpointId, RegionId, TaskId, TaskManagerId};
use riffle_protocol::state::ExecutionState;

use crate::control::{Notice, Order, RegionAttempt, Time};
use crate::graph::Plan;
use crate::jobmanager::journal::{CheckpointKind, CheckpointRecord, Placement};
use crate::jobmanager::master::context::Context;
use crate::jobmanager::sharing::SharedSlot;
use crate::metrics::{Diagnosis, TaskSample};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::jobmanager::master) enum Phase {
    /// Waiting out its restart delay or, in batch mode, for its input.
    Delayed {
        until: Time,
    },
    /// Waiting for slots.
    Scheduling {
        since: Time,
    },
    /// Its attempt is being journalled.
    Placed,
    /// An earlier JobManager deployed it, and not all its tasks have been reported.
    Reconciling,
    Deployed,
    /// Its failure is being journalled.
    Failing {
        restart_at: Time,
    },
    /// Waiting for its tasks to stop.
    Cancelling {
        restart_at: Time,
    },
    /// All its tasks have ended with their output committed, which is being journalled.
    Retiring {
        restart_at: Time,
    },
    /// This JobManager will not run it again.
    Done,
}

/// One attempt of one subtask.
pub(in crate::jobmanager::master) struct Execution {
    pub task: TaskId,
    pub shared_slot: SharedSlot,
    pub state: ExecutionState,
    pub since: Time,
    /// When it came into each state that it has been in.
    pub entered: [Option<Time>; ExecutionState::ALL.len()],
    /// An index into the region's sites.
    pub site: Option<usize>,
    pub input_ended: bool,
    /// See [`ExecutionReport::committed`](crate::control::ExecutionReport::committed).
    pub committed: Option<CheckpointId>,
    /// See [`ExecutionReport::fed`](crate::control::ExecutionReport::fed).
    pub fed: Option<u64>,
    /// See [`TaskEvent::Progressed`](crate::control::TaskEvent::Progressed).
    pub progress: Option<i64>,
    pub records: Records,
    /// As its TaskManager last reported it.
    pub sample: TaskSample,
    pub activity: String,
    pub warnings: Vec<String>,
    pub diagnosis: Box<Diagnosis>,
}

/// The part of an attempt that runs on one TaskManager.
pub(in crate::jobmanager::master) struct Site {
    pub task_manager: TaskManagerId,
    /// Indexes into the region's executions.
    pub executions: Vec<usize>,
    /// The number of the command that deployed them. A report that reflects it must list them.
    pub deploy_command: u64,
}

pub(in crate::jobmanager::master) struct Region {
    pub id: RegionId,
    pub phase: Phase,
    /// The attempt that runs, or that will be deployed next.
    pub attempt: Attempt,
    /// Sorted by task.
    pub executions: Vec<Execution>,
    pub shared_slots: BTreeSet<SharedSlot>,
    pub sites: Vec<Site>,
    site_indexes: BTreeMap<TaskManagerId, usize>,
    /// It is deployed only to TaskManagers that have answered in this round or a later one.
    pub round: u64,
    pub sources_reading: usize,
    /// Its next checkpoint stops it, so that it can leave a TaskManager that is terminating.
    pub is_moving: bool,
    /// When it must begin to move off the first of its TaskManagers to leave, and which that is.
    pub leaving_host: Option<(Time, TaskManagerId)>,
    /// The records of earlier attempts.
    pub earlier_records: Records,
    /// How many executions are in each state.
    counts: [usize; ExecutionState::ALL.len()],
    plan: Arc<Plan>,
}

impl Region {
    pub fn new(id: RegionId, plan: Arc<Plan>, tasks: &[TaskId], slots: &[SharedSlot]) -> Self {
        let execution = |(task, shared_slot): (&TaskId, &SharedSlot)| Execution::new(*task, *shared_slot);
        Self {
            id,
            phase: Phase::Done,
            attempt: 0,
            executions: tasks.iter().zip(slots).map(execution).collect(),
            shared_slots: slots.iter().copied().collect(),
            sites: Vec::new(),
            site_indexes: BTreeMap::new(),
            round: 0,
            sources_reading: 0,
            is_moving: false,
            leaving_host: None,
            earlier_records: Records::default(),
            counts: Default::default(),
            plan,
        }
    }

    /// Replaces the executions with those of `attempt`, which start in `state`.
    pub fn begin_attempt(&mut self, attempt: Attempt, phase: Phase, state: ExecutionState, now: Time) {
        self.earlier_records = self.records();
        for execution in &mut self.executions {
            *execution = Execution::new(execution.task, execution.shared_slot);
            execution.enter(state, now);
        }
        self.counts = Default::default();
        self.counts[state as usize] = self.executions.len();
        self.sources_reading =
            self.executions.iter().filter(|it| self.plan.vertex(it.task.vertex).starts_barriers()).count();
        (self.attempt, self.phase) = (attempt, phase);
        (self.is_moving, self.leaving_host) = (false, None);
        self.sites.clear();
        self.site_indexes.clear();
    }

    /// Records where the executions run, as deployed by the command of this number.
    pub fn place(&mut self, placement: &Placement, deploy_command: u64) {
        let hosts = placement.hosts.iter();
        self.site_indexes = hosts.clone().map(|host| host.id.clone()).zip(0..).collect();
        self.sites = hosts
            .map(|host| Site { task_manager: host.id.clone(), executions: Vec::new(), deploy_command })
            .collect();
        for (index, (execution, (site, _))) in self.executions.iter_mut().zip(&placement.slots).enumerate() {
            execution.site = Some(*site as usize);
            self.sites[*site as usize].executions.push(index);
        }
    }

    pub fn attempt_id(&self, cx: &Context) -> RegionAttempt {
        let (run, layout) = (cx.journal.durable().run, cx.journal.durable().layout_number());
        RegionAttempt { region: self.id, id: AttemptId { run, layout, attempt: self.attempt } }
    }

    /// Whether its tasks have been deployed, and are not known to have ended.
    pub fn is_listening(&self) -> bool {
        matches!(self.phase, Phase::Reconciling | Phase::Deployed)
    }

    pub fn notify(&self, cx: &mut Context, index: usize, notice: Notice) {
        if let Some(task_manager) = self.task_manager_of(index).filter(|_| self.is_listening()) {
            let (attempt, task) = (self.attempt_id(cx), self.executions[index].task);
            cx.resources.send(task_manager, Order::Notify { attempt, task, notice });
        }
    }

    /// Whether it reads a blocking edge whose producers have not finished.
    pub fn lacks_input(&self, cx: &Context) -> bool {
        let is_unfinished =
            |it: &Execution| cx.exchange_of(it.task.vertex).is_some_and(|it| !it.time.has_ended);
        self.plan.layout.is_batch && self.executions.iter().any(is_unfinished)
    }

    /// Whether it does not run only because other stages of a batch job do, or other tasks have the slots.
    pub fn awaits_its_turn(&self, cx: &Context) -> bool {
        match self.phase {
            Phase::Delayed { .. } => self.lacks_input(cx),
            Phase::Scheduling { .. } => self.plan.layout.is_batch && cx.resources.slots_available() > 0,
            _ => false,
        }
    }

    /// Sends an order about the current attempt to each of its TaskManagers.
    pub fn tell(&self, cx: &mut Context, order: impl Fn(RegionAttempt) -> Order) {
        let attempt = self.attempt_id(cx);
        for site in &self.sites {
            cx.resources.send(&site.task_manager, order(attempt));
        }
    }

    /// The latest durable checkpoint, if the current attempt took it.
    pub fn own_checkpoint<'a>(&self, cx: &'a Context) -> Option<&'a CheckpointRecord> {
        cx.journal.durable().region(self.id).checkpoints.back().filter(|it| it.attempt == self.attempt)
    }

    /// Set once the attempt has completed a checkpoint that no other will follow.
    pub fn last_checkpoint_kind(&self, cx: &Context) -> Option<CheckpointKind> {
        self.own_checkpoint(cx).map(|it| it.kind).filter(|kind| kind.is_last())
    }

    /// Whether an attempt is journalled, or being journalled, and has neither failed nor finished.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Placed | Phase::Reconciling | Phase::Deployed)
    }

    pub fn reads_source(&self, execution: &Execution) -> bool {
        self.plan.vertex(execution.task.vertex).is_source
    }

    pub fn is_down(&self) -> bool {
        !matches!(self.phase, Phase::Deployed | Phase::Retiring { .. } | Phase::Done)
    }

    pub fn site_on(&self, task_manager: &TaskManagerId) -> Option<&Site> {
        self.site_indexes.get(task_manager).map(|index| &self.sites[*index])
    }

    pub fn task_manager_of(&self, index: usize) -> Option<&TaskManagerId> {
        self.executions[index].site.map(|site| &self.sites[site].task_manager)
    }

    pub fn index_of(&self, task: TaskId) -> Option<usize> {
        self.executions.binary_search_by_key(&task, |execution| execution.task).ok()
    }

    pub fn count(&self, state: ExecutionState) -> usize {
        self.counts[state as usize]
    }

    pub fn all_are(&self, state: ExecutionState) -> bool {
        self.count(state) == self.executions.len()
    }

    pub fn all_ended(&self) -> bool {
        ExecutionState::ALL.into_iter().all(|state| state.is_terminal() || self.count(state) == 0)
    }

    pub fn records(&self) -> Records {
        self.executions.iter().fold(self.earlier_records, |sum, execution| Records {
            read: sum.read + execution.records.read,
            written: sum.written + execution.records.written,
        })
    }

    /// An execution as Flink's logs name it: `map (1/2)#0`.
    pub fn execution_name(&self, index: usize) -> String {
        format!("{}#{}", self.plan.task_name(self.executions[index].task), self.attempt)
    }

    /// An execution with its TaskManager and what it last said it was doing.
    pub fn describe_execution(&self, index: usize) -> String {
        let on = self.task_manager_of(index).map(|id| format!(" on {}", id.name)).unwrap_or_default();
        match self.executions[index].activity.as_str() {
            "" => format!("{}{on}", self.execution_name(index)),
            activity => format!("{}{on} ({activity})", self.execution_name(index)),
        }
    }

    pub fn switch(&mut self, index: usize, to: ExecutionState, now: Time) {
        let from = self.executions[index].state;
        debug_assert!(from.can_become(to), "{} may not go from {from} to {to}", self.execution_name(index));
        if to == ExecutionState::Failed {
            tracing::warn!("{} switched from {from} to {to}.", self.execution_name(index));
        } else {
            tracing::info!("{} switched from {from} to {to}.", self.execution_name(index));
        }
        self.counts[from as usize] -= 1;
        self.counts[to as usize] += 1;
        self.executions[index].enter(to, now);
    }

    pub fn switch_all(&mut self, to: ExecutionState, now: Time) {
        (0..self.executions.len()).for_each(|index| self.switch(index, to, now));
    }

    /// Ends an execution that has stopped, or is taken to have. One that was being cancelled has not failed.
    pub fn end(&mut self, index: usize, now: Time) {
        match self.executions[index].state {
            state if state.is_terminal() => {}
            ExecutionState::Canceling => self.switch(index, ExecutionState::Canceled, now),
            _ => self.switch(index, ExecutionState::Failed, now),
        }
    }
}

impl Execution {
    fn enter(&mut self, state: ExecutionState, now: Time) {
        (self.state, self.since, self.entered[state as usize]) = (state, now, Some(now));
    }

    fn new(task: TaskId, shared_slot: SharedSlot) -> Self {
        Self {
            task,
            shared_slot,
            state: ExecutionState::Created,
            since: Time::ZERO,
            entered: Default::default(),
            site: None,
            input_ended: false,
            committed: None,
            fed: None,
            progress: Some(i64::MIN),
            records: Records::default(),
            sample: TaskSample::default(),
            activity: String::new(),
            warnings: Vec::new(),
            diagnosis: Box::default(),
        }
    }
}
