//! Notices an event from far in the future. The watermark follows it, so all later events are late.

use std::time::SystemTime;

use super::{NO_TIMESTAMP, OperatorContext, TaskIo, Timestamp, millis};

const HOUR_MS: i64 = 3_600_000;
/// A timestamp this far ahead of the clock is wrong. Less may be a time zone.
const FUTURE_MS: i64 = 24 * HOUR_MS;
/// In old data the clock tells nothing. There a leap was wrong if this many records in a row stay an hour behind it.
const RECORDS_LEFT_BEHIND: usize = 100;

pub(super) struct Leaps {
    operator: String,
    /// How far the watermark stays behind the latest event.
    lag_ms: i64,
    io: TaskIo,
    suspect: Option<Leap>,
    has_warned: bool,
}

/// The furthest of the events that took their split's watermark ahead by more than an hour.
struct Leap {
    split: u64,
    timestamp: Timestamp,
    is_ahead_of_clock: bool,
    left_behind: usize,
}

impl Leaps {
    pub fn new(lag_ms: i64, context: &OperatorContext) -> Self {
        Self {
            operator: context.name.clone(),
            lag_ms,
            io: context.io.clone(),
            suspect: None,
            has_warned: false,
        }
    }

    /// Takes the latest timestamp of `count` records of a split, whose watermark was `watermark`.
    pub fn observe(&mut self, split: u64, latest: Timestamp, count: usize, watermark: Timestamp) {
        if self.has_warned || latest == NO_TIMESTAMP {
            return;
        }
        let is_furthest = self.suspect.as_ref().is_none_or(|leap| latest > leap.timestamp);
        if latest.saturating_sub(self.lag_ms) > watermark.saturating_add(HOUR_MS) && is_furthest {
            let now = millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            let is_ahead_of_clock = latest > now.saturating_add(FUTURE_MS);
            self.suspect = Some(Leap { split, timestamp: latest, is_ahead_of_clock, left_behind: 0 });
            self.io.mailbox.wants_place.set(true);
        } else if let Some(leap) = self.suspect.as_mut().filter(|leap| leap.split == split) {
            let is_behind = latest < watermark.saturating_sub(HOUR_MS);
            leap.left_behind = if is_behind { leap.left_behind + count } else { 0 };
        }
    }

    /// Call it between batches, when the source has said what it had read.
    pub fn warn_if_due(&mut self) {
        let has_left_many = |leap: &Leap| leap.left_behind >= RECORDS_LEFT_BEHIND;
        let Some(leap) = self.suspect.take_if(|leap| leap.is_ahead_of_clock || has_left_many(leap)) else {
            return;
        };
        self.has_warned = true;
        let time = jiff::Timestamp::from_millisecond(leap.timestamp)
            .map_or_else(|_| format!("{} ms after 1970", leap.timestamp), |time| time.to_string());
        let place = self.io.mailbox.noted_place.lock().take().map(|place| format!(" ({place})"));
        let message = format!(
            "`{}` has read an event of {time}{}, far ahead of {}. The watermark follows it, so later events are \
             late: cap the timestamp where it is assigned, or leave such events out before that",
            self.operator,
            place.unwrap_or_default(),
            if leap.is_ahead_of_clock { "the clock" } else { "those after it" },
        );
        tracing::warn!("{message}.");
        self.io.warn(message);
    }
}
