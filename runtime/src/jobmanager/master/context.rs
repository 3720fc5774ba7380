//! What the JobMaster lends to each of its parts, and what they return in it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::api::MAX_MESSAGE_BYTES;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::{Epoch, RegionId, TaskId, TaskManagerId, VertexId};
use riffle_protocol::state::FailureReason;

use super::coordinator::CheckpointAccount;
use super::drain::Drain;
use super::journal_buffer::JournalBuffer;
use super::rescaler::Stage;
use crate::control::Time;
use crate::formats::Subtask;
use crate::graph::Plan;
use crate::jobmanager::journal::{Exchange, FailureRecord, JobRecord};
use crate::jobmanager::machine::Action;
use crate::jobmanager::resources::ResourceManager;
use crate::jobmanager::sharing::SharedSlot;

pub(super) struct Context {
    pub settings: Arc<Settings>,
    pub plan: Arc<Plan>,
    pub epoch: Epoch,
    pub journal: JournalBuffer,
    /// Orders to TaskManagers go through this.
    pub resources: ResourceManager,
    /// How far a rescale has come. Only the rescaler changes it.
    pub stage: Stage,
    /// Set while a stop or a rescale waits for the durable edges to be emptied.
    pub drain: Option<Drain>,
    now: Time,
    /// How long this process was frozen or starved in all, and could hear nobody.
    stalled: Duration,
    effects: VecDeque<Effect>,
    actions: Vec<Action>,
}

/// What one part of the JobMaster tells the others.
pub(super) enum Effect {
    /// Something has happened to a deployed region that may allow its next checkpoint.
    RegionChanged(RegionId),
    /// A region that an earlier JobManager deployed runs on.
    RegionAdopted(RegionId),
    /// A region is about to be deployed, and will soon need checkpoint ids.
    RegionPlaced,
    RegionDeployed(RegionId),
    AttemptClosed(RegionId),
    AbortCheckpoint {
        region: RegionId,
        cause: &'static str,
    },
    /// `culprit` is an index into the region's executions.
    FailRegion {
        region: RegionId,
        culprit: usize,
        failure: FailureRecord,
    },
    /// A savepoint or a stop is being served, which concerns every region.
    RequestBegun,
    /// A rescale or a drain has come to its next stage, which concerns every region.
    StageChanged,
    /// A rescale has been given up, and its sources may be paused.
    RescaleAbandoned,
    /// The next layout is being journalled, so nothing more may be recorded of this one's regions.
    LayoutEnded,
    /// A stop has succeeded.
    Stopped,
    Count(Statistic),
}

/// What matters only to status, metrics and the web page.
pub(super) enum Statistic {
    Deployed(RegionId),
    Running(RegionId),
    /// A checkpoint had all its acknowledgements after this time.
    Acknowledged(RegionId, Duration),
    CheckpointEnded(CheckpointAccount),
    /// A TaskManager was given up. If it ran tasks, this is how long it had been silent.
    HeartbeatExpired(Option<Duration>),
    SlotReportExpired,
}

impl Context {
    /// `slots` has the shared slot of each task of each region.
    pub fn new(
        settings: Arc<Settings>,
        plan: Arc<Plan>,
        epoch: Epoch,
        record: JobRecord,
        slots: &[Vec<SharedSlot>],
        now: Time,
    ) -> Self {
        let offer_timeout = settings.slot_report_timeout.unwrap_or(settings.heartbeat_timeout);
        Self {
            resources: ResourceManager::new(plan.slots_needed(), slots, offer_timeout),
            journal: JournalBuffer::new(record),
            settings,
            plan,
            epoch,
            stage: Stage::Steady,
            drain: None,
            now,
            stalled: Duration::ZERO,
            effects: VecDeque::new(),
            actions: Vec::new(),
        }
    }

    /// The time for deadlines. It stands still while this process is stalled.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The time for people and for the journal.
    pub fn wall_time(&self) -> Time {
        self.wall_time_of(self.now)
    }

    pub fn wall_time_of(&self, deadline_time: Time) -> Time {
        deadline_time + self.stalled
    }

    /// A tick comes at least once in a heartbeat interval, so a much longer gap means that this process was
    /// frozen or starved. Holding that against the TaskManagers would restart healthy tasks.
    pub fn advance_clock(&mut self, wall_time: Time) {
        let elapsed = wall_time.saturating_sub(self.wall_time());
        let counted = elapsed.min(self.settings.heartbeat_interval * 3 / 2);
        self.now += counted;
        self.stalled += elapsed - counted;
    }

    /// Whether the job's result is decided, durable or not.
    pub fn is_ending(&self) -> bool {
        self.journal.intended().ending.is_some()
    }

    /// Whether regions are to stop at their next checkpoint, and to stay stopped.
    pub fn is_stopping(&self) -> bool {
        self.drain.is_none() && self.journal.durable().current_request().is_some_and(|request| request.stop)
    }

    /// Whether regions are to stop at their next checkpoint, and to wait for the next layout.
    pub fn is_pausing(&self) -> bool {
        matches!(self.stage, Stage::Pausing | Stage::Switching)
    }

    pub fn subtask(&self, task: TaskId) -> Subtask {
        let (parallelism, max_parallelism) =
            (self.plan.vertex(task.vertex).parallelism, self.journal.durable().max_parallelism);
        Subtask { index: task.subtask, parallelism, max_parallelism }
    }

    /// The durable state of the exchange that a vertex reads, if it reads one.
    pub fn exchange_of(&self, vertex: VertexId) -> Option<&Exchange> {
        self.journal.durable().exchanges.get(self.plan.vertex(vertex).uid())
    }

    pub fn failure(
        &self,
        reason: FailureReason,
        on: Option<TaskManagerId>,
        message: String,
    ) -> FailureRecord {
        let (time, message) = (self.wall_time(), shortened(message));
        FailureRecord { reason, cause: None, task_manager: on, execution: None, time, message }
    }

    pub fn describe_slots(&self) -> String {
        let (needed, available) = (self.plan.slots_needed(), self.resources.slots_available());
        format!("the job needs {needed} slots, and its TaskManagers offer {available}")
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub fn count(&mut self, statistic: Statistic) {
        self.emit(Effect::Count(statistic));
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Asks the shell for something other than a message or a write to the journal.
    pub fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    /// All that the shell is to do, with `more`.
    pub fn take_actions(&mut self, more: Option<Action>) -> Vec<Action> {
        let mut actions = self.resources.take_actions();
        actions.extend(self.actions.drain(..).chain(more));
        actions.extend(self.journal.next_append().map(Action::Append));
        actions
    }
}

/// Cuts a message to the size that journal and status carry.
pub(super) fn shortened(message: String) -> String {
    shortened_to(MAX_MESSAGE_BYTES, message)
}

pub(super) fn shortened_to(most_bytes: usize, mut message: String) -> String {
    if message.len() > most_bytes {
        message.truncate(message.floor_char_boundary(most_bytes - '…'.len_utf8()));
        message.push('…');
    }
    message
}
