//! Avro on a real broker, with a stand-in for the registry. The SQL crate's own tests compare its bytes with Flink's.

use std::path::Path;

use riffle::connectors::avro::{Avro, SchemaRegistry};
use serde_json::json;

use super::kafka::{BOUNDED, FROM_START, topic};
use super::{run, select};
use crate::harness::{Registry, shared_kafka};

fn confluent(registry: &Registry, scope: &str, password: &str) -> String {
    let (prefix, folder) = (format!("{scope}avro-confluent"), registry.folder.path().display());
    format!(
        "'{scope}format' = 'avro-confluent', '{prefix}.url' = 'https://{}', '{prefix}.basic-auth.credentials-source' = 'USER_INFO',
        '{prefix}.basic-auth.user-info' = 'riffle:{password}', '{prefix}.ssl.truststore.location' = '{folder}/ca.crt',
        '{prefix}.ssl.keystore.location' = '{folder}/holder.pem'",
        registry.address
    )
}

#[test]
fn keys_and_values_are_written_under_their_subjects_and_read_by_a_table_that_has_changed() {
    let (registry, (name, options), here) = (Registry::start(true), topic(1), Path::new("."));
    let table = |columns: &str, password| {
        let [key, value] = ["key.", "value."].map(|scope| confluent(&registry, scope, password));
        format!(
            "CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, {columns}) WITH ('connector' = 'upsert-kafka', {BOUNDED}, {options}, {key}, {value});"
        )
    };
    let (old, new) = (
        table("price DECIMAL(5, 1), gone STRING", "secret"),
        table("ts TIMESTAMP(3), price DECIMAL(9, 2)", "secret"),
    );
    run(here, &format!("{old} INSERT INTO t VALUES (1, 1.5, 'a')"), &[]).success();
    run(here, &format!("{new} INSERT INTO t VALUES (2, TIMESTAMP '2026-01-02 03:04:05.678', 2.25)"), &[])
        .success();
    assert_eq!(registry.subjects(), ["value", "key", "value"].map(|role| format!("{name}-{role}")));
    assert_eq!(
        select(here, &new, "SELECT * FROM t"),
        ["+I[1, null, 1.50]", "+I[2, 2026-01-02T03:04:05.678, 2.25]"]
    );

    let refused =
        run(here, &(table("price INT", "guess") + "SELECT * FROM t"), &["-Drestart-strategy.type=none"]);
    refused.assert_fails_with(&["schema registry", "401"]);
    assert!(!refused.log.contains("guess"));
    run(here, &(table("price INT", "secret") + "SELECT * FROM t"), &["-Drestart-strategy.type=none"])
        .assert_fails_with(&["offset 0", "`price` is a decimal"]);
}

#[test]
fn flinks_bytes_are_read_by_their_id_and_a_schema_may_name_others() {
    let (registry, (name, options)) = (Registry::start(false), topic(1));
    let mut recorded = include_str!("../../../flink/fixtures/avro/types.flink").lines();
    let head = registry.add("types", recorded.next().unwrap(), json!(null));
    let bytes = |hex: &str| {
        Vec::from_iter((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()))
    };
    let mut messages = Vec::from_iter(recorded.map(|hex| [head.clone(), bytes(hex)].concat()));
    registry.add(
        "place",
        r#"{"type": "record", "name": "shop.Place", "fields": [{"name": "city", "type": "string"}]}"#,
        json!([]),
    );
    let naming = r#"{"type": "record", "name": "R", "fields": [{"name": "address", "type": "shop.Place"}]}"#;
    messages.push(
        [
            registry.add("naming", naming, json!([{"name": "shop.Place", "subject": "place", "version": 1}])),
            b"\x08Bern".into(),
        ]
        .concat(),
    );
    shared_kafka()
        .read()
        .unwrap()
        .produce_bytes(&name, messages.iter().map(|it| (0, Vec::new(), Some(it.clone()))))
        .unwrap();
    let table = format!(
        "CREATE TABLE t (price DOUBLE, address ROW<city STRING>) WITH ({FROM_START}, {BOUNDED}, {options}, {});",
        confluent(&registry, "", "secret")
    );
    assert_eq!(
        select(Path::new("."), &table, "SELECT price, address.city FROM t"),
        ["+I[-1.28, ]", "+I[1.28, Rome]", "+I[12.5, Oslo]", "+I[null, Bern]"]
    );

    #[derive(Debug, serde::Deserialize)]
    struct Row {
        price: rust_decimal::Decimal,
        ts: jiff::Timestamp,
    }
    let client =
        SchemaRegistry::new(&format!("https://{}", registry.address)).unwrap().bearer_token("secret");
    let client = client.ca_file(registry.folder.path().join("ca.crt")).without_registering();
    let Row { price, ts } = Avro::confluent(&client).decode(&messages[0][..]).unwrap();
    assert_eq!(format!("{price} {ts}"), "12.50 2026-03-29T02:30:00.123Z");
    let unknown = Avro::confluent(&client).decode::<Row>(&[0, 0, 0, 0, 9][..]).unwrap_err();
    assert_eq!(unknown.to_string(), "the registry has no schema with its id, 9");
    let unregistered =
        Avro::confluent(&client).schema(r#""int""#).unwrap().subject("types").encode(&1).unwrap_err();
    assert!(format!("{unregistered:#}").contains("does not have it"), "{unregistered:#}");
}

#[test]
fn a_registry_that_refuses_fails_a_job_that_skips_bad_records() {
    use riffle::connectors::kafka::{EndOffsets, KafkaSource};

    let (registry, (name, _)) = (Registry::start(false), topic(1));
    let message = [registry.add("n", r#""int""#, json!([])), vec![2]].concat();
    shared_kafka().read().unwrap().produce_bytes(&name, [(0, Vec::new(), Some(message))]).unwrap();
    let client = SchemaRegistry::new(&format!("https://{}", registry.address)).unwrap();
    let (avro, servers) = (
        Avro::confluent(&client.ca_file(registry.folder.path().join("ca.crt"))),
        shared_kafka().read().unwrap().servers(),
    );
    let source = KafkaSource::topics(servers.as_str(), [name], move |it| avro.decode::<i32>(it.value()));
    let job = riffle::testing::TestJob::start(|env| {
        env.add_source(source.end(EndOffsets::Latest).skip_bad_records()).print();
        Ok(())
    });
    let error = job.and_then(|mut job| job.finish()).unwrap_err();
    assert!(format!("{error:#}").contains("401"), "{error:#}");
}
