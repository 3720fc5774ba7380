//! A connection, and what its errors mean.
//!
//! No statement is prepared and no setting outlasts a transaction, so a pooler may stand in between.

use std::time::Duration;

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};
use tokio_util::task::AbortOnDropHandle;

use super::Postgres;
use crate::error::with_causes;
use crate::{Error, Result};

/// For a server that keeps its connection and does not answer, or a lock that is never released.
const STATEMENT_TIMEOUT: Duration = Duration::from_mins(10);
const LONGEST_DELAY: Duration = Duration::from_secs(10);

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(super) struct Session {
    pub client: Client,
    _connection: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

/// Without an SQLSTATE, the server has not answered.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Fault {
    state: Option<String>,
    message: String,
}

/// The server's details are left out, since they quote whole rows.
pub(super) fn fault(error: tokio_postgres::Error) -> Error {
    let message = match error.as_db_error() {
        Some(refusal) => format!("{} (SQLSTATE {})", refusal.message(), refusal.code().code()),
        None => with_causes(&error, true),
    };
    Fault { state: error.code().map(|it| it.code().to_owned()), message }.into()
}

/// Whether the error's SQLSTATE starts with one of `classes`.
pub(super) fn has_state(error: &Error, classes: &[&str]) -> bool {
    let state = error.source().downcast_ref::<Fault>().and_then(|it| it.state.as_deref());
    state.is_some_and(|state| classes.iter().any(|class| state.starts_with(class)))
}

/// A lost connection, a deadlock, a lack of resources, a shutdown, or a primary that has become a standby.
fn is_transient(error: &Error) -> bool {
    matches!(error.source().downcast_ref(), Some(Fault { state: None, .. }))
        || has_state(error, &["08", "40", "53", "57", "55P03", "25006"])
}

async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let silence = |_| Fault { state: None, message: format!("there was no answer within {timeout:?}") };
    tokio::time::timeout(timeout, work).await.map_err(silence)?.map_err(fault)
}

impl Session {
    pub async fn connect(server: &Postgres) -> Result<Self> {
        // The library's timeout covers only each host's TCP handshake.
        let (config, hosts) = (&server.config, server.config.get_hosts().len() as u32);
        let timeout = config.get_connect_timeout().copied().unwrap_or_default().saturating_mul(hosts + 1);
        let connected = within(timeout, config.connect(server.tls()?)).await;
        let (client, connection) =
            connected.map_err(|it| it.context(format_args!("cannot connect to {server:?}")))?;
        Ok(Self { client, _connection: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }

    /// The one in `place`, or a new one if that has been closed.
    pub async fn reuse<'a>(place: &'a mut Option<Self>, server: &Postgres) -> Result<&'a Self> {
        let session = match place.take().filter(|it| !it.client.is_closed()) {
            Some(session) => session,
            None => Self::connect(server).await?,
        };
        Ok(place.insert(session))
    }

    pub async fn query(&self, statement: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        within(STATEMENT_TIMEOUT, self.client.query_typed(statement, parameters)).await
    }

    /// For statements without parameters.
    pub async fn run(&self, statements: &str) -> Result<()> {
        within(STATEMENT_TIMEOUT, self.client.batch_execute(statements)).await
    }
}

/// Counts the failures of one piece of work.
pub(super) struct Retries {
    made: u32,
    most: u32,
}

impl Retries {
    pub fn of(server: &Postgres) -> Self {
        Self { made: 0, most: server.retries }
    }

    /// Waits if the work is to be tried again, and otherwise gives the error back.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        if self.made == self.most || !is_transient(&error) {
            return Err(error);
        }
        self.made += 1;
        let delay = Duration::from_secs(self.made.into()).min(LONGEST_DELAY);
        tracing::warn!("Trying PostgreSQL again in {delay:?}: {error:#}");
        tokio::time::sleep(delay).await;
        Ok(())
    }
}
