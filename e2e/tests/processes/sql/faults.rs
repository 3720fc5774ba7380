//! A script is an ordinary job: it survives faults, is rescaled and is upgraded, with exact output.

use crate::harness::{Cluster, Job, restart_counts};

/// Each number comes twice, seconds apart, and is written when it has. So state that is lost loses it.
macro_rules! script {
    ($($more:literal)?; $($call:literal)?) => {
        concat!(
            "CREATE TABLE ticks (tick BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '${RATE}',
                'fields.tick.kind' = 'sequence', 'fields.tick.start' = '0', 'fields.tick.end' = '39999');
            CREATE VIEW visits AS SELECT tick / 400 * 200 + MOD(tick, 200) AS n, tick, PROCTIME() AS arrival FROM ticks;
            CREATE TABLE output (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '${OUTPUT}', 'format' = 'csv');",
            $($more,)?
            "INSERT INTO output SELECT n FROM (SELECT n, COUNT(*) OVER w AS visit",
            $($call,)?
            " FROM visits WINDOW w AS (PARTITION BY n ORDER BY arrival)) WHERE visit > 1"
        )
    };
}

fn start(parallelism: u32, task_managers: usize, settings: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(Job::Sql(script!(;)), parallelism);
    cluster.count = 20_000;
    for setting in ["taskmanager.memory.managed.size=4kb"].iter().chain(settings) {
        cluster.set(setting);
    }
    cluster.start(task_managers).until_checkpointing();
    cluster.until_more_is_committed();
    cluster
}

#[test]
fn a_script_survives_its_processes_and_a_rescale() {
    let mut cluster = start(2, 3, &[]);
    let status = cluster.until_checkpointing();
    cluster.host_of(&status, 0).kill();
    cluster.until("it restarts", |status| restart_counts(status) == [1]);
    cluster.until_checkpointing();
    cluster.until_more_is_committed();

    cluster.job_manager().kill();
    cluster.start_job_manager();
    assert_eq!(restart_counts(&cluster.until_checkpointing()), [1], "the tasks were not adopted");
    cluster.start_task_manager();
    cluster.ask_for_parallelism(3).unwrap();
    cluster.until_it_uses(3);
    cluster.until_more_is_committed();
    cluster.finish();
}

#[test]
fn a_script_over_durable_edges_restarts_in_parts() {
    let mut cluster = start(2, 3, &["riffle.exchange.durable=true"]);
    let status = cluster.until_checkpointing();
    cluster.host_of(&status, 0).kill();
    let restarted = cluster.until("it restarts", |status| restart_counts(status).contains(&1));
    assert!(restart_counts(&restarted).contains(&0));
    cluster.until_more_is_committed();
    cluster.finish();
}

#[test]
fn the_preflight_says_what_an_edit_keeps_and_refuses_a_loss() {
    let mut cluster = start(2, 2, &["riffle.revision=1", "riffle.state-origin=1"]);
    cluster.set("riffle.revision=2");
    cluster.job = Job::Sql(
        "CREATE TABLE ticks (tick BIGINT) WITH ('connector' = 'datagen');
        CREATE TABLE output (n BIGINT) WITH ('connector' = 'filesystem', 'path' = '${OUTPUT}', 'format' = 'csv');
        INSERT INTO output SELECT tick FROM ticks",
    );
    cluster.preflight().assert_exit(1, &["would be lost", "output: OverAggregate", "allowNonRestoredState"]);

    cluster.job = Job::Sql(script!(
        "CREATE TABLE tallies WITH ('connector' = 'blackhole') AS SELECT MOD(n, 7) AS k, COUNT(*) AS c FROM visits GROUP BY MOD(n, 7);";
        ", MAX(tick) OVER w"
    ));
    let said = [
        "these keep their state",
        "Source: ticks",
        "these start empty: [\"tallies: GroupAggregate",
        "`MAX(ticks.tick)",
    ];
    cluster.preflight().assert_exit(0, &said);
    cluster.kill_all();
    cluster.start(2).until_checkpointing();
    cluster.until_more_is_committed();
    cluster.finish();
}

#[test]
fn files_roll_across_checkpoints_through_a_kill_and_a_stop_commits_them() {
    let mut cluster = Cluster::new(
        Job::Sql(
            "CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '${RATE}',
                'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '59999');
            CREATE TABLE output WITH ('connector' = 'filesystem', 'path' = '${OUTPUT}', 'format' = 'csv',
                'sink.rolling-policy.file-size' = '100 kb', 'sink.rolling-policy.rollover-interval' = '1 h') AS SELECT n FROM numbers",
        ),
        2,
    );
    cluster.start(3).until_checkpointing();
    let status = cluster.until_checkpointing();
    cluster.host_of(&status, 0).kill();
    cluster.until("it restarts", |status| restart_counts(status).contains(&1));
    cluster.until_checkpointing();
    assert_eq!(cluster.files("output"), [""; 0]);
    cluster
        .request(
            &format!("POST {}", riffle_protocol::api::SNAPSHOTS_PATH),
            true,
            r#"{"id": "it", "stop": true}"#,
        )
        .unwrap();
    cluster.until("the job stops", |status| status.state == riffle_protocol::state::JobState::Suspended);
    assert_eq!(cluster.files("output").len(), 2);
    cluster.kill_all();
    cluster.set("riffle.revision=2").start(2).until_checkpointing();
    cluster.finish();
    assert!(cluster.files("output").len() <= 8, "{:?}", cluster.files("output"));
}
