//! A set of key ids.

use super::KeyId;

#[derive(Clone, Default)]
pub(super) struct Bits(Vec<u64>);

impl Bits {
    #[inline]
    pub fn has(&self, id: KeyId) -> bool {
        self.0.get(id / 64).is_some_and(|word| word & bit(id) != 0)
    }

    #[inline]
    pub fn add(&mut self, id: KeyId) {
        match self.0.get_mut(id / 64) {
            Some(word) => *word |= bit(id),
            None => self.add_beyond(id),
        }
    }

    #[cold]
    fn add_beyond(&mut self, id: KeyId) {
        self.0.resize(id / 64, 0);
        self.0.push(bit(id));
    }

    /// Says whether it had the id.
    #[inline]
    pub fn remove(&mut self, id: KeyId) -> bool {
        self.0.get_mut(id / 64).is_some_and(|word| std::mem::replace(word, *word & !bit(id)) & bit(id) != 0)
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Moves all of `other` here.
    pub fn absorb(&mut self, other: &mut Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&mut other.0).for_each(|(own, theirs)| *own |= std::mem::take(theirs));
    }

    /// The lowest id from the start of `id`'s word on.
    pub fn first_near(&self, id: KeyId) -> Option<KeyId> {
        let (index, word) = self.0.iter().enumerate().skip(id / 64).find(|(_, word)| **word != 0)?;
        Some(index * 64 + word.trailing_zeros() as usize)
    }
}

#[inline]
fn bit(id: KeyId) -> u64 {
    1 << (id % 64)
}
