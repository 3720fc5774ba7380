//! Runs one operation at a JobManager, off the reconcile's path. Every request may be repeated.

use std::time::Duration;

use reqwest::Client;
use riffle_protocol::api::{
    DISPOSALS_PATH, Disposal, SNAPSHOTS_PATH, SnapshotRequest, SnapshotStatus, StatusQuery,
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::operation::{Operation, OperationStatus};
use crate::children::Token;
use crate::follower::fetch;
use crate::job_manager::Target;

/// A disposal is answered only when the files are gone.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_PAUSE: Duration = Duration::from_millis(250);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
const MAX_REFUSAL_BYTES: usize = 16 << 10;

/// Runs an operation until it is done, or is dropped.
pub struct Requester {
    pub target: Target,
    pub operation: Operation,
    progress: watch::Receiver<Option<OperationStatus>>,
    task: JoinHandle<()>,
}

impl Requester {
    /// `changed` is called after each change of [`Self::operation_status`].
    pub fn start(
        http: Client,
        target: Target,
        token: Token,
        operation: Operation,
        changed: impl Fn() + Send + 'static,
    ) -> Self {
        let (sender, progress) = watch::channel(None);
        let mut connection =
            Connection { http, target: target.clone(), token, query: StatusQuery::default() };
        let task_operation = operation.clone();
        let task = tokio::spawn(async move {
            loop {
                let progress = connection.attempt(&task_operation).await.unwrap_or_else(|why| {
                    OperationStatus::Blocked(format!("the JobManager's pod {} {why}", connection.target.pod))
                });
                let pause = match &progress {
                    OperationStatus::Disposed
                    | OperationStatus::Listed(SnapshotStatus { result_time: Some(_), .. }) => None,
                    OperationStatus::Sent | OperationStatus::Listed(_) | OperationStatus::Unlisted(_) => {
                        Some(POLL_PAUSE)
                    }
                    OperationStatus::Blocked(_) => Some(RETRY_PAUSE),
                };
                if sender.send_replace(Some(progress.clone())) != Some(progress) {
                    changed();
                }
                let Some(pause) = pause else { return };
                sleep(pause).await;
            }
        });
        Self { target, operation, progress, task }
    }

    pub fn operation_status(&self) -> Option<OperationStatus> {
        self.progress.borrow().clone()
    }
}

impl Drop for Requester {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Connection {
    http: Client,
    target: Target,
    token: Token,
    /// Makes the next request for status wait for a change.
    query: StatusQuery,
}

impl Connection {
    async fn attempt(&mut self, operation: &Operation) -> Result<OperationStatus, String> {
        // Status comes first also because it proves that the address is still this job's, before the token goes.
        let status = fetch(&self.http, &self.target, std::mem::take(&mut self.query)).await?;
        let id = match operation {
            Operation::Take(SnapshotRequest { id, .. }) | Operation::Await(id) => id,
            Operation::Dispose(path) => {
                self.post(DISPOSALS_PATH, &Disposal { path: path.clone() }).await?;
                return Ok(OperationStatus::Disposed);
            }
        };
        let progress = match (status.snapshots.into_iter().find(|listed| listed.id == *id), operation) {
            (Some(listed), _) => OperationStatus::Listed(listed),
            (None, Operation::Take(request)) => {
                self.post(SNAPSHOTS_PATH, request).await.map(|()| OperationStatus::Sent)?
            }
            (None, _) => OperationStatus::Unlisted(id.clone()),
        };
        self.query = StatusQuery { epoch: Some(status.epoch), version: Some(status.version) };
        Ok(progress)
    }

    async fn post(&self, path: &str, body: &impl Serialize) -> Result<(), String> {
        #[derive(Default, Deserialize)]
        struct Refusal {
            errors: Vec<String>,
        }

        let request = self.http.post(self.target.url(path));
        let request = request.bearer_auth(&self.token.0).json(body).timeout(ANSWER_TIMEOUT);
        let mut response = request.send().await.map_err(|error| {
            tracing::debug!(pod = self.target.pod, ?error, "no answer");
            "does not answer the request"
        })?;
        if response.status().is_success() {
            return Ok(());
        }
        let mut body = Vec::new();
        while body.len() < MAX_REFUSAL_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let Refusal { errors } = serde_json::from_slice(&body).unwrap_or_default();
        Err([vec![format!("answers {}", response.status())], errors].concat().join(": "))
    }
}
