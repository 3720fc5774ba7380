//! The values in rows. A value does not know its type: the plan does.

#[cfg(any(feature = "avro", feature = "postgres"))]
pub(crate) mod datum;
mod decimal;
pub(crate) mod json;
pub(crate) mod packed;
pub(crate) mod sort_key;
pub(crate) mod text;
pub(crate) mod time;
pub(crate) mod trace;

use std::any::Any;
use std::cmp::Ordering;
use std::fmt::Debug;
use std::sync::Arc;

use ecow::{EcoBytes, EcoString, EcoVec};

pub(crate) use self::decimal::{Decimal, Rounding};
pub(crate) use self::packed::Packed;
pub(crate) use self::time::Moment;

pub(crate) static NULL: Value = Value::Null;

#[derive(Debug, Default)]
pub(crate) enum Value {
    #[default]
    Null,
    Boolean(bool),
    /// Also a date's days, a time's milliseconds, and an interval's months or milliseconds.
    Int(i64),
    /// Also a `FLOAT`.
    Double(f64),
    Decimal(Decimal),
    Text(EcoString),
    Bytes(EcoBytes),
    Timestamp(Moment),
    /// An array's items, or a row's fields.
    List(EcoVec<Value>),
    /// Each key is there once.
    Map(EcoVec<(Value, Value)>),
    /// Only in an accumulator. It is stored as bytes, and comes back as those.
    Custom(Arc<dyn CustomValue>),
}

/// What a user's aggregate function keeps.
pub(crate) trait CustomValue: Any + Debug + Send + Sync {
    fn to_bytes(&self) -> Result<Vec<u8>, String>;
}

// The accessors give a default for a value of another type, which the planner rules out.
impl Value {
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// An assignment that lets the compiler build the value in its place, if that is NULL. Copying a value that has just been
    /// written in parts stalls the processor.
    #[inline(always)]
    pub fn set(&mut self, value: Self) {
        if !self.is_null() {
            self.clear();
        }
        std::mem::forget(std::mem::replace(self, value));
    }

    #[inline(never)]
    fn clear(&mut self) {
        *self = Self::Null;
    }

    /// As `set` with a clone.
    #[inline(always)]
    pub fn set_to(&mut self, other: &Self) {
        match other {
            Self::Int(number) => self.set(Self::Int(*number)),
            Self::Text(text) => self.set(Self::Text(text.clone())),
            Self::Timestamp(moment) => self.set(Self::Timestamp(*moment)),
            _ => self.set(other.clone()),
        }
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Boolean(true))
    }

    #[inline]
    pub fn int(&self) -> i64 {
        if let Self::Int(number) = self { *number } else { 0 }
    }

    /// Of any number.
    #[inline]
    pub fn double(&self) -> f64 {
        match self {
            Self::Double(number) => *number,
            Self::Decimal(number) => number.to_f64(),
            other => other.int() as f64,
        }
    }

    /// Of a decimal or an integer.
    #[inline]
    pub fn decimal(&self) -> Decimal {
        if let Self::Decimal(number) = self { *number } else { Decimal::new(self.int().into(), 0) }
    }

    #[inline]
    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    /// Of bytes or text.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { self.text().as_bytes() }
    }

    #[inline]
    pub fn moment(&self) -> Moment {
        if let Self::Timestamp(moment) = self { *moment } else { Moment::from_millis(0) }
    }

    #[inline]
    pub fn list(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn timestamp(millis: i64) -> Self {
        Self::Timestamp(Moment::from_millis(millis))
    }

    pub fn list_of(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(items.into_iter().collect())
    }

    /// Of two entries with one key, the first gives the place and the last the value.
    pub fn map_of(entries: impl IntoIterator<Item = (Self, Self)>) -> Self {
        let mut all: Vec<_> = entries.into_iter().enumerate().collect();
        all.sort_by(|(_, a), (_, b)| a.0.order(&b.0));
        all.dedup_by(|(_, later), (_, first)| {
            let is_same = later.0 == first.0;
            if is_same {
                std::mem::swap(&mut later.1, &mut first.1);
            }
            is_same
        });
        all.sort_by_key(|(place, _)| *place);
        Self::Map(all.into_iter().map(|(_, entry)| entry).collect())
    }

    /// A total order of the values of one type, with NULL first.
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            _ => self.order_of_others(other),
        }
    }

    fn order_of_others(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => other.is_null().cmp(&self.is_null()),
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Double(a), Self::Double(b)) => {
                a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
            }
            (Self::Decimal(_), _) | (_, Self::Decimal(_)) => self.decimal().order(other.decimal()),
            (Self::List(a), Self::List(b)) => {
                let first = a.iter().zip(b).map(|(a, b)| a.order(b)).find(|it| it.is_ne());
                first.unwrap_or(a.len().cmp(&b.len()))
            }
            (Self::Map(_), Self::Map(_)) => self.sorted_entries().order(&other.sorted_entries()),
            _ => self.bytes().cmp(other.bytes()),
        }
    }

    fn sorted_entries(&self) -> Self {
        let mut entries = self.entries().to_vec();
        entries.sort_by(|a, b| a.0.order(&b.0));
        Self::list_of(entries.into_iter().flat_map(|(key, value)| [key, value]))
    }

    /// About the bytes that it takes, with all that it points to.
    pub fn memory(&self) -> usize {
        const ALLOCATION: usize = 24;
        size_of::<Self>()
            + match self {
                Self::Text(_) | Self::Bytes(_) if self.bytes().len() > EcoBytes::INLINE_LIMIT => {
                    ALLOCATION + self.bytes().len()
                }
                Self::List(items) => ALLOCATION + items.iter().map(Self::memory).sum::<usize>(),
                Self::Map(entries) => {
                    ALLOCATION + entries.iter().map(|it| it.0.memory() + it.1.memory()).sum::<usize>()
                }
                Self::Custom(custom) => 2 * (ALLOCATION + custom.to_bytes().map_or(0, |bytes| bytes.len())),
                _ => 0,
            }
    }
}

impl Clone for Value {
    /// The derived one is too long to be inlined.
    #[inline(always)]
    fn clone(&self) -> Self {
        #[inline(never)]
        fn clone_any(value: &Value) -> Value {
            match value {
                Value::Null => Value::Null,
                Value::Boolean(truth) => Value::Boolean(*truth),
                Value::Int(number) => Value::Int(*number),
                Value::Double(number) => Value::Double(*number),
                Value::Decimal(number) => Value::Decimal(*number),
                Value::Text(text) => Value::Text(text.clone()),
                Value::Bytes(bytes) => Value::Bytes(bytes.clone()),
                Value::Timestamp(moment) => Value::Timestamp(*moment),
                Value::List(items) => Value::List(items.clone()),
                Value::Map(entries) => Value::Map(entries.clone()),
                Value::Custom(custom) => Value::Custom(custom.clone()),
            }
        }
        match self {
            Self::Null => Self::Null,
            Self::Int(number) => Self::Int(*number),
            other => clone_any(other),
        }
    }
}

/// NULL equals NULL here.
impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.order(other).is_eq()
    }
}

/// The library's `From` copies a byte at a time.
#[inline]
fn copy_bytes(bytes: &[u8]) -> EcoBytes {
    let mut copy = EcoBytes::with_capacity(bytes.len());
    copy.extend_from_slice(bytes);
    copy
}

#[inline]
fn copy_text(text: &str) -> EcoString {
    let mut copy = EcoString::with_capacity(text.len());
    copy.push_str(text);
    copy
}

macro_rules! from {
    ($($type:ty: |$it:ident| $value:expr;)*) => {$(
        impl From<$type> for Value {
            #[inline]
            fn from($it: $type) -> Self {
                $value
            }
        }
    )*};
}

from! {
    bool: |it| Self::Boolean(it);
    i64: |it| Self::Int(it);
    usize: |it| Self::Int(it as i64);
    f64: |it| Self::Double(it);
    Decimal: |it| Self::Decimal(it);
    Moment: |it| Self::Timestamp(it);
    &str: |it| Self::Text(copy_text(it));
    String: |it| Self::Text(copy_text(&it));
    &[u8]: |it| Self::Bytes(copy_bytes(it));
    Vec<u8>: |it| Self::Bytes(copy_bytes(&it));
    &Value: |it| it.clone();
}

impl<T: Into<Self>> From<Option<T>> for Value {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// As Java keeps the low bits of a result that its type cannot hold.
#[inline]
pub(crate) fn wrap(number: i64, bits: u32) -> i64 {
    number << (64 - bits) >> (64 - bits)
}
