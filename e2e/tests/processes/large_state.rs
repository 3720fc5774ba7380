//! State that does not fit in memory: where it goes, how little of it a restore needs, and a disk that is full.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::process::Command;
use std::rc::Rc;

use riffle_protocol::api::JobStatus;
use serde_json::json;

use crate::harness::{Cluster, Job, LargeJob, Process, Proxy, S3Server, Store, eventually};
use crate::revisions::revise;
use crate::savepoints::snapshot;

const KEYS: u64 = 8000;
const STATE_BYTES: u64 = KEYS * LargeJob::VALUE_BYTES;
/// More than any block or index of a file, and less than a download asks for at once.
const LARGEST_LOOKUP: u64 = 100_000;

/// The shared file that a request reads, and which of its bytes.
fn shared_read(head: &str) -> Option<(&str, Range<u64>)> {
    let file = head.strip_prefix("GET ")?.split([' ', '?']).next()?.split_once("/shared/")?.1;
    let range = head.lines().find_map(|line| {
        let (first, last) = line.strip_prefix("range: bytes=")?.split_once('-')?;
        Some(first.parse().ok()?..last.parse::<u64>().ok()? + 1)
    });
    Some((file, range.unwrap_or(0..STATE_BYTES)))
}

fn is_download(head: &str) -> bool {
    shared_read(head).is_some_and(|(_, range)| range.end - range.start > LARGEST_LOOKUP)
}

/// How much of the shared files these requests read. Bytes that are read twice count once.
fn bytes_read<'a>(heads: impl IntoIterator<Item = &'a String>) -> u64 {
    let mut reads: Vec<_> = heads.into_iter().filter_map(|head| shared_read(head)).collect();
    reads.sort_by_key(|(_, range)| range.start);
    let mut reached = BTreeMap::<&str, u64>::new();
    let new_bytes = |(file, range): (_, Range<u64>)| {
        let reached = reached.entry(file).or_default();
        let start = range.start.max(*reached);
        *reached = range.end.max(start);
        *reached - start
    };
    reads.into_iter().map(new_bytes).sum()
}

/// A job on S3 that has visited each key once, and checkpointed that.
fn loaded(server: &Rc<S3Server>) -> Cluster {
    let mut cluster = Cluster::visits(KEYS, 1, "4mb");
    cluster.use_s3(server, server.address).start(1).until_committed(KEYS);
    cluster
}

/// Starts a TaskManager that reaches S3 through a proxy of its own.
fn start_behind(proxy: &Proxy, server: &Rc<S3Server>, cluster: &mut Cluster) {
    proxy.point_at(server.address);
    cluster.use_s3(server, proxy.address).start_task_manager();
}

/// Lets the job end on the TaskManagers that it has.
#[track_caller]
fn finish_in_place(cluster: &Cluster) -> JobStatus {
    cluster.open_gate(cluster.count);
    cluster.until_finished()
}

#[test]
fn a_restore_commits_output_while_the_download_of_its_state_is_held_up() {
    let (server, proxy) = (S3Server::started(), Proxy::start());
    let mut cluster = loaded(&server);
    cluster.task_managers[0].kill();
    proxy.hold_requests_if(Some(is_download));
    start_behind(&proxy, &server, &mut cluster);

    cluster.open_gate(KEYS + 20);
    cluster.until_committed(KEYS + 20);
    eventually("a download is held up", || proxy.requests().iter().any(|it| is_download(it)).then_some(()));
    let let_through = bytes_read(proxy.requests().iter().filter(|head| !is_download(head)));
    assert!(
        (20 * LargeJob::VALUE_BYTES..STATE_BYTES / 5).contains(&let_through),
        "it read {let_through} bytes"
    );

    proxy.hold_requests_if(None);
    assert_eq!(finish_in_place(&cluster).restarts, 1);
}

#[test]
fn each_subtask_of_a_rescaled_job_reads_only_its_own_part() {
    let (server, proxies) = (S3Server::started(), [(); 4].map(|()| Proxy::start()));
    // Each file is read in whole partitions. One checkpoint gives one file, if the write buffers hold all the state.
    let mut cluster = Cluster::visits(KEYS, 1, "2gb");
    cluster.use_s3(&server, server.address).set("execution.checkpointing.interval=1h").start(1);
    cluster.until("every key is visited", |status| status.records.written == KEYS);
    snapshot(&cluster, &json!({"id": "loaded"}));
    cluster.until_committed(KEYS);
    cluster.kill_all();
    cluster.set("execution.checkpointing.interval=1s").set("taskmanager.memory.managed.size=4mb");
    cluster.set("riffle.revision=2").set("parallelism.default=4").start_job_manager();
    proxies.iter().for_each(|proxy| start_behind(proxy, &server, &mut cluster));
    assert_eq!(finish_in_place(&cluster).restarts, 0);

    // Each has visited all its keys, which are about a quarter.
    for proxy in proxies {
        let heads = proxy.requests();
        let files: BTreeSet<_> = heads.iter().filter_map(|head| Some(shared_read(head)?.0)).collect();
        assert_eq!(files.len(), 1, "{files:?}");
        let percent = bytes_read(&heads) * 100 / STATE_BYTES;
        assert!((20..35).contains(&percent), "a subtask of four read {percent}% of the state");
    }
}

#[test]
fn a_full_local_disk_fails_the_task_by_name_and_loses_nothing() {
    const KEYS: u64 = 2000;
    let mut cluster = Cluster::visits(KEYS, 1, "256kb");
    // The disk is mounted only for this process, and others reach it through that one's root.
    let mut holder = Command::new("unshare");
    let script = r#"mount -t tmpfs -o size=64m tmpfs "$0"; echo mounted; exec sleep infinity"#;
    holder.args(["--map-root-user", "--mount", "sh", "-ec", script]).arg(cluster.path("local"));
    let holder = Process::spawn("disk", &mut holder);
    holder.await_log("mounted");
    let disk = holder.proc_folder().join("root").join(cluster.path("local").strip_prefix("/").unwrap());

    cluster.open_gate(KEYS / 2);
    cluster.set(&format!("io.tmp.dirs={}", disk.display()));
    cluster.set("restart-strategy.exponential-delay.max-backoff=200ms").start(1).until_committed(KEYS / 2);
    std::fs::write(disk.join("ballast"), vec![0; 64 << 20]).expect_err("the state takes none of the disk");
    cluster.open_gate(2 * KEYS - 1);
    let failure = eventually("the task fails", || cluster.status()?.regions[0].last_failure.clone());
    for words in ["`io.tmp.dirs`", disk.to_str().unwrap(), "No space left"] {
        assert!(failure.message.contains(words), "{}", failure.message);
    }

    std::fs::remove_file(disk.join("ballast")).unwrap();
    finish_in_place(&cluster);
    assert!(cluster.task_managers[0].is_running());
}

#[test]
fn state_that_outgrows_the_default_storage_is_told_what_to_set() {
    const KEYS: u64 = 1000;
    let mut cluster = Cluster::visits(KEYS, 1, "256kb");
    let journal = format!("riffle.journal.dir={}", cluster.path("volume").display());
    cluster.set("execution.checkpointing.dir=").set(&journal).set("riffle.checkpoint.inline-limit=1mb");
    cluster.open_gate(KEYS / 4);
    cluster.start(1).until_committed(KEYS / 4);
    assert_eq!(cluster.status().unwrap().restarts, 0);

    cluster.open_gate(KEYS);
    let failure =
        eventually("a checkpoint is declined", || cluster.status()?.regions[0].last_failure.clone());
    for words in ["set `execution.checkpointing.dir`", "`riffle.checkpoint.inline-limit`"] {
        assert!(failure.message.contains(words), "{}", failure.message);
    }
    cluster.open_gate(cluster.count);
    cluster.set("riffle.checkpoint.inline-limit=16mb").finish();
}

/// This is the chaos test's job, which would pass there also if it kept all in memory.
#[test]
fn every_kind_of_state_goes_to_the_local_disk_and_survives_rescaling_from_there() {
    let mut cluster = Cluster::new(Job::Large(LargeJob::EveryKind), 2);
    cluster.spill_every_kind().count = 2000;
    cluster.rate = Some(80);
    cluster.start(2);
    let has_spilled = |process: &Process| {
        let descriptors = std::fs::read_dir(process.proc_folder().join("fd")).unwrap().flatten();
        descriptors
            .filter_map(|it| it.path().read_link().ok())
            .any(|it| it.starts_with(cluster.path("local")))
    };
    eventually("each TaskManager has files of state", || {
        cluster.task_managers.iter().all(has_spilled).then_some(())
    });
    cluster.until_checkpointing();
    assert!(!cluster.files("storage/job/shared").is_empty());

    cluster.rate = Some(10);
    revise(&mut cluster, 2, 3);
    cluster.until_checkpointing();
    cluster.until_more_is_committed();
    cluster.rate = None;
    revise(&mut cluster, 3, 1);
    cluster.finish();
}
