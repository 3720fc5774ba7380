//! A keyed job that ends, and tells how many records its two operators have processed, repeated ones included.

use std::num::NonZeroU64;

use riffle::connectors::SequenceSource;
use riffle::{KeyedContext, KeyedProcessFunction, Result, StreamEnv, Timer, Timestamp, ValueState};
use riffle_bench::{REPLAY_REPORT_EVERY, WINDOW_KEYS, scramble};

pub fn build(env: &StreamEnv, records: u64, rate: NonZeroU64) {
    let mut read = Progress::default();
    let sums = env
        .add_source(SequenceSource::new(0..records).rate(Some(rate)))
        .map(move |number| {
            read.count();
            number
        })
        .key_by(|number| scramble(*number) % WINDOW_KEYS)
        .process(|runtime| Ok(SumAtEnd { sum: runtime.value_state("sum")?, progress: Progress::default() }));
    crate::tally(&sums, |&pair| pair);
}

#[derive(Clone, Default)]
struct Progress(u64);

impl Progress {
    fn count(&mut self) {
        self.0 += 1;
        if self.0.is_multiple_of(REPLAY_REPORT_EVERY) {
            println!("PROGRESS");
        }
    }
}

struct SumAtEnd {
    sum: ValueState<u64>,
    progress: Progress,
}

impl KeyedProcessFunction for SumAtEnd {
    type Key = u64;
    type In = u64;
    type Out = (u64, u64);

    fn process(&mut self, number: u64, ctx: &mut KeyedContext<u64, (u64, u64)>) -> Result<()> {
        self.progress.count();
        self.sum.modify(ctx, |sum| *sum.get_or_insert(0) += number);
        ctx.register_event_time_timer(Timestamp::MAX - 1);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut KeyedContext<u64, (u64, u64)>) -> Result<()> {
        ctx.collect((*ctx.key(), self.sum.value(ctx).unwrap_or_default()))
    }
}
