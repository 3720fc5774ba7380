//! A script as it was written.

use crate::error::Place;
use crate::types::Type;
use crate::value::Value;
use crate::value::sort_key::Direction;

#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: String,
    pub place: Place,
}

/// `'key' = 'value'`.
#[derive(Clone, Debug)]
pub(crate) struct Pair {
    pub key: Name,
    pub value: String,
}

#[derive(Debug)]
pub(crate) enum Statement {
    CreateTable(Box<CreateTable>),
    CreateView {
        name: Name,
        if_not_exists: bool,
        columns: Vec<Name>,
        query: Query,
    },
    /// It names a function that the program has registered.
    CreateFunction(Name),
    Drop {
        name: Name,
        if_exists: bool,
    },
    Set(Pair),
    Insert(Box<Insert>),
    Select(Query),
    Explain(Vec<Statement>),
}

#[derive(Debug)]
pub(crate) struct CreateTable {
    pub name: Name,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    pub watermark: Option<(Name, Expr)>,
    pub primary_key: Vec<Name>,
    pub partitioned_by: Vec<Name>,
    pub options: Vec<Pair>,
    pub like: Option<Like>,
    pub query: Option<Query>,
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnDefinition {
    pub name: Name,
    pub origin: ColumnOrigin,
    pub is_not_null: bool,
    /// Of each type within its own, in the order in which they end. It may be empty.
    #[cfg_attr(not(feature = "avro"), expect(dead_code, reason = "only Avro's schemas tell them apart"))]
    pub inner_not_null: Vec<bool>,
}

#[derive(Clone, Debug)]
pub(crate) enum ColumnOrigin {
    Physical(Type),
    Metadata { ty: Type, key: String, is_virtual: bool },
    Computed(Expr),
}

#[derive(Debug)]
pub(crate) struct Like {
    pub table: Name,
    /// Such as `EXCLUDING` and `OPTIONS`.
    pub clauses: Vec<(&'static str, &'static str)>,
}

#[derive(Debug)]
pub(crate) struct Insert {
    pub table: Name,
    pub options: Vec<Pair>,
    pub partition: Vec<(Name, Expr)>,
    pub columns: Vec<Name>,
    pub query: Query,
    /// `ON CONFLICT DO DEDUPLICATE`.
    pub deduplicates: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub place: Place,
    pub with: Vec<(Alias, Query)>,
    pub body: Body,
    pub order: Vec<(Expr, Direction)>,
    pub limit: Option<i64>,
    pub offset: i64,
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    Nested(Box<Query>),
    Combined(Place, Combination, Vec<Body>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Combination {
    UnionAll,
    Union,
    Intersect,
    Except,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Select {
    pub place: Place,
    pub is_distinct: bool,
    pub items: Vec<Item>,
    pub from: Option<From>,
    pub filter: Option<Expr>,
    /// Each item of `GROUP BY`, as the sets of expressions that it stands for.
    pub groups: Option<Vec<Vec<Vec<Expr>>>>,
    pub having: Option<Expr>,
    pub windows: Vec<(Name, Window)>,
    pub qualify: Option<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) enum Item {
    /// `*`, after these names.
    All(Place, Vec<Name>),
    One(Expr, Option<Name>),
}

#[derive(Clone, Debug)]
pub(crate) struct Alias {
    pub name: Name,
    pub columns: Vec<Name>,
}

/// The tables of a `FROM`, from left to right.
#[derive(Clone, Debug)]
pub(crate) struct From {
    pub first: Table,
    pub joins: Vec<Join>,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub place: Place,
    pub kind: TableKind,
    /// `FOR SYSTEM_TIME AS OF`.
    pub as_of: Option<Expr>,
    pub alias: Option<Alias>,
}

#[derive(Clone, Debug)]
pub(crate) enum TableKind {
    /// With the options of its hint.
    Named(Name, Vec<Pair>),
    Query(Box<Query>),
    Joined(Box<From>),
    Unnest {
        collection: Expr,
        has_ordinality: bool,
    },
    Window(Box<WindowTable>),
}

#[derive(Clone, Debug)]
pub(crate) struct WindowTable {
    pub function: &'static str,
    pub input: Table,
    pub partition: Vec<Expr>,
    pub time: Name,
    pub intervals: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) struct Join {
    pub place: Place,
    pub kind: JoinKind,
    pub table: Table,
    pub condition: JoinCondition,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Clone, Debug)]
pub(crate) enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<Name>),
    Natural,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub place: Place,
    pub kind: Box<Kind>,
    /// Of its tree, which later steps walk by recursion.
    pub height: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Literal(Value, Type),
    Path(Vec<Name>),
    Field(Expr, Name),
    /// Operators and special forms are calls too. Their keywords are arguments of text.
    Call(Call),
    Cast {
        operand: Expr,
        ty: Type,
        is_try: bool,
    },
    Scalar(Query),
    Exists(Query),
    In(Expr, Query),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    /// In upper case.
    pub name: String,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub filter: Option<Expr>,
    pub over: Option<Window>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Window {
    /// One of the `WINDOW` clause.
    pub name: Option<Name>,
    pub partition: Vec<Expr>,
    pub order: Vec<(Expr, Direction)>,
    pub has_rows: bool,
    /// `None` is unbounded.
    pub preceding: Option<Expr>,
}

impl Expr {
    /// Those directly within it, but not within a subquery.
    pub fn children(&self) -> Vec<&Self> {
        match &*self.kind {
            Kind::Literal(..) | Kind::Path(_) | Kind::Scalar(_) | Kind::Exists(_) => Vec::new(),
            Kind::Field(operand, _) | Kind::Cast { operand, .. } | Kind::In(operand, _) => vec![operand],
            Kind::Call(call) => {
                let over = call
                    .over
                    .iter()
                    .flat_map(|it| it.partition.iter().chain(it.order.iter().map(|it| &it.0)));
                call.arguments.iter().chain(&call.filter).chain(over).collect()
            }
        }
    }

    pub fn call(&self) -> Option<&Call> {
        if let Kind::Call(call) = &*self.kind { Some(call) } else { None }
    }

    /// What must all be true for it to be.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self.call() {
            Some(call) if call.name == "AND" => call.arguments.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }
}
