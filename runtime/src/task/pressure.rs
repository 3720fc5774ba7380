//! What keeps a task from taking input: operators that hold it, backlogs, and consumers without room.
//!
//! A task under such pressure still takes its mail, flushes, and writes its snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Wake, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use riffle_protocol::ids::CheckpointId;

use super::mailbox::Mailbox;
use super::{TaskIo, Timestamp};
use crate::Result;
use crate::metrics::Wait;

#[derive(Default)]
pub(super) struct Pressure {
    /// How many [`InputHold`]s there are of each kind.
    holds: [AtomicUsize; 2],
    /// How many operators have a backlog.
    backlogs: AtomicUsize,
    /// A writer has more for some consumer than that has room for.
    pub is_overdrawn: Flag,
    pub waits_for_room: Flag,
    /// The durable edges that take no more, and whether there is one for each cause.
    blocked_edges: Mutex<BTreeSet<(Blockage, u32)>>,
    has_blockage: [Flag; 2],
    /// The checkpoint whose barrier is on its way to this task, or 0.
    awaited: AtomicU64,
    /// See [`Self::take_downstream_time`].
    downstream_nanos: AtomicU64,
}

/// Why a durable edge takes no more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blockage {
    /// Its consumers are behind.
    Full,
    /// Only a checkpoint of this task helps, so the task goes on while it awaits a barrier.
    Unpublished,
}

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    #[inline]
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: bool) {
        self.0.store(value, Relaxed);
    }
}

impl Pressure {
    pub fn has_backlog(&self) -> bool {
        self.backlogs.load(Relaxed) > 0
    }

    pub fn count_backlog(&self, has_begun: bool) {
        _ = if has_begun { self.backlogs.fetch_add(1, Relaxed) } else { self.backlogs.fetch_sub(1, Relaxed) };
    }

    pub fn await_barrier(&self, checkpoint: CheckpointId) {
        self.awaited.store(checkpoint, Relaxed);
    }

    pub fn add_downstream_time(&self, nanos: u64) {
        self.downstream_nanos.store(self.downstream_nanos.load(Relaxed).saturating_add(nanos), Relaxed);
    }

    /// How long the consumers will take over what the task has emitted since the last call.
    pub fn take_downstream_time(&self) -> Duration {
        let nanos = self.downstream_nanos.load(Relaxed);
        self.downstream_nanos.store(0, Relaxed);
        Duration::from_nanos(nanos)
    }
}

impl Mailbox {
    pub(super) fn is_input_held(&self) -> bool {
        let holds = |kind: HoldKind| self.pressure.holds[kind as usize].load(Relaxed) > 0;
        holds(HoldKind::Always) || (holds(HoldKind::BetweenCheckpoints) && !self.awaits_barrier())
    }

    fn awaits_barrier(&self) -> bool {
        !self.is_aborted(self.pressure.awaited.load(Relaxed))
    }

    pub(super) fn block_edge(&self, edge: u32, cause: Blockage, is_blocked: bool) {
        let mut edges = self.pressure.blocked_edges.lock();
        if if is_blocked { edges.insert((cause, edge)) } else { edges.remove(&(cause, edge)) } {
            self.pressure.has_blockage[cause as usize].set(edges.iter().any(|(other, _)| *other == cause));
            self.ring();
        }
    }

    pub(super) fn is_edge_blocked(&self) -> bool {
        let has = |cause: Blockage| self.pressure.has_blockage[cause as usize].get();
        has(Blockage::Full) || (has(Blockage::Unpublished) && !self.awaits_barrier())
    }

    /// Whether the task takes no input for now, whatever the cause.
    pub(super) fn is_stalled(&self) -> bool {
        self.pressure.has_backlog()
            || self.pressure.is_overdrawn.get()
            || self.is_input_held()
            || self.is_edge_blocked()
    }

    pub(super) fn wait_for_room(&self, deadline: Option<std::time::Instant>) -> Result<()> {
        self.doing("backpressured", || self.meters.waiting(Wait::Room, || self.wait(deadline)))
    }
}

#[derive(Clone, Copy)]
enum HoldKind {
    Always,
    BetweenCheckpoints,
}

/// While one exists, the task reads nothing. Any thread may drop it.
pub(crate) struct InputHold(Arc<Mailbox>, HoldKind);

impl TaskIo {
    /// For an operator that waits for other threads. A barrier that stands behind records waits too, until it
    /// overtakes them.
    pub fn hold_input(&self) -> InputHold {
        self.hold(HoldKind::Always)
    }

    /// For a sink that only a checkpoint relieves. From a checkpoint's trigger until its snapshot, this hold does
    /// not apply, so the sink is given the records that stand before the barrier.
    #[cfg(any(feature = "kafka", feature = "postgres"))]
    pub fn hold_input_between_checkpoints(&self) -> InputHold {
        self.hold(HoldKind::BetweenCheckpoints)
    }

    fn hold(&self, kind: HoldKind) -> InputHold {
        self.mailbox.pressure.holds[kind as usize].fetch_add(1, Relaxed);
        self.mailbox.attention.raise();
        InputHold(self.mailbox.clone(), kind)
    }

    /// A waker that asks for a tick at once.
    pub fn ticker(&self) -> Waker {
        Arc::new(Ticker(self.mailbox.clone())).into()
    }
}

impl Drop for InputHold {
    fn drop(&mut self) {
        self.0.pressure.holds[self.1 as usize].fetch_sub(1, Relaxed);
        self.0.ring();
    }
}

struct Ticker(Arc<Mailbox>);

impl Wake for Ticker {
    fn wake(self: Arc<Self>) {
        self.0.tick_at(Timestamp::MIN);
    }
}
