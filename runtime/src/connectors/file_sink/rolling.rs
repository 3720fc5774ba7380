//! Files that stay open across checkpoints. Each checkpoint ends a piece of them. When a bucket's pieces are large or old
//! enough they are joined, in the background, and the next snapshot has the staged file in their place.

use std::collections::{BTreeMap, VecDeque};
use std::task::{Context, Poll};

use futures::FutureExt;
use tokio::sync::oneshot;

use super::joining::join;
use super::open_files::{FullFile, MAX_OPEN_BYTES};
use super::pieces::{Piece, Pieces};
use crate::task::{Collector, OperatorContext, TaskIo};
use crate::{Result, Timestamp};

/// How long a file may stay open, in milliseconds. Without either, each checkpoint closes it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Times {
    pub age: Option<i64>,
    pub inactivity: Option<i64>,
}

#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub bytes: usize,
    pub times: Times,
}

pub(super) struct Rolling {
    pub pieces: Pieces,
    policy: Policy,
    is_restored: bool,
    buckets: BTreeMap<String, Bucket>,
    /// How many of each bucket's first pieces are being joined, and the files that they become.
    joining: Option<(Vec<(String, usize)>, Joined)>,
    io: TaskIo,
}

type Joined = oneshot::Receiver<Result<Vec<FullFile>>>;

#[derive(Default)]
struct Bucket {
    pieces: VecDeque<Piece>,
    bytes: usize,
}

impl Policy {
    fn spans_checkpoints(self) -> bool {
        self.times.age.or(self.times.inactivity).is_some()
    }

    fn is_due(self, Bucket { pieces, bytes }: &Bucket, now: Timestamp) -> bool {
        let has_passed = |limit: Option<i64>, piece: Option<&Piece>| {
            limit.zip(piece).is_some_and(|(limit, piece)| now.saturating_sub(piece.stored_at) >= limit)
        };
        *bytes >= self.bytes
            || !self.spans_checkpoints()
            || has_passed(self.times.age, pieces.front())
            || has_passed(self.times.inactivity, pieces.back())
    }

    /// How many of the first pieces make a file of about the right size.
    fn count_for_file(self, bucket: &Bucket) -> usize {
        let sums = bucket
            .pieces
            .iter()
            .scan(0, |sum, piece| Some((std::mem::replace(sum, *sum + piece.bytes), *sum)));
        sums.take_while(|&(before, after)| before < self.bytes && after <= self.bytes / 2 * 3).count().max(1)
    }
}

impl Rolling {
    pub fn open(policy: Policy, context: &mut OperatorContext) -> Result<Option<Self>> {
        let io = context.io.clone();
        Ok(Pieces::open_if(policy.spans_checkpoints(), context)?.map(|pieces| {
            io.learn_of_stops();
            // Restored pieces may be due already.
            io.tick_at(Timestamp::MIN);
            Self { pieces, policy, is_restored: false, buckets: BTreeMap::new(), joining: None, io }
        }))
    }

    fn restore(&mut self, out: &mut Collector<()>) -> Result<()> {
        if !std::mem::replace(&mut self.is_restored, true) {
            self.pieces.restore(out)?.into_iter().for_each(|piece| self.note(piece));
        }
        Ok(())
    }

    fn note(&mut self, piece: Piece) {
        let bucket = self.buckets.entry(piece.bucket.clone()).or_default();
        bucket.bytes += piece.bytes;
        bucket.pieces.push_back(piece);
    }

    /// Keeps a piece, unless it can be staged as it is. Returns what is to be staged now.
    pub fn add(&mut self, file: FullFile, is_last: bool, out: &mut Collector<()>) -> Result<Vec<FullFile>> {
        self.restore(out)?;
        let held = self.buckets.get(&file.bucket).map(|it| it.bytes);
        // Encoders only estimate a file's size.
        let is_full = file.content.len() >= self.policy.bytes / 2;
        if held.is_none() && (is_full || is_last || !self.policy.spans_checkpoints()) {
            return Ok(vec![file]);
        }
        let piece = self.pieces.put(file, out)?;
        self.note(piece);
        self.io.tick_at(Timestamp::MIN);
        // Joining must keep up.
        if held >= Some(3 * self.policy.bytes) { self.join_now(false, out) } else { Ok(Vec::new()) }
    }

    /// Begins to join what is due, and returns the files that are done. It asks for a tick when there is more to do.
    pub fn poll(&mut self, out: &mut Collector<()>) -> Result<Vec<FullFile>> {
        self.begin_if_idle(false, out)?;
        let Some((_, joined)) = &mut self.joining else { return Ok(Vec::new()) };
        let Poll::Ready(files) = joined.poll_unpin(&mut Context::from_waker(&self.io.ticker())) else {
            return Ok(Vec::new());
        };
        self.io.tick_at(Timestamp::MIN);
        self.end(out).and(files?)
    }

    /// Waits for some files that are due, or for any with `takes_all`. It returns none only if none is left.
    pub fn join_now(&mut self, takes_all: bool, out: &mut Collector<()>) -> Result<Vec<FullFile>> {
        self.begin_if_idle(takes_all, out)?;
        let Some((_, joined)) = &mut self.joining else { return Ok(Vec::new()) };
        let joined = self.io.wait("joining the pieces of files", joined)??;
        self.end(out).map(|()| joined)
    }

    fn begin_if_idle(&mut self, takes_all: bool, out: &mut Collector<()>) -> Result<()> {
        self.restore(out)?;
        if self.joining.is_some() {
            return Ok(());
        }
        let (now, mut bytes, mut counts, mut groups) = (out.now(), 0, Vec::new(), Vec::new());
        for (name, bucket) in self.buckets.iter().filter(|(_, it)| takes_all || self.policy.is_due(it, now)) {
            if bytes >= MAX_OPEN_BYTES / 4 {
                break;
            }
            let pieces = bucket.pieces.iter().take(self.policy.count_for_file(bucket));
            bytes += pieces.clone().map(|it| it.bytes).sum::<usize>();
            counts.push((name.clone(), pieces.len()));
            groups.push(pieces.map(|it| self.pieces.read(it, out)).collect::<Result<Vec<_>>>()?);
        }
        if !groups.is_empty() {
            let (sender, joined) = oneshot::channel();
            let join_all = || groups.into_iter().map(join).collect::<Result<Vec<_>>>();
            self.io.spawn(async move {
                let files = tokio::task::spawn_blocking(join_all).await?;
                _ = sender.send(files.map(|it| it.into_iter().flatten().collect()));
                Ok(())
            });
            self.joining = Some((counts, joined));
        }
        Ok(())
    }

    /// Removes the pieces that have been joined.
    fn end(&mut self, out: &mut Collector<()>) -> Result<()> {
        for (name, count) in self.joining.take().into_iter().flat_map(|(counts, _)| counts) {
            let Some(bucket) = self.buckets.get_mut(&name) else { continue };
            for piece in bucket.pieces.drain(..count) {
                bucket.bytes -= piece.bytes;
                self.pieces.remove(&piece, out)?;
            }
            if bucket.pieces.is_empty() {
                self.buckets.remove(&name);
            }
        }
        Ok(())
    }
}
