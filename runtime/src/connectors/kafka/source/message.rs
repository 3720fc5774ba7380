//! What a source's function is given.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Headers};
use serde::de::DeserializeOwned;

use crate::panic::catch_quietly;
use crate::{Result, Timestamp};

/// A message in the client's buffer. A part that is not asked for costs nothing.
///
/// ```
/// # use riffle::connectors::kafka::KafkaSource;
/// let source = KafkaSource::topics("kafka:9092", ["prices"], |message| {
///     let product = String::from_utf8(message.key().ok_or("it has no key")?.to_vec())?;
///     let is_test = message.headers().any(|(name, _)| name == "test");
///     Ok((product, message.text()?.parse::<u64>()?, is_test))
/// });
/// ```
pub struct KafkaMessage<'a>(Inner<'a>);

struct Inner<'a> {
    message: BorrowedMessage<'a>,
    met_unreadable_header: AtomicBool,
}

impl<'a> KafkaMessage<'a> {
    pub(super) fn new(message: BorrowedMessage<'a>) -> Self {
        Self(Inner { message, met_unreadable_header: AtomicBool::new(false) })
    }
}

impl KafkaMessage<'_> {
    /// The topic that it was read from.
    pub fn topic(&self) -> &str {
        self.0.message.topic()
    }

    /// Its partition in the topic.
    pub fn partition(&self) -> i32 {
        self.0.message.partition()
    }

    /// Its offset in the partition.
    pub fn offset(&self) -> i64 {
        self.0.message.offset()
    }

    /// When it was made or appended, as the topic is configured.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.0.message.timestamp().to_millis()
    }

    /// Its key, if it has one.
    pub fn key(&self) -> Option<&[u8]> {
        self.0.message.key()
    }

    /// Its value. A tombstone has none.
    pub fn value(&self) -> Option<&[u8]> {
        self.0.message.payload()
    }

    /// Its headers in order, as names and values. A name may repeat. If they are read up to a name that is not
    /// UTF-8, the message is a bad record, whatever the function returns.
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        let headers = self.0.message.headers();
        (0..).map_while(move |index| {
            // The client panics at such a name, and has no other way to read it.
            let header = catch_quietly(|| Ok(headers.and_then(|headers| headers.try_get(index))));
            let header = header.inspect_err(|_| self.0.met_unreadable_header.store(true, Relaxed)).ok()??;
            Some((header.key, header.value))
        })
    }

    pub(super) fn check_headers(&self) -> Result<()> {
        match self.0.met_unreadable_header.load(Relaxed) {
            true => Err("the name of one of its headers is not UTF-8".into()),
            false => Ok(()),
        }
    }

    /// The value as UTF-8.
    pub fn text(&self) -> Result<&str> {
        Ok(std::str::from_utf8(self.required_value()?)?)
    }

    /// The value as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        // Checking all its UTF-8 at once is much faster than string by string, which says where a fault is.
        let value = self.required_value()?;
        Ok(simdutf8::basic::from_utf8(value)
            .map_or_else(|_| serde_json::from_slice(value), serde_json::from_str)?)
    }

    fn required_value(&self) -> Result<&[u8]> {
        Ok(self.value().ok_or("it is a tombstone, which has no value")?)
    }
}
