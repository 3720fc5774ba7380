//! The exactly-once protocol.
//!
//! A transaction locks its subtask's marker, writes the commits that are later than that, and moves the marker past them. So a
//! commit may be tried any number of times, and by a stale attempt too.

use tokio_postgres::types::Type;

use super::Options;
use super::pending::{Change, PendingCommit, Target};
use super::statements::Statement;
use crate::connectors::postgres::session::{Retries, Session, has_state};
use crate::connectors::postgres::table::{Table, quote, split_name};
use crate::task::{OperatorContext, TaskIo};
use crate::{Counter, Error, Result};

const MARKER_TABLE: &str = "riffle_markers";
/// Names the transaction after its marker, and has it on disk before it counts as made.
const LABEL: &str = "
    SELECT set_config('application_name', $1, true),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";
/// An attempt that was frozen in a transaction would keep its locks.
const END_STALE: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
    WHERE application_name = $1 AND usename = session_user AND pid <> pg_backend_pid()";
/// A bad value, a violated constraint, an index entry that is too long, and a trigger's exception.
const OF_A_ROW: [&str; 4] = ["22", "23", "54", "P0001"];
/// Two keys whose text differs are equal for the server.
const KEY_TWICE: &str = "21000";
const LOGGED_REFUSALS: u64 = 10;

pub(super) struct Committer {
    options: Options,
    session: Option<Session>,
    pub refusals: Refusals,
}

/// What becomes of rows that the table will never take.
#[derive(Clone)]
pub(super) struct Refusals {
    are_skipped: bool,
    count: Counter,
    io: TaskIo,
}

impl Refusals {
    /// Succeeds if the row is to be left out.
    pub fn refuse(&self, reason: Error) -> Result<()> {
        if !self.are_skipped {
            return Err(format!(
                "{reason:#}. To leave such rows out, set `riffle.sink.on-refused-record` to `warn`"
            )
            .into());
        }
        self.count.inc();
        if self.count.get() == 1 {
            self.io.warn(format!("it leaves out rows that PostgreSQL refuses, the first because {reason:#}"));
        }
        if self.count.get() <= LOGGED_REFUSALS {
            tracing::warn!("Leaving out a row: {reason:#}");
        }
        Ok(())
    }
}

impl Committer {
    pub fn new(options: &Options, context: &OperatorContext) -> Result<Self> {
        let are_skipped = context.settings.on_refused_record == riffle_protocol::config::Severity::Warn;
        let refusals =
            Refusals { are_skipped, count: context.counter("numRecordsOutErrors")?, io: context.io.clone() };
        Ok(Self { options: options.clone(), session: None, refusals })
    }

    /// Makes the restored commits that have not been made. Returns the table, and the name of the markers' table.
    pub async fn recover(
        &mut self,
        own_marker: &str,
        restored: &[Vec<PendingCommit>],
    ) -> Result<(Table, String)> {
        let session = Session::reuse(&mut self.session, &self.options.server).await?;
        session.query(END_STALE, &[(&own_marker, Type::TEXT)]).await?;
        for commits in restored {
            let session = Session::reuse(&mut self.session, &self.options.server).await?;
            if let Some(first) = commits.first().filter(|it| it.target.marker != own_marker) {
                session.query(END_STALE, &[(&first.target.marker, Type::TEXT)]).await?;
            }
            self.commit(commits, own_marker).await?;
        }
        let session = Session::reuse(&mut self.session, &self.options.server).await?;
        let table = Table::describe(session, &self.options.server, &self.options.table).await?;
        let (schema, name) = split_name(self.options.marker_table.as_deref().unwrap_or(MARKER_TABLE));
        let markers = format!("{}.{}", schema.map_or(table.schema.clone(), |it| quote(&it)), quote(&name));
        create_markers(session, &markers).await.map(|()| (table, markers))
    }

    /// Has the server check all but the values, before a checkpoint holds rows that could never be written.
    pub async fn rehearse(
        &mut self,
        table: &Table,
        target: &Target,
        columns: &[String],
        deletes: bool,
    ) -> Result<()> {
        let session = Session::reuse(&mut self.session, &self.options.server).await?;
        session.run("BEGIN").await?;
        lock_marker(session, target, 0).await?;
        for statement in &Statement::both(table, columns, &target.key)?[..1 + usize::from(deletes)] {
            statement.run(session, &[]).await?;
        }
        session.run("ROLLBACK").await
    }

    /// `due` are of one marker, oldest first. `label` is the marker of the subtask that writes them: those of a new layout all
    /// repeat the old one's commits, and must not take each other for stale.
    pub async fn commit(&mut self, due: &[PendingCommit], label: &str) -> Result<()> {
        let (Some(last), mut retries) = (due.last(), Retries::of(&self.options.server)) else {
            return Ok(());
        };
        loop {
            match self.transact(due, last, label).await {
                Ok(refused) => return refused.into_iter().try_for_each(|it| self.refusals.refuse(it)),
                Err(cause) => {
                    self.session = None;
                    retries.after(cause.context(format!("cannot write to {}", last.target.table))).await?;
                }
            }
        }
    }

    /// Returns why rows were left out.
    async fn transact(
        &mut self,
        due: &[PendingCommit],
        last: &PendingCommit,
        label: &str,
    ) -> Result<Vec<Error>> {
        let (session, target) =
            (Session::reuse(&mut self.session, &self.options.server).await?, &last.target);
        session.run("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
        session.query(LABEL, &[(&label, Type::TEXT)]).await?;
        if self.refusals.are_skipped {
            session.run("SET CONSTRAINTS ALL IMMEDIATE").await?;
        }
        let (written, mut refused) = (lock_marker(session, target, 0).await?, Vec::new());
        for commit in due.iter().filter(|it| it.checkpoint > written) {
            let table = Table::describe(session, &self.options.server, &target.table).await?;
            let [upsert, delete] = Statement::both(&table, &commit.columns, &target.key)?;
            let (deletions, rows): (Vec<_>, Vec<_>) = commit.changes()?.into_iter().partition(|it| it.0);
            for (statement, changes) in [(delete, deletions), (upsert, rows)] {
                for chunk in changes.chunks(self.options.statement_rows) {
                    write(session, &statement, chunk, &self.refusals, &mut refused).await?;
                }
            }
        }
        lock_marker(session, target, last.checkpoint).await?;
        session.run("COMMIT").await.map(|()| refused)
    }
}

/// Raises the marker to `at_least`, and returns it.
async fn lock_marker(session: &Session, target: &Target, at_least: u64) -> Result<u64> {
    let statement = format!(
        "INSERT INTO {} AS stored (marker, checkpoint) VALUES ($1, $2) ON CONFLICT (marker)
        DO UPDATE SET checkpoint = GREATEST(stored.checkpoint, $2) RETURNING checkpoint",
        target.marker_table
    );
    let rows = session
        .query(&statement, &[(&target.marker, Type::TEXT), (&i64::try_from(at_least)?, Type::INT8)])
        .await?;
    Ok(rows.first().ok_or("the marker was not written")?.try_get::<_, i64>(0)?.try_into()?)
}

async fn create_markers(session: &Session, name: &str) -> Result<()> {
    let exists = async || {
        let found = session.query("SELECT 1 WHERE to_regclass($1) IS NOT NULL", &[(&name, Type::TEXT)]).await;
        found.map(|rows| !rows.is_empty())
    };
    let create = format!("CREATE TABLE {name} (marker text PRIMARY KEY, checkpoint bigint NOT NULL)");
    if exists().await? {
        return Ok(());
    }
    match session.run(&create).await {
        // Another subtask may have been faster.
        Err(cause) if !exists().await? => Err(cause.context(format_args!(
            "cannot create the table of the sink's markers. Have its owner run `{create}`, and grant SELECT, INSERT and UPDATE on it"
        ))),
        _ => Ok(()),
    }
}

/// Halves the rows that fail until it has those that are to blame.
async fn write(
    session: &Session,
    statement: &Statement,
    changes: &[Change<'_>],
    refusals: &Refusals,
    refused: &mut Vec<Error>,
) -> Result<()> {
    let mut parts = vec![changes];
    while let Some(part) = parts.pop() {
        session.run("SAVEPOINT part").await?;
        let Err(error) = statement.run(session, part).await else {
            session.run("RELEASE part").await?;
            continue;
        };
        match has_state(&error, &OF_A_ROW) {
            true if !refusals.are_skipped => return refusals.refuse(error),
            false if !has_state(&error, &[KEY_TWICE]) || part.len() == 1 => return Err(error),
            _ if part.len() == 1 => refused.push(error),
            _ => parts.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
        }
        session.run("ROLLBACK TO part; RELEASE part").await?;
    }
    Ok(())
}
