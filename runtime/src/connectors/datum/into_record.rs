//! Gives a record's `Deserialize` each value in the form that it asks for.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};

use super::{Datum, Fitted, Misfit, Name};

impl IntoDeserializer<'_, Misfit> for Datum {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn json(text: &str) -> Fitted<serde_json::Value> {
    serde_json::from_str(text).map_err(Misfit::new)
}

fn visit_all<'de, V: Visitor<'de>>(
    items: impl IntoIterator<Item: IntoDeserializer<'de, Misfit>>,
    visitor: V,
) -> Fitted<V::Value> {
    SeqDeserializer::new(items.into_iter()).deserialize_any(visitor)
}

macro_rules! alike {
    ($($($method:ident)* => $model:ident;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
            self.$model(visitor)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Datum {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(truth) => visitor.visit_bool(truth),
            Self::Int(number) => match (i64::try_from(number), u64::try_from(number)) {
                (Ok(number), _) => visitor.visit_i64(number),
                (_, Ok(number)) => visitor.visit_u64(number),
                _ => visitor.visit_i128(number),
            },
            Self::Float(number) => visitor.visit_f64(number),
            Self::Decimal(text) | Self::Text(text) => visitor.visit_string(text),
            Self::Bytes(bytes) => visitor.visit_byte_buf(bytes),
            Self::Time(time) => visitor.visit_string(time.text()?),
            Self::Json(text) => json(&text)?.deserialize_any(visitor).map_err(Misfit::new),
            Self::List(items) => visit_all(items, visitor),
            Self::Fields(fields) => visitor.visit_map(Entries { rest: fields.into_iter(), current: None }),
            Self::Variant(_, value) => value.deserialize_any(visitor),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
        let whole = match &self {
            Self::Time(time) => Some(time.count()),
            // A map's keys are text.
            Self::Decimal(text) | Self::Text(text) => text.parse().ok(),
            _ => None,
        };
        whole.map_or(self, Self::Int).deserialize_any(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
        match self {
            Self::Decimal(text) => visitor.visit_f64(text.parse().map_err(Misfit::new)?),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
        match self {
            Self::Json(text) => visitor.visit_string(text),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
        match self {
            Self::Bytes(bytes) => visit_all(bytes, visitor),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Fitted<V::Value> {
        match self {
            Self::Fields(fields) => visit_all(fields.into_iter().map(|(_, value)| value), visitor),
            other => other.deserialize_seq(visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        count: usize,
        visitor: V,
    ) -> Fitted<V::Value> {
        self.deserialize_tuple(count, visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
        if matches!(self, Self::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Fitted<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Fitted<V::Value> {
        match self {
            Self::Text(symbol) => visitor.visit_enum(symbol.into_deserializer()),
            Self::Json(text) => json(&text)?.deserialize_enum(name, variants, visitor).map_err(Misfit::new),
            // A union's branch `long` is the variant `Long`.
            Self::Variant(branch, value) => match variants.iter().find(|it| it.eq_ignore_ascii_case(&branch))
            {
                Some(variant) => visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(
                    [(*variant, *value)].into_iter(),
                ))),
                None => value.deserialize_enum(name, variants, visitor),
            },
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Fitted<V::Value> {
        visitor.visit_unit()
    }

    alike! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i128 => deserialize_i64;
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 => deserialize_i64;
        deserialize_f32 => deserialize_f64;
        deserialize_string => deserialize_str;
    }

    serde::forward_to_deserialize_any! { bool char bytes byte_buf unit unit_struct map struct identifier }
}

/// Names the field whose value does not fit.
struct Entries {
    rest: std::vec::IntoIter<(Name, Datum)>,
    current: Option<(Name, Datum)>,
}

impl<'de> MapAccess<'de> for Entries {
    type Error = Misfit;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Fitted<Option<K::Value>> {
        self.current = self.rest.next();
        self.current.as_ref().map(|(name, _)| seed.deserialize(Datum::Text(name.to_string()))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Fitted<V::Value> {
        let (name, value) = self.current.take().unwrap_or_default();
        seed.deserialize(value).map_err(|misfit| misfit.within(&name))
    }
}
