//! `GROUP BY`, and the calls of aggregate functions.

use std::collections::BTreeSet;

use super::Binder;
use super::expressions::Scope;
use super::relation::Relation;
use crate::error::{Checked, Place};
use crate::expr::{ColumnId, Expr};
use crate::functions::aggregates::{self, Function};
use crate::plan::{Aggregate, AggregateCall, Grouping, Op, Step, WATERMARK, Window};
use crate::syntax::MAX_GROUPING_SETS;
use crate::syntax::ast::{self, Select};
use crate::types::Type;
use crate::value::Value;

/// A `GROUP BY`, and the aggregates that its query has called so far.
#[derive(Default)]
pub(super) struct Groups {
    keys: Vec<Expr>,
    /// Each has the indices of its keys.
    sets: Vec<BTreeSet<usize>>,
    /// Holds the index of a row's set, if there are several.
    set_column: Option<ColumnId>,
    /// One such as `TUMBLE(…)`: its name, its arguments, and what it has become.
    window: Option<(String, Vec<Expr>, Window)>,
    calls: Vec<PendingCall>,
}

#[derive(Clone)]
pub(super) struct PendingCall {
    pub column: ColumnId,
    pub function: Function,
    pub argument: Expr,
    pub filter: Option<Expr>,
    pub is_distinct: bool,
}

impl Binder<'_> {
    pub(super) fn groups(&mut self, select: &Select, relation: &mut Relation) -> Checked<Groups> {
        let (mut groups, mut window) = (Groups { sets: vec![BTreeSet::new()], ..Groups::default() }, None);
        for alternatives in select.groups.iter().flatten() {
            if groups.sets.len() * alternatives.len() > MAX_GROUPING_SETS {
                return select
                    .place
                    .refuse(format_args!("this makes more than {MAX_GROUPING_SETS} grouping sets"));
            }
            let mut sets = Vec::new();
            for exprs in alternatives {
                let mut set = BTreeSet::new();
                for expr in exprs {
                    match expr.call().filter(|it| ["TUMBLE", "HOP", "SESSION"].contains(&it.name.as_str())) {
                        Some(call) if window.is_none() && alternatives.len() == 1 => {
                            window = Some((expr.place, call))
                        }
                        _ => _ = set.insert(groups.index_of(self.expr(expr, &mut Scope::of(relation))?)),
                    }
                }
                sets.extend(groups.sets.iter().map(|known| known | &set));
            }
            groups.sets = sets;
        }
        self.correlate(select, relation, &mut groups)?;
        if let Some((place, call)) = window {
            let arguments = self.exprs(&call.arguments, &mut Scope::of(relation))?;
            let partition = Vec::from_iter(groups.keys.iter().map(|key| self.compute(relation, key)));
            let window = self.add_windows(relation, &call.name, &arguments, partition, place)?;
            window.bounds.iter().for_each(|bound| groups.add_to_all_sets(self.plan.reference(*bound)));
            groups.window = Some((call.name.clone(), arguments, window));
        }
        groups.set_column = (groups.sets.len() > 1).then(|| {
            let sets = groups.sets.iter().map(|set| {
                Vec::from_iter(set.iter().map(|it| self.plan.describe(&groups.keys[*it]))).join(", ")
            });
            self.plan.add_column(Type::Int, format!("GROUPING SETS ({})", Vec::from_iter(sets).join("), (")))
        });
        Ok(groups)
    }

    /// A subquery that aggregates the rows which equal one of the query around it is grouped by those values.
    fn correlate(&mut self, select: &Select, relation: &mut Relation, groups: &mut Groups) -> Checked<()> {
        let own = relation.columns();
        for condition in std::mem::take(&mut relation.correlation) {
            let Some([inner, outer]) = condition.as_call("=").and_then(|it| super::joins::sides(it, &own))
            else {
                return select.place.refuse(
                    "a subquery that aggregates can compare with the query around it only by `=`; use a join",
                );
            };
            let column = self.compute(relation, &inner);
            groups.add_to_all_sets(self.plan.reference(column));
            relation.correlation.push(self.call("=", [self.plan.reference(column), outer], select.place)?);
        }
        Ok(())
    }

    /// A call that says something of the group, such as `TUMBLE_END` or `GROUPING`.
    pub(super) fn of_group(
        &self,
        name: &str,
        arguments: &[Expr],
        place: Place,
        groups: &Groups,
    ) -> Option<Checked<Expr>> {
        if name == "GROUPING" || name == "GROUPING_ID" {
            let indices = arguments
                .iter()
                .map(|it| groups.keys.iter().position(|key| key == it))
                .collect::<Option<Vec<_>>>()?;
            let bits = |set: &BTreeSet<usize>| {
                indices.iter().fold(0_i64, |bits, it| bits << 1 | i64::from(!set.contains(it)))
            };
            let by_set = Expr::literal(
                Value::list_of(groups.sets.iter().map(|it| bits(it).into())),
                Type::array(Type::BigInt),
            );
            let set = groups.set_column.map_or(Expr::literal(1_i64, Type::Int), |it| self.plan.reference(it));
            return Some(self.call("[]", [by_set, set], place));
        }
        let (function, _, window) =
            groups.window.as_ref().filter(|(_, its_arguments, _)| its_arguments == arguments)?;
        match name.strip_prefix(function)? {
            "_PROCTIME" => Some(self.call("PROCTIME", [], place)),
            part => Some(Ok(self.plan.reference(
                window.bounds[["_START", "_END", "_ROWTIME"].iter().position(|it| *it == part)?],
            ))),
        }
    }

    pub(super) fn aggregate_call(
        &mut self,
        call: &ast::Call,
        place: Place,
        scope: &mut Scope<'_>,
    ) -> Checked<Expr> {
        let Some(groups) = scope.groups.as_deref_mut() else {
            return place.refuse(format_args!(
                "`{}` aggregates, so it can stand only in `SELECT` or `HAVING`, and not within another",
                call.name
            ));
        };
        let of_row = &mut Scope::of(scope.relation);
        let (arguments, filter) = (
            self.exprs(&call.arguments, of_row)?,
            call.filter.as_ref().map(|it| self.condition(it, of_row)).transpose()?,
        );
        self.aggregated(call, arguments, filter, "", &mut groups.calls, place)
    }

    /// The result of a call, which is added to `calls` unless it is there. `suffix` ends its meaning.
    pub(super) fn aggregated(
        &mut self,
        call: &ast::Call,
        arguments: Vec<Expr>,
        filter: Option<Expr>,
        suffix: &str,
        calls: &mut Vec<PendingCall>,
        place: Place,
    ) -> Checked<Expr> {
        let mut add = |this: &mut Self, name: &str, arguments: Vec<Expr>| {
            let listed = Vec::from_iter(arguments.iter().map(|it| this.plan.describe(it))).join(", ");
            let (function, argument, ty) =
                place.blame(this.context.functions.bind_aggregate(this.site(name, arguments)))?;
            let is_distinct = call.is_distinct && !matches!(function, Function::Extreme(_));
            let condition =
                filter.iter().map(|it| format!(" FILTER {}", this.plan.describe(it))).collect::<String>();
            let meaning = crate::plan::abridged(format!(
                "{name}({}{listed}){condition}{suffix}",
                if is_distinct { "DISTINCT " } else { "" }
            ));
            let is_same = |it: &&PendingCall| {
                this.plan.columns[it.column].meaning == meaning
                    && it.argument == argument
                    && it.filter == filter
            };
            let column = calls.iter().find(is_same).map(|it| it.column).unwrap_or_else(|| {
                let column = this.plan.add_column(ty, meaning);
                calls.push(PendingCall { column, function, argument, filter: filter.clone(), is_distinct });
                column
            });
            this.spend(calls.len() / 16, place).map(|()| this.plan.reference(column))
        };
        let is_variance = aggregates::is_variance(&call.name) && !self.context.functions.has(&call.name);
        let ty = arguments.first().filter(|_| is_variance).map(|it| aggregates::mean_type(it.ty.clone()));
        let result = add(self, &call.name, arguments)?;
        ty.into_iter().try_fold(result, |result, ty| self.cast(result, &ty, place))
    }

    /// With columns for their arguments.
    pub(super) fn placed_calls(
        &mut self,
        relation: &mut Relation,
        calls: Vec<PendingCall>,
    ) -> Vec<AggregateCall> {
        let mut known = Vec::<(Expr, ColumnId)>::new();
        let mut column_of = |this: &mut Self, expr: &Expr| {
            let column = known
                .iter()
                .find(|(it, _)| it == expr)
                .map(|it| it.1)
                .unwrap_or_else(|| this.compute(relation, expr));
            known.push((expr.clone(), column));
            column
        };
        let place = |PendingCall { column, function, argument, filter, is_distinct }| {
            let argument = if argument.constant().is_some() {
                argument
            } else {
                Expr::column(column_of(self, &argument), argument.ty)
            };
            AggregateCall {
                column,
                function,
                argument,
                filter: filter.map(|it| column_of(self, &it)),
                is_distinct,
            }
        };
        calls.into_iter().map(place).collect()
    }

    /// Adds the operator, and makes the `later` expressions read its results.
    pub(super) fn grouped(
        &mut self,
        mut relation: Relation,
        groups: Groups,
        later: Vec<(Place, &mut Expr)>,
    ) -> Checked<Relation> {
        let before = relation.columns();
        let mut keys = Vec::from_iter(groups.keys.iter().map(|key| self.compute(&mut relation, key)));
        let calls = self.placed_calls(&mut relation, groups.calls);
        if let Some(set_column) = groups.set_column {
            let varying =
                Vec::from_iter((0..keys.len()).filter(|it| groups.sets.iter().any(|set| !set.contains(it))));
            let variant = |(number, set): (i64, &BTreeSet<usize>)| {
                let value = |it: &usize| {
                    if set.contains(it) {
                        self.plan.reference(keys[*it])
                    } else {
                        Expr::literal(Value::Null, Type::Null)
                    }
                };
                varying.iter().map(value).chain([Expr::literal(number, Type::Int)]).collect()
            };
            let variants = (1..).zip(&groups.sets).map(variant).collect();
            varying.iter().for_each(|it| {
                keys[*it] = self.plan.add_column(groups.keys[*it].ty.clone(), self.plan.list(&[keys[*it]]))
            });
            let columns = varying.iter().map(|it| keys[*it]).chain([set_column]).collect();
            self.add_steps(&mut relation, vec![Step::Expand { columns, variants }]);
            keys.push(set_column);
        }
        for (place, expr) in later {
            *expr = expr.replaced(&mut |part| {
                let is_it = |key: &Expr| {
                    key.constant().is_none()
                        && (key == part || (key.kind == part.kind && key.as_column().is_some()))
                };
                groups.keys.iter().position(is_it).map(|at| Expr::column(keys[at], part.ty.clone()))
            });
            if let Some(column) = expr
                .columns()
                .into_iter()
                .find(|it| before.contains(it) && !keys.contains(it) && *it != WATERMARK)
            {
                let name = relation
                    .fields
                    .iter()
                    .find(|it| it.expr.as_column() == Some(column))
                    .map_or_else(|| self.plan.list(&[column]), |it| it.name.clone());
                return place.refuse(format_args!(
                    "`{name}` is neither grouped nor aggregated; add it to `GROUP BY`"
                ));
            }
        }
        relation.fields = keys
            .iter()
            .copied()
            .chain(calls.iter().map(|it| it.column))
            .map(|column| self.field("", column))
            .collect();
        relation.hidden.clear();
        keys.sort_unstable();
        keys.dedup();
        let mut aggregate = Aggregate { keys, calls, grouping: Grouping::Unbounded };
        let ends_window = |key| matches!(relation.roles.get(key), Some(super::relation::Role::WindowEnd(_)));
        let Some(delay) =
            self.context.config.early_fire_delay.filter(|_| aggregate.keys.iter().any(ends_window))
        else {
            return Ok(self.aggregate(relation, aggregate));
        };
        let window =
            groups.window.filter(|(name, _, it)| name != "SESSION" && !it.windowing.clock.is_processing_time);
        let Some((_, _, window)) = window else {
            return self.place.refuse(
                "`table.exec.emit.early-fire.enabled` works only for `GROUP BY TUMBLE(…)` and `GROUP BY HOP(…)` in event time; use `CUMULATE`",
            );
        };
        aggregate.grouping = Grouping::Early(window, delay);
        relation.roles.clear();
        relation.node = self.add(Op::Aggregate(aggregate), vec![relation.node]);
        Ok(relation)
    }

    /// If the keys hold a window, it becomes an aggregate of that.
    pub(super) fn aggregate(&mut self, mut relation: Relation, mut aggregate: Aggregate) -> Relation {
        relation.roles.retain(|column, role| aggregate.keys.contains(column) && role.outlasts_window());
        if let Some(window) = self.take_windows(&mut relation, &aggregate) {
            aggregate.keys.retain(|key| !window.bounds.contains(key));
            aggregate.grouping = Grouping::Windows(window);
        } else if let Some(end) = relation.window_among(&aggregate.keys) {
            aggregate.grouping = Grouping::Ending(end);
        } else {
            relation.roles.clear();
        }
        if self.plan.is_batch
            && aggregate.keys.is_empty()
            && matches!(aggregate.grouping, Grouping::Unbounded)
        {
            self.add_seed(&mut relation, &mut aggregate.calls);
        }
        relation.node = self.add(Op::Aggregate(aggregate), vec![relation.node]);
        relation
    }

    /// In batch mode an aggregate of nothing has a result too, so it is given a row that no call takes.
    fn add_seed(&mut self, relation: &mut Relation, calls: &mut [AggregateCall]) {
        let (is_real, mut seed) =
            (self.compute(relation, &Expr::literal(true, Type::Boolean)), self.unit("seed".into()));
        calls.iter_mut().for_each(|call| call.filter = call.filter.or(Some(is_real)));
        let columns = Vec::from_iter(BTreeSet::from_iter(calls.iter().flat_map(AggregateCall::inputs)));
        let nulls =
            columns.iter().map(|it| Step::Compute(*it, Expr::literal(Value::Null, Type::Null))).collect();
        self.add_steps(&mut seed, nulls);
        relation.node = self
            .add(Op::Union { branches: vec![columns.clone(); 2], columns }, vec![relation.node, seed.node]);
    }
}

impl Groups {
    fn index_of(&mut self, key: Expr) -> usize {
        self.keys.iter().position(|it| *it == key).unwrap_or_else(|| {
            self.keys.push(key);
            self.keys.len() - 1
        })
    }

    fn add_to_all_sets(&mut self, key: Expr) {
        let index = self.index_of(key);
        self.sets.iter_mut().for_each(|set| _ = set.insert(index));
    }
}
