//! One call in a script, while it is turned into an expression.

use riffle::Result;

use crate::expr::{Body, Expr, function};
use crate::types::Type;
use crate::value::Value;
use crate::value::time::Zone;

pub(crate) type Bound = Result<Expr, String>;

/// Its arguments fit the signature of the form that is given it.
pub(crate) struct Site<'a> {
    pub name: &'a str,
    pub arguments: Vec<Expr>,
    pub zone: &'a Zone,
}

impl Site<'_> {
    pub fn ty(&self, index: usize) -> Type {
        self.arguments.get(index).map_or(Type::Null, |it| it.ty.clone())
    }

    pub fn types(&self) -> String {
        Vec::from_iter(self.arguments.iter().map(|it| it.ty.to_string())).join(", ")
    }

    pub fn constant(&self, index: usize) -> Option<&Value> {
        self.arguments.get(index)?.constant()
    }

    /// A constant text, or `default` if there is no such argument.
    pub fn text_or<'a>(&'a self, index: usize, default: &'a str) -> &'a str {
        self.constant(index).map_or(default, Value::text)
    }

    pub fn cast(&mut self, index: usize, to: &Type) -> Result<(), String> {
        self.arguments[index] = self.arguments[index].clone().cast(to, self.zone)?;
        Ok(())
    }

    /// Casts these arguments to the type that they have in common.
    pub fn unify(&mut self, indices: impl Iterator<Item = usize> + Clone) -> Result<Type, String> {
        let common = indices.clone().try_fold(Type::Null, |common, index| {
            let ty = self.ty(index);
            common
                .common(&ty)
                .ok_or_else(|| format!("`{}` cannot mix {common} and {ty}; use `CAST`", self.name))
        })?;
        indices.into_iter().try_for_each(|index| self.cast(index, &common)).map(|()| common)
    }

    pub fn unify_all(&mut self) -> Result<Type, String> {
        self.unify(0..self.arguments.len())
    }

    /// A call of another function.
    pub fn call(&self, name: &str, arguments: impl Into<Vec<Expr>>) -> Bound {
        super::call(name, arguments.into(), self.zone)
    }

    pub fn with(self, ty: Type, body: Body) -> Bound {
        Ok(Expr::call(self.name, self.arguments, ty, body))
    }

    /// The result is NULL if any argument is.
    pub fn strict(self, ty: Type, body: impl Fn(&[&Value]) -> Value + Send + Sync + 'static) -> Bound {
        self.fallible(ty, move |values| Ok(body(values)))
    }

    /// As [`Self::strict`], and an error fails the job.
    pub fn fallible(
        self,
        ty: Type,
        body: impl Fn(&[&Value]) -> Result<Value> + Send + Sync + 'static,
    ) -> Bound {
        self.with(ty, Body::Strict(function(body)))
    }

    /// It is given NULL too.
    pub fn lenient(self, ty: Type, body: impl Fn(&[&Value]) -> Value + Send + Sync + 'static) -> Bound {
        self.with(ty, Body::Lenient(function(move |values| Ok(body(values)))))
    }

    pub fn volatile(self, ty: Type, body: impl Fn(&[&Value]) -> Value + Send + Sync + 'static) -> Bound {
        self.with(ty, Body::Volatile(function(move |values| Ok(body(values)))))
    }
}
