//! What the source reads, and from where.

use std::num::NonZeroU64;
use std::time::Duration;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

use super::broker::TIMEOUT;
use super::*;
use crate::connectors::kafka::{EndOffsets, StartOffsets};
use crate::metrics::{Exposition, Labels, expose_tasks};
use crate::tests::harness::assert_mentions;

/// In the year 2223.
const FUTURE: i64 = 8_000_000_000_000;

#[test]
fn a_message_has_its_key_headers_timestamp_and_place() {
    let broker = Broker::new();
    let topic = broker.topic("in", 2);
    let headers = [("a", Some("1")), ("é", None), ("a", Some(""))];
    let headers =
        headers.iter().fold(OwnedHeaders::new(), |all, &(key, value)| all.insert(Header { key, value }));
    let to = |partition, time| BaseRecord::<str, str>::to(&topic).partition(partition).timestamp(time);
    broker.produce([
        to(0, 1000).key("k").payload("v").headers(headers),
        to(0, 900).key("gone"),
        to(1, 7).payload(""),
    ]);
    let source = KafkaSource::topics(broker.properties.clone(), [&topic, &topic], |it| {
        let text = |bytes: Option<&[u8]>| bytes.map_or("-".into(), |it| format!("'{}'", it.escape_ascii()));
        let headers: String = it.headers().map(|(name, value)| format!(" {name}={}", text(value))).collect();
        let (key, value, time) = (text(it.key()), text(it.value()), it.timestamp().ok_or("no time")?);
        Ok(format!("{}/{}/{} at {time}: {key} {value}{headers}", it.topic(), it.partition(), it.offset()))
    });
    let output = new_cluster().run(|env, cluster| {
        env.add_source(source.end(EndOffsets::Latest)).sink_to(cluster.sink());
    });
    let expected = ["0/0 at 1000: 'k' 'v' a='1' é=- a=''", "0/1 at 900: 'gone' -", "1/0 at 7: - ''"];
    assert_eq!(output, expected.map(|it| format!("{topic}/{it}")));
}

#[test]
fn failover_and_rescaling_neither_lose_nor_repeat_a_message() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let topics = [broker.topic("a", 3), broker.topic("b", 2)];
    broker.produce_numbers(&topics[0], 3, 0..3000);
    broker.produce_numbers(&topics[1], 2, 3000..6000);
    let source = |rate| -> TextSource {
        let source: TextSource = KafkaSource::topics(broker.properties.clone(), &topics, text);
        source.rate(NonZeroU64::new(rate))
    };
    for parallelism in [2, 7, 3] {
        let tasks = cluster.start(copy(source(500), parallelism));
        await_written(&tasks, 50);
        cluster.checkpoint(&tasks, false);
        tasks.await_progress(20);
        tasks.cancel();
        // A checkpoint before any partition has been read must still hold them all.
        let tasks = cluster.deploy();
        cluster.checkpoint(&tasks, true);
        tasks.cancel();
        let tasks = cluster.deploy();
        await_written(&tasks, 20);
        cluster.stop(&tasks);
    }
    broker.produce_numbers(&topics[0], 3, 6000..6100);
    let tasks = cluster.start(copy(source(0), 1));
    assert_ends_with_output(&mut cluster, &tasks, &numbers(0..6100));
}

#[test]
fn latest_is_looked_up_once_whatever_fails_before_the_first_checkpoint() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let topic = broker.topic("in", 3);
    let latest = || broker.source(&topic).start(StartOffsets::Latest);
    broker.produce_numbers(&topic, 2, 0..10);
    cluster.try_submit(copy(latest(), 2)).unwrap();
    broker.produce_numbers(&topic, 3, 10..20);
    await_written(&cluster.deploy(), 10);
    broker.produce_numbers(&topic, 3, 20..30);
    await_written(&cluster.deploy(), 20);
    let tasks = cluster.start(copy(latest(), 3));
    assert_ends_with_output(&mut cluster, &tasks, &numbers(10..30));
}

#[test]
fn only_a_completed_checkpoint_commits_offsets_and_another_job_can_start_there() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let (topic, group) = (broker.topic("in", 3), broker.name("group"));
    let source = || broker.source(&topic).group_id(&group);
    broker.produce_numbers(&topic, 2, 0..9);
    let tasks = cluster.start(copy(source(), 2));
    await_written(&tasks, 9);
    let first = cluster.checkpoint(&tasks, false);
    broker.produce_numbers(&topic, 3, 9..15);
    await_written(&tasks, 15);
    cluster.checkpoint(&tasks, false);
    assert_eq!(broker.committed(&group, &topic), [None; 3]);
    tasks.complete(first);
    wait_until("the commits", || counted(&cluster, "commitsSucceeded") == 2);
    tasks.cancel();
    assert_eq!(broker.committed(&group, &topic), [Some(5), Some(4), None]);

    let to_the_end = |start, group: &str| {
        new_cluster().run(copy(broker.source(&topic).group_id(group).start(start).end(EndOffsets::Latest), 2))
    };
    let other = broker.name("other");
    broker.commit(&other, &topic, 0, 5);
    assert_eq!(to_the_end(StartOffsets::CommittedOrLatest, &other), sorted([9, 12]));
    assert_eq!(to_the_end(StartOffsets::Committed, &group), numbers(9..15));
    // The last checkpoint of a job that ends is committed too.
    assert_eq!(broker.committed(&group, &topic), [Some(7), Some(6), Some(2)]);
}

#[test]
fn the_end_stands_through_failover_and_rescaling_until_an_upgrade_lifts_it() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let topic = broker.topic("in", 3);
    let bounded = || broker.source(&topic).end(EndOffsets::Latest);
    broker.produce_numbers(&topic, 2, 0..2000);
    let tasks = cluster.start(copy(bounded().rate(NonZeroU64::new(200)), 2));
    broker.produce_numbers(&topic, 3, 2000..2030);
    await_written(&tasks, 10);
    cluster.checkpoint(&tasks, false);
    tasks.cancel();
    let tasks = cluster.deploy();
    cluster.stop(&tasks);
    assert_eq!(cluster.run(copy(bounded(), 4)), numbers(0..2000));
    let tasks = cluster.start(copy(broker.source(&topic), 1));
    assert_ends_with_output(&mut cluster, &tasks, &numbers(0..2030));
}

#[test]
fn a_timestamp_after_all_messages_is_the_latest_offset() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let topic = broker.topic("in", 2);
    broker.produce_numbers(&topic, 2, 0..10);
    let tasks = cluster.start(copy(broker.source(&topic).start(StartOffsets::Timestamp(FUTURE)), 1));
    broker.produce_numbers(&topic, 2, 10..14);
    assert_ends_with_output(&mut cluster, &tasks, &numbers(10..14));
    let until_then = broker.source(&topic).end(EndOffsets::Timestamp(FUTURE));
    assert_eq!(new_cluster().run(copy(until_then, 1)), numbers(0..14));
}

#[test]
fn timestamps_bound_what_is_read() {
    let broker = Broker::new();
    let topic = broker.topic("in", 3);
    broker.produce_times(&topic, [(0, 100), (0, 200), (0, 300), (0, 400), (1, 199), (1, 399), (2, 50)]);
    let between = broker.source(&topic).start(StartOffsets::Timestamp(200)).end(EndOffsets::Timestamp(400));
    assert_eq!(new_cluster().run(copy(between, 2)), ["200", "300", "399"]);
}

#[test]
fn a_coordinator_that_is_not_ready_is_waited_for() {
    let broker = Broker::mocked();
    let (topic, group) = (broker.topic("in", 1), broker.name("group"));
    broker.produce_numbers(&topic, 1, 0..5);
    broker.commit(&group, &topic, 0, 3);
    broker
        .mock()
        .request_errors(RDKafkaApiKey::OffsetFetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_COORDINATOR; 5]);
    let source =
        broker.source(&topic).group_id(&group).start(StartOffsets::Committed).end(EndOffsets::Latest);
    assert_eq!(new_cluster().run(copy(source, 1)), ["3", "4"]);
}

#[test]
fn a_topic_that_comes_to_match_is_read_from_its_beginning() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let source = || {
        let source: TextSource = KafkaSource::pattern(broker.properties.clone(), broker.name(r"in-\d"), text);
        source.start(StartOffsets::Latest).discovery_interval(Duration::from_millis(200))
    };
    let first = broker.topic("in-1", 1);
    broker.produce_numbers(&first, 1, 900..905);
    let tasks = cluster.start(copy(source(), 2));
    tasks.await_running();
    broker.produce_numbers(&broker.topic("in-12", 1), 1, 905..910);
    broker.produce_numbers(&broker.topic("in-2", 3), 3, 0..10);
    await_written(&tasks, 10);
    cluster.stop(&tasks);
    broker.produce_numbers(&broker.topic("in-3", 2), 2, 10..20);
    broker.produce_numbers(&first, 1, 20..25);
    let tasks = cluster.start(copy(source(), 3));
    assert_ends_with_output(&mut cluster, &tasks, &numbers(0..25));
}

#[test]
fn an_added_partition_is_read_from_its_beginning() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let topic = broker.topic("in", 1);
    let source =
        broker.source(&topic).start(StartOffsets::Latest).discovery_interval(Duration::from_millis(200));
    let tasks = cluster.start(copy(source, 2));
    tasks.await_running();
    broker.grow(&topic, 4);
    broker.produce_numbers(&topic, 4, 0..20);
    assert_ends_with_output(&mut cluster, &tasks, &numbers(0..20));
}

#[test]
fn only_committed_transactions_are_read_and_their_ends_are_no_lag() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let (topic, group, id) = (broker.topic("in", 1), broker.name("group"), broker.name("writer"));
    broker.open_transaction(&id, &topic, &["kept"]).commit_transaction(TIMEOUT).unwrap();
    broker.open_transaction(&id, &topic, &["aborted"]).abort_transaction(TIMEOUT).unwrap();
    let open = broker.open_transaction(&id, &topic, &["open"]);
    let bounded = || broker.source(&topic).end(EndOffsets::Latest);
    assert_eq!(new_cluster().run(copy(bounded(), 1)), ["kept"]);

    let tasks = cluster.start(copy(broker.source(&topic).group_id(&group), 1));
    open.commit_transaction(TIMEOUT).unwrap();
    wait_until("the group to have no lag", || {
        tasks.complete(cluster.checkpoint(&tasks, false));
        broker.committed(&group, &topic) == [Some(6)]
    });
    assert_ends_with_output(&mut cluster, &tasks, &sorted(["kept", "open"]));
}

#[test]
fn pending_records_is_what_the_task_has_not_read() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let topic = broker.topic("in", 3);
    let pending = |cluster: &Cluster| -> f64 {
        let (mut out, run) = (Exposition::default(), cluster.attempt.run.to_string());
        expose_tasks(&mut out, &Labels::new(&cluster.settings));
        let text = out.into_text().unwrap();
        let series = text.lines().filter(|line| line.contains("_pendingRecords{") && line.contains(&run));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    broker.produce_numbers(&topic, 2, 0..10);
    let tasks = cluster.start(copy(broker.source(&topic), 2));
    await_written(&tasks, 10);
    cluster.checkpoint(&tasks, true);
    broker.produce_numbers(&topic, 3, 10..40);
    wait_until("the lag to rise", || pending(&cluster) == 30.0);
    cluster.checkpoint(&tasks, false);
    wait_until("the lag to fall", || pending(&cluster) == 0.0);
}

#[test]
fn a_bad_message_fails_the_task_with_its_place_or_is_skipped_and_counted() {
    let (broker, mut cluster) = (Broker::new(), new_cluster());
    let topic = broker.topic("in", 2);
    let to = || BaseRecord::<str, str>::to(&topic).partition(1);
    broker.produce([to().payload("1"), to().payload("{"), to().key("tombstone"), to().payload("2")]);
    let source = || {
        let number = |message: &KafkaMessage<'_>| message.json::<u32>();
        KafkaSource::topics(broker.properties.clone(), [&topic], number).end(EndOffsets::Latest)
    };
    let tasks = cluster.start(|env, cluster| _ = env.add_source(source()).sink_to(cluster.sink()));
    assert_mentions(&tasks.await_failure().message, &["offset 1 of partition 1", &topic, "invalid type"]);
    let skipping = source().skip_bad_records();
    assert_eq!(cluster.run(|env, cluster| _ = env.add_source(skipping).sink_to(cluster.sink())), ["1", "2"]);
    assert_eq!(counted(&cluster, "numRecordsInErrors"), 2);
}

#[test]
fn an_offset_that_is_gone_fails_the_task_unless_the_job_accepts_that() {
    let mut broker = Broker::new();
    let (topic, group) = (broker.topic("in", 1), broker.name("group"));
    broker.produce_numbers(&topic, 1, 0..5);
    broker.commit(&group, &topic, 0, 1000);
    let source = |broker: &Broker| broker.source(&topic).group_id(&group).start(StartOffsets::Committed);
    let failure = new_cluster().start(copy(source(&broker), 1)).await_failure();
    assert_mentions(&failure.message, &[&topic, "no offset 1000", "auto.offset.reset"]);

    broker.properties = broker.properties.clone().set("auto.offset.reset", "earliest");
    let mut cluster = new_cluster();
    let tasks = cluster.start(copy(source(&broker), 1));
    assert_ends_with_output(&mut cluster, &tasks, &numbers(0..5));
}

#[test]
fn a_source_that_cannot_work_is_refused_before_the_job_starts() {
    let broker = Broker::new();
    let (topic, properties) = (broker.topic("in", 1), || broker.properties.clone());
    let mistakes: [(TextSource, &str); 5] = [
        (broker.source("missing"), "topic `missing`"),
        (broker.source("a,b"), "cannot be a Kafka topic"),
        (KafkaSource::topics(properties(), [""; 0], text), "at least one topic"),
        (KafkaSource::pattern(properties(), "in-(", text), "`in-(` is no regular expression"),
        (broker.source(&topic).start(StartOffsets::Committed), "`group_id`"),
    ];
    for (source, expected) in mistakes {
        assert_mentions(
            &format!("{:#}", new_cluster().try_submit(copy(source, 1)).unwrap_err()),
            &[expected],
        );
    }
}

#[test]
fn neither_an_outage_nor_a_refused_commit_fails_the_task() {
    let (broker, mut cluster) = (Broker::mocked(), new_cluster());
    let (topic, group) = (broker.topic("in", 2), broker.name("group"));
    broker.produce_numbers(&topic, 2, 0..10);
    let tasks = cluster.start(copy(broker.source(&topic).group_id(&group), 1));
    await_written(&tasks, 10);
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED;
    broker.mock().request_errors(RDKafkaApiKey::OffsetCommit, &[refusal]);
    tasks.complete(cluster.checkpoint(&tasks, false));
    wait_until("the commit to fail", || counted(&cluster, "commitsFailed") == 1);

    broker.mock().broker_down(1).unwrap();
    for _ in 0..3 {
        tasks.complete(cluster.checkpoint(&tasks, false));
    }
    broker.mock().broker_up(1).unwrap();
    broker.produce_numbers(&topic, 2, 10..20);
    assert_ends_with_output(&mut cluster, &tasks, &numbers(0..20));
    wait_until("the last commit", || broker.committed(&group, &topic) == [Some(10); 2]);
}

#[test]
fn a_failure_names_the_partition_and_the_offsets_that_hold_its_record() {
    let broker = Broker::new();
    let topic = broker.topic("in", 2);
    broker.produce(["good", "bad"].map(|it| BaseRecord::to(&topic).partition(1).payload(it)));
    let source = KafkaSource::topics(broker.properties.clone(), [&topic], |it| Ok(it.offset()));
    let mut cluster = new_cluster();
    let tasks = cluster.start(|env, _| drop(env.add_source(source).map(|it| assert_ne!(it, 1))));
    assert_mentions(&tasks.await_failure().trace[1], &["partition 1", &topic, "before offset 2"]);
}
