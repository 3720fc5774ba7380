//! Riffle's side of the benchmark. `flink/Jobs.java` has the same jobs, which print the same lines.

mod busy;
mod churn;
mod large_state;
mod nexmark;
mod one_key;
mod pause;
mod replay;
mod steady;

use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::ops::Deref;
use std::time::Duration;

use riffle::connectors::{SequenceSource, TextSource};
use riffle::{Context, DataStream, ProcessFunction, Record, Result, StreamEnv, WatermarkStrategy, Windows};
use riffle_bench::{EVENTS_PER_MS, SUM_KEYS, Tally, WINDOW_KEYS, WINDOW_MS, amount, scramble, word_number};

#[derive(clap::Parser)]
enum Job {
    Chain { records: u64 },
    Sum { records: u64 },
    Window { records: u64 },
    Words { input: String },
    InlineWords { input: String },
    Nexmark(nexmark::Args),
    Replay { records: u64, rate: NonZeroU64 },
    Steady(steady::Args),
    Busy(busy::Args),
    LargeState(large_state::Args),
    Pause { keys: u64 },
    Churn(churn::Args),
    OneKey(one_key::Args),
}

fn main() -> std::process::ExitCode {
    riffle::run(|env, job| {
        match job {
            Job::Chain { records } => chain(env, records),
            Job::Sum { records } => sum(env, records),
            Job::Window { records } => window(env, records),
            Job::Words { input } => words::<String>(env, &input),
            Job::InlineWords { input } => words::<ecow::EcoString>(env, &input),
            Job::Nexmark(args) => nexmark::build(env, args)?,
            Job::Replay { records, rate } => replay::build(env, records, rate),
            Job::Busy(args) => busy::build(env, args),
            Job::Steady(args) => steady::build(env, args),
            Job::LargeState(args) => large_state::build(env, args),
            Job::Pause { keys } => pause::build(env, keys),
            Job::Churn(args) => churn::build(env, args),
            Job::OneKey(args) => one_key::build(env, args),
        }
        Ok(())
    })
}

fn chain(env: &StreamEnv, records: u64) {
    let kept = env.add_source(SequenceSource::new(0..records)).map(scramble).filter(|number| number % 4 != 0);
    tally(&kept, |&number| (0, number));
}

fn sum(env: &StreamEnv, records: u64) {
    let sums = env
        .add_source(SequenceSource::new(0..records))
        .map(|number| {
            let key = scramble(number) % SUM_KEYS;
            (key, amount(key))
        })
        .key_by(|&(key, _)| key)
        .map_with_state(|sum: &mut Option<u64>, (key, amount)| {
            let sum = sum.get_or_insert(0);
            *sum += amount;
            (key, *sum)
        });
    tally(&sums, |&pair| pair);
}

fn window(env: &StreamEnv, records: u64) {
    let watermarks = WatermarkStrategy::for_monotonous_timestamps()
        .with_timestamp_assigner(|number: &u64| (number / EVENTS_PER_MS).cast_signed());
    let totals = env
        .from_source(SequenceSource::new(0..records), watermarks)
        .map(|number| (scramble(number) % WINDOW_KEYS, 1_u64, number % 100))
        .key_by(|&(key, ..)| key)
        .window(Windows::tumbling(Duration::from_millis(WINDOW_MS)))
        .reduce(|total, (_, count, amount)| (total.1, total.2) = (total.1 + count, total.2 + amount));
    tally(&totals, |&(key, count, sum)| (key, count * sum));
}

fn words<Word: Record + Eq + Deref<Target = str> + for<'a> From<&'a str>>(env: &StreamEnv, input: &str) {
    let counts = env
        .add_source(TextSource::new(input))
        .flat_map(|line| line.split_ascii_whitespace().map(Word::from).collect::<Vec<_>>())
        .key_by_ref(|word| word)
        .map_with_state(|count: &mut Option<u64>, word| {
            let count = count.get_or_insert(0);
            *count += 1;
            (word, *count)
        });
    tally(&counts, |(word, count)| (word_number(word), *count));
}

/// Ends a stream in a checksum of every record, which no optimiser can do without.
fn tally<T: Record>(
    results: &DataStream<T>,
    numbers: impl Fn(&T) -> (u64, u64) + Copy + Send + Sync + 'static,
) {
    let tallies =
        results.process(move |_| Ok(Tallying { tally: Tally::default(), numbers, of: PhantomData }));
    tallies.print();
}

struct Tallying<T, F> {
    tally: Tally,
    numbers: F,
    of: PhantomData<T>,
}

impl<T: Record, F: Fn(&T) -> (u64, u64) + 'static> ProcessFunction for Tallying<T, F> {
    type In = T;
    type Out = String;

    fn process(&mut self, result: T, _: &mut Context<String>) -> Result<()> {
        let (key, value) = (self.numbers)(&result);
        self.tally.add(key, value);
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context<String>) -> Result<()> {
        ctx.collect(self.tally.to_string())
    }
}
