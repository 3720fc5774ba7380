//! The producer's side of data connections.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use riffle_protocol::ids::TaskManagerId;
use riffle_protocol::port::{Port, Seat};
use subtle::ConstantTimeEq;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::channel::SharedChannel;
use super::frame::{self, FrameReader, FrameWriter, Hello, Reply, Request, Route};
use super::{Endpoint, Message, Node, Payload};
use crate::control::PROTOCOL_VERSION;

/// Bounded by the credit that consumers grant.
type Replies = mpsc::UnboundedSender<(Reply, Bytes)>;

pub(super) async fn accept(listener: TcpListener, node: Arc<Node>) {
    let mut connections = JoinSet::new();
    let welcome = |stream, address, seat| {
        while connections.try_join_next().is_some() {}
        let node = node.clone();
        connections.spawn(async move {
            let Err(reason) = serve(stream, seat, &node).await else { return };
            tracing::debug!("The data connection from {address} ended: {reason}");
        });
    };
    Port::new(listener).accept_all(welcome).await;
}

async fn serve(stream: TcpStream, seat: Seat, node: &Node) -> io::Result<()> {
    let handshake = async {
        let (mut reader, mut writer) =
            frame::split(node.transport.accept(stream).await?, frame::MAX_HEADER_BYTES);
        greet(&mut reader, &mut writer, node).await.map(|peer| (peer, reader, writer))
    };
    let (peer, reader, writer) = seat.hold(handshake).await??;
    drop(seat);
    let (replies, outgoing) = mpsc::unbounded_channel();
    let mut feeds = HashMap::new();
    let result = tokio::select! {
        result = answer(reader, node, &mut feeds, &replies) => result,
        result = writer.write_all(outgoing) => result,
    };
    if let Err(reason) = &result {
        feeds.values().for_each(|feed| feed.channel.connection_lost(&peer, &reason.to_string()));
    }
    result
}

async fn greet(reader: &mut FrameReader, writer: &mut FrameWriter, node: &Node) -> io::Result<TaskManagerId> {
    let (hello, _) = reader.read::<Hello>().await?;
    let token_matches = |token: &str| bool::from(token.as_bytes().ct_eq(hello.token.as_bytes()));
    let refusal = if hello.protocol != PROTOCOL_VERSION {
        "it runs another version of the data protocol".to_owned()
    } else if !node.token.as_ref().is_none_or(|token| token_matches(token.expose())) {
        "the job's token does not match".to_owned()
    } else if hello.to != node.id {
        format!("that address now belongs to {}", node.id)
    } else {
        return writer.write_now(&Reply::Welcome).await.map(|()| hello.from);
    };
    writer.write_now(&Reply::Refused(refusal.clone())).await?;
    Err(io::Error::other(refusal))
}

async fn answer(
    mut reader: FrameReader,
    node: &Node,
    feeds: &mut HashMap<Route, Feed>,
    replies: &Replies,
) -> io::Result<()> {
    loop {
        match reader.read().await?.0 {
            Request::Open(route, id) => {
                drop(feeds.insert(route, Feed::start(route, node.channel(id), replies)))
            }
            Request::Release(route, credit) => {
                feeds.get(&route).iter().for_each(|feed| feed.channel.release(credit))
            }
            Request::Close(route) => drop(feeds.remove(&route)),
            Request::Peers(id) => {
                let slot = node.peer_lists.get(id, Default::default);
                tokio::select! {
                    list = slot.encoded() => drop(replies.send((Reply::Peers, list.map_err(io::Error::other)?))),
                    // The task that asks may be cancelled first.
                    ended = reader.read::<Request>() => return ended.map(drop),
                }
            }
        }
    }
}

/// Stands in for a remote consumer at a channel's end.
struct Feed {
    channel: SharedChannel,
    _pump: AbortOnDropHandle<Option<()>>,
}

impl Feed {
    fn start(route: Route, channel: SharedChannel, replies: &Replies) -> Self {
        let pump = tokio::spawn(pump(route, channel.clone(), replies.clone()));
        Self { channel, _pump: AbortOnDropHandle::new(pump) }
    }
}

async fn pump(route: Route, channel: SharedChannel, replies: Replies) -> Option<()> {
    let arrival = Arc::new(Notify::new());
    channel.attach_consumer(arrival.clone());
    loop {
        let frame = match channel.pop() {
            Some(Message::Data(Payload::Encoded(batch))) => (Reply::Data(route), batch),
            // The producer takes its consumer for local, so this peer is not the consumer.
            Some(Message::Data(Payload::Moved(..))) => return None,
            Some(Message::Barrier(checkpoint)) => (Reply::Barrier(route, checkpoint), Bytes::new()),
            Some(Message::EndOfData) => (Reply::EndOfData(route), Bytes::new()),
            None => {
                arrival.notified().await;
                continue;
            }
        };
        replies.send(frame).ok()?;
    }
}

impl Endpoint for Notify {
    fn wake(&self) {
        self.notify_one();
    }

    /// The pump ends with its connection.
    fn connection_lost(&self, _peer: &TaskManagerId, _reason: &str) {}
}
