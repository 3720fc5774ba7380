mod rolling;

use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use riffle_protocol::config::{Settings, Severity};
use riffle_protocol::ids::{AttemptId, RunId};

use super::FileSink;
use super::names::Author;
use super::staged::{StagedFile, commit_all};
use super::staging::Staging;
use crate::StreamEnv;
use crate::connectors::SequenceSource;
use crate::control::{Completion, TaskCommand};
use crate::storage::Storage;
use crate::tests::harness::{Cluster, Transport, assert_mentions, names_in, runtime, sorted, wait_until};

fn job(parallelism: u32, count: u64) -> impl Fn(&StreamEnv, &Cluster) {
    move |env, cluster| {
        let numbers = env.set_parallelism(parallelism).add_source(SequenceSource::new(0..count));
        numbers.sink_to(cluster.sink()).uid("files");
    }
}

fn staged_files(cluster: &Cluster) -> Vec<String> {
    names_in(&cluster.path(".out.staging"))
}

/// A job that was killed after its checkpoint was journalled, with each file's staged and final path.
fn killed_before_commit(parallelism: u32) -> (Cluster, Vec<(PathBuf, PathBuf)>) {
    let mut cluster = Cluster::new(Transport::Moved);
    let tasks = cluster.start(job(parallelism, 1_000));
    tasks.await_input_ended();
    cluster.checkpoint(&tasks, false);
    drop(tasks);
    // Readers see whatever is within the folder, under any name, and a glob above it sees a usual extension.
    assert_eq!(names_in(&cluster.path("out")), [""; 0]);
    let paths = |name: &String| {
        let committed = name.strip_prefix('.').and_then(|name| name.strip_suffix(".inprogress")).unwrap();
        (cluster.path(".out.staging").join(name), cluster.path("out").join(committed))
    };
    let files = staged_files(&cluster).iter().map(paths).collect();
    (cluster, files)
}

#[test]
fn a_restore_finishes_a_commit_wherever_it_was_cut_off_even_at_another_parallelism() {
    for parallelism in [3, 2, 5] {
        let (mut cluster, files) = killed_before_commit(3);
        // One was committed, one was copied but not yet unstaged as on S3, and one was not touched.
        fs::rename(&files[0].0, &files[0].1).unwrap();
        fs::copy(&files[1].0, &files[1].1).unwrap();
        // The recovery is cut off too: at once, and then just after its commits.
        drop(cluster.start(job(parallelism, 1_000)));
        cluster.deploy().await_running();
        assert_eq!(cluster.output(), sorted(0..1_000));
        assert_eq!(cluster.run(job(parallelism, 1_500)), sorted(0..1_500));
        assert_eq!(staged_files(&cluster), [""; 0]);
    }
}

#[test]
fn a_damaged_staged_file_fails_the_restore_with_its_name() {
    let (mut cluster, files) = killed_before_commit(1);
    let (staged, output) = (&files[0].0, format!("cannot commit {}", files[0].1.display()));
    let mut content = fs::read(staged).unwrap();
    let mut assert_fails = |cause| {
        assert_mentions(
            &cluster.deploy().await_failure().message,
            &[&output, staged.to_str().unwrap(), cause],
        );
        assert_eq!(cluster.output(), [""; 0]);
    };
    content[0] = b'9';
    fs::write(staged, &content).unwrap();
    assert_fails("corrupt");
    fs::write(staged, &content[..10]).unwrap();
    assert_fails("has 10 bytes");
    fs::remove_file(staged).unwrap();
    assert_fails("missing");
}

#[test]
fn a_file_that_a_consumer_moved_fails_the_restore_until_the_key_allows_it() {
    let (mut cluster, files) = killed_before_commit(2);
    fs::rename(&files[0].0, cluster.path("consumed")).unwrap();
    let message = cluster.start(job(1, 1_000)).await_failure().message;
    assert_mentions(
        &message,
        &[files[0].1.to_str().unwrap(), "`riffle.file-sink.on-missing-file` to `warn`"],
    );
    cluster.settings.on_missing_file = Severity::Warn;
    let output = cluster.run(job(1, 1_500));
    let consumed = fs::read_to_string(cluster.path("consumed")).unwrap();
    assert_eq!(sorted(output.iter().map(String::as_str).chain(consumed.lines())), sorted(0..1_500));
}

#[test]
fn a_commit_that_fails_names_its_output() {
    let (mut cluster, files) = killed_before_commit(1);
    fs::create_dir_all(files[0].1.join("in the way")).unwrap();
    // It lets pass only what is missing.
    cluster.settings.on_missing_file = Severity::Warn;
    let message = cluster.start(job(1, 1_000)).await_failure().message;
    assert_mentions(&message, &[&format!("cannot commit {}", files[0].1.display())]);
}

#[test]
fn files_wait_within_a_folder_that_has_no_room_beside_it_and_a_restore_finds_them_there() {
    let mut cluster = Cluster::new(Transport::Moved);
    fs::write(cluster.path(".out.staging"), "in the way").unwrap();
    let tasks = cluster.start(job(1, 10));
    tasks.await_input_ended();
    cluster.checkpoint(&tasks, false);
    drop(tasks);
    let staged = names_in(&cluster.path("out/.staging"));
    assert!(matches!(&staged[..], [name] if name.ends_with(".inprogress")), "{staged:?}");
    fs::remove_file(cluster.path(".out.staging")).unwrap();
    assert_eq!(cluster.run(job(1, 20)), sorted(0..20));

    let (bucket, author) = (Storage::in_memory(), Author::new(cluster.attempt, "files", 0));
    let choose = |folder: &Storage| runtime().block_on(Staging::choose(folder, author)).unwrap();
    assert_eq!([choose(&bucket), choose(&bucket.child("out"))], [Staging::Within, Staging::Beside]);
}

#[test]
fn a_file_that_cannot_be_staged_fails_the_task_and_is_never_acknowledged() {
    let mut cluster = Cluster::new(Transport::Moved);
    fs::create_dir(cluster.path("out")).unwrap();
    fs::write(cluster.path("out/.staging"), "in the way").unwrap();
    fs::write(cluster.path(".out.staging"), "in the way").unwrap();
    let tasks = cluster.start(job(1, 10));
    tasks.await_input_ended();
    tasks.tell(TaskCommand::Trigger { checkpoint: 1, pause: false });
    tasks.tell(TaskCommand::Trigger { checkpoint: 2, pause: false });
    assert_mentions(&tasks.await_failure().message, &["cannot write", "out/.staging/.part-"]);
    assert_eq!(tasks.get(0, 0).acknowledged(), [0; 0]);
}

#[test]
fn a_completion_commits_up_to_its_checkpoint_and_may_be_skipped_or_repeated() {
    let mut cluster = Cluster::new(Transport::Moved);
    let tasks = cluster.start(|env, cluster| {
        let source = SequenceSource::new(0..u64::MAX).rate(std::num::NonZeroU64::new(1_000));
        env.add_source(source).sink_to(cluster.sink());
    });
    tasks.await_progress(10);
    cluster.checkpoint(&tasks, false);
    tasks.await_progress(10);
    let second = cluster.checkpoint(&tasks, true);
    let read = tasks.read();
    cluster.checkpoint(&tasks, false);
    tasks.await_progress(10);
    cluster.checkpoint(&tasks, true);

    tasks.complete(second);
    wait_until("the commit", || cluster.output().len() as u64 >= read);
    tasks.tell(TaskCommand::Complete(Completion {
        checkpoint: second,
        last: true,
        sweep_older_layouts: false,
    }));
    wait_until("the end", || tasks.get(0, 0).states().len() == 3);
    assert_eq!(tasks.get(0, 0).failure(), None);
    assert_eq!(cluster.output(), sorted(0..read));
}

#[test]
fn without_checkpoints_lines_go_to_staged_files_instead_of_memory() {
    let mut cluster = Cluster::new(Transport::Moved);
    let line = |n| format!("{n}{}", "x".repeat(1 << 20));
    let tasks = cluster.start(|env, cluster| {
        drop(env.add_source(SequenceSource::new(0..33)).map(line).sink_to(cluster.sink()))
    });
    wait_until("four full files", || {
        staged_files(&cluster).iter().filter(|name| !name.contains('#')).count() == 4
    });
    assert_eq!(cluster.output(), [""; 0]);
    assert!(cluster.finish(&tasks) == sorted((0..33).map(line)));
}

#[test]
fn pending_files_are_committed_where_they_were_staged_when_the_folder_changes() {
    let (mut cluster, _) = killed_before_commit(2);
    let before = cluster.run(|env, cluster| {
        env.add_source(SequenceSource::new(0..1_200))
            .sink_to(FileSink::new(cluster.path("new")))
            .uid("files");
    });
    assert_eq!((before, cluster.lines_in("new")), (sorted(0..1_000), sorted(1_000..1_200)));
}

#[test]
fn a_subtask_sweeps_only_what_no_one_can_commit() {
    let mut cluster = Cluster::new(Transport::Moved);
    cluster.attempt.layout = 4;
    cluster.try_submit(job(1, 10)).unwrap();
    cluster.attempt.attempt = 2;
    let staging = cluster.path(".out.staging");
    fs::create_dir(&staging).unwrap();
    let plant = |run, revision, attempt, uid, subtask, suffix: &str| {
        let author = Author::new(AttemptId { run: RunId(run), layout: revision, attempt }, uid, subtask);
        let name = Staging::Beside.name(&author.file_name(0)) + suffix;
        fs::write(staging.join(&name), "stale\n").unwrap();
        name
    };
    plant(7, 5, 0, "files", 0, "");
    plant(7, 5, 1, "files", 0, "#1");
    let older_layout = [plant(7, 4, 9, "files", 3, ""), plant(7, 3, 0, "renamed", 0, "#2")];
    let not_ours = [
        plant(8, 1, 0, "files", 0, ""),
        plant(7, 6, 0, "files", 0, ""),
        plant(7, 5, 3, "files", 0, "#1"),
        plant(7, 5, 0, "files", 1, ""),
        plant(7, 5, 0, "other", 0, ""),
    ];

    let tasks = cluster.deploy();
    tasks.await_input_ended();
    assert_eq!(staged_files(&cluster), sorted(not_ours.iter().chain(&older_layout)));

    let checkpoint = cluster.checkpoint(&tasks, false);
    tasks.tell(TaskCommand::Complete(Completion { checkpoint, last: false, sweep_older_layouts: true }));
    wait_until("the older revisions' files to go", || staged_files(&cluster) == sorted(&not_ours));

    plant(7, 5, 1, "files", 0, "");
    assert_eq!(cluster.finish(&tasks), sorted(0..10));
    assert_eq!(staged_files(&cluster), sorted(&not_ours));
}

#[test]
fn committers_that_race_all_succeed() {
    let (runtime, folder) = (runtime(), tempfile::tempdir().unwrap());
    let local = Storage::open(folder.path().to_str().unwrap(), &Settings::default()).unwrap();
    for root in [local, Storage::in_memory()] {
        let (storage, staging) = (root.child("out"), Staging::Beside);
        runtime.block_on(async {
            let mut files = Vec::new();
            for name in sorted((0..100).map(|number| format!("part-{number}"))) {
                staging
                    .folder(&storage)
                    .put(&staging.name(&name), Bytes::from_static(b"line\n"))
                    .await
                    .unwrap();
                let checksum = xxhash_rust::xxh3::xxh3_64(b"line\n");
                files.push(StagedFile {
                    folder: storage.describe(""),
                    name,
                    bucket: String::new(),
                    staging,
                    size: 5,
                    checksum,
                });
            }
            let zombies = [(); 2].map(|()| tokio::spawn(commit_all(storage.clone(), files.clone())));
            for file in &files {
                file.recover(&storage, Severity::Fail).await.unwrap();
            }
            for zombie in zombies {
                zombie.await.unwrap().unwrap();
            }
            let committed = files.iter().map(|file| format!("out/{}", file.name));
            assert_eq!(root.list("").await.unwrap(), sorted(committed));
        });
    }
}

#[test]
fn file_names_and_stored_fields_are_as_documented() {
    let author = Author::new(AttemptId { run: RunId(0xabc), layout: 2, attempt: 1 }, "files", 3);
    assert_eq!(author.file_name(17), "part-0000000000000abc-5bfedc50-r2-s3-a1-000017");
    assert_eq!(Author::of_staged(&Staging::Beside.name(&author.file_name(17))), Some(author));
    let file: StagedFile =
        serde_json::from_str(r#"{"folder":"/out","name":"n","size":1,"checksum":2}"#).unwrap();
    assert_eq!(file.staging, Staging::WithinWithoutSuffix);
    let file = StagedFile { staging: Staging::Beside, ..file };
    assert_eq!(
        serde_json::to_string(&file).unwrap(),
        r#"{"folder":"/out","name":"n","staging":"beside","size":1,"checksum":2}"#
    );
    assert_eq!(
        serde_json::to_string(&StagedFile { bucket: "b/".into(), staging: Staging::Within, ..file }).unwrap(),
        r#"{"folder":"/out","name":"n","bucket":"b/","staging":"within","size":1,"checksum":2}"#
    );
}

#[test]
fn records_go_to_their_buckets_through_a_restore_however_many_there_are() {
    let job = |parallelism| {
        move |env: &StreamEnv, cluster: &Cluster| {
            let sink = cluster.sink().bucket_by(|n: &u64| format!("../{}", n % 2));
            let sink = sink.bucket_by(|n| format!("n={}", n % 520));
            env.set_parallelism(parallelism).add_source(SequenceSource::new(0..600)).sink_to(sink);
        }
    };
    let mut cluster = Cluster::new(Transport::Moved);
    let tasks = cluster.start(job(1));
    tasks.await_input_ended();
    cluster.checkpoint(&tasks, false);
    drop(tasks);
    cluster.start(job(3)).await_running();
    assert_eq!(names_in(&cluster.path("out")), ["%2E.%2F0", "%2E.%2F1"]);
    for n in 0..520 {
        let lines = cluster.lines_in(&format!("out/%2E.%2F{}/n={n}", n % 2));
        assert_eq!(lines, sorted((n..600).step_by(520)));
    }
}

#[test]
fn each_bucket_gets_one_file_and_beyond_the_memory_bound_a_few() {
    // The second is 1.5 times what may be open.
    for (count, width, most_files) in [(100_000, 1, 550), (9_600, 10_000, 3 * 550)] {
        let mut cluster = Cluster::new(Transport::Moved);
        let tasks = cluster.start(|env, cluster| {
            let lines = env
                .add_source(SequenceSource::new(0..count))
                .map(move |n| format!("{:03}{}", n % 550, " ".repeat(width)));
            lines.sink_to(cluster.sink().bucket_by(|line: &String| line[..3].to_owned()));
        });
        tasks.await_input_ended();
        cluster.stop(&tasks);
        let buckets = (0..550).map(|bucket| format!("out/{bucket:03}"));
        let files = buckets.clone().map(|bucket| names_in(&cluster.path(&bucket)).len()).sum::<usize>();
        assert!((550..=most_files).contains(&files) && (files > 550) == (width > 1), "{files} files");
        assert_eq!(buckets.map(|bucket| cluster.lines_in(&bucket).len() as u64).sum::<u64>(), count);
    }
}

#[test]
fn files_roll_at_their_size_and_each_has_the_header() {
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Row {
        n: u64,
    }
    let mut cluster = Cluster::new(Transport::Moved);
    let lines = cluster.run(|env, cluster| {
        let rows = env.add_source(SequenceSource::new(1_000..9_000)).map(|n| Row { n });
        rows.sink_to(FileSink::csv(cluster.path("out")).max_file_bytes(10_000));
    });
    assert!(lines == [sorted(1_000..9_000), sorted(["n"; 4])].concat());
    for name in &names_in(&cluster.path("out")) {
        let size = fs::metadata(cluster.path("out").join(name)).unwrap().len();
        assert!(name.ends_with(".csv") && size < 11_100, "{name} has {size} bytes");
    }
}
