//! How users' values become bytes.
//!
//! - Between tasks: postcard, which is compact and has no field names.
//! - In snapshots: MessagePack with field names, so that types can grow.
//! - Keys: the xxh3-64 of their postcard encoding.
//!
//! A value that its format would misread is refused instead.

mod keys;
mod probe;
#[cfg(test)]
mod tests;
mod varint;

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};
pub(crate) use keys::{KeyHashes, hash_key};
use probe::{Format, Probe};

/// A type that a stream can carry. Deriving `Clone`, `Serialize` and `Deserialize` is enough.
///
/// Records travel between tasks without field names. A type that needs them fails the job with its name:
/// one with serde's `flatten`, `untagged`, `tag` or `skip_serializing_if`, or with a `serde_json::Value`.
///
/// ```
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Click {
///     user: String,
///     page: u32,
/// }
/// fn is_record<T: riffle::Record>() {}
/// is_record::<Click>();
/// ```
pub trait Record: Serialize + DeserializeOwned + Clone + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Clone + Send + 'static> Record for T {}

/// Appends a record as it travels between tasks.
#[inline]
pub(crate) fn write_record<T: Serialize + ?Sized>(record: &T, out: &mut Vec<u8>) -> Result<()> {
    record.serialize(Probe::new(Format::Wire)).map_err(cannot_send::<T>)?;
    postcard::serialize_with_flavor(record, Append(out)).map_err(cannot_send::<T>)
}

/// Takes a record off the front of `bytes`.
#[inline]
pub(crate) fn read_record<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((record, rest)) => {
            *bytes = rest;
            Ok(record)
        }
        Err(postcard::Error::WontImplement) => Err(cannot_send::<T>(
            "it needs a self-describing format (serde's `untagged`, `tag` or `flatten`, or a `serde_json::Value`)",
        )),
        Err(cause) => Err(asymmetric::<T>(cause)),
    }
}

/// The error for records that were not read as they were written.
#[cold]
pub(crate) fn asymmetric<T>(cause: impl std::fmt::Display) -> Error {
    cannot_send::<T>(format_args!("its `Deserialize` does not read what its `Serialize` writes ({cause})"))
}

#[cold]
fn cannot_send<T: ?Sized>(reason: impl std::fmt::Display) -> Error {
    Error::msg(format_args!(
        "the type `{}` cannot travel between tasks: {reason}; map it to a plain struct, enum or string first",
        type_name::<T>()
    ))
}

/// Appends a value as it is stored.
pub(crate) fn write_stored<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    value.serialize(Probe::new(Format::Stored))?;
    Ok(rmp_serde::encode::write_named(out, value)?)
}

/// Writes what [`write_stored`] does for a pair, whose second part it has already encoded.
pub(crate) fn write_stored_pair(first: &impl Serialize, second: &[u8], out: &mut Vec<u8>) -> Result<()> {
    const ARRAY_OF_TWO: u8 = 0x92;
    out.push(ARRAY_OF_TWO);
    write_stored(first, out)?;
    out.extend_from_slice(second);
    Ok(())
}

/// The first `count` stored values in `bytes`.
pub(crate) fn read_stored<T: DeserializeOwned>(bytes: &[u8], count: u64) -> impl Iterator<Item = Result<T>> {
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    (0..count).map(move |_| Ok(T::deserialize(&mut reader)?))
}

struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // Most are varints, just written a byte at a time. Reading more at once would stall the CPU.
        match bytes.len() {
            ..=3 => bytes.iter().for_each(|&byte| self.0.push(byte)),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
