//! Talks to one JobManager, off the reconcile's path: follows its status and its load, and delivers reports and requests.
//!
//! It goes to the pod's address and not through the Service, which would lag behind a new pod.

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use riffle_protocol::api::{
    JobStatus, LOAD_PATH, LONG_POLL_SECONDS, LOST_PATH, Load, LossReport, PARALLELISM_PATH,
    ParallelismRequest, READY_PATH, SNAPSHOTS_PATH, STATUS_PATH, SnapshotRequest, StatusQuery,
};
use riffle_protocol::ids::Epoch;
use riffle_protocol::port::IDLE_TIMEOUT;
use riffle_protocol::tls::{Pem, Tls};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::children::Token;
use crate::job_manager::{Contact, Target, TargetTls};
use crate::observation::LOADS_PER_WINDOW;

/// How long a JobManager may take over a request that does not wait.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// The least time between two requests for status, which bounds the reconciles that one job causes.
const POLL_PAUSE: Duration = Duration::from_millis(100);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A JobManager is a user's program, and must not be able to exhaust the operator's memory.
const MAX_STATUS_BYTES: usize = 8 << 20;

/// The client for a JobManager. It goes nowhere but to that pod, and with TLS it needs `pem`.
pub fn http_client(target: &Target, pem: Option<&Pem>) -> Result<Client, String> {
    let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let builder = builder.connect_timeout(Duration::from_secs(2)).pool_idle_timeout(IDLE_TIMEOUT / 2);
    let builder = match &target.tls {
        None => builder.tls_certs_only([]),
        Some(TargetTls { secret, name }) => {
            let pem = pem.ok_or_else(|| format!("Secret {secret} has no certificate to reach it with"))?;
            let tls = Tls::new(pem, name).map_err(|why| format!("in Secret {secret}, {why}"))?;
            builder.tls_backend_preconfigured(tls.client_config()).resolve(name, target.address)
        }
    };
    builder.build().map_err(|error| format!("cannot make an HTTP client: {error}"))
}

/// What to send to a JobManager. It includes the epoch, so that a new JobManager is sent the same again.
#[derive(Clone, PartialEq)]
struct Outbox {
    epoch: Epoch,
    token: Token,
    reports: Vec<LossReport>,
    stop: Option<SnapshotRequest>,
    parallelism: Option<u32>,
}

/// Follows a JobManager until it is dropped.
pub struct Follower {
    pub target: Target,
    pub pem: Option<Pem>,
    contact: watch::Receiver<Contact>,
    outbox: watch::Sender<Option<Outbox>>,
    token_refused: watch::Receiver<bool>,
    load_interval: watch::Sender<Option<Duration>>,
    loads: watch::Receiver<Vec<Arc<Load>>>,
    task: JoinHandle<()>,
}

impl Follower {
    /// `changed` is awaited after each change of [`Self::contact`], [`Self::loads`] and [`Self::is_token_refused`].
    pub fn start<F: Future<Output = ()> + Send>(
        target: Target,
        pem: Option<Pem>,
        initial: Contact,
        changed: impl Fn() -> F + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let http = http_client(&target, pem.as_ref())?;
        let (contact_sender, contact) = watch::channel(initial);
        let (outbox, outbox_receiver) = watch::channel(None);
        let (refusals, token_refused) = watch::channel(false);
        let ((load_interval, interval), (measured, loads)) =
            (watch::channel(None), watch::channel(Vec::new()));
        let pod = target.clone();
        let task = tokio::spawn(async move {
            tokio::join!(
                follow(&http, &pod, contact_sender, &changed),
                deliver(&http, &pod, outbox_receiver, refusals, &changed),
                measure(&http, &pod, interval, measured, &changed)
            );
        });
        Ok(Self { target, pem, contact, outbox, token_refused, load_interval, loads, task })
    }

    pub fn contact(&self) -> Contact {
        self.contact.borrow().clone()
    }

    /// The latest measurements, oldest first.
    pub fn loads(&self) -> Vec<Arc<Load>> {
        self.loads.borrow().clone()
    }

    /// Sets how often the load is measured, if at all.
    pub fn measure(&self, interval: Option<Duration>) {
        self.load_interval.send_if_modified(|known| std::mem::replace(known, interval) != interval);
    }

    /// Whether the JobManager has another token than the one that was last given to [`Self::report`].
    pub fn is_token_refused(&self) -> bool {
        *self.token_refused.borrow()
    }

    /// Replaces what is to be delivered.
    pub fn report(
        &self,
        epoch: Epoch,
        token: &Token,
        reports: Vec<LossReport>,
        stop: Option<SnapshotRequest>,
        parallelism: Option<u32>,
    ) {
        let next = Some(Outbox { epoch, token: token.clone(), reports, stop, parallelism });
        if *self.outbox.borrow() != next {
            self.outbox.send_replace(next);
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn follow<F: Future<Output = ()>>(
    http: &Client,
    target: &Target,
    contact: watch::Sender<Contact>,
    changed: impl Fn() -> F,
) {
    let mut query = StatusQuery::default();
    loop {
        let (next, pause) = match fetch(http, target, query).await {
            Ok(status) => {
                query = StatusQuery { epoch: Some(status.epoch), version: Some(status.version) };
                (Contact::Answered(Arc::new(status)), POLL_PAUSE)
            }
            Err(why) => {
                query = StatusQuery::default();
                (Contact::Away(format!("pod {} {why}", target.pod)), RETRY_PAUSE)
            }
        };
        if *contact.borrow() != next {
            contact.send_replace(next);
            changed().await;
        }
        sleep(pause).await;
    }
}

async fn measure<F: Future<Output = ()>>(
    http: &Client,
    target: &Target,
    mut interval: watch::Receiver<Option<Duration>>,
    loads: watch::Sender<Vec<Arc<Load>>>,
    changed: impl Fn() -> F,
) {
    while let Ok(Some(pause)) = interval.wait_for(Option::is_some).await.map(|pause| *pause) {
        let request = http.get(target.url(LOAD_PATH)).timeout(ANSWER_TIMEOUT);
        if let Ok(load) = read_json(request, target).await {
            loads.send_modify(|loads| {
                loads.drain(..loads.len().saturating_sub(2 * LOADS_PER_WINDOW as usize));
                loads.push(Arc::new(load));
            });
            changed().await;
        }
        // Measurements at another interval would give a window of another length.
        if tokio::time::timeout(pause, interval.changed()).await.is_ok() {
            loads.send_replace(Vec::new());
        }
    }
}

pub async fn fetch(http: &Client, target: &Target, query: StatusQuery) -> Result<JobStatus, String> {
    let wait = Duration::from_secs(if query.version.is_some() { LONG_POLL_SECONDS } else { 0 });
    let request = http.get(target.url(STATUS_PATH)).query(&query);
    let status: JobStatus = read_json(request.timeout(wait + ANSWER_TIMEOUT), target).await?;
    // Another job's pod may have been given the address.
    if status.job_id == target.job_id { Ok(status) } else { Err("answers for another job".to_owned()) }
}

async fn read_json<T: DeserializeOwned>(request: RequestBuilder, target: &Target) -> Result<T, String> {
    let silent = |error: reqwest::Error| {
        tracing::debug!(pod = target.pod, ?error, "no answer");
        let how = target.tls.as_ref().map(|tls| format!(" with the certificate in Secret {}", tls.secret));
        format!("does not answer on port {}{}", target.address.port(), how.unwrap_or_default())
    };
    let mut response = request.send().await.map_err(silent)?;
    if !response.status().is_success() {
        return Err(format!("answers {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(silent)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_STATUS_BYTES {
            return Err(format!("sends a status of more than {MAX_STATUS_BYTES} bytes"));
        }
    }
    let unreadable = "sends a status that this operator cannot read; is the operator older than the job?";
    serde_json::from_slice(&body).map_err(|_| unreadable.to_owned())
}

async fn deliver<F: Future<Output = ()>>(
    http: &Client,
    target: &Target,
    mut outbox: watch::Receiver<Option<Outbox>>,
    token_refused: watch::Sender<bool>,
    changed: impl Fn() -> F,
) {
    while outbox.changed().await.is_ok() {
        let Some(Outbox { token, reports, stop, parallelism, .. }) = outbox.borrow_and_update().clone()
        else {
            continue;
        };
        let post = |path| http.post(target.url(path)).bearer_auth(&token.0);
        // Status needs no token, so a wrong one would show only once it matters. This request changes nothing.
        let Ok(answer) = post(READY_PATH).timeout(ANSWER_TIMEOUT).send().await else {
            sleep(RETRY_PAUSE * 4).await;
            outbox.mark_changed();
            continue;
        };
        let is_refused = answer.status() == StatusCode::UNAUTHORIZED;
        if token_refused.send_replace(is_refused) != is_refused {
            changed().await;
        }
        if is_refused {
            continue;
        }
        let reports = reports.iter().map(|report| {
            (format!("that {} is lost: {}", report.task_manager, report.cause), post(LOST_PATH).json(report))
        });
        let stop = stop.map(|stop| (format!("to stop ({})", stop.id), post(SNAPSHOTS_PATH).json(&stop)));
        let rescale = parallelism.map(|parallelism| {
            (
                format!("to run at parallelism {parallelism}"),
                post(PARALLELISM_PATH).json(&ParallelismRequest { parallelism }),
            )
        });
        for (what, request) in reports.chain(stop).chain(rescale).collect::<Vec<_>>() {
            match request.timeout(ANSWER_TIMEOUT).send().await.and_then(reqwest::Response::error_for_status) {
                Ok(_) => tracing::info!("told {} {what}", target.pod),
                Err(error) => {
                    tracing::warn!("cannot tell {} {what}: {error}", target.pod);
                    sleep(RETRY_PAUSE * 4).await;
                    outbox.mark_changed();
                    break;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::sync::mpsc;

    use super::*;
    use crate::fixtures::{UID, live};

    async fn first_contact(body: String) -> Contact {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target = Target {
            pod: "p".into(),
            address: listener.local_addr().unwrap(),
            job_id: UID.into(),
            tls: None,
        };
        let routes = axum::Router::new().route(STATUS_PATH, get(move || async move { body }));
        tokio::spawn(async { axum::serve(listener, routes).await });
        let (sender, mut changes) = mpsc::unbounded_channel();
        let changed = move || {
            sender.send(()).unwrap();
            std::future::ready(())
        };
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let follower = Follower::start(target, None, Contact::Pending, changed).unwrap();
        changes.recv().await;
        follower.contact()
    }

    #[tokio::test]
    async fn a_refused_token_is_found_before_anything_needs_it() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target = Target {
            pod: "p".into(),
            address: listener.local_addr().unwrap(),
            job_id: UID.into(),
            tls: None,
        };
        let guard = |headers: axum::http::HeaderMap| async move {
            match headers["authorization"] == "Bearer right" {
                true => StatusCode::METHOD_NOT_ALLOWED,
                false => StatusCode::UNAUTHORIZED,
            }
        };
        let routes = axum::Router::new().route(READY_PATH, axum::routing::post(guard));
        tokio::spawn(async { axum::serve(listener, routes).await });
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let mut follower =
            Follower::start(target, None, Contact::Pending, || std::future::ready(())).unwrap();
        for (token, is_refused) in [("wrong", true), ("right", false)] {
            follower.report(1, &Token(token.into()), Vec::new(), None, None);
            let verdict = follower.token_refused.wait_for(|refused| *refused == is_refused);
            tokio::time::timeout(Duration::from_mins(1), verdict).await.unwrap().unwrap();
        }
    }

    #[tokio::test]
    async fn only_a_readable_status_of_this_job_is_an_answer() {
        let text = |status: &JobStatus| serde_json::to_string(status).unwrap();
        assert_eq!(first_contact(text(&live())).await, Contact::Answered(Arc::new(live())));
        for (body, expected) in [
            (text(&JobStatus { job_id: "other".into(), ..live() }), "another job"),
            ("<html>".to_owned(), "cannot read"),
            (" ".repeat(MAX_STATUS_BYTES + 1), "more than"),
        ] {
            let contact = first_contact(body).await;
            assert!(matches!(&contact, Contact::Away(why) if why.contains(expected)), "{contact:?}");
        }
    }
}
