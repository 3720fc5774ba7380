//! Names the part of a file that one read took, for the trace of a failure.

use std::ops::Range;

use super::bad_records::BadRecords;
use super::input::File;

/// Lines are counted from the start of the file. Beyond this, that would hold the restart up.
const MOST_COUNTED_BYTES: u64 = 64 << 20;

pub(super) struct Place {
    pub file: File,
    /// That of its decoder.
    pub origin: u64,
    /// The lines or rows after the first of these, counted from the origin.
    pub lines: Range<u64>,
    pub bytes: Range<u64>,
}

impl Place {
    pub fn describe(&self, counter: &mut BadRecords, may_read: bool) -> String {
        let Self { file, origin, lines, bytes } = self;
        let before = match *origin {
            0 => Some(0),
            ..=MOST_COUNTED_BYTES if may_read => counter.lines_before(file, *origin).ok(),
            _ => None,
        };
        let (location, unit) = (file.location(), counter.unit);
        match before.map(|before| (before + lines.start + 1, before + lines.end)) {
            Some((first, last)) if first >= last => format!("{location}, {unit} {last}"),
            Some((first, last)) => format!("{location}, {unit}s {first} to {last}"),
            None => format!("{location}, bytes {} to {}", bytes.start, bytes.end),
        }
    }
}
