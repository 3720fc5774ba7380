//! What the library has read, with the meaning that its schema gives it.

use apache_avro::types::Value;
use apache_avro::{BigDecimal, Schema};

use super::codec::{Names, name_of};
use crate::connectors::datum::{Datum, Fitted, Misfit, Name, Time, TimeKind};

/// More digits than this after the point, or zeros before it, are no amount of anything.
pub(super) const MAX_SCALE: u64 = 1000;

/// What a logical type of time means, and the nanoseconds of its unit.
pub(super) fn time_of(schema: &Schema) -> Option<(TimeKind, i64)> {
    Some(match schema {
        Schema::Date => (TimeKind::Date, 86_400_000 * Time::MILLISECOND),
        Schema::TimeMillis => (TimeKind::Clock, Time::MILLISECOND),
        Schema::TimeMicros => (TimeKind::Clock, 1000),
        Schema::TimestampMillis => (TimeKind::Instant, Time::MILLISECOND),
        Schema::TimestampMicros => (TimeKind::Instant, 1000),
        Schema::TimestampNanos => (TimeKind::Instant, 1),
        Schema::LocalTimestampMillis => (TimeKind::Local, Time::MILLISECOND),
        Schema::LocalTimestampMicros => (TimeKind::Local, 1000),
        Schema::LocalTimestampNanos => (TimeKind::Local, 1),
        _ => return None,
    })
}

fn decimal(number: &BigDecimal) -> Fitted<Datum> {
    match number.fractional_digit_count().unsigned_abs() {
        ..=MAX_SCALE => Ok(Datum::Decimal(number.to_plain_string())),
        _ => Err(Misfit::new(format_args!("a decimal's scale is beyond {MAX_SCALE}"))),
    }
}

pub(super) fn datum_of(value: Value, schema: &Schema, names: &Names) -> Fitted<Datum> {
    let schema = names.follow(schema)?;
    let number = |count: i64| match time_of(schema) {
        Some((kind, unit)) => Datum::Time(Time { kind, nanos: i128::from(count) * i128::from(unit), unit }),
        None => Datum::Int(count.into()),
    };
    let field = |(name, value): (String, Value), schema| {
        let datum = datum_of(value, schema, names).map_err(|it| it.within(&name))?;
        Ok((name.into(), datum))
    };
    Ok(match (value, schema) {
        (Value::Null, _) => Datum::Null,
        (Value::Boolean(truth), _) => Datum::Bool(truth),
        (Value::Int(count) | Value::Date(count) | Value::TimeMillis(count), _) => number(count.into()),
        (
            Value::Long(count)
            | Value::TimeMicros(count)
            | Value::TimestampMillis(count)
            | Value::TimestampMicros(count)
            | Value::TimestampNanos(count)
            | Value::LocalTimestampMillis(count)
            | Value::LocalTimestampMicros(count)
            | Value::LocalTimestampNanos(count),
            _,
        ) => number(count),
        (Value::Float(number), _) => Datum::Float(number.into()),
        (Value::Double(number), _) => Datum::Float(number),
        (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => Datum::Bytes(bytes),
        (Value::Duration(duration), _) => Datum::Bytes(<[u8; 12]>::from(duration).into()),
        (Value::String(text) | Value::Enum(_, text), _) => Datum::Text(text),
        (Value::Uuid(uuid), _) => Datum::Text(uuid.to_string()),
        (Value::BigDecimal(number), _) => decimal(&number)?,
        (Value::Decimal(digits), Schema::Decimal(it)) => {
            decimal(&BigDecimal::new(digits.into(), it.scale as i64))?
        }
        (Value::Array(items), Schema::Array(array)) => {
            Datum::List(items.into_iter().map(|it| datum_of(it, &array.items, names)).collect::<Fitted<_>>()?)
        }
        (Value::Map(entries), Schema::Map(map)) => {
            // The library has lost their order, and a job's result should not differ from run to run.
            let mut entries =
                entries.into_iter().map(|it| field(it, &map.types)).collect::<Fitted<Vec<_>>>()?;
            entries.sort_by(|(one, _): &(Name, _), (other, _)| one.cmp(other));
            Datum::Fields(entries)
        }
        (Value::Record(values), Schema::Record(record)) => {
            let fields = values.into_iter().zip(&record.fields).map(|(value, it)| field(value, &it.schema));
            Datum::Fields(fields.collect::<Fitted<_>>()?)
        }
        (Value::Union(index, value), Schema::Union(union)) => {
            let branch = names.follow(union.get_variant(index as usize).map_err(Misfit::new)?)?;
            match datum_of(*value, branch, names)? {
                datum
                    if datum == Datum::Null
                        || union.variants().len() <= 1 + usize::from(union.is_nullable()) =>
                {
                    datum
                }
                datum => Datum::Variant(name_of(branch).into(), Box::new(datum)),
            }
        }
        _ => return Err(Misfit::new("a value is not of its schema's type")),
    })
}
