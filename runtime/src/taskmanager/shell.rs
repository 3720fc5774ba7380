//! The TaskManager's event loop: it feeds the state machine, and carries out what that asks for.

use std::collections::{HashMap, VecDeque};
use std::future::pending;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use riffle_protocol::ids::TaskId;
use tokio::sync::mpsc;

use super::machine::{Action, Event, TaskManager};
use crate::control::wire::HandshakeError;
use crate::control::{Clock, Command, Link, RegionAttempt, Report, TaskDeployment};
use crate::formats::Host;
use crate::graph::JobGraph;
use crate::task::{TaskHandle, TaskServices};
use crate::{Error, Result};

type Connecting = BoxFuture<'static, Result<Link<Report, Command>, HandshakeError>>;

/// Makes a new connection to the JobManager.
pub(crate) type Connector = Box<dyn Fn() -> Connecting + Send + Sync>;

enum Connection {
    None,
    Opening(Connecting),
    Open(Link<Report, Command>),
}

impl Connection {
    /// Fails if the JobManager will never let this process in.
    async fn next_event(&mut self) -> Result<Event> {
        Ok(match self {
            Self::None => pending().await,
            Self::Opening(connecting) => match connecting.await {
                Ok(link) => {
                    *self = Self::Open(link);
                    Event::Connected
                }
                Err(HandshakeError::Io(error)) => Event::Disconnected(error.to_string()),
                Err(HandshakeError::Refused(reason)) => {
                    return Err(Error::msg(format!("the JobManager refused the registration: {reason}")));
                }
            },
            Self::Open(link) => match link.receiver.recv().await {
                Some(command) => Event::Command(command),
                None => Event::Disconnected("the connection closed".to_owned()),
            },
        })
    }
}

struct Shell {
    graph: Arc<JobGraph>,
    services: TaskServices,
    connector: Connector,
    connection: Connection,
    tasks: HashMap<(RegionAttempt, TaskId), TaskHandle>,
    /// A task must never block on this. It sends a few events in its life and one for each barrier, and a region
    /// has one checkpoint under way at a time, which bounds the queue.
    task_events: mpsc::UnboundedSender<Event>,
}

/// Runs a TaskManager until it is told to shut down, or must give up.
pub(crate) async fn run_task_manager(
    graph: Arc<JobGraph>,
    services: TaskServices,
    host: Host,
    slots: Option<u32>,
    connector: Connector,
    terminate: impl Future<Output = ()>,
) -> Result<()> {
    let mut terminate = std::pin::pin!(terminate.fuse());
    let clock = Clock::start();
    let mut machine =
        TaskManager::new(services.settings.clone(), graph.plan().clone(), host, slots, clock.now());
    let (task_events, mut from_tasks) = mpsc::unbounded_channel();
    let mut shell = Shell {
        graph,
        services,
        connector,
        connection: Connection::None,
        tasks: HashMap::new(),
        task_events,
    };
    loop {
        let deadline = machine.next_deadline();
        let event = tokio::select! {
            event = shell.connection.next_event() => event?,
            Some(event) = from_tasks.recv() => event,
            () = &mut terminate => Event::Terminate,
            () = clock.sleep_until(deadline.unwrap_or_default()), if deadline.is_some() => Event::Tick,
        };
        let mut actions = VecDeque::from(machine.handle(event, clock.now()));
        while let Some(action) = actions.pop_front() {
            if let Action::Exit(result) = action {
                return result.map_err(Error::msg);
            }
            if let Some(event) = shell.perform(action) {
                actions.extend(machine.handle(event, clock.now()));
            }
        }
    }
}

impl Shell {
    /// Returns an event if the action went wrong.
    fn perform(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Connect => self.connection = Connection::Opening((self.connector)()),
            Action::Disconnect => self.connection = Connection::None,
            Action::Send(report) => return self.send(report),
            Action::Start(deployment) => self.start(deployment),
            Action::Tell(attempt, task, command) => self.tasks.get(&(attempt, task))?.send(command),
            Action::Notify(attempt, task, notice) => self.tasks.get(&(attempt, task))?.notify(notice),
            Action::Release(attempt, task) => _ = self.tasks.remove(&(attempt, task)),
            Action::Exit(_) => {}
        }
        None
    }

    fn send(&mut self, mut report: Report) -> Option<Event> {
        let Connection::Open(link) = &self.connection else { return None };
        for execution in report.body.executions_mut() {
            if let Some(task) = self.tasks.get(&(execution.attempt, execution.task)) {
                (execution.records, execution.activity) = (task.records(), task.activity());
                (*execution.sample, execution.committed) = (task.sample(), task.committed());
                (execution.warnings, execution.fed) = (task.warnings(), task.fed());
                *execution.diagnosis = task.diagnosis();
            }
        }
        // The end of a closed connection is noticed by reading, after the commands that came before it.
        let Err(mpsc::error::TrySendError::Full(_)) = link.sender.try_send(report) else { return None };
        self.connection = Connection::None;
        Some(Event::Disconnected("it reads no more reports".to_owned()))
    }

    fn start(&mut self, deployment: TaskDeployment) {
        let (attempt, task) =
            (RegionAttempt { region: deployment.region, id: deployment.attempt }, deployment.task);
        let events = self.task_events.clone();
        let on_event = Arc::new(move |event| _ = events.send(Event::Task(attempt, task, event)));
        self.tasks.insert((attempt, task), self.graph.start_task(deployment, &self.services, on_event));
    }
}
