//! Rules of timing and registration, with a scripted TaskManager. The simulator covers their interplay.

use std::collections::VecDeque;
use std::time::Duration;

use riffle_protocol::api::{JobStatus, ProblemKind};
use riffle_protocol::ids::{CheckpointId, RunId, TaskId};
use riffle_protocol::state::ExecutionState;

use super::*;
use crate::control::{Exchanged, ExecutionReport, RegionAttempt};
use crate::formats::{Host, StateHandle};
use crate::jobmanager::journal::{Beginning, SavedState};

const TASK: TaskId = TaskId { vertex: 0, subtask: 0 };
const STEP: Duration = Duration::from_millis(100);

/// A job of one task, a journal that is written at once, and one TaskManager.
struct Rig {
    master: JobMaster,
    now: Time,
    /// What the TaskManager says of the task, once it has been deployed.
    state: ExecutionState,
    attempt: Option<RegionAttempt>,
    reports_slots: bool,
    triggers: Vec<(CheckpointId, Time)>,
    sweeps: usize,
    refusal: Option<(String, bool)>,
    is_closed: bool,
}

impl Rig {
    fn new(keys: &[(&str, &str)]) -> Self {
        let (mut settings, plan, now) = (Settings::default(), Plan::of(&[1], &[]), Time::ZERO);
        keys.iter().for_each(|(key, value)| _ = settings.set(key, value).unwrap());
        let beginning =
            Beginning { run: RunId(1), state: SavedState::default(), source_setups: [].into(), time: now };
        let record = JobRecord::begin(None, beginning, &plan, &settings).unwrap();
        Self {
            master: JobMaster::new(Arc::new(settings), Arc::new(plan), 1, record, 0, now),
            now,
            state: ExecutionState::Running,
            attempt: None,
            reports_slots: true,
            triggers: Vec::new(),
            sweeps: 0,
            refusal: None,
            is_closed: false,
        }
    }

    fn register(&mut self, revision: u64) {
        let id = TaskManagerId { name: "pod".into(), incarnation: 1 };
        self.is_closed = false;
        self.feed(report(ReportBody::Register(Registration {
            host: Host { id, address: "pod:1".into() },
            number: 1,
            revision,
            fingerprint: self.master.context.plan.shape.fingerprint(),
            leader: None,
            slots: Some(1),
            occupied: Vec::new(),
            executions: self.executions(),
        })));
    }

    fn executions(&self) -> Vec<ExecutionReport> {
        Vec::from_iter(self.attempt.map(|attempt| ExecutionReport {
            fed: None,
            attempt,
            task: TASK,
            state: self.state,
            failure: None,
            input_ended: false,
            committed: None,
            records: Default::default(),
            sample: Default::default(),
            activity: "waiting for a thread".into(),
            warnings: Vec::new(),
            diagnosis: Box::default(),
        }))
    }

    fn feed(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for action in self.master.handle(event, self.now) {
                match action {
                    Action::Append(_) => events.push_back(Event::Appended),
                    Action::Close(_) => self.is_closed = true,
                    Action::Sweep(_) => self.sweeps += 1,
                    Action::Send(_, command) => events.extend(self.obey(command.order).map(report)),
                    _ => {}
                }
            }
        }
    }

    fn obey(&mut self, order: Order) -> Option<ReportBody> {
        match order {
            Order::Deploy(deployment) => self.attempt = Some(deployment.attempt),
            Order::Trigger { checkpoint, .. } => self.triggers.push((checkpoint, self.now)),
            Order::Refuse { reason, retry } => self.refusal = Some((reason, retry)),
            Order::JobMasterBeat { round, .. } => {
                return Some(ReportBody::Executions { round, executions: self.executions() });
            }
            Order::ResourceManagerBeat if self.reports_slots => {
                return Some(ReportBody::Slots { occupied: Vec::new() });
            }
            _ => {}
        }
        None
    }

    fn pass(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while self.now < end {
            self.now += STEP;
            self.feed(Event::Tick);
        }
    }

    fn acknowledge(&mut self) {
        let (attempt, checkpoint) = (self.attempt.unwrap(), self.triggers.last().unwrap().0);
        let state = StateHandle::Inline("state".into());
        self.feed(report(ReportBody::Acknowledged {
            exchanged: Exchanged::default(),
            attempt,
            task: TASK,
            checkpoint,
            state,
            ended: false,
            in_flight: Vec::new(),
            shared_floor: 0,
        }));
    }

    fn status(&self) -> JobStatus {
        self.master.reporter().status("job")
    }
}

fn report(body: ReportBody) -> Event {
    Event::Report(0, Report { applied: 0, body })
}

#[test]
fn the_next_checkpoint_waits_for_both_the_interval_and_the_minimum_pause() {
    // The task is first reported RUNNING at second 2, so the first trigger is at 12. It takes until 20.
    for (pause, second_trigger) in [("0s", 22), ("1s", 22), ("5s", 25)] {
        let mut rig = Rig::new(&[("execution.checkpointing.min-pause", pause)]);
        rig.register(1);
        rig.pass(20);
        rig.acknowledge();
        rig.pass(30);
        let times: Vec<_> = rig.triggers.iter().map(|(_, time)| *time).collect();
        assert_eq!(times, [12, second_trigger].map(Duration::from_secs), "{pause}");
    }
}

#[test]
fn a_task_that_is_stuck_deploying_is_named_with_its_cause() {
    let mut rig = Rig::new(&[]);
    rig.state = ExecutionState::Deploying;
    rig.register(1);
    rig.pass(59);
    assert_eq!(rig.status().problems, []);
    rig.pass(1);
    let problem = rig.status().problems.remove(0);
    assert_eq!(problem.kind, ProblemKind::TaskStuck);
    assert_eq!(problem.message, "v0 (1/1)#0 on pod (waiting for a thread) has been DEPLOYING for over 60s");
}

#[test]
fn missing_slot_reports_force_a_new_registration_and_restart_nothing() {
    let mut rig = Rig::new(&[("riffle.resourcemanager.heartbeat-timeout", "5s")]);
    rig.register(1);
    rig.reports_slots = false;
    rig.pass(4);
    assert!(!rig.is_closed);
    rig.pass(1);
    assert!(rig.is_closed);

    rig.reports_slots = true;
    rig.register(1);
    rig.pass(30);
    assert_eq!((rig.is_closed, rig.status().state, rig.status().restarts), (false, JobState::Running, 0));
}

#[test]
fn another_revision_is_refused_with_both_numbers_and_only_a_newer_one_may_try_again() {
    for (revision, may_retry) in [(1, false), (3, true)] {
        let mut rig = Rig::new(&[("riffle.revision", "2")]);
        rig.register(revision);
        let reason = format!("TaskManager pod runs revision {revision}, and the JobManager 2");
        assert_eq!((rig.status().slots_available, rig.refusal), (0, Some((reason, may_retry))));
    }
}

#[test]
fn retention_decides_which_endings_keep_their_checkpoints() {
    for (retention, expected) in [
        ("RETAIN_ON_CANCELLATION", [true, true, true, true]),
        ("DELETE_ON_CANCELLATION", [false, true, true, true]),
        ("NO_EXTERNALIZED_CHECKPOINTS", [false, false, true, true]),
    ] {
        let kept =
            [JobState::Canceled, JobState::Finished, JobState::Failed, JobState::Suspended].map(|end| {
                let mut rig =
                    Rig::new(&[("execution.checkpointing.externalized-checkpoint-retention", retention)]);
                rig.register(1);
                rig.pass(12);
                rig.acknowledge();
                scheduler::end_job(&mut rig.master.context, end, None);
                rig.pass(1);
                !rig.master.sweep().covers(&format!("checkpoints/chk-{}-file", rig.triggers[0].0))
            });
        assert_eq!(kept, expected, "{retention}");
    }
}

#[test]
fn a_completed_checkpoint_is_followed_by_a_sweep_without_waiting_for_a_heartbeat() {
    let mut rig = Rig::new(&[]);
    rig.register(1);
    rig.pass(12);
    let before = rig.sweeps;
    rig.acknowledge();
    assert_eq!(rig.sweeps, before + 1);
}
