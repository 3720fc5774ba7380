//! When an operator lets its results go, and which rows come too late for that.

use riffle::engine::TimeRules;
use riffle::{Counter, Result, Timestamp};

use super::{Ctx, Runtime};
use crate::plan::Clock;
use crate::value::Value;

/// The watermark reaches it only at the end of the input.
pub(super) const END_OF_INPUT: Timestamp = Timestamp::MAX - 1;

#[derive(Clone)]
pub(crate) enum Release {
    AtOnce,
    /// At the next multiple of so many milliseconds.
    Bundled(i64),
    AtEnd,
    /// With the position of the window's end.
    WithWindow(usize, Clock),
    /// Both as `WithWindow` and as `Bundled`.
    Early(usize, Clock, i64),
}

/// Opens the operator's timers, and gives the counter of its late rows.
pub(super) fn open_timers(runtime: &mut Runtime<'_>, rules: TimeRules) -> Result<Counter> {
    runtime.set_time_rules(rules);
    runtime.counter("numLateRecordsDropped")
}

impl Release {
    /// Whether an event-time timer emits the last results, after which the key's state goes.
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::AtEnd | Self::WithWindow(..) | Self::Early(..))
    }

    #[inline]
    pub(super) fn is_late(&self, row: &[Value], ctx: &Ctx<'_>, late: &Counter) -> bool {
        let is_late = matches!(self, Self::WithWindow(end, clock) | Self::Early(end, clock, _) if clock.due(row[*end].moment().millis) <= ctx.current_watermark());
        if is_late {
            late.inc();
        }
        is_late
    }

    pub(super) fn schedule(&self, row: &[Value], ctx: &mut Ctx<'_>) {
        if let Self::Bundled(latency) | Self::Early(.., latency) = self {
            ctx.register_processing_time_timer((ctx.current_processing_time() / latency + 1) * latency);
        }
        match self {
            Self::AtOnce | Self::Bundled(_) => {}
            Self::AtEnd => ctx.register_event_time_timer(END_OF_INPUT),
            Self::WithWindow(end, clock) | Self::Early(end, clock, _) => {
                ctx.register_event_time_timer(clock.due(row[*end].moment().millis))
            }
        }
    }
}

impl Clock {
    /// That of a row, as a local time.
    #[inline]
    pub(super) fn time_of(&self, row: &[Value], position: Option<usize>, ctx: &Ctx<'_>) -> Result<i64> {
        match position.map(|it| &row[it]) {
            Some(Value::Null) => Err("the time of a window is NULL; filter such rows out".into()),
            time => {
                Ok(self.local(time.map_or_else(|| ctx.current_processing_time(), |it| it.moment().millis)))
            }
        }
    }

    /// No row is late in processing time.
    #[inline]
    pub(super) fn has_passed(&self, end: i64, ctx: &Ctx<'_>) -> bool {
        !self.is_processing_time && self.due(end) <= ctx.current_watermark()
    }

    pub(super) fn await_end(&self, end: i64, ctx: &mut Ctx<'_>) {
        match self.is_processing_time {
            // Rows can still come within the window's last millisecond.
            true => ctx.register_processing_time_timer(self.due(end) + 1),
            false => ctx.register_event_time_timer(self.due(end)),
        }
    }

    /// Whether a timer at `time` is that of this end, or of a later one.
    pub(super) fn is_due(&self, end: i64, time: Timestamp) -> bool {
        self.due(end) + i64::from(self.is_processing_time) <= time
    }
}
