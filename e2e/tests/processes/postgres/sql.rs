//! The connector `jdbc`.

use std::path::Path;

use super::jdbc;
use crate::harness::PostgresServer;
use crate::sql::{run, select};

#[test]
fn every_type_is_copied_under_names_that_need_quotes() {
    let server = PostgresServer::start(
        r#"CREATE SCHEMA "Odd.one"; CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE "Odd.one"."a""; DROP TABLE b; --" (
            userid bigint PRIMARY KEY, "se""lect" text, flag boolean, small smallint, f real, d float8, price numeric(38, 9), photo bytea,
            due date, slot time(3), wall timestamp, instant timestamptz, id uuid, doc jsonb, feeling mood, tags text[], grid int[][], code char(3));
        CREATE TABLE b (LIKE "Odd.one"."a""; DROP TABLE b; --" INCLUDING ALL);
        INSERT INTO "Odd.one"."a""; DROP TABLE b; --" VALUES
            (1, $$'); DROP TABLE b; --\ "é"$$, true, -32768, 0.1, 1e300, -99999999999999999999999999999.999999999, '\x00ff', '9999-12-31',
             '23:59:59.999', '1969-12-31 23:59:59.999999', '2026-10-25 02:30:00+02', gen_random_uuid(), '{"a": [1]}', 'glad',
             ARRAY['NULL', NULL, E'a,"\\}', ''], '{{1,2},{3,NULL}}', 'ab');
        INSERT INTO "Odd.one"."a""; DROP TABLE b; --" (userid, f, d, tags) VALUES (2, 'NaN', '-Infinity', '{}')"#,
    );
    let (odd, columns) = (
        r#""Odd.one"."a""; DROP TABLE b; --""#,
        r#"userId BIGINT PRIMARY KEY NOT ENFORCED, `se"lect` STRING, flag BOOLEAN, small SMALLINT, f FLOAT, d DOUBLE, price DECIMAL(38, 9),
        photo BYTES, due DATE, slot TIME(3), wall TIMESTAMP(6), instant TIMESTAMP_LTZ(6), id STRING, doc STRING, feeling STRING,
        tags ARRAY<STRING>, grid ARRAY<ARRAY<INT>>, code STRING"#,
    );
    let tables = format!(
        "CREATE TABLE a ({columns}) WITH ({}); CREATE TABLE b ({columns}) WITH ({});",
        jdbc(&server, odd),
        jdbc(&server, "B")
    );
    run(Path::new("."), &format!("{tables} INSERT INTO b SELECT * FROM a"), &[]).success();
    assert_eq!(
        server.sql("SELECT * FROM b ORDER BY 1"),
        server.sql(&format!("SELECT * FROM {odd} ORDER BY 1"))
    );
    assert_eq!(
        select(Path::new("."), &tables, "SELECT wall, instant, due, tags[3] AS tag FROM a WHERE flag"),
        [r#"+I[1969-12-31T23:59:59.999999, 2026-10-25T00:30:00Z, 9999-12-31, a,"\}]"#]
    );
}

#[test]
fn a_scan_is_split_and_a_lookup_joins_as_the_server_would() {
    let server = PostgresServer::start(
        "CREATE TABLE orders AS SELECT n AS id, NULLIF(n % 1300, 7) AS customer FROM generate_series(1, 6000) AS n;
        CREATE TABLE phones AS SELECT n % 1000 AS customer, 'home' AS kind, n AS number FROM generate_series(1, 1500) AS n;
        CREATE TABLE joined (id int, number int); ALTER ROLE riffle SET log_statement = 'all'",
    );
    let tables = |bounds: &str| {
        format!(
            "CREATE TABLE orders (id INT, customer BIGINT, arrival AS PROCTIME())
            WITH ({}, 'scan.partition.column' = 'customer', 'scan.partition.num' = '5' {bounds});
            CREATE TABLE phones (customer INT, kind STRING, number INT) WITH ({}, 'lookup.cache' = 'PARTIAL', 'lookup.partial-cache.max-rows' = '5000');
            CREATE TABLE joined (id INT, number INT) WITH ({});",
            jdbc(&server, "orders"),
            jdbc(&server, "phones"),
            jdbc(&server, "joined")
        )
    };
    let query = |as_of| {
        format!(
            "SELECT id, number FROM orders o LEFT JOIN phones {as_of} p ON p.customer = o.customer AND kind = 'home' AND number > id / 10"
        )
    };
    let script = format!("{} INSERT INTO joined {}", tables(""), query("FOR SYSTEM_TIME AS OF o.arrival AS"));
    run(Path::new("."), &script, &["-Dparallelism.default=2"]).success();
    let lookups = server.log().matches("JOIN \"public\".\"phones\"").count();
    assert!((1..650).contains(&lookups), "{lookups} queries for 1300 keys");
    assert_eq!(server.sql("SELECT * FROM joined ORDER BY 1, 2"), server.sql(&(query("") + " ORDER BY 1, 2")));
    let bounds = ", 'scan.partition.lower-bound' = '1298', 'scan.partition.upper-bound' = '1298'";
    assert_eq!(
        select(Path::new("."), &tables(bounds), "SELECT id FROM orders"),
        ["+I[1298]", "+I[2598]", "+I[3898]", "+I[5198]"]
    );
}

#[test]
fn a_row_that_the_table_refuses_fails_the_job_until_it_may_be_left_out() {
    let server = PostgresServer::start("CREATE TABLE names (id int CHECK (id <> 500), name varchar(3))");
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "CREATE TABLE ids (id INT) WITH ('connector' = 'datagen', 'fields.id.kind' = 'sequence', 'fields.id.start' = '1', 'fields.id.end' = '1000');
        CREATE TABLE names (id INT, name STRING) WITH ({}); INSERT INTO names SELECT id, CAST(id AS STRING) FROM ids",
        jdbc(&server, "names")
    );
    let flags =
        ["-Drestart-strategy.type=none", "-Dexecution.checkpointing.dir=state", "-Driffle.job-id=names"];
    run(folder.path(), &script, &flags)
        .assert_fails_with(&["names_id_check", "riffle.sink.on-refused-record"]);
    let remedy = ["-Driffle.sink.on-refused-record=warn", "-Driffle.revision=2"];
    let skipping = run(folder.path(), &script, &[&flags[..], &remedy].concat()).success();
    assert!(skipping.log.contains("too long"), "{}", skipping.log);
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT id), max(id) FROM names"), ["998,998,999"]);
}

#[test]
fn a_mistake_is_named_and_no_password_is() {
    let server =
        PostgresServer::start("CREATE TABLE t (id int); CREATE ROLE holder LOGIN; GRANT ALL ON t TO holder");
    let (url, folder) = (server.url(), server.folder.path().display());
    let other = crate::harness::Registry::start(false);
    let insert = |url: &str, columns: &str, table: &str| {
        let script = format!(
            "CREATE TABLE t ({columns}) WITH ('connector' = 'jdbc', 'url' = '{url}', 'table-name' = '{table}'); INSERT INTO t VALUES (1)"
        );
        let outcome = run(Path::new("."), &script, &["-Drestart-strategy.type=none"]);
        assert!(!outcome.log.contains("secret"), "{}", outcome.log);
        outcome
    };
    let as_holder = format!("{url}&user=holder&sslcert={folder}/holder.crt&sslkey={folder}/holder.key");
    for (url, columns, table, said) in [
        (&url, "id INT", "tee", "has no table `tee`"),
        (&url, "ide INT", "t", "has no column `ide`, but `id`"),
        (&url, "id INT PRIMARY KEY NOT ENFORCED", "t", "no unique or exclusion constraint"),
        (&url.replace("secret", "secret2"), "id INT", "t", "password authentication failed"),
        (&url.replace("verify-full", "disable"), "id INT", "t", "no encryption"),
        (
            &format!("{url}&sslrootcert={}/ca.crt", other.folder.path().display()),
            "id INT",
            "t",
            "certificate verify failed",
        ),
        (&as_holder, "id INT", "t", "Have its owner run `CREATE TABLE"),
    ] {
        // The first cases make the markers' table.
        server.sql("SET client_min_messages = error; DROP TABLE IF EXISTS riffle_markers");
        insert(url, columns, table).assert_fails_with(&[said]);
    }
    server.sql("GRANT CREATE ON SCHEMA public TO holder");
    insert(&as_holder, "id INT", "t").success();
    assert_eq!(server.sql("SELECT * FROM t"), ["1"]);
}
