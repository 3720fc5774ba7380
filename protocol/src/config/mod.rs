//! Configuration, under Flink's keys and spellings.
//!
//! ```
//! use riffle_protocol::config::Settings;
//!
//! let mut settings = Settings::default();
//! settings.set("execution.checkpointing.interval", "2 s")?;
//! settings.check()?;
//! assert_eq!(settings.checkpoint_interval.as_secs(), 2);
//! # Ok::<(), riffle_protocol::config::ConfigError>(())
//! ```

mod error;
mod flink;
mod keys;
mod state;
#[cfg(test)]
mod tests;
mod value;
mod yaml;

use std::collections::BTreeMap;

pub use error::ConfigError;
use error::shown;
pub use flink::{ALIASES, IGNORED, REFUSED, canonical_key};
pub use keys::{KEYS, Key, Settings};
pub use value::{
    ClaimMode, FailoverStrategy, LogFormat, MemorySize, PortRange, RestartStrategy, Retention, RuntimeMode,
    SchedulerKind, Secret, Severity,
};
pub use yaml::{MAX_FILE_BYTES, flatten, parse_yaml};

/// The highest parallelism, and the most key groups.
pub const MAX_PARALLELISM: u32 = 32_768;
/// The highest value of `riffle.checkpoint.inline-limit` and of the inline threshold.
const MAX_INLINE_BYTES: u64 = 64 << 20;

/// The port of Flink's Prometheus reporter.
pub const DEFAULT_METRICS_PORT: u16 = 9249;
const PROMETHEUS_FACTORY: &str = "org.apache.flink.metrics.prometheus.PrometheusReporterFactory";

/// Reads a duration as configuration spells it. `name` is for the error.
///
/// ```
/// assert_eq!(riffle_protocol::config::parse_duration("timeout", "2 min")?.as_secs(), 120);
/// # Ok::<(), riffle_protocol::config::ConfigError>(())
/// ```
pub fn parse_duration(name: &str, text: &str) -> Result<std::time::Duration, ConfigError> {
    value::Value::parse(text.trim()).map_err(|expected| invalid(name, text, &expected))
}

/// As [`parse_duration`], for a number of bytes such as `128MB`.
pub fn parse_bytes(name: &str, text: &str) -> Result<u64, ConfigError> {
    let size: MemorySize =
        value::Value::parse(text.trim()).map_err(|expected| invalid(name, text, &expected))?;
    Ok(size.0)
}

impl Settings {
    /// Sets one key. Returns a warning for a key of Flink's that Riffle ignores.
    pub fn set(&mut self, key: &str, value: &str) -> Result<Option<String>, ConfigError> {
        Ok(self.set_all([(key, value)])?.pop())
    }

    /// Sets these keys, in order. Returns warnings, one for all the keys that are ignored for the same reason. The
    /// error names every key that is wrong.
    ///
    /// ```
    /// let pairs = [("heartbeat.timeot", "20 s"), ("heartbeat.interval", "often")];
    /// let error = riffle_protocol::config::Settings::default().set_all(pairs).unwrap_err().to_string();
    /// assert!(error.contains("`heartbeat.timeot`") && error.contains("`heartbeat.interval`"));
    /// ```
    pub fn set_all<'a>(
        &mut self,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Vec<String>, ConfigError> {
        let (mut keys_by_reason, mut errors) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (key, value) in pairs {
            let (key, value) = (canonical_key(key.trim()), value.trim());
            match self.assign(key, value) {
                Some(assigned) => {
                    errors.extend(assigned.err().map(|expected| invalid(key, value, &expected)))
                }
                None => match flink::reason_to_ignore(key, value) {
                    Ok(reason) => keys_by_reason.entry(reason).or_default().push(shown(key)),
                    Err(error) => errors.push(error),
                },
            }
        }
        ConfigError::from_all(errors)?;
        Ok(keys_by_reason.iter().map(|(reason, keys)| ignored(keys, reason)).collect())
    }

    /// The bytes that the durable edges into one operator may hold. Without storage for files, they are in the journal.
    pub fn unconsumed_limit(&self, has_files: bool) -> u64 {
        if has_files { self.max_unconsumed.0 } else { self.max_unconsumed.0.min(self.inline_limit.0) }
    }

    /// Checks ranges, and the keys against each other. Returns warnings.
    pub fn check(&self) -> Result<Vec<String>, ConfigError> {
        let mut errors = Vec::new();
        let up_to_max = format!("from 1 to {MAX_PARALLELISM}");
        for (key, value) in
            [("parallelism.default", self.parallelism), ("taskmanager.numberOfTaskSlots", self.task_slots)]
        {
            require(&mut errors, value.get() <= MAX_PARALLELISM, key, value, &up_to_max);
        }
        let groups = self.max_parallelism;
        let groups_in_range = groups == -1 || (1..=MAX_PARALLELISM.cast_signed()).contains(&groups);
        require(
            &mut errors,
            groups_in_range,
            "pipeline.max-parallelism",
            groups,
            &format!("-1, or {up_to_max}"),
        );
        for (key, size) in [
            ("riffle.checkpoint.inline-limit", self.inline_limit),
            ("execution.checkpointing.data-inline-threshold", self.inline_threshold),
        ] {
            require(
                &mut errors,
                size.0 <= MAX_INLINE_BYTES,
                key,
                size.0,
                &format!("at most {} mb", MAX_INLINE_BYTES >> 20),
            );
        }
        for (key, duration) in [
            ("execution.checkpointing.interval", self.checkpoint_interval),
            ("execution.checkpointing.timeout", self.checkpoint_timeout),
            ("heartbeat.interval", self.heartbeat_interval),
            ("slot.request.timeout", self.slot_request_timeout),
        ] {
            require(&mut errors, duration.as_millis() >= 10, key, duration, "at least 10 ms");
        }
        let (multiplier, jitter) = (self.backoff_multiplier, self.backoff_jitter);
        require(
            &mut errors,
            multiplier >= 1.0,
            "restart-strategy.exponential-delay.backoff-multiplier",
            multiplier,
            "at least 1",
        );
        require(
            &mut errors,
            jitter <= 1.0,
            "restart-strategy.exponential-delay.jitter-factor",
            jitter,
            "from 0 to 1",
        );
        let unconsumed = self.max_unconsumed.0;
        require(
            &mut errors,
            unconsumed >= 1 << 10,
            "riffle.exchange.max-unconsumed-size",
            unconsumed,
            "at least 1 kb",
        );
        if let Some(id) = &self.job_id {
            let plain =
                id.len() <= 128 && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
            if !plain {
                errors.push(invalid("riffle.job-id", id, "up to 128 letters, digits, `-` and `_`"));
            }
        }
        if let Some(class) = self.metrics_factory.as_ref().filter(|class| *class != PROMETHEUS_FACTORY) {
            errors.push(invalid("metrics.reporter.prom.factory.class", class, PROMETHEUS_FACTORY));
        }
        require(
            &mut errors,
            !self.savepoint_on_finish || self.savepoint_dir.is_some() || self.checkpoint_dir.is_some(),
            "riffle.savepoint-on-finish",
            true,
            "false, unless `execution.checkpointing.savepoint-dir` says where the savepoint goes",
        );
        let mut warnings = self.check_heartbeats(&mut errors);
        warnings.extend(self.state_warnings());
        ConfigError::from_all(errors).map(|()| warnings)
    }

    fn check_heartbeats(&self, errors: &mut Vec<ConfigError>) -> Vec<String> {
        let interval = self.heartbeat_interval;
        let mut warnings = Vec::new();
        for (key, timeout) in [
            ("heartbeat.timeout", Some(self.heartbeat_timeout)),
            ("riffle.resourcemanager.heartbeat-timeout", self.slot_report_timeout),
        ] {
            let Some(timeout) = timeout else { continue };
            require(
                errors,
                timeout > interval,
                key,
                timeout,
                &format!("longer than `heartbeat.interval` ({interval:?})"),
            );
            if timeout < interval * 5 {
                warnings.push(format!(
                    "`{key}` ({timeout:?}) is under five times `heartbeat.interval` ({interval:?}): \
                     a short pause may be taken for a lost TaskManager"
                ));
            }
        }
        warnings
    }
}

fn require(
    errors: &mut Vec<ConfigError>,
    holds: bool,
    key: &str,
    value: impl std::fmt::Debug,
    expected: &str,
) {
    errors.extend((!holds).then(|| invalid(key, &format!("{value:?}"), expected)));
}

fn invalid(key: &str, value: &str, expected: &str) -> ConfigError {
    ConfigError::InvalidValue { key: key.to_owned(), value: value.to_owned(), expected: expected.to_owned() }
}

fn ignored(keys: &[String], reason: &str) -> String {
    match keys {
        [key] => format!("configuration key `{key}` is ignored: {reason}"),
        _ => format!("configuration keys `{}` are ignored: {reason}", keys.join("`, `")),
    }
}
