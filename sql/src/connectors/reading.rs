//! What a plan asks of a source: which columns, and their event time.

use std::time::Duration;

use riffle::{DataStream, Result, Source, StreamEnv, WatermarkStrategy};

use super::{Identity, Options};
use crate::config::Config;
use crate::error::Checked;
use crate::expr::Expr;
use crate::plan::needs::{Need, Needs};
use crate::plan::{self, Plan};
use crate::row::{Row, RowKind, Shape};
use crate::types::Type;
use crate::value::Value;

/// A column, or a field of a row, and whether it is read.
#[derive(Clone)]
pub(crate) struct Target {
    pub name: String,
    pub ty: Type,
    /// Where its value goes, and how much of it is needed.
    pub place: Option<(usize, Need)>,
}

/// How a source's watermarks are emitted.
#[derive(Clone, Default)]
pub(crate) struct Watermarks {
    /// `None` is as Flink does for a connector without watermarks of its own: whenever they have risen by an interval.
    pub is_periodic: Option<bool>,
    idle_timeout: Option<Duration>,
    alignment: Option<(String, Duration)>,
}

#[derive(Clone)]
pub(crate) struct Reading {
    pub physical: Vec<Target>,
    /// The keys that are read, each with its position.
    pub metadata: Vec<(String, usize)>,
    pub width: usize,
    pub shape: Shape,
    pub identity: Identity,
    /// They are appended to the row: the time, and the watermark if it does not follow from that.
    times: Vec<Expr>,
    pub lag_ms: i64,
    pub least_step_ms: Option<i64>,
    watermarks: Watermarks,
}

impl Watermarks {
    pub fn of(options: &mut Options, is_periodic: Option<bool>) -> Checked<Self> {
        let strategy = options.choice("scan.watermark.emit.strategy", &["on-periodic", "on-event"])?;
        let (group, drift) = (
            options.text("scan.watermark.alignment.group"),
            options.duration("scan.watermark.alignment.max-drift")?,
        );
        if group.is_some() != drift.is_some() {
            return options.place.refuse(
                "`scan.watermark.alignment.group` and `scan.watermark.alignment.max-drift` need each other",
            );
        }
        let idle_timeout = options.duration("scan.watermark.idle-timeout")?;
        Ok(Self {
            is_periodic: strategy.map(|it| it == "on-periodic").or(is_periodic),
            idle_timeout,
            alignment: group.zip(drift),
        })
    }
}

impl Target {
    /// All are read, in order.
    pub fn all<'a>(columns: impl IntoIterator<Item = (&'a str, &'a Type)>) -> Vec<Self> {
        let target = |(index, (name, ty)): (usize, (&str, &Type))| Self {
            name: name.to_owned(),
            ty: ty.clone(),
            place: Some((index, Need::All)),
        };
        columns.into_iter().enumerate().map(target).collect()
    }

    /// The fields of a row of this type.
    pub fn fields(ty: &Type, need: &Need) -> Vec<Self> {
        let Type::Row(fields) = ty else { return Vec::new() };
        let mut all = Self::all(fields.iter().map(|(name, ty)| (name.as_str(), ty)));
        if let Need::Fields(needed) = need {
            all.iter_mut()
                .enumerate()
                .for_each(|(index, it)| it.place = needed.get(&index).map(|need| (index, need.clone())));
        }
        all
    }
}

impl Reading {
    pub fn new(
        plan: &Plan,
        source: &plan::Source,
        needed: &Needs,
        shape: Shape,
        identity: Identity,
        config: &Config,
    ) -> Self {
        let position = |column| needed.keys().position(|it| *it == column);
        let target = |(name, column): &(String, usize)| Target {
            name: name.clone(),
            ty: plan.columns[*column].ty.clone(),
            place: position(*column).zip(needed.get(column).cloned()),
        };
        let times = source.event_time.iter().flat_map(|it| [&it.time].into_iter().chain(&it.watermark));
        let mut watermarks = source.connector.watermarks();
        watermarks.idle_timeout = watermarks.idle_timeout.or(config.idle_timeout).filter(|it| !it.is_zero());
        Self {
            physical: source.physical.iter().map(target).collect(),
            metadata: source
                .metadata
                .iter()
                .filter_map(|(key, column)| Some((key.clone(), position(*column)?)))
                .collect(),
            width: needed.len(),
            shape,
            identity,
            times: times.map(|it| it.placed(&mut |column| position(column).unwrap_or(usize::MAX))).collect(),
            lag_ms: source.event_time.as_ref().map_or(0, |it| it.lag_ms),
            least_step_ms: match watermarks.is_periodic {
                Some(is_periodic) => (!is_periodic).then_some(0),
                None => Some(config.watermark_interval.as_millis() as i64),
            },
            watermarks,
        }
    }

    /// A row of NULLs.
    pub fn blank(&self) -> Vec<Value> {
        vec![Value::Null; self.width]
    }

    pub fn has_time(&self) -> bool {
        !self.times.is_empty()
    }

    /// Completes a row that a format has read.
    #[inline]
    pub fn finish(&self, row: &mut Row) -> Result<()> {
        row.shape = self.shape;
        for (index, time) in self.times.iter().enumerate() {
            time.append_to(&mut row.values)?;
            if index == 0 && row.values.last().is_some_and(Value::is_null) && row.kind != RowKind::Delete {
                return Err("the column that has the watermark is NULL; give it a default with `COALESCE` in a computed column".into());
            }
        }
        Ok(())
    }

    /// What the watermark trails.
    #[inline]
    pub fn time_of(row: &Row) -> i64 {
        if let Some(Value::Timestamp(time)) = row.values.last() { time.millis } else { i64::MIN }
    }

    pub fn strategy<T>(&self, time: impl Fn(&T) -> i64 + Send + Sync + 'static) -> WatermarkStrategy<T> {
        if !self.has_time() {
            return WatermarkStrategy::no_watermarks();
        }
        let strategy =
            WatermarkStrategy::trailing(self.lag_ms, self.least_step_ms).with_timestamp_assigner(time);
        let strategy =
            self.watermarks.idle_timeout.into_iter().fold(strategy, WatermarkStrategy::with_idleness);
        self.watermarks
            .alignment
            .iter()
            .fold(strategy, |it, (group, drift)| it.with_watermark_alignment(group, *drift))
    }

    pub fn add<S: Source>(
        &self,
        env: &StreamEnv,
        source: S,
        strategy: WatermarkStrategy<S::Record>,
        parallelism: Option<u32>,
    ) -> DataStream<S::Record> {
        let stream =
            env.from_source(source, strategy).name(&self.identity.name).uid(&self.identity.uid).planned(None);
        parallelism.into_iter().fold(stream, DataStream::set_parallelism)
    }

    /// Names an operator that follows the source, and is part of it for the plan.
    pub fn follow<T: riffle::Record>(
        &self,
        stream: DataStream<T>,
        what: &str,
        parallelism: Option<u32>,
    ) -> DataStream<T> {
        let stream = stream
            .name(format!("{}: {what}", self.identity.name))
            .uid(format!("{}/{what}", self.identity.uid));
        parallelism.into_iter().fold(stream, DataStream::set_parallelism)
    }
}
