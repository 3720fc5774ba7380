//! A task's thread from start to end, and the handle through which its TaskManager reaches it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use riffle_protocol::api::Records;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::CheckpointId;
use riffle_protocol::state::ExecutionState;

use super::checkpoint::Uploader;
use super::event_loop::EventLoop;
use super::lifecycle::Lifecycle;
use super::mailbox::{Mailbox, Trigger};
use super::{Assembly, Chain, TaskIo};
use crate::control::{Notice, TaskCommand, TaskDeployment, TaskEvent, TaskFailure};
use crate::formats::Subtask;
use crate::metrics::{Diagnosis, TaskSample};
use crate::network::Network;
use crate::state::{SharedFolder, StateHost, StateServices};
use crate::storage::Storage;
use crate::{Error, Result, panic};

/// As much as a main thread has, so that code which works there works in a task.
const STACK_BYTES: usize = 8 << 20;

/// What a TaskManager lends to all its tasks.
#[derive(Clone)]
pub(crate) struct TaskServices {
    pub settings: Arc<Settings>,
    pub runtime: tokio::runtime::Handle,
    pub network: Network,
    pub state: StateServices,
    /// The job's folder. Without one, all state is inline.
    pub checkpoints: Option<Storage>,
    /// Without a folder, a larger snapshot is declined.
    pub inline_limit: Option<u64>,
}

impl TaskServices {
    /// What the durable edges into one operator may hold.
    pub(super) fn max_unconsumed(&self) -> u64 {
        self.settings.unconsumed_limit(self.checkpoints.is_some())
    }
}

/// Takes a task's events, on any thread. It must not block.
pub(crate) type Events = Arc<dyn Fn(TaskEvent) + Send + Sync>;

/// Passes events on one at a time, and none after the terminal state.
pub(super) struct Reporter(Mutex<Option<Events>>);

impl Reporter {
    pub fn report(&self, event: TaskEvent) {
        let mut listener = self.0.lock();
        let is_last = matches!(event, TaskEvent::Switched(state, _) if state.is_terminal());
        listener.iter().for_each(|events| events(event.clone()));
        listener.take_if(|_| is_last);
    }
}

/// A started task. Dropping the handle does not stop it.
#[derive(Clone)]
pub(crate) struct TaskHandle {
    lifecycle: Arc<Lifecycle>,
    mailbox: Arc<Mailbox>,
    reporter: Arc<Reporter>,
}

impl TaskHandle {
    pub fn send(&self, command: TaskCommand) {
        match command {
            TaskCommand::Cancel => {
                if self.lifecycle.switch_to(ExecutionState::Canceling) {
                    self.mailbox.interrupt();
                }
            }
            TaskCommand::Trigger { checkpoint, pause } => {
                self.mailbox.post_trigger(Trigger { checkpoint, pause })
            }
            TaskCommand::Overtake(checkpoint) => self.mailbox.allow_overtaking(checkpoint),
            TaskCommand::SetFloor(floor) => self.mailbox.set_floor(floor),
            TaskCommand::Complete(completion) => self.mailbox.post_completion(completion),
        }
    }

    pub fn notify(&self, notice: Notice) {
        self.mailbox.post_notice(notice);
    }

    /// See [`ExecutionReport::fed`](crate::control::ExecutionReport::fed).
    pub fn fed(&self) -> Option<u64> {
        self.mailbox.feeds.fed()
    }

    /// What this attempt's sources have emitted and its sinks have taken.
    pub fn records(&self) -> Records {
        let (read, written) = (&self.mailbox.records_read, &self.mailbox.records_written);
        Records { read: read.load(Ordering::Relaxed), written: written.load(Ordering::Relaxed) }
    }

    /// See [`ExecutionReport::committed`](crate::control::ExecutionReport::committed).
    pub fn committed(&self) -> Option<CheckpointId> {
        self.mailbox.commits.made()
    }

    pub fn sample(&self) -> TaskSample {
        self.mailbox.meters.sample()
    }

    /// What the task is doing or waiting for.
    pub fn activity(&self) -> String {
        self.mailbox.activity()
    }

    /// What the task has gone on in spite of.
    pub fn warnings(&self) -> Vec<String> {
        self.mailbox.warnings.lock().clone()
    }

    pub fn diagnosis(&self) -> Diagnosis {
        self.mailbox.diagnosis.lock().clone()
    }

    /// Stops the task's processing time at `now`.
    pub fn set_time(&self, now: super::Timestamp) {
        self.mailbox.set_time(now);
    }

    fn run(
        &self,
        mut assembly: Assembly,
        assemble: impl FnOnce(&mut Assembly) -> Result<Option<Chain>>,
    ) -> Result<()> {
        self.switch_to(ExecutionState::Initializing)?;
        #[cfg(feature = "avro")]
        assembly.io.make_current();
        let Subtask { parallelism, max_parallelism, .. } = assembly.subtask;
        if parallelism > max_parallelism {
            let message =
                format!("the parallelism {parallelism} is above the max parallelism {max_parallelism}");
            return Err(Error::msg(message).fatal());
        }
        let _offered_to_others = assembly.find_peers()?;
        let chain = assemble(&mut assembly)?;
        self.mailbox.commits.announce(0);
        let Some(chain) = chain else {
            // RUNNING is not reported, so that no checkpoint is triggered.
            self.lifecycle.switch_to(ExecutionState::Running);
            return Ok(());
        };
        let Assembly { deployment: TaskDeployment { task, attempt, .. }, services, state_host, .. } =
            assembly;
        let (reporter, folder) = (self.reporter.clone(), state_host.folder);
        let uploader = Uploader {
            task,
            attempt,
            max_parallelism,
            services,
            folder,
            reporter,
            upload: None,
            last_size: 0,
        };
        self.mailbox.meters.begin_running();
        self.switch_to(ExecutionState::Running)?;
        EventLoop::new(chain, self.mailbox.clone(), uploader).run()
    }

    fn switch_to(&self, state: ExecutionState) -> Result<()> {
        if !self.lifecycle.switch_to(state) {
            return Err("the task was cancelled".into());
        }
        self.reporter.report(TaskEvent::Switched(state, None));
        Ok(())
    }

    /// Called when the chain has been dropped, so no user code runs after the report.
    fn end(&self, result: Result<()>) {
        let failure = result.err().map(|error| {
            self.mailbox.take_failure().unwrap_or_else(|| {
                let (mut failure, diagnosis) = (TaskFailure::from(&error), self.mailbox.diagnosis.lock());
                failure.trace.extend(diagnosis.place.iter().map(|place| format!("source at {place}")));
                failure
            })
        });
        self.mailbox.interrupt();
        self.mailbox.meters.end();
        self.mailbox.metrics.close();
        let outcome = if failure.is_some() { ExecutionState::Failed } else { ExecutionState::Finished };
        let state = self.lifecycle.end(outcome);
        self.reporter.report(TaskEvent::Switched(state, failure.filter(|_| state == ExecutionState::Failed)));
    }
}

/// Starts a task's thread, which calls `assemble` while INITIALIZING. Without a chain, the task is then
/// FINISHED. Any trouble is a FAILED event.
pub(crate) fn start(
    deployment: TaskDeployment,
    parallelism: u32,
    services: &TaskServices,
    events: Events,
    assemble: impl FnOnce(&mut Assembly) -> Result<Option<Chain>> + Send + 'static,
) -> TaskHandle {
    let handle = TaskHandle {
        lifecycle: Arc::new(Lifecycle::new()),
        mailbox: Arc::default(),
        reporter: Arc::new(Reporter(Mutex::new(Some(events)))),
    };
    handle.mailbox.set_activity("starting");
    let task = deployment.task;
    let io = TaskIo { mailbox: handle.mailbox.clone(), runtime: services.runtime.clone() };
    let embed_up_to = services.settings.inline_threshold.0;
    let folder = SharedFolder::new(services.checkpoints.clone(), deployment.attempt, task, embed_up_to);
    let assembly = Assembly {
        state_host: StateHost { services: services.state.clone(), folder, task: Arc::new(io.clone()) },
        subtask: Subtask { index: task.subtask, parallelism, max_parallelism: deployment.max_parallelism },
        deployment,
        services: services.clone(),
        io,
        restored: BTreeMap::new(),
    };
    let this = handle.clone();
    let thread = std::thread::Builder::new().name(format!("task-{}-{}", task.vertex, task.subtask));
    let spawned =
        thread.stack_size(STACK_BYTES).spawn(move || this.end(panic::catch(|| this.run(assembly, assemble))));
    if let Err(cause) = spawned {
        handle.end(Err(format!("cannot start the task's thread: {cause}").into()));
    }
    handle
}
