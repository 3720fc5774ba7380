#[cfg(feature = "avro")]
mod avro;
mod calendars;
mod changes;
mod clocks;
mod corpus;
mod fuzz;
mod harness;
mod random;
mod reference;
mod refusals;
mod user_functions;
