//! Moves files of any size in parts, so that memory is bounded and a fault costs one part.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinError, JoinSet};
use xxhash_rust::xxh3::Xxh3;

use super::unfinished::AbortOnDrop;
use super::{Result, Storage};

/// The size of a part. S3 takes none below 5 MiB.
pub(super) const PART_BYTES: u64 = 8 << 20;
/// S3's limits: the parts of one file, and the size of a file that it copies by itself.
const MAX_PARTS: u64 = 10_000;
const MAX_SERVER_COPY_BYTES: u64 = 5 << 30;
const LANES: usize = 4;
/// A part of up to this size waits for no lane, so that a small checkpoint does not queue behind a large merge.
const SMALL_BYTES: u64 = 256 << 10;

/// Room for the parts that are on their way.
#[derive(Clone)]
pub(super) struct Lanes(Arc<Semaphore>);

impl Default for Lanes {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(LANES)))
    }
}

impl Lanes {
    async fn enter(&self, part: &Range<u64>) -> Option<OwnedSemaphorePermit> {
        if part.end - part.start <= SMALL_BYTES { None } else { self.0.clone().acquire_owned().await.ok() }
    }
}

impl Storage {
    /// Writes a file of `size` bytes, whose parts `read` gives. That may block. Readers see all of it or none.
    pub async fn upload(
        &self,
        name: &str,
        size: u64,
        read: impl Fn(Range<u64>) -> std::io::Result<Bytes> + Clone + Send + Sync + 'static,
    ) -> Result<()> {
        let part = move |range: Range<u64>| {
            let read = read.clone();
            async move {
                blocking(move || read(range))
                    .await
                    .map_err(|cause| self.error("read the local copy (in `io.tmp.dirs`) of", name, cause))
            }
        };
        self.write_parts(name, size, part).await
    }

    /// Writes `range` of the file `name` to `file`, at the same offsets.
    pub async fn download(&self, name: &str, range: Range<u64>, file: Arc<File>) -> Result<()> {
        let fetch = |part: Range<u64>| {
            let file = file.clone();
            async move {
                let _lane = self.lanes.enter(&part).await;
                let content = self.read_range(name, part.clone()).await?;
                let written = blocking(move || file.write_all_at(&content, part.start)).await;
                written.map_err(|cause| self.error("write the local copy (in `io.tmp.dirs`) of", name, cause))
            }
        };
        let fetches: Vec<_> = parts(range, PART_BYTES).into_iter().map(fetch).collect();
        stream::iter(fetches).buffer_unordered(LANES).try_collect().await
    }

    /// The xxh3-64 of a file of `size` bytes.
    pub async fn checksum(&self, name: &str, size: u64) -> Result<u64> {
        let mut hasher = Box::new(Xxh3::new());
        for part in parts(0..size, PART_BYTES) {
            let _lane = self.lanes.enter(&part).await;
            hasher.update(&self.read_range(name, part).await?);
        }
        Ok(hasher.digest())
    }

    pub(super) async fn read_parts(&self, name: &str, size: u64) -> Result<Bytes> {
        let reads: Vec<_> =
            parts(0..size, PART_BYTES).into_iter().map(|it| self.read_range(name, it)).collect();
        let (mut reads, mut content) = (stream::iter(reads).buffered(LANES), Vec::new());
        content.try_reserve_exact(size as usize).map_err(|cause| self.error("read", name, cause))?;
        while let Some(part) = reads.try_next().await? {
            content.extend_from_slice(&part);
        }
        Ok(content.into())
    }

    /// Copies the file `name`, which has `size` bytes and never changes. Where the store can, no byte comes here:
    /// a file system makes a hard link.
    pub async fn copy_to(&self, name: &str, size: u64, folder: &Self, new_name: &str) -> Result<()> {
        match self.size(name).await? {
            Some(found) if found == size => {}
            Some(found) => {
                return Err(self.error("copy", name, format!("it has {found} bytes instead of {size}")));
            }
            None => return Err(self.error("copy", name, "it is missing")),
        }
        if self.copies_by_itself(size, folder) {
            match self.store.copy(&self.path(name)?, &folder.path(new_name)?).await {
                Ok(()) => return Ok(()),
                Err(cause) => tracing::debug!("{}; copying it in parts.", self.error("copy", name, cause)),
            }
        }
        folder.write_parts(new_name, size, |part| self.read_range(name, part)).await
    }

    /// Azure is left out: it may answer before it has copied.
    fn copies_by_itself(&self, size: u64, folder: &Self) -> bool {
        let bucket = |storage: &Self| storage.location.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let has_copy = self.location.starts_with("s3") || self.location.starts_with("gs:");
        (self.is_local && folder.is_local)
            || (has_copy && size <= MAX_SERVER_COPY_BYTES && bucket(self) == bucket(folder))
    }

    /// Writes a file of `size` bytes, which `read` gives a part at a time.
    pub(super) async fn write_parts<F: Future<Output = Result<Bytes>>>(
        &self,
        name: &str,
        size: u64,
        read: impl Fn(Range<u64>) -> F,
    ) -> Result<()> {
        let path = self.path(name)?;
        let failed = |cause: object_store::Error| self.error("write", name, cause);
        if size <= PART_BYTES {
            let _lane = self.lanes.enter(&(0..size)).await;
            let content = if size == 0 { Bytes::new() } else { read(0..size).await? };
            return self.store.put(&path, content.into()).await.map(drop).map_err(failed);
        }
        let mut unfinished = AbortOnDrop(None);
        let upload = unfinished.0.insert(self.store.put_multipart(&path).await.map_err(failed)?);
        let mut sending = JoinSet::new();
        let outcome = |joined: std::result::Result<object_store::Result<()>, JoinError>| match joined {
            Ok(sent) => sent.map_err(failed),
            Err(cause) => Err(self.error("write", name, cause)),
        };
        for part in parts(0..size, PART_BYTES.max(size.div_ceil(MAX_PARTS))) {
            let lane = self.lanes.enter(&part).await;
            while let Some(joined) = sending.try_join_next() {
                outcome(joined)?;
            }
            let content = read(part).await?;
            let sent = upload.put_part(content.into());
            sending.spawn(async move {
                let _lane = lane;
                sent.await
            });
        }
        while let Some(joined) = sending.join_next().await {
            outcome(joined)?;
        }
        upload.complete().await.map_err(failed)?;
        unfinished.0 = None;
        Ok(())
    }
}

fn parts(range: Range<u64>, size: u64) -> Vec<Range<u64>> {
    range.clone().step_by(size as usize).map(|start| start..range.end.min(start + size)).collect()
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|cause| Err(cause.into()))
}
