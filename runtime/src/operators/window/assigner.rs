//! Which windows a record belongs to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Calendar;
use super::slices::Slicing;
use crate::Timestamp;
use crate::operators::TimeDomain;
use crate::task::millis;

/// Each record is added to every sliding window that covers it.
const MAX_WINDOWS_OF_A_RECORD: i64 = 100_000;

/// The bounds of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TimeWindow {
    /// The first timestamp that belongs to it.
    pub start: Timestamp,
    /// The first timestamp after it.
    pub end: Timestamp,
}

impl TimeWindow {
    /// The last timestamp that belongs to it. It fires when the watermark gets there, and its output has this
    /// timestamp.
    #[inline]
    pub fn max_timestamp(&self) -> Timestamp {
        self.end.saturating_sub(1)
    }
}

/// A way to divide time into windows: Flink's window assigners. Lengths count in whole milliseconds.
///
/// ```
/// use std::time::Duration;
/// use riffle::Windows;
///
/// const HOUR: Duration = Duration::from_secs(3600);
/// let shifts_from_six = Windows::tumbling(8 * HOUR).with_offset_millis(6 * 3_600_000);
/// let last_hour_each_minute = Windows::sliding(HOUR, HOUR / 60).in_processing_time();
/// let visits = Windows::session(HOUR / 2);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    pub(crate) shape: Shape,
    offset_ms: i64,
    shares_slices: bool,
    pub(super) early_interval_ms: Option<i64>,
    pub(crate) domain: TimeDomain,
}

/// In milliseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Aligned { size: i64, slide: i64 },
    Calendar(Calendar),
    Session { gap: i64 },
}

impl Windows {
    /// Windows of event time that follow each other without gaps, starting at multiples of `size`.
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// Windows of event time that start at each multiple of `slide`, and so may overlap.
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        Self::of(Shape::Aligned { size: millis(size), slide: millis(slide) })
    }

    /// Windows of event time that last as long as a key's records are at most `gap` apart, and `gap` beyond.
    pub fn session(gap: Duration) -> Self {
        Self::of(Shape::Session { gap: millis(gap) })
    }

    /// Windows of event time that are the days, weeks or months of a time zone.
    pub fn calendar(calendar: Calendar) -> Self {
        Self::of(Shape::Calendar(calendar))
    }

    /// Also fires each window before its end, with all that it holds so far: at each multiple of `interval` of the windows'
    /// time, if it has had a record since it last fired. [`WindowContext::is_early`](crate::WindowContext::is_early) tells such
    /// a firing from the last.
    ///
    /// ```
    /// # use riffle::{Calendar, Windows};
    /// let today_so_far = Windows::calendar(Calendar::days("Asia/Tokyo")?).fire_early_every(std::time::Duration::from_secs(60));
    /// # riffle::Result::<()>::Ok(())
    /// ```
    #[must_use]
    pub fn fire_early_every(self, interval: Duration) -> Self {
        Self { early_interval_ms: Some(millis(interval)), ..self }
    }

    /// Shifts the starts of tumbling or sliding windows.
    #[must_use]
    pub fn with_offset_millis(self, offset: i64) -> Self {
        Self { offset_ms: offset, ..self }
    }

    /// Groups records by when they arrive, and fires by the machine's clock.
    #[must_use]
    pub fn in_processing_time(self) -> Self {
        Self { domain: TimeDomain::ProcessingTime, ..self }
    }

    /// Makes sliding windows add each record to one slice of time, and merge a window's slices when it fires. A key
    /// then takes memory only for the slices in which it had records, and a record takes no longer for having many windows.
    ///
    /// The function must allow it. An [`AggregateFunction`](crate::AggregateFunction) needs a true `merge`. The closure of
    /// `reduce` is also given results as its next record, so it must add up, as `total.count += next.count` does and
    /// `total.count += 1` does not. `process` gets the records in the order of their slices.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let last_day = riffle::Windows::sliding(Duration::from_secs(86_400), Duration::from_secs(60)).share_slices();
    /// ```
    #[must_use]
    pub fn share_slices(self) -> Self {
        Self { shares_slices: true, ..self }
    }

    /// `None` unless the windows overlap and share their slices.
    pub(super) fn slicing(&self) -> Option<Slicing> {
        match self.shape {
            Shape::Aligned { size, slide } if self.shares_slices && size > slide && slide > 0 => {
                Some(Slicing::new(size, slide, self.offset_ms))
            }
            _ => None,
        }
    }

    fn of(shape: Shape) -> Self {
        Self {
            shape,
            offset_ms: 0,
            shares_slices: false,
            early_interval_ms: None,
            domain: TimeDomain::EventTime,
        }
    }

    /// The name of Flink's assigner.
    pub(crate) fn kind(&self) -> &'static str {
        let names = match self.shape {
            Shape::Aligned { size, slide } if size == slide => {
                ["TumblingEventTimeWindows", "TumblingProcessingTimeWindows"]
            }
            Shape::Aligned { .. } => ["SlidingEventTimeWindows", "SlidingProcessingTimeWindows"],
            Shape::Calendar(_) => ["CalendarEventTimeWindows", "CalendarProcessingTimeWindows"],
            Shape::Session { .. } => ["EventTimeSessionWindows", "ProcessingTimeSessionWindows"],
        };
        names[usize::from(self.domain == TimeDomain::ProcessingTime)]
    }

    /// All that decides which windows there are. Snapshots store this text, so it must not change.
    pub(crate) fn definition(&self) -> String {
        let domain = if self.domain == TimeDomain::EventTime { "event" } else { "processing" };
        match self.shape {
            Shape::Aligned { size, slide } => {
                let offset = self.offset_ms.rem_euclid(slide.max(1));
                let slices = if self.slicing().is_some() { ", in slices" } else { "" };
                format!("of {size} ms of {domain} time, every {slide} ms from {offset}{slices}")
            }
            Shape::Calendar(calendar) => format!("{calendar}, of {domain} time"),
            Shape::Session { gap } => format!("sessions of {domain} time with a gap of {gap} ms"),
        }
    }

    pub(crate) fn mistake(&self) -> Option<String> {
        Some(match self.shape {
            Shape::Aligned { size: 0, .. } | Shape::Aligned { slide: 0, .. } | Shape::Session { gap: 0 } => {
                "a window's size, slide or gap must be at least 1 ms".into()
            }
            Shape::Aligned { size, slide }
                if size / slide > MAX_WINDOWS_OF_A_RECORD && !self.shares_slices =>
            {
                format!(
                    "windows of {size} ms every {slide} ms put each record into {} windows; the limit is \
                 {MAX_WINDOWS_OF_A_RECORD}, so use a longer slide or `share_slices`",
                    size / slide
                )
            }
            Shape::Session { .. } if self.offset_ms != 0 => "session windows cannot have an offset".into(),
            Shape::Calendar(_) if self.offset_ms != 0 => "windows of a calendar cannot have an offset".into(),
            _ if self.early_interval_ms == Some(0) => {
                "the interval of early firings must be at least 1 ms".into()
            }
            _ if self.early_interval_ms.is_some() && self.slicing().is_some() => {
                "windows that share their slices cannot fire early; leave out `share_slices`".into()
            }
            _ => return None,
        })
    }

    /// The starts of windows that begin every `slide`.
    pub(crate) fn grid(&self, slide: i64) -> Grid {
        Grid { slide, known_start: self.offset_ms }
    }
}

/// The times at which aligned windows start.
pub(crate) struct Grid {
    slide: i64,
    /// The start that was found last. Most records are near the one before, which saves a division.
    known_start: Timestamp,
}

impl Grid {
    /// The windows of `size` that cover `timestamp`, the latest first.
    #[inline]
    pub fn windows(&mut self, timestamp: Timestamp, size: i64) -> impl Iterator<Item = TimeWindow> + use<> {
        let (slide, nearest) = (self.slide, self.since_start(timestamp));
        let distances = std::iter::successors(Some(nearest), move |distance| distance.checked_add(slide));
        distances.take_while(move |&distance| distance < size).map(move |distance| TimeWindow {
            start: timestamp.saturating_sub(distance),
            end: timestamp.saturating_add(size - distance),
        })
    }

    /// The window that covers `timestamp`, if windows of `size` tumble.
    #[inline]
    pub fn only_window(&mut self, timestamp: Timestamp, size: i64) -> Option<TimeWindow> {
        if size == self.slide { self.windows(timestamp, size).next() } else { None }
    }

    #[inline]
    fn since_start(&mut self, timestamp: Timestamp) -> i64 {
        if let Some(distance) =
            timestamp.checked_sub(self.known_start).filter(|it| (0..self.slide).contains(it))
        {
            return distance;
        }
        let difference = timestamp.rem_euclid(self.slide) - self.known_start.rem_euclid(self.slide);
        let distance = if difference < 0 { difference + self.slide } else { difference };
        self.known_start = timestamp.checked_sub(distance).unwrap_or(self.known_start);
        distance
    }
}
