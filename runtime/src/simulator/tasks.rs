//! A model of a task's life. What it does with records is in `records`, `sources` and `exchanges`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::ids::{CheckpointId, TaskId, TaskManagerId};
use riffle_protocol::state::ExecutionState::{
    self, Canceled, Canceling, Deploying, Failed, Finished, Initializing, Running,
};

use super::exchanges::{Consumer, Producer};
use super::records::{Alignment, Barrier, Snapshot, groups_of};
use super::shared_files::TaskFiles;
use super::sources::Source;
use super::task_managers::TaskManagerInput;
use super::world::{Happening, World};
use super::{Sabotage, Sight};
use crate::control::{
    Completion, Notice, RegionAttempt, TaskCommand, TaskDeployment, TaskEvent, TaskFailure, Time,
};
use crate::graph::Plan;
use crate::taskmanager::machine::Event;

const READ_INTERVAL: Duration = Duration::from_millis(200);

pub type TaskKey = (RegionAttempt, TaskId);

pub enum Step {
    Initialize,
    Restore,
    Command(TaskCommand),
    Read,
    Barrier(Barrier),
    WorkedOff(CheckpointId),
    Uploaded(TaskEvent),
    Merged,
    Fail(Option<TaskManagerId>),
    Stop,
}

pub struct Task {
    pub deployment: TaskDeployment,
    pub plan: Arc<Plan>,
    pub state: ExecutionState,
    pub started: Time,
    pub committed: Option<CheckpointId>,
    /// Its key groups as they are, and as they were restored.
    pub snapshot: Snapshot,
    pub restored: Snapshot,
    pub files: TaskFiles,
    pub source: Source,
    pub consumer: Consumer,
    /// By edge.
    pub producers: BTreeMap<u32, Producer>,
    full_edges: BTreeSet<u32>,
    is_paused: bool,
    pub input_ended: bool,
    pub floor: CheckpointId,
    pub alignment: Alignment,
    pub overtaking: CheckpointId,
    /// When it gets to the last command in its mailbox.
    busy_until: Time,
}

impl Task {
    pub fn groups(&self) -> Range<u32> {
        groups_of(self.deployment.task.subtask, self.plan.vertex(self.deployment.task.vertex).parallelism)
    }

    pub fn notify(&mut self, notice: Notice) {
        match notice {
            Notice::Feed(feed) => self.consumer.feeds.post(feed),
            Notice::Full { edge, is_full: true } => _ = self.full_edges.insert(edge),
            Notice::Full { edge, is_full: false } => _ = self.full_edges.remove(&edge),
            Notice::Aligned { lowest } => self.source.lowest = lowest,
        }
    }
}

impl World {
    pub fn later(&mut self, milliseconds: u64, host: usize, key: TaskKey, step: Step) {
        self.within(milliseconds, Happening::TaskManager(host, TaskManagerInput::Task(key, step)));
    }

    pub fn emit(&mut self, host: usize, (attempt, task): TaskKey, event: TaskEvent) {
        self.at(
            self.now,
            Happening::TaskManager(host, TaskManagerInput::Event(Event::Task(attempt, task, event))),
        );
    }

    pub fn task(&mut self, host: usize, key: TaskKey) -> &mut Task {
        self.task_managers[host].tasks.get_mut(&key).expect("the task has not been released")
    }

    fn switch(&mut self, host: usize, key: TaskKey, to: ExecutionState, failure: Option<TaskFailure>) {
        let from = std::mem::replace(&mut self.task(host, key).state, to);
        assert!(from.can_become(to), "a task went from {from} to {to}");
        if to != Canceling {
            self.emit(host, key, TaskEvent::Switched(to, failure));
        }
    }

    pub fn start_task(&mut self, host: usize, deployment: TaskDeployment) {
        let key = (RegionAttempt { region: deployment.region, id: deployment.attempt }, deployment.task);
        self.oracle.on_start(key);
        let task = Task {
            plan: Arc::new(self.task_managers[host].shape.plan((*deployment.layout).clone()).unwrap()),
            deployment,
            state: Deploying,
            started: self.now,
            committed: None,
            snapshot: Snapshot::new(),
            restored: Snapshot::new(),
            files: TaskFiles::default(),
            source: Source::default(),
            consumer: Consumer::default(),
            producers: BTreeMap::new(),
            full_edges: BTreeSet::new(),
            is_paused: false,
            input_ended: false,
            floor: 0,
            alignment: Alignment::default(),
            overtaking: 0,
            busy_until: self.now,
        };
        self.task_managers[host].tasks.insert(key, task);
        self.later(10, host, key, Step::Initialize);
    }

    pub fn tell_task(&mut self, host: usize, key: TaskKey, command: TaskCommand) {
        let soonest = self.after_latency();
        let task = self.task(host, key);
        if let TaskCommand::SetFloor(floor) = command {
            // As in a real task, this one does not wait in the mailbox.
            return task.floor = floor;
        }
        task.busy_until = soonest.max(task.busy_until);
        let time = task.busy_until;
        self.at(time, Happening::TaskManager(host, TaskManagerInput::Task(key, Step::Command(command))));
    }

    /// Some of the tasks that exchange records with a dead TaskManager notice that.
    pub fn fail_neighbours_of(&mut self, dead: usize) {
        let id = self.task_managers[dead].id.clone();
        for host in 0..self.task_managers.len() {
            let tasks = self.task_managers[host].tasks.iter();
            let neighbours =
                tasks.filter(|(_, task)| task.deployment.peers.hosts.iter().any(|peer| peer.id == id));
            for key in neighbours.map(|(key, _)| *key).collect::<Vec<_>>() {
                if self.random.bool() {
                    self.later(10, host, key, Step::Fail(Some(id.clone())));
                }
            }
        }
    }

    pub fn step_task(&mut self, host: usize, key: TaskKey, step: Step) {
        let Some(task) = self.task_managers[host].tasks.get_mut(&key) else { return };
        match (task.state, step) {
            (Canceling, Step::Stop) => self.switch(host, key, Canceled, None),
            (Canceling | Canceled | Failed | Finished, _) => {}
            (_, Step::Command(TaskCommand::Cancel)) => {
                self.switch(host, key, Canceling, None);
                self.later(50, host, key, Step::Stop);
            }
            (_, Step::Fail(lost_peer)) => {
                self.switch(
                    host,
                    key,
                    Failed,
                    Some(TaskFailure {
                        message: "injected".into(),
                        trace: Vec::new(),
                        lost_peer,
                        is_fatal: false,
                    }),
                );
            }
            (Deploying, Step::Initialize) => {
                self.switch(host, key, Initializing, None);
                self.later(100, host, key, Step::Restore);
            }
            (Initializing, Step::Restore) => self.restore(host, key),
            (Running, Step::Read) => self.read(host, key),
            (Running, Step::Command(TaskCommand::Trigger { checkpoint, pause }))
                if checkpoint > task.floor && task.plan.vertex(key.1.vertex).starts_barriers() =>
            {
                task.is_paused = pause && self.sabotage != Some(Sabotage::Pause);
                let ended = task.input_ended;
                // What an earlier attempt overtook comes first.
                task.snapshot.values_mut().for_each(|group| group.processed += group.in_flight());
                self.checkpoint(host, key, checkpoint, ended);
            }
            (Running, Step::Command(TaskCommand::Overtake(checkpoint))) => {
                task.overtaking = checkpoint;
                self.pass_barrier(host, key, checkpoint, true);
            }
            (Running, Step::WorkedOff(checkpoint)) => self.pass_barrier(host, key, checkpoint, false),
            (Running, Step::Barrier(barrier)) => self.align(host, key, barrier),
            (Running, Step::Merged) => task.files.install_merge(key),
            (Running, Step::Uploaded(event)) => self.emit(host, key, event),
            (Running, Step::Command(TaskCommand::Complete(completion))) => {
                self.complete(host, key, completion)
            }
            (Running, _) => {}
            (state, _) => {
                self.oracle.violate(format!("{key:?} was asked to checkpoint or commit while {state}"))
            }
        }
    }

    fn restore(&mut self, host: usize, key: TaskKey) {
        let Some(restored) = self.restore_groups(host, key) else {
            self.oracle.on_missing_file(key.0);
            return self.later(1, host, key, Step::Fail(None));
        };
        if !self.commit(host, key, restored, 0) {
            return;
        }
        if self.task(host, key).deployment.commit_only {
            self.oracle.see(Sight::CommitOnlyAttempt, true);
            self.task(host, key).state = Running;
            return self.switch(host, key, Finished, None);
        }
        self.switch(host, key, Running, None);
        if self.task(host, key).plan.vertex(key.1.vertex).starts_barriers() {
            self.later(READ_INTERVAL.as_millis() as u64, host, key, Step::Read);
        }
    }

    fn read(&mut self, host: usize, key: TaskKey) {
        let task = self.task(host, key);
        let (is_source, is_paused, is_blocked) =
            (task.plan.vertex(key.1.vertex).is_source, task.is_paused, !task.full_edges.is_empty());
        self.oracle.see(Sight::FullExchange, is_blocked);
        match is_source {
            _ if is_paused || is_blocked => {}
            true => self.read_source(host, key),
            false => self.read_exchange(host, key),
        }
        if !self.task(host, key).input_ended {
            self.at(
                self.now + READ_INTERVAL,
                Happening::TaskManager(host, TaskManagerInput::Task(key, Step::Read)),
            );
        }
    }

    pub fn end_input(&mut self, host: usize, key: TaskKey) {
        self.task(host, key).input_ended = true;
        self.emit(host, key, TaskEvent::InputEnded);
    }

    fn complete(&mut self, host: usize, key: TaskKey, Completion { checkpoint, last, .. }: Completion) {
        self.task(host, key).producers.values_mut().for_each(|producer| producer.complete(checkpoint));
        if self.commit(host, key, checkpoint, checkpoint) && last {
            let is_level =
                self.task(host, key).snapshot.values().all(|group| group.processed == group.checkpointed);
            self.oracle.require(is_level, || {
                format!("{key:?} read past its last checkpoint, so that is read twice")
            });
            self.switch(host, key, Finished, None);
        }
    }
}
