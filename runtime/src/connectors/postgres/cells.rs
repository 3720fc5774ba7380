//! Values as the text that the server casts from and to. So any type has a form here, also one of an extension.

use std::fmt::Write;
use std::ops::Range;

use serde::{Serialize, Serializer};

use crate::connectors::datum::{Datum, Fitted, Misfit, Time, TimeKind};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Bool,
    Integer,
    Float,
    Numeric,
    Bytes,
    Json,
    Time(TimeKind),
    Other,
}

impl Kind {
    pub fn of(type_name: &str) -> Self {
        match type_name {
            "bool" => Self::Bool,
            "int2" | "int4" | "int8" => Self::Integer,
            "float4" | "float8" => Self::Float,
            "numeric" => Self::Numeric,
            "bytea" => Self::Bytes,
            "json" | "jsonb" => Self::Json,
            "date" => Self::Time(TimeKind::Date),
            "time" => Self::Time(TimeKind::Clock),
            "timestamp" => Self::Time(TimeKind::Local),
            "timestamptz" => Self::Time(TimeKind::Instant),
            _ => Self::Other,
        }
    }
}

/// An array comes as JSON, with its items as text.
pub(super) fn read(text: &str, kind: Kind, is_array: bool) -> Fitted<Datum> {
    fn items(json: &serde_json::Value, kind: Kind) -> Fitted<Datum> {
        match json {
            serde_json::Value::Array(all) => {
                all.iter().map(|it| items(it, kind)).collect::<Fitted<_>>().map(Datum::List)
            }
            other => other.as_str().map_or(Ok(Datum::Null), |text| read(text, kind, false)),
        }
    }
    Ok(match kind {
        _ if is_array => items(&serde_json::from_str(text).map_err(Misfit::new)?, kind)?,
        Kind::Bool => Datum::Bool(text.starts_with('t')),
        Kind::Integer => Datum::Int(text.parse().map_err(Misfit::new)?),
        Kind::Float => Datum::Float(text.parse().map_err(Misfit::new)?),
        Kind::Numeric => Datum::Decimal(text.into()),
        Kind::Bytes => {
            let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
            let bytes = (2..text.len())
                .step_by(2)
                .map(byte)
                .collect::<Option<_>>()
                .filter(|_| text.starts_with("\\x"));
            Datum::Bytes(
                bytes.ok_or_else(|| Misfit::new("it is not in hex; set the server's `bytea_output`"))?,
            )
        }
        Kind::Json => Datum::Json(text.into()),
        // `infinity`, and a year before 1, stay text.
        Kind::Time(kind) => {
            Time::parse(text, kind, Time::MILLISECOND).map_or_else(|| Datum::Text(text.into()), Datum::Time)
        }
        Kind::Other => Datum::Text(text.into()),
    })
}

/// `None` is NULL.
pub(super) fn text_of(datum: Datum, kind: Kind, is_array: bool) -> Fitted<Option<String>> {
    let mut text = String::new();
    Ok(write_text(datum, kind, is_array, &mut text)?.map(|_| text))
}

/// Returns where in `out` it is, unless it is NULL.
fn write_text(datum: Datum, kind: Kind, is_array: bool, out: &mut String) -> Fitted<Option<Range<usize>>> {
    let start = out.len();
    match (datum, kind) {
        (Datum::Null, _) => return Ok(None),
        (Datum::List(items), _) if is_array => *out += &array_of(items, kind)?,
        (Datum::Text(text) | Datum::Decimal(text) | Datum::Json(text), _) if kind != Kind::Bytes => {
            if text.contains('\0') {
                return Err(Misfit::new("PostgreSQL's text cannot hold a zero character"));
            }
            *out += &text;
        }
        (datum, Kind::Bytes) => {
            let bytes = datum
                .bytes()
                .ok_or_else(|| Misfit::new(format_args!("it is {}, not bytes", datum.kind())))?;
            *out += "\\x";
            bytes.iter().for_each(|byte| _ = write!(out, "{byte:02x}"));
        }
        (Datum::Int(count), Kind::Time(kind)) => {
            Time { kind, nanos: count.saturating_mul(Time::MILLISECOND.into()), unit: 1 }.write(out)?;
        }
        (Datum::Time(time), _) => time.write(out)?,
        (Datum::Bool(truth), _) => _ = write!(out, "{truth}"),
        (Datum::Int(number), _) => *out += itoa::Buffer::new().format(number),
        (Datum::Float(number), _) if kind != Kind::Json => _ = write!(out, "{number}"),
        (nested, _) => *out += &serde_json::to_string(&nested).map_err(Misfit::new)?,
    }
    Ok(Some(start..out.len()))
}

/// The texts of one row. It is used again for the next, so a cell allocates nothing.
#[derive(Default)]
pub(super) struct Cells {
    text: String,
    spans: Vec<Option<Range<usize>>>,
}

impl Cells {
    pub fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
    }

    pub fn push(&mut self, datum: Datum, kind: Kind, is_array: bool) -> Fitted<()> {
        write_text(datum, kind, is_array, &mut self.text).map(|span| self.spans.push(span))
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        self.text.get(self.spans.get(index)?.clone()?)
    }
}

impl Serialize for Cells {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.spans.len()).map(|index| self.get(index)))
    }
}

fn array_of(items: Vec<Datum>, kind: Kind) -> Fitted<String> {
    let item = |item: Datum| match item {
        Datum::List(inner) if !matches!(kind, Kind::Bytes | Kind::Json) => array_of(inner, kind),
        other => Ok(text_of(other, kind, false)?.map_or("NULL".into(), |text| {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        })),
    };
    Ok(format!("{{{}}}", items.into_iter().map(item).collect::<Fitted<Vec<_>>>()?.join(",")))
}
