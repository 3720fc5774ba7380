use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::executor::block_on;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::{RunId, TaskManagerId};
use riffle_protocol::state::{FailureReason, JobState, LossCause};

use super::*;
use crate::formats::{Host, Owners, SourceSetups, StateHandle};
use crate::graph::Plan;

#[derive(Default)]
struct Folder {
    files: RefCell<BTreeMap<String, Bytes>>,
    ignores_create_only: Cell<bool>,
    /// What happens during each of the next pauses.
    meanwhile: RefCell<Vec<Box<dyn FnOnce()>>>,
    pauses: Cell<u32>,
}

impl Store for Rc<Folder> {
    async fn create(&self, name: &str, content: Bytes) -> Result<bool, String> {
        if self.files.borrow().contains_key(name) && !self.ignores_create_only.get() {
            return Ok(false);
        }
        self.put(name, content).await.map(|()| true)
    }

    async fn put(&self, name: &str, content: Bytes) -> Result<(), String> {
        self.files.borrow_mut().insert(name.to_owned(), content);
        Ok(())
    }

    async fn read(&self, name: &str) -> Result<Option<Bytes>, String> {
        Ok(self.files.borrow().get(name).cloned())
    }

    async fn list(&self, folder: &str) -> Result<Vec<String>, String> {
        Ok(self.files.borrow().keys().filter(|name| name.starts_with(folder)).cloned().collect())
    }

    async fn delete(&self, name: &str) -> Result<(), String> {
        self.files.borrow_mut().remove(name);
        Ok(())
    }

    async fn pause(&self, _: Duration) {
        self.pauses.set(self.pauses.get() + 1);
        self.meanwhile.borrow_mut().pop().into_iter().for_each(|happen| happen());
    }

    fn should_retry(&self, _: &str, _: u32) -> bool {
        false
    }

    fn describe(&self, name: &str) -> String {
        format!("/job/{name}")
    }
}

fn claimant(name: &str, revision: u64) -> Claimant {
    Claimant { name: name.into(), nonce: 7, revision, silence: Duration::from_secs(10) }
}

/// A revision of a job with one vertex, whose subtasks are regions.
fn revision(
    previous: Option<&JobRecord>,
    parallelism: u32,
    keys: &[(&str, &str)],
) -> Result<JobRecord, JournalError> {
    revision_of(&Plan::of(&[parallelism], &[]), previous, keys)
}

fn revision_of(
    plan: &Plan,
    previous: Option<&JobRecord>,
    keys: &[(&str, &str)],
) -> Result<JobRecord, JournalError> {
    let mut settings = Settings::default();
    settings.revision = previous.map_or(1, |previous| previous.revision + 1);
    keys.iter().for_each(|(key, value)| _ = settings.set(key, value).unwrap());
    let setups = SourceSetups::from([("v0".to_owned(), Bytes::from("splits"))]);
    let inherited = previous.map(|previous| previous.state_to_continue(&settings)).transpose()?.flatten();
    let state =
        inherited.unwrap_or_else(|| SavedState { origin: settings.state_origin, ..SavedState::default() });
    let beginning = Beginning {
        run: RunId(0xabc),
        state,
        source_setups: setups,
        time: Duration::from_secs(1_800_000_000),
    };
    JobRecord::begin(previous, beginning, plan, &settings)
}

fn completed(region: u32, id: u64) -> Entry {
    let states = [StateHandle::Inline(format!("state {id}").into())].into();
    let checkpoint = CheckpointRecord {
        id,
        attempt: 0,
        time: Duration::from_secs(id),
        kind: CheckpointKind::Periodic,
        in_flight: Vec::new(),
        states,
    };
    Entry::Completed { region, checkpoint, retain: 1, transfers: Vec::new() }
}

fn take_over(folder: &Rc<Folder>, name: &str) -> Result<Journal<Rc<Folder>>, JournalError> {
    block_on(async {
        let epoch = claim(folder, &claimant(name, 1)).await?;
        let record = Journal::load(folder, epoch).await?.map_or_else(|| revision(None, 2, &[]), Ok)?;
        let mut journal = Journal::start(folder.clone(), epoch, record).await?;
        journal.tidy().await;
        Ok(journal)
    })
}

fn with_checkpoints(count: u64) -> (Rc<Folder>, Journal<Rc<Folder>>) {
    let folder = Rc::default();
    let mut journal = take_over(&folder, "a").unwrap();
    for id in 1..=count {
        block_on(journal.append(&[completed(0, id)])).unwrap();
        block_on(journal.tidy());
    }
    (folder, journal)
}

#[test]
fn a_long_run_stays_small_and_loads_whole() {
    let (folder, journal) = with_checkpoints(500);
    assert!(folder.files.borrow().len() <= 35, "{:?}", folder.files.borrow().keys());
    assert_eq!(take_over(&folder, "b").unwrap().record(), journal.record());
    assert_eq!(journal.record().completed_checkpoints, 500);
}

#[test]
fn a_superseded_leader_is_fenced_whether_it_appends_or_idles() {
    let (folder, mut old) = with_checkpoints(1);
    take_over(&folder, "b").unwrap();
    assert!(matches!(block_on(old.confirm()), Err(JournalError::Fenced(1))));
    assert!(matches!(block_on(old.append(&[completed(0, 2)])), Err(JournalError::Fenced(1))));
    assert_eq!(take_over(&folder, "c").unwrap().record().completed_checkpoints, 1);
}

#[test]
fn every_damaged_or_missing_file_is_an_error_that_names_it() {
    type Damage = fn(&Bytes) -> Option<Bytes>;
    let damages: [Damage; 4] = [
        |_| None,
        |_| Some(Bytes::new()),
        |content| Some(content.slice(..content.len() - 1)),
        |content| Some([&content[..9], &[content[9] ^ 1], &content[10..]].concat().into()),
    ];
    for name in with_checkpoints(3).0.files.take().into_keys() {
        for damage in damages {
            let (folder, journal) = with_checkpoints(3);
            let damaged = damage(&folder.files.borrow_mut().remove(&name).unwrap());
            let only_the_head_is_gone = damaged.is_none() && name.ends_with(".head");
            folder.files.borrow_mut().extend(damaged.map(|content| (name.clone(), content)));
            match take_over(&folder, "b") {
                Ok(loaded) => assert!(only_the_head_is_gone && loaded.record() == journal.record(), "{name}"),
                Err(error) => assert!(error.to_string().replace('*', "0").contains(&name), "{name}: {error}"),
            }
        }
    }
}

#[test]
fn a_lower_revision_never_claims() {
    let folder = Rc::<Folder>::default();
    block_on(claim(&folder, &claimant("new", 2))).unwrap();
    let error = block_on(claim(&folder, &claimant("old", 1))).unwrap_err();
    assert!(matches!(error, JournalError::Outdated { own: 1, claimed: 2, .. }), "{error}");
    assert_eq!(folder.files.borrow().len(), 1);
}

#[test]
fn a_superseded_pod_claims_only_once_its_successor_is_silent() {
    let (folder, _) = with_checkpoints(1);
    take_over(&folder, "a").unwrap();
    let mut successor = take_over(&folder, "b").unwrap();
    assert_eq!(folder.pauses.get(), 0, "neither a restarted container nor a new pod waits");
    let beat = move || futures::FutureExt::now_or_never(successor.confirm()).unwrap().unwrap();
    folder.meanwhile.borrow_mut().push(Box::new(beat));
    take_over(&folder, "a").unwrap();
    assert_eq!(folder.pauses.get(), 2);
}

#[test]
fn storage_without_create_only_is_refused() {
    let folder = Rc::<Folder>::default();
    folder.ignores_create_only.set(true);
    assert!(matches!(take_over(&folder, "a"), Err(JournalError::NoCreateOnly(_))));
}

/// The checkpoint and the owners of each snapshot that a subtask restores.
fn inherited(record: &JobRecord, subtask: u32) -> Vec<(u64, Vec<Owners>)> {
    let parts = record.restore(record.region(subtask), 0).parts;
    parts
        .into_iter()
        .map(|part| (part.checkpoint, part.share.map(|share| share.owners).unwrap_or_default()))
        .collect()
}

fn checkpointed(mut record: JobRecord, checkpoints: &[(u32, u64)]) -> JobRecord {
    checkpoints.iter().for_each(|(region, id)| record.apply(&completed(*region, *id)));
    record
}

#[test]
fn a_baseline_lasts_until_every_region_has_checkpointed() {
    let first = checkpointed(revision(None, 2, &[]).unwrap(), &[(0, 1), (1, 2)]);
    assert_eq!(inherited(&revision(Some(&first), 2, &[]).unwrap(), 1), [(2, vec![])]);

    let second = checkpointed(revision(Some(&first), 3, &[]).unwrap(), &[(0, 3), (1, 4)]);
    assert_eq!(inherited(&second, 2), [(1, vec![]), (2, vec![])]);
    assert_eq!(second.retained_checkpoints(), [1, 2, 3, 4].into());
    assert_eq!(checkpointed(second, &[(2, 5)]).retained_checkpoints(), [3, 4, 5].into());
}

#[test]
fn a_revision_that_half_checkpointed_passes_on_only_the_other_half_of_its_baseline() {
    let first = checkpointed(revision(None, 1, &[]).unwrap(), &[(0, 1)]);
    let second = checkpointed(revision(Some(&first), 2, &[]).unwrap(), &[(0, 2)]);
    let third = revision(Some(&second), 3, &[]).unwrap();
    let expected = [(2, vec![]), (1, vec![Owners { parallelism: 2, subtasks: vec![1] }])];
    assert_eq!(inherited(&third, 0), expected);
    assert_eq!(inherited(&revision(Some(&third), 4, &[]).unwrap(), 0), expected);
}

#[test]
fn state_is_dropped_only_when_the_user_allows_it() {
    let (first, Plan { mut shape, layout, .. }) = (revision(None, 1, &[]).unwrap(), Plan::of(&[1], &[]));
    Arc::make_mut(&mut shape).nodes[0].operator.uid = "other".into();
    let renamed = shape.plan(Arc::unwrap_or_clone(layout)).unwrap();
    assert!(revision_of(&renamed, Some(&first), &[]).is_ok(), "before a checkpoint there is nothing to lose");

    let first = checkpointed(first, &[(0, 1)]);
    assert!(revision_of(&renamed, Some(&first), &[]).unwrap_err().to_string().contains("uid `v0`"));
    let allowed =
        revision_of(&renamed, Some(&first), &[("execution.state-recovery.ignore-unclaimed-state", "true")]);
    let allowed = allowed.unwrap();
    assert_eq!(inherited(&allowed, 0), []);
    assert_eq!(
        inherited(&revision(Some(&allowed), 1, &[]).unwrap(), 0),
        [(1, vec![])],
        "a rollback finds it"
    );
    assert_eq!(checkpointed(allowed, &[(0, 2)]).retained_checkpoints(), [2].into());
}

#[test]
fn a_fresh_start_can_be_rolled_back_until_every_region_has_checkpointed() {
    let first = checkpointed(revision(None, 1, &[]).unwrap(), &[(0, 1)]);
    let fresh = revision(Some(&first), 2, &[("riffle.state-origin", "2")]).unwrap();
    assert_eq!(inherited(&fresh, 0), []);

    let half = checkpointed(fresh, &[(0, 5)]);
    assert_eq!(half.retained_checkpoints(), [1, 5].into());
    assert_eq!(inherited(&revision(Some(&half), 1, &[]).unwrap(), 0), [(1, vec![])]);
    let onwards = revision(Some(&half), 2, &[("riffle.state-origin", "2")]).unwrap();
    assert_eq!((inherited(&onwards, 0), onwards.retained_checkpoints()), (vec![(5, vec![])], [1, 5].into()));

    let stable = checkpointed(half, &[(1, 6)]);
    assert_eq!(inherited(&revision(Some(&stable), 2, &[]).unwrap(), 1), [(6, vec![])]);
}

#[test]
fn max_parallelism_is_fixed_once_there_is_state() {
    let first = checkpointed(revision(None, 1, &[("pipeline.max-parallelism", "4")]).unwrap(), &[(0, 1)]);
    assert_eq!(revision(Some(&first), 4, &[]).unwrap().max_parallelism, 4);
    assert!(revision(Some(&first), 5, &[]).unwrap_err().to_string().contains("max parallelism of 4"));
    assert!(revision(Some(&first), 1, &[("pipeline.max-parallelism", "8")]).is_err());
}

/// A journal with a baseline and an entry of every kind.
fn sample() -> (Rc<Folder>, JobRecord) {
    let first = checkpointed(revision(None, 1, &[]).unwrap(), &[(0, 1)]);
    let second = checkpointed(revision(Some(&first), 2, &[]).unwrap(), &[(0, 2)]);
    let id = TaskManagerId { name: "pod".into(), incarnation: 5 };
    let placement =
        Placement { hosts: vec![Host { id: id.clone(), address: "pod:6121".into() }], slots: vec![(0, 1)] };
    let (reason, time) = (FailureReason::HeartbeatTimeout, Duration::from_secs(9));
    let failure = FailureRecord {
        reason,
        cause: None,
        task_manager: Some(id),
        execution: None,
        time,
        message: "lost".into(),
    };
    let states = [StateHandle::File { name: "checkpoints/chk-3".into(), size: 4, checksum: 6 }].into();
    let entries = [
        Entry::ReservedIds { below: 101 },
        Entry::Deployed { region: 0, attempt: 0, placement: placement.clone() },
        Entry::Deployed { region: 1, attempt: 0, placement: placement.clone() },
        Entry::Deployed { region: 2, attempt: 0, placement },
        Entry::Completed {
            transfers: Vec::new(),
            region: 0,
            checkpoint: CheckpointRecord {
                id: 3,
                attempt: 0,
                time,
                kind: CheckpointKind::Final,
                states,
                in_flight: Vec::new(),
            },
            retain: 1,
        },
        Entry::Retired { region: 0, finished: true, moved: None },
        Entry::Requested(RequestRecord {
            id: "r".into(),
            savepoint: true,
            directory: Some("/d".into()),
            stop: true,
            latest: false,
            timeout: None,
            time,
            from_checkpoint: 3,
            answer: None,
        }),
        Entry::Answered {
            id: "r".into(),
            answer: Answer { time, outcome: Ok(Some("/d/savepoint".into())), uncommitted: false },
        },
        Entry::Failed {
            region: 1,
            failure: failure.clone(),
            history: RestartHistory { streak: 1, recent: vec![time] },
        },
        Entry::Amended { region: 1, failure: FailureRecord { cause: Some(LossCause::OomKilled), ..failure } },
        Entry::Ended(Ending {
            state: JobState::Failed,
            error: Some("gave up".into()),
            discarded: false,
            time: None,
        }),
    ];
    let folder = Rc::<Folder>::default();
    block_on(async {
        let epoch = claim(&folder, &claimant("pod", 3)).await.unwrap();
        let mut journal =
            Journal::start(folder.clone(), epoch, revision(Some(&second), 3, &[]).unwrap()).await.unwrap();
        journal.append(&entries).await.unwrap();
        (folder.clone(), journal.record().clone())
    })
}

#[test]
fn a_stored_journal_of_format_1_opens_whole() {
    let (written, mut expected) = sample();
    // The fixture is older than these fields.
    (expected.name, expected.scaling) = Default::default();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/journal-v1");
    let read = |name: String| (name.clone(), std::fs::read(fixture.join(name)).unwrap().into());
    let folder = Rc::new(Folder {
        files: RefCell::new(written.files.take().into_keys().map(read).collect()),
        ..Folder::default()
    });
    let epoch = block_on(claim(&folder, &claimant("next", 3))).unwrap();
    assert_eq!((epoch, block_on(Journal::load(&folder, epoch)).unwrap()), (2, Some(expected)));
}
