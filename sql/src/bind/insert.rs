//! `INSERT`: fits a query's rows and changes to what the table takes.

use std::rc::Rc;

use super::expressions::Scope;
use super::relation::{Field, Relation};
use super::{Binder, Names};
use crate::catalog::Table;
use crate::connectors::{self, Changes, TableSink};
use crate::error::{Checked, Place, shown, suggest};
use crate::expr::{Body, ColumnId, Expr, function};
use crate::plan::{Op, Order, Plan, Rank, Sink, Sorting};
use crate::syntax::ast::{ColumnDefinition, ColumnOrigin, Insert};
use crate::types::Type;
use crate::value::Value;

/// The queries that go into one table. They become one sink.
pub(super) struct Pending {
    table: Rc<Table>,
    variant: String,
    connector: Rc<dyn TableSink>,
    place: Place,
    parts: Vec<Relation>,
    deduplicates: bool,
}

/// The columns that an `INSERT` fills.
fn written(table: &Table) -> Vec<(&ColumnDefinition, &Type)> {
    let columns = table.columns.iter().filter_map(|column| match &column.origin {
        ColumnOrigin::Physical(ty) | ColumnOrigin::Metadata { ty, is_virtual: false, .. } => {
            Some((column, ty))
        }
        _ => None,
    });
    columns.collect()
}

impl Binder<'_> {
    pub(crate) fn insert(&mut self, insert: &Insert, names: Names<'_>) -> Checked<()> {
        let (table, place) = (names.catalog.table(&insert.table)?, insert.table.place);
        let variant = super::tables::variant_of(&insert.options);
        let index =
            match self.inserts.iter().position(|it| Rc::ptr_eq(&it.table, &table) && it.variant == variant) {
                Some(index) => index,
                None => {
                    let connector = connectors::sink(&table, &insert.options)?;
                    self.inserts.push(Pending {
                        table: table.clone(),
                        variant,
                        connector,
                        place,
                        parts: Vec::new(),
                        deduplicates: false,
                    });
                    self.inserts.len() - 1
                }
            };
        let mut relation = self.statement(&insert.query, &table.name.text, names)?;
        let (values, connector) =
            (self.values_for(&table, insert, &relation)?, self.inserts[index].connector.clone());
        relation.fields.clear();
        for ((column, ty), value) in written(&table).into_iter().zip(values) {
            let mut expr = self.converted(value, column, ty, insert)?;
            if let ColumnOrigin::Metadata { key, .. } = &column.origin {
                expr = self.cast(
                    expr,
                    &column.name.place.blame(connectors::metadata_type(&connector.metadata(), key))?,
                    place,
                )?;
            }
            let id = self.compute(&mut relation, &expr);
            if column.is_not_null || table.primary_key.iter().any(|it| it.text == column.name.text) {
                let check = self.not_null(id, &column.name.text, place)?;
                self.filter(&mut relation, vec![check]);
            }
            relation.fields.push(self.field(&column.name.text, id));
        }
        self.inserts[index].parts.push(relation);
        self.inserts[index].deduplicates |= insert.deduplicates;
        Ok(())
    }

    /// For each column that is written.
    fn values_for(&mut self, table: &Table, insert: &Insert, query: &Relation) -> Checked<Vec<Expr>> {
        let (all, none) = (
            Vec::from_iter(written(table).into_iter().map(|(it, _)| it.name.text.as_str())),
            Relation::default(),
        );
        let mut values = vec![None; all.len()];
        let index_of = |name: &crate::syntax::ast::Name| {
            let missing = || {
                format!(
                    "`{}` is no column that can be written; {}",
                    shown(&name.text),
                    suggest(&name.text, all.clone())
                )
            };
            name.place.blame(all.iter().position(|it| *it == name.text).ok_or_else(missing))
        };
        for (name, value) in &insert.partition {
            if table.partitioned_by.iter().all(|it| it.text != name.text) {
                return name.place.refuse("the table is not `PARTITIONED BY` this column");
            }
            let (index, value) = (index_of(name)?, self.expr(value, &mut Scope::of(&none))?);
            values[index] = Some(self.cast(value, written(table)[index].1, name.place)?);
        }
        let indices: Vec<_> = match &insert.columns[..] {
            [] => (0..all.len()).filter(|it| values[*it].is_none()).collect(),
            names => names.iter().map(index_of).collect::<Checked<_>>()?,
        };
        if indices.len() != query.fields.len() {
            let wanted = Vec::from_iter(indices.iter().map(|it| all[*it])).join("`, `");
            return insert.query.place.refuse(format_args!(
                "the query has {} columns, but {} are written: `{wanted}`",
                query.fields.len(),
                indices.len()
            ));
        }
        for (index, Field { expr, .. }) in indices.into_iter().zip(&query.fields) {
            if values[index].replace(expr.clone()).is_some() {
                return insert.table.place.refuse(format_args!("`{}` is given twice", all[index]));
            }
        }
        Ok(values.into_iter().map(|it| it.unwrap_or(Expr::literal(Value::Null, Type::Null))).collect())
    }

    fn converted(&self, value: Expr, column: &ColumnDefinition, ty: &Type, insert: &Insert) -> Checked<Expr> {
        if !ty.accepts(&value.ty) {
            let name = shown(&column.name.text);
            return insert.query.place.refuse(format_args!(
                "the column `{name}` is {ty}, but the query gives {}; use `CAST`",
                value.ty
            ));
        }
        // A cast between equal types leaves a value that is too long for both.
        let forgets_length = self.context.config.enforces_lengths && !ty.is_nested();
        let value = Expr { ty: if forgets_length { value.ty.without_lengths() } else { value.ty }, ..value };
        self.cast(value, ty, insert.query.place)
    }

    fn not_null(&self, column: ColumnId, name: &str, place: Place) -> Checked<Expr> {
        let value = self.plan.reference(column);
        if self.context.config.drops_null_rows {
            return self.call("NOT", [self.call("IS NULL", [value], place)?], place);
        }
        let failure = format!(
            "the column `{name}` must not be NULL; filter such rows out, or set `table.exec.sink.not-null-enforcer` to `DROP`"
        );
        let check =
            move |it: &[&Value]| if it[0].is_null() { Err(failure.as_str().into()) } else { Ok(true.into()) };
        Ok(Expr::call(crate::plan::NOT_NULL, vec![value], Type::Boolean, Body::Unfolded(function(check))))
    }

    /// Sends a query's rows, as they are, to a sink that takes any.
    pub(crate) fn show(&mut self, mut relation: Relation, connector: Rc<dyn TableSink>) {
        let columns = self.columns_of(&mut relation);
        self.add(
            Op::Sink(Sink { connector, columns, drops_update_before: false, variant: String::new() }),
            vec![relation.node],
        );
    }

    pub(crate) fn updates(&self, relation: &Relation) -> bool {
        self.plan.nodes[relation.node].traits.updates
    }

    pub(crate) fn finish(mut self) -> Checked<Plan> {
        for pending in std::mem::take(&mut self.inserts) {
            let is_read = |(table, _, read): &(Rc<Table>, String, Relation)| {
                Rc::ptr_eq(table, &pending.table) && !self.plan.nodes[read.node].traits.is_unbounded
            };
            if self.sources.iter().any(is_read) {
                return pending.place.refuse("this table is read too, and all statements run at once as one job, so what is written would be missed; use a view");
            }
            self.add_sink(pending)?;
        }
        self.plan.check().map(|()| self.plan)
    }

    fn add_sink(
        &mut self,
        Pending { table, variant, connector, place, parts, deduplicates }: Pending,
    ) -> Checked<()> {
        (self.owner, self.place) = (table.name.text.clone(), place);
        let mut relation = self.union(parts);
        let (columns, config, takes) =
            (self.columns_of(&mut relation), &self.context.config, connector.changes());
        let is_key =
            |(field, _): &(&Field, &ColumnId)| table.primary_key.iter().any(|it| it.text == field.name);
        let key =
            Vec::from_iter(relation.fields.iter().zip(&columns).filter(is_key).map(|(_, column)| *column));
        let traits = &self.plan.nodes[relation.node].traits;
        if traits.updates && takes == Changes::Inserts {
            return place.refuse(format_args!(
                "the query updates its rows, but `{}` can only append; use a window, `upsert-kafka`, `jdbc` with a `PRIMARY KEY`, the format `debezium-json` or batch mode",
                self.owner
            ));
        }
        let conflicts = traits.updates && !key.is_empty() && traits.key_within(&key).is_none();
        if conflicts && !deduplicates && config.requires_on_conflict && config.materializes.is_none() {
            return place.refuse("several of the query's rows can have one primary key; end it with `ON CONFLICT DO DEDUPLICATE` to keep the latest");
        }
        // Where the sink's key has more columns than the query's, an update can change it.
        let keeps_key = traits
            .keys
            .iter()
            .any(|it| it.len() == key.len() && key.iter().all(|column| it.contains(column)));
        let mut drops_update_before = takes == Changes::Upserts && traits.has_whole_updates && keeps_key;
        if config.materializes.unwrap_or(conflicts) && traits.updates && !key.is_empty() {
            let sorting =
                Sorting { partition: key, columns: Vec::new(), order: Order::Other, window_end: None };
            relation.node = self.add(
                Op::Rank(Rank { sorting, offset: 0, limit: 1, number: None, prefers_latest: true }),
                vec![relation.node],
            );
            drops_update_before = true;
        }
        self.add(Op::Sink(Sink { connector, columns, drops_update_before, variant }), vec![relation.node]);
        Ok(())
    }
}
