//! Which columns each operator must be given, and the steps that lead to it from the operators before.

use std::collections::{BTreeMap, BTreeSet};

use super::{Grouping, JoinTiming, NodeId, Op, Order, Plan, Sorting, Step, WATERMARK};
use crate::error::Checked;
use crate::expr::{ColumnId, Expr, Kind};

/// Of all the job's operators together.
const MAX_BRANCHES: usize = 2000;

/// How much of a value is read.
#[derive(Clone, Debug)]
pub(crate) enum Need {
    All,
    /// Whether a row is NULL, and these of its fields.
    Fields(Needs),
}

/// By column, or by field.
pub(crate) type Needs = BTreeMap<usize, Need>;

/// The way from one operator to the next. Several meet in a union.
pub(crate) struct Branch {
    pub from: NodeId,
    pub steps: Vec<Step>,
}

pub(crate) struct Input {
    pub key: Vec<ColumnId>,
    /// The values of its rows, in order.
    pub columns: Vec<ColumnId>,
    pub branches: Vec<Branch>,
}

#[derive(Default)]
pub(crate) struct Wiring {
    pub inputs: Vec<Input>,
    /// What its consumers read.
    pub needed: Needs,
    /// Of the columns of its inputs, those that it must pass on or keep.
    pub passed: BTreeSet<ColumnId>,
}

fn merge(needs: &mut Needs, index: usize, need: Need) {
    match (needs.get_mut(&index), need) {
        (Some(Need::All), _) => {}
        (Some(Need::Fields(known)), Need::Fields(more)) => {
            more.into_iter().for_each(|(field, it)| merge(known, field, it))
        }
        (_, need) => _ = needs.insert(index, need),
    }
}

pub(crate) fn require(needs: &mut Needs, expr: &Expr, need: Need) {
    match (&expr.kind, expr.as_call("IS NULL")) {
        (Kind::Column(column), _) => merge(needs, *column, need),
        (Kind::Field(row, index), _) => require(needs, row, Need::Fields([(*index, need)].into())),
        (_, Some([operand])) => require(needs, operand, Need::Fields(Needs::new())),
        _ => expr.children().iter().for_each(|child| require(needs, child, Need::All)),
    }
}

/// Leaves out the steps whose results are not needed, and turns `needs` into what the first step needs.
fn prune(steps: Vec<Step>, needs: &mut Needs) -> Vec<Step> {
    let mut kept = Vec::new();
    for step in steps {
        match &step {
            Step::Compute(column, expr) => {
                let Some(need) = needs.remove(column) else { continue };
                require(needs, expr, need);
            }
            _ => {
                step.expressions().iter().for_each(|expr| require(needs, expr, Need::All));
                step.outputs().iter().for_each(|column| _ = needs.remove(column));
            }
        }
        kept.push(step);
    }
    needs.remove(&WATERMARK);
    kept.reverse();
    kept
}

impl Sorting {
    /// Processing time is no value that rows must bring.
    pub fn compared(&self) -> &[(ColumnId, crate::value::sort_key::Direction)] {
        if self.order == Order::ProcessingTime { &[] } else { &self.columns }
    }

    fn inputs(&self) -> impl Iterator<Item = ColumnId> {
        self.compared().iter().map(|it| it.0).chain(self.window_end.as_ref().map(|it| it.0))
    }
}

impl Plan {
    /// For each live operator.
    pub fn wire(&self) -> Checked<BTreeMap<NodeId, Wiring>> {
        let (mut all, mut count) = (BTreeMap::<NodeId, Wiring>::new(), 0);
        for id in self.live_nodes().into_iter().rev().filter(|id| self.nodes[*id].op.is_operator()) {
            let (node, mut wiring) = (&self.nodes[id], all.remove(&id).unwrap_or_default());
            wiring.passed = self.passed_by(&node.op, &wiring.needed);
            for (index, &input) in node.inputs.iter().enumerate() {
                let (key, columns) = (self.keys_of(node, index), self.read_by(id, input, &wiring.passed));
                let (mut branches, mut waiting) = (Vec::new(), vec![(input, Vec::new())]);
                while let Some((last, mut steps)) = waiting.pop() {
                    let (from, more) = self.below_steps(last);
                    steps.extend(more.into_iter().map(|(_, step)| step.clone()));
                    count += 1;
                    if count > MAX_BRANCHES {
                        return node.place.refuse(format_args!(
                            "the job has more than {MAX_BRANCHES} edges; split it into jobs"
                        ));
                    }
                    if let Op::Union { columns, branches } = &self.nodes[from].op {
                        for (input, own) in self.nodes[from].inputs.iter().zip(branches).rev() {
                            let renames = columns
                                .iter()
                                .zip(own)
                                .filter(|(a, b)| a != b)
                                .map(|(a, b)| Step::Compute(*a, self.reference(*b)));
                            waiting.push((*input, steps.iter().cloned().chain(renames).collect()));
                        }
                        continue;
                    }
                    let mut needs = key.iter().chain(&columns).map(|it| (*it, Need::All)).collect();
                    branches.push(Branch { from, steps: prune(steps, &mut needs) });
                    needs.into_iter().for_each(|(column, need)| {
                        merge(&mut all.entry(from).or_default().needed, column, need)
                    });
                }
                wiring.inputs.push(Input { key, columns, branches });
            }
            all.insert(id, wiring);
        }
        Ok(all)
    }

    fn passed_by(&self, op: &Op, needed: &Needs) -> BTreeSet<ColumnId> {
        let (own, kept): (Vec<_>, Vec<_>) = match op {
            Op::Sessions { window, .. } => (window.bounds.into(), Vec::new()),
            Op::Over(over) => (
                over.calls.iter().map(|it| it.column).collect(),
                over.calls.iter().flat_map(|it| it.inputs()).collect(),
            ),
            Op::Rank(rank) => (rank.number.into_iter().collect(), Vec::new()),
            Op::Join(join) => (Vec::new(), join.condition.columns()),
            Op::Lookup(lookup) => (vec![lookup.found], lookup.keys.iter().map(|it| it.1).collect()),
            Op::Normalize(_) => (Vec::new(), Vec::new()),
            _ => return BTreeSet::new(),
        };
        needed.keys().copied().filter(|it| !own.contains(it)).chain(kept).collect()
    }

    /// The columns that an operator reads of this input, beside its key.
    fn read_by(&self, id: NodeId, input: NodeId, passed: &BTreeSet<ColumnId>) -> Vec<ColumnId> {
        let (node, mut columns) = (&self.nodes[id], passed.clone());
        let time_of =
            |window: &super::Window| (!window.windowing.clock.is_processing_time).then_some(window.time);
        match &node.op {
            Op::Aggregate(aggregate) => {
                columns.extend(aggregate.calls.iter().flat_map(|it| it.inputs()));
                columns.extend(match &aggregate.grouping {
                    Grouping::Unbounded => None,
                    Grouping::Windows(window) => time_of(window),
                    Grouping::Ending((end, _)) => Some(*end),
                    Grouping::Early(window, _) => Some(window.bounds[1]),
                });
            }
            Op::Sessions { window, .. } => columns.extend(time_of(window)),
            Op::Over(over) => columns.extend(over.sorting.inputs()),
            Op::Rank(rank) => columns.extend(rank.sorting.inputs()),
            Op::Join(join) => {
                if let JoinTiming::Window(times, _)
                | JoinTiming::Interval { times: Some(times), .. }
                | JoinTiming::Temporal(times) = &join.timing
                {
                    columns.extend(times);
                }
                columns.retain(|column| join.of_left.contains(column) == (input == node.inputs[0]));
            }
            Op::Sink(sink) => return sink.columns.clone(),
            _ => {}
        }
        columns.into_iter().collect()
    }
}
