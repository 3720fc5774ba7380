//! The operators, on the runtime's keyed state and timers. Each has a description, which the plan gives and all subtasks
//! share, and opens from that.

pub(crate) mod accumulators;
pub(crate) mod calc;
pub(crate) mod deduplicate;
mod entries;
pub(crate) mod group_aggregate;
pub(crate) mod join;
pub(crate) mod normalize;
pub(crate) mod over;
pub(crate) mod rank;
mod release;
mod seen;
pub(crate) mod sessions;
mod slots;
mod state;
pub(crate) mod temporal_join;
pub(crate) mod window_aggregate;

use std::time::Duration;

use riffle::{KeyedContext, KeyedRuntimeContext};

pub(crate) use self::release::Release;
use crate::row::{Row, Shape};
use crate::value::sort_key::{self, Direction};
use crate::value::{Packed, Value};

type Ctx<'a> = KeyedContext<'a, Packed, Row>;
pub(crate) type Runtime<'a> = KeyedRuntimeContext<'a, Packed>;

/// What every keyed operator is told.
#[derive(Clone)]
pub(crate) struct Setup {
    pub name: String,
    pub inputs: Vec<Layout>,
    pub output: Shape,
    pub ttl: Option<Duration>,
}

/// The values of the rows of one input.
#[derive(Clone)]
pub(crate) struct Layout {
    pub shape: Shape,
    /// What each means, with its type.
    pub columns: Vec<String>,
    pub updates: bool,
}

/// The positions by which rows are sorted.
#[derive(Clone)]
pub(crate) struct SortOrder(pub Vec<(usize, Direction)>);

impl SortOrder {
    #[inline]
    fn write(&self, row: &[Value], out: &mut Vec<u8>) {
        self.0.iter().for_each(|(position, direction)| sort_key::write(&row[*position], *direction, out));
    }

    /// Equal rows are in the order of `arrival`, which is the last eight bytes.
    #[inline]
    fn key(&self, row: &[Value], arrival: i64) -> Packed {
        Packed::build(|out| {
            self.write(row, out);
            out.extend(sort_key::of_int(arrival));
        })
    }
}

/// What a key of [`SortOrder::key`] has in common with those of equal rows.
fn without_arrival(key: &[u8]) -> &[u8] {
    &key[..key.len().saturating_sub(8)]
}
