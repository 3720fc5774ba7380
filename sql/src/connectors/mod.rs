//! Flink's connectors, with its options, on the runtime's sources and sinks.

mod datagen;
mod filesystem;
#[cfg(feature = "postgres")]
mod jdbc;
#[cfg(feature = "kafka")]
mod kafka;
mod lookup;
mod options;
mod print;
mod reading;
pub(crate) mod result;

use std::num::NonZeroU32;
use std::rc::Rc;

use riffle::connectors::SequenceSource;
use riffle::{DataStream, DataStreamSink, StreamEnv};

pub(crate) use self::lookup::{LookupFile, LookupTable, TableLookup};
pub(crate) use self::options::{Options, Setting};
pub(crate) use self::reading::{Reading, Target, Watermarks};
use crate::catalog::Table;
use crate::error::{Checked, shown, suggest};
use crate::row::{Row, Shape};
use crate::syntax::ast::Pair;
use crate::types::Type;

pub(crate) const NAMES: [&str; 7] =
    ["kafka", "upsert-kafka", "filesystem", "jdbc", "datagen", "print", "blackhole"];

/// What a source gives, or a sink takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Changes {
    Inserts,
    /// All four kinds of rows.
    Retractions,
    /// A row replaces or deletes the one with its key.
    Upserts,
}

#[derive(Clone)]
pub(crate) struct Identity {
    pub name: String,
    pub uid: String,
}

/// Keys with their types.
pub(crate) type Metadata = Vec<(String, Type)>;

pub(crate) trait TableSource {
    fn changes(&self) -> Changes {
        Changes::Inserts
    }

    fn is_bounded(&self) -> bool;

    fn metadata(&self) -> Metadata {
        Vec::new()
    }

    /// Unless it has the job's.
    fn parallelism(&self) -> Option<u32>;

    fn watermarks(&self) -> Watermarks {
        Watermarks::default()
    }

    /// Why it cannot be read, though its options are valid.
    fn fault(&self) -> Option<&'static str> {
        None
    }

    fn build(&self, env: &StreamEnv, reading: Reading) -> DataStream<Row>;

    /// If its rows can be asked for by key.
    fn lookup(self: Rc<Self>) -> Option<Rc<dyn TableLookup>> {
        None
    }
}

pub(crate) trait TableSink {
    fn changes(&self) -> Changes;

    fn metadata(&self) -> Metadata {
        Vec::new()
    }

    fn parallelism(&self) -> Option<u32>;

    /// Why it cannot be written, though its options are valid.
    fn fault(&self) -> Option<&'static str> {
        None
    }

    /// The rows have the values of the table's columns that are written, in order.
    fn build(&self, rows: &DataStream<Row>, shape: Shape) -> DataStreamSink;
}

type Both = (Option<Rc<dyn TableSource>>, Option<Rc<dyn TableSink>>);

fn both<C: TableSource + TableSink + 'static>(connector: C) -> Both {
    let connector = Rc::new(connector);
    (Some(connector.clone()), Some(connector))
}

/// All options are checked, whichever way the table is used.
fn connect(table: &Table, hints: &[Pair]) -> Checked<(&'static str, Both)> {
    let mut options = Options::of(table, hints)?;
    if options.has("connector.type") {
        return options.place.refuse(
            "a table with `connector.type` serves only lookup joins; use `connector`, `path` and `format`",
        );
    }
    let name = options.choice("connector", &NAMES)?.ok_or_else(|| options.missing("connector"))?;
    let connector: Both = match name {
        "filesystem" => both(filesystem::Filesystem::new(table, &mut options)?),
        "datagen" => (Some(Rc::new(datagen::Datagen::new(table, &mut options)?)), None),
        "print" | "blackhole" => {
            (None, Some(Rc::new(print::Print::new(table, name == "print", &mut options)?)))
        }
        #[cfg(feature = "postgres")]
        "jdbc" => both(jdbc::Jdbc::new(table, &mut options)?),
        #[cfg(not(feature = "postgres"))]
        "jdbc" => return options.place.refuse("this program was built without the feature `postgres`"),
        #[cfg(feature = "kafka")]
        _ => both(kafka::Kafka::new(table, name == "upsert-kafka", &mut options)?),
        #[cfg(not(feature = "kafka"))]
        _ => return options.place.refuse("this program was built without the feature `kafka`"),
    };
    options.finish().map(|()| (name, connector))
}

pub(crate) fn source(table: &Table, hints: &[Pair]) -> Checked<Rc<dyn TableSource>> {
    let (name, (source, _)) = connect(table, hints)?;
    let source =
        table.name.place.blame(source.ok_or_else(|| format!("a `{name}` table can only be written")))?;
    source.fault().map_or(Ok(source), |why| table.name.place.refuse(why))
}

pub(crate) fn sink(table: &Table, hints: &[Pair]) -> Checked<Rc<dyn TableSink>> {
    let (name, (_, sink)) = connect(table, hints)?;
    let sink = table.name.place.blame(sink.ok_or_else(|| format!("a `{name}` table can only be read")))?;
    sink.fault().map_or(Ok(sink), |why| table.name.place.refuse(why))
}

pub(crate) fn metadata_type(known: &Metadata, key: &str) -> Result<Type, String> {
    known.iter().find(|(it, _)| it == key).map(|(_, ty)| ty.clone()).ok_or_else(|| {
        let remedy = suggest(key, known.iter().map(|(it, _)| it.as_str()));
        format!(
            "the metadata `{}` cannot be used here, and one that is only read needs `VIRTUAL`; {remedy}",
            shown(key)
        )
    })
}

fn parallelism(options: &mut Options, key: &str) -> Checked<Option<u32>> {
    Ok(options.parsed::<NonZeroU32>(key, "a number above 0")?.map(NonZeroU32::get))
}

/// The source of a query that has no table.
pub(crate) fn one_row(env: &StreamEnv, Identity { name, uid }: &Identity) -> DataStream<Row> {
    let once = env.add_source(SequenceSource::new(0..1)).name(name).uid(uid).set_parallelism(1).planned(None);
    once.map(|_| Row::default()).name(name).uid(format!("{uid}/row")).set_parallelism(1)
}
