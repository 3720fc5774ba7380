//! `csv`. It has no header: columns are matched by their order.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use csv::StringRecord;
use riffle::engine::Trouble;

use super::{Fields, misfit, row_from};
use crate::connectors::{Options, Target};
use crate::error::Checked;
use crate::row::Row;
use crate::types::Type;
use crate::value::text::{Fraction, write_printed, write_time, write_timestamp};
use crate::value::{Moment, Value};

/// Flink quotes any longer text.
const LONGEST_UNQUOTED: usize = 24;

#[derive(Clone)]
pub(crate) struct Csv {
    pub delimiter: u8,
    quote: Option<u8>,
    escape: Option<u8>,
    item_delimiter: String,
    null_literal: Option<String>,
    has_comments: bool,
    pub ignores_errors: bool,
    is_scientific: bool,
}

fn character(options: &mut Options, key: &str) -> Checked<Option<u8>> {
    let parse = |setting: crate::connectors::Setting| match setting.value.as_bytes() {
        br"\t" => Ok(b'\t'),
        [b'\\', b'u' | b'U', b'0', b'0', digits @ ..]
            if let Some([byte @ ..128]) = crate::functions::from_hex(digits).as_deref() =>
        {
            Ok(*byte)
        }
        &[byte] if !b"\r\n".contains(&byte) => Ok(byte),
        _ => Err(setting.refusal(r"one character of ASCII, or '\t'")),
    };
    options.take(key).map(parse).transpose()
}

impl Csv {
    const USUAL: Self = Self {
        delimiter: b',',
        quote: Some(b'"'),
        escape: None,
        item_delimiter: String::new(),
        null_literal: None,
        has_comments: false,
        ignores_errors: false,
        is_scientific: true,
    };

    pub fn new(prefix: &str, fields: &Fields, options: &mut Options) -> Checked<Self> {
        fields.refuse_any(
            |ty| ty.entry().is_some() || ty.parts().iter().any(|it| it.is_nested()),
            "csv",
            options,
        )?;
        let key = |name: &str| format!("{prefix}{name}");
        let (quote, is_unquoted) = (
            character(options, &key("quote-character"))?,
            options.flag(&key("disable-quote-character"), false)?,
        );
        Ok(Self {
            delimiter: character(options, &key("field-delimiter"))?.unwrap_or(b','),
            quote: quote.or(Some(b'"')).filter(|_| !is_unquoted),
            escape: character(options, &key("escape-character"))?,
            item_delimiter: options
                .text(&key("array-element-delimiter"))
                .filter(|it| !it.is_empty())
                .unwrap_or(";".into()),
            null_literal: options.text(&key("null-literal")),
            has_comments: options.flag(&key("allow-comments"), false)?,
            ignores_errors: options.flag(&key("ignore-parse-errors"), false)?,
            is_scientific: options.flag(&key("write-bigdecimal-in-scientific-notation"), true)?,
        })
    }

    pub fn of_old_options(options: &mut Options) -> Checked<Self> {
        Ok(Self { delimiter: character(options, "format.field-delimiter")?.unwrap_or(b','), ..Self::USUAL })
    }

    /// Whether the runtime can cut a file into rows. Otherwise each line is one.
    pub fn is_plain(&self) -> bool {
        self.quote == Some(b'"') && self.escape.is_none() && !self.has_comments
    }

    pub(super) fn read_line(
        &self,
        line: &[u8],
        targets: &[Target],
        template: &[Value],
        rows: &mut Vec<Row>,
    ) -> Result<(), Trouble> {
        let text = str::from_utf8(line)
            .map_err(|_| Trouble::Bad("it is not UTF-8".into()))?
            .trim_end_matches(['\r', '\n']);
        if text.trim().is_empty() || (self.has_comments && text.trim_start().starts_with('#')) {
            return Ok(());
        }
        let record =
            self.split(text).ok_or_else(|| Trouble::Bad("a quote is not closed on its line".into()))?;
        self.read_record(&record, targets, template, rows)
    }

    /// No library takes the escape character outside of quotes too, as Flink does.
    fn split(&self, line: &str) -> Option<StringRecord> {
        let (mut record, mut field, mut is_quoted, mut chars) =
            (StringRecord::new(), String::new(), false, line.chars().peekable());
        let [delimiter, quote, escape] =
            [Some(self.delimiter), self.quote, self.escape].map(|it| it.map(char::from));
        while let Some(c) = chars.next() {
            match Some(c) {
                it if it == quote && is_quoted && chars.next_if_eq(&c).is_some() => field.push(c),
                it if it == quote && (is_quoted || field.is_empty()) => is_quoted = !is_quoted,
                it if it == escape => field.push(
                    chars.next().map(|it| "0nrt".find(it).map_or(it, |at| char::from(b"\0\n\r\t"[at])))?,
                ),
                it if it == delimiter && !is_quoted => record.push_field(&std::mem::take(&mut field)),
                _ => field.push(c),
            }
        }
        record.push_field(&field);
        (!is_quoted).then_some(record)
    }

    #[inline]
    pub fn read_record(
        &self,
        record: &StringRecord,
        targets: &[Target],
        template: &[Value],
        rows: &mut Vec<Row>,
    ) -> Result<(), Trouble> {
        let miscount = || {
            format!(
                "the table has {} columns, but the row has {}; check `csv.field-delimiter`",
                targets.len(),
                record.len()
            )
        };
        // A delimiter may end the row.
        if record.iter().skip(targets.len()).any(|extra| !extra.is_empty()) {
            return Err(Trouble::Bad(miscount()));
        }
        let mut row = row_from(template);
        let filled = self.fill(record, targets, &mut row.values, false);
        match if record.len() < targets.len() { Err(miscount()) } else { filled } {
            Err(why) if !self.ignores_errors => Err(Trouble::Bad(why)),
            outcome => {
                rows.push(row);
                outcome.map_err(Trouble::Mended)
            }
        }
    }

    /// An empty field that is no text is NULL.
    pub fn fill_loosely(
        &self,
        record: &StringRecord,
        targets: &[Target],
        values: &mut [Value],
    ) -> Result<(), String> {
        self.fill(record, targets, values, true)
    }

    /// It goes on after a value that does not fit, and tells of the first.
    #[inline]
    fn fill(
        &self,
        record: &StringRecord,
        targets: &[Target],
        values: &mut [Value],
        is_loose: bool,
    ) -> Result<(), String> {
        let mut outcome = Ok(());
        for (text, Target { name, ty, place }) in record.iter().zip(targets) {
            match place.as_ref().map(|(position, _)| (*position, self.value(text, ty))) {
                Some((position, Some(value))) => values[position] = value,
                Some(_) if outcome.is_ok() && !(is_loose && text.is_empty()) => {
                    let is_header = record
                        .iter()
                        .zip(targets)
                        .all(|(text, it)| text.trim().eq_ignore_ascii_case(&it.name));
                    let remedy = match text {
                        "" => "; to make an empty field NULL, set `csv.null-literal` to ''",
                        _ if is_header => "; this is a header, which Flink's CSV does not have",
                        _ => "",
                    };
                    outcome = Err(misfit(name, text, ty) + remedy);
                }
                _ => {}
            }
        }
        outcome
    }

    #[inline]
    fn value(&self, text: &str, ty: &Type) -> Option<Value> {
        let items = || text.split(&self.item_delimiter);
        match ty {
            _ if self.null_literal.as_deref() == Some(text) => Some(Value::Null),
            Type::Array(item) => items()
                .filter(|_| !text.is_empty())
                .map(|it| self.value(it, item))
                .collect::<Option<_>>()
                .map(Value::List),
            Type::Row(fields) if items().count() == fields.len() => items()
                .zip(fields.iter())
                .map(|(it, (_, ty))| self.value(it, ty))
                .collect::<Option<_>>()
                .map(Value::List),
            _ => super::parse(text, ty, ' '),
        }
    }

    #[inline]
    pub(super) fn write(&self, row: &[Value], fields: &Fields, out: &mut String) {
        for (index, field) in fields.0.iter().enumerate() {
            out.extend((index > 0).then_some(char::from(self.delimiter)));
            let (start, value) = (out.len(), &row[field.position]);
            self.write_value(value, &field.ty, out);
            if !value.is_null() && !field.ty.is_numeric() {
                self.quote_from(start, out);
            }
        }
    }

    fn write_value(&self, value: &Value, ty: &Type, out: &mut String) {
        match (value, ty) {
            (Value::Null, _) => out.push_str(self.null_literal.as_deref().unwrap_or_default()),
            (Value::Decimal(number), _) if self.is_scientific => out.push_str(&number.scientific(true)),
            (Value::Decimal(number), _) => out.push_str(&number.to_string()),
            (Value::Bytes(bytes), _) => BASE64_STANDARD.encode_string(bytes, out),
            (Value::Int(millis), Type::Time(_)) => {
                write_time(Moment::from_millis(*millis), Fraction::Shortest, out)
            }
            (Value::Timestamp(moment), _) => {
                write_timestamp(*moment, ' ', Fraction::Shortest, out);
                out.extend(matches!(ty, Type::TimestampLtz(_)).then_some('Z'));
            }
            (Value::List(items), _) => {
                for (index, (item, ty)) in items.iter().zip(ty.parts().into_iter().cycle()).enumerate() {
                    out.push_str(if index > 0 { &self.item_delimiter } else { "" });
                    self.write_value(item, ty, out);
                }
            }
            _ => write_printed(value, ty, out),
        }
    }

    /// Quotes what was written from `start` on, where Flink would.
    #[inline]
    fn quote_from(&self, start: usize, out: &mut String) {
        let (text, Some(quote)) = (&out[start..], self.quote) else { return };
        let highest = self.delimiter.max(quote).max(b'\n');
        let is_long = text.len() > LONGEST_UNQUOTED
            && (text.is_ascii() || text.encode_utf16().nth(LONGEST_UNQUOTED).is_some());
        if !is_long && !text.bytes().any(|byte| byte <= highest || Some(byte) == self.escape) {
            return;
        }
        for special in [self.escape, Some(quote)].into_iter().flatten().map(char::from) {
            if out[start..].contains(special) {
                let doubled = out[start..].replace(special, &String::from_iter([special; 2]));
                out.replace_range(start.., &doubled);
            }
        }
        out.insert(start, quote.into());
        out.push(quote.into());
    }
}
