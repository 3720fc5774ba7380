//! Numbers and values, as blocks and write buffers hold them.

use super::super::entry::Value;

/// Appends an unsigned LEB128 number.
#[inline]
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn take_number(input: &mut &[u8]) -> Option<u64> {
    match input.split_first() {
        Some((&byte, rest)) if byte < 0x80 => {
            *input = rest;
            Some(byte.into())
        }
        _ => take_long_number(input),
    }
}

fn take_long_number(input: &mut &[u8]) -> Option<u64> {
    let (mut number, mut shift) = (0, 0);
    while shift < u64::BITS {
        let byte = *input.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
        shift += 7;
    }
    None
}

#[inline]
pub fn take_bytes<'a>(input: &mut &'a [u8], length: u64) -> Option<&'a [u8]> {
    let (bytes, rest) = input.split_at_checked(usize::try_from(length).ok()?)?;
    *input = rest;
    Some(bytes)
}

/// Appends a value or a tombstone.
#[inline]
pub fn put_value(out: &mut Vec<u8>, value: Option<Value<'_>>) {
    let Some(Value { written, bytes }) = value else {
        return out.push(0);
    };
    put_number(out, 1 + 2 * bytes.len() as u64 + u64::from(written.is_some()));
    if let Some(written) = written {
        out.extend_from_slice(&written.to_le_bytes());
    }
    out.extend_from_slice(bytes);
}

/// The outer `None` is for input that ends too soon.
#[inline]
pub fn take_value<'a>(input: &mut &'a [u8]) -> Option<Option<Value<'a>>> {
    let Some(tag) = take_number(input)?.checked_sub(1) else {
        return Some(None);
    };
    let written = match tag & 1 {
        0 => None,
        _ => Some(i64::from_le_bytes(take_bytes(input, 8)?.try_into().ok()?)),
    };
    Some(Some(Value { written, bytes: take_bytes(input, tag >> 1)? }))
}
