//! The record that every SQL operator takes and emits.

use riffle::Result;
use riffle::engine::serialize_packed;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::value::packed::{self, Reader};
use crate::value::{Packed, Value};

/// Their numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum RowKind {
    #[default]
    Insert = 0,
    UpdateBefore = 1,
    UpdateAfter = 2,
    Delete = 3,
}

/// A hash of what a row's values mean. A row that a checkpoint held in flight may be of an earlier query.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Shape(pub u32);

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    pub kind: RowKind,
    pub shape: Shape,
    /// Empty unless it goes to a keyed operator.
    pub key: Packed,
    pub values: Vec<Value>,
}

impl RowKind {
    pub const ALL: [Self; 4] = [Self::Insert, Self::UpdateBefore, Self::UpdateAfter, Self::Delete];

    #[inline]
    pub fn adds(self) -> bool {
        matches!(self, Self::Insert | Self::UpdateAfter)
    }

    pub fn symbol(self) -> &'static str {
        ["+I", "-U", "+U", "-D"][self as usize]
    }
}

impl Shape {
    #[inline]
    pub fn row(self, kind: RowKind, values: Vec<Value>) -> Row {
        Row { kind, shape: self, key: Packed::EMPTY, values }
    }

    #[inline]
    pub fn check(self, row: &Row) -> Result<()> {
        if row.shape == self { Ok(()) } else { Err(misfit()) }
    }
}

#[cold]
fn misfit() -> riffle::Error {
    riffle::Error::msg(
        "the state holds rows that were on their way here when the query had other columns. Run the earlier query until it \
         has worked them off, and then upgrade",
    )
    .fatal()
}

impl Serialize for Row {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let memory =
            || size_of::<Self>() + self.key.len() + self.values.iter().map(Value::memory).sum::<usize>();
        serialize_packed(serializer, memory, |out| {
            out.push(self.kind as u8);
            out.extend(self.shape.0.to_le_bytes());
            packed::write_bytes(&self.key, out);
            self.values.iter().for_each(|value| packed::write(value, out));
            Ok(())
        })
    }
}

impl<'de> Deserialize<'de> for Row {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        packed::deserialize_with(deserializer, |bytes| {
            // The runtime learns a type's schema from a sample that it makes up.
            let Some((&[kind, shape @ ..], rest)) = bytes.split_first_chunk::<5>() else {
                return Ok(Self::default());
            };
            let (mut reader, mut values) = (Reader(rest), Vec::with_capacity(8));
            let key = reader.bytes()?.into();
            reader.read_all(&mut values)?;
            Ok(Self {
                kind: RowKind::ALL[usize::from(kind % 4)],
                shape: Shape(u32::from_le_bytes(shape)),
                key,
                values,
            })
        })
    }
}
