//! Writes a Kafka table.

use riffle::connectors::kafka::{KafkaRecord, KafkaSink};
use riffle::{DataStream, DataStreamSink, Result};

use super::{Kafka, Part};
use crate::connectors::{Changes, Metadata, Options, TableSink};
use crate::error::Checked;
use crate::row::{Row, Shape};
use crate::types::{BYTES, STRING, Type};
use crate::value::Value;

pub(super) struct Delivery {
    /// If it is exactly-once.
    transaction_prefix: Option<String>,
    parallelism: Option<u32>,
}

impl Delivery {
    pub fn of(options: &mut Options) -> Checked<Self> {
        options.choice("sink.partitioner", &["default"])?;
        let is_exact = options
            .choice("sink.delivery-guarantee", &["none", "at-least-once", "exactly-once"])?
            == Some("exactly-once");
        let transaction_prefix = options.text("sink.transactional-id-prefix").filter(|_| is_exact);
        if is_exact && transaction_prefix.is_none() {
            return Err(options.missing("sink.transactional-id-prefix"));
        }
        Ok(Self {
            transaction_prefix,
            parallelism: crate::connectors::parallelism(options, "sink.parallelism")?,
        })
    }
}

impl Part {
    fn encode(&self, row: &Row) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::with_capacity(128);
        Ok(self.format.write(row, &self.fields, &mut bytes)?.then_some(bytes))
    }
}

impl TableSink for Kafka {
    fn changes(&self) -> Changes {
        if self.is_upsert { Changes::Upserts } else { self.value.format.changes() }
    }

    fn metadata(&self) -> Metadata {
        vec![("timestamp".into(), Type::TimestampLtz(3)), ("headers".into(), Type::map(STRING, BYTES))]
    }

    fn parallelism(&self) -> Option<u32> {
        self.delivery.parallelism
    }

    fn fault(&self) -> Option<&'static str> {
        (!matches!(self.topics.as_deref(), Ok([_])))
            .then_some("a table that is written must have one `topic`")
    }

    fn build(&self, rows: &DataStream<Row>, shape: Shape) -> DataStreamSink {
        let topic = String::from_iter(self.topics.iter().flatten().cloned());
        let of_topic = |part: &Part, role| Part {
            format: part.format.clone().with_default_subject(format!("{topic}-{role}")),
            fields: part.fields.clone(),
        };
        let (key, value) = (self.key.as_ref().map(|it| of_topic(it, "key")), of_topic(&self.value, "value"));
        let (written, is_upsert) = (self.written.clone(), self.is_upsert);
        let encode = move |row: Row| {
            shape.check(&row)?;
            let value = if is_upsert && !row.kind.adds() { None } else { value.encode(&row)? };
            let record = value.map_or_else(KafkaRecord::default, KafkaRecord::new);
            let record = key
                .as_ref()
                .map(|it| it.encode(&row))
                .transpose()?
                .flatten()
                .into_iter()
                .fold(record, KafkaRecord::key);
            Ok(written.iter().fold(record, |record, (_, position)| match &row.values[*position] {
                Value::Timestamp(time) => record.timestamp(time.millis),
                headers => headers
                    .entries()
                    .iter()
                    .fold(record, |record, (name, value)| record.header(name.text(), value.bytes())),
            }))
        };
        let sink = KafkaSink::new(self.client(false), topic, encode);
        rows.sink_to(self.delivery.transaction_prefix.iter().fold(sink, KafkaSink::exactly_once))
    }
}
