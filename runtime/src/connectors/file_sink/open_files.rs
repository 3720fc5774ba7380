//! The files that a subtask is filling, one for each bucket. They are in memory, so their bytes are bounded.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use riffle_protocol::config::Severity;

use super::FileSink;
use super::buckets::Buckets;
use super::rolling::Policy;
use crate::Result;
use crate::connectors::formats::{Encoder, OutputFormat};

/// For all open files, unless one alone may be larger.
pub(super) const MAX_OPEN_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(super) struct FullFile {
    pub bucket: String,
    pub extension: String,
    pub header_bytes: usize,
    pub content: Vec<u8>,
}

type File<T, F> = <<F as OutputFormat<T>>::Encoder as Encoder<T>>::File;

pub(super) struct OpenFiles<T, F: OutputFormat<T>> {
    sink: Arc<FileSink<F, Buckets<T>>>,
    encoder: F::Encoder,
    files: BTreeMap<String, File<T, F>>,
    bytes: usize,
    /// That of the last record.
    bucket: String,
}

impl<T, F: OutputFormat<T>> OpenFiles<T, F> {
    pub fn new(sink: Arc<FileSink<F, Buckets<T>>>, on_changed_value: Severity) -> Result<Self> {
        let encoder = sink.format.encoder(on_changed_value)?;
        Ok(Self { sink, encoder, files: BTreeMap::new(), bytes: 0, bucket: String::new() })
    }

    /// Comes before each write. If it says so, all files must be closed first.
    #[inline]
    pub fn needs_new_files(&mut self, record: &T) -> Result<bool> {
        self.encoder.needs_new_files(record)
    }

    /// Returns the files that had to be closed.
    #[inline]
    pub fn write(&mut self, record: &T) -> Result<Vec<FullFile>> {
        self.bucket.clear();
        self.sink.buckets.write_path(record, &mut self.bucket);
        let found = match self.sink.buckets.0.is_empty() {
            true => self.files.values_mut().next(),
            false => self.files.get_mut(&self.bucket),
        };
        let file = match found {
            Some(file) => file,
            None => {
                let file = self.encoder.begin_file()?;
                self.bytes += Self::memory_of(&file);
                self.files.entry(self.bucket.clone()).or_insert(file)
            }
        };
        self.bytes -= F::Encoder::size(file);
        self.encoder.write(file, record)?;
        self.bytes += F::Encoder::size(file);

        if F::Encoder::size(file) >= self.sink.max_file_bytes {
            return self
                .files
                .remove_entry(&self.bucket)
                .map(|entry| self.close(entry))
                .into_iter()
                .collect();
        }
        if self.bytes >= self.max_bytes() { self.close_largest() } else { Ok(Vec::new()) }
    }

    pub fn max_file_bytes(&self) -> usize {
        self.sink.max_file_bytes
    }

    pub fn policy(&self) -> Policy {
        Policy { bytes: self.sink.max_file_bytes, times: self.sink.times }
    }

    fn max_bytes(&self) -> usize {
        MAX_OPEN_BYTES.max(self.sink.max_file_bytes + F::Encoder::EMPTY_FILE_BYTES)
    }

    fn memory_of(file: &File<T, F>) -> usize {
        F::Encoder::size(file) + F::Encoder::EMPTY_FILE_BYTES
    }

    pub fn close_any(&mut self) -> Result<Option<FullFile>> {
        self.files.pop_first().map(|entry| self.close(entry)).transpose()
    }

    /// Frees an eighth of the memory, so that the search is rare however many files there are.
    #[cold]
    fn close_largest(&mut self) -> Result<Vec<FullFile>> {
        let mut by_size: Vec<_> =
            self.files.iter().map(|(it, file)| (Self::memory_of(file), it.clone())).collect();
        by_size.sort_by_key(|(bytes, _)| Reverse(*bytes));
        let (mut closed, enough) = (Vec::new(), self.max_bytes() / 8 * 7);
        for (_, bucket) in by_size {
            if self.bytes <= enough {
                break;
            }
            closed.extend(self.files.remove_entry(&bucket).map(|entry| self.close(entry)).transpose()?);
        }
        Ok(closed)
    }

    fn close(&mut self, (bucket, file): (String, File<T, F>)) -> Result<FullFile> {
        self.bytes -= Self::memory_of(&file);
        let (extension, content) = (F::EXTENSION.into(), self.encoder.finish(file)?);
        Ok(FullFile { bucket, extension, header_bytes: self.encoder.header_bytes(), content })
    }
}
