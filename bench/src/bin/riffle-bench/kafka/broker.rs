//! Apache Kafka on loopback, and the clients that feed the jobs and read what they write.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use riffle_bench::orders::{Order, SERVERS, Total};
use tempfile::TempDir;

pub const PARTITIONS: u64 = 4;
const PATIENCE: Duration = Duration::from_mins(2);

/// It ends when it is dropped, since its input is closed then.
pub struct Broker {
    process: Child,
    _folder: TempDir,
}

fn config() -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", SERVERS);
    config
}

impl Broker {
    pub fn start(script: &Path) -> Result<Self> {
        let (folder, mut serve) = (tempfile::tempdir()?, Command::new(script));
        serve.arg("serve").arg(folder.path()).arg("127.0.0.1").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = serve.spawn()?;
        let mut lines = BufReader::new(process.stdout.take().context("Kafka has no output")?).lines();
        ensure!(lines.any(|line| line.is_ok_and(|it| it == "ready")), "Kafka did not start");
        Ok(Self { process, _folder: folder })
    }

    pub fn create_topics(&self, names: impl IntoIterator<Item = String>, partitions: u64) -> Result<()> {
        let (names, admin): (Vec<_>, AdminClient<DefaultClientContext>) =
            (names.into_iter().collect(), config().create()?);
        let topics = Vec::from_iter(names.iter().map(|name| {
            NewTopic::new(name, partitions as i32, TopicReplication::Fixed(1)).set("retention.ms", "-1")
        }));
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
        let created = futures::executor::block_on(admin.create_topics(&topics, &options))?;
        ensure!(created.iter().all(Result::is_ok), "cannot create a topic: {created:?}");
        Ok(())
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        _ = self.process.wait();
    }
}

/// Deals orders out to a topic's partitions in turn.
pub struct OrderWriter {
    producer: BaseProducer,
    topic: String,
    sent: u64,
}

impl OrderWriter {
    pub fn new(topic: &str) -> Result<Self> {
        let producer = config().set("enable.idempotence", "true").set("linger.ms", "5").create()?;
        Ok(Self { producer, topic: topic.to_owned(), sent: 0 })
    }

    pub fn send(&mut self, order: &Order) -> Result<()> {
        let (json, partition) = (serde_json::to_vec(order)?, (self.sent % PARTITIONS) as i32);
        self.sent += 1;
        loop {
            self.producer.poll(Duration::ZERO);
            match self.producer.send(BaseRecord::<(), _>::to(&self.topic).partition(partition).payload(&json))
            {
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), _)) => {
                    self.producer.poll(Duration::from_millis(10));
                }
                sent => return Ok(sent.map_err(|(cause, _)| cause)?),
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.producer.flush(PATIENCE)?)
    }
}

/// Reads what is committed to a topic of one partition.
pub struct TotalReader(BaseConsumer);

pub enum Read {
    Total(Total),
    /// There is no more, for now.
    End,
}

impl TotalReader {
    pub fn new(topic: &str) -> Result<Self> {
        let consumer: BaseConsumer = config()
            .set("group.id", "bench")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10")
            .set("fetch.queue.backoff.ms", "1")
            .create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_offset(topic, 0, Offset::Beginning)?;
        consumer.assign(&partitions)?;
        Ok(Self(consumer))
    }

    pub fn read(&self) -> Result<Read> {
        match self.0.poll(PATIENCE).context("the job commits nothing")? {
            Ok(message) => Ok(Read::Total(serde_json::from_slice(message.payload().unwrap_or_default())?)),
            Err(KafkaError::PartitionEOF(_)) => Ok(Read::End),
            Err(cause) => Err(cause.into()),
        }
    }
}
