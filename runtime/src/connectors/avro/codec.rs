//! A schema, with the library's reader and writer for it.

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema};
use apache_avro::writer::datum::GenericDatumWriter;

use super::write::Fitter;
use crate::connectors::datum::{Datum, Fitted, Misfit};
use crate::{Error, Result};

pub(super) struct Codec {
    pub text: String,
    root: &'static Schema,
    names: Names,
    reader: GenericDatumReader<'static>,
    writer: GenericDatumWriter<'static>,
}

/// The named types of a schema.
pub(super) struct Names(NamesRef<'static>);

impl Names {
    pub fn follow<'a>(&'a self, schema: &'a Schema) -> Fitted<&'a Schema> {
        match schema {
            Schema::Ref { name } => self
                .0
                .get(name)
                .copied()
                .ok_or_else(|| Misfit::new(format_args!("the schema has no type `{name}`"))),
            other => Ok(other),
        }
    }
}

/// The name by which a union's branch is matched to an enum's variant, and by which messages call a type.
pub(super) fn name_of(schema: &Schema) -> String {
    match schema.name() {
        Some(name) => name.name().to_owned(),
        None => format!("{:?}", apache_avro::schema::SchemaKind::from(schema)),
    }
}

impl Codec {
    /// `references` are the schemas that it names, each after those that it names itself. The result is never freed, since the
    /// library's reader borrows its schema. A process meets few.
    pub fn parse(text: &str, references: &[String]) -> Result<&'static Self> {
        let parse = || {
            let (root, others) =
                Schema::parse_str_with_list(text.trim_start_matches('\u{feff}'), references)?;
            let root = &*Box::leak(Box::new(root));
            let all = Vec::from_iter(others.leak().iter().chain([root]));
            Ok(Self {
                text: text.trim_start_matches('\u{feff}').to_owned(),
                root,
                names: Names(ResolvedSchema::new_with_schemata(all.clone())?.get_names().clone()),
                reader: GenericDatumReader::builder(root).writer_schemata(all.clone())?.build()?,
                writer: GenericDatumWriter::builder(root).schemata(all)?.validate(false).build()?,
            })
        };
        let codec = parse().map_err(|cause: Error| cause.context("this is no schema of Avro"))?;
        Ok(Box::leak(Box::new(codec)))
    }

    pub fn decode(&self, mut bytes: &[u8]) -> Result<Datum> {
        const HINT: &str = "it was written with another schema, or in another format";
        let value = self.reader.read_value(&mut bytes).map_err(|cause| Error::from(cause).context(HINT))?;
        if !bytes.is_empty() {
            return Err(format!("{} bytes follow its last field, so {HINT}", bytes.len()).into());
        }
        Ok(super::read::datum_of(value, self.root, &self.names)?)
    }

    pub fn encode(&self, datum: &Datum, out: &mut Vec<u8>) -> Result<()> {
        let value = Fitter { names: &self.names, resolves: false }.fit(datum, self.root);
        let value = value
            .map_err(|misfit| Error::from(misfit).context("a record does not fit its schema of Avro"))?;
        Ok(self.writer.write_value_ref(out, &value).map(drop)?)
    }

    /// What another schema has written, as this one has it. The library's resolution would keep a decimal's digits and change
    /// its scale.
    pub fn resolve(&self, written: &Datum) -> Fitted<Datum> {
        let value = Fitter { names: &self.names, resolves: true }.fit(written, self.root)?;
        super::read::datum_of(value, self.root, &self.names)
    }
}
