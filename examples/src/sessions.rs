//! Groups each user's clicks into sessions: Kafka in, Parquet out.
//!
//! A click is JSON such as `{"user": "ada", "page": "/pricing", "time": 1767225600000}`. A session is written when
//! the watermark passes its end. A click that comes within the allowed lateness writes the session again, grown, so
//! of a user's overlapping rows the one with the most clicks holds. A click that is later still is set aside.

use std::path::PathBuf;
use std::time::Duration;

use riffle::connectors::kafka::{EndOffsets, KafkaMessage, KafkaProperties, KafkaSource};
use riffle::connectors::{FileSink, Parquet};
use riffle::{AggregateFunction, OutputTag, Result, StreamEnv, Timestamp, WatermarkStrategy, Windows};
use serde::{Deserialize, Serialize};

const TOO_LATE: OutputTag<Click> = OutputTag::new("too-late");

#[derive(clap::Args)]
pub struct Args {
    /// Kafka's bootstrap servers
    #[arg(long, value_name = "HOST:PORT,...")]
    servers: String,
    /// A file of `name=value` lines for the Kafka client, as for TLS and SASL
    #[arg(long, value_name = "FILE")]
    properties: Option<PathBuf>,
    /// The topic of the clicks
    #[arg(long, default_value = "clicks")]
    topic: String,
    /// The consumer group that shows the job's lag
    #[arg(long, default_value = "sessions")]
    group: String,
    /// The folder to write `sessions` and `late` into: a path or a URL
    #[arg(long, value_name = "DIR")]
    output: String,
    /// A pause this long ends a session
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    gap: u64,
    /// How far a partition's clicks may be out of order without being late
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    out_of_orderness: u64,
    /// How long after its end a session still takes late clicks
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    lateness: u64,
    /// End with the clicks that are in the topic now
    #[arg(long)]
    to_end: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Click {
    user: String,
    page: String,
    time: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    user: String,
    first_click: Timestamp,
    last_click: Timestamp,
    clicks: u64,
    entry_page: String,
}

pub fn build(env: &StreamEnv, args: &Args) -> Result<()> {
    env.set_name("sessions");
    let properties =
        args.properties.iter().try_fold(KafkaProperties::new(&args.servers), KafkaProperties::load)?;
    let source = KafkaSource::topics(properties, [&args.topic], read_click)
        .group_id(&args.group)
        .end(args.to_end.then_some(EndOffsets::Latest))
        .skip_bad_records();
    let watermarks =
        WatermarkStrategy::for_bounded_out_of_orderness(Duration::from_secs(args.out_of_orderness))
            .with_timestamp_assigner(|click: &Click| click.time)
            .with_idleness(Duration::from_secs(60));
    let sessions = (env.from_source(source, watermarks).name("clicks").uid("clicks"))
        .key_by_ref(|click| &click.user)
        .window(Windows::session(Duration::from_secs(args.gap)))
        .allowed_lateness(Duration::from_secs(args.lateness))
        .side_output_late_data(&TOO_LATE)
        .aggregate_and_process(Summarise, |session, ctx| {
            session.map_or(Ok(()), |session| ctx.collect(session))
        })
        .name("sessions")
        .uid("sessions");

    let output = args.output.trim_end_matches('/');
    let columns = Parquet::new().timestamp_column("first_click").timestamp_column("last_click");
    let by_day = FileSink::parquet_with(format!("{output}/sessions"), columns)
        .bucket_by_date(|session: &Session| session.first_click);
    sessions.sink_to(by_day).name("parquet").uid("parquet");
    let late = FileSink::parquet_with(format!("{output}/late"), Parquet::new().timestamp_column("time"));
    sessions.side_output(&TOO_LATE).sink_to(late).name("late").uid("late");
    Ok(())
}

/// One click from far in the future would carry the watermark there, and make all that follow late.
fn read_click(message: &KafkaMessage<'_>) -> Result<Click> {
    const DAY: Timestamp = 24 * 3600 * 1000;
    let click: Click = message.json()?;
    match message.timestamp() {
        Some(sent) if click.time > sent.saturating_add(DAY) => {
            Err("its time is over a day after it was sent".into())
        }
        _ => Ok(click),
    }
}

#[derive(Clone)]
struct Summarise;

impl AggregateFunction for Summarise {
    type In = Click;
    type Accumulator = Option<Session>;
    type Out = Option<Session>;

    fn create_accumulator(&self) -> Option<Session> {
        None
    }

    fn add(&self, session: &mut Option<Session>, click: &Click) {
        let Click { user, page, time } = click.clone();
        self.merge(
            session,
            Some(Session { user, first_click: time, last_click: time, clicks: 1, entry_page: page }),
        );
    }

    fn merge(&self, session: &mut Option<Session>, other: Option<Session>) {
        *session = session.take().into_iter().chain(other).reduce(|a, b| {
            let (last_click, clicks) = (a.last_click.max(b.last_click), a.clicks + b.clicks);
            Session { last_click, clicks, ..if b.first_click < a.first_click { b } else { a } }
        });
    }

    fn get_result(&self, session: Option<Session>) -> Option<Session> {
        session
    }
}
