//! The configuration keys that a query depends on.

use std::time::Duration;

use riffle_protocol::config::{RuntimeMode, Settings};

use crate::value::time::Zone;

#[derive(Clone)]
pub(crate) struct Config {
    pub zone: Zone,
    pub is_batch: bool,
    pub state_ttl: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub mini_batch: Option<Duration>,
    /// In milliseconds.
    pub early_fire_delay: Option<i64>,
    pub watermark_interval: Duration,
    pub has_duplicate_changes: bool,
    pub drops_null_rows: bool,
    pub enforces_lengths: bool,
    pub requires_on_conflict: bool,
    /// `None` leaves it to the planner.
    pub materializes: Option<bool>,
}

/// The index of the choice.
fn choice(key: &str, value: &str, choices: &[&str]) -> Result<usize, String> {
    let found = choices.iter().position(|it| it.eq_ignore_ascii_case(value));
    found.ok_or_else(|| format!("`{key}` can only be `{}`", choices.join("` or `")))
}

impl Config {
    pub fn of(settings: &Settings) -> Result<Self, String> {
        let unless_zero = |duration: Duration| Some(duration).filter(|it| !it.is_zero());
        choice("table.exec.legacy-cast-behaviour", &settings.legacy_cast_behaviour, &["DISABLED"])?;
        choice(
            "table.exec.sink.nested-constraint-enforcer",
            &settings.nested_constraint_enforcer,
            &["IGNORE"],
        )?;
        choice("table.sql-dialect", &settings.sql_dialect, &["default"])?;
        if settings.column_expansion_strategy.is_some() {
            return Err(
                "`table.column-expansion-strategy` is not supported; name the columns instead of `*`".into(),
            );
        }
        if settings.runtime_mode == RuntimeMode::Automatic {
            return Err("SQL needs `execution.runtime-mode` to be `STREAMING` or `BATCH`".into());
        }
        let materializes = choice(
            "table.exec.sink.upsert-materialize",
            &settings.upsert_materialize,
            &["AUTO", "FORCE", "NONE"],
        )?;
        Ok(Self {
            zone: match settings.local_time_zone.as_str() {
                "default" => Zone::of_machine(),
                name => Zone::named(name).map_err(|why| format!("`table.local-time-zone`: {why}"))?,
            },
            is_batch: settings.runtime_mode == RuntimeMode::Batch,
            state_ttl: unless_zero(settings.table_state_ttl),
            idle_timeout: unless_zero(settings.source_idle_timeout),
            mini_batch: unless_zero(settings.mini_batch_latency).filter(|_| settings.mini_batch_enabled),
            early_fire_delay: (settings.early_fire_enabled && settings.runtime_mode != RuntimeMode::Batch)
                .then(|| settings.early_fire_delay.as_millis().clamp(1, u32::MAX.into()) as i64),
            watermark_interval: settings.watermark_interval,
            has_duplicate_changes: settings.cdc_events_duplicate,
            drops_null_rows: choice(
                "table.exec.sink.not-null-enforcer",
                &settings.not_null_enforcer,
                &["ERROR", "DROP"],
            )? == 1,
            enforces_lengths: choice(
                "table.exec.sink.type-length-enforcer",
                &settings.type_length_enforcer,
                &["IGNORE", "TRIM_PAD"],
            )? == 1,
            requires_on_conflict: settings.require_on_conflict,
            materializes: (materializes > 0).then_some(materializes == 1),
        })
    }
}
