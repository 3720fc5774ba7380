//! Writes docs/sql-reference.md from what the planner takes, and checks that Flink has been asked about all of it.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::harness::{corpus, refusals};
use crate::functions::{FAMILIES, Form, aggregates};

const HEAD: &str = "# SQL reference

<!-- `make generate` writes this file. -->

All that a script can call or set. [SQL](sql.md) has the statements and the queries. Each function and option means what it
means in Flink 2.3, and any other is refused.
";

const SIGNATURES: &str = "
## Functions

An argument with `?` may be left out, and one with `*` may come any number of times. A `number` is of any numeric type, an
`exact` is no `FLOAT` or `DOUBLE`, a `temporal` is a date, a time or a timestamp, and a `scalar` is no row or collection.
Functions with a syntax of their own, such as `TRIM`, `EXTRACT` and `JSON_VALUE`, are written as in Flink, and the
`constant text` among their arguments stands for their keywords. `CAST`, `TRY_CAST`, `BETWEEN`, `GROUPING` and
`CURRENT_WATERMARK` are there too.
";

/// The refusal of an unknown option lists all that the table can have.
fn options_of(options: &str) -> BTreeSet<String> {
    let key = if options.contains("upsert") { " PRIMARY KEY NOT ENFORCED" } else { "" };
    let script = format!(
        "CREATE TABLE x (`NAME` STRING{key}) WITH ({options}, 'no such thing' = ''); SELECT * FROM x"
    );
    let refusal = refusals([script]).remove(0).unwrap();
    let (_, list) = refusal.split_once("can have ").unwrap_or_else(|| panic!("{refusal}"));
    list.split(", ").map(str::to_owned).collect()
}

fn table<T>(page: &mut String, title: &str, forms: &[Form<T>]) {
    _ = write!(page, "\n### {title}\n\n| Name | Arguments |\n|---|---|\n");
    for (names, signature, _) in forms {
        let names = names.replace(", ", "`, `").replace('|', "\\|");
        _ = writeln!(page, "| `{names}` | {} |", signature.replace('*', "\\*"));
    }
}

fn page() -> String {
    let mut page = format!("{HEAD}\n## Options\n\n| Of | Options |\n|---|---|\n");
    let mut row = |name: &str, options: Vec<&String>, more: &str| {
        _ = writeln!(
            page,
            "| `{name}` | {}{more} |",
            Vec::from_iter(options.into_iter().cloned()).join(", ")
        );
    };
    let kafka = "'topic' = 't', 'properties.bootstrap.servers' = 's', 'value.format' = 'raw'";
    let files =
        |format| options_of(&format!("'connector' = 'filesystem', 'path' = 'p', 'format' = '{format}'"));
    for (name, needed, more) in [
        ("kafka", kafka, ", `properties.*`; and its formats', after `key.` and `value.`"),
        (
            "upsert-kafka",
            &format!("{kafka}, 'key.format' = 'raw'"),
            ", `properties.*`; and its formats', likewise",
        ),
        ("filesystem", "'path' = 'p', 'format' = 'raw'", "; and its format's"),
        ("jdbc", "'url' = 'jdbc:postgresql://db/shop', 'table-name' = 't'", ""),
        (
            "datagen",
            "'fields.NAME.kind' = 'random'",
            "; by a column's type, `min`, `max` and `max-past`; for a `sequence`, `start` and `end`",
        ),
        ("print", "'sink.parallelism' = '1'", ""),
        ("blackhole", "'sink.parallelism' = '1'", ""),
    ] {
        let all = options_of(&format!("'connector' = '{name}', {needed}"));
        row(name, all.iter().filter(|it| !it.contains("raw.") && *it != "`connector`").collect(), more);
    }
    let messages = |format: &str, more| {
        options_of(&format!(
            "'connector' = 'kafka', 'topic' = 't', 'properties.bootstrap.servers' = 's', 'format' = '{format}'{more}"
        ))
    };
    let avro = [("avro", ""), ("avro-confluent", ", 'avro-confluent.url' = 'http://registry'")];
    let of_files = crate::formats::OF_FILES.map(|format| (format, files(format)));
    for (format, all) in
        of_files.into_iter().chain(avro.map(|(format, more)| (format, messages(format, more))))
    {
        row(format, all.iter().filter(|it| it.starts_with(&format!("`{format}."))).collect(), "");
    }
    page += SIGNATURES;
    FAMILIES.iter().for_each(|(title, forms)| table(&mut page, title, forms));
    table(&mut page, "Aggregates", aggregates::FORMS);
    page
}

#[test]
fn the_sql_reference_has_not_drifted() {
    let path = corpus().join("../../docs/sql-reference.md");
    if std::env::var_os("RIFFLE_GENERATE").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).is_ok_and(|it| it == page()), "run `make generate`");
}

#[test]
fn every_function_is_in_the_corpus() {
    let files = ["expressions", "queries"].into_iter().flat_map(|it| corpus().join(it).read_dir().unwrap());
    let records =
        files.map(|it| it.unwrap().path()).filter(|it| it.extension().is_some_and(|it| it == "flink"));
    let text = String::from_iter(records.map(|it| std::fs::read_to_string(it).unwrap()));
    let words = BTreeSet::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let names =
        BTreeSet::from_iter(crate::functions::names().filter(|it| it.starts_with(char::is_alphabetic)));
    let missing =
        Vec::from_iter(names.iter().filter(|name| !name.split(' ').all(|word| words.contains(word))));
    assert!(missing.is_empty(), "{missing:?}");
    assert!(names.len() >= 120);
}
