//! Days, weeks and months as the clocks of a time zone show them.

use std::fmt::{self, Write};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, ToSpan};

use super::TimeWindow;
use crate::{Result, Timestamp};

/// Divides time into the days, weeks or months of a time zone, through daylight saving: a day may have 23 or 25 hours.
///
/// It is for [`Windows::calendar`](crate::Windows::calendar) and
/// [`FileSink::bucket_by_calendar`](crate::connectors::FileSink::bucket_by_calendar). Make it once, where the job is built.
///
/// ```
/// let days = riffle::Calendar::days("Europe/Berlin")?;
/// let reports = riffle::Windows::calendar(days);
/// assert!(riffle::Calendar::months("Europe/Berlim").is_err());
/// # riffle::Result::<()>::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    unit: Unit,
    /// It is never freed, since [`Windows`](crate::Windows) are `Copy`.
    zone: &'static TimeZone,
}

#[derive(Clone, Copy, Debug)]
enum Unit {
    Days,
    Weeks,
    Months,
}

impl Calendar {
    /// From midnight to midnight. `zone` is a name of the IANA database, such as `America/New_York` or `UTC`.
    pub fn days(zone: &str) -> Result<Self> {
        Self::of(Unit::Days, zone)
    }

    /// From Monday to Sunday.
    pub fn weeks(zone: &str) -> Result<Self> {
        Self::of(Unit::Weeks, zone)
    }

    /// From the first of each month.
    pub fn months(zone: &str) -> Result<Self> {
        Self::of(Unit::Months, zone)
    }

    fn of(unit: Unit, name: &str) -> Result<Self> {
        let unknown = |_| format!("there is no time zone `{name}`; name one as in `Europe/Berlin` or `UTC`");
        Ok(Self { unit, zone: Box::leak(Box::new(TimeZone::get(name.trim()).map_err(unknown)?)) })
    }

    /// The period that holds `time`, with its first day.
    fn period_of(self, time: Timestamp) -> Result<(Date, TimeWindow), jiff::Error> {
        let day = self.zone.to_datetime(jiff::Timestamp::from_millisecond(time)?).date();
        let (first, length): (_, Span) = match self.unit {
            Unit::Days => (day, 1.day()),
            Unit::Weeks => (day.checked_sub(day.weekday().to_monday_zero_offset().days())?, 7.days()),
            Unit::Months => (day.first_of_month(), 1.month()),
        };
        let start = |day: Date| self.zone.to_timestamp(day.into()).map(|it| it.as_millisecond());
        // Where clocks are set back across midnight, the old date shows again after the new one has begun.
        let next = first.checked_add(length)?;
        let first = if start(next)? <= time { next } else { first };
        Ok((first, TimeWindow { start: start(first)?, end: start(first.checked_add(length)?)? }))
    }

    pub(crate) fn window_of(self, time: Timestamp) -> Result<TimeWindow> {
        let beyond =
            |_| format!("the timestamp {time} is beyond the calendar; it must count milliseconds since 1970");
        Ok(self.period_of(time).map_err(beyond)?.1)
    }

    /// Appends a name such as `date=2026-03-01`, `week=2026-W09` or `month=2026-03`.
    pub(crate) fn write_name(self, time: Timestamp, out: &mut String) {
        let (label, format) = match self.unit {
            Unit::Days => ("date", "%F"),
            Unit::Weeks => ("week", "%G-W%V"),
            Unit::Months => ("month", "%Y-%m"),
        };
        _ = match self.period_of(time) {
            Ok((first, _)) => write!(out, "{label}={}", first.strftime(format)),
            Err(_) => write!(out, "{label}=out-of-range"),
        };
    }
}

/// Snapshots store this text, so it must not change.
impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = ["days", "weeks", "months"][self.unit as usize];
        write!(f, "{unit} in {}", self.zone.iana_name().unwrap_or("UTC"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_follow_the_clocks_of_their_zone() {
        let millis = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let [days, weeks, months] = [Calendar::days, Calendar::weeks, Calendar::months];
        for (calendar, zone, time, name, start, hours) in [
            (days, "Europe/Berlin", "2026-03-29T12:00Z", "date=2026-03-29", "2026-03-28T23:00Z", 23),
            (days, "Europe/Berlin", "2026-10-24T22:00Z", "date=2026-10-25", "2026-10-24T22:00Z", 25),
            // That day had no midnight.
            (days, "America/Sao_Paulo", "2018-11-04T03:00Z", "date=2018-11-04", "2018-11-04T03:00Z", 23),
            // A minute into that day, the clocks went back to the one before.
            (days, "America/Goose_Bay", "2010-11-07T03:30Z", "date=2010-11-07", "2010-11-07T03:00Z", 25),
            (weeks, "America/New_York", "2026-03-09T03:59Z", "week=2026-W10", "2026-03-02T05:00Z", 167),
            (weeks, "Asia/Kolkata", "2027-01-01T00:00Z", "week=2026-W53", "2026-12-27T18:30Z", 168),
            (months, "Australia/Sydney", "2026-03-31T13:00Z", "month=2026-04", "2026-03-31T13:00Z", 721),
            (months, "UTC", "1968-02-29T23:59Z", "month=1968-02", "1968-02-01T00:00Z", 696),
        ] {
            let (calendar, start, mut written) = (calendar(zone).unwrap(), millis(start), String::new());
            let window = TimeWindow { start, end: start + hours * 3_600_000 };
            for time in [window.start, millis(time), window.max_timestamp()] {
                assert_eq!(calendar.window_of(time).unwrap(), window, "{name}");
            }
            calendar.write_name(millis(time), &mut written);
            assert_eq!(written, name);
        }
        assert!(days("UTC").unwrap().window_of(i64::MAX).unwrap_err().to_string().contains("milliseconds"));
    }
}
