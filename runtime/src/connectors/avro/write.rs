//! Fits a value to a schema, so that the library can write it.

use apache_avro::schema::{DecimalSchema, RecordSchema};
use apache_avro::types::Value;
use apache_avro::{BigDecimal, Decimal, Schema};

use super::codec::{Names, name_of};
use super::read::{MAX_SCALE, time_of};
use crate::connectors::datum::{Datum, Fitted, Misfit, Name, Time};

pub(super) struct Fitter<'a> {
    pub names: &'a Names,
    /// The value was written with another schema, so what this one lacks is left out or becomes a default.
    pub resolves: bool,
}

impl Fitter<'_> {
    pub fn fit(&self, datum: &Datum, schema: &Schema) -> Fitted<Value> {
        let schema = self.names.follow(schema)?;
        let value = match (schema, datum) {
            (Schema::Union(union), _) => return self.fit_union(datum, union.variants()),
            (_, Datum::Variant(_, value)) => return self.fit(value, schema),
            (Schema::Record(record), Datum::Fields(fields)) => return self.fit_record(fields, record),
            (Schema::Array(array), Datum::List(items)) => {
                Some(Value::Array(items.iter().map(|it| self.fit(it, &array.items)).collect::<Fitted<_>>()?))
            }
            (Schema::Map(map), Datum::Fields(entries)) => {
                let entry = |(key, value): &(Name, _)| Ok((key.to_string(), self.fit(value, &map.types)?));
                Some(Value::Map(entries.iter().map(entry).collect::<Fitted<_>>()?))
            }
            (Schema::Enum(choices), Datum::Text(symbol)) => {
                let find = |symbol: &String| {
                    Some((choices.symbols.iter().position(|it| it == symbol)?, symbol.clone()))
                };
                let found =
                    find(symbol).or_else(|| find(choices.default.as_ref().filter(|_| self.resolves)?));
                found.map(|(index, symbol)| Value::Enum(index as u32, symbol))
            }
            _ => scalar(datum, schema),
        };
        value.ok_or_else(|| {
            Misfit::new(format_args!(
                "it is {} that the type `{}` cannot hold",
                datum.kind(),
                name_of(schema)
            ))
        })
    }

    /// The branch that a variant names, or else the first that fits.
    fn fit_union(&self, datum: &Datum, branches: &[Schema]) -> Fitted<Value> {
        let is_named =
            |it: &Schema| matches!(datum, Datum::Variant(name, _) if name.eq_ignore_ascii_case(&name_of(it)));
        let is_tried = |it: &Schema| {
            if branches.iter().any(is_named) {
                is_named(it)
            } else {
                matches!(it, Schema::Null) == matches!(datum, Datum::Null)
            }
        };
        let mut first_misfit = None;
        for (index, branch) in (0..).zip(branches).filter(|(_, it)| is_tried(it)) {
            match self.fit(datum, branch) {
                Ok(value) => return Ok(Value::Union(index, Box::new(value))),
                Err(misfit) => first_misfit = first_misfit.or(Some(misfit)),
            }
        }
        Err(first_misfit
            .unwrap_or_else(|| Misfit::new(format_args!("its union has no branch for {}", datum.kind()))))
    }

    fn fit_record(&self, given: &[(Name, Datum)], record: &RecordSchema) -> Fitted<Value> {
        let is_unknown =
            |(name, value): &&(Name, Datum)| *value != Datum::Null && !record.lookup.contains_key(&**name);
        if let Some((name, _)) = given.iter().filter(|_| !self.resolves).find(is_unknown) {
            return Err(Misfit::new("the schema has no such field").within(name));
        }
        let mut fields = Vec::with_capacity(record.fields.len());
        for (index, field) in record.fields.iter().enumerate() {
            let is_it =
                |(name, _): &&(Name, _)| *name == field.name || field.aliases.iter().any(|it| it == name);
            // They mostly come in the schema's order.
            let found = given.get(index).filter(is_it).or_else(|| given.iter().find(is_it));
            let value = match (found, &field.default) {
                (Some((_, value)), _) => self.fit(value, &field.schema),
                (None, Some(default)) => self.fit_default(default, &field.schema),
                (None, None) => self
                    .fit(&Datum::Null, &field.schema)
                    .map_err(|_| Misfit::new("it is missing, and has no default")),
            };
            fields.push((field.name.clone(), value.map_err(|it| it.within(&field.name))?));
        }
        Ok(Value::Record(fields))
    }

    fn fit_default(&self, default: &serde_json::Value, schema: &Schema) -> Fitted<Value> {
        let first = if let Schema::Union(union) = schema { union.variants().first() } else { None };
        // A default of bytes has a character for each.
        let bytes = || Vec::from_iter(default.as_str().unwrap_or_default().chars().map(|it| it as u8));
        let datum = match self.names.follow(first.unwrap_or(schema))? {
            Schema::Bytes | Schema::Fixed(_) => Datum::Bytes(bytes()),
            decimal @ Schema::Decimal(_) => super::read::datum_of(
                Value::Decimal(Decimal::new(bytes()).map_err(Misfit::new)?),
                decimal,
                self.names,
            )?,
            _ => Datum::of(default)?,
        };
        self.fit(&datum, schema)
    }
}

fn scalar(datum: &Datum, schema: &Schema) -> Option<Value> {
    let count = match (time_of(schema), datum) {
        (Some((kind, unit)), _) => Some(Time::of(datum, kind, unit)?.count()),
        (None, Datum::Int(number)) => Some(*number),
        (None, Datum::Time(time)) => Some(time.count()),
        _ => None,
    };
    let (int, long) = (|| i32::try_from(count?).ok(), || i64::try_from(count?).ok());
    Some(match (schema, datum) {
        (Schema::Null, Datum::Null) => Value::Null,
        (Schema::Boolean, Datum::Bool(truth)) => Value::Boolean(*truth),
        (Schema::Int | Schema::Date | Schema::TimeMillis, _) => Value::Int(int()?),
        (Schema::Long, _) => Value::Long(long()?),
        _ if time_of(schema).is_some() => Value::Long(long()?),
        (Schema::Float, Datum::Float(number)) => Value::Float(*number as f32),
        (Schema::Float, Datum::Int(number)) => Value::Float(*number as f32),
        (Schema::Double, Datum::Float(number)) => Value::Double(*number),
        (Schema::Double, Datum::Int(number)) => Value::Double(*number as f64),
        (Schema::String, Datum::Text(text) | Datum::Decimal(text)) => Value::String(text.clone()),
        (Schema::String, Datum::Bytes(bytes)) => Value::String(String::from_utf8(bytes.clone()).ok()?),
        (Schema::Uuid(_), Datum::Text(text)) => Value::Uuid(text.parse().ok()?),
        (Schema::Bytes, _) => Value::Bytes(datum.bytes()?.into()),
        (Schema::Fixed(fixed), _) => {
            Value::Fixed(fixed.size, datum.bytes().filter(|it| it.len() == fixed.size)?.into())
        }
        (Schema::Duration(_), _) => Value::Duration(<[u8; 12]>::try_from(&*datum.bytes()?).ok()?.into()),
        (Schema::BigDecimal, _) => Value::BigDecimal(number_of(datum)?),
        (Schema::Decimal(decimal), _) => Value::Decimal(digits_of(&number_of(datum)?, decimal)?),
        _ => return None,
    })
}

fn number_of(datum: &Datum) -> Option<BigDecimal> {
    let number: BigDecimal = match datum {
        Datum::Decimal(text) | Datum::Text(text) => text.parse().ok()?,
        Datum::Float(number) => number.to_string().parse().ok()?,
        Datum::Int(number) => (*number).into(),
        _ => return None,
    };
    (number.fractional_digit_count().unsigned_abs() <= MAX_SCALE).then_some(number)
}

/// Nothing is rounded.
fn digits_of(number: &BigDecimal, schema: &DecimalSchema) -> Option<Decimal> {
    let scaled = number.with_scale((schema.scale as u64).min(MAX_SCALE) as i64);
    let fits = scaled == *number && scaled.digits() <= schema.precision.get() as u64;
    Decimal::new(fits.then_some(scaled)?.into_bigint_and_exponent().0.to_signed_bytes_be()).ok()
}
