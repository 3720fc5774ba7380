//! All the steps between two operators, as one program on a row.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use riffle::{Context, Result, RuntimeContext, Timestamp};

use crate::expr::{ColumnId, Expr};
use crate::plan::{Candidates, Step, WATERMARK};
use crate::row::{Row, RowKind, Shape};
use crate::value::{Packed, Value};

/// Its steps work on registers: first the row's values, then the watermark if it is read, then what each step pushes.
pub(crate) struct Calc {
    input: Shape,
    steps: Vec<Step>,
    reads_watermark: bool,
    key: Vec<usize>,
    /// Each with whether its register is free to be taken.
    outputs: Vec<(usize, bool)>,
    output: Shape,
    drops_update_before: bool,
}

/// The columns of a row, and their shape.
pub(crate) type Columns<'a> = (&'a [ColumnId], Shape);
type Lookups = Vec<HashMap<Vec<u8>, Vec<Vec<Value>>>>;

/// Puts each filter as early as its columns allow, so that nothing is computed, or fails, for a row that it drops.
fn filters_first(steps: Vec<Step>) -> Vec<Step> {
    let (mut ordered, mut waiting) = (Vec::new(), Vec::<Step>::new());
    for step in steps {
        match step {
            Step::Compute(..) => {
                waiting.push(step);
                continue;
            }
            Step::Filter(_) => {
                let (mut wanted, mut due) = (step.inputs(), Vec::new());
                for index in (0..waiting.len()).rev() {
                    if wanted.contains(&waiting[index].outputs()[0]) {
                        wanted.extend(waiting[index].inputs());
                        due.push(waiting.remove(index));
                    }
                }
                ordered.extend(due.into_iter().rev());
            }
            _ => ordered.append(&mut waiting),
        }
        ordered.push(step);
    }
    ordered.extend(waiting);
    ordered
}

impl Calc {
    pub fn new(
        input: Columns<'_>,
        steps: Vec<Step>,
        key: &[ColumnId],
        output: Columns<'_>,
        drops_update_before: bool,
    ) -> Self {
        let reads_watermark = steps.iter().any(|step| step.inputs().contains(&WATERMARK));
        let mut registers: BTreeMap<_, _> =
            input.0.iter().chain(reads_watermark.then_some(&WATERMARK)).copied().zip(0..).collect();
        let (mut count, mut placed) = (input.0.len() + usize::from(reads_watermark), Vec::new());
        let register = |registers: &BTreeMap<ColumnId, usize>, column| {
            registers.get(&column).copied().unwrap_or(usize::MAX)
        };
        for mut step in filters_first(steps) {
            if let Step::Compute(new, expr) = &step
                && let Some(old) = expr.as_column()
            {
                registers.insert(*new, register(&registers, old));
                continue;
            }
            registers.extend(step.outputs().iter().copied().zip(count..));
            count += step.outputs().len();
            step.place(&mut |column| register(&registers, column));
            placed.push(step);
        }
        let emits_one = placed.iter().all(|step| matches!(step, Step::Compute(..) | Step::Filter(_)));
        let [key, all] =
            [key, output.0].map(|columns| Vec::from_iter(columns.iter().map(|it| register(&registers, *it))));
        let outputs = all
            .iter()
            .enumerate()
            .map(|(index, it)| (*it, emits_one && !all[index + 1..].contains(it)))
            .collect();
        Self {
            input: input.1,
            steps: placed,
            reads_watermark,
            key,
            outputs,
            output: output.1,
            drops_update_before,
        }
    }

    pub fn open(
        self: &Arc<Self>,
        runtime: &RuntimeContext<'_>,
    ) -> Result<impl FnMut(Row, &mut Context<'_, Row>) -> Result<()> + use<>> {
        let load = |step: &Step| match step {
            Step::Lookup { candidates: Candidates::InFile(file, keys), .. } => {
                file.load(runtime, &Vec::from_iter(keys.iter().map(|it| it.0)))
            }
            _ => Ok(HashMap::new()),
        };
        let (calc, lookups, mut registers) =
            (self.clone(), self.steps.iter().map(load).collect::<Result<Lookups>>()?, Vec::new());
        Ok(move |mut row: Row, ctx: &mut Context<'_, Row>| {
            calc.input.check(&row)?;
            if calc.drops_update_before && row.kind == RowKind::UpdateBefore {
                return Ok(());
            }
            registers.clear();
            registers.append(&mut row.values);
            if calc.reads_watermark {
                registers.push(
                    Some(ctx.current_watermark())
                        .filter(|it| *it != Timestamp::MIN)
                        .map(Value::timestamp)
                        .into(),
                );
            }
            Run { calc: &calc, lookups: &lookups, registers: &mut registers, row, ctx }.from(0)
        })
    }
}

struct Run<'a, 'b> {
    calc: &'a Calc,
    lookups: &'a Lookups,
    registers: &'a mut Vec<Value>,
    /// Its vector is empty, and serves the first row that is emitted.
    row: Row,
    ctx: &'a mut Context<'b, Row>,
}

impl Run<'_, '_> {
    #[inline]
    fn from(&mut self, first: usize) -> Result<()> {
        for (index, step) in self.calc.steps.iter().enumerate().skip(first) {
            match step {
                Step::Compute(_, expr) => expr.append_to(self.registers)?,
                Step::Filter(condition) if condition.is_true_of(self.registers)? => {}
                Step::Filter(_) => return Ok(()),
                _ => return self.multiply(step, index),
            }
        }
        let (calc, mut values) = (self.calc, std::mem::take(&mut self.row.values));
        let key = if calc.key.is_empty() {
            Packed::EMPTY
        } else {
            Packed::of(calc.key.iter().map(|it| &self.registers[*it]))
        };
        values.extend(calc.outputs.iter().map(|&(register, is_free)| match &mut self.registers[register] {
            value if is_free => std::mem::take(value),
            value => value.clone(),
        }));
        self.ctx.collect(Row { kind: self.row.kind, shape: calc.output, key, values })
    }

    /// Goes on after the step at `index`, with `values` as its results.
    fn go_on(&mut self, index: usize, values: impl IntoIterator<Item = Value>) -> Result<()> {
        let before = self.registers.len();
        self.registers.extend(values);
        self.from(index + 1)?;
        self.registers.truncate(before);
        Ok(())
    }

    fn evaluate<'e>(&self, exprs: impl Iterator<Item = &'e Expr>) -> Result<Vec<Value>> {
        exprs.map(|it| it.value_on(self.registers)).collect()
    }

    /// For a step that makes any number of rows.
    #[inline(never)]
    fn multiply(&mut self, step: &Step, index: usize) -> Result<()> {
        let nulls = || std::iter::repeat_n(Value::Null, step.outputs().len());
        match step {
            Step::Expand { variants, .. } => {
                variants.iter().try_for_each(|variant| self.go_on(index, self.evaluate(variant.iter())?))
            }
            Step::Windows(window) => {
                let (windowing, time) = (&window.windowing, &self.registers[window.time]);
                if time.is_null() {
                    return Err("the time of a window is NULL; filter such rows out".into());
                }
                let mut ends = windowing.shape.ends_of(windowing.clock.local(time.moment().millis));
                ends.try_for_each(|end| {
                    self.go_on(index, windowing.clock.bounds(windowing.shape.start_of(end), end))
                })
            }
            Step::Unnest { collection, columns, has_ordinality, is_outer } => {
                let rows = unnested(
                    &collection.value_on(self.registers)?,
                    &collection.ty,
                    columns.len() - usize::from(*has_ordinality),
                );
                if rows.is_empty() && *is_outer {
                    return self.go_on(index, nulls());
                }
                (1..).zip(rows).try_for_each(|(number, row)| {
                    self.go_on(index, row.into_iter().chain(has_ordinality.then_some(Value::Int(number))))
                })
            }
            Step::Lookup { candidates, condition, is_outer, .. } => {
                let (found, lookups, before, mut has_match) =
                    (&mut Value::Null, self.lookups, self.registers.len(), false);
                let rows: Vec<&[Value]> = match candidates {
                    Candidates::InFile(_, keys) => {
                        let key = Packed::of(&self.evaluate(keys.iter().map(|it| &it.1))?);
                        lookups[index].get(&*key).into_iter().flatten().map(Vec::as_slice).collect()
                    }
                    Candidates::Found(rows, _) => {
                        *found = rows.value_on(self.registers)?;
                        found.list().iter().map(Value::list).collect()
                    }
                };
                for row in rows {
                    self.registers.extend_from_slice(row);
                    if condition.is_true_of(self.registers)? {
                        has_match = true;
                        self.from(index + 1)?;
                    }
                    self.registers.truncate(before);
                }
                if *is_outer && !has_match { self.go_on(index, nulls()) } else { Ok(()) }
            }
            Step::Compute(..) | Step::Filter(_) => Ok(()),
        }
    }
}

/// Each with `width` values.
fn unnested(collection: &Value, ty: &crate::types::Type, width: usize) -> Vec<Vec<Value>> {
    use crate::types::Type;
    let has_rows = matches!(ty.parts()[0], Type::Row(_));
    let spread = |item: &Value| match has_rows {
        true => (0..width).map(|field| item.list().get(field).into()).collect(),
        false => vec![item.clone()],
    };
    let entries = collection.entries().iter();
    match ty {
        Type::Map(..) => entries.map(|(key, value)| vec![key.clone(), value.clone()]).collect(),
        Type::Multiset(_) => entries
            .flat_map(|(item, count)| std::iter::repeat_n(spread(item), count.int() as usize))
            .collect(),
        _ => collection.list().iter().map(spread).collect(),
    }
}
