//! What follows for a node's rows from its op and its inputs: whether they are updated, and by which keys.

use std::collections::BTreeSet;

use super::{Candidates, Grouping, Join, JoinTiming, Node, Op, Plan, Rank, Step, Window, abridged};
use crate::connectors::Changes;
use crate::expr::ColumnId;
use crate::syntax::ast::JoinKind;

/// Only the latest are kept, since the others are mostly of columns that have been renamed.
const MOST_KEYS: usize = 12;

type Key = BTreeSet<ColumnId>;

#[derive(Clone, Default)]
pub(crate) struct Traits {
    /// Whether a row can be retracted.
    pub updates: bool,
    /// No two rows have the same values in one of these at a time, and the changes of each come in order.
    pub keys: Vec<Key>,
    /// Each `-U` is followed by a `+U` with the same keys, so a consumer that knows a key can do without it.
    pub has_whole_updates: bool,
    /// What it makes of which tables, as far as state below it depends on that.
    pub origin: String,
    pub tables: BTreeSet<String>,
    pub is_unbounded: bool,
    pub has_state: bool,
}

impl Traits {
    /// A key that these columns hold.
    pub fn key_within(&self, columns: &[ColumnId]) -> Option<&Key> {
        self.keys.iter().find(|key| key.iter().all(|it| columns.contains(it)))
    }

    /// The keys whose changes are still in order after a shuffle by these columns.
    fn keys_after_shuffle(&self, by: &[ColumnId]) -> Vec<Key> {
        self.keys
            .iter()
            .filter(|key| !self.updates || by.iter().all(|it| key.contains(it)))
            .cloned()
            .collect()
    }

    /// Each key is one under its columns' other names too.
    fn add_renamed_keys(&mut self, renamed: &[(ColumnId, ColumnId)]) {
        let rename = |column: &ColumnId| {
            renamed.iter().find(|(old, _)| old == column).map_or(*column, |(_, new)| *new)
        };
        let more: Vec<Key> = self
            .keys
            .iter()
            .map(|key| key.iter().map(rename).collect())
            .filter(|it| !self.keys.contains(it))
            .collect();
        self.keys.extend(more);
    }
}

impl Plan {
    pub(super) fn traits_of(&self, node: &Node) -> Traits {
        let inputs = Vec::from_iter(node.inputs.iter().map(|it| &self.nodes[*it].traits));
        let first = inputs.first().map(|it| (*it).clone()).unwrap_or_default();
        let mut origins = Vec::from_iter(inputs.iter().map(|it| it.origin.as_str()));
        if matches!(node.op, Op::Union { .. }) {
            origins.sort_unstable();
        }
        let mut traits = Traits {
            updates: inputs.iter().any(|it| it.updates),
            keys: Vec::new(),
            has_whole_updates: true,
            origin: origins.join(" and "),
            tables: inputs.iter().flat_map(|it| it.tables.clone()).collect(),
            is_unbounded: inputs.iter().any(|it| it.is_unbounded),
            has_state: inputs.iter().any(|it| it.has_state) || (node.op.is_operator() && !inputs.is_empty()),
        };
        match &node.op {
            Op::Source(source) => {
                traits.updates = source.connector.changes() != Changes::Inserts;
                traits
                    .keys
                    .extend(Some(Key::from_iter(source.primary_key.clone())).filter(|it| !it.is_empty()));
                (traits.origin, traits.is_unbounded) = (node.owner.clone(), !source.connector.is_bounded());
                traits.tables.insert(node.owner.clone());
            }
            Op::Unit(text) => traits.origin = format!("VALUES {text}"),
            Op::Steps(steps) => traits = after_steps(first, steps),
            Op::Union { .. } => traits.has_whole_updates = inputs.iter().all(|it| it.has_whole_updates),
            Op::Aggregate(aggregate) => {
                traits.updates =
                    matches!(aggregate.grouping, Grouping::Unbounded | Grouping::Early(..)) && !self.is_batch;
                let bounds = if let Grouping::Windows(window) = &aggregate.grouping {
                    &window.bounds[..2]
                } else {
                    &[]
                };
                traits.keys.push(aggregate.keys.iter().chain(bounds).copied().collect());
                if let Grouping::Early(Window { bounds, .. }, _) = &aggregate.grouping {
                    let with = |own: &[ColumnId]| {
                        aggregate.keys.iter().filter(|it| !bounds.contains(it)).chain(own).copied().collect()
                    };
                    traits.keys.extend([&bounds[..1], &bounds[1..2], &bounds[..2]].map(with));
                }
            }
            Op::Sessions { .. } | Op::Over(_) | Op::Sink(_) => traits.keys = first.keys,
            // It changes nothing that state below it depends on.
            Op::Lookup(_) => return first,
            Op::Rank(rank) => self.rank_traits(rank, &first, &mut traits),
            Op::Join(join) => self.join_traits(join, [inputs[0], inputs[1]], &mut traits),
            Op::Normalize(key) => traits.keys.push(key.iter().copied().collect()),
        }
        if node.op.is_operator() && !inputs.is_empty() {
            traits.origin = format!("{} of {}", self.meaning_of(node), traits.origin);
        }
        traits.origin = abridged(traits.origin);
        traits.keys.drain(..traits.keys.len().saturating_sub(MOST_KEYS));
        traits
    }

    fn rank_traits(&self, rank: &Rank, input: &Traits, traits: &mut Traits) {
        let only_adds = rank.keeps_first() || (rank.sorting.columns.is_empty() && !rank.prefers_latest);
        traits.updates = !self.is_batch && rank.sorting.window_end.is_none() && (input.updates || !only_adds);
        let partition = rank.sorting.partition.iter().copied();
        match rank.limit - rank.offset.min(rank.limit) {
            1 => traits.keys.push(partition.collect()),
            _ => traits.keys.extend(rank.number.map(|number| partition.chain([number]).collect())),
        }
    }

    fn join_traits(&self, join: &Join, [left, right]: [&Traits; 2], traits: &mut Traits) {
        let (left_keys, right_keys) =
            (left.keys_after_shuffle(&join.keys[0]), right.keys_after_shuffle(&join.keys[1]));
        let is_unique = [left.key_within(&join.keys[0]).is_some(), right.key_within(&join.keys[1]).is_some()];
        if let JoinTiming::Temporal(_) = join.timing {
            (traits.updates, traits.keys, traits.has_whole_updates) =
                (left.updates, left_keys, !left.updates);
            return;
        }
        let retracts_padding = matches!(join.timing, JoinTiming::Unbounded) && !self.is_batch;
        traits.updates |= retracts_padding && !matches!(join.kind, JoinKind::Inner | JoinKind::Semi);
        let stays_in_group = |side: &Traits, keys: &[Key]| {
            !side.updates || (side.has_whole_updates && keys.len() == side.keys.len() && !keys.is_empty())
        };
        traits.has_whole_updates = join.kind == JoinKind::Inner
            && join.condition.conjuncts().is_empty()
            && stays_in_group(left, &left_keys)
            && stays_in_group(right, &right_keys);
        if matches!(join.kind, JoinKind::Semi | JoinKind::Anti) {
            traits.keys = left_keys;
            return;
        }
        traits
            .keys
            .extend(left_keys.iter().flat_map(|left| right_keys.iter().map(move |right| left | right)));
        if is_unique[0] && matches!(join.kind, JoinKind::Inner | JoinKind::Right) {
            traits.keys.extend(right_keys);
        }
        if is_unique[1] && matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
            traits.keys.extend(left_keys);
        }
        if join.kind == JoinKind::Inner {
            traits.add_renamed_keys(&Vec::from_iter(
                join.keys[1].iter().copied().zip(join.keys[0].iter().copied()),
            ));
        }
    }
}

fn after_steps(mut traits: Traits, steps: &[Step]) -> Traits {
    let mut renamed = Vec::new();
    for step in steps {
        match step {
            Step::Compute(column, expr) => renamed.extend(expr.as_column().map(|old| (old, *column))),
            Step::Filter(condition) if condition.as_call(super::NOT_NULL).is_some() => {}
            Step::Filter(condition) => {
                let is_in = |key: &Key| condition.columns().iter().all(|it| key.contains(it));
                traits.has_whole_updates &= !condition.is_volatile() && traits.keys.iter().any(is_in);
            }
            Step::Lookup { candidates: Candidates::Found(_, true), is_outer, .. } => {
                traits.has_whole_updates &= is_outer
            }
            _ => (traits.keys, traits.has_whole_updates) = (Vec::new(), false),
        }
    }
    traits.add_renamed_keys(&renamed);
    traits
}
