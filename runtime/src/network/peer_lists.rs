//! The lists of where an attempt's tasks run, which TaskManagers hand on to each other.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use riffle_protocol::ids::{AttemptId, RegionId};
use tokio::sync::{Mutex, SetOnce};

use super::registry::Entry;
use super::{Endpoint, Network, client};
use crate::control::Peers;

pub(super) type ListId = (RegionId, AttemptId);

#[derive(Default)]
pub(super) struct Slot {
    list: SetOnce<Arc<Peers>>,
    /// So that only one of a TaskManager's tasks asks.
    asking: Mutex<()>,
}

impl Slot {
    /// Waits until a task here has the list.
    pub async fn encoded(&self) -> postcard::Result<Bytes> {
        postcard::to_stdvec(&**self.list.wait().await).map(Bytes::from)
    }
}

/// Other TaskManagers can get the list for as long as this is held.
pub(crate) struct PeerList {
    pub peers: Arc<Peers>,
    _offer: Arc<Entry<ListId, Slot>>,
}

impl Network {
    /// The list that a task was `told`, or that it was told where to get. `endpoint` hears of a holder that is lost.
    pub async fn peer_list(
        &self,
        id: ListId,
        told: Arc<Peers>,
        endpoint: &dyn Endpoint,
    ) -> io::Result<PeerList> {
        let slot = self.node.peer_lists.get(id, Slot::default);
        let asking = slot.asking.lock().await;
        let peers = match (&told.held_by, slot.list.get()) {
            (None, _) => told,
            (Some(_), Some(known)) => known.clone(),
            (Some(holder), None) => {
                Arc::new(client::ask_for_peers(&self.node, holder, id).await.inspect_err(|error| {
                    endpoint.connection_lost(&holder.id, &format!("{error} ({})", holder.address));
                })?)
            }
        };
        _ = slot.list.set(peers.clone());
        drop(asking);
        Ok(PeerList { peers, _offer: slot })
    }
}
