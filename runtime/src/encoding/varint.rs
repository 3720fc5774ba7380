//! Tells whether postcard writes a value as one varint, and as which.

use std::fmt::Error;

use serde::ser::{Impossible, Serialize, Serializer};

/// A serializer that gives that number, or else an error.
pub(super) struct Varint;

macro_rules! integers {
    ($($unsigned:ident: $u:ty, $signed:ident: $i:ty;)*) => {$(
        #[inline]
        fn $unsigned(self, number: $u) -> Result<u64, Error> {
            Ok(number.into())
        }

        /// In zigzag order: 0, -1, 1, -2.
        #[inline]
        fn $signed(self, number: $i) -> Result<u64, Error> {
            Ok(((number << 1) ^ (number >> (<$i>::BITS - 1))).cast_unsigned().into())
        }
    )*};
}

macro_rules! others {
    ($($method:ident$(<$generic:ident>)?($($argument:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $argument),*) -> Result<$result, Error> {
            Err(Error)
        }
    )*};
}

type Name = &'static str;
type Never = Impossible<u64, Error>;

impl Serializer for Varint {
    type Ok = u64;
    type Error = Error;
    type SerializeSeq = Never;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeMap = Never;
    type SerializeStruct = Never;
    type SerializeStructVariant = Never;

    integers! {
        serialize_u16: u16, serialize_i16: i16;
        serialize_u32: u32, serialize_i32: i32;
        serialize_u64: u64, serialize_i64: i64;
    }

    others! {
        serialize_bool(bool) -> u64;
        serialize_u8(u8) -> u64;
        serialize_i8(i8) -> u64;
        serialize_u128(u128) -> u64;
        serialize_i128(i128) -> u64;
        serialize_f32(f32) -> u64;
        serialize_f64(f64) -> u64;
        serialize_char(char) -> u64;
        serialize_str(&str) -> u64;
        serialize_bytes(&[u8]) -> u64;
        serialize_none() -> u64;
        serialize_some<T>(&T) -> u64;
        serialize_unit() -> u64;
        serialize_unit_struct(Name) -> u64;
        serialize_unit_variant(Name, u32, Name) -> u64;
        serialize_newtype_variant<T>(Name, u32, Name, &T) -> u64;
        serialize_seq(Option<usize>) -> Never;
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_map(Option<usize>) -> Never;
        serialize_struct(Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, inner: &T) -> Result<u64, Error> {
        inner.serialize(self)
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, _: &T) -> Result<u64, Error> {
        Err(Error)
    }

    /// As postcard.
    fn is_human_readable(&self) -> bool {
        false
    }
}
