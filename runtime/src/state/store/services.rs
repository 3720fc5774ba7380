//! What all stores of a process share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::copies::LocalCopies;
use super::disk::{CreateFile, Disk, PageCache, create_unnamed};
use super::memory::{BlockCache, RunMemory, block_cache};

const MIB: u64 = 1 << 20;
/// Pieces of inherited runs that the process downloads at once.
pub(super) const DOWNLOADS: usize = 6;

/// The block cache, the memory for runs and write buffers, the local folders, the threads that merge, and the local
/// copies that ended attempts left.
#[derive(Clone)]
pub(crate) struct StoreServices(pub(super) Arc<Services>);

impl StoreServices {
    /// Half of `memory` is for the cache, and a quarter each for runs and write buffers. With `None`, nothing goes to
    /// disk.
    pub fn new(memory: Option<u64>, folders: Vec<PathBuf>, runtime: Handle) -> Self {
        Self::tuned(memory, folders, runtime, Tuning::default())
    }

    pub(super) fn tuned(memory: Option<u64>, folders: Vec<PathBuf>, runtime: Handle, tuning: Tuning) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(Arc::new(Services {
            cache: Arc::new(block_cache(memory.map_or(256 * MIB, |bytes| bytes / 2))),
            run_memory: RunMemory::new(memory.map_or(u64::MAX, |bytes| bytes / 4)),
            buffer_memory: memory.map_or(512 * MIB, |bytes| bytes / 4),
            page_cache_bytes: memory.map_or(u64::MAX, |bytes| bytes.saturating_mul(2)),
            stores: AtomicU64::new(0),
            disk: Disk::new(folders, tuning.create_file),
            flushes: Arc::new(Semaphore::new(cores.max(2))),
            merges: std::array::from_fn(|_| Arc::new(Semaphore::new(cores.div_ceil(2)))),
            downloads: Semaphore::new(DOWNLOADS),
            copies: Arc::default(),
            runtime,
            tuning,
        }))
    }
}

/// What tests change, to reach every path with little data.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    pub block_bytes: usize,
    /// A partition ends with the block that reaches one of these three.
    pub partition_blocks: usize,
    pub partition_entries: u32,
    pub partition_bytes: u64,
    /// A merged run of this size is uploaded before it is installed.
    pub large_run_bytes: u64,
    pub download_piece_bytes: u64,
    /// With less for its write buffers, a store would spend its time on runs of a few entries.
    pub least_share_bytes: u64,
    pub create_file: CreateFile,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            block_bytes: 4096,
            partition_blocks: 128,
            partition_entries: 4096,
            partition_bytes: MIB,
            large_run_bytes: 64 * MIB,
            download_piece_bytes: 4 * MIB,
            least_share_bytes: 64 << 10,
            create_file: create_unnamed,
        }
    }
}

pub(super) struct Services {
    pub cache: Arc<BlockCache>,
    pub run_memory: RunMemory,
    buffer_memory: u64,
    /// About what a container with the usual settings has left for that.
    page_cache_bytes: u64,
    stores: AtomicU64,
    pub disk: Disk,
    /// Turns on a thread, for work that a task or a checkpoint may wait for.
    pub flushes: Arc<Semaphore>,
    merges: [Arc<Semaphore>; 3],
    pub downloads: Semaphore,
    pub copies: Arc<LocalCopies>,
    pub runtime: Handle,
    pub tuning: Tuning,
}

impl Services {
    /// Turns on a thread for merges of about this size. Each size has its own, so a long merge holds up no short one.
    pub fn merges_of(&self, bytes: u64) -> &Arc<Semaphore> {
        &self.merges[usize::from(bytes > 64 * MIB) + usize::from(bytes > 1024 * MIB)]
    }

    /// For reading or writing this much from end to end.
    pub fn page_cache_for(&self, bytes: u64) -> PageCache {
        if bytes > self.page_cache_bytes { PageCache::Bypass } else { PageCache::Use }
    }

    /// Drops `garbage` on another thread, since closing a large file takes long.
    pub fn discard(&self, garbage: impl Send + 'static) {
        self.runtime.spawn_blocking(move || drop(garbage));
    }
}

/// One store's equal share of the memory for write buffers.
pub(super) struct BufferShare(Arc<Services>);

impl BufferShare {
    pub fn new(services: &StoreServices) -> Self {
        services.0.stores.fetch_add(1, Relaxed);
        Self(services.0.clone())
    }

    pub fn bytes(&self) -> usize {
        (self.0.buffer_memory / self.0.stores.load(Relaxed)).max(self.0.tuning.least_share_bytes) as usize
    }

    /// The size at which a buffer is sealed.
    pub fn bytes_per_buffer(&self) -> usize {
        (self.bytes() / 8).min(8 * MIB as usize)
    }
}

impl Drop for BufferShare {
    fn drop(&mut self) {
        self.0.stores.fetch_sub(1, Relaxed);
    }
}
