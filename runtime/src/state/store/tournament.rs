//! Finds which of a merge's cursors is next, with a tree of losers.
//!
//! Ranks are hashes, so the CPU cannot predict a comparison. A heap branches on each; here the path is known beforehand.

use std::hint::select_unpredictable;

use super::entry::Rank;

/// Cursors are ordered by their ranks, then by their keys' bytes, and then by their numbers.
pub(super) struct Tournament {
    /// By cursor. One that has ended has the highest, and loses every tie.
    ranks: Vec<Rank>,
    has_ended: Vec<bool>,
    /// The winner, and then the loser of each match. Those of node `n` come from `2n` and `2n + 1`, and the cursors
    /// follow the last node.
    nodes: Vec<usize>,
}

impl Tournament {
    /// `bytes_of` gives the key at which a cursor stands.
    pub fn new<'a>(ranks: &[Option<Rank>], bytes_of: impl Fn(usize) -> &'a [u8]) -> Self {
        let count = ranks.len();
        let mut this = Self {
            ranks: ranks.iter().map(|rank| rank.unwrap_or(Rank::MAX)).collect(),
            has_ended: ranks.iter().map(Option::is_none).collect(),
            nodes: vec![0; count],
        };
        let mut winners: Vec<_> = std::iter::repeat_n(0, count).chain(0..count).collect();
        for node in (1..count).rev() {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            let order = this.ranks[left].cmp(&this.ranks[right]);
            let left_wins = order.is_lt() || (order.is_eq() && this.wins_tie(left, right, &bytes_of));
            (winners[node], this.nodes[node]) = if left_wins { (left, right) } else { (right, left) };
            this.nodes[0] = winners[node];
        }
        this
    }

    /// The first cursor's rank and number, until all have ended.
    #[inline]
    pub fn winner(&self) -> Option<(Rank, usize)> {
        let &number = self.nodes.first()?;
        (!self.has_ended[number]).then(|| (self.ranks[number], number))
    }

    /// The winner has gone on to this rank, or has ended.
    #[inline]
    pub fn replace_winner<'a>(&mut self, next: Option<Rank>, bytes_of: impl Fn(usize) -> &'a [u8]) {
        let (mut winner, mut rank) = (self.nodes[0], next.unwrap_or(Rank::MAX));
        (self.ranks[winner], self.has_ended[winner]) = (rank, next.is_none());
        let mut node = (self.nodes.len() + winner) / 2;
        while node > 0 {
            let other = self.nodes[node];
            let other_rank = self.ranks[other];
            if other_rank != rank {
                let other_wins = other_rank < rank;
                self.nodes[node] = select_unpredictable(other_wins, winner, other);
                winner = select_unpredictable(other_wins, other, winner);
                rank = select_unpredictable(other_wins, other_rank, rank);
            } else if self.wins_tie(other, winner, &bytes_of) {
                (self.nodes[node], winner) = (winner, other);
            }
            node /= 2;
        }
        self.nodes[0] = winner;
    }

    fn wins_tie<'a>(&self, one: usize, other: usize, bytes_of: &impl Fn(usize) -> &'a [u8]) -> bool {
        !self.has_ended[one] && (self.has_ended[other] || (bytes_of(one), one) < (bytes_of(other), other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_all_entries_in_order_whatever_ties_and_ends_there_are() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in 0..40 {
            let list = |number| {
                let length = random.usize(..8);
                let entry = |_| ([0, 1, 1 << 64, Rank::MAX][random.usize(..4)], [random.u8(..3)], number);
                let mut list: Vec<_> = (0..length).map(entry).collect();
                list.sort_by(|a, b| b.cmp(a));
                list
            };
            let mut lists: Vec<_> = (0..count).map(list).collect();
            let mut expected = lists.concat();
            expected.sort();

            let ranks: Vec<_> = lists.iter().map(|list| Some(list.last()?.0)).collect();
            let mut tournament = Tournament::new(&ranks, |number| &lists[number].last().unwrap().1);
            let mut merged = Vec::new();
            while let Some((rank, number)) = tournament.winner() {
                merged.push((rank, lists[number].pop().unwrap().1, number));
                let next = lists[number].last().map(|entry| entry.0);
                tournament.replace_winner(next, |number| &lists[number].last().unwrap().1);
            }
            assert_eq!(merged, expected);
        }
    }
}
