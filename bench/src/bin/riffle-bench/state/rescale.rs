//! How long a rescale pauses a job with more state than memory.

use std::time::Duration;

use anyhow::Result;

use super::engine::Engine;
use super::loaded::Loaded;
use crate::Options;
use crate::figures::{Runs, columns_of, cost_row, heading};
use crate::recovery::{COLUMNS, milliseconds};
use crate::s3::S3Server;

/// Each with its rate, and with enough records for a rescale to fall among them.
const INPUTS: [(&str, Option<u64>, u64); 2] =
    [("2,000 records a second", Some(2_000), 10_000), ("A backlog", None, 200_000)];
const CHANGES: [[usize; 2]; 2] = [[2, 4], [4, 2]];
/// It rescales as soon as it is asked to.
const ADAPTIVE: [(&str, &str); 4] = [
    ("jobmanager.scheduler", "adaptive"),
    ("jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling", "0 s"),
    ("jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout", "0 s"),
    ("jobmanager.adaptive-scheduler.rescale-trigger.max-delay", "0 s"),
];

pub fn measure(options: &Options) -> Result<()> {
    let inputs = Vec::from_iter(INPUTS.into_iter().filter(|(name, ..)| name.contains(&options.only)));
    let riffle = on(Engine::Riffle, options, &[], |job, s3| {
        let of_input =
            |&(_, rate, records)| pauses(options, job, s3, |job, change| job.rescale(change, rate, records));
        inputs.iter().map(of_input).collect::<Result<Vec<_>>>()
    })?;
    let flink = on(Engine::RocksDb, options, &ADAPTIVE, |job, s3| {
        pauses(options, job, s3, |job, [_, to]| job.rescale_flink(to, 10_000))
    })?;
    heading(&format!("The pause of a rescale with {} MB of state, in ms", options.state.state_mb), &COLUMNS);
    for ((input, ..), riffle) in inputs.iter().zip(riffle.unwrap_or_default()) {
        for (index, [from, to]) in CHANGES.into_iter().enumerate() {
            cost_row(
                &format!("{input}, {from} to {to}"),
                flink.as_ref().map(|it| &it[index]),
                &riffle[index],
            );
        }
    }
    Ok(())
}

/// Gives `run` the job with its state loaded, and with a spare TaskManager.
fn on<T>(
    engine: Engine,
    options: &Options,
    more_keys: &[(&str, &str)],
    run: impl Fn(&mut Loaded, &S3Server) -> Result<T>,
) -> Result<Option<T>> {
    engine.within_memory(options, |memory| {
        let (s3, keys) = (S3Server::start()?, engine.keys(memory));
        let keys = keys.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let keys = Vec::from_iter(keys.chain(more_keys.iter().copied()));
        let mut job = Loaded::start(options, engine.system(), &keys, memory, options.state.state_mb)?;
        job.add_spare()?;
        run(&mut job, &s3)
    })
}

/// For each of the [`CHANGES`].
fn pauses(
    options: &Options,
    job: &mut Loaded,
    s3: &S3Server,
    rescale: impl Fn(&mut Loaded, [usize; 2]) -> Result<Duration>,
) -> Result<[Runs; 2]> {
    let mut pause = |change| {
        // The server shares the TaskManagers' disk, so the downloads after one rescale would slow the next.
        job.checkpoint()?;
        s3.settle()?;
        let pause = rescale(job, change)?;
        // The table comes only after minutes.
        eprintln!("{change:?}: {pause:.0?}");
        Ok::<_, anyhow::Error>(milliseconds(pause))
    };
    columns_of(options.state.runs, || Ok([pause(CHANGES[0])?, pause(CHANGES[1])?]))
}
