//! Functions that read and make JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use jiter::Jiter;
use riffle::Result;

use super::json_path::{Path, items, whole};
use super::{Bound, Form, Site};
use crate::error::shown;
use crate::expr::{Body, Expr, Kind, function};
use crate::types::{STRING, Type};
use crate::value::Value;
use crate::value::json::{Style, compact, write_all, write_char, write_string};

pub(super) const FORMS: &[Form] = &[
    ("IS JSON", "text, constant text", |it| {
        it.lenient(Type::Boolean, |it| match (whole(it[0].bytes()).map(|raw| raw[0]), it[1].text()) {
            (Some(first), "OBJECT") => (first == b'{').into(),
            (Some(first), "ARRAY") => (first == b'[').into(),
            (Some(first), "SCALAR") => (!b"{[".contains(&first)).into(),
            (first, _) => first.is_some().into(),
        })
    }),
    ("JSON_EXISTS", "text, constant text, constant text", |it| {
        let path = Path::parse(it.text_or(1, ""))?;
        it.fallible(Type::Boolean, move |it| match (path.select(it[0].bytes()).is_some(), it[2].text()) {
            (is_found, _) if is_found || path.is_lax => Ok(is_found.into()),
            (_, "ERROR ON ERROR") => Err(not_found(it)),
            (_, choice) => Ok((choice != "UNKNOWN ON ERROR").then_some(choice == "TRUE ON ERROR").into()),
        })
    }),
    ("JSON_VALUE", "text, constant text, any*", json_value),
    ("JSON_QUERY", "text, constant text, any*", json_query),
    ("JSON_OBJECT, JSON_ARRAY", "any*", build),
    ("JSON_STRING", "any", |it| {
        let ty = writable(it.ty(0))?;
        it.fallible(STRING, move |it| to_json(it[0], &ty).map(Value::from))
    }),
    ("JSON_QUOTE", "text", |it| it.strict(STRING, |it| quote(it[0].text()).into())),
    ("JSON_UNQUOTE", "text", |it| {
        it.strict(STRING, |it| {
            let mut json = Jiter::new(it[0].bytes());
            let text = json.next_str().map(Value::from);
            text.ok().filter(|_| json.finish().is_ok()).unwrap_or_else(|| it[0].clone())
        })
    }),
];

fn not_found(it: &[&Value]) -> riffle::Error {
    format!(
        "the path '{}' leads to no fitting value, and the query asks for an error then",
        shown(it[1].text())
    )
    .into()
}

/// Its last four arguments are what `ON EMPTY` and `ON ERROR` say. `convert` gives `None` for what does not fit.
fn select(
    mut site: Site<'_>,
    convert: impl Fn(&[u8]) -> Result<Option<Value>> + Send + Sync + 'static,
) -> Bound {
    let (path, ty, count) = (Path::parse(site.text_or(1, ""))?, site.ty(2), site.arguments.len());
    let fallback = if path.is_lax { count - 4 } else { count - 2 };
    match (&ty, site.text_or(fallback + 1, "")) {
        (Type::Array(_), "[]") => {
            site.arguments[fallback + 1] = Expr::literal(Value::list_of([]), ty.clone())
        }
        _ => site.cast(fallback + 1, &ty)?,
    }
    let body =
        move |it: &[&Value]| match path.select(it[0].bytes()).map(|raw| convert(&raw)).transpose()?.flatten()
        {
            _ if it[0].is_null() => Ok(Value::Null),
            Some(value) => Ok(value),
            None if it[fallback].is_true() => Err(not_found(it)),
            None => Ok(it[fallback + 1].clone()),
        };
    site.with(ty, Body::Lenient(function(body)))
}

/// A string without its quotes, or any other value as JSON.
fn as_text(raw: &[u8]) -> Result<Value> {
    Ok(match raw {
        b"null" => Value::Null,
        [b'"', ..] => Jiter::new(raw).next_str()?.into(),
        _ => compact(raw)?.into(),
    })
}

fn json_value(site: Site<'_>) -> Bound {
    let ty = site.ty(2);
    if ![STRING, Type::Int, Type::Double, Type::Boolean].contains(&ty) {
        return Err(format!("`JSON_VALUE` cannot return {ty}; `CAST` its result"));
    }
    select(site, move |raw| {
        let text = str::from_utf8(raw)?;
        let value = match ty {
            _ if text.starts_with(['{', '[']) => return Ok(None),
            Type::Int => text.parse::<i32>().ok().map(|it| i64::from(it).into()),
            Type::Double => text.parse::<f64>().ok().map(Value::from),
            Type::Boolean => text.parse::<bool>().ok().map(Value::from),
            _ => Some(as_text(raw)?),
        };
        Ok(Some(value.ok_or_else(|| format!("`JSON_VALUE` found {}, which is no {ty}", shown(text)))?))
    })
}

fn json_query(site: Site<'_>) -> Bound {
    let (wrapper, gives_array) = (site.text_or(3, "").to_owned(), site.ty(2) == Type::array(STRING));
    if !gives_array && site.ty(2) != STRING {
        return Err("`JSON_QUERY` can return STRING or ARRAY<STRING>".into());
    }
    select(site, move |raw| {
        let wraps = wrapper != "WITHOUT" && (wrapper != "WITH CONDITIONAL" || raw[0] != b'[');
        let raw = if wraps { [b"[", raw, b"]"].concat() } else { raw.to_vec() };
        Ok(match raw[0] {
            b'[' if gives_array => {
                Some(Value::List(items(&raw)?.into_iter().map(as_text).collect::<Result<_>>()?))
            }
            b'[' | b'{' if !gives_array => Some(compact(&raw)?.into()),
            _ => None,
        })
    })
}

/// Refuses what Flink writes in a way of its own, or not at all.
pub(super) fn writable(ty: Type) -> Result<Type, String> {
    let is_odd = |it: &Type| match it.entry() {
        Some((key, _)) => !key.is_text(),
        None => it.is_interval() || it.is_binary() || matches!(it, Type::Date | Type::Time(_)),
    };
    if ty.has(&is_odd) { Err(format!("{ty} cannot be written as JSON; `CAST` it to STRING")) } else { Ok(ty) }
}

pub(super) fn to_json(value: &Value, ty: &Type) -> Result<String> {
    let mut text = String::new();
    Style::OF_FUNCTIONS.write(value, ty, &mut text).map(|()| text)
}

/// Each member is a key and JSON.
pub(super) fn object(members: BTreeMap<&str, String>) -> Result<Value> {
    let mut text = String::new();
    write_all(['{', '}'], members, &mut text, |(key, json), out| {
        write_string(key, out);
        write!(out, ":{json}")
    })?;
    Ok(text.into())
}

fn build(site: Site<'_>) -> Bound {
    let (is_object, count) = (site.name == "JSON_OBJECT", site.arguments.len() - 1);
    if is_object
        && (0..count).step_by(2).any(|index| !site.ty(index).is_text() || site.constant(index).is_none())
    {
        return Err("the keys of `JSON_OBJECT` must be constant texts".into());
    }
    let keeps_null = site.text_or(count, "") == "NULL ON NULL";
    // What these two make is JSON already, so it has no type here.
    let type_of = |it: &Expr| match &it.kind {
        Kind::Call(call) if call.name == "JSON_OBJECT" || call.name == "JSON_ARRAY" => Ok(None),
        _ => writable(it.ty.clone()).map(Some),
    };
    let types = site.arguments.iter().map(type_of).collect::<Result<Vec<_>, _>>()?;
    let body = move |it: &[&Value]| {
        let json = |index: usize| {
            types[index].as_ref().map_or_else(|| Ok(it[index].text().to_owned()), |ty| to_json(it[index], ty))
        };
        let kept = (0..count)
            .filter(|index| (!is_object || index % 2 == 1) && (keeps_null || !it[*index].is_null()));
        match is_object {
            true => {
                object(kept.map(|index| Ok((it[index - 1].text(), json(index)?))).collect::<Result<_>>()?)
            }
            false => Ok(format!("[{}]", kept.map(json).collect::<Result<Vec<_>>>()?.join(",")).into()),
        }
    };
    site.with(STRING, Body::Unfolded(function(body)))
}

fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '/' => out.push_str("\\/"),
            _ if c.is_ascii() => write_char(c, &mut out),
            _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}")),
        }
    }
    out + "\""
}
