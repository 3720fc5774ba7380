//! A changed query goes on from the state of the one before. Each reads half of the input.

use super::harness::{Query, SPILLING, Table, in_two_parts, joined, with_tables};

fn query(text: &str) -> Query {
    Query::new(with_tables(text)).set(SPILLING.0, SPILLING.1)
}

fn change(before: &str, after: &str) -> [Table; 2] {
    in_two_parts(&query(before), &query(after).at(2)).unwrap_or_else(|error| panic!("{after}: {error:#}"))
}

/// The last row of each value of the first column.
fn latest(table: &Table) -> Vec<String> {
    let mut changes = table.changes.clone();
    changes.reverse();
    changes.sort_by(|a, b| a.values[0].order(&b.values[0]));
    changes.dedup_by(|a, b| a.values[0] == b.values[0]);
    Table { changes, ..table.clone() }.rows()
}

fn whole(text: &str) -> Vec<String> {
    query(text).run().unwrap().rows()
}

const COUNTS: &str = "SELECT product, COUNT(*) FROM orders GROUP BY product";

#[test]
fn an_added_aggregate_starts_empty_beside_those_that_go_on() {
    let [_, after] = change(
        "SELECT product, COUNT(*), COUNT(DISTINCT customer) FROM orders GROUP BY product",
        "SELECT product, SUM(quantity), COUNT(DISTINCT customer) AS buyers, COUNT(*) FROM orders GROUP BY product",
    );
    let expected = "SELECT product, SUM(quantity) FILTER (WHERE id > 12), COUNT(DISTINCT customer), COUNT(*)
        FROM orders GROUP BY product";
    assert_eq!(latest(&after), whole(expected));
}

#[test]
fn distinct_aggregates_that_share_a_set_come_and_go_each_by_itself() {
    let of = |calls: &str| format!("SELECT product, {calls} FROM orders GROUP BY product");
    let (kept, large) = ("COUNT(*), COUNT(DISTINCT quantity), COUNT(DISTINCT customer)", "quantity > 2");
    let added = |filter: &str| format!("COUNT(DISTINCT customer) FILTER (WHERE {filter}), {kept}");
    let [_, after] = change(&of(kept), &of(&added(large)));
    assert_eq!(latest(&after), whole(&of(&added(&format!("{large} AND id > 12")))));
}

#[test]
fn more_distinct_aggregates_than_an_entry_has_bits_equal_those_with_sets_of_their_own() {
    let call = |index: usize| format!("COUNT(DISTINCT quantity) FILTER (WHERE id > {index} - 60)");
    let all = whole(&format!("SELECT {} FROM orders", Vec::from_iter((0..80).map(call)).join(", ")));
    let counts = Vec::from_iter(all[0].split(|c: char| !c.is_ascii_digit()).filter(|it| !it.is_empty()));
    for index in [0, 63, 64, 79] {
        let alone = whole(&format!("SELECT {} FROM orders", call(index)));
        assert_eq!(alone[0].trim_matches(|c: char| !c.is_ascii_digit()), counts[index]);
    }
}

#[test]
fn an_added_filter_holds_for_the_rows_to_come() {
    let parts = change(COUNTS, "SELECT product, COUNT(*) FROM orders WHERE quantity > 2 GROUP BY product");
    assert_eq!(
        joined(parts),
        whole("SELECT product, COUNT(*) FROM orders WHERE quantity > 2 OR id <= 12 GROUP BY product")
    );
}

#[test]
fn other_statements_aliases_and_the_order_of_keys_do_not_matter() {
    let before = "SELECT product, currency, COUNT(*) FROM orders GROUP BY product, currency";
    let after = "CREATE TABLE sizes WITH ('connector' = 'blackhole') AS SELECT currency, MAX(quantity) AS most FROM orders GROUP BY currency;
        CREATE TABLE carriers WITH ('connector' = 'blackhole') AS SELECT DISTINCT carrier FROM shipments;
        SELECT o.product AS what, o.currency, count( * ) AS n FROM (SELECT * FROM orders) AS o GROUP BY currency, product";
    assert_eq!(joined(change(before, after)), whole(before));
}

#[test]
fn open_windows_keep_what_they_have() {
    let windows = |columns| {
        format!(
            "SELECT window_end, {columns} FROM HOP(TABLE orders, DESCRIPTOR(ts), INTERVAL '30' SECOND, INTERVAL '1' MINUTE)
            GROUP BY window_start, window_end"
        )
    };
    let [before, after] = change(&windows("SUM(quantity)"), &windows("SUM(quantity), MIN(id)"));
    let expected = whole(&windows("SUM(quantity), MIN(id) FILTER (WHERE id > 12)"));
    assert!(!before.changes.is_empty());
    assert_eq!(after.rows(), expected[before.changes.len()..]);
}

#[test]
fn a_column_that_a_join_gains_is_null_in_the_rows_that_it_has() {
    let join =
        |column| format!("SELECT s.id, o.id{column} FROM orders o JOIN shipments s ON o.id = 120 - s.id");
    let [_, after] = change(&join(""), &join(", product"));
    let expected = join(", IF(o.id > 12, product, CAST(NULL AS STRING))") + " WHERE o.id > 12 OR s.id > 107";
    assert!(after.rows().iter().any(|row| row.ends_with("null]")));
    assert_eq!(after.rows(), whole(&expected));
}

#[test]
fn a_loss_is_refused_unless_it_is_allowed() {
    let both = "SELECT product, COUNT(*), MAX(price) FROM orders GROUP BY product";
    let refusal = |after| format!("{:#}", in_two_parts(&query(both), &query(after)).err().unwrap());
    let dropped = refusal(COUNTS);
    assert!(dropped.contains("would lose what it has of `MAX(orders.price)"), "{dropped}");
    let regrouped = refusal("SELECT customer, COUNT(*), MAX(price) FROM orders GROUP BY customer");
    assert!(regrouped.contains("GroupAggregate"), "{regrouped}");

    let allowed = query(COUNTS).set("execution.state-recovery.ignore-unclaimed-state", "true");
    assert_eq!(latest(&in_two_parts(&query(both), &allowed).unwrap()[1]), whole(COUNTS));
}
