//! Each state's schema is stored with it. When the state is declared again, the two are compared: at a restore, and
//! before that in a *trial open*, which has the stored schemas and no values.

mod compare;
mod migration;
mod report;
mod restoring;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use riffle_protocol::config::{Settings, Severity};

use self::compare::{Finding, Role, Verdict, compare};
use self::migration::{Choice, choices};
pub(crate) use self::migration::{Conversion, Migratable, Migration};
pub use self::report::Remarks;
pub(crate) use self::report::Report;
pub(crate) use self::stored::read_schemas;
use self::stored::{Declarations, StateSchema};
use super::StateKind;
use crate::encoding::schema::{Schema, Traceable};
use crate::formats::{Owners, Subtask};
use crate::{Error, Result};

const NEW_UID: &str = "give the operator a new uid and let its state be dropped, with `allowNonRestoredState` or \
                       `execution.state-recovery.ignore-unclaimed-state`";
/// A message names no more than this many findings of one state.
const MAX_FINDINGS: usize = 4;

/// What one subtask of an operator declares, and what its snapshots had.
pub(super) struct Schemas {
    uid: String,
    migrations: Vec<Migration>,
    on_incompatible: Severity,
    on_changed_value: Severity,
    origins: Vec<Origin>,
    declared: Declarations,
    /// States that the operator has given up on purpose.
    discarded: BTreeSet<String>,
    /// Set in a trial open.
    trial: Option<Report>,
}

/// A snapshot that a subtask restores from.
#[derive(Clone)]
pub(super) struct Origin {
    pub writer: Subtask,
    /// See [`StateFilter::owners`](crate::control::StateFilter::owners).
    pub owners: Vec<Owners>,
    /// Its schemas, unless it has none that this release reads.
    stored: Option<(Bytes, Arc<Declarations>)>,
}

impl Origin {
    fn has_key_group(&self, group: u32) -> bool {
        let kept_it = |Owners { parallelism, subtasks }: &Owners| {
            let owner = |&index: &u32| Subtask { index, parallelism: *parallelism, ..self.writer };
            subtasks.iter().map(owner).any(|it| it.owns_key_group(group))
        };
        self.writer.owns_key_group(group) && self.owners.iter().all(kept_it)
    }

    fn declarations(&self) -> Option<&Declarations> {
        self.stored.as_ref().map(|(_, declarations)| &**declarations)
    }
}

/// A state as the job declares it now.
struct Declared<'a> {
    name: &'a str,
    value: Traceable,
    role: Role,
    schema: StateSchema,
    choices: Vec<Choice>,
}

impl Schemas {
    pub fn new(uid: &str) -> Self {
        Self {
            uid: uid.to_owned(),
            migrations: Vec::new(),
            on_incompatible: Severity::Fail,
            on_changed_value: Severity::Fail,
            origins: Vec::new(),
            declared: Declarations::default(),
            discarded: BTreeSet::new(),
            trial: None,
        }
    }

    fn configure(&mut self, migrations: &[Migration], settings: &Settings) {
        self.migrations = migrations.to_vec();
        (self.on_incompatible, self.on_changed_value) =
            (settings.on_incompatible_state, settings.on_changed_value);
    }

    pub fn add_origin(&mut self, writer: Subtask, owners: Vec<Owners>, schemas: Option<&Bytes>) {
        let stored = schemas.and_then(|bytes| {
            let known = self.origins.iter().flat_map(|it| &it.stored).find(|(known, _)| known == bytes);
            known.cloned().or_else(|| Some((bytes.clone(), Arc::new(Declarations::decode(bytes)?))))
        });
        if schemas.is_some() && stored.is_none() {
            let unchecked = vec![format!("uid `{}` has schemas in the form of a later release", self.uid)];
            self.tell(Remarks { unchecked, ..Remarks::default() });
        }
        self.origins.push(Origin { writer, owners, stored });
    }

    pub fn discard(&mut self, name: &str) {
        self.discarded.insert(name.to_owned());
    }

    /// Notes a state's schema, and compares it with those of the snapshots that `matter`.
    fn declare(
        &mut self,
        (name, kind): (&str, StateKind),
        (key, value): (Option<Traceable>, Traceable),
        matters: &dyn Fn(&Origin) -> bool,
    ) -> Result<Option<Conversion>> {
        let trace = |root| Schema::trace(root, &BTreeSet::new(), &[]);
        let is_pair = matches!(kind, StateKind::KeyedMap | StateKind::Broadcast | StateKind::Splits);
        let state = Declared {
            name,
            value,
            role: if is_pair { Role::Entry } else { Role::Value },
            schema: StateSchema { kind: format!("{kind:?}"), key: key.map(trace), value: trace(value) },
            choices: choices(&Vec::from_iter(self.migrations.iter().filter(|it| it.state == name))),
        };
        let (mut remarks, mut differs, mut migrated) = (self.check_migrations(&state), false, Vec::new());
        let mut judged = Vec::<(&StateSchema, Choice)>::new();
        for origin in self.origins.iter().filter(|origin| self.trial.is_some() || matters(origin)) {
            let Some(declarations) = origin.declarations() else {
                // Only its values can tell. It was never migrated, so they are likely of an older type.
                let tried = state.choices.iter().rev().cloned().collect();
                migrated.extend((state.choices.len() > 1).then(|| (origin.clone(), tried)));
                continue;
            };
            let Some(stored) = declarations.states.get(name) else { continue };
            if *stored == state.schema && self.trial.is_none() {
                continue;
            }
            differs = true;
            let known = judged.iter().find(|(known, _)| *known == stored).map(|(_, choice)| choice.clone());
            let choice = known.unwrap_or_else(|| {
                let choice = self.judge(stored, &state, &mut remarks);
                judged.push((stored, choice.clone()));
                choice
            });
            migrated.extend((!choice.is_empty()).then(|| (origin.clone(), vec![choice])));
        }
        self.declared.states.insert(name.to_owned(), state.schema);
        self.conclude(remarks)?;
        Ok(((differs || !migrated.is_empty()) && self.trial.is_none()).then(|| Conversion {
            failure: format!("cannot convert {}", self.subject(name)),
            on_changed_value: self.on_changed_value,
            migrated,
            encoders: Default::default(),
        }))
    }

    /// Only a schema tells whether a migration has run, so it must change that.
    fn check_migrations(&self, state: &Declared<'_>) -> Remarks {
        let mut remarks = Remarks::default();
        for choice in state.choices.iter().filter(|choice| choice.len() == 1) {
            let findings = compare(&state.trace(choice, &BTreeSet::new()), &state.schema.value, state.role);
            if differences(&findings).next().is_none() {
                let (subject, (old, new)) = (self.subject(state.name), choice[0].names);
                remarks.refused.push(format!(
                    "{subject} has a migration from `{old}` to `{new}` that could never run. The state must hold \
                     `{new}`, and the two must differ in the name or the type of a field"
                ));
            }
        }
        remarks
    }

    /// Says what becomes of values of the `stored` schema, and returns the migrations that they need.
    fn judge(&self, stored: &StateSchema, state: &Declared<'_>, remarks: &mut Remarks) -> Choice {
        let (subject, now) = (self.subject(state.name), &state.schema);
        if stored.kind != now.kind {
            remarks.refused.push(format!(
                "{subject} was stored as {} state, not as {}. Keep its kind, or give the new state another name",
                stored.kind, now.kind
            ));
            return Choice::new();
        }
        if let (Some(stored), Some(now)) = (&stored.key, &now.key) {
            let remedy = format!("A key cannot be migrated: keep its type, or {NEW_UID}");
            remarks.merge(remarks_on(&subject, &compare(stored, now, Role::Key), &remedy));
        }
        let (choice, findings) = state.choose(&stored.value);
        for Migration { names: (old, new), .. } in &choice {
            remarks.allowed.push(format!("{subject} is migrated from `{old}` to `{new}`"));
        }
        let remedy = match state.choices.len() {
            1 => {
                format!("Undo that, or declare `.migrate_state(\"{}\", ..)` from the stored type", state.name)
            }
            _ => "None of its migrations is from the stored type, with all its fields".to_owned(),
        };
        remarks.merge(remarks_on(&subject, &findings, &remedy));
        choice
    }

    fn define(&mut self, what: &str, definition: String) -> Result<()> {
        let stored = self.origins.iter().filter_map(|origin| origin.declarations()?.definitions.get(what));
        let refused = stored.filter(|stored| **stored != definition).take(1).map(|stored| {
            format!(
                "the {what} of uid `{}` changes from \"{stored}\" to \"{definition}\", which its state does not fit. \
                 Undo that, or {NEW_UID}",
                self.uid
            )
        });
        let remarks = Remarks { refused: refused.collect(), ..Remarks::default() };
        self.declared.definitions.insert(what.to_owned(), definition);
        self.conclude(remarks)
    }

    /// Called once the operator is open. In a trial it finds the states that are gone, as their values do in a restore.
    pub fn check_complete(&self, may_be_dropped: bool) -> Result<()> {
        let mut remarks = Remarks::default();
        let is_declared = |name: &String| self.declared.states.contains_key(name);
        for Migration { state, .. } in self.migrations.iter().filter(|it| !is_declared(&it.state)) {
            let names = Vec::from_iter(self.declared.states.keys().map(String::as_str)).join("`, `");
            remarks.refused.push(format!(
                "uid `{}` has a migration for the state `{state}`, but its states are `{names}`",
                self.uid
            ));
        }
        for name in self.stored_names().filter(|it| self.trial.is_some() && !self.discarded.contains(*it)) {
            let subject = self.subject(name);
            match may_be_dropped {
                _ if is_declared(name) => {}
                true => remarks.allowed.push(format!("{subject} is dropped, as asked")),
                false => remarks.refused.push(format!(
                    "{subject} is no longer declared. To drop it, set `allowNonRestoredState` or \
                     `execution.state-recovery.ignore-unclaimed-state`"
                )),
            }
        }
        self.conclude(remarks)
    }

    /// Those that all snapshots have. A function may declare others in some of its subtasks only.
    fn stored_names(&self) -> impl Iterator<Item = &String> {
        let all = || self.origins.iter().filter_map(Origin::declarations);
        let first = all().next().into_iter().flat_map(|it| it.states.keys());
        first.filter(move |name| all().all(|it| it.states.contains_key(*name)))
    }

    /// A trial goes on after a refusal, so that it finds all.
    fn conclude(&self, mut remarks: Remarks) -> Result<()> {
        if self.on_incompatible == Severity::Warn {
            remarks.unchecked.append(&mut remarks.refused);
        }
        if self.trial.is_none() && !remarks.refused.is_empty() {
            return Err(Error::msg(remarks.refused.join(". Also, ")).fatal());
        }
        self.tell(remarks);
        Ok(())
    }

    fn tell(&self, remarks: Remarks) {
        match &self.trial {
            Some(report) => report.lock().merge(remarks),
            None => remarks.log(),
        }
    }

    fn subject(&self, name: &str) -> String {
        format!("the state `{name}` of uid `{}`", self.uid)
    }
}

impl Declared<'_> {
    fn trace(&self, choice: &Choice, guesses: &BTreeSet<String>) -> Schema {
        Schema::trace(self.value, guesses, &Vec::from_iter(choice.iter().map(|it| (it.new, it.old))))
    }

    /// Picks migrations only if they are needed, or if their types are plainly closer to the stored one. So one that
    /// has run does not run again, though its old type may well be able to read its results.
    fn choose(&self, stored: &Schema) -> (Choice, Vec<Finding>) {
        let guesses = stored.field_names();
        let findings_of = |choice: &Choice| compare(stored, &self.trace(choice, &guesses), self.role);
        let is_refused = |findings: &[Finding]| findings.iter().any(|it| it.verdict == Verdict::Refused);
        let plain = findings_of(&Choice::new());
        let mut best = (Choice::new(), plain.clone());
        for choice in &self.choices[1..] {
            let findings = findings_of(choice);
            let drops_more = findings.iter().any(|it| it.verdict == Verdict::Drops && !plain.contains(it));
            let is_closer = differences(&findings).count() < differences(&best.1).count()
                && differences(&findings).all(|it| best.1.contains(it));
            if !is_refused(&findings) && !drops_more && (is_refused(&best.1) || is_closer) {
                best = (choice.clone(), findings);
            }
        }
        best
    }
}

fn differences(findings: &[Finding]) -> impl Iterator<Item = &Finding> {
    findings.iter().filter(|it| it.verdict != Verdict::Opaque)
}

fn remarks_on(subject: &str, findings: &[Finding], remedy: &str) -> Remarks {
    let list = |verdicts: &[Verdict]| {
        let mut texts =
            findings.iter().filter(|it| verdicts.contains(&it.verdict)).map(|it| it.text.as_str());
        let list = Vec::from_iter(texts.by_ref().take(MAX_FINDINGS)).join("; ");
        match texts.count() {
            0 => Some(list).filter(|list| !list.is_empty()),
            more => Some(format!("{list}; and {more} more")),
        }
    };
    let within = |list: String| format!("in {subject}, {list}");
    let refusal = |list: String| format!("{subject} cannot be restored: {list}. {remedy}");
    Remarks {
        refused: Vec::from_iter(list(&[Verdict::Refused]).map(refusal)),
        allowed: Vec::from_iter(list(&[Verdict::Allowed, Verdict::Drops]).map(within)),
        unchecked: Vec::from_iter(list(&[Verdict::Opaque, Verdict::Unchecked]).map(within)),
    }
}
