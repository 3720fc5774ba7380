//! A checked job: its plan, and the code that turns a deployment into a running task.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use riffle_protocol::config::{RuntimeMode, Settings};
use riffle_protocol::ids::TaskId;
use tokio::runtime::Handle;

use super::chaining::Output;
use super::{Code, Node, NodeId, OperatorInfo, Plan, Shape, Vertex};
use crate::Result;
use crate::control::TaskDeployment;
use crate::formats::{JobLayout, SourceSetups};
use crate::metrics::Role;
use crate::task::{
    self, Assembly, Chain, Consumers, Events, Inlet, Inputs, OperatorContext, Outlet, StoredEdge, TaskHandle,
    TaskServices,
};

#[derive(Clone)]
pub(crate) struct JobGraph {
    plan: Arc<Plan>,
    settings: Arc<Settings>,
    pub(super) nodes: Arc<[Node]>,
}

impl JobGraph {
    pub fn new(name: String, nodes: Vec<Node>, mut settings: Settings) -> Result<Self> {
        settings.runtime_mode = decide_mode(settings.runtime_mode, &nodes)?;
        let shape = Arc::new(Shape::of(name, &nodes, &settings)?);
        let plan = shape.lay_out(settings.parallelism.get(), BTreeMap::new(), &BTreeSet::new())?;
        Ok(Self { plan: Arc::new(plan), settings: Arc::new(settings), nodes: nodes.into() })
    }

    /// The same job with channels on every edge, for the test kit, which has no JobManager to publish segments.
    pub fn without_exchanges(&self) -> Result<Self> {
        let mut shape = Shape { is_batch: false, has_durable_edges: false, ..Shape::clone(&self.plan.shape) };
        shape.nodes.iter_mut().flat_map(|node| &mut node.inputs).for_each(|input| input.is_durable = false);
        let layout = JobLayout { parallelism: self.plan.layout.parallelism, ..JobLayout::default() };
        Ok(Self { plan: Arc::new(Arc::new(shape).plan(layout)?), ..self.clone() })
    }

    fn at(&self, layout: &JobLayout) -> Result<Self> {
        if *self.plan.layout == *layout {
            return Ok(self.clone());
        }
        Ok(Self { plan: Arc::new(self.plan.shape.plan(layout.clone())?), ..self.clone() })
    }

    pub(super) fn operators(&self) -> impl Iterator<Item = &OperatorInfo> {
        self.plan.shape.nodes.iter().map(|node| &node.operator)
    }

    pub(super) fn operator(&self, node: NodeId) -> &OperatorInfo {
        &self.plan.shape.nodes[node].operator
    }

    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter_map(|node| node.warning.as_deref())
    }

    /// That of the configured parallelism. The journal may have another layout.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The configuration with what the job's code set, such as its checkpoint interval. The job runs with these.
    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// Decides what each source must have decided once, given what earlier revisions did. It blocks.
    pub fn resolve_sources(
        &self,
        known: &SourceSetups,
        settings: &Arc<Settings>,
        runtime: &Handle,
    ) -> Result<SourceSetups> {
        let mut setups = SourceSetups::new();
        for (node, operator) in self.nodes.iter().zip(self.operators()) {
            let Code::Source(source) = &node.code else { continue };
            let setup = source.setup(known.get(&operator.uid), settings, runtime);
            let setup =
                setup.map_err(|cause| cause.context(format_args!("`{}` cannot start", operator.name)))?;
            setups.extend(setup.map(|setup| (operator.uid.clone(), setup)));
        }
        Ok(setups)
    }

    /// Neither blocks nor fails: any trouble is a FAILED event.
    pub fn start_task(
        &self,
        deployment: TaskDeployment,
        services: &TaskServices,
        events: Events,
    ) -> TaskHandle {
        self.start_task_at(None, deployment, services, events)
    }

    /// With a `time`, the task's clock stands still there, for the test kit.
    pub fn start_task_at(
        &self,
        time: Option<task::Timestamp>,
        deployment: TaskDeployment,
        services: &TaskServices,
        events: Events,
    ) -> TaskHandle {
        let graph = self.at(&deployment.layout);
        let vertex = graph.as_ref().ok().and_then(|it| it.plan.vertices.get(deployment.task.vertex as usize));
        let parallelism = vertex.map_or(0, |it| it.parallelism);
        task::start(deployment, parallelism, services, events, move |task| {
            time.inspect(|&time| task.set_time(time));
            graph?.assemble(task)
        })
    }

    fn assemble(&self, task: &mut Assembly) -> Result<Option<Chain>> {
        let id = task.deployment.task;
        let vertex =
            self.plan.vertices.get(id.vertex as usize).filter(|vertex| id.subtask < vertex.parallelism);
        let vertex = vertex.ok_or_else(|| format!("this job has no {id:?}"))?;
        task.publish_metrics(vertex.id(), &vertex.label);
        if task.deployment.commit_only {
            return self.repeat_commits(vertex, task).map(|()| None);
        }
        task.restore(&vertex.operators.iter().map(|operator| operator.uid.as_str()).collect::<Vec<_>>())?;
        self.open_chain(task).map(Some)
    }

    /// No other operator is opened, so whatever made the task fail cannot stand in the way.
    fn repeat_commits(&self, vertex: &Vertex, task: &mut Assembly) -> Result<()> {
        let sinks: Vec<_> = vertex.committing_sinks().map(|sink| sink.uid.as_str()).collect();
        if !sinks.is_empty() {
            task.restore(&sinks)?;
        }
        let mut nodes = self.operators().enumerate().filter(|(_, it)| sinks.contains(&&*it.uid));
        nodes.try_for_each(|(node, _)| self.open_operator(node, task).map(drop))
    }

    fn open_chain(&self, task: &mut Assembly) -> Result<Chain> {
        let id = task.deployment.task;
        let head = self.plan.wiring.heads[id.vertex as usize];
        if let Code::Source(source) = &self.nodes[head].code {
            let (consumers, operator) = (self.open_consumers(head, task)?, self.operator(head));
            let context = self.context_of(head, task);
            let setup = task.deployment.source_setups.get(&operator.uid);
            return source.head(setup, context, consumers).map(Chain::Source);
        }
        let mut inlet = self.open_operator(head, task)?;
        if self.plan.vertex(id.vertex).reads_exchange {
            let OperatorInfo { name, uid, .. } = self.operator(head);
            return Ok(Chain::Source(task::exchange_head(inlet, name, uid, task)));
        }
        let mut receivers = Vec::new();
        for (input, (index, edge)) in self.plan.inputs(id.vertex).enumerate() {
            if self.nodes[head].second_input == Some(input) {
                inlet.begin_second_input(receivers.len());
            }
            for subtask in self.plan.producers(edge, id.subtask) {
                receivers.push(task.receiver(index, TaskId { vertex: edge.from, subtask })?);
            }
        }
        Ok(Chain::Consumer(inlet, receivers))
    }

    /// As in Flink, an operator opens after those that it feeds.
    fn open_operator(&self, node: NodeId, task: &mut Assembly) -> Result<Box<dyn Inlet>> {
        let Code::Operator { open, .. } = &self.nodes[node].code else {
            return Err("a source cannot have an input".into());
        };
        let consumers = self.open_consumers(node, task)?;
        open(self.context_of(node, task), consumers)
    }

    pub(super) fn context_of(&self, node: NodeId, task: &mut Assembly) -> OperatorContext {
        let operator = self.operator(node);
        let mut context =
            task.operator_context(&operator.uid, &operator.name, &operator.label, self.inputs_of(node));
        context.restored.configure(&self.nodes[node].migrations, &context.settings);
        context
    }

    fn inputs_of(&self, node: NodeId) -> Inputs {
        let Node { inputs, second_input, .. } = &self.nodes[node];
        let (first, second) = inputs.split_at(second_input.unwrap_or(inputs.len()));
        let edges = [first, second].map(|edges| edges.iter().map(|edge| edge.routing.clone()).collect());
        Inputs { is_chained: !self.plan.wiring.heads.contains(&node), edges }
    }

    fn open_consumers(&self, node: NodeId, task: &mut Assembly) -> Result<Consumers> {
        let role = match self.nodes[node].code {
            Code::Source(_) => Role::Source,
            Code::Operator { is_sink: true, .. } => Role::Sink,
            _ => Role::Transform,
        };
        let operator = self.operator(node);
        let mut consumers = task.consumers_of(&operator.uid, &operator.label, role);
        for output in &self.plan.wiring.outputs[node] {
            let (input, inlet) = match *output {
                Output::Chained(next) => (&self.nodes[next].inputs[0], self.open_operator(next, task)?),
                Output::Edge { edge: index, node, input } => {
                    let outlet = self.outlet(index, node, input, task)?;
                    let input = &self.nodes[node].inputs[input];
                    (input, (input.open_writer)(outlet, task)?)
                }
            };
            match input.side {
                Some(side) => (side.add_to)(&mut consumers, side.name, inlet, task)?,
                None => consumers.add(inlet),
            }
        }
        Ok(consumers)
    }

    /// Where the task's records go on the edge `index`, which is input number `input` of `node`.
    fn outlet(&self, index: u32, node: NodeId, input: usize, task: &Assembly) -> Result<Outlet> {
        let edge = &self.plan.edges[index as usize];
        let consumers = self.plan.consumers(edge, task.deployment.task.subtask);
        if !edge.is_stored {
            let senders = consumers.map(|subtask| task.sender(index, TaskId { vertex: edge.to, subtask }));
            return senders.collect::<Result<_>>().map(Outlet::Channels);
        }
        Ok(Outlet::Storage(StoredEdge {
            index,
            consumer: self.operator(node).name.clone(),
            consumers,
            parallelism: self.plan.vertex(edge.to).parallelism,
            producers: self.plan.inputs(edge.to).map(|(_, it)| self.plan.vertex(it.from).parallelism).sum(),
            is_second_input: self.nodes[node].second_input.is_some_and(|second| input >= second),
        }))
    }
}

/// `Streaming` or `Batch`. A source that does not say whether it ends is taken at the job's word.
fn decide_mode(configured: RuntimeMode, nodes: &[Node]) -> Result<RuntimeMode> {
    let mut sources = nodes.iter().filter_map(|node| match &node.code {
        Code::Source(source) => Some((node, source.is_bounded())),
        Code::Operator { .. } => None,
    });
    match configured {
        RuntimeMode::Automatic if sources.all(|(_, is_bounded)| is_bounded == Some(true)) => Ok(RuntimeMode::Batch),
        RuntimeMode::Automatic | RuntimeMode::Streaming => Ok(RuntimeMode::Streaming),
        RuntimeMode::Batch => match sources.find(|(_, is_bounded)| *is_bounded == Some(false)) {
            None => Ok(RuntimeMode::Batch),
            Some((node, _)) => Err(format!(
                "`{}` is unbounded, but `execution.runtime-mode` is BATCH; give the source an end, or set the mode to \
                 STREAMING or AUTOMATIC",
                node.display_name()
            )
            .into()),
        },
    }
}
