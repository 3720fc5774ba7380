//! The operator's metrics, and the port on which Prometheus gets them.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, Weak};
use std::time::Instant;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::Store;
use prometheus::proto::MetricFamily;
use prometheus::{
    HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder, register_histogram_vec,
    register_int_counter_vec,
};
use riffle_crds::FlinkJob;
use riffle_protocol::port::Port;
use serde_json::json;
use tokio::net::TcpListener;

use crate::error::Error;

type Jobs = Store<DeserializeGuard<FlinkJob>>;

const LATENCY_BUCKETS: [f64; 11] = [0.001, 0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0];
const ERROR_KINDS: [&str; 4] = ["stale", "refused", "timeout", "other"];
/// The first two are those of Apache's operator. `namespace` would collide with the label of this pod's own.
const JOB_LABELS: [&str; 5] = ["resourcens", "resourcename", "lifecycle_state", "state", "reason"];
/// `job_id` is as in the job's own metrics, whose `job_name` need not be the FlinkJob's.
const DECISION_LABELS: [&str; 4] = ["resourcens", "resourcename", "job_id", "reason"];

/// The cache of each scope in which this replica works.
static WORKING_ON: Mutex<Vec<Weak<Jobs>>> = Mutex::new(Vec::new());
static RECONCILES: LazyLock<Reconciles> =
    LazyLock::new(|| Reconciles::register().expect("the names are valid, and registered once"));

struct Reconciles {
    total: IntCounterVec,
    errors: IntCounterVec,
    durations: HistogramVec,
}

impl Reconciles {
    fn register() -> prometheus::Result<Self> {
        Ok(Self {
            total: register_int_counter_vec!(
                "riffle_operator_reconciles_total",
                "Reconciles",
                &["controller"]
            )?,
            errors: register_int_counter_vec!(
                "riffle_operator_reconcile_errors_total",
                "Reconciles that failed, and are tried again",
                &["controller", "kind"]
            )?,
            durations: register_histogram_vec!(
                "riffle_operator_reconcile_duration_seconds",
                "Time that a reconcile took",
                &["controller"],
                LATENCY_BUCKETS.to_vec()
            )?,
        })
    }
}

/// Counts and times one reconcile.
pub async fn measure<T>(
    controller: &str,
    reconcile: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let started = Instant::now();
    let result = reconcile.await;
    RECONCILES.durations.with_label_values(&[controller]).observe(started.elapsed().as_secs_f64());
    RECONCILES.total.with_label_values(&[controller]).inc();
    let failed_as = result.as_ref().err().map(kind_of);
    // A series that appeared only with its first error would hide that one from `rate`.
    for kind in ERROR_KINDS {
        RECONCILES.errors.with_label_values(&[controller, kind]).inc_by((failed_as == Some(kind)).into());
    }
    result
}

fn kind_of(error: &Error) -> &'static str {
    let [stale, refused, timeout, other] = ERROR_KINDS;
    match error {
        Error::Timeout => timeout,
        _ if error.is_stale() => stale,
        _ if error.is_refusal() => refused,
        _ => other,
    }
}

/// For as long as the result is held, this replica shows as the leader, and lists these jobs.
#[must_use]
pub fn work_on(jobs: Jobs) -> Arc<Jobs> {
    let (jobs, mut all) = (Arc::new(jobs), WORKING_ON.lock().unwrap_or_else(PoisonError::into_inner));
    all.retain(|jobs| jobs.strong_count() > 0);
    all.push(Arc::downgrade(&jobs));
    jobs
}

pub async fn serve(listener: TcpListener) {
    let scrape = || async {
        let text = scrape().map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()));
        ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text)
    };
    Port::new(listener).serve_plain(Router::new().route("/metrics", get(scrape))).await;
}

/// Jobs are listed afresh for each scrape, so a deleted one leaves no series behind.
fn scrape() -> prometheus::Result<String> {
    let caches: Vec<_> =
        WORKING_ON.lock().unwrap_or_else(PoisonError::into_inner).iter().filter_map(Weak::upgrade).collect();
    TextEncoder::new().encode_to_string(&gather(&caches)?)
}

fn gather(caches: &[Arc<Jobs>]) -> prometheus::Result<Vec<MetricFamily>> {
    let leader =
        IntGauge::new("riffle_operator_leader", "1 while this replica works, and 0 while it stands by")?;
    leader.set((!caches.is_empty()).into());
    let info = IntGaugeVec::new(Opts::new("riffle_operator_job_info", "1 for each FlinkJob"), &JOB_LABELS)?;
    let help = "The parallelism that the autoscaler last chose or advised, or else the spec's";
    let decisions = IntGaugeVec::new(Opts::new("riffle_operator_job_parallelism", help), &DECISION_LABELS)?;
    for job in caches.iter().flat_map(|jobs| jobs.state()) {
        let Ok(job) = &job.0 else { continue };
        info.with_label_values(&describe(job)).set(1);
        let (labels, parallelism) = latest_decision(job);
        decisions.with_label_values(&labels).set(parallelism.into());
    }
    let present = Registry::new();
    present.register(Box::new(leader))?;
    present.register(Box::new(info))?;
    present.register(Box::new(decisions))?;
    Ok([prometheus::gather(), present.gather()].concat())
}

fn describe(job: &FlinkJob) -> [String; 5] {
    let status = job.status.as_ref();
    let lifecycle = json!(status.and_then(|status| status.lifecycle_state));
    let ready = status.and_then(|status| status.conditions.iter().find(|it| it.type_ == "Ready"));
    [
        job.namespace().unwrap_or_default(),
        job.name_any(),
        lifecycle.as_str().unwrap_or_default().to_owned(),
        status.and_then(|status| Some(status.job_status.as_ref()?.state.clone())).unwrap_or_default(),
        ready.map(|ready| ready.reason.clone()).unwrap_or_default(),
    ]
}

fn latest_decision(job: &FlinkJob) -> ([String; 4], i32) {
    let decision = job.status.as_ref().and_then(|status| status.autoscaler.as_ref()?.decisions.last());
    let (reason, parallelism) = decision.map_or(("Spec", job.spec.job.parallelism), |it| (&it.reason, it.to));
    let id = job.uid().unwrap_or_default().replace('-', "");
    ([job.namespace().unwrap_or_default(), job.name_any(), id, reason.to_owned()], parallelism)
}

#[cfg(test)]
mod tests {
    use kube::runtime::reflector::store;
    use kube::runtime::watcher::Event;

    use super::*;
    use crate::fixtures::job;

    #[tokio::test]
    async fn reconciles_are_counted_and_errors_by_their_kind() {
        for result in [Ok(()), Err(Error::Timeout), Err(Error::NoToken("secret".into())), Err(Error::Timeout)]
        {
            _ = measure("test", async { result }).await;
        }
        let text = scrape().unwrap();
        for line in [
            r#"reconciles_total{controller="test"} 4"#,
            r#"duration_seconds_count{controller="test"} 4"#,
            r#"errors_total{controller="test",kind="timeout"} 2"#,
            r#"errors_total{controller="test",kind="refused"} 1"#,
            r#"errors_total{controller="test",kind="stale"} 0"#,
        ] {
            assert!(text.contains(line), "{line} is not in {text}");
        }
    }

    #[tokio::test]
    async fn every_released_metric_is_still_served_with_its_labels() {
        let (jobs, mut writer) = store();
        writer.apply_watcher_event(&Event::Apply(DeserializeGuard(Ok(job(json!({}))))));
        measure("released", async { Ok(()) }).await.unwrap();
        let mut served = Vec::new();
        for family in gather(&[Arc::new(jobs)]).unwrap() {
            let mut labels: Vec<_> = family.get_metric()[0].get_label().iter().map(|it| it.name()).collect();
            labels.sort_unstable();
            served.push([vec![family.name()], labels].concat().join(" "));
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/released/operator-metrics.txt");
        let released = std::fs::read_to_string(path).unwrap();
        assert!(released.contains("riffle_operator_"), "{path} lists nothing");
        for metric in released.lines().filter(|it| cfg!(target_os = "linux") || !it.starts_with("process_")) {
            assert!(served.iter().any(|it| it == metric), "`{metric}` is not in {served:#?}");
        }
    }

    #[test]
    fn the_autoscaler_s_latest_decision_takes_the_place_of_the_spec() {
        let mut job = job(json!({"job": {"parallelism": 3}}));
        let shown = |job: &FlinkJob| {
            let ([.., reason], parallelism) = latest_decision(job);
            format!("{reason} {parallelism}")
        };
        assert_eq!(shown(&job), "Spec 3");
        let decision = |reason, to| json!({"reason": reason, "from": 3, "to": to, "message": ""});
        let decisions = [decision("ScaleUp", 4), decision("ScalingLimited", 9)];
        let autoscaler = json!({"parallelism": 4, "specParallelism": 3, "decisions": decisions});
        job.status = serde_json::from_value(json!({ "autoscaler": autoscaler })).unwrap();
        assert_eq!(shown(&job), "ScalingLimited 9");
    }

    #[test]
    fn a_job_is_listed_only_while_it_exists_and_this_replica_leads() {
        let shown = || {
            ["riffle_operator_leader 1\n", r#"resourcename="clicks""#]
                .map(|it| scrape().unwrap().contains(it))
        };
        let ((jobs, mut writer), job) = (store(), || DeserializeGuard(Ok(job(json!({})))));
        let term = work_on(jobs);
        writer.apply_watcher_event(&Event::Apply(job()));
        assert_eq!(shown(), [true, true]);
        writer.apply_watcher_event(&Event::Delete(job()));
        assert_eq!(shown(), [true, false]);
        writer.apply_watcher_event(&Event::Apply(job()));
        drop(term);
        assert_eq!(shown(), [false, false]);
    }
}
