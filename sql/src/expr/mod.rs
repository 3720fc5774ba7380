//! Expressions with their types, and their evaluation on a row.

mod cast;
mod evaluate;

use std::sync::Arc;

pub(crate) use self::cast::caster;
pub(crate) use self::evaluate::{Function, Scratch, function};
use crate::types::Type;
use crate::value::Value;
use crate::value::text::write_cast;
use crate::value::time::Zone;

/// Larger constants are not folded, so that a script cannot make the planner run out of memory.
const MOST_FOLDED_BYTES: usize = 4 << 10;

/// In a plan it names a column of the whole job. In an operator it is a position in the row.
pub(crate) type ColumnId = usize;

#[derive(Clone, PartialEq)]
pub(crate) struct Expr {
    pub ty: Type,
    pub kind: Kind,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Column(ColumnId),
    Literal(Value),
    Field(Arc<Expr>, usize),
    Call(Arc<Call>),
}

pub(crate) struct Call {
    pub name: String,
    pub arguments: Vec<Expr>,
    body: Body,
    /// Of its tree, in which an argument that is used twice counts twice.
    size: usize,
    is_volatile: bool,
}

#[derive(Clone)]
pub(crate) enum Body {
    /// The result is NULL if any argument is.
    Strict(Arc<Function>),
    Lenient(Arc<Function>),
    /// As `Lenient`, but it stays a call even on constants.
    Unfolded(Arc<Function>),
    /// It gives another result each time.
    Volatile(Arc<Function>),
    And,
    Or,
    /// Conditions and results in turn, and last the result of `ELSE`.
    Case,
    Coalesce,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.size == other.size && self.arguments == other.arguments
    }
}

impl Expr {
    pub fn column(id: ColumnId, ty: Type) -> Self {
        Self { ty, kind: Kind::Column(id) }
    }

    pub fn literal(value: impl Into<Value>, ty: Type) -> Self {
        Self { ty, kind: Kind::Literal(value.into()) }
    }

    /// A call on constants becomes its result, unless it fails.
    pub fn call(name: &str, arguments: Vec<Self>, ty: Type, body: Body) -> Self {
        let is_volatile = matches!(body, Body::Volatile(_)) || arguments.iter().any(Self::is_volatile);
        let bytes: Option<usize> = arguments.iter().map(|it| it.constant().map(Value::memory)).sum();
        let size = arguments.iter().fold(1_usize, |size, it| size.saturating_add(it.size()));
        let folds = !is_volatile
            && !matches!(body, Body::Unfolded(_))
            && bytes.is_some_and(|it| it < MOST_FOLDED_BYTES);
        let call = Call { name: name.to_owned(), arguments, body, size, is_volatile };
        let mut value = Value::Null;
        match folds.then(|| call.write(&[], &mut value)) {
            Some(Ok(())) if value.memory() < MOST_FOLDED_BYTES => Self::literal(value, ty),
            _ => Self { ty, kind: Kind::Call(Arc::new(call)) },
        }
    }

    /// Of a row.
    pub fn field(self, index: usize) -> Self {
        let ty = self.ty.parts().get(index).map_or(Type::Null, |it| (*it).clone());
        match self.as_call("ROW").and_then(|fields| fields.get(index)) {
            Some(field) => Self { ty, kind: field.kind.clone() },
            None => Self { ty, kind: Kind::Field(Arc::new(self), index) },
        }
    }

    /// It is true of none.
    pub fn all(mut conditions: Vec<Self>) -> Self {
        match conditions.len() {
            1 => conditions.remove(0),
            _ => Self::call("AND", conditions, Type::Boolean, Body::And),
        }
    }

    /// What must all be true for it to be.
    pub fn conjuncts(&self) -> Vec<Self> {
        match self.as_call("AND") {
            Some(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            None if self.constant().is_some_and(Value::is_true) => Vec::new(),
            None => vec![self.clone()],
        }
    }

    pub fn constant(&self) -> Option<&Value> {
        if let Kind::Literal(value) = &self.kind { Some(value) } else { None }
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        if let Kind::Column(id) = self.kind { Some(id) } else { None }
    }

    /// The arguments, if it is a call of this function.
    pub fn as_call(&self, name: &str) -> Option<&[Self]> {
        if let Kind::Call(call) = &self.kind { (call.name == name).then_some(&call.arguments) } else { None }
    }

    pub fn size(&self) -> usize {
        match &self.kind {
            Kind::Call(call) => call.size,
            Kind::Field(row, _) => row.size().saturating_add(1),
            _ => 1,
        }
    }

    pub fn is_volatile(&self) -> bool {
        match &self.kind {
            Kind::Call(call) => call.is_volatile,
            Kind::Field(row, _) => row.is_volatile(),
            _ => false,
        }
    }

    pub fn children(&self) -> &[Self] {
        match &self.kind {
            Kind::Call(call) => &call.arguments,
            Kind::Field(row, _) => std::slice::from_ref(row),
            _ => &[],
        }
    }

    pub fn columns(&self) -> Vec<ColumnId> {
        self.as_column().into_iter().chain(self.children().iter().flat_map(Self::columns)).collect()
    }

    /// With each outermost part for which `replace` has another.
    pub fn replaced(&self, replace: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        if let Some(other) = replace(self) {
            return other;
        }
        let kind = match &self.kind {
            Kind::Field(row, index) => Kind::Field(Arc::new(row.replaced(replace)), *index),
            Kind::Call(call) => {
                let arguments: Vec<_> = call.arguments.iter().map(|it| it.replaced(replace)).collect();
                return Self::call(&call.name, arguments, self.ty.clone(), call.body.clone());
            }
            other => other.clone(),
        };
        Self { ty: self.ty.clone(), kind }
    }

    /// With each column at the position that `position` gives.
    pub fn placed(&self, position: &mut impl FnMut(ColumnId) -> ColumnId) -> Self {
        self.replaced(&mut |it| Some(Self::column(position(it.as_column()?), it.ty.clone())))
    }

    /// As SQL, more or less. Stored state is matched by it, so it must not change between releases.
    pub fn describe(&self, column: &impl Fn(ColumnId) -> String) -> String {
        let arguments: Vec<_> = self.children().iter().map(|it| it.describe(column)).collect();
        match &self.kind {
            Kind::Column(id) => column(*id),
            Kind::Literal(value) => {
                let mut text = String::new();
                write_cast(value, &self.ty, &Zone::UTC, &mut text);
                if self.ty.is_text() || self.ty.is_temporal() { format!("'{text}'") } else { text }
            }
            Kind::Field(row, index) => {
                let name = if let Type::Row(fields) = &row.ty { fields[*index].0.as_str() } else { "" };
                format!("{}.{name}", arguments[0])
            }
            Kind::Call(call) if call.name.ends_with("CAST") => {
                format!("{}({} AS {})", call.name, arguments[0], self.ty)
            }
            Kind::Call(call) if arguments.len() > 1 && (call.name.len() <= 2 || call.name == "AND") => {
                format!("({})", arguments.join(&format!(" {} ", call.name)))
            }
            Kind::Call(call) => format!("{}({})", call.name, arguments.join(", ")),
        }
    }
}
