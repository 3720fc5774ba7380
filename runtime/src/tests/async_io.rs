//! Async I/O, against a service whose answers the test lets out one by one.
//!
//! A task that is called away from a batch leaves the rest before a full operator, where it stays until an answer
//! comes. So checkpoints of a full operator overtake here, as those of a job do after their alignment timeout.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::harness::{
    Cluster, FUTURE, Live, Shared, TRANSPORTS, Transport, assert_mentions, sorted, wait_until,
};
use crate::connectors::SequenceSource;
use crate::testing::{Input, Output, TestEnv, TestJob, run};
use crate::{
    AsyncFunction, AsyncIo, Context, DataStream, ProcessFunction, Result, StreamEnv, WatermarkStrategy,
};

const NUMBERS: Input<u64> = Input::new("numbers");
const OUT: Output<u64> = Output::new("out");
const NEVER: Duration = Duration::MAX;

#[derive(Clone, Default)]
struct Service {
    asked: Arc<Mutex<Vec<u64>>>,
    allowed: watch::Sender<BTreeSet<u64>>,
}

impl Service {
    /// Answers each number with itself, once that is allowed.
    fn ask(&self, numbers: &DataStream<u64>, io: AsyncIo) -> DataStream<u64> {
        let this = self.clone();
        let answers = numbers.map_async(io, move |number| {
            this.asked.lock().push(number);
            let mut allowed = this.allowed.subscribe();
            async move { Ok(allowed.wait_for(|it| it.contains(&number)).await.map(|_| number)?) }
        });
        answers.uid("ask")
    }

    fn job(&self, parallelism: u32, io: AsyncIo) -> impl FnOnce(&TestEnv) -> Result<()> {
        move |env| {
            env.set_parallelism(parallelism);
            env.output(OUT, &self.ask(&env.input(NUMBERS), io));
            Ok(())
        }
    }

    fn answer(&self, numbers: impl IntoIterator<Item = u64>) {
        self.allowed.send_modify(|allowed| allowed.extend(numbers));
    }

    #[track_caller]
    fn await_running(&self, count: usize) {
        wait_until("the number of running requests", || self.allowed.receiver_count() == count);
    }
}

fn next(job: &mut TestJob, count: usize) -> Vec<u64> {
    job.await_records(OUT, count).unwrap();
    job.take(OUT).unwrap()
}

#[test]
fn ordered_results_wait_for_earlier_ones_and_keep_their_timestamps() {
    let service = Service::default();
    let mut job = TestJob::start(service.job(1, AsyncIo::ordered(NEVER))).unwrap();
    job.send_at(NUMBERS, [(1, 10), (2, 20), (3, 30)]).unwrap();
    service.await_running(3);
    service.answer([2, 3]);
    service.await_running(1);
    assert_eq!(next(&mut job, 0), [0; 0]);
    service.answer([1]);
    job.await_records(OUT, 3).unwrap();
    assert_eq!(job.take_with_timestamps(OUT).unwrap(), [(1, Some(10)), (2, Some(20)), (3, Some(30))]);
}

#[test]
fn unordered_results_overtake_each_other_but_no_watermark_even_after_a_failover() {
    for fails_over in [false, true] {
        let service = Service::default();
        let mut job = TestJob::start(service.job(1, AsyncIo::unordered(NEVER))).unwrap();
        for (numbers, watermark) in [([1, 2], 10), ([3, 4], 20)] {
            job.send(NUMBERS, numbers).unwrap();
            job.advance_watermark(NUMBERS, watermark).unwrap();
        }
        service.answer([4, 2]);
        assert_eq!((next(&mut job, 1), job.watermark(OUT).unwrap()), (vec![2], None));
        if fails_over {
            job.snapshot().unwrap();
            job.restart().unwrap();
        }
        service.answer([1]);
        assert_eq!((next(&mut job, 2), job.watermark(OUT).unwrap()), (vec![1, 4], Some(10)));
        service.answer([3]);
        assert_eq!((next(&mut job, 1), job.watermark(OUT).unwrap()), (vec![3], Some(20)));
    }
}

#[test]
fn requests_in_flight_are_made_again_at_another_parallelism_without_their_watermarks() {
    for (io, from, to) in [(AsyncIo::ordered(NEVER), 2, 3), (AsyncIo::unordered(NEVER), 3, 1)] {
        let before = Service::default();
        let mut job = TestJob::start(before.job(from, io)).unwrap();
        job.send_at(NUMBERS, (0..30).map(|number| (number, number as i64))).unwrap();
        job.advance_watermark(NUMBERS, 29).unwrap();
        before.answer(0..12);
        assert_eq!(sorted(next(&mut job, 12)), sorted(0..12));
        let snapshot = job.snapshot().unwrap();
        drop(job);
        before.await_running(0);

        let after = Service::default();
        let mut job = TestJob::restore(&snapshot, after.job(to, io)).unwrap();
        after.answer(0..30);
        job.await_records(OUT, 18).unwrap();
        assert_eq!(job.watermark(OUT).unwrap(), None);
        job.finish().unwrap();
        let mut results = job.take_with_timestamps(OUT).unwrap();
        results.sort();
        assert_eq!(results, Vec::from_iter((12..30).map(|number| (number, Some(number as i64)))));
        assert_eq!(sorted(after.asked.lock().iter()), sorted(12..30));
    }
}

#[test]
fn a_full_operator_stops_its_source_yet_checkpoints_and_output_is_exact_through_failovers_and_rescales() {
    const COUNT: u64 = 12_000;
    for (transport, io) in TRANSPORTS.into_iter().zip([AsyncIo::ordered(NEVER), AsyncIo::unordered(NEVER)]) {
        let (service, mut cluster) = (Service::default(), Cluster::new(transport));
        let job = |parallelism| {
            let service = &service;
            move |env: &StreamEnv, cluster: &Cluster| {
                let numbers = env.set_parallelism(parallelism).add_source(SequenceSource::new(0..COUNT));
                service.ask(&numbers, io.capacity(7)).rebalance().sink_to(cluster.sink());
            }
        };
        let tasks = cluster.start(job(2));
        service.await_running(14);
        cluster.overtake(&tasks);
        assert_eq!(service.asked.lock().len(), 14);
        assert!(tasks.read() <= 2_048, "at most a batch for each subtask: {}", tasks.read());
        service.answer(0..500);
        wait_until("the answers", || tasks.written() == 500);
        drop(tasks);

        let tasks = cluster.deploy();
        wait_until("the answers again", || tasks.written() == 500);
        cluster.stop_overtaking(&tasks);
        assert_eq!(cluster.output(), sorted(0..500));
        let tasks = cluster.start(job(3));
        service.await_running(21);
        cluster.stop_overtaking(&tasks);
        service.answer(0..COUNT);
        assert_eq!(cluster.run(job(1)), sorted(0..COUNT));
    }
}

#[test]
fn a_flat_map_before_a_full_operator_blocks_until_a_cancel() {
    let (service, mut cluster, made) = (Service::default(), Cluster::new(Transport::Moved), Arc::default());
    let tasks = cluster.start(|env, _| {
        let made: Arc<AtomicU64> = Arc::clone(&made);
        let endless = env.add_source(SequenceSource::new(0..1)).flat_map(move |_| {
            let made = made.clone();
            std::iter::repeat_with(move || made.fetch_add(1, Ordering::Relaxed))
        });
        service.ask(&endless, AsyncIo::unordered(NEVER));
    });
    tasks.get(0, 0).await_activity("waiting for asynchronous requests");
    // The operator's queue and its backlog are both full.
    assert_eq!(made.load(Ordering::Relaxed), (3 + 8) * 1_024);
    service.await_running(100);
    tasks.cancel();
    service.await_running(0);
}

#[test]
fn version_1_of_the_requests_in_flight_is_still_written_and_read() {
    const STORED: &[u8] = b"\x84\xa3run\x07\xa8revision\x01\xa7records\x92\x92\x05\x32\x92\x06\x3c\
        \xaawatermarks\x92\x92\x01\x31\x92\x02\x3b";
    let (service, input) = (Service::default(), Shared::default());
    let job = |env: &StreamEnv| {
        let strategy = WatermarkStrategy::for_monotonous_timestamps().emit_after_every_record();
        let strategy = strategy.with_timestamp_assigner(|it: &u64| *it as i64 * 10);
        let numbers = input.source(env).assign_timestamps_and_watermarks(strategy);
        service.ask(&numbers, AsyncIo::ordered(NEVER)).start_new_chain().map(|it| it.to_string())
    };
    let mut live = Live::start(Transport::Moved, job);
    input.send([5, 6]);
    live.settle();
    let snapshot = live.cluster.inline_snapshots("ask").escape_ascii().to_string();
    assert_mentions(&snapshot, &[&STORED.escape_ascii().to_string(), "requests/in-flight"]);

    live.upgrade(job);
    service.answer([5, 6]);
    live.expect(&["5", "6"]);
}

/// Lets only late records through.
struct Late;

impl ProcessFunction for Late {
    type In = u64;
    type Out = u64;

    fn process(&mut self, number: u64, ctx: &mut Context<'_, u64>) -> Result<()> {
        if ctx.timestamp() <= Some(ctx.current_watermark()) { ctx.collect(number) } else { Ok(()) }
    }
}

#[test]
fn input_that_a_full_operator_holds_back_does_not_count_as_idle() {
    let (service, mut cluster) = (Service::default(), Cluster::new(Transport::Moved));
    let tasks = cluster.start(|env, cluster| {
        let timed = |numbers| {
            let strategy =
                WatermarkStrategy::for_monotonous_timestamps().with_idleness(Duration::from_secs(1));
            env.from_source(
                SequenceSource::new(numbers),
                strategy.with_timestamp_assigner(|it: &u64| *it as i64),
            )
        };
        // If the first input were taken for idle, the second would set the watermark.
        let both = service.ask(&timed(0..3_000), AsyncIo::ordered(NEVER)).union(&timed(9_000..9_001));
        both.process(|_| Ok(Late)).sink_to(cluster.sink());
    });
    service.await_running(100);
    for seconds in 0..20 {
        tasks.get(0, 0).handle.set_time(FUTURE + seconds * 1_000);
        cluster.overtake(&tasks);
        cluster.overtake(&tasks);
    }
    service.answer(0..3_000);
    assert_eq!(cluster.finish(&tasks), [""; 0]);
    assert_eq!(service.asked.lock().len(), 3_000);
}

/// Gives a number as many times as it says, and never answers for 0.
struct Repeat;

impl AsyncFunction for Repeat {
    type In = usize;
    type Out = usize;

    async fn invoke(&self, number: usize) -> Result<Vec<usize>> {
        if number == 0 { std::future::pending().await } else { Ok(vec![number; number]) }
    }

    fn timeout(&self, _: usize) -> Result<Vec<usize>> {
        Ok(vec![99])
    }
}

#[test]
fn a_function_opens_in_the_runtime_and_may_give_several_results_and_a_fallback() {
    let io = AsyncIo::ordered(Duration::from_millis(10)).capacity(1);
    let open = |_: &mut crate::RuntimeContext<'_>| Ok(tokio::runtime::Handle::try_current().map(|_| Repeat)?);
    assert_eq!(run([2, 0, 1], |numbers| numbers.process_async(io, open)).unwrap(), [2, 2, 99, 1]);
}

#[test]
fn an_error_a_panic_a_timeout_and_a_bad_option_are_named() {
    let io = AsyncIo::ordered(Duration::from_millis(10));
    let request = |number: u64| async move {
        match number {
            0 => Err("no such user".into()),
            1 => panic!("a bug"),
            _ => std::future::pending::<Result<u64>>().await,
        }
    };
    for (number, io, parts) in [
        (0, io, ["`lookup` failed: a request failed", "no such user"]),
        (1, io, ["`lookup` failed: a request failed", "a bug"]),
        (2, io, ["`lookup` failed: a request timed out after 10ms", "raise the timeout"]),
        (0, io.capacity(0), ["capacity", "above 0"]),
        (0, AsyncIo::unordered(Duration::ZERO), ["timeout", "above 0"]),
    ] {
        let error = run([number], |numbers| numbers.map_async(io, request).name("lookup")).unwrap_err();
        assert_mentions(&format!("{error:#}"), &parts);
    }
}
