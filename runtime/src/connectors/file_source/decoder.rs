//! What a format implements so that files can be read in it.

use std::ops::Range;

use super::input::File;
use super::listing::Layout;
use crate::Result;

/// A read ends once it has decoded this much, so that a batch of large records stays in the CPU's cache.
pub(super) const READ_BYTES: u64 = 64 << 10;

pub(super) trait InputFormat<T>: Send + Sync {
    /// Derived uids depend on it.
    fn name(&self) -> &'static str;

    fn layout(&self) -> Layout;

    /// What a failure says of passing over the record.
    fn skip_advice(&self) -> &'static str {
        "`on_bad_record` can skip this"
    }

    /// Fails if the options make no sense.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Reads the records that start within `range` of the stored bytes, from `position` on if some were read before.
    fn open(&self, file: File, range: Range<u64>, position: Option<u64>) -> Result<Box<dyn Decoder<T>>>;
}

/// Reads one split.
pub(super) trait Decoder<T> {
    /// Fills `out` with up to `limit` records and flaws, and says whether more may follow.
    fn read(&mut self, limit: usize, out: &mut Decoded<T>) -> Result<bool>;

    /// Where the next record starts.
    fn position(&self) -> u64;

    /// The offset in the file's text from which [`Flaw::line`] counts.
    fn origin(&self) -> u64;

    /// The last line or row that was read, counted as [`Flaw::line`] is.
    fn last_line(&self) -> u64;
}

pub(super) struct Decoded<T> {
    pub records: Vec<T>,
    pub flaws: Vec<Flaw>,
}

impl<T> Decoded<T> {
    /// Nothing is read after a fatal flaw.
    #[inline]
    pub fn has_room(&self, limit: usize) -> bool {
        self.records.len() + self.flaws.len() < limit && self.flaws.last().is_none_or(|flaw| !flaw.is_fatal)
    }

    #[inline]
    pub fn push(&mut self, decoded: Result<T, Flaw>) {
        match decoded {
            Ok(record) => self.records.push(record),
            Err(flaw) => self.flaws.push(flaw),
        }
    }
}

/// A record that cannot be read.
pub(super) struct Flaw {
    /// From 1, at the decoder's origin. Only a bad record is worth counting the lines before that.
    pub line: u64,
    pub text: Vec<u8>,
    pub cause: String,
    /// The records that follow cannot be read either, so skipping it would hide the loss of a file.
    pub is_fatal: bool,
    /// The record is kept, without its bad value.
    pub is_mended: bool,
}

impl Flaw {
    #[cold]
    pub fn new(line: u64, text: &[u8], cause: impl Into<String>) -> Self {
        Self { line, text: text.to_vec(), cause: cause.into(), is_fatal: false, is_mended: false }
    }

    #[cold]
    pub fn fatal(line: u64, cause: impl Into<String>) -> Self {
        Self { is_fatal: true, ..Self::new(line, b"", cause) }
    }

    #[cold]
    pub fn not_utf8(line: u64, text: &[u8]) -> Self {
        let byte = text.utf8_chunks().next().and_then(|chunk| chunk.invalid().first()).unwrap_or(&0);
        Self::new(line, text, format!("the byte 0x{byte:02X} is not valid UTF-8; convert the file to UTF-8"))
    }
}
