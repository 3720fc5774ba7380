//! The sink is exactly-once. The table `output` has no key, so a row that is written twice shows.

use rustix::process::Signal;

use crate::harness::{Cluster, Job, PostgresServer};

const TABLES: &str = "
    CREATE TABLE output (n bigint);
    CREATE TABLE totals (k int PRIMARY KEY, total bigint);
    CREATE TABLE identity AS SELECT generate_series(0, 99) AS k;";
/// Each number is put together again from a lookup. Only the even totals are kept, so rows are deleted too.
const SCRIPT: &str = "
    CREATE TABLE numbers (n BIGINT, arrival AS PROCTIME()) WITH ('connector' = 'datagen', 'rows-per-second' = '${RATE}',
        'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '19999');
    CREATE TABLE identity (k INT) WITH ('connector' = 'jdbc', 'url' = '${URL}', 'table-name' = 'identity');
    CREATE TABLE output (n BIGINT) WITH ('connector' = 'jdbc', 'url' = '${URL}', 'table-name' = 'output');
    CREATE TABLE totals (k INT PRIMARY KEY NOT ENFORCED, total BIGINT) WITH ('connector' = 'jdbc', 'url' = '${URL}', 'table-name' = 'totals');
    INSERT INTO output SELECT n / 100 * 100 + k FROM numbers JOIN identity FOR SYSTEM_TIME AS OF arrival ON k = MOD(n, 100);
    INSERT INTO totals SELECT CAST(MOD(n, 997) AS INT), SUM(n) FROM numbers GROUP BY CAST(MOD(n, 997) AS INT) HAVING MOD(SUM(n), 2) = 0";

fn start(settings: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(Job::Sql(SCRIPT), 2);
    (cluster.count, cluster.postgres) = (20_000, Some(PostgresServer::start(TABLES)));
    for setting in ["restart-strategy.exponential-delay.max-backoff=500ms"].iter().chain(settings) {
        cluster.set(setting);
    }
    commits(cluster.start(2));
    cluster
}

#[track_caller]
fn commits(cluster: &Cluster) -> riffle_protocol::api::JobStatus {
    let status = cluster.until_checkpointing();
    cluster.until_more_is_committed();
    status
}

fn server(cluster: &mut Cluster) -> &mut PostgresServer {
    cluster.postgres.as_mut().unwrap()
}

fn finish(mut cluster: Cluster) {
    cluster.finish();
    let expected = "SELECT n % 997, sum(n) FROM output GROUP BY 1 HAVING sum(n) % 2 = 0 ORDER BY 1";
    let server = server(&mut cluster);
    assert_eq!(server.sql("SELECT * FROM totals ORDER BY k"), server.sql(expected));
}

/// Returns once the sink is in a transaction that cannot go on until the result's input is closed.
fn block_commits(cluster: &mut Cluster) -> std::process::Child {
    let lock = server(cluster).begin("BEGIN; LOCK TABLE output IN EXCLUSIVE MODE");
    server(cluster).until("count(*) = 2 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND application_name LIKE 'riffle-%'");
    lock
}

#[test]
fn rows_are_exact_through_a_kill_a_zombie_in_a_transaction_and_a_crash_of_the_server() {
    let mut cluster = start(&["heartbeat.timeout=3s"]);
    let status = commits(&cluster);
    cluster.host_of(&status, 0).kill();
    cluster.start_task_manager();
    cluster.until("the job restarts", |it| it.restarts > status.restarts);
    let status = commits(&cluster);

    // The frozen one keeps its marker's lock, and wakes with rows that another has written.
    let mut lock = block_commits(&mut cluster);
    cluster.host_of(&status, 0).signal(Signal::STOP);
    lock.wait().unwrap();
    cluster.start_task_manager();
    cluster.until("the job restarts", |it| it.restarts > status.restarts);
    commits(&cluster);
    cluster.host_of(&status, 0).signal(Signal::CONT);
    commits(&cluster);

    let mut lock = block_commits(&mut cluster);
    server(&mut cluster).crash();
    lock.wait().unwrap();
    server(&mut cluster).revive();
    commits(&cluster);
    cluster.job_manager().kill();
    cluster.start_job_manager();
    commits(&cluster);
    finish(cluster);
}

#[test]
fn rows_are_exact_through_a_rescale_and_a_new_parallelism_with_commits_open() {
    let mut cluster = start(&["taskmanager.numberOfTaskSlots=2"]);
    let mut lock = block_commits(&mut cluster);
    cluster.until_checkpointing();
    cluster.kill_all();
    lock.wait().unwrap();
    commits(cluster.set("riffle.revision=2").set("parallelism.default=3").start(2));
    cluster.ask_for_parallelism(1).unwrap();
    cluster.until_it_uses(1);
    commits(&cluster);
    finish(cluster);
}
