//! Gets the frames of runs: from the cache, from the local copy, or by range from storage.
//!
//! Only filters and indexes are cached. The values that are in demand are in the typed cache above the store, so
//! blocks of entries would only push them out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Host;
use super::disk::PageCache;
use super::entry::Key;
use super::format::block::BlockCursor;
use super::format::{Damage, frame};
use super::run::Run;
use crate::storage::Storage;
use crate::{Error, Result};

pub(super) const REQUESTS_AT_ONCE: usize = 64;
/// Ranges this close are fetched by one request, up to its largest size.
const MAX_GAP: u64 = 16 << 10;
const MAX_REQUEST_BYTES: u64 = 512 << 10;
const MAX_FETCHED_BYTES: usize = 8 << 20;

/// A range within one partition of a run.
#[derive(Clone)]
pub(super) struct Extent<'a> {
    pub run: &'a Run,
    pub partition: usize,
    pub range: Range<u64>,
}

/// The default one reads only what is local.
#[derive(Default)]
pub(super) struct Reader {
    remote: Option<(Storage, Arc<dyn Host>)>,
    /// What was lately fetched, by the run's id and the offset.
    fetched: BTreeMap<(u64, u64), Bytes>,
    fetched_bytes: usize,
    page_cache: PageCache,
}

impl Reader {
    pub fn local(page_cache: PageCache) -> Self {
        Self { page_cache, ..Self::default() }
    }

    pub fn with_storage(storage: Storage, host: Arc<dyn Host>) -> Self {
        Self { remote: Some((storage, host)), ..Self::default() }
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Fetches, side by side, those of `extents` that are not local, for the reads that follow.
    pub fn fetch<'a>(&mut self, extents: impl IntoIterator<Item = Extent<'a>>) -> Result<()> {
        let Some((storage, host)) = &self.remote else {
            return Ok(());
        };
        let mut missing: Vec<_> = extents.into_iter().filter(|it| !it.run.is_local(it.partition)).collect();
        if missing.iter().all(|extent| self.fetched(extent).is_some()) {
            return Ok(());
        }
        if self.fetched_bytes > MAX_FETCHED_BYTES {
            self.fetched.clear();
            self.fetched_bytes = 0;
        }
        missing.retain(|extent| self.fetched(extent).is_none());
        missing.sort_unstable_by_key(|extent| (extent.run.id, extent.range.start));
        missing.dedup_by(|next, request| {
            let joins = next.run.id == request.run.id
                && next.range.start <= request.range.end + MAX_GAP
                && (next.range.start < request.range.end
                    || next.range.end - request.range.start <= MAX_REQUEST_BYTES);
            if joins {
                request.range.end = request.range.end.max(next.range.end);
            }
            joins
        });
        let requests = missing.into_iter().map(|Extent { run, range, .. }| async move {
            let file = run.shared_file().ok_or("a run is neither local nor in storage")?;
            let (place, content) = ((run.id, range.start), storage.read_range(&file.name, range).await?);
            // A copy, since a short reply holds on to the HTTP client's whole buffer, which may be 100 times as large.
            Ok::<_, Error>((place, Bytes::copy_from_slice(&content)))
        });
        let mut arrived = Vec::new();
        wait_for_all(&**host, requests.collect(), &mut arrived)?;
        for (place, content) in arrived {
            self.fetched_bytes += content.len();
            self.fetched.insert(place, content);
        }
        Ok(())
    }

    /// What was fetched from the start of `extent` on, if that is all of it.
    fn fetched(&self, Extent { run, range, .. }: &Extent<'_>) -> Option<Bytes> {
        let (&(_, start), content) = self.fetched.range((run.id, 0)..=(run.id, range.start)).next_back()?;
        (range.end - start <= content.len() as u64).then(|| content.slice((range.start - start) as usize..))
    }

    /// The bytes of `extent`, and perhaps some that follow. What must be read is read up to `ahead_to`.
    pub fn read(&mut self, extent: &Extent<'_>, ahead_to: u64) -> Result<Bytes> {
        let ahead = Extent { range: extent.range.start..ahead_to.max(extent.range.end), ..*extent };
        if !extent.run.is_local(extent.partition) && self.fetched(extent).is_none() {
            self.fetch([ahead.clone()])?;
        }
        let content = extent.run.read_local(extent.partition, ahead.range, self.page_cache).transpose()?;
        content.or_else(|| self.fetched(extent)).ok_or_else(|| "a run was read before it had arrived".into())
    }

    /// The content of the frame that `extent` is.
    pub fn frame(&mut self, extent: &Extent<'_>) -> Result<Bytes> {
        open_frame(extent, &self.read(extent, 0)?)
    }

    /// The run keeps it if there is room, and otherwise the cache does.
    pub fn filter(&mut self, run: &Run, partition: usize) -> Result<Bytes> {
        if let Some(filter) = run.kept_filter(partition) {
            return Ok(filter.clone());
        }
        let extent = Extent::filter(run, partition);
        let filter = self.cached_frame(&extent)?;
        if run.keep_filter(partition, &filter) {
            run.cache.remove(&(run.id, extent.range.start));
        }
        Ok(filter)
    }

    pub fn cached_frame(&mut self, extent: &Extent<'_>) -> Result<Bytes> {
        let place = (extent.run.id, extent.range.start);
        if let Some(content) = extent.run.cache.get(&place) {
            return Ok(content);
        }
        // A copy, so that the cache does not hold on to all that was read with it.
        let content = Bytes::copy_from_slice(&self.frame(extent)?);
        extent.run.cache.insert(place, content.clone());
        Ok(content)
    }
}

/// Blocks the task until all `requests` are answered, and puts the answers into `answers` in order.
pub(super) fn wait_for_all<T: Send>(
    host: &dyn Host,
    requests: Vec<impl Future<Output = Result<T>> + Send>,
    answers: &mut Vec<T>,
) -> Result<()> {
    if requests.is_empty() {
        return Ok(());
    }
    let all = stream::iter(requests).buffered(REQUESTS_AT_ONCE).try_collect::<Vec<T>>();
    host.wait("fetching state", all.map(|all| all.map(|all| *answers = all)).boxed())
}

impl<'a> Extent<'a> {
    pub fn filter(run: &'a Run, partition: usize) -> Self {
        Self { run, partition, range: run.partition(partition).filter() }
    }

    pub fn index(run: &'a Run, partition: usize) -> Self {
        Self { run, partition, range: run.partition(partition).index() }
    }

    /// The block at which `index`, the index of `partition`, stands.
    pub fn block(run: &'a Run, partition: usize, index: &BlockCursor) -> Result<Self> {
        let range = index.entry().value.and_then(|value| run.partition(partition).block(value.bytes));
        let range = range.ok_or_else(|| run.damaged(Damage("an index points outside its partition")))?;
        Ok(Self { run, partition, range })
    }

    /// The first block that can hold `key` or a greater one.
    pub fn block_for(
        run: &'a Run,
        partition: usize,
        index: &mut BlockCursor,
        key: Key<'_>,
    ) -> Result<Option<Self>> {
        let is_found = index.seek(|bound| bound <= key).map_err(|damage| run.damaged(damage))?;
        is_found.then(|| Self::block(run, partition, index)).transpose()
    }

    pub fn is_cached(&self) -> bool {
        let Self { run, partition, range } = self;
        (*range == run.partition(*partition).filter() && run.kept_filter(*partition).is_some())
            || run.cache.contains_key(&(run.id, range.start))
    }
}

/// The content of the frame that `extent` is, from bytes that begin with it.
pub(super) fn open_frame(Extent { run, range, .. }: &Extent<'_>, bytes: &Bytes) -> Result<Bytes> {
    frame::open(&bytes.slice(..(range.end - range.start) as usize), range.start)
        .map_err(|damage| run.damaged(damage))
}
