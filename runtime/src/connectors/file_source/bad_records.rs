//! What becomes of a record that cannot be read.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use super::decoder::{Flaw, InputFormat};
use super::input::{File, Input};
use super::listing::Layout;
use crate::task::{OperatorContext, SourceOutput};
use crate::{Counter, OutputTag, Record, Result};

/// Flink's name for it.
const COUNTER: &str = "numRecordsInErrors";
/// In each attempt of a subtask.
const LOGGED_RECORDS: u64 = 10;
const MAX_CAUSE_CHARS: usize = 600;

/// What a [`FileSource`](super::FileSource) does with a record that it cannot read.
///
/// Trouble with a whole file, such as a missing column or damaged gzip, always fails the job.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum OnBadRecord {
    /// Fails the job, with the file, the line and the cause.
    Fail,
    /// Leaves it out, and counts it in the metric `numRecordsInErrors`. A subtask logs its first ten.
    Skip,
    /// As `Skip`, and sends it to this [side output](crate::DataStream::side_output) of the source.
    DeadLetter(OutputTag<BadRecord>),
}

/// A record that could not be read. It displays as its file, its line and the cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BadRecord {
    /// The file's path or URL.
    pub file: String,
    /// The line where it starts, or its row in Parquet, from 1. It is 0 for a watched file that has changed.
    pub line: u64,
    /// As the file has it, with `\xE9` for a byte that is not UTF-8. A row of Parquet is given as JSON.
    pub text: String,
    /// What is wrong with it.
    pub cause: String,
}

impl fmt::Display for BadRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("line", f)
    }
}

impl BadRecord {
    fn describe(&self, unit: &str, out: &mut impl Write) -> fmt::Result {
        match self {
            Self { file, line: 0, cause, .. } => write!(out, "{file}: {cause}"),
            Self { file, line, cause, .. } => write!(out, "{file}, {unit} {line}: {cause}"),
        }
    }
}

/// A file's text as part of a message: short, and on one line.
pub(super) fn shorten(text: &str, most_chars: usize) -> String {
    let mut short = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == most_chars => return short + "…",
            c if c.is_control() => short.extend(c.escape_default()),
            c => short.push(c),
        }
    }
    short
}

pub(super) struct BadRecords {
    policy: OnBadRecord,
    pub unit: &'static str,
    skip_advice: &'static str,
    counter: Counter,
    count: u64,
    /// A subtask reads a file's splits in order, so it counts no line twice.
    counted: Option<LinesBefore>,
}

struct LinesBefore {
    file: String,
    offset: u64,
    lines: u64,
}

impl BadRecords {
    pub fn new<T>(
        policy: OnBadRecord,
        format: &dyn InputFormat<T>,
        context: &OperatorContext,
    ) -> Result<Self> {
        let skip_advice = format.skip_advice();
        let unit = if format.layout() == Layout::Parquet { "row" } else { "line" };
        Ok(Self { policy, unit, skip_advice, counter: context.counter(COUNTER)?, count: 0, counted: None })
    }

    /// `origin` is that of the decoder that found it.
    pub fn handle<T: Record>(
        &mut self,
        flaw: Flaw,
        file: &File,
        origin: u64,
        out: &mut SourceOutput<T>,
    ) -> Result<()> {
        self.count += 1;
        self.counter.inc();
        let policy = if flaw.is_fatal { OnBadRecord::Fail } else { self.policy };
        let is_logged = self.count <= LOGGED_RECORDS;
        if matches!(policy, OnBadRecord::Skip) && !is_logged {
            return Ok(());
        }
        let record = BadRecord {
            file: file.location(),
            line: self.lines_before(file, origin)? + flaw.line,
            text: escape_invalid(&flaw.text),
            cause: shorten(&flaw.cause, MAX_CAUSE_CHARS),
        };
        let mut message = String::new();
        record.describe(self.unit, &mut message)?;
        match policy {
            OnBadRecord::Fail if flaw.is_fatal => return Err(message.into()),
            OnBadRecord::Fail => return Err(format!("{message} ({})", self.skip_advice).into()),
            OnBadRecord::Skip => {}
            OnBadRecord::DeadLetter(tag) => out.output(&tag, record),
        }
        if is_logged {
            let note = if self.count == LOGGED_RECORDS { ". Further ones are not logged" } else { "" };
            let what = if flaw.is_mended { "value" } else { "record" };
            tracing::warn!("A bad {what} is left out: {message}{note}");
        }
        Ok(())
    }

    pub fn log_total(&self) {
        if self.count > LOGGED_RECORDS {
            tracing::warn!("This subtask has left out {} bad records since it started", self.count);
        }
    }

    pub fn lines_before(&mut self, file: &File, offset: u64) -> Result<u64> {
        let location = file.location();
        let earlier = self.counted.take().filter(|it| it.file == location && it.offset <= offset);
        let (start, mut lines) = earlier.map_or((0, 0), |it| (it.offset, it.lines));
        if start < offset {
            let count = |passed: &[u8]| lines += memchr::memchr_iter(b'\n', passed).count() as u64;
            Input::open(file.clone(), start, offset)?.scan_to(offset, count)?;
        }
        self.counted = Some(LinesBefore { file: location, offset, lines });
        Ok(lines)
    }
}

fn escape_invalid(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02X}"));
    }
    text
}
