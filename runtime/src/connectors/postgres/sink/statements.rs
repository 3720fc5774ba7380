//! Writes many rows in one statement, which has an array for each column.

use tokio_postgres::types::Type;

use super::pending::Change;
use crate::Result;
use crate::connectors::postgres::session::{Parameter, Session};
use crate::connectors::postgres::table::{Table, given_rows, list};

/// A statement, and the positions of the columns that it takes.
pub(super) struct Statement(String, Vec<usize>);

impl Statement {
    /// That for rows, and that for deletions. `key` is among `columns`.
    pub fn both(table: &Table, columns: &[String], key: &[String]) -> Result<[Self; 2]> {
        let (all, name) = (table.columns(columns)?, &table.name);
        let (of_key, others): (Vec<_>, Vec<_>) = (0..all.len()).partition(|it| key.contains(&columns[*it]));
        let names = |positions: &[usize]| list(positions.iter().map(|it| all[*it].quoted.clone()), ", ");
        let every = Vec::from_iter(0..all.len());
        let values = list((1..).zip(&all).map(|(number, it)| format!("given.c{number}::{}", it.cast)), ", ");
        let updates = list(others.iter().map(|it| format!("{0} = EXCLUDED.{0}", all[*it].quoted)), ", ");
        let conflict = match (key.is_empty(), others.is_empty()) {
            (true, _) => String::new(),
            (_, true) => format!(" ON CONFLICT ({}) DO NOTHING", names(&of_key)),
            _ => format!(" ON CONFLICT ({}) DO UPDATE SET {updates}", names(&of_key)),
        };
        let equal = |(number, at): (usize, &usize)| {
            format!("stored.{} = given.c{number}::{}", all[*at].quoted, all[*at].cast)
        };
        let (insert, delete) = (
            format!(
                "INSERT INTO {name} ({}) SELECT {values} FROM {}{conflict}",
                names(&every),
                given_rows(all.len())
            ),
            format!(
                "DELETE FROM {name} AS stored USING {} WHERE {}",
                given_rows(key.len()),
                list((1..).zip(&of_key).map(equal), " AND ")
            ),
        );
        Ok([Self(insert, every), Self(delete, of_key)])
    }

    pub async fn run(&self, session: &Session, changes: &[Change<'_>]) -> Result<()> {
        let column =
            |at: &usize| Vec::from_iter(changes.iter().map(|(_, cells)| cells.get(*at).copied().flatten()));
        let columns = Vec::from_iter(self.1.iter().map(column));
        let parameters = Vec::from_iter(columns.iter().map(|it| -> Parameter<'_> { (it, Type::TEXT_ARRAY) }));
        session.query(&self.0, &parameters).await.map(drop)
    }
}
