//! HTTP on a [`Port`].

use std::io;
use std::pin::pin;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Port, Seat, Stream};

impl Port {
    /// Serves `routes` in plain text, for ever.
    pub async fn serve_plain(self, routes: Router) {
        let open = |stream| async { Ok(Box::new(stream) as Stream) };
        self.serve(routes, open, CancellationToken::new()).await;
    }

    /// Serves `routes` on what `open` makes of each connection. After `closing` it ends, once the replies that are
    /// under way have left.
    pub async fn serve<Opening>(
        self,
        routes: Router,
        open: impl Fn(TcpStream) -> Opening,
        closing: CancellationToken,
    ) where
        Opening: Future<Output = io::Result<Stream>> + Send + 'static,
    {
        let connections = TaskTracker::new();
        let accepting = self.accept_all(|stream, peer, seat| {
            let (opening, routes, closing) = (open(stream), routes.clone(), closing.clone());
            connections.spawn(async move {
                let served = seat.hold(async { answer(opening.await?, routes, &seat, closing).await });
                if let Err(error) = served.await.flatten() {
                    tracing::debug!("Dropped a connection from {peer}: {error}");
                }
            });
        });
        closing.run_until_cancelled(accepting).await;
        connections.close();
        connections.wait().await;
    }
}

async fn answer(stream: Stream, routes: Router, seat: &Seat, closing: CancellationToken) -> io::Result<()> {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|request| {
        let response = routes.call(request);
        async {
            seat.set_busy(true);
            let response = response.await;
            seat.set_busy(false);
            response
        }
    });
    let mut connection = pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        ended = connection.as_mut() => return ended.map_err(io::Error::other),
        () = closing.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    connection.await.map_err(io::Error::other)
}
