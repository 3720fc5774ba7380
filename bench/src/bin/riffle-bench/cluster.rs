//! A JobManager and its TaskManagers, of either system. Both take Flink's keys, and log in Flink's words.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use tempfile::TempDir;

use crate::Options;
use crate::http::{REST_PORT, http};
use crate::process::{ENDED, Line, Process};

const PATIENCE: Duration = Duration::from_mins(10);
const LINES_KEPT: usize = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum System {
    Flink,
    Riffle,
    /// Another build of Riffle.
    Baseline,
}

/// The error when a TaskManager has reached its limit.
#[derive(Debug)]
pub struct OutOfMemory;

impl std::fmt::Display for OutOfMemory {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a TaskManager was killed for its memory")
    }
}

/// What to start.
pub struct Setup<'a> {
    pub system: System,
    pub args: Vec<String>,
    pub task_managers: usize,
    pub slots: usize,
    /// Laid over what all runs have.
    pub keys: &'a [(&'a str, &'a str)],
}

pub struct Cluster<'a> {
    pub job_manager: Option<Process>,
    pub task_managers: Vec<Process>,
    pub zookeeper: Option<Process>,
    options: &'a Options,
    setup: Setup<'a>,
    /// Each TaskManager's limit, in MiB.
    memory: Option<u64>,
    sender: Sender<Line>,
    lines: Receiver<Line>,
    latest: VecDeque<String>,
    /// What the JobManager last said of each task.
    states: HashMap<String, String>,
    folder: TempDir,
}

impl<'a> Cluster<'a> {
    /// `{folder}` in an argument or a value stands for a folder of its own.
    pub fn start(options: &'a Options, setup: Setup<'a>) -> Result<Self> {
        Self::start_limited(options, setup, None)
    }

    /// Each TaskManager gets this many MiB, its page cache included.
    pub fn start_limited(options: &'a Options, setup: Setup<'a>, memory: Option<u64>) -> Result<Self> {
        let (sender, lines) = channel();
        let mut cluster = Self {
            job_manager: None,
            task_managers: Vec::new(),
            zookeeper: None,
            options,
            setup,
            memory,
            sender,
            lines,
            latest: VecDeque::new(),
            states: HashMap::new(),
            folder: tempfile::tempdir()?,
        };
        cluster.write_configuration()?;
        if cluster.setup.keys.iter().any(|(_, value)| *value == "zookeeper") {
            cluster.start_zookeeper()?;
        }
        cluster.start_job_manager()?;
        (0..cluster.setup.task_managers).try_for_each(|_| cluster.add_task_manager())?;
        Ok(cluster)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn expand(&self, text: &str) -> String {
        text.replace("{folder}", &self.folder.path().to_string_lossy())
    }

    fn write_configuration(&self) -> Result<()> {
        let slots = self.setup.slots.to_string();
        let mut keys = HashMap::from([
            ("parallelism.default", "2"),
            ("taskmanager.numberOfTaskSlots", &slots),
            ("execution.checkpointing.interval", "2s"),
            ("execution.checkpointing.dir", "file://{folder}/checkpoints"),
            ("execution.shutdown-on-application-finish", "false"),
            (
                "metrics.reporter.prom.factory.class",
                "org.apache.flink.metrics.prometheus.PrometheusReporterFactory",
            ),
            ("metrics.reporter.prom.port", "9250-9260"),
            ("jobmanager.rpc.address", "localhost"),
            ("taskmanager.host", "localhost"),
        ]);
        let shipped = std::fs::read_to_string(self.options.flink.join("conf/config.yaml"))?;
        if self.setup.system == System::Flink {
            let exports = shipped.lines().find_map(|line| line.trim().strip_prefix("all: "));
            keys.extend([
                ("env.java.opts.all", exports.context("Flink's config.yaml has no Java options")?),
                ("jobmanager.memory.process.size", "1600m"),
                ("taskmanager.memory.process.size", "1728m"),
                ("pipeline.object-reuse", "true"),
                ("state.backend.type", "hashmap"),
                ("rest.address", "localhost"),
                ("io.tmp.dirs", "{folder}"),
            ]);
            let log = "log4j-console.properties";
            std::fs::copy(self.options.flink.join("conf").join(log), self.path(log))?;
        }
        keys.extend(self.setup.keys.iter().copied());
        let file: String =
            keys.iter().map(|(key, value)| format!("{key}: {}\n", self.expand(value))).collect();
        Ok(std::fs::write(self.path("config.yaml"), file)?)
    }

    fn flink(&self, script: &str, action: &str) -> Command {
        let mut command = Command::new(self.options.flink.join("bin").join(script));
        for variable in ["FLINK_CONF_DIR", "FLINK_LOG_DIR", "FLINK_PID_DIR"] {
            command.env(variable, self.folder.path());
        }
        if self.memory.is_some() {
            // By default each thread's arena keeps what RocksDB has freed, until the limit is reached.
            command.env("MALLOC_ARENA_MAX", "2");
        }
        command
            .env("FLINK_PLUGINS_DIR", self.options.flink_jars.join("plugins"))
            .env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("FLINK_LIB_DIR", self.options.flink_jars.join("lib")).arg(action);
        command
    }

    fn launch(&self, role: &str) -> Result<Process> {
        let args = self.setup.args.iter().map(|arg| self.expand(arg));
        let mut command;
        match self.setup.system {
            System::Flink if role == "taskmanager" => {
                command = self.flink("taskmanager.sh", "start-foreground")
            }
            System::Flink => {
                command = self.flink("standalone-job.sh", "start-foreground");
                command.args(["--job-classname", "Jobs"]).args(args);
            }
            System::Riffle | System::Baseline => {
                let other = self.options.baseline.clone().filter(|_| self.setup.system == System::Baseline);
                let binary = match self.setup.args.first().map(String::as_str) {
                    Some("sql" | "orders") => "bench-connectors",
                    _ => "bench-job",
                };
                command = Command::new(other.unwrap_or(std::env::current_exe()?.with_file_name(binary)));
                // This logs when a checkpoint is triggered.
                command.env("RUST_LOG", "info,riffle::jobmanager::master::coordinator=debug");
                command.env("RIFFLE_ROLE", role).arg("--config").arg(self.path("config.yaml")).args(args);
            }
        }
        match self.memory.filter(|_| role == "taskmanager") {
            Some(mib) => Process::start_limited(&command, mib, self.sender.clone()),
            None => Process::start(command, self.sender.clone()),
        }
    }

    fn start_zookeeper(&mut self) -> Result<()> {
        std::fs::write(
            self.path("zoo.cfg"),
            self.expand("tickTime=2000\nclientPort=2181\ndataDir={folder}/zk\n"),
        )?;
        // `zookeeper.sh` would leave the JVM behind when it is killed.
        let mut command = self.flink("flink-console.sh", "zookeeper");
        command.arg("--zkConfigFile").arg(self.path("zoo.cfg")).args(["--peerId", "1"]);
        command.env("JVM_ARGS", "-Dzookeeper.jmx.log4j.disable=true");
        self.zookeeper = Some(Process::start(command, self.sender.clone())?);
        self.wait_for("binding to port").map(drop)
    }

    /// Kills the JobManager first, if there is one.
    pub fn start_job_manager(&mut self) -> Result<()> {
        self.job_manager = None;
        self.job_manager = Some(self.launch("jobmanager")?);
        Ok(())
    }

    pub fn add_task_manager(&mut self) -> Result<()> {
        self.task_managers.push(self.launch("taskmanager")?);
        Ok(())
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        self.job_manager.iter().chain(&self.task_managers).map(Process::cpu_seconds).sum()
    }

    pub fn is_job_managers(&self, line: &Line) -> bool {
        self.job_manager.as_ref().is_some_and(|process| process.pid() == line.pid)
    }

    /// The next line of any process, or `None` at the deadline.
    pub fn line_until(&mut self, deadline: Instant) -> Option<Line> {
        let line = self.lines.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok()?;
        if let Some((task, state)) = transition(&line.text).filter(|_| self.is_job_managers(&line)) {
            self.states.insert(task, state.to_owned());
        }
        if !line.text.starts_with("PROGRESS") {
            if self.options.verbose {
                eprintln!("{}", line.text);
            }
            self.latest.push_back(line.text.clone());
            self.latest.drain(..self.latest.len().saturating_sub(LINES_KEPT));
        }
        Some(line)
    }

    /// Reads lines until `is_done`, and returns the last.
    pub fn read(&mut self, what: &str, mut is_done: impl FnMut(&Self, &Line) -> bool) -> Result<Line> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.line_until(deadline) {
                Some(line) if is_done(self, &line) => return Ok(line),
                Some(line) if !has_failed(&line.text) => {}
                _ => {
                    // The cause follows.
                    self.latest.drain(..self.latest.len().saturating_sub(LINES_KEPT / 4));
                    let end = Instant::now() + Duration::from_millis(200);
                    while self.latest.len() < LINES_KEPT && self.line_until(end).is_some() {}
                    bail!("waited in vain for {what}:\n{}", Vec::from(self.latest.clone()).join("\n"))
                }
            }
        }
    }

    /// Like [`Self::read`], while no task may fail and no TaskManager end.
    pub fn read_healthy(&mut self, what: &str, mut is_done: impl FnMut(&Line) -> bool) -> Result<Line> {
        let is_fault = |cluster: &Self, line: &Line| {
            [" to FAILED", "Exceeded checkpoint tolerable failure threshold"]
                .iter()
                .any(|it| line.text.contains(it))
                || (line.text == ENDED && cluster.task_managers.iter().any(|it| it.pid() == line.pid))
        };
        let line = self.read(what, |cluster, line| is_fault(cluster, line) || is_done(line))?;
        if !is_fault(self, &line) {
            return Ok(line);
        }
        self.pass(Duration::from_millis(20));
        if self.task_managers.iter().any(Process::was_oom_killed) {
            bail!(OutOfMemory);
        }
        bail!("the job failed before {what}: {}\n{}", line.text, Vec::from(self.latest.clone()).join("\n"))
    }

    /// Asks for a checkpoint. Its end is logged as `Completed checkpoint`.
    pub fn trigger_checkpoint(&self) -> Result<()> {
        let id = format!(r#"{{"id": "{}"}}"#, fastrand::u64(..));
        match self.setup.system {
            System::Flink => http(REST_PORT, &format!("POST {}/checkpoints", self.job_path()?), "{}"),
            System::Riffle | System::Baseline => http(REST_PORT, "POST /riffle/v1/snapshots", &id),
        }
        .map(drop)
    }

    /// The job's path in Flink's REST API.
    pub fn job_path(&self) -> Result<String> {
        let jobs: Value = serde_json::from_str(&http(REST_PORT, "GET /jobs", "")?)?;
        Ok(format!("/jobs/{}", jobs["jobs"][0]["id"].as_str().context("there is no job")?))
    }

    pub fn wait_for(&mut self, text: &str) -> Result<Line> {
        self.read(text, |_, line| line.text.contains(text))
    }

    /// Lets the job run.
    pub fn pass(&mut self, time: Duration) {
        let deadline = Instant::now() + time;
        while self.line_until(deadline).is_some() {}
    }

    /// When the JobManager next has this many tasks that have all become RUNNING from now on.
    pub fn wait_running(&mut self, tasks: usize) -> Result<Instant> {
        self.states.clear();
        let running = |cluster: &Self| cluster.states.values().filter(|state| *state == "RUNNING").count();
        Ok(self.read("all tasks to run", |cluster, _| running(cluster) == tasks)?.time)
    }
}

/// A job's arguments, from a line with spaces between them.
pub fn arguments(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

fn has_failed(line: &str) -> bool {
    ["from state FAILING to FAILED", "Application failed", "Fatal error"]
        .iter()
        .any(|words| line.contains(words))
}

/// The task and its new state in `… name (1/2)… switched from A to B`. The jobs have one source.
pub fn transition(line: &str) -> Option<(String, &str)> {
    let (task, change) = line.split_once(" switched from ")?;
    let subtask = task.get(task.rfind('/')?.checked_sub(2)?..)?.strip_prefix('(')?.get(..1)?;
    let state = change.split(' ').nth(2)?.trim_end_matches('.');
    Some((format!("{} {subtask}", task.contains("Source")), state))
}
