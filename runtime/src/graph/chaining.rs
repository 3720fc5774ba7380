//! Chains a job's operators into vertices, with Flink's rules and names.

use std::collections::HashSet;
use std::sync::Arc;

use riffle_protocol::config::MAX_PARALLELISM;
use riffle_protocol::ids::VertexId;

use super::shape::NodeShape;
use super::{Edge, NodeId, OperatorInfo, Plan, Shape, ShipStrategy, Vertex};
use crate::Result;
use crate::formats::JobLayout;

/// How a plan's vertices and edges map to nodes.
#[derive(Clone, Debug, Default)]
pub(super) struct Wiring {
    /// Each vertex's first node.
    pub heads: Vec<NodeId>,
    /// For each node, where its output goes.
    pub outputs: Vec<Vec<Output>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Output {
    Chained(NodeId),
    /// An edge of the plan, which is input number `input` of `node`.
    Edge {
        edge: u32,
        node: NodeId,
        input: usize,
    },
}

pub(super) fn chain(shape: &Arc<Shape>, layout: JobLayout) -> Result<Plan> {
    let nodes = &shape.nodes;
    let (mut vertices, mut edges, mut vertex_of) = (Vec::<Vertex>::new(), Vec::new(), Vec::<VertexId>::new());
    let mut wiring = Wiring { heads: Vec::new(), outputs: vec![Vec::new(); nodes.len()] };
    let declared = |node: &NodeShape| node.parallelism.unwrap_or(layout.parallelism);
    for (id, node) in nodes.iter().enumerate() {
        let (uid, parallelism) = (&node.operator.uid, declared(node));
        let reads_exchange = layout.exchanges.contains(uid);
        if let [input] = &node.inputs[..]
            && input.strategy.is_none_or(|strategy| strategy == ShipStrategy::Forward)
            && declared(&nodes[input.from]) == parallelism
            && shape.chains
            && node.chains_to_input
            && nodes[input.from].chains_to_consumers
            && !reads_exchange
        {
            vertex_of.push(vertex_of[input.from]);
            wiring.outputs[input.from].push(Output::Chained(id));
        } else {
            let parallelism = layout.vertices.get(uid).copied().unwrap_or(parallelism);
            check_parallelism(node, parallelism, shape)?;
            let to = vertices.len() as VertexId;
            for (index, input) in node.inputs.iter().enumerate() {
                let from = vertex_of[input.from];
                let producer = (&nodes[input.from], vertices[from as usize].parallelism);
                let strategy = strategy_of(input.strategy, producer, (node, parallelism))?;
                wiring.outputs[input.from].push(Output::Edge {
                    edge: edges.len() as u32,
                    node: id,
                    input: index,
                });
                let implied = input.strategy.is_none();
                edges.push(Edge { from, to, strategy, implied, is_stored: reads_exchange });
            }
            vertices.push(Vertex {
                name: String::new(),
                label: String::new(),
                parallelism,
                is_source: node.inputs.is_empty(),
                reads_exchange,
                is_scalable: false,
                alignment_group: node.alignment_group.clone(),
                operators: Vec::new(),
            });
            wiring.heads.push(id);
            vertex_of.push(to);
        }
        let vertex = &mut vertices[vertex_of[id] as usize];
        vertex.operators.push(node.operator.clone());
        vertex.is_scalable |= node.parallelism.is_none();
    }
    let (name, shape, layout) = (shape.name.clone(), shape.clone(), Arc::new(layout));
    let mut plan = Plan { name, vertices, edges, shape, layout, wiring };
    name_vertices(&mut plan);
    Ok(plan)
}

fn check_parallelism(node: &NodeShape, parallelism: u32, shape: &Shape) -> Result<()> {
    let (limit, origin) = match shape.max_parallelism {
        Some(limit) => (limit, " (`pipeline.max-parallelism`)"),
        None => (MAX_PARALLELISM, ""),
    };
    if (1..=limit).contains(&parallelism) {
        return Ok(());
    }
    let name = &node.operator.name;
    Err(format!("`{name}` has parallelism {parallelism}, but it must be from 1 to {limit}{origin}").into())
}

/// Each end comes with its parallelism.
fn strategy_of(
    named: Option<ShipStrategy>,
    (from, producers): (&NodeShape, u32),
    (to, consumers): (&NodeShape, u32),
) -> Result<ShipStrategy> {
    match named {
        Some(ShipStrategy::Forward) if producers != consumers => Err(format!(
            "forward partitioning does not allow a change of parallelism: `{}` has {producers} and `{}` has \
             {consumers}; use rebalance, rescale, shuffle, broadcast or global",
            from.operator.name, to.operator.name
        )
        .into()),
        Some(strategy) => Ok(strategy),
        None if producers == consumers => Ok(ShipStrategy::Forward),
        None => Ok(ShipStrategy::Rebalance),
    }
}

type NameOf = fn(&OperatorInfo) -> &String;

fn name_vertices(plan: &mut Plan) {
    let (names, labels) = (unique_names(plan, |it| &it.name), unique_names(plan, |it| &it.label));
    for (vertex, both) in plan.vertices.iter_mut().zip(names.into_iter().zip(labels)) {
        (vertex.name, vertex.label) = both;
    }
}

fn unique_names(Plan { shape, wiring, .. }: &Plan, name_of: NameOf) -> Vec<String> {
    let mut taken = HashSet::new();
    let unique = |&head: &NodeId| {
        let name = chain_name(head, shape, wiring, name_of);
        let mut candidates =
            std::iter::once(name.clone()).chain((2..).map(|number| format!("{name} [{number}]")));
        candidates.find(|candidate| taken.insert(candidate.clone())).unwrap_or_default()
    };
    wiring.heads.iter().map(unique).collect()
}

fn chain_name(node: NodeId, shape: &Shape, wiring: &Wiring, name_of: NameOf) -> String {
    let name = name_of(&shape.nodes[node].operator);
    let chained: Vec<_> = (wiring.outputs[node].iter())
        .filter_map(|output| match output {
            Output::Chained(next) => Some(chain_name(*next, shape, wiring, name_of)),
            Output::Edge { .. } => None,
        })
        .collect();
    match &chained[..] {
        [] => name.clone(),
        [only] => format!("{name} -> {only}"),
        several => format!("{name} -> ({})", several.join(", ")),
    }
}
