//! Jobs as real processes, with real sockets and real storage, and most with faults. Every job's output is compared
//! exactly.

#![cfg(test)]

mod alignment;
mod batch;
mod busy;
mod changing_state;
mod chaos;
mod drains;
mod durable;
mod files;
mod folders;
mod harness;
mod job_manager;
mod jobs;
mod kafka;
mod large_state;
mod launch;
mod metrics;
mod postgres;
mod records;
mod released;
mod rescaling;
mod rest;
mod revisions;
mod s3_input;
mod savepoints;
mod security;
mod shared_files;
mod sql;
mod stops;
mod storage;
mod task_manager;
mod tls;
mod transfers;
mod trouble;
