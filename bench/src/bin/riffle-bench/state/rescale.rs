//! How long a rescale pauses a job with more state than memory.

use std::time::Duration;

use anyhow::Result;

use super::engine::Engine;
use super::loaded::Loaded;
use crate::Options;
use crate::figures::{Runs, columns_of, cost_row, heading};
use crate::recovery::{COLUMNS, milliseconds};
use crate::s3::S3Server;

const CHANGES: [[usize; 2]; 2] = [[2, 4], [4, 2]];
const FLINK: [(&str, &str); 8] = [
    // It rescales as soon as it is asked to.
    ("jobmanager.scheduler", "adaptive"),
    ("jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling", "0 s"),
    ("jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout", "0 s"),
    ("jobmanager.adaptive-scheduler.rescale-trigger.max-delay", "0 s"),
    // It moves and drops whole files, rather than key by key.
    ("state.backend.rocksdb.use-ingest-db-restore-mode", "true"),
    ("state.backend.rocksdb.rescaling.use-delete-files-in-range", "true"),
    // For Netty, since records now cross between two TaskManagers.
    ("taskmanager.memory.framework.off-heap.size", "64m"),
    // After a rescale it uploads all its state, and the server then takes longer than the default of 5 s to answer.
    ("presto.s3.socket-timeout", "5m"),
];

/// At 2,000 records a second.
pub fn measure(options: &Options) -> Result<()> {
    const RECORDS: u64 = 10_000;
    let riffle = on(Engine::Riffle, options, &[], |job, change| job.rescale(change, Some(2_000), RECORDS))?;
    let flink = on(Engine::RocksDb, options, &FLINK, |job, [_, to]| job.rescale_flink(to, RECORDS))?;
    table(options, "", flink, riffle);
    Ok(())
}

/// Riffle alone, with enough records for the rescale to fall among them.
pub fn measure_with_backlog(options: &Options) -> Result<()> {
    let riffle = on(Engine::Riffle, options, &[], |job, change| job.rescale(change, None, 200_000))?;
    table(options, " and a backlog", None, riffle);
    Ok(())
}

fn table(options: &Options, with: &str, flink: Option<[Runs; 2]>, riffle: Option<[Runs; 2]>) {
    let megabytes = options.state.state_mb;
    heading(&format!("The pause of a rescale with {megabytes} MB of state{with}, in ms"), &COLUMNS);
    for (index, ([from, to], riffle)) in CHANGES.into_iter().zip(riffle.iter().flatten()).enumerate() {
        cost_row(&format!("{from} to {to}"), flink.as_ref().map(|it| &it[index]), riffle);
    }
}

/// The pauses for each of the [`CHANGES`], with a spare TaskManager.
fn on(
    engine: Engine,
    options: &Options,
    more_keys: &[(&str, &str)],
    rescale: impl Fn(&mut Loaded, [usize; 2]) -> Result<Duration>,
) -> Result<Option<[Runs; 2]>> {
    engine.within_memory(options, |memory| {
        let (s3, keys) = (S3Server::start()?, engine.keys(memory));
        let keys = keys.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let keys = Vec::from_iter(keys.chain(more_keys.iter().copied()));
        let mut job = Loaded::start(options, engine.system(), &keys, memory, options.state.state_mb)?;
        job.add_spare()?;
        let mut pause = |change| {
            // The server shares the TaskManagers' disk, so the downloads after one rescale would slow the next.
            job.checkpoint()?;
            s3.settle()?;
            let pause = rescale(&mut job, change)?;
            // The table comes only after minutes.
            eprintln!("{engine:?}, {change:?}: {pause:.0?}");
            Ok::<_, anyhow::Error>(milliseconds(pause))
        };
        columns_of(options.state.runs, || Ok([pause(CHANGES[0])?, pause(CHANGES[1])?]))
    })
}
