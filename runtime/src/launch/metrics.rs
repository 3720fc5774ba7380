//! The port on which a process serves its metrics to Prometheus.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use riffle_protocol::api::READY_PATH;
use riffle_protocol::config::DEFAULT_METRICS_PORT;
use riffle_protocol::port::Port;

use super::Job;
use super::ports::ReservedPort;
use crate::Result;
use crate::formats::Host;
use crate::jobmanager::JobManagerHandle;
use crate::metrics::{Exposition, Labels, expose_tasks};

const KEY: &str = "metrics.reporter.prom.port";

pub(super) struct MetricsPort {
    /// None if none is configured.
    listener: Option<tokio::net::TcpListener>,
    /// Those of the job.
    labels: Labels,
}

/// The roles that this process plays.
struct Roles {
    job_manager: Option<JobManagerHandle>,
    task_manager: Option<Labels>,
    job: Labels,
}

impl MetricsPort {
    /// It listens at once, since only that keeps another process on this host from choosing the same port.
    pub async fn bind(host: Option<&str>, job: &Job) -> Result<Self> {
        let (settings, has_token) = (&job.settings, job.token.is_some());
        let labels = Labels::new(settings).with_job(&job.id, &job.graph.plan().name);
        let (mut port, last) = match (settings.metrics_ports, &settings.metrics_factory) {
            (Some(ports), _) => (ports.first, ports.last),
            (None, Some(_)) => (DEFAULT_METRICS_PORT, DEFAULT_METRICS_PORT),
            (None, None) => return Ok(Self { listener: None, labels }),
        };
        loop {
            match ReservedPort::bind(host, port, KEY, has_token).await.and_then(ReservedPort::listen) {
                Err(_) if port < last => port += 1,
                listener => return Ok(Self { listener: Some(listener?), labels }),
            }
        }
    }

    pub fn serve(self, job_manager: Option<JobManagerHandle>, task_manager: Option<&Host>) -> Result<()> {
        let Some(listener) = self.listener else { return Ok(()) };
        tracing::info!("Serving metrics on {}.", listener.local_addr()?);
        let task_manager = task_manager.map(|Host { id, address }| {
            let host = address.rsplit_once(':').map_or(address.as_str(), |(host, _)| host);
            self.labels.with("host", host).with("tm_id", &id.name)
        });
        // Flink answers on every path. The kubelet, which has no certificate, probes a job with TLS here.
        let routes = Router::new()
            .route(READY_PATH, get(StatusCode::OK))
            .fallback(get(scrape))
            .with_state(Arc::new(Roles { job_manager, task_manager, job: self.labels }));
        tokio::spawn(Port::new(listener).serve_plain(routes));
        Ok(())
    }
}

async fn scrape(State(roles): State<Arc<Roles>>) -> impl IntoResponse {
    let text = gather(roles).await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")));
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
}

async fn gather(roles: Arc<Roles>) -> Result<String> {
    let mut out = match &roles.job_manager {
        Some(job_manager) => job_manager.metrics().await.ok_or("the JobManager has exited")?,
        None => Exposition::default(),
    };
    // A large job's text would hold up heartbeats.
    let rendering = tokio::task::spawn_blocking(move || {
        roles.task_manager.iter().for_each(|labels| expose_tasks(&mut out, labels));
        #[cfg(target_os = "linux")]
        out.collect(&prometheus::process_collector::ProcessCollector::for_self(), &roles.job);
        out.into_text()
    });
    rendering.await?
}
