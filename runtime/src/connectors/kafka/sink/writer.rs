//! One subtask of the sink.

use std::marker::PhantomData;
use std::sync::Arc;

use tokio_util::sync::{CancellationToken, DropGuard};
use xxhash_rust::xxh3::xxh3_64;

use super::admission::Admission;
use super::at_least_once::AtLeastOnce;
use super::exactly_once::ExactlyOnce;
use super::incidents::Incidents;
use super::pending::{Identity, PendingCommit};
use super::producer::Producer;
use super::protocol::recover;
use super::topic_rules::TopicRules;
use super::transactions::{Connector, run};
use super::{KafkaRecord, Options};
use crate::connectors::deferred::Deferred;
use crate::connectors::kafka::client::on_thread;
use crate::control::Completion;
use crate::state::ListEncoder;
use crate::task::{Batch, Checkpoint, Collector, NO_TIMESTAMP, Operator, OperatorContext};
use crate::{Record, Result, Timestamp};

const STATE: &str = "pending-commits";
/// librdkafka's default for `batch.size`, which is the most that a request brings to one partition.
const REQUEST_BYTES: usize = 1_000_000;

pub(super) struct Writer<T, F> {
    encode: Arc<F>,
    admission: Admission,
    delivery: Delivery,
    encoder: ListEncoder<Vec<PendingCommit>>,
    _ending: DropGuard,
    records: PhantomData<fn(T)>,
}

enum Delivery {
    AtLeastOnce(AtLeastOnce),
    ExactlyOnce(ExactlyOnce),
}

impl<T, F> Writer<T, F> {
    pub fn open(options: &Options, encode: Arc<F>, context: &mut OperatorContext) -> Result<Self> {
        let restored = context.restored.take_pending_commits::<Vec<PendingCommit>>(STATE)?.concat();
        let (io, incidents, ended) = (context.io.clone(), Incidents::new(context)?, CancellationToken::new());
        let (ending, finding) = (ended.clone().drop_guard(), format!("finding topic `{}`", options.topic));

        let (properties, topic) = (options.properties.clone(), options.topic.clone());
        let rules = io.wait(finding.clone(), on_thread(move || TopicRules::look_up(&properties, &topic)))?;
        let request_bytes =
            rules.most_request_bytes.map_or(REQUEST_BYTES, |most| most.clamp(1, REQUEST_BYTES));
        let properties = options.properties.clone().or_default("batch.size", request_bytes);

        // An at-least-once sink has commits to make too, if it was exactly-once before an upgrade.
        let identity =
            options.transactional_id_prefix.as_ref().map(|it| identity(it, &options.topic, context));
        let (own, connector) = (
            identity.clone(),
            Connector { properties: properties.clone(), incidents: incidents.clone(), ended },
        );
        let recovery = on_thread(move || {
            run(recover(&connector, own.as_ref(), &restored, |it| connector.incidents.report_lost_marker(it)))
        });
        let delivery = match identity.zip(io.wait("recovering Kafka's transactions", recovery)?) {
            Some((identity, committer)) => {
                let deferred =
                    Deferred::new(options.buffer_bytes, &context.settings, "committing to Kafka", io.clone());
                let interval = options.marker_renewal_interval;
                Delivery::ExactlyOnce(ExactlyOnce::start(identity, committer, interval, deferred, &io))
            }
            None => {
                let (properties, topic) = (properties.clone(), options.topic.clone());
                let producer =
                    io.wait(finding, on_thread(move || Producer::new(&properties, &topic, None)))?;
                Delivery::AtLeastOnce(AtLeastOnce::new(producer, incidents.clone(), io.clone()))
            }
        };
        Ok(Self {
            encode,
            admission: Admission::new(properties, &options.topic, rules, incidents, io),
            delivery,
            encoder: ListEncoder::new(STATE, &context.settings)?,
            _ending: ending,
            records: PhantomData,
        })
    }

    fn deliver(&mut self, admitted: Option<KafkaRecord>) -> Result<()> {
        match (admitted, &mut self.delivery) {
            (Some(record), Delivery::AtLeastOnce(delivery)) => delivery.send(record),
            (Some(record), Delivery::ExactlyOnce(delivery)) => delivery.keep(&record),
            (None, _) => Ok(()),
        }
    }

    fn deliver_parked(&mut self) -> Result<()> {
        let admitted = self.admission.unpark()?;
        self.deliver(admitted)
    }
}

fn identity(prefix: &str, topic: &str, context: &OperatorContext) -> Identity {
    let (run, sink) = (context.attempt.run.0, xxh3_64(context.uid.as_bytes()));
    let (revision, subtask) = (context.attempt.layout, context.subtask.index);
    let transactional_id = format!("{prefix}-{run:016x}-{sink:016x}-r{revision}-s{subtask}");
    Identity { transactional_id, topic: topic.to_owned() }
}

impl<T: Record, F: Fn(T) -> Result<KafkaRecord> + 'static> Operator for Writer<T, F> {
    type In = T;
    type Out = ();

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<()>) -> Result<()> {
        out.records_of(batch).try_for_each(|(record, timestamp)| {
            self.deliver_parked()?;
            let mut record = (self.encode)(record)?;
            record.timestamp = record.timestamp.or((timestamp != NO_TIMESTAMP).then_some(timestamp));
            let admitted = self.admission.admit(record)?;
            self.deliver(admitted)
        })
    }

    fn tick(&mut self, _now: Timestamp, _out: &mut Collector<()>) -> Result<()> {
        if self.admission.is_looking_up() { Ok(()) } else { self.deliver_parked() }
    }

    /// No tick follows the end of the input.
    fn finish(&mut self, _out: &mut Collector<()>) -> Result<()> {
        self.deliver_parked()
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.deliver_parked()?;
        let pending = match &mut self.delivery {
            Delivery::AtLeastOnce(delivery) => delivery.flush().map(|()| Vec::new())?,
            Delivery::ExactlyOnce(delivery) => delivery.seal(checkpoint.id),
        };
        // As one item, so that a new parallelism keeps them together and in order.
        self.encoder.snapshot((!pending.is_empty()).then_some(pending).into_iter(), &mut checkpoint.state)
    }

    fn complete(&mut self, completion: Completion) -> Result<()> {
        match &mut self.delivery {
            Delivery::AtLeastOnce(_) => Ok(()),
            Delivery::ExactlyOnce(delivery) => delivery.complete(completion),
        }
    }
}
