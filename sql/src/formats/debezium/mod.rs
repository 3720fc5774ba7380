//! `debezium-json`: each document is a change, with the row before and after it.

mod logical;

use std::sync::Arc;

use jiter::{JiterError, Peek};
use parking_lot::RwLock;
use riffle::Result;
use riffle::engine::Trouble;

use self::logical::Schema;
use super::Fields;
use super::json::{self, Document, Json};
use crate::connectors::{Metadata, Options, Target};
use crate::error::{Checked, shown};
use crate::row::{Row, RowKind};
use crate::types::{STRING, Type};
use crate::value::Value;
use crate::value::json::take_raw;

/// Each key, with whether its member is in `source`, the member, and its type.
const METADATA: [(&str, bool, &str, Type); 5] = [
    ("ingestion-timestamp", false, "ts_ms", Type::TimestampLtz(3)),
    ("source.timestamp", true, "ts_ms", Type::TimestampLtz(3)),
    ("source.database", true, "db", STRING),
    ("source.schema", true, "schema", STRING),
    ("source.table", true, "table", STRING),
];

#[derive(Clone)]
pub(crate) struct Debezium {
    pub json: Json,
    has_schema: bool,
}

pub(crate) struct Reader {
    rows: json::Reader,
    has_schema: bool,
    /// As in `METADATA`, with its position.
    metadata: Vec<(bool, &'static str, usize)>,
    /// The columns that are first read as text, each with its position.
    encoded: Vec<(Target, usize)>,
    options: Json,
    /// The last, with its text. Each message repeats it.
    schema: RwLock<(Vec<u8>, Arc<Schema>)>,
}

#[derive(Default)]
struct Change {
    before: Option<Row>,
    after: Option<Row>,
    op: Option<String>,
    schema: Option<Arc<Schema>>,
    metadata: Vec<(usize, Value)>,
}

pub(super) fn metadata() -> Metadata {
    METADATA.into_iter().map(|(key, .., ty)| (key.to_owned(), ty)).collect()
}

impl Debezium {
    pub fn new(prefix: &str, fields: &Fields, options: &mut Options) -> Checked<Self> {
        Ok(Self {
            json: Json::new(prefix, fields, options)?,
            has_schema: options.flag(&format!("{prefix}schema-include"), false)?,
        })
    }

    pub fn reader(&self, targets: &[Target], metadata: &[(String, usize)]) -> Reader {
        let find = |(key, position): &(String, usize)| {
            METADATA.iter().find(|it| it.0 == key).map(|it| (it.1, it.2, *position))
        };
        let as_text = |it: &Target| Target {
            ty: if logical::may_be_encoded(&it.ty) { STRING } else { it.ty.clone() },
            ..it.clone()
        };
        let encoded = targets.iter().filter(|it| logical::may_be_encoded(&it.ty));
        Reader {
            rows: self.json.reader(&Vec::from_iter(targets.iter().map(as_text))),
            encoded: encoded.filter_map(|it| Some((it.clone(), it.place.as_ref()?.0))).collect(),
            options: self.json.clone(),
            schema: RwLock::default(),
            has_schema: self.has_schema,
            metadata: metadata.iter().filter_map(find).collect(),
        }
    }

    /// As in Flink, an update is a deletion and an insertion.
    pub fn write(&self, row: &Row, fields: &Fields, out: &mut String) -> Result<()> {
        out.push_str(if row.kind.adds() { r#"{"before":null,"after":"# } else { r#"{"before":"# });
        self.json.write(&row.values, fields, out)?;
        out.push_str(if row.kind.adds() { r#","op":"c"}"# } else { r#","after":null,"op":"d"}"# });
        Ok(())
    }
}

/// Which object of the document is being read.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Envelope,
    Change,
    Source,
}

impl Reader {
    pub fn read(&self, bytes: &[u8], template: &[Value], rows: &mut Vec<Row>) -> Result<(), Trouble> {
        let (mut change, level) = (None, if self.has_schema { Level::Envelope } else { Level::Change });
        let mut outcome = self.rows.document(bytes, rows, |document, _| {
            self.object(document, level, template, change.insert(Change::default()))
        });
        let Some(Change { before, after, op, schema, metadata }) =
            change.filter(|_| !matches!(outcome, Err(Trouble::Bad(_))))
        else {
            return outcome;
        };
        let changes = match (op.as_deref(), before, after) {
            (Some("c" | "r"), _, Some(after)) => [Some((RowKind::Insert, after)), None],
            (Some("u"), Some(before), Some(after)) => [Some((RowKind::UpdateBefore, before)), Some((RowKind::UpdateAfter, after))],
            (Some("d"), Some(before), _) => [Some((RowKind::Delete, before)), None],
            (Some("u" | "d"), None, _) => return Err(Trouble::Bad("the change has no `before`; in PostgreSQL, set the table's `REPLICA IDENTITY` to `FULL`".into())),
            (Some(op), ..) => return Err(Trouble::Bad(format!("the change has the `op` `{}`, and no row for it", shown(op)))),
            (None, ..) => return Err(Trouble::Bad("the change has no `op`; `debezium-json.schema-include` says whether it is within a `payload`".into())),
        };
        let first = rows.len();
        for (kind, mut row) in changes.into_iter().flatten() {
            if let Err(why) = self.decode(&mut row.values, schema.as_deref()) {
                if !self.options.ignores_errors {
                    rows.truncate(first);
                    return Err(Trouble::Bad(why));
                }
                outcome = Err(Trouble::Mended(why));
            }
            metadata.iter().for_each(|(position, value)| row.values[*position] = value.clone());
            rows.push(Row { kind, ..row });
        }
        outcome
    }

    /// What does not fit becomes NULL, and the error is about the first of those.
    fn decode(&self, values: &mut [Value], schema: Option<&Schema>) -> Result<(), String> {
        let mut outcome = Ok(());
        for (Target { name, ty, .. }, position) in &self.encoded {
            if let Value::Text(text) = &values[*position] {
                let converted = logical::convert(
                    text,
                    name,
                    ty,
                    schema.and_then(|it| it.of_column(name)),
                    self.options.separator(),
                );
                values[*position] = Value::Null;
                outcome = outcome.and(converted.map(|value| values[*position] = value));
            }
        }
        outcome
    }

    fn schema_in(&self, text: &[u8]) -> Arc<Schema> {
        let known = Some(self.schema.read()).filter(|it| it.0 == text).map(|it| it.1.clone());
        known.unwrap_or_else(|| {
            let schema = Arc::new(serde_json::from_slice(text).unwrap_or_default());
            *self.schema.write() = (text.into(), Arc::clone(&schema));
            schema
        })
    }

    fn object(
        &self,
        document: &mut Document<'_>,
        level: Level,
        template: &[Value],
        change: &mut Change,
    ) -> Result<(), JiterError> {
        let mut next = document.json.next_object()?.map(ecow::EcoString::from);
        while let Some(key) = next {
            let is_wanted = |(is_of_source, name, _): &&(bool, &str, usize)| {
                key == *name && level == if *is_of_source { Level::Source } else { Level::Change }
            };
            match (level, key.as_str(), document.json.peek()?, self.metadata.iter().find(is_wanted)) {
                (Level::Envelope, "payload", Peek::Object, _) => {
                    self.object(document, Level::Change, template, change)?
                }
                (Level::Envelope, "schema", Peek::Object, _) if !self.encoded.is_empty() => {
                    change.schema = Some(self.schema_in(take_raw(&mut document.json, Peek::Object)?))
                }
                (Level::Change, "source", Peek::Object, _) if !self.metadata.is_empty() => {
                    self.object(document, Level::Source, template, change)?
                }
                (Level::Change, "before", Peek::Object, _) => {
                    change.before = Some(self.rows.row(document, template)?)
                }
                (Level::Change, "after", Peek::Object, _) => {
                    change.after = Some(self.rows.row(document, template)?)
                }
                (Level::Change, "op", Peek::String, _) => {
                    change.op = Some(document.json.known_str()?.to_owned())
                }
                (_, "ts_ms", peek, Some((.., position))) if peek.is_num() => change
                    .metadata
                    .push((*position, Value::timestamp(document.json.known_float(peek)? as i64))),
                (_, name, Peek::String, Some((.., position))) if name != "ts_ms" => {
                    change.metadata.push((*position, document.json.known_str()?.into()))
                }
                (_, _, peek, _) => document.json.known_skip(peek)?,
            }
            next = document.json.next_key()?.map(ecow::EcoString::from);
        }
        Ok(())
    }
}
