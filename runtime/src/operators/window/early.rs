//! Firings before a window's end, at the times of Flink's `ContinuousEventTimeTrigger`. Unlike there, a window that has not
//! changed does not fire again.

use serde::{Deserialize, Serialize};

use super::panes::{Current, Panes, Rules, window_of};
use super::{Fold, WindowFunction};
use crate::state::from_first;
use crate::{Record, Result, Timestamp};

/// When a window next fires early. The store has this by its names.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Early {
    /// It never has, and no firing is set.
    #[default]
    Unset,
    At(Timestamp),
    /// It has had no record since it last did.
    Done,
}

impl Early {
    pub fn is_unset(&self) -> bool {
        *self == Self::Unset
    }

    /// That of two sessions that become one.
    pub fn merged(self, other: Self) -> Self {
        match (self, other) {
            (Self::At(one), Self::At(other)) => Self::At(one.min(other)),
            (Self::At(_), _) => self,
            _ => other,
        }
    }
}

impl<K: Record, T: Record, F: Fold<T>, W, Out: Record> Rules<K, T, F, W, Out>
where
    W: WindowFunction<K, F::Result, Out>,
{
    /// A window that is not yet due has been given the current record.
    pub(super) fn set_early_firing(
        &self,
        interval: i64,
        early: &mut Early,
        current: &mut Current<'_, K, Out>,
    ) {
        let next_after = |time: Timestamp| (time - time.rem_euclid(interval)).saturating_add(interval);
        let time = match *early {
            // As Java's remainder has it, also before 1970.
            Early::Unset => (current.timestamp - current.timestamp % interval).saturating_add(interval),
            Early::At(time) => time,
            Early::Done => next_after(self.time.max(Timestamp::MIN / 2)),
        };
        *early = Early::At(time);
        current.wake_at(time);
    }

    pub(super) fn fire_early(
        &mut self,
        time: Timestamp,
        panes: &Panes<F::Contents>,
        current: &mut Current<'_, K, Out>,
    ) -> Result<()> {
        let (key, mut outcome) = (current.key, Ok(()));
        panes.visit(&key, from_first, |leaf| {
            for index in 0..leaf.len() {
                match leaf[index].1.early {
                    // It is about to fire anyway, or has.
                    _ if window_of(leaf[index].0).max_timestamp() <= self.time => {}
                    Early::At(due) if due > time => current.wake_at(due),
                    Early::At(_) if outcome.is_ok() => {
                        let (bounds, pane) = &mut leaf.edit()[index];
                        pane.early = Early::Done;
                        outcome = self.fire_and_keep(*bounds, pane, current);
                    }
                    _ => {}
                }
            }
            outcome.is_ok()
        });
        outcome
    }
}
