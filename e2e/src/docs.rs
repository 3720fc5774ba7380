//! The Rust in the docs is compiled, as doc tests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    avro: "docs/avro.md",
    changing_state: "docs/changing-state.md",
    connectors: "docs/connectors.md",
    durable_edges: "docs/durable-edges.md",
    event_time: "docs/event-time.md",
    kafka: "docs/kafka.md",
    postgres: "docs/postgres.md",
    reading_files: "docs/reading-files.md",
    writing_files: "docs/writing-files.md",
    writing_jobs: "docs/writing-jobs.md",
}
