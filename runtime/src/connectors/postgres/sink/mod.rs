//! The sink. Rows stay in the checkpoint until that is complete, and are then written in one transaction with a marker.

mod committer;
mod pending;
mod statements;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use self::writer::Writer;
use super::Postgres;
use crate::api::Declaration;
use crate::connectors::datum::Datum;
use crate::connectors::deferred::BUFFER_BYTES;
use crate::connectors::formats::declared_fields;
use crate::graph::Code;
use crate::{Record, Result, Sink};

type Function<T, R> = Box<dyn Fn(&T) -> R + Send + Sync>;

/// Writes records as rows of a table, exactly once. They appear when a checkpoint completes.
///
/// Each subtask notes how far it has written in the table `riffle_markers`, in the same transaction as the rows. It creates that
/// beside the table if it may. So the server needs no prepared transactions.
///
/// ```
/// use riffle::connectors::postgres::{Postgres, PostgresSink};
///
/// #[derive(Clone, serde::Serialize, serde::Deserialize)]
/// struct Stock {
///     product: String,
///     count: i64,
/// }
///
/// fn store(changes: &riffle::DataStream<Stock>, shop: &Postgres) {
///     let stock = changes.key_by_ref(|it| &it.product).reduce(|total, change| total.count += change.count).uid("stock");
///     let sink = PostgresSink::new(shop, "stock").key(["product"]).deleting_if(|it: &Stock| it.count == 0);
///     stock.sink_to(sink).uid("stock-table");
/// }
/// ```
#[must_use]
pub struct PostgresSink<T> {
    options: Options,
    encode: Function<T, Result<Datum>>,
    fields_of: fn(&T) -> Vec<String>,
    is_deletion: Option<Function<T, bool>>,
}

#[derive(Clone)]
struct Options {
    server: Postgres,
    table: String,
    key: Vec<String>,
    columns: Vec<String>,
    marker_table: Option<String>,
    buffer_bytes: usize,
    statement_rows: usize,
    flush_interval: Option<Duration>,
}

impl<T: Record> PostgresSink<T> {
    /// Appends a row for each record. `table` must exist, and may have a schema, as in `sales.orders`. A field without a column
    /// fails the task, and a column without a field gets its default.
    pub fn new(server: &Postgres, table: impl Into<String>) -> Self {
        let options = Options {
            server: server.clone(),
            table: table.into(),
            key: Vec::new(),
            columns: Vec::new(),
            marker_table: None,
            buffer_bytes: BUFFER_BYTES,
            statement_rows: 10_000,
            flush_interval: None,
        };
        let encode = Box::new(|record: &T| Ok(Datum::of(record)?));
        Self { options, encode, fields_of: declared_fields, is_deletion: None }
    }

    /// Makes each record replace the row that has its values in these columns, which need a unique index. Of a key's records
    /// between two checkpoints only the last is written. They must all come to one subtask, as they do after a `key_by`.
    pub fn key(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.key = super::names(columns);
        self
    }

    /// Makes the records for which `is_deletion` is true delete the row that has their [`key`](Self::key).
    pub fn deleting_if(self, is_deletion: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { is_deletion: Some(Box::new(is_deletion)), ..self }
    }

    /// Names the columns for records that are tuples. Of a struct, only these fields are then written.
    pub fn columns(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.columns = super::names(names);
        self
    }

    /// Keeps the markers in this table instead, which may have a schema.
    pub fn marker_table(mut self, table: impl Into<String>) -> Self {
        self.options.marker_table = Some(table.into());
        self
    }

    /// Sets how much a subtask gathers before it asks for an early checkpoint: 4 MiB by default.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.options.buffer_bytes = bytes.max(1);
        self
    }

    /// `flush_interval` is how long a row may wait before a checkpoint is asked for.
    #[doc(hidden)]
    pub fn encoded(
        mut self,
        statement_rows: Option<usize>,
        flush_interval: Option<Duration>,
        encode: impl Fn(&T) -> Result<Datum> + Send + Sync + 'static,
    ) -> Self {
        self.options.statement_rows = statement_rows.unwrap_or(self.options.statement_rows);
        self.options.flush_interval = flush_interval;
        Self { encode: Box::new(encode), ..self }
    }
}

impl<T: Record> Sink<T> for PostgresSink<T> {
    fn declare(self) -> Declaration {
        let sink = Arc::new(self);
        Declaration::new(
            "PostgreSQL Sink",
            true,
            Code::sink(move |context| Writer::open(sink.clone(), context)),
        )
    }
}
