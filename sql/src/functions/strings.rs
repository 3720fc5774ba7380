//! Functions of text. Positions count characters from 1.

use riffle::Result;

use super::{Bound, Form, Site};
use crate::types::Type::{self, Boolean, Int};
use crate::types::{STRING, UNLIMITED};
use crate::value::Value;

/// A result may have as many bytes as a record.
const MAX_RESULT_BYTES: usize = 64 << 20;

pub(super) const FORMS: &[Form] = &[
    ("||", "text, text", |it| {
        let ty = joined_type(&it);
        it.strict(ty, concat)
    }),
    ("CONCAT", "text, text*", |it| it.strict(STRING, concat)),
    ("CONCAT_WS", "text, text, text*", |it| {
        it.lenient(STRING, |it| {
            let parts = Vec::from_iter(it[1..].iter().filter(|it| !it.is_null()).map(|it| it.text()));
            (!it[0].is_null()).then(|| parts.join(it[0].text())).into()
        })
    }),
    ("CHAR_LENGTH, CHARACTER_LENGTH", "text", |it| it.strict(Int, |it| it[0].text().chars().count().into())),
    ("UPPER", "text", |it| alike(it, |it| it[0].text().to_uppercase().into())),
    ("LOWER", "text", |it| alike(it, |it| it[0].text().to_lowercase().into())),
    ("INITCAP", "text", |it| alike(it, initcap)),
    ("POSITION, LOCATE", "text, text, integer?", |it| {
        it.strict(Int, |it| position(it[1].text(), it[0].text(), it.get(2).map_or(1, |it| it.int())))
    }),
    ("INSTR", "text, text", |it| it.strict(Int, |it| position(it[0].text(), it[1].text(), 1))),
    ("TRIM", "constant text, text, text?", |it| {
        let (ty, side) = (varying(&it.ty(1)), it.text_or(0, "").to_owned());
        it.strict(ty, move |it| trim(&it[1..], side != "TRAILING", side != "LEADING"))
    }),
    ("LTRIM", "text, text?", |it| part(it, |it| trim(it, true, false))),
    ("RTRIM", "text, text?", |it| part(it, |it| trim(it, false, true))),
    ("BTRIM", "text, text?", |it| it.strict(STRING, |it| trim(it, true, true))),
    ("REPEAT", "text, integer", |it| {
        it.fallible(STRING, |it| {
            bounded(it[0].text().len(), it[1].int()).map(|times| it[0].text().repeat(times).into())
        })
    }),
    ("REPLACE", "text, text, text", |it| {
        it.strict(STRING, |it| it[0].text().replace(it[1].text(), it[2].text()).into())
    }),
    ("REVERSE", "text", |it| it.strict(STRING, |it| String::from_iter(it[0].text().chars().rev()).into())),
    ("SUBSTRING, SUBSTR", "text, integer, integer?", |it| part(it, substring)),
    ("LEFT", "text, integer", |it| part(it, |it| split(it[0].text(), it[1].int()).0.into())),
    ("RIGHT", "text, integer", |it| {
        part(it, |it| split(it[0].text(), length(it[0].text()).saturating_sub(it[1].int())).1.into())
    }),
    ("OVERLAY", "text, text, integer, integer?", |it| {
        let ty = varying(&joined_type(&it));
        it.strict(ty, overlay)
    }),
    ("LPAD", "text, integer, text", |it| it.fallible(STRING, |it| pad(it, true))),
    ("RPAD", "text, integer, text", |it| it.fallible(STRING, |it| pad(it, false))),
    ("ASCII", "text", |it| {
        it.strict(Int, |it| it[0].bytes().first().map_or(0, |it| i64::from(it.cast_signed())).into())
    }),
    ("CHR", "integer", |it| {
        it.strict(STRING, |it| {
            String::from_iter((it[0].int() >= 0).then(|| char::from(it[0].int() as u8))).into()
        })
    }),
    ("TRANSLATE", "text, text, text", |it| it.lenient(STRING, translate)),
    ("STARTSWITH", "text, text", |it| it.strict(Boolean, |it| it[0].text().starts_with(it[1].text()).into())),
    ("ENDSWITH", "text, text", |it| it.strict(Boolean, |it| it[0].text().ends_with(it[1].text()).into())),
    ("SPLIT_INDEX", "text, text, integer", |it| it.strict(STRING, split_index)),
    ("SPLIT", "text, text", |it| {
        it.strict(Type::array(STRING), |it| {
            let parts = it[0].text().split(it[1].text()).filter(|_| !it[0].text().is_empty());
            Value::list_of(parts.filter(|part| !part.is_empty() || !it[1].text().is_empty()).map(Value::from))
        })
    }),
    ("ELT", "integer, text, text*", |it| {
        it.lenient(STRING, |it| {
            usize::try_from(it[0].int()).ok().filter(|at| *at > 0).and_then(|at| it.get(at).copied()).into()
        })
    }),
];

fn varying(ty: &Type) -> Type {
    Type::Varchar(ty.length().unwrap_or(UNLIMITED))
}

fn joined_type(site: &Site<'_>) -> Type {
    let length = (site.ty(0).length().unwrap_or(0) + site.ty(1).length().unwrap_or(0)).min(UNLIMITED);
    if let (Type::Char(_), Type::Char(_)) = (site.ty(0), site.ty(1)) {
        Type::Char(length)
    } else {
        Type::Varchar(length)
    }
}

/// The result has the type of the first argument.
fn alike(site: Site<'_>, body: fn(&[&Value]) -> Value) -> Bound {
    let ty = site.ty(0);
    site.strict(ty, body)
}

/// The result is no longer than the first argument.
fn part(site: Site<'_>, body: fn(&[&Value]) -> Value) -> Bound {
    let ty = varying(&site.ty(0));
    site.strict(ty, body)
}

fn concat(parts: &[&Value]) -> Value {
    Value::Text(parts.iter().map(|it| it.text()).collect())
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// After this many characters, or all that there are.
fn split(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at))
}

fn bounded(bytes: usize, times: i64) -> Result<usize> {
    match times.max(0) as usize {
        times if bytes.saturating_mul(times) <= MAX_RESULT_BYTES => Ok(times),
        _ => Err(format!("a text would have more than {} MiB", MAX_RESULT_BYTES >> 20).into()),
    }
}

fn initcap(it: &[&Value]) -> Value {
    let mut is_in_word = false;
    let capitalise = |c: char| match std::mem::replace(&mut is_in_word, c.is_ascii_alphanumeric()) {
        true => c.to_ascii_lowercase(),
        false => c.to_ascii_uppercase(),
    };
    String::from_iter(it[0].text().chars().map(capitalise)).into()
}

fn position(text: &str, wanted: &str, from: i64) -> Value {
    let (skipped, rest) = split(text, if wanted.is_empty() { 0 } else { from.saturating_sub(1) });
    rest.find(wanted).map_or(0, |at| length(&text[..skipped.len() + at]) + 1).into()
}

fn trim(it: &[&Value], at_start: bool, at_end: bool) -> Value {
    let (text, unwanted) = (it[0].text(), it.get(1).map_or(" ", |it| it.text()));
    let text = if at_start { text.trim_start_matches(|c| unwanted.contains(c)) } else { text };
    if at_end { text.trim_end_matches(|c| unwanted.contains(c)) } else { text }.into()
}

fn substring(it: &[&Value]) -> Value {
    let (text, count) = (it[0].text(), it.get(2).map_or(i64::MAX, |it| it.int()));
    let skipped = match it[1].int() {
        from_end @ ..0 => length(text) + from_end,
        start => (start - 1).max(0),
    };
    (count >= 0).then(|| if skipped < 0 { "" } else { split(split(text, skipped).1, count).0 }).into()
}

fn overlay(it: &[&Value]) -> Value {
    let (text, new, start) = (it[0].text(), it[1].text(), it[2].int());
    if start < 1 || start > length(text) {
        return it[0].clone();
    }
    let ((before, rest), count) = (split(text, start - 1), it.get(3).map_or(length(new), |it| it.int()));
    // Flink drops the rest if nothing is to be replaced.
    [before, new, if count > 0 { split(rest, count).1 } else { "" }].concat().into()
}

/// Lengths count the units of UTF-16 here, as Java's do.
fn pad(it: &[&Value], at_start: bool) -> Result<Value> {
    if it[1].int() < 0 || it[2].text().is_empty() {
        return Ok(Value::Null);
    }
    let wanted = bounded(1, it[1].int())?;
    let mut units = Vec::from_iter(it[0].text().encode_utf16().take(wanted));
    let kept = units.len();
    units.extend(it[2].text().encode_utf16().cycle().take(wanted - kept));
    units.rotate_left(if at_start { kept } else { 0 });
    Ok(String::from_utf16_lossy(&units).into())
}

fn translate(it: &[&Value]) -> Value {
    let other = |c| {
        it[1].text().chars().position(|from| from == c).map_or(Some(c), |at| it[2].text().chars().nth(at))
    };
    (!it[0].is_null()).then(|| String::from_iter(it[0].text().chars().filter_map(other))).into()
}

fn split_index(it: &[&Value]) -> Value {
    let (text, Ok(index)) = (it[0].text(), usize::try_from(it[2].int())) else { return Value::Null };
    match it[1].text().as_bytes() {
        _ if text.is_empty() => None,
        [] => text.split(char::is_whitespace).nth(index),
        &[byte] => {
            let mut ends = memchr::memchr_iter(byte, text.as_bytes());
            let start = index.checked_sub(1).map_or(Some(0), |before| Some(ends.nth(before)? + 1));
            start.map(|start| &text[start..ends.next().unwrap_or(text.len())])
        }
        _ => text.split(it[1].text()).nth(index),
    }
    .into()
}
