//! Avro for Kafka's keys and values, plain or with Confluent's schema registry. It needs the crate's `avro` feature.

mod codec;
mod read;
mod registry;
#[cfg(test)]
mod tests;
mod write;

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::codec::Codec;
pub use self::registry::SchemaRegistry;
use super::datum::Datum;
use crate::Result;

/// The first byte of a message in Confluent's format. The id of its schema follows.
const MAGIC: u8 = 0;

/// Turns Avro into records, and records into Avro. Make it once, where the job is built: clones share what they have learned.
///
/// Fields go by name. A logical type is text for a field that takes text, such as the times of `jiff` and `chrono`, a
/// `Decimal` or a `Uuid`. For an integer field, a time is the number that Avro has.
///
/// ```
/// use riffle::connectors::avro::Avro;
///
/// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
/// struct Click {
///     page: String,
///     time: i64,
/// }
///
/// let avro = Avro::plain(
///     r#"{"type": "record", "name": "Click", "fields": [
///         {"name": "page", "type": "string"},
///         {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}}
///     ]}"#,
/// )?;
/// let click = Click { page: "/".into(), time: 1 };
/// assert_eq!(avro.encode(&click)?, [2, b'/', 2]);
/// assert_eq!(avro.decode::<Click>(&[2, b'/', 2][..])?, click);
/// # riffle::Result::<()>::Ok(())
/// ```
#[derive(Clone)]
pub struct Avro {
    own: Option<&'static Codec>,
    registry: Option<Arc<SchemaRegistry>>,
    /// With the id that the own schema has under it.
    subject: Option<Arc<(String, OnceLock<u32>)>>,
}

impl Avro {
    /// Messages that hold a value of this schema and nothing else: Flink's `avro`.
    pub fn plain(schema: &str) -> Result<Self> {
        Ok(Self { own: Some(Codec::parse(schema, &[])?), registry: None, subject: None })
    }

    /// Messages that start with the id of their schema in a registry: Flink's `avro-confluent`. Each is read by the schema that
    /// it was written with, so that may change while the job runs.
    ///
    /// ```
    /// # use riffle::connectors::avro::{Avro, SchemaRegistry};
    /// let registry = SchemaRegistry::new("https://registry:8081")?.basic_auth("riffle", "password");
    /// let reading = Avro::confluent(&registry);
    /// let writing = Avro::confluent(&registry).schema(r#""string""#)?.subject("words-value");
    /// # riffle::Result::<()>::Ok(())
    /// ```
    pub fn confluent(registry: &SchemaRegistry) -> Self {
        Self { own: None, registry: Some(registry.clone().into()), subject: None }
    }

    /// Sets the schema to write with. In reading, its defaults and aliases then fill what a writer's schema lacks.
    pub fn schema(self, schema: &str) -> Result<Self> {
        let subject = self.subject.map(|it| Arc::new((it.0.clone(), OnceLock::new())));
        Ok(Self { own: Some(Codec::parse(schema, &[])?), subject, ..self })
    }

    /// Sets the subject under which the schema is registered at the first write, such as `TOPIC-value` or `TOPIC-key`.
    #[must_use]
    pub fn subject(self, subject: impl Into<String>) -> Self {
        Self { subject: Some(Arc::new((subject.into(), OnceLock::new()))), ..self }
    }

    /// Reads a message's key or value. It may wait for the [registry](SchemaRegistry).
    pub fn decode<'a, T: DeserializeOwned>(&self, bytes: impl Into<Option<&'a [u8]>>) -> Result<T> {
        Ok(self
            .decode_datum(bytes.into().ok_or("it is null, as the value of a tombstone is")?)?
            .into_record()?)
    }

    /// Writes a message's key or value. It may wait for the [registry](SchemaRegistry).
    pub fn encode(&self, record: &impl Serialize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.encode_datum(&Datum::of(record)?, &mut bytes).map(|()| bytes)
    }

    #[doc(hidden)]
    pub fn decode_datum(&self, bytes: &[u8]) -> Result<Datum> {
        let Some(registry) = &self.registry else { return self.own()?.decode(bytes) };
        let Some((&[MAGIC, id @ ..], body)) = bytes.split_first_chunk::<5>() else {
            return Err(
                "it does not start with a zero and the id of a schema, so it is not Confluent's Avro".into(),
            );
        };
        let written = registry.schema_of(u32::from_be_bytes(id))?.decode(body)?;
        Ok(if let Some(own) = self.own { own.resolve(&written)? } else { written })
    }

    #[doc(hidden)]
    pub fn encode_datum(&self, datum: &Datum, out: &mut Vec<u8>) -> Result<()> {
        let own = self.own()?;
        if let Some(registry) = &self.registry {
            let (subject, known) =
                self.subject.as_deref().ok_or("to write, `Avro::confluent` needs a `subject`")?;
            let id = match known.get() {
                Some(id) => *id,
                None => registry.id_of(subject, &own.text).map(|id| *known.get_or_init(|| id))?,
            };
            out.push(MAGIC);
            out.extend(id.to_be_bytes());
        }
        own.encode(datum, out)
    }

    fn own(&self) -> Result<&'static Codec> {
        Ok(self.own.ok_or("to write, `Avro::confluent` needs a `schema`")?)
    }
}
