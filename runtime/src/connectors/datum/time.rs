//! Dates and times, as numbers and in ISO 8601.

use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::{SignedDuration, civil};

use super::{Fitted, Misfit};

/// The library's instants end before 9999-12-31, which often stands for "never". Its civil times do not.
const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

/// It is no part of the public API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time {
    /// What it means.
    pub kind: TimeKind,
    /// Since 1970 began, or since midnight.
    pub nanos: i128,
    /// The nanoseconds that 1 stands for, where a record has an integer for it.
    pub unit: i64,
}

/// It is no part of the public API.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeKind {
    /// A day.
    Date,
    /// A time of day.
    Clock,
    /// A date and a time without a zone.
    Local,
    /// A point in time.
    Instant,
}

impl Time {
    /// In nanoseconds.
    pub const MILLISECOND: i64 = 1_000_000;

    /// Text without an offset is taken to be in UTC.
    pub fn parse(text: &str, kind: TimeKind, unit: i64) -> Option<Self> {
        let since = match kind {
            TimeKind::Clock => text.parse::<civil::Time>().ok()?.duration_since(civil::Time::MIN),
            _ => {
                let pieces = Pieces::parse(text).ok()?;
                let offset = pieces.to_numeric_offset().map_or(0, |it| it.seconds());
                let time = pieces.date().to_datetime(pieces.time().unwrap_or(civil::Time::MIN));
                time.duration_since(EPOCH) - SignedDuration::from_secs(offset.into())
            }
        };
        Some(Self { kind, nanos: since.as_nanos(), unit })
    }

    /// That of a value which is one already, a count of `unit`, or text.
    #[cfg(feature = "avro")]
    pub(in crate::connectors) fn of(datum: &super::Datum, kind: TimeKind, unit: i64) -> Option<Self> {
        use super::Datum;
        match datum {
            Datum::Time(time) => Some(Self { kind, unit, ..*time }),
            Datum::Int(count) => Some(Self { kind, nanos: count.checked_mul(unit.into())?, unit }),
            Datum::Text(text) => Self::parse(text, kind, unit),
            _ => None,
        }
    }

    /// In its unit, rounded down.
    pub fn count(self) -> i128 {
        self.nanos.div_euclid(self.unit.into())
    }

    pub(in crate::connectors) fn text(self) -> Fitted<String> {
        let mut text = String::new();
        self.write(&mut text).map(|()| text)
    }

    pub(in crate::connectors) fn write(self, out: &mut String) -> Fitted<()> {
        const PRINTER: DateTimePrinter = DateTimePrinter::new();
        let time = SignedDuration::try_from_nanos_i128(self.nanos).and_then(|it| EPOCH.checked_add(it).ok());
        let time = time.ok_or_else(|| Misfit::new("the time is beyond the year 9999; is its unit right?"))?;
        let printed = match self.kind {
            TimeKind::Date => PRINTER.print_date(&time.date(), out),
            TimeKind::Clock => PRINTER.print_time(&time.time(), out),
            TimeKind::Local => PRINTER.print_datetime(&time, out),
            TimeKind::Instant => PRINTER.print_datetime(&time, &mut *out).map(|()| out.push('Z')),
        };
        printed.map_err(Misfit::new)
    }
}
