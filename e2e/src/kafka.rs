//! Real Apache Kafka brokers, and Kafka's own consumer. `e2e/kafka/run.sh` runs both.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tempfile::TempDir;

use crate::shell::{PATIENCE, eventually, repository, try_run};

const SCRIPT: &str = "e2e/kafka/run.sh";
/// For a question that is asked again if it gets no answer.
const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

/// A cluster whose nodes are all broker and controller. They end when it is dropped, or when this program ends.
pub struct Kafka {
    host: String,
    nodes: Vec<Node>,
}

struct Node {
    process: Child,
    folder: TempDir,
}

impl Kafka {
    /// Starts the nodes on fixed ports of `host`.
    pub fn start(host: &str, nodes: usize) -> Result<Self> {
        let mut kafka = Self { host: host.to_owned(), nodes: Vec::new() };
        for node in 0..nodes {
            let folder = tempfile::tempdir()?;
            kafka.nodes.push(Node { process: spawn(&folder, host, node, nodes)?, folder });
        }
        kafka.nodes.iter_mut().try_for_each(Node::await_start)?;
        Ok(kafka)
    }

    /// The bootstrap servers.
    pub fn servers(&self) -> String {
        Vec::from_iter((0..self.nodes.len()).map(|node| format!("{}:{}", self.host, 9092 + 10 * node)))
            .join(",")
    }

    /// Kills a node, which has no time to hand anything over.
    pub fn kill(&mut self, node: usize) -> Result<()> {
        self.nodes[node].kill()
    }

    /// Starts a node that was killed, with the data that it had.
    pub fn revive(&mut self, node: usize) -> Result<()> {
        self.nodes[node].process = spawn(&self.nodes[node].folder, &self.host, node, self.nodes.len())?;
        self.nodes[node].await_start()
    }

    /// Creates a topic with a replica on each node.
    pub fn create_topic(&self, topic: &str, partitions: i32) -> Result<()> {
        // Tests write old timestamps, which retention would go by.
        let new = NewTopic::new(topic, partitions, TopicReplication::Fixed(self.nodes.len().try_into()?));
        let (new, admin): (_, AdminClient<DefaultClientContext>) =
            (new.set("retention.ms", "-1"), self.config().create()?);
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let created = runtime.block_on(admin.create_topics([&new], &AdminOptions::new()))?;
        ensure!(created.iter().all(Result::is_ok), "cannot create a topic: {created:?}");
        let client: BaseConsumer = self.config().create()?;
        let has_leader = |partition| client.fetch_watermarks(topic, partition, SHORT_TIMEOUT).is_ok();
        eventually("the topic has leaders", || (0..partitions).all(has_leader));
        Ok(())
    }

    /// Deletes the groups whose names have this prefix, with their offsets.
    pub fn delete_groups(&self, prefix: &str) -> Result<()> {
        let admin: AdminClient<DefaultClientContext> = self.config().create()?;
        let list = admin.inner().fetch_group_list(None, PATIENCE)?;
        let names: Vec<_> =
            list.groups().iter().map(|it| it.name()).filter(|it| it.starts_with(prefix)).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let deleted = runtime.block_on(admin.delete_groups(&names, &AdminOptions::new()))?;
        ensure!(deleted.iter().all(Result::is_ok), "cannot delete a group: {deleted:?}");
        Ok(())
    }

    /// The node that leads partition 0, once all nodes are in step with it.
    pub fn leader_of(&self, topic: &str) -> Result<usize> {
        let (client, mut leader): (BaseConsumer, _) = (self.config().create()?, None);
        eventually("all replicas are in step", || {
            leader = client.fetch_metadata(Some(topic), SHORT_TIMEOUT).ok().and_then(|metadata| {
                let partitions = metadata.topics().first()?.partitions();
                let are_in_step = partitions.iter().all(|it| it.isr().len() == self.nodes.len());
                partitions.iter().find(|it| are_in_step && it.id() == 0).map(|it| it.leader())
            });
            leader.is_some()
        });
        Ok(leader.context("there is no leader")?.try_into()?)
    }

    /// The node that coordinates all transactions, since their log has one partition.
    pub fn transaction_coordinator(&self) -> Result<usize> {
        self.leader_of("__transaction_state")
    }

    /// Writes each `(partition, key, value)`.
    pub fn produce(
        &self,
        topic: &str,
        messages: impl IntoIterator<Item = (i32, String, String)>,
    ) -> Result<()> {
        self.produce_bytes(
            topic,
            messages.into_iter().map(|(at, key, value)| (at, key.into(), Some(value.into()))),
        )
    }

    /// As [`Self::produce`]. A message without a value is a tombstone.
    pub fn produce_bytes(
        &self,
        topic: &str,
        messages: impl IntoIterator<Item = (i32, Vec<u8>, Option<Vec<u8>>)>,
    ) -> Result<()> {
        let producer: BaseProducer = self.config().set("enable.idempotence", "true").create()?;
        for (partition, key, value) in messages {
            let record = BaseRecord {
                payload: value.as_ref(),
                ..BaseRecord::to(topic).partition(partition).key(&key)
            };
            producer.send(record).map_err(|(cause, _)| anyhow!(cause))?;
        }
        Ok(producer.flush(PATIENCE)?)
    }

    /// Writes the input of `tally`: each number with its last two digits as the key, and padded to `width`.
    pub fn produce_numbers(
        &self,
        topic: &str,
        partitions: i32,
        numbers: std::ops::Range<u64>,
        width: usize,
    ) -> Result<()> {
        let message = |number: u64| {
            let key = (number % 100) as i32;
            (key % partitions, key.to_string(), format!("{number:width$}"))
        };
        self.produce(topic, numbers.map(message))
    }

    /// The offset up to which all transactions in partition 0 have ended, if its leader answers.
    pub fn stable_offset(&self, topic: &str) -> Option<i64> {
        let client: BaseConsumer = self.config().create().ok()?;
        Some(client.fetch_watermarks(topic, 0, SHORT_TIMEOUT).ok()?.1)
    }

    /// The values that Kafka's Java consumer reads with `read_committed`, without padding. It fails if a transaction
    /// stays open.
    pub fn read_committed(&self, topic: &str) -> Result<Vec<String>> {
        let values = try_run(&[&repository(SCRIPT), "read", &self.servers(), topic], "")?;
        Ok(values.lines().map(|line| line.trim_start().to_owned()).collect())
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::from_iter([("bootstrap.servers".to_owned(), self.servers())])
    }
}

fn spawn(folder: &TempDir, host: &str, node: usize, nodes: usize) -> Result<Child> {
    let mut command = Command::new(repository(SCRIPT));
    command.arg("serve").arg(folder.path()).args([host, &node.to_string(), &nodes.to_string()]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start Kafka")
}

impl Node {
    fn await_start(&mut self) -> Result<()> {
        let mut output = BufReader::new(self.process.stdout.as_mut().context("no standard output")?);
        let log = || std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        ensure!(output.read_line(&mut String::new())? > 0, "Kafka did not start: {}", log());
        Ok(())
    }

    fn kill(&mut self) -> Result<()> {
        self.process.kill()?;
        Ok(self.process.wait().map(drop)?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        _ = self.kill();
    }
}
