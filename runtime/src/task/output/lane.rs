//! One channel of an edge, and the batch that is filling for it.

use std::cell::RefCell;
use std::mem::needs_drop;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::encoding::{WireEncoder, is_packed};
use crate::metrics::TaskMeters;
use crate::network::{Credit, Payload, Sender};
use crate::task::{BATCH_RECORDS, Batch, Mark, Timestamp};
use crate::{Record, Result};

/// A batch is full at this part of its consumer's credit, so that the next is there when one is processed.
const BATCHES_PER_CREDIT: usize = 4;
/// What a mark takes in memory.
const MARK_BYTES: usize = size_of::<(usize, Mark)>();

pub(super) struct Lane<T> {
    pub sender: Sender,
    pub batch: Batch<T>,
    /// How many of the batch's records are counted in `bytes`.
    counted: usize,
    bytes: usize,
    max_records: usize,
    drain_time: Duration,
    /// What follows from the consumer's latest credit.
    full_records: usize,
    full_bytes: usize,
    nanos_per_record: f32,
    /// A batch went without room, and the consumer has had none since.
    is_overdrawn: bool,
    /// All lanes of the edge share it.
    encoder: Rc<RefCell<WireEncoder<T>>>,
    scratch: Vec<u8>,
    /// The first record tells. Packed ones cross to another core faster as one buffer than as their many allocations.
    are_packed: Option<bool>,
    meters: Arc<TaskMeters>,
}

/// Handing a batch over wakes a thread, which costs as much as hundreds of small records. So those go in longer
/// batches, if the type tells their whole size and the lanes are few.
fn max_records<T>(lanes: usize) -> usize {
    const BYTES_IN_ALL_LANES: usize = 256 << 10;
    let fitting = BYTES_IN_ALL_LANES / (lanes * size_of::<T>()).max(1);
    if needs_drop::<T>() { BATCH_RECORDS } else { fitting.clamp(BATCH_RECORDS, 4 * BATCH_RECORDS) }
}

impl<T: Record> Lane<T> {
    /// For one of `lanes` lanes.
    pub fn new(
        sender: Sender,
        lanes: usize,
        drain_time: Duration,
        encoder: Rc<RefCell<WireEncoder<T>>>,
        meters: Arc<TaskMeters>,
    ) -> Self {
        let mut lane = Self {
            sender,
            batch: Batch::default(),
            counted: 0,
            bytes: 0,
            max_records: max_records::<T>(lanes),
            drain_time,
            full_records: 0,
            full_bytes: 0,
            nanos_per_record: 0.0,
            is_overdrawn: false,
            encoder,
            scratch: Vec::new(),
            are_packed: None,
            meters,
        };
        lane.follow(Credit::FIRST);
        lane
    }

    fn follow(&mut self, credit: Credit) {
        self.full_records = (credit.records / BATCHES_PER_CREDIT).clamp(1, self.max_records);
        self.full_bytes = (credit.bytes / BATCHES_PER_CREDIT).max(1);
        self.nanos_per_record = self.drain_time.as_nanos() as f32 / credit.records as f32;
    }

    pub fn is_empty(&self) -> bool {
        self.batch.records.is_empty() && self.batch.marks.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.counted >= self.full_records
            || self.bytes >= self.full_bytes
            || self.batch.marks.len() >= BATCH_RECORDS
    }

    /// The bytes of a full batch, less one record, which any batch may have however large it is.
    pub fn overdraft(&self) -> usize {
        let bytes = self.bytes - self.bytes / self.counted.max(1) + self.batch.marks.len() * MARK_BYTES;
        if self.is_full() { bytes } else { 0 }
    }

    pub fn is_overdrawn(&mut self) -> bool {
        self.is_overdrawn = self.is_overdrawn && self.sender.room().is_none();
        self.is_overdrawn
    }

    pub fn add_all(&mut self, batch: &mut Batch<T>) {
        self.add_timestamps(&batch.timestamps);
        if self.batch.records.is_empty() {
            std::mem::swap(&mut self.batch.records, &mut batch.records);
        } else {
            self.batch.records.append(&mut batch.records);
        }
    }

    pub fn add_copies(&mut self, batch: &Batch<T>) {
        self.add_timestamps(&batch.timestamps);
        self.batch.records.extend_from_slice(&batch.records);
    }

    /// Those of the records that are added next. After a union, earlier ones may have none.
    fn add_timestamps(&mut self, timestamps: &[Timestamp]) {
        if !timestamps.is_empty() {
            self.batch.pad_timestamps();
            self.batch.timestamps.extend_from_slice(timestamps);
        }
    }

    /// Counts the records that were added since the last call. Returns the nanoseconds that they take the consumer.
    #[inline]
    pub fn count_added(&mut self, record_bytes: usize) -> f32 {
        let added = self.batch.records.len() - std::mem::replace(&mut self.counted, self.batch.records.len());
        self.bytes += added * record_bytes;
        added as f32 * self.nanos_per_record
    }

    pub fn mark(&mut self, mark: Mark) {
        self.batch.marks.push((self.batch.records.len(), mark));
    }

    pub fn clear(&mut self) {
        self.batch.clear();
        (self.counted, self.bytes) = (0, 0);
    }

    /// Sends the batch if the consumer has room, and says whether it had.
    pub fn try_send(&mut self) -> Result<bool> {
        let Some(credit) = self.sender.room() else { return Ok(false) };
        self.follow(credit);
        self.is_overdrawn = false;
        self.send().map(|()| true)
    }

    /// Sends the batch although the consumer has no room.
    pub fn overdraw(&mut self) -> Result<()> {
        self.is_overdrawn = true;
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        let Self { sender, batch, encoder, scratch, are_packed, meters, counted, bytes, .. } = self;
        *are_packed = are_packed.or_else(|| batch.records.first().map(is_packed));
        if !batch.timestamps.is_empty() {
            batch.pad_timestamps();
        }
        meters.records_out.add(*counted);
        let send = |payload: Payload, records: usize| {
            meters.bytes_out.add(payload.size());
            sender.send_data(payload, records, *bytes * records / (*counted).max(1));
        };
        if sender.encodes() || *are_packed == Some(true) {
            batch.encode(&mut encoder.borrow_mut(), scratch, |bytes, records| {
                send(Payload::Encoded(bytes), records)
            })?;
        } else {
            let mut parcel: Box<Batch<T>> =
                sender.spare().and_then(|it| it.downcast().ok()).unwrap_or_default();
            // Another core has read the parcel. One copy takes its memory back much faster than scattered writes do.
            parcel.take_from(batch);
            send(Payload::Moved(parcel, *bytes), *counted);
        }
        self.clear();
        Ok(())
    }
}
