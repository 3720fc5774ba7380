//! Files whose records the engine's own caller parses, since their type is known only when the job is planned.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::FileSource;
use super::csv::{Row, Rows};
use super::decoder::{Decoded, Decoder, Flaw, InputFormat, READ_BYTES};
use super::input::{File, Input};
use super::listing::Layout;
use super::partitions::{self, Value};
use crate::connectors::Csv;
use crate::storage::Storage;
use crate::{Record, Result, RuntimeContext};

const SKIP_ADVICE: &str = "the format's `ignore-parse-errors` can skip this";

/// What a parser may want to know of its file.
pub struct FileFacts {
    /// Where it is.
    pub path: String,
    /// In bytes.
    pub size: u64,
    /// The names and values of its partition folders, the innermost first.
    pub partitions: Vec<(String, Option<String>)>,
}

/// What a parser found wrong with a line or a row.
#[derive(Debug)]
pub enum Trouble {
    /// It gave no record.
    Bad(String),
    /// It gave a record, without the bad value.
    Mended(String),
    /// It must not be passed over.
    Fatal(String),
}

impl FileFacts {
    pub(super) fn of(file: &File) -> Result<Self> {
        let partitions = partitions::folders_of(file).into_iter().map(|folder| match folder.value {
            Value::Null => Ok((folder.name, None)),
            Value::Text(text) => Ok((folder.name, Some(text))),
            Value::Unknown(cause) => Err(format!("{}: {cause}", file.location())),
        });
        Ok(Self { path: file.location(), size: file.size, partitions: partitions.collect::<Result<_, _>>()? })
    }
}

impl Trouble {
    #[cold]
    pub(super) fn at(self, line: u64, text: &[u8]) -> Flaw {
        match self {
            Self::Bad(cause) => Flaw::new(line, text, cause),
            Self::Mended(cause) => Flaw { is_mended: true, ..Flaw::new(line, text, cause) },
            Self::Fatal(cause) => Flaw::fatal(line, cause),
        }
    }
}

impl<T: Record> FileSource<T> {
    /// `open` makes the parser of each file, which appends the records of a line.
    #[doc(hidden)]
    pub fn parsed_lines<P: FnMut(&str, &mut Vec<T>) -> Result<(), Trouble> + 'static>(
        location: impl AsRef<Path>,
        open: impl Fn(&FileFacts) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        Self::of(location, ParsedLines(open))
    }

    /// As `parsed_lines`, for the fields of a row.
    #[doc(hidden)]
    pub fn parsed_csv<P: FnMut(&csv::StringRecord, &mut Vec<T>) -> Result<(), Trouble> + 'static>(
        location: impl AsRef<Path>,
        delimiter: u8,
        open: impl Fn(&FileFacts) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        Self::of(location, ParsedCsv(Csv::new().delimiter(delimiter), open))
    }
}

struct ParsedLines<F>(F);

impl<T, P, F> InputFormat<T> for ParsedLines<F>
where
    P: FnMut(&str, &mut Vec<T>) -> Result<(), Trouble> + 'static,
    F: Fn(&FileFacts) -> Result<P> + Send + Sync,
{
    fn name(&self) -> &'static str {
        "Lines"
    }

    fn layout(&self) -> Layout {
        Layout::Lines
    }

    fn skip_advice(&self) -> &'static str {
        SKIP_ADVICE
    }

    fn open(&self, file: File, range: Range<u64>, position: Option<u64>) -> Result<Box<dyn Decoder<T>>> {
        let parse = self.0(&FileFacts::of(&file)?)?;
        super::lines::open(file, range, position, parse)
    }
}

struct ParsedCsv<F>(Csv, F);

impl<T, P, F> InputFormat<T> for ParsedCsv<F>
where
    P: FnMut(&csv::StringRecord, &mut Vec<T>) -> Result<(), Trouble> + 'static,
    F: Fn(&FileFacts) -> Result<P> + Send + Sync,
{
    fn name(&self) -> &'static str {
        "CSV"
    }

    fn layout(&self) -> Layout {
        Layout::Csv
    }

    fn skip_advice(&self) -> &'static str {
        SKIP_ADVICE
    }

    fn open(&self, file: File, range: Range<u64>, position: Option<u64>) -> Result<Box<dyn Decoder<T>>> {
        let parse = self.1(&FileFacts::of(&file)?)?;
        let mut rows = Rows::new(Input::open(file, 0, range.end)?, &self.0);
        rows.keeps_empty_fields = true;
        position.map(|position| rows.skip_to(position)).transpose()?;
        Ok(Box::new(CsvRows { rows, parse, origin: position.unwrap_or(0) }))
    }
}

struct CsvRows<P> {
    rows: Rows,
    parse: P,
    origin: u64,
}

impl<T, P: FnMut(&csv::StringRecord, &mut Vec<T>) -> Result<(), Trouble>> Decoder<T> for CsvRows<P> {
    fn read(&mut self, limit: usize, out: &mut Decoded<T>) -> Result<bool> {
        let enough = self.rows.offset() + READ_BYTES;
        while out.has_room(limit) && self.rows.offset() < enough {
            match self.rows.next()? {
                Row::Fields => {
                    let trouble = (self.parse)(&self.rows.fields, &mut out.records).err();
                    out.flaws.extend(trouble.map(|it| it.at(self.rows.line, b"")));
                }
                Row::Blank => {}
                Row::Bad(flaw) => out.flaws.push(flaw),
                Row::End => return Ok(false),
            }
        }
        Ok(true)
    }

    fn position(&self) -> u64 {
        self.rows.offset()
    }

    fn origin(&self) -> u64 {
        self.origin
    }

    fn last_line(&self) -> u64 {
        self.rows.last_line()
    }
}

impl RuntimeContext<'_> {
    /// All of one file, unless it has more than `most_bytes`.
    #[doc(hidden)]
    pub fn read_file(&self, location: &str, most_bytes: u64) -> Result<Bytes> {
        let (folder, name) = location.rsplit_once('/').unwrap_or((".", location));
        let storage = Storage::open(if folder.is_empty() { "/" } else { folder }, &self.operator.settings)?;
        let file = File { storage, name: name.to_owned(), size: 0, io: self.operator.io.clone() };
        match file.io.wait(format!("reading {}", file.location()), file.storage.size(name))? {
            Some(0) => Ok(Bytes::new()),
            Some(size) if size <= most_bytes => file.read(0..size),
            Some(_) => Err(format!("{} has more than {} MiB", file.location(), most_bytes >> 20).into()),
            None => Err(format!("there is no file {}", file.location()).into()),
        }
    }
}
