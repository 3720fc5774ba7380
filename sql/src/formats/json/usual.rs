//! Reads the usual document, one object that fits its table, in half the time: it expects each key instead of parsing it.
//!
//! It reads only objects, arrays, integers, booleans and strings without escapes itself, and gives other values to the general reader. It
//! gives up at any fault, which the general reader then finds and describes.

use ecow::EcoVec;
use jiter::Jiter;

use super::{Document, Json, Member, Members, Reader, Shape};
use crate::types::Type;
use crate::value::{Value, wrap};

/// A member's name with its quotes and its colon, if that is short and needs no escape.
#[derive(Clone, Copy)]
pub(super) struct Label {
    bits: u128,
    mask: u128,
    length: usize,
}

impl Label {
    pub fn of(name: &str) -> Self {
        let text = format!("\"{name}\":");
        if text.len() > size_of::<u128>() || name.bytes().any(ends_plain_text) {
            return Self { bits: 1, mask: 0, length: 0 };
        }
        let bits = text.bytes().rev().fold(0, |bits, byte| bits << 8 | u128::from(byte));
        Self { bits, mask: u128::MAX >> (128 - 8 * text.len()), length: text.len() }
    }
}

#[inline]
fn ends_plain_text(byte: u8) -> bool {
    matches!(byte, b'"' | b'\\' | ..b' ')
}

/// The index of the first of eight bytes that [ends plain text](ends_plain_text), or 8.
#[inline]
fn plain_bytes(word: u64) -> usize {
    const EACH: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(EACH * u64::from(limit)) & !word;
    let equal = |byte: u8| below(word ^ (EACH * u64::from(byte)), 1);
    ((equal(b'"') | equal(b'\\') | below(word, b' ')) & (EACH << 7)).trailing_zeros() as usize / 8
}

/// The number that the digits at the start of eight bytes make, and how many they are. It has no branch.
#[inline(always)]
fn leading_digits(word: u64) -> (i64, usize) {
    const EACH: u64 = u64::MAX / 255;
    let digits = word ^ (EACH * u64::from(b'0'));
    let count = ((digits.wrapping_add(EACH * (0x80 - 10)) | digits) & (EACH << 7)).trailing_zeros() / 8;
    // Each step joins neighbours, of which the first is in the lower bits.
    let digits = digits.unbounded_shl(64 - 8 * count);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000).wrapping_add(fours >> 32) as u32 as i64, count as usize)
}

#[inline]
pub(super) fn read(text: &str, reader: &Reader, values: &mut [Value]) -> Option<()> {
    let mut scanner = Scanner { text, at: 0, options: &reader.json };
    (!reader.json.needs_all_fields && scanner.peek()? == b'{').then_some(())?;
    scanner.object(&reader.members, values)?;
    scanner.peek().is_none().then_some(())
}

struct Scanner<'a> {
    text: &'a str,
    at: usize,
    options: &'a Json,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The next byte that is no white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline(always)]
    fn take(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn object(&mut self, members: &Members, values: &mut [Value]) -> Option<()> {
        self.at += 1;
        if self.peek()? == b'}' {
            return self.take().map(drop);
        }
        let mut from = 0;
        loop {
            let index = self.key(members, from)?;
            from = index.map_or(from, |index| index + 1);
            match index.map(|index| &members.0[index]) {
                Some(member @ Member { place: Some((position, shape)), .. }) => {
                    self.value(member, shape, &mut values[*position])?
                }
                _ => self.skip()?,
            }
            match self.take()? {
                b',' => {}
                end => return (end == b'}').then_some(()),
            }
        }
    }

    /// The index of its member, if it has one.
    #[inline(always)]
    fn key(&mut self, members: &Members, from: usize) -> Option<Option<usize>> {
        (self.peek()? == b'"').then_some(())?;
        if let Some(ahead) = self.rest().first_chunk().map(|bytes| u128::from_le_bytes(*bytes)) {
            for (index, Member { label, .. }) in members.0.iter().enumerate().skip(from).take(4) {
                if ahead & label.mask == label.bits {
                    self.at += label.length;
                    return Some(Some(index));
                }
            }
        }
        let key = self.plain_text()?;
        (self.take()? == b':').then(|| members.find(key, from))
    }

    #[inline(always)]
    fn value(&mut self, member: &Member, shape: &Shape, place: &mut Value) -> Option<()> {
        match (shape, self.peek()?) {
            (Shape::Integer(bits), _) if let Some(number) = self.integer() => {
                (wrap(number, *bits) == number).then(|| place.set(Value::Int(number)))
            }
            (Shape::Text, b'"') if let Some(text) = self.plain_text() => {
                place.set(text.into());
                Some(())
            }
            (Shape::Row(members), b'{') => {
                let mut fields = EcoVec::from_elem(Value::Null, members.0.len());
                self.object(members, fields.make_mut()).map(|()| place.set(Value::List(fields)))
            }
            (Shape::Array(item), b'[') => self.array(item).map(|items| place.set(Value::List(items))),
            (Shape::Other, b't' | b'f') if member.ty == Type::Boolean => {
                let is_true = self.rest().starts_with(b"true");
                (is_true || self.rest().starts_with(b"false")).then(|| {
                    self.at += 5 - usize::from(is_true);
                    place.set(is_true.into());
                })
            }
            (Shape::Other, b'"') if let Some(text) = self.plain_text() => {
                super::super::parse(text, &member.ty, self.options.style.separator).map(|it| place.set(it))
            }
            _ => self.other_value(member, shape, place),
        }
    }

    #[inline(never)]
    fn array(&mut self, item: &Member) -> Option<EcoVec<Value>> {
        let ((_, shape), mut items) = (item.place.as_ref()?, EcoVec::new());
        self.at += 1;
        if self.peek()? == b']' {
            return self.take().map(|_| items);
        }
        loop {
            let mut value = Value::Null;
            self.value(item, shape, &mut value)?;
            items.push(value);
            match self.take()? {
                b',' => {}
                end => return (end == b']').then_some(items),
            }
        }
    }

    #[inline(never)]
    fn other_value(&mut self, member: &Member, shape: &Shape, place: &mut Value) -> Option<()> {
        let mut document = Document { json: Jiter::new(self.rest()), options: self.options, misfit: None };
        place.set(document.value(member, shape).ok()?);
        self.at += document.json.current_index();
        document.misfit.is_none().then_some(())
    }

    #[inline(always)]
    fn skip(&mut self) -> Option<()> {
        let is_done =
            if self.peek()? == b'"' { self.plain_text().is_some() } else { self.integer().is_some() };
        if is_done { Some(()) } else { self.skip_other() }
    }

    #[inline(never)]
    fn skip_other(&mut self) -> Option<()> {
        let mut json = Jiter::new(self.rest());
        json.next_skip().ok().map(|()| self.at += json.current_index())
    }

    /// The string whose quote is next. If it has an escape, nothing is taken.
    #[inline(always)]
    fn plain_text(&mut self) -> Option<&'a str> {
        let (start, bytes) = (self.at + 1, self.text.as_bytes());
        let mut end = start;
        loop {
            let Some(word) = bytes.get(end..)?.first_chunk() else {
                end += bytes[end..].iter().position(|byte| ends_plain_text(*byte))?;
                break;
            };
            match plain_bytes(u64::from_le_bytes(*word)) {
                8 => end += 8,
                count => break end += count,
            }
        }
        self.text.get(start..end).filter(|_| bytes[end] == b'"').inspect(|_| self.at = end + 1)
    }

    /// If an integer of up to 18 digits is next.
    #[inline(always)]
    fn integer(&mut self) -> Option<i64> {
        let is_negative = self.rest().first() == Some(&b'-');
        let (digits, mut number, mut count) = (&self.rest()[usize::from(is_negative)..], 0_i64, 0);
        while let Some(word) = digits[count..].first_chunk() {
            const POWERS: [i64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
            let (next, length) = leading_digits(u64::from_le_bytes(*word));
            (number, count) = (number.wrapping_mul(POWERS[length]).wrapping_add(next), count + length);
            if length < 8 {
                break;
            }
        }
        while let Some(digit @ ..10) = digits.get(count).map(|byte| byte.wrapping_sub(b'0')) {
            (number, count) = (number.wrapping_mul(10).wrapping_add(digit.into()), count + 1);
        }
        let is_plain = (count == 1 || ((2..=18).contains(&count) && digits[0] != b'0'))
            && !matches!(digits.get(count)?, b'.' | b'e' | b'E');
        is_plain.then(|| {
            self.at += usize::from(is_negative) + count;
            if is_negative { -number } else { number }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::connectors::Target;
    use crate::formats::json::{Numbers, Style};
    use crate::types::STRING;

    const DOCUMENTS: [&str; 4] = [
        r#"{"a_name_of_many_letters":-990817263544536271,"flags":[true, false,null ],"lists":[[],[12345678,9]],"id":99999999}"#,
        r#"{"id":12,"name":"plain text that is long","inner":{"id":-7,"skipped":"x"},"day":"2024-02-29","other":[1]}"#,
        r#" { "name" : "a\"é" , "a_name_of_many_letters": 1234567890123456789, "id": 1.5e1, "inner": null, "n": -0 } "#,
        r#"{"inner":{},"id":1,"id":2147483647,"skipped":{"a":"\n"},"name":7,"a_name_of_many_letters":"8"}"#,
    ];

    #[test]
    fn what_it_reads_is_what_the_general_reader_does() {
        let inner = Type::Row([("id".to_owned(), Type::BigInt)].into());
        let columns = [
            ("id", Type::Int),
            ("name", STRING),
            ("inner", inner),
            ("day", Type::Date),
            ("a_name_of_many_letters", Type::BigInt),
            ("flags", Type::array(Type::Boolean)),
            ("lists", Type::array(Type::array(Type::Int))),
            ("skipped", STRING),
        ];
        let mut targets = Target::all(columns.iter().map(|(name, ty)| (*name, ty)));
        targets[7].place = None;
        let style = Style { numbers: Numbers::Plain, separator: ' ', skips_null_fields: false };
        let reader = Json { style, ignores_errors: false, needs_all_fields: false }.reader(&targets);
        let (mut random, blank, mut counts) = (fastrand::Rng::with_seed(1), vec![Value::Null; 7], [0; 2]);
        for round in 0..20_000 {
            let mut chars = Vec::from_iter(DOCUMENTS[round % 4].chars());
            for _ in 0..random.usize(..3) {
                let (at, count) = (random.usize(..chars.len()), random.usize(..2));
                let other = random.choice(Vec::from_iter("{}[]\",:\\ \t\u{1}\u{1f}-.e09né".chars()));
                chars.splice(at..at + count, other.filter(|_| random.bool()));
            }
            let (text, mut values, mut rows) = (String::from_iter(chars), blank.clone(), Vec::new());
            let is_usual = read(&text, &reader, &mut values).is_some();
            counts[usize::from(is_usual)] += 1;
            if is_usual {
                assert!(reader.read_any(text.as_bytes(), &blank, &mut rows).is_ok(), "{text}");
                assert_eq!(format!("{:?}", rows[0].values), format!("{values:?}"), "{text}");
            }
        }
        assert!(counts.iter().all(|count| *count > 2000), "{counts:?}");
    }
}
