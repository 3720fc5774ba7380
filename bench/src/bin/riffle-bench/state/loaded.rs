//! The large-state job on one engine, with its state loaded. Each step's checksum must equal a plain loop's.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use riffle_bench::large_state::{Pattern, Step};
use riffle_bench::{Tally, noise};
use rustix::process::Signal;
use serde_json::Value;

use crate::Options;
use crate::cluster::{Cluster, Setup, System, arguments};
use crate::http::{REST_PORT, http};
use crate::process::{Line, Process};

const SUBTASKS: usize = 2;

pub struct Loaded<'a> {
    pub cluster: Cluster<'a>,
    /// The time that the job has spent on records.
    pub worked: Duration,
    words: u64,
    /// The plain loop's state.
    visits: Vec<u32>,
    expected: Tally,
    /// By process and subtask.
    reported: HashMap<(u32, u64), Tally>,
}

impl<'a> Loaded<'a> {
    pub fn start(
        options: &'a Options,
        system: System,
        keys: &'a [(&str, &str)],
        memory: u64,
        megabytes: u64,
    ) -> Result<Self> {
        let words = options.state.value_bytes / 8;
        let key_count = megabytes * 1_000_000 / (8 * words);
        let args = arguments(&format!("large-state {key_count} {words} {{folder}}"));
        let setup = Setup { system, args, task_managers: 1, slots: SUBTASKS, keys };
        let mut job = Self {
            cluster: Cluster::start_limited(options, setup, Some(memory))?,
            worked: Duration::ZERO,
            words,
            visits: vec![0; key_count as usize],
            expected: Tally::default(),
            reported: HashMap::new(),
        };
        let step = job.order(Pattern::Load, key_count)?;
        let start = job.cluster.read_healthy("the first output", |line| line.text == "FIRST OUTPUT")?.time;
        job.worked = job.complete(step)? - start;
        job.checkpoint()?;
        Ok(job)
    }

    pub fn keys(&self) -> u64 {
        self.visits.len() as u64
    }

    /// Of the keys' payloads.
    pub fn state_bytes(&self) -> f64 {
        (self.keys() * self.words * 8) as f64
    }

    /// Returns how long the records took.
    pub fn run(&mut self, pattern: Pattern, records: u64) -> Result<Duration> {
        let (start, step) = (Instant::now(), self.order(pattern, records)?);
        let time = self.complete(step)? - start;
        self.worked += time;
        Ok(time)
    }

    /// Takes a checkpoint, and waits for the merging that goes on after it.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.complete_checkpoint()?;
        self.settle()
    }

    pub fn complete_checkpoint(&mut self) -> Result<()> {
        // Flink takes one of its own when its tasks start, which may end only now.
        let (asked, mut completed) = (Instant::now(), None);
        self.cluster.trigger_checkpoint()?;
        self.cluster.read_healthy("a checkpoint", |line| {
            let triggered = line.text.split_once("Triggering checkpoint ").filter(|_| line.time > asked);
            if let Some((id, _)) = triggered.and_then(|(_, rest)| rest.split_once(' ')) {
                completed = Some(format!("Completed checkpoint {id} "));
            }
            completed.as_ref().is_some_and(|words| line.text.contains(words))
        })?;
        Ok(())
    }

    /// Kills the TaskManager while a spare waits and records are due. Returns the times until the first of them and the
    /// last is through. All must have been checkpointed.
    pub fn lose_task_manager(&mut self, records: u64) -> Result<[Duration; 2]> {
        self.add_spare()?;
        let (lost, fault) = (self.cluster.task_managers.remove(0), Instant::now());
        lost.signal(Signal::KILL)?;
        let step = self.order(Pattern::Uniform, records)?;
        let first = self.cluster.read("the first output", |_, line| line.text == "FIRST OUTPUT")?.time;
        Ok([first - fault, self.complete(step)? - fault])
    }

    pub fn add_spare(&mut self) -> Result<()> {
        self.cluster.add_task_manager()?;
        let spare = self.cluster.task_managers.last().map(Process::pid);
        self.cluster.read_healthy("the spare", |line| {
            Some(line.pid) == spare
                && ["Successful registration", "Registered with"].iter().any(|it| line.text.contains(it))
        })?;
        self.settle()
    }

    /// Rescales Riffle's job a tenth into a step of uniform keys. Returns the time from when the first old subtask
    /// gave its last output until the last new one gives its first.
    pub fn rescale(&mut self, [from, to]: [usize; 2], rate: Option<u64>, records: u64) -> Result<Duration> {
        let step = self.order_at(rate, Pattern::Uniform, records)?;
        self.reach(step.numbers.start + records / 10)?;
        http(REST_PORT, "POST /riffle/v1/parallelism", &format!(r#"{{"parallelism": {to}}}"#))?;
        let (mut ends, mut starts) = (Vec::new(), 0);
        let last_start = self.cluster.read_healthy("every new subtask's output", |line| {
            note_progress(&mut self.reported, line);
            let ago = line.text.strip_prefix("LAST OUTPUT ").and_then(|micros| micros.parse().ok());
            ends.extend(ago.map(|micros| line.time - Duration::from_micros(micros)));
            starts += usize::from(line.text == "FIRST OUTPUT");
            starts == to
        })?;
        ensure!(ends.len() == from, "{} of {from} subtasks have ended", ends.len());
        self.complete(step)?;
        Ok(last_start.time - ends.into_iter().min().unwrap_or(last_start.time))
    }

    /// Rescales Flink's job, which must have the adaptive scheduler, between two steps: so it has no record to cancel or to
    /// repeat. Returns the time from when it begins to cancel its tasks until the last new one gives its first output.
    pub fn rescale_flink(&mut self, to: usize, records: u64) -> Result<Duration> {
        let path = format!("{}/resource-requirements", self.cluster.job_path()?);
        let mut vertices: HashMap<String, Value> =
            serde_json::from_str(&http(REST_PORT, &format!("GET {path}"), "")?)?;
        vertices.values_mut().for_each(|vertex| vertex["parallelism"]["upperBound"] = to.into());
        http(REST_PORT, &format!("PUT {path}"), &serde_json::to_string(&vertices)?)?;
        let stopped =
            self.cluster.read_healthy("the rescale", |line| line.text.contains(" to CANCELING"))?.time;
        self.cluster.read_healthy("the new tasks", |line| line.text.contains(" to DEPLOYING"))?;
        let (step, mut starts) = (self.order(Pattern::Uniform, records)?, 0);
        let last_start = self.cluster.read_healthy("every new subtask's output", |line| {
            note_progress(&mut self.reported, line);
            starts += usize::from(line.text == "FIRST OUTPUT");
            starts == to
        })?;
        self.complete(step).map(|_| last_start.time - stopped)
    }

    /// Waits until the newest TaskManager uses next to no CPU.
    pub fn settle(&self) -> Result<()> {
        const SPAN: Duration = Duration::from_millis(500);
        const IDLE_SHARE: f64 = 0.1;
        let process = self.cluster.task_managers.last().context("there is no TaskManager")?;
        let deadline = Instant::now() + Duration::from_mins(10);
        loop {
            let before = process.cpu_seconds()?;
            std::thread::sleep(SPAN);
            if process.cpu_seconds()? - before < IDLE_SHARE * SPAN.as_secs_f64() {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "the TaskManager does not come to rest");
        }
    }

    fn order(&self, pattern: Pattern, records: u64) -> Result<Step> {
        self.order_at(None, pattern, records)
    }

    fn order_at(&self, rate: Option<u64>, pattern: Pattern, records: u64) -> Result<Step> {
        let step = Step { pattern, numbers: self.expected.count..self.expected.count + records, rate };
        for subtask in 0..SUBTASKS {
            std::fs::write(self.cluster.path("step"), serde_json::to_vec(&step)?)?;
            std::fs::rename(self.cluster.path("step"), self.cluster.path(&format!("step-{subtask}")))?;
        }
        Ok(step)
    }

    /// Returns when the job had processed this many records, and the tally of all that it had.
    fn reach(&mut self, records: u64) -> Result<(Instant, Tally)> {
        let mut total = Tally::default();
        let last = self.cluster.read_healthy("the records of a step", |line| {
            note_progress(&mut self.reported, line);
            total = Tally::default();
            self.reported.values().for_each(|tally| total.merge(*tally));
            total.count >= records
        });
        Ok((last.with_context(|| format!("after {} records", total.count))?.time, total))
    }

    /// Returns when the step's last record was through.
    fn complete(&mut self, Step { pattern, numbers, .. }: Step) -> Result<Instant> {
        let ((end, total), keys) = (self.reach(numbers.end)?, self.keys());
        for key in numbers.map(|number| pattern.key(number, keys)) {
            self.visits[key as usize] += 1;
            let visits = u64::from(self.visits[key as usize]);
            self.expected.add(key, visits.wrapping_add(noise(key, visits % self.words)));
        }
        ensure!(total == self.expected, "the job computed {total}, and the plain loop {}", self.expected);
        Ok(end)
    }
}

fn note_progress(reported: &mut HashMap<(u32, u64), Tally>, line: &Line) {
    let Some((subtask, tally)) = progress(&line.text) else { return };
    // A subtask's last report may overtake an earlier one.
    let known = reported.entry((line.pid, subtask)).or_default();
    *known = if known.count > tally.count { *known } else { tally };
}

fn progress(line: &str) -> Option<(u64, Tally)> {
    let mut numbers = line.strip_prefix("PROGRESS ")?.split(' ').map_while(|it| it.parse().ok());
    Some((numbers.next()?, Tally { count: numbers.next()?, sum: numbers.next()? }))
}
