//! What is not done as Flink does it is refused before anything runs, with its place and a remedy.

use super::harness::{refusals, with_tables};

/// Each script has a `^` before what is refused, and is followed by a part of the message.
const CASES: &str = "
SELECT ^custmer FROM orders                                            => did you mean `customer`?
SELECT * FROM ^order_s                                                 => did you mean `orders`?
SELECT ^UPER(product) FROM orders                                      => did you mean `UPPER`?
SELECT 'é', ^UPPER(id) FROM orders                                     => takes (text), but is given (INT)
SELECT ^product, COUNT(*) FROM orders GROUP BY customer                => add it to `GROUP BY`
SELECT ^'open FROM orders                                              => is never closed
SELECT * FROM orders ^MATCH_RECOGNIZE (ORDER BY ts PATTERN (A))        => `MATCH_RECOGNIZE` is not supported
^CREATE CATALOG c WITH ('type' = 'hive')                               => is not supported
SELECT * FROM ^shop.orders                                             => there are no catalogs
SELECT /*+ ^STATE_TTL('orders' = '1d') */ id FROM orders               => set `table.exec.state.ttl`
SELECT /*+ ^BROADCAST(orders) */ id FROM orders                        => the hint `BROADCAST` is not supported
SELECT id FROM orders /*+ OPTIONS(^'csv.nul-literal' = '') */          => did you mean `csv.null-literal`?
CREATE FUNCTION ^f AS 'com.example.F'                                  => write `f` in Rust
SET ^'table.exec.state.tl' = '1 h'; SELECT 1                           => table.exec.state.ttl
SET ^'table.local-time-zone' = 'Mars'; SELECT 1                        => `table.local-time-zone`
SELECT 1; SET ^'table.exec.state.ttl' = '1 h'                          => put this `SET` before
^SELECT id FROM orders ORDER BY price                                  => add a `LIMIT`
SELECT * FROM ^TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' DAY)       => needs a time attribute
CREATE TABLE x (i INT) WITH (^'connector' = 'hbase'); SELECT * FROM x  => must be 'kafka' or
CREATE TABLE ^x (i INT) WITH ('connector' = 'print'); SELECT * FROM x  => can only be written
CREATE TABLE x (i INT) WITH ('connector' = 'filesystem', ^'path' = '${NO_SUCH_NAME}', 'format' = 'csv'); SELECT * FROM x => has no `NO_SUCH_NAME`
CREATE TABLE x (n BIGINT) WITH ('connector' = 'filesystem', 'path' = 'x', 'format' = 'csv'); INSERT INTO ^x SELECT COUNT(*) FROM orders => can only append
CREATE TABLE x (n INT) WITH ('connector' = 'print'); INSERT INTO x ^SELECT product FROM orders => use `CAST`
CREATE TABLE x (i INT) WITH ('connector' = 'jdbc', ^'url' = 'jdbc:mysql://db/shop', 'table-name' = 't'); SELECT * FROM x => only PostgreSQL
CREATE TABLE x (i INT) WITH ('connector' = 'jdbc', ^'url' = 'jdbc:postgresql://db/shop?sslfactory=x', 'table-name' = 't'); SELECT * FROM x => `sslfactory` is not supported
CREATE TABLE x (n BIGINT) WITH ('connector' = 'jdbc', 'url' = 'jdbc:postgresql://db/shop', 'table-name' = 't'); INSERT INTO ^x SELECT COUNT(*) FROM orders => with a `PRIMARY KEY`
SELECT * FROM ^HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '1' DAY, INTERVAL '1' MONTH) => Only the size of `TUMBLE`
";

#[test]
fn a_refusal_has_its_line_and_column_and_a_remedy() {
    let (line, mut wrong) = (with_tables("").lines().count() + 1, Vec::new());
    for (script, wanted) in CASES.lines().filter_map(|it| it.split_once(" => ")) {
        let column = script.chars().position(|c| c == '^').unwrap() + 1;
        let refusal = refusals([with_tables(&script.replace('^', ""))]).remove(0).unwrap_or_default();
        if !refusal.starts_with(&format!("line {line}, column {column}: ")) || !refusal.contains(wanted) {
            wrong.push(format!("{script} ({column}): {refusal}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
