//! CSV's options, and its output.

mod encoder;
mod row;

use riffle_protocol::config::Severity;

use self::encoder::CsvEncoder;
use super::OutputFormat;
use super::faults::Reporter;
use crate::{Record, Result};

/// Comma-separated values, as RFC 4180 has them. The first row names the columns, after a struct's fields.
///
/// ```
/// # use riffle::connectors::{Csv, FileSink};
/// FileSink::csv_with("out", Csv::new().delimiter(b';').without_header());
/// ```
#[derive(Clone, Debug)]
pub struct Csv {
    pub(crate) delimiter: u8,
    pub(crate) has_header: bool,
    pub(crate) skipped_lines: u32,
    pub(crate) trims: bool,
    columns: Vec<String>,
}

impl Csv {
    /// Commas, and a header.
    pub fn new() -> Self {
        Self { delimiter: b',', has_header: true, skipped_lines: 0, trims: false, columns: Vec::new() }
    }

    /// Sets what stands between fields, such as `b';'` or `b'\t'`.
    #[must_use]
    pub fn delimiter(self, delimiter: u8) -> Self {
        Self { delimiter, ..self }
    }

    /// Says that there is no header. Columns and fields are then matched in order.
    #[must_use]
    pub fn without_header(self) -> Self {
        Self { has_header: false, ..self }
    }

    /// Makes a source leave out each file's first lines, such as a title above the header.
    #[must_use]
    pub fn skip_lines(self, count: u32) -> Self {
        Self { skipped_lines: count, ..self }
    }

    /// Makes a source leave out the spaces around each value.
    #[must_use]
    pub fn trim(self) -> Self {
        Self { trims: true, ..self }
    }

    /// Makes a sink's files start with these columns. Their names need giving only if the type does not show them
    /// all, as a map does not.
    ///
    /// ```
    /// # use riffle::connectors::{Csv, FileSink};
    /// FileSink::csv_with("out", Csv::new().columns(["id", "email", "phone"]));
    /// ```
    #[must_use]
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: names.into_iter().map(Into::into).collect(), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !self.delimiter.is_ascii() || b"\"\r\n".contains(&self.delimiter) {
            return Err(format!("`{}` cannot be a CSV delimiter", self.delimiter.escape_ascii()).into());
        }
        Ok(())
    }
}

impl Default for Csv {
    fn default() -> Self {
        Self::new()
    }
}

#[doc(hidden)]
impl<T: Record> OutputFormat<T> for Csv {
    const EXTENSION: &'static str = ".csv";
    type Encoder = CsvEncoder;

    fn encoder(&self, on_changed_value: Severity) -> Result<CsvEncoder> {
        self.check()?;
        Ok(CsvEncoder::new(self.clone(), Reporter::new::<T>("CSV", on_changed_value)))
    }
}
