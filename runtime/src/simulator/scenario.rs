//! The job, the configuration and the weather of one seed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use riffle_protocol::config::Settings;
use riffle_protocol::ids::VertexId;

use super::faults::Fault;
use crate::graph::{InputShape, NodeShape, OperatorInfo, Plan, Shape, ShipStrategy};

/// The highest parallelism, and a number of key groups that each divides.
pub const MOST_SLOTS: u32 = 4;
pub const KEY_GROUPS: u32 = 12;

pub struct Scenario {
    /// As the latest revision is configured.
    pub plan: Arc<Plan>,
    pub settings: Arc<Settings>,
    /// A source reads this many records of each key group, and 100 more for each group before it.
    source_records: u64,
    pub task_managers: u32,
    /// The kinds of fault that occur. Few kinds leave few excuses for a restart.
    pub faults: Vec<Fault>,
    pub fault_count: usize,
    pub stormy_for: Duration,
    /// The share of messages that vanish, while it is stormy.
    pub message_loss: f64,
    /// The share of storage operations that go wrong, while it is stormy.
    pub storage_errors: f64,
    /// The share of barriers that wait behind records, while it is stormy.
    pub slow_barriers: f64,
    pub has_operator: bool,
    toggles_edges: bool,
}

impl Scenario {
    pub fn random(random: &mut Rng) -> Self {
        let is_elastic = random.bool();
        let plan = random_plan(random, is_elastic);
        let slots = random.u32(1..=3);
        let mut settings = Settings::default();
        let mut one_of = |values: &[&str]| values[random.usize(..values.len())].to_owned();
        for (key, value) in [
            ("heartbeat.interval", one_of(&["1s"])),
            ("heartbeat.timeout", one_of(&["5s"])),
            ("riffle.resourcemanager.heartbeat-timeout", one_of(&["", "3s"])),
            ("riffle.taskmanager.grace-period", one_of(&["5min", "5min", "5min", "4s"])),
            ("execution.checkpointing.interval", one_of(&["700ms", "1500ms", "3s"])),
            ("execution.checkpointing.aligned-checkpoint-timeout", one_of(&["0s", "300ms", "1s"])),
            ("execution.checkpointing.timeout", one_of(&["8s"])),
            ("execution.checkpointing.tolerable-failed-checkpoints", one_of(&["0", "2"])),
            ("execution.checkpointing.num-retained", one_of(&["1", "2"])),
            (
                "jobmanager.execution.failover-strategy",
                one_of(&["region", "region", "region", "region", "full"]),
            ),
            ("restart-strategy.exponential-delay.max-backoff", one_of(&["1s"])),
            ("riffle.taskmanager.drain-timeout", one_of(&["4s", "25s"])),
            (
                "jobmanager.scheduler",
                one_of(if is_elastic { &["default", "adaptive"] } else { &["default"] }),
            ),
            (
                "jobmanager.adaptive-scheduler.submission.resource-stabilization-timeout",
                one_of(&["300ms", "2s"]),
            ),
            ("jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout", one_of(&["1s"])),
            ("pipeline.max-parallelism", KEY_GROUPS.to_string()),
            ("riffle.exchange.max-unconsumed-size", one_of(&["40kb", "1gb"])),
            ("slot.request.timeout", one_of(&["4s", "5min"])),
            ("taskmanager.numberOfTaskSlots", slots.to_string()),
        ] {
            settings.set(key, &value).unwrap();
        }
        let mut faults: Vec<_> = Fault::ALL.into_iter().filter(|_| random.f64() < 0.4).collect();
        faults.extend(random.choice(Fault::ALL));
        if is_elastic {
            faults.extend([Fault::Rescale; 2]);
        }
        let enough = plan.slots_needed().div_ceil(slots) + random.u32(0..=1);
        Self {
            task_managers: if plan.layout.is_batch { random.u32(1..=enough) } else { enough },
            plan,
            settings: Arc::new(settings),
            source_records: random.u64(1_000..10_000),
            faults,
            fault_count: random.usize(1..=8),
            stormy_for: Duration::from_secs(random.u64(3..=12)),
            message_loss: [0.0, 0.0, 0.0, 0.03][random.usize(..4)],
            storage_errors: [0.0, 0.1][random.usize(..2)],
            slow_barriers: [0.0, 0.5][random.usize(..2)],
            has_operator: random.bool(),
            toggles_edges: random.bool(),
        }
    }

    /// How many records of one key group pass through a vertex in all. Every vertex sends each on all its edges.
    pub fn total_records(&self, vertex: VertexId, group: u32) -> u64 {
        if self.plan.vertex(vertex).is_source {
            self.source_records + 100 * u64::from(group)
        } else {
            self.plan.inputs(vertex).map(|(_, edge)| self.total_records(edge.from, group)).sum()
        }
    }

    /// The next revision may turn durable edges on or off.
    pub fn revise(&mut self, random: &mut Rng) {
        let mut shape = Shape::clone(&self.plan.shape);
        shape.has_durable_edges ^= self.toggles_edges && random.bool();
        self.plan = lay_out(shape, self.plan.layout.parallelism);
        Arc::make_mut(&mut self.settings).revision += 1;
    }
}

fn lay_out(shape: Shape, parallelism: u32) -> Arc<Plan> {
    Arc::new(Arc::new(shape).lay_out(parallelism, BTreeMap::new(), &BTreeSet::new()).unwrap())
}

/// Records keep their key group on every edge, so a rescale edge must connect the owners of each.
fn random_plan(random: &mut Rng, is_elastic: bool) -> Arc<Plan> {
    let usual = random.u32(1..=MOST_SLOTS);
    let own: Vec<_> =
        (0..random.usize(1..=4)).map(|_| random.bool().then(|| random.u32(1..=MOST_SLOTS))).collect();
    let (is_aligned, has_own_durable_edges, mut nodes) =
        (random.f64() < 0.25, random.f64() < 0.2, Vec::new());
    let is_batch = random.f64() < 0.12;
    for (id, parallelism) in (0..).zip(&own) {
        let mut inputs = Vec::new();
        // No input makes another source, and two make a union.
        for _ in 0..if id == 0 { 0 } else { [0, 1, 1, 1, 2][random.usize(..5)] } {
            let from = random.usize(..id as usize);
            let ends = [own[from], *parallelism].map(|it| it.unwrap_or(usual));
            let divides = ends[0].max(ends[1]) % ends[0].min(ends[1]) == 0;
            let pointwise = (divides && !is_elastic).then_some(ShipStrategy::Rescale);
            let strategy = if random.f64() < 0.3 { Some(ShipStrategy::Hash) } else { pointwise };
            inputs.push(InputShape {
                from: 2 * from + 1,
                strategy,
                is_durable: has_own_durable_edges && random.bool(),
            });
        }
        let node = |uid: String, stateful: bool, inputs: Vec<_>| NodeShape {
            operator: OperatorInfo {
                name: uid.clone(),
                label: uid.clone(),
                uid,
                stateful,
                is_sink: stateful,
            },
            parallelism: *parallelism,
            chains_to_input: !stateful,
            chains_to_consumers: true,
            alignment_group: (is_aligned && !is_batch && inputs.is_empty()).then(|| "all".to_owned()),
            inputs,
        };
        let chained = InputShape { from: nodes.len(), strategy: None, is_durable: false };
        nodes.extend([node(format!("v{id}"), true, inputs), node(stateless_uid(id), false, vec![chained])]);
    }
    let has_durable_edges = random.f64() < 0.25;
    lay_out(
        Shape {
            name: "job".into(),
            nodes,
            chains: true,
            max_parallelism: None,
            is_batch,
            has_durable_edges,
            restarts_all: false,
        },
        usual,
    )
}

/// The operator of a vertex that records in flight wait for.
pub fn stateless_uid(vertex: VertexId) -> String {
    format!("map-{vertex}")
}
