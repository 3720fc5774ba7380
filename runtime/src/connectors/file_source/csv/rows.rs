//! Cuts a file of CSV into rows, and keeps each row's line and text for the case that it is bad.

use csv::StringRecord;
use csv_core::ReadRecordResult;

use crate::Result;
use crate::connectors::Csv;
use crate::connectors::file_source::decoder::Flaw;
use crate::connectors::file_source::input::{Input, MAX_RECORD_BYTES};

pub(in crate::connectors::file_source) struct Rows {
    input: Input,
    parser: csv_core::Reader,
    delimiter: u8,
    trims: bool,
    /// Whether a row of only delimiters is one of empty fields, as in a table of SQL. A spreadsheet means a blank row by it.
    pub keeps_empty_fields: bool,
    /// That of the current row.
    pub line: u64,
    /// The current row's, with its end. It stays in the input until the next is asked for.
    length: usize,
    /// The current row without its quotes and delimiters, and where each of its fields ends.
    content: Vec<u8>,
    ends: Vec<usize>,
    pub fields: StringRecord,
}

pub(in crate::connectors::file_source) enum Row {
    Fields,
    Blank,
    Bad(Flaw),
    End,
}

impl Rows {
    pub fn new(input: Input, options: &Csv) -> Self {
        let mut parser = csv_core::ReaderBuilder::new().delimiter(options.delimiter).build();
        let (mut content, mut ends) = (vec![0; 1024], vec![0; 32]);
        // It would drop a byte order mark from whatever it sees first, even in the middle of a file.
        parser.read_record(b"\n", &mut content, &mut ends);
        let (delimiter, trims, fields) = (options.delimiter, options.trims, StringRecord::new());
        Self {
            input,
            parser,
            delimiter,
            trims,
            keeps_empty_fields: false,
            line: 1,
            length: 0,
            content,
            ends,
            fields,
        }
    }

    /// Where the next row starts.
    pub fn offset(&self) -> u64 {
        self.input.offset() + self.length as u64
    }

    /// Quotes mean nothing in these lines.
    pub fn skip_lines(&mut self, count: u32) -> Result<()> {
        for _ in 0..count {
            let end = self.input.skip_past(u64::MAX, |rest| memchr::memchr2(b'\r', b'\n', rest))?;
            if end == Some(b'\r') && self.input.has_more()? && self.input.rest()[0] == b'\n' {
                self.input.consume(1);
            }
            self.line += 1;
        }
        Ok(())
    }

    /// Lines are then counted from `offset`.
    pub fn skip_to(&mut self, offset: u64) -> Result<()> {
        (self.line, self.length) = (1, 0);
        self.input.skip_to(offset)
    }

    /// That on which the current row ends.
    pub fn last_line(&self) -> u64 {
        match self.length {
            0 => self.line - 1,
            _ => self.line + memchr::memchr_iter(b'\n', self.text()).count() as u64,
        }
    }

    pub fn flaw(&self, cause: impl Into<String>) -> Flaw {
        Flaw::new(self.line, self.text(), cause)
    }

    #[inline]
    fn text(&self) -> &[u8] {
        match &self.input.rest()[..self.length] {
            [text @ .., b'\r' | b'\n'] | text => text,
        }
    }

    pub fn next(&mut self) -> Result<Row> {
        self.line += memchr::memchr_iter(b'\n', &self.input.rest()[..self.length]).count() as u64;
        self.input.consume(std::mem::take(&mut self.length));
        if !self.input.has_more()? {
            return Ok(Row::End);
        }
        if let [b'\r' | b'\n', ..] = self.input.rest() {
            self.length = 1;
            return Ok(Row::Blank);
        }
        Ok(match self.parse()? {
            Ok(count) => self.split(count),
            Err(cause) => Row::Bad(Flaw::fatal(self.line, cause)),
        })
    }

    /// Gives the number of fields, or why the row has no end.
    fn parse(&mut self) -> Result<Result<usize, String>> {
        let (mut written, mut count) = (0, 0);
        loop {
            let has_ended = self.length == self.input.rest().len() && !self.input.fill()?;
            // The end of the file would also close a quote, which a newline does not.
            let next = if has_ended { b"\n" } else { &self.input.rest()[self.length..] };
            let (outcome, read, bytes, fields) =
                self.parser.read_record(next, &mut self.content[written..], &mut self.ends[count..]);
            self.length += if has_ended { 0 } else { read };
            (written, count) = (written + bytes, count + fields);
            match outcome {
                _ if self.length > MAX_RECORD_BYTES + 1 => {
                    let limit = MAX_RECORD_BYTES >> 20;
                    return Ok(Err(format!("the row has more than {limit} MiB, or a quote is not closed")));
                }
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(Ok(count)),
                ReadRecordResult::InputEmpty if has_ended => {
                    return Ok(Err("a quote is never closed".into()));
                }
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => self.content.resize(self.content.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
            }
        }
    }

    fn split(&mut self, count: usize) -> Row {
        let has_quotes = memchr::memchr(b'"', self.text()).is_some();
        if has_quotes && has_text_after_quote(self.text(), self.delimiter) {
            return Row::Bad(self.flaw("text follows a closing quote; within quotes, write a quote twice"));
        }
        let ends = &self.ends[..count];
        let content = str::from_utf8(&self.content[..ends.last().copied().unwrap_or(0)]).ok();
        let Some(content) = content.filter(|it| ends.iter().all(|&end| it.is_char_boundary(end))) else {
            return Row::Bad(Flaw::not_utf8(self.line, self.text()));
        };
        // Quotes are how a file of one column writes an empty value.
        if content.trim_start().is_empty() && !(if count == 1 { has_quotes } else { self.keeps_empty_fields })
        {
            return Row::Blank;
        }
        self.fields.clear();
        let mut start = 0;
        for &end in ends {
            let field = &content[std::mem::replace(&mut start, end)..end];
            self.fields.push_field(if self.trims { field.trim() } else { field });
        }
        Row::Fields
    }
}

/// The parser lets this pass, though it is how a stray quote swallows the rows up to the next one.
fn has_text_after_quote(row: &[u8], delimiter: u8) -> bool {
    let (mut quotes, mut is_inside) = (memchr::memchr_iter(b'"', row), false);
    while let Some(at) = quotes.next() {
        match row.get(at + 1) {
            _ if !is_inside => is_inside = at == 0 || row[at - 1] == delimiter,
            Some(b'"') => _ = quotes.next(),
            Some(&next) if next != delimiter => return true,
            _ => is_inside = false,
        }
    }
    false
}
