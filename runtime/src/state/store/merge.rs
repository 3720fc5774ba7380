//! Goes through several layers as if they were one, for a scan or to write them as one run.

use tokio_util::sync::CancellationToken;

use super::cursor::{self, Cursor};
use super::entry::{Entry, Expiry, Key};
use super::layer::Layer;
use super::reader::Reader;
use super::services::Services;
use super::tournament::Tournament;
use super::writer::RunWriter;
use crate::Result;

/// What all cursors of a merge may read ahead, and what one may.
const READ_AHEAD_BYTES: u64 = 2 << 20;
const MAX_READ_BYTES: u64 = 256 << 10;
const ENTRIES_BETWEEN_CHECKS: u32 = 1024;

/// Calls `each` with the newest entry of each key, in order, until it gives false. `layers` are the newest first.
/// With `from`, these are only the keys of its state that are not below it.
pub(super) fn for_each<'a>(
    layers: impl ExactSizeIterator<Item = &'a Layer>,
    from: Option<Key<'a>>,
    reader: &mut Reader,
    mut each: impl FnMut(Entry<'_>) -> Result<bool>,
) -> Result<()> {
    let read_ahead = (READ_AHEAD_BYTES / layers.len().max(1) as u64).min(MAX_READ_BYTES);
    let mut cursors: Vec<_> = layers.filter_map(|layer| Cursor::new(layer, from, read_ahead)).collect();
    if reader.is_remote() {
        cursor::prefetch(&mut cursors, reader)?;
    }
    let ranks = cursors.iter_mut().map(|cursor| cursor.advance(reader)).collect::<Result<Vec<_>>>()?;
    let mut tournament = Tournament::new(&ranks, |number| cursors[number].entry().key.bytes);
    let (mut last_rank, mut last_bytes) = (None, Vec::new());
    while let Some((rank, number)) = tournament.winner() {
        let entry = cursors[number].entry();
        if last_rank != Some(rank) || last_bytes != entry.key.bytes {
            if !each(entry)? {
                break;
            }
            last_rank = Some(rank);
            last_bytes.clear();
            last_bytes.extend_from_slice(entry.key.bytes);
        }
        let next = cursors[number].advance(reader)?;
        tournament.replace_winner(next, |number| cursors[number].entry().key.bytes);
    }
    Ok(())
}

/// Adjacent layers that are to become one run.
pub(super) struct Merge {
    /// Oldest first, and all local.
    pub layers: Vec<Layer>,
    /// Whether nothing lies below them, so that tombstones have nothing to hide.
    pub is_bottom: bool,
    pub expiry: Expiry,
}

impl Merge {
    /// `None` if no entry is left.
    pub fn write(&self, services: &Services, stop: &CancellationToken) -> Result<Option<Layer>> {
        let page_cache = services.page_cache_for(self.layers.iter().map(Layer::size).sum());
        let mut writer = RunWriter::new(services, page_cache);
        let mut entries = 0_u32;
        for_each(self.layers.iter().rev(), None, &mut Reader::local(page_cache), |entry| {
            entries = entries.wrapping_add(1);
            if entries.is_multiple_of(ENTRIES_BETWEEN_CHECKS) && stop.is_cancelled() {
                return Err("the merge was given up".into());
            }
            // An expired value leaves a tombstone, or an older one would come back.
            let value = self.expiry.live_value(entry);
            if value.is_some() || !self.is_bottom {
                writer.push(Entry { key: entry.key, value })?;
            }
            Ok(true)
        })?;
        writer.finish()
    }
}
