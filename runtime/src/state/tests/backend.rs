//! The keyed backend by itself, where a test decides what happens between the pieces of a snapshot.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::{AttemptId, RunId, TaskId};
use tokio::runtime::Runtime;

use super::*;
use crate::{Error, Record, Result};

struct Task {
    runtime: Runtime,
    failure: Mutex<Option<Error>>,
}

impl Host for Task {
    fn wait(&self, _: &str, work: BoxFuture<'_, Result<()>>) -> Result<()> {
        self.runtime.block_on(work)
    }

    fn now(&self) -> i64 {
        0
    }

    fn fail(&self, error: Error) {
        *self.failure.lock() = Some(error);
    }
}

struct Operator<K = u64> {
    backend: KeyedBackend<K>,
    restored: RestoredState,
    task: Arc<Task>,
}

impl<K: Record + Eq> Operator<K> {
    fn open(memory: &str, snapshots: &[Snapshot]) -> Self {
        let mut settings = Settings::default();
        settings.set("taskmanager.memory.managed.size", memory).unwrap();
        let task = Arc::new(Task { runtime: crate::tests::harness::runtime(), failure: None.into() });
        let attempt = AttemptId { run: RunId(1), layout: 1, attempt: 0 };
        let folder = SharedFolder::new(None, attempt, TaskId { vertex: 0, subtask: 0 }, 0);
        let services = StateServices::new(&settings, task.runtime.handle().clone());
        let (host, mut restored) =
            (StateHost { services, folder, task: task.clone() }, restore(snapshots, ONLY));
        Self { backend: KeyedBackend::open(&host, &settings, &mut restored).unwrap(), restored, task }
    }

    fn values<V: Storable>(&mut self, name: &str) -> Rc<RefCell<Values<V>>> {
        self.backend.values::<V, Migratable<V>>(name, None, &mut self.restored).unwrap()
    }

    fn begin_batch(&mut self, keys: &[K]) -> Vec<KeyId> {
        let (hashes, mut ids): (Vec<_>, _) =
            (keys.iter().map(|key| ShortHash::of(hash(key))).collect(), Vec::new());
        self.backend.keys.find_all(&hashes, keys.iter().map(Cow::Borrowed), &mut ids);
        self.backend.begin_batch(&ids).unwrap();
        ids
    }

    fn begin_snapshot(&mut self) -> SnapshotWriter {
        let mut out = SnapshotWriter::new(128);
        self.backend.begin_snapshot(&mut out).unwrap();
        out.end_operator("op", false);
        out
    }

    fn end_snapshot(&mut self, mut out: SnapshotWriter) -> Result<Snapshot> {
        while out.next_piece_of().is_some() {
            self.backend.snapshot_piece(&mut out)?;
            std::thread::yield_now();
        }
        self.task.runtime.block_on(out.await_runs())?;
        Snapshot::parse(out.finish()?)
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let out = self.begin_snapshot();
        self.end_snapshot(out)
    }
}

#[test]
fn a_key_takes_memory_only_while_some_state_has_a_value_for_it() {
    let mut operator = Operator::open("1gb", &[]);
    let states = ["first", "second"].map(|name| operator.values::<u64>(name));
    let (mut model, mut random) = ([BTreeMap::new(), BTreeMap::new()], fastrand::Rng::with_seed(1));
    for batch in 0..500_u64 {
        // The keys in use drift, and those that fall behind are cleared.
        let mut changes: Vec<_> = (0..20)
            .map(|_| (batch + random.u64(..10), random.usize(..2), random.bool().then(|| random.u64(..))))
            .collect();
        changes.extend([(batch, 0, None), (batch, 1, None)]);
        let ids = operator.begin_batch(&Vec::from_iter(changes.iter().map(|it| it.0)));
        for ((key, state, value), id) in changes.into_iter().zip(ids) {
            let before = states[state].borrow_mut().modify(id, |it| std::mem::replace(it, value));
            assert_eq!(before, model[state].insert(key, value).flatten());
        }
        operator.backend.end_batch().unwrap();
        if batch % 10 == 0 {
            operator.snapshot().unwrap();
        }
    }
    // One that a snapshot holds stays until the next has its tombstone.
    assert!(operator.backend.keys.id_count() <= 22, "{}", operator.backend.keys.id_count());
}

/// Gives each key a text of `length` bytes, in one batch.
fn write_texts(operator: &mut Operator, texts: &RefCell<Values<String>>, keys: Range<u64>, length: usize) {
    for id in operator.begin_batch(&Vec::from_iter(keys)) {
        texts.borrow_mut().modify(id, |text| *text = Some("x".repeat(length)));
    }
    operator.backend.end_batch().unwrap();
}

#[test]
fn large_values_push_out_as_many_small_ones_as_it_takes() {
    let mut operator = Operator::open("4mb", &[]);
    let texts = operator.values("texts");
    (0..30).for_each(|batch| write_texts(&mut operator, &texts, batch * 1000..(batch + 1) * 1000, 1));
    let before = operator.backend.keys.len();
    write_texts(&mut operator, &texts, 30_000..30_020, 100_000);
    let after = operator.backend.keys.len();
    assert!(before > 20_000 && after < 12_000, "{before} keys were cached, and then {after}");
}

#[test]
fn batches_are_short_only_while_their_keys_must_be_read() {
    let mut operator = Operator::open("4mb", &[]);
    let texts = operator.values("texts");
    write_texts(&mut operator, &texts, 0..100, 10_000);
    assert_eq!(operator.backend.most_records(), usize::MAX);
    write_texts(&mut operator, &texts, 100..1000, 10_000);
    write_texts(&mut operator, &texts, 1000..1100, 1);
    assert_eq!(operator.backend.most_records(), 512);
    write_texts(&mut operator, &texts, 1010..1110, 1);
    assert_eq!(operator.backend.most_records(), 5120);
    write_texts(&mut operator, &texts, 1010..1110, 1);
    assert_eq!(operator.backend.most_records(), usize::MAX);
}

const KEYS: u64 = 3_000;

/// A value for many keys, and timers for a few.
struct Mixed {
    operator: Operator,
    values: Rc<RefCell<Values<Option<Option<u64>>>>>,
    times: Trees<i64, ()>,
}

type Model = (BTreeMap<u64, Option<Option<u64>>>, std::collections::BTreeSet<(i64, u64)>);

impl Mixed {
    fn open(memory: &str, snapshots: &[Snapshot]) -> Self {
        let mut operator = Operator::open(memory, snapshots);
        let state =
            operator.backend.declare::<i64>("times", Layout::Timers, None, &mut operator.restored).unwrap();
        let times = operator.backend.trees::<i64, (), ()>(&state, None).unwrap();
        Self { values: operator.values("values"), times, operator }
    }

    fn change(&mut self, model: &mut Model, random: &mut fastrand::Rng, now: i64) {
        let keys: Vec<_> =
            (0..200).map(|_| if random.bool() { random.u64(..3) } else { random.u64(..KEYS) }).collect();
        for (key, id) in keys.iter().zip(self.operator.begin_batch(&keys)) {
            let new =
                random.choice([None, Some(None), Some(Some(None)), Some(Some(Some(now as u64)))]).unwrap();
            let before = match new {
                Some(new) => model.0.insert(*key, new),
                None => model.0.remove(key),
            };
            let old = self.values.borrow_mut().modify(id, |it| std::mem::replace(it, new));
            assert_eq!(old, before);
            let time = now + random.i64(1..2_000);
            if model.1.insert((time, *key)) {
                self.times.at(
                    &CachedKey::new(id, key),
                    |it| *it <= time,
                    |leaf| {
                        leaf.insert(leaf.partition_point(|it| it.0 < time), time, ());
                    },
                );
                self.times.roots().set_alarm(id, time);
            }
        }
        self.operator.backend.end_batch().unwrap();
        let due: Vec<_> = model.1.extract_if(..(now + 1, 0), |_| true).collect();
        assert_eq!(self.fire(now), due);
    }

    fn fire(&mut self, until: i64) -> Vec<(i64, u64)> {
        let (backend, mut fired) = (&mut self.operator.backend, Vec::new());
        while let Some((alarm, id)) = backend.next_alarm(&self.times, until).unwrap() {
            let key = CachedKey::new(id, backend.keys.key(id).unwrap());
            fired.push((self.times.at(&key, from_first, |leaf| leaf.edit().remove(0).0), *key.key));
            assert_eq!(fired.last().unwrap().0, alarm);
            let next = self.times.at(&key, from_first, |leaf| leaf.first().map(|it| it.0));
            next.into_iter().for_each(|next| self.times.roots().set_alarm(id, next));
        }
        backend.end_batch().unwrap();
        assert!(fired.is_sorted_by_key(|(time, _)| *time));
        fired.sort_unstable();
        fired
    }

    fn assert_holds(mut self, model: &Model) {
        for (key, id) in (0..).zip(self.operator.begin_batch(&Vec::from_iter(0..KEYS))) {
            assert_eq!(self.values.borrow().get(id), model.0.get(&key), "key {key}");
        }
        assert_eq!(self.fire(i64::MAX), Vec::from_iter(model.1.iter().copied()));
    }
}

#[test]
fn a_snapshot_holds_what_there_was_at_its_barrier_whatever_happens_between_its_pieces() {
    for (seed, memory) in (1..).zip(["1gb", "300kb"]) {
        let (mut state, mut model, mut random) =
            (Mixed::open(memory, &[]), Model::default(), fastrand::Rng::with_seed(seed));
        let (mut clock, mut overtaken) = ((0..).step_by(20), 0);
        for round in 0..5 {
            clock.by_ref().take(15).for_each(|now| state.change(&mut model, &mut random, now));
            if round % 2 == 0 {
                // A higher barrier gives this one up.
                let mut out = state.operator.begin_snapshot();
                state.operator.backend.snapshot_piece(&mut out).unwrap();
                state.change(&mut model, &mut random, clock.next().unwrap());
            }
            let (mut out, expected) = (state.operator.begin_snapshot(), model.clone());
            while out.next_piece_of().is_some() {
                state.change(&mut model, &mut random, clock.next().unwrap());
                state.operator.backend.snapshot_piece(&mut out).unwrap();
                overtaken += 1;
            }
            let snapshot = [state.operator.end_snapshot(out).unwrap()];
            Mixed::open(memory, &snapshot).assert_holds(&expected);
            if round == 2 {
                (state, model) = (Mixed::open(memory, &snapshot), expected);
            }
        }
        assert!(overtaken > 5);
        state.assert_holds(&model);
    }
}

#[test]
fn a_value_that_cannot_be_stored_fails_the_task_even_if_it_is_gone_before_its_turn() {
    #[derive(Serialize, Deserialize)]
    struct Value(#[serde(serialize_with = "refuse_seven")] u64);
    fn refuse_seven<S: serde::Serializer>(number: &u64, out: S) -> Result<S::Ok, S::Error> {
        if *number == 7_777 { Err(serde::ser::Error::custom("unlucky")) } else { out.serialize_u64(*number) }
    }
    let mut operator = Operator::open("1gb", &[]);
    let values = operator.values::<Value>("odd");
    let id = operator.begin_batch(&[1_u64])[0];
    values.borrow_mut().modify(id, |it| *it = Some(Value(1)));
    operator.backend.end_batch().unwrap();
    // Outside a batch, where a debug build would find it.
    values.borrow_mut().modify(id, |it| *it = Some(Value(7_777)));
    operator.begin_snapshot();
    values.borrow_mut().modify(id, Option::take);
    assert_mentions(&format!("{:#}", operator.task.failure.lock().take().unwrap()), &["`odd`", "unlucky"]);
}

#[test]
fn keys_that_differ_only_in_what_is_not_stored_are_refused() {
    #[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
    struct Key(u8, #[serde(skip)] u8);
    let mut operator = Operator::open("1gb", &[]);
    let (values, id) = (operator.values::<u8>("values"), operator.begin_batch(&[Key(1, 1)])[0]);
    values.borrow_mut().modify(id, |it| *it = Some(1));
    assert_mentions(&format!("{:#}", operator.snapshot().err().unwrap()), &["Key", "`Eq`"]);
}

#[test]
fn a_snapshot_of_version_1_is_imported_beyond_the_memory_unless_its_keys_are_now_equal() {
    let snapshot = |second: &[(u64, u64)]| {
        let mut out = SnapshotWriter::new(128);
        out.keyed("first", (0..KEYS).map(|key| (key, key + 1))).unwrap();
        out.keyed("second", second.iter().copied()).unwrap();
        out.end_operator("op", false);
        [Snapshot::parse(out.finish().unwrap()).unwrap()]
    };
    let mut operator = Operator::open("20kb", &snapshot(&[(7, 70), (KEYS, 80)]));
    let [first, second] = ["first", "second"].map(|name| operator.values::<u64>(name));
    assert!(operator.backend.keys.id_count() < 2_000);
    for (key, id) in (0..).zip(operator.begin_batch(&Vec::from_iter(0..=KEYS))) {
        assert_eq!(first.borrow().get(id).copied(), (key < KEYS).then_some(key + 1));
        assert_eq!(
            second.borrow().get(id).copied(),
            [(7, 70), (KEYS, 80)].iter().find(|it| it.0 == key).map(|it| it.1)
        );
    }

    let mut operator = Operator::<u64>::open("1gb", &snapshot(&[(7, 1), (8, 2), (7, 3)]));
    let refusal = operator.backend.values::<u64, u64>("second", None, &mut operator.restored).err().unwrap();
    assert_mentions(&format!("{refusal:#}"), &["`second`", "`op`", "now equal"]);
}

#[test]
fn a_state_that_is_written_anew_keeps_what_did_not_change_and_loses_what_was_cleared() {
    let keys = Vec::from_iter(0..3000_u64);
    let mut operator = Operator::open("1gb", &[]);
    let ([often, seldom], mut model) =
        (["often", "seldom"].map(|it| operator.values::<u64>(it)), BTreeMap::new());
    let mut set = |operator: &mut Operator, keys: &[u64], value: Option<u64>| {
        for (key, id) in keys.iter().zip(operator.begin_batch(keys)) {
            often.borrow_mut().modify(id, |it| *it = value);
            if seldom.borrow().get(id).is_none() {
                seldom.borrow_mut().modify(id, |it| *it = Some(*key));
            }
            model.insert(*key, value);
        }
        operator.backend.end_batch().unwrap();
        Vec::from_iter(model.values().copied())
    };
    set(&mut operator, &keys, Some(1));
    operator.snapshot().unwrap();
    set(&mut operator, &keys[..100], None);
    set(&mut operator, &keys[400..], Some(2));
    let _given_up = operator.begin_snapshot();
    let at_barrier = set(&mut operator, &keys[300..500], Some(3));
    let unfinished = operator.begin_snapshot();
    let at_end = set(&mut operator, &keys[250..350], None);

    let snapshots = [operator.end_snapshot(unfinished), operator.snapshot()];
    for (snapshot, expected) in snapshots.into_iter().zip([at_barrier, at_end]) {
        let mut restored = Operator::open("1gb", &[snapshot.unwrap()]);
        let ([often, seldom], ids) =
            (["often", "seldom"].map(|it| restored.values::<u64>(it)), restored.begin_batch(&keys));
        assert_eq!(Vec::from_iter(ids.iter().map(|id| often.borrow().get(*id).copied())), expected);
        assert_eq!(Vec::from_iter(ids.iter().filter_map(|id| seldom.borrow().get(*id).copied())), keys);
    }
}
