//! Windows, against a plain model and in chosen cases.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use riffle_protocol::ids::RunId;

use super::harness::{Cluster, FUTURE, Live, Shared, TRANSPORTS, Transport, assert_mentions, sorted};
use crate::connectors::SequenceSource;
use crate::metrics::counter_totals;
use crate::{
    AggregateFunction, Context, DataStream, OutputTag, ProcessFunction, Result, StreamEnv, TimeWindow,
    WatermarkStrategy, WindowContext, WindowedStream, Windows,
};

/// A key, a timestamp and a value.
pub(super) type Event = (u8, i64, u64);

const NOTHING: [&str; 0] = [];
const LATE: OutputTag<Event> = OutputTag::new("late");
pub(super) const BOUND: i64 = 8;

pub(super) fn ms(count: i64) -> Duration {
    Duration::from_millis(count.unsigned_abs())
}

fn with_time(events: &DataStream<Event>) -> DataStream<Event> {
    let strategy = WatermarkStrategy::for_bounded_out_of_orderness(ms(BOUND));
    let strategy = strategy.with_timestamp_assigner(|event: &Event| event.1).emit_after_every_record();
    events.assign_timestamps_and_watermarks(strategy).set_parallelism(1)
}

pub(super) fn replay(env: &StreamEnv, events: &[Event], rate: Option<NonZeroU64>) -> DataStream<Event> {
    let events: Arc<[Event]> = events.into();
    let indices = env.add_source(SequenceSource::new(0..events.len() as u64).rate(rate)).set_parallelism(1);
    with_time(&indices.map(move |index| events[index as usize]).set_parallelism(1))
}

#[derive(Clone)]
struct Sum;

impl AggregateFunction for Sum {
    type In = Event;
    type Accumulator = u64;
    type Out = u64;

    fn create_accumulator(&self) -> u64 {
        0
    }

    fn add(&self, sum: &mut u64, event: &Event) {
        *sum += event.2;
    }

    fn merge(&self, sum: &mut u64, other: u64) {
        *sum += other;
    }

    fn get_result(&self, sum: u64) -> u64 {
        sum
    }
}

pub(super) struct WithTimestamp;

impl ProcessFunction for WithTimestamp {
    type In = String;
    type Out = String;

    fn process(&mut self, line: String, ctx: &mut Context<String>) -> Result<()> {
        ctx.collect(format!("{line} at {}", ctx.timestamp().ok_or("no timestamp")?))
    }
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Sliding { size: i64, slide: i64, offset: i64 },
    Session { gap: i64 },
}

/// Each with its allowed lateness.
const CASES: [(Shape, i64); 10] = [
    (Shape::Sliding { size: 10, slide: 10, offset: 0 }, 0),
    (Shape::Sliding { size: 7, slide: 7, offset: -3 }, 14),
    (Shape::Sliding { size: 20, slide: 6, offset: 2 }, 0),
    (Shape::Sliding { size: 12, slide: 4, offset: 0 }, 9),
    (Shape::Sliding { size: 3, slide: 8, offset: 1 }, 2),
    (Shape::Session { gap: 6 }, 0),
    (Shape::Session { gap: 4 }, 15),
    (Shape::Sliding { size: 20, slide: 6, offset: -1 }, 0),
    (Shape::Sliding { size: 12, slide: 4, offset: 0 }, 9),
    (Shape::Sliding { size: 9, slide: 2, offset: 1 }, 3),
];
/// The cases from here on share their slices.
const SLICED: usize = 7;

fn show(case: usize, key: u8, TimeWindow { start, end }: TimeWindow, sum: u64, watermark: i64) -> String {
    format!("case {case} key {key} [{start},{end}) sum {sum} watermark {watermark}")
}

/// What Flink's rules give, worked out with one map and a scan at each watermark.
fn model(case: usize, events: &[Event]) -> Vec<String> {
    let (shape, lateness) = CASES[case];
    let (mut open, mut watermark, mut lines) = (BTreeMap::<(u8, i64, i64), u64>::new(), i64::MIN, Vec::new());
    let line = |(key, start, end), sum, watermark| {
        format!("{} at {}", show(case, key, TimeWindow { start, end }, sum, watermark), end - 1)
    };
    for event in events.iter().map(Some).chain([None]) {
        if let Some(&(key, time, value)) = event {
            let windows: Vec<_> = match shape {
                Shape::Sliding { size, slide, offset } => (time - size + 1..=time)
                    .filter(|start| (start - offset) % slide == 0)
                    .map(|start| (start, start + size, value))
                    .collect(),
                Shape::Session { gap } => {
                    let touched =
                        open.extract_if(.., |it, _| it.0 == key && it.1 <= time + gap && time <= it.2);
                    vec![touched.fold((time, time + gap, value), |(start, end, total), (other, sum)| {
                        (start.min(other.1), end.max(other.2), total + sum)
                    })]
                }
            };
            let accepting: Vec<_> =
                windows.into_iter().filter(|it| it.1 - 1 + lateness > watermark).collect();
            if accepting.is_empty() && time + lateness <= watermark {
                lines.push(format!("case {case} late {value} at {time}"));
            }
            for (start, end, value) in accepting {
                let sum = open.entry((key, start, end)).or_default();
                *sum += value;
                lines.extend((end - 1 <= watermark).then(|| line((key, start, end), *sum, watermark)));
            }
        }
        let next = event.map_or(i64::MAX, |event| watermark.max(event.1 - BOUND - 1));
        let due = open.iter().filter(|(window, _)| watermark < window.2 - 1 && window.2 - 1 <= next);
        lines.extend(due.map(|(&window, &sum)| line(window, sum, next)));
        open.retain(|window, _| window.2 - 1 + lateness > next);
        watermark = next;
    }
    lines
}

/// The cases take turns at the three ways to fold a window.
fn windowed(case: usize, events: &DataStream<Event>) -> DataStream<String> {
    let (shape, lateness) = CASES[case];
    let windows = match shape {
        Shape::Sliding { size, slide, offset } => {
            Windows::sliding(ms(size), ms(slide)).with_offset_millis(offset)
        }
        Shape::Session { gap } => Windows::session(ms(gap)),
    };
    let windows = if case >= SLICED { windows.share_slices() } else { windows };
    let windows =
        events.key_by(|it| it.0).window(windows).allowed_lateness(ms(lateness)).side_output_late_data(&LATE);
    let emit = move |sum, ctx: &mut WindowContext<u8, String>| {
        ctx.collect(show(case, *ctx.key(), ctx.window(), sum, ctx.current_watermark()))
    };
    let sums = match case % 3 {
        0 => windows.aggregate_and_process(Sum, emit),
        1 => {
            windows.reduce_and_process(|total, next| total.2 += next.2, move |total, ctx| emit(total.2, ctx))
        }
        _ => windows.process(move |all, ctx| emit(all.iter().map(|event| event.2).sum(), ctx)),
    };
    sums.union(&sums.side_output(&LATE).map(move |event| format!("case {case} late {}", event.2)))
}

#[test]
fn windows_give_what_the_model_gives_through_a_failover_and_two_rescales() {
    for (seed, transport) in (1..).zip(TRANSPORTS) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut event = |n: i64| {
            let delay =
                if random.u8(..5) == 0 { random.i64(..).rem_euclid(40) } else { random.i64(0..BOUND) };
            (random.u8(..6), n - 400 - delay, random.u64(..1_000_000))
        };
        let events: Vec<_> = (0..1_200).map(&mut event).collect();
        let job = |parallelism, rate| {
            let events = &events;
            move |env: &StreamEnv, cluster: &Cluster| {
                let events = replay(env.set_parallelism(parallelism), events, NonZeroU64::new(rate));
                let all = (0..CASES.len()).map(|case| windowed(case, &events)).reduce(|a, b| a.union(&b));
                all.unwrap().process(|_| Ok(WithTimestamp)).sink_to(cluster.sink());
            }
        };
        let mut cluster = Cluster::new(transport);
        let tasks = cluster.start(job(2, 200));
        tasks.await_progress_or_end(60);
        cluster.checkpoint(&tasks, false);
        tasks.await_progress_or_end(20);
        tasks.cancel();
        let tasks = cluster.deploy();
        tasks.await_progress_or_end(60);
        cluster.stop(&tasks);
        let tasks = cluster.start(job(3, 200));
        tasks.await_progress_or_end(60);
        cluster.stop(&tasks);

        let expected = sorted((0..CASES.len()).flat_map(|case| model(case, &events)));
        assert!(
            (0..CASES.len())
                .all(|case| expected.iter().any(|it| it.starts_with(&format!("case {case} late"))))
        );
        assert_eq!(cluster.run(job(1, 0)), expected, "seed {seed}");
    }
}

fn values<K: crate::Record + Eq>(windows: &WindowedStream<K, Event>) -> DataStream<String> {
    windows.process(|events, ctx| {
        let (window, values) = (ctx.window(), events.iter().map(|event| event.2).collect::<Vec<_>>());
        ctx.collect(format!("[{},{}) {values:?}", window.start % FUTURE, window.end % FUTURE))
    })
}

#[test]
fn a_late_record_bridges_two_sessions_and_a_later_one_is_counted() {
    let mut cluster = Cluster::new(Transport::Moved);
    cluster.attempt.run = RunId(fastrand::u64(..));
    let events = [(0, 0, 1), (0, 20, 2), (1, 38, 3), (0, 10, 4), (1, 200, 5), (0, 5, 6)];
    let output = cluster.run(|env, cluster| {
        let sessions = replay(env, &events, None).key_by(|it| it.0).window(Windows::session(ms(10)));
        values(&sessions.allowed_lateness(ms(50))).name("sessions").sink_to(cluster.sink());
    });
    assert_eq!(
        output,
        sorted(["[0,10) [1]", "[20,30) [2]", "[0,30) [1, 2, 4]", "[38,48) [3]", "[200,210) [5]"])
    );
    let dropped = (("sessions".into(), "numLateRecordsDropped".into()), 1);
    assert_eq!(counter_totals(cluster.attempt.run), [dropped].into());
}

#[test]
fn windows_of_windows_over_all_keys_and_extreme_timestamps() {
    let mut events = vec![(0, i64::MIN + 1, 1_000)];
    events.extend((0..200).map(|n| (n as u8 % 9, n - 100, 1)).chain([(0, i64::MAX, 2_000)]));
    let output = Cluster::new(Transport::Loopback).run(|env, cluster| {
        let keyed = replay(env.set_parallelism(3), &events, None).key_by(|it| it.0);
        let small = keyed.window(Windows::tumbling(ms(10))).reduce(|total, next| total.2 += next.2);
        let large = small.window_all(Windows::tumbling(ms(50))).aggregate(Sum);
        large.sink_to(cluster.sink());
    });
    assert_eq!(output, sorted([1_000, 50, 50, 50, 50, 2_000]));
}

#[test]
fn count_windows_fire_when_full_and_survive_a_rescale() {
    let input = Shared::default();
    let job_at = |parallelism| {
        let input = &input;
        move |env: &StreamEnv| {
            let events = input.source(env.set_parallelism(parallelism));
            let keyed = events.key_by(|event: &Event| event.0);
            let threes = keyed.count_window(3).aggregate(Sum).map(|sum| format!("three {sum}"));
            let recent = keyed.sliding_count_window(3, 2).aggregate(Sum).map(|sum| format!("recent {sum}"));
            let all = events.count_window_all(50).aggregate(Sum).map(|sum| format!("all {sum}"));
            threes.union(&recent).union(&all).process(|_| Ok(WithTimestamp))
        }
    };
    let for_all_keys = |value| input.send((0..10).map(|key| (key, 0, value)));
    let at_the_end = |lines: Vec<&str>| sorted(lines.iter().map(|line| format!("{line} at {}", i64::MAX)));
    let mut job = Live::start(Transport::Moved, job_at(2));
    [1, 2].into_iter().for_each(for_all_keys);
    assert_eq!(job.upgrade(job_at(3)), at_the_end(vec!["recent 3"; 10]));
    [4, 8, 16].into_iter().for_each(for_all_keys);
    assert_eq!(job.settle(), at_the_end([&["three 7"; 10][..], &["recent 14"; 10], &["all 310"]].concat()));
}

#[test]
fn windows_of_processing_time_follow_the_clock_and_survive_a_rescale() {
    let cases = [
        (Windows::tumbling(ms(10)), &["[0,10) [1, 2]"][..], &["[10,20) [3]"][..]),
        (Windows::sliding(ms(20), ms(10)), &["[0,10) [1, 2]"], &["[0,20) [1, 2, 3]", "[10,30) [3]"]),
        (Windows::session(ms(9)), &[], &["[1,19) [1, 2, 3]"]),
    ];
    for (windows, at_ten, at_last) in cases {
        let input = Shared::default();
        let job_at = |parallelism| {
            let input = &input;
            move |env: &StreamEnv| {
                let keyed = input.source(env.set_parallelism(parallelism)).key_by(|event: &Event| event.0);
                // The sliding window that starts before `FUTURE` is shown from there.
                values(&keyed.window(windows.in_processing_time()))
                    .map(|line| line.replace("7999999999990", "0"))
            }
        };
        let mut job = Live::start(Transport::Moved, job_at(1));
        for (time, value) in [(1, 1), (9, 2)] {
            assert_eq!(job.set_time(FUTURE + time), NOTHING);
            input.send([(0, 0, value)]);
            assert_eq!(job.settle(), NOTHING);
        }
        assert_eq!(job.upgrade(job_at(2)), NOTHING);
        assert_eq!(job.set_time(FUTURE + 10), at_ten);
        input.send([(0, 0, 3)]);
        assert_eq!(job.settle(), NOTHING);
        assert_eq!(job.set_time(FUTURE + 30), at_last);
    }
}

#[test]
fn the_end_of_the_input_fires_windows_of_processing_time() {
    let output = Cluster::new(Transport::Moved).run(|env, cluster| {
        let until_the_future = Windows::tumbling(ms(FUTURE)).in_processing_time();
        replay(env, &[(0, 0, 1), (1, 0, 2)], None)
            .window_all(until_the_future)
            .aggregate(Sum)
            .sink_to(cluster.sink());
    });
    assert_eq!(output, ["3"]);
}

#[test]
fn mistakes_with_windows_are_named() {
    let mut cluster = Cluster::new(Transport::Moved);
    let refusals = [
        (Windows::tumbling(Duration::from_micros(999)), "at least 1 ms"),
        (Windows::sliding(ms(86_400_000), ms(1)), "the limit is 100000"),
        (Windows::session(ms(5)).with_offset_millis(1), "offset"),
    ];
    for (windows, reason) in refusals {
        let refused = cluster.try_submit(|env, _| drop(replay(env, &[], None).window_all(windows)));
        assert_mentions(&refused.unwrap_err().to_string(), &[reason]);
    }
    let empty = cluster.try_submit(|env, _| drop(replay(env, &[], None).count_window_all(0)));
    assert_mentions(&empty.unwrap_err().to_string(), &["at least 1"]);

    let untimed = cluster.start(|env, _| {
        env.add_source(SequenceSource::new(0..1)).window_all(Windows::tumbling(ms(1))).reduce(|_, _| {});
    });
    assert_mentions(&untimed.await_failure().message, &["assign_timestamps_and_watermarks"]);
}

#[test]
fn sessions_and_windows_of_processing_time_fire_early_too() {
    use crate::testing::{Input, Output, TestEnv, TestJob};
    const AMOUNTS: Input<u64> = Input::new("amounts");
    const SUMS: Output<(u64, bool)> = Output::new("sums");
    let start = |windows: Windows| {
        let job = |env: &TestEnv| {
            let windowed = env.input(AMOUNTS).window_all(windows.fire_early_every(Duration::from_millis(10)));
            env.output(
                SUMS,
                &windowed
                    .reduce_and_process(|sum, it| *sum += it, |sum, ctx| ctx.collect((sum, ctx.is_early()))),
            );
            Ok(())
        };
        TestJob::start(job).unwrap()
    };
    let mut job = start(Windows::session(Duration::from_millis(100)));
    job.send_at(AMOUNTS, [(1, 5), (2, 150), (4, 80)]).unwrap();
    for (watermark, expected) in [(9, &[][..]), (10, &[(7, true)]), (200, &[]), (249, &[(7, false)])] {
        job.advance_watermark(AMOUNTS, watermark).unwrap();
        assert_eq!(job.take(SUMS).unwrap(), expected, "{watermark}");
    }
    let mut job = start(Windows::tumbling(Duration::from_millis(100)).in_processing_time());
    for (now, expected) in [(5, &[][..]), (11, &[(2, true)]), (50, &[(3, true)]), (100, &[(4, false)])] {
        job.send(AMOUNTS, [1]).unwrap();
        job.set_processing_time(now).unwrap();
        assert_eq!(job.take(SUMS).unwrap(), expected, "{now}");
    }
}
