use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use crate::connectors::SequenceSource;
use crate::connectors::custom::*;
use crate::control::{TaskCommand, TaskEvent};
use crate::tests::harness::{Cluster, Transport, assert_mentions, sorted, wait_for, wait_until};
use crate::{Result, RuntimeContext, StreamEnv};

mod shard_logs {
    use crate as riffle;
    include!("examples/shard_logs.rs");
}

mod batch_files {
    use crate as riffle;
    include!("examples/batch_files.rs");
}

fn append(cluster: &Cluster, log: u64, lines: std::ops::Range<u64>) {
    fs::create_dir_all(cluster.path("logs")).unwrap();
    let file = fs::File::options().create(true).append(true).open(cluster.path(&format!("logs/{log}")));
    file.unwrap().write_all(lines.map(|n| format!("{n}\n")).collect::<String>().as_bytes()).unwrap();
}

fn examples(parallelism: u32) -> impl Fn(&StreamEnv, &Cluster) {
    move |env, cluster| {
        let lines = env.set_parallelism(parallelism).add_source(shard_logs::ShardLogs(cluster.path("logs")));
        lines.sink_to(batch_files::BatchFiles(cluster.path("out")));
    }
}

#[test]
fn the_examples_copy_each_line_once_through_failovers_and_rescaling() {
    let mut cluster = Cluster::new(Transport::Moved);
    (0..3).for_each(|log| append(&cluster, log, 900_000..900_005));
    // The first attempt never starts, and the ends of the logs are not looked for again.
    cluster.try_submit(examples(2)).unwrap();
    let mut next = 0;
    for (round, parallelism) in [3, 1, 5, 2].into_iter().enumerate() {
        let first = next;
        // Each round brings a new log.
        for log in 0..4 + round as u64 {
            append(&cluster, log, next..next + 700);
            next += 700;
        }
        let tasks = cluster.start(examples(parallelism));
        wait_until("the lines", || tasks.written() == next - first);
        assert!(cluster.output() == sorted(0..first), "restoring commits, and nothing else does");
        let checkpoint = cluster.checkpoint(&tasks, false);
        if round % 2 == 0 {
            tasks.complete(checkpoint);
            wait_until("the commit", || cluster.output() == sorted(0..next));
        }
        append(&cluster, 20, next..next + 10);
        wait_until("the new log", || tasks.written() == next + 10 - first);
        drop(tasks);
        let tasks = cluster.deploy();
        wait_until("the replay", || tasks.written() == 10);
        cluster.checkpoint(&tasks, false);
        next += 10;
    }
    let tasks = cluster.start(examples(4));
    cluster.stop(&tasks);
    assert!(cluster.output() == sorted(0..next));
}

#[test]
fn a_full_sink_asks_for_one_checkpoint_at_a_time() {
    let mut cluster = Cluster::new(Transport::Moved);
    append(&cluster, 0, 0..0);
    let tasks = cluster.start(examples(1));
    let requests =
        || tasks.get(0, 0).events().iter().filter(|it| **it == TaskEvent::CheckpointWanted).count();
    for (round, expected) in [(0..100, 0), (0..30_000, 1), (0..30_000, 2)] {
        let target = tasks.written() + round.end;
        append(&cluster, 0, round);
        wait_until("the lines", || tasks.written() == target);
        cluster.checkpoint(&tasks, false);
        assert_eq!(requests(), expected);
    }
}

/// What a test and its connectors share.
#[derive(Clone, Default)]
struct Probe(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    waker: Option<Waker>,
    reads: u64,
    positions: Vec<(u64, u64)>,
    restored: BTreeMap<u64, u64>,
    completed: Vec<BTreeMap<u64, u64>>,
    recovered: Vec<Vec<(u32, u64)>>,
}

impl SplitSource for Probe {
    const NAME: &'static str = "Probe";
    type Setup = (String, u8);
    type Reader = Self;

    fn resolve(&self, _: Option<Self::Setup>) -> Result<Self::Setup> {
        Ok(("a".into(), 7))
    }

    fn open(
        &self,
        _: Self::Setup,
        all: BTreeMap<u64, u64>,
        runtime: &mut RuntimeContext<'_>,
    ) -> Result<Self> {
        let mut seen = self.0.lock();
        seen.restored.extend(all);
        seen.waker = Some(runtime.io().waker());
        Ok(self.clone())
    }
}

impl SourceReader for Probe {
    type Record = u64;
    type Position = u64;

    fn read(&mut self, _: &mut SourceOutput<u64>) -> Result<ReadStatus> {
        self.0.lock().reads += 1;
        Ok(ReadStatus::Wait(Duration::MAX))
    }

    fn positions(&self) -> Vec<(u64, u64)> {
        self.0.lock().positions.clone()
    }

    fn checkpoint_complete(&mut self, positions: &BTreeMap<u64, u64>) -> Result<()> {
        self.0.lock().completed.push(positions.clone());
        Ok(())
    }
}

#[test]
fn a_reader_hears_of_complete_positions_keeps_those_it_omits_and_rests_until_woken() {
    let (mut cluster, probe) = (Cluster::new(Transport::Moved), Probe::default());
    let tasks = cluster.start(|env, _| drop(env.add_source(probe.clone()).print()));
    wait_until("the first read", || probe.0.lock().reads == 1);
    let mut checkpoint_at = |positions: &[(u64, u64)]| {
        probe.0.lock().positions = positions.to_vec();
        cluster.checkpoint(&tasks, false)
    };
    checkpoint_at(&[(4, 1), (9, 1)]);
    let second = checkpoint_at(&[(4, 2)]);
    checkpoint_at(&[(4, 3)]);
    tasks.complete(second);
    wait_until("the notice", || !probe.0.lock().completed.is_empty());
    tasks.complete(second);
    checkpoint_at(&[]);
    assert_eq!(probe.0.lock().completed, [BTreeMap::from([(4, 2), (9, 1)])]);

    assert_eq!(probe.0.lock().reads, 1);
    wait_for("the waker", || probe.0.lock().waker.take()).wake();
    wait_until("the second read", || probe.0.lock().reads == 2);
    drop(tasks);

    let tasks = cluster.start(|env, _| drop(env.set_parallelism(2).add_source(probe.clone()).print()));
    tasks.await_running();
    assert_eq!(probe.0.lock().restored, BTreeMap::from([(4, 3), (9, 1)]));
    probe.0.lock().positions = vec![(4, 4)];
    tasks.tell_sources(TaskCommand::Trigger { checkpoint: cluster.next_checkpoint(), pause: false });
    assert_mentions(&tasks.await_failure().message, &["subtask 1", "split 4", "owns_split"]);
}

struct ProbeWriter(Probe, u32);

impl TwoPhaseSink for Probe {
    const NAME: &'static str = "Probe";
    type Writer = ProbeWriter;

    fn open(&self, runtime: &mut RuntimeContext<'_>) -> Result<ProbeWriter> {
        Ok(ProbeWriter(self.clone(), runtime.subtask()))
    }
}

impl SinkWriter for ProbeWriter {
    type Record = u64;
    type Pending = (u32, u64);

    fn write(&mut self, _: u64, _: &mut SinkContext) -> Result<()> {
        Ok(())
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<(u32, u64)>> {
        Ok(Some((self.1, checkpoint)))
    }

    fn commit(&mut self, _: (u32, u64)) -> Result<()> {
        Ok(())
    }

    fn recover(&mut self, pending: Vec<(u32, u64)>) -> Result<()> {
        self.0.0.lock().recovered.push(pending);
        Ok(())
    }
}

#[test]
fn the_pending_commits_of_a_subtask_go_together_and_in_order_to_one_successor() {
    let (mut cluster, probe) = (Cluster::new(Transport::Moved), Probe::default());
    let job = |parallelism| {
        let probe = probe.clone();
        move |env: &StreamEnv, _: &Cluster| {
            env.set_parallelism(parallelism).add_source(SequenceSource::new(0..1)).sink_to(probe);
        }
    };
    let tasks = cluster.start(job(3));
    let first = cluster.checkpoint(&tasks, false);
    cluster.checkpoint(&tasks, false);
    tasks.complete(first);
    cluster.checkpoint(&tasks, false);
    drop(tasks);
    assert_eq!(std::mem::take(&mut probe.0.lock().recovered), [[]; 3]);

    cluster.start(job(2)).await_running();
    probe.0.lock().recovered.sort();
    assert_eq!(probe.0.lock().recovered, [vec![(0, 2), (0, 3), (2, 2), (2, 3)], vec![(1, 2), (1, 3)]]);
}

#[test]
fn version_1_of_a_setup_is_still_read_and_written() {
    let graph = crate::tests::harness::try_build(&Default::default(), |env| {
        env.add_source(Probe::default()).uid("in").print();
    });
    let (graph, runtime) = (graph.unwrap(), crate::tests::harness::runtime());
    let resolve = |known: &'static [u8]| {
        graph.resolve_sources(&[("in".into(), known.into())].into(), graph.settings(), runtime.handle())
    };
    let stored = b"RFSU\x01\0\0\0\x92\xa1a\x07";
    assert_eq!(resolve(stored).unwrap()["in"], stored[..]);
    assert_mentions(
        &format!("{:#}", resolve(b"RFSU\x01\0\0\0\xc0").unwrap_err()),
        &["`Source: in`", "setup is no"],
    );
    assert_mentions(&format!("{:#}", resolve(b"RFTX\x01\0\0\0").unwrap_err()), &["another kind"]);
}
