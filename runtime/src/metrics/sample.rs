//! A task's figures at one moment, and the rates that follow from earlier moments.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// The span of the rates that Prometheus gets, as in Flink.
pub(super) const LONG_WINDOW: Duration = Duration::from_secs(60);
/// The span of the rates that the JobManager gets, which someone may be watching.
pub(super) const SHORT_WINDOW: Duration = Duration::from_secs(5);
/// Bounds the history, however often it is read.
const RESOLUTION: Duration = Duration::from_secs(1);

/// What an attempt has done. It travels to the JobManager with each heartbeat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskSample {
    /// Over channels, as in Flink: nothing comes into a source, and nothing goes out of a sink.
    pub records_in: Flow,
    pub records_out: Flow,
    /// A batch that is moved within a process counts about what its records take in memory.
    pub bytes_in: Flow,
    pub bytes_out: Flow,
    /// The three rates add up to 1000 while the task is RUNNING.
    pub busy_ms: Flow,
    pub idle_ms: Flow,
    pub backpressured_ms: Flow,
    /// What its source emitted.
    pub read: Flow,
    /// What its sinks took.
    pub written: Flow,
    /// That of its input or, if it reads a source, the highest that it has emitted.
    pub watermark: Option<i64>,
    /// See [`SubtaskLoad`](riffle_protocol::api::SubtaskLoad).
    pub backlog: Option<u64>,
    pub splits: Option<u32>,
    /// A task has at most one keyed operator, at its head.
    pub state: Option<StateSample>,
}

impl TaskSample {
    /// Its totals alone, for a task that has ended or is not heard from.
    pub fn without_rates(mut self) -> Self {
        let Self {
            records_in,
            records_out,
            bytes_in,
            bytes_out,
            read,
            written,
            busy_ms,
            idle_ms,
            backpressured_ms,
            ..
        } = &mut self;
        let times = [busy_ms, idle_ms, backpressured_ms];
        for flow in [records_in, records_out, bytes_in, bytes_out, read, written].into_iter().chain(times) {
            flow.per_second = 0.0;
        }
        self
    }
}

/// The keyed state of one subtask of an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateSample {
    /// How many keys have a value, added up over its states. It is an estimate unless all are cached.
    pub entries: u64,
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    /// Look-ups of a key in this attempt. A miss is one that read the key's state from the store.
    pub hits: u64,
    pub misses: u64,
}

/// An attempt's total, and how fast it has been rising.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Flow {
    pub total: u64,
    pub per_second: f64,
}

/// Earlier readings of some totals. Only readers write it, so rates cost a task nothing.
pub(super) struct History<const N: usize>(VecDeque<(Instant, [u64; N])>);

impl<const N: usize> History<N> {
    pub fn starting(at: Instant) -> Self {
        Self([(at, [0; N])].into())
    }

    /// The rates since the latest reading that is at least `window` old, or else since the start.
    pub fn flows(&mut self, totals: [u64; N], now: Instant, window: Duration) -> [Flow; N] {
        let age = |reading: &(Instant, _)| now.saturating_duration_since(reading.0);
        if self.0.back().is_none_or(|last| age(last) >= RESOLUTION) {
            self.0.push_back((now, totals));
        }
        while self.0.get(1).is_some_and(|second| age(second) >= LONG_WINDOW) {
            self.0.pop_front();
        }
        let earlier = self.0.iter().rfind(|reading| age(reading) >= window).unwrap_or(&self.0[0]);
        // One batch in an attempt's first milliseconds is no rate.
        let seconds = age(earlier).max(RESOLUTION).as_secs_f64();
        std::array::from_fn(|index| Flow {
            total: totals[index],
            per_second: totals[index].saturating_sub(earlier.1[index]) as f64 / seconds,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_covers_its_window_and_the_history_stays_short() {
        let start = Instant::now();
        let mut history = History::starting(start);
        let mut rates = |tenth: u64| {
            // 100 a second for 100 s, and then nothing.
            let (total, now) = (tenth.min(1000) * 10, start + Duration::from_millis(tenth * 100));
            [SHORT_WINDOW, LONG_WINDOW].map(|it| history.flows([total], now, it)[0].per_second.round())
        };
        let seen: Vec<_> = (0..=1300).map(&mut rates).collect();
        assert_eq!(
            [seen[0], seen[5], seen[1000], seen[1300]],
            [[0.0; 2], [50.0; 2], [100.0; 2], [0.0, 50.0]]
        );
        assert_eq!(history.0.len(), 61);
    }
}
