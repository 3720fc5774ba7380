//! The `sequence` example, made to show what it does and to misbehave on request. `TestJob` is the other side.

use std::fs::File;
use std::io::Write;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Duration;

use riffle::connectors::{FileSink, SequenceSource};
use riffle::{Context, ProcessFunction, Result, RuntimeContext, WatermarkStrategy, Windows};
use serde::{Deserialize, Serialize};

const FOLDER: &str = "/data/test-job";

#[derive(clap::Parser)]
enum Args {
    /// Panics while it builds its graph
    Panic,
    /// Writes each number from 0 once
    Sequence {
        #[arg(long)]
        count: u64,
        #[arg(long)]
        rate: NonZeroU64,
        #[arg(long)]
        output: String,
        /// Write `number,count of its key so far`
        #[arg(long)]
        keyed: bool,
        /// Count in a struct that has one more field
        #[arg(long)]
        evolved: bool,
        /// Count in a struct whose count is text
        #[arg(long)]
        retyped: bool,
        /// Declare the migration from `--evolved` to `--retyped`
        #[arg(long)]
        migrated: bool,
        /// Add an operator with state
        #[arg(long)]
        extra: bool,
        /// Add a window in event time
        #[arg(long)]
        windowed: bool,
        /// Send each number to another subtask as text
        #[arg(long)]
        confidential: bool,
        /// Fail at every record
        #[arg(long)]
        crash: bool,
    },
}

#[derive(Default, Serialize, Deserialize)]
struct Tally {
    count: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct EvolvedTally {
    #[serde(default)]
    latest: u64,
    count: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct RetypedTally {
    count: String,
}

/// Notes each record outside any transaction, so that one that is processed again shows twice.
struct Witness {
    seen: File,
    fail: PathBuf,
    hang: PathBuf,
}

impl Witness {
    fn open(runtime: &mut RuntimeContext) -> Result<Self> {
        let subtask = runtime.subtask();
        let file = |name: &str| Path::new(FOLDER).join(format!("{name}-{subtask}"));
        let append = |name| File::options().create(true).append(true).open(file(name));
        if !runtime.is_trial() {
            hang_while(&file("hang-at-open"));
        }

        let mut ballast = runtime.operator_state::<String>("ballast")?;
        if runtime.is_restored() {
            writeln!(append("restored")?, "{}", ballast.get().iter().map(String::len).sum::<usize>())?;
        } else if let Ok(bytes) = std::fs::read_to_string(file("ballast")) {
            ballast.add("x".repeat(bytes.parse()?));
        }
        Ok(Self { seen: append("seen")?, fail: file("fail"), hang: file("hang") })
    }
}

impl ProcessFunction for Witness {
    type In = u64;
    type Out = u64;

    fn process(&mut self, number: u64, ctx: &mut Context<u64>) -> Result<()> {
        hang_while(&self.hang);
        if self.fail.exists() {
            return Err("the switch is on".into());
        }
        self.seen.write_all(format!("{number}\n").as_bytes())?;
        ctx.collect(number)
    }
}

fn hang_while(switch: &Path) {
    while switch.exists() {
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn main() -> std::process::ExitCode {
    riffle::run(|env, args| {
        let Args::Sequence {
            count,
            rate,
            output,
            keyed,
            evolved,
            retyped,
            migrated,
            extra,
            windowed,
            confidential,
            crash,
        } = args
        else {
            panic!("the graph cannot be built today")
        };
        hang_while(&Path::new(FOLDER).join("hang-at-build-0"));
        let source = SequenceSource::new(0..count).rate(Some(rate));
        let mut numbers = env.add_source(source).name("numbers").uid("numbers");
        if crash {
            numbers = numbers.map(|_| -> u64 { panic!("this revision crashes") }).uid("crash");
        }
        numbers = numbers.process(Witness::open).name("witness").uid("witness");
        if confidential {
            let texts = numbers.map(|number| format!("confidential {number}")).rebalance();
            numbers = texts.try_map(|text| Ok(text.trim_start_matches("confidential ").parse()?));
        }
        if extra {
            let remember = |latest: &mut Option<u64>, number| *latest.insert(number);
            numbers = numbers.key_by(|number| number % 7).map_with_state(remember).uid("extra");
        }
        if windowed {
            let times =
                WatermarkStrategy::for_monotonous_timestamps().with_timestamp_assigner(|it: &u64| *it as i64);
            let keyed = numbers.assign_timestamps_and_watermarks(times).key_by(|number| number % 7);
            keyed
                .window(Windows::tumbling(Duration::from_secs(1)))
                .reduce(|sum, number| *sum += number)
                .uid("window");
        }
        let mut lines = if retyped {
            numbers.key_by(|number| number % 100).map_with_state(
                |tally: &mut Option<RetypedTally>, number| {
                    let tally = tally.get_or_insert_default();
                    tally.count = (tally.count.parse().unwrap_or(0_u64) + 1).to_string();
                    format!("{number},{}", tally.count)
                },
            )
        } else if evolved {
            numbers.key_by(|number| number % 100).map_with_state(
                |tally: &mut Option<EvolvedTally>, number| {
                    let tally = tally.get_or_insert_default();
                    (tally.count, tally.latest) = (tally.count + 1, number);
                    format!("{number},{}", tally.count)
                },
            )
        } else if keyed {
            numbers.key_by(|number| number % 100).map_with_state(|tally: &mut Option<Tally>, number| {
                let tally = tally.get_or_insert_default();
                tally.count += 1;
                format!("{number},{}", tally.count)
            })
        } else {
            numbers.map(|number| number.to_string())
        };
        if migrated {
            lines = lines
                .migrate_state("value", |old: EvolvedTally| RetypedTally { count: old.count.to_string() });
        }
        lines.uid("count").sink_to(FileSink::new(output)).name("files").uid("files");
        Ok(())
    })
}
