//! A side input that is read first, and the join with a versioned table.

use std::num::NonZeroU64;

use super::harness::{Cluster, Shared, Transport, sorted};
use crate::connectors::SequenceSource;
use crate::launch::run_locally;
use crate::testing::{Input, Output, TestEnv, TestJob};
use crate::{
    BroadcastContext, BroadcastProcessFunction, BroadcastState, Context, DataStream, KeyedBroadcastContext,
    KeyedBroadcastProcessFunction, KeyedContext, KeyedProcessFunction, OutputTag, ProcessFunction, Result,
    StreamEnv, ValueState, WatermarkStrategy, Windows,
};

/// The table has the square of each of its numbers.
struct Square(BroadcastState<u64, u64>);

impl ProcessFunction for Square {
    type In = u64;
    type Out = u64;

    fn process(&mut self, number: u64, ctx: &mut Context<u64>) -> Result<()> {
        ctx.collect(self.0.get(&number).ok_or("an event came before its row")?)
    }
}

impl BroadcastProcessFunction for Square {
    type Broadcast = u64;

    fn process_broadcast(&mut self, number: u64, ctx: &mut BroadcastContext<u64>) -> Result<()> {
        self.0.put(ctx, number, number * number);
        Ok(())
    }
}

/// Also checks that each key's numbers rise.
struct KeyedSquare(Square, ValueState<u64>);

impl KeyedProcessFunction for KeyedSquare {
    type Key = u64;
    type In = u64;
    type Out = u64;

    fn process(&mut self, number: u64, ctx: &mut KeyedContext<u64, u64>) -> Result<()> {
        assert!(self.1.modify(ctx, |last| last.replace(number)) < Some(number), "{number} was overtaken");
        ctx.collect(self.0.0.get(&number).ok_or("an event came before its row")?)
    }
}

impl KeyedBroadcastProcessFunction for KeyedSquare {
    type Broadcast = u64;

    fn process_broadcast(&mut self, number: u64, ctx: &mut KeyedBroadcastContext<u64, u64>) -> Result<()> {
        self.0.process_broadcast(number, ctx)
    }
}

fn squares(events: &DataStream<u64>, table: &DataStream<u64>, is_keyed: bool) -> DataStream<u64> {
    let open = |runtime: &mut crate::RuntimeContext<'_>| runtime.broadcast_state("squares").map(Square);
    match is_keyed {
        true => events.key_by(|number| number % 50).process_with_side_input(table, move |runtime| {
            Ok(KeyedSquare(open(runtime)?, runtime.value_state("last")?))
        }),
        false => events.process_with_side_input(table, open),
    }
    .uid("squares")
}

#[test]
fn no_event_passes_before_the_side_input_has_ended_on_any_kind_of_edge() {
    for (key, value) in [
        ("execution.runtime-mode", "STREAMING"),
        ("execution.runtime-mode", "BATCH"),
        ("riffle.exchange.durable", "true"),
    ] {
        let (mut settings, output) = (Cluster::settings(), Shared::default());
        settings.set_all([(key, value), ("execution.checkpointing.interval", "50ms")]).unwrap();
        run_locally(settings, |env| {
            // One source feeds both inputs, so pushing back on either would never end.
            let numbers = env.set_parallelism(2).add_source(SequenceSource::new(0..10_000));
            let events = numbers.filter(|it| it % 10 == 0).map(|it| 9_999 - it);
            output.gather(&squares(&events, &numbers, false));
        })
        .unwrap();
        assert_eq!(sorted(output.take()), sorted((0..1000).map(|it| (it * 10 + 9_u64).pow(2))), "{key}");
    }
}

#[test]
fn events_and_their_watermarks_wait_through_checkpoints_a_stop_and_a_rescale() {
    for is_keyed in [false, true] {
        let job = |parallelism, rate| {
            move |env: &StreamEnv, cluster: &Cluster| {
                let time = WatermarkStrategy::for_monotonous_timestamps()
                    .with_timestamp_assigner(|it: &u64| *it as i64);
                let events = env.set_parallelism(parallelism).from_source(SequenceSource::new(0..3000), time);
                let table =
                    env.add_source(SequenceSource::new(0..3000).rate(NonZeroU64::new(rate))).uid("table");
                let sums = squares(&events.uid("events").set_parallelism(1), &table, is_keyed)
                    .window_all(Windows::tumbling(std::time::Duration::from_millis(100)))
                    .reduce(|sum, square| *sum += square);
                sums.uid("sums").sink_to(cluster.sink()).uid("output");
            }
        };
        let mut cluster = Cluster::new(Transport::Loopback);
        let tasks = cluster.start(job(2, 10));
        super::harness::wait_until("the events to be read", || tasks.read() >= 3000);
        cluster.checkpoint(&tasks, false);
        drop(tasks);
        let tasks = cluster.deploy();
        cluster.stop(&tasks);
        assert_eq!(cluster.output(), [""; 0]);
        let sums =
            (0..30).map(|window| (window * 100..window * 100 + 100).map(|it: u64| it * it).sum::<u64>());
        assert_eq!(cluster.run(job(3, 0)), sorted(sums));
    }
}

type Version = (u8, Option<u32>);
type Joined = (u32, Option<u32>);
const EVENTS: Input<(u8, u32)> = Input::new("events");
const VERSIONS: Input<Version> = Input::new("versions");
const JOINED: Output<Joined> = Output::new("joined");
const TOO_LATE: Output<(u8, u32)> = Output::new("late");

fn temporal(parallelism: u32) -> impl FnOnce(&TestEnv) -> Result<()> {
    const LATE: OutputTag<(u8, u32)> = OutputTag::new("late");
    move |env| {
        env.set_parallelism(parallelism);
        let joined =
            (env.input(EVENTS).key_by(|it| it.0).temporal_join(&env.input(VERSIONS).key_by(|it| it.0)))
                .deleting_if(|it| it.1.is_none())
                .side_output_late_data(&LATE)
                .apply(|(_, id), version| (id, version.map(|it| it.1.unwrap())))
                .uid("join");
        env.output(JOINED, &joined);
        env.output(TOO_LATE, &joined.side_output(&LATE));
        Ok(())
    }
}

#[test]
fn each_event_meets_the_version_of_its_time_whichever_comes_first() {
    let mut random = fastrand::Rng::with_seed(17);
    let (mut job, mut versions, mut events) = (TestJob::start(temporal(1)).unwrap(), Vec::new(), Vec::new());
    let mut joined = Vec::new();
    for round in 0..8_u32 {
        // Each round reaches into the next two.
        let mut place = || (random.u8(..4), i64::from(round) * 10 + random.i64(1..30), random.u8(..4) > 0);
        let new_events =
            Vec::from_iter((0..40).map(|it| (place(), round * 100 + it)).map(|(at, id)| ((at.0, id), at.1)));
        let new_versions = (0..8)
            .map(|it| (place(), round * 100 + it))
            .map(|(at, value)| ((at.0, at.2.then_some(value)), at.1));
        let new_versions = Vec::from_iter(new_versions);
        job.send_at(EVENTS, new_events.clone()).unwrap();
        job.advance_watermark(EVENTS, i64::from(round) * 10 + 10).unwrap();
        job.send_at(VERSIONS, new_versions.clone()).unwrap();
        job.advance_watermark(VERSIONS, i64::from(round) * 10 + 10).unwrap();
        events.extend(new_events);
        versions.extend(new_versions);
        joined.extend(job.take(JOINED).unwrap());
        job = TestJob::restore(&job.snapshot().unwrap(), temporal(1 + round % 3)).unwrap();
    }
    job.advance_watermark(EVENTS, 1000).unwrap();
    job.advance_watermark(VERSIONS, 1000).unwrap();
    joined.extend(job.take(JOINED).unwrap());
    joined.sort_unstable();
    let version = |key, time| {
        versions.iter().filter(|(it, since)| it.0 == key && *since <= time).max_by_key(|it| it.1)?.0.1
    };
    assert_eq!(joined, Vec::from_iter(events.iter().map(|&((key, id), time)| (id, version(key, time)))));
    assert_eq!(job.count_entries("join").unwrap(), (0..4).filter_map(|key| version(key, 1000)).count());
}

#[test]
fn an_event_behind_the_watermark_is_late_only_if_its_version_is_gone() {
    let mut job = TestJob::start(temporal(1)).unwrap();
    job.send(VERSIONS, [(1, Some(5))]).unwrap();
    job.send_at(VERSIONS, [((0, Some(1)), 10), ((0, Some(2)), 20)]).unwrap();
    job.advance_watermark(VERSIONS, 30).unwrap();
    job.advance_watermark(EVENTS, 30).unwrap();
    job.send_at(EVENTS, [((0, 100), 19), ((0, 101), 20), ((1, 102), -7)]).unwrap();
    assert_eq!(job.take(JOINED).unwrap(), [(101, Some(2)), (102, Some(5))]);
    assert_eq!(job.take(TOO_LATE).unwrap(), [(0, 100)]);
}
