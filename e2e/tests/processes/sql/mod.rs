//! `riffle-sql` as a program. The SQL crate's own tests have the queries.

mod avro;
mod command_line;
mod faults;
mod files;
pub mod kafka;

use std::path::Path;

use crate::harness::sql;
use crate::jobs::run::{Run, sorted};

/// Runs a script in `folder` to its end.
pub fn run(folder: &Path, script: &str, flags: &[&str]) -> Run {
    Run::of(sql().current_dir(folder).args(["-e", script, "-Dtable.local-time-zone=UTC"]).args(flags))
}

/// The rows of a query, as `print` writes them, sorted.
pub fn select(folder: &Path, tables: &str, query: &str) -> Vec<String> {
    let script = format!("{tables} CREATE TABLE shown WITH ('connector' = 'print') AS {query}");
    sorted(run(folder, &script, &[]).success().stdout.lines().map(String::from))
}
