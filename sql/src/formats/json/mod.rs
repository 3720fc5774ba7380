//! `json`. Only what the query needs is read: all else is passed over.

mod usual;

use ecow::EcoVec;
use jiter::{Jiter, JiterError, JiterErrorType, NumberAny, NumberInt, Peek};
use riffle::Result;
use riffle::engine::Trouble;

use self::usual::Label;
use super::{Fields, misfit, row_from};
use crate::connectors::{Options, Target};
use crate::error::Checked;
use crate::plan::needs::Need;
use crate::row::Row;
use crate::types::Type;
use crate::value::json::{Numbers, Style, compact, take_raw, write_all, write_string};
use crate::value::{Value, wrap};

#[derive(Clone)]
pub(crate) struct Json {
    style: Style,
    pub ignores_errors: bool,
    needs_all_fields: bool,
}

/// How to read one value.
enum Shape {
    Integer(u32),
    Text,
    /// What the type says.
    Other,
    Row(Members),
    Array(Box<Member>),
    Map(Box<Member>),
}

struct Member {
    name: String,
    label: Label,
    ty: Type,
    /// Unless it is passed over: its position, and how to read it.
    place: Option<(usize, Shape)>,
}

struct Members(Vec<Member>);

pub(crate) struct Reader {
    json: Json,
    members: Members,
}

/// The state of reading one document.
pub(super) struct Document<'a> {
    pub json: Jiter<'a>,
    options: &'a Json,
    /// The first value that did not fit its column, and is NULL for now.
    misfit: Option<String>,
}

impl Json {
    pub fn new(prefix: &str, fields: &Fields, options: &mut Options) -> Checked<Self> {
        fields.refuse_any(
            |ty| ty.has(&|it| it.entry().is_some_and(|(key, _)| !key.is_text())),
            "json",
            options,
        )?;
        let key = |name: &str| format!("{prefix}{name}");
        options.choice(&key("map-null-key.mode"), &["FAIL"])?;
        let style = Style {
            numbers: if options.flag(&key("encode.decimal-as-plain-number"), false)? {
                Numbers::Plain
            } else {
                Numbers::Stripped
            },
            separator: if options.choice(&key("timestamp-format.standard"), &["SQL", "ISO-8601"])?
                == Some("ISO-8601")
            {
                'T'
            } else {
                ' '
            },
            skips_null_fields: options.flag(&key("encode.ignore-null-fields"), false)?,
        };
        let (ignores_errors, needs_all_fields) = (
            options.flag(&key("ignore-parse-errors"), false)?,
            options.flag(&key("fail-on-missing-field"), false)?,
        );
        if ignores_errors && needs_all_fields {
            return options
                .place
                .refuse("`ignore-parse-errors` and `fail-on-missing-field` cannot both be true");
        }
        Ok(Self { style, ignores_errors, needs_all_fields })
    }

    /// Between a date and its time.
    pub fn separator(&self) -> char {
        self.style.separator
    }

    pub fn reader(&self, targets: &[Target]) -> Reader {
        Reader { json: self.clone(), members: Members::of(targets) }
    }

    #[inline]
    pub fn write(&self, row: &[Value], fields: &Fields, out: &mut String) -> Result<()> {
        let present =
            fields.0.iter().filter(|it| !(self.style.skips_null_fields && row[it.position].is_null()));
        write_all(['{', '}'], present, out, |field, out| {
            write_string(&field.stored_as, out);
            out.push(':');
            self.style.write(&row[field.position], &field.ty, out)
        })
    }
}

impl Member {
    fn of(Target { name, ty, place }: &Target) -> Self {
        let item = |ty: &Type| {
            Box::new(Self::of(&Target { name: name.clone(), ty: ty.clone(), place: Some((0, Need::All)) }))
        };
        let shape = |need| match ty {
            Type::Row(_) => Shape::Row(Members::of(&Target::fields(ty, need))),
            Type::Array(ty) => Shape::Array(item(ty)),
            _ if ty.is_text() => Shape::Text,
            _ => ty
                .entry()
                .map(|(_, ty)| Shape::Map(item(ty)))
                .or(ty.bits().map(Shape::Integer))
                .unwrap_or(Shape::Other),
        };
        Self {
            name: name.clone(),
            label: Label::of(name),
            ty: ty.clone(),
            place: place.as_ref().map(|(position, need)| (*position, shape(need))),
        }
    }
}

impl Members {
    fn of(targets: &[Target]) -> Self {
        Self(targets.iter().map(Member::of).collect())
    }

    /// Members mostly come in the table's order, so the search starts after the last one.
    #[inline]
    fn find(&self, key: &str, from: usize) -> Option<usize> {
        (from..self.0.len()).chain(0..from).find(|index| self.0[*index].name == key)
    }
}

impl Reader {
    #[inline]
    pub fn read(&self, bytes: &[u8], template: &[Value], rows: &mut Vec<Row>) -> Result<(), Trouble> {
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => self.read_text(text, template, rows),
            Err(_) => self.read_any(bytes, template, rows),
        }
    }

    #[inline]
    pub fn read_text(&self, text: &str, template: &[Value], rows: &mut Vec<Row>) -> Result<(), Trouble> {
        if usual::read(text, self, &mut rows.push_mut(row_from(template)).values).is_some() {
            return Ok(());
        }
        rows.pop();
        self.read_any(text.as_bytes(), template, rows)
    }

    /// A document is an object, or an array of them.
    #[inline(never)]
    fn read_any(&self, bytes: &[u8], template: &[Value], rows: &mut Vec<Row>) -> Result<(), Trouble> {
        self.document(bytes, rows, |document, rows| {
            let first = document.json.peek()?;
            let mut next = if first == Peek::Array { document.json.known_array()? } else { Some(first) };
            while next.is_some() {
                rows.push(self.row(document, template)?);
                next = if first == Peek::Array { document.json.array_step()? } else { None };
            }
            Ok(())
        })
    }

    /// Of the object that is next.
    #[inline]
    pub(super) fn row(&self, document: &mut Document<'_>, template: &[Value]) -> Result<Row, JiterError> {
        let mut row = row_from(template);
        document.fill(&self.members, &mut row.values).map(|()| row)
    }

    /// Runs `read` on a document that is not blank. If it is bad, none of its rows stays.
    #[inline]
    pub(super) fn document<'a>(
        &'a self,
        bytes: &'a [u8],
        rows: &mut Vec<Row>,
        read: impl FnOnce(&mut Document<'a>, &mut Vec<Row>) -> Result<(), JiterError>,
    ) -> Result<(), Trouble> {
        if bytes.trim_ascii_start().is_empty() {
            return Ok(());
        }
        let (before, mut document) =
            (rows.len(), Document { json: Jiter::new(bytes), options: &self.json, misfit: None });
        let why = match (read(&mut document, rows).and_then(|()| document.json.finish()), document.misfit) {
            (Ok(()), None) => return Ok(()),
            (Ok(()), Some(why)) if self.json.ignores_errors => return Err(Trouble::Mended(why)),
            (Ok(()), Some(why)) => why,
            (Err(JiterError { error_type: JiterErrorType::WrongType { .. }, index }), _) => {
                format!("no object starts at column {}", index + 1)
            }
            (Err(error), _) => format!(
                "{} at column {}; each line or message must be a whole document",
                error.error_type,
                error.index + 1
            ),
        };
        rows.truncate(before);
        Err(Trouble::Bad(why))
    }
}

impl Document<'_> {
    fn fill(&mut self, members: &Members, values: &mut [Value]) -> Result<(), JiterError> {
        let (mut next, mut from, mut count) = (self.json.next_object()?, 0, 0);
        while let Some(key) = next {
            match members.find(key, from).inspect(|index| from = index + 1).map(|index| &members.0[index]) {
                Some(member @ Member { place: Some((position, shape)), .. }) => {
                    (values[*position], count) = (self.value(member, shape)?, count + 1)
                }
                _ => self.json.next_skip()?,
            }
            next = self.json.next_key()?;
        }
        if self.options.needs_all_fields && count < members.0.iter().filter(|it| it.place.is_some()).count() {
            self.misfit.get_or_insert("a field is missing, and `fail-on-missing-field` is set".into());
        }
        Ok(())
    }

    #[inline]
    fn value(&mut self, member: &Member, shape: &Shape) -> Result<Value, JiterError> {
        let (peek, start) = (self.json.peek()?, self.json.current_index());
        let value = match (shape, peek) {
            (Shape::Text, Peek::String) => return Ok(self.json.known_str()?.into()),
            (Shape::Integer(bits), _) if peek.is_num() => match self.json.known_number(peek) {
                Ok(NumberAny::Int(NumberInt::Int(number))) => Some(number),
                Ok(NumberAny::Float(number)) => (number.abs() < i64::MAX as f64).then_some(number as i64),
                // The library reads no more than 18 digits as a number.
                _ => return self.long_integer(member, start),
            }
            .filter(|it| wrap(*it, *bits) == *it)
            .map(Value::Int),
            _ => self.other_value(member, shape, peek)?,
        };
        Ok(value.unwrap_or_else(|| self.note_misfit(member, start)))
    }

    fn other_value(
        &mut self,
        member: &Member,
        shape: &Shape,
        peek: Peek,
    ) -> Result<Option<Value>, JiterError> {
        Ok(match (shape, peek) {
            (_, Peek::Null) => Some(self.json.known_null().map(|()| Value::Null)?),
            (Shape::Row(members), Peek::Object) => {
                let mut fields = EcoVec::from_elem(Value::Null, members.0.len());
                self.fill(members, fields.make_mut())?;
                Some(Value::List(fields))
            }
            (Shape::Array(item), Peek::Array) => {
                let (mut items, mut next) = (EcoVec::new(), self.json.known_array()?);
                while next.is_some() {
                    items.push(self.item(item)?);
                    next = self.json.array_step()?;
                }
                Some(Value::List(items))
            }
            (Shape::Map(item), Peek::Object) => {
                let (mut entries, mut next) = (Vec::new(), self.json.known_object()?.map(Value::from));
                while let Some(key) = next {
                    entries.push((key, self.item(item)?));
                    next = self.json.next_key()?.map(Value::from);
                }
                Some(Value::map_of(entries))
            }
            (_, Peek::String) => {
                super::parse(self.json.known_str()?, &member.ty, self.options.style.separator)
            }
            (Shape::Text, Peek::Array | Peek::Object) => {
                compact(take_raw(&mut self.json, peek)?).ok().map(Value::from)
            }
            _ => {
                let text = String::from_utf8_lossy(take_raw(&mut self.json, peek)?);
                super::parse(&text, &member.ty, ' ').filter(|_| !member.ty.is_binary())
            }
        })
    }

    fn item(&mut self, item: &Member) -> Result<Value, JiterError> {
        item.place.as_ref().map_or(Ok(Value::Null), |(_, shape)| self.value(item, shape))
    }

    #[cold]
    fn long_integer(&mut self, member: &Member, start: usize) -> Result<Value, JiterError> {
        let raw = self.json.peek().and_then(|peek| take_raw(&mut self.json, peek))?;
        Ok(super::parse(&String::from_utf8_lossy(raw), &member.ty, ' ')
            .unwrap_or_else(|| self.note_misfit(member, start)))
    }

    #[cold]
    fn note_misfit(&mut self, member: &Member, start: usize) -> Value {
        let text = String::from_utf8_lossy(self.json.slice_to_current(start));
        self.misfit.get_or_insert_with(|| misfit(&member.name, &text, &member.ty));
        Value::Null
    }
}
