//! Channels between tasks, within a process and between processes.
//!
//! A channel is a queue in the producer's process, which its two ends find by id, in either order. A consumer
//! elsewhere connects, and is sent all that is queued. The producer keeps within the consumer's [`Credit`], so a
//! connection is always read, and a slow channel holds up no other. An end that is dropped says nothing to the other.

mod channel;
mod client;
mod frame;
mod peer_lists;
mod registry;
mod server;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use channel::Channel;
use client::{Connection, ConnectionId};
use registry::Registry;
use riffle_protocol::config::Secret;
use riffle_protocol::ids::{RegionId, TaskManagerId};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::control::Transport;
use crate::formats::Host;

pub(crate) use channel::{ChannelId, Credit, Endpoint, Message, Payload, Receiver, Sender};
pub(crate) use frame::MAX_PAYLOAD_BYTES;
pub(crate) use peer_lists::PeerList;

/// One TaskManager's channels and connections. Dropping the last clone closes its port.
#[derive(Clone)]
pub(crate) struct Network {
    node: Arc<Node>,
    connections: Registry<ConnectionId, Connection>,
    /// Whether batches are encoded even within the process. Debug builds do so, and thus show what a cluster
    /// would make of a record type.
    encodes_locally: bool,
    _server: Option<Arc<AbortOnDropHandle<()>>>,
}

/// What the network's background work needs of its TaskManager.
struct Node {
    id: TaskManagerId,
    token: Option<Secret>,
    transport: Transport,
    /// The channels whose producers run here.
    channels: Registry<ChannelId, Channel>,
    peer_lists: Registry<peer_lists::ListId, peer_lists::Slot>,
}

impl Network {
    /// A network that no other process reaches.
    pub fn in_process(id: TaskManagerId) -> Self {
        Self::new(id, Transport::default(), None)
    }

    /// Serves consumers in other processes that know `token`. Call it inside the runtime.
    pub fn listen(
        listener: TcpListener,
        id: TaskManagerId,
        transport: Transport,
        token: Option<Secret>,
    ) -> Self {
        let network = Self::new(id, transport, token);
        let server = AbortOnDropHandle::new(tokio::spawn(server::accept(listener, network.node.clone())));
        Self { _server: Some(Arc::new(server)), ..network }
    }

    fn new(id: TaskManagerId, transport: Transport, token: Option<Secret>) -> Self {
        Self {
            node: Arc::new(Node {
                id,
                token,
                transport,
                channels: Registry::default(),
                peer_lists: Registry::default(),
            }),
            connections: Registry::default(),
            encodes_locally: cfg!(debug_assertions),
            _server: None,
        }
    }

    /// Sets whether batches are encoded within the process too. With `None` the build decides.
    pub fn encoding_locally(self, encodes: Option<bool>) -> Self {
        Self { encodes_locally: encodes.unwrap_or(self.encodes_locally), ..self }
    }

    /// The producer's end of a channel whose consumer runs on `consumer`.
    pub fn sender(&self, id: ChannelId, consumer: &Host, endpoint: Arc<dyn Endpoint>) -> Sender {
        let is_remote = consumer.id != self.node.id;
        Sender::new(self.node.channel(id), endpoint, self.encodes_locally || is_remote, is_remote)
    }

    /// The consumer's end of a channel whose producer runs on `producer`.
    pub fn receiver(
        &self,
        id: ChannelId,
        region: RegionId,
        producer: &Host,
        endpoint: Arc<dyn Endpoint>,
        runtime: &Handle,
    ) -> Receiver {
        if producer.id == self.node.id {
            return Receiver::local(self.node.channel(id), endpoint);
        }
        let key = ConnectionId { peer: producer.id.clone(), region, attempt: id.attempt };
        let connection = self.connections.get(key, || Connection::open(&self.node, producer, runtime));
        Receiver::remote(client::Subscription::new(connection, id, endpoint))
    }
}

impl Node {
    fn channel(&self, id: ChannelId) -> channel::SharedChannel {
        self.channels.get(id, Channel::default)
    }
}

#[cfg(test)]
impl Network {
    /// Whether no channel or connection is left.
    pub fn is_idle(&self) -> bool {
        self.node.channels.is_empty() && self.node.peer_lists.is_empty() && self.connections.is_empty()
    }
}
