//! Registration, both heartbeats, and broken connections.

use std::time::Duration;

use riffle_protocol::ids::{RegionId, TaskManagerId};
use riffle_protocol::state::LossCause;

use super::JobMaster;
use crate::control::{Command, ExecutionReport, Order, Registration, Time};
use crate::jobmanager::machine::{Action, ConnectionId};
use crate::jobmanager::resources::Worker;

impl JobMaster {
    pub(super) fn on_registration(&mut self, connection: ConnectionId, registration: Registration) {
        let id = registration.host.id.clone();
        let run = self.ledger.durable.run;
        if registration.leader.is_some_and(|(its_run, epoch)| its_run == run && epoch > self.epoch) {
            return self.resources.actions.push(Action::Fenced);
        }
        if self.resources.worker(&id).is_some_and(|known| known.registration > registration.number) {
            return self.resources.actions.push(Action::Close(connection));
        }
        if let Some((reason, retry)) = self.objection_to(&registration) {
            if self.last_refusal.as_ref() != Some(&reason) {
                tracing::warn!("Refused a registration: {reason}");
            }
            self.last_refusal = Some(reason.clone());
            return self.refuse(connection, reason, retry);
        }
        // A deleted pod runs on for a moment. That is no problem for status to show.
        if let Some(lost) = self.lost.iter().find(|lost| lost.disowned && lost.id == id) {
            let reason = format!("TaskManager {} has been reported as gone ({})", id.name, lost.cause);
            tracing::info!("Refused a registration: {reason}");
            return self.refuse(connection, reason, false);
        }

        for predecessor in self.resources.at_address(&registration.host.address) {
            if predecessor.incarnation < id.incarnation {
                self.lose(&predecessor, LossCause::Unreachable, "a new process has taken its port");
            }
        }
        tracing::info!(
            "Registered TaskManager {id} at {} with {} slots.",
            registration.host.address,
            registration.slots
        );
        self.lost.retain(|lost| lost.id != id);
        self.drop_connection(&id);
        self.resources.register(
            connection,
            &registration,
            self.now,
            self.now + self.settings.heartbeat_timeout,
        );
        self.next_expiry =
            self.next_expiry.min(self.resources.worker(&id).map_or(Time::MAX, Worker::next_expiry));
        self.resources.send(&id, Order::Welcome { run, epoch: self.epoch, floor: self.next_checkpoint - 1 });

        // What went out on an earlier connection has been applied by now, or never will be.
        let applied = self.resources.worker(&id).map_or(0, |worker| worker.sent);
        self.compare_executions(&id, applied, registration.executions);
        for region in self.regions_on(&id) {
            self.tell_latest_completion(region, Some(&id));
        }
        self.resources.beat(&id, self.round);
    }

    fn refuse(&mut self, connection: ConnectionId, reason: String, retry: bool) {
        let refusal = Command { number: 0, order: Order::Refuse { reason, retry } };
        self.resources.actions.extend([Action::Send(connection, refusal), Action::Close(connection)]);
    }

    /// Why a TaskManager does not fit this job, and whether that could change.
    fn objection_to(&self, registration: &Registration) -> Option<(String, bool)> {
        let Registration { host, revision, fingerprint, .. } = registration;
        let (name, own_revision) = (&host.id.name, self.ledger.durable.revision);
        if *revision != own_revision {
            let reason =
                format!("TaskManager {name} runs revision {revision}, and the JobManager {own_revision}");
            Some((reason, *revision > own_revision))
        } else if *fingerprint != self.fingerprint {
            let reason = format!(
                "TaskManager {name} built graph {fingerprint:016x}, and the JobManager {:016x}: give both the same \
                 binary, arguments and configuration, and build the graph from those alone",
                self.fingerprint
            );
            Some((reason, false))
        } else {
            None
        }
    }

    pub(super) fn on_heartbeat(
        &mut self,
        id: &TaskManagerId,
        round: u64,
        applied: u64,
        executions: Vec<ExecutionReport>,
    ) {
        let Some(worker) = self.resources.worker_mut(id) else { return };
        (worker.heard, worker.expires) = (self.now, self.now + self.settings.heartbeat_timeout);
        if self.resources.on_answer(id, round) {
            // Their checkpoints may have waited for this.
            self.marked.extend(self.regions_on(id));
        }
        self.compare_executions(id, applied, executions);
    }

    pub(super) fn on_closed(&mut self, connection: ConnectionId) {
        if let Some(id) = self.resources.on_connection(connection) {
            tracing::info!("The connection to TaskManager {id} broke.");
            self.drop_connection(&id);
            self.resources.beat(&id, self.round);
        }
    }

    pub(super) fn on_probe_refused(&mut self, id: &TaskManagerId) {
        if self.resources.worker(id).is_some_and(|worker| worker.connection.is_none()) {
            self.lose(id, LossCause::Unreachable, "its port refuses connections");
        }
    }

    /// Acknowledgements may be lost with a connection, so the checkpoints that wait for them are given up.
    fn drop_connection(&mut self, id: &TaskManagerId) {
        self.resources.disconnect(id);
        for region in self.regions_on(id) {
            self.abort_checkpoint(region, &format!("the connection to TaskManager {} broke", id.name));
        }
    }

    /// How long ago a TaskManager last answered the JobMaster, and the ResourceManager.
    pub(super) fn silence_of(&self, worker: &Worker) -> [Duration; 2] {
        [worker.heard, worker.reported_slots].map(|at| self.now.saturating_sub(at))
    }

    pub(super) fn expire_heartbeats(&mut self) {
        if self.now < self.next_expiry {
            return;
        }
        let silent = self.resources.workers().filter(|worker| worker.expires <= self.now);
        for (id, registered) in silent.map(|it| (it.host.id.clone(), it.slot_count > 0)).collect::<Vec<_>>() {
            let detail = if registered {
                format!("no answer for {:?}", self.settings.heartbeat_timeout)
            } else {
                "it did not register with the new JobManager in time".to_owned()
            };
            self.lose(&id, LossCause::Silent, &detail);
        }
        for id in self.resources.expired_offers(self.now) {
            tracing::warn!(
                "TaskManager {id} sends no slot reports. Its free slots are withdrawn until it registers again."
            );
            self.tally.resource_manager_timeouts += 1;
            self.drop_connection(&id);
        }
        self.next_expiry = self.resources.workers().map(Worker::next_expiry).min().unwrap_or(Time::MAX);
    }

    /// Learns at once which of the TaskManagers that matter to a region have outlived its failure.
    pub(super) fn ask_who_is_there(&mut self, id: RegionId) {
        let region = &mut self.regions[id as usize];
        region.round = self.round;
        region.sites.iter().for_each(|site| self.resources.ask(&site.task_manager, self.round));
        self.resources.ask_candidates(&region.shared_slots, self.round);
    }

    pub(super) fn send_heartbeats(&mut self) {
        if self.now >= self.next_beat {
            for id in self.task_manager_ids() {
                self.resources.beat(&id, self.round);
            }
            // The first beat comes before any TaskManager could have registered.
            if self.next_beat > self.took_over {
                self.log_shortage();
            }
            self.next_beat = self.now + self.settings.heartbeat_interval;
            let sweep = std::mem::take(&mut self.sweep_due).then(|| self.sweep());
            self.resources.actions.extend(sweep.map(Action::Sweep));
        }
    }

    fn log_shortage(&mut self) {
        let shortage = self.slot_shortage();
        if let Some(shortage) = shortage.as_ref().filter(|_| shortage != self.reported_shortage) {
            tracing::warn!("Waiting for slots: {shortage}.");
        }
        self.reported_shortage = shortage;
    }
}
