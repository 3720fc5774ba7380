//! A local run: the JobManager and a TaskManager in one process, joined by a channel instead of a socket.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use riffle_protocol::api::{JobStatus, ProblemKind, SnapshotRequest};
use riffle_protocol::ids::TaskManagerId;
use riffle_protocol::state::JobState;

use super::metrics::MetricsPort;
use super::ports::ReservedPort;
use super::progress::Progress;
use super::scratch::Scratch;
use super::{Job, Signals};
use crate::control::{Clock, Link, Transport};
use crate::formats::Host;
use crate::jobmanager::machine::Event;
use crate::jobmanager::{Candidate, JobFolder, JobManagerHandle, RestServer};
use crate::network::Network;
use crate::state::{StateServices, embed_files};
use crate::task::TaskServices;
use crate::taskmanager::{Connector, run_task_manager};
use crate::{Error, Result};

/// The name of both roles, and the TaskManager's address.
const NAME: &str = "local";
/// Nobody watches a local run's status, so a journal that cannot be written ends it, after about ten seconds.
const JOURNAL_PATIENCE: u32 = 12;
const REDRAW_INTERVAL: Duration = Duration::from_millis(125);

pub(super) async fn run(job: Job, mut signals: Signals, progress: &Progress) -> Result<()> {
    let metrics = MetricsPort::bind(Some("127.0.0.1"), &job).await?;
    let Job { graph, settings, id: job_id, token } = job;
    let rest_port = match settings.rest_port {
        Some(port) => Some(ReservedPort::bind(None, port, "rest.port", false).await?),
        None => None,
    };
    let scratch_folder = Scratch::for_run(&settings, !graph.plan().layout.exchanges.is_empty());
    let scratch = scratch_folder.as_ref().map(Scratch::storage).transpose()?;
    let checkpoints = JobFolder::shared_storage(&settings, &job_id)?.or_else(|| scratch.clone());
    let candidate = Candidate {
        graph: graph.clone(),
        settings: settings.clone(),
        job_id,
        name: NAME.into(),
        patience: JOURNAL_PATIENCE,
        resumes: true,
        scratch,
        embed: embed_files,
    };
    let job_manager = tokio::select! {
        job_manager = candidate.take_over() => job_manager?,
        _ = signals.next() => return Ok(()),
    };
    let handle = job_manager.handle();
    let listener = rest_port.map(ReservedPort::listen).transpose()?;
    if let Some(listener) = &listener {
        tracing::info!("The job's web page is at http://{}/", listener.local_addr()?);
    }
    let rest =
        listener.map(|listener| RestServer::start(listener, Transport::default(), token, handle.clone()));

    let id = TaskManagerId { name: NAME.into(), incarnation: Clock::start().incarnation() };
    let runtime = tokio::runtime::Handle::current();
    let network = Network::in_process(id.clone()).encoding_locally(settings.encodes_local_edges);
    let stop =
        Stop { savepoint: settings.savepoint_dir.is_some(), can_resume: settings.checkpoint_dir.is_some() };
    let state = StateServices::new(&settings, runtime.clone());
    let services = TaskServices { settings, runtime, network, state, checkpoints, inline_limit: None };
    let host = Host { id, address: NAME.into() };
    metrics.serve(Some(handle.clone()), Some(&host))?;
    let task_manager =
        run_task_manager(graph, services, host, None, connector(handle.clone()), std::future::pending());

    let ended = tokio::select! {
        status = end_with_job(&handle, rest) => Ok(status),
        error = job_manager.run() => Err(error),
        Err(error) = task_manager => Err(error),
        error = stop.on_signal(&mut signals, &handle) => Err(error),
        error = redraw(progress, &handle), if progress.is_shown() => error,
    };
    progress.clear();
    let status = ended?;
    progress.summarize(&status);
    result_of(&status)
}

async fn end_with_job(job_manager: &JobManagerHandle, rest: Option<RestServer>) -> Arc<JobStatus> {
    let status = job_manager.ended().await;
    if let Some(rest) = rest {
        rest.close().await;
    }
    status
}

/// What a job's end means for the process's exit.
pub(super) fn result_of(status: &JobStatus) -> Result<()> {
    let uncommitted = uncommitted_output(status);
    match &status.error {
        Some(error) if status.state == JobState::Failed => {
            let also = uncommitted.map(|output| format!("; and {output}")).unwrap_or_default();
            Err(Error::msg(format!("the job failed: {error}{also}")))
        }
        _ => {
            uncommitted.inspect(|output| tracing::warn!("The job is {}, and {output}.", status.state));
            Ok(())
        }
    }
}

fn uncommitted_output(status: &JobStatus) -> Option<&str> {
    Some(&status.problems.iter().find(|problem| problem.kind == ProblemKind::OutputUncommitted)?.message)
}

fn connector(job_manager: JobManagerHandle) -> Connector {
    Box::new(move || {
        let (job_manager, (near, far)) = (job_manager.clone(), Link::pair());
        async move {
            job_manager.connect(far).await;
            Ok(near)
        }
        .boxed()
    })
}

/// What Ctrl-C does.
struct Stop {
    savepoint: bool,
    /// Whether the next run goes on from this one's checkpoints.
    can_resume: bool,
}

impl Stop {
    /// The first signal suspends the job. This returns at the second, or if output cannot be committed in time.
    async fn on_signal(&self, signals: &mut Signals, job_manager: &JobManagerHandle) -> Error {
        signals.next().await;
        tracing::warn!("Stopping after a last checkpoint. Press Ctrl-C again to exit at once.");
        let (id, savepoint) = (format!("interrupt-{:x}", fastrand::u64(..)), self.savepoint);
        let request = SnapshotRequest { id: id.clone(), savepoint, stop: true, ..SnapshotRequest::default() };
        job_manager.send(Event::Request(request)).await;

        let failure = |status: &JobStatus| {
            status.snapshots.iter().find(|stop| stop.id == id && stop.uncommitted)?.error.clone()
        };
        let mut status = job_manager.status.clone();
        let (what, output) = tokio::select! {
            Ok(status) = status.wait_for(|status| failure(status).is_some()) => ("the stop failed", failure(&status)),
            _ = signals.next() => {
                let output = uncommitted_output(&job_manager.status.borrow()).map(str::to_owned);
                ("interrupted before the last checkpoint was committed", output)
            }
        };
        let remedy = match self.can_resume {
            true => "Mend that and run the job again: it commits this output first",
            false => {
                "Without `execution.checkpointing.dir` no later run can commit it: mend that, empty the output, and run the job again"
            }
        };
        Error::msg(output.map_or(what.to_owned(), |output| format!("{what}: {output}. {remedy}")))
    }
}

async fn redraw<Never>(progress: &Progress, job_manager: &JobManagerHandle) -> Never {
    loop {
        let status = job_manager.status.borrow().clone();
        progress.update(&status);
        tokio::time::sleep(REDRAW_INTERVAL).await;
    }
}
