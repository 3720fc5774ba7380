//! Values as bytes, in keys, in state and between processes. `docs/formats.md` specifies them, so they never change.

use std::cell::RefCell;
use std::fmt;
use std::ops::Deref;

use ecow::{EcoBytes, EcoVec};
use riffle::Result;
use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use super::{Decimal, Moment, Value};

/// The tags up to this one are integers of that many bytes.
const WIDEST_INT: u8 = 8;
const NULL: u8 = 9;
const FALSE: u8 = 10;
const TRUE: u8 = 11;
const DOUBLE: u8 = 12;
const DECIMAL: u8 = 13;
const TEXT: u8 = 14;
const BYTES: u8 = 15;
const MILLIS: u8 = 16;
const NANOS: u8 = 17;
const LIST: u8 = 18;
const MAP: u8 = 19;

const DAMAGED: &str = "a stored row is damaged";

/// Bytes that are cheap to clone, and need no allocation if they are few.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Packed(EcoBytes);

impl Packed {
    pub const EMPTY: Self = Self(EcoBytes::new());

    /// What `write` appends.
    #[inline]
    pub fn build(write: impl FnOnce(&mut Vec<u8>)) -> Self {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        SCRATCH.with_borrow_mut(|bytes| {
            bytes.clear();
            write(bytes);
            Self::from(&bytes[..])
        })
    }

    #[inline]
    pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        Self::build(|bytes| values.into_iter().for_each(|value| write(value, bytes)))
    }
}

impl From<&[u8]> for Packed {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(super::copy_bytes(bytes))
    }
}

impl Deref for Packed {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Packed {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Packed {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_with(deserializer, |bytes| Ok(bytes.into()))
    }
}

/// For a type that is serialized as bytes.
#[inline]
pub(crate) fn deserialize_with<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    unpack: impl FnOnce(&[u8]) -> Result<T>,
) -> Result<T, D::Error> {
    struct Unpack<F>(F);

    impl<T, F: FnOnce(&[u8]) -> Result<T>> Visitor<'_> for Unpack<F> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("packed values")
        }

        #[inline]
        fn visit_bytes<E: serde::de::Error>(self, bytes: &[u8]) -> Result<T, E> {
            self.0(bytes).map_err(E::custom)
        }
    }

    deserializer.deserialize_bytes(Unpack(unpack))
}

#[inline]
pub(crate) fn write_int(number: i64, out: &mut Vec<u8>) {
    let zigzag = ((number << 1) ^ (number >> 63)) as u64;
    let length = (71 - zigzag.leading_zeros() as usize) / 8;
    let mut bytes = [length as u8; 9];
    bytes[1..].copy_from_slice(&zigzag.to_le_bytes());
    // A copy of a fixed length is faster than one of the right length.
    out.extend_from_slice(&bytes);
    out.truncate(out.len() - 8 + length);
}

#[inline]
pub(crate) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_int(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

#[inline]
pub(crate) fn write(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Int(number) => write_int(*number, out),
        Value::Text(text) => {
            out.push(TEXT);
            write_bytes(text.as_bytes(), out);
        }
        Value::Timestamp(Moment { millis, nanos }) => {
            out.push(if *nanos == 0 { MILLIS } else { NANOS });
            write_int(*millis, out);
            if *nanos != 0 {
                write_int((*nanos).into(), out);
            }
        }
        other => write_other(other, out),
    }
}

fn write_other(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Boolean(truth) => out.push(if *truth { TRUE } else { FALSE }),
        Value::Double(number) => {
            out.push(DOUBLE);
            out.extend(if number.is_nan() { f64::NAN } else { *number }.to_le_bytes());
        }
        Value::Decimal(number) => {
            let low = number.unscaled() as i64;
            out.extend([DECIMAL, number.scale]);
            write_int(low, out);
            write_int((number.unscaled().wrapping_sub(low.into()) >> 64) as i64, out);
        }
        Value::Bytes(bytes) => {
            out.push(BYTES);
            write_bytes(bytes, out);
        }
        Value::List(items) => {
            out.push(LIST);
            write_int(items.len() as i64, out);
            items.iter().for_each(|item| write(item, out));
        }
        Value::Map(entries) => {
            out.push(MAP);
            write_int(entries.len() as i64, out);
            entries.iter().flat_map(|(key, value)| [key, value]).for_each(|it| write(it, out));
        }
        // An accumulator makes bytes of a custom value before it comes here.
        _ => out.push(NULL),
    }
}

/// Reads values off the front of bytes.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        Ok(self.0.split_off(..count).ok_or(DAMAGED)?)
    }

    #[inline]
    fn byte(&mut self) -> Result<u8> {
        Ok(*self.0.split_off_first().ok_or(DAMAGED)?)
    }

    #[inline]
    pub fn int(&mut self) -> Result<i64> {
        let length = self.byte()?;
        self.int_of(length.min(WIDEST_INT))
    }

    #[inline]
    fn int_of(&mut self, length: u8) -> Result<i64> {
        let ahead = self.0.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        let bytes = self.take(length.into())?;
        let zigzag = match ahead {
            Some(ahead) => ahead & u64::MAX.unbounded_shr(64 - 8 * u32::from(length)),
            None => bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)),
        };
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.int()?;
        self.take(length as usize)
    }

    pub fn value(&mut self) -> Result<Value> {
        let mut value = Value::Null;
        self.read_to(&mut value).map(|()| value)
    }

    #[inline(always)]
    pub fn read_to(&mut self, place: &mut Value) -> Result<()> {
        match self.byte()? {
            length @ ..=WIDEST_INT => place.set(Value::Int(self.int_of(length)?)),
            TEXT => place.set(simdutf8::basic::from_utf8(self.bytes()?).map_err(|_| DAMAGED)?.into()),
            MILLIS => place.set(Value::timestamp(self.int()?)),
            tag => place.set(self.other(tag)?),
        }
        Ok(())
    }

    fn other(&mut self, tag: u8) -> Result<Value> {
        Ok(match tag {
            NULL => Value::Null,
            FALSE | TRUE => Value::Boolean(tag == TRUE),
            DOUBLE => Value::Double(f64::from_le_bytes(self.take(8)?.try_into()?)),
            DECIMAL => {
                let (scale, low, high) = (self.byte()?, self.int()?, self.int()?);
                Decimal::new((i128::from(high) << 64).wrapping_add(low.into()), scale).into()
            }
            BYTES => self.bytes()?.into(),
            NANOS => Moment { millis: self.int()?, nanos: self.int()? as u32 }.into(),
            LIST => Value::List(self.many(Self::value)?),
            MAP => Value::Map(self.many(|it| Ok((it.value()?, it.value()?)))?),
            _ => return Err(DAMAGED.into()),
        })
    }

    fn many<T: Clone>(&mut self, one: impl Fn(&mut Self) -> Result<T>) -> Result<EcoVec<T>> {
        let count = self.int()? as usize;
        let mut items = EcoVec::with_capacity(count.min(self.0.len()));
        for _ in 0..count {
            items.push(one(self)?);
        }
        Ok(items)
    }

    /// Appends all that is left.
    #[inline]
    pub fn read_all(mut self, out: &mut Vec<Value>) -> Result<()> {
        while !self.0.is_empty() {
            self.read_to(out.push_mut(Value::Null))?;
        }
        Ok(())
    }
}
