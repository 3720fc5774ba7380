//! Finds rows by key. The keys that are asked for while one query runs go together into the next.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio_postgres::types::Type;

use super::Postgres;
use super::cells::{Kind, text_of};
use super::session::{Parameter, Retries, Session};
use super::table::{Column, Table, given_rows, list, read_row, record_of};
use crate::Result;
use crate::connectors::datum::Datum;

const KEYS_IN_A_QUERY: usize = 2000;
/// However few rows it has by then.
const MAX_CACHE_BYTES: u64 = 256 << 20;

/// The text of each of a key's values.
type Key = Vec<Option<String>>;
type Reply = oneshot::Sender<Result<Arc<Found>>>;

/// Looks rows up by key, for [`map_async`](crate::DataStream::map_async). Requests that wait at the same time share one query,
/// so give the operator a capacity of a thousand or so. Clones share one connection and the cache.
///
/// ```
/// use std::time::Duration;
/// use riffle::connectors::postgres::{Postgres, PostgresLookup};
/// use riffle::{AsyncIo, DataStream};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Customer {
///     name: String,
/// }
///
/// fn with_customers(ids: &DataStream<i64>, shop: &Postgres) -> DataStream<(i64, Option<Customer>)> {
///     let customers = PostgresLookup::<Customer>::new(shop, "customers", ["id"]).cache(100_000, Duration::from_secs(60));
///     ids.map_async(AsyncIo::ordered(Duration::from_secs(60)).capacity(1000), move |id| {
///         let customers = customers.clone();
///         async move { Ok((id, customers.get(&id).await?.pop())) }
///     })
/// }
/// ```
pub struct PostgresLookup<V> {
    shared: Arc<Shared>,
    row: PhantomData<fn() -> V>,
}

#[derive(Clone)]
struct Options {
    server: Postgres,
    table: String,
    key: Vec<String>,
    columns: Option<Vec<String>>,
    cached_rows: u64,
    after_write: Duration,
    after_access: Duration,
    caches_misses: bool,
}

struct Shared {
    options: Options,
    cache: Option<Cache<Key, Arc<Found>, ByRows>>,
    waiting: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    keys: HashMap<Key, (Vec<Datum>, Vec<Reply>)>,
    is_served: bool,
    /// While nobody serves them.
    link: Option<(Session, Table)>,
}

/// A key's rows.
struct Found {
    columns: Arc<[Column]>,
    rows: Vec<Vec<Datum>>,
    bytes: u64,
    fetched: Instant,
    used: Mutex<Instant>,
}

/// It has the bytes that a row may take on average.
#[derive(Clone)]
struct ByRows(u64);

impl Weighter<Key, Arc<Found>> for ByRows {
    fn weight(&self, _: &Key, found: &Arc<Found>) -> u64 {
        (found.rows.len() as u64).max(found.bytes / self.0).max(1)
    }
}

impl<V> Clone for PostgresLookup<V> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), row: PhantomData }
    }
}

impl<V> PostgresLookup<V> {
    /// Finds the rows of `table` by these columns, which should have an index. Nothing is cached.
    pub fn new(
        server: &Postgres,
        table: impl Into<String>,
        key: impl IntoIterator<Item: Into<String>>,
    ) -> Self {
        Self::of(Options {
            server: server.clone(),
            table: table.into(),
            key: super::names(key),
            columns: None,
            cached_rows: 0,
            after_write: Duration::MAX,
            after_access: Duration::MAX,
            caches_misses: true,
        })
    }

    fn of(options: Options) -> Self {
        let rows = options.cached_rows;
        let cache =
            || Cache::with_weighter(rows.min(10_000) as usize, rows, ByRows((MAX_CACHE_BYTES / rows).max(1)));
        let shared = Shared { cache: (rows > 0).then(cache), options, waiting: Mutex::default() };
        Self { shared: Arc::new(shared), row: PhantomData }
    }

    /// Reads only these columns. A row that is a tuple gets them in this order.
    #[must_use]
    pub fn columns(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::of(Options { columns: Some(super::names(names)), ..self.shared.options.clone() })
    }

    /// Keeps up to so many rows in each process, and at most 256 MiB, each for `time_to_live`. That a key has no row is kept too.
    #[must_use]
    pub fn cache(self, rows: u64, time_to_live: Duration) -> Self {
        Self::of(Options { cached_rows: rows, after_write: time_to_live, ..self.shared.options.clone() })
    }

    #[doc(hidden)]
    #[must_use]
    pub fn cache_rules(self, after_access: Duration, caches_misses: bool) -> Self {
        Self::of(Options { after_access, caches_misses, ..self.shared.options.clone() })
    }

    /// The rows that have this key, which is a tuple if it has several columns.
    pub async fn get(&self, key: &(impl Serialize + ?Sized)) -> Result<Vec<V>>
    where
        V: DeserializeOwned,
    {
        let key = match Datum::of(key)? {
            Datum::List(values) if self.shared.options.key.len() > 1 => values,
            value => vec![value],
        };
        let (found, table) = (self.find(key).await?, &self.shared.options.table);
        let rows = found.rows.iter().map(|row| record_of(&found.columns, row.clone())).collect::<Result<_>>();
        rows.map_err(|cause| cause.context(format_args!("cannot take a row of `{table}`")))
    }

    #[doc(hidden)]
    pub async fn get_values(&self, key: Vec<Datum>) -> Result<Vec<Vec<Datum>>> {
        Ok(self.find(key).await?.rows.clone())
    }

    async fn find(&self, values: Vec<Datum>) -> Result<Arc<Found>> {
        let Shared { options, cache, waiting } = &*self.shared;
        if values.len() != options.key.len() {
            return Err(format!("a key has {} values for the columns {:?}", values.len(), options.key).into());
        }
        let key =
            values.iter().map(|it| text_of(it.clone(), Kind::Other, false)).collect::<Result<Key, _>>()?;
        if let Some(found) = cache.as_ref().and_then(|cache| cache.get(&key)) {
            let (now, mut used) = (Instant::now(), found.used.lock());
            if now - found.fetched < options.after_write && now - *used < options.after_access {
                *used = now;
                return Ok(found.clone());
            }
        }
        let (reply, found) = oneshot::channel();
        {
            let mut waiting = waiting.lock();
            waiting.keys.entry(key).or_insert((values, Vec::new())).1.push(reply);
            if !std::mem::replace(&mut waiting.is_served, true) {
                tokio::spawn(self.shared.clone().serve(waiting.link.take()));
            }
        }
        found.await?
    }
}

impl Shared {
    /// Until no key waits.
    async fn serve(self: Arc<Self>, mut link: Option<(Session, Table)>) {
        loop {
            let (keys, requests): (Vec<_>, Vec<_>) = {
                let mut waiting = self.waiting.lock();
                if waiting.keys.is_empty() {
                    (waiting.is_served, waiting.link) = (false, link);
                    return;
                }
                waiting.keys.extract_if(|_, _| true).take(KEYS_IN_A_QUERY).unzip()
            };
            let (values, replies): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
            match self.query_with_retries(&mut link, &values).await {
                Ok(all) => {
                    for ((key, replies), found) in
                        keys.into_iter().zip(replies).zip(all.into_iter().map(Arc::new))
                    {
                        if let Some(cache) = self
                            .cache
                            .as_ref()
                            .filter(|_| self.options.caches_misses || !found.rows.is_empty())
                        {
                            cache.insert(key, found.clone());
                        }
                        replies.into_iter().for_each(|reply| _ = reply.send(Ok(found.clone())));
                    }
                }
                Err(cause) => {
                    let error =
                        cause.context(format_args!("cannot look up rows of `{}`", self.options.table));
                    replies.into_iter().flatten().for_each(|reply| _ = reply.send(Err(error.duplicate())));
                }
            }
        }
    }

    async fn query_with_retries(
        &self,
        link: &mut Option<(Session, Table)>,
        keys: &[Vec<Datum>],
    ) -> Result<Vec<Found>> {
        let (server, mut retries) = (&self.options.server, Retries::of(&self.options.server));
        loop {
            let attempt = async {
                let (session, table) = match link.take().filter(|(session, _)| !session.client.is_closed()) {
                    Some(known) => known,
                    None => {
                        let session = Session::connect(server).await?;
                        Table::describe(&session, server, &self.options.table)
                            .await
                            .map(|table| (session, table))?
                    }
                };
                self.query(&session, &table, keys).await.inspect(|_| *link = Some((session, table)))
            };
            match attempt.await {
                Ok(found) => return Ok(found),
                Err(error) => retries.after(error).await?,
            }
        }
    }

    async fn query(&self, session: &Session, table: &Table, keys: &[Vec<Datum>]) -> Result<Vec<Found>> {
        let key = table.columns(&self.options.key)?;
        let columns = Arc::<[_]>::from(table.selection(self.options.columns.as_deref())?);
        let texts_of = |(index, column): (usize, &Column)| {
            keys.iter()
                .map(|it| text_of(it[index].clone(), column.kind, column.is_array))
                .collect::<Result<Key, _>>()
        };
        let texts = key.iter().enumerate().map(texts_of).collect::<Result<Vec<_>, _>>()?;
        let equal = |(number, column): (usize, &Column)| {
            // A number that is too large for the column matches nothing.
            let cast = if column.kind == Kind::Integer && !column.is_array { "bigint" } else { &column.cast };
            format!("stored.{} = given.c{number}::{cast}", column.quoted)
        };
        let statement = format!(
            "SELECT {} FROM {} JOIN {} AS stored ON {}",
            list(columns.iter().map(Column::selected).chain(["given.number".into()]), ", "),
            given_rows(key.len()),
            table.name,
            list((1..).zip(&key).map(equal), " AND "),
        );
        let parameters = Vec::from_iter(texts.iter().map(|it| -> Parameter<'_> { (it, Type::TEXT_ARRAY) }));
        let (rows, now) = (session.query(&statement, &parameters).await?, Instant::now());
        let none = |_| Found {
            columns: columns.clone(),
            rows: Vec::new(),
            bytes: 256,
            fetched: now,
            used: now.into(),
        };
        let mut all = Vec::from_iter(keys.iter().map(none));
        for row in rows {
            let number = usize::try_from(row.try_get::<_, i64>(columns.len())? - 1)?;
            let found = all.get_mut(number).ok_or("the server sent a row for no key")?;
            found.bytes += (row.raw_size_bytes() + columns.len() * size_of::<Datum>()) as u64;
            found.rows.push(read_row(&row, &columns)?);
        }
        Ok(all)
    }
}
