//! The work that Riffle's jobs and the plain loops share. `flink/Jobs.java` defines the same for Flink.

pub mod churn;
pub mod large_state;
pub mod one_key;
pub mod orders;

use std::fmt;

/// The keys of the running sum.
pub const SUM_KEYS: u64 = 1_000_000;
/// The keys of the windows.
pub const WINDOW_KEYS: u64 = 10_000;
/// The length of a window.
pub const WINDOW_MS: u64 = 1000;
/// The events in a millisecond of event time: a thousand from each of two sources.
pub const EVENTS_PER_MS: u64 = 2000;
/// The job whose repeated records are counted prints a line after so many records of an operator.
pub const REPLAY_REPORT_EVERY: u64 = 10;

/// Turns consecutive numbers into ones that look random.
#[inline]
pub fn scramble(number: u64) -> u64 {
    let product = number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (product ^ (product >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33
}

/// The `index`th of a series of random numbers for each `seed`. No compression shrinks it.
#[inline]
pub fn noise(seed: u64, index: u64) -> u64 {
    let mix = |number: u64| (number ^ (number >> 32)).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    let mixed = mix(mix(seed.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(index + 1)));
    mixed ^ (mixed >> 32)
}

/// A key's [`noise`], as bytes.
pub fn payload(key: u64, words: u64) -> bytes::Bytes {
    let mut payload = Vec::with_capacity(8 * words as usize);
    (0..words).for_each(|index| payload.extend(noise(key, index).to_le_bytes()));
    payload.into()
}

/// One word of a [`payload`].
#[inline]
pub fn word_of(payload: &[u8], index: u64) -> u64 {
    u64::from_le_bytes(payload.as_chunks().0[index as usize])
}

/// Gives each key once for any `keys` consecutive numbers, and keeps neighbours apart.
#[inline]
pub fn spread(number: u64, keys: u64) -> u64 {
    const PRIME: u64 = 2_654_435_761;
    number % keys * PRIME % keys
}

/// What a key adds to its sum. It follows from the key, so the order in which records arrive changes no result.
#[inline]
pub fn amount(key: u64) -> u64 {
    key % 7 + 1
}

/// Stands for a word in a [`Tally`].
#[inline]
pub fn word_number(word: &str) -> u64 {
    word.len() as u64 * 256 + u64::from(word.as_bytes()[0])
}

/// The number of results, and a checksum of them that does not depend on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The number of results.
    pub count: u64,
    /// Their checksum.
    pub sum: u64,
}

impl Tally {
    /// Counts a result.
    #[inline]
    pub fn add(&mut self, key: u64, value: u64) {
        self.merge(Self { count: 1, sum: (key + 1).wrapping_mul(value) });
    }

    /// Counts the results of another subtask.
    #[inline]
    pub fn merge(&mut self, other: Self) {
        self.count = self.count.wrapping_add(other.count);
        self.sum = self.sum.wrapping_add(other.sum);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "RESULT {} {}", self.count, self.sum)
    }
}

/// Of a row, as a line of text.
pub fn checksum(row: &str) -> u64 {
    let mut checksum = flate2::Crc::new();
    checksum.update(row.as_bytes());
    checksum.sum().into()
}
