//! The Nexmark queries, from the same file of JSON Lines. Riffle runs the example jobs, and Flink runs SQL.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;

use crate::Options;
use crate::cluster::{Cluster, Setup, System};
use crate::figures::{Speedup, heading, speed_row};
use crate::throughput::{
    COLUMNS, for_each_line, next_run, on_warm_flink, per_cpu_second, thread_cpu_seconds,
};

const QUERIES: [&str; 9] = ["q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11"];
const EVENTS: u64 = 3_000_000;
/// As the Nexmark project runs Flink.
const MINI_BATCHES: [(&str, &str); 3] = [
    ("table.exec.mini-batch.enabled", "true"),
    ("table.exec.mini-batch.allow-latency", "2s"),
    ("table.exec.mini-batch.size", "50000"),
];

pub fn measure(options: &Options) -> Result<Vec<Speedup>> {
    heading("Nexmark: million events per CPU-second. The plain loop only reads and parses them", &COLUMNS);
    // Flink skips a folder with the usual name, which starts with a dot.
    let folder = tempfile::TempDir::with_prefix("events")?;
    let events = folder.path().to_string_lossy();
    write_events(folder.path())?;
    let plain = per_cpu_second(EVENTS, || {
        let start = thread_cpu_seconds()?;
        for_each_line(folder.path(), |line| {
            black_box(serde_json::from_str::<nexmark::event::Event>(line)?);
            Ok(())
        })?;
        Ok(thread_cpu_seconds()? - start)
    })?;

    let mut speedups = Vec::new();
    for query in QUERIES.into_iter().filter(|query| query.contains(&options.only)) {
        let setup = |system, args: &[&str], keys| {
            let args = ["nexmark", query].iter().chain(args).map(ToString::to_string).collect();
            Setup { system, args, task_managers: 1, slots: 2, keys }
        };
        let mut computed = None;
        let riffle = per_cpu_second(EVENTS, || {
            let mut cluster = Cluster::start(options, setup(System::Riffle, &[&events], &[]))?;
            let (cpu_seconds, tally) = next_run(&mut cluster, 0.0)?;
            ensure!(*computed.get_or_insert(tally) == tally, "{query}: Riffle's runs differ");
            Ok(cpu_seconds)
        })?;
        let flink = options.on_flink(|| {
            let setup = setup(System::Flink, &[&options.sql.to_string_lossy(), &events], &MINI_BATCHES);
            on_warm_flink(options, setup, EVENTS, computed.unwrap_or_default())
        })?;
        speedups.extend(speed_row(&format!("Nexmark {query}"), flink.as_ref(), &riffle, &plain));
    }
    if !speedups.is_empty() {
        let mean = speedups.iter().map(|it| it.factor.ln()).sum::<f64>() / speedups.len() as f64;
        println!("| Geometric mean | | | {:.1}× | |", mean.exp());
    }
    Ok(speedups)
}

/// One file: Flink reads a folder's files in no set order, which would make events late.
fn write_events(folder: &Path) -> Result<()> {
    let mut file = BufWriter::new(File::create(folder.join("events.jsonl"))?);
    let config = NexmarkConfig { base_time: 1_700_000_000_000, ..NexmarkConfig::default() };
    for event in EventGenerator::new(config).take(EVENTS as usize) {
        serde_json::to_writer(&mut file, &event)?;
        writeln!(file)?;
    }
    Ok(file.flush()?)
}
