//! Reads CSV. A newline may stand within quotes, so a file is one split.

mod rows;
mod untyped;

use std::collections::HashSet;
use std::ops::Range;

use csv::{DeserializeError, DeserializeErrorKind, ErrorKind, StringRecord};
use serde::de::Error as _;

use super::bad_records::shorten;
use super::columns::{Shape, column_trouble, none_matches};
use super::decoder::{Decoded, Decoder, Flaw, InputFormat, READ_BYTES};
use super::input::{File, Input};
use super::listing::Layout;
use super::numbers::as_integer;
use super::partitions::{Offer, Partition, Partitions, Value};
use crate::connectors::Csv;
use crate::{Record, Result};
pub(super) use rows::{Row, Rows};

const USUAL_DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_COLUMNS: usize = 20_000;

impl<T: Record> InputFormat<T> for Csv {
    fn name(&self) -> &'static str {
        "CSV"
    }

    fn layout(&self) -> Layout {
        Layout::Csv
    }

    fn check(&self) -> Result<()> {
        self.check()
    }

    fn open(&self, file: File, range: Range<u64>, position: Option<u64>) -> Result<Box<dyn Decoder<T>>> {
        let location = file.location();
        let mut rows = Rows::new(Input::open(file.clone(), 0, range.end)?, self);
        rows.skip_lines(self.skipped_lines)?;
        let (shape, mut header) = (Shape::of::<T>(), None);
        while self.has_header && header.is_none() {
            let read = match rows.next()? {
                Row::Fields => Header::new::<T>(&rows.fields, shape, self),
                Row::Bad(flaw) => Err(flaw.cause),
                Row::Blank => continue,
                Row::End => break,
            };
            header = Some(read.map_err(|cause| format!("{location}, line {}: {cause}", rows.line))?);
        }
        if let Some(position) = position {
            rows.skip_to(position)?;
        }
        let taken: Vec<_> = header.iter().flat_map(|header| &header.fields).collect();
        let partitions = Partitions::of(&file, shape, &taken);
        let table = Table { rows, header, shape, offered: 0 };
        Ok(Box::new(CsvDecoder { table, partitions, origin: position.unwrap_or(0) }))
    }
}

struct Header {
    /// As the file has them.
    columns: StringRecord,
    /// As the record type has them, and then the partitions that were offered last.
    fields: StringRecord,
    /// Spreadsheets leave columns without a name at the end, which a row may lack.
    named: usize,
    /// Follows a complaint about the columns.
    advice: String,
}

impl Header {
    fn new<T>(columns: &StringRecord, shape: Shape, options: &Csv) -> Result<Self, String> {
        if columns.len() > MAX_COLUMNS {
            return Err(format!("the header has {} columns; the limit is {MAX_COLUMNS}", columns.len()));
        }
        let names: Vec<_> = columns.iter().collect();
        let is_present = |it: &u8| *it != options.delimiter && names[0].as_bytes().contains(it);
        let other_delimiter = USUAL_DELIMITERS.into_iter().find(is_present);
        let text = shorten(&names.join(&char::from(options.delimiter).to_string()), 200);
        let advice = match other_delimiter {
            Some(it) => format!("the header is `{text}`, so set `Csv::delimiter(b'{}')`", it.escape_ascii()),
            None => format!(
                "the header is `{text}`; if that is no header, see `Csv::skip_lines` and `Csv::without_header`"
            ),
        };
        let fields = shape.fields_for(&names);
        if fields.iter().all(Option::is_none) {
            return Err(format!("{}: {advice}", none_matches::<T>()));
        }
        if names.len() == 1 && other_delimiter.is_some() && !matches!(shape, Shape::Struct(_)) {
            return Err(format!("there is only one column: {advice}"));
        }
        if names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' ')) {
            return Err(
                "a space follows each delimiter; set `Csv::trim` to leave spaces out of the values".into()
            );
        }
        let mut seen = HashSet::new();
        if let Some(twice) = names.iter().find(|name| !name.is_empty() && !seen.insert(**name))
            && matches!(shape, Shape::Map | Shape::Any)
        {
            return Err(format!("there are two columns `{}`: {advice}", shorten(twice, 80)));
        }
        Ok(Self {
            fields: fields.iter().zip(&names).map(|(field, name)| field.unwrap_or(name)).collect(),
            named: names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            columns: columns.clone(),
            advice,
        })
    }
}

struct CsvDecoder {
    table: Table,
    partitions: Partitions,
    origin: u64,
}

/// Makes a record of the current row. Partitions are further columns.
struct Table {
    rows: Rows,
    header: Option<Header>,
    shape: Shape,
    /// The partitions that the header's fields end with.
    offered: u64,
}

impl Table {
    fn check_row(&self) -> Result<(), Flaw> {
        let (row, count) = (&self.rows.fields, self.rows.fields.len());
        let cause = match &self.header {
            Some(Header { columns, named, .. }) if count < *named || count > columns.len() => {
                format!("the header has {} columns, but the row has {count}", columns.len())
            }
            Some(Header { columns, .. }) if count > 1 && row == columns => {
                "the row repeats the header".to_owned()
            }
            None if count > self.shape.most_fields() => {
                format!("a record has {} fields, but the row has {count}", self.shape.most_fields())
            }
            _ => return Ok(()),
        };
        Err(self.rows.flaw(cause))
    }

    fn decode<T: Record>(&mut self, partitions: &Partitions) -> Result<T, Flaw> {
        self.check_row()?;
        match (&self.header, self.shape) {
            (Some(Header { columns, .. }), _) => {
                (self.rows.fields.len()..columns.len()).for_each(|_| self.rows.fields.push_field(""));
            }
            // Hive's own files have no header, and the partitions are a table's last columns.
            (None, Shape::Struct(fields)) => {
                let last = fields.iter().skip(self.rows.fields.len()).map(|field| partitions.get(field));
                for partition in last.collect::<Option<Vec<_>>>().unwrap_or_default() {
                    self.append(partition).map_err(|cause| self.rows.flaw(cause))?;
                }
            }
            (None, _) => {}
        }
        partitions.fill(|offer| self.deserialize(offer)).map_err(|error| self.explain(&error))
    }

    fn deserialize<T: Record>(&mut self, offer: Offer<'_>) -> Result<T, DeserializeError> {
        if let Some(header) = self.header.as_mut().filter(|_| offer.chosen | self.offered != 0) {
            if std::mem::replace(&mut self.offered, offer.chosen) != offer.chosen {
                header.fields.truncate(header.columns.len());
                header.fields.extend(offer.map(|partition| &partition.name));
            }
            self.rows.fields.truncate(header.columns.len());
            offer.into_iter().try_for_each(|it| self.append(it)).map_err(DeserializeError::custom)?;
        }
        loop {
            let names = self.header.as_ref().map(|header| &header.fields);
            match untyped::deserialize(&self.rows.fields, names, self.shape).map_err(csv::Error::into_kind) {
                Ok(record) => return Ok(record),
                Err(ErrorKind::Deserialize { err, .. }) if self.tidy(&err) => {}
                Err(ErrorKind::Deserialize { err, .. }) => return Err(err),
                Err(other) => return Err(DeserializeError::custom(format_args!("{other:?}"))),
            }
        }
    }

    fn append(&mut self, partition: &Partition) -> Result<(), String> {
        match &partition.value {
            Value::Null => self.rows.fields.push_field(""),
            Value::Text(text) => self.rows.fields.push_field(text),
            Value::Unknown(cause) => return Err(cause.clone()),
        }
        Ok(())
    }

    /// A number or truth value may be padded, or as spreadsheets write it: `TRUE`, `1.250E+03`. Says whether it was.
    fn tidy(&mut self, error: &DeserializeError) -> bool {
        use DeserializeErrorKind::{Message, ParseBool, ParseFloat, ParseInt};
        let row = &mut self.rows.fields;
        let at = match (error.kind(), error.field()) {
            (ParseBool(_) | ParseFloat(_) | ParseInt(_), Some(at)) => at,
            // Serde buffers the values of a flattened struct or an enum, and names a refused one only by its value.
            (Message(complaint), None) => {
                let refused = complaint
                    .strip_prefix("invalid type: floating point `")
                    .and_then(|it| it.split_once('`'));
                let refused =
                    refused.filter(|it| it.1.starts_with(", expected u") || it.1.starts_with(", expected i"));
                let Some(Ok(refused)) = refused.map(|it| it.0.parse::<f64>()) else { return false };
                let is_it = |value: &str| value.contains(['.', 'e', 'E']) && value.parse() == Ok(refused);
                let Some(at) = row.iter().position(is_it) else { return false };
                at as u64
            }
            _ => return false,
        };
        let value = row.get(at as usize).unwrap_or_default();
        let lower = value.trim().to_ascii_lowercase();
        let integer = as_integer(&lower).filter(|_| matches!(error.kind(), ParseInt(_) | Message(_)));
        let tidy = if lower == "true" || lower == "false" {
            &lower
        } else {
            integer.as_deref().unwrap_or(value.trim())
        };
        let differs = tidy != value;
        if differs {
            *row =
                (0..).zip(row.iter()).map(|(index, field)| if index == at { tidy } else { field }).collect();
        }
        differs
    }

    #[cold]
    fn explain(&self, error: &DeserializeError) -> Flaw {
        let complaint = error.kind().to_string();
        if let (Some(trouble), Some(header)) = (column_trouble(&complaint), &self.header) {
            return Flaw::fatal(self.rows.line, format!("{trouble}: {}", header.advice));
        }
        let at = error.field().map(|at| at as usize);
        let Some((at, value)) = at.and_then(|at| Some((at, self.rows.fields.get(at)?))) else {
            return self.rows.flaw(complaint);
        };
        let name = self.header.as_ref().and_then(|header| header.columns.get(at).or(header.fields.get(at)));
        let column = name.map_or_else(|| (at + 1).to_string(), |name| format!("`{}`", shorten(name, 80)));
        self.rows.flaw(format!("column {column} has `{}`: {complaint}", shorten(value, 80)))
    }
}

impl<T: Record> Decoder<T> for CsvDecoder {
    fn read(&mut self, limit: usize, out: &mut Decoded<T>) -> Result<bool> {
        let enough = self.table.rows.offset() + READ_BYTES;
        while out.has_room(limit) && self.table.rows.offset() < enough {
            match self.table.rows.next()? {
                Row::Fields => out.push(self.table.decode(&self.partitions)),
                Row::Blank => {}
                Row::Bad(flaw) => out.flaws.push(flaw),
                Row::End => return Ok(false),
            }
        }
        Ok(true)
    }

    fn position(&self) -> u64 {
        self.table.rows.offset()
    }

    fn origin(&self) -> u64 {
        self.origin
    }

    fn last_line(&self) -> u64 {
        self.table.rows.last_line()
    }
}
