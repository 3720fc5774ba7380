//! One subtask of the sink.

use std::sync::Arc;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::PostgresSink;
use super::committer::{Committer, Refusals};
use super::pending::{Buffer, PendingCommit, Target};
use crate::connectors::datum::{Datum, Fitted, Misfit};
use crate::connectors::deferred::Deferred;
use crate::connectors::postgres::cells::Cells;
use crate::connectors::postgres::table::{Column, Table};
use crate::control::Completion;
use crate::state::ListEncoder;
use crate::task::{Batch, Checkpoint, Collector, Operator, OperatorContext, TaskIo, millis};
use crate::{Record, Result, Timestamp};

const STATE: &str = "pending-commits";

pub(super) struct Writer<T> {
    sink: Arc<PostgresSink<T>>,
    table: Table,
    target: Target,
    /// They only grow, so the rows in the buffer stay right.
    columns: Vec<Column>,
    /// The positions of the key's columns.
    key: Vec<usize>,
    cells: Cells,
    buffer: Buffer,
    /// When a checkpoint is to be asked for.
    flush_at: Option<Timestamp>,
    deferred: Deferred<PendingCommit>,
    /// The commits of completed checkpoints that are not known to be made.
    due: Arc<Mutex<Vec<PendingCommit>>>,
    committer: Arc<tokio::sync::Mutex<Committer>>,
    refusals: Refusals,
    encoder: ListEncoder<Vec<PendingCommit>>,
    io: TaskIo,
}

impl<T: Record> Writer<T> {
    pub fn open(sink: Arc<PostgresSink<T>>, context: &mut OperatorContext) -> Result<Self> {
        let (options, io) = (&sink.options, context.io.clone());
        if sink.is_deletion.is_some() && options.key.is_empty() {
            return Err(crate::Error::msg("`deleting_if` needs a `key`").fatal());
        }
        // After a rescale a key may be another subtask's, whose rows must not be overwritten by older ones.
        let restored = context.restored.take_all_pending_commits::<Vec<PendingCommit>>(STATE)?;
        let (run, uid) = (context.attempt.run.0, xxh3_64(context.uid.as_bytes()));
        let marker =
            format!("riffle-{run:016x}-{uid:016x}-r{}-s{}", context.attempt.layout, context.subtask.index);
        let mut committer = Committer::new(options, context)?;
        let (table, marker_table) =
            io.wait(format!("connecting to {:?}", options.server), committer.recover(&marker, &restored))?;
        let mut writer = Self {
            target: Target { marker, marker_table, table: table.name.clone(), key: options.key.clone() },
            table,
            columns: Vec::new(),
            key: Vec::new(),
            cells: Cells::default(),
            buffer: Buffer::default(),
            flush_at: None,
            deferred: Deferred::new(
                options.buffer_bytes,
                &context.settings,
                "committing to PostgreSQL",
                io.clone(),
            ),
            due: Arc::default(),
            refusals: committer.refusals.clone(),
            committer: Arc::new(committer.into()),
            encoder: ListEncoder::new(STATE, &context.settings)?,
            sink: sink.clone(),
            io,
        };
        if !options.columns.is_empty() {
            writer.add_columns(options.columns.clone())?;
        }
        Ok(writer)
    }

    fn names(&self) -> Vec<String> {
        self.columns.iter().map(|it| it.name.clone()).collect()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.name == name)
    }

    #[cold]
    fn add_columns(&mut self, names: Vec<String>) -> Result<()> {
        for name in names {
            if self.position(&name).is_none() {
                self.columns.push(self.table.column(&name)?);
            }
        }
        let position =
            |name: &String| self.position(name).ok_or_else(|| format!("the records lack the key `{name}`"));
        self.key = self.target.key.iter().map(position).collect::<Result<_, _>>()?;
        let (names, deletes) = (self.names(), self.sink.is_deletion.is_some());
        let rehearsal =
            async { self.committer.lock().await.rehearse(&self.table, &self.target, &names, deletes).await };
        let what = format!("writing to {}", self.table.name);
        self.io
            .wait(what, rehearsal)
            .map_err(|cause| cause.context(format_args!("cannot write to {}", self.table.name)))
    }

    /// One for each column.
    fn values_of(&mut self, record: &T) -> Result<Vec<Datum>> {
        let are_named = !self.sink.options.columns.is_empty();
        let fields = match (self.sink.encode)(record)? {
            Datum::Fields(fields) => fields,
            Datum::List(values) if are_named && values.len() == self.columns.len() => return Ok(values),
            value if are_named && self.columns.len() == 1 => return Ok(vec![value]),
            _ => {
                return Err("a record must be a struct, or a tuple with a value for each of `columns`".into());
            }
        };
        let is_known = |(index, (name, _)): (usize, &(std::borrow::Cow<'_, str>, Datum))| {
            self.columns.get(index).is_some_and(|it| it.name == *name) || self.position(name).is_some()
        };
        if !are_named && (self.columns.is_empty() || !fields.iter().enumerate().all(is_known)) {
            let names =
                (self.sink.fields_of)(record).into_iter().chain(fields.iter().map(|it| it.0.to_string()));
            self.add_columns(names.collect())?;
        }
        let mut values = vec![Datum::Null; self.columns.len()];
        for (index, (name, value)) in fields.into_iter().enumerate() {
            let in_place = self.columns.get(index).is_some_and(|it| it.name == name).then_some(index);
            if let Some(position) = in_place.or_else(|| self.position(&name)) {
                values[position] = value;
            }
        }
        Ok(values)
    }

    fn fill_cells(&mut self, values: Vec<Datum>) -> Fitted<()> {
        if let Some(at) = self.key.iter().find(|it| values[**it] == Datum::Null) {
            return Err(Misfit::new("a key cannot be NULL").within(&self.columns[*at].name));
        }
        self.cells.clear();
        values.into_iter().zip(&self.columns).try_for_each(|(value, it)| {
            self.cells.push(value, it.kind, it.is_array).map_err(|why| why.within(&it.name))
        })
    }
}

impl<T: Record> Operator for Writer<T> {
    type In = T;
    type Out = ();

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<()>) -> Result<()> {
        for (record, _) in out.records_of(batch) {
            let (values, is_deletion) =
                (self.values_of(&record)?, self.sink.is_deletion.as_ref().is_some_and(|it| it(&record)));
            match self.fill_cells(values) {
                Ok(()) => self.buffer.push(is_deletion, &self.cells, &self.key)?,
                Err(misfit) => {
                    self.refusals.refuse(format!("cannot write to {}: {misfit}", self.table.name).into())?
                }
            }
            self.deferred.on_record(self.buffer.size());
        }
        if let (None, Some(interval)) = (self.flush_at, self.sink.options.flush_interval) {
            self.io.tick_at(*self.flush_at.insert(out.now().saturating_add(millis(interval))));
        }
        Ok(())
    }

    fn tick(&mut self, now: Timestamp, _: &mut Collector<()>) -> Result<()> {
        match self.flush_at {
            Some(due) if due > now => self.io.tick_at(due),
            Some(_) => {
                self.flush_at = None;
                self.io.request_checkpoint();
            }
            None => {}
        }
        Ok(())
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.flush_at = None;
        let columns = self.names();
        let sealed = self.buffer.seal(&self.target, columns, checkpoint.id);
        let pending = self.deferred.seal(sealed);
        self.encoder.snapshot((!pending.is_empty()).then_some(pending).into_iter(), &mut checkpoint.state)
    }

    fn complete(&mut self, completion: Completion) -> Result<()> {
        self.deferred.complete(completion, |commits| {
            self.due.lock().extend(commits);
            let (due, committer, marker) =
                (self.due.clone(), self.committer.clone(), self.target.marker.clone());
            // Whichever has its turn first writes all that is due, so a slow server gets fewer and larger transactions.
            async move {
                let mut committer = committer.lock().await;
                let commits = due.lock().clone();
                committer.commit(&commits, &marker).await.map(|()| _ = due.lock().drain(..commits.len()))
            }
        })
    }
}
