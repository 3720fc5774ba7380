//! Keeps records until their checkpoint is complete, and then has a thread write them in a transaction.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use riffle_protocol::ids::CheckpointId;
use tokio::sync::oneshot;

use super::KafkaRecord;
use super::pending::{Buffer, Identity, PendingCommit};
use super::protocol::{Committer, TRANSACTION_BYTES};
use super::transactions::{Transactions, run};
use crate::Result;
use crate::connectors::deferred::{Deferred, Sealed};
use crate::connectors::kafka::client::on_thread;
use crate::control::Completion;
use crate::task::TaskIo;

/// Commits to make, and where to say how that went.
type Request = (Vec<PendingCommit>, oneshot::Sender<Result<()>>);

pub(super) struct ExactlyOnce {
    identity: Identity,
    buffer: Buffer,
    deferred: Deferred<PendingCommit>,
    requests: Sender<Request>,
}

impl Sealed for PendingCommit {
    fn checkpoint(&self) -> CheckpointId {
        self.checkpoint
    }

    fn size(&self) -> usize {
        self.size()
    }
}

impl ExactlyOnce {
    pub fn start(
        identity: Identity,
        committer: Committer<Transactions>,
        renewal_interval: Duration,
        deferred: Deferred<PendingCommit>,
        io: &TaskIo,
    ) -> Self {
        let (requests, received) = channel();
        io.spawn(on_thread(move || make_commits(committer, &received, renewal_interval)));
        Self { identity, buffer: Buffer::default(), deferred, requests }
    }

    pub fn keep(&mut self, record: &KafkaRecord) -> Result<()> {
        self.buffer.push(record)?;
        self.deferred.on_record(self.buffer.size());
        Ok(())
    }

    /// Returns all that the checkpoint must hold.
    pub fn seal(&mut self, checkpoint: CheckpointId) -> Vec<&PendingCommit> {
        self.deferred.seal(self.buffer.seal(&self.identity, checkpoint))
    }

    pub fn complete(&mut self, completion: Completion) -> Result<()> {
        self.deferred.complete(completion, |due| {
            let (reply, outcome) = oneshot::channel();
            _ = self.requests.send((due, reply));
            async move {
                // A thread that has ended is failing the task, with the real cause.
                let Ok(outcome) = outcome.await else { return std::future::pending().await };
                outcome
            }
        })
    }
}

fn size_of_all(commits: &[PendingCommit]) -> usize {
    commits.iter().map(PendingCommit::size).sum()
}

fn make_commits(
    mut committer: Committer<Transactions>,
    requests: &Receiver<Request>,
    renewal_interval: Duration,
) -> Result<()> {
    loop {
        match requests.recv_timeout(renewal_interval) {
            Ok((mut due, first_reply)) => {
                let mut later_replies = Vec::new();
                while size_of_all(&due) < TRANSACTION_BYTES
                    && let Ok((more, reply)) = requests.try_recv()
                {
                    due.extend(more);
                    later_replies.push(reply);
                }
                let outcome = run(committer.commit(&due));
                let has_failed = outcome.is_err();
                if first_reply.send(outcome).is_err() || has_failed {
                    return Ok(());
                }
                later_replies.into_iter().for_each(|reply| _ = reply.send(Ok(())));
            }
            Err(RecvTimeoutError::Timeout) => run(committer.renew_marker())?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
