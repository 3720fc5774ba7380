//! `filesystem`: a file, or a folder that may have partitions and may be watched.

use std::sync::Arc;
use std::time::Duration;

use riffle::connectors::{FileSink, FileSource, OnBadRecord};
use riffle::engine::{Encoder, FileFacts, OutputFormat, Trouble};
use riffle::{DataStream, DataStreamSink, Result, StreamEnv};
use riffle_protocol::config::Severity;

use super::{Changes, Metadata, Options, Reading, Setting, TableSink, TableSource, Target, Watermarks};
use crate::catalog::Table;
use crate::error::Checked;
use crate::formats::{self, Fields, Format, parquet};
use crate::row::{Row, Shape};
use crate::types::{STRING, Type};
use crate::value::text::write_printed;
use crate::value::{NULL, Value};

enum Contents {
    Lines(Format),
    Parquet(parquet::Settings),
}

pub(super) struct Filesystem {
    path: String,
    contents: Contents,
    partitions: Partitions,
    /// Those that are no partitions.
    fields: Fields,
    watch_interval: Option<Duration>,
    rolling: Option<Rolling>,
    watermarks: Watermarks,
    parallelisms: [Option<u32>; 2],
}

#[derive(Clone, Copy)]
struct Rolling {
    bytes: usize,
    age: Duration,
    inactivity: Duration,
}

#[derive(Clone)]
struct Partitions {
    columns: Fields,
    /// The name for NULL.
    default: String,
}

impl Filesystem {
    pub fn new(table: &Table, options: &mut Options) -> Checked<Self> {
        let all = Fields::of(table, |_| true);
        let columns = Fields(
            table
                .partitioned_by
                .iter()
                .filter_map(|name| all.0.iter().find(|it| it.name == name.text).cloned())
                .collect(),
        );
        if columns.0.iter().any(|it| it.ty.is_nested() || it.ty.is_binary()) || columns.0.len() == all.0.len()
        {
            return options
                .place
                .refuse("a table can be partitioned by plain values only, and not by all its columns");
        }
        let fields = Fields::of(table, |name| columns.0.iter().all(|it| it.name != name));
        let name = options.choice("format", &formats::OF_FILES)?.ok_or_else(|| options.missing("format"))?;
        let contents = match name {
            "parquet" => Contents::Parquet(parquet::Settings::new(&fields, options)?),
            _ => Contents::Lines(Format::new(name, "", &fields, options)?),
        };
        // The changes in a file are in order only for one reader.
        let has_changes =
            matches!(&contents, Contents::Lines(format) if format.changes() != Changes::Inserts);
        Ok(Self {
            path: options.required("path")?.value,
            contents,
            partitions: Partitions {
                columns,
                default: options.text("partition.default-name").unwrap_or("__DEFAULT_PARTITION__".into()),
            },
            fields,
            watch_interval: options.duration("source.monitor-interval")?,
            rolling: Rolling::of(options)?,
            watermarks: Watermarks::of(options, None)?,
            parallelisms: [has_changes.then_some(1), super::parallelism(options, "sink.parallelism")?],
        })
    }

    fn kinds(&self) -> Changes {
        if let Contents::Lines(format) = &self.contents { format.changes() } else { Changes::Inserts }
    }
}

impl Rolling {
    /// With one of its options, the others have Flink's defaults. With none, each checkpoint closes the files.
    fn of(options: &mut Options) -> Checked<Option<Self>> {
        const HALF_AN_HOUR: Duration = Duration::from_mins(30);
        let size = |it: Setting| {
            let bytes = riffle_protocol::config::parse_bytes("", &it.value)
                .ok()
                .filter(|it| (1..=1 << 30).contains(it));
            bytes.map(|it| it as usize).ok_or_else(|| it.refusal("a size of at most '1 GB'"))
        };
        let bytes = options.take("sink.rolling-policy.file-size").map(size).transpose()?;
        let age = options.duration("sink.rolling-policy.rollover-interval")?;
        let inactivity = options.duration("sink.rolling-policy.inactivity-interval")?;
        // Files are looked at several times a second.
        let checks = options.duration("sink.rolling-policy.check-interval")?;
        Ok((bytes.is_some() || age.or(inactivity).or(checks).is_some()).then(|| Self {
            bytes: bytes.unwrap_or(128 << 20),
            age: age.unwrap_or(HALF_AN_HOUR),
            inactivity: inactivity.unwrap_or(HALF_AN_HOUR),
        }))
    }

    fn apply<F, B>(sink: FileSink<F, B>, Self { bytes, age, inactivity }: Self) -> FileSink<F, B> {
        sink.max_file_bytes(bytes).max_file_age(age).max_file_inactivity(inactivity)
    }
}

impl Partitions {
    /// A row with what its file says of it.
    fn template(&self, reading: &Reading, file: &FileFacts) -> Result<Vec<Value>> {
        let mut row = reading.blank();
        for Target { name, ty, place } in self.columns.among(&reading.physical) {
            let Some((position, _)) = place else { continue };
            let folder = file.partitions.iter().find(|(it, _)| *it == name);
            let (_, text) = folder.ok_or_else(|| format!("{} is in no folder `{name}=…`", file.path))?;
            if let Some(text) = text.as_ref().filter(|it| **it != self.default) {
                row[position] = formats::parse_partition(text, &ty)
                    .ok_or_else(|| format!("the folder `{name}=…` of {} has no {ty}", file.path))?;
            }
        }
        for (key, position) in &reading.metadata {
            row[*position] = match key.as_str() {
                "file.path" => file.path.as_str().into(),
                "file.name" => file.path.rsplit('/').next().into(),
                "file.size" => Value::Int(file.size as i64),
                _ => Value::Null,
            };
        }
        Ok(row)
    }

    fn write_folder(&self, row: &Row, path: &mut String) {
        let mut text = String::new();
        for (index, column) in self.columns.0.iter().enumerate() {
            text.clear();
            match row.values.get(column.position).unwrap_or(&NULL) {
                Value::Null => {}
                value => write_printed(value, &column.ty, &mut text),
            }
            path.extend((index > 0).then_some('/'));
            escape(&column.name, path);
            path.push('=');
            escape(if text.is_empty() { &self.default } else { &text }, path);
        }
    }
}

/// As Flink and Hive do in the name of a folder.
fn escape(text: &str, path: &mut String) {
    let is_special = |c: char| matches!(c, ..' ' | '\x7f' | '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '['..='^' | '{' | '}');
    let mut rest = text;
    while let Some(at) = rest.bytes().position(|byte| is_special(byte.into())) {
        let digits = [rest.as_bytes()[at] >> 4, rest.as_bytes()[at] & 15];
        path.push_str(&rest[..at]);
        path.push('%');
        path.extend(digits.map(|digit| char::from(b"0123456789ABCDEF"[usize::from(digit)])));
        rest = &rest[at + 1..];
    }
    path.push_str(rest);
}

/// Completes the rows that `parse` appends.
#[inline]
fn finishing(
    reading: &Reading,
    rows: &mut Vec<Row>,
    parse: impl FnOnce(&mut Vec<Row>) -> Result<(), Trouble>,
) -> Result<(), Trouble> {
    let (before, parsed) = (rows.len(), parse(rows));
    rows[before..]
        .iter_mut()
        .try_for_each(|row| reading.finish(row))
        .map_err(|error| Trouble::Fatal(format!("{error:#}")))?;
    parsed
}

impl TableSource for Filesystem {
    fn changes(&self) -> Changes {
        self.kinds()
    }

    fn is_bounded(&self) -> bool {
        self.watch_interval.is_none()
    }

    fn metadata(&self) -> Metadata {
        let own = [("file.path", STRING), ("file.name", STRING), ("file.size", Type::BigInt)]
            .map(|(key, ty)| (key.to_owned(), ty));
        own.into_iter()
            .chain(if let Contents::Lines(format) = &self.contents { format.metadata() } else { Vec::new() })
            .collect()
    }

    fn parallelism(&self) -> Option<u32> {
        self.parallelisms[0]
    }

    fn watermarks(&self) -> Watermarks {
        self.watermarks.clone()
    }

    fn build(&self, env: &StreamEnv, reading: Reading) -> DataStream<Row> {
        let (partitions, targets, shared) =
            (self.partitions.clone(), self.fields.among(&reading.physical), Arc::new(reading.clone()));
        let open = move |file: &FileFacts| {
            partitions.template(&shared, file).map(|template| (shared.clone(), template))
        };
        let source = match &self.contents {
            Contents::Parquet(_) => FileSource::parsed_parquet(&self.path, move |file, schema| {
                let ((reading, template), (indices, columns)) =
                    (open(file)?, parquet::choose(schema, &targets)?);
                Ok((indices, move |batch: &_, rows: &mut Vec<Row>| {
                    let before = rows.len();
                    parquet::read(batch, &columns, &template, rows)?;
                    rows[before..].iter_mut().try_for_each(|row| reading.finish(row))
                }))
            }),
            Contents::Lines(Format::Csv(csv)) if csv.is_plain() => {
                let (delimiter, shared) = (csv.delimiter, Arc::new((csv.clone(), targets)));
                FileSource::parsed_csv(&self.path, delimiter, move |file| {
                    let ((reading, template), shared) = (open(file)?, shared.clone());
                    Ok(move |record: &_, rows: &mut _| {
                        finishing(&reading, rows, |rows| {
                            shared.0.read_record(record, &shared.1, &template, rows)
                        })
                    })
                })
            }
            Contents::Lines(format) => {
                let decoder = Arc::new(format.decoder(targets, &reading.metadata));
                FileSource::parsed_lines(&self.path, move |file| {
                    let ((reading, template), decoder) = (open(file)?, decoder.clone());
                    Ok(move |line: &str, rows: &mut _| {
                        finishing(&reading, rows, |rows| decoder.read_text(line, &template, rows))
                    })
                })
            }
        };
        let skips = matches!(&self.contents, Contents::Lines(format) if format.ignores_errors());
        let source = self
            .watch_interval
            .into_iter()
            .fold(source, FileSource::watch)
            .on_bad_record(if skips { OnBadRecord::Skip } else { OnBadRecord::Fail });
        reading.add(env, source, reading.strategy(Reading::time_of), self.parallelisms[0])
    }
}

impl TableSink for Filesystem {
    fn changes(&self) -> Changes {
        self.kinds()
    }

    fn parallelism(&self) -> Option<u32> {
        self.parallelisms[1]
    }

    fn build(&self, rows: &DataStream<Row>, shape: Shape) -> DataStreamSink {
        let (partitions, fields) = (self.partitions.clone(), self.fields.clone());
        let folder = (!partitions.columns.0.is_empty())
            .then_some(move |row: &Row, path: &mut String| partitions.write_folder(row, path));
        match &self.contents {
            Contents::Lines(format) => {
                let sink =
                    FileSink::encoded(&self.path, Lines { format: format.clone(), fields, shape }, folder);
                rows.sink_to(self.rolling.into_iter().fold(sink, Rolling::apply))
            }
            Contents::Parquet(settings) => {
                let sink = FileSink::encoded(&self.path, settings.writer(fields, shape), folder);
                rows.sink_to(self.rolling.into_iter().fold(sink, Rolling::apply))
            }
        }
    }
}

#[derive(Clone)]
struct Lines {
    format: Format,
    fields: Fields,
    shape: Shape,
}

impl OutputFormat<Row> for Lines {
    const EXTENSION: &'static str = "";
    type Encoder = Self;

    fn encoder(&self, _: Severity) -> Result<Self> {
        Ok(self.clone())
    }
}

impl Encoder<Row> for Lines {
    type File = Vec<u8>;

    fn begin_file(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn write(&mut self, file: &mut Vec<u8>, row: &Row) -> Result<()> {
        self.shape.check(row)?;
        self.format.write(row, &self.fields, file)?;
        file.push(b'\n');
        Ok(())
    }

    fn size(file: &Vec<u8>) -> usize {
        file.len()
    }

    fn finish(&mut self, file: Vec<u8>) -> Result<Vec<u8>> {
        Ok(file)
    }
}
