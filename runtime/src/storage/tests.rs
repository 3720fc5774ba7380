use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use riffle_protocol::config::Settings;
use xxhash_rust::xxh3::xxh3_64;

use super::Storage;
use super::transfer::PART_BYTES;
use crate::tests::harness::{assert_mentions, names_in};

fn open(location: &str) -> Storage {
    Storage::open(location, &Settings::default()).unwrap()
}

fn refusal(location: &str) -> String {
    Storage::open(location, &Settings::default()).unwrap_err().to_string()
}

#[tokio::test]
async fn every_store_creates_reads_lists_and_deletes_alike() {
    let folder = tempfile::tempdir().unwrap();
    let local = open(folder.path().join("not yet/50% \u{fc}#?").to_str().unwrap());
    for root in [local, Storage::in_memory()] {
        let job = root.child("job");
        assert_eq!(job.list("epochs").await.unwrap(), [""; 0]);
        assert!(job.create("epochs/3", "first".into()).await.unwrap());
        assert!(!job.create("epochs/3", "second".into()).await.unwrap());
        assert_eq!(job.read("epochs/3").await.unwrap(), Some("first".into()));
        job.put("epochs/deep/4", "old".into()).await.unwrap();
        job.put("epochs/deep/4", "new".into()).await.unwrap();
        job.put("epochs-not", Bytes::new()).await.unwrap();
        assert_eq!(job.read_range("epochs/deep/4", 1..3).await.unwrap(), "ew");
        assert_eq!(job.read("epochs-not").await.unwrap(), Some(Bytes::new()));
        assert_eq!(job.list("epochs").await.unwrap(), ["epochs/3", "epochs/deep/4"]);
        assert_eq!(root.list("job/epochs/deep").await.unwrap(), ["job/epochs/deep/4"]);
        job.delete("epochs/3").await.unwrap();
        job.delete("epochs/3").await.unwrap();
        assert_eq!(job.read("epochs/3").await.unwrap(), None);
    }
    assert_eq!(names_in(&folder.path().join("not yet")), ["50% \u{fc}#?"]);
}

#[tokio::test]
async fn only_uploads_that_are_old_enough_are_removed() {
    let folder = tempfile::tempdir().unwrap();
    let storage = open(folder.path().to_str().unwrap());
    storage.put("logs/kept", "x".into()).await.unwrap();
    std::fs::write(folder.path().join("logs/fresh#1"), "x").unwrap();
    let old = std::fs::File::create(folder.path().join("logs/old#12")).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    storage.remove_uploads("", |upload| upload.age >= Duration::from_secs(3_600)).await.unwrap();
    storage.remove_uploads("missing", |_| true).await.unwrap();
    assert_eq!(names_in(&folder.path().join("logs")), ["fresh#1", "kept"]);
}

#[test]
fn every_folder_but_a_root_has_a_parent() {
    let parent =
        |folder: Storage| folder.parent().map(|(parent, name)| (parent.describe(""), name.to_owned()));
    assert_eq!(parent(open("/data/50% ü/")), Some(("/data".into(), "50% ü".into())));
    assert_eq!(parent(open("/data")), Some(("/".into(), "data".into())));
    assert_eq!(parent(Storage::in_memory().child("out")), Some(("memory:".into(), "out".into())));
    assert_eq!([parent(open("/")), parent(Storage::in_memory())], [None, None]);
}

#[test]
fn paths_and_file_urls_become_absolute_paths() {
    let here = std::env::current_dir().unwrap().canonicalize().unwrap();
    assert_eq!(open("./src/../out/").describe("a/b"), here.join("out/a/b").to_str().unwrap());
    assert_eq!(open("file:///data/a%20b#c").child("job").describe(""), "/data/a b#c/job");
    assert_eq!(open("file:/data").describe("x"), "/data/x");
    assert_eq!(open("/").describe("x"), "/x");
}

#[test]
fn a_bad_location_is_refused_with_advice_and_without_its_secret() {
    assert_mentions(&refusal("hdfs://host/data"), &["`hdfs`", "s3"]);
    assert_mentions(&refusal("file://data/out"), &["three slashes"]);
    assert_mentions(&refusal(""), &["empty"]);
    let message = refusal("s3://key:hun/ter2@bucket/data");
    assert!(message.contains("credentials") && !message.contains("ter2"), "{message}");
    if !cfg!(feature = "s3") {
        assert_mentions(&refusal("s3://bucket/data"), &["s3://bucket/data", "`s3` feature"]);
    }
}

#[tokio::test]
async fn a_file_of_several_parts_is_uploaded_copied_and_downloaded_between_any_stores() {
    let (folder, size) = (tempfile::tempdir().unwrap(), 2 * PART_BYTES + 5);
    let mut content = (0..=250).collect::<Vec<u8>>().repeat(size as usize / 251 + 1);
    content.truncate(size as usize);
    let (local, memory) = (open(folder.path().to_str().unwrap()), Storage::in_memory());
    let file = Arc::new(tempfile::tempfile().unwrap());
    file.write_all_at(&content, 0).unwrap();
    let read = move |range: std::ops::Range<u64>| {
        let mut part = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut part, range.start).map(|()| part.into())
    };

    local.upload("first", size, read.clone()).await.unwrap();
    local.copy_to("first", size, &local.child("linked"), "second").await.unwrap();
    local.copy_to("linked/second", size, &memory, "third").await.unwrap();
    memory.put("fourth", memory.read("third").await.unwrap().unwrap()).await.unwrap();
    assert_eq!(memory.checksum("fourth", size).await.unwrap(), xxh3_64(&content));
    assert_eq!(std::fs::metadata(folder.path().join("first")).unwrap().nlink(), 2);

    let (copy, mut fetched) = (Arc::new(tempfile::tempfile().unwrap()), vec![1; size as usize - 1]);
    memory.download("fourth", 3..size - 1, copy.clone()).await.unwrap();
    copy.read_exact_at(&mut fetched, 0).unwrap();
    assert!(fetched[..3] == [0; 3] && fetched[3..] == content[3..size as usize - 1]);

    let error = local.upload("longer", size + 1, read).await.unwrap_err().to_string();
    assert_mentions(&error, &["io.tmp.dirs", "longer"]);
    while !local.uploads("").await.unwrap().is_empty() {
        tokio::task::yield_now().await;
    }
    assert_eq!(names_in(folder.path()), ["first", "linked"]);
    assert_mentions(
        &local.copy_to("first", 9, &memory, "x").await.unwrap_err().to_string(),
        &["instead of 9"],
    );
}
