//! The head of a task that consumes an exchange. To the event loop it is a source: barriers start at it.

use std::collections::VecDeque;
use std::time::Instant;

use super::run::{CONCURRENT_READS, Run, Shelf, Source, StoredRecords};
use crate::Result;
use crate::control::{Feed, Positions};
use crate::formats::{BROADCAST_LANE, EventTime, Position, Subtask};
use crate::task::chain::Signal;
use crate::task::drain_rate::DrainRate;
use crate::task::event_loop::{Head, Step};
use crate::task::{Assembly, Inlet, SourceHead, TaskIo, Timestamp};

/// Segments are deleted only behind a checkpoint, so it asks for one after this share of what the exchange may hold.
const SHARE_BETWEEN_CHECKPOINTS: u64 = 8;

/// `name` is that of the operator behind `inlet`.
pub(crate) fn exchange_head(inlet: Box<dyn Inlet>, name: &str, uid: &str, task: &Assembly) -> SourceHead {
    let (services, io) = (&task.services, task.io.clone());
    SourceHead(Box::new(Consuming {
        inlet,
        name: name.to_owned(),
        uid: uid.to_owned(),
        subtask: task.subtask,
        shelf: Shelf { storage: services.checkpoints.clone(), host: io },
        start: None,
        queue: VecDeque::new(),
        queued_records: 0,
        first_queued: 0,
        latest: EventTime::default(),
        told: EventTime::default(),
        run: None,
        records: StoredRecords::default(),
        bytes_since_snapshot: 0,
        bytes_between_checkpoints: services.max_unconsumed() / SHARE_BETWEEN_CHECKPOINTS,
    }))
}

struct Consuming {
    inlet: Box<dyn Inlet>,
    name: String,
    uid: String,
    subtask: Subtask,
    shelf: Shelf<TaskIo>,
    /// Unset before the first feed.
    start: Option<Positions>,
    /// The segments after the current run, and the number of the first.
    queue: VecDeque<Queued>,
    first_queued: u64,
    queued_records: u64,
    /// What holds after the queue, and what the operator has been told.
    latest: EventTime,
    told: EventTime,
    run: Option<Run>,
    records: StoredRecords,
    bytes_since_snapshot: u64,
    bytes_between_checkpoints: u64,
}

struct Queued {
    source: Source,
    watermark_before: Timestamp,
    ends_run: bool,
}

/// As [`Position::consumed_of`], and `None` for another subtask's lane.
fn consumed_of(start: &Positions, subtask: Subtask, run: u64, lane: u32) -> Option<u64> {
    let position = match lane {
        BROADCAST_LANE => start.broadcast,
        _ => Some(lane - 1)
            .filter(|group| subtask.key_groups().contains(group))
            .map(|it| start.of_group(it))?,
    };
    position.consumed_of(run, lane)
}

impl Consuming {
    fn take_feed(&mut self) {
        let mailbox = self.shelf.host.mailbox.clone();
        if let Some(Feed { start, first, segments, time }) = mailbox.feeds.take() {
            if self.start.is_none() {
                (self.start, self.first_queued) = (start, first);
            }
            for published in segments {
                self.queued_records += published.segment.records;
                let (watermark_before, ends_run) = (published.watermark_before, published.ends_run);
                self.queue.push_back(Queued {
                    source: Source::new(published.segment),
                    watermark_before,
                    ends_run,
                });
            }
            self.latest = time;
        }
        let backlog = self.queued_records / u64::from(self.subtask.parallelism);
        mailbox.meters.unconsumed_records.set(backlog.cast_signed());
    }

    /// Says whether there was one.
    fn open_next_run(&mut self) -> Result<bool> {
        let (Some(start), Some(last)) = (&self.start, self.queue.iter().position(|it| it.ends_run)) else {
            return Ok(false);
        };
        let (count, number, watermark) = (last + 1, self.first_queued, self.queue[0].watermark_before);
        if self.queue.range(..count).any(|queued| !queued.source.has_index()) {
            let soon = self.queue.iter_mut().take(count.max(CONCURRENT_READS));
            self.shelf.fetch_indexes(soon.map(|queued| &mut queued.source), count)?;
        }
        let sources: Vec<_> = self.queue.drain(..count).map(|queued| queued.source).collect();
        for segment in sources.iter().map(Source::segment) {
            self.queued_records -= segment.records;
            self.bytes_since_snapshot += segment.size();
        }
        self.first_queued += count as u64;
        let consumed_of = |lane| consumed_of(start, self.subtask, number, lane);
        self.run = Some(Run::open(number, sources, consumed_of, self.shelf.storage.as_ref())?);
        self.tell(EventTime { watermark, ..EventTime::default() }).map(|_| true)
    }

    /// Says whether that was news.
    fn tell(&mut self, time: EventTime) -> Result<bool> {
        let before = self.told;
        (self.told.watermark, self.told.is_idle) = (before.watermark.max(time.watermark), time.is_idle);
        if before.is_idle && !time.is_idle {
            self.inlet.signal(&mut Signal::Idle(false))?;
        }
        if time.watermark > before.watermark {
            self.inlet.signal(&mut Signal::Watermark(time.watermark))?;
        }
        if !before.is_idle && time.is_idle {
            self.inlet.signal(&mut Signal::Idle(true))?;
        }
        Ok(self.told != before)
    }

    fn read(&mut self, limit: usize) -> Result<Step> {
        self.take_feed();
        if self.run.is_none() && !self.open_next_run()? {
            return Ok(match self.queue.is_empty() {
                true if self.tell(self.latest)? => Step::Took(0),
                true if self.latest.has_ended => Step::InputEnded,
                _ => Step::Idle(None),
            });
        }
        let (Some(run), Some(start)) = (&mut self.run, &self.start) else { return Ok(Step::Took(0)) };
        let number = run.position().run;
        self.records.clear();
        if !run.read(
            limit,
            |lane| consumed_of(start, self.subtask, number, lane),
            &self.shelf,
            &mut self.records,
        )? {
            self.run = None;
            if self.bytes_since_snapshot >= self.bytes_between_checkpoints {
                self.shelf.host.request_checkpoint();
            }
        }
        if !self.records.timestamps.is_empty() {
            self.shelf.host.mailbox.meters.bytes_in.add(self.records.size());
            self.inlet.deliver_stored(&self.records)?;
        }
        Ok(Step::Took(self.records.timestamps.len()))
    }
}

impl Head for Consuming {
    fn step(&mut self, _: Instant, rate: &DrainRate) -> Result<Step> {
        self.read(rate.step()).map_err(|error| error.in_operator(&self.name, &self.uid))
    }

    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()> {
        if let Signal::Snapshot(checkpoint) = signal {
            let between_runs = self.start.as_ref().map(|_| Position::start_of(self.first_queued));
            checkpoint.exchanged.consumed = self.run.as_ref().map(Run::position).or(between_runs);
            self.bytes_since_snapshot = 0;
        }
        self.inlet.signal(signal)
    }
}
