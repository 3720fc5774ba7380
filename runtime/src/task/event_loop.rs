//! The loop of a RUNNING task: mail first, then a checkpoint that is due, then one step of work, or else a wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use riffle_protocol::ids::CheckpointId;
use tokio_util::task::AbortOnDropHandle;

use super::Chain;
use super::chain::Signal;
use super::checkpoint::Uploader;
use super::checkpointing::Checkpointing;
use super::drain_rate::DrainRate;
use super::input::InputGate;
use super::mailbox::{Mail, Mailbox};
use crate::control::TaskEvent;
use crate::metrics::Wait;
use crate::{Result, panic};

pub(super) const PROCESSING: &str = "processing records";

/// How soon a flush or a snapshot that found no room is tried again, at the earliest.
const RETRY_DELAY: Duration = Duration::from_millis(5);
/// A task comes back to this loop this often, however long its batch takes.
const NUDGE_INTERVAL: Duration = Duration::from_millis(100);

/// The start of a chain: a source, an exchange, or the task's input channels.
pub(super) trait Head {
    /// Takes a batch's worth of input.
    fn step(&mut self, now: Instant, rate: &DrainRate) -> Result<Step>;

    /// All that it took has been processed.
    fn release(&mut self, _rate: &DrainRate) {}

    /// Moves the records that stand before a barrier into the first operator's backlog, and returns their number.
    /// Gives `None` until the barrier has come on every channel.
    fn overtake(&mut self, _checkpoint: CheckpointId) -> Result<Option<usize>> {
        Ok(None)
    }

    fn signal(&mut self, signal: &mut Signal<'_>) -> Result<()>;

    /// What a source read last, for people.
    fn place(&mut self) -> Option<String> {
        None
    }
}

pub(super) enum Step {
    /// This many records, which may be none.
    Took(usize),
    /// Nothing to do until the mailbox rings, or until this time.
    Idle(Option<Instant>),
    /// The checkpoint's barrier has come on every channel.
    Aligned(CheckpointId),
    InputEnded,
}

/// What keeps the task from taking input.
#[derive(Clone, Copy, PartialEq)]
enum Stall {
    Overdraft,
    Hold,
    /// A durable edge takes no more.
    Edge,
    Backlog,
}

pub(super) struct EventLoop {
    head: Box<dyn Head>,
    is_source: bool,
    mailbox: Arc<Mailbox>,
    checkpointing: Checkpointing,
    /// The records that were taken and are not all processed, and since when.
    taken: Option<(usize, Instant)>,
    input_rate: DrainRate,
    backlog_rate: DrainRate,
    buffer_timeout: Option<Duration>,
    /// When partial batches must leave, if there may be any.
    flush_at: Option<Instant>,
    /// The last flush found a channel full.
    is_flush_stuck: bool,
    paused: bool,
    has_input_ended: bool,
    _nudges: AbortOnDropHandle<()>,
}

impl EventLoop {
    pub fn new(chain: Chain, mailbox: Arc<Mailbox>, uploader: Uploader) -> Self {
        let settings = &uploader.services.settings;
        let (head, is_source): (Box<dyn Head>, _) = match chain {
            Chain::Source(source) => (source.0, true),
            Chain::Consumer(inlet, receivers) => {
                let budget = settings.input_budget.0 as usize;
                (Box::new(InputGate::new(inlet, receivers, budget, mailbox.clone())), false)
            }
        };
        let nudged = mailbox.clone();
        let nudges = uploader.services.runtime.spawn(async move {
            loop {
                tokio::time::sleep(NUDGE_INTERVAL).await;
                nudged.nudge();
            }
        });
        Self {
            head,
            is_source,
            buffer_timeout: settings.buffer_timeout_enabled.then_some(settings.buffer_timeout),
            taken: None,
            input_rate: DrainRate::new(settings.debloat_target),
            backlog_rate: DrainRate::new(settings.debloat_target),
            checkpointing: Checkpointing::new(uploader, mailbox.clone()),
            mailbox,
            flush_at: None,
            is_flush_stuck: false,
            paused: false,
            has_input_ended: false,
            _nudges: AbortOnDropHandle::new(nudges),
        }
    }

    /// Returns once the last checkpoint is committed.
    pub fn run(mut self) -> Result<()> {
        panic::catch(|| self.take_turns()).inspect_err(|_| {
            let place = panic::catch_quietly(|| Ok(self.head.place()));
            self.mailbox.diagnosis.lock().place = place.ok().flatten();
        })
    }

    fn take_turns(&mut self) -> Result<()> {
        self.mailbox.set_activity(PROCESSING);
        loop {
            self.mailbox.attention.lower();
            self.mailbox.check()?;
            let now = Instant::now();
            self.send_overdraft()?;
            self.release_if_processed(now);
            let Mail { trigger, completion, wants_checkpoint, progress } = self.mailbox.take_mail();
            progress.into_iter().for_each(|it| self.checkpointing.report(TaskEvent::Progressed(it)));
            if wants_checkpoint {
                self.checkpointing.report(TaskEvent::CheckpointWanted);
            }
            if let Some(completion) = completion {
                self.head.signal(&mut Signal::Complete(completion))?;
                self.mailbox.commits.announce(completion.checkpoint);
                if completion.last {
                    return Ok(());
                }
            }
            if let Some(trigger) = trigger
                && self.checkpointing.on_trigger(trigger, now)
                && self.is_source
            {
                self.paused = trigger.pause;
                self.checkpointing.on_barrier(trigger.checkpoint);
            }
            // Any work may have waited, and so swallowed a ring. Only a turn without work may end in a wait.
            if !self.checkpoint_if_due(now)? && completion.is_none() && !self.flush_if_due(now)? {
                let ticked = self.tick_if_due()?;
                self.work(now, !ticked)?;
                self.checkpointing.continue_snapshot(&mut *self.head)?;
            }
        }
    }

    /// Whether every operator has seen the end of the input.
    fn has_ended(&self) -> bool {
        self.has_input_ended && !self.mailbox.pressure.has_backlog()
    }

    fn stall(&self) -> Option<Stall> {
        if self.mailbox.pressure.is_overdrawn.get() {
            Some(Stall::Overdraft)
        } else if self.mailbox.is_input_held() && !self.has_ended() {
            Some(Stall::Hold)
        } else if self.mailbox.is_edge_blocked() && !self.has_ended() {
            Some(Stall::Edge)
        } else {
            self.mailbox.pressure.has_backlog().then_some(Stall::Backlog)
        }
    }

    fn send_overdraft(&mut self) -> Result<()> {
        if self.mailbox.pressure.is_overdrawn.get() {
            let mut remains = false;
            self.head.signal(&mut Signal::SendOverdraft(&mut remains))?;
            self.mailbox.pressure.is_overdrawn.set(remains);
        }
        Ok(())
    }

    /// A record counts as taking as long as it does this task or its slowest consumer, whichever is longer. So a task
    /// learns of a slow operator downstream before the channels between them are full.
    fn release_if_processed(&mut self, now: Instant) {
        if let Some((records, since)) = self.taken.filter(|_| self.stall().is_none()) {
            self.taken = None;
            self.input_rate.observe(records, (now - since).max(self.mailbox.pressure.take_downstream_time()));
            self.head.release(&self.input_rate);
        }
    }

    fn count_taken(&mut self, records: usize, now: Instant) {
        self.taken.get_or_insert((0, now)).0 += records;
    }

    fn checkpoint_if_due(&mut self, now: Instant) -> Result<bool> {
        if let Some(checkpoint) = self.checkpointing.barrier_that_may_overtake() {
            let overtaken = self.head.overtake(checkpoint)?;
            if let Some(records) = overtaken {
                self.count_taken(records, now);
                self.checkpointing.on_barrier(checkpoint);
            }
        }
        let has_ended = self.has_ended();
        self.checkpointing.begin_if_due(&mut *self.head, has_ended, now)
    }

    fn work(&mut self, now: Instant, may_wait: bool) -> Result<()> {
        let has_stopped_reading = self.is_source && (self.paused || self.has_input_ended);
        let stall = self.stall();
        let step = match stall {
            Some(Stall::Backlog) => return self.work_off_backlog(),
            None if self.checkpointing.awaits_trigger() => Step::Idle(None),
            None if self.checkpointing.has_barrier() => return Ok(()),
            None if !has_stopped_reading => self.head.step(now, &self.input_rate)?,
            _ => Step::Idle(None),
        };
        match step {
            Step::Took(records) => {
                self.count_taken(records, now);
                self.flush_later();
            }
            Step::Idle(_) if self.checkpointing.is_writing() => {
                self.flush_sooner();
                // The tasks that have records to pass on may be waiting for this core.
                std::thread::yield_now();
            }
            Step::Idle(until) if may_wait => self.wait(stall, until)?,
            Step::Idle(_) => {}
            Step::Aligned(checkpoint) => self.checkpointing.on_barrier(checkpoint),
            Step::InputEnded => {
                self.head.signal(&mut Signal::EndOfData)?;
                self.has_input_ended = true;
                if self.is_source {
                    self.checkpointing.report(TaskEvent::InputEnded);
                }
            }
        }
        Ok(())
    }

    fn work_off_backlog(&mut self) -> Result<()> {
        let (started, mut done) = (Instant::now(), None);
        self.head.signal(&mut Signal::Resume { limit: self.backlog_rate.step(), done: &mut done })?;
        self.backlog_rate.observe(done.unwrap_or(0), started.elapsed());
        self.flush_later();
        Ok(())
    }

    fn wait(&mut self, stall: Option<Stall>, until: Option<Instant>) -> Result<()> {
        // Its barrier may become free to overtake with no ring.
        let barrier = self.checkpointing.has_barrier().then_some(NUDGE_INTERVAL);
        let snapshot = self.checkpointing.is_stalled().then_some(RETRY_DELAY);
        let recheck = snapshot.or(barrier).map(|delay| Instant::now() + delay);
        if stall == Some(Stall::Overdraft) {
            return self.mailbox.wait_for_room([self.flush_at, recheck].into_iter().flatten().min());
        }
        self.flush_sooner();
        let next_tick = self.mailbox.clock.next_tick().filter(|_| !self.has_ended());
        let wait =
            || self.mailbox.wait([until, self.flush_at, next_tick, recheck].into_iter().flatten().min());
        match stall {
            Some(Stall::Edge) => self
                .mailbox
                .doing("backpressured by a durable edge", || self.mailbox.meters.waiting(Wait::Room, wait)),
            // This counts as busy, since the task is what holds its producers up.
            Some(_) => self.mailbox.doing("waiting for another system", wait),
            None => self.mailbox.meters.waiting(Wait::Input, wait),
        }
    }

    /// Nothing may follow the end of data, so time stops there. Timers also wait for room for what they emit.
    fn tick_if_due(&mut self) -> Result<bool> {
        if self.has_ended() || self.mailbox.pressure.is_overdrawn.get() {
            return Ok(false);
        }
        let Some(now) = self.mailbox.clock.take_tick() else { return Ok(false) };
        self.head.signal(&mut Signal::Tick(now))?;
        self.flush_later();
        Ok(true)
    }

    fn flush_later(&mut self) {
        if self.flush_at.is_none() {
            self.flush_after(Duration::ZERO);
        }
    }

    /// Full batches save work, which a task that has time to wait can spare.
    fn flush_sooner(&mut self) {
        if let (Some(due), Some(timeout)) = (&mut self.flush_at, self.buffer_timeout) {
            let at_least = if self.is_flush_stuck { RETRY_DELAY } else { Duration::ZERO };
            *due = (*due).min(Instant::now() + (timeout / 10).max(at_least));
        }
    }

    fn flush_if_due(&mut self, now: Instant) -> Result<bool> {
        if self.flush_at.take_if(|due| *due <= now).is_none() {
            return Ok(false);
        }
        self.is_flush_stuck = false;
        self.head.signal(&mut Signal::Flush(&mut self.is_flush_stuck))?;
        if self.is_flush_stuck {
            self.flush_after(RETRY_DELAY);
        }
        Ok(true)
    }

    fn flush_after(&mut self, at_least: Duration) {
        self.flush_at =
            self.buffer_timeout.and_then(|timeout| Instant::now().checked_add(timeout.max(at_least)));
    }
}
