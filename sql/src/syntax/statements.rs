//! The statements of a script.

use super::ast::{ColumnDefinition, ColumnOrigin, CreateTable, Insert, Like, Name, Statement};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::Checked;

const NO_CATALOGS: &str = "there are no catalogs or databases, so create each table in the script";
const NO_SHELL: &str = "a script is one job; `EXPLAIN` shows what it does";
const UNSUPPORTED: [(&str, &str); 18] = [
    ("CREATE CATALOG", NO_CATALOGS),
    ("CREATE DATABASE", NO_CATALOGS),
    ("USE", NO_CATALOGS),
    ("CREATE MATERIALIZED", "use `CREATE TABLE … AS SELECT`"),
    ("CREATE OR", "remove `OR` and the word after it"),
    ("ALTER", "change the statement that creates it"),
    ("ADD JAR", "the connectors are built in, and functions are written in Rust"),
    ("LOAD MODULE", "there are no modules"),
    ("RESET", "a script is one job, with one value for each key"),
    ("INSERT OVERWRITE", "use `INSERT INTO`, with an empty folder"),
    ("UPDATE", "insert into a table that has a primary key"),
    ("DELETE", "insert a changelog into a table that has a primary key"),
    ("TRUNCATE", "empty the table with its own tools"),
    ("COMPILE PLAN", "state is kept through upgrades without a compiled plan"),
    ("EXECUTE PLAN", "state is kept through upgrades without a compiled plan"),
    ("SHOW", NO_SHELL),
    ("DESCRIBE", NO_SHELL),
    ("DESC", NO_SHELL),
];

impl Parser {
    pub fn script(mut self) -> Checked<Vec<Statement>> {
        let mut statements = Vec::new();
        while *self.peek() != Token::End {
            if !self.is(";") {
                statements.extend(self.statement()?);
            }
            if *self.peek() != Token::End && !self.eat(";") {
                return self.expected("`;` or more of the statement");
            }
        }
        Ok(statements)
    }

    /// A set of statements gives them all.
    fn statement(&mut self) -> Checked<Vec<Statement>> {
        self.refuse_any(&UNSUPPORTED)?;
        let statement = match self.eat_any(&["CREATE", "DROP", "SET", "EXPLAIN"]) {
            Some("CREATE") => self.create()?,
            Some("DROP") => {
                self.eat("TEMPORARY");
                self.expect_any(&["TABLE", "VIEW"])?;
                Statement::Drop { if_exists: self.eat("IF EXISTS"), name: self.table_name()? }
            }
            Some("SET") => Statement::Set(self.pair()?),
            Some(_) => {
                self.eat_any(&["PLAN FOR", "CHANGELOG_MODE"]);
                Statement::Explain(self.work()?)
            }
            None => return self.work(),
        };
        Ok(vec![statement])
    }

    /// What makes a job.
    fn work(&mut self) -> Checked<Vec<Statement>> {
        self.eat("EXECUTE");
        if self.eat_any(&["STATEMENT SET BEGIN", "BEGIN STATEMENT SET ;"]).is_some() {
            let mut inserts = Vec::new();
            while !self.eat("END") {
                inserts.push(self.insert()?);
                self.expect(";")?;
            }
            return Ok(inserts);
        }
        match self.is("INSERT") {
            true => Ok(vec![self.insert()?]),
            false if self.is_query_at(0) || self.is("(") => Ok(vec![Statement::Select(self.query()?)]),
            false => self.expected("a statement, such as `CREATE TABLE`, `INSERT INTO` or `SELECT`"),
        }
    }

    fn insert(&mut self) -> Checked<Statement> {
        self.refuse_any(&UNSUPPORTED)?;
        self.expect("INSERT INTO")?;
        let (table, options) = (self.table_name()?, self.hints(true)?);
        let fixed = |it: &mut Self| {
            let name = it.name()?;
            it.expect("=")?;
            Ok((name, it.operand()?))
        };
        let partition = self.after("PARTITION", |it| it.bracketed_list(fixed))?.unwrap_or_default();
        let columns = if self.is_query_at(1) || self.is("( (") { Vec::new() } else { self.names()? };
        let query = self.query()?;
        let remedy = "use `ON CONFLICT DO DEDUPLICATE`";
        self.refuse_any(&[("ON CONFLICT DO ERROR", remedy), ("ON CONFLICT DO NOTHING", remedy)])?;
        let deduplicates = self.eat("ON CONFLICT DO DEDUPLICATE");
        Ok(Statement::Insert(Box::new(Insert { table, options, partition, columns, query, deduplicates })))
    }

    fn create(&mut self) -> Checked<Statement> {
        self.eat_any(&["TEMPORARY SYSTEM", "TEMPORARY"]);
        let (kind, if_not_exists) =
            (self.expect_any(&["TABLE", "VIEW", "FUNCTION"])?, self.eat("IF NOT EXISTS"));
        let name = self.table_name()?;
        match kind {
            "TABLE" => Ok(Statement::CreateTable(Box::new(self.create_table(name, if_not_exists)?))),
            "VIEW" => {
                let columns = self.names()?;
                self.after("COMMENT", Self::text)?;
                self.expect("AS")?;
                Ok(Statement::CreateView { name, if_not_exists, columns, query: self.query()? })
            }
            _ => {
                self.expect("AS")?;
                self.text()?;
                self.after("LANGUAGE", Self::word)?;
                self.refuse_any(&[("USING", "functions are written in Rust, and built into the image")])?;
                Ok(Statement::CreateFunction(name))
            }
        }
    }

    fn create_table(&mut self, name: Name, if_not_exists: bool) -> Checked<CreateTable> {
        let (columns, primary_key, partitioned_by, options) = Default::default();
        let (watermark, like, query) = Default::default();
        let mut table = CreateTable {
            name,
            if_not_exists,
            columns,
            watermark,
            primary_key,
            partitioned_by,
            options,
            like,
            query,
        };
        if self.is("(") {
            self.bracketed_list(|it| it.table_element(&mut table))?;
        }
        self.after("COMMENT", Self::text)?;
        self.refuse_any(&[("DISTRIBUTED", "no connector here has buckets")])?;
        table.partitioned_by = self.after("PARTITIONED BY", Self::names)?.unwrap_or_default();
        table.options = self.after("WITH", |it| it.bracketed_list(Self::pair))?.unwrap_or_default();
        table.like = self.after("LIKE", Self::like)?;
        table.query = self.after("AS", Self::query)?;
        Ok(table)
    }

    fn table_element(&mut self, table: &mut CreateTable) -> Checked<()> {
        let place = self.place();
        if self.eat("WATERMARK FOR") {
            let column = self.name()?;
            self.expect("AS")?;
            return match table.watermark.replace((column, self.expr()?)) {
                Some(_) => place.refuse("a table can have only one watermark"),
                None => Ok(()),
            };
        }
        let mut key = Vec::new();
        if !self.is("PRIMARY KEY") && !self.is("CONSTRAINT") {
            let column = self.column()?;
            key.push(column.name.clone());
            table.columns.push(column);
        }
        self.after("CONSTRAINT", Self::name)?;
        self.refuse_any(&[("UNIQUE", "use `PRIMARY KEY`")])?;
        if self.eat("PRIMARY KEY") {
            key.extend(self.names()?);
            self.expect("NOT ENFORCED")?;
            if !std::mem::replace(&mut table.primary_key, key).is_empty() {
                return place.refuse("a table can have only one primary key");
            }
        }
        self.after("COMMENT", Self::text).map(drop)
    }

    fn column(&mut self) -> Checked<ColumnDefinition> {
        let name = self.name()?;
        if self.eat("AS") {
            return Ok(ColumnDefinition {
                name,
                origin: ColumnOrigin::Computed(self.expr()?),
                is_not_null: false,
                inner_not_null: Vec::new(),
            });
        }
        self.inner_not_null.clear();
        let (ty, is_not_null) = (self.data_type()?, self.nullability());
        let inner_not_null = std::mem::take(&mut self.inner_not_null);
        if !self.eat("METADATA") {
            return Ok(ColumnDefinition {
                name,
                origin: ColumnOrigin::Physical(ty),
                is_not_null,
                inner_not_null,
            });
        }
        let key = self.after("FROM", Self::text)?.unwrap_or_else(|| name.text.clone());
        let origin = ColumnOrigin::Metadata { ty, key, is_virtual: self.eat("VIRTUAL") };
        Ok(ColumnDefinition { name, origin, is_not_null, inner_not_null })
    }

    fn like(&mut self) -> Checked<Like> {
        let mut like = Like { table: self.table_name()?, clauses: Vec::new() };
        if self.eat("(") {
            while !self.eat(")") {
                let choice = self.expect_any(&["INCLUDING", "EXCLUDING", "OVERWRITING"])?;
                let parts =
                    ["GENERATED", "METADATA", "OPTIONS", "WATERMARKS", "ALL", "CONSTRAINTS", "PARTITIONS"];
                like.clauses
                    .push((choice, self.expect_any(&parts[..if choice == "OVERWRITING" { 4 } else { 7 }])?));
            }
        }
        Ok(like)
    }
}
