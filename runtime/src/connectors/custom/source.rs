//! A job's own source.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;

use bytes::Bytes;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::CheckpointId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;

use crate::api::Declaration;
use crate::encoding::{StoredEncoder, describe, read_stored, version_for};
use crate::formats::Subtask;
use crate::graph::Code;
use crate::operators::UnkeyedStates;
use crate::state::{CHECKS_EARLY, CheckBudget, Migratable, PairEncoder, RestoredState, StateKind};
use crate::task::{
    Checkpoint, EngineReader, EngineSource, LastRead, OperatorContext, ReadStatus, SourceOutput, catch_panic,
};
use crate::{Error, OutputTag, Record, Result, RuntimeContext, Source, WatermarkStrategy};

const STATE: &str = "split-positions";
/// The version follows it.
const SETUP_MAGIC: &[u8] = b"RFSU";
/// How many checkpoints that were never completed a reader remembers. A region has one at a time.
const UNCONFIRMED_CHECKPOINTS: usize = 4;
/// In the trace of a failure, which has little room.
const NAMED_SPLITS: usize = 4;
const POSITION_CHARS: usize = 120;

/// A source whose input is divided into *splits*, such as partitions or files, each of which can be read again from
/// a stored position.
///
/// A split has an id that must depend on neither the parallelism nor the configuration. The subtask that
/// [owns](RuntimeContext::owns_split) the id reads the split, and checkpoints hold its position. So failover and
/// rescaling need no code of yours. Each subtask looks for new splits by itself.
///
#[doc = concat!("```\n", include_str!("examples/shard_logs.rs"), "```")]
pub trait SplitSource: Send + Sync + 'static {
    /// Names the source in the plan. Without a `uid`, its state is filed under a hash of this.
    const NAME: &'static str;
    /// What all subtasks and attempts must agree on, such as where "now" is in each split. `()` if nothing.
    type Setup: Serialize + DeserializeOwned;
    /// One subtask.
    type Reader: SourceReader;

    /// Decides the setup. It runs on the JobManager, where it may block, and its result is stored before any
    /// subtask starts. After an upgrade or from a savepoint, `known` is the earlier decision, which should stand.
    /// It also runs when an upgrade is checked, so it must change nothing.
    fn resolve(&self, known: Option<Self::Setup>) -> Result<Self::Setup>;

    /// Opens a subtask, at each start and restart. `positions` has those of its splits that the checkpoint knew.
    fn open(
        &self,
        setup: Self::Setup,
        positions: BTreeMap<u64, <Self::Reader as SourceReader>::Position>,
        runtime: &mut RuntimeContext<'_>,
    ) -> Result<Self::Reader>;

    /// The most records each second. The subtasks share it evenly.
    fn max_rate(&self) -> Option<NonZeroU64> {
        None
    }

    /// Whether its input ends. Batch mode refuses a source that says it does not, and `AUTOMATIC` picks that mode only
    /// if every source says that it does.
    fn is_bounded(&self) -> Option<bool> {
        None
    }
}

/// One subtask of a [`SplitSource`]. An error from any method fails the task, and its region restarts.
pub trait SourceReader: 'static {
    /// What it emits.
    type Record: Record;
    /// Where reading goes on in a split.
    type Position: Serialize + DeserializeOwned + Clone + 'static;

    /// Emits the records that are ready, up to [`SourceOutput::room`]. Checkpoints happen between reads, so it
    /// should not wait long. The first call must [add](SourceOutput::add_split) every split that it knows of.
    fn read(&mut self, out: &mut SourceOutput<Self::Record>) -> Result<ReadStatus>;

    /// The positions after the records emitted so far, for a checkpoint. A split that is left out keeps the
    /// position that it last had.
    fn positions(&self) -> Vec<(u64, Self::Position)>;

    /// Says that a checkpoint with these positions is complete, so no restart will read what lies before them.
    /// Some checkpoints get no such call.
    fn checkpoint_complete(&mut self, _positions: &BTreeMap<u64, Self::Position>) -> Result<()> {
        Ok(())
    }

    /// Names the last `count` records before a position, in the trace of a failure.
    #[doc(hidden)]
    fn describe_read(split: u64, position: &Self::Position, count: usize) -> Option<String> {
        Some(format!(
            "split {split}, the {count} records before position {}",
            describe(position, POSITION_CHARS)?
        ))
    }
}

impl<T: Record> SourceOutput<T> {
    /// Emits a record, such as a dead letter, to a [side output](crate::DataStream::side_output) of the source.
    pub fn output<S: Record>(&mut self, tag: &OutputTag<S>, record: S) {
        self.side_output(tag.name, record);
    }
}

impl<S: SplitSource> Source for S {
    type Record = <S::Reader as SourceReader>::Record;

    fn declare(self, watermarks: WatermarkStrategy<Self::Record>) -> Declaration {
        Declaration::new(S::NAME, true, Code::source(Custom(self), watermarks))
            .with_state(declare_positions::<S::Reader>)
    }
}

fn declare_positions<R: SourceReader>(restored: &mut RestoredState) -> Result<()> {
    restored.declare::<(u64, Migratable<R::Position>)>(STATE, StateKind::Splits)
}

struct Custom<S>(S);

impl<S: SplitSource> EngineSource for Custom<S> {
    type Record = <S::Reader as SourceReader>::Record;
    type Reader = CustomReader<S::Reader>;

    fn resolve(&self, known: Option<&Bytes>, settings: &Settings, runtime: &Handle) -> Result<Option<Bytes>> {
        let known = known.map(|known| decode_setup(known)).transpose().map_err(Error::fatal)?;
        let _in_runtime = runtime.enter();
        let (setup, mut value) = (catch_panic(|| self.0.resolve(known))?, Vec::new());
        let written = StoredEncoder::<S::Setup>::new(settings.on_changed_value).write(&setup, &mut value);
        written.map_err(|cause| cause.context("cannot store its setup"))?;
        Ok(Some([SETUP_MAGIC, &version_for(&value).to_le_bytes(), &value].concat().into()))
    }

    fn open(&self, setup: Option<&Bytes>, context: &mut OperatorContext) -> Result<Self::Reader> {
        let setup = decode_setup(setup.ok_or("the source's setup was not decided")?)?;
        declare_positions::<S::Reader>(&mut context.restored)?;
        let (positions, subtask) = (context.restored.take_splits(STATE)?, context.subtask);
        let encoder = PairEncoder::new(STATE, context.settings.on_changed_value)?;
        let mut runtime = RuntimeContext::new(context);
        let reader = self.0.open(setup, positions.clone(), &mut runtime)?;
        Ok(CustomReader {
            reader,
            unkeyed: runtime.unkeyed,
            subtask,
            positions,
            encoder,
            budget: CheckBudget::default(),
            unconfirmed: VecDeque::new(),
        })
    }

    fn rate(&self) -> Option<NonZeroU64> {
        self.0.max_rate()
    }

    fn is_bounded(&self) -> Option<bool> {
        self.0.is_bounded()
    }
}

fn decode_setup<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let content = bytes.strip_prefix(SETUP_MAGIC).and_then(<[u8]>::split_first_chunk);
    let (&version, value) = content.ok_or("its uid belongs to a source of another kind")?;
    let version = u32::from_le_bytes(version);
    if !(1..=2).contains(&version) {
        return Err(format!(
            "its stored setup has format version {version}, and this build reads up to version 2"
        )
        .into());
    }
    let setup = read_stored(value, 1).next().ok_or("its stored setup is empty")?;
    setup.map_err(|cause| {
        cause.context(format_args!("its stored setup is no `{}`", std::any::type_name::<T>()))
    })
}

struct CustomReader<R: SourceReader> {
    reader: R,
    unkeyed: UnkeyedStates,
    subtask: Subtask,
    positions: BTreeMap<u64, R::Position>,
    encoder: PairEncoder<u64, R::Position>,
    budget: CheckBudget,
    /// Oldest first.
    unconfirmed: VecDeque<(CheckpointId, BTreeMap<u64, R::Position>)>,
}

impl<R: SourceReader> EngineReader for CustomReader<R> {
    type Record = R::Record;

    const HAS_PARTITIONS: bool = true;

    fn read(&mut self, out: &mut SourceOutput<R::Record>) -> Result<ReadStatus> {
        let status = self.reader.read(out)?;
        if CHECKS_EARLY {
            let Self { reader, encoder, budget, .. } = self;
            budget.try_snapshot(|out| {
                encoder.snapshot(StateKind::Splits, reader.positions().into_iter(), out)
            })?;
        }
        self.unkeyed.end_batch().map(|()| status)
    }

    fn snapshot(&mut self, checkpoint: &mut Checkpoint) -> Result<()> {
        for (id, position) in self.reader.positions() {
            if !self.subtask.owns_split(id) {
                let index = self.subtask.index;
                return Err(
                    format!("subtask {index} reads split {id} of another; ask `owns_split` first").into()
                );
            }
            self.positions.insert(id, position);
        }
        if self.unconfirmed.len() == UNCONFIRMED_CHECKPOINTS {
            self.unconfirmed.pop_front();
        }
        self.unconfirmed.push_back((checkpoint.id, self.positions.clone()));
        self.encoder.snapshot(StateKind::Splits, self.positions.iter(), &mut checkpoint.state)?;
        self.unkeyed.snapshot(&mut checkpoint.state)
    }

    fn complete(&mut self, checkpoint: CheckpointId) -> Result<()> {
        let complete = self.unconfirmed.partition_point(|(id, _)| *id <= checkpoint);
        let newest = self.unconfirmed.drain(..complete).next_back();
        newest.map_or(Ok(()), |(_, positions)| self.reader.checkpoint_complete(&positions))
    }

    fn place(&mut self, read: LastRead<'_>) -> Option<String> {
        let (positions, mut counts) = (self.reader.positions(), BTreeMap::<_, usize>::new());
        read.splits.iter().for_each(|(split, count)| *counts.entry(*split).or_default() += count);
        let places = positions.iter().filter_map(|(id, at)| R::describe_read(*id, at, *counts.get(id)?));
        let mut places: Vec<_> = places.take(NAMED_SPLITS).collect();
        places.extend((counts.len() > NAMED_SPLITS).then(|| format!("{} more", counts.len() - NAMED_SPLITS)));
        (!places.is_empty()).then(|| places.join(", and "))
    }

    fn share(&self) -> f64 {
        1.0 / f64::from(self.subtask.parallelism)
    }
}
