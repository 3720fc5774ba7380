//! A record as its `Serialize` shows it.

use serde::ser::{self, Serialize, Serializer};

use super::{Datum, Fitted, Misfit, Name};

pub(super) struct ToDatum;

/// A value of several parts, perhaps within a variant.
#[derive(Default)]
pub(super) struct Parts {
    variant: Option<&'static str>,
    items: Vec<Datum>,
    fields: Vec<(Name, Datum)>,
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $datum:expr;)*) => {$(
        fn $method(self, $value: $type) -> Fitted<Datum> {
            Ok($datum)
        }
    )*};
}

impl Serializer for ToDatum {
    type Ok = Datum;
    type Error = Misfit;
    type SerializeSeq = Parts;
    type SerializeTuple = Parts;
    type SerializeTupleStruct = Parts;
    type SerializeTupleVariant = Parts;
    type SerializeMap = Parts;
    type SerializeStruct = Parts;
    type SerializeStructVariant = Parts;

    scalars! {
        serialize_bool(it: bool) => Datum::Bool(it);
        serialize_i8(it: i8) => Datum::Int(it.into());
        serialize_i16(it: i16) => Datum::Int(it.into());
        serialize_i32(it: i32) => Datum::Int(it.into());
        serialize_i64(it: i64) => Datum::Int(it.into());
        serialize_i128(it: i128) => Datum::Int(it);
        serialize_u8(it: u8) => Datum::Int(it.into());
        serialize_u16(it: u16) => Datum::Int(it.into());
        serialize_u32(it: u32) => Datum::Int(it.into());
        serialize_u64(it: u64) => Datum::Int(it.into());
        serialize_u128(it: u128) => it.try_into().map_or_else(|_| Datum::Decimal(it.to_string()), Datum::Int);
        // By its digits, or 0.1 would become 0.10000000149.
        serialize_f32(it: f32) => Datum::Float(it.to_string().parse().map_err(Misfit::new)?);
        serialize_f64(it: f64) => Datum::Float(it);
        serialize_char(it: char) => Datum::Text(it.into());
        serialize_str(it: &str) => Datum::Text(it.into());
        serialize_bytes(it: &[u8]) => Datum::Bytes(it.into());
        serialize_unit_struct(_name: &'static str) => Datum::Null;
    }

    fn serialize_none(self) -> Fitted<Datum> {
        Ok(Datum::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Fitted<Datum> {
        Datum::of(value)
    }

    fn serialize_unit(self) -> Fitted<Datum> {
        Ok(Datum::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Fitted<Datum> {
        Ok(Datum::Text(variant.into()))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Fitted<Datum> {
        Datum::of(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Fitted<Datum> {
        Ok(Datum::Variant(variant.into(), Box::new(Datum::of(value)?)))
    }

    fn serialize_seq(self, _: Option<usize>) -> Fitted<Parts> {
        Ok(Parts::default())
    }

    fn serialize_tuple(self, _: usize) -> Fitted<Parts> {
        Ok(Parts::default())
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Fitted<Parts> {
        Ok(Parts::default())
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Fitted<Parts> {
        Ok(Parts { variant: Some(variant), ..Parts::default() })
    }

    fn serialize_map(self, _: Option<usize>) -> Fitted<Parts> {
        Ok(Parts::default())
    }

    fn serialize_struct(self, _: &'static str, count: usize) -> Fitted<Parts> {
        Ok(Parts { fields: Vec::with_capacity(count), ..Parts::default() })
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Fitted<Parts> {
        Ok(Parts { variant: Some(variant), ..Parts::default() })
    }
}

fn within(variant: Option<&'static str>, value: Datum) -> Datum {
    match variant {
        Some(name) => Datum::Variant(name.into(), Box::new(value)),
        None => value,
    }
}

macro_rules! lists {
    ($($trait:ident::$method:ident),*) => {$(
        impl ser::$trait for Parts {
            type Ok = Datum;
            type Error = Misfit;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Fitted<()> {
                Datum::of(value).map(|item| self.items.push(item))
            }

            fn end(self) -> Fitted<Datum> {
                Ok(within(self.variant, Datum::List(self.items)))
            }
        }
    )*};
}

lists!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field,
    SerializeTupleVariant::serialize_field
);

macro_rules! structs {
    ($($trait:ident),*) => {$(
        impl ser::$trait for Parts {
            type Ok = Datum;
            type Error = Misfit;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Fitted<()> {
                Datum::of(value).map(|value| self.fields.push((name.into(), value))).map_err(|it| it.within(name))
            }

            fn end(self) -> Fitted<Datum> {
                Ok(within(self.variant, Datum::Fields(self.fields)))
            }
        }
    )*};
}

structs!(SerializeStruct, SerializeStructVariant);

impl ser::SerializeMap for Parts {
    type Ok = Datum;
    type Error = Misfit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Fitted<()> {
        let name = match Datum::of(key)? {
            Datum::Text(text) => text,
            Datum::Int(number) => number.to_string(),
            other => {
                return Err(Misfit::new(format_args!("a map's key is {}, but must be text", other.kind())));
            }
        };
        self.fields.push((name.into(), Datum::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Fitted<()> {
        let (name, place) = self.fields.last_mut().ok_or_else(|| Misfit::new("a map's value has no key"))?;
        Datum::of(value).map(|value| *place = value).map_err(|it| it.within(name))
    }

    fn end(self) -> Fitted<Datum> {
        Ok(Datum::Fields(self.fields))
    }
}
