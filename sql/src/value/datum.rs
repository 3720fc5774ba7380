//! Values from and to the systems that have types of their own: Avro and PostgreSQL.

use riffle::engine::{Datum, Time, TimeKind};

use super::time::DAY;
use super::{Decimal, Moment, Value, wrap};
use crate::types::Type;

const MILLISECOND: i128 = Time::MILLISECOND as i128;
/// Nanoseconds that a timestamp's milliseconds can count.
const TIMES: std::ops::Range<i128> = i64::MIN as i128 * MILLISECOND..i64::MAX as i128 * MILLISECOND;

pub(crate) fn datum_of(value: &Value, ty: &Type) -> Datum {
    let time = |kind, nanos| Datum::Time(Time { kind, nanos, unit: Time::MILLISECOND });
    match (value, ty) {
        (Value::Null | Value::Custom(_), _) => Datum::Null,
        (Value::Boolean(truth), _) => Datum::Bool(*truth),
        (Value::Int(days), Type::Date) => time(TimeKind::Date, i128::from(days * DAY) * MILLISECOND),
        (Value::Int(millis), Type::Time(_)) => time(TimeKind::Clock, i128::from(*millis) * MILLISECOND),
        (Value::Int(number), _) => Datum::Int((*number).into()),
        (Value::Double(number), _) => Datum::Float(*number),
        (Value::Decimal(number), _) => Datum::Decimal(number.to_string()),
        (Value::Text(text), _) => Datum::Text(text.as_str().into()),
        (Value::Bytes(_), _) => Datum::Bytes(value.bytes().into()),
        (Value::Timestamp(moment), Type::TimestampLtz(_)) => time(TimeKind::Instant, moment.to_nanos()),
        (Value::Timestamp(moment), _) => time(TimeKind::Local, moment.to_nanos()),
        (Value::List(values), Type::Row(fields)) => Datum::Fields(
            fields
                .iter()
                .zip(values)
                .map(|((name, ty), value)| (name.clone().into(), datum_of(value, ty)))
                .collect(),
        ),
        (Value::List(items), _) => {
            let ty = ty.parts().pop().unwrap_or(ty);
            Datum::List(items.iter().map(|item| datum_of(item, ty)).collect())
        }
        (Value::Map(entries), _) => {
            let ty = ty.entry().map_or(ty, |(_, value)| value);
            Datum::Fields(
                entries.iter().map(|(key, it)| (key.text().to_owned().into(), datum_of(it, ty))).collect(),
            )
        }
    }
}

/// `name` is for the message.
pub(crate) fn value_of(datum: Datum, ty: &Type, name: &str) -> Result<Value, String> {
    let (kind, all) = (datum.kind(), |items: Vec<Datum>, ty| {
        items.into_iter().map(|it| value_of(it, ty, name)).collect::<Result<Vec<_>, _>>()
    });
    let value = match (datum, ty) {
        (Datum::Variant(_, datum), _) => return value_of(*datum, ty, name),
        (Datum::List(items), Type::Array(ty)) => Some(Value::list_of(all(items, ty)?)),
        (Datum::Fields(mut given), Type::Row(fields)) => {
            let field = |(name, ty): &(String, Type)| value_of(take(&mut given, name), ty, name);
            Some(Value::list_of(fields.iter().map(field).collect::<Result<Vec<_>, _>>()?))
        }
        (Datum::Fields(entries), _) if let Some((_, ty)) = ty.entry() => {
            let (keys, values): (Vec<_>, _) =
                entries.into_iter().map(|(key, it)| (Value::from(&*key), it)).unzip();
            Some(Value::map_of(keys.into_iter().zip(all(values, ty)?)))
        }
        (datum, _) => scalar(datum, ty),
    };
    value.ok_or_else(|| format!("`{name}` is {kind} that {ty} cannot hold; declare it with another type"))
}

/// A field that is not there is NULL.
pub(crate) fn take(fields: &mut [(std::borrow::Cow<'static, str>, Datum)], name: &str) -> Datum {
    fields.iter_mut().find(|(it, _)| it == name).map(|(_, datum)| std::mem::take(datum)).unwrap_or_default()
}

fn scalar(datum: Datum, ty: &Type) -> Option<Value> {
    let moment = |nanos: i128| TIMES.contains(&nanos).then(|| Moment::from_nanos(nanos));
    let integer = |number: i128| {
        i64::try_from(number)
            .ok()
            .filter(|it| ty.bits().is_some_and(|bits| wrap(*it, bits) == *it))
            .map(Value::Int)
    };
    let double =
        |number: f64| Value::Double(if *ty == Type::Float { f64::from(number as f32) } else { number });
    Some(match (datum, ty) {
        (Datum::Null, _) => Value::Null,
        (Datum::Bool(truth), Type::Boolean) => truth.into(),
        (Datum::Text(text) | Datum::Json(text) | Datum::Decimal(text), _) if ty.is_text() => text.into(),
        (Datum::Bytes(bytes), _) if ty.is_text() => String::from_utf8(bytes).ok()?.into(),
        (Datum::Bytes(bytes), _) if ty.is_binary() => bytes.into(),
        (Datum::Text(text), _) if ty.is_binary() => text.into_bytes().into(),
        (Datum::Float(number), _) if ty.is_approximate() => double(number),
        (Datum::Int(number), _) if ty.is_approximate() => double(number as f64),
        (Datum::Decimal(text), _) if ty.is_approximate() => double(text.parse().ok()?),
        (Datum::Int(number), &Type::Decimal(precision, scale)) => {
            Decimal::new(number, 0).fit(precision, scale)?.into()
        }
        (Datum::Decimal(text), &Type::Decimal(precision, scale)) => {
            Decimal::parse(&text, precision, scale)??.into()
        }
        (Datum::Decimal(text), _) => integer(text.parse().ok()?)?,
        (Datum::Int(number), Type::Date) => i64::from(i32::try_from(number).ok()?).into(),
        // As in Flink, a plain number counts milliseconds.
        (Datum::Int(millis), _) if ty.is_temporal() => {
            let nanos = millis.checked_mul(MILLISECOND)?;
            let kind = if ty.is_timestamp() { TimeKind::Instant } else { TimeKind::Clock };
            scalar(Datum::Time(Time { kind, nanos, unit: 1 }), ty)?
        }
        (Datum::Int(number), _) => integer(number)?,
        (Datum::Time(Time { kind: TimeKind::Clock, nanos, .. }), &Type::Time(digits)) => {
            moment(nanos)?.cut_to(digits).millis.into()
        }
        (Datum::Time(time), _) if ty.is_integer() => integer(time.count())?,
        (Datum::Time(Time { kind: TimeKind::Clock, .. }), _) => return None,
        (Datum::Time(time), Type::Date) => moment(time.nanos)?.days().into(),
        (Datum::Time(time), &(Type::Timestamp(digits) | Type::TimestampLtz(digits))) => {
            moment(time.nanos)?.cut_to(digits).into()
        }
        _ => return None,
    })
}
