//! What the sink keeps in a checkpoint. `docs/formats.md` describes it.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use riffle_protocol::ids::CheckpointId;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::connectors::deferred::Sealed;
use crate::connectors::postgres::cells::Cells;
use crate::encoding::write_postcard;

const VERSION: u32 = 1;
/// What a row takes in the map beside its bytes.
const ENTRY_BYTES: usize = 80;

/// Whether it is a deletion, and the text of its first columns. The others are NULL.
pub(super) type Change<'a> = (bool, Vec<Option<&'a str>>);

/// Where a subtask writes. All its attempts have the same marker.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Target {
    pub marker: String,
    /// These two are quoted, with their schemas.
    pub marker_table: String,
    pub table: String,
    pub key: Vec<String>,
}

/// The rows that a subtask took between two checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PendingCommit {
    version: u32,
    pub target: Target,
    pub checkpoint: CheckpointId,
    pub columns: Vec<String>,
    rows: Bytes,
}

impl PendingCommit {
    pub fn changes(&self) -> Result<Vec<Change<'_>>> {
        if self.version != VERSION {
            return Err(format!(
                "its rows have format version {}, and this build reads {VERSION}",
                self.version
            )
            .into());
        }
        let (mut all, mut rest) = (Vec::new(), &self.rows[..]);
        while !rest.is_empty() {
            let change;
            (change, rest) = postcard::take_from_bytes(rest)?;
            all.push(change);
        }
        Ok(all)
    }
}

impl Sealed for PendingCommit {
    fn checkpoint(&self) -> CheckpointId {
        self.checkpoint
    }

    fn size(&self) -> usize {
        self.rows.len()
    }
}

/// The rows of the next pending commit.
#[derive(Default)]
pub(super) struct Buffer {
    /// With a key, it also holds rows that later ones have replaced.
    rows: Vec<u8>,
    /// Where each key's last row is. In this order, subtasks that share keys lock them without a deadlock.
    by_key: BTreeMap<Vec<u8>, Range<usize>>,
    replaced_bytes: usize,
}

impl Buffer {
    pub fn size(&self) -> usize {
        self.rows.len() - self.replaced_bytes + self.by_key.len() * ENTRY_BYTES
    }

    /// `key` has the positions of the key's columns.
    pub fn push(&mut self, is_deletion: bool, cells: &Cells, key: &[usize]) -> Result<()> {
        let start = self.rows.len();
        write_postcard(&(is_deletion, cells), &mut self.rows)?;
        if key.is_empty() {
            return Ok(());
        }
        let mut bytes = Vec::with_capacity(16);
        key.iter().try_for_each(|it| write_postcard(&cells.get(*it), &mut bytes))?;
        self.replaced_bytes += self.by_key.insert(bytes, start..self.rows.len()).map_or(0, |old| old.len());
        if self.replaced_bytes > self.size() {
            self.sort();
        }
        Ok(())
    }

    /// Drops the replaced rows, and puts the others in the order of their keys.
    fn sort(&mut self) {
        let mut rows = Vec::with_capacity(self.rows.len() - std::mem::take(&mut self.replaced_bytes));
        for place in self.by_key.values_mut() {
            let start = rows.len();
            rows.extend_from_slice(&self.rows[place.clone()]);
            *place = start..rows.len();
        }
        self.rows = rows;
    }

    /// Takes the rows, if there are any.
    pub fn seal(
        &mut self,
        target: &Target,
        columns: Vec<String>,
        checkpoint: CheckpointId,
    ) -> Option<PendingCommit> {
        if !self.by_key.is_empty() {
            self.sort();
        }
        let rows = std::mem::take(self).rows;
        let target = target.clone();
        (!rows.is_empty()).then(|| PendingCommit {
            version: VERSION,
            target,
            checkpoint,
            columns,
            rows: rows.into(),
        })
    }
}
