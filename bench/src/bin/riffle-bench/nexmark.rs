//! The Nexmark queries, from the same file of JSON Lines. Both systems run the same SQL.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use riffle_bench::{Tally, checksum};

use crate::cluster::{Cluster, Setup, System};
use crate::figures::{Speedup, heading, speed_row};
use crate::throughput::{for_each_line, next_run, on_warm_flink, per_cpu_second};
use crate::{Options, Part};

const COLUMNS: [&str; 5] = ["Query", "Flink", "Riffle", "Riffle / Flink", "Riffle, written by hand"];
/// The queries that are among the example jobs too.
const BY_HAND: [&str; 9] = ["q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8", "q11"];
/// As the Nexmark project runs Flink. Both systems get them.
const MINI_BATCHES: [(&str, &str); 3] = [
    ("table.exec.mini-batch.enabled", "true"),
    ("table.exec.mini-batch.allow-latency", "2s"),
    ("table.exec.mini-batch.size", "50000"),
];

/// Flink cannot run q6.
const PARTS: [(Part, &[u8]); 4] = [
    (Part::NexmarkRows, &[0, 1, 2, 10, 13, 14, 21, 22]),
    (Part::NexmarkGroups, &[5, 11, 12, 15, 16, 17]),
    (Part::NexmarkJoins, &[3, 4, 7, 8, 20]),
    (Part::NexmarkRanks, &[9, 18, 19]),
];

pub fn measure(options: &Options, wants: impl Fn(Part) -> bool) -> Result<Vec<Speedup>> {
    let mut numbers = Vec::from_iter(PARTS.into_iter().filter(|(part, _)| wants(*part)).flat_map(|it| it.1));
    if numbers.is_empty() {
        return Ok(Vec::new());
    }
    numbers.sort();
    heading("Nexmark: million events per CPU-second", &COLUMNS);
    // Flink skips a folder with the usual name, which starts with a dot.
    let folder = tempfile::TempDir::with_prefix("nexmark")?;
    let [events, labels, script, output] = ["events.jsonl", "labels.csv", "script.sql", "output"]
        .map(|name| format!("{}/{name}", folder.path().display()));
    write_events(&events, options.events)?;
    std::fs::write(
        &labels,
        String::from_iter((0..10_000).map(|number| format!("{number},label {number}\n"))),
    )?;

    let mut speedups = Vec::new();
    let queries = numbers.into_iter().map(|number| format!("q{number}"));
    for query in
        queries.filter(|query| options.only.is_empty() || options.only.split(',').any(|it| it == query))
    {
        let read = |name: &str| std::fs::read_to_string(options.sql.join(name).with_extension("sql"));
        let text = read("tables")? + &read(&query)?;
        std::fs::write(&script, text.replace("${EVENTS}", &events).replace("${LABELS}", &labels))?;
        let setup = |system, args: [&str; 3]| Setup {
            system,
            args: args.map(str::to_owned).into(),
            task_managers: 1,
            slots: 2,
            keys: &MINI_BATCHES,
        };
        // What falls into a window of processing time differs from run to run.
        let (is_repeatable, mut computed) = (query != "q12", None);
        // Bids of one millisecond, or of one price, rank as they arrive. Flink reads the file with one subtask and Riffle with
        // two, so Riffle's checksum is that of a run with one, and the runs that are measured must have as many rows.
        let has_ties = query == "q18" || query == "q19";
        if has_ties {
            let setup = Setup {
                keys: &[("parallelism.default", "1")],
                ..setup(System::Riffle, ["sql", &script, &output])
            };
            computed = Some((next_run(&mut Cluster::start(options, setup)?, 0.0)?.1, Tally::default()));
        }
        let mut on_riffle = |args| {
            per_cpu_second(options.events, || {
                let (cpu_seconds, printed) =
                    next_run(&mut Cluster::start(options, setup(System::Riffle, args))?, 0.0)?;
                let tallies = (printed, take_files(&output)?);
                let first = *computed.get_or_insert(tallies);
                let agrees = if has_ties { first.0.count == printed.count } else { first == tallies };
                ensure!(agrees || !is_repeatable, "{query}: Riffle's runs differ");
                Ok(cpu_seconds)
            })
        };
        let riffle = on_riffle(["sql", &script, &output])?;
        let by_hand =
            BY_HAND.contains(&&*query).then(|| on_riffle(["nexmark", &query, &events])).transpose()?;
        let (printed, written) = computed.unwrap_or_default();
        ensure!(printed.count + written.count > 0 || !is_repeatable, "{query} has no rows");
        let flink = options.on_flink(|| {
            let setup = setup(System::Flink, ["sql", &script, &output]);
            let runs = on_warm_flink(options, setup, options.events, is_repeatable.then_some(printed))?;
            ensure!(take_files(&output)? == written, "{query}: Flink wrote other files");
            Ok(runs)
        })?;
        speedups.extend(speed_row(&query, flink.as_ref(), &riffle, by_hand.as_ref()));
    }
    if speedups.is_empty() {
        return Ok(speedups);
    }
    let factor = (speedups.iter().map(|it| it.factor.ln()).sum::<f64>() / speedups.len() as f64).exp();
    println!("| Geometric mean | | | {factor:.1}× | |");
    Ok(vec![Speedup { name: format!("Nexmark in SQL, mean of {} queries", speedups.len()), factor }])
}

/// Tallies the lines that the first run wrote, each with its partition, and deletes those of all runs.
fn take_files(output: &str) -> Result<Tally> {
    let (first, mut tally) = (Path::new(output).join("0"), Tally::default());
    if !first.exists() {
        return Ok(tally);
    }
    for day in first.read_dir()? {
        for minute in day?.path().read_dir()? {
            let minute = minute?.path();
            let partition = checksum(&minute.to_string_lossy());
            for_each_line(&minute, |line| {
                tally.add(partition, checksum(line));
                Ok(())
            })?;
        }
    }
    std::fs::remove_dir_all(output)?;
    Ok(tally)
}

/// One file: Flink reads a folder's files in no set order, which would make events late.
fn write_events(path: &str, count: u64) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let config = NexmarkConfig { base_time: 1_700_000_000_000, ..NexmarkConfig::default() };
    for event in EventGenerator::new(config).take(count as usize) {
        serde_json::to_writer(&mut file, &event)?;
        writeln!(file)?;
    }
    Ok(file.flush()?)
}
