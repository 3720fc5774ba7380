//! One subtask of the file source. It reads its splits one after the other.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::FileSource;
use super::backlog::Backlog;
use super::bad_records::BadRecords;
use super::decoder::{Decoded, Decoder, Flaw, InputFormat};
use super::input::File;
use super::listing::{FINISHED, Layout, Listing};
use super::place::Place;
use super::watcher::{Finding, Progress, Watcher};
use crate::storage::Storage;
use crate::task::{Checkpoint, EngineReader, LastRead, OperatorContext, ReadStatus, SourceOutput};
use crate::{Record, Result};

const STATE: &str = "line-offsets";
/// The timeline of all the files that wait for their turn, and of all files if they are ordered by name.
const BACKLOG: u64 = u64::MAX;

struct Unread {
    id: u64,
    /// What has a watermark. The splits of a file follow each other in time, and so share one.
    timeline: u64,
    is_watched: bool,
    file: File,
    range: Range<u64>,
    position: Option<u64>,
}

pub(crate) struct FileReader<T> {
    format: Arc<dyn InputFormat<T>>,
    is_ordered: bool,
    unread: VecDeque<Unread>,
    /// That of the first unread split.
    decoder: Option<Box<dyn Decoder<T>>>,
    decoded: Decoded<T>,
    /// That of the last records.
    place: Option<Place>,
    /// The file whose size was checked last.
    checked: Option<String>,
    /// Those of the listed splits that were begun.
    positions: BTreeMap<u64, u64>,
    watcher: Option<Watcher>,
    bad_records: BadRecords,
    backlog: Backlog,
    /// The timelines that hold the watermark back.
    held: [Option<u64>; 2],
    share: f64,
}

impl<T: Record> FileReader<T> {
    pub(super) fn open(
        source: &FileSource<T>,
        listing: &Listing,
        context: &mut OperatorContext,
    ) -> Result<Self> {
        let positions = context.restored.take_splits::<u64>(STATE)?;
        let owned: Vec<_> = listing.splits().filter(|split| context.subtask.owns_split(split.id)).collect();
        if let Some(id) = positions.keys().find(|&id| owned.binary_search_by_key(id, |it| it.id).is_err()) {
            return Err(format!("the checkpoint has a split {id} that the list of files does not").into());
        }
        let owned_bytes: u64 = owned.iter().map(|split| split.range.end - split.range.start).sum();
        let mut share = owned_bytes as f64 / listing.files().map(|file| file.size).sum::<u64>().max(1) as f64;

        let (mut unread, mut stores) = (VecDeque::new(), HashMap::new());
        for split in owned.into_iter().filter(|split| positions.get(&split.id) != Some(&FINISHED)) {
            let storage = match stores.entry(&split.file.root) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Storage::open(&split.file.root, &context.settings)?),
            };
            let (name, size) = (split.file.name.clone(), split.file.size);
            unread.push_back(Unread {
                id: split.id,
                timeline: if source.is_ordered { BACKLOG } else { split.file_index },
                is_watched: false,
                file: File { storage: storage.clone(), name, size, io: context.io.clone() },
                range: split.range,
                position: positions.get(&split.id).copied(),
            });
        }
        let mut watcher = None;
        if let Some(interval) = source.watch_interval {
            watcher =
                Some(Watcher::open(source.location.open(&context.settings)?, interval, listing, context)?);
            share = 1.0 / f64::from(context.subtask.parallelism);
        }
        let mut backlog = Backlog::new(context.gauge("pendingRecords")?);
        unread.iter().for_each(|split| backlog.add(split.range.end - split.range.start));
        Ok(Self {
            backlog,
            format: source.format.clone(),
            is_ordered: source.is_ordered,
            unread,
            decoder: None,
            checked: None,
            place: None,
            decoded: Decoded { records: Vec::new(), flaws: Vec::new() },
            positions,
            watcher,
            bad_records: BadRecords::new(source.on_bad_record, &*source.format, context)?,
            held: [None; 2],
            share,
        })
    }

    fn look_if_due(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        let is_due = |watcher: &&mut Watcher| match self.unread.is_empty() {
            true => watcher.time_to_next_look().is_zero(),
            false => watcher.is_backlog_stale(),
        };
        let Some(watcher) = self.watcher.as_mut().filter(is_due) else { return Ok(()) };
        let queued = self.unread.iter().filter(|split| split.is_watched).map(|split| split.id).collect();
        for finding in watcher.look(&queued)? {
            match finding {
                Finding::Unread { id, file, position } => {
                    let (timeline, range) = (if self.is_ordered { BACKLOG } else { id }, 0..file.size);
                    self.backlog.add(range.end);
                    self.unread.push_back(Unread { id, timeline, is_watched: true, file, range, position });
                }
                Finding::Changed { file, former_size } => {
                    let cause = format!(
                        "it had {former_size} bytes when reading began, and now has {}; remove it, and write \
                         files under a name that starts with `.` until they are complete",
                        file.size
                    );
                    self.bad_records.handle(Flaw::new(0, b"", cause), &file, 0, out)?;
                }
            }
        }
        Ok(())
    }

    fn read_first_split(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        let Some(split) = self.unread.front() else { return Ok(()) };
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => {
                if self.checked.replace(split.file.location()) != self.checked {
                    split.file.check_unchanged()?;
                    let skips_start = split.range.start > 0 || split.position.is_some();
                    if skips_start && self.format.layout() == Layout::Lines {
                        split.file.check_is_text()?;
                    }
                }
                none.insert(self.format.open(split.file.clone(), split.range.clone(), split.position)?)
            }
        };
        let (line, offset) = (decoder.last_line(), decoder.position());
        let has_more = decoder.read(out.room(), &mut self.decoded)?;
        if !self.decoded.records.is_empty() {
            let (lines, bytes) = (line..decoder.last_line(), offset..decoder.position());
            self.place = Some(Place { file: split.file.clone(), origin: decoder.origin(), lines, bytes });
        }
        for flaw in self.decoded.flaws.drain(..) {
            self.bad_records.handle(flaw, &split.file, decoder.origin(), out)?;
        }
        self.backlog.on_records(self.decoded.records.len());
        out.append(split.timeline, &mut self.decoded.records);

        let position = if has_more { decoder.position() } else { FINISHED };
        match self.watcher.as_mut().filter(|_| split.is_watched) {
            Some(watcher) => watcher.advance(split.id, Progress { size: split.file.size, position }),
            None => _ = self.positions.insert(split.id, position),
        }
        if self.format.layout() == Layout::Lines && has_more && split.position.is_none() {
            self.backlog.on_offset(decoder.position().saturating_sub(split.range.start));
        }
        if !has_more {
            self.backlog.on_split_read(split.range.end - split.range.start, split.position.is_none());
            self.decoder = None;
            self.unread.pop_front();
        }
        Ok(())
    }

    /// Makes the current file and the backlog hold the watermark back, and nothing else.
    fn hold_watermark(&mut self, out: &mut SourceOutput<T>) {
        let [first, last] = [self.unread.front(), self.unread.back()].map(|split| Some(split?.timeline));
        let has_backlog = first != last || self.watcher.as_ref().is_some_and(Watcher::expects_files);
        let held = [first, has_backlog.then_some(BACKLOG)];
        for timeline in std::mem::replace(&mut self.held, held).into_iter().filter(|it| !held.contains(it)) {
            timeline.inspect(|&timeline| out.finish_split(timeline));
        }
        held.into_iter().flatten().for_each(|timeline| out.mark_queued(timeline));
    }
}

impl<T: Record> EngineReader for FileReader<T> {
    type Record = T;

    fn read(&mut self, out: &mut SourceOutput<T>) -> Result<ReadStatus> {
        self.hold_watermark(out);
        self.read_first_split(out)?;
        // Before the hold is lifted, since files may have come while the last were read.
        self.look_if_due(out)?;
        self.hold_watermark(out);
        self.backlog.report();
        Ok(match &self.watcher {
            _ if !self.unread.is_empty() => ReadStatus::More,
            Some(watcher) => ReadStatus::Wait(watcher.time_to_next_look()),
            None => {
                self.bad_records.log_total();
                ReadStatus::End
            }
        })
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.state.splits(STATE, self.positions.iter().map(|(&id, position)| (id, position)))?;
        self.watcher.iter().try_for_each(|watcher| watcher.snapshot(&mut checkpoint.state))
    }

    fn place(&mut self, read: LastRead<'_>) -> Option<String> {
        Some(self.place.as_ref()?.describe(&mut self.bad_records, read.may_read))
    }

    fn share(&self) -> f64 {
        self.share
    }
}
