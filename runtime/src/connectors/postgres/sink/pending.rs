//! What the sink keeps in a checkpoint. `docs/formats.md` describes it.

use std::collections::BTreeMap;

use bytes::Bytes;
use riffle_protocol::ids::CheckpointId;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::connectors::deferred::Sealed;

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
    appended: Vec<u8>,
    /// Each key's last. In this order, subtasks that share keys lock them without a deadlock.
    by_key: BTreeMap<Vec<u8>, Vec<u8>>,
    keyed_bytes: usize,
}

impl Buffer {
    pub fn size(&self) -> usize {
        self.appended.len() + self.keyed_bytes
    }

    /// `key` has the positions of the key's columns.
    pub fn push(&mut self, is_deletion: bool, cells: &[Option<String>], key: &[usize]) -> Result<()> {
        if key.is_empty() {
            return Ok(postcard::to_io(&(is_deletion, cells), &mut self.appended).map(drop)?);
        }
        let room = cells.iter().map(|it| 3 + it.as_ref().map_or(0, String::len)).sum::<usize>() + 2;
        let row = postcard::to_io(&(is_deletion, cells), Vec::with_capacity(room))?;
        let key =
            key.iter().try_fold(Vec::with_capacity(16), |bytes, it| postcard::to_io(&cells[*it], bytes))?;
        self.keyed_bytes += ENTRY_BYTES + row.len();
        self.keyed_bytes -= self.by_key.insert(key, row).map_or(0, |old| ENTRY_BYTES + old.len());
        Ok(())
    }

    /// Takes the rows, if there are any.
    pub fn seal(
        &mut self,
        target: &Target,
        columns: Vec<String>,
        checkpoint: CheckpointId,
    ) -> Option<PendingCommit> {
        let Self { appended: mut rows, by_key, .. } = std::mem::take(self);
        by_key.values().for_each(|row| rows.extend_from_slice(row));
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
