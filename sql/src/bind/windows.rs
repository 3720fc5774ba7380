//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`.

use std::collections::BTreeSet;

use super::expressions::Scope;
use super::relation::{Relation, Role, no_column};
use super::{Binder, Names};
use crate::error::{Checked, Place};
use crate::expr::{ColumnId, Expr};
use crate::plan::{Aggregate, AggregateCall, Clock, Op, Shape, Step, Window, Windowing};
use crate::syntax::ast::WindowTable;
use crate::types::Type;
use crate::value::time::DAY;

const BOUNDS: [&str; 3] = ["window_start", "window_end", "window_time"];
const MAX_LENGTH: i64 = 100_000 * DAY;

fn shape(function: &str, lengths: &[i64]) -> Result<Shape, String> {
    let (count, words) = match function {
        "TUMBLE" => (1, "its size, and perhaps an offset"),
        "HOP" => (2, "its slide and its size, and perhaps an offset"),
        "CUMULATE" => (2, "its step and its size, and perhaps an offset"),
        _ => (1, "its gap"),
    };
    if !(count..=count + usize::from(function != "SESSION")).contains(&lengths.len())
        || lengths[..count].iter().any(|it| *it <= 0)
    {
        return Err(format!("after the time, `{function}` takes {words}, as intervals above zero"));
    }
    let (first, size, offset) = (lengths[0], lengths[count - 1], lengths.get(count).copied().unwrap_or(0));
    match function {
        "SESSION" => Ok(Shape::Session { gap: size }),
        "CUMULATE" if size % first != 0 => {
            Err("the size of `CUMULATE` must be a multiple of its step".into())
        }
        "CUMULATE" => Ok(Shape::Cumulating { size, step: first, offset }),
        _ => Ok(Shape::Sliding { size, slide: first, offset }),
    }
}

/// Flink has no such windows.
fn of_months(function: &str, intervals: &[Expr]) -> Option<Shape> {
    let (size, rest) = intervals.split_last()?;
    let months =
        Some(size.constant()?.int()).filter(|it| size.ty == Type::Months && (1..=1200).contains(it))?;
    let step = match (function, rest) {
        ("TUMBLE", []) => None,
        ("CUMULATE", [step]) if step.ty == Type::Millis => {
            Some(Some(step.constant()?.int()).filter(|it| *it > 0 && DAY % it == 0)?)
        }
        _ => return None,
    };
    Some(Shape::Months { months, step })
}

impl Binder<'_> {
    pub(super) fn window_table(
        &mut self,
        table: &WindowTable,
        place: Place,
        names: Names<'_>,
    ) -> Checked<Relation> {
        let mut relation = self.one_table(&table.input, names)?;
        if let Some(field) = relation.fields.iter().find(|it| BOUNDS.contains(&it.name.as_str())) {
            return place.refuse(format_args!(
                "the table has a column `{}` already; give it another name in a view",
                field.name
            ));
        }
        if table.function != "SESSION" && !table.partition.is_empty() {
            return place.refuse("only `SESSION` takes `PARTITION BY`");
        }
        let time = relation
            .find(std::slice::from_ref(&table.time))?
            .ok_or_else(|| no_column(&table.time, &relation.fields))?;
        let arguments = [vec![time], self.exprs(&table.intervals, &mut Scope::of(&relation))?].concat();
        let partition = self
            .exprs(&table.partition, &mut Scope::of(&relation))?
            .iter()
            .map(|it| self.compute(&mut relation, it))
            .collect();
        let window = self.add_windows(&mut relation, table.function, &arguments, partition, place)?;
        relation.fields.iter_mut().for_each(|field| field.table = None);
        relation
            .fields
            .extend(BOUNDS.iter().zip(window.bounds).map(|(name, column)| self.field(name, column)));
        Ok(relation)
    }

    /// Gives each row its windows. The arguments are the time and the intervals.
    pub(super) fn add_windows(
        &mut self,
        relation: &mut Relation,
        function: &str,
        arguments: &[Expr],
        partition: Vec<ColumnId>,
        place: Place,
    ) -> Checked<Window> {
        let Some((time, intervals)) = arguments.split_first() else {
            return place.refuse("a window needs a time and an interval");
        };
        let length = |it: &Expr| {
            it.constant()
                .map(|it| it.int())
                .filter(|millis| it.ty == Type::Millis && millis.unsigned_abs() <= MAX_LENGTH as u64)
        };
        let shape = match (
            of_months(function, intervals),
            intervals.iter().map(length).collect::<Option<Vec<_>>>(),
        ) {
            (Some(shape), _) => shape,
            (_, Some(lengths)) => place.blame(shape(function, &lengths))?,
            _ => {
                return place.refuse(
                    "a window's intervals must be constant, as `INTERVAL '1' HOUR` is. Only the size of `TUMBLE` can be in months, and \
                     that of `CUMULATE` with a step that divides a day",
                );
            }
        };
        let is_processing_time = match relation.role_of(time) {
            Some(Role::EventTime { .. }) => false,
            Some(Role::ProcessingTime) if !self.plan.is_batch => true,
            None if self.plan.is_batch && time.ty.is_timestamp() => false,
            _ => return place.refuse("a window needs a time attribute: a column that has a `WATERMARK` or is `PROCTIME()`, and has not passed a regular join or a `GROUP BY`"),
        };
        if self.plan.is_batch {
            let is_null = self.call("IS NULL", [time.clone()], place)?;
            self.filter(relation, vec![self.call("NOT", [is_null], place)?]);
        }
        let is_instant = matches!(time.ty, Type::TimestampLtz(_));
        let zone = Some(self.context.config.zone.clone()).filter(|zone| is_instant && !zone.is_utc());
        let windowing = Windowing { shape, clock: Clock { is_processing_time, zone } };
        let (time, last) = (
            self.compute(relation, time),
            if is_instant { Type::TimestampLtz(3) } else { Type::Timestamp(3) },
        );
        let (types, meaning) = ([Type::Timestamp(3), Type::Timestamp(3), last], self.plan.list(&[time]));
        let bounds = std::array::from_fn(|it| {
            self.plan.add_column(types[it].clone(), format!("{}({windowing} on {meaning})", BOUNDS[it]))
        });
        let window = Window { windowing: windowing.clone(), time, bounds };
        match windowing.shape {
            Shape::Session { .. } => {
                relation.node =
                    self.add(Op::Sessions { partition, window: window.clone() }, vec![relation.node])
            }
            _ => self.add_steps(relation, vec![Step::Windows(window.clone())]),
        }
        let of_time =
            if is_processing_time { Role::ProcessingTime } else { Role::EventTime { ends_window: true } };
        relation.roles.extend(bounds.into_iter().zip([
            Role::WindowStart(windowing.clone()),
            Role::WindowEnd(windowing),
            of_time,
        ]));
        Ok(window)
    }

    /// If the aggregate is all that reads the windows before it, it finds them itself, and no row is repeated for each.
    pub(super) fn take_windows(&mut self, relation: &mut Relation, aggregate: &Aggregate) -> Option<Window> {
        let (below, steps) = self.plan.below_steps(relation.node);
        let found = steps.iter().enumerate().find_map(|(at, (node, step))| {
            if let Step::Windows(it) = step { Some((at, *node, it)) } else { None }
        });
        let (count, node, window) = found.or_else(|| {
            let Op::Sessions { partition, window } = &self.plan.nodes[below].op else { return None };
            let others = BTreeSet::from_iter(aggregate.keys.iter().filter(|it| !window.bounds.contains(it)));
            (others == partition.iter().collect()).then_some((steps.len(), below, window))
        })?;
        let read = steps[..count]
            .iter()
            .flat_map(|(_, step)| step.inputs())
            .chain(aggregate.calls.iter().flat_map(AggregateCall::inputs));
        if read.into_iter().any(|it| window.bounds.contains(&it))
            || !window.bounds[..2].iter().all(|it| aggregate.keys.contains(it))
        {
            return None;
        }
        let window = window.clone();
        self.plan.replace(node, Op::Steps(Vec::new()));
        Some(window)
    }
}
