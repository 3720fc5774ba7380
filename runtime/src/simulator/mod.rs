//! A deterministic simulator of a whole cluster.
//!
//! It drives the real JobMaster, TaskManager and journal code from one seed. Network, storage and tasks are
//! models. For a while it injects faults, and the [`oracle`] checks safety at every step. Then the faults stop,
//! and the job must finish with exact output.
//!
//! `RIFFLE_SIM_SEEDS=0..100000` picks the seeds, and `RIFFLE_SIM_SEEDS=7..8 RUST_LOG=info` shows one unfold.

#![deny(clippy::disallowed_methods)]

mod disk;
mod exchanges;
mod faults;
mod job_managers;
mod network;
mod oracle;
mod records;
mod scenario;
mod shared_files;
mod sources;
mod task_managers;
mod tasks;
mod upgrades;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::catch_unwind;

use parking_lot::Mutex;

use self::world::World;

const DEFAULT_SEEDS: Range<u64> = 0..2000;

/// A safeguard that the world disables behind the back of the code under test.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sabotage {
    /// A JobManager never sees its successor's claim.
    FencingCheck,
    /// A JobManager acts on its entries before they are stored.
    WriteAhead,
    /// A restored task does not repeat the commit of its checkpoint.
    RepeatedCommit,
    /// A task whose commit has failed reports it as made.
    CommitReport,
    /// A task does not say that its snapshot holds records in flight.
    InFlightReport,
    /// A task's floor passes over a merge that is under way.
    SharedFloor,
    /// A task's acknowledgement leaves out the shared files that it has inherited.
    InheritedFiles,
    /// A source reads on after the barrier at which its region stops for a rescale or a move.
    Pause,
    /// A producer takes its segments for published once it has listed them.
    Republication,
    /// A consumer begins with the first segment that it is fed, wherever its key groups were.
    Positions,
    /// A source that has ended does not tell its alignment group.
    EndOfAlignment,
}

/// What a seed came to.
#[derive(Debug, PartialEq)]
struct Run {
    /// Of all that happened.
    digest: u64,
    seen: BTreeSet<Sight>,
}

/// What some seed must come to, or a part of the protocols would go untested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sight {
    CleanStop,
    StopLeftUncommitted,
    CommitOnlyAttempt,
    InheritedInFlight,
    UnalignedMove,
    InheritedFiles,
    FilesSweptUnderTasks,
    Rescale,
    RescaleForLackOfSlots,
    RescaleBeforeAllCheckpointed,
    RescaleWithUnconsumedSegments,
    EdgeDrainedAndMadePipelined,
    FullExchange,
    BatchOnFewerSlots,
    AlignedSourceWaits,
}

/// Returns what went wrong, if anything did.
fn simulate(seed: u64, sabotage: Option<Sabotage>) -> Result<Run, String> {
    catch_unwind(|| World::new(seed, sabotage).run()).unwrap_or_else(|_| Err("it panicked".to_owned()))
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("RIFFLE_SIM_SEEDS") else { return DEFAULT_SEEDS };
    let (first, end) = range.split_once("..").expect("RIFFLE_SIM_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// The outcomes of each protocol, all of which the usual seeds must come to.
fn outcomes() -> BTreeSet<Sight> {
    use Sight::*;
    BTreeSet::from([
        CleanStop,
        StopLeftUncommitted,
        CommitOnlyAttempt,
        InheritedInFlight,
        UnalignedMove,
        InheritedFiles,
        FilesSweptUnderTasks,
        Rescale,
        RescaleForLackOfSlots,
        RescaleBeforeAllCheckpointed,
        RescaleWithUnconsumedSegments,
        EdgeDrainedAndMadePipelined,
        FullExchange,
        BatchOnFewerSlots,
        AlignedSourceWaits,
    ])
}

#[test]
fn every_seed_is_safe_and_finishes_with_exact_output_and_all_outcomes_are_met() {
    let (left, missing) = (Mutex::new(seeds()), Mutex::new(outcomes()));
    let work = || {
        let logs = std::env::var("RUST_LOG")
            .map(|levels| tracing_subscriber::fmt().with_env_filter(levels).without_time());
        let _logging = logs.map(|logs| tracing::subscriber::set_default(logs.with_test_writer().finish()));
        for seed in std::iter::from_fn(|| left.lock().next()) {
            match simulate(seed, None) {
                Ok(run) => missing.lock().retain(|sight| !run.seen.contains(sight)),
                Err(violation) => {
                    panic!("seed {seed}: {violation}\nRepeat it with RIFFLE_SIM_SEEDS={seed}..{}", seed + 1)
                }
            }
        }
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    if DEFAULT_SEEDS.clone().all(|seed| seeds().contains(&seed)) {
        assert_eq!(missing.into_inner(), BTreeSet::new());
    }
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in 0..20 {
        assert_eq!(simulate(seed, None), simulate(seed, None), "seed {seed}");
        assert_ne!(simulate(seed, None), simulate(seed + 1, None), "seed {seed}");
    }
}

#[test]
fn each_missing_safeguard_is_caught() {
    for sabotage in [
        Sabotage::FencingCheck,
        Sabotage::WriteAhead,
        Sabotage::RepeatedCommit,
        Sabotage::CommitReport,
        Sabotage::InFlightReport,
        Sabotage::SharedFloor,
        Sabotage::InheritedFiles,
        Sabotage::Pause,
        Sabotage::Republication,
        Sabotage::Positions,
        Sabotage::EndOfAlignment,
    ] {
        // A job that merely hangs would show less than one that does harm.
        let harm = |seed| simulate(seed, Some(sabotage)).err().filter(|it| !it.contains("had not finished"));
        let caught = DEFAULT_SEEDS.clone().find_map(|seed| Some((seed, harm(seed)?)));
        let (seed, violation) = caught.unwrap_or_else(|| panic!("the lack of {sabotage:?} went unnoticed"));
        assert!(simulate(seed, None).is_ok(), "seed {seed} fails with every safeguard in place");
        println!("The lack of {sabotage:?} is caught at seed {seed}: {violation}");
    }
}
