//! What each TaskManager is told of where the other tasks of a region run.
//!
//! With an all-to-all edge each must know of all. So the JobManager sends the list of a large region only to one of them, and
//! the others get it from each other, along a tree.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use riffle_protocol::ids::TaskId;

use crate::control::Peers;
use crate::graph::Plan;
use crate::jobmanager::journal::Placement;

/// A TaskManager with up to this many channels gets a list of its own. The others share one of the whole region,
/// so that an all-to-all edge does not become an object for each channel.
const FEW_CHANNELS: usize = 64;
/// A list of more hosts goes along the tree.
const FEW_HOSTS: usize = 32;
/// How many TaskManagers get it from one.
const FAN_OUT: usize = 16;

/// Where the tasks of one attempt run.
pub(super) struct Directory<'a> {
    plan: &'a Plan,
    /// Sorted.
    tasks: &'a [TaskId],
    placement: &'a Placement,
    whole: OnceCell<Arc<Peers>>,
    /// The hosts that have been given the whole list, or told where to get it.
    holders: Vec<u32>,
}

impl<'a> Directory<'a> {
    pub fn new(plan: &'a Plan, tasks: &'a [TaskId], placement: &'a Placement) -> Self {
        Self { plan, tasks, placement, whole: OnceCell::new(), holders: Vec::new() }
    }

    /// Lists at least every task that has a channel to or from those at `indexes`, which are all those of one host.
    pub fn peers_of(&mut self, indexes: &[usize]) -> Arc<Peers> {
        let neighbours = indexes.iter().flat_map(|index| self.plan.neighbours(self.tasks[*index]));
        let neighbours: Vec<_> = neighbours.take(FEW_CHANNELS + 1).collect();
        if neighbours.len() <= FEW_CHANNELS {
            return self.list(neighbours.iter().filter_map(|task| self.tasks.binary_search(task).ok()));
        }
        let parent = self.holders.len().checked_sub(1).map(|others| self.holders[others / FAN_OUT]);
        self.holders.extend(indexes.first().map(|index| self.placement.slots[*index].0));
        match parent.filter(|_| self.placement.hosts.len() > FEW_HOSTS) {
            Some(parent) => {
                let held_by = Some(self.placement.hosts[parent as usize].clone());
                Arc::new(Peers { held_by, ..Peers::default() })
            }
            None => self.whole.get_or_init(|| self.list(0..self.tasks.len())).clone(),
        }
    }

    fn list(&self, indexes: impl Iterator<Item = usize>) -> Arc<Peers> {
        let (mut peers, mut listed) = (Peers::default(), BTreeMap::new());
        for index in indexes {
            let (host, _) = self.placement.slots[index];
            let position = *listed.entry(host).or_insert_with(|| {
                peers.hosts.push(self.placement.hosts[host as usize].clone());
                peers.hosts.len() as u32 - 1
            });
            peers.host_of.insert(self.tasks[index], position);
        }
        Arc::new(peers)
    }
}

#[cfg(test)]
mod tests {
    use riffle_protocol::ids::TaskManagerId;

    use super::*;
    use crate::formats::Host;
    use crate::graph::ShipStrategy;

    fn host(incarnation: u64) -> Host {
        Host { id: TaskManagerId { name: "pod".into(), incarnation }, address: String::new() }
    }

    #[test]
    fn of_all_to_all_one_host_gets_the_list_and_each_other_asks_an_earlier_one() {
        let plan = Plan::of(&[300, 300], &[(0, 1, ShipStrategy::Hash)]);
        let tasks: Vec<_> = plan.tasks().collect();
        let slots = tasks.iter().map(|task| (task.subtask, 0)).collect();
        let placement = Placement { hosts: (0..300).map(host).collect(), slots };
        let mut directory = Directory::new(&plan, &tasks, &placement);

        assert_eq!(directory.peers_of(&[0, 300]).host_of.len(), 600);
        let mut askers = [0; 300];
        for index in 1..300 {
            let Peers { hosts, host_of, held_by } = Peers::clone(&directory.peers_of(&[index, 300 + index]));
            let holder = held_by.unwrap().id.incarnation as usize;
            assert!(hosts.is_empty() && host_of.is_empty() && holder < index);
            askers[holder] += 1;
        }
        assert_eq!(askers.into_iter().max(), Some(FAN_OUT));
    }

    #[test]
    fn a_producer_hears_only_of_its_consumer_and_the_consumer_of_all() {
        let plan = Plan::of(&[300, 1], &[(0, 1, ShipStrategy::Rebalance)]);
        let tasks: Vec<_> = plan.tasks().collect();
        let placement = Placement {
            hosts: (0..=300).map(host).collect(),
            slots: (0..=300).rev().map(|host| (host, 0)).collect(),
        };
        let mut directory = Directory::new(&plan, &tasks, &placement);

        let only_the_consumer =
            Peers { hosts: vec![host(0)], host_of: [(tasks[300], 0)].into(), held_by: None };
        assert_eq!(*directory.peers_of(&[7]), only_the_consumer);
        let all = directory.peers_of(&[300]);
        for (task, on) in tasks.iter().zip((0..=300).rev()) {
            assert_eq!(all.hosts[all.host_of[task] as usize], host(on));
        }
    }
}
