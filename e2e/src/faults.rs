//! Faults that hit one container, and that Kubernetes is not told of.

use crate::namespace::Namespace;
use crate::operator::OPERATOR_NAMESPACE;
use crate::shell::{eventually, run};

const DROP_EVERYTHING: &str = "table inet partition {
    chain arriving { type filter hook input priority 0; policy drop; }
    chain leaving { type filter hook output priority 0; policy drop; }
}
";

/// The main container that a pod runs now.
pub struct Container<'a> {
    namespace: &'a Namespace,
    pod: String,
    id: String,
    /// The node that it runs on.
    pub node: String,
}

impl<'a> Container<'a> {
    /// Finds it.
    pub fn of(namespace: &'a Namespace, pod: &str) -> Self {
        Self::find(namespace, &namespace.name, pod)
    }

    /// Finds that of one of the operator's pods.
    pub fn of_operator(namespace: &'a Namespace, pod: &str) -> Self {
        Self::find(namespace, OPERATOR_NAMESPACE, pod)
    }

    fn find(namespace: &'a Namespace, within: &str, pod: &str) -> Self {
        // A task can run before the kubelet has reported its container.
        let path = "-o=jsonpath={.spec.nodeName} {.status.containerStatuses[0].containerID}";
        let found = run(&[
            "kubectl",
            "-n",
            within,
            "wait",
            "--for=condition=Ready",
            "--timeout=2m",
            "pod",
            pod,
            path,
        ]);
        let (node, id) = found.split_once(" containerd://").expect("the pod runs under containerd");
        Self { namespace, pod: pod.to_owned(), id: id.to_owned(), node: node.to_owned() }
    }

    /// Sends its process a signal, such as `SIGKILL` or `SIGSTOP`.
    pub fn signal(&self, signal: &str) {
        self.on_node(&["ctr", "-n", "k8s.io", "task", "kill", "-s", signal, &self.id], "");
    }

    /// Drops every packet to and from its pod.
    pub fn partition(&self) {
        let pid = self.pid().expect("the container runs");
        self.on_node(&["nsenter", "-t", &pid, "-n", "nft", "-f", "-"], DROP_EVERYTHING);
    }

    /// Fills its memory limit, which must be under the 64 MiB of `/dev/shm`.
    ///
    /// The pages belong to no process, so the kernel picks the largest one, which is the job's. They are in a
    /// deleted file, so they are freed with the container.
    pub fn exhaust_memory(&self) {
        let fill = "exec 3>/dev/shm/fill; busybox rm /dev/shm/fill; exec busybox cat /dev/zero >&3";
        let outcome =
            self.namespace.try_kubectl(&["exec", &self.pod, "--", "/bin/busybox", "sh", "-c", fill], "");
        eprintln!("filling the memory of {} ended with {outcome:?}", self.pod);
    }

    /// All packets to and from its pod while `work` is done, as tcpdump saves them. It needs that on the node.
    pub fn capture(&self, work: impl FnOnce()) -> Vec<u8> {
        const START: &str = r#"nsenter -t "$0" -n tcpdump -i eth0 --immediate-mode -U -Z root -w "$1" >"$1.log" 2>&1 & echo $!"#;
        let (pid, file) = (self.pid().expect("the container runs"), self.namespace.data.join(&self.id));
        let says =
            |words| std::fs::read_to_string(file.with_extension("log")).is_ok_and(|it| it.contains(words));
        // It also ends with the pod's interface.
        let tcpdump = self.on_node(&["sh", "-c", START, &pid, &file.to_string_lossy()], "");
        eventually("tcpdump listens", || says("listening on"));
        work();
        self.on_node(&["kill", &tcpdump], "");
        eventually("tcpdump has ended", || says("packets captured"));
        std::fs::read(file).expect("tcpdump has saved nothing")
    }

    /// The resident memory of its process.
    pub fn resident_mib(&self) -> f64 {
        let status = format!("/proc/{}/status", self.pid().expect("the container runs"));
        let kib = self.on_node(&["awk", "/^VmRSS:/ { print $2 }", &status], "");
        kib.parse::<f64>().expect("a number") / 1024.0
    }

    /// Whether its process exists.
    pub fn is_alive(&self) -> bool {
        self.pid().is_some()
    }

    fn pid(&self) -> Option<String> {
        let tasks = self.on_node(&["ctr", "-n", "k8s.io", "task", "ls"], "");
        let task = tasks.lines().find(|task| task.starts_with(&self.id) && task.contains("RUNNING"))?;
        task.split_whitespace().nth(1).map(str::to_owned)
    }

    fn on_node(&self, command: &[&str], input: &str) -> String {
        let args = [&["node", &self.node], command].concat();
        self.namespace.cluster.provider(&args, input).expect("a command on the node failed")
    }
}
