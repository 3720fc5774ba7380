//! From a new process to a JobManager that leads: claim, load, begin the revision, write the first snapshot.

use std::sync::Arc;

use riffle_protocol::config::Settings;
use riffle_protocol::ids::RunId;

use super::copies::Embedder;
use super::journal::{
    Beginning, Claimant, JOURNAL_FOLDER, JobRecord, Journal, JournalError, SavedState, Store, claim,
};
use super::kept::jobs_in;
use super::{JobFolder, JobManager, JobMaster, Savepoint};
use crate::control::Clock;
use crate::graph::{JobGraph, Plan};
use crate::storage::Storage;
use crate::{Error, ErrorKind, Result};

/// A process that is about to become a job's JobManager.
pub(crate) struct Candidate {
    pub graph: Arc<JobGraph>,
    pub settings: Arc<Settings>,
    pub job_id: String,
    /// See [`Claimant::name`].
    pub name: String,
    /// How often one write of the journal may fail before the JobManager gives up.
    pub patience: u32,
    /// Whether a suspended job runs on without a new revision, as it does when a person starts it again.
    pub resumes: bool,
    /// Where the tasks of a local run without storage put their checkpoint files.
    pub scratch: Option<Storage>,
    pub embed: Embedder,
}

impl Candidate {
    pub async fn take_over(self) -> Result<JobManager> {
        let Self { graph, settings, job_id, name, patience, resumes, scratch, embed } = self;
        let (clock, plan) = (Clock::start(), graph.plan().clone());
        let folder = JobFolder::open(&settings, &job_id)?.or_files_in(scratch);
        let (revision, silence) = (settings.revision, folder.silence(&settings));
        let epoch = claim(&folder, &Claimant { name, nonce: fastrand::u64(..), revision, silence }).await?;
        tracing::info!("Claimed epoch {epoch} of job {} in {}.", plan.name, folder.describe(JOURNAL_FOLDER));

        let loaded = Journal::load(&folder, epoch).await?;
        check_run(&settings, loaded.as_ref(), &folder)?;
        if loaded.is_none() && settings.job_id.is_none() && settings.savepoint_path.is_none() {
            warn_of_earlier_run(&plan, &settings).await;
        }
        let mut record = match loaded {
            Some(mut record) if record.is_current(&plan, &settings)? => {
                record.note_takeover(epoch, clock.now());
                record
            }
            previous => begin_revision(previous.as_ref(), graph, &settings, &folder, embed, clock).await?,
        };
        record.follow_configuration(&plan)?;
        let plan = Arc::new(record.plan(&plan)?);
        if resumes {
            record.resume(clock.now());
        }
        if let Some(ending) = &record.ending {
            tracing::warn!(
                "Job {} has ended as {} before, and stays so. To go on from its state, raise `riffle.revision`.",
                plan.name,
                ending.state
            );
        }

        let journal = Journal::start(folder.clone(), epoch, record).await?;
        folder.set_patience(patience);
        let record = journal.record().clone();
        let master = JobMaster::new(settings.clone(), plan, epoch, record, fastrand::u64(..), clock.now());
        Ok(JobManager::new(master, journal, folder, settings, job_id, clock))
    }
}

async fn begin_revision(
    previous: Option<&JobRecord>,
    graph: Arc<JobGraph>,
    settings: &Arc<Settings>,
    folder: &JobFolder,
    embed: Embedder,
    clock: Clock,
) -> Result<JobRecord> {
    let plan = graph.plan().clone();
    let inherited = previous.map(|previous| previous.state_to_continue(settings)).transpose()?.flatten();
    let state = match (inherited, &settings.savepoint_path) {
        (Some(state), _) => state,
        (None, Some(path)) => {
            let savepoint = Savepoint::take_over(path, folder, &plan, settings).await?;
            savepoint.import(folder, JobRecord::import_id(previous), embed, settings).await?
        }
        (None, None) => SavedState { origin: settings.state_origin, ..SavedState::default() },
    };
    let (known, shared, runtime) =
        (state.source_setups.clone(), settings.clone(), tokio::runtime::Handle::current());
    let resolving = tokio::task::spawn_blocking(move || graph.resolve_sources(&known, &shared, &runtime));
    let source_setups = resolving.await.map_err(Error::msg)?.map_err(|error| match error.kind() {
        ErrorKind::Fatal => JournalError::Unfit(format!("{error:#}")).into(),
        ErrorKind::Retryable => error,
    })?;
    let beginning = Beginning { run: RunId(fastrand::u64(..)), state, source_setups, time: clock.now() };
    Ok(JobRecord::begin(previous, beginning, &plan, settings)?)
}

/// An id that follows from the command line changes with it, and the job then starts afresh beside its own state.
async fn warn_of_earlier_run(plan: &Plan, settings: &Settings) {
    let parent = settings.checkpoint_dir.as_ref().or(settings.journal_dir.as_ref());
    let Some(Ok(parent)) = parent.map(|parent| Storage::open(parent, settings)) else { return };
    let uids: Vec<_> = plan.vertices.iter().flat_map(|vertex| &vertex.operators).map(|it| &it.uid).collect();
    for job in jobs_in(&parent).await {
        if job.record.saved_state().baseline.operators.keys().any(|uid| uids.contains(&uid)) {
            return tracing::warn!(
                "Job {} starts from the beginning, though what looks like an earlier run of it has checkpoints in {}. \
                 A job's folder follows from the name of its binary and its arguments. To go on from that run \
                 instead, add `-D riffle.job-id={}`.",
                plan.name,
                job.summary(),
                job.job_id()
            );
        }
    }
}

/// "Never started" and "journal lost" look alike in storage. Only whoever saw the job run can tell them apart.
fn check_run(
    settings: &Settings,
    loaded: Option<&JobRecord>,
    folder: &JobFolder,
) -> Result<(), JournalError> {
    let Some(expected) = &settings.expected_run_id else { return Ok(()) };
    let problem = match loaded {
        Some(record) if record.run.to_string() == *expected => return Ok(()),
        Some(record) => format!("holds run {}, but the job has run as {expected}", record.run),
        None => format!("is missing, but the job has run (as {expected})"),
    };
    Err(JournalError::Damaged { file: folder.describe(JOURNAL_FOLDER), problem })
}
