//! `CAST`.

use std::sync::Arc;

use riffle::Result;

use super::{Body, Expr, function};
use crate::error::shown;
use crate::types::{Type, UNLIMITED};
use crate::value::text::{parse_date, parse_double, parse_time, parse_timestamp, write_cast};
use crate::value::time::{DAY, Zone};
use crate::value::{Decimal, Moment, Value, wrap};

/// It is never given NULL.
pub(crate) type Caster = Arc<dyn Fn(&Value) -> Result<Value> + Send + Sync>;

impl Expr {
    /// With `is_try`, a value that cannot be converted is NULL.
    pub fn cast_or_try(self, to: &Type, zone: &Zone, is_try: bool) -> Result<Self, String> {
        if keeps_values(&self.ty, to) {
            return Ok(Self { ty: to.clone(), ..self });
        }
        let cast = caster(&self.ty, to, zone).ok_or_else(|| {
            let remedy = match (&self.ty, to) {
                (from, to) if from.is_numeric() && to.is_timestamp() => "; use `TO_TIMESTAMP_LTZ`",
                (from, to) if from.is_timestamp() && to.is_numeric() => {
                    "; use `UNIX_TIMESTAMP(CAST(… AS STRING))`"
                }
                _ => "",
            };
            format!("{} cannot be cast to {to}{remedy}", self.ty)
        })?;
        let body = Body::Strict(function(move |it| {
            cast(it[0]).or_else(|error| is_try.then(Value::default).ok_or(error))
        }));
        Ok(Self::call(if is_try { "TRY_CAST" } else { "CAST" }, vec![self], to.clone(), body))
    }

    pub fn cast(self, to: &Type, zone: &Zone) -> Result<Self, String> {
        self.cast_or_try(to, zone, false)
    }
}

fn keeps_values(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Null, _) | (Type::Float, Type::Double) => true,
        (from, to) if from.is_integer() => from.bits() <= to.bits(),
        (&Type::Decimal(p1, s1), &Type::Decimal(p2, s2)) => s1 == s2 && p1 <= p2,
        (Type::Char(a) | Type::Varchar(a), Type::Varchar(b)) => a <= b,
        (Type::Binary(a) | Type::Varbinary(a), Type::Varbinary(b)) => a <= b,
        (Type::Time(a), Type::Time(b)) | (Type::Timestamp(a), Type::Timestamp(b)) => a <= b,
        (Type::TimestampLtz(a), Type::TimestampLtz(b)) => a <= b,
        _ if from.is_nested() => {
            is_same_shape(from, to) && from.parts().iter().zip(to.parts()).all(|(a, b)| keeps_values(a, b))
        }
        _ => from == to,
    }
}

fn is_same_shape(from: &Type, to: &Type) -> bool {
    std::mem::discriminant(from) == std::mem::discriminant(to) && from.parts().len() == to.parts().len()
}

fn always(cast: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Option<Caster> {
    Some(Arc::new(move |value| Ok(cast(value))))
}

/// `None` if Flink has no such cast.
pub(crate) fn caster(from: &Type, to: &Type, zone: &Zone) -> Option<Caster> {
    let (source, target, zone) = (from.clone(), to.clone(), zone.clone());
    match (from, to) {
        _ if keeps_values(from, to) => always(Value::clone),
        _ if to.is_text() && !from.has(&Type::is_interval) => always(move |value| {
            let mut text = String::new();
            write_cast(value, &source, &zone, &mut text);
            to_length(text, &target).into()
        }),
        (_, &(Type::Binary(length) | Type::Varbinary(length))) if from.is_binary() || from.is_text() => {
            always(move |value| {
                let mut bytes = value.bytes().to_vec();
                let length = if matches!(target, Type::Binary(_)) {
                    length as usize
                } else {
                    bytes.len().min(length as usize)
                };
                bytes.resize(length, 0);
                bytes.into()
            })
        }
        _ if from.is_text() && (to.is_numeric() || to.is_temporal() || *to == Type::Boolean) => {
            Some(Arc::new(move |value| {
                parse(value.text(), &target, &zone).ok_or_else(|| {
                    format!(
                        "'{}' cannot be cast to {target}; `TRY_CAST` would give NULL",
                        shown(value.text())
                    )
                    .into()
                })
            }))
        }
        (Type::Boolean, _) if to.is_numeric() => {
            let cast = caster(&Type::TinyInt, to, &zone)?;
            Some(Arc::new(move |value| cast(&Value::Int(value.is_true().into()))))
        }
        (_, Type::Boolean) if from.is_integer() => always(|value| (value.int() != 0).into()),
        _ if from.is_numeric() && to.is_numeric() => between_numbers(to),
        _ if from.is_temporal() && to.is_temporal() => between_times(source, target, zone),
        _ if from.is_nested() && is_same_shape(from, to) => {
            let parts = from.parts().into_iter().zip(to.parts()).map(|(from, to)| caster(from, to, &zone));
            let parts: Vec<_> = parts.collect::<Option<_>>()?;
            Some(Arc::new(move |value| cast_nested(value, &parts)))
        }
        _ => None,
    }
}

fn to_length(mut text: String, ty: &Type) -> String {
    let Some(length) = ty.length().filter(|it| *it != UNLIMITED).map(|it| it as usize) else { return text };
    match text.char_indices().nth(length) {
        Some((end, _)) => text.truncate(end),
        None if matches!(ty, Type::Char(_)) => {
            text.extend(std::iter::repeat_n(' ', length - text.chars().count()))
        }
        None => {}
    }
    text
}

fn between_numbers(to: &Type) -> Option<Caster> {
    match *to {
        Type::Float => always(|value| match value {
            Value::Int(number) => f64::from(*number as f32).into(),
            other => f64::from(other.double() as f32).into(),
        }),
        Type::Double => always(|value| value.double().into()),
        Type::Decimal(precision, scale) => Some(Arc::new(move |value| match value {
            Value::Double(number) => Decimal::parse(&format!("{number:e}"), precision, scale)
                .map(Value::from)
                .ok_or_else(|| format!("{number} cannot be cast to DECIMAL").into()),
            other => Ok(other.decimal().fit(precision, scale).into()),
        })),
        _ => {
            let bits = to.bits()?;
            always(move |value| {
                let number = match value {
                    Value::Double(number) if bits == 64 => *number as i64,
                    Value::Double(number) => (*number as i32).into(),
                    Value::Decimal(number) => number.to_i64(),
                    other => other.int(),
                };
                wrap(number, bits).into()
            })
        }
    }
}

/// With only so many digits of the second. Flink rounds towards 1970 where it keeps fewer than three.
fn cut(moment: Moment, precision: u8) -> Moment {
    match 3_u32.checked_sub(precision.into()) {
        Some(fewer) => Moment::from_millis(moment.millis - moment.millis % 10_i64.pow(fewer)),
        None => moment.cut_to(precision),
    }
}

fn between_times(from: Type, to: Type, zone: Zone) -> Option<Caster> {
    if matches!((&from, &to), (Type::Date, Type::Time(_)) | (Type::Time(_), Type::Date)) {
        return None;
    }
    always(move |value| {
        let local = match (&from, &to) {
            (Type::TimestampLtz(_), Type::TimestampLtz(digits)) => {
                return cut(value.moment(), *digits).into();
            }
            // Flink rounds towards 1970 here too.
            (Type::Timestamp(_), Type::Date) => return (value.moment().millis / DAY).into(),
            (Type::Timestamp(_), Type::Time(digits)) => cut(value.moment(), *digits),
            (Type::Date, _) => Moment::from_millis(value.int() * DAY),
            (Type::Time(_), _) => Moment::from_millis(value.int()),
            (Type::TimestampLtz(_), _) => zone.to_local(value.moment()),
            _ => value.moment(),
        };
        match to {
            Type::Date => local.days().into(),
            Type::Time(digits) => local.cut_to(digits).millis_of_day().into(),
            Type::Timestamp(digits) => cut(local, digits).into(),
            Type::TimestampLtz(digits) => cut(zone.to_instant(local), digits).into(),
            _ => Value::Null,
        }
    })
}

fn parse(text: &str, to: &Type, zone: &Zone) -> Option<Value> {
    let is_any = |words: [&str; 5]| words.iter().any(|it| it.eq_ignore_ascii_case(text));
    Some(match *to {
        Type::Boolean if is_any(["t", "true", "y", "yes", "1"]) => true.into(),
        Type::Boolean if is_any(["f", "false", "n", "no", "0"]) => false.into(),
        Type::Float | Type::Double => parse_double(text, to)?.into(),
        Type::Decimal(precision, scale) => Decimal::parse(text.trim(), precision, scale)?.into(),
        Type::Date => parse_date(text)?.into(),
        Type::Time(digits) => parse_time(text.trim(), 1)?.cut_to(digits).millis.into(),
        Type::Timestamp(digits) => parse_timestamp(text.trim(), ' ')?.cut_to(digits).into(),
        Type::TimestampLtz(digits) => {
            zone.to_instant(parse_timestamp(text.trim(), ' ')?.cut_to(digits)).into()
        }
        _ => {
            let text = text.trim_matches(' ');
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let number = if whole.trim_start_matches(['+', '-']).is_empty() && text.contains('.') {
                0
            } else {
                whole.parse().ok()?
            };
            (fraction.bytes().all(|it| it.is_ascii_digit()) && wrap(number, to.bits()?) == number)
                .then_some(number)?
                .into()
        }
    })
}

fn cast_nested(value: &Value, parts: &[Caster]) -> Result<Value> {
    let cast = |value: &Value, part: Option<&Caster>| match part {
        Some(cast) if !value.is_null() => cast(value),
        _ => Ok(value.clone()),
    };
    if let Value::Map(entries) = value {
        let entries =
            entries.iter().map(|(key, value)| Ok((cast(key, parts.first())?, cast(value, parts.get(1))?)));
        return Ok(Value::map_of(entries.collect::<Result<Vec<_>>>()?));
    }
    let items = value.list().iter().zip(parts.iter().cycle()).map(|(item, part)| cast(item, Some(part)));
    items.collect::<Result<_>>().map(Value::List)
}
