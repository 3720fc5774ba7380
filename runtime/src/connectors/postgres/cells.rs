//! Values as the text that the server casts from and to. So any type has a form here, also one of an extension.

use std::fmt::Write;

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
    let text = match (datum, kind) {
        (Datum::Null, _) => return Ok(None),
        (Datum::List(items), _) if is_array => array_of(items, kind)?,
        (Datum::Text(text) | Datum::Decimal(text) | Datum::Json(text), _) if kind != Kind::Bytes => text,
        (datum, Kind::Bytes) => {
            let bytes = datum
                .bytes()
                .ok_or_else(|| Misfit::new(format_args!("it is {}, not bytes", datum.kind())))?;
            bytes.iter().fold("\\x".to_owned(), |mut text, byte| {
                _ = write!(text, "{byte:02x}");
                text
            })
        }
        (Datum::Int(count), Kind::Time(kind)) => {
            Time { kind, nanos: count.saturating_mul(Time::MILLISECOND.into()), unit: 1 }.text()?
        }
        (Datum::Time(time), _) => time.text()?,
        (Datum::Bool(truth), _) => truth.to_string(),
        (Datum::Int(number), _) => number.to_string(),
        (Datum::Float(number), _) if kind != Kind::Json => number.to_string(),
        (nested, _) => serde_json::to_string(&nested).map_err(Misfit::new)?,
    };
    if text.contains('\0') {
        Err(Misfit::new("PostgreSQL's text cannot hold a zero character"))
    } else {
        Ok(Some(text))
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
