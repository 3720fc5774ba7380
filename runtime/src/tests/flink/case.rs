//! Runs a case on each input, and compares what comes out.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::connectors::custom::{ReadStatus, SourceOutput, SourceReader, SplitSource};
use crate::launch::run_locally;
use crate::tests::harness::{Cluster, Shared, Transport};
use crate::{
    Context, DataStream, ProcessFunction, Result, RuntimeContext, StreamEnv, Timestamp, WatermarkStrategy,
};

/// A case's streams of `key text`, by name.
pub type Outputs = Vec<(&'static str, DataStream<String>)>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Event {
    /// Its position in the input, from 1.
    pub id: i64,
    pub key: String,
    /// Which input it goes to in a case with two.
    pub left: bool,
    pub timestamp: Timestamp,
    /// The watermark that follows it.
    watermark: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// The results of one key must come in Flink's order.
    OneInput,
    /// Those of one window must. Flink also fires a window that has not changed, which is left out.
    EarlyFirings,
    /// As [`Self::OneInput`]. The input waits after each watermark, as Flink's did, or chance would decide what is late.
    TwoInputs,
    /// As [`Self::TwoInputs`], in any order.
    Join,
    /// A join whose input waits after each event. A late one may be saved by a session that the other input extends.
    SessionJoin,
}

/// Compares at parallelism 1, and over the network when the job is stopped at 2, and then at 4, and ends at 3.
/// Then compares in batch mode.
pub fn compare(name: &str, kind: Kind, case: impl Fn(&DataStream<Event>) -> Outputs) {
    for input in ["edges", "seeded"] {
        let (events, flink) = (read(input), fixture(&format!("{input}/{name}.txt")));
        let flink = expected(&flink, kind);
        for (transport, parallelisms) in [(Transport::Moved, &[1][..]), (Transport::Loopback, &[2, 4, 3])] {
            let riffle = run(Cluster::new(transport), &events, kind, parallelisms, &case);
            let what = format!("{input}/{name} at parallelism {parallelisms:?}");
            riffle.iter().zip(&flink).for_each(|(riffle, flink)| assert_eq!(riffle, flink, "{what}"));
            assert_eq!(riffle, flink, "{what}");
        }
    }
    compare_in_batch_mode(name, kind, case);
}

pub fn compare_in_batch_mode(name: &str, kind: Kind, case: impl Fn(&DataStream<Event>) -> Outputs) {
    // Flink sorts a key's events by time, and leaves the order of equal ones to chance.
    let (mut events, mut seen) = (read("seeded"), HashSet::new());
    events.retain(|event| seen.insert((event.key.clone(), event.timestamp)));
    let (input, output, mut settings) = (Shared::default(), Shared::default(), Cluster::settings());
    events.into_iter().map(Some).chain([None]).for_each(|event| input.push(event));
    settings.set("execution.runtime-mode", "BATCH").unwrap();
    run_locally(settings, |env| build(env.set_parallelism(2), &input, &output, &case)).unwrap();

    let (riffle, flink) =
        (in_order(output.take(), kind), expected(&fixture(&format!("batch/{name}.txt")), kind));
    riffle.iter().zip(&flink).for_each(|(riffle, flink)| assert_eq!(riffle, flink, "batch/{name}"));
    assert_eq!(riffle.len(), flink.len(), "batch/{name}");
}

pub fn time(time: Timestamp) -> String {
    match time {
        Timestamp::MIN => "min".into(),
        Timestamp::MAX => "max".into(),
        time => time.to_string(),
    }
}

fn fixture(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../e2e/flink/fixtures").join(name);
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn read(input: &str) -> Vec<Event> {
    let text = fixture(&format!("{input}.txt"));
    let lines = text.lines().map(|line| line.split_whitespace().take_while(|&word| word != "#"));
    let lines = lines.map(Vec::from_iter).filter(|words| !words.is_empty());
    let number = |word: &&str| word.parse().unwrap();
    let event = |(id, words): (i64, Vec<&str>)| Event {
        id,
        key: words[0].into(),
        left: words[1] == "L",
        timestamp: number(&words[2]),
        watermark: words.get(3).map(number),
    };
    (1..).zip(lines).map(event).collect()
}

/// Gives an equal part of the events to a run at each parallelism, each restored from the one before.
fn run(
    mut cluster: Cluster,
    events: &[Event],
    kind: Kind,
    parallelisms: &[u32],
    case: &impl Fn(&DataStream<Event>) -> Outputs,
) -> Vec<String> {
    let (input, output) = (Shared::default(), Shared::default());
    let mut parts = events.chunks(events.len().div_ceil(parallelisms.len())).zip(parallelisms).peekable();
    while let Some((part, &parallelism)) = parts.next() {
        let tasks = cluster.start(|env, _| build(env.set_parallelism(parallelism), &input, &output, case));
        let waits_after = |event: &Event| match kind {
            Kind::OneInput | Kind::EarlyFirings => false,
            Kind::TwoInputs | Kind::Join => event.watermark.is_some(),
            Kind::SessionJoin => true,
        };
        for burst in part.split_inclusive(waits_after) {
            input.send(burst.iter().cloned().map(Some));
            cluster.checkpoint(&tasks, false);
        }
        if parts.peek().is_none() {
            input.send([None]);
            tasks.await_input_ended();
        }
        cluster.stop(&tasks);
    }
    in_order(output.take(), kind)
}

fn build(
    env: &StreamEnv,
    input: &Shared<Option<Event>>,
    output: &Shared<String>,
    case: &impl Fn(&DataStream<Event>) -> Outputs,
) {
    let watermarks = WatermarkStrategy::for_markers(|event: &Event| event.watermark)
        .with_timestamp_assigner(|event| event.timestamp);
    for (name, stream) in case(&env.from_source(Feed(input.clone()), watermarks).set_parallelism(1)) {
        output.gather(&stream.process(move |_| Ok(Label(name))));
    }
}

fn expected(recorded: &str, kind: Kind) -> Vec<String> {
    let mut lines = Vec::from_iter(recorded.lines().map(str::to_owned));
    if matches!(kind, Kind::EarlyFirings) {
        // A line is `process KEY @LAST IDS in START..END at WATERMARK`.
        let word = |line: &str, index| line.split(' ').nth(index).unwrap().trim_start_matches('@').to_owned();
        let is_early =
            |line: &str| word(line, 7).parse().is_ok_and(|it: i64| it < word(line, 2).parse().unwrap());
        let what = |line: &str| (line.rsplit_once(" at ").unwrap().0.to_owned(), is_early(line));
        lines = in_order(lines, kind);
        lines.dedup_by(|later, earlier| what(later) == what(earlier));
    }
    lines
}

fn in_order(mut lines: Vec<String>, kind: Kind) -> Vec<String> {
    if matches!(kind, Kind::Join | Kind::SessionJoin) {
        lines.sort();
    } else if matches!(kind, Kind::EarlyFirings) {
        lines.sort_by(|a, b| a.split(' ').take(3).cmp(b.split(' ').take(3)));
    } else {
        lines.sort_by(|a, b| a.split('@').next().cmp(&b.split('@').next()));
    }
    lines
}

/// Emits the events that it is sent, and ends at a `None`.
#[derive(Clone)]
struct Feed(Shared<Option<Event>>);

impl SplitSource for Feed {
    const NAME: &'static str = "Feed";
    type Setup = ();
    type Reader = Self;

    fn resolve(&self, _: Option<()>) -> Result<()> {
        Ok(())
    }

    fn open(&self, (): (), _: BTreeMap<u64, u64>, _: &mut RuntimeContext<'_>) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SourceReader for Feed {
    type Record = Event;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<Event>) -> Result<ReadStatus> {
        out.add_split(0);
        for event in self.0.take() {
            let Some(event) = event else { return Ok(ReadStatus::End) };
            out.collect(0, event);
        }
        Ok(ReadStatus::Wait(Duration::from_millis(2)))
    }

    fn positions(&self) -> Vec<(u64, u64)> {
        Vec::new()
    }
}

/// Turns `key text` into `output key @timestamp text`.
struct Label(&'static str);

impl ProcessFunction for Label {
    type In = String;
    type Out = String;

    fn process(&mut self, line: String, ctx: &mut Context<String>) -> Result<()> {
        let ((key, text), timestamp) = line.split_once(' ').zip(ctx.timestamp()).ok_or("no key or time")?;
        ctx.collect(format!("{} {key} @{} {text}", self.0, time(timestamp)))
    }
}
