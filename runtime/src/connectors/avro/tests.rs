use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Avro;
use super::codec::Codec;
use crate::tests::harness::assert_mentions;

fn record(fields: &[(&str, serde_json::Value)]) -> String {
    let fields = Vec::from_iter(fields.iter().map(|(name, ty)| json!({"name": name, "type": ty})));
    json!({"type": "record", "name": "R", "namespace": "shop", "fields": fields}).to_string()
}

fn logical(ty: &str, name: &str) -> serde_json::Value {
    json!({"type": ty, "logicalType": name, "precision": 6, "scale": 2})
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: uuid::Uuid,
    price: Decimal,
    weight: f64,
    placed: chrono::DateTime<chrono::Utc>,
    until: jiff::civil::Date,
    local: chrono::NaiveDateTime,
    at: jiff::civil::Time,
    millis: i64,
    state: State,
    payment: Vec<Payment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    photo: Vec<u8>,
    counts: BTreeMap<u32, f32>,
    next: Option<Box<Order>>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum State {
    New,
    Paid,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Payment {
    Card { number: String },
    Voucher { number: String },
    Long(i64),
}

#[test]
fn records_as_people_declare_them_come_back() {
    let numbered =
        |name| json!({"type": "record", "name": name, "fields": [{"name": "number", "type": "string"}]});
    let avro = Avro::plain(&record(&[
        ("price", logical("bytes", "decimal")),
        ("id", logical("string", "uuid")),
        (
            "weight",
            json!({"type": "fixed", "name": "W", "size": 4, "logicalType": "decimal", "precision": 8, "scale": 3}),
        ),
        ("placed", logical("long", "timestamp-micros")),
        ("until", logical("int", "date")),
        ("local", logical("long", "local-timestamp-millis")),
        ("at", logical("int", "time-millis")),
        ("millis", logical("long", "timestamp-millis")),
        ("state", json!({"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]})),
        ("payment", json!({"type": "array", "items": [numbered("Card"), numbered("Voucher"), "long"]})),
        ("note", json!(["string", "null"])),
        ("photo", json!("bytes")),
        ("counts", json!({"type": "map", "values": "float"})),
        ("next", json!(["null", "R"])),
    ]));
    let order = |note: Option<&str>, next| Order {
        id: uuid::Uuid::from_u128(7),
        price: "-12.50".parse().unwrap(),
        weight: -0.125,
        placed: "1969-12-31T23:59:59.999999Z".parse().unwrap(),
        until: jiff::civil::Date::MAX,
        local: "2026-03-29T02:30:00.123".parse().unwrap(),
        at: jiff::civil::time(23, 59, 1, 5_000_000),
        millis: -1,
        state: State::Paid,
        payment: vec![
            Payment::Voucher { number: "v".into() },
            Payment::Card { number: "c".into() },
            Payment::Long(3),
        ],
        note: note.map(str::to_owned),
        photo: vec![0, 255],
        counts: [(10, 0.1), (9, f32::INFINITY)].into(),
        next,
    };
    let (avro, order) = (avro.unwrap(), order(None, Some(Box::new(order(Some("é"), None)))));
    let bytes = avro.encode(&order).unwrap();
    assert_eq!(avro.decode::<Order>(&bytes[..]).unwrap(), order);
    for length in 0..bytes.len() {
        assert!(avro.decode::<Order>(&bytes[..length]).is_err(), "{length}");
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut garbled = bytes.clone();
        garbled[random.usize(..bytes.len())] = random.u8(..);
        _ = avro.decode::<Order>(&garbled[..]);
    }
}

#[test]
fn what_a_schema_cannot_hold_is_refused_by_its_name() {
    let avro =
        Avro::plain(&record(&[("n", json!("int")), ("price", json!(["null", logical("bytes", "decimal")]))]))
            .unwrap();
    for (record, parts) in [
        (json!({"n": 1_i64 << 31}), ["`n`", "an integer"]),
        (json!({"n": null}), ["`n`", "null"]),
        (json!({}), ["`n`", "missing"]),
        (json!({"n": 1, "price": "1.005"}), ["`price`", "Decimal"]),
        (json!({"n": 1, "price": 10_000}), ["`price`", "Decimal"]),
        (json!({"n": 1, "price": "1e999999999"}), ["`price`", "Decimal"]),
        (json!({"n": 1, "prise": 1}), ["`prise`", "no such field"]),
    ] {
        assert_mentions(&format!("{:#}", avro.encode(&record).unwrap_err()), &parts);
    }
    let error = |bytes: &[u8]| format!("{:#}", avro.decode::<BTreeMap<String, bool>>(bytes).unwrap_err());
    assert_mentions(&error(&[2, 0]), &["`n`", "expected a boolean"]);
    assert_mentions(&error(&[0, 0, 0, 0, 1, 2, 0]), &["5 bytes follow", "another format"]);
}

#[test]
fn a_readers_schema_gives_its_defaults_aliases_and_units() {
    let symbols = |all: &[&str]| json!({"type": "enum", "name": "E", "symbols": all, "default": "OTHER"});
    let writer = record(&[
        ("gone", json!("string")),
        ("old", json!("int")),
        ("price", logical("bytes", "decimal")),
        ("time", logical("long", "timestamp-millis")),
        ("kind", symbols(&["NEW", "OTHER"])),
    ]);
    let reader = json!({"type": "record", "name": "R", "fields": [
        {"name": "new", "aliases": ["old"], "type": ["null", "double"]},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3}},
        {"name": "time", "type": logical("long", "timestamp-micros")},
        {"name": "kind", "type": symbols(&["OTHER"])},
        {"name": "fee", "type": logical("bytes", "decimal"), "default": "\u{ff}"},
        {"name": "tags", "type": {"type": "array", "items": "string"}, "default": ["none"]},
    ]});
    let writer = Avro::plain(&writer).unwrap();
    let bytes =
        writer.encode(&json!({"gone": "", "old": 2, "price": 1.5, "time": 7, "kind": "NEW"})).unwrap();
    let resolved =
        Codec::parse(&reader.to_string(), &[]).unwrap().resolve(&writer.decode_datum(&bytes).unwrap());
    let read: (f64, String, i64, String, String, Vec<String>) = resolved.unwrap().into_record().unwrap();
    assert_eq!(read, (2.0, "1.500".into(), 7000, "OTHER".into(), "-0.01".into(), vec!["none".into()]));
}
