//! The formats with a line for each record.

use std::fmt::Display;
use std::io::Write;

use riffle_protocol::config::Severity;

use super::faults::{Reporter, check_json};
use super::{Encoder, OutputFormat};
use crate::{Record, Result};

/// A line for each record, as its `Display` writes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Text;

/// A line of JSON for each record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JsonLines;

#[doc(hidden)]
impl<T: Record + Display> OutputFormat<T> for Text {
    const EXTENSION: &'static str = "";
    type Encoder = LineEncoder<T>;

    fn encoder(&self, on_changed_value: Severity) -> Result<LineEncoder<T>> {
        let reporter = Reporter::new::<T>("text", on_changed_value);
        Ok(LineEncoder { reporter, write: |record, bytes, _| Ok(write!(bytes, "{record}")?) })
    }
}

#[doc(hidden)]
impl<T: Record> OutputFormat<T> for JsonLines {
    const EXTENSION: &'static str = ".jsonl";
    type Encoder = LineEncoder<T>;

    fn encoder(&self, on_changed_value: Severity) -> Result<LineEncoder<T>> {
        Ok(LineEncoder { reporter: Reporter::new::<T>("JSON", on_changed_value), write: write_json })
    }
}

fn write_json<T: Record>(record: &T, bytes: &mut Vec<u8>, reporter: &mut Reporter) -> Result<()> {
    let start = bytes.len();
    serde_json::to_writer(&mut *bytes, record).map_err(|cause| reporter.error(cause))?;
    let Err(fault) = check_json(record) else { return Ok(()) };
    // A type may leave out `None` and write null for `Some(None)`, and then it reads both back.
    let comes_back = fault.is_some_null()
        && serde_json::from_slice::<T>(&bytes[start..])
            .is_ok_and(|read| check_json(&read).is_err_and(|again| again.to_string() == fault.to_string()));
    if comes_back { Ok(()) } else { reporter.changed(fault) }
}

pub struct LineEncoder<T> {
    reporter: Reporter,
    write: fn(&T, &mut Vec<u8>, &mut Reporter) -> Result<()>,
}

impl<T: Record> Encoder<T> for LineEncoder<T> {
    type File = Vec<u8>;

    fn begin_file(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn write(&mut self, file: &mut Vec<u8>, record: &T) -> Result<()> {
        (self.write)(record, file, &mut self.reporter)?;
        file.push(b'\n');
        Ok(())
    }

    fn size(file: &Vec<u8>) -> usize {
        file.len()
    }

    fn finish(&mut self, file: Vec<u8>) -> Result<Vec<u8>> {
        Ok(file)
    }
}
