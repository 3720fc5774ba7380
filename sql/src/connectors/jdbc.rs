//! `jdbc`, for PostgreSQL: a sink, a bounded scan and lookups.

use std::num::{NonZeroU32, NonZeroUsize};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use riffle::connectors::postgres::{Postgres, PostgresLookup, PostgresSink, PostgresSource};
use riffle::engine::Datum;
use riffle::{AsyncFunction, AsyncIo, DataStream, DataStreamSink, Result, StreamEnv};

use super::{Changes, Options, Reading, TableLookup, TableSink, TableSource, Target};
use crate::catalog::Table;
use crate::error::Checked;
use crate::row::{Row, RowKind, Shape};
use crate::value::Value;
use crate::value::datum::{datum_of, value_of};

/// Flink's `table.exec.async-lookup.timeout`.
const LOOKUP_TIMEOUT: Duration = Duration::from_mins(3);
const LOOKUP_CAPACITY: usize = 1000;
const WHOLE: &str = "a whole number";
const POSITIVE: &str = "a number above 0";

pub(super) struct Jdbc {
    server: Postgres,
    table: String,
    columns: Vec<Target>,
    primary_key: Vec<String>,
    scan: Scan,
    caching: Caching,
    statement_rows: Option<usize>,
    flush_interval: Option<Duration>,
    /// For lookups and for the sink.
    retries: [u32; 2],
    /// For the scan and for the sink.
    parallelisms: [Option<u32>; 2],
}

struct Scan {
    partitions: Option<(String, u32)>,
    bounds: Option<(i64, i64)>,
    fetch_size: Option<usize>,
}

struct Caching {
    rows: u64,
    after_write: Duration,
    after_access: Duration,
    keeps_misses: bool,
}

impl Jdbc {
    pub fn new(table: &Table, options: &mut Options) -> Checked<Self> {
        if let Some((name, ty)) = table.physical().find(|(_, ty)| ty.has(&crate::types::Type::is_interval)) {
            return options.place.refuse(format_args!("`{name}` is {ty}, which `jdbc` cannot hold"));
        }
        let url = options.required("url")?;
        if !url.value.trim().starts_with("jdbc:postgresql:") {
            return url.place().refuse(
                "of the databases of `jdbc` only PostgreSQL is supported, with a URL `jdbc:postgresql://…`",
            );
        }
        options.choice("driver", &["org.postgresql.Driver"])?;
        let mut server = url.place().blame(Postgres::new(&url.value))?;
        server = options.text("username").into_iter().fold(server, Postgres::user);
        server = options.text("password").into_iter().fold(server, Postgres::password);
        server = options
            .duration("connection.max-retry-timeout")?
            .into_iter()
            .fold(server, Postgres::connect_timeout);
        let mut retries = |key| options.parsed(key, WHOLE).map(|it| it.unwrap_or(3));
        let retries = [retries("lookup.max-retries")?, retries("sink.max-retries")?];
        Ok(Self {
            server,
            table: options.required("table-name")?.value,
            columns: Target::all(table.physical()),
            primary_key: table.primary_key.iter().map(|it| it.text.clone()).collect(),
            scan: Scan::of(options)?,
            caching: Caching::of(options)?,
            // In Flink, 0 turns either off.
            statement_rows: options.parsed("sink.buffer-flush.max-rows", WHOLE)?.filter(|it| *it > 0),
            flush_interval: options.duration("sink.buffer-flush.interval")?.filter(|it| !it.is_zero()),
            retries,
            parallelisms: [
                super::parallelism(options, "scan.parallelism")?,
                super::parallelism(options, "sink.parallelism")?,
            ],
        })
    }
}

impl Scan {
    fn of(options: &mut Options) -> Checked<Self> {
        let (column, count) =
            (options.text("scan.partition.column"), options.parsed("scan.partition.num", POSITIVE)?);
        let (lowest, highest): (Option<i64>, _) = (
            options.parsed("scan.partition.lower-bound", WHOLE)?,
            options.parsed("scan.partition.upper-bound", WHOLE)?,
        );
        if column.is_some() != count.is_some()
            || lowest.is_some() != highest.is_some()
            || (lowest.is_some() && column.is_none())
        {
            return options.place.refuse(
                "to split a scan, give `scan.partition.column` and `.num`, with both bounds or none",
            );
        }
        if lowest > highest {
            return options
                .place
                .refuse("`scan.partition.lower-bound` must not be above `scan.partition.upper-bound`");
        }
        // Java's driver needs it to be false to stream rows, which Riffle always does.
        options.flag("scan.auto-commit", true)?;
        Ok(Self {
            partitions: column.zip(count.map(NonZeroU32::get)),
            bounds: lowest.zip(highest),
            fetch_size: options
                .parsed("scan.fetch-size", WHOLE)?
                .and_then(NonZeroUsize::new)
                .map(NonZeroUsize::get),
        })
    }
}

impl Caching {
    /// Flink's older options are still in most scripts.
    fn of(options: &mut Options) -> Checked<Self> {
        let is_partial = options.choice("lookup.cache", &["NONE", "PARTIAL"])? == Some("PARTIAL");
        let (old_rows, old_time) =
            (options.parsed("lookup.cache.max-rows", WHOLE)?, options.duration("lookup.cache.ttl")?);
        let rows = options.parsed("lookup.partial-cache.max-rows", WHOLE)?;
        let after_write = options.duration("lookup.partial-cache.expire-after-write")?;
        let after_access = options.duration("lookup.partial-cache.expire-after-access")?;
        if is_partial != (rows.is_some() || after_write.or(after_access).is_some()) {
            return options.place.refuse(
                "`'lookup.cache' = 'PARTIAL'` and a limit such as `lookup.partial-cache.max-rows` need each other",
            );
        }
        let old_time = old_time.or(old_rows.map(|_| Duration::from_secs(10)));
        Ok(Self {
            rows: rows.or(old_rows).unwrap_or(if is_partial { u32::MAX.into() } else { 0 }),
            after_write: after_write.or(old_time).unwrap_or(Duration::MAX),
            after_access: after_access.unwrap_or(Duration::MAX),
            keeps_misses: options.flag("lookup.partial-cache.cache-missing-key", true)?
                & options.flag("lookup.cache.caching-missing-key", true)?,
        })
    }
}

fn names(columns: &[Target]) -> impl Iterator<Item = &str> {
    columns.iter().map(|it| it.name.as_str())
}

impl TableSource for Jdbc {
    fn is_bounded(&self) -> bool {
        true
    }

    fn parallelism(&self) -> Option<u32> {
        self.parallelisms[0]
    }

    fn build(&self, env: &StreamEnv, reading: Reading) -> DataStream<Row> {
        let (read, shared) = (
            Vec::from_iter(reading.physical.iter().filter(|it| it.place.is_some()).cloned()),
            reading.clone(),
        );
        let mut source = PostgresSource::new(&self.server, &self.table).columns(names(&read));
        source = self.scan.partitions.iter().fold(source, |it, (column, count)| it.split_by(column, *count));
        source = self.scan.bounds.iter().fold(source, |it, (lowest, highest)| it.within(*lowest, *highest));
        let source = source.decoded(self.scan.fetch_size, move |values| {
            let mut row = Shape::default().row(RowKind::Insert, shared.blank());
            for (datum, Target { name, ty, place }) in values.into_iter().zip(&read) {
                if let Some((position, _)) = place {
                    row.values[*position] = value_of(datum, ty, name)?;
                }
            }
            shared.finish(&mut row).map(|()| row)
        });
        reading.add(env, source, reading.strategy(Reading::time_of), self.parallelisms[0])
    }

    fn lookup(self: Rc<Self>) -> Option<Rc<dyn TableLookup>> {
        Some(self)
    }
}

impl TableSink for Jdbc {
    fn changes(&self) -> Changes {
        if self.primary_key.is_empty() { Changes::Inserts } else { Changes::Upserts }
    }

    fn parallelism(&self) -> Option<u32> {
        self.parallelisms[1]
    }

    fn build(&self, rows: &DataStream<Row>, shape: Shape) -> DataStreamSink {
        let (server, columns) = (self.server.clone().max_retries(self.retries[1]), self.columns.clone());
        let sink = PostgresSink::new(&server, &self.table).columns(names(&columns)).key(&self.primary_key);
        let sink = sink.encoded(self.statement_rows, self.flush_interval, move |row: &Row| {
            shape.check(row)?;
            Ok(Datum::List(
                row.values.iter().zip(&columns).map(|(value, it)| datum_of(value, &it.ty)).collect(),
            ))
        });
        rows.sink_to(if self.primary_key.is_empty() {
            sink
        } else {
            sink.deleting_if(|row| !row.kind.adds())
        })
    }
}

impl TableLookup for Jdbc {
    fn build(&self, rows: &DataStream<Row>, keys: &[(usize, usize)], shapes: [Shape; 2]) -> DataStream<Row> {
        let Caching { rows: cached, after_write, after_access, keeps_misses } = self.caching;
        let (server, key) = (
            self.server.clone().max_retries(self.retries[0]),
            keys.iter().map(|it| &self.columns[it.0].name),
        );
        let table = PostgresLookup::new(&server, &self.table, key).columns(names(&self.columns));
        let table = table.cache(cached, after_write).cache_rules(after_access, keeps_misses);
        let lookup =
            Lookup(Arc::new(Asking { table, columns: self.columns.clone(), keys: keys.into(), shapes }));
        let io = AsyncIo::ordered(LOOKUP_TIMEOUT).capacity(LOOKUP_CAPACITY).delaying_stop();
        rows.process_async(io, move |_| Ok(lookup.clone()))
    }
}

#[derive(Clone)]
struct Lookup(Arc<Asking>);

struct Asking {
    table: PostgresLookup<()>,
    columns: Vec<Target>,
    keys: Vec<(usize, usize)>,
    shapes: [Shape; 2],
}

impl AsyncFunction for Lookup {
    type In = Row;
    type Out = Row;

    async fn invoke(&self, mut row: Row) -> Result<Vec<Row>> {
        let Asking { table, columns, keys, shapes: [input, output] } = &*self.0;
        input.check(&row)?;
        let key =
            keys.iter().map(|(column, position)| datum_of(&row.values[*position], &columns[*column].ty));
        let fields = |values: Vec<Datum>| {
            let values = values.into_iter().zip(columns).map(|(datum, it)| value_of(datum, &it.ty, &it.name));
            values.collect::<Result<Vec<_>, _>>().map(Value::list_of)
        };
        let found = table.get_values(key.collect()).await?;
        row.values.push(Value::list_of(found.into_iter().map(fields).collect::<Result<Vec<_>, _>>()?));
        Ok(vec![Row { shape: *output, ..row }])
    }

    fn timeout(&self, _: Row) -> Result<Vec<Row>> {
        Err("PostgreSQL did not answer a lookup; does the table have an index on the join's columns?".into())
    }
}
