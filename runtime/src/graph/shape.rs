//! A job's graph without its code and its layout. It is the same in all processes of a revision.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use riffle_protocol::config::{FailoverStrategy, RuntimeMode, Settings};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::chaining::chain;
use super::{Code, Input, Node, NodeId, OperatorInfo, Plan, ShipStrategy};
use crate::Result;
use crate::formats::JobLayout;

/// Opening a chain, and pushing through it, recurse once for each operator.
const MAX_OPERATORS: usize = 1_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Shape {
    pub name: String,
    pub nodes: Vec<NodeShape>,
    pub chains: bool,
    /// `pipeline.max-parallelism`, if it is set.
    pub max_parallelism: Option<u32>,
    pub is_batch: bool,
    /// See `riffle.exchange.durable`.
    pub has_durable_edges: bool,
    /// Whether a failure restarts every region.
    pub restarts_all: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct NodeShape {
    #[serde(skip)]
    pub operator: OperatorInfo,
    /// Set if the job's code sets it, for this operator or for all.
    pub parallelism: Option<u32>,
    pub chains_to_input: bool,
    pub chains_to_consumers: bool,
    /// A source has none.
    pub inputs: Vec<InputShape>,
    /// For a source whose watermarks are aligned.
    pub alignment_group: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct InputShape {
    pub from: NodeId,
    /// `None` if the job named no partitioner.
    pub strategy: Option<ShipStrategy>,
    pub is_durable: bool,
}

impl Shape {
    /// The runtime mode in `settings` must have been decided.
    pub(super) fn of(name: String, nodes: &[Node], settings: &Settings) -> Result<Self> {
        if nodes.is_empty() {
            return Err("the job has no source; add one with `env.add_source(..)`".into());
        }
        if nodes.len() > MAX_OPERATORS {
            return Err(format!("the job has {} operators; the limit is {MAX_OPERATORS}", nodes.len()).into());
        }
        let is_batch = settings.runtime_mode == RuntimeMode::Batch;
        let input =
            |it: &Input| InputShape { from: it.from, strategy: it.strategy, is_durable: it.is_durable };
        let shape = |(node, operator): (&Node, OperatorInfo)| NodeShape {
            operator,
            parallelism: node.parallelism,
            chains_to_input: node.chains_to_input,
            chains_to_consumers: node.chains_to_consumers,
            inputs: node.inputs.iter().map(input).collect(),
            alignment_group: match &node.code {
                Code::Source(source) if !is_batch => source.alignment_group().map(str::to_owned),
                _ => None,
            },
        };
        Ok(Self {
            name,
            nodes: nodes.iter().zip(identify(nodes)?).map(shape).collect(),
            chains: settings.operator_chaining,
            max_parallelism: u32::try_from(settings.max_parallelism).ok(),
            is_batch,
            has_durable_edges: settings.durable_edges,
            restarts_all: settings.failover_strategy == FailoverStrategy::Full,
        })
    }

    pub fn plan(self: &Arc<Self>, layout: JobLayout) -> Result<Plan> {
        chain(self, layout)
    }

    /// The plan with this parallelism, and with the exchanges that the job asks for. The operators in `kept` have one
    /// anyway, since theirs has not been consumed.
    pub fn lay_out(
        self: &Arc<Self>,
        parallelism: u32,
        vertices: BTreeMap<String, u32>,
        kept: &BTreeSet<String>,
    ) -> Result<Plan> {
        let has_exchange = |node: &&NodeShape| {
            node.inputs.iter().any(|input| input.is_durable || kept.contains(&node.operator.uid))
        };
        let exchanges =
            self.nodes.iter().filter(has_exchange).map(|node| node.operator.uid.clone()).collect();
        let mut layout = JobLayout { parallelism, vertices, exchanges, is_batch: self.is_batch };
        let plan = self.plan(layout.clone())?;
        for edge in &plan.edges {
            if self.is_batch || (self.has_durable_edges && edge.strategy.is_all_to_all()) {
                layout.exchanges.insert(plan.vertex(edge.to).uid().to_owned());
            }
        }
        self.plan(layout)
    }

    /// Equal in two processes only if they would make the same plan of every layout.
    pub fn fingerprint(&self) -> u64 {
        let uids: Vec<_> = self.nodes.iter().map(|node| &node.operator.uid).collect();
        xxh3_64(serde_json::json!([uids, self.nodes, self.chains, self.is_batch]).to_string().as_bytes())
    }
}

/// A uid that the job did not set follows from the operator's kind, its inputs' uids, and how many such came
/// before. Names, parallelism and chaining have no part in it, so they may change.
fn identify(nodes: &[Node]) -> Result<Vec<OperatorInfo>> {
    let mut operators: Vec<OperatorInfo> = Vec::new();
    let mut twins = HashMap::new();
    for node in nodes {
        let name = node.display_name();
        let uid = node.uid.clone().unwrap_or_else(|| {
            let origin = |input: &Input| match (&operators[input.from].uid, input.side) {
                (uid, Some(side)) => format!("{uid}/{}", side.name),
                (uid, None) => uid.clone(),
            };
            let inputs: Vec<_> = node.inputs.iter().map(origin).collect();
            let place = serde_json::json!([node.kind, inputs]).to_string();
            let earlier = *twins.entry(place.clone()).and_modify(|count| *count += 1).or_insert(0_u32);
            let kind = node.kind.to_lowercase().replace(' ', "-");
            format!("{kind}-{:016x}", xxh3_64(format!("{place}{earlier}").as_bytes()))
        });
        if uid.is_empty() {
            return Err(format!("`{name}` has an empty uid").into());
        }
        if let Some(other) = operators.iter().find(|other| other.uid == uid) {
            return Err(format!(
                "`{}` and `{}` have the same uid `{uid}`; give each its own",
                other.label,
                node.label()
            )
            .into());
        }
        let is_sink = matches!(node.code, Code::Operator { is_sink: true, .. });
        operators.push(OperatorInfo { uid, name, label: node.label(), stateful: node.stateful, is_sink });
    }
    Ok(operators)
}
