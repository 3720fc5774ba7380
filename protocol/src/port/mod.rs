//! A listening port that strangers cannot fill.
//!
//! Each connection has a [`Seat`], and a port has few of them. A connection loses its seat when it has been idle for
//! long, or when a newcomer needs it. So a flood costs a bounded number of descriptors, and shuts nobody out.

mod http;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

/// A process has up to three ports, and most of its descriptors are for its work.
const DESCRIPTORS_PER_SEAT: u64 = 8;
const MIN_SEATS: u64 = 8;
const MAX_SEATS: u64 = 256;
/// A connection that has said nothing of use for this long is closed.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// So is one whose request takes this long.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(5);
/// A newcomer has this long to say what it wants before it can lose its seat.
const HEAD_START: Duration = Duration::from_millis(100);
/// Accepting fails while the process is out of descriptors.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// What a [`Stream`] can do.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Duplex for T {}

/// A connection, encrypted or not.
pub type Stream = Box<dyn Duplex>;

/// Accepts connections, and seats them.
pub struct Port {
    listener: TcpListener,
    room: Arc<Room>,
}

struct Room {
    seats: usize,
    idle_timeout: Duration,
    guests: Mutex<HashMap<u64, Guest>>,
    vacated: Notify,
}

struct Guest {
    host: IpAddr,
    arrived: Instant,
    is_busy: bool,
    /// When it became busy or idle.
    since: Instant,
    evicted: CancellationToken,
}

impl Port {
    /// The number of seats follows from the process's limit of descriptors.
    pub fn new(listener: TcpListener) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let seats = (descriptors / DESCRIPTORS_PER_SEAT).clamp(MIN_SEATS, MAX_SEATS);
        Self::with_limits(listener, seats as usize, IDLE_TIMEOUT)
    }

    fn with_limits(listener: TcpListener, seats: usize, idle_timeout: Duration) -> Self {
        let room = Room { seats, idle_timeout, guests: Mutex::default(), vacated: Notify::new() };
        Self { listener, room: Arc::new(room) }
    }

    /// Hands each connection to `welcome`. It never ends.
    pub async fn accept_all(self, mut welcome: impl FnMut(TcpStream, SocketAddr, Seat)) {
        for number in 0.. {
            match self.listener.accept().await {
                Ok((stream, peer)) => welcome(stream, peer, self.seat(number, peer.ip()).await),
                Err(error) => {
                    tracing::warn!("Cannot accept a connection: {error}");
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    async fn seat(&self, number: u64, host: IpAddr) -> Seat {
        while self.room.evict_if_full() {
            _ = timeout(HEAD_START / 4, self.room.vacated.notified()).await;
        }
        let (now, evicted) = (Instant::now(), CancellationToken::new());
        let guest = Guest { host, arrived: now, is_busy: false, since: now, evicted: evicted.clone() };
        self.room.guests.lock().insert(number, guest);
        Seat { room: self.room.clone(), number, evicted }
    }
}

impl Room {
    /// Whether it is full. The host with the most seats then gives one up, an idle one first, and the oldest first.
    fn evict_if_full(&self) -> bool {
        let guests = self.guests.lock();
        if guests.len() < self.seats {
            return false;
        }
        let mut by_host = HashMap::<_, usize>::new();
        guests.values().for_each(|guest| *by_host.entry(guest.host).or_default() += 1);
        let first = guests.values().min_by_key(|it| (Reverse(by_host[&it.host]), it.is_busy, it.arrived));
        let is_one_leaving = guests.values().any(|guest| guest.evicted.is_cancelled());
        if let Some(guest) = first.filter(|it| !is_one_leaving && it.arrived.elapsed() >= HEAD_START) {
            guest.evicted.cancel();
        }
        true
    }
}

/// A connection's place at a [`Port`]. One that has shown the job's token drops it, and stays without.
pub struct Seat {
    room: Arc<Room>,
    number: u64,
    evicted: CancellationToken,
}

impl Seat {
    /// Does `work`, unless the seat is lost first.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> io::Result<T> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = self.evicted.cancelled() => Err(io::Error::other("the port has too many connections")),
            () = self.expired() => Err(io::Error::new(io::ErrorKind::TimedOut, "it was silent")),
        }
    }

    fn set_busy(&self, is_busy: bool) {
        if let Some(guest) = self.room.guests.lock().get_mut(&self.number) {
            (guest.is_busy, guest.since) = (is_busy, Instant::now());
        }
    }

    async fn expired(&self) {
        let idle = self.room.idle_timeout;
        let deadline = || {
            let guests = self.room.guests.lock();
            guests.get(&self.number).map(|it| it.since + if it.is_busy { REQUEST_TIMEOUT } else { idle })
        };
        while let Some(deadline) = deadline().filter(|deadline| *deadline > Instant::now()) {
            sleep_until(deadline.min(Instant::now() + idle)).await;
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.room.guests.lock().remove(&self.number);
        self.room.vacated.notify_one();
    }
}
