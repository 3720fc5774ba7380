//! What operators call to declare their states' types, before they take the states.

use bytes::Bytes;
use riffle_protocol::config::Settings;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Conversion, Migration, Origin, Remarks, Report};
use crate::Result;
use crate::encoding::schema::Traceable;
use crate::formats::Subtask;
use crate::state::{RestoredState, StateKind};

impl RestoredState {
    /// For a trial open, which compares the operator's states with `schemas` and says in `report` what it finds.
    pub fn for_trial(uid: &str, subtask: Subtask, schemas: &[Bytes], report: Report) -> Self {
        let mut state = Self::new(uid, subtask);
        state.schemas.trial = Some(report);
        schemas.iter().for_each(|it| state.schemas.add_origin(subtask, Vec::new(), Some(it)));
        state
    }

    pub fn is_trial(&self) -> bool {
        self.schemas.trial.is_some()
    }

    /// Call it before any state is declared.
    pub fn configure(&mut self, migrations: &[Migration], settings: &Settings) {
        self.schemas.configure(migrations, settings);
    }

    /// Notes a keyed state's schema for later snapshots, and fails if a stored one is not compatible. `Own` is what the
    /// state holds for a key or for an entry, with [`Migratable`](super::Migratable) around the job's types. There is
    /// a conversion if any stored schema differs at all.
    pub fn declare_keyed<K, Own>(&mut self, name: &str, kind: StateKind) -> Result<Option<Conversion>>
    where
        K: Serialize + DeserializeOwned + 'static,
        Own: Serialize + DeserializeOwned + 'static,
    {
        let ours = self.subtask.key_groups();
        let shares_keys = |origin: &Origin| {
            let theirs = origin.writer.key_groups();
            theirs.start < ours.end && ours.start < theirs.end
        };
        self.schemas.declare((name, kind), (Some(Traceable::of::<K>()), Traceable::of::<Own>()), &shares_keys)
    }

    /// As [`Self::declare_keyed`] for any other state, whose values it also converts. An empty one may change freely.
    pub fn declare<Stored>(&mut self, name: &str, kind: StateKind) -> Result<()>
    where
        Stored: Serialize + DeserializeOwned + 'static,
    {
        let has_values = |origin: &Origin| self.blocks.iter().any(|it| it.name == name && it.is_from(origin));
        match self.schemas.declare((name, kind), (None, Traceable::of::<Stored>()), &has_values)? {
            Some(conversion) if !conversion.migrated.is_empty() => self.rewrite::<Stored>(name, &conversion),
            _ => Ok(()),
        }
    }

    /// What must stay the same about an operator, such as a window's size. It is stored and compared too.
    pub fn declare_definition(&mut self, what: &str, definition: String) -> Result<()> {
        self.schemas.define(what, definition)
    }

    /// For a definition that may change. `revise` is given the stored ones, and returns the present one.
    pub fn revise_definition(
        &mut self,
        what: &str,
        revise: impl FnOnce(&[&str], &mut Remarks) -> String,
    ) -> Result<()> {
        let all = self.schemas.origins.iter().filter_map(|it| it.declarations()?.definitions.get(what));
        let mut remarks = Remarks::default();
        let definition = revise(&Vec::from_iter(all.map(String::as_str)), &mut remarks);
        self.schemas.declared.definitions.insert(what.to_owned(), definition);
        self.schemas.conclude(remarks)
    }

    /// Rewrites a keyed state's blocks, whose values are a `Stored`, so that they can be taken as the present type.
    pub fn convert_blocks<K, Stored>(&mut self, name: &str, conversion: &Conversion) -> Result<()>
    where
        K: Serialize + DeserializeOwned + 'static,
        Stored: Serialize + DeserializeOwned + 'static,
    {
        self.rewrite::<(K, Stored)>(name, conversion)
    }

    fn rewrite<T: Serialize + DeserializeOwned + 'static>(
        &mut self,
        name: &str,
        conversion: &Conversion,
    ) -> Result<()> {
        for block in self.blocks.iter_mut().filter(|block| block.name == name) {
            let mut bytes = Vec::with_capacity(block.bytes.len());
            conversion.rewrite::<T>(|origin| block.is_from(origin), &block.bytes, block.count, &mut bytes)?;
            block.bytes = bytes.into();
        }
        Ok(())
    }

    /// Ends the trial of a source or a sink, whose own `open` may declare more.
    pub fn leave_rest_unchecked(&self) {
        let schemas = &self.schemas;
        let rest = schemas.stored_names().filter(|name| !schemas.declared.states.contains_key(*name));
        let why =
            |name: &String| format!("{}, since a trial opens no source and no sink", schemas.subject(name));
        schemas.tell(Remarks { unchecked: rest.map(why).collect(), ..Remarks::default() });
    }

    /// All that was declared, for the operator's snapshots.
    pub fn declared_schemas(&self) -> Result<Option<Bytes>> {
        self.schemas.declared.encode()
    }
}
