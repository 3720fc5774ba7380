//! One attempt of all of a job's tasks, with the test in the place of JobManager and TaskManager.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use riffle_protocol::ids::{AttemptId, CheckpointId, TaskId, TaskManagerId};
use riffle_protocol::state::ExecutionState;
use tokio::runtime::Handle;

use crate::control::{Completion, Peers, TaskCommand, TaskDeployment, TaskEvent};
use crate::formats::{Host, StateHandle};
use crate::graph::{JobGraph, Plan};
use crate::jobmanager::journal::JobRecord;
use crate::network::Network;
use crate::state::StateServices;
use crate::task::{TaskHandle, TaskServices};
use crate::{Result, Timestamp};

/// A wait fails once no record has been read or written for this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// How often a wait looks at what sends no event.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Dropping it cancels its tasks, and waits until they have ended.
pub(super) struct Attempt {
    plan: Arc<Plan>,
    tasks: BTreeMap<TaskId, Task>,
    events: mpsc::Receiver<(TaskId, TaskEvent)>,
    failure: Option<String>,
}

struct Task {
    handle: TaskHandle,
    is_source: bool,
    state: ExecutionState,
    has_read_all: bool,
    acknowledged: Option<(CheckpointId, StateHandle)>,
}

impl Attempt {
    /// Starts every task from what `record` holds, with its clock stopped at `now`.
    pub fn deploy(
        graph: &JobGraph,
        record: &JobRecord,
        number: u32,
        now: Timestamp,
        runtime: &Handle,
    ) -> Self {
        let (plan, id) = (graph.plan().clone(), TaskManagerId { name: "test".into(), incarnation: 0 });
        let peers = Arc::new(Peers {
            hosts: vec![Host { id: id.clone(), address: String::new() }],
            host_of: plan.tasks().map(|task| (task, 0)).collect(),
            held_by: None,
        });
        let services = TaskServices {
            settings: graph.settings().clone(),
            runtime: runtime.clone(),
            network: Network::in_process(id).encoding_locally(Some(true)),
            state: StateServices::new(graph.settings(), runtime.clone()),
            checkpoints: None,
            inline_limit: None,
        };
        let ((reports, events), mut tasks) = (mpsc::channel(), BTreeMap::new());
        for (region, stored) in (0..).zip(&record.regions) {
            for (index, &task) in stored.tasks.iter().enumerate() {
                let deployment = TaskDeployment {
                    commit_only: false,
                    task,
                    region,
                    attempt: AttemptId { run: record.run, layout: record.layout_number(), attempt: number },
                    layout: plan.layout.clone(),
                    max_parallelism: record.max_parallelism,
                    restore: record.restore(stored, index),
                    source_setups: record.source_setups.clone(),
                    peers: peers.clone(),
                };
                let reports = reports.clone();
                let report = Arc::new(move |event| _ = reports.send((task, event)));
                let handle = graph.start_task_at(Some(now), deployment, &services, report);
                let (is_source, state) = (plan.vertex(task.vertex).is_source, ExecutionState::Deploying);
                tasks
                    .insert(task, Task { handle, is_source, state, has_read_all: false, acknowledged: None });
            }
        }
        Self { plan, tasks, events, failure: None }
    }

    pub fn set_time(&self, now: Timestamp) {
        self.tasks.values().for_each(|task| task.handle.set_time(now));
    }

    /// Returns the snapshots once the barrier has passed every task.
    pub fn checkpoint(&mut self, checkpoint: CheckpointId) -> Result<BTreeMap<TaskId, StateHandle>> {
        self.tell(TaskCommand::Trigger { checkpoint, pause: false });
        let has_acknowledged = |task: &Task| task.acknowledged.as_ref().is_some_and(|it| it.0 == checkpoint);
        self.wait("a checkpoint", |this| this.tasks.values().all(has_acknowledged))?;
        Ok(self.tasks.iter_mut().filter_map(|(&id, task)| Some((id, task.acknowledged.take()?.1))).collect())
    }

    pub fn complete(&self, checkpoint: CheckpointId, last: bool) {
        self.tell(TaskCommand::Complete(Completion { checkpoint, last, sweep_older_layouts: false }));
    }

    pub fn await_state(&mut self, state: ExecutionState) -> Result<()> {
        let what = format!("all tasks to be {state}");
        self.wait(&what, |this| this.tasks.values().all(|task| task.state == state))
    }

    pub fn await_end_of_input(&mut self) -> Result<()> {
        let has_ended = |task: &Task| task.has_read_all || !task.is_source;
        self.wait("the sources to end", |this| this.tasks.values().all(has_ended))
    }

    /// Fails if any task has failed, or does so meanwhile.
    pub fn wait(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut progress = (self.records(), Instant::now());
        loop {
            while self.receive(Duration::ZERO) {}
            if let Some(failure) = &self.failure {
                return Err(failure.as_str().into());
            }
            if is_done(self) {
                return Ok(());
            }
            if self.records() != progress.0 {
                progress = (self.records(), Instant::now());
            } else if progress.1.elapsed() > PATIENCE {
                return Err(
                    format!("gave up waiting for {what} after {PATIENCE:?}: {}", self.activities()).into()
                );
            }
            self.receive(POLL_INTERVAL);
        }
    }

    pub fn cancel(&mut self) {
        self.tell(TaskCommand::Cancel);
        while !self.tasks.values().all(|task| task.state.is_terminal()) && self.receive(PATIENCE) {}
    }

    /// Says whether an event came.
    fn receive(&mut self, patience: Duration) -> bool {
        let Ok((id, event)) = self.events.recv_timeout(patience) else { return false };
        let Some(task) = self.tasks.get_mut(&id) else { return true };
        let mut failure = None;
        match event {
            TaskEvent::Switched(state, cause) => (task.state, failure) = (state, cause.map(|it| it.message)),
            TaskEvent::InputEnded => task.has_read_all = true,
            TaskEvent::Acknowledged { checkpoint, state, .. } => {
                task.acknowledged = Some((checkpoint, state))
            }
            TaskEvent::Declined { message, .. } => failure = Some(message),
            TaskEvent::CheckpointWanted | TaskEvent::Progressed(_) => {}
        }
        if let Some(message) = failure {
            self.failure.get_or_insert(format!("{} failed: {message}", self.plan.task_name(id)));
        }
        true
    }

    fn tell(&self, command: TaskCommand) {
        self.tasks.values().for_each(|task| task.handle.send(command));
    }

    fn records(&self) -> u64 {
        self.tasks.values().map(|task| task.handle.records()).map(|it| it.read + it.written).sum()
    }

    fn activities(&self) -> String {
        let describe =
            |(&id, task): (_, &Task)| format!("{} is {}", self.plan.task_name(id), task.handle.activity());
        self.tasks.iter().map(describe).collect::<Vec<_>>().join("; ")
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.cancel();
    }
}
