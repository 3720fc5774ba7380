//! Where the tasks of one attempt of a region run.

use std::collections::BTreeMap;

use riffle_protocol::ids::TaskId;
use serde::{Deserialize, Serialize};

use crate::formats::Host;

/// The hosts of a region's tasks: at least of those that a TaskManager's own tasks have channels to or from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Peers {
    pub hosts: Vec<Host>,
    /// Indexes into `hosts`.
    pub host_of: BTreeMap<TaskId, u32>,
    /// If it is set the lists are empty, and this TaskManager has them or will.
    pub held_by: Option<Host>,
}
