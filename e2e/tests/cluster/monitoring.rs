//! A real Prometheus follows a job through a failover and a new JobManager, and every panel has data.

use riffle_e2e::{Namespace, OPERATOR_NAMESPACE, Prometheus, Sequence, TestJob, eventually, run};
use serde_json::{Value, json};

/// A dashboard as Grafana's sidecar would find it, with values for its variables.
struct Dashboard {
    json: Value,
    namespace: String,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Dashboard {
    fn all(jobs: &Namespace) -> Vec<Self> {
        let found =
            run(&["kubectl", "get", "configmaps", "--all-namespaces", "-l=grafana_dashboard=1", "-o=json"]);
        let found: Value = serde_json::from_str(&found).unwrap();
        let files = items(&found["items"]).flat_map(|map| map["data"].as_object().unwrap().values());
        let dashboards = files.map(|file| {
            let json: Value = serde_json::from_str(file.as_str().unwrap()).unwrap();
            let namespace = if json["uid"] == "riffle-operator" { OPERATOR_NAMESPACE } else { &jobs.name };
            Self { namespace: namespace.to_owned(), json }
        });
        dashboards.collect()
    }

    fn fill_in(&self, query: &Value) -> String {
        let query = query.as_str().unwrap().replace("$namespace", &self.namespace);
        query.replace("$job", "sequence").replace("$__rate_interval", "30s")
    }

    /// The history of a panel that has one series.
    fn series_of(&self, title: &str, prometheus: &Prometheus) -> (Value, Vec<f64>) {
        let panel = items(&self.json["panels"]).find(|panel| panel["title"] == title).unwrap();
        let mut series = prometheus.history(&self.fill_in(&panel["targets"][0]["expr"]));
        assert_eq!(series.len(), 1, "{title}: {series:?}");
        series.remove(0)
    }

    #[track_caller]
    fn assert_variables_offer_the_job(&self, prometheus: &Prometheus) {
        let variables: Vec<_> = items(&self.json["templating"]["list"]).collect();
        assert!(variables.iter().map(|it| &it["name"]).eq(["datasource", "namespace", "job"]));
        for (variable, expected) in variables[1..].iter().zip([&self.namespace, "sequence"]) {
            let query = self.fill_in(&variable["query"]);
            let (series, label) = query["label_values(".len()..query.len() - 1].rsplit_once(", ").unwrap();
            assert!(
                prometheus.history(series).iter().any(|(labels, _)| labels[label] == expected),
                "{query}"
            );
        }
    }

    /// The queries that give no number, or lack a label that their legend names.
    fn faulty_queries(&self, prometheus: &Prometheus) -> Vec<String> {
        let targets = items(&self.json["panels"]).flat_map(|panel| items(&panel["targets"]));
        let faulty = targets.filter(|target| {
            let legend = target["legendFormat"].as_str().unwrap();
            let named: Vec<_> =
                legend.split("{{").skip(1).filter_map(|rest| rest.split("}}").next()).collect();
            !prometheus.history(&self.fill_in(&target["expr"])).iter().any(|(labels, values)| {
                values.iter().any(|value| value.is_finite())
                    && named.iter().all(|name| labels[name].is_string())
            })
        });
        faulty.map(|target| self.fill_in(&target["expr"])).collect()
    }
}

#[test]
#[ignore = "needs a cluster: make test-cluster"]
fn prometheus_follows_a_failover_and_a_new_job_manager_and_every_panel_has_data() {
    let namespace = Namespace::shared("monitoring");
    let prometheus = Prometheus::start(&namespace).unwrap();
    let switches = TestJob::prepare(&namespace);
    let args = "sequence --count 60000 --rate 100 --output /data/sequence --keyed --windowed";
    let spec = json!({"job": {"args": args.split(' ').collect::<Vec<_>>()}});
    let mut sequence = Sequence::start_keyed(&namespace, 2, TestJob::spec(spec));
    let attempts = "count by (task_attempt_num) (flink_taskmanager_job_task_numRecordsIn)";
    let tasks = sequence.at_start.tasks().count() as f64;
    prometheus.wait(attempts, &[tasks]);
    prometheus.wait("flink_jobmanager_job_numRestarts", &[0.0]);
    prometheus.wait("sort(riffle_operator_leader)", &[0.0, 1.0]);

    let pod = sequence.at_start.pod_of(0);
    namespace.force_delete(&pod);
    sequence.expect_recovery(&pod, "PodDeleted");
    prometheus.wait("riffle_jobmanager_recovery_seconds_count", &[1.0; 3]);
    prometheus.wait(r#"count(flink_taskmanager_job_task_numRecordsIn{task_attempt_num="1"})"#, &[tasks]);
    prometheus.wait(r#"{task_attempt_num="0"}"#, &[]);

    namespace.kubectl(&["delete", "pod", &sequence.job.pods("jobmanager")[0], "--wait=false"]);
    prometheus.wait("riffle_jobmanager_epoch", &[2.0]);
    prometheus.wait(r#"riffle_jobmanager_reconciled_regions_total{outcome="adopted"}"#, &[1.0]);
    sequence.wait_for_commits();
    prometheus.wait("flink_jobmanager_job_numRestarts", &[1.0]);

    switches.switch("hang", 0, true);
    prometheus.wait("count(riffle_jobmanager_task_checkpoint_wait_seconds)", &[1.0]);
    switches.switch("hang", 0, false);

    let dashboards = Dashboard::all(&namespace);
    assert!(dashboards.iter().map(|it| &it.json["uid"]).eq(["riffle-job", "riffle-jobs", "riffle-operator"]));
    for dashboard in &dashboards {
        dashboard.assert_variables_offer_the_job(&prometheus);
        // A rate takes two scrapes.
        eventually("every query has data", || {
            let faulty = dashboard.faulty_queries(&prometheus);
            faulty.iter().for_each(|query| eprintln!("no data for {query}"));
            faulty.is_empty()
        });
    }
    for title in ["Restarts", "Restarts per region"] {
        let (_, mut counts) = dashboards[0].series_of(title, &prometheus);
        counts.dedup();
        assert_eq!(counts, [0.0, 1.0], "{title}");
    }
    let causes = "riffle_jobmanager_region_restarts_by_cause";
    prometheus.wait(causes, &[1.0]);
    prometheus.wait(&format!(r#"{causes}{{reason="HeartbeatTimeout", cause="PodDeleted"}}"#), &[1.0]);

    // The tests of the rules make their series up, so only this shows that the real ones have those names.
    for rule in &prometheus.rules {
        let words = rule["expr"].as_str().unwrap().split(|it: char| !it.is_alphanumeric() && it != '_');
        for metric in words.filter(|word| word.starts_with("riffle_") || word.starts_with("flink_")) {
            assert!(!prometheus.history(metric).is_empty(), "{} needs {metric}", rule["alert"]);
        }
    }

    let name = &namespace.name;
    let of_job = format!(r#"{{namespace="{name}"}} or riffle_operator_job_info{{resourcens="{name}"}}"#);
    prometheus.wait(&format!(r#"riffle_operator_job_info{{resourcens="{name}"}}"#), &[1.0]);
    namespace.kubectl(&["delete", "flinkjob", "sequence", "--wait=false"]);
    eventually("the deleted job's series go", || prometheus.values(&of_job).is_empty());
}
