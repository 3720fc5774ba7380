//! Measures the operator with few and with many jobs, on the test cluster. `make bench` runs it.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use riffle_e2e::{Container, EXAMPLES_IMAGE, Namespace, eventually};
use serde_json::{Value, json};

const AT_REST: Duration = Duration::from_mins(1);

fn main() -> Result<()> {
    let namespace = Namespace::alone("growth");
    println!(
        "\nThe operator\n\n| FlinkJobs | Memory, MiB | Requests a minute at rest | Forced delete to the new pod's \
         start, ms | To RUNNING, ms | To RUNNING with a spare, ms |\n|---|---|---|---|---|---|"
    );
    for count in [4, 40] {
        apply(&namespace, count, "running")?;
        let rest = at_rest(&namespace, count, "STABLE");
        let [started, running] = lose_pods(&namespace, count, 1)?;
        let [_, with_spare] = lose_pods(&namespace, count, 2)?;
        println!("| {count} running | {rest} | {started} | {running} | {with_spare} |");
    }
    namespace.kubectl(&["delete", "flinkjobs", "--all", "--wait=false"]);
    eventually("the pods are gone", || namespace.kubectl(&["get", "pods", "-o=name"]).is_empty());
    for count in [100, 1000] {
        apply(&namespace, count, "suspended")?;
        println!("| {count} suspended | {} | | | |", at_rest(&namespace, count, "SUSPENDED"));
    }
    Ok(())
}

fn spec(state: &str, output: &str) -> Value {
    let args = ["sequence", "--count=1000000000", "--rate=1", &format!("--output={output}")];
    json!({"image": EXAMPLES_IMAGE, "job": {"args": args, "state": state}})
}

fn apply(namespace: &Namespace, count: usize, state: &str) -> Result<()> {
    let job = |index| {
        let (metadata, spec) = (json!({"name": format!("{state}-{index}")}), spec(state, "/tmp/out"));
        json!({"apiVersion": "riffle.dev/v1alpha1", "kind": "FlinkJob", "metadata": metadata, "spec": spec})
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": (0..count).map(job).collect::<Vec<_>>()});
    namespace.try_kubectl(&["apply", "--server-side", "-f-"], &list.to_string()).map(drop)
}

/// The leader's memory, and the requests of both replicas.
fn at_rest(namespace: &Namespace, count: usize, lifecycle: &str) -> String {
    let states = || namespace.kubectl(&["get", "flinkjobs", "-o=jsonpath={.items[*].status.lifecycleState}"]);
    eventually("all jobs have settled", || states().matches(lifecycle).count() == count);
    let (cluster, before) = (namespace.cluster, namespace.cluster.operator_requests().len());
    std::thread::sleep(AT_REST);
    let requests = cluster.operator_requests().len() - before;
    format!("{:.0} | {requests}", Container::of_operator(namespace, &cluster.leader()).resident_mib())
}

/// Three times: from the start of `kubectl delete` to the replacement's first log line, and to RUNNING.
fn lose_pods(namespace: &Namespace, others: usize, replicas: usize) -> Result<[String; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for run in 0..3 {
        // A new job each time, since the restart delay doubles with each failure.
        let name = format!("victim-{others}-{replicas}-{run}");
        let mut spec = spec("running", &format!("/data/{name}"));
        spec["taskManager"] = json!({"replicas": replicas});
        let mut job = namespace.start(&name, spec);
        job.wait_stable();
        let before = job.wait("has all its slots", |status| {
            status.is_ready() && status.0["taskManager"]["slotsAvailable"] == replicas
        });
        let start = Timestamp::now();
        namespace.force_delete(&before.pod_of(0));
        let after =
            job.wait("runs again", |status| status.is_ready() && status.restarts() > before.restarts());
        namespace.kubectl(&["wait", "--for=condition=Ready", "pod", &after.pod_of(0)]);
        let log = namespace.kubectl(&["logs", "--timestamps", &after.pod_of(0)]);
        let lines = [log.lines().next(), log.lines().rfind(|line| line.contains("to RUNNING"))];
        for (times, line) in times.iter_mut().zip(lines) {
            let time: Timestamp =
                line.and_then(|line| line.split(' ').next()).context("no such line")?.parse()?;
            times.push(time.duration_since(start).as_millis());
        }
        namespace.kubectl(&["delete", "flinkjob", &name, "--cascade=foreground"]);
    }
    Ok(times.map(|mut times| {
        times.sort_unstable();
        format!("{} ({}–{})", times[1], times[0], times[2])
    }))
}
