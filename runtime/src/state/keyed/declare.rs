//! Opens a backend, and gives its states what a checkpoint held of them.
//!
//! A restore reads nothing from the store, unless a state's type or its time to live has changed: then each value is
//! rewritten. Snapshots of versions 1 and 2 hold their values themselves, and those are imported.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use riffle_protocol::config::Settings;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::KeyedBackend;
use super::eviction::Residency;
use super::hot_keys::HotKeys;
use super::stored_keys::{CachedKey, KeyCodec};
use crate::encoding::memory_of;
use crate::state::alarms::Alarms;
use crate::state::budget::Share;
use crate::state::codec::Codec;
use crate::state::restored::KeyedEntries;
use crate::state::rewrite::{Restamp, Rewrite};
use crate::state::shared::{Part, Shared};
use crate::state::snapshot::KeyedStateEntry;
use crate::state::store::{Host, SharedFolder, Store, TimeToLive};
use crate::state::values::Times;
use crate::state::{
    CheckBudget, KeyTable, Layout, Node, Pages, RestoredState, StateKind, StateServices, Trees, Values,
};
use crate::{Record, Result};

/// What a task gives its keyed state.
#[derive(Clone)]
pub(crate) struct StateHost {
    pub services: StateServices,
    pub folder: SharedFolder,
    pub task: Arc<dyn Host>,
}

/// Finds when an entry of a tree was written.
pub(crate) type StampOf<V> = fn(&mut V) -> &mut i64;

/// A state that has been declared, and is yet to be opened.
pub(crate) struct Declared {
    entry: KeyedStateEntry,
    /// The store may have values for it.
    is_kept: bool,
    rewrite: Rewrite,
}

/// What may be stored: it need be neither `Clone` nor `Send`.
pub(crate) trait Storable: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Storable for T {}

impl<K: Record + Eq> KeyedBackend<K> {
    pub fn open(host: &StateHost, settings: &Settings, restored: &mut RestoredState) -> Result<Self> {
        let inherited = restored.keyed_mut().take_runs();
        let shared = Rc::new(Shared {
            uid: restored.uid().to_owned(),
            store: Store::open(&host.services.stores, &host.folder, host.task.clone(), inherited)?.into(),
            host: host.task.clone(),
            budget: host.services.budget.clone(),
            on_changed_value: settings.on_changed_value,
            next_page: restored.keyed().next_page().into(),
        });
        Ok(Self {
            keys: KeyTable::new(),
            key_codec: KeyCodec::new(&shared)?,
            states: Vec::new(),
            columns: Vec::new(),
            pages: Vec::new(),
            page_owners: Vec::new(),
            residency: Residency::new(Share::of(&shared.budget)),
            batch: Vec::new(),
            records_from: None,
            firing: None,
            hot_keys: HotKeys::new(),
            checks: CheckBudget::default(),
            look_ups: 0,
            misses: 0,
            most_records: usize::MAX,
            shared,
        })
    }

    /// `Own` is what a key or an entry holds, with [`Migratable`](crate::state::Migratable) around the job's types.
    pub fn declare<Own: Storable>(
        &mut self,
        name: &str,
        layout: Layout,
        ttl_ms: Option<i64>,
        restored: &mut RestoredState,
    ) -> Result<Declared> {
        if let Some(other) = self.states.iter().find(|it| Part::Values.of(&it.name) == Part::Values.of(name))
        {
            return Err(match &other.name {
                other if other == name => format!("the state `{name}` is declared twice").into(),
                other => {
                    format!("the names of the states `{other}` and `{name}` have one hash; change one").into()
                }
            });
        }
        let inherited = restored.claim_keyed::<(K, Own)>(name, layout)?;
        if !inherited.is_kept && restored.keyed().names().any(|it| it == name) {
            self.drop_stored(name)?;
        }
        let conversion = restored.declare_keyed::<K, Own>(name, layout.kind())?;
        let may_lack_pages = ttl_ms.is_some() || inherited.may_lack_pages;
        let entry = KeyedStateEntry { name: name.to_owned(), layout, count: 0, ttl_ms, may_lack_pages };
        Ok(Declared {
            entry,
            is_kept: inherited.is_kept,
            rewrite: Rewrite::new(conversion, inherited, ttl_ms, self.shared.host.now()),
        })
    }

    /// Declares a value for each key. `Own` is `V` with `Migratable` around the job's types.
    pub fn values<V: Storable, Own: Storable>(
        &mut self,
        name: &str,
        ttl_ms: Option<i64>,
        restored: &mut RestoredState,
    ) -> Result<Rc<RefCell<Values<V>>>> {
        let state = self.declare::<Own>(name, Layout::Value, ttl_ms, restored)?;
        let values = self.column::<V, Own>(&state, None)?;
        self.import::<V, Own>(&state, restored, |key, value| {
            values.borrow_mut().note_change(key.id, key.now);
            match values.borrow_mut().modify(key.id, |place| place.replace(value)) {
                Some(_) => Err("two stored keys are now equal, so the key's type has changed".into()),
                None => Ok(()),
            }
        })?;
        // Up to version 2, when each value was written is a state of its own.
        let times = format!("{name}/ttl");
        if ttl_ms.is_none() {
            restored.discard(&times);
            return Ok(values);
        }
        self.import_as(&times, StateKind::KeyedValue, restored, |key, written| {
            values.borrow_mut().note_change(key.id, written);
            Ok(())
        })?;
        Ok(values)
    }

    /// Opens a state as a tree for each key. `Own` is `V` with `Migratable` around the job's types.
    pub fn trees<S: Storable, V: Storable, Own: Storable>(
        &mut self,
        state: &Declared,
        stamp_of: Option<StampOf<V>>,
    ) -> Result<Trees<S, V>> {
        let restamp = |node: &mut Node<S, V>, renew: &dyn Fn(&mut i64) -> bool| {
            if let (Node::Entries(entries), Some(stamp_of)) = (node, stamp_of) {
                entries.retain_mut(|(_, value)| renew(stamp_of(value)));
            }
        };
        let roots = self.column::<Node<S, V>, Node<S, Own>>(state, Some(&restamp))?;
        let pages = self.pages_of::<Node<S, V>, Node<S, Own>>(state, Part::Pages, Some(&restamp))?;
        let subkeys = Codec::new(&state.entry.name, &self.shared)?;
        Ok(Trees::new(roots, pages, subkeys, memory_of, self.shared.clone()))
    }

    /// More pages for a state, which its values name.
    pub fn chunks<C: Storable, Own: Storable>(&mut self, state: &Declared) -> Result<Rc<RefCell<Pages<C>>>> {
        self.pages_of::<C, Own>(state, Part::Chunks, None)
    }

    fn column<V: Storable, Own: Storable>(
        &mut self,
        state: &Declared,
        restamp: Option<&Restamp<'_, V>>,
    ) -> Result<Rc<RefCell<Values<V>>>> {
        let KeyedStateEntry { name, ttl_ms, .. } = &state.entry;
        let times = match *ttl_ms {
            _ if state.entry.layout.has_alarms() => {
                Times::Alarms(Alarms::new(Part::WakeUps.of(name), state.is_kept))
            }
            Some(ttl_ms) => Times::Written { ttl_ms, at: Vec::new(), hand: 0 },
            None => Times::None,
        };
        let codec = self.prepare::<V, Own>(state, Part::Values, restamp)?;
        let values = Rc::new(RefCell::new(Values::new(
            Part::Values.of(name),
            state.is_kept,
            times,
            codec,
            self.shared.clone(),
        )));
        self.states.push(state.entry.clone());
        self.columns.push(values.clone());
        Ok(values)
    }

    fn pages_of<N: Storable, Own: Storable>(
        &mut self,
        state: &Declared,
        part: Part,
        restamp: Option<&Restamp<'_, N>>,
    ) -> Result<Rc<RefCell<Pages<N>>>> {
        let KeyedStateEntry { name, ttl_ms, may_lack_pages, .. } = &state.entry;
        let codec = self.prepare::<N, Own>(state, part, restamp)?;
        let pages = Pages::new(part.of(name), *ttl_ms, *may_lack_pages, codec, self.shared.clone());
        let pages = Rc::new(RefCell::new(pages));
        self.pages.push(pages.clone());
        self.page_owners.push(name.clone());
        Ok(pages)
    }

    /// Brings what the store has of a part up to date.
    fn prepare<V: Storable, Own: Storable>(
        &mut self,
        Declared { entry, rewrite, .. }: &Declared,
        part: Part,
        restamp: Option<&Restamp<'_, V>>,
    ) -> Result<Codec<V>> {
        let (state, mut codec) = (part.of(&entry.name), Codec::new(&entry.name, &self.shared)?);
        let mut store = self.shared.store.borrow_mut();
        rewrite.apply::<V, Own>(&mut store, state, &mut codec, restamp)?;
        if let Some(millis) = entry.ttl_ms {
            store.set_time_to_live(state, TimeToLive { millis });
        }
        Ok(codec)
    }

    /// Gives `insert` the values that snapshots of versions 1 and 2 have for the state.
    pub fn import<Old: Storable, Own: Storable>(
        &mut self,
        Declared { entry, rewrite, .. }: &Declared,
        restored: &mut RestoredState,
        insert: impl FnMut(&CachedKey<'_, K>, Old) -> Result<()>,
    ) -> Result<()> {
        if let Some(conversion) = rewrite.conversion() {
            restored.convert_blocks::<K, Own>(&entry.name, conversion)?;
        }
        self.import_as(&entry.name, entry.layout.kind(), restored, insert)
    }

    fn import_as<Old: Storable>(
        &mut self,
        name: &str,
        kind: StateKind,
        restored: &mut RestoredState,
        mut insert: impl FnMut(&CachedKey<'_, K>, Old) -> Result<()>,
    ) -> Result<()> {
        let (mut ids, now) = (Vec::new(), self.shared.host.now());
        restored.take_keyed(name, kind, |KeyedEntries { hashes, keys, values }| {
            self.keys.find_all::<K>(hashes, keys.drain(..).map(Cow::Owned), &mut ids);
            self.begin_batch(&ids)?;
            for (&id, value) in ids.iter().zip(values.drain(..)) {
                self.keys.key(id).map_or(Ok(()), |key| insert(&CachedKey { id, key, now }, value))?;
            }
            self.end_batch()
        })
    }
}
