//! The described encoding: a series of [`Token`]s, each in postcard.
//!
//! It carries what postcard and MessagePack cannot. It has field names, it tells `Some(None)` from `None`, and it is
//! "human-readable" to serde, which reads the insides of `tag`, `untagged` and `flatten` that way in any format.

mod read;
mod write;

use serde::{Deserialize, Serialize};

use super::Append;
pub(super) use read::{ReadError, read, read_seed};
pub(super) use write::{Style, write};

/// Snapshots hold these, so new ones go at the end.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Token<'a> {
    /// `None`, `()` or a unit struct.
    Nil,
    /// Stands before a value that begins with `Nil` or `Some`. Any other `Some(x)` is written as `x`.
    Some,
    /// Closes any of the next five.
    End,
    Seq,
    Tuple,
    /// Keys and values, in turn.
    Map,
    /// Field names and values, in turn.
    Struct,
    /// The variant's name and its content. A unit variant is only a `Str`.
    Variant,
    Str(&'a str),
    Bytes(#[serde(serialize_with = "all_at_once")] &'a [u8]),
    Bool(bool),
    U8(u8),
    U16(u16),
    U32(u32),
    U64(u64),
    U128(u128),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    I128(i128),
    F32(f32),
    F64(f64),
    /// Only for comparing: the name of the next value's type.
    Name(&'a str),
    /// Only for comparing: a field that `skip_serializing_if` left out.
    Skipped(&'a str),
}

impl<'a> Token<'a> {
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::serialize_with_flavor(&self, Append(out))
    }

    /// Takes a token off the front of `bytes`.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> postcard::Result<Self> {
        let token;
        (token, *bytes) = postcard::take_from_bytes(bytes)?;
        Ok(token)
    }
}

/// Serde would take a slice a byte at a time. In postcard both give the same.
fn all_at_once<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// The tokens that have no content are one byte: their index.
const NIL: u8 = 0;
const SOME: u8 = 1;
const END: u8 = 2;

/// Makes `Some` of the value that begins at `start`.
pub(super) fn mark_some(start: usize, style: Style, out: &mut Vec<u8>) {
    let is_marked = match style {
        Style::Exact => matches!(out.get(start), Some(&(NIL | SOME))),
        Style::Unmarked => false,
        Style::Comparable => true,
    };
    if is_marked {
        out.insert(start, SOME);
    }
}
