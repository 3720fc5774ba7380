//! Throughput, checkpoints and restores with more state than memory. An engine loads its state once for all three.

use std::time::{Duration, Instant};

use anyhow::Result;
use riffle_bench::large_state::Pattern;

use super::engine::Engine;
use super::loaded::Loaded;
use crate::figures::{Runs, columns_of, cost_row, heading, rounded, shown};
use crate::recovery::milliseconds;
use crate::s3::S3Server;
use crate::{Options, Part};

const PATTERNS: [(Part, Pattern); 2] =
    [(Part::LargeState, Pattern::Uniform), (Part::LargeStateZipf, Pattern::Zipf)];
/// Enough for some merges to fall due.
const INCREMENTAL_ROUNDS: usize = 8;
/// What waits for a job that is restored.
const BACKLOG: u64 = 20_000;

#[derive(Clone, Copy)]
struct Wanted<'a> {
    throughput: &'a [Pattern],
    incremental: bool,
    restore: bool,
}

/// What one engine did at one size.
#[derive(Default)]
struct Figures {
    limit_mib: u64,
    peak_mib: f64,
    /// For each pattern, thousands of records per CPU-second, and per second.
    throughput: Vec<[Runs; 2]>,
    /// In percent of the state: what each checkpoint uploaded, and the mean of all else in a round.
    incremental: Option<(Runs, f64)>,
    /// In ms, to the first output and to the end of the backlog.
    restore: Option<[Runs; 2]>,
}

pub fn measure(options: &Options, wants: impl Fn(Part) -> bool) -> Result<()> {
    let patterns: Vec<_> =
        PATTERNS.into_iter().filter_map(|(part, pattern)| wants(part).then_some(pattern)).collect();
    let on = |engine, megabytes, is_large| {
        let wanted = Wanted {
            throughput: if is_large && engine != Engine::ForStOnS3 { &patterns } else { &[] },
            incremental: is_large && wants(Part::Incremental) && engine == Engine::Riffle,
            restore: wants(if is_large { Part::Restore } else { Part::RestoreSmall })
                && engine != Engine::ForSt,
        };
        if wanted.throughput.is_empty() && !wanted.incremental && !wanted.restore {
            return Ok(None);
        }
        Engine::within_memory(engine, options, |memory| on_engine(options, engine, memory, megabytes, wanted))
    };
    let (large, small) = (options.state.state_mb, options.state.state_mb / 10);
    let [riffle, rocksdb] = [on(Engine::Riffle, large, true)?, on(Engine::RocksDb, large, true)?];
    if let Some((checkpoints, merging)) = riffle.as_ref().and_then(|it| it.incremental.as_ref()) {
        heading(
            &format!("After 1% of the keys changed, in percent of {large} MB"),
            &["Uploaded by", "Riffle"],
        );
        println!("| The checkpoint | {checkpoints} |\n| Merging, on average | {} |", rounded(*merging));
    }
    if !patterns.is_empty() {
        let forst = on(Engine::ForSt, large, true)?;
        throughput_table(large, &patterns, [rocksdb.as_ref(), forst.as_ref(), riffle.as_ref()]);
    }
    if wants(Part::Restore) || wants(Part::RestoreSmall) {
        let forst = on(Engine::ForStOnS3, large, true)?;
        let at_small = [Engine::RocksDb, Engine::ForStOnS3, Engine::Riffle].map(|it| on(it, small, false));
        let [small_rocksdb, small_forst, small_riffle] = at_small;
        let columns = ["", "Flink", "Riffle", "Riffle / Flink"];
        heading("From `kill -9` of the TaskManager, with a spare and on S3, in ms", &columns);
        restore_rows(small, [small_rocksdb?, small_forst?, small_riffle?]);
        restore_rows(large, [rocksdb, forst, riffle]);
    }
    Ok(())
}

fn restore_rows(megabytes: u64, engines: [Option<Figures>; 3]) {
    let [rocksdb, forst, Some(riffle)] = engines.map(|it| it?.restore) else { return };
    for (backend, flink) in [("RocksDB", rocksdb), ("ForSt", forst)] {
        for (index, end) in ["the first output", &format!("{BACKLOG} records")].iter().enumerate() {
            let name = format!("{megabytes} MB, {backend}, to {end}");
            cost_row(&name, flink.as_ref().map(|it| &it[index]), &riffle[index]);
        }
    }
}

fn throughput_table(megabytes: u64, patterns: &[Pattern], engines: [Option<&Figures>; 3]) {
    heading(
        &format!("Thousand records with {megabytes} MB of state"),
        &["", "Flink's RocksDB", "Flink's ForSt", "Riffle", "Riffle / the better"],
    );
    for (column, unit) in ["CPU-second", "second"].into_iter().enumerate() {
        for (index, pattern) in patterns.iter().enumerate() {
            let runs = engines.map(|figures| Some(&figures?.throughput[index][column]));
            let better = runs[..2].iter().flatten().map(|it| it.median()).reduce(f64::max);
            let factor =
                runs[2].zip(better).map(|(riffle, flink)| format!("{:.1}×", riffle.median() / flink));
            println!(
                "| {pattern:?} keys, per {unit} | {} | {} |",
                runs.map(shown).join(" | "),
                shown(factor)
            );
        }
    }
    let row = |name, figure: fn(&Figures) -> String| {
        println!("| {name} | {} | |", engines.map(|it| shown(it.map(figure))).join(" | "));
    };
    row("Memory limit, MiB", |it| it.limit_mib.to_string());
    row("Peak resident memory, MiB", |it| rounded(it.peak_mib));
}

fn on_engine(
    options: &Options,
    engine: Engine,
    memory: u64,
    megabytes: u64,
    wanted: Wanted<'_>,
) -> Result<Figures> {
    let (start, s3, keys) = (Instant::now(), S3Server::start()?, engine.keys(memory));
    // The tables come only after minutes.
    let note = |text: &str| eprintln!("{engine:?}, {megabytes} MB, after {:.0?}: {text}", start.elapsed());
    let keys: Vec<_> = keys.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    let mut job = Loaded::start(options, engine.system(), &keys, memory, megabytes)?;
    note(&format!("loaded in {:.0?}, with {:.0} MB uploaded", job.worked, s3.received_bytes()? / 1e6));

    let mut figures = Figures { limit_mib: memory, ..Figures::default() };
    let warm_up = if engine == Engine::Riffle { Duration::ZERO } else { options.warm_up() };
    for &pattern in wanted.throughput {
        let [per_cpu_second, per_second] = throughput(options, &mut job, pattern, warm_up)?;
        note(&format!("{pattern:?}, {per_cpu_second} thousand per CPU-second, {per_second} per second"));
        figures.throughput.push([per_cpu_second, per_second]);
    }
    figures.peak_mib = job.cluster.task_managers[0].peak_mib()?;
    if wanted.incremental {
        let (checkpoints, merging) = figures.incremental.insert(incremental(&mut job, &s3)?);
        note(&format!("a checkpoint uploads {checkpoints}%, and merging {merging:.2}%"));
    }
    if wanted.restore {
        let mut is_checkpointed = true;
        let [first, last] = figures.restore.insert(columns_of(options.state.runs, || {
            if !std::mem::take(&mut is_checkpointed) {
                job.checkpoint()?;
            }
            Ok(job.lose_task_manager(BACKLOG)?.map(milliseconds))
        })?);
        note(&format!("{first} ms to the first output, {last} to the end of the backlog"));
    }
    Ok(figures)
}

/// A run is its records, a checkpoint of them, and the merging that they cause.
fn throughput(options: &Options, job: &mut Loaded, pattern: Pattern, warm_up: Duration) -> Result<[Runs; 2]> {
    // These steps fill the caches, and find how many records make a run.
    let length = Duration::from_secs(options.state.run_seconds);
    let (until, mut records) = (warm_up.max(job.worked + length / 2), 10_000);
    let rate = loop {
        let rate = records as f64 / job.run(pattern, records)?.as_secs_f64();
        if job.worked >= until {
            break rate;
        }
        records = (rate * length.as_secs_f64() / 4.0) as u64 + 1;
    };
    job.checkpoint()?;
    let records = (rate * length.as_secs_f64()) as u64 + 1;
    columns_of(options.state.runs, || {
        let before = job.cluster.cpu_seconds()?;
        let time = job.run(pattern, records)?;
        job.checkpoint()?;
        Ok([job.cluster.cpu_seconds()? - before, time.as_secs_f64()].map(|it| records as f64 / 1e3 / it))
    })
}

/// What the server gets during a checkpoint is that checkpoint's. All else that it gets is merging.
fn incremental(job: &mut Loaded, s3: &S3Server) -> Result<(Runs, f64)> {
    let (before, percent) = (s3.received_bytes()?, job.state_bytes() / 100.0);
    let round = |_| {
        job.run(Pattern::Distinct, job.keys() / 100)?;
        job.settle()?;
        let before = s3.received_bytes()?;
        job.complete_checkpoint()?;
        let bytes = s3.received_bytes()? - before;
        job.settle().map(|()| bytes)
    };
    let checkpoints = (0..INCREMENTAL_ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
    let merging = s3.received_bytes()? - before - checkpoints.iter().sum::<f64>();
    Ok((
        checkpoints.iter().map(|bytes| bytes / percent).collect(),
        merging / INCREMENTAL_ROUNDS as f64 / percent,
    ))
}
