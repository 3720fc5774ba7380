//! Where windows start and end, and when they are due. Their bounds are local times, as in Flink.

use std::fmt;

use crate::expr::ColumnId;
use crate::value::time::{DAY, Zone, add_months, date_of};
use crate::value::{Moment, Value};

/// Lengths in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    /// Windows that tumble have a slide of their size.
    Sliding {
        size: i64,
        slide: i64,
        offset: i64,
    },
    Cumulating {
        size: i64,
        step: i64,
        offset: i64,
    },
    /// Windows of so many months, counted from 1970. With a step they cumulate, and otherwise they tumble.
    Months {
        months: i64,
        step: Option<i64>,
    },
    Session {
        gap: i64,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Clock {
    pub is_processing_time: bool,
    /// Of a time that is an instant, unless that is UTC.
    pub zone: Option<Zone>,
}

#[derive(Clone, Debug)]
pub(crate) struct Windowing {
    pub shape: Shape,
    pub clock: Clock,
}

#[derive(Clone)]
pub(crate) struct Window {
    pub windowing: Windowing,
    pub time: ColumnId,
    /// `window_start`, `window_end` and `window_time`.
    pub bounds: [ColumnId; 3],
}

impl Clock {
    #[inline]
    pub fn local(&self, instant: i64) -> i64 {
        self.zone.as_ref().map_or(instant, |zone| instant + zone.offset_at(instant))
    }

    /// The instant at which the window with this end is complete.
    #[inline]
    pub fn due(&self, end: i64) -> i64 {
        let (last, Some(zone)) = (end - 1, &self.zone) else { return end - 1 };
        match zone.offsets_of(Moment::from_millis(last)) {
            // The clocks skip that time.
            [before, after] if before < after => zone.next_change(last - after).unwrap_or(last - before),
            [_, after] => last - after,
        }
    }

    /// The values of a window's three columns.
    pub fn bounds(&self, start: i64, end: i64) -> [Value; 3] {
        let last = Moment::from_millis(end - 1);
        [
            Value::timestamp(start),
            Value::timestamp(end),
            self.zone.as_ref().map_or(last, |it| it.to_instant(last)).into(),
        ]
    }
}

/// The first multiple of `length` after `time`, counted from `offset`.
#[inline]
fn next_after(time: i64, length: i64, offset: i64) -> i64 {
    time - (time - offset).rem_euclid(length) + length
}

/// The start of the window of so many months that holds `time`, or of the one that is `later` windows on.
fn start_of_months(time: i64, months: i64, later: i64) -> i64 {
    let date = date_of(time.div_euclid(DAY));
    let month = (i64::from(date.year()) - 1970) * 12 + i64::from(date.month()) - 1;
    add_months(0, (month.div_euclid(months) + later) * months) * DAY
}

/// A slice is a stretch of time in which no window starts or ends. All of this is for windows other than sessions.
impl Shape {
    pub fn tumbles(self) -> bool {
        matches!(self, Self::Sliding { size, slide, .. } if size == slide)
            || matches!(self, Self::Months { step: None, .. })
    }

    pub fn cumulates(self) -> bool {
        matches!(self, Self::Cumulating { .. } | Self::Months { step: Some(_), .. })
    }

    /// The end of the slice of a local time.
    #[inline]
    pub fn slice_of(self, time: i64) -> i64 {
        match self {
            Self::Sliding { size, slide, offset } if size % slide != 0 => {
                self.first_end(time).min(next_after(time, slide, offset))
            }
            _ => self.first_end(time),
        }
    }

    /// The end of the first window that ends after `time`.
    #[inline]
    pub fn first_end(self, time: i64) -> i64 {
        match self {
            Self::Sliding { size, slide, offset } => next_after(time, slide, offset + size),
            Self::Cumulating { step, offset, .. } => next_after(time, step, offset),
            Self::Months { step: Some(step), .. } => next_after(time, step, 0),
            Self::Months { .. } => self.last_end(time),
            Self::Session { gap } => time + gap,
        }
    }

    /// The end of the last window that starts no later than `time`.
    #[inline]
    pub fn last_end(self, time: i64) -> i64 {
        match self {
            Self::Sliding { size, slide, offset } => next_after(time, slide, offset) - slide + size,
            Self::Cumulating { size, offset, .. } => next_after(time, size, offset),
            // The calendar ends in 9999, and a window must end after its rows.
            Self::Months { months, .. } => start_of_months(time, months, 1).max(next_after(time, DAY, 0)),
            Self::Session { gap } => time + gap,
        }
    }

    pub fn start_of(self, end: i64) -> i64 {
        match self {
            Self::Cumulating { size, .. } => self.last_end(end - 1) - size,
            Self::Months { months, .. } => start_of_months(end - 1, months, 0),
            Self::Sliding { size, .. } | Self::Session { gap: size } => end - size,
        }
    }

    /// Of the windows that hold a local time.
    pub fn ends_of(self, time: i64) -> impl Iterator<Item = i64> {
        let last = self.last_end(time);
        std::iter::successors(Some(self.first_end(time)).filter(|it| *it <= last), move |&end| {
            (end < last).then(|| self.first_end(end))
        })
    }
}

/// It is part of what state means, so it must not change between releases.
impl fmt::Display for Windowing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = match self.shape {
            Shape::Sliding { size, slide, offset } if size == slide => {
                write!(f, "TUMBLE {size} ms").map(|()| offset)
            }
            Shape::Sliding { size, slide, offset } => {
                write!(f, "HOP {size} ms every {slide} ms").map(|()| offset)
            }
            Shape::Cumulating { size, step, offset } => {
                write!(f, "CUMULATE {size} ms every {step} ms").map(|()| offset)
            }
            Shape::Months { months, step: None } => write!(f, "TUMBLE {months} months").map(|()| 0),
            Shape::Months { months, step: Some(step) } => {
                write!(f, "CUMULATE {months} months every {step} ms").map(|()| 0)
            }
            Shape::Session { gap } => write!(f, "SESSION {gap} ms").map(|()| 0),
        }?;
        if offset != 0 {
            write!(f, " offset {offset} ms")?;
        }
        self.clock.zone.iter().try_for_each(|zone| write!(f, " in {}", zone.name()))?;
        f.write_str(if self.clock.is_processing_time { " of processing time" } else { "" })
    }
}
