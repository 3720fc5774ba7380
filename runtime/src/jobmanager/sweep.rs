//! Which files in a job's folder nothing needs any more.
//!
//! A sweep may be carried out at any later time, and by a JobManager that has been fenced. So it covers a file only
//! if no journalled state names it now, and none can come to. For a shared file that follows from three facts:
//!
//! - An attempt that the journal has ended or replaced completes no more checkpoints.
//! - An attempt inherits only files of its region's latest checkpoint, or of the baseline.
//! - Of the files that a task has inherited, or has numbered below its floor, its later snapshots name only those that
//!   its latest one names.
//!
//! A segment is published at most once, and in the order of its number. From then on only its exchange names it.

#![deny(clippy::disallowed_methods)]

use std::collections::{BTreeMap, BTreeSet};

use riffle_protocol::ids::{Attempt, CheckpointId, LayoutNumber, RegionId, Revision, RunId, TaskId};

use super::journal::{Baseline, Exchange, JobRecord};
use crate::formats::{Writer, checkpoint_of_file};

/// Says which files may be deleted. It stays true however late it is carried out.
#[derive(Clone, Debug)]
pub(crate) struct Sweep {
    /// Checkpoints from this one on may be under way.
    below: CheckpointId,
    checkpoints: BTreeSet<CheckpointId>,
    run: RunId,
    revision: Revision,
    layout: LayoutNumber,
    /// For each task, the first attempt and number of its shared files that may yet be named.
    horizons: BTreeMap<TaskId, (Attempt, u64)>,
    /// See [`Exchange::published`].
    published: BTreeMap<(u32, u32), (Attempt, u64)>,
    named: BTreeSet<String>,
    /// Rises whenever an attempt ends, which may leave an upload unfinished.
    pub ended_attempts: u64,
}

/// What a region's tasks acknowledged with a checkpoint that is durable.
#[derive(Clone)]
pub(super) struct Floors {
    pub attempt: Attempt,
    /// For each task, see [`TaskEvent::Acknowledged`](crate::control::TaskEvent::Acknowledged).
    pub numbers: Vec<u64>,
}

impl Sweep {
    /// All that the durable record `job` can do without.
    pub(super) fn new<'a>(
        job: &JobRecord,
        next_checkpoint: CheckpointId,
        floors: impl Fn(RegionId) -> Option<&'a Floors>,
    ) -> Self {
        let mut sweep = Self {
            below: next_checkpoint,
            checkpoints: job.retained_checkpoints(),
            run: job.run,
            revision: job.revision,
            layout: job.layout_number(),
            horizons: BTreeMap::new(),
            published: job.exchanges.values().flat_map(Exchange::published).collect(),
            named: job.retained_files().map(|it| it.name.clone()).collect(),
            ended_attempts: 0,
        };
        for (id, region) in (0..).zip(&job.regions) {
            let runs = region.placement.is_some() && job.ending.is_none();
            let first_open = region.attempts.saturating_sub(runs.into());
            sweep.ended_attempts += u64::from(first_open);
            let floors = floors(id).filter(|floors| floors.attempt == first_open);
            for (index, task) in region.tasks.iter().enumerate() {
                sweep.horizons.insert(*task, (first_open, floors.map_or(0, |floors| floors.numbers[index])));
            }
        }
        sweep
    }

    /// Spares the snapshots of checkpoints that are not durable yet. Their shared files are beyond the horizons.
    pub(super) fn spare_checkpoints(&mut self, checkpoints: impl IntoIterator<Item = CheckpointId>) {
        self.checkpoints.extend(checkpoints);
    }

    /// Spares all files of a state that is being copied.
    pub(super) fn spare(&mut self, state: &Baseline) {
        self.spare_checkpoints(state.checkpoints());
        self.named.extend(state.shared_files().map(|file| file.name.clone()));
    }

    /// `name` is relative to the job's folder.
    pub fn covers(&self, name: &str) -> bool {
        if let Some(checkpoint) = checkpoint_of_file(name) {
            return checkpoint < self.below && !self.checkpoints.contains(&checkpoint);
        }
        let is_settled = match Writer::of(name) {
            Some(Writer::Import(revision)) => revision <= self.revision,
            Some(Writer::Task { attempt, .. } | Writer::Producer { attempt, .. })
                if (attempt.run, attempt.layout) != (self.run, self.layout) =>
            {
                attempt.run == self.run && attempt.layout < self.layout
            }
            Some(Writer::Task { attempt, task, number }) => {
                self.horizons.get(&task).is_some_and(|horizon| (attempt.attempt, number) < *horizon)
            }
            Some(Writer::Producer { attempt, task, edge, number }) => {
                self.horizons.get(&task).is_some_and(|(first_open, _)| attempt.attempt < *first_open)
                    || self
                        .published
                        .get(&(edge, task.subtask))
                        .is_some_and(|it| (attempt.attempt, number) < *it)
            }
            None => false,
        };
        is_settled && !self.named.contains(name)
    }
}

#[cfg(test)]
mod tests {
    use riffle_protocol::config::Settings;
    use riffle_protocol::ids::AttemptId;
    use riffle_protocol::state::JobState;

    use super::*;
    use crate::control::Time;
    use crate::formats::{SharedFile, SourceSetups, StateHandle, shared_file};
    use crate::graph::Plan;
    use crate::jobmanager::journal::{Beginning, Ending, Entry, Placement, SavedState};

    const RUN: RunId = RunId(7);

    fn file(revision: Revision, attempt: Attempt, number: u64) -> SharedFile {
        let name = shared_file(
            AttemptId { run: RUN, layout: revision, attempt },
            TaskId { vertex: 0, subtask: 0 },
            number,
        );
        SharedFile { name, size: 1 }
    }

    fn baseline(files: Vec<SharedFile>) -> Baseline {
        let handle = StateHandle::new(StateHandle::Inline("state".into()), files);
        let snapshot = serde_json::json!({"checkpoint": 1, "subtask": 0, "parallelism": 1, "handle": handle});
        serde_json::from_value(serde_json::json!({"snapshots": [snapshot], "operators": {}})).unwrap()
    }

    /// Revision 2 of a job of one task, whose attempt 1 runs.
    fn job(inherited: Vec<SharedFile>) -> JobRecord {
        let mut settings = Settings::default();
        settings.revision = 2;
        let state = SavedState { max_parallelism: 8, baseline: baseline(inherited), ..SavedState::default() };
        let beginning = Beginning { run: RUN, state, source_setups: SourceSetups::new(), time: Time::ZERO };
        let mut job = JobRecord::begin(None, beginning, &Plan::of(&[1], &[]), &settings).unwrap();
        let placement = Placement { hosts: Vec::new(), slots: vec![(0, 0)] };
        job.apply(&Entry::Deployed { region: 0, attempt: 1, placement });
        job
    }

    #[test]
    fn a_shared_file_goes_only_if_nothing_names_it_and_nothing_can_come_to() {
        let (mut job, floors) = (job(vec![file(1, 0, 0)]), Floors { attempt: 1, numbers: vec![5] });
        let files = [(1, 0, 0), (1, 9, 9), (2, 0, 9), (2, 1, 4), (2, 1, 5), (2, 2, 0), (3, 0, 0)];
        let covered = |sweep: Sweep| files.map(|(r, a, n)| u8::from(sweep.covers(&file(r, a, n).name)));
        assert_eq!(covered(Sweep::new(&job, 9, |_| None)), [0, 1, 1, 0, 0, 0, 0]);

        let mut sweep = Sweep::new(&job, 9, |_| Some(&floors));
        assert_eq!(covered(sweep.clone()), [0, 1, 1, 1, 0, 0, 0]);
        sweep.spare(&baseline(vec![file(2, 1, 4)]));
        assert_eq!(covered(sweep), [0, 1, 1, 0, 0, 0, 0]);

        job.apply(&Entry::Ended(Ending {
            state: JobState::Canceled,
            error: None,
            discarded: true,
            time: None,
        }));
        assert_eq!(covered(Sweep::new(&job, 9, |_| Some(&floors))), [1, 1, 1, 1, 1, 0, 0]);
    }

    #[test]
    fn a_late_sweep_spares_what_a_later_revision_has_imported() {
        let sweep = Sweep::new(&job(vec![file(1, 0, 0).imported_by(2)]), 9, |_| None);
        assert!(sweep.covers(&file(1, 0, 1).name) && sweep.covers(&file(1, 0, 1).imported_by(2).name));
        assert!(!sweep.covers(&file(1, 0, 1).imported_by(3).name));
        assert!(!sweep.covers(&file(1, 0, 0).imported_by(2).name));
        assert!(!sweep.covers("shared/notes.txt"));
    }
}
