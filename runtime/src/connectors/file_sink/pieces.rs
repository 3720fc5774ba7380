//! The pieces of the files that stay open across checkpoints.
//!
//! They are keyed state. So each is uploaded once, lies on disk beyond the budget, and is part of savepoints.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::open_files::FullFile;
use crate::operators::{KeyedScope, OwnKey};
use crate::task::{Collector, OperatorContext};
use crate::{KeyedRuntimeContext, MapState, Result, Timestamp};

const INDEX: &str = "open-files";
const CONTENTS: &str = "open-files/contents";
const CHUNK_BYTES: usize = 256 << 10;

/// State has this by its field names.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Piece {
    key: u32,
    number: u64,
    pub bucket: String,
    extension: String,
    header_bytes: usize,
    pub bytes: usize,
    pub stored_at: Timestamp,
}

pub(super) struct Pieces {
    pub scope: KeyedScope<u32>,
    key: OwnKey,
    next_number: u64,
    index: MapState<u64, Piece>,
    /// By the piece's number and the chunk's.
    contents: MapState<(u64, usize), Bytes>,
}

impl Pieces {
    /// A sink that closes its files at each checkpoint has none, unless it inherits some.
    pub fn open_if(are_made: bool, context: &mut OperatorContext) -> Result<Option<Self>> {
        if !are_made && !context.restored.has_keyed_values(INDEX) {
            return Ok(None);
        }
        let (key, mut runtime) = (OwnKey::of(context.subtask)?, KeyedRuntimeContext::new(context)?);
        let (index, contents) = (runtime.map_state(INDEX)?, runtime.map_state(CONTENTS)?);
        Ok(Some(Self { scope: runtime.into_scope(), key, next_number: 0, index, contents }))
    }

    /// Those that the state holds, in the order of their writing. It must come first.
    pub fn restore(&mut self, out: &mut Collector<()>) -> Result<Vec<Piece>> {
        let mut all = Vec::new();
        self.scope.with_all_keys(|mut keys| {
            keys.for_each(out, |ctx| {
                all.extend(self.index.entries(ctx).into_iter().map(|(_, piece)| piece));
                Ok(())
            })
        })?;
        all.sort_by_key(|it| (it.number, it.key));
        self.next_number = all.last().map_or(0, |it| it.number + 1);
        Ok(all)
    }

    pub fn put(&mut self, file: FullFile, out: &mut Collector<()>) -> Result<Piece> {
        let (FullFile { bucket, extension, header_bytes, content }, number) = (file, self.next_number);
        self.next_number += 1;
        for (index, chunk) in content.chunks(CHUNK_BYTES).enumerate() {
            let chunk = Bytes::copy_from_slice(chunk);
            self.scope.with_key(self.key, out, |ctx| self.contents.put(ctx, (number, index), chunk))?;
        }
        let (key, bytes, stored_at) = (self.key.0, content.len(), out.now());
        let piece = Piece { key, number, bucket, extension, header_bytes, bytes, stored_at };
        self.scope.with_key(self.key, out, |ctx| self.index.put(ctx, number, piece.clone()))?;
        Ok(piece)
    }

    pub fn read(&mut self, piece: &Piece, out: &mut Collector<()>) -> Result<FullFile> {
        let (Piece { key, number, bucket, extension, header_bytes, bytes, .. }, mut content) =
            (piece.clone(), Vec::new());
        content.reserve_exact(bytes);
        for index in 0..bytes.div_ceil(CHUNK_BYTES) {
            let chunk =
                self.scope.with_key(OwnKey(key), out, |ctx| self.contents.get(ctx, &(number, index)))?;
            content.extend_from_slice(&chunk.ok_or("the state lacks a piece of an open file")?);
        }
        Ok(FullFile { bucket, extension, header_bytes, content })
    }

    pub fn remove(&mut self, piece: &Piece, out: &mut Collector<()>) -> Result<()> {
        let key = OwnKey(piece.key);
        for index in 0..piece.bytes.div_ceil(CHUNK_BYTES) {
            self.scope.with_key(key, out, |ctx| self.contents.remove(ctx, &(piece.number, index)))?;
        }
        self.scope.with_key(key, out, |ctx| self.index.remove(ctx, &piece.number)).map(drop)
    }
}
