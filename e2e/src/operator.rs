//! Installs, stops and watches the operator.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Undo};
use crate::faults::Container;
use crate::namespace::Namespace;
use crate::shell::{eventually, merge, repository, run, try_run};

/// The namespace of the operator's pods and of its Lease.
pub const OPERATOR_NAMESPACE: &str = "riffle-system";
/// The name of its Helm release, Deployment and Lease.
const NAME: &str = "riffle-operator";
const CHART: &str = "charts/riffle-operator";
const PODS: &str = "-l=app.kubernetes.io/name=riffle-operator";
const REPLICAS: usize = 2;

/// A request of the operator, from the API server's audit log.
#[derive(Debug)]
pub struct Request {
    /// Such as `watch` or `patch`.
    pub verb: String,
    /// The path and the query.
    pub uri: String,
    /// The pod that sent it.
    pub pod: String,
    /// The HTTP status of the answer.
    pub code: i64,
}

impl Request {
    /// Whether it asks for a change.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch")
    }
}

fn kubectl(args: &[&str]) -> Result<String> {
    try_run(&[&["kubectl", "-n", OPERATOR_NAMESPACE], args].concat(), "")
}

impl Cluster {
    /// Installs or upgrades the chart from its package, and waits until only the new pods are left.
    pub(crate) fn install_operator(&self, values: Value) -> Result<String> {
        let image = json!({"tag": "dev"});
        let mut whole = json!({"image": image, "sqlImage": image});
        merge(&mut whole, values);
        self.install_chart(&repository(CHART), whole)
    }

    fn install_chart(&self, chart: &str, values: Value) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let destination = format!("--destination={}", folder.path().display());
        try_run(&["helm", "package", chart, &destination], "")?;
        let package = folder.path().read_dir()?.next().context("helm made no package")??.path();
        let package = package.to_string_lossy();

        let mut whole = json!({"operatorPod": {"nodeSelector": self.on_safe_node()}});
        merge(&mut whole, values);
        let helm =
            ["helm", "upgrade", "--install", NAME, &package, "-n", OPERATOR_NAMESPACE, "-f-", "--wait"];
        let notes = try_run(&helm, &whole.to_string())?;
        eventually("only the new operator runs", || self.operator_pods().len() == REPLICAS);
        Ok(notes)
    }

    /// Runs `helm upgrade` with these values.
    pub fn upgrade_operator(&'static self, values: Value) -> Undo {
        let undo = Undo::new(|| self.install_operator(json!({})));
        self.install_operator(values).expect("helm failed");
        undo
    }

    /// Puts the operator on this node, and waits until its leader watches the namespace's job.
    pub fn move_operator(&'static self, node: &str, namespace: &Namespace) -> Undo {
        let on_node = json!({"kubernetes.io/hostname": node});
        let undo = self.upgrade_operator(json!({"operatorPod": {"nodeSelector": on_node}}));
        // A leader reads a job's Secret in its first reconcile, which waits for the list of pods.
        let secrets = format!("/namespaces/{}/secrets/", namespace.name);
        eventually("the leader has reconciled the job", || {
            let leader = self.leader();
            self.operator_requests().iter().any(|it| it.pod == leader && it.uri.contains(&secrets))
        });
        undo
    }

    /// Replaces the operator, its chart and its CRDs by those of the release in this checkout. Dropping the result upgrades
    /// them, as `docs/operations.md` says.
    pub fn go_back_to_release(&'static self, checkout: &str) -> Undo {
        let crds = repository(&format!("{CHART}/crds"));
        run(&["helm", "uninstall", NAME, "-n", OPERATOR_NAMESPACE, "--wait"]);
        run(&["kubectl", "delete", "-f", &crds]);
        let values = json!({"image": {"tag": "released"}});
        self.install_chart(&format!("{checkout}/{CHART}"), values).expect("helm failed");
        Undo::new(move || {
            try_run(&["kubectl", "apply", "--server-side", "--force-conflicts", "-f", &crds], "")?;
            self.install_operator(json!({}))
        })
    }

    /// Runs `helm uninstall`.
    pub fn uninstall_operator(&'static self) -> Undo {
        let undo = Undo::new(|| self.install_operator(json!({})));
        run(&["helm", "uninstall", NAME, "-n", OPERATOR_NAMESPACE, "--wait"]);
        eventually("the operator is gone", || self.operator_pods().is_empty());
        undo
    }

    /// Scales the operator to nothing.
    pub fn stop_operator(&self) -> Undo {
        kubectl(&["scale", "deployment", NAME, "--replicas=0"]).expect("cannot stop the operator");
        eventually("the operator is gone", || self.operator_pods().is_empty());
        Undo::new(|| {
            kubectl(&["scale", "deployment", NAME, &format!("--replicas={REPLICAS}")])?;
            kubectl(&["rollout", "status", "deployment", NAME, "--timeout=2m"])
        })
    }

    /// Ends the leader with no chance to finish a step or to resign, and waits for the next.
    pub fn kill_leader(&self, namespace: &Namespace) {
        let leader = self.leader();
        Container::of_operator(namespace, &leader).signal("SIGKILL");
        // A container that is killed again and again would be started later and later.
        kubectl(&["delete", "pod", &leader]).expect("cannot delete the operator's pod");
        self.leader();
    }

    /// The names of the operator's pods.
    pub fn operator_pods(&self) -> Vec<String> {
        let names = kubectl(&["get", "pods", PODS, "-o=jsonpath={.items[*].metadata.name}"]);
        names.expect("cannot list the operator's pods").split_whitespace().map(str::to_owned).collect()
    }

    /// Waits until one of the operator's pods holds the Lease, and names it.
    pub fn leader(&self) -> String {
        let mut holder = String::new();
        eventually("the operator has a leader", || {
            holder =
                kubectl(&["get", "lease", NAME, "-o=jsonpath={.spec.holderIdentity}"]).unwrap_or_default();
            self.operator_pods().contains(&holder)
        });
        holder
    }

    /// The logs of the operator's pods.
    pub fn operator_log(&self) -> String {
        kubectl(&["logs", PODS, "--tail=-1"]).unwrap_or_else(|error| format!("{error:#}"))
    }

    /// All that the operator has asked of the API server, oldest first.
    pub fn operator_requests(&self) -> Vec<Request> {
        let log = self.provider(&["audit-log"], "").expect("cannot read the audit log");
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        // The last line may be half written.
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries
            .map(|entry| Request {
                verb: text(&entry["verb"]),
                uri: text(&entry["requestURI"]),
                pod: text(&entry["user"]["extra"]["authentication.kubernetes.io/pod-name"][0]),
                code: entry["responseStatus"]["code"].as_i64().unwrap_or(0),
            })
            .collect()
    }
}
