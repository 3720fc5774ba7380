//! One subtask of the file sink. Uploads and commits run in the background, and their failure fails the task.

use bytes::Bytes;
use riffle_protocol::ids::CheckpointId;
use xxhash_rust::xxh3::xxh3_64;

use super::names::Author;
use super::open_files::{FullFile, OpenFiles};
use super::rolling::Rolling;
use super::staged::{StagedFile, commit_all, recover_all, sweep};
use super::staging::Staging;
use super::uploads::Uploads;
use crate::connectors::formats::OutputFormat;
use crate::control::Completion;
use crate::state::KeyedState;
use crate::storage::Storage;
use crate::task::{Background, Batch, Checkpoint, Collector, Operator, OperatorContext, TaskIo};
use crate::{Record, Result, Timestamp};

const STATE: &str = "staged-files";

pub(super) struct FileWriter<T, F: OutputFormat<T>> {
    storage: Storage,
    staging: Staging,
    author: Author,
    io: TaskIo,
    open_files: OpenFiles<T, F>,
    /// Is there if files stay open across checkpoints, or did.
    rolling: Option<Rolling>,
    file_count: u64,
    uploads: Uploads,
    /// The files that are not known to be committed.
    pending: Vec<Pending>,
    /// Runs once in an attempt.
    layout_sweep: Option<Background>,
}

struct Pending {
    file: StagedFile,
    /// The first checkpoint that lists it.
    checkpoint: Option<CheckpointId>,
    commit: Option<Background>,
}

impl<T: Record, F: OutputFormat<T>> FileWriter<T, F> {
    pub fn open(
        storage: Storage,
        open_files: OpenFiles<T, F>,
        context: &mut OperatorContext,
    ) -> Result<Self> {
        let io = context.io.clone();
        let restored = context.restored.take_pending_commits::<StagedFile>(STATE)?;
        for files in restored.chunk_by(|one, next| one.folder == next.folder) {
            let folder = match &files[0].folder {
                own if *own == storage.describe("") => storage.clone(),
                other => {
                    Storage::open(other, &context.settings).map_err(|it| files[0].not_committed(it.into()))?
                }
            };
            let activity = format!("committing {} files to {}", files.len(), folder.describe(""));
            io.wait(activity, recover_all(&folder, files, context.settings.on_missing_file))?;
        }
        if let Some(path) = storage.local_path("") {
            // So that a job without output leaves an empty folder, and a bad path fails at once.
            let (place, made) = (storage.describe(""), tokio::fs::create_dir_all(path));
            io.wait(format!("creating {place}"), made)
                .map_err(|cause| cause.context(format_args!("cannot create the folder {place}")))?;
        }
        let author = Author::new(context.attempt, &context.uid, context.subtask.index);
        let staging = Staging::choose(&storage, author);
        let staging = io.wait(format!("preparing to write to {}", storage.describe("")), staging)?;
        let writer = Self {
            storage,
            staging,
            author,
            uploads: Uploads::new(io.clone(), open_files.max_file_bytes()),
            io,
            rolling: Rolling::open(open_files.policy(), context)?,
            open_files,
            file_count: 0,
            pending: Vec::new(),
            layout_sweep: None,
        };
        if context.attempt.attempt > 0 {
            writer.sweep_now(false)?;
        }
        Ok(writer)
    }

    fn stage(&mut self, FullFile { bucket, extension, content, .. }: FullFile) {
        let content = Bytes::from(content);
        let file = StagedFile {
            folder: self.storage.describe(""),
            name: self.author.file_name(self.file_count) + &extension,
            bucket,
            staging: self.staging,
            size: content.len() as u64,
            checksum: xxh3_64(&content),
        };
        self.file_count += 1;
        let (storage, staged) = file.staged(&self.storage);
        self.uploads.start(storage, staged, content);
        self.pending.push(Pending { file, checkpoint: None, commit: None });
    }

    /// Takes what the encoder has finished.
    fn put(&mut self, file: FullFile, is_last: bool, out: &mut Collector<()>) -> Result<()> {
        match &mut self.rolling {
            Some(rolling) => rolling.add(file, is_last, out)?.into_iter().for_each(|file| self.stage(file)),
            None => self.stage(file),
        }
        Ok(())
    }

    /// With `are_last`, no piece stays behind.
    fn close_files(&mut self, are_last: bool, out: &mut Collector<()>) -> Result<()> {
        while let Some(file) = self.open_files.close_any()? {
            self.put(file, are_last, out)?;
        }
        while let Some(rolling) = self.rolling.as_mut().filter(|_| are_last) {
            let files = rolling.join_now(true, out)?;
            if files.is_empty() {
                break;
            }
            files.into_iter().for_each(|file| self.stage(file));
            self.uploads.push_back(&self.storage)?;
        }
        Ok(())
    }

    fn commit_up_to(&mut self, checkpoint: CheckpointId) {
        let is_due =
            |it: &&mut Pending| it.commit.is_none() && it.checkpoint.is_some_and(|id| id <= checkpoint);
        let due: Vec<_> = self.pending.iter_mut().filter(is_due).collect();
        if !due.is_empty() {
            let files = due.iter().map(|it| it.file.clone()).collect();
            let commit = self.io.spawn_commit(commit_all(self.storage.clone(), files));
            due.into_iter().for_each(|it| it.commit = Some(commit.clone()));
        }
    }

    fn sweep_now(&self, older_layouts: bool) -> Result<()> {
        let this = self.author;
        let is_obsolete = |it: Author| {
            it.is_earlier_attempt_of(this) || (older_layouts && it.is_of_older_layout_than(this))
        };
        let activity = format!("sweeping {}", self.staging.folder(&self.storage).describe(""));
        self.io.wait(activity, sweep(self.storage.clone(), self.staging, is_obsolete))
    }
}

impl<T: Record, F: OutputFormat<T>> Operator for FileWriter<T, F> {
    type In = T;
    type Out = ();

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<()>) -> Result<()> {
        for record in &batch.records {
            if self.open_files.needs_new_files(record)? {
                self.close_files(false, out)?;
            }
            self.open_files.write(record)?.into_iter().try_for_each(|file| self.put(file, false, out))?;
        }
        self.uploads.push_back(&self.storage)
    }

    fn tick(&mut self, _: Timestamp, out: &mut Collector<()>) -> Result<()> {
        let Some(rolling) = &mut self.rolling else { return Ok(()) };
        rolling.poll(out)?.into_iter().for_each(|file| self.stage(file));
        self.uploads.push_back(&self.storage)
    }

    fn finish(&mut self, out: &mut Collector<()>) -> Result<()> {
        if self.rolling.is_some() { self.close_files(true, out) } else { Ok(()) }
    }

    fn prepare_snapshot(&mut self, checkpoint: &Checkpoint, out: &mut Collector<()>) -> Result<()> {
        self.close_files(checkpoint.is_stop, out)
    }

    fn keyed_state(&mut self) -> Option<&mut dyn KeyedState> {
        Some(&mut self.rolling.as_mut()?.pieces.scope.backend)
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.pending.retain(|it| !it.commit.as_ref().is_some_and(Background::has_succeeded));
        for pending in &mut self.pending {
            pending.checkpoint.get_or_insert(checkpoint.id);
        }
        checkpoint.writes.extend(self.uploads.unfinished());
        checkpoint.state.list(STATE, self.pending.iter().map(|it| &it.file))
    }

    fn complete(&mut self, completion: Completion) -> Result<()> {
        self.commit_up_to(completion.checkpoint);
        if completion.last {
            for commit in self.pending.drain(..).filter_map(|it| it.commit) {
                self.io.wait(format!("committing to {}", self.storage.describe("")), commit.success())?;
            }
            // A stale attempt may have staged more since this one started.
            return self.sweep_now(completion.sweep_older_layouts || self.layout_sweep.is_some());
        }
        if completion.sweep_older_layouts && self.layout_sweep.is_none() {
            let (storage, this) = (self.storage.clone(), self.author);
            self.layout_sweep =
                Some(self.io.spawn(sweep(storage, self.staging, move |it| it.is_of_older_layout_than(this))));
        }
        Ok(())
    }
}
