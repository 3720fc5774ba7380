//! The `sequence` job with an operator that misbehaves for as long as a file with the right name exists.
//! With `--state` it is keyed, and stands for one release of a job whose state changes its form.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use riffle::connectors::{FileSink, SequenceSource};
use riffle::{Context, DataStream, ProcessFunction, Result, WatermarkStrategy};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const JUNE_15_2020: i64 = 1_592_222_400_000;

#[derive(clap::Parser)]
struct Args {
    #[arg(long)]
    count: u64,
    #[arg(long)]
    rate: Option<NonZeroU64>,
    #[arg(long)]
    output: String,
    /// The folder in which `fail-N`, `fail-once-N`, `fail-at-open-N`, `hang-N` and `hang-at-open-N` switch on the
    /// faults of subtask N. `shapes.rs` has more switches.
    /// `rebalance` gives the source a vertex of its own, and watermarks. `key-by` keys the operator's input.
    /// `name` and `message` replace its name and its error
    #[arg(long)]
    switches: PathBuf,
    #[arg(long)]
    state: Option<Form>,
}

#[derive(Clone, clap::ValueEnum)]
enum Form {
    Original,
    Grown,
    Misfit,
    /// `Misfit`, with a migration from `Original`.
    Migrated,
    Declared,
    Scaled,
    /// While the file `slow` exists, it turns slow at a number.
    Slowing,
    /// It writes 500 buckets.
    Bucketed,
}

#[derive(Default, Serialize, Deserialize)]
struct Original {
    count: u64,
}

/// The new field comes first, so that reading by position would go wrong.
#[derive(Default, Serialize, Deserialize)]
struct Grown {
    #[serde(default)]
    label: String,
    count: u64,
}

/// The new field has no default.
#[derive(Default, Serialize, Deserialize)]
struct Misfit {
    count: u64,
    label: String,
}

fn count_by_key<S: Default + Serialize + DeserializeOwned + Send + 'static>(
    numbers: &DataStream<u64>,
    count: fn(&mut S) -> &mut u64,
) -> DataStream<String> {
    let counted =
        numbers.key_by(|number| number % 100).map_with_state(move |state: &mut Option<S>, number| {
            let count = count(state.get_or_insert_default());
            *count += 1;
            format!("{number},{count}")
        });
    counted.uid("count")
}

fn count_slowly(numbers: &DataStream<u64>, switch: PathBuf) -> DataStream<String> {
    const FIRST_SLOW_NUMBER: u64 = 30_000;
    let slow = numbers.key_by(|number| number % 100).map(move |number| {
        if number >= FIRST_SLOW_NUMBER && switch.exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        number
    });
    count_by_key(&slow.name("slow").uid("slow"), |it: &mut Original| &mut it.count)
}

struct Faulty {
    fail: PathBuf,
    fail_once: PathBuf,
    message: PathBuf,
    hang: PathBuf,
}

mod declared_records;
mod shapes;

mod batch_files {
    include!("../../../../runtime/src/connectors/custom/examples/batch_files.rs");
}

fn hang_while(switch: &Path) {
    if switch.exists() {
        eprintln!("hanging on {}", switch.display());
    }
    while switch.exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl ProcessFunction for Faulty {
    type In = u64;
    type Out = u64;

    fn process(&mut self, number: u64, ctx: &mut Context<u64>) -> Result<()> {
        hang_while(&self.hang);
        if self.fail.exists() || std::fs::remove_file(&self.fail_once).is_ok() {
            return Err(std::fs::read_to_string(&self.message).unwrap_or("the switch is on".into()).into());
        }
        ctx.collect(number)
    }
}

fn main() -> ExitCode {
    riffle::run(|env, Args { count, rate, output, switches, state }| {
        assert!(!switches.join("panic-in-build").exists(), "the graph is cursed");
        let name = std::fs::read_to_string(switches.join("name")).unwrap_or("faulty".into());
        let mut numbers = env.add_source(SequenceSource::new(0..count).rate(rate)).name("numbers");
        if switches.join("own-sink").exists() {
            numbers
                .map(|number| format!("{number:01000}"))
                .sink_to(batch_files::BatchFiles(switches.join("own")));
        }
        shapes::add_branches(&numbers, &switches);
        if switches.join("rebalance").exists() {
            let watermarks = WatermarkStrategy::for_monotonous_timestamps()
                .with_timestamp_assigner(|number: &u64| JUNE_15_2020 + number.cast_signed());
            numbers = numbers.assign_timestamps_and_watermarks(watermarks).rebalance();
        }
        if switches.join("key-by").exists() {
            numbers = DataStream::clone(&numbers.key_by(|number| number % 100));
        }
        let slow_switch = switches.join("slow");
        let passed = numbers.process(move |runtime| {
            let switch = |name| switches.join(format!("{name}-{}", runtime.subtask()));
            hang_while(&switch("hang-at-open"));
            if switch("fail-at-open").exists() {
                return Err("the database is down".into());
            }
            Ok(Faulty {
                fail: switch("fail"),
                fail_once: switch("fail-once"),
                message: switches.join("message"),
                hang: switch("hang"),
            })
        });
        let (passed, files) = (passed.name(name), FileSink::new(output));
        let sink = match state {
            None => passed.sink_to(files),
            Some(Form::Original) => count_by_key(&passed, |it: &mut Original| &mut it.count).sink_to(files),
            Some(Form::Grown) => count_by_key(&passed, |it: &mut Grown| &mut it.count).sink_to(files),
            Some(Form::Misfit) => count_by_key(&passed, |it: &mut Misfit| &mut it.count).sink_to(files),
            Some(Form::Migrated) => count_by_key(&passed, |it: &mut Misfit| &mut it.count)
                .migrate_state("value", |Original { count }| Misfit { count, label: "migrated".into() })
                .sink_to(files),
            Some(Form::Slowing) => count_slowly(&passed, slow_switch).sink_to(files),
            Some(Form::Bucketed) => count_by_key(&passed, |it: &mut Original| &mut it.count).sink_to(
                files.bucket_by(|line: &String| {
                    (line.split(',').next().and_then(|it| it.parse().ok()).unwrap_or(0_u64) % 500).to_string()
                }),
            ),
            Some(Form::Declared) => declared_records::count_events(&passed).sink_to(files),
            Some(Form::Scaled) => {
                count_by_key(&passed, |it: &mut declared_records::Scaled| &mut it.count).sink_to(files)
            }
        };
        sink.name("files");
        Ok(())
    })
}
