//! `--plan`, as people read it.

use super::run::run;
use super::topologies::run_topology;

#[test]
fn the_text_plan_names_an_implied_rebalance_as_what_merges_regions() {
    let expected = "\
default-2-3: 5 tasks in 1 region, 3 slots needed

Vertices
  Source: src (parallelism 2)
  map -> sink: Writer (parallelism 3)

Edges
  Source: src ==REBALANCE==> map -> sink: Writer
    merges regions: a rebalance implied by unequal parallelism (2 and 3); equal parallelism or rescale() keeps regions small
  An edge that is durable merges none, at a checkpoint interval of latency: call `durable()` on its stream, or set `riffle.exchange.durable`.

Regions (a failure restarts the tasks of one)
  region 0
    Source: src: subtasks 0-1
    map -> sink: Writer: subtasks 0-2
";
    assert_eq!(run_topology("default-2-3", "--plan text").success().stdout, expected);
    assert!(!run_topology("forward-unchained-2", "--plan text").success().stdout.contains("merges"));
}

#[test]
fn the_dot_plan_marks_the_edges_that_merge_regions() {
    let expected = r#"digraph plan {
  label="keyby-2: 4 tasks in 1 region, 2 slots needed";
  rankdir=LR;
  node [shape=box];
  v0 [label="Source: src\nparallelism 2, region 0"];
  v1 [label="map -> sink: Writer\nparallelism 2, region 0"];
  v0 -> v1 [label="HASH\nmerges regions", color=red];
}
"#;
    assert_eq!(run_topology("keyby-2", "--plan dot").success().stdout, expected);
}

#[test]
fn a_plan_touches_no_file_and_stays_short_at_any_parallelism() {
    let folder = tempfile::tempdir().unwrap();
    let plan =
        |job| run(folder.path(), &format!("{job} --output out -D parallelism.default=10000 --plan text"));
    let (forward, keyed) =
        (plan("sequence --count 1").success(), plan("word-count --input missing").success());
    assert!(forward.stdout.starts_with("sequence: 10000 tasks in 10000 regions, 10000 slots needed"));
    assert!(keyed.stdout.starts_with("word-count: 20000 tasks in 1 region"));
    assert!(forward.stdout.lines().count() < 100);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_text_plan_says_when_a_failure_restarts_everything() {
    let plan =
        run_topology("forward-unchained-2", "--plan text -D jobmanager.execution.failover-strategy=full");
    assert!(plan.success().stdout.contains("a failure restarts the tasks of all"));
}
