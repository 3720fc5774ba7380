//! Lists what a checkout promises to keep, a line for each name, and compares that with the release's lists.
//!
//! `e2e/released/record.sh` writes those. A later version may add lines, and may take none away.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

type Lines = BTreeSet<String>;

#[derive(clap::Parser)]
struct Args {
    /// The checkout to list
    checkout: PathBuf,
    /// The folder with rustdoc's JSON of its crates
    rustdoc: PathBuf,
    /// The folder of the release's lists
    released: PathBuf,
    /// Writes the lists instead of comparing with them
    #[arg(long)]
    record: bool,
}

fn main() -> Result<()> {
    let Args { checkout, rustdoc, released, record } = clap::Parser::parse();
    let mut lists = vec![
        ("runtime-api.txt", api(&rustdoc.join("riffle.json"))?),
        ("crds-api.txt", api(&rustdoc.join("riffle_crds.json"))?),
        ("resource-fields.txt", resource_fields(&checkout)?),
        ("chart-values.txt", chart_values(&checkout)?),
        ("configuration-keys.txt", configuration_keys(&checkout)?),
    ];
    // The first release had no SQL.
    let sql = rustdoc.join("riffle_sql.json");
    if released.join("sql-api.txt").exists() || (record && sql.exists()) {
        lists.push(("sql-api.txt", api(&sql)?));
    }
    let mut lost = Vec::new();
    for (name, lines) in lists {
        let path = released.join(name);
        ensure!(!lines.is_empty(), "nothing was found for {name}");
        if record {
            fs::write(&path, lines.into_iter().map(|line| line + "\n").collect::<String>())?;
        } else {
            lost.extend(
                read(&path)?.lines().filter(|it| !holds(it, &lines)).map(|it| format!("{name}: {it}")),
            );
        }
    }
    ensure!(lost.is_empty(), "these were released, and are gone or changed:\n{}", lost.join("\n"));
    Ok(())
}

/// A spec may come to require fewer fields, since every manifest stays valid. It must not require another.
fn holds(released: &str, lines: &Lines) -> bool {
    let Some((path, before)) = released.split_once(" requires [").filter(|(path, _)| path.contains(".spec"))
    else {
        return lines.contains(released);
    };
    let now = lines.iter().find_map(|line| line.strip_prefix(path)?.strip_prefix(" requires ["));
    now.is_some_and(|now| {
        now.split_terminator([',', ']'])
            .all(|field| field.is_empty() || before.split([',', ']']).any(|it| it.trim() == field.trim()))
    })
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn api(json: &Path) -> Result<Lines> {
    let listing = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let docs: Value = serde_json::from_str(&read(json)?)?;
    let mut lines: Vec<_> = listing.items().map(ToString::to_string).collect();
    // What a program cannot name, it cannot spell out either.
    let named: Lines = lines.iter().filter_map(|line| declared_name(line)).collect();
    let can_be_named = |item: &&Value| item["name"].as_str().is_some_and(|name| named.contains(name));
    let items = entries(&docs["index"]).map(|(_, item)| item).filter(can_be_named);
    lines.extend(items.filter_map(|item| closed_set(item, &docs)));
    // No stable Rust can name these traits.
    let unstable = ["core::marker::Freeze", "core::marker::UnsafeUnpin", "core::marker::StructuralPartialEq"];
    let is_promise =
        |line: &String| !line.contains(" !core::") && !unstable.iter().any(|it| line.contains(it));
    Ok(lines.into_iter().filter(is_promise).map(|line| without_modules(&line)).collect())
}

/// The name of the enum, struct or trait that a line of the listing declares.
fn declared_name(line: &str) -> Option<String> {
    let path = ["pub enum ", "pub struct ", "pub trait "].iter().find_map(|it| line.split_once(it))?.1;
    let path = path.split(['<', '(', ' ']).next()?.trim_end_matches(':');
    path.rsplit("::").next().map(str::to_owned)
}

/// Rustdoc names a type by the private module that defines it, which may change.
fn without_modules(line: &str) -> String {
    let is_in_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    let shorten = |word: &str| {
        let segments: Vec<_> = word.split("::").collect();
        let first_type = segments.iter().position(|segment| segment.starts_with(char::is_uppercase));
        segments[first_type.unwrap_or(0)..].join("::")
    };
    // The item's own path is the public one. It comes first, after keywords only.
    let is_impl = line.starts_with("impl") || line.starts_with("unsafe impl");
    let mut is_own_path = !is_impl;
    let words = line.split_inclusive(|c| !is_in_path(c));
    words
        .map(|it| if it.contains("::") && std::mem::take(&mut is_own_path) { it.into() } else { shorten(it) })
        .collect()
}

/// What a program may spell out in full, and so must not grow: the variants of an enum, the fields of a struct,
/// and the items that a trait requires.
fn closed_set(item: &Value, docs: &Value) -> Option<String> {
    let (inner, by_id) = (&item["inner"], |id: &Value| &docs["index"][id.to_string()]);
    let is_status = item["span"]["filename"] == "crds/src/status.rs" || item["name"] == "Upgrade";
    let fields = &inner["struct"]["kind"]["plain"];
    let members: Vec<_> = if item["attrs"].to_string().contains("non_exhaustive") {
        return None;
    } else if inner["enum"].is_object() {
        items(&inner["enum"]["variants"]).map(by_id).collect()
    } else if fields["has_stripped_fields"] == false && !is_status {
        // The docs of `riffle-crds` say that the structs of a status gain fields.
        items(&fields["fields"]).map(by_id).collect()
    } else if inner["trait"].is_object() {
        let is_required = |it: &&Value| {
            let Value::Object(kinds) = &it["inner"] else { return false };
            kinds.iter().all(|(kind, it)| match kind.as_str() {
                "function" => it["has_body"] == false,
                "assoc_const" => it["value"].is_null(),
                _ => it["type"].is_null(),
            })
        };
        items(&inner["trait"]["items"]).map(by_id).filter(is_required).collect()
    } else {
        return None;
    };
    let names: Vec<_> = members.iter().filter_map(|member| member["name"].as_str()).collect();
    Some(format!("{} has exactly {}", item["name"].as_str()?, names.join(", ")))
}

/// Each field with its type and the values that it allows, and which fields are required.
fn add_schema(path: &str, schema: &Value, lines: &mut Lines) {
    let types = items(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
    lines.extend(types.map(|kind| format!("{path}: {kind}")));
    lines.extend(items(&schema["enum"]).map(|value| format!("{path} may be {value}")));
    if schema["properties"].is_object() {
        let required: Vec<_> = items(&schema["required"]).filter_map(Value::as_str).collect();
        lines.insert(format!("{path} requires [{}]", required.join(", ")));
    }
    for (name, field) in entries(&schema["properties"]) {
        lines.insert(format!("{path}.{name}"));
        add_schema(&format!("{path}.{name}"), field, lines);
    }
    for (key, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            add_schema(&format!("{path}{suffix}"), &schema[key], lines);
        }
    }
}

fn resource_fields(checkout: &Path) -> Result<Lines> {
    let mut lines = Lines::new();
    for entry in fs::read_dir(checkout.join("charts/riffle-operator/crds"))? {
        let definition: Value = serde_saphyr::from_str(&read(&entry?.path())?)?;
        let kind = definition["spec"]["names"]["kind"].as_str().context("a definition has no kind")?;
        for version in items(&definition["spec"]["versions"]) {
            let root = format!("{}/{kind}", version["name"].as_str().unwrap_or_default());
            add_schema(&root, &version["schema"]["openAPIV3Schema"], &mut lines);
        }
    }
    Ok(lines)
}

fn chart_values(checkout: &Path) -> Result<Lines> {
    let schema = read(&checkout.join("charts/riffle-operator/values.schema.json"))?;
    let mut lines = Lines::new();
    add_schema("values", &serde_json::from_str(&schema)?, &mut lines);
    Ok(lines)
}

/// The reference is generated from the keys, with their other spellings, and is checked for drift.
fn configuration_keys(checkout: &Path) -> Result<Lines> {
    let reference = read(&checkout.join("docs/reference.md"))?;
    let (_, table) =
        reference.split_once("| Key | Default |").context("the reference has no table of keys")?;
    let spellings = |row: &str| {
        let others = row.split_once("Also spelt").map_or("", |(_, others)| others);
        let keys = row.split('`').nth(1).into_iter().chain(others.split('`').skip(1).step_by(2));
        keys.map(String::from).collect::<Vec<_>>()
    };
    Ok(table.lines().skip(2).take_while(|row| row.starts_with('|')).flat_map(spellings).collect())
}
