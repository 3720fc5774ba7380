//! Queries of the Nexmark benchmark, on the events of an auction site: people, their auctions, and bids.

mod generator;
mod queries;

use riffle::StreamEnv;
use riffle::connectors::{FileSink, FileSource};

use self::generator::Generator;
use self::queries::{Query, watermarks};

#[derive(clap::Args)]
pub struct Args {
    query: Query,
    /// Read the events from JSON Lines files, a path or a URL, rather than generate them
    #[arg(long, value_name = "PATH", conflicts_with = "Generator")]
    input: Option<String>,
    /// The folder to write to: a path or a URL
    #[arg(long, value_name = "DIR")]
    output: String,
    #[command(flatten)]
    generator: Generator,
}

pub fn build(env: &StreamEnv, args: Args) {
    env.set_name("nexmark");
    let events = match args.input {
        Some(input) => env.from_source(FileSource::json_lines(input), watermarks()).uid("files-of-events"),
        None => env.from_source(args.generator, watermarks()).uid("generator"),
    };
    match args.query.rows(&events) {
        Some(rows) => rows.sink_to(FileSink::new(args.output)).uid("files"),
        None => events.sink_to(FileSink::json_lines(args.output)).uid("files"),
    };
}
