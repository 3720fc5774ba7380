//! What a task's thread shares with the others, and the one place where it waits.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use riffle_protocol::ids::{CheckpointId, TaskManagerId};
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::commits::Commits;
use super::exchange::Feeds;
use super::pressure::{Blockage, Flag, Pressure};
use super::{Attention, Timestamp};
use crate::Result;
use crate::control::{Completion, Notice, TaskFailure};
use crate::metrics::{Diagnosis, MetricGroup, TaskMeters};
use crate::network::Endpoint;

#[derive(Default)]
pub(crate) struct Mailbox {
    mail: Mutex<Mail>,
    /// Whether something happened since the thread last waited.
    rung: Mutex<bool>,
    bell: Condvar,
    floor: AtomicU64,
    /// Set when the task must stop, and when it has.
    pub(super) stop: CancellationToken,
    /// The first failure that another thread found.
    failure: Mutex<Option<TaskFailure>>,
    activity: Mutex<Cow<'static, str>>,
    pub(super) warnings: Mutex<Vec<String>>,
    pub(super) diagnosis: Mutex<Diagnosis>,
    /// An operator wants to know what the task's source has just read, which that leaves in `noted_place`.
    pub(super) wants_place: Flag,
    pub(super) noted_place: Mutex<Option<String>>,
    /// Whether a source's waker was used since the source last read.
    pub(super) source_woken: AtomicBool,
    pub(super) records_read: AtomicU64,
    pub(super) records_written: AtomicU64,
    pub(super) attention: Attention,
    pub(super) pressure: Pressure,
    /// See [`TaskIo::learn_of_stops`](super::TaskIo::learn_of_stops).
    pub(super) learns_of_stops: Flag,
    /// The latest checkpoint whose barrier may overtake records.
    overtaking: AtomicU64,
    pub(super) feeds: Feeds,
    /// See [`Notice::Aligned`]. Unset, nothing holds the source back.
    pub(super) lowest_aligned: Mutex<Option<Timestamp>>,
    pub(super) commits: Commits,
    pub(super) clock: Clock,
    pub(super) metrics: MetricGroup,
    pub(super) meters: Arc<TaskMeters>,
}

/// A later command makes an earlier one of its kind redundant, so the mailbox cannot fill up.
#[derive(Default)]
pub(super) struct Mail {
    pub trigger: Option<Trigger>,
    pub completion: Option<Completion>,
    pub wants_checkpoint: bool,
    /// See [`TaskEvent::Progressed`](crate::control::TaskEvent::Progressed).
    pub progress: Option<Option<Timestamp>>,
}

#[derive(Clone, Copy)]
pub(super) struct Trigger {
    pub checkpoint: CheckpointId,
    pub pause: bool,
}

impl Mailbox {
    pub(super) fn post_trigger(&self, trigger: Trigger) {
        let mut mail = self.mail.lock();
        if mail.trigger.is_none_or(|waiting| waiting.checkpoint < trigger.checkpoint) {
            mail.trigger = Some(trigger);
        }
        self.call();
    }

    pub(super) fn post_completion(&self, completion: Completion) {
        let mut mail = self.mail.lock();
        let waiting = mail.completion.get_or_insert(completion);
        waiting.checkpoint = waiting.checkpoint.max(completion.checkpoint);
        waiting.last |= completion.last;
        waiting.sweep_older_layouts |= completion.sweep_older_layouts;
        self.call();
    }

    pub(super) fn allow_overtaking(&self, checkpoint: CheckpointId) {
        self.overtaking.fetch_max(checkpoint, Ordering::SeqCst);
        self.call();
    }

    pub(super) fn overtaking(&self) -> CheckpointId {
        self.overtaking.load(Ordering::SeqCst)
    }

    /// Ends the batch that the task may be in. A task that has nothing to do sleeps on.
    pub(super) fn nudge(&self) {
        self.attention.raise();
        if self.pressure.waits_for_room.get() {
            self.ring();
        }
    }

    /// Brings the task to its mail, whether it works or waits.
    fn call(&self) {
        self.attention.raise();
        self.ring();
    }

    pub(super) fn post_checkpoint_wish(&self) {
        self.mail.lock().wants_checkpoint = true;
        self.call();
    }

    pub(super) fn post_progress(&self, watermark: Option<Timestamp>) {
        self.mail.lock().progress = Some(watermark);
        self.ring();
    }

    pub(super) fn post_notice(&self, notice: Notice) {
        match notice {
            Notice::Feed(feed) => self.feeds.post(feed),
            Notice::Full { edge, is_full } => self.block_edge(edge, Blockage::Full, is_full),
            Notice::Aligned { lowest } => *self.lowest_aligned.lock() = Some(lowest),
        }
        self.ring();
    }

    pub(super) fn take_mail(&self) -> Mail {
        std::mem::take(&mut self.mail.lock())
    }

    /// Whether the last checkpoint is complete, so that nothing that the task still emits counts.
    pub(super) fn has_last_completion(&self) -> bool {
        self.mail.lock().completion.is_some_and(|completion| completion.last)
    }

    pub(super) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Stops processing time at `now`, for tests.
    pub(super) fn set_time(&self, now: Timestamp) {
        self.clock.freeze(now);
        self.ring();
    }

    pub(super) fn tick_at(&self, time: Timestamp) {
        if self.clock.request_tick(time) {
            self.ring();
        }
    }

    /// Takes effect at once, so a barrier sent after this call is judged by the new floor.
    pub(super) fn set_floor(&self, floor: CheckpointId) {
        self.floor.store(floor, Ordering::SeqCst);
        self.ring();
    }

    pub(super) fn is_aborted(&self, checkpoint: CheckpointId) -> bool {
        checkpoint <= self.floor.load(Ordering::SeqCst)
    }

    /// Ends every wait of the task, now and from now on.
    pub(super) fn interrupt(&self) {
        self.attention.stop();
        self.stop.cancel();
        self.ring();
    }

    pub(super) fn fail(&self, failure: TaskFailure) {
        self.failure.lock().get_or_insert(failure);
        self.interrupt();
    }

    pub(super) fn take_failure(&self) -> Option<TaskFailure> {
        self.failure.lock().take()
    }

    /// The error only unwinds the chain. The task reports the cancel or the failure behind it.
    pub(super) fn check(&self) -> Result<()> {
        if self.attention.is_stopping() { Err("the task is stopping".into()) } else { Ok(()) }
    }

    /// Waits for anything to happen. It may return early, so the caller looks again at all that it waits for.
    pub(super) fn wait(&self, deadline: Option<Instant>) -> Result<()> {
        self.check()?;
        let mut rung = self.rung.lock();
        match deadline {
            _ if *rung => {}
            Some(deadline) => drop(self.bell.wait_until(&mut rung, deadline)),
            None => self.bell.wait(&mut rung),
        }
        *rung = false;
        drop(rung);
        self.check()
    }

    pub(super) fn ring(&self) {
        *self.rung.lock() = true;
        self.bell.notify_one();
    }

    pub(super) fn activity(&self) -> String {
        self.activity.lock().to_string()
    }

    pub(super) fn set_activity(&self, activity: impl Into<Cow<'static, str>>) {
        *self.activity.lock() = activity.into();
    }

    /// Shows `activity` while `work` runs.
    pub(super) fn doing<T>(&self, activity: impl Into<Cow<'static, str>>, work: impl FnOnce() -> T) -> T {
        let before = std::mem::replace(&mut *self.activity.lock(), activity.into());
        let result = work();
        self.set_activity(before);
        result
    }
}

impl Endpoint for Mailbox {
    fn wake(&self) {
        self.ring();
    }

    fn connection_lost(&self, peer: &TaskManagerId, reason: &str) {
        let message = format!("lost the data connection to TaskManager {peer}: {reason}");
        self.fail(TaskFailure { message, trace: Vec::new(), lost_peer: Some(peer.clone()), is_fatal: false });
    }
}

impl std::task::Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
