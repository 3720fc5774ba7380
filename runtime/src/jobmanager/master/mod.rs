//! The JobMaster: a state machine without I/O, made of parts that each own their state.
//!
//! Call [`JobMaster::handle`] with each event, and with [`Event::Tick`] at [`JobMaster::next_deadline`].
//!
//! | Part | Owns |
//! |---|---|
//! | [`Membership`] | Which TaskManagers may register, and when heartbeats are due |
//! | [`Scheduler`] | Each region's attempt and executions: deployment, failover and moves |
//! | [`CheckpointCoordinator`] | Checkpoint ids, and each region's pending checkpoint |
//! | [`Requests`] | The savepoint or stop that is being served |
//! | [`Rescaler`] | The layout that is wanted, and the way there |
//! | [`Feeder`], [`Aligner`] | What tasks have been told of exchanges, and of their watermark alignment groups |
//! | [`Statistics`] | What is counted only for status, metrics and the web page |
//!
//! A part may read another, and changes none. It returns [`Effect`]s in the [`Context`], and this file passes each
//! to the parts that it concerns.
//!
//! Events only record facts and wake regions. Each woken region is then advanced from whatever state it is in, so
//! signals that repeat or overtake each other do no harm. Deployments, cancellations and completion notices leave
//! only once their journal entry is durable: write first, act second.

#![deny(clippy::disallowed_methods)]

mod agenda;
mod aligner;
mod commits;
mod context;
mod coordinator;
mod drain;
mod feeder;
#[cfg(test)]
mod growth;
mod journal_buffer;
mod membership;
mod reporting;
mod requests;
mod rescaler;
mod scheduler;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use riffle_protocol::config::Settings;
use riffle_protocol::ids::{Epoch, TaskManagerId};
use riffle_protocol::state::{JobState, LossCause};

use self::aligner::Aligner;
use self::context::{Context, Effect};
use self::coordinator::{Acknowledgement, CheckpointCoordinator};
pub(super) use self::coordinator::{CheckpointAccount, CheckpointOutcome};
use self::drain::Drain;
use self::feeder::Feeder;
use self::membership::Membership;
pub(super) use self::reporting::{JobView, RegionView, StateTimes, TaskManagerView, TaskView};
use self::reporting::{Reporter, Statistics};
pub(crate) use self::requests::FINAL_SAVEPOINT;
use self::requests::Requests;
use self::rescaler::{Rescaler, Stage};
use self::scheduler::Scheduler;
use super::journal::{Entry, JobRecord, Requirements};
use super::machine::{Action, ConnectionId, Event, Sweep};
use super::sharing::share_slots;
use crate::control::{Order, Registration, Report, ReportBody, Time};
use crate::graph::Plan;

pub(crate) struct JobMaster {
    context: Context,
    membership: Membership,
    scheduler: Scheduler,
    coordinator: CheckpointCoordinator,
    requests: Requests,
    rescaler: Rescaler,
    feeder: Feeder,
    aligner: Aligner,
    statistics: Statistics,
}

impl JobMaster {
    /// Takes over a job whose `record` this epoch's journal holds. `plan` is that of the record's layout.
    pub fn new(
        settings: Arc<Settings>,
        plan: Arc<Plan>,
        epoch: Epoch,
        record: JobRecord,
        seed: u64,
        now: Time,
    ) -> Self {
        let slots = share_slots(&plan, record.regions.iter().map(|region| &*region.tasks));
        let mut context = Context::new(settings, plan, epoch, record, &slots, now);
        let mut requests = Requests::default();
        requests.serve_next(&mut context);
        Self {
            membership: Membership::new(&context),
            scheduler: Scheduler::new(&mut context, &slots, seed),
            coordinator: CheckpointCoordinator::new(context.journal.durable()),
            statistics: Statistics::new(context.journal.durable()),
            requests,
            rescaler: Rescaler::new(&mut context),
            feeder: Feeder::new(&context),
            aligner: Aligner::new(&context),
            context,
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Action> {
        self.context.advance_clock(now);
        self.on_event(event);
        self.expire_heartbeats();
        self.advance();
        let cx = &mut self.context;
        let is_beat = self.membership.send_heartbeats(cx, &self.scheduler);
        if is_beat {
            self.aligner.repeat();
        }
        self.aligner.send_news(cx, &self.scheduler);
        self.feeder.send_news(cx, &self.scheduler);
        let sweep = self.coordinator.take_sweep_due(cx, is_beat).then(|| self.sweep());
        self.context.take_actions(sweep.map(Action::Sweep))
    }

    pub fn next_deadline(&self) -> Time {
        let parts = [
            self.scheduler.next_alarm(),
            self.coordinator.next_alarm(),
            self.requests.deadline(),
            self.rescaler.next_alarm(&self.context),
            self.context.drain.as_ref().map(|drain| drain.deadline),
        ];
        self.context
            .wall_time_of(parts.into_iter().flatten().fold(self.membership.next_deadline(), Time::min))
    }

    /// Tells every TaskManager that the cluster ends with the job.
    pub fn shut_down_task_managers(&mut self) -> Vec<Action> {
        for id in self.context.resources.ids() {
            self.context.resources.send(&id, Order::ShutDown);
        }
        self.context.take_actions(None)
    }

    /// Whether it has been told to terminate, and its exit would now cost no region a failure.
    pub fn may_exit(&self) -> bool {
        self.scheduler.may_exit()
    }

    /// The checkpoint files that nothing needs any more.
    pub fn sweep(&self) -> Sweep {
        let mut sweep = self.coordinator.sweep(&self.context);
        self.requests.state_being_copied().into_iter().for_each(|state| sweep.spare(state));
        sweep
    }

    pub fn requirements(&self) -> Requirements {
        self.context.journal.durable().requirements()
    }

    /// Status, metrics and the view for the web page.
    pub fn reporter(&self) -> Reporter<'_> {
        let Self { context: cx, membership, scheduler, coordinator, rescaler, statistics, .. } = self;
        Reporter { cx, membership, scheduler, coordinator, rescaler, statistics }
    }

    fn on_event(&mut self, event: Event) {
        let cx = &mut self.context;
        match event {
            Event::Tick => {}
            Event::Report(connection, report) => self.on_report(connection, report),
            Event::Closed(connection) => self.on_closed(connection),
            Event::ProbeRefused(id) => {
                if cx.resources.worker(&id).is_some_and(|worker| worker.connection.is_none()) {
                    self.scheduler.lose(cx, &id, LossCause::Unreachable, "its port refuses connections");
                }
            }
            Event::Lost(report) => self.scheduler.on_loss_report(cx, report),
            Event::Appended => {
                while let Some(entry) = self.context.journal.next_durable() {
                    self.on_durable(entry);
                    self.apply_effects();
                }
            }
            Event::Request(request) => Requests::accept(cx, request, self.coordinator.next_id()),
            Event::Parallelism(parallelism) => Rescaler::ask_for_parallelism(cx, parallelism),
            Event::Bounds(bounds) => Rescaler::ask_for_bounds(cx, bounds),
            Event::SavepointWritten(path) => self.requests.on_savepoint_written(cx, path),
            Event::Cancel => scheduler::end_job(cx, JobState::Canceled, None),
            Event::Terminate => self.scheduler.on_terminate(),
        }
        self.apply_effects();
    }

    /// Acts on an entry that every successor will know of.
    fn on_durable(&mut self, entry: Entry) {
        let Self { context: cx, scheduler, coordinator, requests, statistics, .. } = self;
        statistics.on_durable(cx, &entry);
        match entry {
            Entry::ReservedIds { .. } => coordinator.on_ids_reserved(),
            Entry::Deployed { region, placement, .. } => scheduler.deploy(cx, region, &placement),
            Entry::Completed { region, transfers, .. } => {
                let ended = self.feeder.on_transfers(cx, scheduler, &transfers);
                ended.into_iter().for_each(|vertex| scheduler.wake_vertex(vertex));
                coordinator.on_durable(cx, scheduler.region(region));
            }
            Entry::Demanded(_) => self.rescaler.on_demand_durable(cx),
            Entry::Rescaled { .. } => self.begin_layout(),
            Entry::Failed { region, .. } => {
                scheduler.on_failure_durable(cx, region);
                coordinator.request_sweep();
            }
            Entry::Retired { region, finished, .. } => {
                scheduler.on_retirement_durable(cx, region, finished);
                coordinator.request_sweep();
            }
            Entry::Amended { .. } | Entry::Reconciled(_) => {}
            Entry::Requested(_) => requests.serve_next(cx),
            Entry::Answered { answer, .. } => {
                requests.on_answer_durable(cx, &answer);
                scheduler.resume_stopped_regions(cx);
                coordinator.request_sweep();
            }
            Entry::Ended(ending) => {
                scheduler.on_ending_durable(cx, &ending);
                coordinator.request_sweep();
            }
        }
    }

    /// Gives every part the regions of the layout that has just been journalled.
    fn begin_layout(&mut self) {
        let cx = &mut self.context;
        let Some(plan) = self.rescaler.take_new_plan(cx) else { return };
        tracing::info!(
            "Rescaled job {} from {} slots to {}.",
            plan.name,
            cx.plan.slots_needed(),
            plan.slots_needed()
        );
        let slots = share_slots(&plan, cx.journal.durable().regions.iter().map(|region| &*region.tasks));
        cx.resources.lay_out(plan.slots_needed(), &slots);
        cx.plan = plan;
        self.scheduler.lay_out(cx, &slots);
        self.coordinator.lay_out(cx.journal.durable());
        self.statistics.lay_out(cx.journal.durable());
        self.rescaler.on_demand_durable(cx);
        (self.feeder, self.aligner) = (Feeder::new(cx), Aligner::new(cx));
    }

    fn on_report(&mut self, connection: ConnectionId, Report { applied, body }: Report) {
        let Self { context: cx, scheduler, coordinator, .. } = self;
        match (body, cx.resources.on_connection(connection)) {
            (ReportBody::Register(registration), None) => self.on_registration(connection, registration),
            (_, None) => cx.resources.close(connection),
            (ReportBody::Register(_), Some(_)) => self.on_closed(connection),
            (ReportBody::Changed(execution), Some(from)) => scheduler.on_execution(cx, &from, execution),
            (ReportBody::Executions { round, executions }, Some(from)) => {
                let is_first = Membership::on_heartbeat(cx, &from, round);
                scheduler.compare_executions(cx, &from, applied, executions);
                for region in scheduler.regions_on(&from) {
                    coordinator.on_heartbeat(cx, scheduler.region(region), &from, is_first);
                    self.feeder.on_heartbeat(cx, scheduler, region, &from);
                }
            }
            (ReportBody::Leaving { within }, Some(from)) => scheduler.on_leaving(cx, &from, within),
            (ReportBody::Slots { occupied }, Some(from)) => {
                cx.resources.report_slots(&from, &occupied, cx.now());
            }
            (
                ReportBody::Acknowledged {
                    attempt,
                    task,
                    checkpoint,
                    state,
                    ended,
                    in_flight,
                    shared_floor,
                    exchanged,
                },
                Some(from),
            ) => {
                if let Some((region, index)) = scheduler.find_execution(cx, &from, attempt, task) {
                    coordinator.on_acknowledged(
                        cx,
                        region,
                        index,
                        checkpoint,
                        Acknowledgement { state, ended, in_flight, shared_floor, exchanged },
                    );
                }
            }
            (ReportBody::Progressed { attempt, task, watermark }, Some(from)) => {
                scheduler.on_progress(cx, &from, attempt, task, watermark);
                self.aligner.on_progress();
            }
            (ReportBody::CheckpointWanted { attempt, task }, Some(from)) => {
                if let Some((region, _)) = scheduler.find_execution(cx, &from, attempt, task) {
                    coordinator.on_checkpoint_wanted(cx, region.id);
                }
            }
            (ReportBody::Declined { attempt, task, checkpoint, message }, Some(from)) => {
                if let Some((region, index)) = scheduler.find_execution(cx, &from, attempt, task) {
                    coordinator.on_declined(cx, region, index, checkpoint, &message);
                }
            }
        }
    }

    fn on_registration(&mut self, connection: ConnectionId, registration: Registration) {
        let (cx, id) = (&mut self.context, &registration.host.id);
        if !self.membership.admits(cx, connection, &registration, &self.scheduler) {
            return;
        }
        for predecessor in cx.resources.at_address(&registration.host.address) {
            if predecessor.incarnation < id.incarnation {
                self.scheduler.lose(
                    cx,
                    &predecessor,
                    LossCause::Unreachable,
                    "a new process has taken its port",
                );
            }
        }
        self.apply_effects();
        self.scheduler.forget_loss(id);
        self.drop_connection(id);

        let Self { context: cx, membership, scheduler, coordinator, .. } = self;
        // What went out on an earlier connection has been applied by now, or never will be.
        let applied = membership.welcome(cx, connection, &registration, coordinator.next_id() - 1);
        scheduler.compare_executions(cx, id, applied, registration.executions);
        for region in scheduler.regions_on(id) {
            coordinator::tell_latest_completion(cx, scheduler.region(region), Some(id));
        }
        cx.resources.beat(id, scheduler.round());
    }

    fn on_closed(&mut self, connection: ConnectionId) {
        if let Some(id) = self.context.resources.on_connection(connection) {
            tracing::info!("The connection to TaskManager {id} broke.");
            self.drop_connection(&id);
            self.context.resources.beat(&id, self.scheduler.round());
        }
    }

    /// Acknowledgements may be lost with a connection, so the checkpoints that wait for them are given up.
    fn drop_connection(&mut self, id: &TaskManagerId) {
        self.context.resources.disconnect(id);
        for region in self.scheduler.regions_on(id) {
            let cause = format!("the connection to TaskManager {} broke", id.name);
            self.coordinator.abort(&mut self.context, self.scheduler.region(region), &cause);
        }
    }

    fn expire_heartbeats(&mut self) {
        let expired = self.membership.expire(&mut self.context);
        for (id, detail) in expired.silent {
            self.scheduler.lose(&mut self.context, &id, LossCause::Silent, &detail);
        }
        self.apply_effects();
        expired.without_slot_reports.iter().for_each(|id| self.drop_connection(id));
    }

    /// Lets the parts take every step that they can. One's step may give another its next.
    fn advance(&mut self) {
        loop {
            // First, so that a region which is due to be replaced is not deployed.
            self.rescaler.advance(&mut self.context, &self.scheduler, self.coordinator.next_id());
            self.apply_effects();
            let has_stepped = self.scheduler.advance(&mut self.context);
            self.apply_effects();
            Drain::advance(&mut self.context, &self.scheduler, self.coordinator.next_id());
            self.coordinator.advance(&mut self.context, &self.scheduler);
            self.requests.advance(&mut self.context, &self.scheduler, &self.coordinator);
            let may_rescale = has_stepped && self.context.stage != Stage::Steady;
            if !self.apply_effects() && !may_rescale {
                break;
            }
        }
        let cx = &mut self.context;
        if self.scheduler.all_finished()
            && cx.journal.durable().current_request().is_none()
            && cx.stage != Stage::Switching
        {
            if let Some(exchange) = cx.journal.durable().exchanges.values().find(|it| it.has_segments()) {
                let error = format!(
                    "records came for `{}` after the end of its input, since a source that had ended read more after a \
                     restart; to consume them, go on from this state with a new revision",
                    exchange.name
                );
                return scheduler::end_job(cx, JobState::Failed, Some(error));
            }
            match Requests::final_savepoint(cx, self.coordinator.next_id()) {
                Some(Ok(())) => scheduler::end_job(cx, JobState::Finished, None),
                Some(Err(error)) => scheduler::end_job(cx, JobState::Failed, Some(error)),
                None => {}
            }
        }
    }

    /// Passes on what the parts have asked of each other, and returns whether there was anything.
    fn apply_effects(&mut self) -> bool {
        let Self { context: cx, scheduler, coordinator, feeder, aligner, statistics, .. } = self;
        let mut any = false;
        while let Some(effect) = cx.next_effect() {
            any = true;
            match effect {
                Effect::RegionChanged(region) => coordinator.wake(region),
                Effect::RegionAdopted(region) => {
                    coordinator::tell_latest_completion(cx, scheduler.region(region), None);
                }
                Effect::RegionPlaced => coordinator.reserve_ids(cx),
                Effect::RegionDeployed(region) => {
                    feeder.on_deployed(cx, scheduler.region(region));
                    aligner.repeat();
                }
                Effect::AttemptClosed(region) => {
                    coordinator.forget_attempt(region, cx.now());
                    aligner.on_progress();
                }
                Effect::AbortCheckpoint { region, cause } => {
                    coordinator.abort(cx, scheduler.region(region), cause)
                }
                Effect::FailRegion { region, culprit, failure } => {
                    scheduler.fail_region(cx, region, culprit, failure);
                }
                Effect::RequestBegun | Effect::StageChanged => scheduler.wake_all(),
                Effect::RescaleAbandoned => coordinator.hurry_all(),
                Effect::LayoutEnded => scheduler.forget_restarts(cx),
                Effect::Stopped => scheduler.end_stopped_job(cx),
                Effect::Count(statistic) => statistics.count(cx, statistic),
            }
        }
        any
    }
}
