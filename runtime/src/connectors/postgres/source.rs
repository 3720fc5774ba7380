//! Reads a table once. Each split is one query in a fixed order, so that a restart can go on after its last row.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::Postgres;
use super::cells::Kind;
use super::session::{Session, fault};
use super::table::{Column, Table, list, read_row, record_of};
use crate::api::Declaration;
use crate::connectors::custom::{ReadStatus, SourceOutput, SourceReader, SplitSource};
use crate::connectors::datum::{Datum, TimeKind};
use crate::{Record, Result, RuntimeContext, Source, WatermarkStrategy};

const MAX_SPLITS: u32 = 10_000;
/// Rows are passed to the task when they are this many, or take this much.
const CHUNK_ROWS: usize = 512;
const CHUNK_BYTES: usize = 256 << 10;

type Decode<T> = Arc<dyn Fn(&[Column], Vec<Datum>) -> Result<T> + Send + Sync>;

/// Reads a table or a view to its end, as a bounded input.
///
/// Rows come in the order of the primary key, and a restart goes on after the last one. Each row that does not change meanwhile is
/// read exactly once. Without a primary key the server must sort the rows, by a hash of each.
///
/// ```
/// # use riffle::connectors::postgres::{Postgres, PostgresSource};
/// # fn job(env: &riffle::StreamEnv, shop: &Postgres) {
/// let names = PostgresSource::<(i64, String)>::new(shop, "customers").columns(["id", "name"]).split_by("id", 8);
/// env.add_source(names).uid("names");
/// # }
/// ```
#[must_use]
pub struct PostgresSource<T> {
    server: Postgres,
    table: String,
    columns: Option<Vec<String>>,
    splitting: Option<(String, u32)>,
    limits: Option<(i64, i64)>,
    chunk_rows: usize,
    decode: Decode<T>,
}

impl<T: Record> PostgresSource<T> {
    /// `table` may have a schema, as in `sales.customers`. It is one split, so one subtask reads it.
    pub fn new(server: &Postgres, table: impl Into<String>) -> Self {
        let (server, table, decode) = (server.clone(), table.into(), Arc::new(record_of::<T>));
        Self { server, table, columns: None, splitting: None, limits: None, chunk_rows: CHUNK_ROWS, decode }
    }

    /// Reads only these columns. A record that is a tuple gets them in this order.
    pub fn columns(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { columns: Some(super::names(names)), ..self }
    }

    /// Divides the table into `splits` equal ranges of a column of numbers, dates or timestamps, which subtasks read side by
    /// side. The ranges are decided when the job first starts. Together they cover all values, and NULL.
    pub fn split_by(self, column: impl Into<String>, splits: u32) -> Self {
        Self { splitting: Some((column.into(), splits)), ..self }
    }

    /// As Flink's bounds do, these leave out the rows beyond them. Times count milliseconds.
    #[doc(hidden)]
    pub fn within(self, lowest: i64, highest: i64) -> Self {
        Self { limits: Some((lowest, highest)), ..self }
    }

    #[doc(hidden)]
    pub fn decoded(
        self,
        chunk_rows: Option<usize>,
        decode: impl Fn(Vec<Datum>) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            chunk_rows: chunk_rows.unwrap_or(CHUNK_ROWS),
            decode: Arc::new(move |_, it| decode(it)),
            ..self
        }
    }
}

impl<T: Record> Source for PostgresSource<T> {
    type Record = T;

    fn declare(self, watermarks: WatermarkStrategy<T>) -> Declaration {
        Splits(self).declare(watermarks)
    }
}

/// The journal has this by its field names.
#[derive(Default, Serialize, Deserialize)]
struct Ranges {
    column: Option<String>,
    /// Where each split but the first begins.
    cuts: Vec<i64>,
    limits: Option<(i64, i64)>,
}

/// Snapshots have this by its field names.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Position {
    /// The values by which the last row was ordered, and how many rows have had them.
    last: Vec<String>,
    ties: u64,
    is_done: bool,
}

/// A value of a column that splits, from its number.
fn bound(column: &Column, number: i64) -> Result<String> {
    let since = |ty| format!("('epoch'::{ty} + ({number}) * interval '1 millisecond')");
    match column.kind {
        _ if column.is_array => None,
        Kind::Integer | Kind::Float | Kind::Numeric => Some(format!("({number})")),
        Kind::Time(TimeKind::Instant) => Some(since("timestamptz")),
        Kind::Time(TimeKind::Date | TimeKind::Local) => Some(since("timestamp")),
        _ => None,
    }
    .ok_or_else(|| {
        format!("`{}` is {}; split by numbers, dates or timestamps", column.name, column.cast).into()
    })
}

impl Ranges {
    async fn decide<T>(source: &PostgresSource<T>) -> Result<Self> {
        let session = Session::connect(&source.server).await?;
        let table = Table::describe(&session, &source.server, &source.table).await?;
        let Some((name, count)) = &source.splitting else { return Ok(Self::default()) };
        if !(1..=MAX_SPLITS).contains(count) {
            return Err(format!("a table can have 1 to {MAX_SPLITS} splits, and not {count}").into());
        }
        let column = table.column(name)?;
        bound(&column, 0)?;
        let (lowest, highest) = match source.limits {
            Some(limits) => limits,
            None => {
                let ends = ["min", "max"].map(|end| match column.kind {
                    Kind::Time(_) => format!("(extract(epoch FROM {end}({})) * 1000)::float8", column.quoted),
                    _ => format!("{end}({})::float8", column.quoted),
                });
                let rows =
                    session.query(&format!("SELECT {} FROM {}", ends.join(", "), table.name), &[]).await?;
                let end = |index| {
                    rows.first().and_then(|it| it.try_get::<_, f64>(index).ok()).unwrap_or(0.0) as i64
                };
                (end(0), end(1))
            }
        };
        let width = (i128::from(highest) - i128::from(lowest) + 1).max(0);
        let mut cuts = Vec::from_iter(
            (1..*count).map(|it| (i128::from(lowest) + width * i128::from(it) / i128::from(*count)) as i64),
        );
        cuts.dedup();
        Ok(Self { column: Some(name.clone()), cuts, limits: source.limits })
    }

    fn conditions(&self, split: usize, table: &Table) -> Result<Vec<String>> {
        let Some(column) = self.column.as_ref().map(|name| table.column(name)).transpose()? else {
            return Ok(Vec::new());
        };
        let compare =
            |sign, number: &i64| Ok(format!("stored.{} {sign} {}", column.quoted, bound(&column, *number)?));
        let (from, below) = (split.checked_sub(1).and_then(|it| self.cuts.get(it)), self.cuts.get(split));
        let nulls = if split == 0 { format!(" OR stored.{} IS NULL", column.quoted) } else { String::new() };
        let mut all = Vec::from_iter(from.map(|it| compare(">=", it)));
        all.extend(below.map(|it| compare("<", it).map(|it| format!("({it}{nulls})"))));
        all.extend(
            self.limits.iter().flat_map(|(lowest, highest)| [compare(">=", lowest), compare("<=", highest)]),
        );
        all.into_iter().collect()
    }
}

/// The query for what is left of a split. Its rows have the columns, and then the values by which they are ordered.
fn query(
    table: &Table,
    columns: &[Column],
    mut conditions: Vec<String>,
    position: &Position,
) -> Result<String> {
    let mut key = Vec::from_iter(table.columns.iter().filter(|it| it.place_in_key.is_some()));
    key.sort_by_key(|it| it.place_in_key);
    let hash = "md5(ROW(stored.*)::text) COLLATE \"C\"".to_owned();
    // Each with how it is selected, and its type.
    let mut order =
        Vec::from_iter(key.iter().map(|it| (format!("stored.{}", it.quoted), it.selected(), &*it.cast)));
    order.extend(key.is_empty().then(|| (hash.clone(), hash, "text")));
    let by = list(order.iter().map(|it| it.0.clone()), ", ");
    if position.last.len() == order.len() {
        let last = list((1..).zip(&order).map(|(number, it)| format!("${number}::{}", it.2)), ", ");
        conditions.push(format!("({by}) >= ({last})"));
    } else if !position.last.is_empty() {
        return Err(
            format!("the primary key of {} has changed since the job began to read it", table.name).into()
        );
    }
    let selected = list(columns.iter().map(Column::selected).chain(order.into_iter().map(|it| it.1)), ", ");
    conditions.push("true".into());
    Ok(format!(
        "SELECT {selected} FROM {} AS stored WHERE {} ORDER BY {by}",
        table.name,
        conditions.join(" AND ")
    ))
}

/// Keeps the reader and the stored types out of the public API.
struct Splits<T>(PostgresSource<T>);

impl<T: Record> SplitSource for Splits<T> {
    const NAME: &'static str = "PostgreSQL";
    type Setup = Ranges;
    type Reader = Reader<T>;

    fn resolve(&self, known: Option<Ranges>) -> Result<Ranges> {
        known.map_or_else(|| tokio::runtime::Handle::current().block_on(Ranges::decide(&self.0)), Ok)
    }

    fn open(
        &self,
        ranges: Ranges,
        mut positions: BTreeMap<u64, Position>,
        runtime: &mut RuntimeContext<'_>,
    ) -> Result<Reader<T>> {
        let (PostgresSource { server, table, chunk_rows, decode, .. }, io) = (&self.0, runtime.io());
        for split in (0..=ranges.cuts.len() as u64).filter(|it| io.owns_split(*it)) {
            positions.entry(split).or_default();
        }
        let left =
            VecDeque::from_iter(positions.iter().filter(|(_, it)| !it.is_done).map(|(split, _)| *split));
        let ((sender, chunks), mut columns) = (mpsc::channel(1), Vec::new());
        if !left.is_empty() {
            let (session, table) = io.wait(format!("connecting to {server:?}"), async {
                let session = Session::connect(server).await?;
                Table::describe(&session, server, table).await.map(|table| (session, table))
            })?;
            columns = table.selection(self.0.columns.as_deref())?;
            let plan = |split: &u64| {
                let (conditions, position) = (ranges.conditions(*split as usize, &table)?, &positions[split]);
                Ok((query(&table, &columns, conditions, position)?, position.clone()))
            };
            let (queries, chunk_rows) = (left.iter().map(plan).collect::<Result<Vec<_>>>()?, *chunk_rows);
            io.io.spawn(async move {
                let fetched = fetch(session, queries, chunk_rows, &sender).await;
                fetched.map_err(|cause| cause.context(format_args!("cannot read {}", table.name)))
            });
        }
        let (decode, table, waker) = (decode.clone(), table.clone(), io.waker());
        Ok(Reader {
            table,
            columns,
            decode,
            positions,
            left,
            has_begun: false,
            chunks,
            rows: Default::default(),
            waker,
        })
    }

    fn is_bounded(&self) -> Option<bool> {
        Some(true)
    }
}

/// An empty chunk ends each query.
async fn fetch(
    session: Session,
    queries: Vec<(String, Position)>,
    chunk_rows: usize,
    out: &mpsc::Sender<Vec<Row>>,
) -> Result<()> {
    for (query, Position { last, mut ties, .. }) in queries {
        let parameters = Vec::from_iter(last.iter().map(|it| (it, Type::TEXT)));
        let mut rows =
            std::pin::pin!(session.client.query_typed_raw(&query, parameters).await.map_err(fault)?);
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some(row) = rows.try_next().await.map_err(fault)? {
            if ties > 0 && order_of(&row, row.len() - last.len())? == last {
                ties -= 1;
                continue;
            }
            bytes += row.raw_size_bytes();
            chunk.push(row);
            if chunk.len() >= chunk_rows || bytes >= CHUNK_BYTES {
                _ = out.send(std::mem::take(&mut chunk)).await;
                bytes = 0;
            }
        }
        if !chunk.is_empty() {
            _ = out.send(chunk).await;
        }
        _ = out.send(Vec::new()).await;
    }
    Ok(())
}

fn order_of(row: &Row, first: usize) -> Result<Vec<&str>> {
    (first..row.len()).map(|index| Ok(row.try_get(index)?)).collect()
}

struct Reader<T> {
    table: String,
    columns: Vec<Column>,
    decode: Decode<T>,
    positions: BTreeMap<u64, Position>,
    /// The first is being read.
    left: VecDeque<u64>,
    has_begun: bool,
    chunks: mpsc::Receiver<Vec<Row>>,
    rows: std::vec::IntoIter<Row>,
    waker: Waker,
}

impl<T: Record> SourceReader for Reader<T> {
    type Record = T;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.left.iter().for_each(|split| out.mark_queued(*split));
        }
        let Some(&split) = self.left.front() else { return Ok(ReadStatus::End) };
        let position = self.positions.entry(split).or_default();
        if self.rows.len() == 0 {
            let Poll::Ready(Some(chunk)) = self.chunks.poll_recv(&mut Context::from_waker(&self.waker))
            else {
                return Ok(ReadStatus::Wait(Duration::MAX));
            };
            if chunk.is_empty() {
                *position = Position { is_done: true, ..Position::default() };
                self.left.pop_front();
                out.finish_split(split);
            }
            self.rows = chunk.into_iter();
        }
        for row in self.rows.by_ref().take(out.room()) {
            let record =
                read_row(&row, &self.columns).and_then(|values| (self.decode)(&self.columns, values));
            out.collect(
                split,
                record.map_err(|it| it.context(format_args!("cannot take a row of `{}`", self.table)))?,
            );
            let order = order_of(&row, self.columns.len())?;
            if order != position.last {
                (position.last, position.ties) = (super::names(order), 0);
            }
            position.ties += 1;
        }
        Ok(ReadStatus::More)
    }

    fn positions(&self) -> Vec<(u64, Position)> {
        self.positions.clone().into_iter().collect()
    }
}
