//! The JobManager's sockets towards TaskManagers: accepting their connections, and probing their ports.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use riffle_protocol::config::Secret;
use riffle_protocol::port::{Port, Seat};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::JobManagerHandle;
use super::machine::Event;
use crate::control::Transport;
use crate::control::wire::{self, HandshakeError};
use crate::formats::Host;

/// A dying process may close its connections before its port, so a probe that gets through is repeated.
const PROBE_DELAYS_MS: [u64; 4] = [0, 10, 40, 150];

pub(crate) async fn accept_task_managers(
    listener: TcpListener,
    transport: Transport,
    token: Option<Secret>,
    job_manager: JobManagerHandle,
) {
    let welcome = |stream, peer: SocketAddr, seat: Seat| {
        let (transport, token, job_manager) = (transport.clone(), token.clone(), job_manager.clone());
        tokio::spawn(async move {
            let handshake = async {
                wire::admit(transport.accept(stream).await?, token.as_ref(), job_manager.requirements()).await
            };
            match seat.hold(handshake).await.map_err(HandshakeError::Io).flatten() {
                Ok(Some(link)) => job_manager.connect(link).await,
                Ok(None) => {
                    tracing::info!("Told {} what the job's state requires of a new revision.", peer.ip())
                }
                Err(HandshakeError::Refused(reason)) => tracing::warn!("Refused {}: {reason}", peer.ip()),
                Err(HandshakeError::Io(error)) => {
                    tracing::debug!("Dropped a connection from {peer}: {error}")
                }
            }
        });
    };
    Port::new(listener).accept_all(welcome).await;
}

/// Reports a port that refuses connections. Silence proves nothing: that is left to the clock.
pub(super) async fn probe(host: Host, patience: Duration, job_manager: JobManagerHandle) {
    for delay in PROBE_DELAYS_MS {
        sleep(Duration::from_millis(delay)).await;
        match timeout(patience, TcpStream::connect(&host.address)).await {
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
                return job_manager.send(Event::ProbeRefused(host.id)).await;
            }
            Ok(_) => {}
            Err(_) => return,
        }
    }
}
