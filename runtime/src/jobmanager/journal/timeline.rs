//! A revision's latest restarts and reconciliations. They are journalled, so that they outlive the JobManager.
//!
//! These types are a stored format, by their field names.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use riffle_protocol::ids::{Epoch, RegionId};
use riffle_protocol::state::FailureReason;
use serde::{Deserialize, Serialize};

use super::FailureRecord;
use crate::control::{TRACE_MARK, Time};

const KEPT_INCIDENTS: usize = 64;
const KEPT_RECONCILIATIONS: usize = 32;
/// The regions of one TaskManager notice its loss, or move off it, within this time of each other.
const ONE_LOSS: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    /// Oldest first.
    pub incidents: VecDeque<Incident>,
    /// Some incidents after the first have been dropped.
    pub truncated: bool,
    /// Oldest first.
    pub reconciliations: VecDeque<ReconciliationRecord>,
    /// When each JobManager after the revision's first began, oldest first. Only one that finds regions deployed
    /// passes through RECONCILING.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub takeovers: VecDeque<(Epoch, Time)>,
}

/// One cause, and all the regions that it restarted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Incident {
    pub failure: FailureRecord,
    pub regions: BTreeSet<RegionId>,
    /// The job has been rescaled since, so those regions are no more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_earlier_layout: bool,
    /// Set if it stands for later ones that were alike, too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeats: Option<Repeats>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Repeats {
    /// Without the first.
    pub count: u64,
    pub last_time: Time,
    pub last_message: String,
}

/// A JobManager's completed pass through RECONCILING.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReconciliationRecord {
    pub epoch: Epoch,
    pub started: Time,
    pub ended: Time,
    pub adopted_regions: u32,
    pub restarted_regions: u32,
}

impl Incident {
    /// Whether both have one cause. Attempts, offsets and keys differ from one round of a crash loop to the next.
    fn is_like(&self, other: &Self) -> bool {
        fn words(failure: &FailureRecord) -> impl Iterator<Item = u8> {
            let cause = failure.message.split(TRACE_MARK).next().unwrap_or_default();
            cause.bytes().filter(|byte| !byte.is_ascii_digit())
        }
        fn lost(failure: &FailureRecord) -> Option<&str> {
            Some(
                &failure.task_manager.as_ref().filter(|_| failure.reason != FailureReason::TaskFailure)?.name,
            )
        }
        let kind = |it: &Self| (it.failure.reason, it.failure.cause, it.is_of_earlier_layout);
        kind(self) == kind(other)
            && lost(&self.failure) == lost(&other.failure)
            && words(&self.failure).eq(words(&other.failure))
    }

    fn absorb(&mut self, Self { failure, regions, repeats, .. }: Self) {
        let only = || Repeats { count: 0, last_time: failure.time, last_message: failure.message };
        let later = repeats.unwrap_or_else(only);
        let count = self.repeats.as_ref().map_or(0, |own| own.count) + 1 + later.count;
        self.repeats = Some(Repeats { count, ..later });
        self.regions.extend(regions);
    }

    fn explains(&self, region: RegionId, other: &FailureRecord) -> bool {
        let own = &self.failure;
        let within = match own.reason {
            FailureReason::HeartbeatTimeout | FailureReason::PlannedMove => ONE_LOSS,
            _ => Duration::ZERO,
        };
        (own.reason, own.cause, &own.task_manager, &own.message)
            == (other.reason, other.cause, &other.task_manager, &other.message)
            && own.time.abs_diff(other.time) <= within
            && !self.regions.contains(&region)
            && !self.is_of_earlier_layout
    }
}

impl Timeline {
    pub(super) fn add_restart(&mut self, region: RegionId, failure: &FailureRecord) {
        // Nothing goes before the region's previous restart, so that `amend` finds its latest.
        let previous = self.latest_restart(region).map_or(0, |index| index + 1);
        if let Some(known) = self.incidents.range_mut(previous..).rfind(|it| it.explains(region, failure)) {
            known.regions.insert(region);
            return;
        }
        let place = self.incidents.partition_point(|it| it.failure.time <= failure.time).max(previous);
        let incident = Incident {
            failure: failure.clone(),
            regions: [region].into(),
            is_of_earlier_layout: false,
            repeats: None,
        };
        self.incidents.insert(place, incident);
        if self.incidents.len() > KEPT_INCIDENTS {
            self.make_room();
        }
    }

    /// The oldest repetition goes into the incident that it repeats. The first incident stays in any case, since
    /// the others may only be its effects.
    fn make_room(&mut self) {
        let all = &mut self.incidents;
        let first_like =
            |later: usize| Some((all.range(..later).position(|it| it.is_like(&all[later]))?, later));
        match (1..all.len()).find_map(first_like) {
            Some((first, later)) => all.remove(later).into_iter().for_each(|later| all[first].absorb(later)),
            None => self.truncated |= all.remove(1).is_some(),
        }
    }

    /// The incidents with one entry for each cause, in the order in which the causes first came.
    pub fn by_cause(&self) -> Vec<Incident> {
        let mut causes = Vec::<Incident>::new();
        for incident in self.incidents.iter().cloned() {
            match causes.iter_mut().find(|known| known.is_like(&incident)) {
                Some(known) => known.absorb(incident),
                None => causes.push(incident),
            }
        }
        causes
    }

    pub(super) fn add_takeover(&mut self, epoch: Epoch, time: Time) {
        if self.takeovers.len() == KEPT_RECONCILIATIONS {
            self.takeovers.pop_front();
        }
        self.takeovers.push_back((epoch, time));
    }

    /// Files a region's latest restart under a better cause.
    pub(super) fn amend(&mut self, region: RegionId, failure: &FailureRecord) {
        if let Some(index) = self.latest_restart(region) {
            self.incidents[index].regions.remove(&region);
            self.incidents.retain(|incident| !incident.regions.is_empty());
        }
        self.add_restart(region, failure);
    }

    pub(super) fn end_layout(&mut self) {
        for incident in &mut self.incidents {
            (incident.is_of_earlier_layout, incident.failure.execution) = (true, None);
        }
    }

    pub(super) fn add_reconciliation(&mut self, pass: ReconciliationRecord) {
        if self.reconciliations.len() == KEPT_RECONCILIATIONS {
            self.reconciliations.pop_front();
        }
        self.reconciliations.push_back(pass);
    }

    fn latest_restart(&self, region: RegionId) -> Option<usize> {
        self.incidents
            .iter()
            .rposition(|incident| !incident.is_of_earlier_layout && incident.regions.contains(&region))
    }
}

#[cfg(test)]
mod tests {
    use riffle_protocol::ids::{TaskId, TaskManagerId};
    use riffle_protocol::state::FailureReason::{ConnectionLost, HeartbeatTimeout, TaskFailure};
    use riffle_protocol::state::LossCause;

    use super::*;

    fn failure(reason: FailureReason, second: u64) -> FailureRecord {
        FailureRecord {
            reason,
            cause: None,
            task_manager: Some(TaskManagerId { name: "pod".into(), incarnation: 1 }),
            execution: Some((TaskId { vertex: 1, subtask: 2 }, 3)),
            time: Duration::from_secs(second),
            message: reason.to_string(),
        }
    }

    fn summary(timeline: &Timeline) -> Vec<(FailureReason, Vec<RegionId>)> {
        timeline
            .incidents
            .iter()
            .map(|it| (it.failure.reason, it.regions.iter().copied().collect()))
            .collect()
    }

    #[test]
    fn one_loss_is_one_incident_however_its_regions_noticed_it() {
        let mut timeline = Timeline::default();
        timeline.add_restart(0, &failure(TaskFailure, 1));
        timeline.add_restart(1, &failure(TaskFailure, 2));
        timeline.add_restart(0, &failure(ConnectionLost, 10));
        timeline.amend(0, &failure(HeartbeatTimeout, 10));
        (1..=200).for_each(|region| timeline.add_restart(region, &failure(HeartbeatTimeout, 11)));
        let expected =
            [(TaskFailure, vec![0]), (TaskFailure, vec![1]), (HeartbeatTimeout, (0..=200).collect())];
        assert_eq!(summary(&timeline), expected);

        let killed = FailureRecord { cause: Some(LossCause::OomKilled), ..failure(HeartbeatTimeout, 11) };
        (0..=200).for_each(|region| timeline.amend(region, &killed));
        assert_eq!(summary(&timeline), expected);
        assert_eq!(timeline.incidents[2].failure, killed);
    }

    #[test]
    fn a_crash_loop_is_counted_and_pushes_nothing_out() {
        let mut timeline = Timeline::default();
        timeline.add_restart(0, &failure(HeartbeatTimeout, 0));
        for round in 1..=1000 {
            let message =
                format!("map (1/2)#{round} failed: boom | key {}", char::from(b'a' + (round % 26) as u8));
            timeline.add_restart(0, &FailureRecord { message, ..failure(TaskFailure, round) });
        }
        let [first, again] = &timeline.by_cause()[..] else { panic!("{timeline:?}") };
        assert_eq!(
            (first.failure.reason, &first.repeats, timeline.truncated),
            (HeartbeatTimeout, &None, false)
        );
        let Repeats { count, last_time, last_message } = again.repeats.as_ref().unwrap();
        assert_eq!((again.failure.time.as_secs(), *count, last_time.as_secs()), (1, 999, 1000));
        assert!(last_message.contains("#1000") && timeline.incidents.len() == KEPT_INCIDENTS);
    }

    #[test]
    fn only_the_first_and_the_latest_causes_are_kept() {
        let mut timeline = Timeline::default();
        for epoch in 1..=140 {
            assert_eq!(timeline.truncated, epoch > 1 + KEPT_INCIDENTS as u64);
            let message = "x".repeat(epoch as usize);
            timeline.add_restart(0, &FailureRecord { message, ..failure(HeartbeatTimeout, epoch) });
            timeline.add_reconciliation(pass(epoch));
        }
        assert_eq!((timeline.incidents.len(), timeline.reconciliations.len()), (64, 32));
        assert_eq!(timeline.incidents[0].failure.time.as_secs(), 1);
        assert_eq!(
            (timeline.incidents[63].failure.time.as_secs(), timeline.reconciliations[31].epoch),
            (140, 140)
        );
    }

    fn pass(epoch: Epoch) -> ReconciliationRecord {
        let (started, ended) = (Duration::from_secs(4), Duration::from_secs(5));
        ReconciliationRecord { epoch, started, ended, adopted_regions: 6, restarted_regions: 7 }
    }

    #[test]
    fn a_stored_timeline_opens_whole() {
        let mut timeline = Timeline { truncated: true, ..Timeline::default() };
        timeline.add_restart(8, &failure(TaskFailure, 9));
        timeline.add_reconciliation(pass(2));
        let expected = (timeline, super::super::Entry::Reconciled(pass(3)));
        assert_eq!(
            rmp_serde::from_slice(include_bytes!("../../../fixtures/timeline-v1.bin")).ok(),
            Some(expected)
        );
    }
}
