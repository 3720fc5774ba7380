//! The tasks that a TaskManager runs, and those whose end the JobManager has yet to acknowledge.

#![deny(clippy::disallowed_methods)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::api::Records;
use riffle_protocol::ids::{CheckpointId, TaskId};
use riffle_protocol::state::ExecutionState;

use super::machine::Action;
use crate::control::{
    Deployment, ExecutionReport, Notice, Pause, RegionAttempt, ReportBody, SlottedTask, TaskCommand,
    TaskDeployment, TaskEvent, TaskFailure, Time,
};
use crate::graph::{Plan, Vertex};

/// What the TaskManager last heard from a task.
struct Task {
    /// That of its layout.
    plan: Arc<Plan>,
    slot: u32,
    state: ExecutionState,
    failure: Option<TaskFailure>,
    input_ended: bool,
    cancelled_at: Option<Time>,
    /// Its last [`TaskEvent::Progressed`].
    progress: Option<Option<i64>>,
    /// The JobManager's last [`Notice::Aligned`].
    told_lowest: Option<i64>,
}

impl Task {
    fn vertex(&self, id: TaskId) -> Option<&Vertex> {
        self.plan.vertices.get(id.vertex as usize)
    }

    fn report(&self, attempt: RegionAttempt, task: TaskId) -> ExecutionReport {
        let cancelling = self.cancelled_at.is_some() && !self.state.is_terminal();
        ExecutionReport {
            attempt,
            task,
            state: if cancelling { ExecutionState::Canceling } else { self.state },
            failure: self.failure.clone(),
            input_ended: self.input_ended,
            // The shell reads these from the running task.
            committed: None,
            fed: None,
            records: Records::default(),
            sample: Box::default(),
            activity: String::new(),
            warnings: Vec::new(),
            diagnosis: Box::default(),
        }
    }
}

pub(super) struct Tasks {
    /// That of the latest deployment.
    plan: Arc<Plan>,
    attempts: BTreeMap<RegionAttempt, BTreeMap<TaskId, Task>>,
    /// Tasks that have not ended.
    alive: usize,
    /// Tasks that were cancelled and have not ended, by when that was.
    cancelling: BTreeSet<(Time, RegionAttempt, TaskId)>,
    /// No checkpoint up to this one is pending.
    floor: CheckpointId,
    pub actions: Vec<Action>,
}

impl Tasks {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self {
            plan,
            attempts: BTreeMap::new(),
            alive: 0,
            cancelling: BTreeSet::new(),
            floor: 0,
            actions: Vec::new(),
        }
    }

    pub fn name(&self, attempt: RegionAttempt, task: TaskId) -> String {
        let known = self.attempts.get(&attempt).and_then(|tasks| tasks.get(&task));
        let name = known.filter(|it| it.vertex(task).is_some()).map(|it| it.plan.task_name(task));
        format!("{}#{}", name.unwrap_or_else(|| format!("{task:?}")), attempt.id.attempt)
    }

    pub fn all_ended(&self) -> bool {
        self.alive == 0
    }

    pub fn any_uncancelled(&self) -> bool {
        self.alive > self.cancelling.len()
    }

    pub fn longest_cancelling(&self) -> Option<(Time, RegionAttempt, TaskId)> {
        self.cancelling.first().copied()
    }

    fn all(&self) -> impl Iterator<Item = (RegionAttempt, TaskId, &Task)> {
        self.attempts.iter().flat_map(|(attempt, tasks)| tasks.iter().map(|(id, task)| (*attempt, *id, task)))
    }

    fn alive_in(&self, attempt: RegionAttempt) -> Vec<TaskId> {
        let tasks = self.attempts.get(&attempt).into_iter().flatten();
        tasks.filter(|(_, task)| !task.state.is_terminal()).map(|(id, _)| *id).collect()
    }

    pub fn reports(&self) -> Vec<ExecutionReport> {
        self.all().map(|(attempt, id, task)| task.report(attempt, id)).collect()
    }

    pub fn occupied_slots(&self) -> Vec<u32> {
        let alive = self.all().filter(|(.., task)| !task.state.is_terminal());
        alive.map(|(.., task)| task.slot).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn deploy(&mut self, deployment: Deployment) {
        let Deployment { attempt, layout, max_parallelism, source_setups, peers, tasks, commit_only } =
            deployment;
        // A layout that gives no plan fails its tasks, with the cause.
        if layout != self.plan.layout
            && let Ok(plan) = self.plan.shape.plan((*layout).clone())
        {
            self.plan = Arc::new(plan);
        }
        let deployed = self.attempts.entry(attempt).or_default();
        for SlottedTask { task, slot, restore } in tasks {
            let (plan, state) = (self.plan.clone(), ExecutionState::Deploying);
            let (failure, cancelled_at, progress) = (None, None, None);
            deployed.insert(
                task,
                Task {
                    plan,
                    slot,
                    state,
                    failure,
                    input_ended: false,
                    cancelled_at,
                    progress,
                    told_lowest: None,
                },
            );
            self.alive += 1;
            self.actions.push(Action::Start(TaskDeployment {
                task,
                region: attempt.region,
                attempt: attempt.id,
                layout: layout.clone(),
                max_parallelism,
                restore,
                commit_only,
                source_setups: source_setups.clone(),
                peers: peers.clone(),
            }));
        }
    }

    /// Records what a task says, and returns what the JobManager should hear of it.
    pub fn on_event(&mut self, attempt: RegionAttempt, id: TaskId, event: TaskEvent) -> Option<ReportBody> {
        let task = self.attempts.get_mut(&attempt)?.get_mut(&id).filter(|task| !task.state.is_terminal())?;
        let from = task.report(attempt, id).state;
        match event {
            TaskEvent::Acknowledged { checkpoint, state, ended, in_flight, shared_floor, exchanged } => {
                return Some(ReportBody::Acknowledged {
                    attempt,
                    task: id,
                    checkpoint,
                    state,
                    ended,
                    in_flight,
                    shared_floor,
                    exchanged,
                });
            }
            TaskEvent::Declined { checkpoint, message } => {
                return Some(ReportBody::Declined { attempt, task: id, checkpoint, message });
            }
            TaskEvent::CheckpointWanted => return Some(ReportBody::CheckpointWanted { attempt, task: id }),
            TaskEvent::Progressed(watermark) => {
                task.progress = Some(watermark);
                return Some(ReportBody::Progressed { attempt, task: id, watermark });
            }
            TaskEvent::InputEnded => {
                tracing::info!("{}#{} has read all its input.", task.plan.task_name(id), attempt.id.attempt);
                task.input_ended = true;
            }
            TaskEvent::Switched(state, failure) => (task.state, task.failure) = (state, failure),
        }
        if task.state.is_terminal() {
            self.alive -= 1;
            task.cancelled_at.map(|since| self.cancelling.remove(&(since, attempt, id)));
        }
        let report = task.report(attempt, id);
        match &report.failure {
            Some(failure @ TaskFailure { message, .. }) => {
                tracing::warn!(
                    "{} switched from {from} to FAILED with failure cause: {message}{}",
                    self.name(attempt, id),
                    failure.trace_text()
                );
            }
            None if report.state != from => {
                tracing::info!("{} switched from {from} to {}.", self.name(attempt, id), report.state);
            }
            None => {}
        }
        Some(ReportBody::Changed(report))
    }

    pub fn tell(&mut self, attempt: RegionAttempt, command: TaskCommand) {
        self.actions
            .extend(self.alive_in(attempt).into_iter().map(|task| Action::Tell(attempt, task, command)));
    }

    pub fn trigger(&mut self, attempt: RegionAttempt, checkpoint: CheckpointId, pause: Pause) {
        let tasks = self.attempts.get(&attempt).into_iter().flatten();
        for (id, task) in tasks.filter(|(_, task)| !task.state.is_terminal()) {
            let is_source = task.vertex(*id).is_some_and(|vertex| vertex.is_source);
            let pause = pause == Pause::All || (pause == Pause::Sources && is_source);
            self.actions.push(Action::Tell(attempt, *id, TaskCommand::Trigger { checkpoint, pause }));
        }
    }

    pub fn notify(&mut self, attempt: RegionAttempt, id: TaskId, notice: Notice) {
        let task = self.attempts.get_mut(&attempt).and_then(|tasks| tasks.get_mut(&id));
        if let Some(task) = task.filter(|task| !task.state.is_terminal()) {
            if let Notice::Aligned { lowest } = notice {
                task.told_lowest = Some(lowest);
            }
            self.actions.push(Action::Notify(attempt, id, notice));
        }
    }

    /// The sources that run and whose watermarks are aligned, each with its group.
    fn aligned(&self) -> impl Iterator<Item = (RegionAttempt, TaskId, &str, &Task)> {
        let running =
            self.all().filter(|(.., task)| !task.state.is_terminal() && task.cancelled_at.is_none());
        running.filter_map(|(attempt, id, task)| {
            Some((attempt, id, task.vertex(id)?.alignment_group.as_deref()?, task))
        })
    }

    pub fn progress(&self) -> Vec<ReportBody> {
        let report = |(attempt, task, _, known): (_, _, _, &Task)| {
            known.progress.map(|watermark| ReportBody::Progressed { attempt, task, watermark })
        };
        self.aligned().filter_map(report).collect()
    }

    /// While there is no JobManager, a source waits for those of its group that run here. The others are taken to go on
    /// at the pace of the clock, so that a live job is not held up and a backfill does not run away.
    pub fn align_among_themselves(&mut self, alone_for: Duration) {
        let (mut lowest, passed) =
            (BTreeMap::new(), i64::try_from(alone_for.as_millis()).unwrap_or(i64::MAX));
        for (.., group, task) in self.aligned() {
            let known = |watermark: Option<i64>| watermark.filter(|it| *it != i64::MIN).unwrap_or(i64::MAX);
            let watermark =
                known(task.progress.flatten()).min(known(task.told_lowest).saturating_add(passed));
            lowest.entry(group).and_modify(|it| *it = watermark.min(*it)).or_insert(watermark);
        }
        let tell = |(attempt, task, group, _)| {
            Action::Notify(attempt, task, Notice::Aligned { lowest: lowest[group] })
        };
        let notices: Vec<_> = self.aligned().map(tell).collect();
        self.actions.extend(notices);
    }

    pub fn abort(&mut self, attempt: RegionAttempt, checkpoint: CheckpointId) {
        self.tell(attempt, TaskCommand::SetFloor(checkpoint.max(self.floor)));
    }

    pub fn set_floor(&mut self, floor: CheckpointId) {
        self.floor = floor;
        for attempt in self.attempts.keys().copied().collect::<Vec<_>>() {
            self.tell(attempt, TaskCommand::SetFloor(floor));
        }
    }

    pub fn cancel(&mut self, attempt: RegionAttempt, now: Time) {
        for task in self.alive_in(attempt) {
            self.cancel_task(attempt, task, now);
        }
    }

    /// Cancels the tasks in every slot but the given ones, which are sorted.
    pub fn cancel_outside(&mut self, slots: &[u32], now: Time) {
        let outside = self.all().filter(|(.., task)| slots.binary_search(&task.slot).is_err());
        for (attempt, task) in outside.map(|(attempt, id, _)| (attempt, id)).collect::<Vec<_>>() {
            self.cancel_task(attempt, task, now);
        }
    }

    fn cancel_task(&mut self, attempt: RegionAttempt, id: TaskId, now: Time) {
        let task = self.attempts.get_mut(&attempt).and_then(|tasks| tasks.get_mut(&id));
        let Some(task) = task.filter(|task| task.cancelled_at.is_none() && !task.state.is_terminal()) else {
            return;
        };
        task.cancelled_at = Some(now);
        let from = task.state;
        tracing::info!("{} switched from {from} to CANCELING.", self.name(attempt, id));
        self.cancelling.insert((now, attempt, id));
        self.actions.push(Action::Tell(attempt, id, TaskCommand::Cancel));
    }

    /// Drops the tasks of an attempt that have ended.
    pub fn forget(&mut self, attempt: RegionAttempt) {
        let Some(tasks) = self.attempts.get_mut(&attempt) else { return };
        let ended = tasks.extract_if(.., |_, task| task.state.is_terminal());
        self.actions.extend(ended.map(|(task, _)| Action::Release(attempt, task)));
        if tasks.is_empty() {
            self.attempts.remove(&attempt);
        }
    }
}
