//! The `avro` format against the schemas and the bytes of Flink's, which `e2e/flink/avro.sh` records.

use crate::catalog::Catalog;
use crate::connectors::{Options, Target};
use crate::formats::{Fields, Format};
use crate::row::Row;
use crate::syntax::ast::Statement;
use crate::value::Value;

fn fixture(name: &str) -> (String, Vec<String>) {
    let text =
        std::fs::read_to_string(super::harness::corpus().join("../../e2e/flink/fixtures/avro").join(name))
            .unwrap();
    let mut lines = text.lines().map(str::to_owned);
    (lines.next().unwrap(), lines.collect())
}

#[test]
fn rows_have_the_bytes_that_flink_gives_them() {
    for (name, is_legacy) in [("types", true), ("local-times", false)] {
        let ((columns, rows), (schema, recorded)) =
            (fixture(&format!("{name}.txt")), fixture(&format!("{name}.flink")));
        let script =
            format!("CREATE TABLE t ({columns}) WITH ('avro.timestamp_mapping.legacy' = '{is_legacy}')");
        let Statement::CreateTable(statement) = crate::syntax::parse(&script).unwrap().remove(0) else {
            panic!()
        };
        let table = Catalog::default().describe(&statement, Vec::new()).unwrap();
        let (fields, options) = (Fields::of(&table, |_| true), &mut Options::of(&table, &[]).unwrap());
        let [json, avro] = ["json", "avro"].map(|format| Format::new(format, "", &fields, options).unwrap());
        let read = |format: &Format, bytes: &[u8]| -> Row {
            let (mut rows, blank) = (Vec::new(), vec![Value::Null; fields.0.len()]);
            format.decoder(Target::all(table.physical()), &[]).read(bytes, &blank, &mut rows).unwrap();
            rows.remove(0)
        };
        let [ours, theirs] = [crate::formats::avro::schema_of(&fields, is_legacy), schema].map(|text| {
            let mut schema: serde_json::Value = serde_json::from_str(&text).unwrap();
            without_namespaces(&mut schema);
            schema
        });
        assert_eq!(ours, theirs);
        assert_eq!(rows.len(), recorded.len());
        for (row, hex) in rows.iter().zip(recorded) {
            let flinks = Vec::from_iter(
                (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()),
            );
            let (row, mut written) = (read(&json, row.as_bytes()), Vec::new());
            avro.write(&row, &fields, &mut written).unwrap();
            assert_eq!(written, flinks, "{row:?}");
            assert_eq!(read(&avro, &flinks).values, row.values);
        }
    }
}

/// Java writes a namespace apart from its name, and only where it changes.
fn without_namespaces(schema: &mut serde_json::Value) {
    match schema {
        serde_json::Value::Array(items) => items.iter_mut().for_each(without_namespaces),
        serde_json::Value::Object(members) => {
            members.remove("namespace");
            members.values_mut().for_each(without_namespaces);
        }
        serde_json::Value::String(name) => *name = name.replace("org.apache.flink.avro.generated.", ""),
        _ => {}
    }
}
