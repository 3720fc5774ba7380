//! `kafka` and `upsert-kafka`.

mod properties;
mod sink;
mod source;

use riffle::connectors::kafka::KafkaProperties;

use super::Options;
use crate::catalog::Table;
use crate::error::{Checked, shown, suggest};
use crate::formats::{self, Fields, Format};
use crate::syntax::ast::ColumnOrigin;

pub(super) struct Kafka {
    is_upsert: bool,
    /// One or more, or a pattern.
    topics: Result<Vec<String>, String>,
    properties: properties::Properties,
    key: Option<Part>,
    value: Part,
    /// The keys of the metadata that is written, each with its position.
    written: Vec<(String, usize)>,
    scan: source::Scan,
    delivery: sink::Delivery,
}

/// A message's key or its value.
#[derive(Clone)]
struct Part {
    format: Format,
    fields: Fields,
}

impl Kafka {
    pub fn new(table: &Table, is_upsert: bool, options: &mut Options) -> Checked<Self> {
        let topics = match (options.text("topic"), options.text("topic-pattern")) {
            (Some(names), None) => Ok(names.split(';').map(|it| it.trim().to_owned()).collect()),
            (None, Some(pattern)) => Err(pattern),
            _ => {
                return options
                    .place
                    .refuse("the table needs one of the options `topic` and `topic-pattern`");
            }
        };
        let (key, value) = parts(table, is_upsert, options)?;
        let properties = properties::Properties::of(options)?;
        let stored = table.columns.iter().filter(|it| {
            matches!(it.origin, ColumnOrigin::Physical(_) | ColumnOrigin::Metadata { is_virtual: false, .. })
        });
        let key_of = |(position, column): (usize, &crate::syntax::ast::ColumnDefinition)| match &column.origin
        {
            ColumnOrigin::Metadata { key, .. } => Some((key.clone(), position)),
            _ => None,
        };
        let (written, scan) = (
            stored.enumerate().filter_map(key_of).collect(),
            source::Scan::of(is_upsert, &properties, options)?,
        );
        Ok(Self {
            is_upsert,
            topics,
            properties,
            key,
            value,
            written,
            scan,
            delivery: sink::Delivery::of(options)?,
        })
    }

    fn client(&self, is_consumer: bool) -> KafkaProperties {
        self.properties.for_client(is_consumer)
    }
}

/// The key, if it has a format, and the value.
fn parts(table: &Table, is_upsert: bool, options: &mut Options) -> Checked<(Option<Part>, Part)> {
    let (place, names) = (options.place, &formats::OF_MESSAGES);
    let key_names: Vec<String> = match is_upsert {
        true if table.primary_key.is_empty() => {
            return place.refuse("an `upsert-kafka` table needs a `PRIMARY KEY`");
        }
        true => table.primary_key.iter().map(|it| it.text.clone()).collect(),
        false => options
            .text("key.fields")
            .iter()
            .flat_map(|it| it.split(';'))
            .map(|it| it.trim().to_owned())
            .collect(),
    };
    let (all, prefix) = (Fields::of(table, |_| true), options.text("key.fields-prefix").unwrap_or_default());
    let key_field = |name: &String| {
        let remedy = || suggest(name, all.0.iter().map(|it| it.name.as_str()));
        let found = all
            .0
            .iter()
            .find(|it| it.name == *name)
            .ok_or_else(|| format!("`key.fields` names `{}`; {}", shown(name), remedy()))?;
        let stored_as = name
            .strip_prefix(&prefix)
            .ok_or_else(|| format!("`{}` does not start with `key.fields-prefix`", shown(name)))?;
        Ok::<_, String>(formats::Field { stored_as: stored_as.to_owned(), ..found.clone() })
    };
    let key_fields = Fields(place.blame(key_names.iter().map(key_field).collect())?);
    let key = match options.choice("key.format", names)? {
        Some(_) if key_names.is_empty() => return Err(options.missing("key.fields")),
        None if !key_names.is_empty() => return Err(options.missing("key.format")),
        Some(name) => {
            Some(Part { format: Format::new(name, "key.", &key_fields, options)?, fields: key_fields })
        }
        None => None,
    };
    let has_keys = options.choice("value.fields-include", &["ALL", "EXCEPT_KEY"])? != Some("EXCEPT_KEY");
    if has_keys && !prefix.is_empty() {
        return place.refuse("`key.fields-prefix` needs `'value.fields-include' = 'EXCEPT_KEY'`");
    }
    let (fields, scope) = (
        Fields::of(table, |name| has_keys || key_names.iter().all(|it| it != name)),
        if options.has("format") && !is_upsert { "" } else { "value." },
    );
    let name = options
        .choice(&format!("{scope}format"), names)?
        .ok_or_else(|| options.missing(if is_upsert { "value.format" } else { "format" }))?;
    let value = Part { format: Format::new(name, scope, &fields, options)?, fields };
    let has_changes = |part: &Part| part.format.changes() != super::Changes::Inserts;
    if key.as_ref().is_some_and(has_changes) || (is_upsert && has_changes(&value)) {
        return place.refuse("`debezium-json` can be only the format of the values of a `kafka` table");
    }
    if !is_upsert && !table.primary_key.is_empty() && !has_changes(&value) {
        return place
            .refuse("a `kafka` table that only appends cannot have a `PRIMARY KEY`; use `upsert-kafka`");
    }
    Ok((key, value))
}
