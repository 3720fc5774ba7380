//! PostgreSQL: an exactly-once sink, lookups and a bounded source. It needs the crate's `postgres` feature.
//!
//! A row is a struct whose fields have the names of columns. Times, numerics and UUIDs are text for a field that takes text, as
//! the types of `jiff`, `chrono`, `rust_decimal` and `uuid` do. For an integer field, a time counts milliseconds.
//!
//! ```
//! use riffle::connectors::postgres::{Postgres, PostgresSink, PostgresSource};
//!
//! #[derive(Clone, serde::Serialize, serde::Deserialize)]
//! struct Customer {
//!     id: i64,
//!     name: String,
//! }
//!
//! fn copy(env: &riffle::StreamEnv) -> riffle::Result<()> {
//!     let shop = Postgres::new("postgres://riffle@db/shop?sslmode=require")?.password(std::env::var("PASSWORD")?);
//!     let customers = env.add_source(PostgresSource::<Customer>::new(&shop, "customers")).uid("customers");
//!     customers.sink_to(PostgresSink::new(&shop, "archive.customers").key(["id"])).uid("archive");
//!     Ok(())
//! }
//! ```

mod cells;
mod lookup;
mod server;
mod session;
mod sink;
mod source;
mod table;

pub use lookup::PostgresLookup;
pub use server::Postgres;
pub use sink::PostgresSink;
pub use source::PostgresSource;

fn names(all: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    all.into_iter().map(Into::into).collect()
}
