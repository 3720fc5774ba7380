//! The operator for each node that has state.

use riffle::{DataStream, KeyedProcessFunction, KeyedStream, Result};

use super::{Builder, Output};
use crate::connectors::Identity;
use crate::expr::{ColumnId, Expr};
use crate::operators::accumulators::{Call, Calls};
use crate::operators::deduplicate::Deduplicate;
use crate::operators::group_aggregate::GroupAggregate;
use crate::operators::join::{Interval, Join, Joining};
use crate::operators::normalize::Normalize;
use crate::operators::over::Over;
use crate::operators::rank::{Rank, Ranking};
use crate::operators::sessions::Sessions;
use crate::operators::temporal_join::{TemporalJoin, Versioning};
use crate::operators::window_aggregate::WindowAggregate;
use crate::operators::{Layout, Release, Runtime, Setup, SortOrder};
use crate::plan::needs::Wiring;
use crate::plan::{self, AggregateCall, Grouping, JoinTiming, NodeId, Op, Shape, Sorting, Window, WindowEnd};
use crate::row::Row;
use crate::syntax::ast::JoinKind;
use crate::value::Packed;

/// The columns of one input's rows.
#[derive(Clone, Copy)]
struct Columns<'a>(&'a [ColumnId]);

impl Columns<'_> {
    fn position(self, column: ColumnId) -> usize {
        self.0.iter().position(|it| *it == column).unwrap_or(usize::MAX)
    }

    fn place(self, expr: &Expr) -> Expr {
        expr.placed(&mut |column| self.position(column))
    }

    fn time_of(self, window: &Window) -> Option<usize> {
        (!window.windowing.clock.is_processing_time).then(|| self.position(window.time))
    }

    fn order(self, sorting: &Sorting) -> SortOrder {
        SortOrder(
            sorting
                .compared()
                .iter()
                .map(|(column, direction)| (self.position(*column), *direction))
                .collect(),
        )
    }
}

fn add<F: KeyedProcessFunction<Key = Packed, In = Row, Out = Row>>(
    input: &KeyedStream<Packed, Row>,
    setup: Setup,
    open: impl Fn(&mut Runtime<'_>, &Setup) -> Result<F> + Send + Sync + 'static,
) -> DataStream<Row> {
    input.process(move |runtime| open(runtime, &setup))
}

impl Builder<'_> {
    pub(super) fn keyed(&self, id: NodeId, wiring: &Wiring, identity: Identity) -> Output {
        let (node, columns) = (&self.plan.nodes[id], self.emitted_by(id, wiring));
        let input = |index| {
            self.calcs(id, wiring, index)
                .into_iter()
                .map(|(stream, _)| stream)
                .reduce(|all, it| all.union(&it))
        };
        let inputs = Vec::from_iter(
            (0..node.inputs.len()).filter_map(input).map(|it| it.key_by_ref(|row: &Row| &row.key)),
        );
        let layouts = wiring.inputs.iter().zip(&node.inputs).map(|(input, from)| Layout {
            shape: self.shape_of(&input.columns, ""),
            columns: self.meanings(&input.columns),
            updates: self.plan.nodes[*from].traits.updates,
        });
        let shape = self.shape_of(&columns, "");
        let setup = Setup {
            name: identity.name.clone(),
            inputs: layouts.collect(),
            output: shape,
            ttl: self.config.state_ttl.filter(|_| !self.plan.is_batch),
        };
        let (first, read) = (&inputs[0], Columns(&wiring.inputs[0].columns));
        let stream = match &node.op {
            Op::Aggregate(aggregate) => self.aggregate(aggregate, first, read, setup),
            Op::Sessions { window, .. } => {
                let (windowing, time) = (window.windowing.clone(), read.time_of(window));
                add(first, setup, move |runtime, setup| {
                    Sessions::open(runtime, setup, None, &windowing, time)
                })
            }
            Op::Over(plan::Over { sorting, frame, calls, .. }) => {
                let (calls, order, frame) = (
                    self.calls(calls, read, frame.preceding.is_some()),
                    (sorting.order, read.order(sorting)),
                    *frame,
                );
                add(first, setup, move |runtime, setup| Over::open(runtime, setup, &calls, &order, frame))
            }
            Op::Rank(rank) => self.rank(rank, columns.len() > read.0.len(), first, read, setup),
            Op::Join(join) => self.join(join, &inputs, wiring, &columns, setup),
            _ => add(first, setup, Normalize::open),
        };
        let warning = self.plan.warning_of(node, self.config.state_ttl.is_some());
        Output {
            stream: stream.name(identity.name).uid(identity.uid).planned(warning),
            columns,
            shape,
            parallelism: None,
        }
    }

    fn emitted_by(&self, id: NodeId, wiring: &Wiring) -> Vec<ColumnId> {
        let (read, results) =
            (wiring.inputs.iter().flat_map(|it| it.columns.clone()), |calls: &[AggregateCall]| {
                Vec::from_iter(calls.iter().map(|it| it.column))
            });
        match &self.plan.nodes[id].op {
            Op::Aggregate(aggregate) => {
                let bounds = if let Grouping::Windows(window) = &aggregate.grouping {
                    &window.bounds[..]
                } else {
                    &[]
                };
                [&wiring.inputs[0].key, bounds, &results(&aggregate.calls)].concat()
            }
            Op::Sessions { window, .. } => read.chain(window.bounds).collect(),
            Op::Over(over) => read.chain(results(&over.calls)).collect(),
            Op::Rank(rank) => read.chain(rank.number.filter(|it| wiring.needed.contains_key(it))).collect(),
            _ => read.collect(),
        }
    }

    fn calls(&self, calls: &[AggregateCall], read: Columns<'_>, retracts: bool) -> Calls {
        let call = |it: &AggregateCall| Call {
            function: it.function.clone(),
            argument: read.place(&it.argument),
            filter: it.filter.map(|column| read.position(column)),
            is_distinct: it.is_distinct,
        };
        Calls {
            all: calls.iter().map(call).collect(),
            meanings: self.meanings(&Vec::from_iter(calls.iter().map(|it| it.column))),
            retracts,
        }
    }

    fn release(&self, window_end: Option<&WindowEnd>, read: Columns<'_>) -> Release {
        match window_end {
            Some((end, clock)) => Release::WithWindow(read.position(*end), clock.clone()),
            None if self.plan.is_batch => Release::AtEnd,
            None => Release::AtOnce,
        }
    }

    fn aggregate(
        &self,
        aggregate: &plan::Aggregate,
        input: &KeyedStream<Packed, Row>,
        read: Columns<'_>,
        setup: Setup,
    ) -> DataStream<Row> {
        let calls = self.calls(&aggregate.calls, read, setup.inputs[0].updates);
        let release = match (&aggregate.grouping, self.config.mini_batch) {
            (Grouping::Windows(window), _) => {
                let (windowing, time) = (window.windowing.clone(), read.time_of(window));
                return match windowing.shape {
                    Shape::Session { .. } => add(input, setup, move |runtime, setup| {
                        Sessions::open(runtime, setup, Some(&calls), &windowing, time)
                    }),
                    _ => add(input, setup, move |runtime, setup| {
                        WindowAggregate::open(runtime, setup, &calls, &windowing, time)
                    }),
                };
            }
            (Grouping::Early(window, delay), _) => {
                Release::Early(read.position(window.bounds[1]), window.windowing.clock.clone(), *delay)
            }
            (Grouping::Ending(end), _) => self.release(Some(end), read),
            (Grouping::Unbounded, Some(latency)) if !self.plan.is_batch => {
                Release::Bundled((latency.as_millis() as i64).max(1))
            }
            (Grouping::Unbounded, _) => self.release(None, read),
        };
        add(input, setup, move |runtime, setup| GroupAggregate::open(runtime, setup, &calls, &release))
    }

    fn rank(
        &self,
        rank: &plan::Rank,
        has_number: bool,
        input: &KeyedStream<Packed, Row>,
        read: Columns<'_>,
        setup: Setup,
    ) -> DataStream<Row> {
        let (plan::Rank { sorting, offset, limit, prefers_latest, .. }, keeps_first) =
            (rank, rank.keeps_first());
        let release = self.release(sorting.window_end.as_ref(), read);
        let ranking = Ranking {
            order: read.order(sorting),
            offset: *offset,
            limit: *limit,
            has_number,
            prefers_latest: *prefers_latest,
            release,
        };
        match (offset, limit, setup.inputs[0].updates) {
            (0, 1, false) => add(input, setup, move |runtime, setup| {
                Deduplicate::open(runtime, setup, &ranking, keeps_first)
            }),
            _ => add(input, setup, move |runtime, setup| Rank::open(runtime, setup, &ranking)),
        }
    }

    fn join(
        &self,
        join: &plan::Join,
        inputs: &[KeyedStream<Packed, Row>],
        wiring: &Wiring,
        both: &[ColumnId],
        setup: Setup,
    ) -> DataStream<Row> {
        let (connected, sides) =
            (inputs[0].connect(&inputs[1]), [0, 1].map(|side| Columns(&wiring.inputs[side].columns)));
        let condition =
            (!join.condition.conjuncts().is_empty()).then(|| Columns(both).place(&join.condition));
        let positions = |columns: [ColumnId; 2]| [0, 1].map(|side| sides[side].position(columns[side]));
        let mut joining = Joining {
            kind: join.kind,
            condition,
            releases: sides.map(|it| self.release(None, it)),
            interval: None,
        };
        match &join.timing {
            JoinTiming::Unbounded => {}
            JoinTiming::Window(ends, clock) => {
                joining.releases = positions(*ends).map(|end| Release::WithWindow(end, clock.clone()))
            }
            &JoinTiming::Interval { times, least, most } => {
                joining.interval = Some(Interval { times: times.map(positions), least, most })
            }
            JoinTiming::Temporal(times) => {
                let versioning = Versioning {
                    times: positions(*times),
                    condition: joining.condition,
                    is_outer: join.kind == JoinKind::Left,
                };
                return connected.process(move |runtime| TemporalJoin::open(runtime, &setup, &versioning));
            }
        }
        connected.process(move |runtime| Join::open(runtime, &setup, &joining))
    }
}
