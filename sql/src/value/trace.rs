//! Keys and rows as the trace of a failure and the list of hot keys show them. Without its type, a date is a number.

use super::packed::Reader;
use super::{Packed, Value};
use crate::row::Row;

/// Tells the runtime, to which both are only bytes.
pub(crate) fn register() {
    riffle::engine::describe_as(|key: &Packed| {
        let mut values = Vec::new();
        Reader(key).read_all(&mut values).map_or_else(|_| String::new(), |()| list(&values))
    });
    riffle::engine::describe_as(|row: &Row| format!("{}[{}]", row.kind.symbol(), list(&row.values)));
}

fn list(values: &[Value]) -> String {
    Vec::from_iter(values.iter().map(text)).join(", ")
}

fn text(value: &Value) -> String {
    match value {
        Value::Null | Value::Custom(_) => "NULL".to_owned(),
        Value::Boolean(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Double(number) => number.to_string(),
        Value::Decimal(number) => number.to_string(),
        Value::Text(text) => format!("'{}'", text.escape_debug()),
        Value::Bytes(bytes) => format!("b'{}'", bytes.escape_ascii()),
        Value::Timestamp(moment) => jiff::Timestamp::from_millisecond(moment.millis)
            .map_or_else(|_| moment.millis.to_string(), |time| time.strftime("%F %T%.f").to_string()),
        Value::List(items) => format!("[{}]", list(items)),
        Value::Map(entries) => {
            let entries = entries.iter().map(|(key, value)| format!("{}={}", text(key), text(value)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
    }
}
