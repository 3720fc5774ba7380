//! A run: sorted entries that never change, in memory, in a local file, or still in storage.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use tokio::sync::OnceCell;

use super::Usage;
use super::disk::{Disk, LocalFile, PageCache};
use super::folder::{NameInUse, SharedFolder};
use super::format::Damage;
use super::format::top::{Partition, Top};
use super::memory::{BlockCache, RunMemory};
use super::services::Services;
use crate::formats::SharedFile;
use crate::storage::Storage;
use crate::{Error, Result};

pub(super) struct Run {
    /// Unique in the process.
    pub id: u64,
    pub size: u64,
    pub top: Top,
    pub content: Content,
    pub cache: Arc<BlockCache>,
    /// By partition. A lookup asks a filter of every run, and finding that in the cache takes far longer than asking it.
    filters: Box<[OnceLock<Bytes>]>,
    memory: RunMemory,
    /// Whether most keys that were lately looked up here were found. The filter is then not worth its memory.
    pub mostly_hits: AtomicBool,
    shared: OnceCell<(SharedFile, Option<NameInUse>)>,
    has_failed: AtomicBool,
}

pub(super) enum Content {
    Memory(Bytes),
    File(LocalFile),
    Inherited(PartialCopy),
}

/// The partitions of a shared file that have arrived.
pub(super) struct PartialCopy {
    partitions: Box<[OnceLock<Arrived>]>,
    /// Sparse, with the offsets of the shared file.
    file: OnceLock<LocalFile>,
    memory_bytes: AtomicU64,
    disk_bytes: AtomicU64,
}

pub(super) enum Arrived {
    InMemory(Bytes),
    InFile,
}

impl PartialCopy {
    pub fn file(&self, disk: &Disk) -> Result<&LocalFile> {
        match self.file.get() {
            Some(file) => Ok(file),
            None => disk.create_file().map(|file| self.file.get_or_init(|| file)),
        }
    }

    pub fn add(&self, number: usize, size: u64, arrived: Arrived) {
        let total = if matches!(arrived, Arrived::InFile) { &self.disk_bytes } else { &self.memory_bytes };
        if self.partitions[number].set(arrived).is_ok() {
            total.fetch_add(size, Relaxed);
        }
    }
}

/// Where a partition can be read without the network.
enum Local<'a> {
    /// Some of the run, and the offset at which that starts.
    Memory(&'a Bytes, u64),
    File(&'a LocalFile),
}

impl Run {
    pub fn new(services: &Services, size: u64, top: Top, content: Content) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            size,
            filters: top.partitions.iter().map(|_| OnceLock::new()).collect(),
            memory: services.run_memory.clone(),
            top,
            content,
            cache: services.cache.clone(),
            mostly_hits: false.into(),
            shared: OnceCell::new(),
            has_failed: false.into(),
        }
    }

    /// A run of which nothing but the top index has arrived.
    pub fn inherited(services: &Services, file: SharedFile, top: Top) -> Self {
        let copy = PartialCopy {
            partitions: top.partitions.iter().map(|_| OnceLock::new()).collect(),
            file: OnceLock::new(),
            memory_bytes: 0.into(),
            disk_bytes: 0.into(),
        };
        let mut run = Self::new(services, file.size, top, Content::Inherited(copy));
        run.shared = OnceCell::from((file, None));
        run
    }

    #[inline]
    pub fn partition(&self, number: usize) -> &Partition {
        &self.top.partitions[number]
    }

    #[inline]
    pub fn kept_filter(&self, partition: usize) -> Option<&Bytes> {
        self.filters[partition].get()
    }

    /// Says whether the memory for runs had room.
    pub fn keep_filter(&self, partition: usize, filter: &Bytes) -> bool {
        let mut reservation = self.memory.reserve_nothing();
        reservation.grow_to(filter.len() as u64)
            && self.filters[partition].set(reservation.hold(filter.clone())).is_ok()
    }

    fn local(&self, partition: usize) -> Option<Local<'_>> {
        match &self.content {
            Content::Memory(content) => Some(Local::Memory(content, 0)),
            Content::File(file) => Some(Local::File(file)),
            Content::Inherited(copy) => match copy.partitions[partition].get()? {
                Arrived::InMemory(content) => Some(Local::Memory(content, self.partition(partition).start)),
                Arrived::InFile => copy.file.get().map(Local::File),
            },
        }
    }

    pub fn is_local(&self, partition: usize) -> bool {
        self.local(partition).is_some()
    }

    /// Reads a range within a partition, unless that has not arrived.
    pub fn read_local(
        &self,
        partition: usize,
        range: Range<u64>,
        page_cache: PageCache,
    ) -> Option<Result<Bytes>> {
        Some(match self.local(partition)? {
            Local::Memory(content, at) => {
                Ok(content.slice((range.start - at) as usize..(range.end - at) as usize))
            }
            Local::File(file) => file.read(range, page_cache).inspect_err(|_| self.note_failure()),
        })
    }

    pub fn announce_read(&self, partition: usize, range: Range<u64>) {
        if let Some(Local::File(file)) = self.local(partition) {
            file.announce_read(range);
        }
    }

    pub fn shared_file(&self) -> Option<&SharedFile> {
        self.shared.get().map(|(file, _)| file)
    }

    /// Uploads the run, unless it is in storage. An upload that is given up does not leave its name to the next.
    pub async fn share(
        self: &Arc<Self>,
        services: &Services,
        folder: &SharedFolder,
        storage: &Storage,
    ) -> Result<SharedFile> {
        let upload = || async {
            let (name, in_use) = folder.new_name();
            match &self.content {
                Content::File(local) => {
                    let (local, page_cache) = (local.clone(), services.page_cache_for(self.size));
                    storage.upload(&name, self.size, move |part| local.try_read(part, page_cache)).await?;
                }
                _ => storage.put(&name, self.whole().await?).await?,
            }
            services.copies.add(storage.describe(&name), self);
            Ok::<_, Error>((SharedFile { name, size: self.size }, Some(in_use)))
        };
        Ok(self.shared.get_or_try_init(upload).await?.0.clone())
    }

    /// All bytes of a run that is not from storage.
    pub async fn whole(&self) -> Result<Bytes> {
        match &self.content {
            Content::Memory(content) => Ok(content.clone()),
            Content::File(file) => {
                let (file, size) = (file.clone(), self.size);
                tokio::task::spawn_blocking(move || file.read(0..size, PageCache::Use)).await?
            }
            Content::Inherited(_) => Err("an inherited run cannot be stored again".into()),
        }
    }

    /// Gives up the run's claim on its file's number.
    pub fn without_name(mut self) -> Self {
        self.shared.take();
        self
    }

    pub fn usage(&self) -> Usage {
        let (memory_bytes, disk_bytes) = match &self.content {
            Content::Memory(_) => (self.size, 0),
            Content::File(_) => (0, self.size),
            Content::Inherited(copy) => (copy.memory_bytes.load(Relaxed), copy.disk_bytes.load(Relaxed)),
        };
        Usage {
            memory_bytes: memory_bytes + (self.top.memory() + size_of_val(&self.filters[..])) as u64,
            disk_bytes,
        }
    }

    /// Keeps later attempts from using this copy.
    pub fn note_failure(&self) {
        self.has_failed.store(true, Relaxed);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    /// The error for bytes of this run that make no sense.
    pub fn damaged(&self, Damage(what): Damage) -> Error {
        self.note_failure();
        let local = match &self.content {
            Content::Memory(_) => None,
            Content::File(file) => Some(file),
            Content::Inherited(copy) => copy.file.get(),
        };
        let local =
            local.map(|file| format!("in the local folder {} (`io.tmp.dirs`)", file.folder.display()));
        let run = match (self.shared_file(), local) {
            (Some(file), Some(local)) => format!("the state file {}, or its copy {local},", file.name),
            (Some(file), None) => format!("the state file {}", file.name),
            (None, Some(local)) => format!("a state file {local}"),
            (None, None) => "the state in the snapshot".to_owned(),
        };
        Error::msg(format_args!(
            "{run} is damaged: {what}; if a restart does not help, restore an earlier checkpoint or savepoint"
        ))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        for partition in &self.top.partitions {
            self.cache.remove(&(self.id, partition.filter_start));
            self.cache.remove(&(self.id, partition.index_start));
        }
    }
}
