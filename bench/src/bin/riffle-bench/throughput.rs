//! Records per CPU-second of jobs that end, over the JobManager and the TaskManagers.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hashbrown::HashMap;
use riffle_bench::{EVENTS_PER_MS, SUM_KEYS, Tally, WINDOW_KEYS, WINDOW_MS, amount, scramble, word_number};

use crate::Options;
use crate::cluster::{Cluster, Setup, System};
use crate::figures::{Runs, Speedup, heading, speed_row};
use crate::process::Line;

const COLUMNS: [&str; 5] = ["Work", "Flink", "Riffle", "Riffle / Flink", "Plain loop"];
pub const FLINK_AT_ITS_BEST: [(&str, &str); 2] =
    [("env.java.opts.taskmanager", "-XX:+UseParallelGC"), ("taskmanager.memory.process.size", "6g")];
const PAIRS: usize = 7;
const WORDS_PER_FILE: u64 = 2_000_000;
const DISTINCT_WORDS: usize = 50_000;

struct Work {
    name: &'static str,
    job: &'static str,
    task_managers: usize,
    /// Each system gets about as many as it needs to take several checkpoints.
    flink_records: u64,
    riffle_records: u64,
}

const fn work(name: &'static str, job: &'static str, task_managers: usize, millions: [u64; 2]) -> Work {
    let (flink_records, riffle_records) = (millions[0] * 1_000_000, millions[1] * 1_000_000);
    Work { name, job, task_managers, flink_records, riffle_records }
}

const WORK: [Work; 6] = [
    work("Chain: generate, map, filter", "chain", 1, [100, 4000]),
    work("Running sum, 1M keys", "sum", 1, [10, 100]),
    work("The same across two TaskManagers", "sum", 2, [8, 80]),
    work("Tumbling window, 10k keys", "window", 1, [20, 200]),
    work("Word count", "words", 1, [16, 80]),
    work("Word count, with inline strings", "inline-words", 1, [16, 80]),
];

pub fn measure(options: &Options) -> Result<Vec<Speedup>> {
    heading("Million records per CPU-second", &COLUMNS);
    let (mut speedups, folder) = (Vec::new(), tempfile::tempdir()?);
    for Work { name, job, task_managers, flink_records, riffle_records } in WORK {
        if !name.contains(&options.only) {
            continue;
        }
        let input = |records: u64| match job {
            "words" | "inline-words" => write_words(folder.path(), records),
            _ => Ok(records.to_string()),
        };
        let (small, large) = (input(flink_records)?, input(riffle_records)?);
        let setup = |system, input: &str| Setup {
            system,
            args: vec![job.to_owned(), input.to_owned()],
            task_managers,
            slots: 2 / task_managers,
            keys: &[],
        };
        // The plain loop is the judge of both, each on its own number of records.
        let mut expected = Tally::default();
        let plain = per_cpu_second(riffle_records, || {
            let start = thread_cpu_seconds()?;
            expected = plain_loop(job, &large)?;
            Ok(thread_cpu_seconds()? - start)
        })?;
        let riffle = per_cpu_second(riffle_records, || {
            let (cpu_seconds, tally) =
                next_run(&mut Cluster::start(options, setup(System::Riffle, &large))?, 0.0)?;
            ensure!(tally == expected, "{name}: Riffle computed {tally}, and the plain loop {expected}");
            Ok(cpu_seconds)
        })?;
        let flink = options.on_flink(|| {
            on_warm_flink(
                options,
                setup(System::Flink, &small),
                flink_records,
                Some(plain_loop(job, &small)?),
            )
        })?;
        speedups.extend(speed_row(name, flink.as_ref(), &riffle, Some(&plain)));
    }
    Ok(speedups)
}

/// Divides the CPU time of the one by that of the other, for [`PAIRS`] of runs. They take turns, also at being first, so that the
/// machine's changes of speed hit both alike. Both must compute the same.
fn in_turns<T: Copy>(
    name: &str,
    [one, other]: [T; 2],
    run: impl Fn(T) -> Result<(f64, Tally)>,
) -> Result<()> {
    let ratio = |pair: usize| {
        let is_swapped = pair % 2 == 1;
        let (first, second) = if is_swapped { (other, one) } else { (one, other) };
        let ((first, expected), (second, tally)) = (run(first)?, run(second)?);
        ensure!(tally == expected, "{name}: one run computed {expected}, and the next {tally}");
        Ok(if is_swapped { second / first } else { first / second })
    };
    println!("| {name} | {} |", (0..PAIRS).map(ratio).collect::<Result<Runs>>()?);
    Ok(())
}

pub fn compare_with_baseline(options: &Options) -> Result<()> {
    heading("Records per CPU-second, over the baseline's", &["Work", "Ratio"]);
    let folder = tempfile::tempdir()?;
    for Work { name, job, task_managers, riffle_records: records, .. } in WORK {
        if job == "inline-words" || !name.contains(&options.only) {
            continue;
        }
        let input = if job == "words" { write_words(folder.path(), records)? } else { records.to_string() };
        in_turns(name, [System::Baseline, System::Riffle], |system| {
            let args = vec![job.to_owned(), input.clone()];
            let setup = Setup { system, args, task_managers, slots: 2 / task_managers, keys: &[] };
            next_run(&mut Cluster::start(options, setup)?, 0.0)
        })?;
    }
    Ok(())
}

/// Half the records cross the network.
pub fn compare_with_tls(options: &Options) -> Result<()> {
    const HOST: &str = "127.0.0.1";
    heading("Records per CPU-second with TLS, over those without", &["Work on two TaskManagers", "Ratio"]);
    let folder = tempfile::tempdir()?;
    let made = Command::new(&options.certificates).args([HOST, "tls"]).current_dir(&folder).output()?;
    ensure!(made.status.success(), "no certificate was made: {}", String::from_utf8_lossy(&made.stderr));
    let with_tls = [("riffle.tls.dir", &*folder.path().to_string_lossy()), ("riffle.tls.name", HOST)];
    let words = write_words(folder.path(), 10 * WORDS_PER_FILE)?;
    for (name, args) in [("Running sum, 1M keys", ["sum", "20000000"]), ("Word count", ["words", &words])] {
        in_turns(name, [&[][..], &with_tls], |keys| {
            let args = args.map(str::to_owned).into();
            let setup = Setup { system: System::Riffle, args, task_managers: 2, slots: 1, keys };
            next_run(&mut Cluster::start(options, setup)?, 0.0)
        })?;
    }
    Ok(())
}

pub fn per_cpu_second(records: u64, mut cpu_seconds: impl FnMut() -> Result<f64>) -> Result<Runs> {
    Runs::of(|| Ok(records as f64 / 1e6 / cpu_seconds()?))
}

fn thread_cpu_seconds() -> Result<f64> {
    let counters = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(counters.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
}

/// Runs the job until the warm-up is over, and then measures it. Every run must compute what is expected.
pub fn on_warm_flink(options: &Options, setup: Setup, records: u64, expected: Option<Tally>) -> Result<Runs> {
    let (name, keys) = (setup.args.join(" "), [&FLINK_AT_ITS_BEST, setup.keys].concat());
    let mut cluster = Cluster::start(options, Setup { keys: &keys, ..setup })?;
    let mut run = || {
        let start = cluster.wait_for("from INITIALIZING to RUNNING")?.time;
        let cpu_before = cluster.cpu_seconds()?;
        let (cpu_seconds, tally) = next_run(&mut cluster, cpu_before)?;
        let expected = expected.unwrap_or(tally);
        ensure!(tally == expected, "{name}: Flink computed {tally}, and not {expected}");
        Ok((cpu_seconds, Instant::now() - start))
    };
    let mut warm = Duration::ZERO;
    while warm < options.warm_up() {
        warm += run()?.1;
    }
    per_cpu_second(records, || Ok(run()?.0))
}

/// Waits for the job's end. Returns the CPU time that it took, and what its sinks printed.
pub fn next_run(cluster: &mut Cluster, cpu_before: f64) -> Result<(f64, Tally)> {
    let mut results = Results::default();
    cluster.read("the job's end", |_, line| results.ends_with(line))?;
    Ok((cluster.cpu_seconds()? - cpu_before, results.tally()?))
}

/// What a job's sinks print at its end.
#[derive(Default)]
pub struct Results(Vec<String>);

impl Results {
    /// Takes the next line, and says whether the job has ended.
    pub fn ends_with(&mut self, line: &Line) -> bool {
        self.0.extend(line.text.split_once("RESULT ").map(|(_, numbers)| numbers.to_owned()));
        // A job of a few milliseconds is never reported as RUNNING.
        line.text.split_once("switched from state ").is_some_and(|(_, states)| states.contains("to FINISHED"))
    }

    pub fn tally(self) -> Result<Tally> {
        let mut tally = Tally::default();
        for numbers in self.0 {
            let (count, sum) = numbers.split_once(' ').context("a result has two numbers")?;
            tally.merge(Tally { count: count.parse()?, sum: sum.parse()? });
        }
        Ok(tally)
    }
}

/// Makes a folder of files with ten words to a line. They are links to one file.
fn write_words(parent: &Path, words: u64) -> Result<String> {
    let (folder, mut random) = (parent.join(words.to_string()), fastrand::Rng::with_seed(1));
    if folder.exists() {
        return Ok(folder.to_string_lossy().into_owned());
    }
    std::fs::create_dir(&folder)?;
    let word = |_| (0..random.usize(4..=10)).map(|_| random.lowercase()).collect();
    let vocabulary: Vec<String> = (0..DISTINCT_WORDS).map(word).collect();
    let mut file = BufWriter::new(File::create(folder.join("0"))?);
    for index in 1..=WORDS_PER_FILE {
        write!(
            file,
            "{}{}",
            vocabulary[random.usize(..DISTINCT_WORDS)],
            if index % 10 == 0 { '\n' } else { ' ' }
        )?;
    }
    file.flush()?;
    (1..words / WORDS_PER_FILE)
        .try_for_each(|copy| std::fs::hard_link(folder.join("0"), folder.join(copy.to_string())))?;
    Ok(folder.to_string_lossy().into_owned())
}

/// The job's work on one thread, with no engine.
fn plain_loop(job: &str, input: &str) -> Result<Tally> {
    let mut tally = Tally::default();
    let numbers = || input.parse().map(|records: u64| 0..black_box(records));
    match job {
        "chain" => tally = plain_chain(numbers()?),
        "sum" => {
            let mut sums = HashMap::<u64, u64>::new();
            for key in numbers()?.map(|number| scramble(number) % SUM_KEYS) {
                let sum = sums.entry(key).or_default();
                *sum += amount(key);
                tally.add(key, *sum);
            }
        }
        "window" => {
            let (mut totals, all) = (HashMap::<u64, (u64, u64)>::new(), numbers()?);
            for start in all.clone().step_by((EVENTS_PER_MS * WINDOW_MS) as usize) {
                for number in start..all.end.min(start + EVENTS_PER_MS * WINDOW_MS) {
                    let total = totals.entry(scramble(number) % WINDOW_KEYS).or_default();
                    *total = (total.0 + 1, total.1 + number % 100);
                }
                totals.drain().for_each(|(key, (count, sum))| tally.add(key, count * sum));
            }
        }
        _ => {
            let mut counts = HashMap::<String, u64>::new();
            for_each_line(Path::new(input), |line| {
                for word in line.split_ascii_whitespace() {
                    let count = counts.entry_ref(word).or_default();
                    *count += 1;
                    tally.add(word_number(word), *count);
                }
                Ok(())
            })?;
        }
    }
    Ok(tally)
}

/// With the same vector instructions as Riffle's `map`, and without a branch, which the CPU could not predict.
#[multiversion::multiversion(targets("x86_64+avx512dq+avx512vl+avx512vbmi2", "x86_64+avx2"))]
fn plain_chain(numbers: Range<u64>) -> Tally {
    let mut tally = Tally::default();
    for number in numbers.map(scramble) {
        let is_kept = u64::from(number % 4 != 0);
        tally.merge(Tally { count: is_kept, sum: number * is_kept });
    }
    tally
}

/// Of the files of a folder.
pub fn for_each_line(folder: &Path, mut each: impl FnMut(&str) -> Result<()>) -> Result<()> {
    let mut line = String::new();
    for entry in std::fs::read_dir(folder)? {
        let mut file = BufReader::with_capacity(1 << 18, File::open(entry?.path())?);
        while file.read_line(&mut line)? > 0 {
            each(line.trim_end_matches('\n'))?;
            line.clear();
        }
    }
    Ok(())
}
