//! The JobManager's event loop: it feeds the state machine, and carries out what that asks for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::api::{JobStatus, Problem, ProblemKind};
use riffle_protocol::config::Settings;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::journal::{Entry, Journal, JournalError, Requirements};
use super::machine::{Action, ConnectionId, Event, Sweep};
use super::master::{JobView, StateTimes};
use super::{JobFolder, JobMaster, rpc, savepoint};
use crate::control::{Clock, Command, Link, Report};
use crate::metrics::Exposition;
use crate::{Error, Result};

const INBOX_CAPACITY: usize = 1024;
/// Status is rebuilt at most this often, and for at most a twentieth of the time.
const PUBLISH_INTERVAL: Duration = Duration::from_millis(20);
/// How long a job's end waits for its files to be swept, at most. No heartbeat leaves meanwhile.
const LONGEST_LAST_SWEEP: Duration = Duration::from_secs(15);

#[expect(clippy::large_enum_variant, reason = "nearly all inputs are events")]
enum Input {
    Event(Event),
    Connected(Link<Command, Report>),
    JournalFailed(JournalError),
    ShutDownTaskManagers,
    Scrape(oneshot::Sender<Exposition>),
    /// The sender is dropped once the process may exit.
    Terminate(oneshot::Sender<()>),
    View(oneshot::Sender<Arc<JobView>>),
    Inquire(oneshot::Sender<Requirements>),
}

/// Reaches a running JobManager. What is sent after it has exited is dropped.
#[derive(Clone)]
pub(crate) struct JobManagerHandle {
    inbox: mpsc::Sender<Input>,
    pub status: watch::Receiver<Arc<JobStatus>>,
    pub(super) settings: Arc<Settings>,
}

impl JobManagerHandle {
    pub async fn send(&self, event: Event) {
        _ = self.inbox.send(Input::Event(event)).await;
    }

    pub async fn connect(&self, link: Link<Command, Report>) {
        _ = self.inbox.send(Input::Connected(link)).await;
    }

    pub async fn shut_down_task_managers(&self) {
        _ = self.inbox.send(Input::ShutDownTaskManagers).await;
    }

    /// None once the JobManager has exited.
    pub async fn metrics(&self) -> Option<Exposition> {
        let (reply, metrics) = oneshot::channel();
        // The tick brings the machine's time up to date.
        self.send(Event::Tick).await;
        _ = self.inbox.send(Input::Scrape(reply)).await;
        metrics.await.ok()
    }

    /// Returns once no region is in the middle of a move or a deployment.
    pub async fn prepare_to_exit(&self) {
        let (waiter, prepared) = oneshot::channel();
        _ = self.inbox.send(Input::Terminate(waiter)).await;
        _ = prepared.await;
    }

    /// None once the JobManager has exited.
    pub(super) async fn view(&self) -> Option<Arc<JobView>> {
        let (reply, view) = oneshot::channel();
        _ = self.inbox.send(Input::View(reply)).await;
        view.await.ok()
    }

    /// None once the JobManager has exited.
    pub(super) async fn requirements(&self) -> Option<Requirements> {
        let (reply, requirements) = oneshot::channel();
        _ = self.inbox.send(Input::Inquire(reply)).await;
        requirements.await.ok()
    }

    /// The first status with a terminal state. It never comes if the JobManager exits first.
    pub async fn ended(&self) -> Arc<JobStatus> {
        let ended =
            self.status.clone().wait_for(|status| status.state.is_terminal()).await.map(|it| it.clone());
        match ended {
            Ok(status) => status,
            Err(_) => std::future::pending().await,
        }
    }
}

struct Connection {
    sender: mpsc::Sender<Command>,
    _reader: AbortOnDropHandle<()>,
}

pub(crate) struct JobManager {
    master: JobMaster,
    folder: JobFolder,
    settings: Arc<Settings>,
    job_id: String,
    clock: Clock,
    handle: JobManagerHandle,
    inbox: mpsc::Receiver<Input>,
    status: watch::Sender<Arc<JobStatus>>,
    state_times: StateTimes,
    /// They get a view with the next status, which bounds the work that any number of them cause.
    viewers: Vec<oneshot::Sender<Arc<JobView>>>,
    connections: HashMap<ConnectionId, Connection>,
    next_connection: ConnectionId,
    appends: mpsc::Sender<Vec<Entry>>,
    sweeps: watch::Sender<Option<Sweep>>,
    exit_waiter: Option<oneshot::Sender<()>>,
    _helpers: [AbortOnDropHandle<()>; 2],
}

impl JobManager {
    pub(super) fn new(
        master: JobMaster,
        journal: Journal<JobFolder>,
        folder: JobFolder,
        settings: Arc<Settings>,
        job_id: String,
        clock: Clock,
    ) -> Self {
        let (sender, inbox) = mpsc::channel(INBOX_CAPACITY);
        let (status, watched) = watch::channel(Arc::new(master.reporter().status(&job_id)));
        let state_times = vec![(watched.borrow().state, master.reporter().end_time().unwrap_or(clock.now()))];
        let handle = JobManagerHandle { inbox: sender, status: watched, settings: settings.clone() };
        let ((appends, to_append), (sweeps, orders)) = (mpsc::channel(1), watch::channel(None));
        let writing =
            keep_journal(journal, folder.clone(), to_append, settings.heartbeat_interval, handle.clone());
        let sweeping = keep_sweeping(folder.clone(), orders, settings.checkpoint_timeout);
        Self {
            master,
            folder,
            settings,
            job_id,
            clock,
            handle,
            inbox,
            status,
            state_times,
            viewers: Vec::new(),
            connections: HashMap::new(),
            next_connection: 0,
            appends,
            sweeps,
            exit_waiter: None,
            _helpers: [tokio::spawn(writing), tokio::spawn(sweeping)].map(AbortOnDropHandle::new),
        }
    }

    pub fn handle(&self) -> JobManagerHandle {
        self.handle.clone()
    }

    /// Runs, also after the job has ended, until this JobManager is fenced or its journal fails.
    pub async fn run(mut self) -> Error {
        let (mut unpublished, mut next_publication) = (false, Instant::now());
        loop {
            let input = tokio::select! {
                Some(input) = self.inbox.recv() => input,
                () = self.clock.sleep_until(self.master.next_deadline()) => Input::Event(Event::Tick),
                () = tokio::time::sleep_until(next_publication), if unpublished => {
                    let started = Instant::now();
                    self.publish().await;
                    (unpublished, next_publication) = (false, started + PUBLISH_INTERVAL.max(started.elapsed() * 20));
                    continue;
                }
            };
            if let Err(error) = self.take(input) {
                return error;
            }
            unpublished = true;
        }
    }

    fn take(&mut self, input: Input) -> Result<()> {
        let actions = match input {
            Input::Event(event) => {
                if let Event::Closed(connection) = event {
                    self.connections.remove(&connection);
                }
                self.master.handle(event, self.clock.now())
            }
            Input::Connected(link) => {
                self.adopt(link);
                Vec::new()
            }
            Input::JournalFailed(error) => return Err(error.into()),
            Input::Scrape(reply) => {
                _ = reply.send(self.master.reporter().metrics(&self.job_id, &self.status.borrow().problems));
                Vec::new()
            }
            Input::View(reply) => {
                self.viewers.push(reply);
                Vec::new()
            }
            Input::Inquire(reply) => {
                _ = reply.send(self.master.requirements());
                Vec::new()
            }
            Input::ShutDownTaskManagers => self.master.shut_down_task_managers(),
            Input::Terminate(waiter) => {
                self.exit_waiter = Some(waiter);
                self.master.handle(Event::Terminate, self.clock.now())
            }
        };
        self.exit_waiter.take_if(|_| self.master.may_exit());
        actions.into_iter().try_for_each(|action| self.perform(action))
    }

    fn perform(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Send(id, command) => {
                if self
                    .connections
                    .get(&id)
                    .is_some_and(|connection| connection.sender.try_send(command).is_err())
                {
                    self.connections.remove(&id);
                    let handle = self.handle();
                    tokio::spawn(async move { handle.send(Event::Closed(id)).await });
                }
            }
            Action::Close(id) => _ = self.connections.remove(&id),
            Action::Probe(host) => {
                _ = tokio::spawn(rpc::probe(host, self.settings.heartbeat_interval, self.handle()))
            }
            // There is room, as only one is under way. If the writer has ended, its error is in the inbox.
            Action::Append(entries) => _ = self.appends.try_send(entries),
            Action::Sweep(sweep) => _ = self.sweeps.send(Some(sweep)),
            Action::WriteSavepoint(order) => {
                let (handle, folder, job_id) = (self.handle(), self.folder.clone(), self.job_id.clone());
                tokio::spawn(async move {
                    let path = savepoint::write(*order, &folder, &job_id, &handle.settings).await;
                    handle.send(Event::SavepointWritten(path.map_err(|error| format!("{error:#}")))).await;
                });
            }
            Action::Fenced => return Err(JournalError::Fenced(self.status.borrow().epoch).into()),
        }
        Ok(())
    }

    fn adopt(&mut self, link: Link<Command, Report>) {
        let (id, handle, Link { sender, mut receiver }) = (self.next_connection, self.handle(), link);
        self.next_connection += 1;
        let reader = tokio::spawn(async move {
            while let Some(report) = receiver.recv().await {
                handle.send(Event::Report(id, report)).await;
            }
            handle.send(Event::Closed(id)).await;
        });
        self.connections.insert(id, Connection { sender, _reader: AbortOnDropHandle::new(reader) });
    }

    async fn publish(&mut self) {
        let (mut status, known) = (self.master.reporter().status(&self.job_id), self.status.borrow().clone());
        let trouble =
            self.folder.trouble().map(|message| Problem { kind: ProblemKind::StorageUnavailable, message });
        status.problems.extend(trouble);
        if status.state != known.state {
            tracing::info!(
                "Job {} ({}) switched from state {} to {}.",
                status.job_name,
                self.job_id,
                known.state,
                status.state
            );
            self.state_times.retain(|(state, _)| *state != status.state);
            self.state_times.push((status.state, self.clock.now()));
            if status.state.is_terminal() {
                // Whoever sees this state may end the process.
                let sweep = self.master.sweep();
                _ = timeout(
                    (self.settings.heartbeat_timeout / 2).min(LONGEST_LAST_SWEEP),
                    self.folder.sweep(&sweep, self.settings.checkpoint_timeout),
                )
                .await;
            }
        }
        let records = std::mem::replace(&mut status.records, known.records);
        status.version = known.version;
        status.version += u64::from(status != *known);
        status.records = records;
        let status = Arc::new(status);
        self.status.send_replace(status.clone());
        if !self.viewers.is_empty() {
            let view =
                Arc::new(self.master.reporter().view(status, self.state_times.clone(), self.clock.now()));
            self.viewers.drain(..).for_each(|viewer| _ = viewer.send(view.clone()));
        }
    }
}

/// Appends the entries that come, and checks the fence when none have come for `idle`.
async fn keep_journal(
    mut journal: Journal<JobFolder>,
    folder: JobFolder,
    mut to_append: mpsc::Receiver<Vec<Entry>>,
    idle: Duration,
    handle: JobManagerHandle,
) {
    let written = async {
        loop {
            folder.clear_trouble();
            match timeout(idle, to_append.recv()).await {
                Ok(Some(entries)) => {
                    journal.append(&entries).await?;
                    handle.send(Event::Appended).await;
                }
                Ok(None) => return Ok(()),
                Err(_) => journal.confirm().await?,
            }
            journal.tidy().await;
        }
    };
    if let Err(error) = written.await {
        _ = handle.inbox.send(Input::JournalFailed(error)).await;
    }
}

async fn keep_sweeping(
    folder: JobFolder,
    mut orders: watch::Receiver<Option<Sweep>>,
    abandoned_after: Duration,
) {
    while orders.changed().await.is_ok() {
        let sweep = orders.borrow_and_update().clone();
        if let Some(sweep) = sweep {
            folder.sweep(&sweep, abandoned_after).await;
        }
    }
}
