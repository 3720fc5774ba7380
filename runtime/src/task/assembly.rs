//! What the graph needs to put a task's chain together: restored state, channels and contexts.

use std::collections::BTreeMap;

use riffle_protocol::ids::TaskId;

use super::checkpoint::{describe, load};
use super::{Consumers, Inlet, Inputs, OperatorContext, SourceHead, TaskIo, TaskServices};
use crate::Result;
use crate::control::TaskDeployment;
use crate::formats::{Host, Subtask};
use crate::metrics::{Role, RunningTask};
use crate::network::{ChannelId, PeerList, Receiver, Sender};
use crate::state::{RestoredState, StateHost};

/// A task's operators, open and joined.
pub(crate) enum Chain {
    Source(SourceHead),
    Consumer(Box<dyn Inlet>, Vec<Receiver>),
}

pub(crate) struct Assembly {
    pub deployment: TaskDeployment,
    pub(super) subtask: Subtask,
    pub(super) services: TaskServices,
    pub(super) io: TaskIo,
    pub(super) state_host: StateHost,
    pub(super) restored: BTreeMap<String, RestoredState>,
}

impl Assembly {
    /// Stops the task's processing time at `now`, before any operator reads it.
    pub fn set_time(&self, now: super::Timestamp) {
        self.io.mailbox.set_time(now);
    }

    /// Completes the deployment, if that only says which TaskManager knows where the other tasks run.
    pub(super) fn find_peers(&mut self) -> Result<Option<PeerList>> {
        let TaskDeployment { region, attempt, peers, commit_only: false, .. } = &mut self.deployment else {
            return Ok(None);
        };
        let list = self.services.network.peer_list((*region, *attempt), peers.clone(), &*self.io.mailbox);
        let list = self.io.wait("asking another TaskManager where the tasks run", list)?;
        *peers = list.peers.clone();
        Ok(Some(list))
    }

    /// Loads the state of the operators with these uids, a snapshot at a time.
    pub fn restore(&mut self, uids: &[&str]) -> Result<()> {
        let mut states: Vec<_> = uids.iter().map(|uid| RestoredState::new(uid, self.subtask)).collect();
        let (storage, names) = (self.services.checkpoints.as_ref(), uids.join("`, `"));
        for parts in std::mem::take(&mut self.deployment.restore.parts).chunk_by(|a, b| a.handle == b.handle)
        {
            let place = describe(&parts[0], storage);
            let added = self.io.mailbox.doing(format!("restoring `{names}` from {place}"), || {
                let snapshot = load(&parts[0], storage, &self.io)?;
                parts.iter().try_for_each(|part| states.iter_mut().try_for_each(|it| it.add(&snapshot, part)))
            });
            added.map_err(|cause| cause.context(format_args!("cannot restore from {place}")))?;
        }
        self.restored = uids.iter().map(ToString::to_string).zip(states).collect();
        Ok(())
    }

    /// In place of [`Self::restore`], for a trial open.
    pub fn set_restored(&mut self, uid: &str, state: impl FnOnce(Subtask) -> RestoredState) {
        self.restored.insert(uid.to_owned(), state(self.subtask));
    }

    pub fn publish_metrics(&self, vertex_id: String, name: &str) {
        let (mailbox, subtask, attempt) = (&self.io.mailbox, self.subtask.index, self.deployment.attempt);
        let (name, meters) = (name.to_owned(), mailbox.meters.clone());
        mailbox.metrics.open(RunningTask { vertex_id, name, subtask, attempt, meters });
    }

    /// The consumers of an operator, as yet none. Ask for those of the chain's head first.
    pub fn consumers_of(&self, uid: &str, name: &str, role: Role) -> Consumers {
        Consumers::new(self.io.mailbox.meters.add_operator(uid, name, role))
    }

    pub fn operator_context(
        &mut self,
        uid: &str,
        name: &str,
        label: &str,
        inputs: Inputs,
    ) -> OperatorContext {
        OperatorContext {
            name: name.to_owned(),
            label: label.to_owned(),
            uid: uid.to_owned(),
            subtask: self.subtask,
            attempt: self.deployment.attempt,
            settings: self.services.settings.clone(),
            io: self.io.clone(),
            inputs,
            state_host: self.state_host.clone(),
            restored: self.restored.remove(uid).unwrap_or_else(|| RestoredState::new(uid, self.subtask)),
        }
    }

    pub fn sender(&self, edge: u32, consumer: TaskId) -> Result<Sender> {
        let id = self.channel(edge, self.subtask.index, consumer.subtask);
        Ok(self.services.network.sender(id, self.host(consumer)?, self.io.mailbox.clone()))
    }

    pub fn receiver(&self, edge: u32, producer: TaskId) -> Result<Receiver> {
        let id = self.channel(edge, producer.subtask, self.subtask.index);
        let (region, endpoint) = (self.deployment.region, self.io.mailbox.clone());
        Ok(self.services.network.receiver(id, region, self.host(producer)?, endpoint, &self.io.runtime))
    }

    fn channel(&self, edge: u32, producer: u32, consumer: u32) -> ChannelId {
        ChannelId { attempt: self.deployment.attempt, edge, producer, consumer }
    }

    fn host(&self, task: TaskId) -> Result<&Host> {
        let peers = &self.deployment.peers;
        let host = peers.host_of.get(&task).and_then(|&index| peers.hosts.get(index as usize));
        Ok(host.ok_or_else(|| format!("the deployment does not say where {task:?} runs"))?)
    }
}
