//! Makes one file of several pieces, each of which is a file itself. It goes by the pieces alone, so those of an earlier
//! revision need not fit the sink's present format.

use super::open_files::FullFile;
use crate::Result;

/// The pieces are of one bucket, in order. Where their columns change, another file begins.
pub(super) fn join(pieces: Vec<FullFile>) -> Result<Vec<FullFile>> {
    let mut files = Vec::<FullFile>::new();
    let mut pieces = pieces.into_iter().peekable();
    while let Some(mut file) = pieces.next() {
        if file.extension == ".parquet" {
            #[cfg(feature = "parquet")]
            {
                let rest = std::iter::from_fn(|| pieces.next_if(|it| it.extension == ".parquet"));
                let all = [std::mem::take(&mut file.content)].into_iter().chain(rest.map(|it| it.content));
                let joined = parquet::join(all.collect())?;
                files.extend(joined.into_iter().map(|content| FullFile { content, ..file.clone() }));
                continue;
            }
        } else {
            while let Some(next) =
                pieces.next_if(|it| (&it.extension, header(it)) == (&file.extension, header(&file)))
            {
                file.content.extend_from_slice(&next.content[header(&next).len()..]);
            }
        }
        files.push(file);
    }
    Ok(files)
}

fn header(file: &FullFile) -> &[u8] {
    file.content.get(..file.header_bytes).unwrap_or_default()
}

/// Values are encoded anew, into one row group. Row groups of a few rows would be as slow to read as files of a few rows.
#[cfg(feature = "parquet")]
mod parquet {
    use std::sync::Arc;

    use bytes::Bytes;
    use parquet::column::reader::{ColumnReader, get_typed_column_reader};
    use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
    use parquet::data_type::DataType;
    use parquet::errors::Result;
    use parquet::file::properties::WriterProperties;
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::file::writer::SerializedFileWriter;

    const ROWS_AT_A_TIME: usize = 1024;

    type Piece = SerializedFileReader<Bytes>;

    pub fn join(pieces: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        if pieces.len() == 1 {
            return Ok(pieces);
        }
        let pieces = pieces.into_iter().map(|it| Piece::new(it.into())).collect::<Result<Vec<_>>>()?;
        let are_alike = |one: &Piece, next: &Piece| {
            let [one, next] = [one, next].map(|it| it.metadata().file_metadata());
            one.schema() == next.schema() && one.key_value_metadata() == next.key_value_metadata()
        };
        pieces.chunk_by(are_alike).map(join_alike).collect()
    }

    fn join_alike(pieces: &[Piece]) -> Result<Vec<u8>> {
        let (first, mut properties) = (pieces[0].metadata(), WriterProperties::builder());
        for column in first.row_groups().iter().take(1).flat_map(|it| it.columns()) {
            properties =
                properties.set_column_compression(column.column_path().clone(), column.compression());
        }
        let properties =
            properties.set_key_value_metadata(first.file_metadata().key_value_metadata().cloned());
        let schema = first.file_metadata().schema_descr().root_schema_ptr();
        let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build()))?;
        let (mut group, mut index) = (file.next_row_group()?, 0);
        while let Some(mut column) = group.next_column()? {
            for piece in pieces {
                for number in 0..piece.num_row_groups() {
                    let reader = piece.get_row_group(number)?.get_column_reader(index)?;
                    match column.untyped() {
                        ColumnWriter::BoolColumnWriter(writer) => copy(reader, writer),
                        ColumnWriter::Int32ColumnWriter(writer) => copy(reader, writer),
                        ColumnWriter::Int64ColumnWriter(writer) => copy(reader, writer),
                        ColumnWriter::Int96ColumnWriter(writer) => copy(reader, writer),
                        ColumnWriter::FloatColumnWriter(writer) => copy(reader, writer),
                        ColumnWriter::DoubleColumnWriter(writer) => copy(reader, writer),
                        ColumnWriter::ByteArrayColumnWriter(writer) => copy(reader, writer),
                        ColumnWriter::FixedLenByteArrayColumnWriter(writer) => copy(reader, writer),
                    }?;
                }
            }
            column.close()?;
            index += 1;
        }
        group.close()?;
        file.into_inner()
    }

    fn copy<T: DataType>(reader: ColumnReader, writer: &mut ColumnWriterImpl<'_, T>) -> Result<()> {
        let mut reader = get_typed_column_reader::<T>(reader);
        loop {
            let (mut values, mut definitions, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
            let (rows, ..) = reader.read_records(
                ROWS_AT_A_TIME,
                Some(&mut definitions),
                Some(&mut repetitions),
                &mut values,
            )?;
            if rows == 0 {
                return Ok(());
            }
            let [definitions, repetitions] =
                [&definitions, &repetitions].map(|it| Some(&it[..]).filter(|it| !it.is_empty()));
            writer.write_batch(&values, definitions, repetitions)?;
        }
    }
}
