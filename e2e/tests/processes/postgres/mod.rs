//! PostgreSQL, on a real server with TLS.

mod debezium;
mod faults;
mod orders;
mod rust;
mod sql;

use crate::harness::PostgresServer;

/// The options of a table of SQL.
fn jdbc(server: &PostgresServer, table: &str) -> String {
    format!(
        "'connector' = 'jdbc', 'url' = '{}', 'table-name' = '{}'",
        server.url(),
        table.replace('\'', "''")
    )
}
