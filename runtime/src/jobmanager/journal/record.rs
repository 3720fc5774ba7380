//! What the journal holds, and the entries that change it.
//!
//! These types are a stored format, by their field and variant names. A new field needs `#[serde(default)]`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::api::{Failure, MAX_LISTED_SNAPSHOTS, SnapshotStatus};
use riffle_protocol::ids::{Attempt, CheckpointId, Epoch, RegionId, Revision, RunId, TaskId, TaskManagerId};
use riffle_protocol::state::{FailureReason, JobState, LossCause};
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::scaling::Scaling;
use super::{Demand, Exchange, PlanRecord, ReconciliationRecord, SavedState, Timeline, Transfer};
use crate::control::{Time, timestamp};
use crate::formats::{Host, SourceSetups, StateHandle};

/// All that must outlive a JobManager.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JobRecord {
    pub run: RunId,
    /// The job's name, for people who look for its folder.
    #[serde(default)]
    pub name: String,
    pub max_parallelism: u32,
    /// Checkpoint ids from this one on have not been used.
    pub unused_checkpoint_ids: CheckpointId,
    pub revision: Revision,
    pub fingerprint: u64,
    pub started: Time,
    pub vertices: Vec<VertexRecord>,
    pub source_setups: Arc<SourceSetups>,
    /// See `riffle.state-origin`.
    pub state_origin: Revision,
    /// The state of earlier layouts, until every region has a checkpoint of its own.
    pub baseline: Option<Baseline>,
    /// The state that a fresh start has left behind, kept as long as a baseline would be, for a rollback.
    pub set_aside: Option<SavedState>,
    pub regions: Vec<RegionRecord>,
    /// How many regions have a checkpoint.
    pub checkpointed_regions: usize,
    pub completed_checkpoints: u64,
    /// The latest snapshot requests, oldest first.
    pub requests: VecDeque<RequestRecord>,
    pub ending: Option<Ending>,
    #[serde(default)]
    pub timeline: Timeline,
    #[serde(default)]
    pub scaling: Scaling,
    /// By the uid of the operator that reads each.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub exchanges: BTreeMap<String, Exchange>,
}

/// What a later revision must know of a vertex to find its operators' state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct VertexRecord {
    pub parallelism: u32,
    /// The uid and the name of each operator that can have state.
    pub stateful_operators: Vec<(String, String)>,
    /// The uids of its other operators for which the baseline has records in flight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub given_in_flight: Vec<String>,
}

impl VertexRecord {
    /// The uids whose part of the baseline it restores.
    pub(super) fn restored_uids(&self) -> impl Iterator<Item = &String> {
        self.stateful_operators.iter().map(|(uid, _)| uid).chain(&self.given_in_flight)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RegionRecord {
    pub tasks: Arc<[TaskId]>,
    /// How many attempts have been deployed.
    pub attempts: Attempt,
    /// Where the latest attempt runs, until it is over.
    pub placement: Option<Placement>,
    pub finished: bool,
    pub restart_count: u32,
    /// How many of the restarts had each reason and cause.
    #[serde(default)]
    pub restarts_by_cause: Vec<(FailureReason, Option<LossCause>, u32)>,
    pub history: RestartHistory,
    pub last_failure: Option<FailureRecord>,
    /// The retained checkpoints, oldest first.
    pub checkpoints: VecDeque<CheckpointRecord>,
    /// Its sinks are known to have committed its latest checkpoint or, without one, its share of the baseline.
    #[serde(default)]
    pub committed: bool,
}

impl RegionRecord {
    /// See [`Self::committed`], which a journal from before that field leaves false even for a finished region.
    pub fn is_committed(&self) -> bool {
        self.committed || self.finished
    }

    fn count_restart(&mut self, failure: FailureRecord) {
        self.restart_count = self.restart_count.saturating_add(1);
        self.count_cause(&failure, 1);
        self.last_failure = Some(failure);
    }

    fn amend(&mut self, failure: FailureRecord) {
        if let Some(known) = self.last_failure.replace(failure.clone()) {
            self.count_cause(&known, -1);
            self.count_cause(&failure, 1);
        }
    }

    fn count_cause(&mut self, failure: &FailureRecord, change: i32) {
        let counts = &mut self.restarts_by_cause;
        match counts.iter_mut().find(|it| (it.0, it.1) == (failure.reason, failure.cause)) {
            Some((.., count)) => *count = count.saturating_add_signed(change),
            None => counts.push((failure.reason, failure.cause, 0u32.saturating_add_signed(change))),
        }
        counts.retain(|(.., count)| *count > 0);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub hosts: Vec<Host>,
    /// For each of the region's tasks, an index into `hosts` and a slot there.
    pub slots: Vec<(u32, u32)>,
}

/// What restart strategies remember of a region.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RestartHistory {
    /// Failures since the count was last reset.
    pub streak: u32,
    /// The times of the failures that can still matter, oldest first.
    pub recent: Vec<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FailureRecord {
    pub reason: FailureReason,
    pub cause: Option<LossCause>,
    pub task_manager: Option<TaskManagerId>,
    /// The one that failed first.
    #[serde(default)]
    pub execution: Option<(TaskId, Attempt)>,
    pub time: Time,
    pub message: String,
}

impl From<&FailureRecord> for Failure {
    fn from(record: &FailureRecord) -> Self {
        let FailureRecord { reason, cause, task_manager, time, message, .. } = record.clone();
        Self { reason, cause, task_manager, time: timestamp(time), message }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CheckpointRecord {
    pub id: CheckpointId,
    pub attempt: Attempt,
    pub time: Time,
    pub kind: CheckpointKind,
    /// A snapshot for each of the region's tasks.
    pub states: Arc<[StateHandle]>,
    /// Sorted by task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_flight: Vec<InFlightRecord>,
}

/// An operator for which a task's snapshot holds records that the barrier overtook. It may have no other state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InFlightRecord {
    /// An index into the region's tasks.
    pub task: usize,
    pub uid: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum CheckpointKind {
    Periodic,
    /// The sources paused at it. The attempt ends once it is committed, and a later one goes on from it.
    Stop,
    /// All input had ended. The region is finished once it is committed.
    Final,
    /// As `Periodic` and `Stop`, with records in flight. They are kinds of their own so that a release which would
    /// not restore those records refuses the journal.
    Unaligned,
    UnalignedStop,
}

impl CheckpointKind {
    /// Whether no other follows in its attempt.
    pub fn is_last(self) -> bool {
        !matches!(self, Self::Periodic | Self::Unaligned)
    }
}

/// A [`SnapshotRequest`](riffle_protocol::api::SnapshotRequest), and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RequestRecord {
    pub id: String,
    pub savepoint: bool,
    pub directory: Option<String>,
    pub stop: bool,
    #[serde(default)]
    pub latest: bool,
    #[serde(default)]
    pub timeout: Option<Duration>,
    pub time: Time,
    /// Checkpoints from this one on were triggered after the request.
    pub from_checkpoint: CheckpointId,
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub time: Time,
    /// The savepoint's path, if one was asked for, or why the request failed.
    pub outcome: Result<Option<String>, String>,
    /// It is a stop that failed with output uncommitted.
    #[serde(default)]
    pub uncommitted: bool,
}

impl From<&RequestRecord> for SnapshotStatus {
    fn from(RequestRecord { id, time, answer, .. }: &RequestRecord) -> Self {
        let outcome = answer.as_ref().map_or(Ok(None), |answer| answer.outcome.clone());
        Self {
            id: id.clone(),
            trigger_time: timestamp(*time),
            result_time: answer.as_ref().map(|answer| timestamp(answer.time)),
            error: outcome.clone().err(),
            path: outcome.ok().flatten(),
            uncommitted: answer.as_ref().is_some_and(|answer| answer.uncommitted),
        }
    }
}

/// How a revision ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub state: JobState,
    pub error: Option<String>,
    /// Its checkpoints were given up, so no revision can follow.
    pub discarded: bool,
    /// When that was decided. Early releases did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// Checkpoint ids below this one may be used from now on.
    ReservedIds {
        below: CheckpointId,
    },
    Deployed {
        region: RegionId,
        attempt: Attempt,
        placement: Placement,
    },
    Completed {
        region: RegionId,
        checkpoint: CheckpointRecord,
        retain: u32,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        transfers: Vec<Transfer>,
    },
    /// The region's attempt is over, and it will restart.
    Failed {
        region: RegionId,
        failure: FailureRecord,
        history: RestartHistory,
    },
    /// More is known of the region's last failure.
    Amended {
        region: RegionId,
        failure: FailureRecord,
    },
    /// The region's attempt is over, and its tasks have committed the region's latest state. It may follow `Failed`.
    Retired {
        region: RegionId,
        finished: bool,
        /// Set if it stopped in order to move, which counts as a restart but not as a failure.
        moved: Option<FailureRecord>,
    },
    Demanded(Demand),
    /// No attempt runs, and the regions of another layout take over.
    Rescaled {
        plan: PlanRecord,
        time: Time,
    },
    Reconciled(ReconciliationRecord),
    Requested(RequestRecord),
    Answered {
        id: String,
        answer: Answer,
    },
    Ended(Ending),
}

impl JobRecord {
    /// Whether an entry that was read from storage can be applied.
    pub(super) fn fits(&self, entry: &Entry) -> bool {
        let task_count =
            |region: &RegionId| self.regions.get(*region as usize).map(|region| region.tasks.len());
        match entry {
            Entry::ReservedIds { .. }
            | Entry::Demanded(_)
            | Entry::Rescaled { .. }
            | Entry::Reconciled(_)
            | Entry::Requested(_)
            | Entry::Answered { .. }
            | Entry::Ended(_) => true,
            Entry::Deployed { region, placement, .. } => task_count(region) == Some(placement.slots.len()),
            Entry::Completed { region, checkpoint, .. } => {
                task_count(region) == Some(checkpoint.states.len())
            }
            Entry::Failed { region, .. } | Entry::Amended { region, .. } | Entry::Retired { region, .. } => {
                task_count(region).is_some()
            }
        }
    }

    pub fn apply(&mut self, entry: &Entry) {
        match entry.clone() {
            Entry::ReservedIds { below } => self.unused_checkpoint_ids = below,
            Entry::Deployed { region, attempt, placement } => {
                let region = &mut self.regions[region as usize];
                (region.attempts, region.placement) = (attempt + 1, Some(placement));
            }
            Entry::Completed { region, checkpoint, retain, transfers } => {
                for transfer in transfers {
                    if let Some(exchange) = self.exchanges.get_mut(transfer.uid()) {
                        exchange.apply(transfer, checkpoint.attempt, self.max_parallelism);
                    }
                }
                let RegionRecord { checkpoints, committed, .. } = &mut self.regions[region as usize];
                *committed = false;
                self.checkpointed_regions += usize::from(checkpoints.is_empty());
                checkpoints.push_back(checkpoint);
                checkpoints.drain(..checkpoints.len().saturating_sub(retain as usize));
                self.completed_checkpoints += 1;
                if self.every_region_has_checkpointed() {
                    (self.baseline, self.set_aside) = (None, None);
                }
            }
            Entry::Failed { region, failure, history } => {
                self.timeline.add_restart(region, &failure);
                let region = &mut self.regions[region as usize];
                (region.placement, region.history) = (None, history);
                region.count_restart(failure);
            }
            Entry::Amended { region, failure } => {
                self.timeline.amend(region, &failure);
                self.regions[region as usize].amend(failure);
            }
            Entry::Retired { region, finished, moved } => {
                moved.iter().for_each(|account| self.timeline.add_restart(region, account));
                let region = &mut self.regions[region as usize];
                (region.placement, region.finished, region.committed) = (None, finished, true);
                moved.into_iter().for_each(|account| region.count_restart(account));
            }
            Entry::Demanded(demand) => self.scaling.demand = demand,
            Entry::Rescaled { plan, time } => self.rescale(plan, time),
            Entry::Reconciled(pass) => self.timeline.add_reconciliation(pass),
            Entry::Requested(request) => {
                self.requests.push_back(request);
                let is_full = self.requests.len() > MAX_LISTED_SNAPSHOTS;
                self.requests.pop_front_if(|oldest| is_full && oldest.answer.is_some());
            }
            Entry::Answered { id, answer } => {
                if let Some(request) = self.requests.iter_mut().find(|request| request.id == id) {
                    request.answer = Some(answer);
                }
            }
            Entry::Ended(ending) => {
                if ending.discarded {
                    (self.baseline, self.set_aside) = (None, None);
                    self.regions.iter_mut().for_each(|region| region.checkpoints.clear());
                    self.exchanges.clear();
                }
                self.ending = Some(ending);
            }
        }
    }

    pub fn region(&self, id: RegionId) -> &RegionRecord {
        &self.regions[id as usize]
    }

    /// The oldest request without an answer, which is the one that is served.
    pub fn current_request(&self) -> Option<&RequestRecord> {
        self.requests.iter().find(|request| request.answer.is_none())
    }

    pub fn every_region_has_checkpointed(&self) -> bool {
        self.checkpointed_regions == self.regions.len()
    }

    /// Fails the requests that have no answer yet.
    pub(super) fn abandon_requests(requests: &mut VecDeque<RequestRecord>, time: Time, why: &str) {
        for request in requests {
            request.answer.get_or_insert_with(|| Answer {
                time,
                outcome: Err(why.to_owned()),
                uncommitted: false,
            });
        }
    }

    /// Notes that another JobManager has taken the revision over.
    pub fn note_takeover(&mut self, epoch: Epoch, time: Time) {
        self.timeline.add_takeover(epoch, time);
        self.ending.iter_mut().for_each(|ending| _ = ending.time.get_or_insert(time));
    }

    /// Lets the same revision run on in a new local run, after a suspension, complete or not, or after a crash.
    pub fn resume(&mut self, time: Time) {
        for region in &mut self.regions {
            // Its tasks ended with their process, which the restart strategy must not hold against it.
            (region.placement, region.history) = (None, RestartHistory::default());
        }
        self.ending.take_if(|ending| ending.state == JobState::Suspended);
        Self::abandon_requests(&mut self.requests, time, "the job was started again");
    }
}
