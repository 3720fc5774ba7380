//! How much an exactly-once subtask holds, and when its task must therefore stop reading.

use riffle_protocol::config::Settings;
use riffle_protocol::ids::CheckpointId;

use crate::task::{InputHold, TaskIo};

/// Of the inline limit, a buffer takes at most one part in this many, and one is left for the task's other state.
const INLINE_PARTS: usize = 4;

pub(super) struct Holdings {
    /// The bytes that the next checkpoint will seal.
    open: usize,
    /// Those that wait for their checkpoint to complete.
    sealed: usize,
    /// Those of completed checkpoints that are not yet written.
    committing: usize,
    pub committed: CheckpointId,
    buffer_bytes: usize,
    /// More would not fit into a snapshot.
    ceiling: usize,
    /// Since the last snapshot.
    has_requested_checkpoint: bool,
    until_barrier: Option<InputHold>,
    until_commit: Option<InputHold>,
    io: TaskIo,
}

impl Holdings {
    pub fn new(buffer_bytes: usize, settings: &Settings, io: TaskIo) -> Self {
        let inline_limit = settings.checkpoint_dir.is_none().then_some(settings.inline_limit.0 as usize);
        let part = inline_limit.map(|limit| (limit / INLINE_PARTS).max(1));
        // At the ceiling, only a barrier that overtakes gets in.
        let ceiling = part.filter(|_| settings.unaligned_checkpoints).map(|part| part * (INLINE_PARTS - 1));
        Self {
            open: 0,
            sealed: 0,
            committing: 0,
            committed: 0,
            buffer_bytes: buffer_bytes.min(part.unwrap_or(usize::MAX)),
            ceiling: ceiling.unwrap_or(usize::MAX),
            has_requested_checkpoint: false,
            until_barrier: None,
            until_commit: None,
            io,
        }
    }

    pub fn on_record(&mut self, open: usize) {
        self.open = open;
        self.adjust();
    }

    pub fn on_snapshot(&mut self, bytes: usize) {
        (self.open, self.sealed) = (0, self.sealed + bytes);
        self.has_requested_checkpoint = false;
        self.adjust();
    }

    pub fn on_completion(&mut self, bytes: usize) {
        (self.sealed, self.committing) = (self.sealed - bytes, self.committing + bytes);
        self.adjust();
    }

    pub fn on_commit(&mut self, checkpoint: CheckpointId, bytes: usize) {
        (self.committed, self.committing) = (self.committed.max(checkpoint), self.committing - bytes);
        self.adjust();
    }

    fn adjust(&mut self) {
        let held = self.open + self.sealed + self.committing;
        // One buffer may fill while another is being written.
        let (is_full, is_too_much) = (self.open >= self.buffer_bytes, held / 2 >= self.buffer_bytes);
        if is_full && !std::mem::replace(&mut self.has_requested_checkpoint, true) {
            self.io.request_checkpoint();
        }
        // Only a commit that is under way brings relief without a barrier, so only that may keep one out.
        let awaits_commit = (is_too_much && self.committing > 0) || held >= self.ceiling;
        keep_if(awaits_commit, &mut self.until_commit, || self.io.hold_input());
        keep_if(is_full || is_too_much, &mut self.until_barrier, || self.io.hold_input_between_checkpoints());
    }
}

fn keep_if(is_needed: bool, hold: &mut Option<InputHold>, begin: impl FnOnce() -> InputHold) {
    *hold = is_needed.then(|| hold.take().unwrap_or_else(begin));
}
