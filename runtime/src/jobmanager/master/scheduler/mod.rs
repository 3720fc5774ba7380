//! The scheduler: each region's attempt and its executions, from waiting for slots to done, through every failure.

mod clues;
mod commits;
mod executions;
mod failover;
mod lifecycle;
mod moves;
mod peers;
mod reconciliation;
mod region;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use riffle_protocol::api::{Reconciliation, Records};
use riffle_protocol::ids::{RegionId, TaskManagerId, VertexId};
use riffle_protocol::state::JobState;

pub(super) use self::clues::extended;
use self::failover::LostWorker;
pub(super) use self::lifecycle::end_job;
use self::reconciliation::Reconciling;
pub(super) use self::region::{Phase, Region};
use super::agenda::Agenda;
use super::context::Context;
use crate::control::Time;
use crate::jobmanager::sharing::SharedSlot;

pub(super) struct Scheduler {
    regions: Vec<Region>,
    /// For each vertex, its tasks' regions and their indexes there.
    executions: Vec<Vec<(RegionId, usize)>>,
    /// What the regions of earlier layouts have read and written.
    earlier_records: Records,
    agenda: Agenda,
    /// The regions whose current attempt has tasks on each TaskManager.
    hosted: BTreeMap<TaskManagerId, BTreeSet<RegionId>>,
    /// Rises with every failure, so that an answer shows which failures a TaskManager has outlived.
    round: u64,
    done_regions: usize,
    finished_regions: usize,
    reconciling: Reconciling,
    lost: VecDeque<LostWorker>,
    /// This process is about to exit, so it finishes the moves that are due and places nothing.
    is_terminating: bool,
    /// For the jitter of restart delays.
    random: fastrand::Rng,
}

impl Scheduler {
    /// Puts each region where the journal left it. `slots` has the shared slot of each task of each region.
    pub fn new(cx: &mut Context, slots: &[Vec<SharedSlot>], seed: u64) -> Self {
        let mut scheduler = Self {
            regions: Vec::new(),
            executions: Vec::new(),
            earlier_records: Records::default(),
            agenda: Agenda::new(0),
            hosted: BTreeMap::new(),
            round: 0,
            done_regions: 0,
            finished_regions: 0,
            reconciling: Reconciling::default(),
            lost: VecDeque::new(),
            is_terminating: false,
            random: fastrand::Rng::with_seed(seed),
        };
        let deployed = scheduler.recover_regions(cx, slots);
        scheduler.reconciling = Reconciling::begin(cx, deployed);
        scheduler
    }

    /// Begins with the regions of another layout. No attempt of the last one runs.
    pub fn lay_out(&mut self, cx: &mut Context, slots: &[Vec<SharedSlot>]) {
        self.earlier_records = self.records();
        self.recover_regions(cx, slots);
        // The slots that they are to get may have died during the pause.
        self.round += 1;
        (0..).take(self.regions.len()).for_each(|id| self.ask_who_is_there(cx, id));
    }

    pub fn records(&self) -> Records {
        self.regions.iter().map(Region::records).fold(self.earlier_records, |sum, more| Records {
            read: sum.read + more.read,
            written: sum.written + more.written,
        })
    }

    /// Each with its index in its region.
    pub fn executions_of(&self, vertex: VertexId) -> impl Iterator<Item = (&Region, usize)> {
        self.executions[vertex as usize].iter().map(|(region, index)| (self.region(*region), *index))
    }

    pub fn wake_vertex(&mut self, vertex: VertexId) {
        self.executions[vertex as usize].iter().for_each(|(region, _)| self.agenda.wake(*region));
    }

    pub fn may_rescale(&self) -> bool {
        !self.reconciling.is_under_way() && !self.is_terminating && !self.all_finished()
    }

    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    pub fn region(&self, id: RegionId) -> &Region {
        &self.regions[id as usize]
    }

    pub fn regions_on(&self, task_manager: &TaskManagerId) -> Vec<RegionId> {
        self.hosted.get(task_manager).into_iter().flatten().copied().collect()
    }

    /// What the JobMaster's heartbeats carry.
    pub fn round(&self) -> u64 {
        self.round
    }

    /// The TaskManagers that were lost lately, oldest first.
    pub fn losses(&self) -> impl Iterator<Item = &LostWorker> {
        self.lost.iter()
    }

    /// This epoch's pass through RECONCILING, if it found regions that had been deployed.
    pub fn reconciliation(&self) -> Option<Reconciliation> {
        self.reconciling.pass()
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.agenda.next_alarm()
    }

    pub fn all_finished(&self) -> bool {
        self.finished_regions == self.regions.len()
    }

    /// The job's state once it is terminal. Unlike [`Self::job_state`], this is cheap.
    pub fn outcome(&self, cx: &Context) -> Option<JobState> {
        Some(cx.journal.durable().ending.as_ref().filter(|_| self.done_regions == self.regions.len())?.state)
    }

    pub fn job_state(&self, cx: &Context) -> JobState {
        if let Some(outcome) = self.outcome(cx) {
            return outcome;
        }
        match cx.journal.durable().ending.as_ref().map(|ending| ending.state) {
            Some(JobState::Failed) => return JobState::Failing,
            Some(JobState::Canceled) => return JobState::Cancelling,
            _ if self.reconciling.is_under_way() => return JobState::Reconciling,
            _ => {}
        }
        let job = cx.journal.intended();
        let down = self.regions.iter().filter(|region| region.is_down() && !region.awaits_its_turn(cx));
        let has_run = job.completed_checkpoints > 0 || job.restarts() > 0;
        match down.map(|region| job.region(region.id).restart_count).max() {
            None => JobState::Running,
            Some(0) if has_run && (cx.is_pausing() || job.scaling.rescales > 0) => JobState::Restarting,
            // The stages of a batch job start one after the other.
            Some(0) if has_run && cx.plan.layout.is_batch => JobState::Running,
            Some(0) => JobState::Created,
            Some(_) => JobState::Restarting,
        }
    }

    pub fn slot_shortage(&self, cx: &Context) -> Option<String> {
        let waiting = self
            .regions
            .iter()
            .any(|it| matches!(it.phase, Phase::Scheduling { .. }) && !it.awaits_its_turn(cx));
        (waiting && cx.resources.slots_available() < cx.plan.slots_needed()).then(|| cx.describe_slots())
    }

    pub fn wake_all(&mut self) {
        self.regions.iter().for_each(|region| self.agenda.wake(region.id));
    }
}
