//! The consumer's side of data connections.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use riffle_protocol::ids::{AttemptId, RegionId, TaskManagerId};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::channel::Channel;
use super::frame::{self, FrameReader, FrameWriter, Hello, Reply, Request, Route};
use super::peer_lists::ListId;
use super::registry::Entry;
use super::{ChannelId, Credit, Endpoint, Message, Node, Payload};
use crate::control::{PROTOCOL_VERSION, Peers, Transport};
use crate::formats::Host;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A crowded port closes connections that have yet to show the token, so one is tried this often.
const INTRODUCTIONS: u32 = 5;
/// How long a connection that is needed no more waits for the peer to close it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);
const UNASKED: &str = "it sent what was not asked for";

/// Each attempt connects anew, so none inherits a connection that a partition left half dead.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ConnectionId {
    pub peer: TaskManagerId,
    pub region: RegionId,
    pub attempt: AttemptId,
}

/// Closes when it is dropped.
pub(super) struct Connection {
    peer: TaskManagerId,
    /// Bounded by the batches that were received.
    requests: mpsc::UnboundedSender<(Request, Bytes)>,
    routes: Arc<Mutex<Routes>>,
    _in_use: oneshot::Sender<()>,
}

#[derive(Default)]
struct Routes {
    next: Route,
    open: HashMap<Route, Arc<Channel>>,
    /// Why the connection ended.
    lost: Option<String>,
}

impl Connection {
    pub fn open(node: &Node, host: &Host, runtime: &Handle) -> Self {
        let hello = hello(node, host);
        let (requests, outgoing) = mpsc::unbounded_channel();
        let (in_use, released) = oneshot::channel();
        let routes = Arc::<Mutex<Routes>>::default();
        let connection = Self { peer: host.id.clone(), requests, routes: routes.clone(), _in_use: in_use };
        let (address, transport) = (host.address.clone(), node.transport.clone());
        runtime.spawn(async move {
            let given_up = async {
                released.await.ok();
                tokio::time::sleep(CLOSE_TIMEOUT).await;
            };
            tokio::select! {
                Err(error) = run(&address, &transport, &hello, outgoing, &routes) => {
                    let reason = format!("{error} ({address})");
                    let mut routes = routes.lock();
                    routes.open.values().for_each(|channel| channel.connection_lost(&hello.to, &reason));
                    routes.lost = Some(reason);
                }
                () = given_up => {}
            }
        });
        connection
    }

    /// If the connection has ended, its tasks have been told.
    fn request(&self, request: Request) {
        self.requests.send((request, Bytes::new())).ok();
    }
}

fn hello(node: &Node, host: &Host) -> Hello {
    let token = node.token.as_ref().map_or("", |token| token.expose()).to_owned();
    Hello { protocol: PROTOCOL_VERSION, token, from: node.id.clone(), to: host.id.clone() }
}

/// Waits until `holder` has the list.
pub(super) async fn ask_for_peers(node: &Node, holder: &Host, id: ListId) -> io::Result<Peers> {
    let (mut reader, mut writer) = connect(&holder.address, &node.transport, &hello(node, holder)).await?;
    writer.write_now(&Request::Peers(id)).await?;
    match reader.read().await? {
        (Reply::Peers, list) => postcard::from_bytes(&list).map_err(io::Error::other),
        _ => Err(io::Error::other(UNASKED)),
    }
}

async fn run(
    address: &str,
    transport: &Transport,
    hello: &Hello,
    outgoing: mpsc::UnboundedReceiver<(Request, Bytes)>,
    routes: &Mutex<Routes>,
) -> io::Result<()> {
    let (reader, writer) = connect(address, transport, hello).await?;
    // Reading goes on after the last request. Closing with unread data would reset the connection, and the peer
    // might lose the requests that tell it that nothing is wrong.
    tokio::try_join!(writer.write_all(outgoing), deliver(reader, routes)).map(drop)
}

async fn connect(
    address: &str,
    transport: &Transport,
    hello: &Hello,
) -> io::Result<(FrameReader, FrameWriter)> {
    let mut tries = 1;
    loop {
        match introduce(address, transport, hello).await {
            Err(error) if is_turned_away(&error) && tries < INTRODUCTIONS => tries += 1,
            halves => return halves,
        }
    }
}

async fn introduce(
    address: &str,
    transport: &Transport,
    hello: &Hello,
) -> io::Result<(FrameReader, FrameWriter)> {
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
    let (mut reader, mut writer) =
        frame::split(transport.connect(stream).await?, frame::MAX_HEADER_BYTES + frame::MAX_PAYLOAD_BYTES);
    writer.write_now(hello).await?;
    match reader.read().await? {
        (Reply::Refused(reason), _) => Err(io::Error::other(format!("it refused the connection: {reason}"))),
        _ => Ok((reader, writer)),
    }
}

fn is_turned_away(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

async fn deliver(mut reader: FrameReader, routes: &Mutex<Routes>) -> io::Result<()> {
    loop {
        let (route, message) = match reader.read().await? {
            (Reply::Data(route), batch) => (route, Message::Data(Payload::Encoded(batch))),
            (Reply::Barrier(route, checkpoint), _) => (route, Message::Barrier(checkpoint)),
            (Reply::EndOfData(route), _) => (route, Message::EndOfData),
            (Reply::Welcome | Reply::Refused(_) | Reply::Peers, _) => return Err(io::Error::other(UNASKED)),
        };
        if let Some(channel) = routes.lock().open.get(&route) {
            channel.push(message);
        }
    }
}

/// One channel on a connection.
pub(super) struct Subscription {
    connection: Arc<Entry<ConnectionId, Connection>>,
    route: Route,
    channel: Arc<Channel>,
}

impl Subscription {
    pub fn new(
        connection: Arc<Entry<ConnectionId, Connection>>,
        id: ChannelId,
        endpoint: Arc<dyn Endpoint>,
    ) -> Self {
        let channel = Arc::new(Channel::default());
        channel.attach_consumer(endpoint);
        let mut routes = connection.routes.lock();
        let route = routes.next;
        routes.next += 1;
        routes.open.insert(route, channel.clone());
        if let Some(reason) = &routes.lost {
            channel.connection_lost(&connection.peer, reason);
        }
        drop(routes);
        connection.request(Request::Open(route, id));
        Self { connection, route, channel }
    }

    /// What has come from the producer.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    pub fn release(&self, credit: Credit) {
        self.connection.request(Request::Release(self.route, credit));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.connection.routes.lock().open.remove(&self.route);
        self.connection.request(Request::Close(self.route));
    }
}
