//! A value on its way between a record and a system that has types of its own, as Avro and PostgreSQL have.
//!
//! Serde knows no times or decimals. So those take the form that the record's field asks for: text or a number.

mod from_record;
mod into_record;
mod time;

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

pub use self::time::{Time, TimeKind};

pub(super) type Name = Cow<'static, str>;

/// It is no part of the public API.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub enum Datum {
    #[default]
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Decimal(String),
    Text(String),
    Bytes(Vec<u8>),
    Time(Time),
    Json(String),
    List(Vec<Datum>),
    /// Of a struct or a map.
    Fields(Vec<(Name, Datum)>),
    /// Of an enum or a union.
    Variant(Name, Box<Datum>),
}

/// Why a value does not fit, and where it is in its record.
#[derive(Debug)]
pub struct Misfit {
    path: String,
    cause: String,
}

pub(super) type Fitted<T> = Result<T, Misfit>;

impl Datum {
    pub(super) fn of(record: &(impl Serialize + ?Sized)) -> Fitted<Self> {
        record.serialize(from_record::ToDatum)
    }

    pub(super) fn into_record<T: DeserializeOwned>(self) -> Fitted<T> {
        T::deserialize(self)
    }

    /// A `Vec<u8>` is serialised as a list.
    pub(super) fn bytes(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Bytes(bytes) => Some(bytes.into()),
            Self::Text(text) => Some(text.as_bytes().into()),
            Self::List(items) => items
                .iter()
                .map(|it| if let Self::Int(byte) = it { u8::try_from(*byte).ok() } else { None })
                .collect(),
            _ => None,
        }
    }

    /// For messages, which do not quote a record.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a floating-point number",
            Self::Decimal(_) => "a decimal",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::Time(_) => "a date or a time",
            Self::Json(_) => "JSON",
            Self::List(_) => "a list",
            Self::Fields(_) => "a record or a map",
            Self::Variant(_, value) => value.kind(),
        }
    }
}

/// As JSON would have the record that it came from.
impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(truth) => out.serialize_bool(*truth),
            Self::Int(number) => out.serialize_i128(*number),
            Self::Float(number) if number.is_finite() => out.serialize_f64(*number),
            Self::Float(_) => Err(serde::ser::Error::custom("JSON has no NaN and no infinity")),
            Self::Decimal(text) | Self::Text(text) | Self::Json(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.serialize_bytes(bytes),
            Self::Time(time) => out.serialize_str(&time.text().map_err(serde::ser::Error::custom)?),
            Self::List(items) => out.collect_seq(items),
            Self::Fields(fields) => out.collect_map(fields.iter().map(|(name, value)| (name, value))),
            Self::Variant(name, value) => out.collect_map([(name, value)]),
        }
    }
}

impl Misfit {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self { path: String::new(), cause: cause.to_string() }
    }

    pub(super) fn within(self, field: &str) -> Self {
        let path = if self.path.is_empty() { field.to_owned() } else { format!("{field}.{}", self.path) };
        Self { path, ..self }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() {
            f.write_str(&self.cause)
        } else {
            write!(f, "`{}`: {}", self.path, self.cause)
        }
    }
}

impl std::error::Error for Misfit {}

impl serde::ser::Error for Misfit {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl serde::de::Error for Misfit {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::new(cause)
    }
}
