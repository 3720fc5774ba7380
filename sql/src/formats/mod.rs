//! Flink's formats, with its options. All but Parquet turn one line or message into rows, and back.

#[cfg(feature = "avro")]
pub(crate) mod avro;
pub(crate) mod csv;
mod debezium;
mod json;
pub(crate) mod parquet;
mod raw;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use riffle::Result;
use riffle::engine::Trouble;

use crate::catalog::Table;
use crate::connectors::{Changes, Metadata, Options, Target};
use crate::error::Checked;
use crate::row::{Row, RowKind, Shape};
use crate::syntax::ast::ColumnOrigin;
use crate::types::Type;
use crate::value::text::{parse_date, parse_double, parse_time, parse_timestamp};
use crate::value::{Decimal, Value, wrap};

pub(crate) const OF_FILES: [&str; 5] = ["json", "csv", "raw", "debezium-json", "parquet"];
#[cfg(feature = "kafka")]
pub(crate) const OF_MESSAGES: [&str; 6] = ["json", "csv", "raw", "debezium-json", "avro", "avro-confluent"];

/// The physical columns that a format holds.
#[derive(Clone)]
pub(crate) struct Fields(pub Vec<Field>);

#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    pub stored_as: String,
    pub ty: Type,
    /// In a row that is written.
    pub position: usize,
    /// Whether each type within its own is `NOT NULL`, in the order in which they end, and then whether that is.
    #[cfg(feature = "avro")]
    pub not_null: Vec<bool>,
}

#[derive(Clone)]
pub(crate) enum Format {
    Json(json::Json),
    Csv(csv::Csv),
    Raw(raw::Raw),
    Debezium(debezium::Debezium),
    #[cfg(feature = "avro")]
    Avro(avro::AvroFormat),
}

pub(crate) enum Decoder {
    Json(json::Reader),
    Csv(csv::Csv, Vec<Target>),
    Raw(raw::Raw, Vec<Target>),
    Debezium(debezium::Reader),
    #[cfg(feature = "avro")]
    Avro(avro::AvroFormat, Vec<Target>),
}

impl Fields {
    pub fn of(table: &Table, is_held: impl Fn(&str) -> bool) -> Self {
        let written = table.columns.iter().filter(|it| {
            matches!(it.origin, ColumnOrigin::Physical(_) | ColumnOrigin::Metadata { is_virtual: false, .. })
        });
        let fields =
            written.enumerate().filter_map(|(position, column)| match (&column.origin, &column.name.text) {
                (ColumnOrigin::Physical(ty), name) if is_held(name) => Some(Field {
                    name: name.clone(),
                    stored_as: name.clone(),
                    ty: ty.clone(),
                    position,
                    #[cfg(feature = "avro")]
                    not_null: {
                        let is_key = table.primary_key.iter().any(|it| it.text == *name);
                        [&column.inner_not_null[..], &[column.is_not_null || is_key]].concat()
                    },
                }),
                _ => None,
            });
        Self(fields.collect())
    }

    /// These of a table's columns, under the names that the format has for them.
    pub fn among(&self, all: &[Target]) -> Vec<Target> {
        let target = |field: &Field| {
            all.iter()
                .find(|it| it.name == field.name)
                .map(|it| Target { name: field.stored_as.clone(), ..it.clone() })
        };
        self.0.iter().filter_map(target).collect()
    }

    fn refuse_any(&self, is_unfit: impl Fn(&Type) -> bool, format: &str, options: &Options) -> Checked<()> {
        match self.0.iter().find(|it| it.ty.has(&Type::is_interval) || is_unfit(&it.ty)) {
            Some(Field { name, ty, .. }) => {
                options.place.refuse(format_args!("`{name}` is {ty}, which `{format}` cannot hold"))
            }
            None => Ok(()),
        }
    }
}

impl Format {
    /// `scope` is what the keys of its options start with, before its name.
    pub fn new(name: &str, scope: &str, fields: &Fields, options: &mut Options) -> Checked<Self> {
        let prefix = format!("{scope}{name}.");
        Ok(match name {
            "json" => Self::Json(json::Json::new(&prefix, fields, options)?),
            "csv" => Self::Csv(csv::Csv::new(&prefix, fields, options)?),
            "raw" => Self::Raw(raw::Raw::new(&prefix, fields, options)?),
            "debezium-json" => Self::Debezium(debezium::Debezium::new(&prefix, fields, options)?),
            #[cfg(feature = "avro")]
            _ => Self::Avro(avro::AvroFormat::new(name == "avro-confluent", &prefix, fields, options)?),
            #[cfg(not(feature = "avro"))]
            _ => return options.place.refuse("this program was built without the feature `avro`"),
        })
    }

    /// `subject` is that of a schema registry, unless the table names another.
    #[cfg(feature = "kafka")]
    #[cfg_attr(not(feature = "avro"), allow(unused_variables))]
    pub fn with_default_subject(self, subject: String) -> Self {
        match self {
            #[cfg(feature = "avro")]
            Self::Avro(avro) => Self::Avro(avro.with_default_subject(subject)),
            other => other,
        }
    }

    pub fn changes(&self) -> Changes {
        if matches!(self, Self::Debezium(_)) { Changes::Retractions } else { Changes::Inserts }
    }

    pub fn metadata(&self) -> Metadata {
        if matches!(self, Self::Debezium(_)) { debezium::metadata() } else { Vec::new() }
    }

    pub fn ignores_errors(&self) -> bool {
        match self {
            Self::Json(json) | Self::Debezium(debezium::Debezium { json, .. }) => json.ignores_errors,
            Self::Csv(csv) => csv.ignores_errors,
            _ => false,
        }
    }

    /// `metadata` has the keys that are read, with their positions.
    pub fn decoder(&self, targets: Vec<Target>, metadata: &[(String, usize)]) -> Decoder {
        match self {
            Self::Json(json) => Decoder::Json(json.reader(&targets)),
            Self::Csv(csv) => Decoder::Csv(csv.clone(), targets),
            Self::Raw(raw) => Decoder::Raw(*raw, targets),
            Self::Debezium(debezium) => Decoder::Debezium(debezium.reader(&targets, metadata)),
            #[cfg(feature = "avro")]
            Self::Avro(avro) => Decoder::Avro(avro.clone(), targets),
        }
    }

    /// Appends a row. It is false if the row stands for no bytes at all.
    #[inline]
    pub fn write(&self, row: &Row, fields: &Fields, out: &mut Vec<u8>) -> Result<bool> {
        thread_local!(static TEXT: std::cell::RefCell<String> = const { std::cell::RefCell::new(String::new()) });
        TEXT.with_borrow_mut(|text| {
            text.clear();
            match self {
                Self::Json(json) => json.write(&row.values, fields, text)?,
                Self::Csv(csv) => csv.write(&row.values, fields, text),
                Self::Debezium(debezium) => debezium.write(row, fields, text)?,
                Self::Raw(raw) => return Ok(raw.write(&row.values, fields, out)),
                #[cfg(feature = "avro")]
                Self::Avro(avro) => return avro.write(&row.values, fields, out).map(|()| true),
            }
            out.extend_from_slice(text.as_bytes());
            Ok(true)
        })
    }
}

impl Decoder {
    /// Appends the rows that `bytes` holds. Each starts as `template`.
    #[inline]
    pub fn read(&self, bytes: &[u8], template: &[Value], rows: &mut Vec<Row>) -> Result<(), Trouble> {
        match self {
            Self::Json(reader) => reader.read(bytes, template, rows),
            Self::Csv(csv, targets) => csv.read_line(bytes, targets, template, rows),
            Self::Raw(raw, targets) => raw.read(bytes, targets, template, rows),
            Self::Debezium(reader) => reader.read(bytes, template, rows),
            #[cfg(feature = "avro")]
            Self::Avro(avro, targets) => avro.read(bytes, targets, template, rows).map_err(Trouble::Fatal),
        }
    }

    #[inline]
    pub fn read_text(&self, text: &str, template: &[Value], rows: &mut Vec<Row>) -> Result<(), Trouble> {
        match self {
            Self::Json(reader) => reader.read_text(text, template, rows),
            _ => self.read(text.as_bytes(), template, rows),
        }
    }

    /// For a message without a value.
    #[cfg(feature = "kafka")]
    pub fn read_absent(&self, template: &[Value], rows: &mut Vec<Row>) {
        rows.extend(matches!(self, Self::Raw(..)).then(|| row_from(template)));
    }
}

/// With room for its event time, and for what a calc makes of it.
#[inline]
fn row_from(template: &[Value]) -> Row {
    let mut values = Vec::with_capacity(template.len() + 3);
    values.extend_from_slice(template);
    Shape::default().row(RowKind::Insert, values)
}

/// A value that a format holds as text. `separator` stands between a date and its time.
fn parse(text: &str, ty: &Type, separator: char) -> Option<Value> {
    Some(match *ty {
        Type::Char(_) | Type::Varchar(_) => text.into(),
        Type::Boolean => text.trim().eq_ignore_ascii_case("true").into(),
        Type::Float | Type::Double => parse_double(text, ty)?.into(),
        Type::Decimal(precision, scale) => Decimal::parse(text.trim(), precision, scale)?.into(),
        Type::Binary(_) | Type::Varbinary(_) => BASE64_STANDARD.decode(text).ok()?.into(),
        Type::Date => parse_date(text).filter(|_| text.trim().len() == 10)?.into(),
        Type::Time(digits) => parse_time(text.trim(), 2)?.cut_to(digits).millis.into(),
        Type::Timestamp(digits) => {
            parse_timestamp(with_time(text, separator)?, separator)?.cut_to(digits).into()
        }
        Type::TimestampLtz(digits) => {
            parse_timestamp(with_time(text, separator)?.strip_suffix('Z')?, separator)?.cut_to(digits).into()
        }
        _ => text
            .trim()
            .parse()
            .ok()
            .filter(|it| ty.bits().is_some_and(|bits| wrap(*it, bits) == *it))
            .map(Value::Int)?,
    })
}

fn with_time(text: &str, separator: char) -> Option<&str> {
    Some(text.trim()).filter(|it| it.contains(separator))
}

/// As the name of a folder has it.
pub(crate) fn parse_partition(text: &str, ty: &Type) -> Option<Value> {
    parse(text, ty, 'T')
}

#[cold]
fn misfit(name: &str, text: &str, ty: &Type) -> String {
    let remedy = match ty {
        Type::Timestamp(_) if text.contains('T') => {
            "; for JSON, set `timestamp-format.standard` to 'ISO-8601'"
        }
        Type::TimestampLtz(_) => {
            "; it must end in `Z`, and `timestamp-format.standard` says whether it has a `T`"
        }
        _ => "",
    };
    format!("`{name}` is `{}`, which is no {ty}{remedy}", crate::error::shown(text))
}
