//! Values as text and back, as Flink and Java do it.

use std::fmt::{LowerExp, Write};

use jiff::civil::Date;

use super::time::{DAY, HOUR, MINUTE, SECOND, Zone, date_of, days_of};
use super::{Moment, Value};
use crate::types::Type;

pub(crate) fn write_int(number: i64, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(number));
}

#[inline]
pub(crate) fn write_padded(number: i64, width: usize, out: &mut String) {
    match u8::try_from(number) {
        Ok(number @ ..100) if width == 2 => {
            out.extend([number / 10, number % 10].map(|it| char::from(b'0' + it)))
        }
        _ => write_any_padded(number, width, out),
    }
}

fn write_any_padded(number: i64, width: usize, out: &mut String) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number.unsigned_abs());
    out.extend((number < 0).then_some('-'));
    out.extend(std::iter::repeat_n('0', width.saturating_sub(digits.len())));
    out.push_str(digits);
}

/// The fewest digits that tell a number from all others, and the power of ten of the first.
fn shortest(number: impl LowerExp) -> (String, i32) {
    let text = format!("{number:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.replace(['-', '.'], ""), exponent.parse().unwrap_or(0))
}

/// As Java's `Double.toString` and `Float.toString`.
pub(crate) fn write_double(number: f64, ty: &Type, out: &mut String) {
    if number.is_nan() {
        return out.push_str("NaN");
    }
    out.extend(number.is_sign_negative().then_some('-'));
    if number.is_infinite() {
        return out.push_str("Infinity");
    }
    let (digits, exponent) = if *ty == Type::Float { shortest(number as f32) } else { shortest(number) };
    let whole = exponent.unsigned_abs() as usize + 1;
    _ = match exponent {
        0..7 if digits.len() <= whole => write!(out, "{digits:0<whole$}.0"),
        0..7 => write!(out, "{}.{}", &digits[..whole], &digits[whole..]),
        -3..0 => write!(out, "0.{}{digits}", "0".repeat(whole - 2)),
        _ => write!(out, "{}.{:0<1}E{exponent}", &digits[..1], &digits[1..]),
    };
}

/// As Java's `BigDecimal.toString`, for `digits` with `scale` of them after the point.
pub(crate) fn big_decimal(is_negative: bool, digits: &str, scale: i32) -> String {
    let (sign, whole) = (if is_negative { "-" } else { "" }, (digits.len() as i32).saturating_sub(scale));
    match whole {
        _ if scale == 0 => format!("{sign}{digits}"),
        1.. if scale > 0 => format!("{sign}{}.{}", &digits[..whole as usize], &digits[whole as usize..]),
        -5..=0 => format!("{sign}0.{}{digits}", "0".repeat(whole.unsigned_abs() as usize)),
        _ => format!(
            "{sign}{}{}{}E{:+}",
            &digits[..1],
            if digits.len() > 1 { "." } else { "" },
            &digits[1..],
            whole - 1
        ),
    }
}

/// A number of JSON, as Java writes it after reading it as a `BigDecimal`.
pub(crate) fn respell_number(number: &str) -> String {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let digits = mantissa.replace(['-', '.'], "");
    let digits = Some(digits.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
    let scale = places.saturating_sub(exponent.parse().unwrap_or(0));
    big_decimal(number.starts_with('-') && digits != "0", digits, scale)
}

pub(crate) fn write_date(days: i64, out: &mut String) {
    let date = date_of(days);
    write_padded(date.year().into(), 4, out);
    for part in [date.month(), date.day()] {
        out.push('-');
        write_padded(part.into(), 2, out);
    }
}

/// How many digits of a second are written.
#[derive(Clone, Copy)]
pub(crate) enum Fraction {
    Exactly(u8),
    /// Up to the last that is not 0.
    Shortest,
    /// 0, 3, 6 or 9.
    InThrees,
    /// As that, and no seconds if they are 0.
    Java,
}

/// The time of day.
pub(crate) fn write_time(moment: Moment, fraction: Fraction, out: &mut String) {
    let (millis, nanos) = (moment.millis_of_day(), moment.nanos_of_second());
    let has_seconds = !matches!(fraction, Fraction::Java) || millis % MINUTE >= SECOND || nanos > 0;
    write_padded(millis / HOUR, 2, out);
    for part in [millis / MINUTE, millis / SECOND].into_iter().take(1 + usize::from(has_seconds)) {
        out.push(':');
        write_padded(part % 60, 2, out);
    }
    let needed = || (0..9).find(|digits| nanos.is_multiple_of(10_u32.pow(9 - digits))).unwrap_or(9);
    let digits = match fraction {
        Fraction::Exactly(digits) => digits.into(),
        Fraction::Shortest => needed(),
        Fraction::InThrees | Fraction::Java => needed().next_multiple_of(3),
    };
    if digits > 0 {
        out.push('.');
        write_padded((nanos / 10_u32.pow(9 - digits)).into(), digits as usize, out);
    }
}

pub(crate) fn write_timestamp(moment: Moment, separator: char, fraction: Fraction, out: &mut String) {
    write_date(moment.days(), out);
    out.push(separator);
    write_time(moment, fraction, out);
}

/// As `CAST` to `STRING` does, and Flink's tables of results.
pub(crate) fn write_cast(value: &Value, ty: &Type, zone: &Zone, out: &mut String) {
    let nested = |value: &Value, ty: &Type, out: &mut String| write_cast(value, ty, zone, out);
    match (value, ty) {
        (Value::Null, _) => out.push_str("NULL"),
        (Value::Boolean(truth), _) => out.push_str(if *truth { "TRUE" } else { "FALSE" }),
        (Value::Decimal(number), _) => _ = write!(out, "{number}"),
        (Value::Bytes(bytes), _) => out.push_str(&String::from_utf8_lossy(bytes)),
        (_, Type::Time(digits)) => {
            write_time(Moment::from_millis(value.int()), Fraction::Exactly(*digits), out)
        }
        (_, Type::Timestamp(digits)) => write_timestamp(value.moment(), ' ', Fraction::Exactly(*digits), out),
        (_, Type::TimestampLtz(digits)) => {
            write_timestamp(zone.to_local(value.moment()), ' ', Fraction::Exactly(*digits), out);
        }
        (_, Type::Row(_)) => write_nested(value, ty, ["(", ")"], nested, out),
        (Value::List(_), _) => write_nested(value, ty, ["[", "]"], nested, out),
        (Value::Map(_), _) => write_nested(value, ty, ["{", "}"], nested, out),
        _ => write_printed(value, ty, out),
    }
}

/// As Java's objects write themselves, and so the `print` connector. A map's entries are sorted.
pub(crate) fn write_printed(value: &Value, ty: &Type, out: &mut String) {
    match (value, ty) {
        (Value::Null | Value::Custom(_), _) => out.push_str("null"),
        (Value::Boolean(truth), _) => out.push_str(if *truth { "true" } else { "false" }),
        (Value::Int(days), Type::Date) => write_date(*days, out),
        (Value::Int(millis), Type::Time(_)) => write_time(Moment::from_millis(*millis), Fraction::Java, out),
        (Value::Int(0), Type::Months) => out.push_str("P0D"),
        (Value::Int(months), Type::Months) => _ = write!(out, "P{months}M"),
        (Value::Int(millis), Type::Millis) => write_duration(*millis, out),
        (Value::Int(number), _) => write_int(*number, out),
        (Value::Double(number), _) => write_double(*number, ty, out),
        (Value::Decimal(number), _) if number.scale <= 6 => _ = write!(out, "{number}"),
        (Value::Decimal(number), _) => out.push_str(&number.scientific(false)),
        (Value::Text(text), _) => out.push_str(text),
        (Value::Bytes(bytes), _) => {
            _ = write!(out, "{:?}", Vec::from_iter(bytes.iter().map(|it| it.cast_signed())))
        }
        (Value::Timestamp(moment), Type::Timestamp(_)) => write_timestamp(*moment, 'T', Fraction::Java, out),
        (Value::Timestamp(moment), _) => {
            write_timestamp(*moment, 'T', Fraction::InThrees, out);
            out.push('Z');
        }
        (Value::List(_), Type::Row(_)) => write_nested(value, ty, ["+I[", "]"], write_printed, out),
        (Value::List(_), _) => write_nested(value, ty, ["[", "]"], write_printed, out),
        (Value::Map(entries), _) => {
            let mut sorted = entries.to_vec();
            sorted.sort_by_cached_key(|(key, _)| ty.entry().map(|(ty, _)| printed(key, ty)));
            write_nested(&Value::Map(sorted.into()), ty, ["{", "}"], write_printed, out);
        }
    }
}

pub(crate) fn printed(value: &Value, ty: &Type) -> String {
    let mut text = String::new();
    write_printed(value, ty, &mut text);
    text
}

fn write_nested(
    value: &Value,
    ty: &Type,
    [open, close]: [&str; 2],
    write: impl Fn(&Value, &Type, &mut String),
    out: &mut String,
) {
    out.push_str(open);
    for (index, (item, ty)) in value.list().iter().zip(ty.parts().into_iter().cycle()).enumerate() {
        out.push_str(if index > 0 { ", " } else { "" });
        write(item, ty, out);
    }
    for (index, ((key, value), types)) in
        value.entries().iter().zip(ty.entry().into_iter().cycle()).enumerate()
    {
        out.push_str(if index > 0 { ", " } else { "" });
        write(key, types.0, out);
        out.push('=');
        write(value, types.1, out);
    }
    out.push_str(close);
}

fn write_duration(millis: i64, out: &mut String) {
    out.push_str("PT");
    for (count, unit) in [(millis / HOUR, 'H'), (millis % HOUR / MINUTE, 'M')] {
        if count != 0 {
            _ = write!(out, "{count}{unit}");
        }
    }
    if millis == 0 || millis % MINUTE != 0 {
        _ = write!(out, "{}S", (millis % MINUTE) as f64 / 1e3);
    }
}

/// As Java's `Double.parseDouble` and `Float.parseFloat`.
pub(crate) fn parse_double(text: &str, ty: &Type) -> Option<f64> {
    let text = text.trim();
    let digits = match text.strip_prefix(['+', '-']).unwrap_or(text) {
        "NaN" | "Infinity" => text,
        unsigned if unsigned.starts_with(char::is_alphabetic) => return None,
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text),
    };
    if *ty == Type::Float { digits.parse::<f32>().ok().map(f64::from) } else { digits.parse().ok() }
}

/// Up to `N` numbers between separators, and how many there were.
fn numbers<const N: usize>(text: &str, separator: u8, default: i64) -> Option<([i64; N], usize)> {
    let (mut all, mut count) = ([default; N], 0);
    for part in text.as_bytes().split(|byte| *byte == separator) {
        let is_number = (1..=4).contains(&part.len()) && part.iter().all(u8::is_ascii_digit);
        *all.get_mut(count).filter(|_| is_number)? =
            part.iter().take(4).fold(0, |it, digit| it * 10 + i64::from(digit & 15));
        count += 1;
    }
    Some((all, count))
}

/// The days since 1970. With `clamps`, a day up to 31 that the month lacks is its last.
pub(crate) fn days_from(year: i64, month: i64, day: i64, clamps: bool) -> Option<i64> {
    let first = Date::new(year.try_into().ok()?, month.try_into().ok()?, 1).ok()?;
    let last = i64::from(first.days_in_month());
    (1..=if clamps { 31 } else { last }).contains(&day).then(|| days_of(first) + day.min(last) - 1)
}

/// The month and the day may be left out, and a time may follow.
pub(crate) fn parse_date(text: &str) -> Option<i64> {
    let ([year, month, day], _) = numbers(text.trim().split(' ').next()?, b'-', 1)?;
    days_from(year, month, day, false)
}

/// A time of day that has at least `least_parts` of hours, minutes and seconds.
pub(crate) fn parse_time(text: &str, least_parts: usize) -> Option<Moment> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    let ([hour, minute, second], count) = numbers(clock, b':', 0)?;
    let is_fraction = fraction.len() <= 9 && fraction.bytes().all(|it| it.is_ascii_digit());
    let nanos =
        fraction.bytes().chain([b'0'; 9]).take(9).fold(0, |it, digit| it * 10 + u32::from(digit & 15));
    let millis = hour * HOUR + minute * MINUTE + second * SECOND + i64::from(nanos / 1_000_000);
    (is_fraction && count >= least_parts && hour < 24 && minute < 60 && second < 60)
        .then_some(Moment { millis, nanos: nanos % 1_000_000 })
}

/// A whole date, and a time if `separator` follows it. With a `T` the seconds may be left out.
pub(crate) fn parse_timestamp(text: &str, separator: char) -> Option<Moment> {
    let (date, time) = text.split_once(separator).unwrap_or((text, "0:0:0"));
    let ([year, month, day], 3) = numbers(date, b'-', 1)? else { return None };
    let time = parse_time(time, if separator == 'T' { 2 } else { 3 })?;
    Some(time.plus(days_from(year, month, day, true)? * DAY))
}
