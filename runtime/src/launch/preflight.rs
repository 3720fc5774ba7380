//! Proves that a new revision could take over, before the one that runs is stopped. It changes nothing.

use std::time::Duration;

use riffle_protocol::config::Settings;
use riffle_protocol::env;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::Job;
use crate::control::{Transport, wire};
use crate::graph::StoredSchemas;
use crate::jobmanager::journal::Requirements;
use crate::jobmanager::{JobFolder, Savepoint};
use crate::state::{Remarks, read_schemas};
use crate::storage::Storage;
use crate::{Error, Result};

/// How long a JobManager that is away is waited for.
const PATIENCE: Duration = Duration::from_secs(10);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const READ_TRIES: u32 = 5;
/// How long functions may take to open.
const TRIAL_PATIENCE: Duration = Duration::from_secs(20);
/// Of a longer termination message, Kubernetes keeps only the end.
const MAX_VERDICT_BYTES: usize = 3000;

/// Getting here has shown that the image starts and that the graph builds.
pub(super) async fn run(job: Job) -> Result<()> {
    Transport::new(&job.settings).await?;
    let (requirements, schemas, unchecked) = stored_state(&job).await?;
    let mut remarks = job.graph.account_for(&requirements.operators);
    if let Some(refusal) = remarks.refused.first() {
        remarks.log();
        return Err(refusal.as_str().into());
    }
    let max_parallelism = requirements.check(job.graph.plan(), &job.settings)?;
    let runtime = tokio::runtime::Handle::current();
    let check = move || {
        job.graph.resolve_sources(&requirements.source_setups, &job.settings, &runtime)?;
        Result::<_>::Ok(job.graph.try_restore(&schemas, max_parallelism, TRIAL_PATIENCE, &runtime))
    };
    remarks.merge(tokio::task::spawn_blocking(check).await.map_err(Error::msg)??);
    remarks.unchecked.extend(unchecked);
    remarks.log();
    if let Some((first, others)) = remarks.refused.split_first() {
        others.iter().for_each(|refusal| tracing::error!("Refused: {refusal}."));
        let more = (!others.is_empty()).then(|| format!(". The log has {} more", others.len()));
        return Err(format!("{first}{}", more.unwrap_or_default()).into());
    }
    tracing::info!("The job can take over.");
    if let Some(file) = super::variable(env::TERMINATION_LOG) {
        tokio::fs::write(file, verdict(&remarks)).await?;
    }
    Ok(())
}

/// An operator that does not ask for remarks would take them for a failure.
fn verdict(Remarks { allowed, unchecked, .. }: &Remarks) -> String {
    let mut verdict = env::PREFLIGHT_PASSED.to_owned();
    if super::variable(env::PREFLIGHT_REMARKS).is_some() {
        verdict.extend(allowed.iter().map(|remark| format!("\nAllowed: {remark}.")));
        verdict.extend(unchecked.iter().map(|remark| format!("\nNot checked: {remark}.")));
        verdict.truncate(verdict.floor_char_boundary(MAX_VERDICT_BYTES));
    }
    verdict
}

/// What the state requires, its schemas, and why some of those are missing.
async fn stored_state(job: &Job) -> Result<(Requirements, StoredSchemas, Option<String>)> {
    let mut tries = 0;
    loop {
        let (requirements, folder) = match requirements(job).await? {
            Ok(found) => found,
            Err(why) => return Ok((Requirements::default(), StoredSchemas::new(), why.map(str::to_owned))),
        };
        tries += 1;
        let read = timeout(PATIENCE, schemas_in(&requirements, &folder)).await;
        let (schemas, unchecked) = match read.unwrap_or_else(|_| Err("the storage does not answer".into())) {
            Ok(schemas) if requirements.snapshots.is_empty() => {
                (schemas, Some("the job has no checkpoint, or its release tells of no schemas".to_owned()))
            }
            Ok(schemas) => (schemas, None),
            // A job that runs deletes a checkpoint once it has a newer one.
            Err(_) if tries < READ_TRIES => continue,
            Err(cause) => {
                (StoredSchemas::new(), Some(format!("the state's schemas cannot be read: {cause:#}")))
            }
        };
        return Ok((requirements, schemas, unchecked));
    }
}

async fn schemas_in(requirements: &Requirements, folder: &Storage) -> Result<StoredSchemas> {
    let mut all = StoredSchemas::new();
    for (handle, uids) in &requirements.snapshots {
        let found = read_schemas(handle, folder).await?;
        for (uid, schemas) in found.into_iter().filter(|(uid, _)| uids.contains(uid)) {
            let known = all.entry(uid).or_default();
            if !known.contains(&schemas) {
                known.push(schemas);
            }
        }
    }
    Ok(all)
}

/// The requirements, and the folder of their snapshots. Otherwise, why there is state that cannot be checked, if there is.
type Found = Result<(Requirements, Storage), Option<&'static str>>;

async fn requirements(Job { settings, token, id, .. }: &Job) -> Result<Found> {
    if settings.state_origin >= settings.revision {
        let Some(path) = &settings.savepoint_path else { return Ok(Err(None)) };
        if settings.journal_dir.as_ref().is_some_and(|dir| path.starts_with(dir)) {
            return Ok(Err(Some("the savepoint is on the JobManager's volume, out of this pod's sight")));
        }
        let requirements = Savepoint::requirements(path, &JobFolder::open(settings, id)?, settings).await?;
        return Ok(Ok((requirements, Savepoint::open(path, settings).await?.into_folder())));
    }
    let mut running = Settings::clone(settings);
    if let Some(folder) = super::variable(env::RUNNING_TLS_DIR) {
        running.tls_dir = Some(folder).filter(|folder| folder != env::NO_TLS);
        running.tls_name = super::variable(env::RUNNING_TLS_NAME);
    }
    let transport = Transport::new(&running).await;
    let Ok(transport) = transport.inspect_err(|error| tracing::warn!("{error:#}")) else {
        return Ok(Err(Some("the JobManager's TLS cannot be spoken, so the job's state was not checked")));
    };
    let inquire = || async {
        let stream = TcpStream::connect((settings.rpc_address.as_str(), settings.rpc_port)).await?;
        wire::inquire(transport.connect(stream).await?, token.as_ref()).await
    };
    let answered = async {
        loop {
            match timeout(ATTEMPT_TIMEOUT, inquire()).await {
                Ok(Ok(requirements)) => return requirements,
                Ok(Err(error)) => tracing::info!("Waiting for the JobManager: {error}."),
                Err(_) => tracing::info!("Waiting for the JobManager: no answer."),
            }
            sleep(RETRY_DELAY).await;
        }
    };
    // A broken job must be upgradable. The new revision makes the same checks when it starts.
    let Ok(requirements) = timeout(PATIENCE, answered).await else {
        return Ok(Err(Some("the JobManager does not answer, so the job's state was not checked")));
    };
    // Without shared storage, all snapshots are in the answer.
    Ok(Ok((requirements, JobFolder::shared_storage(settings, id)?.unwrap_or_else(Storage::in_memory))))
}
