//! A serializer that writes nothing, and learns about how much memory a value takes.

use std::any::type_name;
use std::cell::RefCell;

use serde::ser::{self, Serialize};

use super::probe::{Probe, Refusal};

/// What a string or a collection takes besides its content.
const HEADER_BYTES: usize = 24;
/// The name of an enum whose variant's index is a number of bytes.
const TOLD_SIZE: &str = "riffle::told_size";

/// Serializes a value as the bytes that `pack` appends. Where only its size or its form is asked for, it is not packed.
#[inline]
pub fn serialize_packed<S: ser::Serializer>(
    serializer: S,
    memory: impl FnOnce() -> usize,
    pack: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
) -> Result<S::Ok, S::Error> {
    thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    // Serde has no other way to tell one serializer from another.
    if type_name::<S>() == type_name::<&mut Measure>() {
        return serializer.serialize_unit_variant(TOLD_SIZE, memory().try_into().unwrap_or(u32::MAX), "");
    }
    if type_name::<S>() == type_name::<Probe<'_>>() {
        return serializer.serialize_bytes(&[]);
    }
    SCRATCH.with_borrow_mut(|bytes| {
        bytes.clear();
        pack(bytes).map_err(ser::Error::custom)?;
        serializer.serialize_bytes(bytes)
    })
}

/// About how many bytes a value takes, with all that it points to. A field that is not serialized does not count.
pub(crate) fn memory_of<T: Serialize>(value: &T) -> usize {
    let mut measure = Measure::default();
    // A value that cannot be encoded may still pass between chained operators.
    _ = value.serialize(&mut measure);
    measure.bytes.max(size_of::<T>())
}

/// Whether the value goes through [`serialize_packed`].
pub(crate) fn is_packed<T: Serialize>(value: &T) -> bool {
    let mut measure = Measure::default();
    value.serialize(&mut measure).is_ok() && measure.is_packed
}

/// Whether a struct in the value is larger than the fields that it serializes, as one with `#[serde(skip)]` is.
///
/// It misses a field that fits into padding, and a struct behind a pointer or in a collection.
pub(crate) fn has_skipped_field<T: Serialize>(value: &T) -> bool {
    let mut measure = Measure { compares_sizes: true, ..Measure::default() };
    _ = measure.visit(value);
    measure.has_skipped_field
}

#[derive(Default)]
struct Measure {
    bytes: usize,
    is_packed: bool,
    compares_sizes: bool,
    has_skipped_field: bool,
    /// The size and the alignment of the value that is being visited.
    layout: (usize, usize),
}

type Visited<T = ()> = Result<T, Refusal>;

impl Measure {
    #[inline]
    fn visit<T: Serialize + ?Sized>(&mut self, part: &T) -> Visited {
        if self.compares_sizes {
            self.layout = (size_of_val(part), align_of_val(part));
        }
        part.serialize(self)
    }

    #[inline]
    fn add(&mut self, bytes: usize) -> Visited {
        self.bytes += bytes;
        Ok(())
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        #[inline]
        fn $method(self, _: $type) -> Visited {
            self.add(size_of::<$type>())
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($argument:ty),*): $header:expr;)*) => {$(
        #[inline]
        fn $method(self, $(_: $argument),*) -> Visited<Self> {
            self.bytes += $header;
            Ok(self)
        }
    )*};
}

impl<'a> ser::Serializer for &'a mut Measure {
    type Ok = ();
    type Error = Refusal;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Fields<'a>;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool: bool, serialize_char: char, serialize_f32: f32, serialize_f64: f64,
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128
    }

    compounds! {
        serialize_seq(Option<usize>): HEADER_BYTES;
        serialize_map(Option<usize>): HEADER_BYTES;
        serialize_tuple(usize): 0;
        serialize_tuple_struct(&'static str, usize): 0;
        serialize_tuple_variant(&'static str, u32, &'static str, usize): 1;
        serialize_struct_variant(&'static str, u32, &'static str, usize): 1;
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Visited {
        self.add(HEADER_BYTES + text.len())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Visited {
        self.add(HEADER_BYTES + bytes.len())
    }

    fn collect_str<T: std::fmt::Display + ?Sized>(self, value: &T) -> Visited {
        self.add(size_of_val(value))
    }

    fn serialize_none(self) -> Visited {
        self.add(1)
    }

    fn serialize_unit(self) -> Visited {
        self.add(1)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Visited {
        Ok(())
    }

    fn serialize_unit_variant(self, name: &'static str, index: u32, _: &'static str) -> Visited {
        self.is_packed = name == TOLD_SIZE;
        self.add(if name == TOLD_SIZE { index as usize } else { 1 })
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Visited {
        self.visit(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Visited {
        self.visit(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Visited {
        self.visit(value)
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Visited<Fields<'a>> {
        Ok(Fields { layout: self.layout, bytes: self.compares_sizes.then_some(0), measure: self })
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! visit_parts {
    ($($kind:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$kind for &mut Measure {
            type Ok = ();
            type Error = Refusal;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? part: &T) -> Visited {
                self.visit(part)
            })*

            #[inline]
            fn end(self) -> Visited {
                Ok(())
            }
        }
    )*};
}

visit_parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStructVariant { serialize_field(&'static str) }
}

struct Fields<'a> {
    measure: &'a mut Measure,
    /// That of the struct.
    layout: (usize, usize),
    /// The sum of the fields' sizes, if all are known.
    bytes: Option<usize>,
}

impl ser::SerializeStruct for Fields<'_> {
    type Ok = ();
    type Error = Refusal;

    #[inline]
    fn serialize_field<T: Serialize + ?Sized>(&mut self, _: &'static str, field: &T) -> Visited {
        // For an enum's tag and for a field that has `with`, serde passes something else than the field.
        let is_field =
            || !["__", "serde::"].iter().any(|it| type_name::<T>().contains(it)) && type_name::<T>() != "str";
        self.bytes = self.bytes.filter(|_| is_field()).map(|bytes| bytes + size_of_val(field));
        self.measure.visit(field)
    }

    fn skip_field(&mut self, _: &'static str) -> Visited {
        self.bytes = None;
        Ok(())
    }

    #[inline]
    fn end(self) -> Visited {
        let (size, alignment) = self.layout;
        self.measure.has_skipped_field |= self.bytes.is_some_and(|it| size > it.next_multiple_of(alignment));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde::Serialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_value_points_to_counts() {
        let megabyte = 1_000_000..1_100_000;
        assert!(megabyte.contains(&memory_of(&(7, vec![0_u8; 1_000_000]))));
        assert!(megabyte.contains(&memory_of(&json!({"pages": vec!["x".repeat(1_000); 1_000]}))));
        assert_eq!(memory_of(&(1_u64, 2_u8)), 16);
    }

    #[test]
    fn a_skipped_field_is_told_from_padding_tags_and_converters() {
        #[derive(Default, Serialize)]
        struct Padded {
            id: u64,
            is_new: bool,
            #[serde(skip_serializing_if = "Option::is_none")]
            note: Option<String>,
        }
        #[derive(Default, Serialize)]
        struct Converted {
            #[serde(serialize_with = "String::serialize")]
            name: String,
        }
        #[derive(Serialize)]
        #[serde(tag = "kind")]
        enum Tagged {
            Small { id: u8 },
            Large(Padded),
        }
        #[derive(Default, Serialize)]
        struct Cached {
            id: u64,
            #[serde(skip)]
            _parsed: u64,
        }
        let noted = Padded { note: Some("n".into()), ..Padded::default() };
        let whole = (noted, Converted::default(), Tagged::Small { id: 1 }, Tagged::Large(Padded::default()));
        assert!(!has_skipped_field(&whole));
        assert!(has_skipped_field(&Cached::default()) && has_skipped_field(&(1, Some(Cached::default()))));
    }
}
