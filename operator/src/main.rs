//! The Kubernetes operator that runs Riffle jobs.
//!
//! Each reconcile of a FlinkJob has three steps:
//!
//! 1. [`observe`] gathers the job's children, its pods and its JobManager's latest status.
//! 2. [`decide`] turns that into a decision. It does no I/O and reads no clock.
//! 3. [`apply`] carries the decision out.
//!
//! No step uses another. They share only what lies below them, such as [`observation`] and [`decision`], and
//! [`controller`] calls them in turn. `layers.rs` lists the modules from top to bottom.
//!
//! Kubernetes replaces pods and the JobManager recovers from storage, so jobs survive faults without the
//! operator. All that it holds in memory only saves work or sharpens the cause of a failure.

mod apply;
mod caches;
mod certificate;
mod children;
mod context;
mod controller;
mod decide;
mod decision;
mod error;
#[cfg(test)]
mod fixtures;
mod follower;
mod health;
mod job_manager;
#[cfg(test)]
mod layers;
mod leader;
mod memory;
mod metrics;
mod names;
mod notice;
mod observation;
mod observe;
mod pods;
mod ports;
mod rate_limiter;
mod snapshots;
mod spec;
mod status;

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, anyhow};
use clap::{Parser, ValueEnum};
use futures::future::try_join_all;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::caches::Scope;
use crate::children::PodOptions;
use crate::leader::Elector;

/// Runs the FlinkJobs of a Kubernetes cluster. RUST_LOG sets the log levels.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// A namespace whose jobs to run; may be repeated. Without it, all namespaces
    #[arg(long = "watch-namespace", value_name = "NAME")]
    watch_namespaces: Vec<String>,
    /// Work only while holding this Lease, in the operator's own namespace. Without it, only one operator may run
    #[arg(long, value_name = "NAME", requires = "identity")]
    lease: Option<String>,
    /// This replica's name in the Lease
    #[arg(long, env = "POD_NAME")]
    identity: Option<String>,
    #[command(flatten)]
    pods: PodOptions,
    /// The port of /healthz and /readyz
    #[arg(long, default_value_t = 8085)]
    health_port: u16,
    /// The port of /metrics
    #[arg(long, default_value_t = 9999)]
    metrics_port: u16,
    /// The form of log lines
    #[arg(long, value_enum, default_value_t = LogFormat::Text)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let levels = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let logs = tracing_subscriber::fmt().with_env_filter(levels).with_ansi(std::io::stdout().is_terminal());
    match options.log_format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().init(),
    }
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let mut config = kube::Config::infer().await.context("cannot find a service account or a kubeconfig")?;
    // A failed reconcile is retried from a fresh observation, which is better than repeating a stale request.
    config.default_retry = false;
    let client = kube::Client::try_from(config).context("cannot make a Kubernetes client")?;

    let probes = listen(options.health_port, "--health-port").await?;
    let scrapes = listen(options.metrics_port, "--metrics-port").await?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;

    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let namespaces = BTreeSet::from_iter(options.watch_namespaces);
    let mut scopes: Vec<_> = namespaces.into_iter().map(Some).map(Scope::new).collect();
    if scopes.is_empty() {
        scopes.push(Scope::new(None));
    }
    let mut elector = options
        .lease
        .zip(options.identity)
        .map(|(lease, identity)| Elector::new(client.clone(), lease, identity));
    let probed = scopes.iter().chain(elector.as_ref().map(|elector| &elector.scope)).cloned().collect();
    // Every step is idempotent, so there is nothing to finish before exiting.
    let result = tokio::select! {
        result = operate(&client, &scopes, &options.pods, elector.as_mut()) => result,
        () = health::serve(probes, probed) => Err(anyhow!("the health endpoint stopped")),
        () = metrics::serve(scrapes) => Err(anyhow!("the metrics endpoint stopped")),
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
    };
    if let Some(elector) = elector {
        elector.resign().await;
    }
    result
}

async fn listen(port: u16, flag: &str) -> anyhow::Result<TcpListener> {
    let addresses = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)), (Ipv4Addr::UNSPECIFIED, port).into()];
    let listener = TcpListener::bind(addresses.as_slice()).await;
    listener.with_context(|| format!("cannot listen on port {port}; choose another with {flag}"))
}

/// Each term as leader starts from empty caches and no memory, as a new process would.
async fn operate(
    client: &kube::Client,
    scopes: &[Scope],
    pod_options: &PodOptions,
    elector: Option<&mut Elector>,
) -> anyhow::Result<()> {
    let work = || async {
        try_join_all(
            scopes.iter().map(|scope| controller::run(client.clone(), scope.clone(), pod_options.clone())),
        )
        .await
        .map(drop)
    };
    let Some(elector) = elector else { return work().await };
    loop {
        if let Some(result) = elector.lead(work()).await {
            return result;
        }
        scopes.iter().for_each(Scope::expect_nothing);
    }
}
