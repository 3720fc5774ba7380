//! Distinct values that groups have had of late. Most come again soon, and then need no search of the state.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::value::Packed;

const PLACES: usize = 8192;
/// Of a group's key and a value together, which bounds its memory.
const MOST_BYTES: usize = 46;

#[derive(Default)]
pub(super) struct Seen {
    places: Vec<Place>,
    /// A place of another era is empty.
    era: u64,
}

#[derive(Clone)]
#[repr(align(64))]
struct Place {
    era: u64,
    /// A bit for each call that has seen it.
    calls: i64,
    lengths: [u8; 2],
    bytes: [u8; MOST_BYTES],
}

impl Seen {
    /// Says whether it is known to have been noted before, for all these calls.
    #[inline]
    pub fn note(&mut self, group: &Packed, value: &Packed, calls: i64) -> bool {
        let length = group.len() + value.len();
        if length > MOST_BYTES {
            return false;
        }
        if self.places.is_empty() {
            self.places =
                vec![Place { era: u64::MAX, calls: 0, lengths: [0; 2], bytes: [0; MOST_BYTES] }; PLACES];
        }
        let place = &mut self.places[xxh3_64_with_seed(value, xxh3_64(group)) as usize % PLACES];
        let lengths = [group.len() as u8, value.len() as u8];
        let (its_group, its_value) = place.bytes[..length].split_at_mut(group.len());
        if place.era == self.era && place.lengths == lengths && *its_value == **value && *its_group == **group
        {
            let known = place.calls;
            place.calls |= calls;
            return place.calls == known;
        }
        its_group.copy_from_slice(group);
        its_value.copy_from_slice(value);
        (place.era, place.calls, place.lengths) = (self.era, calls, lengths);
        false
    }

    /// For when any value leaves the state.
    pub fn forget(&mut self) {
        self.era += 1;
    }
}
