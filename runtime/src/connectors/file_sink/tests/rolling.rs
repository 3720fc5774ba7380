//! Files that stay open across checkpoints.

use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::connectors::{FileSink, SequenceSource};
use crate::testing::{Input, TestJob};
use crate::tests::harness::{Cluster, Transport, names_in, sorted, wait_for, wait_until};
use crate::{Calendar, StreamEnv};

const MINUTE: Duration = Duration::from_secs(60);
const SALES: Input<Sale> = Input::new("sales");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    id: u64,
    tags: Vec<Option<String>>,
}

fn sales(ids: std::ops::Range<u64>) -> impl Iterator<Item = Sale> {
    ids.map(|id| Sale { id, tags: vec![(id % 2 == 0).then(|| "a".into()); id as usize % 3] })
}

fn contents(folder: &Path) -> Vec<String> {
    names_in(folder).iter().map(|name| std::fs::read_to_string(folder.join(name)).unwrap()).collect()
}

/// Takes checkpoints until the folder has so many files.
fn commit(job: &mut TestJob, folder: &Path, files: usize) {
    wait_until("files to be committed", || job.snapshot().is_ok() && names_in(folder).len() >= files);
}

#[test]
fn a_file_closes_by_its_age_or_its_silence_and_has_one_header() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let mut job = TestJob::start(|env| {
        let sink = FileSink::csv(&out).max_file_age(10 * MINUTE).max_file_inactivity(3 * MINUTE);
        let by_day = sink.bucket_by_calendar(Calendar::days("America/New_York")?, |_: &Sale| 0);
        env.input(SALES).map(|it| Sale { tags: Vec::new(), ..it }).sink_to(by_day).uid("files");
        Ok(())
    })
    .unwrap();
    let out = out.join("date=1969-12-31");
    for minute in 0..10 {
        job.set_processing_time(minute as i64 * 60_000).unwrap();
        job.send(SALES, sales(minute..minute + 1)).unwrap();
        job.snapshot().unwrap();
        // What follows a checkpoint is lost with its attempt.
        job.send(SALES, sales(77..78)).unwrap();
        job.restart().unwrap();
    }
    assert_eq!(names_in(&out), [""; 0]);
    job.set_processing_time(600_000).unwrap();
    commit(&mut job, &out, 1);
    job.send(SALES, sales(10..11)).unwrap();
    job.set_processing_time(780_000).unwrap();
    commit(&mut job, &out, 2);
    let file = |ids: std::ops::Range<u64>| {
        String::from_iter(["id,tags\n".into()].into_iter().chain(ids.map(|it| format!("{it},[]\n"))))
    };
    assert_eq!(contents(&out), [file(0..10), file(10..11)]);
    assert_eq!(job.count_entries("files").unwrap(), 0);
}

#[test]
fn a_file_closes_by_its_size_and_keeps_its_records_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let mut job = TestJob::start(|env| {
        env.input(SALES)
            .map(|it| format!("{:09}", it.id))
            .sink_to(FileSink::new(&out).max_file_bytes(1000).max_file_age(MINUTE));
        Ok(())
    })
    .unwrap();
    let mut next = 0;
    for count in [20, 20, 20, 20, 20, 20, 2000, 20, 30] {
        job.send(SALES, sales(next..next + count)).unwrap();
        job.snapshot().unwrap();
        next += count;
    }
    job.finish().unwrap();
    let files = contents(&out);
    assert_eq!(files.concat(), String::from_iter((0..next).map(|it| format!("{it:09}\n"))));
    assert!(
        files[..files.len() - 1].iter().all(|it| (500..=1500).contains(&it.len())),
        "{:?}",
        files.iter().map(String::len).collect::<Vec<_>>()
    );
}

#[cfg(feature = "parquet")]
#[test]
fn pieces_of_parquet_become_one_row_group_also_under_a_sink_that_has_changed() {
    use parquet::file::reader::{FileReader, SerializedFileReader};

    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let mut job = TestJob::start(|env| {
        env.input(SALES).sink_to(FileSink::parquet(&out).max_file_age(MINUTE)).uid("files");
        Ok(())
    })
    .unwrap();
    for part in 0..20 {
        job.send(SALES, sales(part * 100..part * 100 + 100)).unwrap();
    }
    let changed = |env: &crate::testing::TestEnv| -> crate::Result<()> {
        env.set_parallelism(3);
        env.input(SALES).map(|it| it.id).sink_to(FileSink::new(&out)).uid("files");
        Ok(())
    };
    let snapshot = job.snapshot().unwrap();
    drop(job);
    commit(&mut TestJob::restore(&snapshot, changed).unwrap(), &out, 1);
    let [name] = &names_in(&out)[..] else { panic!("{:?}", names_in(&out)) };
    assert_eq!(
        SerializedFileReader::new(std::fs::File::open(out.join(name)).unwrap()).unwrap().num_row_groups(),
        1
    );
    let read = crate::tests::harness::Shared::default();
    crate::launch::run_locally(Cluster::settings(), |env| {
        read.gather(&env.add_source(crate::connectors::FileSource::<Sale>::parquet(&out)));
    })
    .unwrap();
    assert_eq!(read.take(), Vec::from_iter(sales(0..2000)));
}

#[test]
fn a_stop_commits_what_is_open_even_if_its_barrier_comes_before_its_trigger() {
    use crate::control::TaskCommand;

    let job = |parallelism, rate| {
        move |env: &StreamEnv, cluster: &Cluster| {
            let numbers = env
                .set_parallelism(parallelism)
                .add_source(SequenceSource::new(0..5000).rate(NonZeroU64::new(rate)));
            numbers.uid("numbers").rebalance().sink_to(cluster.sink().max_file_age(60 * MINUTE)).uid("files");
        }
    };
    let mut cluster = Cluster::new(Transport::Moved);
    let tasks = cluster.start(job(2, 100));
    for _ in 0..3 {
        tasks.await_progress(5);
        tasks.complete(cluster.checkpoint(&tasks, false));
    }
    drop(tasks);
    assert_eq!(cluster.output(), [""; 0]);
    let tasks = cluster.start(job(3, 100));
    tasks.await_progress(5);
    let checkpoint = cluster.next_checkpoint() + 1;
    tasks.tell_sources(TaskCommand::Trigger { checkpoint, pause: true });
    wait_for("the barriers to leave", || {
        (0..3).all(|it| tasks.get(0, it).acknowledged() == [checkpoint]).then_some(())
    });
    cluster.stop(&tasks);
    assert!(cluster.output().len() as u64 >= tasks.read() + 15);
    assert_eq!(cluster.run(job(1, 0)), sorted(0..5000));
}
