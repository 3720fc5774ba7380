//! Connected streams, joins and broadcast state.

use std::num::NonZeroU64;
use std::ops::Bound;

use riffle_protocol::ids::RunId;

use super::harness::{Cluster, FUTURE, Live, Shared, TRANSPORTS, Transport, assert_mentions, sorted};
use super::windows::{BOUND, Event, WithTimestamp, ms, replay};
use crate::connectors::SequenceSource;
use crate::metrics::counter_totals;
use crate::{
    BroadcastContext, BroadcastProcessFunction, BroadcastState, CoProcessFunction, Context, DataStream,
    KeyedBroadcastContext, KeyedBroadcastProcessFunction, KeyedCoProcessFunction, KeyedContext,
    KeyedProcessFunction, ListState, MapState, OperatorState, ProcessFunction, Result, StreamEnv, Timer,
    WatermarkStrategy, Windows,
};

const NOTHING: [&str; 0] = [];

/// Counts the records of each input, and emits the counts at the end.
struct CountBoth(OperatorState<bool>);

impl CoProcessFunction for CountBoth {
    type In1 = u64;
    type In2 = String;
    type Out = String;

    fn process1(&mut self, _: u64, _: &mut Context<String>) -> Result<()> {
        self.0.add(true);
        Ok(())
    }

    fn process2(&mut self, _: String, _: &mut Context<String>) -> Result<()> {
        self.0.add(false);
        Ok(())
    }

    fn finish(&mut self, ctx: &mut Context<String>) -> Result<()> {
        let (numbers, words): (Vec<_>, Vec<_>) = self.0.get().into_iter().partition(|is_number| *is_number);
        ctx.collect(format!("{} numbers, {} words", numbers.len(), words.len()))
    }
}

#[test]
fn each_record_reaches_the_function_of_its_input_over_any_edges() {
    for transport in TRANSPORTS {
        let output = Cluster::new(transport).run(|env, cluster| {
            let numbers = env.set_parallelism(2).add_source(SequenceSource::new(0..2_000));
            let words = numbers.map(|n| format!("w{n}")).set_parallelism(3);
            let twice = numbers.union(&numbers.shuffle());
            twice.connect(&words).map(|n| format!("a{n}"), |word| word).sink_to(cluster.sink());
            numbers.connect(&numbers).flat_map(|n| [n, n], |n| (n < 5).then_some(n)).sink_to(cluster.sink());
            let counts = numbers.connect(&words.union(&words));
            let counts = counts.process(|runtime| runtime.operator_state("seen").map(CountBoth));
            counts.set_parallelism(1).sink_to(cluster.sink());
        });
        let each = |n| [format!("a{n}"), format!("a{n}"), format!("w{n}"), format!("{n}"), format!("{n}")];
        let rest = ["0", "1", "2", "3", "4", "2000 numbers, 4000 words"].map(String::from);
        assert_eq!(output, sorted((0..2_000).flat_map(each).chain(rest)));
    }
}

/// The right input has another type than the left.
type Order = (String, i64, u8);

/// At each timestamp that a key has, emits its left values less its right ones up to then.
pub(super) struct Balance(pub MapState<i64, i64>);

impl Balance {
    fn change(&mut self, time: i64, amount: i64, ctx: &mut KeyedContext<u8, String>) -> Result<()> {
        self.0.modify(ctx, time, |change| *change.get_or_insert(0) += amount);
        ctx.register_event_time_timer(time);
        Ok(())
    }
}

impl KeyedCoProcessFunction for Balance {
    type Key = u8;
    type In1 = Event;
    type In2 = Order;
    type Out = String;

    fn process1(&mut self, (_, time, value): Event, ctx: &mut KeyedContext<u8, String>) -> Result<()> {
        self.change(time, value as i64, ctx)
    }

    fn process2(&mut self, (value, time, _): Order, ctx: &mut KeyedContext<u8, String>) -> Result<()> {
        self.change(time, -value.parse::<i64>()?, ctx)
    }

    fn on_timer(&mut self, timer: Timer, ctx: &mut KeyedContext<u8, String>) -> Result<()> {
        // One entry stands for all that are due, or each timer would read the key's whole past.
        let due = self.0.entries(ctx).into_iter().filter(|&(time, _)| time <= timer.timestamp);
        let balance = due.filter_map(|(time, _)| self.0.remove(ctx, &time)).sum();
        self.0.put(ctx, timer.timestamp, balance);
        ctx.collect(format!("balance {} {balance}", ctx.key()))
    }
}

const INTERVALS: [(i64, i64); 3] = [(-4, 9), (6, 20), (-15, -3)];
const WINDOW: i64 = 12;

fn joins(left: &DataStream<Event>, right: &DataStream<Event>) -> DataStream<String> {
    let left = left.key_by(|event| event.0);
    let right = right.map(|(key, time, value)| (value.to_string(), time, key)).key_by(|order| order.2);
    let mut all = left.connect(&right).process(|runtime| runtime.map_state("changes").map(Balance));
    for (lower, upper) in INTERVALS {
        all = all.union(&left.interval_join(&right, lower..=upper).process(move |left, right, ctx| {
            assert_eq!((*ctx.key(), ctx.left_timestamp(), ctx.right_timestamp()), (left.0, left.1, right.1));
            ctx.collect(format!("from {lower}: {}+{}", left.2, right.0))
        }));
    }
    let windows = left.join(&right, Windows::tumbling(ms(WINDOW)));
    let sizes = windows.co_group(|left, right, ctx| {
        ctx.collect(format!("group {} {} {}", ctx.key(), left.len(), right.len()))
    });
    all.union(&sizes).union(&windows.apply(|left, right| format!("window {}+{}", left.2, right.0)))
}

/// What [`joins`] gives if nothing is late, by nested loops.
fn model(left: &[Event], right: &[Event]) -> Vec<String> {
    let window_end = |time: i64| time.div_euclid(WINDOW) * WINDOW + WINDOW - 1;
    let mut once = std::collections::BTreeSet::new();
    for &(key, time, _) in left.iter().chain(right) {
        let of_key = |side: &[Event]| side.iter().copied().filter(|it| it.0 == key).collect::<Vec<_>>();
        let sum = |side| of_key(side).iter().filter(|it| it.1 <= time).map(|it| it.2 as i64).sum::<i64>();
        let count = |side| of_key(side).iter().filter(|it| window_end(it.1) == window_end(time)).count();
        once.insert(format!("balance {key} {} at {time}", sum(left) - sum(right)));
        once.insert(format!("group {key} {} {} at {}", count(left), count(right), window_end(time)));
    }
    let mut lines = Vec::from_iter(once);
    for (left, right) in left.iter().flat_map(|a| right.iter().filter(|b| a.0 == b.0).map(move |b| (a, b))) {
        for (lower, _) in INTERVALS.iter().filter(|it| (it.0..=it.1).contains(&(right.1 - left.1))) {
            lines.push(format!("from {lower}: {}+{} at {}", left.2, right.2, left.1.max(right.1)));
        }
        if window_end(left.1) == window_end(right.1) {
            lines.push(format!("window {}+{} at {}", left.2, right.2, window_end(left.1)));
        }
    }
    sorted(lines)
}

#[test]
fn joins_give_what_nested_loops_give_through_a_failover_and_two_rescales() {
    for (seed, transport) in (1..).zip(TRANSPORTS) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut event = |n: i64| (random.u8(..7), n - 100 - random.i64(0..BOUND), random.u64(..1_000_000));
        let [left, right]: [Vec<Event>; 2] = [(); 2].map(|()| (0..800).map(&mut event).collect());
        let job = |parallelism, rate| {
            let (left, right) = (&left, &right);
            move |env: &StreamEnv, cluster: &Cluster| {
                let side =
                    |events, rate| replay(env.set_parallelism(parallelism), events, NonZeroU64::new(rate));
                let all = joins(&side(left, rate), &side(right, rate * 3 / 2));
                all.process(|_| Ok(WithTimestamp)).sink_to(cluster.sink());
            }
        };
        let mut cluster = Cluster::new(transport);
        let tasks = cluster.start(job(2, 150));
        tasks.await_progress_or_end(100);
        cluster.checkpoint(&tasks, false);
        tasks.await_progress_or_end(30);
        tasks.cancel();
        let tasks = cluster.deploy();
        tasks.await_progress_or_end(100);
        cluster.stop(&tasks);
        let tasks = cluster.start(job(3, 150));
        tasks.await_progress_or_end(100);
        cluster.stop(&tasks);
        assert_eq!(cluster.run(job(1, 0)), model(&left, &right), "seed {seed}");
    }
}

/// A record with the value 0 is a watermark.
pub(super) fn marked(input: &Shared<Event>, env: &StreamEnv) -> DataStream<Event> {
    let markers = WatermarkStrategy::for_markers(|event: &Event| (event.2 == 0).then_some(event.1));
    let events =
        input.source(env).assign_timestamps_and_watermarks(markers.with_timestamp_assigner(|it| it.1));
    events.set_parallelism(1).filter(|event| event.2 != 0).set_parallelism(1)
}

#[test]
fn an_interval_join_follows_its_slower_input_and_counts_what_is_late() {
    let (left, right) = (Shared::default(), Shared::default());
    let job_at = |parallelism| {
        let (left, right) = (&left, &right);
        move |env: &StreamEnv| {
            let side = |input| marked(input, env.set_parallelism(parallelism)).key_by(|it| it.0);
            let join = side(left).interval_join(&side(right), 0..10);
            join.apply(|left, right| format!("{}+{}", left.2, right.2)).name("join")
        }
    };
    let mut job = Live::start(Transport::Moved, job_at(2));
    job.cluster.attempt.run = RunId(fastrand::u64(..));
    left.send([(1, 10, 1), (1, 15, 2), (0, 100, 0)]);
    assert_eq!(job.settle(), NOTHING);
    right.send([(1, 19, 3), (1, 20, 4), (0, 19, 0)]);
    assert_eq!(job.upgrade(job_at(3)), ["1+3", "2+3", "2+4"]);
    // The first is late even after the restore. The second is not, but the record at 10 has been forgotten.
    right.send([(1, 18, 5), (1, 19, 6)]);
    assert_eq!(job.settle(), ["2+6"]);
    let dropped = (("join".into(), "numLateRecordsDropped".into()), 1);
    assert_eq!(counter_totals(job.cluster.attempt.run), [dropped].into());
}

#[test]
fn a_window_join_fires_again_for_a_late_record_or_follows_the_clock() {
    let (left, right) = (Shared::default(), Shared::default());
    let mut job = Live::start(Transport::Moved, |env| {
        let (left, right) = (marked(&left, env).key_by(|it| it.0), marked(&right, env).key_by(|it| it.0));
        let pairs = |name: &'static str, windows| {
            let join = left.join(&right, windows).allowed_lateness(ms(5));
            join.apply(move |left, right| format!("{name} {}+{}", left.2, right.2))
        };
        let windows = Windows::tumbling(ms(10));
        pairs("event", windows).union(&pairs("clock", windows.in_processing_time()))
    });
    job.set_time(FUTURE);
    left.send([(1, 0, 1), (0, 9, 0)]);
    right.send([(1, 9, 2), (0, 9, 0)]);
    assert_eq!(job.settle(), ["event 1+2"]);
    right.send([(1, 5, 3)]);
    assert_eq!(job.settle(), ["event 1+2", "event 1+3"]);
    assert_eq!(job.set_time(FUTURE + 10), ["clock 1+2", "clock 1+3"]);
}

#[test]
fn an_input_without_watermarks_holds_no_timer_back_once_it_is_idle() {
    let (events, orders) = (Shared::default(), Shared::<Order>::default());
    let mut job = Live::start(Transport::Moved, |env| {
        let may_idle = WatermarkStrategy::no_watermarks().with_idleness(ms(20));
        let orders = orders.source(env).assign_timestamps_and_watermarks(may_idle).key_by(|it| it.2);
        let events = marked(&events, env).key_by(|it| it.0);
        events.connect(&orders).process(|runtime| runtime.map_state("changes").map(Balance))
    });
    events.send([(1, 10, 5), (0, 10, 0)]);
    job.expect(&["balance 1 5"]);
    orders.send([("2".into(), 20, 1)]);
    job.settle();
    events.send([(0, 20, 0)]);
    job.expect(&["balance 1 3"]);
}

#[test]
fn mistakes_with_joins_are_named() {
    let mut cluster = Cluster::new(Transport::Moved);
    let numbers = |env: &StreamEnv| env.add_source(SequenceSource::new(0..1)).key_by(|n| *n);
    let (five, open) = (Bound::Included(5), Bound::Unbounded);
    for range in [(five, Bound::Excluded(5)), (five, open), (open, five), (Bound::Excluded(i64::MAX), five)] {
        let refused = cluster.try_submit(|env, _| drop(numbers(env).interval_join(&numbers(env), range)));
        assert_mentions(&refused.unwrap_err().to_string(), &["interval join", "both ends"]);
    }
    let empty = cluster.try_submit(|env, _| drop(numbers(env).join(&numbers(env), Windows::session(ms(0)))));
    assert_mentions(&empty.unwrap_err().to_string(), &["at least 1 ms"]);

    let untimed = cluster.start(|env, _| {
        numbers(env).interval_join(&numbers(env), 0..=1).apply(|a, b| a + b);
    });
    assert_mentions(&untimed.await_failure().message, &["Interval Join", "assign_timestamps_and_watermarks"]);
}

/// A number, and its new name or none.
pub(super) type Rule = (u8, Option<String>);

/// Shows each number with all the rules.
struct ShowRules(BroadcastState<u8, String>);

impl ProcessFunction for ShowRules {
    type In = u8;
    type Out = String;

    fn process(&mut self, number: u8, ctx: &mut Context<String>) -> Result<()> {
        ctx.collect(self.0.read(|rules| format!("{number} {rules:?}")))
    }
}

impl BroadcastProcessFunction for ShowRules {
    type Broadcast = Rule;

    fn process_broadcast(&mut self, (number, name): Rule, ctx: &mut BroadcastContext<String>) -> Result<()> {
        match name {
            Some(name) => self.0.put(ctx, number, name),
            None => drop(self.0.remove(ctx, &number)),
        }
        Ok(())
    }
}

#[test]
fn every_subtask_has_the_broadcast_state_after_a_failover_and_at_any_parallelism() {
    let (numbers, rules) = (Shared::default(), Shared::default());
    let job_at = |parallelism| {
        let (numbers, rules) = (&numbers, &rules);
        move |env: &StreamEnv| {
            let numbers = numbers.source(env.set_parallelism(parallelism)).broadcast();
            numbers
                .process_with_broadcast(&rules.source(env), |it| it.broadcast_state("rules").map(ShowRules))
        }
    };
    let mut job = Live::start(Transport::Loopback, job_at(2));
    rules.send([(1, Some("one".into())), (2, Some("two".into())), (1, None)]);
    job.settle();
    job.fail_over();
    numbers.send([7]);
    assert_eq!(job.settle(), [r#"7 {2: "two"}"#; 2]);
    for parallelism in [5, 3, 3, 1] {
        let name = format!("at {parallelism}");
        rules.send([(3, Some(name.clone()))]);
        job.upgrade(job_at(parallelism));
        numbers.send([7]);
        assert_eq!(job.settle(), vec![format!(r#"7 {{2: "two", 3: "{name}"}}"#); parallelism as usize]);
    }
}

/// Holds each number back until it has a name, or until the clock reaches a timer that a rule without a name sets.
struct AwaitName {
    names: BroadcastState<u8, String>,
    waiting: ListState<u8>,
}

impl AwaitName {
    fn release(&mut self, name: &str, ctx: &mut KeyedContext<u8, String>) -> Result<()> {
        self.waiting.take(ctx).into_iter().try_for_each(|number| ctx.collect(format!("{number} {name}")))
    }
}

impl KeyedProcessFunction for AwaitName {
    type Key = u8;
    type In = u8;
    type Out = String;

    fn process(&mut self, number: u8, ctx: &mut KeyedContext<u8, String>) -> Result<()> {
        self.waiting.add(ctx, number);
        self.names.get(&(number % 3)).map_or(Ok(()), |name| self.release(&name, ctx))
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut KeyedContext<u8, String>) -> Result<()> {
        self.release("nameless", ctx)
    }
}

impl KeyedBroadcastProcessFunction for AwaitName {
    type Broadcast = Rule;

    fn process_broadcast(&mut self, rule: Rule, ctx: &mut KeyedBroadcastContext<u8, String>) -> Result<()> {
        if let Some(name) = &rule.1 {
            self.names.put(ctx, rule.0, name.clone());
        }
        ctx.for_each_key(|ctx| {
            match &rule.1 {
                _ if ctx.key() % 3 != rule.0 => {}
                Some(name) => self.release(name, ctx)?,
                None => ctx.register_processing_time_timer(FUTURE),
            }
            Ok(())
        })
    }
}

pub(super) fn await_names(numbers: &DataStream<u8>, rules: &DataStream<Rule>) -> DataStream<String> {
    numbers.key_by(|number| *number).process_with_broadcast(rules, |runtime| {
        Ok(AwaitName { names: runtime.broadcast_state("names")?, waiting: runtime.list_state("waiting")? })
    })
}

#[test]
fn a_broadcast_record_reaches_the_state_and_timers_of_all_keys_across_a_rescale() {
    let (numbers, rules) = (Shared::default(), Shared::default());
    let job_at = |parallelism| {
        let (numbers, rules) = (&numbers, &rules);
        move |env: &StreamEnv| {
            await_names(&numbers.source(env.set_parallelism(parallelism)), &rules.source(env))
        }
    };
    let named = |first, name| sorted((first..30).step_by(3).map(|number| format!("{number} {name}")));
    let mut job = Live::start(Transport::Moved, job_at(3));
    numbers.send(0..30);
    assert_eq!(job.settle(), NOTHING);
    rules.send([(0, Some("zero".into())), (2, None)]);
    assert_eq!(job.upgrade(job_at(2)), named(0, "zero"));
    rules.send([(1, Some("one".into()))]);
    assert_eq!(job.upgrade(job_at(4)), named(1, "one"));
    assert_eq!(job.set_time(FUTURE), named(2, "nameless"));
    numbers.send((0..30).step_by(3));
    assert_eq!(job.settle(), named(0, "zero"));
}
