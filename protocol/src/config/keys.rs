//! Every configuration key, with its type, default and meaning.

use std::num::NonZeroU32;
use std::time::Duration;

use super::value::{
    ClaimMode, FailoverStrategy, LogFormat, MemorySize, PortRange, RestartStrategy, Retention, RuntimeMode,
    SchedulerKind, Secret, Severity, Value,
};

/// A configuration key, as the reference lists it.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// Its name.
    pub name: &'static str,
    /// Its default; empty where it has none.
    pub default: &'static str,
    /// What it means.
    pub doc: &'static str,
}

macro_rules! settings {
    ($($(#[doc = $doc:literal])* $field:ident: $type:ty = ($key:literal, $default:literal),)*) => {
        /// The value of every key.
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $doc])* pub $field: $type,)*
        }

        /// Every key that Riffle acts on.
        pub const KEYS: &[Key] = &[$(Key { name: $key, default: $default, doc: concat!($($doc),*) },)*];

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: Value::parse($default).expect(concat!("the default of ", $key, " parses")),)* }
            }
        }

        impl Settings {
            /// `None` if there is no such key; otherwise whether the text was what the key expects.
            pub(super) fn assign(&mut self, key: &str, text: &str) -> Option<Result<(), String>> {
                match key {
                    $($key => Some(Value::parse(text).map(|value| self.$field = value)),)*
                    _ => None,
                }
            }
        }
    };
}

settings! {
    /// The job's name in logs and status. Unset, it is the name that the job gives itself.
    pipeline_name: Option<String> = ("pipeline.name", ""),
    /// The parallelism of operators that set none.
    parallelism: NonZeroU32 = ("parallelism.default", "1"),
    /// The number of key groups, which bounds parallelism. With -1 it follows from the parallelism, as in
    /// Flink. It is fixed at the first start.
    max_parallelism: i32 = ("pipeline.max-parallelism", "-1"),
    /// Whether operators joined by a forward edge run in one task.
    operator_chaining: bool = ("pipeline.operator-chaining.enabled", "true"),
    /// STREAMING; BATCH, in which each stage of a bounded job runs when its inputs have finished; or AUTOMATIC, which
    /// is BATCH if every source is known to end.
    runtime_mode: RuntimeMode = ("execution.runtime-mode", "STREAMING"),
    /// Whether every edge that connects all subtasks of its two operators is durable, and so cuts regions.
    durable_edges: bool = ("riffle.exchange.durable", "false"),
    /// What the durable edges into one operator may hold that it has not yet consumed. Their producers then wait.
    max_unconsumed: MemorySize = ("riffle.exchange.max-unconsumed-size", "4 gb"),
    /// Whether a partial batch leaves after the interval. If not, it waits to fill or for a checkpoint.
    buffer_timeout_enabled: bool = ("execution.buffer-timeout.enabled", "true"),
    /// How long a partial batch may wait.
    buffer_timeout: Duration = ("execution.buffer-timeout.interval", "100 ms"),
    /// The bytes of records that may be on their way to one task. Its channels share them, and each has room for at
    /// least 64 kb and for one record.
    input_budget: MemorySize = ("riffle.network.input-budget", "4 mb"),
    /// How long a task may need for the records that are on their way to it. A checkpoint waits about that long at each
    /// task that is busy.
    debloat_target: Duration = ("taskmanager.network.memory.buffer-debloat.target", "250 ms"),
    /// The time between watermarks, and between the checks for idleness. It is at least 1 ms.
    watermark_interval: Duration = ("pipeline.auto-watermark-interval", "200 ms"),
    /// What a record or a value of state does that would not come back from its encoding as it went in: `fail`
    /// the job, or `warn` once for each type.
    on_changed_value: Severity = ("riffle.serialization.on-changed-value", "fail"),
    /// What a change to a state's type or to a window does that could fail a restore or lose values: `fail` the
    /// preflight and the restore, or `warn` and read the values as well as they can be.
    on_incompatible_state: Severity = ("riffle.state.on-incompatible-change", "fail"),
    /// Whether records are encoded between the tasks of one process too, which shows what a cluster would make of
    /// their types. Unset, they are in a debug build.
    encodes_local_edges: Option<bool> = ("riffle.serialization.encode-local-edges", ""),
    /// What a restore does about a part file that is neither staged nor at its committed name: `fail`, or `warn`
    /// and go on, which is right where a consumer moves committed files away.
    on_missing_file: Severity = ("riffle.file-sink.on-missing-file", "fail"),
    /// What a sink does about a record that its Kafka topic or PostgreSQL table will never take: `fail`, or `warn`, count it and
    /// leave it out.
    on_refused_record: Severity = ("riffle.sink.on-refused-record", "fail"),
    /// Whether a failure shows the record at which it happened, in the log and in status. Each operator then keeps a
    /// copy of its batch, which costs speed.
    shows_failed_record: bool = ("riffle.failure.show-record", "false"),

    /// The time from the start of a region's checkpoint to the start of its next.
    checkpoint_interval: Duration = ("execution.checkpointing.interval", "10 s"),
    /// The least time from the end of a region's checkpoint to the start of its next.
    checkpoint_min_pause: Duration = ("execution.checkpointing.min-pause", "0 ms"),
    /// A checkpoint that takes longer is aborted and counts as failed.
    checkpoint_timeout: Duration = ("execution.checkpointing.timeout", "10 min"),
    /// Whether a barrier that has waited too long overtakes the records before it. The checkpoint then holds them.
    unaligned_checkpoints: bool = ("execution.checkpointing.unaligned.enabled", "true"),
    /// How long that is, from the checkpoint's start.
    aligned_checkpoint_timeout: Duration = ("execution.checkpointing.aligned-checkpoint-timeout", "5 s"),
    /// How many of a region's checkpoints may fail in a row before it restarts.
    tolerable_failed_checkpoints: u32 = ("execution.checkpointing.tolerable-failed-checkpoints", "0"),
    /// How many completed checkpoints each region keeps.
    retained_checkpoints: NonZeroU32 = ("execution.checkpointing.num-retained", "1"),
    /// Whether checkpoints outlive the job: RETAIN_ON_CANCELLATION, DELETE_ON_CANCELLATION, or
    /// NO_EXTERNALIZED_CHECKPOINTS, which also deletes them when it finishes. A failed job always keeps them.
    checkpoint_retention: Retention =
        ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
    /// Storage that every process reaches, for the journal and checkpoints: a path, or a `file`, `s3`, `gs` or
    /// `abfs` URL.
    checkpoint_dir: Option<String> = ("execution.checkpointing.dir", ""),
    /// Where savepoints go unless a request names a folder. Unset, it is `savepoints` in the job's folder. With it
    /// set, Ctrl-C stops a local run with a savepoint.
    savepoint_dir: Option<String> = ("execution.checkpointing.savepoint-dir", ""),
    /// Whether a job that has read all its input writes a savepoint before it is FINISHED. It fails if it cannot.
    savepoint_on_finish: bool = ("riffle.savepoint-on-finish", "false"),
    /// A task's state up to this size is stored in the journal instead of a file of its own.
    inline_threshold: MemorySize = ("execution.checkpointing.data-inline-threshold", "20 kb"),
    /// Without `execution.checkpointing.dir` all state is stored in the journal, up to this size for each task
    /// of a cluster.
    inline_limit: MemorySize = ("riffle.checkpoint.inline-limit", "16 mb"),
    /// How long a running region's checkpoint may be overdue before status reports it.
    checkpoint_stall_timeout: Duration = ("riffle.checkpoint.stall-timeout", "1 min"),

    /// `hashmap` keeps all state in memory. Unset, `rocksdb` or `forst`, what exceeds the managed memory goes to disk.
    state_backend: Option<String> = ("state.backend.type", ""),
    /// The memory in which a process keeps keyed state. Unset, it follows from the fraction. 0 keeps all state in
    /// memory, unless the backend is `rocksdb` or `forst`.
    managed_memory_size: Option<String> = ("taskmanager.memory.managed.size", ""),
    /// That memory as a share of the container's limit, or else of the machine's memory. Unset, it is 0.4.
    managed_memory_fraction: Option<String> = ("taskmanager.memory.managed.fraction", ""),
    /// The local folders for state beyond the managed memory, with `,`, `|` or `:` between them. Unset, it is
    /// `TMPDIR`, or `/tmp`.
    temporary_dirs: Option<String> = ("io.tmp.dirs", ""),

    /// What a job does that lacks slots: with `default` it waits, and with `adaptive` it runs at a lower parallelism.
    scheduler: SchedulerKind = ("jobmanager.scheduler", "default"),
    /// How long the adaptive scheduler waits for missing slots, since their number last changed.
    missing_slots_timeout: Duration =
        ("jobmanager.adaptive-scheduler.submission.resource-stabilization-timeout", "10 s"),
    /// How long it waits before it uses new slots, if they are not yet all that the job asks for.
    new_slots_timeout: Duration =
        ("jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout", "30 s"),
    /// What a failure restarts: `region` or `full`.
    failover_strategy: FailoverStrategy = ("jobmanager.execution.failover-strategy", "region"),
    /// `none`, `fixed-delay`, `failure-rate` or `exponential-delay`, applied to each region by itself. Unset,
    /// it is `exponential-delay`, and a local run gives up after 3 restarts of a region.
    restart_strategy: Option<RestartStrategy> = ("restart-strategy.type", ""),
    /// How often a region may restart.
    fixed_delay_attempts: u32 = ("restart-strategy.fixed-delay.attempts", "1"),
    /// The wait before each restart.
    fixed_delay: Duration = ("restart-strategy.fixed-delay.delay", "1 s"),
    /// How often a region may restart within the interval.
    failure_rate_max: u32 = ("restart-strategy.failure-rate.max-failures-per-interval", "1"),
    /// The interval over which failures are counted.
    failure_rate_interval: Duration = ("restart-strategy.failure-rate.failure-rate-interval", "1 min"),
    /// The wait before each restart.
    failure_rate_delay: Duration = ("restart-strategy.failure-rate.delay", "1 s"),
    /// The wait before the first restart.
    initial_backoff: Duration = ("restart-strategy.exponential-delay.initial-backoff", "50 ms"),
    /// The longest wait.
    max_backoff: Duration = ("restart-strategy.exponential-delay.max-backoff", "1 min"),
    /// What each further failure multiplies the wait by.
    backoff_multiplier: f64 = ("restart-strategy.exponential-delay.backoff-multiplier", "2"),
    /// The share of the wait that is added or taken away at random.
    backoff_jitter: f64 = ("restart-strategy.exponential-delay.jitter-factor", "0.1"),
    /// A region that goes this long without a failure starts again from the first wait.
    backoff_reset: Duration = ("restart-strategy.exponential-delay.reset-backoff-threshold", "1 h"),
    /// How often a region may restart before its wait is reset.
    backoff_attempts: u32 = ("restart-strategy.exponential-delay.attempts-before-reset-backoff", "2147483647"),

    /// The time between heartbeats.
    heartbeat_interval: Duration = ("heartbeat.interval", "2 s"),
    /// How long the JobMaster and a TaskManager wait to hear from each other. Then the TaskManager's tasks fail.
    heartbeat_timeout: Duration = ("heartbeat.timeout", "10 s"),
    /// How long the ResourceManager waits for a slot report. Then the TaskManager must register again. Unset, it
    /// is `heartbeat.timeout`.
    slot_report_timeout: Option<Duration> = ("riffle.resourcemanager.heartbeat-timeout", ""),
    /// How long a new JobManager waits for the TaskManagers in its journal. Unset, it is twice
    /// `heartbeat.timeout`.
    reconcile_timeout: Option<Duration> = ("riffle.jobmanager.reconcile-timeout", ""),
    /// How long a TaskManager keeps its tasks running without a JobManager.
    job_manager_grace_period: Duration = ("riffle.taskmanager.grace-period", "5 min"),
    /// How long a TaskManager runs on after SIGTERM, so that its regions can checkpoint and move. The operator
    /// sets it from the pod's `terminationGracePeriodSeconds`.
    drain_timeout: Duration = ("riffle.taskmanager.drain-timeout", "25 s"),
    /// A region that waits this long for slots counts a failure.
    slot_request_timeout: Duration = ("slot.request.timeout", "5 min"),
    /// A TaskManager with no tasks exits when it has failed to register for this long.
    registration_timeout: Duration = ("taskmanager.registration.timeout", "5 min"),
    /// A TaskManager exits when a cancelled task has not stopped after this long. 0 turns that off.
    cancellation_timeout: Duration = ("task.cancellation.timeout", "3 min"),
    /// How long a task may be DEPLOYING or INITIALIZING before status reports it.
    task_stuck_timeout: Duration = ("riffle.task.stuck-timeout", "1 min"),

    /// Whether the JobManager and its TaskManagers exit when the job ends. Unset, they do, except under the
    /// operator, which reads the result first.
    shutdown_on_finish: Option<bool> = ("execution.shutdown-on-application-finish", ""),
    /// Where TaskManagers find the JobManager.
    rpc_address: String = ("jobmanager.rpc.address", "localhost"),
    /// The port on which TaskManagers register.
    rpc_port: u16 = ("jobmanager.rpc.port", "6123"),
    /// The address that the JobManager listens on. Unset, it is every address with a token, and loopback without.
    job_manager_bind_host: Option<String> = ("jobmanager.bind-host", ""),
    /// The port of the JobManager's HTTP API. Unset, it is 8081, and a local run serves none.
    rest_port: Option<u16> = ("rest.port", ""),
    /// The slots that each TaskManager offers. A local run has as many as it needs.
    task_slots: NonZeroU32 = ("taskmanager.numberOfTaskSlots", "1"),
    /// The TaskManager's name. Unset, it is its pod's name, or its host and data port.
    task_manager_name: Option<String> = ("taskmanager.resource-id", ""),
    /// Where other TaskManagers reach this one. Unset, it is its pod's address, or loopback.
    task_manager_host: Option<String> = ("taskmanager.host", ""),
    /// The address that a TaskManager listens on. Unset, it is every address with a token, and loopback without.
    task_manager_bind_host: Option<String> = ("taskmanager.bind-host", ""),
    /// The port on which TaskManagers exchange records. 0 picks a free one.
    data_port: u16 = ("taskmanager.data.port", "0"),
    /// A folder with `ca.crt`, `tls.crt` and `tls.key`. With it, the job's processes talk only mutual TLS. The
    /// operator sets it for `spec.tls`.
    tls_dir: Option<String> = ("riffle.tls.dir", ""),
    /// The name that every peer's certificate must be valid for. Unset, it is `jobmanager.rpc.address`.
    tls_name: Option<String> = ("riffle.tls.name", ""),

    /// The URL of an S3 server other than Amazon's.
    s3_endpoint: Option<String> = ("s3.endpoint", ""),
    /// The S3 region.
    s3_region: Option<String> = ("s3.region", ""),
    /// Whether the bucket is named in the path instead of the host name. Unset, it is.
    s3_path_style: Option<bool> = ("s3.path.style.access", ""),
    /// The S3 access key. On Kubernetes, set `AWS_ACCESS_KEY_ID` from a Secret instead.
    s3_access_key: Option<Secret> = ("s3.access-key", ""),
    /// The S3 secret key. On Kubernetes, set `AWS_SECRET_ACCESS_KEY` from a Secret instead.
    s3_secret_key: Option<Secret> = ("s3.secret-key", ""),

    /// The port on which each process serves its metrics to Prometheus, or a range such as `9250-9260`, of which
    /// it takes the first free one. The operator sets it to 9249. Unset, it is 9249 if the factory class is set,
    /// and otherwise no metrics are served.
    metrics_ports: Option<PortRange> = ("metrics.reporter.prom.port", ""),
    /// Turns the metrics port on. The only value is `org.apache.flink.metrics.prometheus.PrometheusReporterFactory`.
    metrics_factory: Option<String> = ("metrics.reporter.prom.factory.class", ""),
    /// Whether each character of a label's value other than an ASCII letter, a digit or `:` becomes `_`.
    metrics_filter_labels: bool = ("metrics.reporter.prom.filterLabelValueCharacters", "true"),

    /// `text` or `json`. `RUST_LOG` sets the levels.
    log_format: LogFormat = ("riffle.log.format", "text"),
    /// The job's folder in storage. The operator sets it to the FlinkJob's uid; unset, it follows from the job's
    /// name and arguments.
    job_id: Option<String> = ("riffle.job-id", ""),
    /// The number of the deployed spec. A higher one restores a journal's state into a changed job. The operator
    /// sets it.
    revision: u64 = ("riffle.revision", "1"),
    /// Where the journal lives without `execution.checkpointing.dir`. The operator sets it to the JobManager's
    /// volume. With neither, the journal is in memory.
    journal_dir: Option<String> = ("riffle.journal.dir", ""),
    /// The run that the journal must hold: a JobManager that finds no such journal does not start. The operator
    /// sets it once the job has run.
    expected_run_id: Option<String> = ("riffle.expected-run-id", ""),
    /// The savepoint to start from, or another job's folder. It is read once, when the job starts without state of
    /// its own.
    savepoint_path: Option<String> = ("execution.state-recovery.path", ""),
    /// With `CLAIM`, a job that starts from another job's folder ends that job even if it still runs. With
    /// `NO_CLAIM` it refuses to start beside it.
    claim_mode: ClaimMode = ("execution.state-recovery.claim-mode", "NO_CLAIM"),
    /// The revision at which the job's state begins. One that the journal has not reached drops the job's state, and
    /// starts from `execution.state-recovery.path` or from nothing. The operator sets it.
    state_origin: u64 = ("riffle.state-origin", "0"),
    /// A restore drops the records in flight that the checkpoint of this id holds. They are lost.
    without_in_flight_of: i64 = ("execution.state-recovery.without-channel-state.checkpoint-id", "-1"),
    /// Whether state whose `uid` has no operator in a new revision may be dropped.
    allow_non_restored_state: bool = ("execution.state-recovery.ignore-unclaimed-state", "false"),
    /// SQL: the zone of `TIMESTAMP_LTZ`, such as `Europe/Berlin` or `GMT+02:00`. `default` is the machine's.
    local_time_zone: String = ("table.local-time-zone", "default"),
    /// SQL: how long aggregates, joins and ranks without a window keep what has not changed. 0 is for ever.
    table_state_ttl: Duration = ("table.exec.state.ttl", "0 ms"),
    /// SQL: a split without rows for this long holds no watermark back. 0 is never.
    source_idle_timeout: Duration = ("table.exec.source.idle-timeout", "0 ms"),
    /// SQL: whether a source of changes may repeat one. It then needs a primary key.
    cdc_events_duplicate: bool = ("table.exec.source.cdc-events-duplicate", "false"),
    /// SQL: whether a `GROUP BY` gathers a key's changes, and emits them as one.
    mini_batch_enabled: bool = ("table.exec.mini-batch.enabled", "false"),
    /// SQL: for how long it does so.
    mini_batch_latency: Duration = ("table.exec.mini-batch.allow-latency", "0 ms"),
    /// SQL: whether a `GROUP BY TUMBLE(…)` or `HOP(…)` emits its result so far before the window ends.
    early_fire_enabled: bool = ("table.exec.emit.early-fire.enabled", "false"),
    /// SQL: how often it does so, by the clock.
    early_fire_delay: Duration = ("table.exec.emit.early-fire.delay", "0 ms"),
    /// SQL: what a NULL for a sink's `NOT NULL` column does: `ERROR`, or `DROP` the row.
    not_null_enforcer: String = ("table.exec.sink.not-null-enforcer", "ERROR"),
    /// SQL: what becomes of text that does not have the length of a sink's column: `IGNORE` or `TRIM_PAD`.
    type_length_enforcer: String = ("table.exec.sink.type-length-enforcer", "IGNORE"),
    /// SQL: whether an `INSERT` needs `ON CONFLICT` if its key is not the sink's.
    require_on_conflict: bool = ("table.exec.sink.require-on-conflict", "true"),
    /// SQL: whether such an `INSERT` keeps each key's rows, to find the latest after a retraction: `AUTO`, `FORCE` or `NONE`.
    upsert_materialize: String = ("table.exec.sink.upsert-materialize", "AUTO"),
    /// SQL: it must be `IGNORE`.
    nested_constraint_enforcer: String = ("table.exec.sink.nested-constraint-enforcer", "IGNORE"),
    /// SQL: it must be `DISABLED`.
    legacy_cast_behaviour: String = ("table.exec.legacy-cast-behaviour", "DISABLED"),
    /// SQL: it must be `default`.
    sql_dialect: String = ("table.sql-dialect", "default"),
    /// SQL: it must be unset, so `*` is every column.
    column_expansion_strategy: Option<String> = ("table.column-expansion-strategy", ""),
}
