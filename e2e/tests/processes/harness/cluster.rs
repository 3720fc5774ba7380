//! One job's JobManagers and TaskManagers, as processes.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;

use riffle_protocol::api::{self, JobStatus};
use riffle_protocol::env;
use riffle_protocol::state::{ExecutionState, JobState};
use tempfile::TempDir;

use super::{
    Bucket, FAULTY_JOB, PostgresServer, Process, Proxy, S3Server, Topics, assert_sequence, committed_lines,
    eventually, examples, files_in, http, https, own_address, s3,
};

pub const TOKEN: &str = "the-job-token";
const JOB_ID: &str = "job";
const FIRST_RPC_PORT: u16 = 6000;
const FIRST_REST_PORT: u16 = 8000;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    /// A region for each subtask.
    Sequence,
    /// One region.
    Keyed,
    /// One region, with more state than memory.
    Large(super::LargeJob),
    /// Like `Sequence`, with switches for faults.
    Faulty,
    /// Like `Keyed`, with a struct as its state. This names the struct's form.
    Evolving(&'static str),
    /// Like `Keyed`, from and to the cluster's `topics`.
    Kafka,
    /// A script, with `${COUNT}`, `${RATE}` and `${OUTPUT}`, that writes what `Sequence` does.
    Sql(&'static str),
}

pub struct Cluster {
    pub job_managers: Vec<Process>,
    pub task_managers: Vec<Process>,
    /// By default the job would take minutes, so it cannot end under a test. [`Self::finish`] lifts the rate.
    pub count: u64,
    pub rate: Option<u64>,
    pub job: Job,
    pub topics: Option<Topics>,
    /// Its table `output` has the job's output, and a script has its URL as `${URL}`.
    pub postgres: Option<PostgresServer>,
    /// `RUST_LOG` for the JobManagers and TaskManagers. Empty, they log as they do by default.
    pub log_levels: &'static str,
    pub environment: Vec<(&'static str, String)>,
    /// The most that a JobManager or TaskManager may have open.
    pub descriptors: Option<u32>,
    /// The files with which the test speaks TLS to the REST port.
    pub client_certificate: Option<PathBuf>,
    settings: Vec<String>,
    pub ip: Ipv4Addr,
    service: Proxy,
    /// An object store, and the job's folder in it.
    bucket: Option<(Rc<dyn Deref<Target = Bucket>>, String)>,
    folder: TempDir,
}

pub fn restart_counts(status: &JobStatus) -> Vec<u32> {
    status.regions.iter().map(|region| region.restart_count).collect()
}

pub fn scaling(status: &JobStatus) -> &api::Scaling {
    status.scaling.as_ref().unwrap()
}

impl Cluster {
    /// No heartbeat times out by the clock, unless a test asks for that.
    pub fn new(job: Job, parallelism: u32) -> Self {
        let (ip, service, folder) = (own_address(), Proxy::start(), TempDir::new().unwrap());
        let settings = vec![
            format!("parallelism.default={parallelism}"),
            format!("riffle.job-id={JOB_ID}"),
            format!("execution.checkpointing.dir={}", folder.path().join("storage").display()),
            format!("jobmanager.bind-host={ip}"),
            format!("taskmanager.bind-host={ip}"),
            "execution.checkpointing.interval=200ms".into(),
            "execution.checkpointing.data-inline-threshold=200".into(),
            "heartbeat.interval=200ms".into(),
            "heartbeat.timeout=1h".into(),
            // As in a release build. Edges between processes are encoded in any case.
            "riffle.serialization.encode-local-edges=false".into(),
        ];
        let (job_managers, task_managers) = (Vec::new(), Vec::new());
        Self {
            job_managers,
            task_managers,
            count: 60_000,
            rate: Some(300),
            job,
            topics: None,
            postgres: None,
            log_levels: "",
            environment: Vec::new(),
            descriptors: None,
            client_certificate: None,
            settings,
            ip,
            service,
            bucket: None,
            folder,
        }
    }

    /// Sets a key for the processes that start from now on.
    pub fn set(&mut self, setting: &str) -> &mut Self {
        self.settings.push(setting.to_owned());
        self
    }

    /// Keeps journal, checkpoints and output on S3, reached through `endpoint`.
    pub fn use_s3(&mut self, server: &Rc<S3Server>, endpoint: SocketAddr) -> &mut Self {
        self.use_bucket(server.clone()).set(&format!("s3.endpoint=http://{endpoint}"));
        self.set(&format!("s3.access-key={}", s3::ACCESS_KEY))
            .set(&format!("s3.secret-key={}", s3::SECRET_KEY))
    }

    pub(super) fn use_bucket(&mut self, server: Rc<dyn Deref<Target = Bucket>>) -> &mut Self {
        self.bucket = Some((server, self.ip.to_string()));
        self.set(&format!("execution.checkpointing.dir={}", self.location("storage")))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn switch(&self, name: &str, on: bool) {
        if on { std::fs::write(self.path(name), "") } else { std::fs::remove_file(self.path(name)) }.unwrap();
    }

    /// A path or a URL, in whichever storage the job uses.
    pub fn location(&self, name: &str) -> String {
        match &self.bucket {
            Some((server, prefix)) => format!("{}/{prefix}/{name}", server.url),
            None => self.path(name).display().to_string(),
        }
    }

    pub fn setting_flags(&self) -> Vec<String> {
        self.settings.iter().map(|setting| format!("-D{setting}")).collect()
    }

    /// The job's command line, which as it is runs the job locally.
    pub fn command(&self) -> Command {
        let mut command = Command::new(if matches!(self.job, Job::Sequence | Job::Keyed | Job::Kafka) {
            examples()
        } else {
            FAULTY_JOB
        });
        match self.job {
            Job::Sql(script) => return self.sql_command(script),
            Job::Large(job) => {
                command = job.command(self);
                &mut command
            }
            Job::Sequence => command.arg("sequence"),
            Job::Keyed => command.args(["sequence", "--keyed"]),
            Job::Faulty => command.arg("--switches").arg(self.folder.path()),
            Job::Evolving(form) => command.args(["--state", form, "--switches"]).arg(self.folder.path()),
            Job::Kafka => command.args(self.topics.as_ref().unwrap().args()),
        };
        if self.job != Job::Kafka {
            command.args(["--count", &self.count.to_string(), "--output", &self.location("output")]);
        }
        command.args(self.rate.map(|rate| format!("--rate={rate}"))).args(self.setting_flags());
        command.envs(self.environment.clone());
        command
    }

    fn sql_command(&self, script: &str) -> Command {
        let (mut command, rate) = (super::sql(), self.rate.unwrap_or(1_000_000));
        command.args(["-e", script]).args(self.setting_flags()).envs(self.environment.clone());
        command.envs([
            ("COUNT", self.count.to_string()),
            ("RATE", rate.to_string()),
            ("OUTPUT", self.location("output")),
        ]);
        command.envs(self.postgres.iter().map(|it| ("URL", it.url())));
        command
    }

    fn spawn(&self, role: &str, name: &str, settings: &[String]) -> Process {
        let mut command = self.command();
        if let Some(most) = self.descriptors {
            let job = std::mem::replace(&mut command, Command::new("prlimit"));
            command.arg(format!("--nofile={most}")).arg(job.get_program()).args(job.get_args());
        }
        command.args(settings.iter().map(|setting| format!("-D{setting}"))).env("RUST_LOG", self.log_levels);
        Process::spawn(name, command.env(env::ROLE, role).env(env::POD_NAME, name).env(env::TOKEN, TOKEN))
    }

    /// Starts a JobManager, as a new pod, and sends new connections to it.
    pub fn start_job_manager(&mut self) -> &mut Process {
        let number = self.job_managers.len() as u16;
        let (rpc, rest) = (FIRST_RPC_PORT + number, FIRST_REST_PORT + number);
        let ports = [format!("jobmanager.rpc.port={rpc}"), format!("rest.port={rest}")];
        self.job_managers.push(self.spawn(env::ROLE_JOB_MANAGER, &format!("jobmanager-{number}"), &ports));
        self.service.point_at((self.ip, rpc).into());
        self.job_manager()
    }

    pub fn start_task_manager(&mut self) -> &mut Process {
        let (number, address) = (self.task_managers.len(), self.job_manager_address());
        self.task_managers.push(self.spawn(
            env::ROLE_TASK_MANAGER,
            &format!("taskmanager-{number}"),
            &address,
        ));
        &mut self.task_managers[number]
    }

    /// Checks the settings as they are now against the running job.
    pub fn preflight(&self) -> Process {
        self.spawn(env::ROLE_PREFLIGHT, "preflight", &self.job_manager_address())
    }

    pub fn job_manager_address(&self) -> [String; 2] {
        let service = self.service.address;
        [
            format!("jobmanager.rpc.address={}", service.ip()),
            format!("jobmanager.rpc.port={}", service.port()),
        ]
    }

    pub fn start(&mut self, task_managers: usize) -> &mut Self {
        self.start_job_manager();
        (0..task_managers).for_each(|_| _ = self.start_task_manager());
        self
    }

    /// The newest JobManager.
    pub fn job_manager(&mut self) -> &mut Process {
        self.job_managers.last_mut().unwrap()
    }

    /// The TaskManager that runs a region's first task.
    pub fn host_of(&mut self, status: &JobStatus, region: usize) -> &mut Process {
        let name = status.regions[region].tasks[0].task_manager.as_ref().unwrap();
        self.task_managers.iter_mut().find(|process| process.name == *name).unwrap()
    }

    pub fn kill_all(&mut self) {
        self.job_managers.iter_mut().chain(&mut self.task_managers).for_each(Process::kill);
    }

    pub fn rpc_address(&self) -> SocketAddr {
        (self.ip, FIRST_RPC_PORT + self.job_managers.len() as u16 - 1).into()
    }

    pub fn rest_address(&self) -> SocketAddr {
        (self.ip, FIRST_REST_PORT + self.job_managers.len() as u16 - 1).into()
    }

    pub fn request(&self, request: &str, authorized: bool, body: &str) -> Option<(u16, String)> {
        let token = if authorized { TOKEN } else { "a-guess" };
        let headers = format!("Authorization: Bearer {token}\r\nContent-Type: application/json\r\n");
        match &self.client_certificate {
            Some(folder) => https(folder, self.rest_address(), request, &headers, body),
            None => http(self.rest_address(), request, &headers, body),
        }
    }

    pub fn status(&self) -> Option<JobStatus> {
        serde_json::from_str(&self.request(&format!("GET {}", api::STATUS_PATH), false, "")?.1).ok()
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&JobStatus) -> bool) -> JobStatus {
        eventually(what, || self.status().filter(&holds))
    }

    /// Waits until all tasks run, and every region has then completed another checkpoint.
    #[track_caller]
    pub fn until_checkpointing(&self) -> JobStatus {
        let all_run = |it: &JobStatus| {
            it.state == JobState::Running && it.executions.keys().eq([&ExecutionState::Running])
        };
        let running = self.until("all tasks run", all_run);
        let latest = running.regions.iter().filter_map(|region| Some(region.last_checkpoint?.id)).max();
        self.until("every region checkpoints", |status| {
            all_run(status)
                && status.regions.iter().all(|region| region.last_checkpoint.map(|it| it.id) > latest)
        })
    }

    /// Asks for a rescale in place. A JobManager that is away does not hear of it.
    pub fn ask_for_parallelism(&self, parallelism: u32) -> Option<()> {
        let body = format!(r#"{{"parallelism": {parallelism}}}"#);
        self.request(&format!("POST {}", api::PARALLELISM_PATH), true, &body).map(drop)
    }

    /// Waits until the job has that parallelism at most, and checkpoints with it.
    #[track_caller]
    pub fn until_it_uses(&self, slots: u32) -> JobStatus {
        self.until(&format!("the job uses {slots} slots"), |status| scaling(status).slots_used == slots);
        self.until_checkpointing()
    }

    pub fn files(&self, folder: &str) -> Vec<String> {
        match &self.bucket {
            Some((server, prefix)) => server.list(&format!("{prefix}/{folder}")),
            None => files_in(&self.path(folder)),
        }
    }

    pub fn output(&self) -> Vec<String> {
        if let Some(topics) = &self.topics {
            return topics.committed();
        }
        if let Some(postgres) = &self.postgres {
            return postgres.sql("SELECT n FROM output");
        }
        committed_lines(self.files("output"), |name| match &self.bucket {
            Some((server, prefix)) => server.read(&format!("{prefix}/output/{name}")),
            None => std::fs::read_to_string(self.path("output").join(name)).unwrap(),
        })
    }

    #[track_caller]
    pub fn until_more_is_committed(&self) {
        if let Some(topics) = &self.topics {
            return topics.until_more_is_committed();
        }
        let before = self.output().len();
        eventually("more output is committed", || (self.output().len() > before).then_some(()));
    }

    #[track_caller]
    pub fn assert_exact_output(&self) {
        if let Job::Large(job) = self.job {
            return job.assert_exact_output(self);
        }
        assert_sequence(
            &self.output(),
            self.count,
            matches!(self.job, Job::Keyed | Job::Evolving(_) | Job::Kafka),
        );
    }

    /// Waits for the job's end, and requires exact output.
    #[track_caller]
    pub fn until_finished(&self) -> JobStatus {
        let status = self.until("the job ends", |status| status.state.is_terminal());
        assert_eq!((status.state, &status.error), (JobState::Finished, &None));
        self.assert_exact_output();
        status
    }

    /// Hands the rest of the job to a TaskManager without a rate limit, and requires exact output.
    #[track_caller]
    pub fn finish(&mut self) {
        self.finish_in(8);
    }

    #[track_caller]
    pub fn finish_in(&mut self, slots: u32) {
        self.task_managers.iter_mut().for_each(Process::kill);
        self.rate = None;
        self.set(&format!("taskmanager.numberOfTaskSlots={slots}")).start_task_manager();
        self.until_finished();
    }
}
