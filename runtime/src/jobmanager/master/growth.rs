//! A benchmark of how the JobMaster's work grows with parallelism.
//!
//! The job has two vertices. Its TaskManagers are scripts with one slot each, one of them a spare, and the journal
//! is written at once. Only the time inside the JobMaster counts: no encoding, no logging and no I/O.

#![expect(clippy::disallowed_methods, reason = "a benchmark reads the clock")]

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use riffle_protocol::api::LossReport;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::{RunId, TaskManagerId};
use riffle_protocol::state::{ExecutionState, JobState, LossCause};
use serde::Serialize;

use super::JobMaster;
use crate::control::{Command, Exchanged, ExecutionReport, Order, Registration, Report, ReportBody, Time};
use crate::formats::{Host, StateHandle};
use crate::graph::{Plan, ShipStrategy};
use crate::jobmanager::journal::{Beginning, JobRecord, SavedState};
use crate::jobmanager::machine::{Action, ConnectionId, Event};

const PARALLELISMS: [u32; 2] = [1_000, 10_000];
const RUNS: usize = 3;
/// What each task has in a checkpoint.
const STATE: Bytes = Bytes::from_static(&[0; 100]);

type Topology = fn(u32) -> Plan;
const TOPOLOGIES: [(&str, Topology); 3] = [
    ("all-to-all", |size| Plan::of(&[size, size], &[(0, 1, ShipStrategy::Hash)])),
    ("forward", |size| Plan::of(&[size, size], &[(0, 1, ShipStrategy::Forward)])),
    ("all-to-one", |size| Plan::of(&[size, 1], &[(0, 1, ShipStrategy::Rebalance)])),
];

#[test]
#[ignore = "a benchmark: make bench"]
fn scheduling_growth() {
    let [small, large] = PARALLELISMS;
    println!("\n| Topology | Measure | Parallelism {small} | Parallelism {large} | Ratio |");
    println!("|---|---|--:|--:|--:|");
    for (topology, plan) in TOPOLOGIES {
        let runs = PARALLELISMS.map(|size| [(); RUNS].map(|()| measure(plan(size))));
        for (row, (name, _)) in runs[0][0].iter().enumerate() {
            let [small, large] = runs.each_ref().map(|runs| median(runs.each_ref().map(|run| run[row].1)));
            println!("| {topology} | {name} | {small:.3} | {large:.3} | {:.1} |", large / small);
        }
    }
}

fn median(mut values: [f64; RUNS]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[RUNS / 2]
}

/// Takes a job through its life, and returns each measure with its name.
fn measure(plan: Plan) -> Vec<(&'static str, f64)> {
    let ms = |time: Duration| time.as_secs_f64() * 1e3;
    let kb = |bytes: usize| bytes as f64 / 1e3;
    let (slots, tasks) = (plan.slots_needed() as usize, plan.tasks().count());

    let mut cluster = Cluster::plan(plan);
    let planning = cluster.take_time();
    (0..=slots).for_each(|index| cluster.register(index));
    cluster.run_until(|it| it.deployed_tasks == tasks);
    cluster.start_tasks(0);
    let (start, deploy_bytes) = (cluster.take_time(), cluster.deploy_bytes);

    cluster.beats = 0;
    cluster.run_until(|it| it.beats == slots + 1);
    let heartbeats = cluster.take_time();

    cluster.journal_bytes = 0;
    cluster.run_until(|it| it.committed_tasks == tasks);
    let (checkpoint, journal_bytes) = (cluster.take_time(), cluster.journal_bytes);

    let started = Instant::now();
    let status = cluster.master.reporter().status("job");
    let status_time = started.elapsed();
    assert_eq!(status.completed_checkpoints, u64::from(status.region_count));

    let region_tasks = tasks / status.region_count as usize;
    let failing = &mut cluster.task_managers[slots / 2].tasks[0];
    failing.state = ExecutionState::Failed;
    let failed = ReportBody::Changed(failing.clone());
    cluster.report(slots / 2, failed);
    cluster.run_until(|it| it.deployed_tasks == region_tasks);
    let task_failover = cluster.take_time();
    cluster.start_tasks(1);
    cluster.take_time();

    let task_manager = host(slots / 2).id;
    let loss = LossReport { task_manager, cause: LossCause::PodDeleted, message: "deleted".into() };
    cluster.events.push_back(Event::Lost(loss));
    cluster.run_until(|it| it.deployed_tasks == region_tasks);
    let loss_failover = cluster.take_time();
    cluster.start_tasks(2);

    vec![
        ("Planning, ms", ms(planning)),
        ("Start to all RUNNING, ms", ms(start)),
        ("Failed task to redeploy orders, ms", ms(task_failover)),
        ("Lost TaskManager to redeploy orders, ms", ms(loss_failover)),
        ("Heartbeat round, ms", ms(heartbeats)),
        ("Checkpoint round, ms", ms(checkpoint)),
        ("Journal entries per checkpoint round, kB", kb(journal_bytes)),
        ("All deploy orders, kB", kb(deploy_bytes)),
        ("Building the status, ms", ms(status_time)),
        ("Status as JSON, kB", kb(serde_json::to_vec(&status).unwrap().len())),
    ]
}

fn host(index: usize) -> Host {
    Host {
        id: TaskManagerId { name: format!("job-taskmanager-{index:05}"), incarnation: 1 << 50 },
        address: format!("10.0.{}.{}:6121", index / 256, index % 256),
    }
}

fn wire_size(value: &impl Serialize) -> usize {
    postcard::to_stdvec(value).unwrap().len()
}

#[derive(Clone, Default)]
struct ScriptedTaskManager {
    applied: u64,
    tasks: Vec<ExecutionReport>,
}

struct Cluster {
    master: JobMaster,
    now: Time,
    events: VecDeque<Event>,
    /// By connection.
    task_managers: Vec<ScriptedTaskManager>,
    time_in_master: Duration,
    /// Those that have not been started.
    deployed_tasks: usize,
    committed_tasks: usize,
    beats: usize,
    journal_bytes: usize,
    deploy_bytes: usize,
}

impl Cluster {
    fn plan(plan: Plan) -> Self {
        let mut settings = Settings::default();
        // The first checkpoint and both failovers then fall between two rounds of heartbeats.
        settings.set("execution.checkpointing.interval", "3s").unwrap();
        let task_managers = vec![ScriptedTaskManager::default(); plan.slots_needed() as usize + 1];
        let (started, now) = (Instant::now(), Duration::from_secs(1_800_000_000));
        let beginning =
            Beginning { run: RunId(1), state: SavedState::default(), source_setups: [].into(), time: now };
        let record = JobRecord::begin(None, beginning, &plan, &settings).unwrap();
        Self {
            master: JobMaster::new(Arc::new(settings), Arc::new(plan), 1, record, 0, now),
            time_in_master: started.elapsed(),
            now,
            events: VecDeque::new(),
            task_managers,
            deployed_tasks: 0,
            committed_tasks: 0,
            beats: 0,
            journal_bytes: 0,
            deploy_bytes: 0,
        }
    }

    fn take_time(&mut self) -> Duration {
        std::mem::take(&mut self.time_in_master)
    }

    /// A TaskManager joins, and all that follows from it happens before the next one does.
    fn register(&mut self, index: usize) {
        let registration = Registration {
            host: host(index),
            number: 1,
            revision: self.master.context.settings.revision,
            fingerprint: self.master.context.plan.shape.fingerprint(),
            leader: None,
            slots: Some(1),
            occupied: Vec::new(),
            executions: Vec::new(),
        };
        self.report(index, ReportBody::Register(registration));
        self.settle();
    }

    /// Starts the deployed tasks, after which the whole job must run.
    fn start_tasks(&mut self, restarts: u64) {
        let course = [ExecutionState::Deploying, ExecutionState::Initializing, ExecutionState::Running];
        for step in course.windows(2) {
            for index in 0..self.task_managers.len() {
                self.switch(index, |task| task.state == step[0], step[1]);
            }
        }
        self.deployed_tasks = 0;
        self.settle();
        let (status, tasks) =
            (self.master.reporter().status("job"), self.master.context.plan.tasks().count() as u32);
        assert_eq!((status.state, status.restarts), (JobState::Running, restarts));
        assert_eq!(status.executions, [(ExecutionState::Running, tasks)].into());
    }

    fn run_until(&mut self, is_reached: impl Fn(&Self) -> bool) {
        let limit = self.now + self.master.context.settings.heartbeat_interval;
        self.settle();
        while !is_reached(self) {
            self.now = self.now.max(self.master.next_deadline());
            assert!(
                self.now <= limit,
                "the job is stuck in {:?}",
                self.master.reporter().status("job").executions
            );
            self.events.push_back(Event::Tick);
            self.settle();
        }
    }

    fn settle(&mut self) {
        while let Some(event) = self.events.pop_front() {
            let started = Instant::now();
            let actions = self.master.handle(event, self.now);
            self.time_in_master += started.elapsed();
            for action in actions {
                match action {
                    Action::Send(connection, command) => self.obey(connection as usize, command),
                    Action::Append(entries) => {
                        self.journal_bytes += rmp_serde::to_vec_named(&entries).unwrap().len();
                        self.events.push_back(Event::Appended);
                    }
                    _ => {}
                }
            }
        }
    }

    fn obey(&mut self, index: usize, command: Command) {
        self.deploy_bytes += if let Order::Deploy(_) = command.order { wire_size(&command) } else { 0 };
        let ScriptedTaskManager { applied, tasks } = &mut self.task_managers[index];
        *applied = command.number;
        match command.order {
            Order::Deploy(deployment) => {
                self.deployed_tasks += deployment.tasks.len();
                tasks.extend(deployment.tasks.iter().map(|slotted| ExecutionReport {
                    fed: None,
                    committed: None,
                    attempt: deployment.attempt,
                    task: slotted.task,
                    state: ExecutionState::Deploying,
                    failure: None,
                    input_ended: false,
                    records: Default::default(),
                    sample: Default::default(),
                    activity: String::new(),
                    warnings: Vec::new(),
                    diagnosis: Box::default(),
                }));
            }
            Order::Cancel(_) => self.switch(index, |it| !it.state.is_terminal(), ExecutionState::Canceled),
            Order::Forget(attempt) => tasks.retain(|task| task.attempt != attempt),
            Order::Trigger { attempt, checkpoint, .. } => {
                for task in tasks.iter().map(|it| it.task).collect::<Vec<_>>() {
                    let state = StateHandle::Inline(STATE);
                    self.report(
                        index,
                        ReportBody::Acknowledged {
                            exchanged: Exchanged::default(),
                            attempt,
                            task,
                            checkpoint,
                            state,
                            ended: false,
                            in_flight: Vec::new(),
                            shared_floor: 0,
                        },
                    );
                }
            }
            Order::Complete { .. } => self.committed_tasks += tasks.len(),
            Order::JobMasterBeat { round, .. } => {
                self.beats += 1;
                let executions = tasks.clone();
                self.report(index, ReportBody::Executions { round, executions });
            }
            Order::ResourceManagerBeat => {
                let occupied = Vec::from_iter(tasks.iter().any(|it| !it.state.is_terminal()).then_some(0));
                self.report(index, ReportBody::Slots { occupied });
            }
            _ => {}
        }
    }

    fn switch(&mut self, index: usize, is_chosen: impl Fn(&ExecutionReport) -> bool, to: ExecutionState) {
        for position in 0..self.task_managers[index].tasks.len() {
            let task = &mut self.task_managers[index].tasks[position];
            if is_chosen(task) {
                task.state = to;
                let changed = ReportBody::Changed(task.clone());
                self.report(index, changed);
            }
        }
    }

    fn report(&mut self, index: usize, body: ReportBody) {
        let report = Report { applied: self.task_managers[index].applied, body };
        self.events.push_back(Event::Report(index as ConnectionId, report));
    }
}
