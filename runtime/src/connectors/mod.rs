//! Sources and sinks.
//!
//! A location is a path, or a `file://`, `s3://`, `gs://` or `abfs://` URL. The last three need the crate's
//! `s3`, `gcs` or `azure` feature. On a cluster, every process must find the same files at a path.

#[cfg(feature = "avro")]
pub mod avro;
pub mod custom;
#[cfg(any(feature = "avro", feature = "postgres"))]
mod datum;
#[cfg(any(feature = "kafka", feature = "postgres"))]
mod deferred;
pub(crate) mod engine {
    #[cfg(any(feature = "avro", feature = "postgres"))]
    pub use super::datum::{Datum, Time, TimeKind};
    pub use super::file_source::{FileFacts, Trouble};
    pub use super::formats::{Encoder, OutputFormat};
    pub use super::print::Printout;
}
mod file_sink;
mod file_source;
mod formats;
#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "postgres")]
pub mod postgres;
mod print;
mod sequence;

pub use file_sink::{Buckets, FileSink};
pub use file_source::{BadRecord, FileSource, OnBadRecord, TextSource};
#[cfg(feature = "parquet")]
pub use formats::Parquet;
pub use formats::{Csv, JsonLines, Text};
pub use sequence::SequenceSource;

/// A location as a job gave it. Any path-like type will do, but storage names are text.
#[derive(Clone, Debug)]
struct Location(std::path::PathBuf);

impl Location {
    fn open(&self, settings: &riffle_protocol::config::Settings) -> crate::Result<crate::storage::Storage> {
        let text = self.0.to_str().ok_or_else(|| format!("the path {} is not UTF-8", self.0.display()))?;
        Ok(crate::storage::Storage::open(text, settings)?)
    }
}
