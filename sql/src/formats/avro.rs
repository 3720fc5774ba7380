//! `avro` and `avro-confluent`. A table's schema is the one that Flink derives from it, so either can read what the other writes.

use riffle::Result;
use riffle::connectors::avro::{Avro, SchemaRegistry};
use riffle::engine::Datum;
use serde_json::json;

use super::{Fields, row_from};
use crate::connectors::{Options, Target};
use crate::error::Checked;
use crate::row::Row;
use crate::types::Type;
use crate::value::Value;
use crate::value::datum::{datum_of, take, value_of};

const RECORD_NAME: &str = "org.apache.flink.avro.generated.record";

#[derive(Clone)]
pub(crate) struct AvroFormat {
    reading: Avro,
    /// A table may be read though Avro could not have its columns' names.
    writing: Result<Avro, String>,
    has_subject: bool,
}

/// Makes schemas of types.
struct Deriver<'a> {
    /// Flink's default, in which a `TIMESTAMP` is an instant.
    is_legacy: bool,
    not_null: std::slice::Iter<'a, bool>,
}

impl AvroFormat {
    pub fn new(is_confluent: bool, prefix: &str, fields: &Fields, options: &mut Options) -> Checked<Self> {
        let has_other_keys = |ty: &Type| ty.has(&|it| it.entry().is_some_and(|(key, _)| !key.is_text()));
        fields.refuse_any(has_other_keys, "avro", options)?;
        let (key, text) =
            (|name: &str| format!("{prefix}{name}"), |error: riffle::Error| format!("{error:#}"));
        if !is_confluent {
            options.choice(&key("encoding"), &["binary"])?;
            let schema = schema_of(fields, options.flag(&key("timestamp_mapping.legacy"), true)?);
            let avro = options.place.blame(Avro::plain(&schema).map_err(text))?;
            return Ok(Self { reading: avro.clone(), writing: Ok(avro), has_subject: true });
        }
        let mut reading = Avro::confluent(&registry(prefix, options)?);
        let writing = match options.take(&key("schema")) {
            Some(schema) => {
                reading = schema.place().blame(reading.schema(&schema.value).map_err(text))?;
                Ok(reading.clone())
            }
            None => reading.clone().schema(&schema_of(fields, true)).map_err(text),
        };
        let subject = options.text(&key("subject"));
        let has_subject = subject.is_some();
        Ok(Self {
            reading,
            writing: writing.map(|it| subject.into_iter().fold(it, Avro::subject)),
            has_subject,
        })
    }

    pub fn with_default_subject(self, subject: String) -> Self {
        if self.has_subject {
            self
        } else {
            Self { writing: self.writing.map(|it| it.subject(subject)), ..self }
        }
    }

    pub fn read(
        &self,
        bytes: &[u8],
        targets: &[Target],
        template: &[Value],
        rows: &mut Vec<Row>,
    ) -> Result<(), String> {
        let mut fields = match self.reading.decode_datum(bytes).map_err(|error| format!("{error:#}"))? {
            Datum::Null => return Ok(()),
            Datum::Fields(fields) => fields,
            // As the key of a topic often is.
            other if let [only] = targets => vec![(only.name.clone().into(), other)],
            other => return Err(format!("it is {}, and no record", other.kind())),
        };
        let mut row = row_from(template);
        for Target { name, ty, place } in targets {
            if let Some((position, _)) = place {
                row.values[*position] = value_of(take(&mut fields, name), ty, name)?;
            }
        }
        rows.push(row);
        Ok(())
    }

    pub fn write(&self, row: &[Value], fields: &Fields, out: &mut Vec<u8>) -> Result<()> {
        let record =
            fields.0.iter().map(|it| (it.stored_as.clone().into(), datum_of(&row[it.position], &it.ty)));
        self.writing.as_ref().map_err(String::as_str)?.encode_datum(&Datum::Fields(record.collect()), out)
    }
}

fn registry(prefix: &str, options: &mut Options) -> Checked<SchemaRegistry> {
    let key = |name: &str| format!("{prefix}{name}");
    let url = options.required(&key("url"))?;
    let mut registry = url.place().blame(SchemaRegistry::new(&url.value))?;
    options.choice(&key("basic-auth.credentials-source"), &["USER_INFO", "URL"])?;
    options.choice(&key("bearer-auth.credentials-source"), &["STATIC_TOKEN"])?;
    if let Some(login) = options.take(&key("basic-auth.user-info")) {
        let (user, password) =
            login.place().blame(login.value.split_once(':').ok_or("this must be `USER:PASSWORD`"))?;
        registry = registry.basic_auth(user, password);
    }
    registry =
        options.text(&key("bearer-auth.token")).into_iter().fold(registry, SchemaRegistry::bearer_token);
    registry =
        options.text(&key("ssl.truststore.location")).into_iter().fold(registry, SchemaRegistry::ca_file);
    registry =
        options.text(&key("ssl.keystore.location")).into_iter().fold(registry, SchemaRegistry::identity_file);
    if ["ssl.truststore.password", "ssl.keystore.password"].iter().any(|it| options.has(&key(it))) {
        return options.place.refuse(
            "a registry's trust store and key store must be PEM files without a password; convert them",
        );
    }
    let registers = options.flag(&key("properties.auto.register.schemas"), true)?;
    Ok(if registers { registry } else { registry.without_registering() })
}

pub(crate) fn schema_of(fields: &Fields, is_legacy: bool) -> String {
    let field = |it: &super::Field| {
        // A column that `AS SELECT` has added says nothing of the types within it.
        let unsaid = count_types(&it.ty).saturating_sub(it.not_null.len());
        let not_null = [&vec![false; unsaid][..], &it.not_null].concat();
        Deriver { is_legacy, not_null: not_null.iter() }.field(RECORD_NAME, &it.stored_as, &it.ty)
    };
    json!({"type": "record", "name": RECORD_NAME, "fields": Vec::from_iter(fields.0.iter().map(field))})
        .to_string()
}

fn count_types(ty: &Type) -> usize {
    1 + ty.parts().into_iter().map(count_types).sum::<usize>()
}

impl Deriver<'_> {
    fn field(&mut self, record: &str, name: &str, ty: &Type) -> serde_json::Value {
        match self.schema(ty, &format!("{record}_{name}")) {
            union if union.is_array() => json!({"name": name, "type": union, "default": null}),
            schema => json!({"name": name, "type": schema}),
        }
    }

    /// `name` is that of a record within it.
    fn schema(&mut self, ty: &Type, name: &str) -> serde_json::Value {
        let logical = |base: &str, meaning: &str| json!({"type": base, "logicalType": meaning});
        let schema = match ty {
            Type::Boolean => "boolean".into(),
            Type::TinyInt | Type::SmallInt | Type::Int => "int".into(),
            Type::BigInt => "long".into(),
            Type::Float => "float".into(),
            Type::Double => "double".into(),
            Type::Binary(_) | Type::Varbinary(_) => "bytes".into(),
            Type::Decimal(precision, scale) => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Type::Date => logical("int", "date"),
            Type::Time(_) => logical("int", "time-millis"),
            Type::Timestamp(digits) | Type::TimestampLtz(digits) => {
                let local = if self.is_legacy || matches!(ty, Type::TimestampLtz(_)) { "" } else { "local-" };
                let unit = ["millis", "micros", "nanos"][usize::from(digits.saturating_sub(1) / 3)];
                logical("long", &format!("{local}timestamp-{unit}"))
            }
            Type::Array(item) => json!({"type": "array", "items": self.schema(item, name)}),
            Type::Multiset(item) => {
                self.schema(item, name);
                json!({"type": "map", "values": ["null", "int"]})
            }
            Type::Map(key, value) => {
                self.schema(key, name);
                json!({"type": "map", "values": self.schema(value, name)})
            }
            Type::Row(fields) => {
                let fields = Vec::from_iter(fields.iter().map(|(field, ty)| self.field(name, field, ty)));
                json!({"type": "record", "name": name, "fields": fields})
            }
            _ => "string".into(),
        };
        if self.not_null.next() == Some(&true) { schema } else { json!(["null", schema]) }
    }
}
