//! The formats of files, and how records are written in each.
//!
//! A file holds what a record's `Serialize` gives. Its `Deserialize` serves only to make samples, which show the
//! columns before any record does.

mod csv;
mod faults;
mod lines;
#[cfg(feature = "parquet")]
mod parquet;
mod samples;
mod shape;
#[cfg(test)]
mod tests;
mod walk;

use riffle_protocol::config::Severity;

pub use self::csv::Csv;
pub use self::lines::{JsonLines, Text};
#[cfg(feature = "parquet")]
pub use self::parquet::Parquet;
use crate::Result;

/// The fields that values of a type can have, also those that `record` leaves out.
#[cfg(feature = "postgres")]
pub(super) fn declared_fields<T: crate::Record>(record: &T) -> Vec<String> {
    let mut shape = shape::Shape::default();
    samples::learn_type(&mut shape, Some(record));
    shape.fields().iter().map(|field| field.name.clone()).collect()
}

/// It is no part of the public API.
pub trait OutputFormat<T>: Send + Sync + 'static {
    /// With its dot.
    const EXTENSION: &'static str;
    /// What writes it.
    type Encoder: Encoder<T>;

    /// Fails if the type alone shows that it does not fit the format.
    fn encoder(&self, on_changed_value: Severity) -> Result<Self::Encoder>;
}

/// Writes the files of one subtask, and holds what they share.
pub trait Encoder<T>: 'static {
    /// One file, in memory.
    type File;
    /// About the memory of a file that holds nothing yet.
    const EMPTY_FILE_BYTES: usize = 512;

    /// Sees each record before it is written. Says whether the open files lack its columns, and must be finished.
    fn needs_new_files(&mut self, _record: &T) -> Result<bool> {
        Ok(false)
    }

    /// An empty one.
    fn begin_file(&self) -> Result<Self::File>;
    /// Appends a record.
    fn write(&mut self, file: &mut Self::File, record: &T) -> Result<()>;
    /// About how many bytes the file has.
    fn size(file: &Self::File) -> usize;
    /// Its bytes.
    fn finish(&mut self, file: Self::File) -> Result<Vec<u8>>;

    /// The length of the header of the file that was finished last, if it is of lines.
    fn header_bytes(&self) -> usize {
        0
    }
}
