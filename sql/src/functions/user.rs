//! A user's own functions.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use riffle::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::sealed::{Convert, Positional, Slot, SlotType};
use super::{Bound, Site, aggregates};
use crate::types::{STRING, Type};
use crate::value::{CustomValue, Moment, Value};

/// A Rust type that a function can take or give.
///
/// | Rust | SQL |
/// |---|---|
/// | `bool`, `i8`, `i16`, `i32`, `i64`, `f32`, `f64` | `BOOLEAN`, `TINYINT`, `SMALLINT`, `INT`, `BIGINT`, `FLOAT`, `DOUBLE` |
/// | `String` | `STRING` |
/// | `SystemTime` | `TIMESTAMP_LTZ(9)` |
/// | `Vec<T>` | `ARRAY<T>` |
/// | `Option<T>` | `T` or NULL |
///
/// An argument of another SQL type is cast where an `INSERT` would cast it, as `DECIMAL` is to `DOUBLE`.
///
/// ```
/// fn is_sql<T: riffle_sql::SqlValue>() {}
/// is_sql::<Vec<Option<String>>>();
/// ```
pub trait SqlValue: Convert {}

impl<T: Convert> SqlValue for T {}

/// The arguments of a function: a tuple of one to six [`SqlValue`]s. A function is not called for a row with NULL in an
/// argument that is no `Option`. A scalar function's result is NULL then.
///
/// ```
/// fn are_arguments<T: riffle_sql::Arguments>() {}
/// are_arguments::<(String, Option<i64>)>();
/// ```
pub trait Arguments: Positional {}

impl<T: Positional> Arguments for T {}

/// The accumulator of an aggregate function. It is stored as keyed state is, so it may gain fields that have defaults.
///
/// ```
/// #[derive(Default, serde::Serialize, serde::Deserialize)]
/// struct WeightedAverage {
///     sum: f64,
///     weight: f64,
/// }
///
/// impl riffle_sql::Accumulator for WeightedAverage {
///     type Arguments = (f64, f64);
///     type Output = Option<f64>;
///
///     fn accumulate(&mut self, (value, weight): (f64, f64)) {
///         (self.sum, self.weight) = (self.sum + value * weight, self.weight + weight);
///     }
///
///     fn merge(&mut self, other: &Self) {
///         (self.sum, self.weight) = (self.sum + other.sum, self.weight + other.weight);
///     }
///
///     fn value(&self) -> Option<f64> {
///         (self.weight != 0.0).then(|| self.sum / self.weight)
///     }
/// }
///
/// riffle_sql::Functions::new().aggregate::<WeightedAverage>("weighted_average");
/// ```
pub trait Accumulator: Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// What it takes of each row.
    type Arguments: Arguments;
    /// Its result.
    type Output: SqlValue;
    /// Undoes [`accumulate`](Self::accumulate). Without it the function is refused on updating input, and in an `OVER`
    /// with a bound.
    const RETRACT: Option<fn(&mut Self, Self::Arguments)> = None;

    /// Adds a row.
    fn accumulate(&mut self, arguments: Self::Arguments);
    /// Adds all that another holds, as windows that overlap need.
    fn merge(&mut self, other: &Self);
    /// The result so far.
    fn value(&self) -> Self::Output;
}

type BindScalar = dyn Fn(Site<'_>) -> Bound + Send + Sync;

/// The functions that a script can call beside the built-in ones. Names are not case-sensitive, and hide built-in ones.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     let count_char = |(text, wanted): (String, String)| Ok(text.matches(&wanted).count() as i64);
///     riffle_sql::run(riffle_sql::Functions::new().scalar("count_char", count_char))
/// }
/// ```
#[derive(Clone, Default)]
pub struct Functions {
    scalars: BTreeMap<String, Arc<BindScalar>>,
    aggregates: BTreeMap<String, Arc<dyn UserAggregate>>,
}

impl Functions {
    /// None.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a scalar function. Equal arguments must give equal results. An error fails the task.
    #[must_use]
    pub fn scalar<A: Arguments, R: SqlValue>(
        mut self,
        name: &str,
        function: impl Fn(A) -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        let (function, shown) = (Arc::new(function), format!("the function `{name}` failed"));
        let bind = move |mut site: Site<'_>| {
            let (function, shown) = (function.clone(), shown.clone());
            fit(&mut site, &A::types())?;
            let body = move |values: &[&Value]| {
                let result = A::from_slots(&mut values.iter().map(|it| Slot((*it).clone())))
                    .map(&*function)
                    .transpose();
                Ok(result.map_err(|error| error.context(&shown))?.into_slot().0)
            };
            site.with(R::ty().0, crate::expr::Body::Unfolded(crate::expr::function(body)))
        };
        self.scalars.insert(name.to_uppercase(), Arc::new(bind));
        self
    }

    /// Adds an aggregate function.
    #[must_use]
    pub fn aggregate<A: Accumulator>(mut self, name: &str) -> Self {
        self.aggregates.insert(name.to_uppercase(), Arc::new(Kept(A::default())));
        self
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.scalars.contains_key(name) || self.aggregates.contains_key(name)
    }

    pub(crate) fn is_aggregate(&self, name: &str) -> bool {
        self.aggregates.contains_key(name) || (!self.has(name) && aggregates::is_known(name))
    }

    pub(crate) fn bind_scalar(&self, site: Site<'_>) -> Bound {
        match self.scalars.get(site.name) {
            Some(bind) => bind(site),
            None => super::call(site.name, site.arguments, site.zone),
        }
    }

    pub(crate) fn bind_aggregate(&self, mut site: Site<'_>) -> Result<aggregates::Bound, String> {
        let Some(function) = self.aggregates.get(site.name) else { return aggregates::bind(site) };
        let (arguments, result) = function.types();
        fit(&mut site, &arguments)?;
        Ok((aggregates::Function::User(function.clone()), site.call("ROW", site.arguments.clone())?, result))
    }
}

impl fmt::Debug for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.scalars.keys().chain(self.aggregates.keys())).finish()
    }
}

fn fit(site: &mut Site<'_>, wanted: &[SlotType]) -> Result<(), String> {
    if wanted.len() != site.arguments.len()
        || wanted.iter().zip(&site.arguments).any(|(ty, it)| !ty.0.accepts(&it.ty))
    {
        let wanted = Vec::from_iter(wanted.iter().map(|it| it.0.to_string())).join(", ");
        return Err(format!("`{}` takes ({wanted}), but is given ({}); use `CAST`", site.name, site.types()));
    }
    wanted.iter().enumerate().try_for_each(|(index, ty)| site.cast(index, &ty.0))
}

/// An [`Accumulator`] of any type. It works on the value in which one is kept, and takes its arguments as a row.
pub(crate) trait UserAggregate: Send + Sync {
    fn types(&self) -> (Vec<SlotType>, Type);
    fn can_retract(&self) -> bool;
    fn add(&self, kept: &mut Value, arguments: &Value) -> Result<()>;
    fn retract(&self, kept: &mut Value, arguments: &Value) -> Result<()>;
    fn merge(&self, kept: &mut Value, other: &Value) -> Result<()>;
    fn result(&self, kept: &Value) -> Result<Value>;
}

struct Kept<A>(A);

impl<A> fmt::Debug for Kept<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(std::any::type_name::<A>())
    }
}

impl<A: Accumulator> CustomValue for Kept<A> {
    fn to_bytes(&self) -> Result<Vec<u8>, String> {
        rmp_serde::to_vec_named(&self.0).map_err(|cause| format!("cannot store a `{self:?}`: {cause}"))
    }
}

impl<A: Accumulator> Kept<A> {
    fn copy_of(kept: &Value) -> Result<A> {
        let read = |bytes: &[u8]| {
            rmp_serde::from_slice(bytes)
                .map_err(|cause| format!("cannot read a `{}`: {cause}", std::any::type_name::<A>()))
        };
        Ok(match kept {
            Value::Null => A::default(),
            Value::Custom(custom) => read(&custom.to_bytes()?)?,
            stored => read(stored.bytes())?,
        })
    }

    fn read<R>(kept: &Value, read: impl FnOnce(&A) -> R) -> Result<R> {
        let present = if let Value::Custom(custom) = kept {
            (&**custom as &dyn Any).downcast_ref::<Self>()
        } else {
            None
        };
        Ok(if let Some(Self(accumulator)) = present {
            read(accumulator)
        } else {
            read(&Self::copy_of(kept)?)
        })
    }

    fn change(kept: &mut Value, change: impl FnOnce(&mut A)) -> Result<()> {
        if let Value::Custom(custom) = kept
            && let Some(Self(accumulator)) =
                Arc::get_mut(custom).and_then(|it| (it as &mut dyn Any).downcast_mut())
        {
            change(accumulator);
            return Ok(());
        }
        let mut accumulator = Self::copy_of(kept)?;
        change(&mut accumulator);
        *kept = Value::Custom(Arc::new(Self(accumulator)));
        Ok(())
    }

    fn apply(kept: &mut Value, arguments: &Value, method: Option<fn(&mut A, A::Arguments)>) -> Result<()> {
        let arguments = A::Arguments::from_slots(&mut arguments.list().iter().cloned().map(Slot));
        arguments
            .zip(method)
            .map_or(Ok(()), |(arguments, method)| Self::change(kept, |it| method(it, arguments)))
    }
}

impl<A: Accumulator> UserAggregate for Kept<A> {
    fn types(&self) -> (Vec<SlotType>, Type) {
        (A::Arguments::types(), A::Output::ty().0)
    }

    fn can_retract(&self) -> bool {
        A::RETRACT.is_some()
    }

    fn add(&self, kept: &mut Value, arguments: &Value) -> Result<()> {
        Self::apply(kept, arguments, Some(A::accumulate))
    }

    fn retract(&self, kept: &mut Value, arguments: &Value) -> Result<()> {
        Self::apply(kept, arguments, A::RETRACT)
    }

    fn merge(&self, kept: &mut Value, other: &Value) -> Result<()> {
        Self::read(other, |other| Self::change(kept, |it| it.merge(other)))?
    }

    fn result(&self, kept: &Value) -> Result<Value> {
        Self::read(kept, |it| it.value().into_slot().0)
    }
}

/// Other crates can neither name nor implement these.
mod sealed {
    pub struct Slot(pub(super) super::Value);
    pub struct SlotType(pub(super) super::Type);

    pub trait Convert: Sized + 'static {
        fn ty() -> SlotType;
        /// `None` for a NULL that the type cannot hold.
        fn from_slot(value: Slot) -> Option<Self>;
        fn into_slot(self) -> Slot;
    }

    pub trait Positional: Sized + 'static {
        fn types() -> Vec<SlotType>;
        fn from_slots(values: &mut dyn Iterator<Item = Slot>) -> Option<Self>;
    }
}

macro_rules! convert {
    ($([$($generic:tt)*] $rust:ty = $ty:expr, |$value:ident| $from:expr, |$it:ident| $into:expr;)*) => {$(
        impl<$($generic)*> Convert for $rust {
            fn ty() -> SlotType {
                SlotType($ty)
            }

            fn from_slot(Slot($value): Slot) -> Option<Self> {
                $from
            }

            fn into_slot(self) -> Slot {
                let $it = self;
                Slot($into)
            }
        }
    )*};
}

fn present(value: &Value) -> Option<&Value> {
    Some(value).filter(|it| !it.is_null())
}

fn to_system_time(moment: Moment) -> Option<SystemTime> {
    let distance = Duration::from_nanos_u128(moment.to_nanos().unsigned_abs());
    if moment.millis < 0 {
        SystemTime::UNIX_EPOCH.checked_sub(distance)
    } else {
        SystemTime::UNIX_EPOCH.checked_add(distance)
    }
}

fn from_system_time(time: SystemTime) -> Moment {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    Moment::from_nanos(
        since.map_or_else(|before| -(before.duration().as_nanos() as i128), |it| it.as_nanos() as i128),
    )
}

convert! {
    [] bool = Type::Boolean, |value| present(&value).map(Value::is_true), |it| it.into();
    [] i8 = Type::TinyInt, |value| present(&value).map(|it| it.int() as i8), |it| Value::Int(it.into());
    [] i16 = Type::SmallInt, |value| present(&value).map(|it| it.int() as i16), |it| Value::Int(it.into());
    [] i32 = Type::Int, |value| present(&value).map(|it| it.int() as i32), |it| Value::Int(it.into());
    [] i64 = Type::BigInt, |value| present(&value).map(Value::int), |it| it.into();
    [] f32 = Type::Float, |value| present(&value).map(|it| it.double() as f32), |it| Value::Double(it.into());
    [] f64 = Type::Double, |value| present(&value).map(Value::double), |it| it.into();
    [] String = STRING, |value| present(&value).map(|it| it.text().to_owned()), |it| it.into();
    [] SystemTime = Type::TimestampLtz(9), |value| to_system_time(present(&value)?.moment()), |it| from_system_time(it).into();
    [T: Convert] Option<T> = T::ty().0, |value| Some(T::from_slot(Slot(value))), |it| it.map(|it| it.into_slot().0).into();
    [T: Convert] Vec<T> = Type::array(T::ty().0),
        |value| present(&value)?.list().iter().map(|it| T::from_slot(Slot(it.clone()))).collect(),
        |it| Value::list_of(it.into_iter().map(|it| it.into_slot().0));
}

macro_rules! positional {
    ($(($($item:ident),+))*) => {$(
        impl<$($item: Convert),+> Positional for ($($item,)+) {
            fn types() -> Vec<SlotType> {
                vec![$($item::ty()),+]
            }

            fn from_slots(values: &mut dyn Iterator<Item = Slot>) -> Option<Self> {
                Some(($($item::from_slot(values.next()?)?,)+))
            }
        }
    )*};
}

positional!((A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E)(A, B, C, D, E, F));
