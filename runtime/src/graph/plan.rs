//! The plan: vertices and edges without their code. It is all that the JobManager knows of a job.

use std::ops::Range;
use std::sync::Arc;

use riffle_protocol::ids::{TaskId, VertexId};
use serde::Serialize;

use super::Shape;
use super::chaining::Wiring;
use crate::formats::JobLayout;

/// A job's vertices, in topological order, and its edges.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub name: String,
    pub vertices: Vec<Vertex>,
    pub edges: Vec<Edge>,
    /// The plan follows from these two.
    pub shape: Arc<Shape>,
    pub layout: Arc<JobLayout>,
    pub(super) wiring: Wiring,
}

/// A chain of operators that runs as one task for each subtask.
#[derive(Clone, Debug)]
pub(crate) struct Vertex {
    /// Unique in the plan.
    pub name: String,
    /// The same, made of its operators' labels.
    pub label: String,
    pub parallelism: u32,
    /// A source has no incoming edge.
    pub is_source: bool,
    /// Its incoming edges go through storage.
    pub reads_exchange: bool,
    /// One of its operators has the default parallelism.
    pub is_scalable: bool,
    pub alignment_group: Option<String>,
    pub operators: Vec<OperatorInfo>,
}

impl Vertex {
    /// Its id in the shape of Flink's.
    pub fn id(&self) -> String {
        crate::metrics::operator_id(self.uid())
    }

    /// That of its first operator.
    pub fn uid(&self) -> &str {
        &self.operators[0].uid
    }

    /// Whether no channel comes into it.
    pub fn starts_barriers(&self) -> bool {
        self.is_source || self.reads_exchange
    }

    /// The sinks whose checkpoints can hold output that is yet to be committed.
    pub fn committing_sinks(&self) -> impl Iterator<Item = &OperatorInfo> {
        self.operators.iter().filter(|operator| operator.is_sink && operator.stateful)
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct OperatorInfo {
    /// What its state is filed under: the user's `uid`, or one derived from its place in the graph.
    pub uid: String,
    pub name: String,
    /// See [`Node::label`](super::Node::label).
    #[serde(skip)]
    pub label: String,
    /// Whether its kind can have state, so that a new revision may not drop it unasked.
    pub stateful: bool,
    #[serde(skip)]
    pub is_sink: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub from: VertexId,
    pub to: VertexId,
    pub strategy: ShipStrategy,
    /// The job named no partitioner, so the strategy follows from the two parallelisms.
    pub implied: bool,
    /// It goes through storage, and so has no channels and joins no regions.
    pub is_stored: bool,
}

/// How an edge spreads records over the consumer's subtasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum ShipStrategy {
    Forward,
    Rescale,
    Rebalance,
    Shuffle,
    Broadcast,
    Global,
    Hash,
}

impl ShipStrategy {
    /// Whether every producer has a channel to every consumer.
    pub fn is_all_to_all(self) -> bool {
        !matches!(self, Self::Forward | Self::Rescale)
    }
}

impl Plan {
    pub fn vertex(&self, id: VertexId) -> &Vertex {
        &self.vertices[id as usize]
    }

    /// Every task, ordered by vertex and subtask.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        let vertices = (0..).zip(&self.vertices);
        vertices.flat_map(|(vertex, it)| (0..it.parallelism).map(move |subtask| TaskId { vertex, subtask }))
    }

    /// A slot holds one subtask of each vertex.
    pub fn slots_needed(&self) -> u32 {
        self.vertices.iter().map(|vertex| vertex.parallelism).max().unwrap_or(0)
    }

    /// A task as Flink's logs name it: `map (1/2)`. A long chain loses its middle, or a message would have no room for more.
    pub fn task_name(&self, task: TaskId) -> String {
        const KEPT_BYTES: usize = 100;
        let Vertex { name, parallelism, .. } = self.vertex(task.vertex);
        let place = format!("({}/{parallelism})", task.subtask + 1);
        let head_end = name.floor_char_boundary(KEPT_BYTES);
        match name.ceil_char_boundary(name.len().saturating_sub(KEPT_BYTES)) {
            tail if tail > head_end => format!("{}…{} {place}", &name[..head_end], &name[tail..]),
            _ => format!("{name} {place}"),
        }
    }

    /// The subtasks that `producer` has a channel to.
    pub fn consumers(&self, edge: &Edge, producer: u32) -> Range<u32> {
        let (from, to) = self.parallelisms(edge);
        if edge.strategy.is_all_to_all() {
            0..to
        } else if from <= to {
            (producer * to).div_ceil(from)..((producer + 1) * to).div_ceil(from)
        } else {
            let consumer = ((producer + 1) * to - 1) / from;
            consumer..consumer + 1
        }
    }

    /// The subtasks that `consumer` has a channel from.
    pub fn producers(&self, edge: &Edge, consumer: u32) -> Range<u32> {
        let (from, to) = self.parallelisms(edge);
        if edge.strategy.is_all_to_all() {
            0..from
        } else {
            let first = consumer * from / to;
            first..((consumer + 1) * from / to).max(first + 1)
        }
    }

    /// Whether the edge ties subtasks of one vertex together, so that they restart together.
    pub fn merges_regions(&self, edge: &Edge) -> bool {
        let (from, to) = self.parallelisms(edge);
        !edge.is_stored && if edge.strategy.is_all_to_all() { from.max(to) > 1 } else { from != to }
    }

    /// The edges that have channels.
    pub fn pipelined_edges(&self) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(|edge| !edge.is_stored)
    }

    /// The edges into a vertex, each with its index.
    pub fn inputs(&self, vertex: VertexId) -> impl Iterator<Item = (u32, &Edge)> {
        (0..).zip(&self.edges).filter(move |(_, edge)| edge.to == vertex)
    }

    /// What the docs call an edge of this plan.
    pub fn kind_of(&self, edge: &Edge) -> &'static str {
        match (edge.is_stored, self.layout.is_batch) {
            (false, _) => "pipelined",
            (true, false) => "durable",
            (true, true) => "blocking",
        }
    }

    /// The task at the other end of each of a task's channels.
    pub fn neighbours(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        let inputs = self.pipelined_edges().filter(move |edge| edge.to == task.vertex);
        let outputs = self.pipelined_edges().filter(move |edge| edge.from == task.vertex);
        (inputs.map(move |edge| (edge.from, self.producers(edge, task.subtask))))
            .chain(outputs.map(move |edge| (edge.to, self.consumers(edge, task.subtask))))
            .flat_map(|(vertex, subtasks)| subtasks.map(move |subtask| TaskId { vertex, subtask }))
    }

    fn parallelisms(&self, edge: &Edge) -> (u32, u32) {
        (self.vertex(edge.from).parallelism, self.vertex(edge.to).parallelism)
    }

    /// Equal in two processes only if they built the same graph. The job's name is no part of it.
    ///
    /// Journals store it, so what it covers must not change between releases.
    pub fn fingerprint(&self) -> u64 {
        let vertices: Vec<_> = (self.vertices.iter())
            .map(|vertex| (vertex.parallelism, vertex.operators.iter().map(|it| &it.uid).collect::<Vec<_>>()))
            .collect();
        let edges: Vec<_> = self.edges.iter().map(|edge| (edge.from, edge.to, edge.strategy)).collect();
        xxhash_rust::xxh3::xxh3_64(serde_json::json!([vertices, edges]).to_string().as_bytes())
    }
}

#[cfg(test)]
impl Plan {
    /// A plan of one operator for each vertex, with the given parallelisms and edges.
    pub fn of(parallelisms: &[u32], edges: &[(VertexId, VertexId, ShipStrategy)]) -> Self {
        let node = |(id, &parallelism): (VertexId, &u32)| super::NodeShape {
            operator: OperatorInfo {
                uid: format!("v{id}"),
                name: format!("v{id}"),
                label: format!("v{id}"),
                stateful: true,
                is_sink: true,
            },
            parallelism: Some(parallelism),
            chains_to_input: false,
            chains_to_consumers: false,
            inputs: (edges.iter().filter(|edge| edge.1 == id))
                .map(|&(from, _, strategy)| super::InputShape {
                    from: from as usize,
                    strategy: Some(strategy),
                    is_durable: false,
                })
                .collect(),
            alignment_group: None,
        };
        let nodes = (0..).zip(parallelisms).map(node).collect();
        let shape = Arc::new(Shape { name: "job".into(), nodes, ..Shape::default() });
        shape.plan(JobLayout { parallelism: 1, ..JobLayout::default() }).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ends_of_a_rescale_edge_agree_on_its_channels() {
        for (from, to) in (1..=12).flat_map(|from| (1..=12).map(move |to| (from, to))) {
            let plan = Plan::of(&[from, to], &[(0, 1, ShipStrategy::Rescale)]);
            let edge = &plan.edges[0];
            for (producer, consumer) in (0..from).flat_map(|p| (0..to).map(move |c| (p, c))) {
                assert_eq!(
                    plan.consumers(edge, producer).contains(&consumer),
                    plan.producers(edge, consumer).contains(&producer),
                    "{producer} of {from} to {consumer} of {to}"
                );
            }
        }
    }
}
