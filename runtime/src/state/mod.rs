//! Operator state: the keyed backend, snapshots, and restores.

mod alarms;
mod bits;
mod budget;
mod codec;
mod embedding;
mod encoders;
mod inherited;
mod key_index;
mod keyed;
mod keys;
mod pages;
mod reader;
mod restored;
mod rewrite;
mod schema;
mod shared;
mod snapshot;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod values;

pub(crate) use budget::StateServices;
pub(crate) use embedding::embed_files;
pub(crate) use encoders::{CHECKS_EARLY, CheckBudget, ListEncoder, PairEncoder};
pub(crate) use keyed::{CachedKey, KeyCursor, KeyedBackend, KeyedState, StateHost, Storable, position_of};
pub(crate) use keys::{KeyId, KeyTable, ShortHash};
pub(crate) use pages::Pages;
pub(crate) use reader::{Row, StateReader};
pub(crate) use restored::RestoredState;
pub(crate) use rewrite::UNTIMED;
pub use schema::Remarks;
pub(crate) use schema::{Conversion, Migratable, Migration, Report, read_schemas};
pub(crate) use shared::CurrentKey;
pub(crate) use snapshot::{InFlightPlace, Layout, Snapshot, SnapshotWriter, StateKind};
pub(crate) use store::{Damage, Host, Parsed, SharedFolder, frame, put_number, take_bytes, take_number};
pub(crate) use tree::{Leaf, Node, Trees, at_last, from_first};
pub(crate) use values::Values;
