//! The checkpoint coordinator. Each region checkpoints by itself, one checkpoint at a time.

mod pending;
mod rules;

use std::collections::BTreeSet;
use std::time::Duration;

use riffle_protocol::ids::{CheckpointId, RegionId, TaskManagerId};
use riffle_protocol::state::{ExecutionState, FailureReason};

use self::pending::{Pending, Purpose, uploaded_bytes};
use super::agenda::Agenda;
use super::context::{Context, Effect, Statistic, shortened};
use super::rescaler;
use super::scheduler::{Phase, Region, Scheduler};
use crate::control::{Order, Pause, Time};
use crate::jobmanager::journal::{Entry, JobRecord};
use crate::jobmanager::sweep::{Floors, Sweep};

pub(super) use self::pending::Acknowledgement;
pub(crate) use self::pending::{CheckpointAccount, CheckpointOutcome};
pub(super) use self::rules::{is_awaited, tell_latest_completion};

/// The least number of checkpoint ids that one journal entry reserves.
const MIN_RESERVED_IDS: u64 = 100;
/// The wait after a failed checkpoint, where the next would otherwise start at once.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// The wait between the checkpoints that empty durable edges.
const DRAIN_INTERVAL: Duration = Duration::from_millis(100);
/// A region that must leave a terminating TaskManager, or stop for a rescale, waits no longer than this for aligned barriers.
const LONGEST_ALIGNMENT_OF_MOVE: Duration = Duration::from_secs(2);

pub(super) struct CheckpointCoordinator {
    regions: Vec<RegionCheckpoints>,
    agenda: Agenda,
    next_id: CheckpointId,
    /// Regions that wait for checkpoint ids.
    without_ids: BTreeSet<RegionId>,
    is_sweep_due: bool,
    swept_at: Option<Time>,
}

/// One region's checkpoints. All but `checkpointed_at` start afresh with each attempt.
#[derive(Default)]
struct RegionCheckpoints {
    /// When it was first seen running or failed, or last completed a checkpoint.
    checkpointed_at: Option<Time>,
    pending: Option<Pending>,
    /// A completed checkpoint that is being journalled.
    completing: Option<CheckpointAccount>,
    completing_floors: Option<Floors>,
    /// Those of the latest durable checkpoint. A new JobManager has none until the next, and sweeps less till then.
    floors: Option<Floors>,
    /// When the next periodic checkpoint starts.
    due: Option<Time>,
    /// No checkpoint starts before this, however urgent.
    not_before: Time,
    /// The site that last held up a trigger. Looking there first spares each report a pass over all of them.
    awaited_site: usize,
    failures_in_a_row: u32,
    last_error: Option<String>,
}

impl CheckpointCoordinator {
    pub fn new(job: &JobRecord) -> Self {
        // The commits of a region that ran on without a JobManager have been waiting.
        let due = job.regions.iter().map(|region| region.placement.as_ref().map(|_| Time::ZERO));
        Self {
            regions: due.map(|due| RegionCheckpoints { due, ..RegionCheckpoints::default() }).collect(),
            agenda: Agenda::new(job.regions.len()),
            next_id: job.unused_checkpoint_ids,
            without_ids: BTreeSet::new(),
            is_sweep_due: true,
            swept_at: None,
        }
    }

    /// Begins with the regions of another layout.
    pub fn lay_out(&mut self, job: &JobRecord) {
        *self = Self { next_id: self.next_id, ..Self::new(job) };
    }

    /// The next checkpoint of every region is due, which ends any pause of its sources.
    pub fn hurry_all(&mut self) {
        self.regions.iter_mut().for_each(|region| region.due = Some(Time::ZERO));
    }

    pub fn next_id(&self) -> CheckpointId {
        self.next_id
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.agenda.next_alarm()
    }

    /// When a region was first seen running or failed, or last completed a checkpoint.
    pub fn checkpointed_at(&self, id: RegionId) -> Option<Time> {
        self.regions[id as usize].checkpointed_at
    }

    /// The checkpoints that have been triggered and are not yet durable.
    pub fn in_progress(&self, now: Time) -> impl Iterator<Item = CheckpointAccount> {
        (0..).zip(&self.regions).filter_map(move |(id, region)| match &region.completing {
            Some(account) => Some(CheckpointAccount { until: now, ..account.clone() }),
            None => Some(region.pending.as_ref()?.account(id, now, CheckpointOutcome::InProgress)),
        })
    }

    /// The first execution that a region's pending checkpoint waits for, and how long the checkpoint has taken.
    pub fn awaited_execution(&self, id: RegionId, now: Time) -> Option<(usize, Duration)> {
        let pending = self.regions[id as usize].pending.as_ref()?;
        Some((pending.first_unacknowledged()?, now.saturating_sub(pending.started)))
    }

    /// What keeps a region's checkpoints from completing.
    pub fn obstacle(&self, cx: &Context, region: &Region) -> String {
        let own = &self.regions[region.id as usize];
        if let Some(error) = &own.last_error {
            error.clone()
        } else if let Some(index) = own.pending.as_ref().and_then(Pending::first_unacknowledged) {
            format!("no acknowledgement from {}", region.describe_execution(index))
        } else if own.completing.is_some() {
            "the journal is not being written".to_owned()
        } else if region.last_checkpoint_kind(cx).is_some() {
            let unfinished = region.executions.iter().position(|it| it.state != ExecutionState::Finished);
            format!("{} has not committed its last one", region.describe_execution(unfinished.unwrap_or(0)))
        } else {
            format!(
                "none can start for {}: a TaskManager or the journal is away",
                region.describe_execution(0)
            )
        }
    }

    pub fn sweep(&self, cx: &Context) -> Sweep {
        let floors = |id: RegionId| self.regions[id as usize].floors.as_ref();
        let mut sweep = Sweep::new(cx.journal.durable(), self.next_id, floors);
        sweep.spare_checkpoints(cx.journal.undurable_checkpoints());
        sweep.spare_checkpoints(self.regions.iter().filter_map(|region| Some(region.pending.as_ref()?.id)));
        sweep
    }

    pub fn request_sweep(&mut self) {
        self.is_sweep_due = true;
    }

    /// Files that were merged away are as large as the state, so they go at once. But a sweep lists the whole folder,
    /// so regions that checkpoint one after another share the sweep at the next heartbeat.
    pub fn take_sweep_due(&mut self, cx: &Context, is_beat: bool) -> bool {
        let has_rested = self.swept_at.is_some_and(|at| cx.now() - at >= cx.settings.checkpoint_interval / 2);
        let sweeps = (is_beat || has_rested) && std::mem::take(&mut self.is_sweep_due);
        if sweeps {
            self.swept_at = Some(cx.now());
        }
        sweeps
    }

    pub fn wake(&mut self, id: RegionId) {
        self.agenda.wake(id);
    }

    pub fn forget_attempt(&mut self, id: RegionId, now: Time) {
        let own = &mut self.regions[id as usize];
        *own = RegionCheckpoints {
            checkpointed_at: own.checkpointed_at.or(Some(now)),
            ..RegionCheckpoints::default()
        };
    }

    pub fn advance(&mut self, cx: &mut Context, scheduler: &Scheduler) {
        while let Some(id) = self.agenda.next(cx.now()) {
            let alarm = self.advance_region(cx, scheduler.region(id));
            self.agenda.set_alarm(id, alarm);
        }
    }

    /// Times out or starts a region's checkpoint, and returns when to look again.
    fn advance_region(&mut self, cx: &mut Context, region: &Region) -> Option<Time> {
        if region.phase != Phase::Deployed || cx.is_ending() {
            return None;
        }
        let (own, now) = (&mut self.regions[region.id as usize], cx.now());
        if let Some(pending) = &mut own.pending {
            let (checkpoint, timeout) = (pending.id, cx.settings.checkpoint_timeout);
            if now < pending.started + timeout {
                let overtakes_at = Self::overtake_if_due(cx, region, pending);
                return overtakes_at.into_iter().chain([pending.started + timeout]).min();
            }
            let late = pending.first_unacknowledged().unwrap_or(0);
            let cause =
                format!("no acknowledgement from {} within {timeout:?}", region.describe_execution(late));
            self.fail_checkpoint(cx, region, late, checkpoint, cause);
            return None;
        }
        let is_closed = own.completing.is_some() || region.last_checkpoint_kind(cx).is_some();
        if is_closed || !region.all_are(ExecutionState::Running) {
            return None;
        }

        let is_urgent = is_awaited(cx, region)
            || rescaler::is_awaited(cx, region)
            || region.is_moving
            || cx.is_pausing()
            || region.sources_reading == 0;
        let checkpointed_at = *own.checkpointed_at.get_or_insert(now);
        let due = *own.due.get_or_insert(now + cx.settings.checkpoint_interval);
        let start = match cx.drain {
            Some(_) => checkpointed_at + DRAIN_INTERVAL,
            None if is_urgent => Time::ZERO,
            None => due,
        };
        let start = start.max(own.not_before);
        if now < start { Some(start) } else { self.trigger(cx, region) }
    }

    /// Lets the barriers overtake once they have waited long enough, and until then returns when that will be.
    fn overtake_if_due(cx: &mut Context, region: &Region, pending: &mut Pending) -> Option<Time> {
        if pending.may_overtake || !cx.settings.unaligned_checkpoints {
            return None;
        }
        let longest =
            if region.is_moving || cx.is_pausing() { LONGEST_ALIGNMENT_OF_MOVE } else { Duration::MAX };
        let due = pending.started + cx.settings.aligned_checkpoint_timeout.min(longest);
        if cx.now() < due {
            return Some(due);
        }
        pending.may_overtake = true;
        region.tell(cx, |attempt| Order::Overtake { attempt, checkpoint: pending.id });
        None
    }

    fn trigger(&mut self, cx: &mut Context, region: &Region) -> Option<Time> {
        self.reserve_ids(cx);
        if self.next_id >= cx.journal.durable().unused_checkpoint_ids {
            self.without_ids.insert(region.id);
            return None;
        }
        // A TaskManager drops barriers until it has heard its welcome, which its first answer shows.
        let listens = |id| cx.resources.worker(id).is_some_and(|worker| worker.has_answered(0));
        let own = &mut self.regions[region.id as usize];
        let mut sites = (own.awaited_site..region.sites.len()).chain(0..own.awaited_site);
        if let Some(site) = sites.find(|site| !listens(&region.sites[*site].task_manager)) {
            own.awaited_site = site;
            return None;
        }

        let purpose = match (cx.is_stopping(), region.is_moving || cx.is_pausing()) {
            (true, _) => Purpose::Stop,
            (false, true) => Purpose::Move,
            (false, false) => Purpose::Periodic,
        };
        let pause = match purpose {
            Purpose::Periodic if cx.drain.is_some() => Pause::Sources,
            Purpose::Periodic => Pause::Nothing,
            Purpose::Move | Purpose::Stop => Pause::All,
        };
        let checkpoint = self.next_id;
        self.next_id += 1;
        tracing::debug!("Triggering checkpoint {checkpoint} of region {}.", region.id);
        own.pending =
            Some(Pending::new(checkpoint, region.executions.len(), purpose, cx.now(), cx.wall_time()));
        own.due = Some(cx.now() + cx.settings.checkpoint_interval);
        region.tell(cx, |attempt| Order::Trigger { attempt, checkpoint, pause });
        self.advance_region(cx, region)
    }

    /// Ids are journalled in blocks before they are used, so that a trigger need not wait for a write.
    pub fn reserve_ids(&self, cx: &mut Context) {
        let block = MIN_RESERVED_IDS.max(4 * self.regions.len() as u64);
        if cx.journal.intended().unused_checkpoint_ids < self.next_id + block / 2 {
            cx.journal.append(Entry::ReservedIds { below: self.next_id + block });
        }
    }

    pub fn on_ids_reserved(&mut self) {
        std::mem::take(&mut self.without_ids).into_iter().for_each(|id| self.agenda.wake(id));
    }

    /// One of the region's TaskManagers has answered a heartbeat, perhaps for the first time on its connection.
    pub fn on_heartbeat(&mut self, cx: &mut Context, region: &Region, from: &TaskManagerId, is_first: bool) {
        if is_first {
            self.agenda.wake(region.id);
        }
        if region.last_checkpoint_kind(cx).is_some() {
            // If this notice was lost, no later one would make up for it.
            tell_latest_completion(cx, region, Some(from));
        }
    }

    pub fn on_acknowledged(
        &mut self,
        cx: &mut Context,
        region: &Region,
        index: usize,
        id: CheckpointId,
        acknowledgement: Acknowledgement,
    ) {
        let (own, time) = (&mut self.regions[region.id as usize], cx.wall_time());
        let Some(pending) = own.pending.as_mut().filter(|pending| pending.id == id) else { return };
        let previous = cx.journal.durable().region(region.id).checkpoints.back().map(|it| &it.states[index]);
        let uploaded = uploaded_bytes(&acknowledgement.state, previous, region.attempt_id(cx).id);
        pending.acknowledge(index, acknowledgement, uploaded, time);
        let Some(mut pending) = own.pending.take_if(|pending| pending.is_whole() && !cx.is_ending()) else {
            return;
        };
        own.completing = Some(pending.account(region.id, time, CheckpointOutcome::InProgress));
        own.completing_floors =
            Some(Floors { attempt: region.attempt, numbers: pending.shared_floors.clone() });

        let duration = cx.now() - pending.started;
        tracing::debug!("Checkpoint {id} of region {} was acknowledged after {duration:?}.", region.id);
        cx.count(Statistic::Acknowledged(region.id, duration));
        let transfers = pending.take_transfers(region, &cx.plan);
        let checkpoint = pending.into_record(region, &cx.plan, time);
        let retain = cx.settings.retained_checkpoints.get();
        cx.journal.append(Entry::Completed { region: region.id, checkpoint, retain, transfers });
        self.agenda.wake(region.id);
    }

    /// The region's completed checkpoint is in the journal.
    pub fn on_durable(&mut self, cx: &mut Context, region: &Region) {
        let own = &mut self.regions[region.id as usize];
        if let Some(account) = own.completing.take() {
            tracing::info!(
                "Completed checkpoint {} of region {} for job {}.",
                account.id,
                region.id,
                cx.plan.name
            );
            let (until, outcome) = (cx.wall_time(), CheckpointOutcome::Completed);
            cx.count(Statistic::CheckpointEnded(CheckpointAccount { until, outcome, ..account }));
        }
        let due = own.due.max(Some(cx.now() + cx.settings.checkpoint_min_pause));
        let floors = own.completing_floors.take();
        *own = RegionCheckpoints {
            checkpointed_at: Some(cx.now()),
            due,
            floors,
            ..RegionCheckpoints::default()
        };
        self.is_sweep_due = true;
        tell_latest_completion(cx, region, None);
        self.agenda.wake(region.id);
    }

    /// The next checkpoint starts as soon as a pending one and the minimum pause allow.
    pub fn on_checkpoint_wanted(&mut self, cx: &Context, id: RegionId) {
        let own = &mut self.regions[id as usize];
        own.due = Some(own.checkpointed_at.unwrap_or(cx.now()) + cx.settings.checkpoint_min_pause);
        self.agenda.wake(id);
    }

    pub fn on_declined(
        &mut self,
        cx: &mut Context,
        region: &Region,
        index: usize,
        id: CheckpointId,
        message: &str,
    ) {
        if self.regions[region.id as usize].pending.as_ref().is_some_and(|pending| pending.id == id) {
            let cause = format!("declined by {}: {message}", region.execution_name(index));
            self.fail_checkpoint(cx, region, index, id, cause);
        }
    }

    fn fail_checkpoint(
        &mut self,
        cx: &mut Context,
        region: &Region,
        culprit: usize,
        id: CheckpointId,
        cause: String,
    ) {
        tracing::warn!("Checkpoint {id} of region {} failed: {cause}", region.id);
        self.abort(cx, region, &cause);
        let own = &mut self.regions[region.id as usize];
        own.not_before = cx.now() + RETRY_DELAY.max(cx.settings.checkpoint_min_pause);
        own.failures_in_a_row = own.failures_in_a_row.saturating_add(1);
        if own.failures_in_a_row > cx.settings.tolerable_failed_checkpoints {
            let message =
                format!("Exceeded checkpoint tolerable failure threshold. Checkpoint {id}: {cause}");
            let failure = cx.failure(
                FailureReason::CheckpointFailure,
                region.task_manager_of(culprit).cloned(),
                message,
            );
            cx.emit(Effect::FailRegion { region: region.id, culprit, failure });
        }
        own.last_error = Some(cause);
    }

    /// Gives up a region's pending checkpoint, if it has one, without counting that as a failure.
    pub fn abort(&mut self, cx: &mut Context, region: &Region, cause: &str) {
        if let Some(pending) = self.regions[region.id as usize].pending.take() {
            let outcome = CheckpointOutcome::Failed { cause: shortened(cause.to_owned()) };
            cx.count(Statistic::CheckpointEnded(pending.account(region.id, cx.wall_time(), outcome)));
            region.tell(cx, |attempt| Order::Abort { attempt, checkpoint: pending.id });
            self.is_sweep_due = true;
            self.agenda.wake(region.id);
        }
    }
}
