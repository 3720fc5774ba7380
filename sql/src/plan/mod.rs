//! What a job computes: nodes over columns whose ids hold in the whole job.
//!
//! A node passes on all the columns that it can. Which of them are really carried is decided last, in [`needs`].

mod explain;
pub(crate) mod needs;
mod traits;
mod uids;
mod windows;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::traits::Traits;
pub(crate) use self::windows::{Clock, Shape, Window, Windowing};
use crate::connectors::{LookupFile, TableLookup, TableSink, TableSource};
use crate::error::Place;
use crate::expr::{ColumnId, Expr};
use crate::functions::aggregates::Function;
use crate::syntax::ast::JoinKind;
use crate::types::Type;
use crate::value::sort_key::Direction;

/// The column that holds the watermark where a row is computed. It is no part of any row.
pub(crate) const WATERMARK: ColumnId = 0;

/// The call in a filter that fails a row instead of dropping it.
pub(crate) const NOT_NULL: &str = "NOT NULL";

/// A node's inputs come before it.
pub(crate) type NodeId = usize;

pub(crate) struct Plan {
    pub columns: Vec<Column>,
    pub nodes: Vec<Node>,
    pub is_batch: bool,
}

pub(crate) struct Column {
    pub ty: Type,
    /// How it follows from the tables' columns. It names no alias and no filter, so those can change while state is kept.
    pub meaning: String,
}

pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    /// The table, view or sink that it is named after.
    pub owner: String,
    pub place: Place,
    pub traits: Traits,
}

pub(crate) enum Op {
    Source(Source),
    /// One row without columns. The text tells it from others.
    Unit(String),
    Steps(Vec<Step>),
    /// For each input, the columns that become these.
    Union {
        columns: Vec<ColumnId>,
        branches: Vec<Vec<ColumnId>>,
    },
    Aggregate(Aggregate),
    /// Gives each row the bounds of its session.
    Sessions {
        partition: Vec<ColumnId>,
        window: Window,
    },
    Over(Over),
    Rank(Rank),
    Join(Join),
    Lookup(Lookup),
    /// Turns upserts by this key into a changelog with retractions.
    Normalize(Vec<ColumnId>),
    Sink(Sink),
}

pub(crate) struct Source {
    pub connector: Rc<dyn TableSource>,
    /// The physical columns, with their names.
    pub physical: Vec<(String, ColumnId)>,
    /// With their keys.
    pub metadata: Vec<(String, ColumnId)>,
    pub primary_key: Vec<ColumnId>,
    pub event_time: Option<EventTime>,
    /// The options of its hint, which make it another source than the table without them.
    pub variant: String,
}

pub(crate) struct EventTime {
    pub column: ColumnId,
    pub time: Expr,
    /// The watermark is `lag_ms` behind this, or else behind the time.
    pub watermark: Option<Expr>,
    pub lag_ms: i64,
}

/// What needs no state.
#[derive(Clone)]
pub(crate) enum Step {
    Compute(ColumnId, Expr),
    Filter(Expr),
    /// A row for each variant.
    Expand {
        columns: Vec<ColumnId>,
        variants: Vec<Vec<Expr>>,
    },
    /// The last column may be the item's number.
    Unnest {
        collection: Expr,
        columns: Vec<ColumnId>,
        has_ordinality: bool,
        is_outer: bool,
    },
    /// A row for each window.
    Windows(Window),
    Lookup {
        candidates: Candidates,
        columns: Vec<ColumnId>,
        condition: Expr,
        is_outer: bool,
    },
}

/// The rows of a table that is looked up, as far as they have a row's keys.
#[derive(Clone)]
pub(crate) enum Candidates {
    /// Each key is compared with the column of the file that has its index.
    InFile(Arc<LookupFile>, Vec<(usize, Expr)>),
    /// The array that a [`Lookup`] has found, and whether the keys allow only one row.
    Found(Expr, bool),
}

/// Asks another system for rows.
pub(crate) struct Lookup {
    pub table: Rc<dyn TableLookup>,
    /// Each is compared with the column of the table that has its index.
    pub keys: Vec<(usize, ColumnId)>,
    pub found: ColumnId,
}

#[derive(Clone)]
pub(crate) struct AggregateCall {
    pub column: ColumnId,
    pub function: Function,
    /// A column or a constant.
    pub argument: Expr,
    pub filter: Option<ColumnId>,
    pub is_distinct: bool,
}

/// The rows have the bounds of a window already, and this column is its end.
pub(crate) type WindowEnd = (ColumnId, Clock);

pub(crate) struct Aggregate {
    pub keys: Vec<ColumnId>,
    pub calls: Vec<AggregateCall>,
    pub grouping: Grouping,
}

pub(crate) enum Grouping {
    Unbounded,
    /// The operator finds each row's windows. Their bounds are no keys.
    Windows(Window),
    Ending(WindowEnd),
    /// The window's bounds are among the keys, and its result so far is emitted every so many milliseconds.
    Early(Window, i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    /// Of its first column.
    EventTime,
    ProcessingTime,
    Other,
}

/// Rows in an order.
#[derive(Clone)]
pub(crate) struct Sorting {
    pub partition: Vec<ColumnId>,
    pub columns: Vec<(ColumnId, Direction)>,
    pub order: Order,
    pub window_end: Option<WindowEnd>,
}

/// Without calls it only sorts.
pub(crate) struct Over {
    pub sorting: Sorting,
    pub frame: Frame,
    pub calls: Vec<AggregateCall>,
    /// Its only call is `ROW_NUMBER`, so a filter can make it a [`Rank`].
    pub numbers_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Frame {
    /// Otherwise it is a range, in which equal rows stand together.
    pub has_rows: bool,
    /// Rows or milliseconds.
    pub preceding: Option<i64>,
}

pub(crate) struct Rank {
    pub sorting: Sorting,
    /// It emits the rows after the first `offset`, up to the number `limit`.
    pub offset: usize,
    pub limit: usize,
    pub number: Option<ColumnId>,
    /// Of equal rows, the one that came last is first.
    pub prefers_latest: bool,
}

pub(crate) struct Join {
    pub kind: JoinKind,
    pub keys: [Vec<ColumnId>; 2],
    /// All other columns are of the right.
    pub of_left: BTreeSet<ColumnId>,
    pub condition: Expr,
    pub timing: JoinTiming,
}

pub(crate) enum JoinTiming {
    Unbounded,
    /// With each side's end.
    Window([ColumnId; 2], Clock),
    /// The left time less the right time is from `least` to `most`. Processing time has no columns.
    Interval {
        times: Option<[ColumnId; 2]>,
        least: i64,
        most: i64,
    },
    /// Each left row meets the version of the right that was current at its time.
    Temporal([ColumnId; 2]),
}

pub(crate) struct Sink {
    pub connector: Rc<dyn TableSink>,
    pub columns: Vec<ColumnId>,
    /// Its key tells what an update replaces.
    pub drops_update_before: bool,
    /// The options of its hint.
    pub variant: String,
}

/// A long text by its start and its hash.
pub(crate) fn abridged(mut text: String) -> String {
    const MOST_BYTES: usize = 160;
    if text.len() > MOST_BYTES {
        let hash = xxh3_64(text.as_bytes());
        text.truncate(text.floor_char_boundary(MOST_BYTES - 20));
        text.push_str(&format!("…{hash:016x}"));
    }
    text
}

impl Plan {
    pub fn new(is_batch: bool) -> Self {
        let watermark = Column { ty: Type::Timestamp(3), meaning: "CURRENT_WATERMARK".into() };
        Self { columns: vec![watermark], nodes: Vec::new(), is_batch }
    }

    pub fn add_column(&mut self, ty: Type, meaning: String) -> ColumnId {
        self.columns.push(Column { ty, meaning: abridged(meaning) });
        self.columns.len() - 1
    }

    pub fn add(&mut self, op: Op, inputs: Vec<NodeId>, owner: &str, place: Place) -> NodeId {
        self.nodes.push(Node { op, inputs, owner: owner.to_owned(), place, traits: Traits::default() });
        self.update_traits_from(self.nodes.len() - 1);
        self.nodes.len() - 1
    }

    /// Gives a node another op.
    pub fn replace(&mut self, node: NodeId, op: Op) {
        self.nodes[node].op = op;
        self.update_traits_from(node);
    }

    fn update_traits_from(&mut self, first: NodeId) {
        for node in first..self.nodes.len() {
            self.nodes[node].traits = self.traits_of(&self.nodes[node]);
        }
    }

    pub fn reference(&self, column: ColumnId) -> Expr {
        Expr::column(column, self.columns[column].ty.clone())
    }

    pub fn describe(&self, expr: &Expr) -> String {
        expr.describe(&|column| self.columns[column].meaning.clone())
    }

    pub fn list(&self, columns: &[ColumnId]) -> String {
        Vec::from_iter(columns.iter().map(|it| self.columns[*it].meaning.as_str())).join(", ")
    }

    /// The first node below the steps that end in `node`, and those steps, the last first.
    pub fn below_steps(&self, mut node: NodeId) -> (NodeId, Vec<(NodeId, &Step)>) {
        let mut all = Vec::new();
        while let Op::Steps(steps) = &self.nodes[node].op {
            all.extend(steps.iter().rev().map(|step| (node, step)));
            node = self.nodes[node].inputs[0];
        }
        (node, all)
    }

    /// The columns that a consumer of the node can name.
    pub fn available(&self, node: NodeId) -> BTreeSet<ColumnId> {
        let (mut all, mut seen, mut waiting) = (BTreeSet::new(), BTreeSet::new(), vec![node]);
        while let Some(node) = waiting.pop().map(|it| &self.nodes[it]) {
            match &node.op {
                Op::Source(source) => {
                    all.extend(source.physical.iter().chain(&source.metadata).map(|it| it.1))
                }
                Op::Steps(steps) => all.extend(steps.iter().flat_map(Step::outputs)),
                Op::Union { columns, .. } => all.extend(columns),
                Op::Aggregate(Aggregate { calls, .. }) | Op::Over(Over { calls, .. }) => {
                    all.extend(calls.iter().map(|it| it.column))
                }
                Op::Rank(rank) => all.extend(rank.number),
                Op::Lookup(lookup) => all.extend([lookup.found]),
                _ => {}
            }
            if let Op::Sessions { window, .. }
            | Op::Aggregate(Aggregate { grouping: Grouping::Windows(window), .. }) = &node.op
            {
                all.extend(window.bounds);
            }
            waiting.extend(node.inputs.iter().filter(|it| seen.insert(**it)));
        }
        all
    }

    /// The nodes that the sinks depend on, in order.
    pub fn live_nodes(&self) -> Vec<NodeId> {
        let mut is_live = Vec::from_iter(self.nodes.iter().map(|it| matches!(it.op, Op::Sink(_))));
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if is_live[id] {
                node.inputs.iter().for_each(|input| is_live[*input] = true);
            }
        }
        (0..self.nodes.len()).filter(|id| is_live[*id]).collect()
    }
}

impl Op {
    /// Whether it becomes an operator of its own. The others become part of a calc.
    pub fn is_operator(&self) -> bool {
        !matches!(self, Self::Steps(_) | Self::Union { .. })
    }
}

impl Rank {
    /// It keeps the first row in time of each key, which no later row can displace.
    pub fn keeps_first(&self) -> bool {
        self.limit == 1
            && self.sorting.order != Order::Other
            && self.sorting.columns.len() == 1
            && !self.prefers_latest
    }
}

impl Step {
    pub fn outputs(&self) -> &[ColumnId] {
        match self {
            Self::Compute(column, _) => std::slice::from_ref(column),
            Self::Filter(_) => &[],
            Self::Expand { columns, .. } | Self::Unnest { columns, .. } | Self::Lookup { columns, .. } => {
                columns
            }
            Self::Windows(window) => &window.bounds,
        }
    }

    pub fn expressions(&self) -> Vec<Expr> {
        match self {
            Self::Compute(_, expr) | Self::Filter(expr) | Self::Unnest { collection: expr, .. } => {
                vec![expr.clone()]
            }
            Self::Expand { variants, .. } => variants.concat(),
            Self::Windows(window) => vec![Expr::column(window.time, Type::Null)],
            Self::Lookup { candidates: Candidates::InFile(_, keys), condition, .. } => {
                keys.iter().map(|it| &it.1).chain([condition]).cloned().collect()
            }
            Self::Lookup { candidates: Candidates::Found(found, _), condition, .. } => {
                vec![found.clone(), condition.clone()]
            }
        }
    }

    /// Makes it read each column at the position that `position` gives.
    pub fn place(&mut self, position: &mut impl FnMut(ColumnId) -> ColumnId) {
        let exprs: Vec<&mut Expr> = match self {
            Self::Compute(_, expr) | Self::Filter(expr) | Self::Unnest { collection: expr, .. } => vec![expr],
            Self::Expand { variants, .. } => variants.iter_mut().flatten().collect(),
            Self::Windows(window) => return window.time = position(window.time),
            Self::Lookup { candidates: Candidates::InFile(_, keys), condition, .. } => {
                keys.iter_mut().map(|it| &mut it.1).chain([condition]).collect()
            }
            Self::Lookup { candidates: Candidates::Found(found, _), condition, .. } => vec![found, condition],
        };
        exprs.into_iter().for_each(|expr| *expr = expr.placed(position));
    }

    pub fn inputs(&self) -> Vec<ColumnId> {
        self.expressions().iter().flat_map(Expr::columns).collect()
    }
}

impl AggregateCall {
    pub fn inputs(&self) -> impl Iterator<Item = ColumnId> {
        self.argument.as_column().into_iter().chain(self.filter)
    }
}
