//! A table as the server's catalog describes it. Only names from there get into statements, and those are quoted.

use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::Postgres;
use super::cells::{self, Kind};
use super::session::Session;
use crate::Result;
use crate::connectors::datum::Datum;

/// The name as it is given goes before that in lower case, which is what an unquoted one becomes.
const FIND_TABLE: &str = "
    SELECT c.oid, n.nspname::text, c.relname::text
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname IN ($2::name, lower($2)::name) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
        AND COALESCE(n.nspname IN ($1::name, lower($1)::name), pg_catalog.pg_table_is_visible(c.oid))
    ORDER BY c.relname = $2 DESC, n.nspname = $1 DESC LIMIT 1";
/// A cast to a domain, or to a type with a length, would cut a value that is too long. Assigning it fails, as it should.
const LIST_COLUMNS: &str = "
    SELECT a.attname::text, pg_catalog.format_type(base.oid, -1), COALESCE(item.typname, base.typname)::text,
        item.oid IS NOT NULL, array_position(i.indkey::int2[], a.attnum)
    FROM pg_catalog.pg_attribute a
    JOIN pg_catalog.pg_type own ON own.oid = a.atttypid
    JOIN pg_catalog.pg_type base ON base.oid = CASE own.typtype WHEN 'd' THEN own.typbasetype ELSE own.oid END
    LEFT JOIN pg_catalog.pg_type item ON item.oid = base.typelem AND base.typcategory = 'A'
    LEFT JOIN pg_catalog.pg_index i ON i.indrelid = a.attrelid AND i.indisprimary
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

pub(super) struct Table {
    /// Both are quoted, and the name has the schema.
    pub name: String,
    pub schema: String,
    pub columns: Vec<Column>,
}

#[derive(Clone)]
pub(super) struct Column {
    /// As the job has it.
    pub name: String,
    pub quoted: String,
    /// The type to cast its text to.
    pub cast: String,
    /// Of its items, if it is an array.
    pub kind: Kind,
    pub is_array: bool,
    pub place_in_key: Option<i32>,
}

pub(super) fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `table` or `schema.table`. A part in quotes may have dots.
pub(super) fn split_name(name: &str) -> (Option<String>, String) {
    let unquoted = |part: &str| match part.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => part.to_owned(),
    };
    match name.match_indices('.').find(|(at, _)| name[..*at].matches('"').count().is_multiple_of(2)) {
        Some((at, _)) => (Some(unquoted(&name[..at])), unquoted(&name[at + 1..])),
        None => (None, unquoted(name)),
    }
}

pub(super) fn list(parts: impl IntoIterator<Item = String>, between: &str) -> String {
    Vec::from_iter(parts).join(between)
}

/// The rows that parameters of `text[]` make side by side, as `given(c1, c2, …)` with their `number`.
pub(super) fn given_rows(columns: usize) -> String {
    let [parameters, names] =
        ["$", "c"].map(|prefix| list((1..=columns).map(|it| format!("{prefix}{it}")), ", "));
    format!("unnest({parameters}) WITH ORDINALITY AS given({names}, number)")
}

impl Table {
    pub async fn describe(session: &Session, server: &Postgres, name: &str) -> Result<Self> {
        let (schema, table) = split_name(name.trim());
        let schema = schema.or(server.schema.clone());
        let found = session.query(FIND_TABLE, &[(&schema, Type::TEXT), (&table, Type::TEXT)]).await?;
        let found = found.first().ok_or_else(|| format!("{server:?} has no table `{name}`; create it"))?;
        let (id, schema): (u32, _) = (found.try_get(0)?, quote(found.try_get(1)?));
        let column = |row: &Row| {
            Ok(Column {
                name: row.try_get(0)?,
                quoted: quote(row.try_get(0)?),
                cast: row.try_get(1)?,
                kind: Kind::of(row.try_get(2)?),
                is_array: row.try_get(3)?,
                place_in_key: row.try_get(4)?,
            })
        };
        let columns = session
            .query(LIST_COLUMNS, &[(&id, Type::OID)])
            .await?
            .iter()
            .map(column)
            .collect::<Result<_>>()?;
        Ok(Self { name: format!("{schema}.{}", quote(found.try_get(2)?)), schema, columns })
    }

    pub fn column(&self, name: &str) -> Result<Column> {
        let find = |name: &str| self.columns.iter().find(|it| it.name == name);
        let found = find(name).or_else(|| find(&name.to_lowercase())).ok_or_else(|| {
            let all = list(self.columns.iter().map(|it| it.name.clone()), "`, `");
            format!("the table {} has no column `{name}`, but `{all}`", self.name)
        })?;
        Ok(Column { name: name.to_owned(), ..found.clone() })
    }

    pub fn columns(&self, names: &[String]) -> Result<Vec<Column>> {
        names.iter().map(|name| self.column(name)).collect()
    }

    /// Those that are named, or else all.
    pub fn selection(&self, names: Option<&[String]>) -> Result<Vec<Column>> {
        names.map_or(Ok(self.columns.clone()), |names| self.columns(names))
    }
}

impl Column {
    /// Its text in the table that is called `stored`, in a form that no setting of the session changes.
    pub fn selected(&self) -> String {
        let column = format!("stored.{}", self.quoted);
        match (self.kind, self.is_array) {
            (Kind::Time(_), true) => format!("to_json({column})::text"),
            (_, true) => format!("to_json({column}::text[])::text"),
            (Kind::Time(_), false) => format!("to_json({column}) #>> '{{}}'"),
            (Kind::Bytes, false) => format!("'\\x' || encode({column}, 'hex')"),
            _ => format!("{column}::text"),
        }
    }
}

/// The values of a row that starts with these columns, each [`selected`](Column::selected).
pub(super) fn read_row(row: &Row, columns: &[Column]) -> Result<Vec<Datum>> {
    let read = |(index, column): (usize, &Column)| {
        let text: Option<&str> = row.try_get(index)?;
        let datum = text.map_or(Ok(Datum::Null), |text| cells::read(text, column.kind, column.is_array));
        Ok(datum.map_err(|misfit| misfit.within(&column.name))?)
    };
    columns.iter().enumerate().map(read).collect()
}

pub(super) fn record_of<T: serde::de::DeserializeOwned>(columns: &[Column], values: Vec<Datum>) -> Result<T> {
    Ok(Datum::Fields(columns.iter().map(|it| it.name.clone().into()).zip(values).collect()).into_record()?)
}
