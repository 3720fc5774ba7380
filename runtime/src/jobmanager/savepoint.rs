//! Savepoints: a folder with `_metadata` and a copy of every snapshot file. Names in it are relative, so it can move.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use bytes::Bytes;
use indicatif::{HumanBytes, HumanCount};
use riffle_protocol::config::Settings;
use riffle_protocol::ids::CheckpointId;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::JobFolder;
use super::journal::{Estate, Format};
use super::machine::SavepointOrder;
use crate::control::{Time, timestamp};
use crate::state::{Snapshot, StateHandle, imported_file};
use crate::storage::Storage;
use crate::{Error, Result};

const METADATA: &str = "_metadata";
const FORMAT: Format = Format { name: "a savepoint's metadata", magic: b"RFSP", version: 1 };
/// Where savepoints go, within the job's folder, if nothing else is said.
const DEFAULT_FOLDER: &str = "savepoints";

/// Stored by its field names.
#[derive(Serialize, Deserialize)]
struct Metadata {
    job_name: String,
    time: Time,
    estate: Estate,
}

pub(crate) struct Savepoint {
    folder: Storage,
    metadata: Metadata,
}

/// Writes a savepoint and returns its path. That follows from the request, so a repeat makes no second one.
pub(super) async fn write(
    order: SavepointOrder,
    job: &JobFolder,
    job_id: &str,
    settings: &Settings,
) -> Result<String> {
    let SavepointOrder { request, directory, job_name, time, mut estate } = order;
    let parent = match directory.as_ref().or(settings.savepoint_dir.as_ref()) {
        Some(directory) => Storage::open(directory, settings)?,
        None if settings.checkpoint_dir.is_none() && settings.journal_dir.is_none() => {
            return Err("the job has no storage: set `execution.checkpointing.savepoint-dir`".into());
        }
        None => job.storage().child(DEFAULT_FOLDER),
    };
    let unique = xxh3_64(format!("{job_id}/{request}").as_bytes()) >> 16;
    let folder = parent.child(&format!("savepoint-{job_id:.6}-{unique:012x}"));
    if folder.size(METADATA).await?.is_none() {
        for (index, snapshot) in estate.baseline.snapshots.iter_mut().enumerate() {
            let copy = format!("state-{}-{index}", snapshot.checkpoint);
            snapshot.handle = copy_file(&snapshot.handle, job.storage(), &folder, copy).await?;
        }
        // Last, so that a folder with metadata is complete.
        folder.create(METADATA, FORMAT.encode(&Metadata { job_name, time, estate })?).await?;
    }
    Ok(folder.describe("").trim_end_matches('/').to_owned())
}

/// Deletes a savepoint's own files, and nothing else that its folder may hold.
pub(super) async fn dispose(path: &str, settings: &Settings) -> Result<()> {
    let Some(Savepoint { folder, metadata }) = Savepoint::find(path, settings).await? else { return Ok(()) };
    for snapshot in &metadata.estate.baseline.snapshots {
        if let StateHandle::File { name, .. } = &snapshot.handle {
            folder.delete(name).await?;
        }
    }
    folder.delete(METADATA).await?;
    if let Some(path) = folder.local_path("") {
        // This fails, as it should, if the folder holds anything else.
        _ = tokio::fs::remove_dir(path).await;
    }
    Ok(())
}

async fn read_snapshot(handle: &StateHandle, folder: &Storage) -> Result<Bytes> {
    match handle {
        StateHandle::Inline(content) => Ok(content.clone()),
        StateHandle::File { name, checksum, .. } => match folder.read(name).await? {
            Some(content) if xxh3_64(&content) == *checksum => Ok(content),
            Some(_) => {
                Err(format!("{} is truncated or corrupt: its checksum does not match", folder.describe(name))
                    .into())
            }
            None => Err(format!("{} is missing", folder.describe(name)).into()),
        },
    }
}

async fn copy_file(handle: &StateHandle, from: &Storage, to: &Storage, name: String) -> Result<StateHandle> {
    let StateHandle::File { size, checksum, .. } = *handle else { return Ok(handle.clone()) };
    to.put(&name, read_snapshot(handle, from).await?).await?;
    Ok(StateHandle::File { name, size, checksum })
}

impl Savepoint {
    /// `path` names the savepoint's folder, or its `_metadata`.
    pub async fn open(path: &str, settings: &Settings) -> Result<Self> {
        Self::find(path, settings).await?.ok_or_else(|| {
            let folder = Storage::open(path, settings).map(|folder| folder.describe("")).unwrap_or_default();
            Error::msg(format!(
                "{folder} is not a savepoint: it has no `{METADATA}`. Name one `savepoint-…` folder"
            ))
        })
    }

    async fn find(path: &str, settings: &Settings) -> Result<Option<Self>> {
        let folder = Storage::open(path.strip_suffix("/_metadata").unwrap_or(path), settings)?;
        let Some(content) = folder.read(METADATA).await? else { return Ok(None) };
        let damaged = |problem: &str| Error::msg(format!("{} {problem}", folder.describe(METADATA)));
        let metadata: Metadata = FORMAT.decode(&content).map_err(|problem| damaged(&problem))?;
        let baseline = &metadata.estate.baseline;
        let is_inside = |handle: &StateHandle| !matches!(handle, StateHandle::File { name, .. } if name.contains(['/', '.']));
        if !baseline.is_sound() || !baseline.snapshots.iter().all(|snapshot| is_inside(&snapshot.handle)) {
            return Err(damaged("refers to snapshots that are not its own"));
        }
        Ok(Some(Self { folder, metadata }))
    }

    pub fn estate(&self) -> &Estate {
        &self.metadata.estate
    }

    /// Copies the state into a job as the checkpoint `id`. The job needs the savepoint no more after that.
    pub(super) async fn import(
        self,
        job: &JobFolder,
        id: CheckpointId,
        settings: &Settings,
    ) -> Result<Estate> {
        let mut estate = Estate { origin: settings.state_origin, ..self.metadata.estate };
        for (index, snapshot) in estate.baseline.snapshots.iter_mut().enumerate() {
            snapshot.checkpoint = id;
            snapshot.handle = if settings.checkpoint_dir.is_some() {
                let name = imported_file(id, settings.revision, index);
                copy_file(&snapshot.handle, &self.folder, job.storage(), name).await?
            } else {
                StateHandle::Inline(read_snapshot(&snapshot.handle, &self.folder).await?)
            };
        }
        Ok(estate)
    }

    /// Reads and verifies every snapshot, and lists the operators with their states and sizes.
    pub async fn describe(&self) -> Result<String> {
        let Metadata { job_name, time, estate } = &self.metadata;
        let mut totals: BTreeMap<(String, String), (String, u64, u64)> = BTreeMap::new();
        for (index, stored) in estate.baseline.snapshots.iter().enumerate() {
            let snapshot = Snapshot::parse(read_snapshot(&stored.handle, &self.folder).await?)?;
            for state in snapshot.states() {
                let bequests = estate.baseline.operators.get(state.uid).map(|operator| &operator.bequests);
                if bequests.is_some_and(|bequests| bequests.iter().any(|bequest| bequest.snapshot == index)) {
                    let total = totals.entry((state.uid.to_owned(), state.name.to_owned())).or_default();
                    *total = (state.kind, total.1 + state.entries, total.2 + state.bytes);
                }
            }
        }

        let (taken, groups) = (timestamp(*time), estate.max_parallelism);
        let mut text =
            format!("Savepoint of job {job_name}, taken at {taken:.0}, with max parallelism {groups}\n");
        for (uid, operator) in &estate.baseline.operators {
            let first = operator.bequests.first().map(|bequest| &estate.baseline.snapshots[bequest.snapshot]);
            let parallelism = first.map_or(0, |snapshot| snapshot.parallelism);
            writeln!(text, "\n{} (uid {uid}), parallelism {parallelism}", operator.name)?;
            let mut states = totals.iter().filter(|((of, _), _)| of == uid).peekable();
            if states.peek().is_none() {
                text.push_str("  no state\n");
            }
            for ((_, name), (kind, entries, bytes)) in states {
                let noun = if *entries == 1 { "entry" } else { "entries" };
                writeln!(text, "  {name}: {kind}, {} {noun}, {}", HumanCount(*entries), HumanBytes(*bytes))?;
            }
        }
        Ok(text)
    }
}
