//! What the tests of the data plane share.

mod brake;
mod cluster;
mod live;
mod tasks;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use riffle_protocol::config::{Secret, Settings};
use riffle_protocol::ids::TaskManagerId;
use tokio::runtime::Runtime;

use crate::StreamEnv;
use crate::formats::Host;
use crate::graph::JobGraph;
use crate::network::Network;

pub use brake::Brake;
pub use cluster::{Cluster, TRANSPORTS, Transport, spill};
pub use live::{FUTURE, Live, Shared};
pub use tasks::Tasks;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_for<T>(what: &str, condition: impl FnMut() -> Option<T>) -> T {
    wait_beside(what, || 0, condition)
}

/// As [`wait_for`], for what comes after much work. A busy machine gets more time, as long as the `work` that is done rises.
#[track_caller]
pub fn wait_beside<T>(what: &str, work: impl Fn() -> u64, mut condition: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    let (mut done, mut since) = (work(), start);
    loop {
        if let Some(value) = condition() {
            return value;
        }
        if work() > done {
            (done, since) = (work(), Instant::now());
        }
        assert!(since.elapsed() < PATIENCE && start.elapsed() < 5 * PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

#[track_caller]
pub fn assert_mentions(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}

pub fn sorted<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    let mut lines: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    lines.sort();
    lines
}

/// The names in a folder, sorted.
pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    sorted(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()))
}

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}

pub fn listen(runtime: &Runtime, name: &str, token: &str) -> (Host, Network) {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let id = TaskManagerId { name: name.into(), incarnation: 1 };
    let host = Host { id: id.clone(), address: listener.local_addr().unwrap().to_string() };
    let _in_runtime = runtime.enter();
    (host, Network::listen(listener, id, crate::control::Transport::default(), Some(Secret::new(token))))
}

pub fn try_build(settings: &Settings, job: impl FnOnce(&StreamEnv)) -> crate::Result<JobGraph> {
    let env = StreamEnv::new(Arc::new(settings.clone()), "job".into());
    job(&env);
    env.into_graph()
}
