//! One test's namespace.

use std::path::PathBuf;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::{Cluster, EXAMPLES_IMAGE, Turn, create_namespace};
use crate::job::Job;
use crate::shell::{Listener, merge, repository, run, try_run};

/// A namespace with a shared volume. It is deleted when dropped, after a failure with a dump of what it held.
pub struct Namespace {
    /// Its name.
    pub name: String,
    /// The folder that its jobs see as `/data`.
    pub data: PathBuf,
    /// The cluster. Only a test that runs [`alone`](Self::alone) may harm it.
    pub cluster: &'static Cluster,
    created: Instant,
    _turn: Option<Turn>,
}

impl Namespace {
    /// For a test that may run beside others.
    pub fn shared(test: &str) -> Self {
        Self::create(test, Some(Turn::shared()), None)
    }

    /// For a test that harms the cluster.
    pub fn alone(test: &str) -> Self {
        Self::create(test, Some(Turn::alone()), None)
    }

    /// Another namespace for the same test.
    pub fn sibling(&self, name: &str) -> Self {
        Self::create(name, None, None)
    }

    /// Like [`Self::sibling`], with the same `/data`: it stands for another cluster on the same storage.
    pub fn twin(&self, name: &str) -> Self {
        Self::create(name, None, self.data.to_str())
    }

    fn create(test: &str, turn: Option<Turn>, folder: Option<&str>) -> Self {
        let cluster = Cluster::get();
        // The suffix lets a test run again on a cluster that was kept.
        let suffix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() % 0x100_0000;
        let name = format!("{test}-{suffix:x}");
        create_namespace(&name);
        let script = repository("e2e/shared-volume.sh");
        let data = run(&[script.as_str(), &name].into_iter().chain(folder).collect::<Vec<_>>()).into();
        Self { name, data, cluster, created: Instant::now(), _turn: turn }
    }

    /// Runs kubectl in this namespace, with this input.
    pub fn try_kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        try_run(&[&["kubectl", "-n", &self.name], args].concat(), input)
    }

    /// Runs kubectl in this namespace. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.try_kubectl(args, "").expect("kubectl failed")
    }

    /// `kubectl get`, parsed.
    #[track_caller]
    pub fn get(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.kubectl(&[&["get", "-o=json"], args].concat()))
            .expect("kubectl prints JSON")
    }

    /// Deletes a pod with no grace period, so that its regions have no time to move.
    #[track_caller]
    pub fn force_delete(&self, pod: &str) {
        self.kubectl(&["delete", "pod", pod, "--force", "--grace-period=0"]);
    }

    /// Runs a command on a node, as root. What pods wrote in [`Self::data`] is not the test's user's to change.
    #[track_caller]
    pub fn as_root(&self, command: &[&str]) {
        let args = [&["node", &self.cluster.safe_node], command].concat();
        self.cluster.provider(&args, "").expect("a command on the node failed");
    }

    /// Runs `kubectl port-forward` to a port of `target`, such as `service/NAME`.
    pub fn port_forward(&self, target: &str, port: u16) -> Listener {
        let mut command = std::process::Command::new("kubectl");
        command.args(["-n", &self.name, "port-forward", "--address=127.0.0.1", target, &format!(":{port}")]);
        Listener::start(&mut command, "Forwarding from 127.0.0.1:")
    }

    /// Watches a FlinkJob that exists.
    pub fn job(&self, name: &str) -> Job<'_> {
        Job::watch(self, name)
    }

    /// Applies a FlinkJob with exactly this spec.
    pub fn try_apply(&self, name: &str, spec: &Value) -> Result<String> {
        let metadata = json!({"name": name});
        let job = json!({"apiVersion": "riffle.dev/v1alpha1", "kind": "FlinkJob", "metadata": metadata, "spec": spec});
        self.try_kubectl(&["apply", "-f-"], &job.to_string())
    }

    /// Starts a job of the examples' image, with the shared volume and `spec` laid over that.
    #[track_caller]
    pub fn start(&self, name: &str, spec: Value) -> Job<'_> {
        let mount = json!({"name": "data", "mountPath": "/data"});
        let mut whole = json!({
            "image": EXAMPLES_IMAGE,
            "podTemplate": {"spec": {
                "containers": [{"name": "flink-main-container", "volumeMounts": [mount]}],
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "riffle-data"}}],
            }},
        });
        merge(&mut whole, spec);
        self.try_apply(name, &whole).expect("the FlinkJob was refused");
        Job::watch(self, name)
    }

    fn dump(&self) {
        let show = |args: &[&str]| {
            let text = self.try_kubectl(args, "").unwrap_or_else(|error| format!("{error:#}"));
            eprintln!("\n--- kubectl -n {} {}\n{text}", self.name, args.join(" "));
        };
        show(&["get", "flinkjobs", r#"-o=jsonpath={range .items[*]}{.metadata.name}: {.status}{"\n"}{end}"#]);
        show(&["get", "pods,pvc", "-o=wide"]);
        show(&["events"]);
        for pod in self.try_kubectl(&["get", "pods", "-o=name"], "").unwrap_or_default().lines() {
            show(&["logs", pod, "--tail=60", "--request-timeout=5s"]);
            if self.try_kubectl(&["logs", pod, "--tail=0", "--request-timeout=5s", "--previous"], "").is_ok()
            {
                show(&["logs", pod, "--tail=20", "--previous"]);
            }
        }
        let log = self.cluster.operator_log();
        eprintln!("\n--- the operator's log");
        log.lines()
            .filter(|line| line.contains(&self.name) || line.contains("::leader"))
            .for_each(|line| eprintln!("{line}"));
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        eprintln!("{} took {:.0?}", self.name, self.created.elapsed());
        if std::thread::panicking() {
            self.dump();
        }
        // The jobs first: a namespace takes some seconds to start deleting, and their pods would use the cores.
        let _ = self.try_kubectl(&["delete", "flinkjobs", "--all", "--wait=false"], "");
        let _ = self.try_kubectl(&["delete", "namespace", &self.name, "--wait=false"], "");
    }
}
