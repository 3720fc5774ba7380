//! Plays JobManager and TaskManagers for one job, all of which it treats as one region.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::{AttemptId, CheckpointId, RunId, TaskId, TaskManagerId};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::tasks::{Task, Tasks};
use super::{listen, names_in, runtime, sorted, try_build};
use crate::StreamEnv;
use crate::connectors::FileSink;
use crate::control::{Peers, Restore, RestorePart, TaskCommand, TaskDeployment, TaskEvent};
use crate::formats::{Host, SourceSetups, StateHandle};
use crate::graph::JobGraph;
use crate::network::Network;
use crate::state::StateServices;
use crate::storage::Storage;
use crate::task::TaskServices;

/// How batches get from task to task.
#[derive(Clone, Copy, Debug)]
pub enum Transport {
    /// Moved within one process, as in a release build.
    Moved,
    /// Two TaskManagers, with neighbouring tasks on different ones.
    Loopback,
}

pub const TRANSPORTS: [Transport; 2] = [Transport::Moved, Transport::Loopback];

/// Gives state so little memory that no key stays cached beyond its batch, and a page holds two entries.
pub fn spill(settings: &mut Settings) {
    settings.set("taskmanager.memory.managed.size", "100").unwrap();
}

pub struct Cluster {
    pub settings: Settings,
    pub checkpoints: Option<Storage>,
    pub inline_limit: Option<u64>,
    pub hosts: Vec<(Host, Network)>,
    /// That of the next deployment.
    pub attempt: AttemptId,
    graph: Option<JobGraph>,
    setups: Arc<SourceSetups>,
    /// The checkpoint to restore from, with the uids in each snapshot.
    completed: Vec<(TaskId, Vec<String>, RestorePart)>,
    redistribute: bool,
    last_checkpoint: CheckpointId,
    folder: TempDir,
    runtime: Runtime,
}

impl Cluster {
    pub fn settings() -> Settings {
        let mut settings = Settings::default();
        if std::env::var_os("RIFFLE_TEST_SPILL").is_some() {
            spill(&mut settings);
        }
        settings
    }

    pub fn new(transport: Transport) -> Self {
        let (runtime, folder, settings) = (runtime(), TempDir::new().unwrap(), Self::settings());
        let hosts = match transport {
            Transport::Moved => {
                let id = TaskManagerId { name: "only".into(), incarnation: 1 };
                vec![(
                    Host { id: id.clone(), address: String::new() },
                    Network::in_process(id).encoding_locally(Some(false)),
                )]
            }
            Transport::Loopback => vec![listen(&runtime, "a", "token"), listen(&runtime, "b", "token")],
        };
        Self {
            checkpoints: Some(Storage::open(folder.path().join("job").to_str().unwrap(), &settings).unwrap()),
            settings,
            inline_limit: None,
            hosts,
            attempt: AttemptId { run: RunId(7), layout: 0, attempt: 0 },
            graph: None,
            setups: Arc::default(),
            completed: Vec::new(),
            redistribute: false,
            last_checkpoint: 0,
            folder,
            runtime,
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A sink into the folder that [`Cluster::output`] reads.
    pub fn sink(&self) -> FileSink {
        FileSink::new(self.path("out"))
    }

    /// The committed lines, sorted.
    pub fn output(&self) -> Vec<String> {
        self.lines_in("out")
    }

    pub fn lines_in(&self, folder: &str) -> Vec<String> {
        let names = names_in(&self.path(folder)).into_iter().filter(|name| !name.starts_with('.'));
        let texts: Vec<_> =
            names.map(|name| std::fs::read_to_string(self.path(folder).join(name)).unwrap()).collect();
        sorted(texts.iter().flat_map(|text| text.split_terminator('\n')))
    }

    /// Makes `job` the next revision.
    pub fn try_submit(&mut self, job: impl FnOnce(&StreamEnv, &Self)) -> crate::Result<()> {
        let graph = try_build(&self.settings, |env| job(env, self))?;
        self.setups =
            Arc::new(graph.resolve_sources(&self.setups, graph.settings(), self.runtime.handle())?);
        self.graph = Some(graph);
        self.attempt = AttemptId { layout: self.attempt.layout + 1, attempt: 0, ..self.attempt };
        self.redistribute = true;
        Ok(())
    }

    /// Deploys `job` as the next revision.
    pub fn start(&mut self, job: impl FnOnce(&StreamEnv, &Self)) -> Tasks {
        self.try_submit(job).unwrap();
        self.deploy()
    }

    /// Changes the job's code within a revision. Tests use it to lift a rate limit.
    pub fn replace_code(&mut self, job: impl FnOnce(&StreamEnv, &Self)) {
        self.graph = Some(try_build(&self.settings, |env| job(env, self)).unwrap());
    }

    /// Starts the next attempt from the last checkpoint that was taken.
    pub fn deploy(&mut self) -> Tasks {
        let graph = self.graph.as_ref().unwrap();
        let host_of = |task: TaskId| (task.vertex + task.subtask) % self.hosts.len() as u32;
        let peers = Arc::new(Peers {
            hosts: self.hosts.iter().map(|(host, _)| host.clone()).collect(),
            host_of: graph.plan().tasks().map(|task| (task, host_of(task))).collect(),
            held_by: None,
        });
        let (state, mut tasks) =
            (StateServices::new(graph.settings(), self.runtime.handle().clone()), BTreeMap::new());
        for task in graph.plan().tasks() {
            let vertex = graph.plan().vertex(task.vertex);
            let uids: Vec<_> = vertex.operators.iter().map(|operator| operator.uid.clone()).collect();
            let parts = self.completed.iter().filter(|(writer, stored, _)| match self.redistribute {
                true => stored.iter().any(|uid| uids.contains(uid)),
                false => *writer == task,
            });
            let deployment = TaskDeployment {
                layout: graph.plan().layout.clone(),
                commit_only: false,
                task,
                region: 0,
                attempt: self.attempt,
                max_parallelism: 128,
                restore: Restore { parts: parts.map(|it| it.2.clone()).collect() },
                source_setups: self.setups.clone(),
                peers: peers.clone(),
            };
            let services = TaskServices {
                settings: graph.settings().clone(),
                runtime: self.runtime.handle().clone(),
                network: self.hosts[host_of(task) as usize].1.clone(),
                state: state.clone(),
                checkpoints: self.checkpoints.clone(),
                inline_limit: self.inline_limit,
            };
            let events = Arc::new(Mutex::new(Vec::new()));
            let log = events.clone();
            let handle =
                graph.start_task(deployment, &services, Arc::new(move |event| log.lock().push(event)));
            let (is_source, parallelism) = (vertex.is_source, vertex.parallelism);
            tasks.insert(task, Task { handle, events, uids, is_source, parallelism });
        }
        self.attempt.attempt += 1;
        Tasks(tasks)
    }

    pub fn next_checkpoint(&mut self) -> CheckpointId {
        self.last_checkpoint += 1;
        self.last_checkpoint
    }

    /// Takes a checkpoint that later deployments restore from, but does not tell the tasks that it is complete.
    pub fn checkpoint(&mut self, tasks: &Tasks, pause: bool) -> CheckpointId {
        let checkpoint = self.next_checkpoint();
        tasks.await_running();
        tasks.tell(TaskCommand::Trigger { checkpoint, pause });
        self.await_checkpoint(tasks, checkpoint)
    }

    /// As [`Self::checkpoint`], with barriers that overtake. Returns the uids for which records were in flight.
    pub fn overtake(&mut self, tasks: &Tasks) -> BTreeSet<String> {
        let checkpoint = self.overtaking_checkpoint(tasks, false);
        let uids = |event| match event {
            TaskEvent::Acknowledged { checkpoint: it, in_flight, .. } if it == checkpoint => in_flight,
            _ => Vec::new(),
        };
        tasks.0.values().flat_map(Task::events).flat_map(uids).collect()
    }

    fn overtaking_checkpoint(&mut self, tasks: &Tasks, pause: bool) -> CheckpointId {
        let checkpoint = self.next_checkpoint();
        tasks.await_running();
        tasks.tell(TaskCommand::Trigger { checkpoint, pause });
        tasks.tell(TaskCommand::Overtake(checkpoint));
        self.await_checkpoint(tasks, checkpoint)
    }

    fn await_checkpoint(&mut self, tasks: &Tasks, checkpoint: CheckpointId) -> CheckpointId {
        let part_of = |(&id, task): (&TaskId, &Task)| {
            let handle = tasks.await_event(id, |event| match event {
                TaskEvent::Acknowledged { checkpoint: it, state, .. } if *it == checkpoint => {
                    Some(state.clone())
                }
                _ => None,
            });
            let (subtask, parallelism) = (id.subtask, task.parallelism);
            (
                id,
                task.uids.clone(),
                RestorePart { checkpoint, subtask, parallelism, handle, share: None, committed: false },
            )
        };
        self.completed = tasks.0.iter().map(part_of).collect();
        self.redistribute = false;
        checkpoint
    }

    /// The last checkpoint's snapshots of the tasks whose first uid starts with `prefix`.
    pub fn snapshots(&mut self, prefix: &str) -> Vec<&mut StateHandle> {
        let parts = self.completed.iter_mut().filter(|(_, uids, _)| uids[0].starts_with(prefix));
        parts.map(|(.., part)| &mut part.handle).collect()
    }

    /// The same, joined.
    pub fn inline_snapshots(&mut self, prefix: &str) -> Vec<u8> {
        let bytes = |handle: &mut StateHandle| match handle {
            StateHandle::Inline(bytes) => bytes.to_vec(),
            other => panic!("{other:?} is not inline"),
        };
        self.snapshots(prefix).into_iter().flat_map(bytes).collect()
    }

    /// Takes a checkpoint, commits it, and waits until all tasks are FINISHED.
    pub fn stop(&mut self, tasks: &Tasks) {
        tasks.end_with(self.checkpoint(tasks, true));
    }

    /// As [`Self::stop`], with barriers that overtake.
    pub fn stop_overtaking(&mut self, tasks: &Tasks) {
        tasks.end_with(self.overtaking_checkpoint(tasks, true));
    }

    /// Lets the input end, stops, and returns the output.
    pub fn finish(&mut self, tasks: &Tasks) -> Vec<String> {
        tasks.await_input_ended();
        self.stop(tasks);
        self.output()
    }

    pub fn run(&mut self, job: impl FnOnce(&StreamEnv, &Self)) -> Vec<String> {
        let tasks = self.start(job);
        self.finish(&tasks)
    }
}
