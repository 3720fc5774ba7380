//! `FROM` and `WHERE`. Each condition goes to the first table or join that has its columns.

use std::collections::BTreeSet;

use super::expressions::Scope;
use super::lookups::LookedUp;
use super::relation::{Field, Relation, Role};
use super::{Binder, Names};
use crate::connectors::LookupTable;
use crate::error::{Checked, Place};
use crate::expr::{ColumnId, Expr};
use crate::plan::Step;
use crate::syntax::ast::{self, Alias, JoinCondition, JoinKind, Select, TableKind};
use crate::types::Type;

const MAX_JOINS: usize = 200;

/// Tables whose names are known, but whose joins are not yet in the plan.
struct Joined {
    first: Relation,
    links: Vec<Link>,
    /// Its node means nothing.
    all: Relation,
}

struct Link {
    place: Place,
    kind: JoinKind,
    right: Right,
    columns: BTreeSet<ColumnId>,
    conditions: Vec<Expr>,
}

enum Right {
    Table(Relation),
    /// As of this time.
    Versions(Relation, Expr),
    Lookup(LookedUp),
    Unnest {
        collection: Expr,
        columns: Vec<ColumnId>,
        has_ordinality: bool,
    },
}

fn take_if(conditions: &mut Vec<Expr>, is_taken: impl Fn(&[ColumnId]) -> bool) -> Vec<Expr> {
    conditions.extract_if(.., |it| !it.is_volatile() && is_taken(&it.columns())).collect()
}

impl Binder<'_> {
    /// The rows of a `SELECT` that its `WHERE` lets through.
    pub(super) fn filtered(
        &mut self,
        select: &Select,
        names: Names<'_>,
        outer: Option<&Relation>,
    ) -> Checked<Relation> {
        let joined = match &select.from {
            Some(from) => self.joined(from, names)?,
            None => Joined { first: self.unit(String::new()), links: Vec::new(), all: Relation::default() },
        };
        let all = select.filter.iter().flat_map(ast::Expr::conjuncts);
        let (tests, plain): (Vec<_>, Vec<_>) = all.partition(|it| super::subqueries::as_test(it).is_some());
        let (mut conditions, mut subqueries, own) = (Vec::new(), Vec::new(), joined.all.columns());
        let scope =
            &mut Scope { outer, subqueries: Some((&mut subqueries, names)), ..Scope::of(&joined.all) };
        for condition in plain {
            conditions.extend(self.condition(condition, scope)?.conjuncts());
        }
        let around = outer.map(Relation::columns).unwrap_or_default();
        let correlation =
            conditions.extract_if(.., |it| it.columns().iter().any(|it| around.contains(it))).collect();
        let early = take_if(&mut conditions, |columns| columns.iter().all(|it| own.contains(it)));
        let mut relation = self.link_all(joined, early)?;
        relation = self.with_values_of(relation, subqueries, select.place)?;
        self.filter(&mut relation, conditions);
        for test in tests {
            relation = self.tested(relation, test, names)?;
        }
        Ok(Relation { correlation, ..relation })
    }

    fn joined(&mut self, from: &ast::From, names: Names<'_>) -> Checked<Joined> {
        if let Some(join) = from.joins.get(MAX_JOINS) {
            return join
                .place
                .refuse(format_args!("this joins more than {MAX_JOINS} tables; split it into jobs"));
        }
        if let Some(time) = &from.first.as_of {
            return time.place.refuse("`FOR SYSTEM_TIME AS OF` can follow only the right table of a join");
        }
        let first = self.one_table(&from.first, names)?;
        let mut joined = Joined { all: first.clone(), first, links: Vec::new() };
        for join in &from.joins {
            let (right, relation) = self.right_side(&join.table, &joined, names)?;
            let is_lateral = !matches!(right, Right::Table(_));
            if is_lateral && !matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
                return join.place.refuse(
                    "`UNNEST` and `FOR SYSTEM_TIME AS OF` can stand only in an inner or a left join",
                );
            }
            let (columns, all) = (relation.columns(), &mut joined.all);
            let conditions = self.join_condition(join, all, relation)?;
            joined.links.push(Link { place: join.place, kind: join.kind, right, columns, conditions });
        }
        Ok(joined)
    }

    /// Adds the right table's names to `all`.
    fn join_condition(
        &mut self,
        join: &ast::Join,
        all: &mut Relation,
        mut right: Relation,
    ) -> Checked<Vec<Expr>> {
        let is_shared = |field: &&Field| right.fields.iter().any(|it| it.name == field.name);
        let merged: Vec<_> = match &join.condition {
            JoinCondition::Using(names) => names.clone(),
            JoinCondition::Natural => all
                .fields
                .iter()
                .filter(is_shared)
                .map(|it| ast::Name { text: it.name.clone(), place: join.place })
                .collect(),
            _ => Vec::new(),
        };
        let mut conditions = Vec::new();
        for (index, name) in merged.iter().enumerate() {
            let take = |side: &mut Relation| -> Checked<Expr> {
                let at = side.fields.iter().position(|it| it.name == name.text);
                let field =
                    side.fields.remove(at.ok_or_else(|| super::relation::no_column(name, &side.fields))?);
                side.hidden.push(field.clone());
                Ok(field.expr)
            };
            let pair = [take(all)?, take(&mut right)?];
            conditions.push(self.call("=", pair.clone(), name.place)?);
            let expr = match join.kind {
                JoinKind::Full => self.call("COALESCE", pair, name.place)?,
                kind => pair[usize::from(kind == JoinKind::Right)].clone(),
            };
            all.fields
                .insert(index.min(all.fields.len()), Field { table: None, name: name.text.clone(), expr });
        }
        all.fields.extend(right.fields);
        all.hidden.extend(right.hidden);
        all.roles.extend(right.roles);
        if let JoinCondition::On(condition) = &join.condition {
            conditions = self.condition(condition, &mut Scope::of(all))?.conjuncts();
        }
        Ok(conditions)
    }

    fn right_side(
        &mut self,
        table: &ast::Table,
        left: &Joined,
        names: Names<'_>,
    ) -> Checked<(Right, Relation)> {
        if let TableKind::Unnest { collection, has_ordinality } = &table.kind {
            return self.unnest(collection, *has_ordinality, table, &left.all);
        }
        let time = table.as_of.as_ref().map(|it| self.expr(it, &mut Scope::of(&left.all))).transpose()?;
        if time.as_ref().is_some_and(|it| matches!(left.all.role_of(it), Some(Role::ProcessingTime))) {
            return self.lookup(table, names);
        }
        let mut relation = self.one_table(table, names)?;
        let earlier = left.links.iter().filter_map(|link| {
            if let Right::Table(it) | Right::Versions(it, _) = &link.right { Some(it) } else { None }
        });
        for other in std::iter::once(&left.first).chain(earlier) {
            relation = self.told_apart(other, relation);
        }
        let right = match time {
            Some(time) => Right::Versions(relation.clone(), time),
            None => Right::Table(relation.clone()),
        };
        Ok((right, relation))
    }

    pub(super) fn one_table(&mut self, table: &ast::Table, names: Names<'_>) -> Checked<Relation> {
        let mut relation = match &table.kind {
            TableKind::Named(name, hints) => self.named(name, hints, names)?,
            TableKind::Query(query) => self.query(query, names, None)?,
            TableKind::Joined(from) => {
                self.joined(from, names).and_then(|joined| self.link_all(joined, Vec::new()))?
            }
            TableKind::Window(window) => self.window_table(window, table.place, names)?,
            TableKind::Unnest { collection, has_ordinality } => {
                let (right, all) = self.unnest(collection, *has_ordinality, table, &Relation::default())?;
                let first = self.unit(if let Right::Unnest { collection, .. } = &right {
                    self.plan.describe(collection)
                } else {
                    String::new()
                });
                let link = Link {
                    place: table.place,
                    kind: JoinKind::Inner,
                    right,
                    columns: all.columns(),
                    conditions: Vec::new(),
                };
                self.link_all(Joined { first, links: vec![link], all }, Vec::new())?
            }
        };
        name_table(table, &mut relation).map(|()| relation)
    }

    fn unnest(
        &mut self,
        collection: &ast::Expr,
        has_ordinality: bool,
        table: &ast::Table,
        left: &Relation,
    ) -> Checked<(Right, Relation)> {
        let bound = self.expr(collection, &mut Scope::of(left))?;
        let mut fields = match &bound.ty {
            Type::Array(item) | Type::Multiset(item) => match &**item {
                Type::Row(fields) => fields.to_vec(),
                other => vec![("EXPR$0".into(), other.clone())],
            },
            Type::Map(key, value) => {
                vec![("KEY".into(), (**key).clone()), ("VALUE".into(), (**value).clone())]
            }
            other => {
                return collection.place.refuse(format_args!(
                    "`UNNEST` takes an array, a map or a multiset, but this is {other}"
                ));
            }
        };
        fields.extend(has_ordinality.then(|| ("ORDINALITY".into(), Type::Int)));
        let (columns, relation) =
            self.new_table(&format!("UNNEST({})", self.plan.describe(&bound)), fields, table)?;
        Ok((Right::Unnest { collection: bound, columns, has_ordinality }, relation))
    }

    fn lookup(&mut self, table: &ast::Table, names: Names<'_>) -> Checked<(Right, Relation)> {
        let TableKind::Named(name, hints) = &table.kind else {
            return table.place.refuse(LookupTable::UNSUPPORTED);
        };
        let entry = names.catalog.table(name).or_else(|_| table.place.refuse(LookupTable::UNSUPPORTED))?;
        let (source, fields) = (
            LookupTable::new(&entry, hints, table.place)?,
            entry.physical().map(|(name, ty)| (name.to_owned(), ty.clone())),
        );
        let (columns, relation) = self.new_table(&name.text, fields.collect(), table)?;
        Ok((Right::Lookup(LookedUp { source, table: entry, columns }), relation))
    }

    /// Columns that a step will fill.
    fn new_table(
        &mut self,
        meaning: &str,
        fields: Vec<(String, Type)>,
        table: &ast::Table,
    ) -> Checked<(Vec<ColumnId>, Relation)> {
        let columns = Vec::from_iter(
            fields.iter().map(|(name, ty)| self.plan.add_column(ty.clone(), format!("{meaning}.{name}"))),
        );
        let fields =
            fields.iter().zip(&columns).map(|((name, _), column)| self.field(name, *column)).collect();
        let mut relation = Relation { fields, ..Relation::default() };
        name_table(table, &mut relation).map(|()| (columns, relation))
    }

    /// Puts the joins into the plan, with `conditions` on their result.
    fn link_all(
        &mut self,
        Joined { first, links, all }: Joined,
        mut conditions: Vec<Expr>,
    ) -> Checked<Relation> {
        // From the last join to the first: what stays above it, and what goes to its right side.
        let mut placed = Vec::new();
        for mut link in links.into_iter().rev() {
            let (is_left, is_right) = (
                |columns: &[ColumnId]| columns.iter().all(|it| !link.columns.contains(it)),
                |columns: &[ColumnId]| {
                    !columns.is_empty() && columns.iter().all(|it| link.columns.contains(it))
                },
            );
            let (kind, is_table) = (link.kind, matches!(link.right, Right::Table(_)));
            if kind == JoinKind::Inner {
                link.conditions.append(&mut conditions);
            }
            let [for_left, for_right] = match kind {
                JoinKind::Inner => [
                    take_if(&mut link.conditions, is_left),
                    take_if(&mut link.conditions, |it| is_table && is_right(it)),
                ],
                JoinKind::Left => [
                    take_if(&mut conditions, is_left),
                    take_if(&mut link.conditions, |it| is_table && is_right(it)),
                ],
                JoinKind::Right => {
                    [take_if(&mut link.conditions, is_left), take_if(&mut conditions, is_right)]
                }
                _ => Default::default(),
            };
            placed.push((link, for_right, std::mem::replace(&mut conditions, for_left)));
        }
        let mut relation = first;
        self.restrict(&mut relation, conditions);
        for (link, for_right, above) in placed.into_iter().rev() {
            relation = self.link(relation, link, for_right)?;
            self.filter(&mut relation, above);
        }
        Ok(Relation { fields: all.fields, hidden: all.hidden, ..relation })
    }

    fn link(
        &mut self,
        mut left: Relation,
        Link { place, kind, right, columns: added, mut conditions }: Link,
        for_right: Vec<Expr>,
    ) -> Checked<Relation> {
        let is_outer = kind == JoinKind::Left;
        let step = match right {
            Right::Table(mut right) => {
                self.restrict(&mut right, for_right);
                return self.join(left, right, kind, conditions, place);
            }
            Right::Versions(right, time) => {
                return self.temporal_join(left, right, kind, &time, conditions, place);
            }
            Right::Unnest { .. } if is_outer && !conditions.is_empty() => {
                return place.refuse("a left join with `UNNEST` must be `ON TRUE`");
            }
            Right::Unnest { collection, columns, has_ordinality } => {
                Step::Unnest { collection, columns, has_ordinality, is_outer }
            }
            Right::Lookup(table) => {
                self.lookup_step(&mut left, table, std::mem::take(&mut conditions), is_outer, place)?
            }
        };
        self.add_steps(&mut left, vec![step]);
        self.filter(&mut left, conditions);
        left.hidden.extend(added.iter().map(|column| self.field("", *column)));
        Ok(left)
    }
}

fn name_table(table: &ast::Table, relation: &mut Relation) -> Checked<()> {
    match (&table.alias, &table.kind) {
        (Some(alias), _) => relation.call_it(alias),
        (None, TableKind::Named(name, _)) => {
            relation.call_it(&Alias { name: name.clone(), columns: Vec::new() })
        }
        _ => Ok(()),
    }
}
