//! What each operator's state means, and the uid that follows from it. All these texts are hashed into uids, so none may
//! change between releases.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::{Grouping, JoinTiming, Node, NodeId, Op, Order, Plan, Sorting};
use crate::expr::ColumnId;
use crate::syntax::ast::JoinKind;

impl Plan {
    /// In the order in which they are packed, which is not the script's, so that it can change.
    pub fn in_key_order(&self, columns: &[ColumnId]) -> Vec<ColumnId> {
        let mut sorted = columns.to_vec();
        sorted.sort_by_key(|it| &self.columns[*it].meaning);
        sorted
    }

    fn by(&self, columns: &[ColumnId]) -> String {
        if columns.is_empty() {
            String::new()
        } else {
            format!(" by {}", self.list(&self.in_key_order(columns)))
        }
    }

    fn sorted(&self, Sorting { partition, columns, .. }: &Sorting) -> String {
        let columns = columns.iter().map(|(column, direction)| {
            let nulls = ["", [" NULLS FIRST", " NULLS LAST"][usize::from(direction.has_nulls_last)]];
            let (meaning, is_unusual) =
                (&self.columns[*column].meaning, direction.has_nulls_last != direction.is_descending);
            format!(
                "{meaning}{}{}",
                if direction.is_descending { " DESC" } else { "" },
                nulls[usize::from(is_unusual)]
            )
        });
        let order = Vec::from_iter(columns).join(", ");
        format!("{}{}{order}", self.by(partition), if order.is_empty() { "" } else { " ordered by " })
    }

    /// Flink's name for such an operator.
    pub fn kind_of(&self, node: &Node) -> &'static str {
        match &node.op {
            Op::Source(_) => "Source",
            Op::Unit(_) => "Values",
            Op::Steps(_) => "Calc",
            Op::Union { .. } => "Union",
            Op::Aggregate(it) if matches!(it.grouping, Grouping::Unbounded) => "GroupAggregate",
            Op::Aggregate(_) => "WindowAggregate",
            Op::Sessions { .. } => "WindowTableFunction",
            Op::Over(over) if over.calls.is_empty() => "Sort",
            Op::Over(_) => "OverAggregate",
            Op::Rank(rank) if rank.sorting.window_end.is_some() => "WindowRank",
            Op::Rank(rank) if rank.limit == 1 && rank.sorting.order != Order::Other => "Deduplicate",
            Op::Rank(rank) if rank.prefers_latest => "SinkMaterializer",
            Op::Rank(_) => "Rank",
            Op::Join(join) => match join.timing {
                JoinTiming::Unbounded => "Join",
                JoinTiming::Window(..) => "WindowJoin",
                JoinTiming::Interval { .. } => "IntervalJoin",
                JoinTiming::Temporal(_) => "TemporalJoin",
            },
            Op::Lookup(_) => "LookupJoin",
            Op::Normalize(_) => "ChangelogNormalize",
            Op::Sink(_) => "Sink",
        }
    }

    /// All that must stay the same for its state to be of use, but for where its rows come from.
    pub fn meaning_of(&self, node: &Node) -> String {
        let details = match &node.op {
            Op::Aggregate(aggregate) => match &aggregate.grouping {
                Grouping::Windows(window) => format!(
                    "{} in {} on {}",
                    self.by(&aggregate.keys),
                    window.windowing,
                    self.list(&[window.time])
                ),
                Grouping::Early(..) => format!("{} with early firings", self.by(&aggregate.keys)),
                _ => self.by(&aggregate.keys),
            },
            Op::Sessions { partition, window } => {
                format!("{} in {} on {}", self.by(partition), window.windowing, self.list(&[window.time]))
            }
            Op::Over(over) => {
                let (unit, bound) =
                    (if over.frame.has_rows { "ROWS" } else { "RANGE" }, over.frame.preceding);
                format!(
                    "{} {unit} {}",
                    self.sorted(&over.sorting),
                    bound.map_or("UNBOUNDED".into(), |it| it.to_string())
                )
            }
            Op::Rank(rank) => {
                format!("{} from {} to {}", self.sorted(&rank.sorting), rank.offset + 1, rank.limit)
            }
            Op::Join(join) => {
                let pairs = join.keys[0]
                    .iter()
                    .zip(&join.keys[1])
                    .map(|(a, b)| format!("{} = {}", self.list(&[*a]), self.list(&[*b])));
                // What an inner join keeps does not depend on its condition, so that is as free as a filter.
                let others = join.condition.conjuncts().into_iter().filter(|_| join.kind != JoinKind::Inner);
                let mut conditions = Vec::from_iter(pairs.chain(others.map(|it| self.describe(&it))));
                conditions.sort();
                if let JoinTiming::Interval { times, least, most } = &join.timing {
                    conditions.push(format!(
                        "({}) from {least} to {most} ms apart",
                        self.list(times.as_ref().map_or(&[], |it| it))
                    ));
                }
                format!(
                    " {:?} on {}",
                    join.kind,
                    if conditions.is_empty() { "TRUE".into() } else { conditions.join(" AND ") }
                )
            }
            Op::Normalize(key) => self.by(key),
            Op::Lookup(lookup) => format!(" in {}", self.list(&[lookup.found])),
            _ => String::new(),
        };
        format!("{}{details}", self.kind_of(node))
    }

    fn key_types(&self, node: &Node) -> String {
        let keys =
            self.keys_of(node, 0).into_iter().map(|it| self.columns[it].ty.without_lengths().to_string());
        Vec::from_iter(keys).join(", ")
    }

    /// By which an operator's input is shuffled, in the order in which they are packed.
    pub fn keys_of(&self, node: &Node, input: usize) -> Vec<ColumnId> {
        match &node.op {
            Op::Aggregate(super::Aggregate { keys, .. })
            | Op::Sessions { partition: keys, .. }
            | Op::Normalize(keys) => self.in_key_order(keys),
            Op::Over(super::Over { sorting, .. }) | Op::Rank(super::Rank { sorting, .. }) => {
                self.in_key_order(&sorting.partition)
            }
            Op::Join(join) => {
                let mut pairs = Vec::from_iter(join.keys[0].iter().zip(&join.keys[1]).map(|(a, b)| [*a, *b]));
                pairs.sort_by_key(|pair| pair.map(|it| &self.columns[it].meaning));
                pairs.iter().map(|pair| pair[input]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// With the filters below it.
    fn fingerprint(&self, node: NodeId, known: &mut BTreeMap<NodeId, u64>) -> u64 {
        let mut text = self.nodes[node].traits.origin.clone();
        self.nodes[node].inputs.iter().for_each(|input| text.push_str(&format!(" {:?}", known.get(input))));
        if let Op::Steps(steps) = &self.nodes[node].op {
            let filters = steps
                .iter()
                .filter(|it| matches!(it, super::Step::Filter(_)))
                .flat_map(super::Step::expressions);
            match Vec::from_iter(filters.map(|it| self.describe(&it))).concat().as_str() {
                "" => return known.get(&self.nodes[node].inputs[0]).copied().unwrap_or(0),
                filters => text.push_str(filters),
            }
        }
        xxh3_64(text.as_bytes())
    }

    /// Of each live operator. Two that mean the same are told apart by their filters, and else they are the same.
    pub fn uids(&self) -> BTreeMap<NodeId, String> {
        let (mut fingerprints, mut by_uid) = (BTreeMap::new(), BTreeMap::<String, Vec<NodeId>>::new());
        for id in self.live_nodes() {
            let (node, fingerprint) = (&self.nodes[id], self.fingerprint(id, &mut fingerprints));
            fingerprints.insert(id, fingerprint);
            let meaning = match &node.op {
                op if !op.is_operator() => continue,
                Op::Source(super::Source { variant, .. }) | Op::Sink(super::Sink { variant, .. }) => {
                    variant.clone()
                }
                Op::Lookup(_) => format!("{} of {}", self.meaning_of(node), node.traits.origin),
                _ => {
                    let updates = Vec::from_iter(node.inputs.iter().map(|it| self.nodes[*it].traits.updates));
                    format!(
                        "{} keyed as ({}), updating {updates:?}",
                        node.traits.origin,
                        self.key_types(node)
                    )
                }
            };
            let suffix = if meaning.is_empty() {
                String::new()
            } else {
                format!("-{:016x}", xxh3_64(meaning.as_bytes()))
            };
            by_uid.entry(format!("{}/{}{suffix}", node.owner, self.kind_of(node))).or_default().push(id);
        }
        let mut uids = BTreeMap::new();
        for (uid, nodes) in by_uid {
            for (index, node) in nodes.iter().enumerate() {
                let copy = nodes[..index].iter().filter(|it| fingerprints[*it] == fingerprints[node]).count();
                uids.insert(
                    *node,
                    if nodes.len() == 1 {
                        uid.clone()
                    } else {
                        format!("{uid}-{:016x}-{copy}", fingerprints[node])
                    },
                );
            }
        }
        uids
    }
}
