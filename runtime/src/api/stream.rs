//! A stream: how it is partitioned, joined and ended, and the settings of the operator that emits it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::env::Graph;
use super::{DataStreamSink, Sink};
use crate::graph::{Code, Input, Node, NodeId, ShipStrategy, SideTag};
use crate::state::Migration;
use crate::task::{Operator, OperatorContext, ProcessSecond, Routing};
use crate::{OutputTag, Record, Result};

/// A stream of records of type `T`.
///
/// Each method adds an operator to the job and returns its output. A stream may feed any number of operators,
/// and each gets every record. A closure is cloned for each subtask and each attempt, and what it keeps in itself
/// is not checkpointed.
///
/// ```
/// # use riffle::{DataStream, connectors::FileSink};
/// # fn job(lines: DataStream<String>) {
/// let numbers = lines.try_map(|line| Ok(line.parse::<i64>()?)).name("parse");
/// numbers.filter(|n| *n < 0).print();
/// numbers.rebalance().sink_to(FileSink::new("out"));
/// # }
/// ```
#[derive(Clone)]
pub struct DataStream<T> {
    pub(super) graph: Graph,
    /// More than one after a union.
    origins: Vec<Origin<T>>,
}

#[derive(Clone)]
struct Origin<T> {
    node: NodeId,
    side: Option<SideTag>,
    strategy: Option<ShipStrategy>,
    routing: Routing<T>,
    is_durable: bool,
}

impl<T: Record> DataStream<T> {
    pub(super) fn of(graph: &Graph, node: NodeId) -> Self {
        // Round robin over a single channel is forwarding, so it serves whichever strategy is implied.
        Self {
            graph: graph.clone(),
            origins: vec![Origin {
                node,
                side: None,
                strategy: None,
                routing: Routing::RoundRobin,
                is_durable: false,
            }],
        }
    }

    /// Names the operator that emits this stream, in the plan, logs, status and metrics. Without a name, all but the
    /// metrics use its [`uid`](Self::uid).
    pub fn name(self, name: impl Into<String>) -> Self {
        self.configure("name", |node| node.name = Some(name.into()))
    }

    /// Sets what the operator's state is filed under, so that a changed job finds it again. Without a uid, one is
    /// derived from the operators that lead here, and changes when they do.
    pub fn uid(self, uid: impl Into<String>) -> Self {
        self.configure("uid", |node| node.uid = Some(uid.into()))
    }

    /// Converts the values of the operator's state `name` at a restore, if they were stored as `Old`.
    ///
    /// `New` is the job's own type in that state: a value, an item of a list, a map's value, a window's accumulator or
    /// its records. It does no harm to leave the call once it has run. The built-in states are `value` for `reduce`
    /// and `map_with_state`, `windows` or `slices`, `count-window`, `recent-records` for sliding count windows, an
    /// interval join's `left` and `right`, `requests/in-flight` for async I/O, and a custom source's `split-positions`.
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Visits {
    ///     count: u64,
    ///     last_page: String,
    /// }
    ///
    /// fn job(views: riffle::DataStream<(String, String)>) {
    ///     views
    ///         .key_by_ref(|(user, _)| user)
    ///         .map_with_state(|visits: &mut Option<Visits>, (_, last_page)| {
    ///             let count = visits.as_ref().map_or(0, |it| it.count) + 1;
    ///             visits.insert(Visits { count, last_page }).count
    ///         })
    ///         .uid("visits")
    ///         .migrate_state("value", |count: u64| Visits { count, last_page: String::new() });
    /// }
    /// ```
    pub fn migrate_state<Old: Serialize + DeserializeOwned + 'static, New: 'static>(
        self,
        name: &str,
        migrate: impl Fn(Old) -> New + Send + Sync + 'static,
    ) -> Self {
        self.configure("migrate_state", |node| node.migrations.push(Migration::new(name, migrate)))
    }

    /// Says that a planner has made the operator, with what the plan should warn of.
    #[doc(hidden)]
    pub fn planned(self, warning: Option<String>) -> Self {
        self.configure("planned", |node| (node.is_planned, node.warning) = (true, warning))
    }

    /// Sets the number of the operator's subtasks.
    pub fn set_parallelism(self, parallelism: u32) -> Self {
        self.configure("set_parallelism", |node| node.parallelism = Some(parallelism))
    }

    /// Keeps the operator out of its input's task.
    pub fn start_new_chain(self) -> Self {
        self.configure("start_new_chain", |node| node.chains_to_input = false)
    }

    /// Runs the operator in a task of its own.
    pub fn disable_chaining(self) -> Self {
        self.configure("disable_chaining", |node| {
            (node.chains_to_input, node.chains_to_consumers) = (false, false)
        })
    }

    /// Sends each subtask's records to the same subtask of the next operator, which must have the same
    /// parallelism. This is the default between equal parallelisms.
    #[must_use]
    pub fn forward(&self) -> Self {
        self.partition(ShipStrategy::Forward, Routing::First)
    }

    /// Deals records to all subtasks of the next operator in turn. This is the default between unequal
    /// parallelisms. It makes one failover region of both operators.
    #[must_use]
    pub fn rebalance(&self) -> Self {
        self.partition(ShipStrategy::Rebalance, Routing::RoundRobin)
    }

    /// Deals each subtask's records to a few subtasks of the next operator, which keeps regions small.
    #[must_use]
    pub fn rescale(&self) -> Self {
        self.partition(ShipStrategy::Rescale, Routing::RoundRobin)
    }

    /// Sends each record to a random subtask of the next operator.
    #[must_use]
    pub fn shuffle(&self) -> Self {
        self.partition(ShipStrategy::Shuffle, Routing::Random)
    }

    /// Sends each record to every subtask of the next operator.
    #[must_use]
    pub fn broadcast(&self) -> Self {
        self.partition(ShipStrategy::Broadcast, Routing::All)
    }

    /// Sends all records to the first subtask of the next operator.
    #[must_use]
    pub fn global(&self) -> Self {
        self.partition(ShipStrategy::Global, Routing::First)
    }

    /// Sends the records to the next operator through storage, which cuts the job into failover regions there. They
    /// arrive once a checkpoint holds them, so the edge adds up to one checkpoint interval of latency. The next
    /// operator's other inputs become durable too.
    ///
    /// ```
    /// # fn job(words: riffle::DataStream<(String, u64)>) {
    /// words.durable().key_by_ref(|(word, _)| word).reduce(|total, (_, count)| total.1 += count).uid("count");
    /// # }
    /// ```
    #[must_use]
    pub fn durable(&self) -> Self {
        let origin = |it: &Origin<T>| Origin { is_durable: true, ..it.clone() };
        Self { graph: self.graph.clone(), origins: self.origins.iter().map(origin).collect() }
    }

    /// The records of both streams, in no set order between the two.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        Self { graph: self.graph.clone(), origins: [&self.origins[..], &other.origins[..]].concat() }
    }

    /// What the operator that emits this stream sends to the side output `tag`.
    #[must_use]
    pub fn side_output<S: Record>(&self, tag: &OutputTag<S>) -> DataStream<S> {
        self.clone().configure("side_output", |_| {});
        let mut stream = DataStream::of(&self.graph, self.origins[0].node);
        stream.origins[0].side = Some(SideTag::new::<S>(tag.name));
        stream
    }

    /// Writes the stream to `sink`.
    pub fn sink_to(&self, sink: impl Sink<T>) -> DataStreamSink {
        let node = Node { inputs: self.inputs(), ..sink.declare().0 };
        DataStreamSink { graph: self.graph.clone(), node: self.graph.add(node) }
    }

    pub(super) fn partition(&self, strategy: ShipStrategy, routing: Routing<T>) -> Self {
        let origin = |it: &Origin<T>| Origin { strategy: Some(strategy), routing: routing.clone(), ..*it };
        Self { graph: self.graph.clone(), origins: self.origins.iter().map(origin).collect() }
    }

    pub(crate) fn transform<O: Operator<In = T>>(
        &self,
        kind: &'static str,
        stateful: bool,
        open: impl Fn(&mut OperatorContext) -> Result<O> + Send + Sync + 'static,
    ) -> DataStream<O::Out> {
        let node = Node::new(kind, stateful, self.inputs(), Code::operator(open));
        DataStream::of(&self.graph, self.graph.add(node))
    }

    /// As [`transform`](Self::transform), for an operator that also reads `second`.
    pub(super) fn transform_with<O: Operator<In = T>, B: Record>(
        &self,
        second: &DataStream<B>,
        kind: &'static str,
        stateful: bool,
        open: impl Fn(&mut OperatorContext) -> Result<O> + Send + Sync + 'static,
        process_second: impl ProcessSecond<O, B>,
    ) -> DataStream<O::Out> {
        let mut node = Node::new(kind, stateful, self.inputs(), Code::two_inputs(open, process_second));
        node.second_input = Some(node.inputs.len());
        node.inputs.extend(second.inputs());
        DataStream::of(&self.graph, self.graph.add(node))
    }

    /// That of the operator which emits it, unless that has the job's.
    pub(super) fn parallelism(&self) -> Option<u32> {
        let mut parallelism = None;
        self.graph.configure(self.origins[0].node, |node| parallelism = node.parallelism);
        parallelism
    }

    pub(super) fn inputs(&self) -> Vec<Input> {
        self.origins
            .iter()
            .map(|it| Input::new(it.node, it.strategy, it.routing.clone()).reading(it.side, it.is_durable))
            .collect()
    }

    fn configure(self, method: &str, change: impl FnOnce(&mut Node)) -> Self {
        match self.origins[..] {
            [Origin { node, side: None, strategy: None, is_durable: false, .. }] => self.graph.configure(node, change),
            _ => self.graph.refuse(&format!(
                "`{method}` was called on a union or a partitioned stream, or on a side output; call it right after \
                 the operator"
            )),
        }
        self
    }
}
