//! The ResourceManager: TaskManagers, their connections and heartbeats, and their slots.

#![deny(clippy::disallowed_methods)]

mod allocation;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use riffle_protocol::ids::{RegionId, TaskManagerId};

use self::allocation::{Offers, sharers};
use self::waiting::{Lack, Waiting};
use super::machine::{Action, ConnectionId};
use super::sharing::SharedSlot;
use crate::control::{Command, Order, Registration, Time};
use crate::formats::Host;

/// A TaskManager that has registered, or that the journal expects.
pub(super) struct Worker {
    pub host: Host,
    /// 0 until it has registered.
    pub slot_count: u32,
    /// It has as many slots as the job asks for.
    pub is_elastic: bool,
    /// The number of its latest registration.
    pub registration: u64,
    pub connection: Option<ConnectionId>,
    /// The highest round that it has answered on this connection.
    answered: Option<u64>,
    /// The highest round in which it has been asked.
    asked: u64,
    /// The number of the last command sent to it.
    pub sent: u64,
    /// When it last answered each heartbeat, or else became known.
    pub heard: Time,
    pub reported_slots: Time,
    /// When the JobMaster's heartbeat expires.
    pub expires: Time,
    /// Set once it is terminating: when its regions must move, whether or not they have somewhere to go.
    pub move_by: Option<Time>,
    /// The regions that have moved off it, each with the restart count that this gave it.
    pub moved: Vec<(RegionId, u32)>,
    /// When the ResourceManager's heartbeat expires.
    offer_expires: Time,
    allocated: BTreeMap<u32, SharedSlot>,
    /// Slots that are not allocated, and in which no stale task runs.
    free: BTreeSet<u32>,
}

impl Worker {
    pub fn free_slots(&self) -> usize {
        self.free.len()
    }

    pub fn used_slots(&self) -> usize {
        self.allocated.len()
    }

    /// Whether it has been heard from since the failure that began `round`.
    pub fn has_answered(&self, round: u64) -> bool {
        self.answered.is_some_and(|answered| answered >= round)
    }

    /// When the next heartbeat of either kind expires.
    pub fn next_expiry(&self) -> Time {
        self.expires.min(self.connection.map_or(Time::MAX, |_| self.offer_expires))
    }

    /// Its free slots, once it has answered on this connection.
    fn offered_slots(&self) -> usize {
        self.answered.map_or(0, |_| self.free.len())
    }

    /// All its slots, unless it is leaving.
    fn lasting_slots(&self) -> u64 {
        if self.move_by.is_some() { 0 } else { self.slot_count.into() }
    }
}

pub(super) struct ResourceManager {
    workers: BTreeMap<TaskManagerId, Worker>,
    by_connection: BTreeMap<ConnectionId, TaskManagerId>,
    by_address: BTreeSet<(String, TaskManagerId)>,
    lasting_slots: u64,
    elastic_slots: u32,
    offers: Offers,
    /// Where each shared slot is. It stays there until that TaskManager leaves or is lost. A JobManager that took
    /// over in the middle of a move finds it in two places, of which the last counts.
    bindings: Vec<Vec<(TaskManagerId, u32)>>,
    /// The regions that have a task in each shared slot.
    sharers: Vec<Vec<RegionId>>,
    waiting: Waiting,
    offer_timeout: Duration,
    actions: Vec<Action>,
}

impl ResourceManager {
    /// `regions` has the shared slot of each task of each region.
    pub fn new(shared_slots: u32, regions: &[Vec<SharedSlot>], offer_timeout: Duration) -> Self {
        Self {
            workers: BTreeMap::new(),
            by_connection: BTreeMap::new(),
            by_address: BTreeSet::new(),
            lasting_slots: 0,
            elastic_slots: shared_slots,
            offers: Offers::default(),
            bindings: vec![Vec::new(); shared_slots as usize],
            sharers: sharers(shared_slots, regions),
            waiting: Waiting::default(),
            offer_timeout,
            actions: Vec::new(),
        }
    }

    pub fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.workers.values()
    }

    pub fn ids(&self) -> Vec<TaskManagerId> {
        self.workers.keys().cloned().collect()
    }

    /// The messages, closings and probes since the last call.
    pub fn take_actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    pub fn worker(&self, id: &TaskManagerId) -> Option<&Worker> {
        self.workers.get(id)
    }

    pub fn worker_mut(&mut self, id: &TaskManagerId) -> Option<&mut Worker> {
        self.workers.get_mut(id)
    }

    pub fn on_connection(&self, connection: ConnectionId) -> Option<TaskManagerId> {
        self.by_connection.get(&connection).cloned()
    }

    pub fn at_address(&self, address: &str) -> Vec<TaskManagerId> {
        let first = (address.to_owned(), TaskManagerId { name: String::new(), incarnation: 0 });
        self.by_address.range(first..).take_while(|it| it.0 == address).map(|(_, id)| id.clone()).collect()
    }

    /// The slots of all TaskManagers that are not leaving.
    pub fn slots_available(&self) -> u32 {
        self.lasting_slots.try_into().unwrap_or(u32::MAX)
    }

    /// Knows a TaskManager from now on, if it did not already.
    pub fn expect(&mut self, host: &Host, now: Time, expires: Time) -> &mut Worker {
        if !self.workers.contains_key(&host.id) {
            self.by_address.insert((host.address.clone(), host.id.clone()));
        }
        self.workers.entry(host.id.clone()).or_insert_with(|| Worker {
            host: host.clone(),
            slot_count: 0,
            is_elastic: false,
            registration: 0,
            connection: None,
            answered: None,
            asked: 0,
            sent: 0,
            heard: now,
            reported_slots: now,
            expires,
            move_by: None,
            moved: Vec::new(),
            offer_expires: expires,
            allocated: BTreeMap::new(),
            free: BTreeSet::new(),
        })
    }

    pub fn register(
        &mut self,
        connection: ConnectionId,
        registration: &Registration,
        now: Time,
        expires: Time,
    ) {
        let id = &registration.host.id;
        self.disconnect(id);
        self.by_connection.insert(connection, id.clone());
        let worker = self.expect(&registration.host, now, expires);
        (worker.connection, worker.heard, worker.expires) = (Some(connection), now, expires);
        worker.registration = registration.number;
        worker.is_elastic = registration.slots.is_none();
        let slots = registration.slots.unwrap_or(self.elastic_slots);
        self.change(id, |worker| worker.slot_count = slots);
        self.report_slots(id, &registration.occupied, now);
    }

    /// Gives the TaskManager of a local run this many slots.
    pub fn stretch(&mut self, slots: u32) {
        self.elastic_slots = slots;
        let elastic = self.workers().filter(|worker| worker.is_elastic && worker.slot_count != slots);
        for id in elastic.map(|worker| worker.host.id.clone()).collect::<Vec<_>>() {
            self.change(&id, |worker| {
                worker.slot_count = slots;
                worker.free.retain(|slot| *slot < slots);
            });
            self.send(&id, Order::ResourceManagerBeat);
        }
    }

    pub fn report_slots(&mut self, id: &TaskManagerId, occupied: &[u32], now: Time) {
        let expires = now + self.offer_timeout;
        self.change(id, |worker| {
            worker.free = (0..worker.slot_count).filter(|_| worker.move_by.is_none()).collect();
            for slot in occupied.iter().chain(worker.allocated.keys()) {
                worker.free.remove(slot);
            }
            (worker.reported_slots, worker.offer_expires) = (now, expires);
        });
    }

    /// Notes an answer to the JobMaster's heartbeat.
    pub fn hear(&mut self, id: &TaskManagerId, now: Time, expires: Time) {
        if let Some(worker) = self.workers.get_mut(id) {
            (worker.heard, worker.expires) = (now, expires);
        }
    }

    /// Closes a connection on which no TaskManager is registered.
    pub fn close(&mut self, connection: ConnectionId) {
        self.actions.push(Action::Close(connection));
    }

    pub fn refuse(&mut self, connection: ConnectionId, reason: String, retry: bool) {
        self.actions
            .push(Action::Send(connection, Command { number: 0, order: Order::Refuse { reason, retry } }));
        self.close(connection);
    }

    /// Closes a TaskManager's connection and withdraws its free slots. Its tasks may well run on.
    pub fn disconnect(&mut self, id: &TaskManagerId) {
        self.change(id, |worker| (worker.answered, worker.free) = (None, BTreeSet::new()));
        if let Some(connection) = self.workers.get_mut(id).and_then(|worker| worker.connection.take()) {
            self.by_connection.remove(&connection);
            self.actions.push(Action::Close(connection));
        }
    }

    pub fn remove(&mut self, id: &TaskManagerId) -> Option<Worker> {
        self.disconnect(id);
        self.unbind_all(id);
        let worker = self.workers.remove(id)?;
        self.lasting_slots -= worker.lasting_slots();
        self.by_address.remove(&(worker.host.address.clone(), id.clone()));
        Some(worker)
    }

    /// Gives a terminating TaskManager no more work. Returns whether that is news.
    pub fn let_leave(&mut self, id: &TaskManagerId, move_by: Time) -> bool {
        let is_news = self.workers.get(id).is_some_and(|worker| worker.move_by.is_none());
        if is_news {
            self.change(id, |worker| (worker.move_by, worker.free) = (Some(move_by), BTreeSet::new()));
            self.unbind_all(id);
        }
        is_news
    }

    /// Sends an order if there is a connection, and returns its number.
    pub fn send(&mut self, id: &TaskManagerId, order: Order) -> u64 {
        let Some(worker) = self.workers.get_mut(id) else { return 0 };
        if let Some(connection) = worker.connection {
            worker.sent += 1;
            self.actions.push(Action::Send(connection, Command { number: worker.sent, order }));
        }
        worker.sent
    }

    /// Sends both heartbeats, or probes a TaskManager that has no connection.
    pub fn beat(&mut self, id: &TaskManagerId, round: u64) {
        let Some(worker) = self.workers.get_mut(id) else { return };
        worker.asked = worker.asked.max(round);
        if worker.connection.is_none() {
            return self.actions.push(Action::Probe(worker.host.clone()));
        }
        let allocated_slots = worker.allocated.keys().copied().collect();
        self.send(id, Order::JobMasterBeat { round, allocated_slots });
        self.send(id, Order::ResourceManagerBeat);
    }

    /// Beats, unless the TaskManager has been asked in `round` already.
    pub fn ask(&mut self, id: &TaskManagerId, round: u64) {
        if self.workers.get(id).is_some_and(|worker| worker.asked < round) {
            self.beat(id, round);
        }
    }

    /// Takes an answer to the JobMaster's heartbeat, and returns whether it is the first on its connection.
    pub fn on_answer(&mut self, id: &TaskManagerId, round: u64) -> bool {
        let Some(worker) = self.workers.get(id).filter(|worker| !worker.has_answered(round)) else {
            return false;
        };
        let is_first = worker.answered.is_none();
        if !worker.free.is_empty() {
            self.waiting.relieve(Lack::FreshOffer);
        }
        self.waiting.relieve(Lack::Answer(id.clone()));
        self.change(id, |worker| worker.answered = Some(round));
        is_first
    }

    /// Changes what a TaskManager has or offers, and the totals with it.
    fn change(&mut self, id: &TaskManagerId, change: impl FnOnce(&mut Worker)) {
        let Some(worker) = self.workers.get_mut(id) else { return };
        let (offered, lasting) = (worker.offered_slots(), worker.lasting_slots());
        change(worker);
        self.lasting_slots = self.lasting_slots - lasting + worker.lasting_slots();
        self.offers.resize(id, offered, worker.offered_slots());
        if worker.offered_slots() > offered {
            self.waiting.relieve(Lack::FreshOffer);
        }
    }
}
