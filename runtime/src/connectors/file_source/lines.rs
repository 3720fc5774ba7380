//! Reads the formats with a line for each record. A line belongs to the split that has its first byte.

use std::ops::Range;

use super::decoder::{Decoded, Decoder, Flaw, InputFormat, READ_BYTES};
use super::input::{File, Input, MAX_RECORD_BYTES};
use super::listing::Layout;
use super::parsed::Trouble;
use crate::Result;
use crate::connectors::Text;

impl InputFormat<String> for Text {
    fn name(&self) -> &'static str {
        "Text"
    }

    fn layout(&self) -> Layout {
        Layout::Lines
    }

    fn open(&self, file: File, range: Range<u64>, position: Option<u64>) -> Result<Box<dyn Decoder<String>>> {
        open(file, range, position, |line, records| {
            records.push(line.to_owned());
            Ok(())
        })
    }
}

/// `parse` gives `None` for a line that holds no record.
pub(super) fn open<T>(
    file: File,
    range: Range<u64>,
    position: Option<u64>,
    parse: impl FnMut(&str, &mut Vec<T>) -> Result<(), Trouble> + 'static,
) -> Result<Box<dyn Decoder<T>>> {
    // A stored listing may have cut a compressed file into splits. The first reads all of it.
    let end = match file.compression() {
        Some(_) if range.start > 0 => {
            return Ok(Box::new(Lines {
                input: Input::open(file, 0, 1)?,
                origin: 0,
                end: 0,
                count: 0,
                parse,
            }));
        }
        Some(_) => u64::MAX,
        None => range.end,
    };
    let mut input = Input::open(file, position.unwrap_or(range.start.saturating_sub(1)), range.end)?;
    if position.is_none() && range.start > 0 {
        input.skip_past(end, |rest| memchr::memchr(b'\n', rest))?;
    }
    Ok(Box::new(Lines { origin: input.offset(), input, end, count: 0, parse }))
}

struct Lines<P> {
    input: Input,
    end: u64,
    origin: u64,
    /// The lines that were read since the origin.
    count: u64,
    parse: P,
}

impl<P> Lines<P> {
    /// That of the next line with its end, or 0 if there is none. It gives up on a line that is too long.
    #[inline]
    fn next_length(&mut self) -> Result<usize> {
        if self.input.offset() >= self.end {
            return Ok(0);
        }
        loop {
            let fetched = self.input.rest().len();
            match memchr::memchr(b'\n', self.input.rest()) {
                Some(newline) => return Ok(newline + 1),
                None if fetched > MAX_RECORD_BYTES + 1 || !self.input.fill()? => return Ok(fetched),
                None => {}
            }
        }
    }
}

impl<T, P: FnMut(&str, &mut Vec<T>) -> Result<(), Trouble>> Decoder<T> for Lines<P> {
    fn read(&mut self, limit: usize, out: &mut Decoded<T>) -> Result<bool> {
        let enough = self.input.offset() + READ_BYTES;
        while out.has_room(limit) && self.input.offset() < enough {
            let length = self.next_length()?;
            if length == 0 {
                return Ok(false);
            }
            self.count += 1;
            let line = &self.input.rest()[..length];
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            if line.len() > MAX_RECORD_BYTES {
                let cause = format!("the line has more than {} MiB", MAX_RECORD_BYTES >> 20);
                out.flaws.push(Flaw::fatal(self.count, cause));
                break;
            }
            match simdutf8::basic::from_utf8(line).map(|text| (self.parse)(text, &mut out.records)) {
                Ok(Ok(())) => {}
                Ok(Err(trouble)) => out.flaws.push(trouble.at(self.count, line)),
                Err(_) => out.flaws.push(Flaw::not_utf8(self.count, line)),
            }
            self.input.consume(length);
        }
        Ok(true)
    }

    fn position(&self) -> u64 {
        self.input.offset()
    }

    fn origin(&self) -> u64 {
        self.origin
    }

    fn last_line(&self) -> u64 {
        self.count
    }
}
