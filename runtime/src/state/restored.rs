//! One operator's share of the snapshots that its task restores from.
//!
//! The same rules serve a failover and a new parallelism: every key, split and item has exactly one owner, and
//! every subtask one copy of a broadcast state.

use std::any::type_name;
use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use riffle_protocol::ids::CheckpointId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ShortHash;
use super::inherited::{Inherited, InheritedState};
use super::schema::{Origin, Schemas};
use super::snapshot::{InFlightPlace, Layout, Snapshot, StateKind};
use crate::control::RestorePart;
use crate::encoding::{hash_key, read_stored};
use crate::formats::{Owners, Subtask, key_group};
use crate::{Error, Result};

pub(crate) struct RestoredState {
    uid: String,
    keyed: Inherited,
    pub(super) subtask: Subtask,
    pub(super) schemas: Schemas,
    pub(super) blocks: Vec<Block>,
    claimed: BTreeSet<String>,
    /// Whether all the subtasks that this one succeeds had finished; `None` if it succeeds none.
    finished: Option<bool>,
    /// The lowest watermark of those subtasks.
    watermark: Option<i64>,
}

/// What one subtask stored under one name.
pub(super) struct Block {
    pub name: String,
    kind: StateKind,
    checkpoint: CheckpointId,
    writer: Subtask,
    /// See [`StateFilter::owners`](crate::control::StateFilter::owners).
    owners: Vec<Owners>,
    /// See [`RestorePart::committed`].
    committed: bool,
    pub count: u64,
    pub bytes: Bytes,
}

/// Stored keys, each with its hash and value. Whoever is given them drains the keys and the values.
pub(super) struct KeyedEntries<K, V> {
    pub hashes: Vec<ShortHash>,
    pub keys: Vec<K>,
    pub values: Vec<V>,
}

impl Block {
    pub fn is_from(&self, origin: &Origin) -> bool {
        self.writer == origin.writer && self.owners == origin.owners
    }

    /// Whether a value comes to `reader`, given which subtask `owns` it at any parallelism.
    fn passes_to(&self, reader: Subtask, owns: impl Fn(Subtask) -> bool) -> bool {
        passes_to(&self.owners, reader, owns)
    }
}

fn passes_to(owners: &[Owners], reader: Subtask, owns: impl Fn(Subtask) -> bool) -> bool {
    let kept_it = |Owners { parallelism, subtasks }: &Owners| {
        subtasks.iter().any(|&index| owns(Subtask { index, parallelism: *parallelism, ..reader }))
    };
    owns(reader) && owners.iter().all(kept_it)
}

impl RestoredState {
    pub fn new(uid: &str, subtask: Subtask) -> Self {
        Self {
            uid: uid.to_owned(),
            subtask,
            schemas: Schemas::new(uid),
            blocks: Vec::new(),
            keyed: Inherited::new(subtask.max_parallelism),
            claimed: BTreeSet::new(),
            finished: None,
            watermark: None,
        }
    }

    /// Keeps what may concern this subtask of the snapshot that `part` names.
    pub fn add(&mut self, snapshot: &Snapshot, part: &RestorePart) -> Result<()> {
        let is_meant = part.share.as_ref().is_none_or(|share| share.uid == self.uid);
        let Some(operator) = snapshot.index.operators.iter().find(|it| is_meant && it.uid == self.uid) else {
            return Ok(());
        };
        let (index, parallelism) = (part.subtask, part.parallelism);
        let writer = Subtask { index, parallelism, max_parallelism: snapshot.index.max_parallelism };
        if writer.max_parallelism != self.subtask.max_parallelism {
            let (stored, now) = (writer.max_parallelism, self.subtask.max_parallelism);
            return Err(format!("its max parallelism is {stored}, which cannot change to {now}").into());
        }
        if writer.parallelism == self.subtask.parallelism && writer.index != self.subtask.index {
            return Ok(());
        }
        let owners = part.share.as_ref().map(|share| share.owners.clone()).unwrap_or_default();
        self.schemas.add_origin(writer, owners, operator.schemas.as_ref());
        self.finished = Some(self.finished.unwrap_or(true) && operator.finished);
        let (theirs, ours) = (writer.key_groups(), self.subtask.key_groups());
        let shares_keys = theirs.start < ours.end && ours.start < theirs.end;
        if shares_keys {
            let stored = operator.watermark.unwrap_or(i64::MIN);
            self.watermark = Some(self.watermark.map_or(stored, |lowest| lowest.min(stored)));
        }
        if let Some(keyed) = &operator.keyed {
            let owners = part.share.as_ref().map_or(&[][..], |share| &share.owners);
            let passes = |group: &u32| passes_to(owners, self.subtask, |it| it.owns_key_group(*group));
            self.keyed.add(keyed, theirs.filter(passes).collect(), part.handle.shared());
        }
        // Behind a durable edge, the subtask whose copy this one takes may have a later one, or may not have checkpointed.
        let is_latest = |it: &Owners| it.subtasks.contains(&(self.subtask.index % it.parallelism));
        let takes_copy = self.subtask.index % writer.parallelism == writer.index
            && part.share.iter().flat_map(|share| &share.owners).all(is_latest);
        for state in &operator.states {
            let bytes = match state.kind {
                kind if kind.is_keyed() && !shares_keys => continue,
                kind if kind.is_keyed() => snapshot.bytes.slice(state.start..state.end),
                StateKind::Broadcast if !takes_copy => continue,
                // A copy, so that a small state does not keep a large snapshot in memory.
                _ => Bytes::copy_from_slice(&snapshot.bytes[state.start..state.end]),
            };
            self.blocks.push(Block {
                name: state.name.clone(),
                kind: state.kind,
                checkpoint: part.checkpoint,
                writer,
                owners: part.share.as_ref().map(|share| share.owners.clone()).unwrap_or_default(),
                committed: part.committed,
                count: state.count,
                bytes,
            });
        }
        Ok(())
    }

    pub fn is_restored(&self) -> bool {
        self.finished.is_some()
    }

    /// Whether the operator had already seen the end of its input.
    pub fn was_finished(&self) -> bool {
        self.finished == Some(true)
    }

    /// A watermark that all the keys of this subtask had seen.
    pub fn watermark(&self) -> i64 {
        self.watermark.unwrap_or(i64::MIN)
    }

    /// Whether some key has a value in the keyed state `name`, which is yet to be declared.
    pub fn has_keyed_values(&self, name: &str) -> bool {
        self.keyed.unclaimed().any(|it| it == name)
    }

    pub(super) fn uid(&self) -> &str {
        &self.uid
    }

    pub(super) fn keyed(&self) -> &Inherited {
        &self.keyed
    }

    pub(super) fn keyed_mut(&mut self) -> &mut Inherited {
        &mut self.keyed
    }

    /// `T` is named if the state is of another kind.
    pub(super) fn claim_keyed<T>(&mut self, name: &str, layout: Layout) -> Result<InheritedState> {
        self.keyed.claim(name, layout).map_err(|cause| self.failure::<T>(name, cause))
    }

    /// Passes the owned keys to `insert`, a batch at a time.
    pub(super) fn take_keyed<K: Serialize + DeserializeOwned, V: DeserializeOwned>(
        &mut self,
        name: &str,
        kind: StateKind,
        mut insert: impl FnMut(&mut KeyedEntries<K, V>) -> Result<()>,
    ) -> Result<()> {
        const BATCH_ENTRIES: usize = 1024;
        let (subtask, mut scratch) = (self.subtask, Vec::new());
        let mut entries = KeyedEntries { hashes: Vec::new(), keys: Vec::new(), values: Vec::new() };
        self.take(name, kind, |block, position, (key, value): (K, V)| {
            let hash = hash_key(&key, &mut scratch)?;
            let group = key_group(hash, subtask.max_parallelism);
            if !block.writer.owns_key_group(group) {
                return Err("a key now belongs to another key group, so the key's type has changed".into());
            }
            if block.passes_to(subtask, |it| it.owns_key_group(group)) {
                entries.hashes.push(ShortHash::of(hash));
                entries.keys.push(key);
                entries.values.push(value);
            }
            if entries.hashes.len() == BATCH_ENTRIES || position + 1 == block.count {
                insert(&mut entries)?;
                entries.hashes.clear();
            }
            Ok(())
        })
    }

    /// The states that snapshots hold themselves, each with its kind and its values.
    pub(super) fn blocks<T: DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = (&str, StateKind, impl Iterator<Item = Result<T>>)> {
        self.blocks
            .iter()
            .map(|block| (block.name.as_str(), block.kind, read_stored(&block.bytes, block.count)))
    }

    /// Claims a state only to drop it.
    pub fn discard(&mut self, name: &str) {
        self.schemas.discard(name);
        self.blocks.retain(|block| block.name != name);
    }

    pub fn take_list<V: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<V>> {
        let (subtask, mut items) = (self.subtask, Vec::new());
        self.take(name, StateKind::OperatorList, |block, position, item| {
            items.extend(block.passes_to(subtask, |it| it.owns_item(block.writer, position)).then_some(item));
            Ok(())
        })?;
        Ok(items)
    }

    /// The items of a sink's list of pending commits, less those that are known to be made. What they name may
    /// be gone by now, as when a consumer has moved a file.
    pub fn take_pending_commits<V: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<V>> {
        self.forget_committed(name);
        self.take_list(name)
    }

    /// As [`Self::take_pending_commits`], with those of every subtask that this one may succeed. It is for commits that many
    /// can repeat at once, and that must all be made before any later one.
    #[cfg(feature = "postgres")]
    pub fn take_all_pending_commits<V: DeserializeOwned>(&mut self, name: &str) -> Result<Vec<V>> {
        self.forget_committed(name);
        let mut items = Vec::new();
        self.take(name, StateKind::OperatorList, |_, _, item| {
            items.push(item);
            Ok(())
        })?;
        Ok(items)
    }

    pub fn forget_committed(&mut self, name: &str) {
        self.blocks.retain(|block| block.name != name || !block.committed);
    }

    /// The positions of the owned splits, by id.
    pub fn take_splits<P: DeserializeOwned>(&mut self, name: &str) -> Result<BTreeMap<u64, P>> {
        let (subtask, mut positions) = (self.subtask, BTreeMap::new());
        self.take(name, StateKind::Splits, |block, _, (id, position): (u64, P)| {
            if block.passes_to(subtask, |it| it.owns_split(id)) && positions.insert(id, position).is_some() {
                return Err(format!("split {id} has two positions").into());
            }
            Ok(())
        })?;
        Ok(positions)
    }

    pub fn take_broadcast<K: DeserializeOwned + Ord, V: DeserializeOwned>(
        &mut self,
        name: &str,
    ) -> Result<BTreeMap<K, V>> {
        let mut entries = BTreeMap::new();
        self.take(name, StateKind::Broadcast, |_, _, (key, value)| {
            entries.insert(key, value);
            Ok(())
        })?;
        Ok(entries)
    }

    /// Gives `each` the records in flight that come to this subtask, in order and with their timestamps. Those of the
    /// checkpoint `dropped` are left out.
    pub fn take_in_flight<T: DeserializeOwned>(
        &mut self,
        name: &str,
        kind: StateKind,
        dropped: Option<CheckpointId>,
        mut each: impl FnMut(T, Option<i64>) -> Result<()>,
    ) -> Result<()> {
        for block in
            self.blocks.extract_if(.., |block| block.name == name && Some(block.checkpoint) == dropped)
        {
            tracing::warn!(
                "Dropping {} records that were in flight to uid `{}`, as asked",
                block.count,
                self.uid
            );
        }
        let Some(checkpoint) = self.blocks.iter().find(|block| block.name == name).map(|it| it.checkpoint)
        else {
            return Ok(());
        };
        let subtask = self.subtask;
        let taken = self.take(name, kind, |block, _, ((group, timestamp), record): (InFlightPlace, T)| {
            let owns =
                |it: Subtask| group.map_or(it.owns_item(block.writer, 0), |group| it.owns_key_group(group));
            if kind == StateKind::Broadcast || block.passes_to(subtask, owns) {
                each(record, timestamp)
            } else {
                Ok(())
            }
        });
        taken.map_err(|cause| {
            cause.context(format_args!(
                "checkpoint {checkpoint} holds records that were in flight. Let the job as it was work them off, or \
                 drop them by setting `execution.state-recovery.without-channel-state.checkpoint-id` to {checkpoint}"
            ))
        })
    }

    fn take<T: DeserializeOwned>(
        &mut self,
        name: &str,
        kind: StateKind,
        mut each: impl FnMut(&Block, u64, T) -> Result<()>,
    ) -> Result<()> {
        if !self.claimed.insert(name.to_owned()) {
            return Err(format!("the state `{name}` is declared twice").into());
        }
        let mut read = |block: Block| -> Result<()> {
            if block.kind != kind {
                return Err(format!("it was stored as {:?} state, not as {kind:?}", block.kind).into());
            }
            let mut values = (0..).zip(read_stored(&block.bytes, block.count));
            values.try_for_each(|(position, value)| each(&block, position, value?))
        };
        let blocks: Vec<_> = self.blocks.extract_if(.., |block| block.name == name).collect();
        blocks.into_iter().try_for_each(&mut read).map_err(|cause| self.failure::<T>(name, cause))
    }

    /// Says which state could not be read as `T`. Its bytes passed their checksum, so only other code can read them.
    pub(super) fn failure<T>(&self, name: &str, cause: Error) -> Error {
        let (uid, wanted) = (&self.uid, type_name::<T>());
        cause.context(format_args!("cannot restore the state `{name}` of uid `{uid}` as `{wanted}`")).fatal()
    }

    /// Fails if the operator did not ask for some stored state, unless that `may_be_dropped`.
    pub fn check_all_claimed(&self, may_be_dropped: bool) -> Result<()> {
        self.schemas.check_complete(may_be_dropped)?;
        let uid = &self.uid;
        let unclaimed = self.blocks.iter().map(|block| &block.name).chain(self.keyed.unclaimed());
        for name in unclaimed.collect::<BTreeSet<_>>() {
            if !may_be_dropped {
                return Err(Error::msg(format!(
                    "uid `{uid}` has a stored state `{name}` that its operator no longer declares; \
                     set `execution.state-recovery.ignore-unclaimed-state` to drop it"
                ))
                .fatal());
            }
            tracing::warn!(
                "Dropping the state `{name}` of uid `{uid}`, which its operator no longer declares"
            );
        }
        Ok(())
    }
}
