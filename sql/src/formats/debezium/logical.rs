//! Decimals and times as Debezium writes them by default: bytes in base64, and counts of some unit. Only the schema in a message
//! says what those mean.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use crate::formats::{misfit, parse};
use crate::types::Type;
use crate::value::{Decimal, Moment, Value};

/// As Kafka Connect writes it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Schema {
    field: String,
    name: String,
    parameters: HashMap<String, String>,
    fields: Vec<Schema>,
}

#[derive(Deserialize)]
struct VariableDecimal {
    scale: i32,
    value: String,
}

/// Whether a column of this type is first read as text, and then [`convert`]ed.
pub(super) fn may_be_encoded(ty: &Type) -> bool {
    ty.is_temporal() || ty.is_approximate() || matches!(ty, Type::Decimal(..))
}

impl Schema {
    /// That of a column, from that of a change.
    pub fn of_column(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|it| it.field == "after")?.fields.iter().find(|it| it.field == name)
    }
}

/// `separator` stands between a date and its time, in text that has no schema.
pub(super) fn convert(
    text: &str,
    name: &str,
    ty: &Type,
    schema: Option<&Schema>,
    separator: char,
) -> Result<Value, String> {
    let class = schema.map_or("", |it| it.name.rsplit('.').next().unwrap_or_default());
    let time = |unit: i128| {
        let moment = Moment::from_nanos(i128::from(text.parse::<i64>().ok()?) * unit);
        match *ty {
            Type::Time(digits) if !class.ends_with("stamp") => Some(moment.cut_to(digits).millis.into()),
            Type::Timestamp(digits) | Type::TimestampLtz(digits) if class.ends_with("stamp") => {
                Some(moment.cut_to(digits).into())
            }
            _ => None,
        }
    };
    let value = match (class, ty) {
        ("Decimal", _) => schema
            .and_then(|it| it.parameters.get("scale")?.parse().ok())
            .and_then(|scale| number(text, scale, ty)),
        ("VariableScaleDecimal", _) => serde_json::from_str(text)
            .ok()
            .and_then(|VariableDecimal { scale, value }| number(&value, scale, ty)),
        ("Time" | "Timestamp", _) => time(1_000_000),
        ("MicroTime" | "MicroTimestamp", _) => time(1000),
        ("NanoTime" | "NanoTimestamp", _) => time(1),
        ("ZonedTimestamp", &Type::Timestamp(digits)) => parse(text, &Type::TimestampLtz(digits), 'T'),
        ("ZonedTimestamp", _) => parse(text, ty, 'T'),
        (_, Type::Date) if let Ok(days) = text.parse::<i32>() => Some(i64::from(days).into()),
        _ => parse(text, ty, separator),
    };
    value.ok_or_else(|| match schema {
        None if ty.is_numeric() => {
            format!("{}. {NEEDS_SCHEMA}, or `decimal.handling.mode` to `string`", misfit(name, text, ty))
        }
        None if text.parse::<i64>().is_ok() => {
            format!("`{name}` is a number, in a unit that is not known. {NEEDS_SCHEMA}")
        }
        _ => misfit(name, text, ty),
    })
}

const NEEDS_SCHEMA: &str =
    "Set `debezium-json.schema-include` and Debezium's `value.converter.schemas.enable` to true";

/// `digits` is a signed big-endian integer in base64.
fn number(digits: &str, scale: i32, ty: &Type) -> Option<Value> {
    let bytes = BASE64_STANDARD.decode(digits).ok().filter(|it| it.len() <= 16)?;
    let sign = i128::from(bytes.first()?.cast_signed() >> 7);
    let text = format!(
        "{}e{}",
        bytes.iter().fold(sign, |number, byte| number << 8 | i128::from(*byte)),
        scale.checked_neg()?
    );
    match *ty {
        Type::Decimal(precision, scale) => Some(Decimal::parse(&text, precision, scale)??.into()),
        _ => parse(&text, ty, ' ').filter(|_| ty.is_approximate()),
    }
}
