//! What people see of a job on the REST port: Flink's API, Flink's command line, and the web page.

mod flink_api;
mod flink_cli;
mod page;
mod page_in_trouble;
mod page_in_use;

use std::net::SocketAddr;

use riffle_e2e::Browser;
use serde_json::Value;

use crate::harness::{Cluster, Job, Process, eventually};

/// Sends a request with the token, once the JobManager listens.
#[track_caller]
fn call(cluster: &Cluster, request: &str, body: &str) -> (u16, Value) {
    let (code, text) = eventually(&format!("{request} is answered"), || cluster.request(request, true, body));
    (code, serde_json::from_str(&text).unwrap_or_else(|_| panic!("{request} gave {code} and `{text}`")))
}

#[track_caller]
fn get(cluster: &Cluster, path: &str) -> Value {
    let (code, reply) = call(cluster, &format!("GET {path}"), "");
    assert_eq!(code, 200, "{path}: {reply}");
    reply
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

/// The job's id, as Flink's clients learn it.
fn job_id(cluster: &Cluster) -> String {
    text(&get(cluster, "/jobs")["jobs"][0]["id"]).to_owned()
}

/// Markup that would show if it were taken as markup.
const HOSTILE: &str = r#"<img src=x onerror="document.title='hit'"></script><b>&amp;'${1}"#;

/// The faulty job as two vertices in one region, with watermarks, and with [`HOSTILE`] as an operator's name.
fn two_vertices(parallelism: u32) -> Cluster {
    let mut cluster = Cluster::new(Job::Faulty, parallelism);
    cluster.rate = Some(100);
    cluster.switch("rebalance", true);
    std::fs::write(cluster.path("name"), HOSTILE).unwrap();
    cluster
}

/// Fails subtask 0 with [`HOSTILE`] as the error, and waits until the job has recovered.
fn fail_once(cluster: &Cluster) {
    let before = cluster.until_checkpointing().restarts;
    std::fs::write(cluster.path("message"), HOSTILE).unwrap();
    cluster.switch("fail-once-0", true);
    cluster.until("a task fails", |status| status.restarts > before);
    cluster.until_checkpointing();
}

/// The job's, on the page.
const STATE: &str = "#heading .badge";

/// The cells of the page's table of tasks under one heading.
fn column(browser: &Browser, heading: &str) -> String {
    let headings = browser.until("#tasks th", |headings| !headings.is_empty());
    format!("#tasks td:nth-child({})", headings.iter().position(|it| it == heading).unwrap() + 1)
}

/// Where a local run says that it serves its page.
fn page_address(job: &Process) -> SocketAddr {
    eventually("the page is served", || {
        job.log().split_once("page is at http://")?.1.split_once('/')?.0.parse().ok()
    })
}
