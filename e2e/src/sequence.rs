//! The `sequence` example as the subject of a fault test.
//!
//! It runs so slowly that it cannot end before the fault, however slow the machine. The test ends it by raising
//! its rate, and then audits all that it wrote.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::job::{Job, Status};
use crate::namespace::Namespace;
use crate::output::{assert_same_lines, committed_files, committed_lines};
use crate::shell::{eventually, merge};

const COUNT: u64 = 60_000;
const SLOW_RATE: u64 = 100;
const FAST_RATE: u64 = 1_000_000;
const KEYS: u64 = 100;

/// A running `sequence` job.
pub struct Sequence<'a> {
    /// Its FlinkJob.
    pub job: Job<'a>,
    /// Its status when it first was stable.
    pub at_start: Status,
    keyed: bool,
}

impl<'a> Sequence<'a> {
    /// Starts it with one region for each subtask, and waits until it has committed.
    ///
    /// Unless `spec` says otherwise, heartbeats time out long after the test would: so a loss that is found
    /// was not found by the clock.
    pub fn start(namespace: &'a Namespace, parallelism: usize, spec: Value) -> Self {
        Self::launch(namespace, false, parallelism, spec)
    }

    /// Like [`Self::start`], with a `key_by` that makes it one region.
    pub fn start_keyed(namespace: &'a Namespace, parallelism: usize, spec: Value) -> Self {
        Self::launch(namespace, true, parallelism, spec)
    }

    fn launch(namespace: &'a Namespace, keyed: bool, parallelism: usize, spec: Value) -> Self {
        let mut whole = json!({
            "job": {"args": args(keyed, SLOW_RATE, &[]), "parallelism": parallelism},
            "flinkConfiguration": {"execution.checkpointing.interval": "1s", "heartbeat.timeout": "1h"},
        });
        merge(&mut whole, spec);
        let is_durable = whole["flinkConfiguration"]["riffle.exchange.durable"] == true;
        let regions = if !keyed {
            parallelism
        } else if is_durable {
            2 * parallelism
        } else {
            1
        };
        let mut job = namespace.start("sequence", whole);
        let at_start = job.wait_stable();
        assert_eq!(at_start.restart_counts(), vec![0; regions]);
        let sequence = Self { job, at_start, keyed };
        sequence.wait_for_commits();
        sequence
    }

    /// Waits until every subtask has committed another file.
    #[track_caller]
    pub fn wait_for_commits(&self) {
        let before = committed_files(&self.output());
        let Status(status) = self.job.history.last().expect("the job has a status");
        // The released runtime says nothing of scaling.
        let slots = status["scaling"]["slotsUsed"].as_u64().or(status["revision"]["parallelism"].as_u64());
        let parallelism = slots.expect("the job runs") as usize;
        eventually("every subtask commits", || {
            let new = committed_files(&self.output()).into_iter().filter(|file| !before.contains(file));
            new.filter_map(|file| subtask_of(&file)).collect::<BTreeSet<_>>().len() >= parallelism
        });
    }

    /// Waits until the job runs again after losing `pod` for `cause`, and checks that only the regions with a
    /// task there have restarted, once.
    #[track_caller]
    pub fn expect_recovery(&mut self, pod: &str, cause: &str) {
        self.expect_restart(pod, "HeartbeatTimeout", cause);
    }

    /// Like [`Self::expect_recovery`], for a pod that had the time to hand its regions over.
    #[track_caller]
    pub fn expect_move(&mut self, pod: &str, cause: &str) {
        self.expect_restart(pod, "PlannedMove", cause);
    }

    /// Checks that the job commits, and has the JobManager and the attempts that it started with.
    #[track_caller]
    pub fn expect_undisturbed(&mut self) {
        self.wait_for_commits();
        let status = self.job.wait("is ready", Status::is_ready);
        assert_eq!((status.restarts(), status.epoch()), (0, 1));
        assert!(status.tasks().eq(self.at_start.tasks()), "a task restarted or moved");
    }

    #[track_caller]
    fn expect_restart(&mut self, pod: &str, reason: &str, cause: &str) {
        let is_there = |task: &Value| task["taskManager"] == pod;
        let was_hit =
            |region: &Value| region["tasks"].as_array().is_some_and(|tasks| tasks.iter().any(is_there));
        let expected: Vec<i64> =
            self.at_start.regions().iter().map(|region| was_hit(region).into()).collect();
        self.job.wait(&format!("runs again after {cause}"), |status| {
            status.is_ready() && status.regions().iter().any(|region| region["lastFailure"]["cause"] == cause)
        });
        self.wait_for_commits();
        let status = self.job.wait("is ready", Status::is_ready);
        assert_eq!(status.restart_counts(), expected);
        for ((region, before), restarts) in status.regions().iter().zip(self.at_start.regions()).zip(expected)
        {
            if restarts == 0 {
                assert_eq!(region["tasks"], before["tasks"], "a region that was not hit changed");
                continue;
            }
            let failure = &region["lastFailure"];
            assert_eq!([&failure["reason"], &failure["cause"], &failure["pod"]], [reason, cause, pod]);
            assert_eq!(region["tasks"][0]["attempt"], 1);
        }
        self.job.wait_event("Failover", &format!("{reason} ({cause})"));
    }

    /// The job's arguments, with these added.
    pub fn args(&self, more: &[&str]) -> Value {
        args(self.keyed, SLOW_RATE, more)
    }

    /// Lets the job run to its end, and checks that it wrote each number once.
    #[track_caller]
    pub fn finish_and_audit(&mut self) {
        self.finish_with(&[]);
    }

    /// Like [`Self::finish_and_audit`], for a job whose state needs more arguments.
    #[track_caller]
    pub fn finish_with(&mut self, more: &[&str]) {
        assert!(committed_lines(&self.output()).len() < COUNT as usize, "the job ended before the test did");
        let job = json!({"args": args(self.keyed, FAST_RATE, more), "upgradeMode": "last-state"});
        // Tests of upgrades are about the preflight. Others are spared its pod.
        self.job.edit(json!({"job": job, "upgrade": {"preflight": false, "readinessTimeout": null}}));
        self.job.wait_finished();
        let lines = committed_lines(&self.output());
        let numbers = lines.iter().map(|line| line.split(',').next().unwrap_or_default().to_owned());
        assert_same_lines(numbers, (0..COUNT).map(|number| number.to_string()));
        if self.keyed {
            // The order in which a key's numbers arrive varies, but its counts are 1, 2, 3 and so on.
            let key_and_count = |line: &String| {
                let (number, count) = line.split_once(',')?;
                Some(format!("{},{count}", number.parse::<u64>().ok()? % KEYS))
            };
            let expected = (0..COUNT).map(|number| format!("{},{}", number % KEYS, number / KEYS + 1));
            assert_same_lines(lines.iter().filter_map(key_and_count), expected);
        }
    }

    /// The folder that it writes to.
    pub fn output(&self) -> PathBuf {
        self.job.namespace.data.join("sequence")
    }
}

fn args(keyed: bool, rate: u64, more: &[&str]) -> Value {
    let keyed = if keyed { "--keyed" } else { "" };
    let line = format!("sequence --count {COUNT} --rate {rate} --output /data/sequence {keyed}");
    line.split_whitespace().chain(more.iter().copied()).collect()
}

/// The file sink names its files `part-…-sSUBTASK-…`.
fn subtask_of(file: &Path) -> Option<u32> {
    file.file_name()?.to_str()?.split('-').find_map(|part| part.strip_prefix('s')?.parse().ok())
}
