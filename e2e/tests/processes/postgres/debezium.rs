//! What real Debezium emitted, which `e2e/debezium/record.sh` records, against the database that it came from.

use std::path::Path;

use super::jdbc;
use crate::harness::{PostgresServer, shared_kafka};
use crate::sql::kafka::{BOUNDED, FROM_START, topic};
use crate::sql::{run, select};

const EVENTS: &str = include_str!("../../../debezium/events.txt");
const ORDERS: &str = "id BIGINT PRIMARY KEY NOT ENFORCED, customer INT, price DECIMAL(10, 2), weight DECIMAL(12, 3), placed TIMESTAMP(6),
    packed TIMESTAMP(3), paid TIMESTAMP_LTZ(6), due DATE, slot TIME(3)";
const BY_CITY: &str = "SELECT city, COUNT(*), SUM(price), MAX(placed) FROM orders JOIN customers ON customer = customers.id GROUP BY city";

/// The options of a table on a topic that has these events.
fn changes_of(table: &str, has_schemas: bool) -> String {
    let (name, options) = topic(2);
    let events =
        EVENTS.lines().filter_map(|line| line.strip_prefix(table)?.strip_prefix('\t')?.split_once('\t'));
    let message = |(key, value): (&str, &str)| {
        let payload = || serde_json::from_str::<serde_json::Value>(value).unwrap()["payload"].to_string();
        let value =
            (!value.is_empty()).then(|| if has_schemas { value.into() } else { payload().into_bytes() });
        (key.bytes().map(i32::from).sum::<i32>() % 2, key.into(), value)
    };
    shared_kafka().read().unwrap().produce_bytes(&name, events.map(message)).unwrap();
    format!(
        "{FROM_START}, {BOUNDED}, {options}, 'format' = 'debezium-json', 'debezium-json.schema-include' = '{has_schemas}'"
    )
}

#[test]
fn its_events_through_a_join_and_an_aggregate_give_what_the_database_does() {
    assert!(
        ["\"op\":\"r", "\"op\":\"c", "\"op\":\"u", "\"op\":\"d", "}\t\n"]
            .iter()
            .all(|it| EVENTS.contains(it))
    );
    let server = PostgresServer::start(concat!(
        include_str!("../../../debezium/tables.sql"),
        include_str!("../../../debezium/changes.sql"),
        "CREATE TABLE copy (LIKE orders INCLUDING ALL);
        CREATE TABLE by_city (city text PRIMARY KEY, orders bigint, price numeric(20, 2), latest timestamp)"
    ));
    let script = format!(
        "CREATE TABLE orders ({ORDERS}) WITH ({});
        CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, city STRING) WITH ({});
        CREATE TABLE copy ({ORDERS}) WITH ({});
        CREATE TABLE by_city (city STRING PRIMARY KEY NOT ENFORCED, orders BIGINT, price DECIMAL(38, 2), latest TIMESTAMP(6)) WITH ({});
        INSERT INTO copy SELECT * FROM orders; INSERT INTO by_city {BY_CITY}",
        changes_of("orders", true),
        changes_of("customers", false),
        jdbc(&server, "copy"),
        jdbc(&server, "by_city"),
    );
    run(Path::new("."), &script, &["-Dparallelism.default=2", "-Drestart-strategy.type=none"]).success();
    let by_city = server.sql("SELECT * FROM by_city ORDER BY 1");
    assert_eq!((by_city.len(), by_city), (3, server.sql(&format!("{BY_CITY} ORDER BY 1"))));
    assert_eq!(
        server.sql("(TABLE copy EXCEPT TABLE orders) UNION (TABLE orders EXCEPT TABLE copy)"),
        [""; 0]
    );
}

#[test]
fn without_its_schemas_what_they_alone_explain_is_refused() {
    let table = format!("CREATE TABLE orders ({ORDERS}) WITH ({});", changes_of("orders", false));
    for column in ["price", "placed"] {
        let outcome = run(
            Path::new("."),
            &format!("{table} SELECT {column} FROM orders"),
            &["-Drestart-strategy.type=none"],
        );
        outcome.assert_fails_with(&[&format!("`{column}`"), "schema-include"]);
    }
    assert_eq!(select(Path::new("."), &table, "SELECT due FROM orders WHERE id = 2"), ["+I[1969-12-31]"]);
}
