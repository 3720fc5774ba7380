//! An expression's value on a row. What is in the row is borrowed, and what is computed is written where it is wanted.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use riffle::Result;

use super::{Body, Call, Expr, Kind};
use crate::value::{NULL, Value};

/// It takes its arguments, and the place of its result.
pub(crate) type Function = dyn Fn(&[&Value], &mut Value) -> Result<()> + Send + Sync;

pub(crate) fn function(body: impl Fn(&[&Value]) -> Result<Value> + Send + Sync + 'static) -> Arc<Function> {
    Arc::new(move |arguments, place| body(arguments).map(|value| place.set(value)))
}

/// Room for a value that is only looked at. Dropping it takes no call unless the value owns memory.
#[derive(Default)]
pub(crate) struct Scratch(ManuallyDrop<Value>);

impl Drop for Scratch {
    #[inline(always)]
    fn drop(&mut self) {
        if !matches!(*self.0, Value::Null | Value::Boolean(_) | Value::Int(_) | Value::Timestamp(_)) {
            self.0.set(Value::Null);
        }
    }
}

impl Expr {
    #[inline(always)]
    pub fn evaluate<'a>(&'a self, row: &'a [Value], scratch: &'a mut Scratch) -> Result<&'a Value> {
        match &self.kind {
            Kind::Column(position) => Ok(row.get(*position).unwrap_or(&NULL)),
            Kind::Literal(value) => Ok(value),
            Kind::Field(of, index) => {
                let of = match of.kind {
                    Kind::Column(position) => row.get(position).unwrap_or(&NULL),
                    _ => of.evaluate_apart(row, scratch)?,
                };
                Ok(of.list().get(*index).unwrap_or(&NULL))
            }
            Kind::Call(call) => call.write(row, &mut scratch.0).map(|()| &*scratch.0),
        }
    }

    #[inline(never)]
    fn evaluate_apart<'a>(&'a self, row: &'a [Value], scratch: &'a mut Scratch) -> Result<&'a Value> {
        self.evaluate(row, scratch)
    }

    #[inline]
    pub fn write(&self, row: &[Value], place: &mut Value) -> Result<()> {
        match &self.kind {
            Kind::Call(call) => call.write(row, place),
            _ => self.evaluate(row, &mut Scratch::default()).map(|value| place.set_to(value)),
        }
    }

    /// Appends its value to the row.
    #[inline]
    pub fn append_to(&self, row: &mut Vec<Value>) -> Result<()> {
        row.push(Value::Null);
        row.split_last_mut().map_or(Ok(()), |(place, row)| self.write(row, place))
    }

    pub fn value_on(&self, row: &[Value]) -> Result<Value> {
        let mut value = Value::Null;
        self.write(row, &mut value).map(|()| value)
    }

    #[inline]
    pub fn is_true_of(&self, row: &[Value]) -> Result<bool> {
        self.evaluate(row, &mut Scratch::default()).map(Value::is_true)
    }
}

impl Call {
    pub(super) fn write(&self, row: &[Value], place: &mut Value) -> Result<()> {
        let (function, is_strict) = match &self.body {
            Body::Strict(function) => (function, true),
            Body::Lenient(function) | Body::Unfolded(function) | Body::Volatile(function) => {
                (function, false)
            }
            Body::And => return self.first_that_is(false, row, place),
            Body::Or => return self.first_that_is(true, row, place),
            Body::Case => return self.first_branch(row, place),
            Body::Coalesce => return self.first_value(row, place),
        };
        let mut apply = |values: &[&Value]| {
            if is_strict && values.iter().any(|it| it.is_null()) {
                place.set(Value::Null);
                return Ok(());
            }
            function(values, place)
        };
        let scratch = Scratch::default;
        match &self.arguments[..] {
            [a] => apply(&[a.evaluate(row, &mut scratch())?]),
            [a, b] => apply(&[a.evaluate(row, &mut scratch())?, b.evaluate(row, &mut scratch())?]),
            _ => self.with_arguments(row, &mut apply),
        }
    }

    #[inline(never)]
    fn with_arguments(&self, row: &[Value], apply: &mut dyn FnMut(&[&Value]) -> Result<()>) -> Result<()> {
        if let [a, b, c] = &self.arguments[..] {
            let [x, y, z] = &mut <[Scratch; 3]>::default();
            return apply(&[a.evaluate(row, x)?, b.evaluate(row, y)?, c.evaluate(row, z)?]);
        }
        let values = self.arguments.iter().map(|it| it.value_on(row)).collect::<Result<Vec<_>>>()?;
        apply(&Vec::from_iter(&values))
    }

    #[inline(never)]
    fn first_that_is(&self, decisive: bool, row: &[Value], place: &mut Value) -> Result<()> {
        let mut is_unknown = false;
        for argument in &self.arguments {
            match argument.evaluate(row, &mut Scratch::default())? {
                Value::Boolean(truth) if *truth == decisive => {
                    place.set(decisive.into());
                    return Ok(());
                }
                Value::Null => is_unknown = true,
                _ => {}
            }
        }
        place.set((!is_unknown).then_some(!decisive).into());
        Ok(())
    }

    #[inline(never)]
    fn first_branch(&self, row: &[Value], place: &mut Value) -> Result<()> {
        for branch in self.arguments.chunks(2) {
            if branch.len() == 1 || branch[0].is_true_of(row)? {
                return branch[branch.len() - 1].write(row, place);
            }
        }
        place.set(Value::Null);
        Ok(())
    }

    #[inline(never)]
    fn first_value(&self, row: &[Value], place: &mut Value) -> Result<()> {
        for argument in &self.arguments {
            argument.write(row, place)?;
            if !place.is_null() {
                break;
            }
        }
        Ok(())
    }
}
