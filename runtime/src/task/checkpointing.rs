//! A task's way through a checkpoint: from its barrier, past any backlog, to a snapshot that is whole.

use std::sync::Arc;
use std::time::{Duration, Instant};

use riffle_protocol::ids::CheckpointId;

use super::Checkpoint;
use super::chain::Signal;
use super::checkpoint::Uploader;
use super::event_loop::Head;
use super::mailbox::{Mailbox, Trigger};
use crate::Result;
use crate::control::TaskEvent;

const SNAPSHOTTING: &str = "taking a snapshot";
/// Records between chained operators have no key that a rescale could follow. So a barrier that may overtake still
/// waits this long for them, which is enough for all but a slow operator.
const PATIENCE_WITHIN_CHAIN: Duration = Duration::from_millis(300);
/// The longest that pieces are written for without a look at the mail.
const LONGEST_WRITE: Duration = Duration::from_millis(5);

pub(super) struct Checkpointing {
    uploader: Uploader,
    mailbox: Arc<Mailbox>,
    /// The latest trigger, and when it came.
    triggered: Option<(CheckpointId, Instant)>,
    /// The latest trigger, also one that came after its barrier.
    announced: Option<Trigger>,
    /// The latest checkpoint whose barrier has reached the head of the chain.
    latest: CheckpointId,
    /// Set while that barrier waits for a backlog.
    waiting: Option<Waiting>,
    unfinished: Option<Unfinished>,
}

#[derive(Default)]
struct Waiting {
    may_overtake_since: Option<Instant>,
}

/// A checkpoint whose keyed state is being written.
struct Unfinished {
    checkpoint: Checkpoint,
    /// The input had ended at its barrier.
    ended: bool,
    last_piece: Instant,
}

impl Checkpointing {
    pub fn new(uploader: Uploader, mailbox: Arc<Mailbox>) -> Self {
        Self {
            uploader,
            mailbox,
            triggered: None,
            announced: None,
            latest: 0,
            waiting: None,
            unfinished: None,
        }
    }

    pub fn report(&self, event: TaskEvent) {
        self.uploader.reporter.report(event);
    }

    /// Whether a barrier has come, so that no more input may be taken before the snapshot.
    pub fn has_barrier(&self) -> bool {
        self.waiting.is_some()
    }

    /// Whether a barrier from another TaskManager has come before the trigger, which says what it is for.
    pub fn awaits_trigger(&self) -> bool {
        self.has_barrier()
            && self.mailbox.learns_of_stops.get()
            && self.announced.is_none_or(|it| it.checkpoint < self.latest)
    }

    pub fn is_writing(&self) -> bool {
        self.unfinished.is_some() && !self.is_stalled()
    }

    /// Whether the snapshot waits for room in a store. Nothing rings when there is some.
    pub fn is_stalled(&self) -> bool {
        self.unfinished.as_ref().is_some_and(|unfinished| unfinished.checkpoint.state.is_stalled)
    }

    /// Says whether the checkpoint is still to be taken.
    pub fn on_trigger(&mut self, trigger: Trigger, now: Instant) -> bool {
        let checkpoint = self.announced.insert(trigger).checkpoint;
        let is_ahead = checkpoint > self.latest && !self.mailbox.is_aborted(checkpoint);
        if is_ahead {
            self.triggered = Some((checkpoint, now));
            self.mailbox.pressure.await_barrier(checkpoint);
        }
        is_ahead
    }

    pub fn on_barrier(&mut self, checkpoint: CheckpointId) {
        (self.latest, self.waiting) = (checkpoint, Some(Waiting::default()));
    }

    /// A checkpoint whose barrier is still in the task's channels.
    pub fn barrier_that_may_overtake(&self) -> Option<CheckpointId> {
        Some(self.mailbox.overtaking()).filter(|&id| id > self.latest && !self.mailbox.is_aborted(id))
    }

    /// Takes the snapshot of a barrier that has come, unless it must wait for a backlog. Says whether it did.
    pub fn begin_if_due(&mut self, head: &mut dyn Head, ended: bool, now: Instant) -> Result<bool> {
        let id = self.latest;
        self.waiting.take_if(|_| self.mailbox.is_aborted(id));
        let awaits_trigger = self.awaits_trigger();
        let Some(waiting) = self.waiting.as_mut().filter(|_| !awaits_trigger) else { return Ok(false) };
        if self.mailbox.pressure.has_backlog() {
            let mut may = self.mailbox.overtaking() == id;
            if may {
                let within_chain =
                    now - *waiting.may_overtake_since.get_or_insert(now) >= PATIENCE_WITHIN_CHAIN;
                head.signal(&mut Signal::MayOvertake { within_chain, may: &mut may })?;
            }
            if !may {
                return Ok(false);
            }
        }
        self.waiting = None;
        let triggered = self.triggered.take_if(|(checkpoint, _)| *checkpoint <= id);
        if self.triggered.is_none() {
            self.mailbox.pressure.await_barrier(0);
        }
        let delay = triggered.filter(|(checkpoint, _)| *checkpoint == id).map(|(_, since)| now - since);
        self.mailbox.meters.start_delay_ns.set(delay.unwrap_or_default().as_nanos() as i64);

        // The barrier goes first, so that the tasks downstream take their snapshots alongside this one.
        head.signal(&mut Signal::Barrier(id))?;
        let mut checkpoint =
            self.uploader.begin(id, self.announced.is_some_and(|it| it.checkpoint == id && it.pause));
        self.mailbox.doing(SNAPSHOTTING, || head.signal(&mut Signal::Snapshot(&mut checkpoint)))?;
        self.unfinished = Some(Unfinished { checkpoint, ended, last_piece: Instant::now() });
        self.continue_snapshot(head).map(|()| true)
    }

    /// Writes pieces for as long as the task has spent on other things since the last, so neither starves the other.
    pub fn continue_snapshot(&mut self, head: &mut dyn Head) -> Result<()> {
        let Some(mut unfinished) = self.unfinished.take() else { return Ok(()) };
        let state = &mut unfinished.checkpoint.state;
        let until = Instant::now() + unfinished.last_piece.elapsed().min(LONGEST_WRITE);
        while state.next_piece_of().is_some() {
            self.mailbox.doing(SNAPSHOTTING, || head.signal(&mut Signal::SnapshotPiece(state)))?;
            unfinished.last_piece = Instant::now();
            if state.next_piece_of().is_some() && (state.is_stalled || unfinished.last_piece > until) {
                self.unfinished = Some(unfinished);
                return Ok(());
            }
        }
        self.uploader.upload(unfinished.checkpoint, unfinished.ended);
        Ok(())
    }
}
