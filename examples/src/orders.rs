//! Orders in Avro from Kafka, enriched from PostgreSQL, with each day's totals upserted back and Parquet kept by day.
//!
//! An order has at least `id` and `customer_id` as numbers, `amount` as a decimal, and `time` as `timestamp-millis`. The tables are:
//!
//! ```sql
//! CREATE TABLE customers (id bigint PRIMARY KEY, country text NOT NULL);
//! CREATE TABLE daily_totals (day timestamptz, country text, orders bigint, amount numeric(18, 2), PRIMARY KEY (day, country));
//! ```

use std::time::Duration;

use riffle::connectors::avro::{Avro, SchemaRegistry};
use riffle::connectors::kafka::{EndOffsets, KafkaSource};
use riffle::connectors::postgres::{Postgres, PostgresLookup, PostgresSink};
use riffle::connectors::{FileSink, Parquet};
use riffle::{AsyncIo, Calendar, Result, StreamEnv, Timestamp, WatermarkStrategy, Windows};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// Kafka's bootstrap servers
    #[arg(long, value_name = "HOST:PORT,...")]
    servers: String,
    /// The topic of the orders
    #[arg(long, default_value = "orders")]
    topic: String,
    /// The schema registry. Its user and password may be in the URL
    #[arg(long, value_name = "URL", env = "REGISTRY_URL", hide_env_values = true)]
    registry: String,
    /// The database, as in postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, value_name = "URL", env = "DATABASE_URL", hide_env_values = true)]
    database: String,
    /// The folder for the Parquet files: a path or a URL
    #[arg(long, value_name = "DIR")]
    output: String,
    /// The time zone of the days
    #[arg(long, default_value = "Europe/Berlin")]
    zone: String,
    /// End with the orders that are in the topic now
    #[arg(long)]
    to_end: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Order {
    id: i64,
    customer_id: i64,
    amount: Decimal,
    time: Timestamp,
    /// Only the newer schemas of the topic have it.
    coupon: Option<String>,
    /// It comes from the database.
    country: Option<String>,
}

#[derive(Deserialize)]
struct Customer {
    country: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Total {
    day: Timestamp,
    country: String,
    orders: u64,
    amount: Decimal,
}

pub fn build(env: &StreamEnv, args: &Args) -> Result<()> {
    env.set_name("orders");
    let (database, days) = (Postgres::new(&args.database)?, Calendar::days(&args.zone)?);
    let avro = Avro::confluent(&SchemaRegistry::new(&args.registry)?);
    let source =
        KafkaSource::topics(args.servers.as_str(), [&args.topic], move |it| avro.decode::<Order>(it.value()))
            .end(args.to_end.then_some(EndOffsets::Latest))
            .skip_bad_records();
    let watermarks = WatermarkStrategy::for_bounded_out_of_orderness(MINUTE / 6)
        .with_timestamp_assigner(|order: &Order| order.time)
        .with_idleness(MINUTE);

    let customers =
        PostgresLookup::<Customer>::new(&database, "customers", ["id"]).cache(100_000, 5 * MINUTE);
    let orders = (env.from_source(source, watermarks).name("orders").uid("orders"))
        .map_async(AsyncIo::ordered(MINUTE).capacity(1000), move |order| {
            let customers = customers.clone();
            async move {
                Ok(Order {
                    country: customers.get(&order.customer_id).await?.pop().map(|it| it.country),
                    ..order
                })
            }
        })
        .name("customers")
        .uid("customers");

    orders
        .map(|it| Total {
            day: 0,
            country: it.country.unwrap_or("unknown".into()),
            orders: 1,
            amount: it.amount,
        })
        .key_by_ref(|total| &total.country)
        .window(Windows::calendar(days).fire_early_every(MINUTE))
        .allowed_lateness(60 * MINUTE)
        .reduce_and_process(
            |total, next| {
                (total.orders, total.amount) = (total.orders + next.orders, total.amount + next.amount)
            },
            |total, ctx| ctx.collect(Total { day: ctx.window().start, ..total }),
        )
        .name("totals")
        .uid("totals")
        .sink_to(PostgresSink::new(&database, "daily_totals").key(["day", "country"]))
        .name("daily_totals")
        .uid("daily-totals");

    let columns = Parquet::new().timestamp_column("time").decimal_column("amount", 18, 2);
    let files =
        FileSink::parquet_with(&args.output, columns).max_file_bytes(32 << 20).max_file_age(15 * MINUTE);
    orders.sink_to(files.bucket_by_calendar(days, |order: &Order| order.time)).name("parquet").uid("parquet");
    Ok(())
}
