//! The names of types.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::lexer::Token;
use super::parser::Parser;
use crate::error::Checked;
use crate::types::{BYTES, MAX_PRECISION, STRING, Type, UNLIMITED};

const PLAIN: [(&str, Type); 13] = [
    ("BOOLEAN", Type::Boolean),
    ("TINYINT", Type::TinyInt),
    ("SMALLINT", Type::SmallInt),
    ("INT", Type::Int),
    ("INTEGER", Type::Int),
    ("BIGINT", Type::BigInt),
    ("FLOAT", Type::Float),
    ("REAL", Type::Float),
    ("DOUBLE PRECISION", Type::Double),
    ("DOUBLE", Type::Double),
    ("STRING", STRING),
    ("BYTES", BYTES),
    ("DATE", Type::Date),
];

impl Parser {
    pub fn data_type(&mut self) -> Checked<Type> {
        self.nested(|it| {
            let ty = it.type_without_suffix()?;
            if !it.eat("ARRAY") {
                return Ok(ty);
            }
            it.inner_not_null.push(false);
            Ok(Type::array(ty))
        })
    }

    /// Whether `NOT NULL` follows.
    pub fn nullability(&mut self) -> bool {
        self.eat_any(&["NOT NULL", "NULL"]) == Some("NOT NULL")
    }

    fn inner_nullability(&mut self) {
        let is_not_null = self.nullability();
        self.inner_not_null.push(is_not_null);
    }

    fn type_without_suffix(&mut self) -> Checked<Type> {
        if let Some((_, ty)) = PLAIN.iter().find(|(name, _)| self.eat(name)) {
            return Ok(ty.clone());
        }
        let names = [
            "DECIMAL",
            "DEC",
            "NUMERIC",
            "VARCHAR",
            "CHAR",
            "VARBINARY",
            "BINARY",
            "TIMESTAMP_LTZ",
            "TIMESTAMP",
            "TIME",
        ];
        let Some(name) =
            self.eat_any(&names).or_else(|| self.eat_any(&["ARRAY <", "MULTISET <", "MAP <", "ROW"]))
        else {
            return self.expected("a type, such as `INT`, `STRING` or `TIMESTAMP(3)`");
        };
        let ty = match name {
            "VARCHAR" => Type::Varchar(self.size(1..=UNLIMITED, UNLIMITED)?),
            "CHAR" => Type::Char(self.size(1..=1 << 20, 1)?),
            "VARBINARY" => Type::Varbinary(self.size(1..=UNLIMITED, UNLIMITED)?),
            "BINARY" => Type::Binary(self.size(1..=1 << 20, 1)?),
            "TIMESTAMP_LTZ" => Type::TimestampLtz(self.size(0..=9, 6)? as u8),
            "TIMESTAMP" => {
                let precision = self.size(0..=9, 6)? as u8;
                self.refuse_any(&[("WITH TIME ZONE", "use `TIMESTAMP_LTZ`")])?;
                match self.eat_any(&["WITH LOCAL TIME ZONE", "WITHOUT TIME ZONE"]) {
                    Some("WITH LOCAL TIME ZONE") => Type::TimestampLtz(precision),
                    _ => Type::Timestamp(precision),
                }
            }
            "TIME" => Type::Time(self.size(0..=9, 0)?.min(3) as u8),
            "ARRAY <" => Type::array(self.inner_type(">")?),
            "MULTISET <" => Type::Multiset(Arc::new(self.inner_type(">")?)),
            "MAP <" => Type::map(self.inner_type(",")?, self.inner_type(">")?),
            "ROW" => self.row_type()?,
            _ => self.decimal_type()?,
        };
        Ok(ty)
    }

    fn inner_type(&mut self, end: &str) -> Checked<Type> {
        let ty = self.data_type()?;
        self.inner_nullability();
        self.expect(end).map(|()| ty)
    }

    fn row_type(&mut self) -> Checked<Type> {
        let end = if self.expect_any(&["<", "("])? == "<" { ">" } else { ")" };
        let fields = self.list(|it| {
            let field = (it.word()?.text, it.data_type()?);
            it.inner_nullability();
            // A comment.
            it.next += usize::from(matches!(it.peek(), Token::Text(_)));
            Ok(field)
        })?;
        self.expect(end).map(|()| Type::Row(fields.into()))
    }

    fn decimal_type(&mut self) -> Checked<Type> {
        if !self.is("(") {
            return Ok(Type::Decimal(10, 0));
        }
        self.bracketed(|it| {
            let precision = it.count_in(1..=MAX_PRECISION.into())?;
            let scale = it.after(",", |it| it.count_in(0..=precision))?.unwrap_or(0);
            Ok(Type::Decimal(precision as u8, scale as u8))
        })
    }

    pub fn size(&mut self, range: RangeInclusive<u32>, default: u32) -> Checked<u32> {
        if self.is("(") { self.bracketed(|it| it.count_in(range)) } else { Ok(default) }
    }

    fn count_in(&mut self, range: RangeInclusive<u32>) -> Checked<u32> {
        match (self.place(), self.count()?) {
            (_, count) if range.contains(&count) => Ok(count),
            (place, _) => {
                place.refuse(format_args!("this must be from {} to {}", range.start(), range.end()))
            }
        }
    }
}
