//! Writes a run: to memory while there is room, and to a local file from then on.

use std::ops::Range;
use std::sync::Arc;

use super::disk::{LocalFile, PageCache, SECTOR_BYTES};
use super::entry::{Entry, Key, Value};
use super::format::block::{BlockBuilder, common_prefix};
use super::format::filter;
use super::format::frame::{self, Compressor};
use super::format::top::{Partition, Top};
use super::layer::{Layer, View};
use super::memory::Reservation;
use super::run::{Content, Run};
use super::services::Services;
use crate::Result;

const WRITE_BYTES: usize = 512 << 10;
const MAX_DIRTY_BYTES: u64 = 4 << 20;

pub(super) struct RunWriter<'a> {
    output: Output<'a>,
    compressor: Compressor,
    block: BlockBuilder,
    /// The open partition's index and filter.
    index: BlockBuilder,
    hashes: Vec<u64>,
    /// The last one is open, and so is a block of it, which is never empty.
    partitions: Vec<Partition>,
    lowest_position: u32,
    highest_position: u32,
}

impl<'a> RunWriter<'a> {
    pub fn new(services: &'a Services, page_cache: PageCache) -> Self {
        let place = Place::Memory(services.run_memory.reserve_nothing());
        Self {
            output: Output { services, place, page_cache, pending: Vec::new(), written: 0, written_back: 0 },
            compressor: Compressor::new(),
            block: BlockBuilder::default(),
            index: BlockBuilder::default(),
            hashes: Vec::new(),
            partitions: Vec::new(),
            lowest_position: u32::MAX,
            highest_position: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, entry @ Entry { key, value }: Entry<'_>) -> Result<()> {
        let last = self.block.last_key();
        if self.partitions.is_empty() {
            self.begin_partition(Key { bytes: &[], ..key });
        } else if key <= last {
            return Err("state is damaged: its keys are out of order".into());
        } else if key.state != last.state
            || self.block.size() + entry.size() > self.output.services.tuning.block_bytes
        {
            let needed = if key.rank() == last.rank() { common_prefix(last.bytes, key.bytes) + 1 } else { 0 };
            let ends_state = key.state != last.state;
            let bound = Key { bytes: &key.bytes[..needed], ..key };
            if self.end_block(bound, ends_state)? {
                self.begin_partition(bound);
            }
        }
        self.block.push(entry);
        if key.time == 0 {
            self.hashes.push(key.filter_hash());
        }
        if let Some(partition) = self.partitions.last_mut() {
            (partition.last_time, partition.last_position) = (key.time, key.position);
            partition.values += u32::from(value.is_some());
            partition.tombstones += u32::from(value.is_none());
            partition.entry_bytes += entry.size() as u64;
        }
        self.lowest_position = self.lowest_position.min(key.position);
        self.highest_position = self.highest_position.max(key.position);
        Ok(())
    }

    fn begin_partition(&mut self, first: Key<'_>) {
        let start = self.output.offset();
        self.partitions.push(Partition {
            first: first.to_owned(),
            last_time: first.time,
            last_position: first.position,
            values: 0,
            tombstones: 0,
            entry_bytes: 0,
            start,
            filter_start: start,
            index_start: start,
            end: start,
        });
    }

    /// `bound` is above the block's keys, and not above any later one. Says whether the partition ended too.
    fn end_block(&mut self, bound: Key<'_>, ends_state: bool) -> Result<bool> {
        let Self { output, compressor, block, index, hashes, partitions, .. } = self;
        let Some(partition) = partitions.last_mut() else {
            return Ok(false);
        };
        let range = block.finish(|block| output.append(|out, offset| compressor.put(out, offset, block)))?;
        let mut place = Vec::new();
        partition.put_block(&mut place, range);
        index.push(Entry { key: bound, value: Some(Value { written: None, bytes: &place }) });

        let tuning = &output.services.tuning;
        let ends_partition = ends_state
            || index.entries() >= tuning.partition_blocks
            || partition.values + partition.tombstones >= tuning.partition_entries
            || partition.entry_bytes >= tuning.partition_bytes;
        if ends_partition {
            let filter = filter::build(hashes);
            hashes.clear();
            partition.filter_start =
                output.append(|out, offset| frame::put_plain(out, offset, &filter))?.start;
            let range =
                index.finish(|index| output.append(|out, offset| frame::put_plain(out, offset, index)))?;
            (partition.index_start, partition.end) = (range.start, range.end);
        }
        Ok(ends_partition)
    }

    /// `None` if nothing was pushed.
    pub fn finish(mut self) -> Result<Option<Layer>> {
        if self.partitions.is_empty() {
            return Ok(None);
        }
        let bound = self.block.last_key().successor();
        self.end_block(bound.as_key(), true)?;
        self.partitions.shrink_to_fit();
        let top = Top::new(self.output.offset(), self.partitions);
        top.put(&mut self.output.pending)?;
        let (services, size) = (self.output.services, self.output.offset());
        let run = Run::new(services, size, top, self.output.finish()?);
        Ok(Some(Layer::of_run(
            Arc::new(run),
            View::of_positions(self.lowest_position, self.highest_position),
        )))
    }
}

struct Output<'a> {
    services: &'a Services,
    place: Place,
    page_cache: PageCache,
    /// What is not in the file.
    pending: Vec<u8>,
    written: u64,
    written_back: u64,
}

enum Place {
    Memory(Reservation),
    File(LocalFile),
}

impl Output<'_> {
    fn offset(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    /// Gives the range of what `put` appends.
    fn append(&mut self, put: impl FnOnce(&mut Vec<u8>, u64)) -> Result<Range<u64>> {
        let start = self.offset();
        put(&mut self.pending, start);
        self.make_room(WRITE_BYTES)?;
        Ok(start..self.offset())
    }

    fn make_room(&mut self, write_from: usize) -> Result<()> {
        if let Place::Memory(reservation) = &mut self.place
            && !reservation.grow_to(self.pending.len() as u64)
        {
            self.place = Place::File(self.services.disk.create_file()?);
        }
        if let Place::File(file) = &self.place
            && self.pending.len() >= write_from
        {
            // Only the last write may end within a sector.
            let length =
                self.pending.len() - if write_from > 0 { self.pending.len() % SECTOR_BYTES } else { 0 };
            for piece in self.pending[..length].chunks(MAX_DIRTY_BYTES as usize) {
                file.write(self.written, piece, self.page_cache)?;
                self.written += piece.len() as u64;
                if self.written - self.written_back >= MAX_DIRTY_BYTES {
                    file.write_back()?;
                    self.written_back = self.written;
                }
            }
            self.pending.drain(..length);
            self.pending.shrink_to(2 * WRITE_BYTES);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Content> {
        self.make_room(0)?;
        Ok(match self.place {
            Place::Memory(reservation) => {
                Content::Memory(reservation.hold(self.pending.into_boxed_slice().into()))
            }
            Place::File(file) => Content::File(file),
        })
    }
}
