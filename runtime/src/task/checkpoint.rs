//! Stores a task's snapshots off its thread, and loads them again.

use std::sync::Arc;

use bytes::Bytes;
use riffle_protocol::ids::{AttemptId, CheckpointId, TaskId};
use tokio_util::task::AbortOnDropHandle;
use xxhash_rust::xxh3::xxh3_64;

use super::thread::Reporter;
use super::{Background, TaskIo, TaskServices};
use crate::Result;
use crate::control::{Exchanged, RestorePart, TaskEvent};
use crate::formats::{StateHandle, checkpoint_file};
use crate::state::{SharedFolder, Snapshot, SnapshotWriter};
use crate::storage::Storage;

/// A checkpoint that a task is taking.
pub(crate) struct Checkpoint {
    pub id: CheckpointId,
    /// Whether the attempt is to end with it. Only a task that [asks](TaskIo::learn_of_stops) is sure to know.
    pub is_stop: bool,
    pub state: SnapshotWriter,
    /// Writes that the state refers to. The checkpoint is acknowledged only once all have succeeded.
    pub writes: Vec<Background>,
    /// The uids of the operators whose backlog it holds, and the bytes of those.
    pub(super) in_flight: Vec<String>,
    pub(super) in_flight_bytes: u64,
    pub(super) exchanged: Exchanged,
}

impl Checkpoint {
    /// Says that an operator still has records to work off, so that a stop goes on to another checkpoint.
    pub fn holds_records_of(&mut self, uid: &str) {
        if self.in_flight.iter().all(|it| it != uid) {
            self.in_flight.push(uid.to_owned());
        }
    }
}

pub(super) struct Uploader {
    pub task: TaskId,
    pub attempt: AttemptId,
    pub max_parallelism: u32,
    pub services: TaskServices,
    pub folder: SharedFolder,
    pub reporter: Arc<Reporter>,
    pub upload: Option<AbortOnDropHandle<()>>,
    /// The bytes of the previous snapshot.
    pub last_size: usize,
}

impl Uploader {
    /// A region has one checkpoint at a time, so an upload that is still running is abandoned.
    pub fn begin(&mut self, id: CheckpointId, is_stop: bool) -> Checkpoint {
        self.upload = None;
        let mut state = SnapshotWriter::new(self.max_parallelism);
        state.reserve(self.last_size + self.last_size / 8);
        Checkpoint {
            id,
            is_stop,
            state,
            writes: Vec::new(),
            in_flight: Vec::new(),
            in_flight_bytes: 0,
            exchanged: Exchanged::default(),
        }
    }

    /// Acknowledges or declines the checkpoint, later.
    pub fn upload(&mut self, checkpoint: Checkpoint, ended: bool) {
        let Checkpoint { id, state, writes, in_flight, in_flight_bytes, exchanged, .. } = checkpoint;
        self.last_size = state.size();
        let name = checkpoint_file(id, self.attempt, self.task);
        let (services, reporter, folder) =
            (self.services.clone(), self.reporter.clone(), self.folder.clone());
        let upload = self.services.runtime.spawn(async move {
            let stored = store(state, in_flight_bytes, name, &services).await;
            // A failed write has lost records, so it fails the task instead of declining the checkpoint.
            if futures::future::try_join_all(writes.into_iter().map(Background::success)).await.is_ok() {
                reporter.report(match stored {
                    Ok(state) => {
                        let shared_floor = folder.floor(state.shared());
                        TaskEvent::Acknowledged {
                            checkpoint: id,
                            state,
                            ended,
                            in_flight,
                            shared_floor,
                            exchanged,
                        }
                    }
                    Err(error) => TaskEvent::Declined { checkpoint: id, message: format!("{error:#}") },
                });
            }
        });
        self.upload = Some(AbortOnDropHandle::new(upload));
    }
}

async fn store(
    mut state: SnapshotWriter,
    in_flight_bytes: u64,
    name: String,
    services: &TaskServices,
) -> Result<StateHandle> {
    let shared = state.await_runs().await?;
    // Hashing a large state would hold up the runtime's other work, heartbeats included.
    let sealed = tokio::task::spawn_blocking(|| state.finish().map(|bytes| (xxh3_64(&bytes), bytes)));
    let (checksum, bytes) = sealed.await??;
    let size = bytes.len() as u64;
    let snapshot = match (&services.checkpoints, services.inline_limit) {
        (Some(storage), _) if size > services.settings.inline_threshold.0 => {
            storage.put(&name, bytes).await?;
            StateHandle::File { name, size, checksum }
        }
        // Records in flight have a bound of their own, and no job can know how many there will be.
        (None, Some(limit)) if size - in_flight_bytes > limit => {
            return Err(format!(
                "the task's state has {size} bytes, more than the {limit} that the journal holds \
                 (`riffle.checkpoint.inline-limit`); set `execution.checkpointing.dir` to shared storage"
            )
            .into());
        }
        _ => StateHandle::Inline(bytes),
    };
    Ok(StateHandle::new(snapshot, shared))
}

/// Where a snapshot is, for messages.
pub(super) fn describe(part: &RestorePart, storage: Option<&Storage>) -> String {
    match (part.handle.snapshot(), storage) {
        (StateHandle::Inline(_) | StateHandle::Incremental { .. }, _) => {
            format!("checkpoint {} in the journal", part.checkpoint)
        }
        (StateHandle::File { name, .. }, Some(storage)) => storage.describe(name),
        (StateHandle::File { name, .. }, None) => name.clone(),
    }
}

pub(super) fn load(part: &RestorePart, storage: Option<&Storage>, io: &TaskIo) -> Result<Snapshot> {
    let bytes: Bytes = match part.handle.snapshot() {
        StateHandle::Inline(bytes) => bytes.clone(),
        StateHandle::Incremental { .. } => return Err("its handle is not a snapshot's".into()),
        StateHandle::File { name, size, checksum } => {
            let storage = storage.ok_or("`execution.checkpointing.dir` is not set")?;
            let bytes = io.wait(io.mailbox.activity(), storage.read(name))?.ok_or("the file is missing")?;
            if bytes.len() as u64 != *size {
                return Err(format!("the file has {} bytes instead of {size}", bytes.len()).into());
            }
            if xxh3_64(&bytes) != *checksum {
                return Err("the file is corrupt: its checksum does not match".into());
            }
            bytes
        }
    };
    Snapshot::parse(bytes)
}
