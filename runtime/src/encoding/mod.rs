//! How users' values become bytes.
//!
//! - Between tasks: postcard, which is compact and has no field names.
//! - In snapshots: MessagePack with field names, so that types can grow.
//! - Keys: the xxh3-64 of their postcard encoding.
//!
//! A value that its format cannot carry is [described] instead. One that no format brings back is refused by the
//! [verifier].

mod describe;
mod described;
mod fault;
mod form;
mod json;
mod keys;
mod measure;
mod probe;
mod samples;
pub(crate) mod schema;
mod stored;
#[cfg(test)]
mod tests;
mod tree;
mod unwritten;
mod varint;
mod verifier;
mod wire;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use describe::describe_as;
pub(crate) use describe::{cut, describe};
pub(crate) use json::AsJson;
pub(crate) use keys::{KeyHashes, hash_key};
pub use measure::serialize_packed;
pub(crate) use measure::{has_skipped_field, is_packed, memory_of};
use probe::{Format, Probe, Refusal};
pub(crate) use stored::{StoredEncoder, read_one, read_stored, version_for, write_stored, write_stored_pair};
pub(crate) use wire::{Run, WireEncoder, misread};

/// A type that a stream can carry. Deriving `Clone`, `Serialize` and `Deserialize` is enough.
///
/// It may use serde's `tag`, `untagged`, `flatten` and `skip_serializing_if`, and hold a `serde_json::Value`. But its
/// `Deserialize` must read exactly what its `Serialize` writes. Where a record or a value of state would come back
/// changed, as through a `deserialize_with` that converts units, the job fails and names the field.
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

/// Appends a value in postcard. It refuses one that leaves a field out, or has a part of unknown length.
#[inline]
fn write_compact<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), Refusal> {
    value.serialize(Probe::new(Format::Wire))?;
    write_postcard(value, out).map_err(serde::ser::Error::custom)
}

/// The same without the check, for a type of Riffle's own.
#[inline]
pub(crate) fn write_postcard<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> postcard::Result<()> {
    postcard::serialize_with_flavor(value, Append(out))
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
