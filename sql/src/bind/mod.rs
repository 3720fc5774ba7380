//! Turns queries into a plan: finds what names mean, gives expressions their types, and chooses the operators.

mod aggregation;
mod expressions;
mod from;
mod insert;
mod joins;
mod lookups;
mod over;
mod query;
mod relation;
mod select;
mod subqueries;
mod tables;
mod windows;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

pub(crate) use self::relation::Relation;
use self::relation::{Field, Role};
use crate::catalog::{Table, View};
use crate::config::Config;
use crate::error::{Checked, Place};
use crate::expr::{ColumnId, Expr};
use crate::functions::Site;
use crate::functions::user::Functions;
use crate::plan::{NodeId, Op, Plan, Step};
use crate::types::Type;

/// How many parts a script may have, once each use of a view is written out.
const MAX_PARTS: usize = 1_000_000;
/// How deep queries may nest, through views too.
const MAX_DEPTH: u32 = 64;

/// What all the statements of a script share.
pub(crate) struct Context {
    pub config: Config,
    pub functions: Functions,
    pub parts: Cell<usize>,
}

pub(crate) struct Binder<'a> {
    pub plan: Plan,
    context: &'a Context,
    /// What has been read, by the options of its hint, so that all queries share it.
    sources: Vec<(Rc<Table>, String, Relation)>,
    shared_views: Vec<(Rc<View>, Relation)>,
    inserts: Vec<insert::Pending>,
    owner: String,
    /// Of the query that is being bound.
    place: Place,
    depth: u32,
}

/// The tables that a query can name.
#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    catalog: &'a crate::catalog::Catalog,
    /// Those of the enclosing `WITH`s. Each can name the ones before it.
    with: &'a [Rc<View>],
}

impl<'a> Names<'a> {
    pub fn of(catalog: &'a crate::catalog::Catalog) -> Self {
        Self { catalog, with: &[] }
    }
}

impl<'a> Binder<'a> {
    pub fn new(context: &'a Context) -> Self {
        let (sources, shared_views, inserts, owner, place) = Default::default();
        Self {
            plan: Plan::new(context.config.is_batch),
            context,
            sources,
            shared_views,
            inserts,
            owner,
            place,
            depth: 0,
        }
    }

    fn spend(&self, parts: usize, place: Place) -> Checked<()> {
        self.context.parts.set(self.context.parts.get().saturating_add(parts));
        match self.context.parts.get() {
            ..=MAX_PARTS => Ok(()),
            _ => place.refuse(
                "the script is too large once its views and repeated operands are written out; simplify it",
            ),
        }
    }

    fn add(&mut self, op: Op, inputs: Vec<NodeId>) -> NodeId {
        self.plan.add(op, inputs, &self.owner, self.place)
    }

    fn add_steps(&mut self, relation: &mut Relation, steps: Vec<Step>) {
        if !steps.is_empty() {
            relation.node = self.add(Op::Steps(steps), vec![relation.node]);
        }
    }

    fn filter(&mut self, relation: &mut Relation, conditions: Vec<Expr>) {
        self.add_steps(relation, conditions.into_iter().map(Step::Filter).collect());
    }

    /// The column of the relation that holds `expr`. It is added unless it is there.
    fn compute(&mut self, relation: &mut Relation, expr: &Expr) -> ColumnId {
        let is_plain = |id: &ColumnId| *id != crate::plan::WATERMARK && self.plan.columns[*id].ty == expr.ty;
        expr.as_column().filter(is_plain).unwrap_or_else(|| {
            let column = self.plan.add_column(expr.ty.clone(), self.plan.describe(expr));
            relation.roles.extend(expr.as_call("PROCTIME").map(|_| (column, Role::ProcessingTime)));
            self.add_steps(relation, vec![Step::Compute(column, expr.clone())]);
            column
        })
    }

    /// Of its fields.
    fn columns_of(&mut self, relation: &mut Relation) -> Vec<ColumnId> {
        relation.fields.clone().iter().map(|field| self.compute(relation, &field.expr)).collect()
    }

    /// With new ids for all its columns, so that it can meet itself in a join.
    fn renamed(&mut self, relation: &Relation, meaning: impl Fn(&str) -> String) -> Relation {
        let (mut relation, mut ids) = (relation.clone(), BTreeMap::new());
        for column in relation.fields.iter().chain(&relation.hidden).flat_map(|it| it.expr.columns()) {
            let (ty, meaning) =
                (self.plan.columns[column].ty.clone(), meaning(&self.plan.columns[column].meaning));
            ids.entry(column).or_insert_with(|| self.plan.add_column(ty, meaning));
        }
        let steps = ids.iter().map(|(old, new)| Step::Compute(*new, self.plan.reference(*old))).collect();
        self.add_steps(&mut relation, steps);
        for field in relation.fields.iter_mut().chain(&mut relation.hidden) {
            field.expr = field.expr.placed(&mut |column| ids[&column]);
        }
        relation.roles = relation
            .roles
            .into_iter()
            .filter_map(|(column, role)| Some((*ids.get(&column)?, role)))
            .collect();
        relation
    }

    fn field(&self, name: &str, column: ColumnId) -> Field {
        Field { table: None, name: name.to_owned(), expr: self.plan.reference(column) }
    }

    fn site<'b>(&'b self, name: &'b str, arguments: Vec<Expr>) -> Site<'b> {
        Site { name, arguments, zone: &self.context.config.zone }
    }

    /// A built-in function.
    fn call(&self, name: &str, arguments: impl Into<Vec<Expr>>, place: Place) -> Checked<Expr> {
        place.blame(crate::functions::call(name, arguments.into(), &self.context.config.zone))
    }

    fn cast(&self, expr: Expr, to: &Type, place: Place) -> Checked<Expr> {
        place.blame(expr.cast(to, &self.context.config.zone))
    }
}
