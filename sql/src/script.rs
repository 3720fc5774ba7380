//! A whole script, statement by statement. All its `INSERT`s and its one `SELECT` are one job.

use std::collections::BTreeMap;
use std::rc::Rc;

use riffle::StreamEnv;

use crate::bind::{Binder, Context, Names, Relation};
use crate::catalog::{Catalog, Entry, View};
use crate::config::Config;
use crate::connectors::TableSink;
use crate::error::{Checked, Place, shown};
use crate::functions::user::Functions;
use crate::plan::Plan;
use crate::syntax::ast::{ColumnDefinition, ColumnOrigin, CreateTable, Insert, Name, Pair, Query, Statement};
use crate::types::Type;

/// On a cluster, the operator reads all other keys too, and would not see them in a script.
const KEYS_OF_THE_JOB: [&str; 11] = [
    "table.",
    "sql-client.",
    "pipeline.",
    "parallelism.default",
    "execution.runtime-mode",
    "execution.buffer-timeout",
    "execution.checkpointing.interval",
    "execution.checkpointing.min-pause",
    "execution.checkpointing.mode",
    "execution.checkpointing.timeout",
    "restart-strategy",
];

/// Makes the sink of a `SELECT`, from its columns and whether it updates its rows.
pub(crate) type Show<'a> = &'a mut dyn FnMut(Vec<(String, Type)>, bool, &Config) -> Rc<dyn TableSink>;

pub(crate) struct Script {
    pub plan: Plan,
    pub config: Config,
    /// What its `EXPLAIN`s print.
    pub explanations: String,
}

struct Session<'a> {
    context: &'a Context,
    catalog: Catalog,
    show: Show<'a>,
    explanations: String,
}

/// It also sets the job's configuration.
pub(crate) fn plan(text: &str, functions: &Functions, env: &StreamEnv, show: Show<'_>) -> Checked<Script> {
    let statements = crate::syntax::parse(text)?;
    let context =
        Context { config: configure(&statements, env)?, functions: functions.clone(), parts: 0.into() };
    let mut session =
        Session { context: &context, catalog: Catalog::default(), show, explanations: String::new() };
    let (mut job, mut selects) = (Binder::new(&context), 0);
    for statement in &statements {
        if let Statement::Select(query) = statement {
            selects += 1;
            if selects > 1 {
                return query
                    .place
                    .refuse("a script can show only one `SELECT`; insert the others into `print` tables");
            }
        }
        session.run(statement, &mut job)?;
    }
    Ok(Script { plan: job.finish()?, explanations: session.explanations, config: context.config.clone() })
}

/// A `SET` holds for the whole job, so it must come before all that it could make differ.
fn configure(statements: &[Statement], env: &StreamEnv) -> Checked<Config> {
    let is_on_cluster = std::env::var(riffle_protocol::env::ROLE).is_ok_and(|role| !role.is_empty());
    let (mut config, mut values, mut has_work) = (Config::of(&env.settings()), BTreeMap::new(), false);
    let mut place = Place { line: 1, column: 1 };
    for statement in statements {
        let Statement::Set(Pair { key, value }) = statement else {
            has_work |= matches!(statement, Statement::Insert(_) | Statement::Select(_))
                || matches!(statement, Statement::CreateTable(it) if it.query.is_some());
            continue;
        };
        if values.insert(&key.text, value) != Some(value) && has_work && key.text != "pipeline.name" {
            return key.place.refuse("a script is one job with one configuration; put this `SET` before its first `INSERT` or `SELECT`");
        }
        if is_on_cluster && !KEYS_OF_THE_JOB.iter().any(|it| key.text.starts_with(it)) {
            return key.place.refuse(format_args!(
                "on a cluster, `{}` belongs in `spec.flinkConfiguration`",
                shown(&key.text)
            ));
        }
        if key.text == "table.dml-sync" && value.eq_ignore_ascii_case("true") {
            return key.place.refuse("statements cannot run one after the other, since a script is one job; remove this, or make a job of each");
        }
        key.place
            .blame(env.configure(&key.text, value))?
            .inspect(|warning| tracing::warn!("{}: {warning}", key.place));
        if key.text == "parallelism.default" {
            env.set_parallelism(env.settings().parallelism.get());
        }
        let now = Config::of(&env.settings());
        place = if now.is_err() && config.is_ok() { key.place } else { place };
        config = now;
    }
    place.blame(config)
}

impl Session<'_> {
    fn run(&mut self, statement: &Statement, job: &mut Binder<'_>) -> Checked<()> {
        match statement {
            Statement::Set(_) => Ok(()),
            Statement::CreateTable(table) if table.if_not_exists && self.catalog.has(&table.name) => Ok(()),
            Statement::CreateTable(table) => self.create_table(table, job),
            Statement::CreateView { name, if_not_exists: true, .. } if self.catalog.has(name) => Ok(()),
            Statement::CreateView { name, columns, query, .. } => {
                let view =
                    Rc::new(View { name: name.clone(), columns: columns.clone(), query: query.clone() });
                Binder::new(self.context).view(&view, name.text.clone(), Names::of(&self.catalog))?;
                self.catalog.add(name, Entry::View(view))
            }
            Statement::CreateFunction(name) if self.context.functions.has(&name.text.to_uppercase()) => {
                Ok(())
            }
            Statement::CreateFunction(name) => name.place.refuse(format_args!(
                "Riffle runs no JVM; write `{}` in Rust, and build an image with it, as docs/sql.md shows",
                shown(&name.text)
            )),
            Statement::Drop { name, if_exists: true } if !self.catalog.has(name) => Ok(()),
            Statement::Drop { name, .. } => self.catalog.remove(name),
            Statement::Insert(insert) => job.insert(insert, Names::of(&self.catalog)),
            Statement::Select(query) => {
                let relation = job.statement(query, "result", Names::of(&self.catalog))?;
                let sink = (self.show)(columns_of(&relation), job.updates(&relation), &self.context.config);
                job.show(relation, sink);
                Ok(())
            }
            Statement::Explain(statements) => self.explain(statements),
        }
    }

    fn explain(&mut self, statements: &[Statement]) -> Checked<()> {
        let mut binder = Binder::new(self.context);
        for statement in statements {
            match statement {
                Statement::Select(query) => {
                    let relation = binder.statement(query, "result", Names::of(&self.catalog))?;
                    let table = crate::connectors::result::ResultTable::new(
                        columns_of(&relation),
                        self.context.config.zone.clone(),
                        false,
                    );
                    binder.show(relation, Rc::new(table));
                }
                other => self.run(other, &mut binder)?,
            }
        }
        self.explanations += &binder.finish()?.explain(self.context.config.state_ttl.is_some());
        Ok(())
    }

    fn create_table(&mut self, statement: &CreateTable, job: &mut Binder<'_>) -> Checked<()> {
        let (name, mut scratch) = (&statement.name, Binder::new(self.context));
        let given = statement
            .query
            .as_ref()
            .map(|query| scratch.statement(query, &name.text, Names::of(&self.catalog)))
            .transpose()?;
        let columns = Vec::from_iter(
            given.iter().flat_map(columns_of).map(|(text, ty)| (Name { text, place: name.place }, ty)),
        );
        let is_new = |(it, _): &&(Name, Type)| statement.columns.iter().all(|own| own.name.text != it.text);
        let define = |(name, ty): &(Name, Type)| ColumnDefinition {
            name: name.clone(),
            origin: ColumnOrigin::Physical(ty.clone()),
            is_not_null: false,
            inner_not_null: Vec::new(),
        };
        let table = self.catalog.describe(statement, columns.iter().filter(is_new).map(define).collect())?;
        scratch.check_table(&table)?;
        self.catalog.add(name, Entry::Table(Rc::new(table)))?;
        let insert = |query: &Query| Insert {
            table: name.clone(),
            options: Vec::new(),
            partition: Vec::new(),
            columns: columns.into_iter().map(|(name, _)| name).collect(),
            query: query.clone(),
            deduplicates: false,
        };
        statement.query.as_ref().map(insert).map_or(Ok(()), |it| job.insert(&it, Names::of(&self.catalog)))
    }
}

fn columns_of(relation: &Relation) -> Vec<(String, Type)> {
    relation.fields.iter().map(|it| (it.name.clone(), it.expr.ty.clone())).collect()
}

impl Script {
    /// Whether it has an `INSERT` or a `SELECT`.
    pub fn has_job(&self) -> bool {
        !self.plan.live_nodes().is_empty()
    }

    pub fn add_to(&self, env: &StreamEnv) -> riffle::Result<()> {
        crate::build::build(&self.plan, &self.config, env, &|source, reading| source.build(env, reading))
    }
}
