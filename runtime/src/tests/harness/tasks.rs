//! The tasks of one attempt, and all that they have reported.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use riffle_protocol::ids::{CheckpointId, TaskId};
use riffle_protocol::state::ExecutionState;

use super::{wait_beside, wait_for, wait_until};
use crate::control::{Completion, TaskCommand, TaskEvent, TaskFailure};
use crate::task::TaskHandle;

pub struct Task {
    pub handle: TaskHandle,
    pub(super) events: Arc<Mutex<Vec<TaskEvent>>>,
    pub(super) uids: Vec<String>,
    pub(super) is_source: bool,
    pub(super) parallelism: u32,
}

impl Task {
    pub fn events(&self) -> Vec<TaskEvent> {
        self.events.lock().clone()
    }

    pub fn states(&self) -> Vec<ExecutionState> {
        let state = |event| if let TaskEvent::Switched(state, _) = event { Some(state) } else { None };
        self.events().into_iter().filter_map(state).collect()
    }

    pub fn acknowledged(&self) -> Vec<CheckpointId> {
        let id = |event| {
            if let TaskEvent::Acknowledged { checkpoint, .. } = event { Some(checkpoint) } else { None }
        };
        self.events().into_iter().filter_map(id).collect()
    }

    pub fn failure(&self) -> Option<TaskFailure> {
        self.events()
            .into_iter()
            .find_map(|event| if let TaskEvent::Switched(_, it) = event { it } else { None })
    }

    #[track_caller]
    pub fn await_activity(&self, activity: &str) {
        wait_until(activity, || self.handle.activity().starts_with(activity));
    }
}

/// One attempt. Dropping it cancels it.
pub struct Tasks(pub BTreeMap<TaskId, Task>);

impl Tasks {
    pub fn get(&self, vertex: u32, subtask: u32) -> &Task {
        &self.0[&TaskId { vertex, subtask }]
    }

    pub fn tell(&self, command: TaskCommand) {
        self.0.values().for_each(|task| task.handle.send(command));
    }

    pub fn tell_sources(&self, command: TaskCommand) {
        self.0.values().filter(|task| task.is_source).for_each(|task| task.handle.send(command));
    }

    pub fn complete(&self, checkpoint: CheckpointId) {
        self.tell(TaskCommand::Complete(Completion { checkpoint, last: false, sweep_older_layouts: false }));
    }

    /// Commits a last checkpoint, and waits until all tasks are FINISHED.
    pub fn end_with(&self, checkpoint: CheckpointId) {
        self.tell(TaskCommand::Complete(Completion { checkpoint, last: true, sweep_older_layouts: true }));
        for &id in self.0.keys() {
            self.await_event(id, |event| {
                (*event == TaskEvent::Switched(ExecutionState::Finished, None)).then_some(())
            });
        }
    }

    /// Fails the test if any task fails meanwhile.
    pub fn await_event<T>(&self, task: TaskId, pick: impl Fn(&TaskEvent) -> Option<T>) -> T {
        wait_beside(
            "an event",
            || self.read() + self.written(),
            || {
                assert_eq!(self.0.values().find_map(Task::failure), None);
                self.0[&task].events().iter().find_map(&pick)
            },
        )
    }

    pub fn await_running(&self) {
        for &id in self.0.keys() {
            self.await_event(id, |event| {
                (*event == TaskEvent::Switched(ExecutionState::Running, None)).then_some(())
            });
        }
    }

    pub fn await_input_ended(&self) {
        for (&id, _) in self.0.iter().filter(|(_, task)| task.is_source) {
            self.await_event(id, |event| (*event == TaskEvent::InputEnded).then_some(()));
        }
    }

    pub fn await_failure(&self) -> TaskFailure {
        wait_for("a failure", || self.0.values().find_map(Task::failure))
    }

    pub fn read(&self) -> u64 {
        self.0.values().map(|task| task.handle.records().read).sum()
    }

    pub fn written(&self) -> u64 {
        self.0.values().map(|task| task.handle.records().written).sum()
    }

    /// Waits until the sinks have taken `count` more records.
    pub fn await_progress(&self, count: u64) {
        let target = self.written() + count;
        wait_until("records", || {
            assert_eq!(self.0.values().find_map(Task::failure), None);
            self.written() >= target
        });
    }

    /// As [`Self::await_progress`], for an input that a slow machine may use up first.
    pub fn await_progress_or_end(&self, count: u64) {
        let (target, sources) = (self.written() + count, || self.0.values().filter(|task| task.is_source));
        wait_until("records", || {
            assert_eq!(self.0.values().find_map(Task::failure), None);
            self.written() >= target || sources().all(|task| task.events().contains(&TaskEvent::InputEnded))
        });
    }

    pub fn cancel(&self) {
        self.tell(TaskCommand::Cancel);
        let has_ended = |task: &Task| task.states().last().is_some_and(|state| state.is_terminal());
        wait_until("the tasks to end", || self.0.values().all(has_ended));
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        if std::thread::panicking() { self.tell(TaskCommand::Cancel) } else { self.cancel() }
    }
}
