//! The store of bytes under a keyed operator's typed state. `docs/state-files.md` describes it.
//!
//! Writes go to a buffer. Sealed buffers and runs are layers, of which the newest that has a key decides. Jobs in the
//! background flush buffers to runs and merge those. A checkpoint is a list of runs.

mod background;
mod buffer;
mod checkpoint;
mod copies;
mod cursor;
mod disk;
mod entry;
mod folder;
mod format;
mod garbage;
mod job;
mod layer;
mod lookup;
mod memory;
mod merge;
mod policy;
mod reader;
mod restore;
mod run;
mod services;
mod stack;
mod stored;
#[cfg(test)]
mod tests;
mod tournament;
mod writer;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, select_all};

use self::background::Context;
use self::buffer::OpenBuffer;
use self::checkpoint::Checkpoints;
use self::entry::Entry;
pub(crate) use self::entry::{Key, OwnedKey, StateId, TimeToLive, Value};
pub(crate) use self::folder::SharedFolder;
pub(crate) use self::format::fields::{put_number, take_bytes, take_number};
pub(crate) use self::format::{Damage, Parsed, frame};
use self::layer::{Data, Layer};
use self::lookup::Lookup;
use self::reader::Reader;
use self::services::BufferShare;
pub(crate) use self::services::StoreServices;
use self::stack::Stack;
pub(crate) use self::stored::StoredRun;
use crate::{Error, Result};

/// Offsets in buffers and blocks have 32 bits.
const MAX_ENTRY_BYTES: usize = 1 << 30;
/// Bounds the memory for what one round of lookups fetches from storage.
const REMOTE_KEYS_AT_ONCE: usize = 256;

/// How a store blocks its caller, reads the processing time, and fails the task from the background.
pub(crate) trait Host: Send + Sync + 'static {
    fn wait(&self, activity: &str, work: BoxFuture<'_, Result<()>>) -> Result<()>;
    fn now(&self) -> i64;
    fn fail(&self, error: Error);
}

/// Whether a write belongs to the checkpoint whose cut is open. Without one, both mean the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Side {
    BeforeCut,
    Latest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// Without the block cache, which is the process's.
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

/// One for each subtask of a keyed operator.
pub(crate) struct Store {
    context: Context,
    share: BufferShare,
    /// The size at which a buffer is sealed. It follows the share.
    bytes_per_buffer: usize,
    latest: OpenBuffer,
    /// Empty unless a cut is open.
    before_cut: OpenBuffer,
    stack: Stack,
    reader: Reader,
    checkpoints: Checkpoints,
}

impl Store {
    /// `inherited` has one list, oldest run first, for each snapshot, and their positions are disjoint. This waits for
    /// one round of small requests, but for no download.
    pub fn open(
        services: &StoreServices,
        folder: &SharedFolder,
        host: Arc<dyn Host>,
        inherited: Vec<Vec<StoredRun>>,
    ) -> Result<Self> {
        let context = Context { services: services.0.clone(), folder: folder.clone(), host };
        let stack = Stack::new(context.clone(), restore::open(&context, inherited)?);
        let reader = match folder.storage.clone().filter(|_| stack.downloads().next().is_some()) {
            Some(storage) => Reader::with_storage(storage, context.host.clone()),
            None => Reader::default(),
        };
        let share = BufferShare::new(services);
        Ok(Self {
            context,
            bytes_per_buffer: share.bytes_per_buffer(),
            share,
            latest: OpenBuffer::default(),
            before_cut: OpenBuffer::default(),
            checkpoints: Checkpoints::restored_from(stack.layers().filter_map(Layer::run).cloned().collect()),
            stack,
            reader,
        })
    }

    pub fn set_time_to_live(&mut self, state: StateId, ttl: TimeToLive) {
        self.stack.set_time_to_live(state, ttl);
    }

    /// `None` deletes. Of two writes of a key to one side, the later wins. Reads see it at once.
    #[inline]
    pub fn write(&mut self, side: Side, key: Key<'_>, value: Option<Value<'_>>) -> Result<()> {
        let entry = Entry { key, value };
        if entry.size() > MAX_ENTRY_BYTES {
            let size = entry.size();
            return Err(format!(
                "a value of state takes {size} bytes, and 1 GiB is the most; use a list or a map"
            )
            .into());
        }
        let side = if self.stack.has_cut() { side } else { Side::Latest };
        let buffer = if side == Side::Latest { &mut self.latest } else { &mut self.before_cut };
        buffer.push(entry);
        if buffer.is_full(self.bytes_per_buffer) {
            self.seal_buffer(side);
            self.seal()?;
        }
        Ok(())
    }

    /// Ends a series of writes. It waits only while buffers exceed their memory, or merges are far behind.
    pub fn seal(&mut self) -> Result<()> {
        loop {
            self.maintain()?;
            let jobs = self.stack.jobs_in_the_way(self.room_for_sealed(0));
            if jobs.is_empty() {
                return Ok(());
            }
            self.context.host.wait("writing state", select_all(jobs).map(|(first, ..)| first).boxed())?;
        }
    }

    /// Whether another buffer can be filled without a wait. If not, it soon can: [`Self::maintain`] makes room.
    pub fn has_room(&self) -> bool {
        self.stack.jobs_in_the_way(self.room_for_sealed(1)).is_empty()
    }

    /// What the share leaves after the two open buffers and `more`.
    fn room_for_sealed(&self, more: usize) -> usize {
        self.share.bytes().saturating_sub((2 + more) * self.bytes_per_buffer)
    }

    fn seal_buffer(&mut self, side: Side) {
        match side {
            Side::Latest => self.latest.seal().map(|buffer| self.stack.push(buffer)),
            Side::BeforeCut => self.before_cut.seal().map(|buffer| self.stack.push_before_cut(buffer)),
        };
    }

    fn seal_buffers_that(&mut self, matter: impl Fn(&OpenBuffer) -> bool) {
        if matter(&self.before_cut) {
            self.seal_buffer(Side::BeforeCut);
        }
        if matter(&self.latest) {
            self.seal_buffer(Side::Latest);
        }
    }

    /// Calls `found` with the index of each key that has a value, in any order.
    pub fn get_many(
        &mut self,
        keys: &[Key<'_>],
        mut found: impl FnMut(usize, Value<'_>) -> Result<()>,
    ) -> Result<()> {
        self.look_up(keys, &mut found)
    }

    /// Not generic, so that a job does not compile the search again for each of its states.
    fn look_up(
        &mut self,
        keys: &[Key<'_>],
        found: &mut dyn FnMut(usize, Value<'_>) -> Result<()>,
    ) -> Result<()> {
        self.latest.make_findable();
        self.before_cut.make_findable();
        let at_once = if self.reader.is_remote() { REMOTE_KEYS_AT_ONCE } else { keys.len().max(1) };
        let after_cut = self.stack.layers_after_cut();
        for (round, keys) in keys.chunks(at_once).enumerate() {
            let mut lookup = Lookup::new(keys, |index, value| {
                value.map_or(Ok(()), |value| found(round * at_once + index, value))
            });
            lookup.in_memory(|key| self.latest.get(key))?;
            lookup.in_layers(self.stack.layers().take(after_cut), &mut self.reader)?;
            if self.stack.has_cut() {
                lookup.in_memory(|key| self.before_cut.get(key))?;
                lookup.in_layers(self.stack.layers().skip(after_cut), &mut self.reader)?;
            }
        }
        Ok(())
    }

    /// Calls `each` with the state's live entries after `after`, in order, until it gives false.
    pub fn scan(
        &mut self,
        state: StateId,
        after: Option<Key<'_>>,
        mut each: impl FnMut(Key<'_>, Value<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.seal_buffers_that(|buffer| buffer.written(state).is_some());
        let first = Key::first(state, i64::MIN);
        let next = after.map(Key::successor);
        let from = next.as_ref().map_or(first, |next| next.as_key().max(first));
        if from.state != state {
            return Ok(());
        }
        merge::for_each(self.stack.layers(), Some(from), &mut self.reader, |Entry { key, value }| {
            value.map_or(Ok(true), |value| each(key, value))
        })
    }

    /// Removes the state's entries so far whose `time` is at most this, without tombstones. Later writes stay. Call it
    /// only when no cut is open, or just before the next.
    pub fn remove_through(&mut self, state: StateId, time: i64) -> Result<()> {
        self.seal_buffers_that(|buffer| {
            buffer.written(state).is_some_and(|written| written.first_time <= time)
        });
        self.stack.remove_through(state, time);
        Ok(())
    }

    /// The barrier. From now on, writes to [`Side::BeforeCut`] rank above all that was written so far, and below all
    /// writes to [`Side::Latest`]. A cut that is still open is given up, and loses no write.
    pub fn cut(&mut self) -> Result<()> {
        self.seal_buffers_that(|_| true);
        self.stack.open_cut();
        Ok(())
    }

    /// Closes the cut, or makes one. Resolves to the runs that hold all that is before it, oldest first, once they are
    /// durable. It needs no further call to the store.
    pub fn checkpoint(&mut self) -> Result<BoxFuture<'static, Result<Vec<StoredRun>>>> {
        if !self.stack.has_cut() {
            self.cut()?;
        }
        self.seal_buffer(Side::BeforeCut);
        self.before_cut = OpenBuffer::default();
        self.stack.install()?;
        Ok(self.checkpoints.begin(self.context.clone(), self.stack.close_cut()).boxed())
    }

    /// Installs finished merges and starts new ones. It is cheap, and never waits.
    pub fn maintain(&mut self) -> Result<()> {
        self.bytes_per_buffer = self.share.bytes_per_buffer();
        self.stack.maintain(self.share.bytes() / 3)?;
        if self.reader.is_remote() && self.stack.downloads().next().is_none() {
            self.reader = Reader::default();
        }
        Ok(())
    }

    pub fn usage(&self) -> Usage {
        let mut usage =
            Usage { memory_bytes: (self.latest.memory() + self.before_cut.memory()) as u64, disk_bytes: 0 };
        // After a rescale, two layers may be parts of one run.
        let mut counted = Vec::new();
        for layer in self.stack.layers() {
            match &layer.data {
                Data::Buffer(buffer) => usage.memory_bytes += buffer.memory() as u64,
                Data::Run(run) if counted.contains(&run.id) => {}
                Data::Run(run) => {
                    counted.push(run.id);
                    let Usage { memory_bytes, disk_bytes } = run.usage();
                    usage.memory_bytes += memory_bytes;
                    usage.disk_bytes += disk_bytes;
                }
            }
        }
        usage
    }

    /// An estimate, which counts a key once for each layer that has it. It is 0 only if the state has no entries.
    pub fn entries(&self, state: StateId) -> u64 {
        let open = [&self.latest, &self.before_cut].into_iter().filter_map(|buffer| buffer.written(state));
        let counts =
            open.map(|it| (it.values, it.tombstones)).chain(self.stack.layers().map(|it| it.count(state)));
        let (values, tombstones) = counts.fold((0, 0), |sum: (u64, u64), it| (sum.0 + it.0, sum.1 + it.1));
        values.saturating_sub(tombstones).max(values.min(1))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let services = &self.context.services;
        let runs = self.stack.layers().filter_map(Layer::run).cloned().chain(self.checkpoints.latest_runs());
        services.copies.keep(runs, &services.runtime);
    }
}
