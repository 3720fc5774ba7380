//! A map for each key.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ttl::{Expiry, Stamped, Ttl};
use crate::state::{CurrentKey, Layout, Leaf, Migratable, Trees, from_first};
use crate::{KeyedContext, KeyedRuntimeContext, Record, Result};

/// As snapshots of versions 1 and 2 have a map.
type WholeMap<M, V> = BTreeMap<M, Stamped<V>>;

/// A checkpointed, sorted map for each key of the stream. The context says whose map is meant, and an empty map
/// takes no memory. One key's map may be larger than memory.
///
/// ```
/// use riffle::{KeyedContext, MapState};
///
/// fn count_visit(visits: &mut MapState<String, u64>, page: String, ctx: &KeyedContext<String, u64>) {
///     visits.modify(ctx, page, |count| *count.get_or_insert(0) += 1);
/// }
/// ```
pub struct MapState<M, V> {
    maps: Trees<M, Stamped<V>>,
    ttl: Option<Ttl>,
}

impl<K: Record + Eq> KeyedRuntimeContext<'_, K> {
    /// Declares a map for each key, with what the checkpoint held under `name`.
    pub fn map_state<M, V>(&mut self, name: &str) -> Result<MapState<M, V>>
    where
        M: Ord + Serialize + DeserializeOwned + 'static,
        V: Serialize + DeserializeOwned + 'static,
    {
        self.declare_map(name, None)
    }

    /// As [`map_state`](Self::map_state), for entries that expire.
    pub fn map_state_with_ttl<M, V>(&mut self, name: &str, ttl: Ttl) -> Result<MapState<M, V>>
    where
        M: Ord + Serialize + DeserializeOwned + 'static,
        V: Serialize + DeserializeOwned + 'static,
    {
        self.declare_map(name, Some(ttl))
    }

    fn declare_map<M, V>(&mut self, name: &str, ttl: Option<Ttl>) -> Result<MapState<M, V>>
    where
        M: Ord + Serialize + DeserializeOwned + 'static,
        V: Serialize + DeserializeOwned + 'static,
    {
        self.expires |= ttl.is_some();
        let (backend, restored) = (&mut self.backend, &mut self.runtime.operator.restored);
        let ttl_ms = ttl.map(|ttl| ttl.lifetime_ms);
        let state = backend.declare::<(M, Migratable<V>)>(name, Layout::Map, ttl_ms, restored)?;
        let maps = backend.trees::<M, Stamped<V>, Stamped<Migratable<V>>>(&state, Some(|it| &mut it.1))?;
        backend.import::<WholeMap<M, V>, WholeMap<M, Migratable<V>>>(&state, restored, |key, entries| {
            for (subkey, (value, touched)) in entries {
                maps.push(key, subkey, (value, Expiry { ttl, now: key.now() }.adopt(touched)));
            }
            Ok(())
        })?;
        Ok(MapState { maps, ttl })
    }
}

impl<M: Ord, V> MapState<M, V> {
    /// A copy of the value of `key`.
    pub fn get<K, Out, Q: Ord + ?Sized>(&self, ctx: &KeyedContext<'_, K, Out>, key: &Q) -> Option<V>
    where
        M: Borrow<Q>,
        V: Clone,
    {
        self.read(ctx, key, V::clone)
    }

    /// Whether `key` has a value.
    pub fn contains<K, Out, Q: Ord + ?Sized>(&self, ctx: &KeyedContext<'_, K, Out>, key: &Q) -> bool
    where
        M: Borrow<Q>,
    {
        self.read(ctx, key, |_| ()).is_some()
    }

    /// Sets the value of `key`.
    pub fn put<K, Out>(&mut self, ctx: &KeyedContext<'_, K, Out>, key: M, value: V) {
        self.modify(ctx, key, |place| *place = Some(value));
    }

    /// Removes the value of `key`, and returns it.
    pub fn remove<K, Out, Q: Ord + ?Sized>(&mut self, ctx: &KeyedContext<'_, K, Out>, key: &Q) -> Option<V>
    where
        M: Borrow<Q>,
    {
        self.maps.at(
            ctx,
            |bound| bound.borrow() <= key,
            |leaf| {
                let index = find(leaf, key).ok()?;
                let (_, (value, touched)) = leaf.edit().remove(index);
                self.expiry(ctx).is_alive(touched).then_some(value)
            },
        )
    }

    /// Reads or changes the value of `key` in place. For a time to live, this is a write.
    pub fn modify<K, Out, R>(
        &mut self,
        ctx: &KeyedContext<'_, K, Out>,
        key: M,
        change: impl FnOnce(&mut Option<V>) -> R,
    ) -> R {
        // The search borrows the key, and the leaf then takes it.
        let (key, expiry) = (RefCell::new(Some(key)), self.expiry(ctx));
        let is_reached = |bound: &M| RefCell::borrow(&key).as_ref().is_some_and(|key| bound <= key);
        let result = self.maps.at(ctx, is_reached, |leaf| {
            let (mut key, mut value) = (key.take()?, None);
            expiry.make_room(leaf);
            let found = find(leaf, &key);
            if let Ok(index) = found {
                let (known, (old, touched)) = leaf.edit().swap_remove(index);
                (key, value) = (known, expiry.is_alive(touched).then_some(old));
            }
            let result = change(&mut value);
            put_back(leaf, found, value.map(|value| (key, (value, expiry.touch()))));
            Some(result)
        });
        result.expect("a visit calls its function at least once")
    }

    /// A copy of the entries, sorted.
    pub fn entries<K, Out>(&self, ctx: &KeyedContext<'_, K, Out>) -> Vec<(M, V)>
    where
        M: Clone,
        V: Clone,
    {
        let mut entries = Vec::new();
        self.maps.visit(ctx, from_first, |leaf| {
            self.expiry(ctx).read_all(leaf);
            entries.extend(leaf.iter().map(|(key, (value, _))| (key.clone(), value.clone())));
            true
        });
        entries
    }

    /// Visits the entries in order, and keeps those for which `keep` is true. For a time to live, this is a read.
    pub fn retain<K, Out>(
        &mut self,
        ctx: &KeyedContext<'_, K, Out>,
        mut keep: impl FnMut(&M, &mut V) -> bool,
    ) {
        self.maps.visit(ctx, from_first, |leaf| {
            self.expiry(ctx).read_all(leaf);
            leaf.edit().retain_mut(|(key, (value, _))| keep(key, value));
            true
        });
    }

    /// Whether there are no entries.
    pub fn is_empty<K, Out>(&self, ctx: &KeyedContext<'_, K, Out>) -> bool {
        let (expiry, mut is_empty) = (self.expiry(ctx), true);
        self.maps.visit(ctx, from_first, |leaf| {
            is_empty = leaf.remove_while(|(_, (_, touched))| !expiry.is_alive(*touched));
            is_empty
        });
        is_empty
    }

    /// Removes the entries.
    pub fn clear<K, Out>(&mut self, ctx: &KeyedContext<'_, K, Out>) {
        self.maps.clear(ctx);
    }

    /// Sets the value of `key`, if `next` gives one for what it has. Otherwise there is nothing for a checkpoint to store.
    #[doc(hidden)]
    #[inline]
    pub fn put_if<K, Out>(
        &mut self,
        ctx: &KeyedContext<'_, K, Out>,
        key: &M,
        next: impl FnOnce(Option<&V>) -> Option<V>,
    ) where
        M: Clone,
    {
        let expiry = self.expiry(ctx);
        self.maps.at(
            ctx,
            |bound| bound <= key,
            |leaf| {
                expiry.make_room(leaf);
                let found = find(leaf, key);
                let known =
                    found.ok().map(|index| &leaf[index].1).filter(|(_, touched)| expiry.is_alive(*touched));
                match (next(known.map(|(value, _)| value)), found) {
                    (Some(value), Ok(index)) => leaf.edit()[index].1 = (value, expiry.touch()),
                    (Some(value), Err(index)) => leaf.insert(index, key.clone(), (value, expiry.touch())),
                    (None, _) => {}
                }
            },
        );
    }

    /// Gives `each` the entries from `start` on, in order, until it returns false.
    #[doc(hidden)]
    pub fn scan<K, Out>(
        &self,
        ctx: &KeyedContext<'_, K, Out>,
        start: &M,
        mut each: impl FnMut(&M, &V) -> bool,
    ) {
        let expiry = self.expiry(ctx);
        self.maps.visit(
            ctx,
            |bound| bound <= start,
            |leaf| {
                let rest = leaf[leaf.partition_point(|(key, _)| key < start)..].iter();
                rest.filter(|(_, (_, touched))| expiry.is_alive(*touched))
                    .all(|(key, (value, _))| each(key, value))
            },
        );
    }

    /// Removes the entries from `start` on, up to the first that is not `is_gone`.
    #[doc(hidden)]
    pub fn remove_run<K, Out>(
        &mut self,
        ctx: &KeyedContext<'_, K, Out>,
        start: &M,
        is_gone: impl Fn(&M) -> bool,
    ) {
        self.maps.visit(
            ctx,
            |bound| bound <= start,
            |leaf| {
                let first = leaf.partition_point(|(key, _)| key < start);
                let end = first + leaf[first..].iter().take_while(|(key, _)| is_gone(key)).count();
                if first < end {
                    leaf.edit().drain(first..end);
                }
                first == leaf.len()
            },
        );
    }

    fn read<Q: Ord + ?Sized, R>(
        &self,
        ctx: &impl CurrentKey,
        key: &Q,
        read: impl FnOnce(&V) -> R,
    ) -> Option<R>
    where
        M: Borrow<Q>,
    {
        let expiry = self.expiry(ctx);
        self.maps.at(
            ctx,
            |bound| bound.borrow() <= key,
            |leaf| {
                let index = find(leaf, key).ok().filter(|&index| expiry.is_alive(leaf[index].1.1))?;
                if let Some(now) = expiry.renewal() {
                    leaf.edit()[index].1.1 = now;
                }
                Some(read(&leaf[index].1.0))
            },
        )
    }

    #[inline]
    fn expiry(&self, key: &impl CurrentKey) -> Expiry {
        Expiry { ttl: self.ttl, now: key.now() }
    }
}

#[inline]
fn find<M: Borrow<Q>, Q: Ord + ?Sized, V>(entries: &[(M, V)], key: &Q) -> Result<usize, usize> {
    entries.binary_search_by(|(known, _)| known.borrow().cmp(key))
}

/// Undoes a `swap_remove` at what was `found`, with or without an entry in that place.
#[inline]
fn put_back<M, V>(leaf: &mut Leaf<'_, M, V>, found: Result<usize, usize>, entry: Option<(M, V)>) {
    match (found, entry) {
        (Ok(index), Some(entry)) => {
            let last = leaf.len();
            leaf.edit().push(entry);
            leaf.edit().swap(index, last);
        }
        (Ok(index), None) if index < leaf.len() => leaf.edit()[index..].rotate_left(1),
        (Err(index), Some((key, value))) => leaf.insert(index, key, value),
        (_, None) => {}
    }
}
