//! The two roles of a cluster, each a process of its own.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use riffle_protocol::config::{Secret, Settings};
use riffle_protocol::env;
use riffle_protocol::ids::TaskManagerId;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::SignalKind;
use tokio::time::{sleep, timeout};

use super::local::result_of;
use super::metrics::MetricsPort;
use super::ports::{ReservedPort, address_of};
use super::{Job, Signals, descriptors, variable};
use crate::Result;
use crate::control::{Clock, Transport, wire};
use crate::formats::Host;
use crate::jobmanager::{Candidate, JobFolder, JobManagerHandle, RestServer, accept_task_managers};
use crate::network::Network;
use crate::state::{StateServices, embed_files};
use crate::task::TaskServices;
use crate::taskmanager::{self, Connector};

const DEFAULT_REST_PORT: u16 = 8081;
/// A connection to a pod that is gone gets no answer, and a fresh try may reach its successor.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// A JobManager whose job has ended stays for this many short pauses, for TaskManagers that are reconnecting.
const FAREWELLS: u32 = 10;
const FAREWELL_PAUSE: Duration = Duration::from_millis(100);
/// How long a JobManager runs on after SIGTERM, at most.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn run_job_manager(job: Job, mut signals: Signals) -> Result<()> {
    let metrics = MetricsPort::bind(job.settings.job_manager_bind_host.as_deref(), &job).await?;
    let Job { graph, settings, id: job_id, token } = job;
    let transport = Transport::new(&settings).await?;
    // A process that cannot have its ports must find out before it fences the one that has them.
    let (bind_host, has_token) = (settings.job_manager_bind_host.as_deref(), token.is_some());
    let rpc = ReservedPort::bind(bind_host, settings.rpc_port, "jobmanager.rpc.port", has_token).await?;
    let rest = ReservedPort::bind(
        bind_host,
        settings.rest_port.unwrap_or(DEFAULT_REST_PORT),
        "rest.port",
        has_token,
    )
    .await?;
    if settings.checkpoint_dir.is_none() && settings.journal_dir.is_none() {
        tracing::warn!(
            "`execution.checkpointing.dir` is not set: if this JobManager exits, the job starts afresh."
        );
    }

    let pod = variable(env::POD_NAME);
    let shuts_down = settings.shutdown_on_finish.unwrap_or(pod.is_none());
    let name = pod.unwrap_or_else(|| {
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), settings.rpc_port)
    });
    let candidate = Candidate {
        graph,
        settings,
        job_id,
        name,
        patience: u32::MAX,
        resumes: false,
        scratch: None,
        embed: embed_files,
    };
    let job_manager = tokio::select! {
        job_manager = candidate.take_over() => job_manager?,
        _ = signals.next() => return Ok(()),
    };
    let (handle, rpc, rest) = (job_manager.handle(), rpc.listen()?, rest.listen()?);
    tracing::info!(
        "JobManager listening on {} for TaskManagers and on {} for HTTP.",
        rpc.local_addr()?,
        rest.local_addr()?
    );
    metrics.serve(Some(handle.clone()), None)?;
    tokio::spawn(accept_task_managers(rpc, transport.clone(), token.clone(), handle.clone()));
    let rest = RestServer::start(rest, transport, token, handle.clone());
    tokio::select! {
        error = job_manager.run() => Err(error),
        result = end_with_job(&handle, &rest), if shuts_down => result,
        () = leave_on_signal(&mut signals, &handle) => Ok(()),
    }
}

/// SIGTERM lets moves finish first. Ctrl-C, or a second SIGTERM, does not.
async fn leave_on_signal(signals: &mut Signals, job_manager: &JobManagerHandle) {
    if signals.next().await == SignalKind::terminate() {
        tokio::select! {
            _ = timeout(EXIT_PATIENCE, job_manager.prepare_to_exit()) => {}
            _ = signals.next() => {}
        }
    }
    tracing::info!("Exiting on a signal. The job goes on in its other processes.");
}

async fn end_with_job(job_manager: &JobManagerHandle, rest: &RestServer) -> Result<()> {
    let status = job_manager.ended().await;
    for _ in 0..FAREWELLS {
        job_manager.shut_down_task_managers().await;
        sleep(FAREWELL_PAUSE).await;
    }
    rest.close().await;
    result_of(&status)
}

/// SIGTERM lets its regions move first. Ctrl-C, or a second SIGTERM, ends it at once.
pub(super) async fn run_task_manager(job: Job, mut signals: Signals) -> Result<()> {
    let metrics = MetricsPort::bind(job.settings.task_manager_bind_host.as_deref(), &job).await?;
    let Job { graph, settings, id: job_id, token } = job;
    let transport = Transport::new(&settings).await?;
    let bind_host = settings.task_manager_bind_host.as_deref();
    let listener =
        ReservedPort::bind(bind_host, settings.data_port, "taskmanager.data.port", token.is_some())
            .await?
            .listen()?;
    let listener = TcpListener::from_std(descriptors::raised(listener)?.into())?;
    let bound = listener.local_addr()?;
    let address = match settings.task_manager_host.clone().or_else(|| variable(env::POD_IP)) {
        Some(host) => address_of(&host, bound.port()),
        None if bound.ip().is_unspecified() => address_of("127.0.0.1", bound.port()),
        None => bound.to_string(),
    };
    let name = settings
        .task_manager_name
        .clone()
        .or_else(|| variable(env::POD_NAME))
        .unwrap_or_else(|| address.clone());
    let id = TaskManagerId { name, incarnation: Clock::start().incarnation() };
    tracing::info!("TaskManager {id} listening on {bound}, with {} slots.", settings.task_slots);

    let services = TaskServices {
        settings: settings.clone(),
        runtime: tokio::runtime::Handle::current(),
        network: Network::listen(listener, id.clone(), transport.clone(), token.clone())
            .encoding_locally(settings.encodes_local_edges),
        state: StateServices::new(&settings, tokio::runtime::Handle::current()),
        checkpoints: JobFolder::shared_storage(&settings, &job_id)?,
        inline_limit: Some(settings.inline_limit.0),
    };
    let slots = Some(settings.task_slots.get());
    let (told, terminate) = tokio::sync::oneshot::channel();
    let signalled = async {
        if signals.next().await == SignalKind::terminate() {
            _ = told.send(());
            signals.next().await;
        }
    };
    let host = Host { id, address };
    metrics.serve(None, Some(&host))?;
    let connector = connector(settings, transport, token);
    tokio::select! {
        result = taskmanager::run_task_manager(graph, services, host, slots, connector, terminate.map(drop)) => result,
        () = signalled => Ok(()),
    }
}

fn connector(settings: Arc<Settings>, transport: Transport, token: Option<Secret>) -> Connector {
    Box::new(move || {
        let (settings, transport, token) = (settings.clone(), transport.clone(), token.clone());
        async move {
            let silence = |_| io::Error::new(io::ErrorKind::TimedOut, "no answer");
            let lookup = tokio::net::lookup_host((settings.rpc_address.as_str(), settings.rpc_port));
            let addresses: Vec<_> =
                timeout(settings.heartbeat_timeout, lookup).await.map_err(silence)??.collect();
            let stream =
                timeout(CONNECT_TIMEOUT, TcpStream::connect(&*addresses)).await.map_err(silence)??;
            let stream = TcpStream::from_std(descriptors::raised(stream)?.into())?;
            let handshake = async { wire::greet(transport.connect(stream).await?, token.as_ref()).await };
            timeout(settings.heartbeat_timeout / 2, handshake).await.map_err(silence)?
        }
        .boxed()
    })
}
