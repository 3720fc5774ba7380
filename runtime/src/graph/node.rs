//! An operator as the job declared it, with its record types erased.

use std::sync::Arc;

use bytes::Bytes;
use riffle_protocol::config::Settings;
use tokio::runtime::Handle;

use super::ShipStrategy;
use crate::state::{Migration, RestoredState};
use crate::task::{
    self, AnyRouting, Assembly, Consumers, EngineSource, Inlet, Operator, OperatorContext, Outlet,
    ProcessSecond, Routing, SourceHead,
};
use crate::{Record, Result, WatermarkStrategy};

/// A node's place in the order of declaration. A node's inputs come before it.
pub(crate) type NodeId = usize;

pub(crate) struct Node {
    /// What it is, such as `Map`. Derived uids depend on it, so it must not change between releases.
    pub kind: &'static str,
    pub name: Option<String>,
    pub uid: Option<String>,
    pub parallelism: Option<u32>,
    pub stateful: bool,
    pub chains_to_input: bool,
    pub chains_to_consumers: bool,
    pub inputs: Vec<Input>,
    /// In an operator with two inputs, where in `inputs` the second begins.
    pub second_input: Option<usize>,
    pub code: Code,
    pub migrations: Vec<Migration>,
    /// For a source or a sink whose state holds a job's types.
    pub declare_state: Option<DeclareState>,
    /// A planner has made it, so no person chose its uid.
    pub is_planned: bool,
    /// For the plan and the log.
    pub warning: Option<String>,
}

/// Declares a connector's state without opening it.
pub(crate) type DeclareState = fn(&mut RestoredState) -> Result<()>;

impl Node {
    pub fn new(kind: &'static str, stateful: bool, inputs: Vec<Input>, code: Code) -> Self {
        let (chains_to_input, chains_to_consumers) = (true, true);
        Self {
            kind,
            name: None,
            uid: None,
            parallelism: None,
            stateful,
            chains_to_input,
            chains_to_consumers,
            inputs,
            second_input: None,
            code,
            migrations: Vec::new(),
            declare_state: None,
            is_planned: false,
            warning: None,
        }
    }

    /// Its name for people.
    pub fn display_name(&self) -> String {
        let uid = self.uid.as_deref().filter(|uid| !uid.is_empty() && !self.is_planned);
        self.in_flink_s_form(self.name.as_deref().or(uid).unwrap_or(self.kind))
    }

    /// Its name in metrics and in Flink's REST API. Programs select by it, so a uid does not change it.
    pub fn label(&self) -> String {
        self.in_flink_s_form(self.name.as_deref().unwrap_or(self.kind))
    }

    fn in_flink_s_form(&self, name: &str) -> String {
        match self.code {
            Code::Source(_) => format!("Source: {name}"),
            Code::Operator { is_sink: true, .. } => format!("{name}: Writer"),
            Code::Operator { .. } => name.to_owned(),
        }
    }
}

type OpenOperator = dyn Fn(OperatorContext, Consumers) -> Result<Box<dyn Inlet>> + Send + Sync;
type OpenWriter = dyn Fn(Outlet, &Assembly) -> Result<Box<dyn Inlet>> + Send + Sync;

/// Makes a node's subtasks.
pub(crate) enum Code {
    Source(Box<dyn AnySource>),
    Operator { open: Box<OpenOperator>, is_sink: bool },
}

impl Code {
    pub fn source<S: EngineSource>(source: S, watermarks: WatermarkStrategy<S::Record>) -> Self {
        Self::Source(Box::new((source, watermarks)))
    }

    pub fn operator<O: Operator>(
        open: impl Fn(&mut OperatorContext) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        Self::linked(false, open)
    }

    pub fn sink<O: Operator>(
        open: impl Fn(&mut OperatorContext) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        Self::linked(true, open)
    }

    pub fn two_inputs<O: Operator, B: Record>(
        open: impl Fn(&mut OperatorContext) -> Result<O> + Send + Sync + 'static,
        process_second: impl ProcessSecond<O, B>,
    ) -> Self {
        let open = move |context, consumers| {
            task::link_two_inputs(context, consumers, &open, process_second.clone())
        };
        Self::Operator { open: Box::new(open), is_sink: false }
    }

    fn linked<O: Operator>(
        is_sink: bool,
        open: impl Fn(&mut OperatorContext) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        let open = Box::new(move |context, consumers| task::link(context, consumers, is_sink, &open));
        Self::Operator { open, is_sink }
    }
}

/// An [`EngineSource`] of any type, with its watermark strategy.
pub(crate) trait AnySource: Send + Sync {
    fn is_bounded(&self) -> Option<bool>;

    fn alignment_group(&self) -> Option<&str>;

    fn setup(&self, known: Option<&Bytes>, settings: &Settings, runtime: &Handle) -> Result<Option<Bytes>>;
    fn head(
        &self,
        setup: Option<&Bytes>,
        context: OperatorContext,
        consumers: Consumers,
    ) -> Result<SourceHead>;
}

impl<S: EngineSource> AnySource for (S, WatermarkStrategy<S::Record>) {
    fn is_bounded(&self) -> Option<bool> {
        self.0.is_bounded()
    }

    fn alignment_group(&self) -> Option<&str> {
        self.1.alignment_group()
    }

    fn setup(&self, known: Option<&Bytes>, settings: &Settings, runtime: &Handle) -> Result<Option<Bytes>> {
        self.0.resolve(known, settings, runtime)
    }

    fn head(
        &self,
        setup: Option<&Bytes>,
        context: OperatorContext,
        consumers: Consumers,
    ) -> Result<SourceHead> {
        task::source_head(&self.0, self.1.clone(), setup, context, consumers)
    }
}

/// An edge into a node.
pub(crate) struct Input {
    pub from: NodeId,
    /// `None` if the job named no partitioner.
    pub strategy: Option<ShipStrategy>,
    pub is_durable: bool,
    /// Set if it reads a side output.
    pub side: Option<SideTag>,
    pub(super) routing: AnyRouting,
    pub(super) open_writer: Box<OpenWriter>,
}

type AddSide = fn(&mut Consumers, &'static str, Box<dyn Inlet>, &Assembly) -> Result<()>;

/// A side output, with its record type erased.
#[derive(Clone, Copy)]
pub(crate) struct SideTag {
    pub name: &'static str,
    pub(super) add_to: AddSide,
}

impl SideTag {
    pub fn new<T: Record>(name: &'static str) -> Self {
        Self { name, add_to: Consumers::add_side::<T> }
    }
}

impl Input {
    pub fn reading(self, side: Option<SideTag>, is_durable: bool) -> Self {
        Self { side, is_durable, ..self }
    }

    pub fn new<T: Record>(from: NodeId, strategy: Option<ShipStrategy>, routing: Routing<T>) -> Self {
        let erased = Arc::new(routing.clone());
        let open_writer = move |outlet, task: &Assembly| task::writer(routing.clone(), outlet, task);
        Self {
            from,
            strategy,
            is_durable: false,
            side: None,
            routing: erased,
            open_writer: Box::new(open_writer),
        }
    }
}
