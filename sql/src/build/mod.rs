//! Turns a plan into the runtime's graph: an operator for each node that has state, and a calc on each way between two.

mod keyed;

use std::collections::BTreeMap;
use std::sync::Arc;

use riffle::{DataStream, Result, StreamEnv};
use xxhash_rust::xxh3::xxh3_64;

use crate::config::Config;
use crate::connectors::{Identity, Reading, TableSource};
use crate::expr::ColumnId;
use crate::operators::calc::Calc;
use crate::plan::needs::{self, Need, Needs, Wiring};
use crate::plan::{JoinTiming, Lookup, Node, NodeId, Op, Plan, Sink, Source};
use crate::row::{Row, Shape};

/// What an operator emits.
struct Output {
    stream: DataStream<Row>,
    columns: Vec<ColumnId>,
    shape: Shape,
    /// Unless it has the job's.
    parallelism: Option<u32>,
}

/// Adds a source to the graph. Tests have their own.
pub(crate) type AddSource<'a> = &'a dyn Fn(&dyn TableSource, Reading) -> DataStream<Row>;

struct Builder<'a> {
    plan: &'a Plan,
    config: &'a Config,
    uids: BTreeMap<NodeId, String>,
    outputs: BTreeMap<NodeId, Output>,
}

pub(crate) fn build(plan: &Plan, config: &Config, env: &StreamEnv, add_source: AddSource<'_>) -> Result<()> {
    crate::value::trace::register();
    let mut builder = Builder { plan, config, uids: plan.uids(), outputs: BTreeMap::new() };
    for (id, wiring) in plan.wire()? {
        let (node, uid) = (&plan.nodes[id], builder.uids[&id].clone());
        let identity = Identity { name: plan.name_of(node), uid };
        let output = match &node.op {
            Op::Source(source) => builder.source(source, wiring.needed, identity, add_source),
            Op::Unit(_) => {
                let (stream, shape) = (crate::connectors::one_row(env, &identity), Shape::default());
                Output { stream, columns: Vec::new(), shape, parallelism: Some(1) }
            }
            Op::Sink(sink) => {
                builder.sink(id, sink, &wiring, identity);
                continue;
            }
            Op::Lookup(lookup) => {
                builder.lookup(id, lookup, &wiring, identity).ok_or("a lookup lacks its input")?
            }
            _ => builder.keyed(id, &wiring, identity),
        };
        builder.outputs.insert(id, output);
    }
    Ok(())
}

impl Builder<'_> {
    /// What each means, with its type.
    fn meanings(&self, columns: &[ColumnId]) -> Vec<String> {
        let all = columns.iter().map(|it| &self.plan.columns[*it]);
        all.map(|column| format!("{} {}", column.meaning, column.ty.without_lengths())).collect()
    }

    fn shape_of(&self, columns: &[ColumnId], more: &str) -> Shape {
        Shape(xxh3_64([&self.meanings(columns).join("\n"), more].concat().as_bytes()) as u32)
    }

    fn source(
        &self,
        source: &Source,
        mut needed: Needs,
        identity: Identity,
        add_source: AddSource<'_>,
    ) -> Output {
        if let Some(time) = &source.event_time {
            needed.remove(&time.column);
            [&time.time]
                .into_iter()
                .chain(&time.watermark)
                .for_each(|expr| needs::require(&mut needed, expr, Need::All));
        }
        let mut columns = Vec::from_iter(needed.keys().copied());
        let shape = self.shape_of(&columns, &format!("{:?}", Vec::from_iter(needed.values())));
        let reading = Reading::new(self.plan, source, &needed, shape, identity, self.config);
        columns.extend(source.event_time.as_ref().map(|it| it.column));
        columns.extend(source.event_time.iter().filter(|it| it.watermark.is_some()).map(|_| ColumnId::MAX));
        Output {
            stream: add_source(&*source.connector, reading),
            columns,
            shape,
            parallelism: source.connector.parallelism(),
        }
    }

    /// The calcs of one input, each with its parallelism.
    fn calcs(&self, id: NodeId, wiring: &Wiring, index: usize) -> Vec<(DataStream<Row>, Option<u32>)> {
        let (node, input) = (&self.plan.nodes[id], &wiring.inputs[index]);
        let calc = |(number, branch): (usize, &needs::Branch)| {
            let from = &self.outputs[&branch.from];
            let output = (&input.columns[..], self.shape_of(&input.columns, ""));
            let drops = self.drops_update_before(node, index);
            let calc = Arc::new(Calc::new(
                (&from.columns, from.shape),
                branch.steps.clone(),
                &input.key,
                output,
                drops,
            ));
            let stream = from.stream.process_without_state(move |runtime| calc.open(runtime));
            let stream = stream
                .name(format!("{}: Calc", node.owner))
                .uid(format!("{}/input-{index}-{number}", self.uids[&id]));
            (from.parallelism.into_iter().fold(stream, DataStream::set_parallelism), from.parallelism)
        };
        input.branches.iter().enumerate().map(calc).collect()
    }

    fn drops_update_before(&self, node: &Node, input: usize) -> bool {
        match &node.op {
            Op::Sink(sink) => sink.drops_update_before,
            Op::Join(join) => input == 1 && matches!(join.timing, JoinTiming::Temporal(_)),
            _ => false,
        }
    }

    /// The input of an operator without a key, and its parallelism: `wanted`, or else that of all its calcs.
    fn gathered(
        &self,
        id: NodeId,
        wiring: &Wiring,
        wanted: Option<u32>,
    ) -> Option<(DataStream<Row>, Option<u32>)> {
        let (calcs, node) = (self.calcs(id, wiring, 0), &self.plan.nodes[id]);
        let shared = calcs.first()?.1.filter(|it| calcs.iter().all(|(_, other)| *other == Some(*it)));
        let parallelism = wanted.or(shared);
        // Dealing changes out in turn would take a retraction to another subtask than its row.
        let must_keep_order = self.plan.nodes[node.inputs[0]].traits.updates || parallelism == Some(1);
        let streams = calcs.into_iter().map(|(stream, own)| {
            if must_keep_order && own != parallelism { stream.global() } else { stream }
        });
        Some((streams.reduce(|all, stream| all.union(&stream))?, parallelism))
    }

    fn lookup(&self, id: NodeId, lookup: &Lookup, wiring: &Wiring, identity: Identity) -> Option<Output> {
        let ((rows, parallelism), read) = (self.gathered(id, wiring, None)?, &wiring.inputs[0].columns);
        let place = |(index, key): &(usize, ColumnId)| Some((*index, read.iter().position(|it| it == key)?));
        let (keys, columns) = (
            lookup.keys.iter().map(place).collect::<Option<Vec<_>>>()?,
            [read, &[lookup.found][..]].concat(),
        );
        let shapes = [read, &columns].map(|it| self.shape_of(it, ""));
        let stream =
            lookup.table.build(&rows, &keys, shapes).name(identity.name).uid(identity.uid).planned(None);
        let stream = parallelism.into_iter().fold(stream, DataStream::set_parallelism);
        Some(Output { stream, columns, shape: shapes[1], parallelism })
    }

    fn sink(&self, id: NodeId, sink: &Sink, wiring: &Wiring, identity: Identity) {
        if let Some((all, parallelism)) = self.gathered(id, wiring, sink.connector.parallelism()) {
            let written = sink
                .connector
                .build(&all, self.shape_of(&sink.columns, ""))
                .name(identity.name)
                .uid(identity.uid);
            parallelism.into_iter().fold(written, riffle::DataStreamSink::set_parallelism);
        }
    }
}
