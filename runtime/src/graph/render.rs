//! What `--plan` prints.

use serde_json::json;

use super::{Edge, Plan, Regions, ShipStrategy};

/// The text form lists no more regions than this.
const LISTED_REGIONS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum PlanFormat {
    Text,
    Json,
    Dot,
}

/// The plan with its regions, ending in a newline.
pub(crate) fn render_plan(plan: &Plan, warnings: &[&str], format: PlanFormat) -> String {
    let regions = Regions::of(plan);
    let warnings = warnings.iter().map(|warning| format!("\nWarning: {warning}"));
    let lines = match format {
        PlanFormat::Text => text(plan, &regions).into_iter().chain(warnings).collect(),
        PlanFormat::Json => vec![format!("{:#}", json(plan, &regions))],
        PlanFormat::Dot => dot(plan, &regions),
    };
    lines.join("\n") + "\n"
}

fn strategy_name(edge: &Edge) -> String {
    format!("{:?}", edge.strategy).to_uppercase()
}

fn summary(plan: &Plan, regions: &Regions) -> String {
    let count = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (tasks, slots) = (count(plan.tasks().count(), "task"), count(plan.slots_needed() as usize, "slot"));
    let need = if plan.layout.is_batch { "at most, in batch mode" } else { "needed" };
    format!("{}: {tasks} in {}, {slots} {need}", plan.name, count(regions.count(), "region"))
}

fn text(plan: &Plan, regions: &Regions) -> Vec<String> {
    let mut lines = vec![summary(plan, regions), String::new(), "Vertices".into()];
    lines.extend(plan.vertices.iter().map(|it| format!("  {} (parallelism {})", it.name, it.parallelism)));
    if !plan.edges.is_empty() {
        lines.extend([String::new(), "Edges".into()]);
    }
    for edge in &plan.edges {
        let (from, to) = (plan.vertex(edge.from), plan.vertex(edge.to));
        lines.push(format!("  {} =={}==> {}", from.name, strategy_name(edge), to.name));
        if edge.is_stored {
            lines.push(format!("    {}: it goes through storage, and cuts regions", plan.kind_of(edge)));
        } else if edge.implied && edge.strategy == ShipStrategy::Rebalance {
            lines.push(format!(
                "    merges regions: a rebalance implied by unequal parallelism ({} and {}); \
                 equal parallelism or rescale() keeps regions small",
                from.parallelism, to.parallelism
            ));
        } else if plan.merges_regions(edge) {
            let reach = if edge.strategy.is_all_to_all() { "all subtasks" } else { "groups of subtasks" };
            lines.push(format!("    merges regions: it connects {reach} of its two vertices"));
        }
    }
    if plan.edges.iter().any(|edge| plan.merges_regions(edge) && edge.strategy.is_all_to_all()) {
        lines.push(
            "  An edge that is durable merges none, at a checkpoint interval of latency: call `durable()` on its \
             stream, or set `riffle.exchange.durable`."
                .into(),
        );
    }
    let reach = match plan.shape.restarts_all {
        true => "all, since `jobmanager.execution.failover-strategy` is `full`",
        false => "one",
    };
    lines.extend([String::new(), format!("Regions (a failure restarts the tasks of {reach})")]);
    for (id, tasks) in regions.iter().take(LISTED_REGIONS) {
        lines.push(format!("  region {id}"));
        for run in tasks.chunk_by(|a, b| a.vertex == b.vertex && a.subtask + 1 == b.subtask) {
            let (first, last) = (run[0], run[run.len() - 1].subtask);
            let subtasks = if run.len() == 1 {
                format!("subtask {last}")
            } else {
                format!("subtasks {}-{last}", first.subtask)
            };
            lines.push(format!("    {}: {subtasks}", plan.vertex(first.vertex).name));
        }
    }
    if regions.count() > LISTED_REGIONS {
        lines.push(format!("  and {} more, which `--plan json` lists", regions.count() - LISTED_REGIONS));
    }
    lines
}

fn json(plan: &Plan, regions: &Regions) -> serde_json::Value {
    let name = |vertex| &plan.vertex(vertex).name;
    let vertices = (plan.vertices.iter())
        .map(|it| json!({ "name": it.name, "parallelism": it.parallelism, "operators": it.operators }));
    let edges = plan.edges.iter().map(|edge| {
        json!({
            "from": name(edge.from),
            "to": name(edge.to),
            "shipStrategy": edge.strategy,
            "implied": edge.implied,
            "kind": plan.kind_of(edge),
            "mergesRegions": plan.merges_regions(edge),
        })
    });
    let regions = regions.iter().map(|(id, tasks)| {
        let tasks = tasks.iter().map(|task| json!({ "vertex": name(task.vertex), "subtask": task.subtask }));
        json!({ "id": id, "tasks": tasks.collect::<Vec<_>>() })
    });
    json!({
        "name": plan.name,
        "slotsNeeded": plan.slots_needed(),
        "vertices": vertices.collect::<Vec<_>>(),
        "edges": edges.collect::<Vec<_>>(),
        "regions": regions.collect::<Vec<_>>(),
    })
}

fn dot(plan: &Plan, regions: &Regions) -> Vec<String> {
    let mut regions_of_vertex = vec![Vec::new(); plan.vertices.len()];
    for (id, tasks) in regions.iter() {
        for run in tasks.chunk_by(|a, b| a.vertex == b.vertex) {
            regions_of_vertex[run[0].vertex as usize].push(id);
        }
    }
    let mut lines = vec![
        "digraph plan {".into(),
        format!("  label={};", quoted(&summary(plan, regions))),
        "  rankdir=LR;".into(),
        "  node [shape=box];".into(),
    ];
    for (id, (vertex, regions)) in plan.vertices.iter().zip(regions_of_vertex).enumerate() {
        let regions = match regions[..] {
            [only] => format!("region {only}"),
            _ => format!("{} regions", regions.len()),
        };
        let label = format!("{}\nparallelism {}, {regions}", vertex.name, vertex.parallelism);
        lines.push(format!("  v{id} [label={}];", quoted(&label)));
    }
    for edge in &plan.edges {
        let implied =
            if edge.implied && edge.strategy == ShipStrategy::Rebalance { " (implied)" } else { "" };
        let (note, color) = match edge.is_stored {
            true => (format!("\n{}", plan.kind_of(edge)), "blue"),
            false if plan.merges_regions(edge) => ("\nmerges regions".to_owned(), "red"),
            false => (String::new(), "black"),
        };
        let label = quoted(&format!("{}{implied}{note}", strategy_name(edge)));
        lines.push(format!("  v{} -> v{} [label={label}, color={color}];", edge.from, edge.to));
    }
    lines.push("}".into());
    lines
}

/// Graphviz reads backslash escapes and HTML entities in a label.
fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\n");
    format!("\"{}\"", escaped.replace(char::is_control, " "))
}
