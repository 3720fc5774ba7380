//! Looks a batch of keys up in layers, newest first, so that the reads of a layer overlap.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::entry::{Entry, Key, Value};
use super::format::block::BlockCursor;
use super::format::filter;
use super::layer::{Data, Layer, View};
use super::reader::{Extent, Reader};
use super::run::Run;
use crate::Result;

/// A key that no layer so far has had.
#[derive(Clone, Copy)]
struct Sought<'a> {
    key: Key<'a>,
    hash: u64,
    /// Its place among the caller's keys.
    number: usize,
    is_found: bool,
}

pub(super) struct Lookup<'a, F> {
    /// In order, so that neighbours share their filter, index and block.
    sought: Vec<Sought<'a>>,
    found: F,
    has_prefetched: bool,
}

impl<'a, F: FnMut(usize, Option<Value<'_>>) -> Result<()>> Lookup<'a, F> {
    /// `found` gets the number of a key, and its newest value or tombstone.
    pub fn new(keys: &[Key<'a>], found: F) -> Self {
        let sought = keys.iter().enumerate();
        let mut sought: Vec<_> = sought
            .map(|(number, &key)| Sought { key, hash: key.filter_hash(), number, is_found: false })
            .collect();
        sought.sort_unstable_by_key(|it| it.key);
        Self { sought, found, has_prefetched: false }
    }

    pub fn in_memory<'e>(&mut self, get: impl Fn(Key<'a>) -> Option<Entry<'e>>) -> Result<()> {
        for sought in &mut self.sought {
            if let Some(entry) = get(sought.key) {
                sought.is_found = true;
                (self.found)(sought.number, entry.value)?;
            }
        }
        self.sought.retain(|sought| !sought.is_found);
        Ok(())
    }

    /// `layers` are the newest first.
    pub fn in_layers<'l>(
        &mut self,
        mut layers: impl Iterator<Item = &'l Layer> + Clone,
        reader: &mut Reader,
    ) -> Result<()> {
        while !self.sought.is_empty() {
            let rest = layers.clone();
            let Some(Layer { data, view }) = layers.next() else {
                break;
            };
            match data {
                Data::Buffer(buffer) => self.in_memory(|key| buffer.get(key).filter(|_| view.shows(key)))?,
                Data::Run(run) => {
                    if reader.is_remote() && !self.has_prefetched && self.needs_storage(run, view) {
                        self.prefetch(rest, reader)?;
                    }
                    self.in_run(run, view, reader)?;
                }
            }
        }
        Ok(())
    }

    fn needs_storage(&self, run: &Run, view: &View) -> bool {
        partitions(&self.sought, run, view).any(|(_, partition)| !run.is_local(partition))
    }

    /// Gets what is likely to be read from all `layers` in two round trips, rather than in two for each.
    fn prefetch<'l>(&mut self, layers: impl Iterator<Item = &'l Layer>, reader: &mut Reader) -> Result<()> {
        self.has_prefetched = true;
        let runs: Vec<_> = layers.filter_map(|layer| Some((&**layer.run()?, &layer.view))).collect();
        let mut wanted = Vec::new();
        for &(run, view) in &runs {
            for (_, partition) in partitions(&self.sought, run, view) {
                let both = [Extent::filter(run, partition), Extent::index(run, partition)];
                wanted.extend(both.into_iter().filter(|extent| !extent.is_cached()));
            }
        }
        reader.fetch(std::mem::take(&mut wanted))?;
        let mut sought = self.sought.clone();
        for (run, view) in runs {
            for (place, block) in blocks(&sought, run, view, true, reader)? {
                sought[place].is_found = true;
                wanted.push(block);
            }
            sought.retain(|sought| !sought.is_found);
        }
        reader.fetch(wanted)
    }

    fn in_run(&mut self, run: &Run, view: &View, reader: &mut Reader) -> Result<()> {
        let uses_filter = reader.is_remote() || !run.mostly_hits.load(Relaxed);
        let blocks = blocks(&self.sought, run, view, uses_filter, reader)?;
        reader.fetch(blocks.iter().map(|(_, block)| block.clone()))?;
        let by_block = || blocks.chunk_by(|a, b| a.1.range == b.1.range);
        for same in by_block().skip(1) {
            run.announce_read(same[0].1.partition, same[0].1.range.clone());
        }
        let mut block = BlockCursor::default();
        for same in by_block() {
            block.open(reader.frame(&same[0].1)?).map_err(|damage| run.damaged(damage))?;
            for (place, _) in same {
                let sought = &mut self.sought[*place];
                let is_within = block.seek(|key| key < sought.key).map_err(|damage| run.damaged(damage))?;
                if is_within && block.key() == sought.key {
                    sought.is_found = true;
                    (self.found)(sought.number, block.entry().value)?;
                }
            }
        }
        let asked = self.sought.len();
        self.sought.retain(|sought| !sought.is_found);
        // A few hits prove nothing, but a few misses are reason enough to go back to the filter.
        let mostly_hits = self.sought.len() <= asked / 8;
        if !mostly_hits || asked >= 16 {
            run.mostly_hits.store(mostly_hits, Relaxed);
        }
        Ok(())
    }
}

/// The place of each key that `run` can hold, with its partition.
fn partitions(sought: &[Sought<'_>], run: &Run, view: &View) -> impl Iterator<Item = (usize, usize)> {
    let shown = sought.iter().enumerate().filter(|(_, sought)| view.shows(sought.key));
    shown.filter_map(|(place, sought)| Some((place, run.top.partition_of(sought.key)?)))
}

/// The place of each key that `run` is likely to hold, with its block.
fn blocks<'r>(
    sought: &[Sought<'_>],
    run: &'r Run,
    view: &View,
    uses_filter: bool,
    reader: &mut Reader,
) -> Result<Vec<(usize, Extent<'r>)>> {
    let mut blocks = Vec::new();
    let (mut filter, mut filter_of) = (Bytes::new(), None);
    let (mut index, mut index_of) = (BlockCursor::default(), None);
    // Short loops without a branch on what they read, so that their cache misses overlap.
    let candidates: Vec<_> = partitions(sought, run, view).collect();
    let is_ruled_out = |&(place, partition): &(usize, usize)| {
        let Sought { key, hash, .. } = &sought[place];
        key.time == 0 && run.kept_filter(partition).is_some_and(|filter| !filter::may_contain(filter, *hash))
    };
    let ruled_out: Vec<_> = candidates.iter().map(is_ruled_out).collect();
    for (&(place, partition), _) in candidates.iter().zip(ruled_out).filter(|(_, is_out)| !is_out) {
        let Sought { key, hash, .. } = sought[place];
        if uses_filter && key.time == 0 {
            if filter_of.replace(partition) != Some(partition) {
                filter = reader.filter(run, partition)?;
            }
            if !filter::may_contain(&filter, hash) {
                continue;
            }
        }
        if index_of.replace(partition) != Some(partition) {
            index.open(reader.cached_frame(&Extent::index(run, partition))?).map_err(|it| run.damaged(it))?;
        }
        blocks.extend(Extent::block_for(run, partition, &mut index, key)?.map(|block| (place, block)));
    }
    Ok(blocks)
}
