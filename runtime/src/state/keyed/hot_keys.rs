//! Finds a subtask's most frequent keys in a sample of its records.
//!
//! The sample takes a few hundred records a second however many there are, so it costs a fast job nothing.

use std::collections::{HashMap, VecDeque};

use crate::state::ShortHash;

/// How many of the latest samples count. A share is then right to about 3 points.
const WINDOW: usize = 1024;
/// The samples between two calls of [`HotKeys::adapt`].
const SAMPLES_PER_TURN: usize = 50;
const NAMED_KEYS: usize = 5;
/// A key with less is not hot.
const LEAST_SHARE: f32 = 0.02;

pub(super) struct HotKeys<K> {
    /// Oldest first.
    samples: VecDeque<u32>,
    /// By hash. Only a key that was seen twice is worth a copy.
    counts: HashMap<u32, (usize, Option<K>)>,
    /// About one in this many records is sampled. The gaps are random, so that no period in the data misleads.
    stride: usize,
    /// The records before the next sample.
    gap: usize,
    random: fastrand::Rng,
    /// In this turn.
    records: usize,
    sampled: usize,
}

impl<K: Clone> HotKeys<K> {
    pub fn new() -> Self {
        let (samples, counts, random) = Default::default();
        Self { samples, counts, stride: 1, gap: 0, random, records: 0, sampled: 0 }
    }

    /// Takes the hashes of a batch's keys. `key_at` finds a key by its record's index.
    #[inline]
    pub fn observe<'a>(&mut self, hashes: &[ShortHash], key_at: impl Fn(usize) -> Option<&'a K>)
    where
        K: 'a,
    {
        self.records += hashes.len();
        while let Some(hash) = hashes.get(self.gap) {
            self.sample(hash.0, key_at(self.gap));
        }
        self.gap -= hashes.len();
    }

    #[inline(never)]
    fn sample(&mut self, hash: u32, key: Option<&K>) {
        let (count, copy) = self.counts.entry(hash).or_insert((0, None));
        *count += 1;
        if *count > 1 && copy.is_none() {
            *copy = key.cloned();
        }
        self.samples.push_back(hash);
        if self.samples.len() > WINDOW
            && let Some(oldest) = self.samples.pop_front()
            && let Some((count, _)) = self.counts.get_mut(&oldest)
        {
            *count -= 1;
            if *count == 0 {
                self.counts.remove(&oldest);
            }
        }
        self.sampled += 1;
        if self.sampled > 2 * SAMPLES_PER_TURN {
            // The records come faster than in the last turn.
            (self.stride, self.sampled) = (self.stride * 4, 0);
        }
        self.gap += self.random.usize(1..2 * self.stride);
    }

    /// Ends a turn, of which there are a few each second.
    pub fn adapt(&mut self) {
        self.stride = (std::mem::take(&mut self.records) / SAMPLES_PER_TURN).max(1);
        (self.gap, self.sampled) = (self.gap.min(2 * self.stride), 0);
    }

    /// The hottest first, each with its share.
    pub fn hottest(&self) -> Vec<(&K, f32)> {
        let share = |count: usize| count as f32 / self.samples.len() as f32;
        let keys = self.counts.values().filter_map(|(count, key)| Some((key.as_ref()?, share(*count))));
        let mut hot: Vec<_> = keys.filter(|(_, share)| *share >= LEAST_SHARE).collect();
        hot.sort_by(|a, b| b.1.total_cmp(&a.1));
        hot.truncate(NAMED_KEYS);
        hot
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_follow_the_latest_records_at_any_rate_and_in_spite_of_a_period() {
        for records_per_turn in [10, 1_000, 20_000] {
            let (mut hot, mut number) =
                (HotKeys { random: fastrand::Rng::with_seed(1), ..HotKeys::new() }, 100);
            for turn in 0..150 {
                let keys: Vec<u32> = std::iter::repeat_with(|| {
                    number += 1;
                    match number % 10 {
                        _ if turn < 20 => 3,
                        0..5 => 1,
                        5..7 => 2,
                        _ => number,
                    }
                })
                .take(records_per_turn)
                .collect();
                for batch in keys.chunks(256) {
                    hot.observe(&Vec::from_iter(batch.iter().map(|key| ShortHash(*key))), |at| batch.get(at));
                }
                hot.adapt();
            }
            let [(&1, first), (&2, second)] = hot.hottest()[..] else { panic!("{:?}", hot.hottest()) };
            assert!((first - 0.5).abs() < 0.06 && (second - 0.2).abs() < 0.06, "{first}, {second}");
            assert!(hot.counts.len() <= WINDOW && hot.stride == (records_per_turn / 50).max(1));
        }
    }
}
