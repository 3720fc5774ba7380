//! What a task knows that helps to find a fault. It may quote the job's data, so it is no metric.

use serde::{Deserialize, Serialize};

/// It travels to the JobManager with each heartbeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Diagnosis {
    /// What its source read last, once the task has failed or been cancelled.
    pub place: Option<String>,
    /// The hottest first.
    pub hot_keys: Vec<HotKey>,
    /// The largest first.
    pub states: Vec<StateSize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HotKey {
    pub key: String,
    /// Of the task's latest records, from 0 to 1.
    pub share: f32,
}

/// About how much memory one state of one subtask takes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StateSize {
    pub uid: String,
    /// `None` stands for all the operator's state that has no key.
    pub state: Option<String>,
    pub bytes: u64,
}

/// How many states a task reports.
const LARGEST_STATES: usize = 4;

impl Diagnosis {
    /// Replaces what was known of these states.
    pub fn note_sizes(&mut self, sizes: impl IntoIterator<Item = StateSize>) {
        for size in sizes {
            self.states.retain(|known| (&known.uid, &known.state) != (&size.uid, &size.state));
            self.states.push(size);
        }
        self.states.sort_by_key(|size| std::cmp::Reverse(size.bytes));
        self.states.truncate(LARGEST_STATES);
    }
}
